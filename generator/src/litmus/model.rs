//! Which outcomes the Vulkan memory model allows, by trying every execution against its axioms.
//! WGSL has the same model. Quoted names are sections of the Vulkan specification's appendix.
//!
//! The harness gives all of an instance's atomics and barriers one reference, one storage class and
//! a scope that holds all its threads, so those conditions of the model hold throughout.

use std::collections::BTreeSet;

use ir::AtomicOp;

use super::test::{Observed, Outcome, Test};
use super::variant::{Access, Instruction, Ordering, Variant};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// The threads ran one after another.
    Sequential,
    Interleaved,
    /// No interleaving gives it, but the model allows it.
    Weak,
    Forbidden(Rule),
}

impl Class {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sequential => "sequential",
            Self::Interleaved => "interleaved",
            Self::Weak => "weak",
            Self::Forbidden(_) => "forbidden",
        }
    }

    pub fn rule(self) -> Option<Rule> {
        match self {
            Self::Forbidden(rule) => Some(rule),
            _ => None,
        }
    }
}

/// The part of the model without which an outcome would be allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    ReadsFrom,
    Coherence,
    Atomicity,
    AcquireRelease,
    Fences,
    Barrier,
}

impl Rule {
    pub fn name(self) -> &'static str {
        match self {
            Self::ReadsFrom => "reads-from",
            Self::Coherence => "coherence",
            Self::Atomicity => "atomicity",
            Self::AcquireRelease => "acquire-release",
            Self::Fences => "fence-synchronisation",
            Self::Barrier => "barrier-synchronisation",
        }
    }

    /// The rule, after the section of the Vulkan memory model that has it.
    pub fn text(self) -> &'static str {
        match self {
            Self::ReadsFrom => {
                "Visible-To and Acyclicity: a read gives the initial value, or that of a write to its location"
            }
            Self::Coherence => {
                "Scoped Modification Order Coherence: the atomic writes to a location have one order, and each invocation's accesses follow it"
            }
            Self::Atomicity => {
                "Scoped Modification Order Coherence: a read-modify-write comes directly after the write whose value it reads"
            }
            Self::AcquireRelease => {
                "Synchronizes-With: a release synchronizes with an acquire that reads from it, so accesses before the one are location-ordered before accesses after the other"
            }
            Self::Fences => {
                "Synchronizes-With: a release barrier before an atomic write synchronizes with an acquire barrier after a read of it, so accesses before the one are location-ordered before accesses after the other"
            }
            Self::Barrier => {
                "Synchronizes-With: invocations synchronize at a control barrier that releases and acquires, so accesses before it are location-ordered before accesses after it"
            }
        }
    }
}

type Threads = [Vec<Instruction>];

/// The class of each outcome, by its number.
pub(super) fn classify(test: &Test, variant: Variant) -> Vec<Class> {
    let threads = variant.instructions(test);
    let sequential = schedules(test, &threads, false);
    let interleaved = schedules(test, &threads, true);
    let allowed = executions(test, &threads);
    let unordered = weakened(&threads, |access| vec![access]);
    let torn = weakened(&threads, |access| {
        let part = |op, weight| Access {
            op,
            weight,
            ..access
        };
        let (load, store) = (
            part(AtomicOp::Load, access.weight),
            part(AtomicOp::Store, 0),
        );
        match access.op {
            AtomicOp::Load | AtomicOp::Add => vec![load],
            _ if access.weight == 0 => vec![store],
            _ => vec![load, store],
        }
    });
    let (unordered, torn) = (executions(test, &unordered), executions(test, &torn));
    let class = |outcome: Outcome| match () {
        () if sequential.contains(&outcome) => Class::Sequential,
        () if interleaved.contains(&outcome) => Class::Interleaved,
        () if allowed.contains(&outcome) => Class::Weak,
        () if unordered.contains(&outcome) => Class::Forbidden(match variant.ordering {
            Ordering::Relaxed => Rule::Barrier,
            Ordering::AcquireRelease => Rule::AcquireRelease,
            Ordering::Fenced => Rule::Fences,
        }),
        () if torn.contains(&outcome) => Class::Forbidden(Rule::Atomicity),
        () if is_written(test, &threads, outcome) => Class::Forbidden(Rule::Coherence),
        () => Class::Forbidden(Rule::ReadsFrom),
    };
    test.outcomes().map(class).collect()
}

fn accesses(thread: &[Instruction]) -> impl Iterator<Item = Access> {
    thread.iter().filter_map(|instruction| match instruction {
        Instruction::Access(access) => Some(*access),
        _ => None,
    })
}

/// The threads with no orders, fences or barriers, and with each access replaced.
fn weakened(threads: &Threads, replace: impl Fn(Access) -> Vec<Access>) -> Vec<Vec<Instruction>> {
    let order = ir::Order::Relaxed;
    let thread = |thread: &Vec<Instruction>| {
        let replaced = accesses(thread).flat_map(|access| replace(Access { order, ..access }));
        replaced.map(Instruction::Access).collect()
    };
    threads.iter().map(thread).collect()
}

/// Whether each value is one that its location holds at some time.
fn is_written(test: &Test, threads: &Threads, outcome: Outcome) -> bool {
    let all = || threads.iter().flat_map(|thread| accesses(thread));
    (0..test.observed.len()).all(|position| {
        let is_source = |other: Access| match test.observed[position] {
            Observed::Final(location) => other.location == location,
            Observed::Register(_) => all().any(|read| {
                read.weight == Outcome::weight(position) && read.location == other.location
            }),
        };
        let value = outcome.value(position);
        value == 0 || all().any(|other| is_source(other) && other.value == value)
    })
}

impl Access {
    fn reads(self) -> bool {
        self.op != AtomicOp::Store
    }

    fn writes(self) -> bool {
        self.op != AtomicOp::Load
    }

    fn leaves(self, old: u32) -> u32 {
        match self.op {
            AtomicOp::Load | AtomicOp::Add => old,
            _ => self.value,
        }
    }
}

fn with_finals(test: &Test, reads: u32, memory: [u32; 2]) -> Outcome {
    let part = |location: usize| memory[location] * test.weight(Observed::Final(location));
    Outcome(reads + part(0) + part(1))
}

/// The outcomes of running the threads on one memory, an instruction at a time. Unless it may
/// `interleave`, a thread runs on until it ends or waits.
fn schedules(test: &Test, threads: &Threads, interleave: bool) -> BTreeSet<Outcome> {
    let mut outcomes = BTreeSet::new();
    let mut states = vec![(vec![0; threads.len()], None, 0, [0; 2])];
    while let Some((done, running, reads, memory)) = states.pop() {
        let next = |thread: usize| threads[thread].get(done[thread]);
        let can_run = |thread: &usize| !matches!(next(*thread), None | Some(Instruction::Barrier));
        let ready: Vec<_> = match running.filter(|thread| !interleave && can_run(thread)) {
            Some(thread) => vec![thread],
            None => (0..threads.len()).filter(can_run).collect(),
        };
        if ready.is_empty() && next(0).is_none() {
            outcomes.insert(with_finals(test, reads, memory));
        } else if ready.is_empty() {
            states.push((done.iter().map(|at| at + 1).collect(), None, reads, memory));
        }
        for thread in ready {
            let (mut done, mut reads, mut memory) = (done.clone(), reads, memory);
            if let Some(Instruction::Access(access)) = next(thread) {
                reads += memory[access.location] * access.weight;
                memory[access.location] = access.leaves(memory[access.location]);
            }
            done[thread] += 1;
            states.push((done, Some(thread), reads, memory));
        }
    }
    outcomes
}

/// Between events: bit `b` of row `a` says that `a` comes before `b`.
struct Relation(Vec<u32>);

impl Relation {
    /// The transitive closure of `related`.
    fn chains(events: usize, related: impl Fn(usize, usize) -> bool) -> Self {
        let row = |a| (0..events).map(|b| u32::from(related(a, b)) << b).sum();
        let mut rows: Vec<u32> = (0..events).map(row).collect();
        for through in 0..events {
            for a in 0..events {
                rows[a] |= rows[through] * (rows[a] >> through & 1);
            }
        }
        Self(rows)
    }

    fn holds(&self, a: usize, b: usize) -> bool {
        self.0[a] >> b & 1 == 1
    }
}

/// A candidate execution. Events are numbered thread by thread, in program order.
#[derive(Clone)]
struct Execution<'a> {
    events: &'a [(usize, Instruction)],
    /// By location, its writes in scoped modification order.
    orders: [Vec<usize>; 2],
    /// By event, the place in that order of the write that it reads: 0 is the initial value.
    sources: Vec<usize>,
}

/// The outcomes of all executions that the model allows.
fn executions(test: &Test, threads: &Threads) -> BTreeSet<Outcome> {
    let numbered = threads.iter().enumerate();
    let events: Vec<_> = numbered
        .flat_map(|(thread, all)| all.iter().map(move |&one| (thread, one)))
        .collect();
    let blank = Execution {
        events: &events,
        orders: Default::default(),
        sources: vec![0; events.len()],
    };
    let mut candidates = vec![blank.clone()];
    for (event, access) in blank.accesses().filter(|(_, access)| access.writes()) {
        let choose = |earlier: &Execution<'_>| 0..=earlier.orders[access.location].len();
        candidates = branch(candidates, choose, |execution, place| {
            execution.orders[access.location].insert(place, event);
        });
    }
    for (event, access) in blank.accesses().filter(|(_, access)| access.reads()) {
        // Any other source would put a read-modify-write on a cycle.
        let choose = |earlier: &Execution<'_>| match earlier.place(event) {
            Some(own) => own - 1..=own - 1,
            None => 0..=earlier.orders[access.location].len(),
        };
        candidates = branch(candidates, choose, |execution, source| {
            execution.sources[event] = source;
        });
    }
    candidates.retain(Execution::is_acyclic);
    let outcomes = candidates.iter().map(|execution| execution.outcome(test));
    outcomes.collect()
}

/// Each execution once for each of its choices.
fn branch<'a>(
    executions: Vec<Execution<'a>>,
    choices: impl Fn(&Execution) -> std::ops::RangeInclusive<usize>,
    make: impl Fn(&mut Execution, usize),
) -> Vec<Execution<'a>> {
    let mut branches = Vec::new();
    for execution in executions {
        for choice in choices(&execution) {
            let mut branch = execution.clone();
            make(&mut branch, choice);
            branches.push(branch);
        }
    }
    branches
}

impl Execution<'_> {
    fn all(&self) -> std::ops::Range<usize> {
        0..self.events.len()
    }

    fn access(&self, event: usize) -> Option<Access> {
        accesses(&[self.events[event].1]).next()
    }

    fn accesses(&self) -> impl Iterator<Item = (usize, Access)> {
        self.all()
            .filter_map(|event| Some((event, self.access(event)?)))
    }

    /// A write's place in its location's order, from 1.
    fn place(&self, event: usize) -> Option<usize> {
        let order = &self.orders[self.access(event)?.location];
        Some(order.iter().position(|&write| write == event)? + 1)
    }

    fn source(&self, event: usize) -> Option<usize> {
        self.access(event)?.reads().then(|| self.sources[event])
    }

    fn program_ordered(&self, a: usize, b: usize) -> bool {
        a < b && self.events[a].0 == self.events[b].0
    }

    fn releases(&self, event: usize) -> bool {
        self.access(event).is_none_or(|it| it.order.releases())
    }

    fn acquires(&self, event: usize) -> bool {
        self.access(event).is_none_or(|it| it.order.acquires())
    }

    /// "Release Sequence": `read` takes its value from `head`, or from an unbroken run of
    /// read-modify-writes after it.
    fn reads_sequence(&self, head: usize, read: usize) -> Option<()> {
        let location = self.access(head)?.location;
        (self.access(read)?.location == location).then_some(())?;
        let run = self.orders[location].get(self.place(head)?..self.source(read)?)?;
        run.iter()
            .try_for_each(|&write| self.source(write).map(drop))
    }

    /// "Synchronizes-With".
    fn synchronizes(&self, a: usize, b: usize) -> bool {
        if a != b && [a, b].map(|event| self.events[event].1) == [Instruction::Barrier; 2] {
            return true;
        }
        let carries = |end: usize, access: usize, in_order: bool| match self.access(end) {
            Some(_) => access == end,
            None => in_order,
        };
        let mut writes = (self.all()).filter(|&x| carries(a, x, self.program_ordered(a, x)));
        let reads = || (self.all()).filter(|&y| carries(b, y, self.program_ordered(y, b)));
        self.releases(a)
            && self.acquires(b)
            && writes.any(|x| reads().any(|y| self.reads_sequence(x, y).is_some()))
    }

    /// "Inter-Thread-Happens-Before".
    fn happens_before(&self) -> Relation {
        Relation::chains(self.events.len(), |a, b| {
            self.program_ordered(a, b) && (self.acquires(a) || self.releases(b))
                || self.synchronizes(a, b)
        })
    }

    /// "Location-Ordered", for two accesses to one location. Each release makes earlier writes
    /// available and each acquire makes them visible; nothing more is assumed of atomics.
    fn location_ordered(&self, happens: &Relation, x: usize, y: usize) -> bool {
        let visible = |release: usize| {
            let acquires = |&b: &usize| self.acquires(b) && self.program_ordered(b, y);
            (self.all().filter(acquires)).any(|acquire| happens.holds(release, acquire))
        };
        let reaches = |a| self.place(y).is_some() && happens.holds(a, y) || visible(a);
        self.program_ordered(x, y)
            || self.source(x).is_some() && happens.holds(x, y)
            || (self.all()).any(|a| self.releases(a) && self.program_ordered(x, a) && reaches(a))
    }

    /// "Acyclicity".
    fn is_acyclic(&self) -> bool {
        let happens = self.happens_before();
        let location = |event| self.access(event).map(|access| access.location);
        let union = Relation::chains(self.events.len(), |a, b| {
            if a == b || location(a).is_none() || location(a) != location(b) {
                return false;
            }
            let precedes_b = |place: Option<usize>| place.is_some() && place < self.place(b);
            let (modification_order, from_reads) = (self.place(a), self.source(a));
            let reads_from = self.place(a).is_some() && self.place(a) == self.source(b);
            precedes_b(modification_order)
                || precedes_b(from_reads)
                || reads_from
                || self.location_ordered(&happens, a, b)
        });
        self.all().all(|event| !union.holds(event, event))
    }

    fn outcome(&self, test: &Test) -> Outcome {
        let after = |writes: &[usize]| {
            let writes = writes.iter().filter_map(|&write| self.access(write));
            writes.fold(0, |old, write| write.leaves(old))
        };
        let read = |(event, access): (usize, Access)| {
            after(&self.orders[access.location][..self.sources[event]]) * access.weight
        };
        let memory = self.orders.each_ref().map(|order| after(order));
        with_finals(test, self.accesses().map(read).sum(), memory)
    }
}

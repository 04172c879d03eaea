//! What the back ends inside a worker have in common.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::{BindingKind, Command, Dispatch, Job, Outcome, Output, Pipeline, Range};

/// An open device.
pub trait Engine {
    /// Calls `compiled` between compiling and running.
    fn run(&mut self, job: &Job, compiled: &mut dyn FnMut()) -> Result<Output, Stop>;

    fn forget_pipelines(&mut self);

    /// What a panic in a library means. It is our fault unless that library is under test.
    fn explain_panic(&self, told: String) -> Stop {
        Stop::Failed(told)
    }

    /// Whether it can take another job after one that stopped so.
    fn is_usable_after(&self, stop: &Stop) -> bool {
        stop.is_orderly()
    }

    /// When to start afresh in any case: leaks of device memory and handles do not show in the
    /// process's size.
    fn max_jobs(&self) -> u64 {
        50_000
    }

    fn translate(&mut self, _job: &Job) -> Result<Job, Stop> {
        Err(Stop::unsupported("spirv"))
    }
}

/// Why a job gave no output.
#[derive(Debug, Serialize, Deserialize)]
pub enum Stop {
    Outcome(Outcome),
    Malformed(String),
    /// Our own fault, or the machine's.
    Failed(String),
    /// By something outside. A new process may do better.
    Interrupted(String),
}

impl Stop {
    pub fn unsupported(what: impl Into<String>) -> Self {
        Self::Outcome(Outcome::Unsupported(what.into()))
    }

    pub fn rejected(why: impl Into<String>) -> Self {
        Self::Outcome(Outcome::Rejected(why.into()))
    }

    /// Whether the job was turned down, with nothing left half done.
    pub fn is_orderly(&self) -> bool {
        matches!(
            self,
            Self::Malformed(_) | Self::Outcome(Outcome::Rejected(_) | Outcome::Unsupported(_))
        )
    }
}

/// Stops a job that asks for more than the device's limit.
pub fn within(what: &str, asked: impl Into<u64>, limit: impl Into<u64>) -> Result<(), Stop> {
    let (asked, limit) = (asked.into(), limit.into());
    if asked > limit {
        return Err(Stop::unsupported(format!(
            "{what}: {asked}, but the device allows {limit}"
        )));
    }
    Ok(())
}

/// Stops a job that binds a range which the device cannot.
pub fn bindable(range: &Range, alignment: u64, max_size: u64) -> Result<(), Stop> {
    if !range.offset.is_multiple_of(alignment) {
        return Err(Stop::unsupported(format!(
            "binding offset {} is no multiple of {alignment}",
            range.offset
        )));
    }
    within("bytes in a binding", range.size, max_size)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    pub set: u32,
    pub binding: u32,
    pub kind: BindingKind,
    pub count: u32,
}

/// The pipeline layout that a dispatch implies.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    /// In order of set and binding.
    pub slots: Vec<Slot>,
    pub push_bytes: u32,
}

impl Layout {
    fn of(dispatch: &Dispatch) -> Self {
        let slot = |bound: &crate::Binding| Slot {
            set: bound.set,
            binding: bound.binding,
            kind: bound.kind,
            count: bound.ranges.len() as u32,
        };
        let mut slots: Vec<_> = dispatch.bindings.iter().map(slot).collect();
        slots.sort_unstable();
        Self {
            slots,
            push_bytes: dispatch.push_constants.len() as u32,
        }
    }

    pub fn sets(&self) -> u32 {
        self.slots
            .last()
            .map_or(0, |slot| slot.set.saturating_add(1))
    }

    pub fn set(&self, set: u32) -> impl Iterator<Item = &Slot> {
        self.slots.iter().filter(move |slot| slot.set == set)
    }

    pub fn uniform_buffers(&self) -> u32 {
        self.slots
            .iter()
            .filter(|slot| slot.kind == BindingKind::Uniform)
            .map(|slot| slot.count)
            .sum()
    }

    pub fn storage_buffers(&self) -> u32 {
        self.slots.iter().map(|slot| slot.count).sum::<u32>() - self.uniform_buffers()
    }
}

/// A job's dispatches, each once however often it repeats, and the pipelines to compile for them.
pub struct Plan<'a> {
    /// An index into [`Job::pipelines`], with a layout that it is used with.
    pub variants: Vec<(usize, Layout)>,
    /// With an index into `variants`.
    pub dispatches: Vec<(&'a Dispatch, usize)>,
    steps: Vec<Node>,
}

#[derive(Clone)]
pub enum Step {
    /// Indices into [`Plan::dispatches`].
    Dispatch(std::ops::Range<usize>),
    Copy {
        from: Range,
        to: Range,
    },
    Read(Range),
}

enum Node {
    Step(Step),
    Repeat(u32, Vec<Node>),
}

impl<'a> Plan<'a> {
    pub fn of(job: &'a Job) -> Self {
        let mut plan = Self {
            variants: Vec::new(),
            dispatches: Vec::new(),
            steps: Vec::new(),
        };
        plan.steps = plan.add(&job.commands);
        plan
    }

    fn add(&mut self, commands: &'a [Command]) -> Vec<Node> {
        let node = |command: &'a Command| match command {
            Command::Dispatch(group) => {
                let first = self.dispatches.len();
                for dispatch in group {
                    let variant = (dispatch.pipeline, Layout::of(dispatch));
                    let known = self.variants.iter().position(|other| *other == variant);
                    self.dispatches
                        .push((dispatch, known.unwrap_or(self.variants.len())));
                    self.variants.extend(known.is_none().then_some(variant));
                }
                Node::Step(Step::Dispatch(first..self.dispatches.len()))
            }
            &Command::Copy { from, to } => Node::Step(Step::Copy { from, to }),
            &Command::Read(range) => Node::Step(Step::Read(range)),
            Command::Repeat { count, commands } => Node::Repeat(*count, self.add(commands)),
        };
        commands.iter().map(node).collect()
    }

    /// Visits the steps in the order of their execution.
    pub fn unroll(&self, mut visit: impl FnMut(&Step) -> Result<(), Stop>) -> Result<(), Stop> {
        fn walk(
            nodes: &[Node],
            visit: &mut impl FnMut(&Step) -> Result<(), Stop>,
        ) -> Result<(), Stop> {
            nodes.iter().try_for_each(|node| match node {
                Node::Step(step) => visit(step),
                Node::Repeat(count, body) => (0..*count).try_for_each(|_| walk(body, visit)),
            })
        }
        walk(&self.steps, &mut visit)
    }
}

/// Cuts staged bytes into reads of the given sizes.
pub fn split_reads(mut staged: &[u8], sizes: &[u64]) -> Vec<Vec<u8>> {
    let take = |&size: &u64| {
        let (read, rest) = staged.split_at(crate::check::padded(size) as usize);
        staged = rest;
        read[..size as usize].to_vec()
    };
    sizes.iter().map(take).collect()
}

/// The pipelines that were used last.
pub struct Recent<T>(VecDeque<(Pipeline, Layout, T)>);

impl<T: Clone> Recent<T> {
    const KEPT: usize = 8;

    pub fn new() -> Self {
        Self(VecDeque::new())
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// One compiled pipeline for each of the plan's variants.
    pub fn compile(
        &mut self,
        job: &Job,
        plan: &Plan,
        mut compile: impl FnMut(&Pipeline, &Layout) -> Result<T, Stop>,
    ) -> Result<Vec<T>, Stop> {
        let get = |(index, layout): &(usize, Layout)| {
            let pipeline = &job.pipelines[*index];
            let kept = self
                .0
                .iter()
                .position(|kept| kept.0 == *pipeline && kept.1 == *layout);
            let entry = match kept.and_then(|at| self.0.remove(at)) {
                Some(entry) => entry,
                None => (pipeline.clone(), layout.clone(), compile(pipeline, layout)?),
            };
            let compiled = entry.2.clone();
            self.0.push_front(entry);
            self.0.truncate(Self::KEPT.max(plan.variants.len()));
            Ok(compiled)
        };
        plan.variants.iter().map(get).collect()
    }
}

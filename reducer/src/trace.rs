//! What the interpreter saw when it ran the best case so far.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use ir::interpret::{self, Observer};
use ir::{Case, Expr, MemoryId, Stmt};

use crate::Failure;

/// A value of each lane, by component and then by lane, and the lanes that had one.
#[derive(Clone)]
pub struct Seen {
    pub values: Vec<u64>,
    pub active: Vec<bool>,
}

/// Each part is made when a pass first asks for it: the values of a large case take megabytes.
pub struct Trace<'a> {
    case: &'a Case,
    failure: Failure,
    path: OnceCell<Path>,
    values: OnceCell<Values>,
}

#[derive(Default)]
struct Path {
    ran: HashSet<*const Stmt>,
    culprit: Option<u32>,
    wrong: Option<(MemoryId, u32)>,
}

#[derive(Default)]
struct Values {
    /// Each lane's first and last value.
    seen: HashMap<*const Expr, [Seen; 2]>,
    /// For each condition, how often it held in each lane.
    held: HashMap<*const Expr, Vec<u64>>,
    touched: HashSet<(MemoryId, u32)>,
    lanes: usize,
}

impl<'a> Trace<'a> {
    pub fn of(case: &'a Case, failure: Failure) -> Self {
        Self {
            case,
            failure,
            path: OnceCell::new(),
            values: OnceCell::new(),
        }
    }

    fn observed<O: Observer>(&self, mut observer: O) -> O {
        // The case was run before it was accepted, so this run ends well too.
        let _ = interpret::observe(self.case, &mut observer);
        observer
    }

    fn path(&self) -> &Path {
        let element = |(memory, word): (MemoryId, u32)| {
            (memory, word / self.case.program[memory].element.words())
        };
        let wrong = self.failure.word.map(element);
        self.path.get_or_init(|| {
            self.observed(Path {
                wrong,
                ..Path::default()
            })
        })
    }

    fn values(&self) -> &Values {
        let lanes = self.case.program.launch.invocations() as usize;
        self.values.get_or_init(|| {
            self.observed(Values {
                lanes,
                ..Values::default()
            })
        })
    }

    pub fn ran(&self, stmt: &Stmt) -> bool {
        self.path().ran.contains(&std::ptr::from_ref(stmt))
    }

    /// The invocation that last wrote the wrong word.
    pub fn culprit(&self) -> Option<u32> {
        self.path().culprit
    }

    pub fn touched(&self, memory: MemoryId, index: u32) -> bool {
        self.values().touched.contains(&(memory, index))
    }

    /// The first values and, if they differ, the last.
    pub fn seen(&self, expr: &Expr) -> &[Seen] {
        match self.values().seen.get(&std::ptr::from_ref(expr)) {
            Some(both) if both[0].values == both[1].values => &both[..1],
            Some(both) => both,
            None => &[],
        }
    }

    pub fn times_held(&self, condition: &Expr) -> Option<&Vec<u64>> {
        self.values().held.get(&std::ptr::from_ref(condition))
    }

    /// The components that the culprit saw, or failing that any lane.
    pub fn sample(&self, seen: &Seen) -> Vec<u64> {
        let lane = self
            .culprit()
            .map(|invocation| invocation as usize % seen.active.len());
        let lane = lane
            .filter(|&lane| seen.active[lane])
            .or(seen.active.iter().position(|&active| active));
        seen.of_lane(lane.unwrap_or(0))
    }
}

impl Seen {
    pub fn of_lane(&self, lane: usize) -> Vec<u64> {
        let own = self.values.iter().skip(lane).step_by(self.active.len());
        own.copied().collect()
    }
}

impl Observer for Path {
    const WATCHES_VALUES: bool = false;

    fn statement(&mut self, stmt: &Stmt) {
        self.ran.insert(stmt);
    }

    fn access(&mut self, memory: MemoryId, index: u32, invocation: u32, writes: bool) {
        if writes && self.wrong == Some((memory, index)) {
            self.culprit = Some(invocation);
        }
    }
}

impl Observer for Values {
    fn value(&mut self, expr: &Expr, values: &[u64], lanes: &[u32]) {
        if expr.ty == ir::Type::BOOL {
            let held = self.held.entry(expr).or_insert_with(|| vec![0; self.lanes]);
            lanes
                .iter()
                .for_each(|&lane| held[lane as usize] += values[lane as usize]);
        }
        let blank = || Seen {
            values: vec![0; values.len()],
            active: vec![false; self.lanes],
        };
        let [first, last] = self.seen.entry(expr).or_insert_with(|| [blank(), blank()]);
        for &lane in lanes {
            let is_new = !std::mem::replace(&mut first.active[lane as usize], true);
            last.active[lane as usize] = true;
            for at in (lane as usize..values.len()).step_by(self.lanes) {
                last.values[at] = values[at];
                if is_new {
                    first.values[at] = values[at];
                }
            }
        }
    }

    fn access(&mut self, memory: MemoryId, index: u32, _: u32, _: bool) {
        self.touched.insert((memory, index));
    }
}

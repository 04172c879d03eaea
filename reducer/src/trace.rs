//! What the interpreter saw when it ran the best case so far.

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

#[derive(Default)]
pub struct Trace {
    ran: HashSet<*const Stmt>,
    /// Each lane's first and last value.
    seen: HashMap<*const Expr, [Seen; 2]>,
    /// For each condition, how often it held in each lane.
    held: HashMap<*const Expr, Vec<u64>>,
    pub touched: HashSet<(MemoryId, u32)>,
    /// The invocation that last wrote the wrong word.
    pub culprit: Option<u32>,
    wrong: Option<(MemoryId, u32)>,
    lanes: usize,
}

impl Trace {
    /// Holds for this very `case`, while it is not moved or changed.
    pub fn of(case: &Case, failure: Failure) -> Self {
        let program = &case.program;
        let wrong = failure
            .word
            .map(|(memory, word)| (memory, word / program[memory].element.words()));
        let mut trace = Self {
            wrong,
            lanes: program.launch.invocations() as usize,
            ..Self::default()
        };
        // The case was run before it was accepted, so this run ends well too.
        let _ = interpret::observe(case, &mut trace);
        trace
    }

    pub fn ran(&self, stmt: &Stmt) -> bool {
        self.ran.contains(&std::ptr::from_ref(stmt))
    }

    /// The first values and, if they differ, the last.
    pub fn seen(&self, expr: &Expr) -> &[Seen] {
        match self.seen.get(&std::ptr::from_ref(expr)) {
            Some(both) if both[0].values == both[1].values => &both[..1],
            Some(both) => both,
            None => &[],
        }
    }

    pub fn times_held(&self, condition: &Expr) -> Option<&Vec<u64>> {
        self.held.get(&std::ptr::from_ref(condition))
    }

    /// The components that the culprit saw, or failing that any lane.
    pub fn sample(&self, seen: &Seen) -> Vec<u64> {
        let culprit = self
            .culprit
            .map(|invocation| invocation as usize % self.lanes);
        let lane = culprit
            .filter(|&lane| seen.active[lane])
            .or(seen.active.iter().position(|&active| active));
        seen.values
            .iter()
            .skip(lane.unwrap_or(0))
            .step_by(self.lanes)
            .copied()
            .collect()
    }
}

impl Observer for Trace {
    fn statement(&mut self, stmt: &Stmt) {
        self.ran.insert(stmt);
    }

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

    fn access(&mut self, memory: MemoryId, index: u32, invocation: u32, writes: bool) {
        self.touched.insert((memory, index));
        if writes && self.wrong == Some((memory, index)) {
            self.culprit = Some(invocation);
        }
    }
}

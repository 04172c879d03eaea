//! Statements and control flow. Each takes the lanes that enter it and returns those that go on.

use super::eval::copy_lanes;
use super::{Lanes, MAX_STEPS, Machine, Observer, Run, Violation, check};
use crate::{Arg, Expr, FunctionId, Loop, Scope, Stmt, SwitchCase, VarId};

/// The lanes that jumped, waiting for the construct that they jumped to.
#[derive(Default)]
pub(super) struct Exits {
    broke: Lanes,
    continued: Lanes,
    /// Some `continue` was taken by only part of the workgroup.
    continued_apart: bool,
    /// The function's result, in the lanes that have returned.
    result: Vec<u64>,
}

impl<O: Observer> Machine<'_, O> {
    pub(super) fn block(
        &mut self,
        block: &[Stmt],
        mut lanes: Lanes,
        exits: &mut Exits,
    ) -> Run<Lanes> {
        for stmt in block {
            if lanes.is_empty() {
                break;
            }
            self.steps += 1;
            check(self.steps <= MAX_STEPS, Violation::StepLimit)?;
            self.observer.statement(stmt);
            lanes = self.statement(stmt, lanes, exits)?;
        }
        Ok(lanes)
    }

    fn statement(&mut self, stmt: &Stmt, mut lanes: Lanes, exits: &mut Exits) -> Run<Lanes> {
        match stmt {
            Stmt::Assign { place, value } => {
                let values = self.eval(value, &lanes)?;
                self.store(place, values, &lanes)?;
            }
            Stmt::Copy { to, from } => self.copy(*to, *from, &lanes),
            Stmt::If {
                condition,
                then,
                otherwise,
            } => {
                let mut others = Lanes::new();
                self.keep_where(condition, &mut lanes, &mut others)?;
                lanes = self.block(then, lanes, exits)?;
                lanes.append(&mut self.block(otherwise, others, exits)?);
            }
            Stmt::Switch { selector, cases } => return self.switch(selector, cases, &lanes, exits),
            Stmt::Loop(looped) => return self.repeat(looped, lanes, exits),
            Stmt::Break => exits.broke.append(&mut lanes),
            Stmt::Continue => {
                exits.continued_apart |= lanes.len() < self.size || self.scattered;
                exits.continued.append(&mut lanes);
            }
            Stmt::Return(value) => {
                if let Some(value) = value {
                    let values = self.eval(value, &lanes)?;
                    copy_lanes(&values, &mut exits.result, self.size, &lanes);
                    self.spare.push(values);
                }
                lanes.clear();
            }
            Stmt::Call {
                function,
                args,
                result,
            } => self.call(*function, args, *result, &lanes)?,
            Stmt::Barrier(barrier) => {
                if barrier.execution.is_some() {
                    self.require_converged(&lanes)?;
                }
                if lanes.len() == self.size && barrier.execution != Some(Scope::Subgroup) {
                    self.memories.synchronise(*barrier);
                }
            }
            Stmt::Atomic(atomic) => self.atomic(atomic, &lanes)?,
            Stmt::Subgroup {
                op, value, result, ..
            } => self.lone_subgroup(*op, value, *result, &lanes)?,
            Stmt::Pattern(pattern) => self.pattern(pattern, &lanes)?,
        }
        Ok(lanes)
    }

    /// Moves the lanes for which the condition is false to `others`.
    fn keep_where(&mut self, condition: &Expr, lanes: &mut Lanes, others: &mut Lanes) -> Run {
        if lanes.is_empty() {
            return Ok(());
        }
        let holds = self.eval(condition, lanes)?;
        let kept = lanes
            .iter()
            .filter(|&&lane| holds[lane as usize] != 0)
            .count();
        if kept == 0 {
            others.append(lanes);
        } else if kept < lanes.len() {
            // Without a branch, since half of the guesses at which way a lane goes would be wrong.
            let (mut stay, mut leave) = (0, others.len());
            others.resize(leave + lanes.len() - kept + 1, 0);
            for at in 0..lanes.len() {
                let lane = lanes[at];
                let stays = usize::from(holds[lane as usize] != 0);
                (lanes[stay], others[leave]) = (lane, lane);
                (stay, leave) = (stay + stays, leave + 1 - stays);
            }
            lanes.truncate(stay);
            others.truncate(leave);
        }
        self.spare.push(holds);
        Ok(())
    }

    fn copy(&mut self, to: VarId, from: Option<VarId>, lanes: &[u32]) {
        let mut values = self.array(0);
        match from {
            Some(from) => values.extend_from_slice(&self.vars[from.0]),
            None => values.resize(self.vars[to.0].len(), 0),
        }
        copy_lanes(&values, &mut self.vars[to.0], self.size, lanes);
        self.spare.push(values);
    }

    fn switch(
        &mut self,
        selector: &Expr,
        cases: &[SwitchCase],
        lanes: &[u32],
        exits: &mut Exits,
    ) -> Run<Lanes> {
        let values = self.eval(selector, lanes)?;
        let mut entering = vec![Lanes::new(); cases.len()];
        for &lane in lanes {
            let value = values[lane as usize] as u32;
            let case = cases.iter().position(|case| case.labels.contains(&value));
            entering[case.unwrap_or(cases.len() - 1)].push(lane);
        }
        let (outer_broke, was_scattered) = (std::mem::take(&mut exits.broke), self.scattered);
        // A device may run one case once for each value that leads to it.
        let value = |&lane: &u32| values[lane as usize];
        self.scattered |= lanes.iter().any(|lane| value(lane) != value(&lanes[0]));
        self.spare.push(values);

        let mut falling = Lanes::new();
        for (case, mut lanes) in cases.iter().zip(entering) {
            lanes.append(&mut falling);
            let mut finished = self.block(&case.body, lanes, exits)?;
            if case.falls_through {
                &mut falling
            } else {
                &mut exits.broke
            }
            .append(&mut finished);
        }
        self.scattered = was_scattered;
        Ok(std::mem::replace(&mut exits.broke, outer_broke))
    }

    fn repeat(&mut self, looped: &Loop, mut lanes: Lanes, outer: &mut Exits) -> Run<Lanes> {
        let was_scattered = self.scattered;
        let mut exits = Exits {
            result: std::mem::take(&mut outer.result),
            ..Exits::default()
        };
        if let Some(counter) = &looped.counter {
            let start = self.eval(&counter.start, &lanes)?;
            self.store_var(counter.var, &[], start, &lanes)?;
        }
        if !looped.tests_last {
            self.keep_where(&looped.test, &mut lanes, &mut exits.broke)?;
        }
        while !lanes.is_empty() {
            self.count_rounds(1)?;
            lanes = self.block(&looped.body, lanes, &mut exits)?;
            lanes.append(&mut exits.continued);
            self.scattered |= exits.continued_apart;
            if let (Some(counter), false) = (&looped.counter, lanes.is_empty()) {
                let next = self.eval(&counter.next, &lanes)?;
                self.store_var(counter.var, &[], next, &lanes)?;
            }
            self.keep_where(&looped.test, &mut lanes, &mut exits.broke)?;
        }
        self.scattered = was_scattered;
        outer.result = exits.result;
        Ok(exits.broke)
    }

    /// Pointers are copied in and out, which is the same thing since no two can alias.
    fn call(&mut self, id: FunctionId, args: &[Arg], result: Option<VarId>, lanes: &Lanes) -> Run {
        let function = &self.program[id];
        for var in &self.locals[id.0] {
            self.vars[var.0].fill(0);
        }
        for (arg, param) in args.iter().zip(&function.params) {
            match arg {
                Arg::Value(value) => {
                    let values = self.eval(value, lanes)?;
                    self.store_var(param.var, &[], values, lanes)?;
                }
                Arg::Pointer(var) => self.copy(param.var, Some(*var), lanes),
            }
        }
        let width = function.result.map_or(0, |ty| ty.width);
        let mut exits = Exits {
            result: self.filled(width, 0),
            ..Exits::default()
        };
        self.block(&function.body, lanes.clone(), &mut exits)?;
        for (arg, param) in args.iter().zip(&function.params) {
            if let Arg::Pointer(var) = arg {
                self.copy(*var, Some(param.var), lanes);
            }
        }
        result.map_or(Ok(()), |var| self.store_var(var, &[], exits.result, lanes))
    }
}

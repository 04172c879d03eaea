//! Where in the control flow a fault strikes, and where each instruction stands.

use std::collections::HashSet;
use std::fmt;

use spirv::{ExecutionModel, Op};

use crate::module::{Id, Module};

/// The constructs that must enclose a site, in its own function or in the callers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Context(u8);

const LOOP: u8 = 1;
const NESTED_LOOP: u8 = 2;
const BRANCH: u8 = 4;
const SWITCH: u8 = 8;
const CALL: u8 = 16;
const NAMES: [(u8, &str); 5] = [
    (LOOP, "loop"),
    (NESTED_LOOP, "nested-loop"),
    (BRANCH, "branch"),
    (SWITCH, "switch"),
    (CALL, "call"),
];

impl Context {
    pub const ANYWHERE: Context = Context(0);

    /// Anywhere, then each construct, then each pair.
    pub fn all() -> Vec<Context> {
        let mut all: Vec<_> = (0..32u8)
            .filter(|&bits| bits.count_ones() <= 2 && bits != LOOP | NESTED_LOOP)
            .map(Context)
            .collect();
        all.sort_by_key(|context| context.0.count_ones());
        all
    }

    pub(crate) fn named(name: &str) -> Option<Context> {
        if name == "anywhere" {
            return Some(Context::ANYWHERE);
        }
        let bits = name.split('+').try_fold(0, |bits, part| {
            Some(bits | NAMES.iter().find(|n| n.1 == part)?.0)
        })?;
        Some(Context(bits)).filter(|context| Context::all().contains(context))
    }

    fn inside(self, construct: u8) -> Context {
        let nested = if construct & self.0 == LOOP {
            NESTED_LOOP
        } else {
            0
        };
        Context(self.0 | construct | nested)
    }
}

impl fmt::Display for Context {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let names: Vec<_> = NAMES
            .iter()
            .filter(|(bit, _)| self.0 & bit != 0)
            .map(|(_, name)| *name)
            .collect();
        if names.is_empty() {
            f.write_str("anywhere")
        } else {
            f.write_str(&names.join("+"))
        }
    }
}

/// The contexts in which an instruction runs: one for each way to call its function, none if it is unreachable.
#[derive(Clone, Copy, Default)]
pub(crate) struct Reach(u32);

impl Reach {
    pub fn includes(self, wanted: Context) -> bool {
        self.0 != 0 && (0..32).any(|bits| self.0 >> bits & 1 != 0 && bits & wanted.0 == wanted.0)
    }
}

/// The reach of every instruction, from the compute entry points.
pub(crate) fn reach(module: &Module) -> Vec<Reach> {
    let mut reach = vec![Reach::default(); module.instructions.len()];
    let mut calls: Vec<(Id, Context)> = (module.instructions.iter())
        .filter(|entry| {
            entry.op == Op::EntryPoint && entry.operand(0) == ExecutionModel::GLCompute as u32
        })
        .map(|entry| (entry.operand(1), Context::ANYWHERE))
        .collect();
    let mut walked = HashSet::new();
    while let Some((function, context)) = calls.pop() {
        if walked.insert((function, context)) {
            walk(module, function, context, &mut reach, &mut calls);
        }
    }
    reach
}

/// A header claims its merge block before any block inside can branch there, so the first claim on a block is right.
fn walk(
    module: &Module,
    function: Id,
    caller: Context,
    reach: &mut [Reach],
    calls: &mut Vec<(Id, Context)>,
) {
    let body = module
        .position(function)
        .map_or(&[][..], |start| &module.instructions[start..]);
    let Some(entry) = body.iter().find(|instruction| instruction.op == Op::Label) else {
        return;
    };
    let mut claimed = vec![false; module.types.len()];
    let mut pending = vec![(entry.id, caller)];
    while let Some((label, outer)) = pending.pop() {
        let mut claim = |target: Id, context| {
            if claimed
                .get_mut(target as usize)
                .is_some_and(|claimed| !std::mem::replace(claimed, true))
            {
                pending.push((target, context));
            }
        };
        let is_loop = module
            .block(label)
            .any(|(_, instruction)| instruction.op == Op::LoopMerge);
        let context = if is_loop { outer.inside(LOOP) } else { outer };
        let mut arms = context;
        for (position, instruction) in module.block(label) {
            reach[position].0 |= 1 << context.0;
            match (instruction.op, instruction.operands) {
                (Op::FunctionCall, &[callee, ..]) => calls.push((callee, context.inside(CALL))),
                (Op::LoopMerge, &[merge, continuing, ..]) => {
                    claim(merge, outer);
                    claim(continuing, context);
                }
                (Op::SelectionMerge, &[merge, ..]) => {
                    claim(merge, context);
                    arms = context.inside(BRANCH);
                }
                (Op::Branch, &[target]) => claim(target, context),
                (Op::BranchConditional, &[_, then, otherwise, ..]) => {
                    claim(then, arms);
                    claim(otherwise, arms);
                }
                (Op::Switch, [_, targets @ ..]) => {
                    for &target in targets.iter().step_by(module.case_words(instruction) + 1) {
                        claim(target, context.inside(SWITCH));
                    }
                }
                _ => {}
            }
        }
    }
}

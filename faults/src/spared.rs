//! Finds the instructions that count loops and compute addresses.
//!
//! Rewrites leave them alone. A fault there mostly hangs or crashes, which is slow, and any program at all would catch
//! it, which says nothing about the generator.

use std::collections::{HashMap, HashSet};

use spirv::Op;

use crate::module::{Id, Instruction, Module, within};

/// How many instructions may lie between a counter and its next value.
const STEP_DEPTH: u32 = 4;

/// The positions of the instructions to spare.
pub(crate) fn spared(module: &Module) -> HashSet<usize> {
    let mut stores: HashMap<Id, Vec<usize>> = HashMap::new();
    let mut loop_merges = HashSet::new();
    for (position, instruction) in module.instructions.iter().enumerate() {
        match instruction.op {
            Op::Store => stores
                .entry(instruction.operand(0))
                .or_default()
                .push(position),
            Op::LoopMerge => drop(loop_merges.insert(instruction.operand(0))),
            _ => {}
        }
    }
    let leaves_loop = |target: &Id| {
        let breaks = |(_, last): (_, &Instruction)| {
            last.op == Op::Branch && loop_merges.contains(&last.operand(0))
        };
        loop_merges.contains(target) || module.block(*target).last().is_some_and(breaks)
    };
    let slice = || Slice {
        module,
        stores: &stores,
        positions: HashSet::new(),
        has_counter: false,
    };
    let mut addresses = slice();
    let mut loops = HashSet::new();
    for (position, instruction) in module.instructions.iter().enumerate() {
        match (instruction.op, instruction.operands) {
            (Op::AccessChain | Op::InBoundsAccessChain | Op::PtrAccessChain, [_, indices @ ..])
            | (Op::ConvertUToPtr, indices) => addresses.extend(indices),
            (Op::Bitcast, address) if module.storage_class(instruction.id).is_some() => {
                addresses.extend(address)
            }
            (Op::BranchConditional, &[condition, then, otherwise, ..])
                if [then, otherwise].iter().any(leaves_loop) =>
            {
                let mut exit = slice();
                exit.extend(&[condition]);
                if exit.has_counter {
                    loops.extend(exit.positions);
                    loops.insert(position);
                }
            }
            _ => {}
        }
    }
    loops.extend(addresses.positions);
    loops
}

/// What some values are computed from, back to the operations that bound them.
struct Slice<'a> {
    module: &'a Module<'a>,
    /// By pointer.
    stores: &'a HashMap<Id, Vec<usize>>,
    positions: HashSet<usize>,
    has_counter: bool,
}

impl Slice<'_> {
    fn extend(&mut self, values: &[Id]) {
        let module = self.module;
        let mut pending = values.to_vec();
        while let Some(value) = pending.pop() {
            let Some(position) = module.position(value) else {
                continue;
            };
            let instruction = &module.instructions[position];
            let bounds = matches!(
                instruction.op,
                Op::BitwiseAnd
                    | Op::UMod
                    | Op::ShiftRightLogical
                    | Op::BitFieldUExtract
                    | Op::ExtInst
            );
            let computes = within(instruction.op, Op::CompositeConstruct, Op::CopyObject)
                || within(instruction.op, Op::UConvert, Op::Not)
                || matches!(instruction.op, Op::Load | Op::Phi);
            let is_new = (bounds || computes) && self.positions.insert(position);
            if bounds || !is_new {
                continue;
            }
            match instruction.op {
                Op::Phi => {
                    let incoming = instruction.operands.iter().step_by(2);
                    if incoming
                        .clone()
                        .any(|&next| self.steps(next, &|from| from.id == value, STEP_DEPTH))
                    {
                        self.has_counter = true;
                        pending.extend(incoming);
                    }
                }
                Op::Load => {
                    let variable = instruction.operand(0);
                    let stores = self.stores.get(&variable).map_or(&[][..], Vec::as_slice);
                    let stored = stores
                        .iter()
                        .map(|&store| module.instructions[store].operand(1));
                    let reloads =
                        |from: &Instruction| from.op == Op::Load && from.operand(0) == variable;
                    let counts = stored
                        .clone()
                        .any(|next| self.steps(next, &reloads, STEP_DEPTH));
                    if counts || stores.len() == 1 {
                        self.has_counter |= counts;
                        self.positions.extend(stores);
                        pending.extend(stored);
                    }
                }
                // A selection bounds its value by its condition, whose operands are free again.
                Op::Select => self
                    .positions
                    .extend(module.position(instruction.operand(0))),
                Op::CompositeExtract => pending.push(instruction.operand(0)),
                Op::CompositeInsert => pending.extend(instruction.operands.iter().take(2)),
                _ => pending.extend(instruction.operands),
            }
        }
    }

    /// Whether `next` is the counter plus or minus a fixed step.
    fn steps(&self, next: Id, is_counter: &dyn Fn(&Instruction) -> bool, depth: u32) -> bool {
        let module = self.module;
        let Some(instruction) = module.definition(next).filter(|_| depth > 0) else {
            return false;
        };
        // naga counts in a vector, by a step that it constructs.
        let is_fixed = |step| {
            module.is_constant(step)
                || module
                    .definition(step)
                    .is_some_and(|step| step.op == Op::CompositeConstruct)
        };
        let advances =
            |from, step| is_fixed(step) && module.definition(from).is_some_and(is_counter);
        match (instruction.op, instruction.operands) {
            (Op::IAdd | Op::ISub, &[a, b]) => advances(a, b) || advances(b, a),
            (Op::Phi | Op::Bitcast | Op::CopyObject, sources) => sources
                .iter()
                .step_by(2)
                .any(|&source| self.steps(source, is_counter, depth - 1)),
            _ => false,
        }
    }
}

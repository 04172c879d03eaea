//! Loads, stores, atomics and barriers, under either memory model.

use rspirv::dr::Operand;
use rspirv::spirv::{self, MemoryAccess, MemorySemantics, Op, StorageClass};

use super::Id;
use super::flow::Emitter;
use super::module::ids;
use crate::{
    Atomic, AtomicOp, Barrier, Expr, MemoryModel, Order, Place, Root, Scope, Semantics, Space,
    Type, VarId,
};

impl Emitter<'_> {
    /// A whole variable's value.
    pub fn get(&mut self, var: VarId) -> Id {
        if let Some(&value) = self.values.get(&var) {
            return value;
        }
        let ty = self.module.shape(&self.program[var].shape);
        self.result(Op::Load, ty, ids(&[self.pointers[&var]]))
    }

    pub fn set(&mut self, var: VarId, value: Id) {
        match self.values.get_mut(&var) {
            Some(current) => *current = value,
            None => self.effect(Op::Store, ids(&[self.pointers[&var], value])),
        }
    }

    fn pointer(&mut self, root: Root, path: &[Expr], ty: Type) -> Id {
        let (class, mut chain) = match root {
            Root::Var(var) if path.is_empty() => return self.pointers[&var],
            Root::Var(var) if self.program[var].private => {
                (StorageClass::Private, vec![self.pointers[&var]])
            }
            Root::Var(var) => (StorageClass::Function, vec![self.pointers[&var]]),
            Root::Memory(memory) => {
                let reference = self.globals.memories[memory.0];
                let mut base = reference.variable;
                if let Some(address) = reference.address {
                    let holder = self.module.pointer(StorageClass::StorageBuffer, address);
                    let operands = ids(&[base, self.module.word(0)]);
                    let member = self.result(Op::AccessChain, holder, operands);
                    base = self.result(Op::Load, address, ids(&[member]));
                }
                let member = reference.in_block.then(|| self.module.word(0));
                (reference.class, [base].into_iter().chain(member).collect())
            }
        };
        chain.extend(path.iter().map(|index| self.expr(index)));
        let ty = self.module.value_type(ty);
        let pointer = self.module.pointer(class, ty);
        self.result(Op::AccessChain, pointer, ids(&chain))
    }

    /// The memory operands of a load or store; `publish` is what the Vulkan model adds per access.
    fn access(&mut self, root: Root, publish: MemoryAccess) -> Vec<Operand> {
        let Root::Memory(memory) = root else {
            return Vec::new();
        };
        let (memory, model) = (&self.program[memory], self.program.options.model);
        let (mut flags, mut arguments) = (MemoryAccess::NONE, Vec::new());
        if memory.by_address {
            flags |= MemoryAccess::ALIGNED;
            arguments.push(Operand::LiteralBit32(memory.element.words() * 4));
        }
        if memory.coherent && model.is_vulkan() {
            flags |= MemoryAccess::NON_PRIVATE_POINTER;
        }
        if memory.coherent && model == MemoryModel::VulkanPerAccess {
            flags |= publish;
            let in_workgroup = memory.space == Space::Workgroup;
            arguments.push(self.scope(if in_workgroup {
                Scope::Workgroup
            } else {
                Scope::QueueFamily
            }));
        }
        (!flags.is_empty())
            .then_some(Operand::MemoryAccess(flags))
            .into_iter()
            .chain(arguments)
            .collect()
    }

    pub fn load(&mut self, root: Root, path: &[Expr], ty: Type) -> Id {
        if let Some(value) = self.kept_as_value(root).map(|(_, value)| value) {
            let Some(index) = path.first() else {
                return value;
            };
            if let Some(index) = index.as_literal() {
                return self.extract(value, index as u32, ty);
            }
            let operands = ids(&[value, self.expr(index)]);
            return self.value(Op::VectorExtractDynamic, ty, operands);
        }
        let pointer = self.pointer(root, path, ty);
        let operands = [
            ids(&[pointer]),
            self.access(root, MemoryAccess::MAKE_POINTER_VISIBLE),
        ]
        .concat();
        self.value(Op::Load, ty, operands)
    }

    pub fn store(&mut self, Place { root, path }: &Place, value: Id) {
        if let Some((var, vector)) = self.kept_as_value(*root) {
            let Some(index) = path.first() else {
                return self.set(var, value);
            };
            let ty = self.module.shape(&self.program[var].shape);
            let (op, operands) = match index.as_literal() {
                Some(index) => (
                    Op::CompositeInsert,
                    [
                        ids(&[value, vector]),
                        vec![Operand::LiteralBit32(index as u32)],
                    ]
                    .concat(),
                ),
                None => (
                    Op::VectorInsertDynamic,
                    ids(&[vector, value, self.expr(index)]),
                ),
            };
            let changed = self.result(op, ty, operands);
            return self.set(var, changed);
        }
        let ty = self
            .program
            .type_at(*root, path)
            .expect("the validator gives each place a type");
        let pointer = self.pointer(*root, path, ty);
        let operands = [
            ids(&[pointer, value]),
            self.access(*root, MemoryAccess::MAKE_POINTER_AVAILABLE),
        ]
        .concat();
        self.effect(Op::Store, operands);
    }

    fn kept_as_value(&self, root: Root) -> Option<(VarId, Id)> {
        let Root::Var(var) = root else { return None };
        Some((var, *self.values.get(&var)?))
    }

    pub fn scope(&mut self, scope: Scope) -> Operand {
        let scope = match scope {
            Scope::Invocation => spirv::Scope::Invocation,
            Scope::Subgroup => spirv::Scope::Subgroup,
            Scope::Workgroup => spirv::Scope::Workgroup,
            Scope::QueueFamily => spirv::Scope::QueueFamily,
            Scope::Device => spirv::Scope::Device,
        };
        Operand::IdScope(self.module.word(scope as u32))
    }

    fn semantics(&mut self, Semantics { order, classes, .. }: Semantics) -> Operand {
        let mut bits = match order {
            Order::Relaxed => MemorySemantics::RELAXED,
            Order::Acquire => MemorySemantics::ACQUIRE,
            Order::Release => MemorySemantics::RELEASE,
            Order::AcquireRelease => MemorySemantics::ACQUIRE_RELEASE,
        };
        let publishes = self.program.options.model == MemoryModel::VulkanPerBarrier;
        bits.set(MemorySemantics::WORKGROUP_MEMORY, classes.workgroup);
        bits.set(MemorySemantics::UNIFORM_MEMORY, classes.storage);
        bits.set(
            MemorySemantics::MAKE_AVAILABLE,
            publishes && order.releases(),
        );
        bits.set(MemorySemantics::MAKE_VISIBLE, publishes && order.acquires());
        Operand::IdMemorySemantics(self.module.word(bits.bits()))
    }

    pub fn barrier(
        &mut self,
        Barrier {
            execution,
            semantics,
        }: Barrier,
    ) {
        let mut operands: Vec<_> = execution.iter().map(|&scope| self.scope(scope)).collect();
        operands.extend([self.scope(semantics.scope), self.semantics(semantics)]);
        self.effect(
            if execution.is_some() {
                Op::ControlBarrier
            } else {
                Op::MemoryBarrier
            },
            operands,
        );
    }

    pub fn atomic(
        &mut self,
        Atomic {
            op,
            place,
            operands,
            semantics,
            result,
        }: &Atomic,
    ) {
        let values: Vec<Id> = operands.iter().map(|operand| self.expr(operand)).collect();
        let ty = self
            .program
            .type_at(place.root, &place.path)
            .expect("the validator gives each place a type");
        let mut all = ids(&[self.pointer(place.root, &place.path, ty)]);
        all.extend([self.scope(semantics.scope), self.semantics(*semantics)]);
        if *op == AtomicOp::CompareExchange {
            all.push(self.semantics(semantics.on_failure()));
        }
        all.extend(ids(&values));
        let opcode = match op {
            AtomicOp::Store => return self.effect(Op::AtomicStore, all),
            AtomicOp::Load => Op::AtomicLoad,
            AtomicOp::Exchange => Op::AtomicExchange,
            AtomicOp::CompareExchange => Op::AtomicCompareExchange,
            AtomicOp::Add if ty.scalar.is_float() => Op::AtomicFAddEXT,
            AtomicOp::Add => Op::AtomicIAdd,
            AtomicOp::Sub => Op::AtomicISub,
            AtomicOp::Increment => Op::AtomicIIncrement,
            AtomicOp::Decrement => Op::AtomicIDecrement,
            AtomicOp::Min if ty.scalar.is_signed() => Op::AtomicSMin,
            AtomicOp::Min => Op::AtomicUMin,
            AtomicOp::Max if ty.scalar.is_signed() => Op::AtomicSMax,
            AtomicOp::Max => Op::AtomicUMax,
            AtomicOp::And => Op::AtomicAnd,
            AtomicOp::Or => Op::AtomicOr,
            AtomicOp::Xor => Op::AtomicXor,
        };
        let old = self.value(opcode, ty, all);
        result.iter().for_each(|&var| self.set(var, old));
    }
}

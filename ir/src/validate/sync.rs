//! The rules for scopes and orders, atomics, patterns and subgroup operations.

use super::{Checked, Checker, Invalid, require};
use crate::{
    Atomic, AtomicOp, Classes, Expr, ExprKind, Order, Pattern, Place, Scalar, Scan, Scope,
    Semantics, Space, StressKind, SubgroupOp, Type, Update,
};

impl Checker<'_> {
    pub(super) fn semantics(
        &self,
        Semantics {
            scope,
            order,
            classes,
        }: Semantics,
    ) -> Checked {
        let relaxed = order == Order::Relaxed;
        require(
            relaxed == (classes == Classes::NONE),
            "orders and storage classes come together",
        )?;
        require(
            relaxed || scope != Scope::Invocation,
            "invocation scope is always relaxed",
        )?;
        let vulkan = self.program.options.model.is_vulkan();
        require(
            vulkan || scope != Scope::QueueFamily,
            "queue family scope needs the memory model",
        )
    }

    /// The type of a cell that atomics with these semantics may touch.
    fn cell(&self, place: &Place, semantics: Semantics) -> Checked<Type> {
        self.semantics(semantics)?;
        let memory = &self.program[place.memory().ok_or(Invalid("an atomic on a variable"))?];
        require(!memory.element.is_vector(), "an atomic on a vector")?;
        // Such an atomic is available only within its scope, so no barrier could pass it on.
        let narrow = semantics.scope < Scope::Workgroup;
        require(
            !narrow || !memory.coherent,
            "an atomic on shared cells has too narrow a scope",
        )?;
        Ok(memory.element)
    }

    pub(super) fn atomic(&self, atomic: &Atomic) -> Checked<Type> {
        let Atomic {
            op,
            place,
            operands,
            semantics,
            result,
        } = atomic;
        let ty = self.cell(place, *semantics)?;
        require(
            op.allows(semantics.order),
            "a load releases, or a store acquires",
        )?;
        require(
            ty.scalar.is_integer() || *op == AtomicOp::Add,
            "floats are only added atomically",
        )?;
        let typed =
            operands.len() == op.operands() && operands.iter().all(|operand| operand.ty == ty);
        require(
            typed && (result.is_none() || *op != AtomicOp::Store),
            "an atomic is ill-typed",
        )?;
        result.map_or(Ok(()), |result| self.holds(result, ty))?;
        Ok(ty)
    }

    pub(super) fn pattern(&self, pattern: &Pattern) -> Checked {
        let options = self.program.options;
        let unsigned = |ty: Type| matches!(ty.scalar, Scalar::U32 | Scalar::U64) && !ty.is_vector();
        let valid = match pattern {
            Pattern::AtomicLoop {
                update,
                place,
                value,
                semantics,
            } => {
                let ty = self.cell(place, *semantics)?;
                value.ty == update.operand(ty)
                    && match update {
                        Update::Integer(op) => {
                            Update::INTEGER_OPS.contains(op) && op.row().accepts(ty)
                        }
                        Update::WrapUp(_) | Update::WrapDown(_) => unsigned(ty),
                        Update::Float(packing, op) => {
                            Update::FLOAT_OPS.contains(op) && ty.scalar == packing.cell()
                        }
                    }
            }
            Pattern::Ticket {
                counter,
                slots,
                semantics,
            } => unsigned(self.cell(counter, *semantics)?) && (1..=64).contains(slots),
            Pattern::Ledger(atomic) => {
                let modifies = !matches!(atomic.op, AtomicOp::Load | AtomicOp::Store);
                self.atomic(atomic)?.scalar.is_integer() && modifies && atomic.result.is_none()
            }
            Pattern::Settle { cell } => self
                .cell(cell, Semantics::relaxed(Scope::Workgroup))?
                .scalar
                .is_integer(),
            Pattern::Publish {
                scope,
                fenced,
                partner,
                failed,
                ..
            } => {
                self.semantics(Semantics::relaxed(*scope))?;
                self.holds(*failed, Type::BOOL)?;
                // Without the memory model, only fences are sure to order other accesses.
                *scope >= Scope::Workgroup
                    && partner.ty == Type::U32
                    && (*fenced || options.model.is_vulkan())
            }
            Pattern::Stress { kind, rounds, at } => {
                let swaps =
                    matches!(kind, StressKind::Pair(a, b) if a.operands().max(b.operands()) > 1);
                rounds.ty == Type::U32 && at.ty == Type::U32 && !swaps
            }
            Pattern::UniformLoad { place, result } => {
                let memory = &self.program[place
                    .memory()
                    .ok_or(Invalid("a uniform load of a variable"))?];
                self.holds(*result, memory.element)?;
                memory.space == Space::Workgroup && place.path[0].is_constant()
            }
            Pattern::SubgroupFold(atomic) => {
                let op = atomic.op.arithmetic(self.atomic(atomic)?.scalar);
                op.is_some_and(|op| op.row().subgroup.is_some())
                    && atomic.operands.len() == 1
                    && atomic.result.is_none()
                    && !atomic.place.path[0].any(&differs_within_workgroup)
            }
            Pattern::SubgroupCheck {
                op,
                value,
                lane,
                only_if,
                failed,
            } => {
                subgroup(*op, value.ty)?;
                self.holds(*failed, Type::BOOL)?;
                let divides =
                    |condition: &Expr| condition.ty == Type::BOOL && options.maximal_reconvergence;
                lane.ty == Type::U32 && only_if.as_ref().is_none_or(divides)
            }
        };
        require(valid, "a pattern's parts do not fit together")
    }
}

pub(super) fn subgroup(op: SubgroupOp, ty: Type) -> Checked {
    let valid = match op {
        _ if op.takes_bool() => ty == Type::BOOL,
        // An exclusive scan would give the first lane an infinity.
        SubgroupOp::Arithmetic(crate::Op::FMin | crate::Op::FMax, Scan::Exclusive) => false,
        _ if ty.scalar.bits() < 32 || ty.width == 3 => false,
        SubgroupOp::Arithmetic(op, _) => op.row().subgroup.is_some() && op.row().accepts(ty),
        _ => true,
    };
    require(valid, "a subgroup operation is ill-typed")
}

fn differs_within_workgroup(expr: &Expr) -> bool {
    match expr.kind {
        ExprKind::Builtin(builtin) => !builtin.is_uniform(),
        ref other => matches!(other, ExprKind::Load(_)),
    }
}

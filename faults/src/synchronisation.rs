//! The rewrites of atomics, barriers and memory accesses.

use std::ops::Range;

use spirv::{Capability, MemoryAccess, Op, Scope};

use crate::editor::Editor;
use crate::module::{Id, Instruction, Type};
use crate::operation::Change;
use crate::rewrite::yield_value;
use crate::semantics::{Weakening, is_relaxed};

pub(crate) fn apply(editor: &mut Editor, site: &Instruction, change: Change) -> Option<()> {
    let module = editor.module;
    let mut operands = site.operands.to_vec();
    let (scope, semantics) = scope_and_semantics(site.op);
    match change {
        Change::OnlyLoad => {
            let old = load(editor, site)?;
            return yield_value(editor, site, old, site.ty);
        }
        Change::Split => {
            let old = load(editor, site)?;
            let new = next_value(editor, site, old)?;
            let order = weakened(editor, site.operand(2), Weakening::Acquire)?;
            editor.execute(
                Op::AtomicStore,
                &[site.operand(0), site.operand(1), order, new],
            );
            return yield_value(editor, site, old, site.ty);
        }
        Change::ReturnNew => {
            let old = editor.compute(site.op, site.ty, site.operands);
            let new = next_value(editor, site, old)?;
            return yield_value(editor, site, new, site.ty);
        }
        Change::NoWait => {
            if !is_relaxed(module.constant(site.operand(2))?) {
                editor.execute(Op::MemoryBarrier, &site.operands[1..]);
            }
            return Some(());
        }
        Change::SubgroupWait => operands[0] = scope_constant(editor, Scope::Subgroup)?,
        Change::Weaken(weakening) => {
            let bits = module
                .constant(site.operand(semantics.start))
                .filter(|&bits| weakening.affects(bits))?;
            if site.op == Op::MemoryBarrier && is_relaxed(weakening.apply(bits)) {
                return Some(());
            }
            for operand in operands.get_mut(semantics)? {
                *operand = weakened(editor, *operand, weakening)?;
            }
        }
        Change::Narrow(to) => {
            let from = Scope::from_u32(module.constant(site.operand(scope))?)?;
            let is_next = matches!(
                (from, to),
                (Scope::Device | Scope::QueueFamily, Scope::Workgroup)
                    | (Scope::Workgroup, Scope::Subgroup)
            );
            operands[scope] = is_next.then(|| scope_constant(editor, to))??;
        }
        Change::Private => {
            let mask = if site.op == Op::Store { 2 } else { 1 };
            let access = MemoryAccess::from_bits(*operands.get(mask)?)?;
            let kept = access
                & (MemoryAccess::VOLATILE | MemoryAccess::ALIGNED | MemoryAccess::NONTEMPORAL);
            operands[mask] = kept.bits();
            operands.truncate(mask + 1 + usize::from(kept.contains(MemoryAccess::ALIGNED)));
        }
        _ => return None,
    }
    editor.instead(site, site.op, &operands);
    Some(())
}

/// Which operands are the memory scope and the memory semantics.
fn scope_and_semantics(op: Op) -> (usize, Range<usize>) {
    match op {
        Op::MemoryBarrier => (0, 1..2),
        Op::AtomicCompareExchange => (1, 2..4),
        _ => (1, 2..3),
    }
}

fn scope_constant(editor: &mut Editor, scope: Scope) -> Option<Id> {
    if scope == Scope::Subgroup {
        editor
            .module
            .is_at_least_version(1, 3)
            .then(|| editor.require(Capability::GroupNonUniform))?;
    }
    editor.word(scope as u32)
}

fn weakened(editor: &mut Editor, semantics: Id, weakening: Weakening) -> Option<Id> {
    editor.word(weakening.apply(editor.module.constant(semantics)?))
}

/// The reading half of a read-modify-write.
fn load(editor: &mut Editor, site: &Instruction) -> Option<Id> {
    let order = weakened(editor, site.operand(2), Weakening::Release)?;
    Some(editor.compute(
        Op::AtomicLoad,
        site.ty,
        &[site.operand(0), site.operand(1), order],
    ))
}

/// What a read-modify-write stores after reading `old`.
fn next_value(editor: &mut Editor, site: &Instruction, old: Id) -> Option<Id> {
    let value = site.value(0);
    let (op, operand) = match site.op {
        Op::AtomicExchange => return Some(value),
        Op::AtomicIAdd => (Op::IAdd, value),
        Op::AtomicISub => (Op::ISub, value),
        Op::AtomicFAddEXT => (Op::FAdd, value),
        Op::AtomicAnd => (Op::BitwiseAnd, value),
        Op::AtomicOr => (Op::BitwiseOr, value),
        Op::AtomicXor => (Op::BitwiseXor, value),
        Op::AtomicIIncrement => (Op::IAdd, editor.constant(site.ty, 1)?),
        Op::AtomicIDecrement => (Op::ISub, editor.constant(site.ty, 1)?),
        conditional => {
            let (comparison, other) = match conditional {
                Op::AtomicUMin => (Op::UGreaterThan, value),
                Op::AtomicSMin => (Op::SGreaterThan, value),
                Op::AtomicUMax => (Op::ULessThan, value),
                Op::AtomicSMax => (Op::SLessThan, value),
                Op::AtomicCompareExchange => (Op::IEqual, site.value(1)),
                _ => return None,
            };
            let boolean = editor.declare(Type::Bool)?;
            let replaces = editor.compute(comparison, boolean, &[old, other]);
            return Some(editor.compute(Op::Select, site.ty, &[replaces, value, old]));
        }
    };
    Some(editor.compute(op, site.ty, &[old, operand]))
}

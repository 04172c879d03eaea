//! Carries out one rewrite at one instruction. `None` means that it does not fit there.

use spirv::Op;

use crate::editor::Editor;
use crate::module::{Id, Instruction, Type, is_atomic};
use crate::operation::{Change, Pattern, Rewrite, Tweak};
use crate::{synchronisation, table};

pub(crate) fn apply(editor: &mut Editor, position: usize, rewrite: Rewrite) -> Option<()> {
    let module = editor.module;
    let site = &module.instructions[position];
    let computes = !matches!(rewrite, Rewrite::Named(_, Change::Remove | Change::Private));
    if computes
        && [site.ty, module.type_of(site.value(0))]
            .into_iter()
            .any(|ty| module.is_storage_only(ty))
    {
        return None;
    }
    // Without a merge, a conditional branch is a loop's own test or a break, not an `if`.
    if site.op == Op::BranchConditional
        && module.instructions[position - 1].op != Op::SelectionMerge
    {
        return None;
    }
    match rewrite {
        Rewrite::To(name) => {
            become_neighbour(editor, site, table::OPERATIONS[table::find(name)?].pattern)
        }
        Rewrite::Named(_, change) => apply_change(editor, site, change),
    }
}

fn become_neighbour(editor: &mut Editor, site: &Instruction, neighbour: Pattern) -> Option<()> {
    let mut operands = site.operands.to_vec();
    let op = match neighbour {
        Pattern::Core(op) | Pattern::Either(op, _) | Pattern::Widening(op) => op,
        Pattern::Glsl(function) => {
            *operands.get_mut(1)? = function as u32;
            site.op
        }
        Pattern::Scan(kind) => {
            *operands.get_mut(1)? = kind as u32;
            site.op
        }
        _ => return None,
    };
    if is_atomic(op) && !matches!(editor.ty(site.ty)?, Type::Int { .. }) {
        return None;
    }
    // These insist on an unsigned result, and all but the conversions on unsigned operands.
    let converts = matches!(op, Op::UConvert | Op::ConvertFToU);
    if !converts
        && !matches!(
            op,
            Op::UDiv | Op::UMod | Op::UMulExtended | Op::GroupNonUniformUMax
        )
    {
        editor.instead(site, op, &operands);
        return Some(());
    }
    if !converts {
        for operand in operands.get_mut(site.first_value()..)? {
            let from = editor.module.type_of(*operand);
            let to = editor.unsigned(from)?;
            if from != to {
                *operand = editor.cast(*operand, from, to)?;
            }
        }
    }
    let unsigned = editor.unsigned(site.ty)?;
    let value = editor.compute(op, unsigned, &operands);
    yield_value(editor, site, value, unsigned)
}

/// Makes `value` the result of the site.
pub(crate) fn yield_value(
    editor: &mut Editor,
    site: &Instruction,
    value: Id,
    ty: Id,
) -> Option<()> {
    let value = editor.cast(value, ty, site.ty)?;
    editor.instead(site, Op::CopyObject, &[value]);
    Some(())
}

fn apply_change(editor: &mut Editor, site: &Instruction, change: Change) -> Option<()> {
    let module = editor.module;
    let mut operands = site.operands.to_vec();
    let values = operands.get_mut(site.first_value()..).unwrap_or_default();
    match change {
        Change::Remove => return Some(()),
        Change::Keep(index) => {
            return yield_value(
                editor,
                site,
                site.value(index),
                module.type_of(site.value(index)),
            );
        }
        Change::Result(tweak) => {
            let right = editor.compute(site.op, site.ty, site.operands);
            let wrong = apply_tweak(editor, right, site.ty, tweak)?;
            return yield_value(editor, site, wrong, site.ty);
        }
        Change::Swap(index) => {
            let [a, b] = values.get_mut(index..index + 2)? else {
                return None;
            };
            if site.op == Op::CompositeConstruct && module.type_of(*a) != module.type_of(*b) {
                return None;
            }
            std::mem::swap(a, b);
        }
        Change::Operand(index, tweak) => {
            let value = values.get_mut(index)?;
            *value = apply_tweak(editor, *value, module.type_of(*value), tweak)?;
            // Until SPIR-V 1.5 the lane of a broadcast is a constant, and only plain constants are folded here.
            if site.op == Op::GroupNonUniformBroadcast && !module.is_at_least_version(1, 5) {
                module.constant(site.value(index))?;
            }
        }
        Change::NextElement => {
            let [.., composite, index] = values else {
                return None;
            };
            let count = match module.ty(module.type_of(*composite))? {
                Type::Vector { count, .. } => count,
                Type::Array { length } => module.constant(length)?,
                _ => return None,
            };
            *index = index.checked_add(1)?.checked_rem(count)?;
            let single_index = if site.op == Op::CompositeInsert { 3 } else { 2 };
            (site.operands.len() == single_index).then_some(())?;
        }
        Change::FirstElement => *values.last_mut()? = editor.word(0)?,
        Change::SwapCases => {
            let literal = module.case_words(site);
            let mut cases = values.get_mut(2..)?.chunks_exact_mut(literal + 1);
            let first = cases.next()?;
            let other = cases.find(|other| other[literal] != first[literal])?;
            first[..literal].swap_with_slice(&mut other[..literal]);
        }
        _ => return synchronisation::apply(editor, site, change),
    }
    editor.instead(site, site.op, &operands);
    Some(())
}

fn apply_tweak(editor: &mut Editor, value: Id, ty: Id, tweak: Tweak) -> Option<Id> {
    let module = editor.module;
    let (op, bits) = match (tweak, module.scalar(ty)?) {
        (Tweak::Zero, _) => return editor.constant(ty, 0),
        (Tweak::Negate, Type::Bool) => return Some(editor.compute(Op::LogicalNot, ty, &[value])),
        (Tweak::Negate, Type::Float { .. }) => {
            return Some(editor.compute(Op::FNegate, ty, &[value]));
        }
        (Tweak::Reverse | Tweak::ZeroSecond, Type::Pair { member }) => {
            let [first, second] = editor.members(value, member);
            let members = if let Tweak::Reverse = tweak {
                [second, first]
            } else {
                [first, editor.constant(member, 0)?]
            };
            return Some(editor.compute(Op::CompositeConstruct, ty, &members));
        }
        (Tweak::Reverse, _) => {
            let Type::Vector {
                count: count @ ..=4,
                ..
            } = module.ty(ty)?
            else {
                return None;
            };
            let operands: Vec<_> = [value, value].into_iter().chain((0..count).rev()).collect();
            return Some(editor.compute(Op::VectorShuffle, ty, &operands));
        }
        (Tweak::FlipLowBit, Type::Int { width, .. }) => match module.constant(value) {
            Some(known) if width <= 32 => return editor.constant(ty, (known ^ 1).into()),
            _ => (Op::BitwiseXor, 1),
        },
        (
            Tweak::ClearTopBit,
            Type::Int {
                width: width @ 8..=64,
                ..
            },
        ) => (Op::BitwiseAnd, u64::MAX >> (65 - width)),
        (Tweak::AddHalf, Type::Float { width: 16 }) => (Op::FAdd, 0x3800),
        (Tweak::AddHalf, Type::Float { width: 32 }) => (Op::FAdd, 0.5f32.to_bits().into()),
        _ => return None,
    };
    let constant = editor.constant(ty, bits)?;
    Some(editor.compute(op, ty, &[value, constant]))
}

//! Ways round the operands that SPIR-V leaves undefined.

use crate::{Expr, Op};

/// A divisor that cannot be used becomes one.
fn divisor(args: &[Expr]) -> Expr {
    let (a, b, ty) = (&args[0], &args[1], args[0].ty);
    let is = |value: &Expr, bits| value.clone().with(Op::IEqual, Expr::literal(ty, bits));
    let mut unusable = is(b, 0);
    if ty.scalar.is_signed() {
        let overflows = is(a, ty.scalar.sign_bit()).with(Op::And, is(b, u64::MAX));
        unusable = unusable.with(Op::Or, overflows);
    }
    Expr::select(unusable, Expr::literal(ty, 1), b.clone())
}

pub fn divide(op: Op, args: &[Expr]) -> Expr {
    args[0].clone().with(op, divisor(args))
}

/// Vulkan gives `OpSRem` and `OpSMod` no meaning for negative operands, so this does without them.
pub fn signed_remainder(_: Op, args: &[Expr]) -> Expr {
    let multiple = divide(Op::SDiv, args).with(Op::IMul, divisor(args));
    args[0].clone().with(Op::ISub, multiple)
}

pub fn shift(op: Op, args: &[Expr]) -> Expr {
    let last_bit = Expr::literal(args[1].ty, u64::from(args[0].ty.scalar.bits()) - 1);
    args[0]
        .clone()
        .with(op, args[1].clone().with(Op::BitAnd, last_bit))
}

pub fn clamp(op: Op, args: &[Expr]) -> Expr {
    let min = match op {
        Op::SClamp => Op::SMin,
        Op::FClamp => Op::FMin,
        _ => Op::UMin,
    };
    Expr::op(
        op,
        [
            args[0].clone(),
            args[1].clone().with(min, args[2].clone()),
            args[2].clone(),
        ],
    )
}

/// The offset and the count, which come last, are cut to fit the word.
pub fn bit_field(op: Op, args: &[Expr]) -> Expr {
    let (values, field) = args.split_at(args.len() - 2);
    let offset = field[0].clone().with(Op::UMin, 32);
    let count = field[1]
        .clone()
        .with(Op::UMin, Expr::from(32).with(Op::ISub, offset.clone()));
    Expr::op(op, [values, &[offset, count]].concat())
}

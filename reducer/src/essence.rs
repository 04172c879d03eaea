//! Which of a reduced case's traits its failure needs.
//!
//! Nothing can be taken out of such a case, but an operation may be there only to show that another
//! went wrong. Whether any other would do as well is found by trying.

use std::collections::BTreeSet;

use ir::{Case, Expr, Op, Scalar};

use crate::traits::{expression_trait, is_folded_zero, is_wide_shift, traits};
use crate::{Candidate, Judge};

/// Unlike one another, and with a second operand under which little of the first is lost.
const STAND_INS: &[(Op, u64)] = &[
    (Op::UDiv, 3),
    (Op::BitCount, 0),
    (Op::UShiftRight, 1),
    (Op::BitXor, 0x5555_5555),
    (Op::BitNot, 0),
    (Op::UFindMsb, 0),
    (Op::BitReverse, 0),
    (Op::BitOr, 0x10),
    (Op::IMul, 3),
    (Op::UMax, 1),
];
const COMPARISONS: &[Op] = &[
    Op::ULess,
    Op::UGreater,
    Op::IEqual,
    Op::INotEqual,
    Op::ULessEqual,
    Op::UGreaterEqual,
];
/// So many stand-ins must fail. One or two could each have a bug of their own.
const ENOUGH: usize = 3;

/// The operation that stands for its family, whose members compilers lower through the same code.
fn head_of_family(op: Op) -> Option<Op> {
    Some(match op {
        Op::URem | Op::SDiv | Op::SRem | Op::SMod => Op::UDiv,
        Op::BitAnd | Op::BitOr | Op::BitNot => Op::BitXor,
        Op::SExtract => Op::UExtract,
        Op::SMulHigh => Op::UMulHigh,
        _ => return None,
    })
}

/// `op` on unsigned versions of the operands.
fn with_operands(op: Op, operands: impl IntoIterator<Item = Expr>) -> Option<Expr> {
    let mut operands = operands.into_iter().peekable();
    let first = operands.peek()?.ty;
    let first = first.of(if first.scalar.is_integer() {
        first.scalar.with_sign(false)
    } else {
        Scalar::U32
    });
    let slots = op.row().operands.iter();
    let args = slots.map(|slot| Some(operands.next()?.coerce(slot.resolve(first))));
    Some(Expr::op(op, args.collect::<Option<Vec<_>>>()?))
}

/// The case with something else for each operation of that name.
fn replaced(case: &Case, name: &str, other: impl Fn(&Expr) -> Option<Expr>) -> Option<Candidate> {
    let mut changed = case.clone();
    changed.program.rewrite_expressions(|expr| {
        if expr.as_op().is_some()
            && expression_trait(&case.program, expr).as_deref() == Some(name)
            && let Some(other) = other(expr)
        {
            *expr = other.coerce(expr.ty);
        }
    });
    changed.prune();
    Candidate::new(changed).filter(|candidate| !traits(&candidate.case.program).contains(name))
}

fn stand_ins<'a>(case: &'a Case, name: &'a str) -> impl Iterator<Item = Candidate> + 'a {
    let unary = STAND_INS.iter().filter_map(move |&(op, second)| {
        replaced(case, name, |expr| {
            let first = expr.args.iter().find(|arg| arg.as_literal().is_none())?;
            let second = Expr::literal(first.ty.of(Scalar::U32), second);
            with_operands(op, [first.clone(), second]).filter(|_| expr.ty.scalar != Scalar::Bool)
        })
    });
    let comparing = COMPARISONS.iter().filter_map(move |&op| {
        replaced(case, name, |expr| {
            with_operands(op, expr.args.clone()).filter(|_| expr.ty.scalar == Scalar::Bool)
        })
    });
    unary.chain(comparing)
}

/// Whether so many of the candidates fail.
fn fail(
    judge: &mut impl Judge,
    candidates: impl Iterator<Item = Candidate>,
    enough: usize,
) -> bool {
    let candidates: Vec<_> = candidates
        .filter(|candidate| judge.can_run(&candidate.case))
        .collect();
    let (mut failures, mut left) = (0, candidates.len());
    for batch in candidates.chunks(judge.width()) {
        if failures >= enough || failures + left < enough {
            break;
        }
        failures += judge.judge(batch).into_iter().flatten().count();
        left -= batch.len();
    }
    failures >= enough
}

/// The traits of a reduced case, less the operations for which others will do.
pub fn essential(reduced: &Candidate, judge: &mut impl Judge) -> BTreeSet<String> {
    let (case, mut needed) = (&reduced.case, traits(&reduced.case.program));
    let operations = case
        .program
        .expressions()
        .into_iter()
        .filter(|expr| !is_folded_zero(expr))
        .filter_map(|expr| {
            Some((
                expression_trait(&case.program, expr)?,
                expr.as_op()?,
                is_wide_shift(expr),
            ))
        });
    for (name, op, is_wide_shift) in operations.collect::<BTreeSet<_>>() {
        // An operation that goes wrong all by itself is a bug of its own, whatever else goes wrong.
        if needed.len() == 1 || !needed.contains(&name) || !judge.keep_going(reduced) {
            continue;
        }
        if is_wide_shift || fail(judge, stand_ins(case, &name), ENOUGH) {
            needed.remove(&name);
        } else if let Some(head) = head_of_family(op) {
            let like = replaced(case, &name, |expr| {
                let ones = Expr::literal(expr.ty, u64::MAX);
                with_operands(head, expr.args.iter().cloned().chain([ones]))
            });
            if fail(judge, like.into_iter(), 1) {
                needed.remove(&name);
                needed.insert(format!("{head:?}"));
            }
        }
    }
    needed
}

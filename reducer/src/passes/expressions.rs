//! Replacing expressions by operands, by what the interpreter saw, and by plainer ones.

use ir::{Builtin, Case, Expr, ExprKind, Memory, Op, Place, Scalar, Space, Type};

use crate::edit::{Edits, replace_expression};
use crate::trace::Trace;

fn replace(edits: &mut Edits, at: usize, what: impl Into<String>, replacement: Expr) {
    edits.add(what, move |case| {
        replace_expression(&mut case.program, at, replacement.clone())
    });
}

fn literal(ty: Type, components: &[u64]) -> Expr {
    if components
        .iter()
        .all(|&component| component == components[0])
    {
        return Expr::literal(ty, components[0]);
    }
    Expr::compose(
        components
            .iter()
            .map(|&component| Expr::literal(ty.component(), component))
            .collect(),
    )
}

/// Loads the values from a new input buffer, so that a compiler still cannot know them.
/// `lanes` holds each lane's components; with one lane, all invocations load the same.
fn from_input(case: &mut Case, ty: Type, lanes: &[Vec<u64>]) -> Expr {
    let scalar = match ty.scalar {
        Scalar::Bool => Scalar::U32,
        Scalar::F16 => Scalar::F32,
        narrow if narrow.bits() < 32 => Scalar::U32.with_sign(narrow.is_signed()),
        other => other,
    };
    let element = scalar.vector(ty.width.next_power_of_two());
    let mut words = Vec::new();
    for components in lanes {
        for value in (0..element.width)
            .map(|part| scalar.to_device(*components.get(usize::from(part)).unwrap_or(&0)))
        {
            words.extend(&[value as u32, (value >> 32) as u32][..scalar.bits() as usize / 32]);
        }
    }
    let memory = case
        .program
        .add_memory(Memory::new(Space::ReadOnly, element, lanes.len() as u32));
    case.inputs[0].0.resize(memory.0, Vec::new());
    case.inputs[0].0.push(words);
    let index = if lanes.len() == 1 {
        0.into()
    } else {
        Builtin::LocalIndex.into()
    };
    Place::element(memory, index).load(element).coerce(ty)
}

pub fn cut<'a>(case: &'a Case, trace: &'a Trace, edits: &mut Edits<'a>) {
    let lanes = case.program.launch.invocations() as usize;
    for (at, expr) in case.program.expressions().into_iter().enumerate() {
        let (ty, what) = (expr.ty, crate::traits::describe_expression(expr));
        if expr.as_literal().is_some() {
            continue;
        }
        let seen = trace.seen(expr);
        if seen.is_empty() {
            replace(
                edits,
                at,
                format!("with zero in place of {what}"),
                Expr::literal(ty, 0),
            );
        }
        for seen in seen {
            replace(
                edits,
                at,
                format!("with a constant in place of {what}"),
                literal(ty, &trace.sample(seen)),
            );
        }
        for seen in seen {
            let each_lane = (0..lanes).map(|lane| {
                seen.values
                    .iter()
                    .skip(lane)
                    .step_by(lanes)
                    .copied()
                    .collect()
            });
            for values in [vec![trace.sample(seen)], each_lane.collect()] {
                edits.add(format!("with {what} loaded ready-made"), move |case| {
                    let load = from_input(case, ty, &values);
                    replace_expression(&mut case.program, at, load);
                });
            }
        }
        if !matches!(expr.kind, ExprKind::Load(_)) {
            let grandchildren = expr
                .args
                .iter()
                .flat_map(|arg| &arg.args)
                .filter(|arg| arg.ty == ty);
            for operand in grandchildren
                .chain(&expr.args)
                .filter(|operand| operand.as_literal().is_none())
            {
                replace(
                    edits,
                    at,
                    format!("with an operand in place of {what}"),
                    operand.clone().coerce(ty),
                );
            }
        }
    }
}

pub fn plain<'a>(case: &'a Case, _: &'a Trace, edits: &mut Edits<'a>) {
    for (at, expr) in case.program.expressions().into_iter().enumerate() {
        let (ty, what) = (expr.ty, crate::traits::describe_expression(expr));
        if let ExprKind::Guarded(op) = expr.kind {
            replace(
                edits,
                at,
                format!("with {what} unguarded"),
                Expr::op(op, expr.args.clone()),
            );
            // Most guards are needless once the other operands are small.
            let small = expr.args[1..].iter().map(|arg| Expr::number(arg.ty, 3));
            replace(
                edits,
                at,
                format!("with other operands for {what}"),
                Expr::op(
                    op,
                    [expr.args[0].clone()]
                        .into_iter()
                        .chain(small)
                        .collect::<Vec<_>>(),
                ),
            );
        }
        if let ExprKind::Guarded(_) = expr.kind {
            let mut spelt = expr.clone();
            ir::lower::guard(&case.program, &mut spelt);
            replace(
                edits,
                at,
                format!("with the guard of {what} written out"),
                spelt,
            );
        }
        if let (Some(_), [a, b, ..]) = (expr.as_op(), expr.args.as_slice()) {
            let usual = if ty.scalar == Scalar::Bool {
                Op::INotEqual
            } else {
                Op::IAdd
            };
            replace(
                edits,
                at,
                format!("with {usual:?} in place of {what}"),
                a.clone().with(usual, b.clone().coerce(a.ty)),
            );
        }
        let of_its_sort = match (expr.as_op(), expr.args.as_slice()) {
            (Some(Op::BitAnd | Op::BitOr), [a, b]) => Some(a.clone().with(Op::BitXor, b.clone())),
            (Some(Op::BitNot), [a]) => {
                Some(a.clone().with(Op::BitXor, Expr::literal(ty, u64::MAX)))
            }
            (Some(Op::URem), [a, b]) => Some(a.clone().with(Op::UDiv, b.clone())),
            _ => None,
        };
        if let Some(other) = of_its_sort {
            replace(
                edits,
                at,
                format!("with a like operation in place of {what}"),
                other,
            );
        }
        // A bare operand may be optimised away where a changed one is not.
        for operand in expr
            .args
            .iter()
            .flat_map(|arg| [arg].into_iter().chain(&arg.args))
            .filter(|arg| arg.ty == ty && ty.scalar.is_integer())
        {
            if expr.as_op().is_some() {
                replace(
                    edits,
                    at,
                    format!("with an addition in place of {what}"),
                    operand.clone().with(Op::IAdd, Expr::literal(ty, 1)),
                );
            }
        }
        let index = Expr::from(Builtin::LocalIndex);
        replace(
            edits,
            at,
            format!("with the invocation's index in place of {what}"),
            index.coerce(ty),
        );
        for number in [0, 1, 2] {
            replace(
                edits,
                at,
                format!("with {number} in place of {what}"),
                Expr::number(
                    ty,
                    if ty.scalar == Scalar::Bool {
                        number & 1
                    } else {
                        number
                    },
                ),
            );
        }
    }
}

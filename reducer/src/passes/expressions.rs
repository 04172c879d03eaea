//! Replacing expressions by operands, by what the interpreter saw, and by plainer ones.

use ir::{Builtin, Case, Expr, ExprKind, Memory, Op, Place, Scalar, Space, Type};

use crate::edit::{Edits, replace_expression};
use crate::trace::Trace;
use crate::traits::is_uniform_load;
use crate::zeros::folded_zero;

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
pub fn from_input(case: &mut Case, ty: Type, lanes: &[Vec<u64>]) -> Expr {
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
    let memory = add_input(
        case,
        Memory::new(Space::ReadOnly, element, lanes.len() as u32),
        words,
    );
    let index = if lanes.len() == 1 {
        0.into()
    } else {
        Builtin::LocalIndex.into()
    };
    Place::element(memory, index).load(element).coerce(ty)
}

/// Loads a word from a new uniform buffer, which drivers read by other means than storage.
fn from_uniform(case: &mut Case, word: u32) -> Expr {
    let element = Scalar::U32.vector(4);
    let memory = add_input(case, Memory::new(Space::Uniform, element, 1), vec![word]);
    Place::element(memory, 0.into()).load(element).swizzle(&[0])
}

fn add_input(case: &mut Case, memory: Memory, words: Vec<u32>) -> ir::MemoryId {
    let memory = case.program.add_memory(memory);
    case.inputs[0].0.resize(memory.0, Vec::new());
    case.inputs[0].0.push(words);
    memory
}

pub fn cut<'a>(case: &'a Case, trace: &'a Trace<'a>, edits: &mut Edits<'a>) {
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
            // A bare load may be optimised in ways that a worked-out value is not.
            let addends = if ty.scalar.is_integer() {
                &[0, 1][..]
            } else {
                &[0]
            };
            for (&added, is_own) in addends
                .iter()
                .flat_map(|added| [(added, false), (added, true)])
            {
                edits.add(format!("with {what} loaded ready-made"), move |case| {
                    let mut values: Vec<_> = match is_own {
                        true => (0..lanes).map(|lane| seen.of_lane(lane)).collect(),
                        false => vec![trace.sample(seen)],
                    };
                    values
                        .iter_mut()
                        .flatten()
                        .for_each(|value| *value = value.wrapping_sub(added) & ty.scalar.mask());
                    let load = from_input(case, ty, &values).plus(Expr::literal(ty, added));
                    replace_expression(&mut case.program, at, load);
                });
            }
        }
        if let [only] = seen {
            let (sample, mut reads_uniform) = (trace.sample(only), false);
            expr.each(&mut |inner| reads_uniform |= is_uniform_load(&case.program, inner));
            if reads_uniform && !ty.is_vector() && !ty.scalar.is_float() {
                let word = sample[0] as u32;
                edits.add(
                    format!("with {what} loaded from a uniform buffer"),
                    move |case| {
                        let load = from_uniform(case, word).coerce(ty);
                        replace_expression(&mut case.program, at, load);
                    },
                );
            }
            if sample.iter().all(|&component| component == 0) {
                replace(
                    edits,
                    at,
                    format!("with a plainer zero in place of {what}"),
                    folded_zero().coerce(ty),
                );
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

pub fn plain<'a>(case: &'a Case, _: &'a Trace<'a>, edits: &mut Edits<'a>) {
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
                    format!("with an operand plus 1 in place of {what}"),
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

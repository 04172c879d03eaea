//! Rewriting a known bug's traits out of a case.

use std::cmp::Reverse;

use ir::cause::weight;
use ir::visit::rewrite_program;
use ir::{Block, Case, Expr, Op, Pattern, Program, Scalar, Space, Stmt};

use crate::passes::{calls, control, launch, sync, types};
use crate::traits::{
    WIDE_SHIFT, expression_trait, is_wide_shift, scalar_trait, spell_out_zeros, statement_trait,
    traits,
};
use crate::{Candidate, edit};

/// The case with the most telling of these traits rewritten away, and as much else kept as can be.
/// If its failure goes too, it was most likely the bug that the traits stand for.
pub fn without(case: &Case, known: &[String]) -> Option<Candidate> {
    let mut names: Vec<_> = known.iter().collect();
    names.sort_by_key(|name| {
        (
            Reverse(weight(name)),
            ["barrier", "fence"].contains(&name.as_str()),
        )
    });
    names.into_iter().find_map(|name| {
        let mut changed = case.clone();
        remove(&mut changed.program, name);
        edit::mend(&mut changed);
        let is_gone = *name == "IAdd" || !traits(&changed.program).contains(name);
        (changed != *case && is_gone).then(|| Candidate::new(changed))?
    })
}

fn remove(program: &mut Program, name: &str) {
    match name {
        "vector" => types::scalarise(program, 0),
        "variable with no initialiser" => spell_out_zeros(program),
        "do-while" => program.each_statement_mut(|stmt| {
            if let Stmt::Loop(looped) = stmt {
                looped.tests_last = false;
            }
        }),
        "uniform buffer" => {
            let uniforms = program
                .memories
                .iter_mut()
                .filter(|memory| memory.space == Space::Uniform);
            uniforms.for_each(|memory| memory.space = Space::ReadOnly);
        }
        "memory model" => launch::without_memory_model(program),
        "required subgroup size" => program.launch.subgroup_size = None,
        "2-D or 3-D workgroup" => program.launch.size = [program.launch.invocations(), 1, 1],
        "device address" => program
            .memories
            .iter_mut()
            .for_each(|memory| memory.by_address = false),
        "narrow integer" | "64-bit integer" => types::replace_scalars(program, |scalar| {
            if scalar_trait(scalar).as_deref() == Some(name) {
                Scalar::U32.with_sign(scalar.is_signed())
            } else {
                scalar
            }
        }),
        _ => {}
    }
    let before = program.clone();
    program.rewrite_expressions(|expr| {
        if expr.as_op().is_some() && expression_trait(&before, expr).as_deref() == Some(name) {
            *expr = other_operation(expr);
        } else if name == WIDE_SHIFT && is_wide_shift(expr) {
            ir::lower::guard(&before, expr);
        }
    });
    rewrite_program(program, |program, stmt, out| {
        let retries = name == "loop"
            && matches!(
                stmt,
                Stmt::Pattern(Pattern::AtomicLoop { .. } | Pattern::Stress { .. })
            );
        if retries || statement_trait(&stmt).as_deref() == Some(name) {
            out.extend(other_statements(program, &stmt));
        } else {
            out.push(stmt);
        }
    });
}

/// An expression of the same operands, so that wrong values from elsewhere still reach the results.
fn other_operation(expr: &Expr) -> Expr {
    let (first, second) = (expr.args[0].clone(), expr.args.get(1).cloned());
    let zero = Expr::literal(first.ty, 0);
    let same = |op, a: Expr, b: Expr| a.with(op, b);
    match (expr.as_op(), second) {
        // These keep the value too, since counters and indices are made of them.
        (Some(Op::IAdd), Some(b)) => same(Op::ISub, first, same(Op::ISub, zero, b)),
        (Some(Op::ISub), Some(b)) => same(
            Op::IAdd,
            first,
            b.apply(Op::BitNot)
                .with(Op::IAdd, Expr::literal(expr.ty, 1)),
        ),
        (Some(Op::BitAnd), Some(b)) => {
            same(Op::BitOr, first.apply(Op::BitNot), b.apply(Op::BitNot)).apply(Op::BitNot)
        }
        (Some(Op::IEqual), Some(b)) => same(Op::INotEqual, first, b).apply(Op::Not),
        (Some(Op::INotEqual), Some(b)) => same(Op::IEqual, first, b).apply(Op::Not),
        (Some(Op::ULess), Some(b)) => same(Op::UGreater, b, first),
        (Some(Op::SLess), Some(b)) => same(Op::SGreater, b, first),
        (Some(op), Some(b))
            if expr.ty.scalar.is_integer() && first.ty == expr.ty && op != Op::URem =>
        {
            same(Op::IAdd, first, b.coerce(expr.ty))
        }
        _ => first.coerce(expr.ty),
    }
}

fn other_statements(program: &mut Program, stmt: &Stmt) -> Block {
    match stmt {
        Stmt::Call { .. } => calls::inlined(program, stmt),
        Stmt::Loop(looped) => control::unrolled(looped, 1),
        Stmt::Switch { selector, cases } => cases
            .iter()
            .filter_map(|case| control::as_branch(selector, case))
            .collect(),
        Stmt::If { .. } => control::bodies(stmt).swap_remove(0),
        Stmt::Atomic(atomic) if atomic.result.is_some() => sync::plain_accesses(program, atomic),
        _ => Block::new(),
    }
}

//! Rewrites that take a program to what a target can say. Each is written once for all emitters.

mod patterns;
mod subgroups;

use std::borrow::Cow;

use crate::visit::rewrite_program;
use crate::{Builtin, Expr, ExprKind, Op, Program, Stmt, interpret};

/// Replaces the patterns by their steps, but for [`crate::Pattern::UniformLoad`], which WGSL has.
/// The memories that this adds come last, so that inputs keep their places.
pub fn patterns(program: &Program) -> Cow<'_, Program> {
    let lowerable = |stmt: &&Stmt| matches!(stmt, Stmt::Pattern(p) if patterns::is_lowered(p));
    if program.statements().iter().any(lowerable) {
        Cow::Owned(patterns::Lowering::run(program))
    } else {
        Cow::Borrowed(program)
    }
}

/// The memory that [`patterns`] added to a program for its stress statements, if it has any.
pub fn stress_memory(program: &Program, lowered: &Program) -> Option<crate::MemoryId> {
    let mut added = lowered.memory_ids().skip(program.memories.len());
    added.find(|&id| lowered[id].space == crate::Space::Scratch && !lowered[id].coherent)
}

/// What SPIR-V and GLSL say: no patterns, and all guards in place.
pub fn for_vulkan(program: &Program) -> Program {
    let mut lowered = patterns(program).into_owned();
    rewrite_program(&mut lowered, |program, stmt, out| {
        patterns::open_uniform_load(program, stmt, out)
    });
    lowered.rewrite_expressions(|expr| {
        spell_builtin(program, expr);
        guard(program, expr);
    });
    lowered
}

/// What WGSL says: no fall-through, and no guards where WGSL defines what they do.
pub fn for_webgpu(program: &Program) -> Program {
    let mut lowered = patterns(program).into_owned();
    lowered.rewrite_expressions(|expr| {
        spell_builtin(program, expr);
        // WGSL refuses as constants some operands that it defines at run time.
        let ExprKind::Guarded(_) = expr.kind else {
            return fold_shift(program, expr);
        };
        // With crossed bounds, a float clamp may also give the median.
        let has_one_result = expr.as_op() != Some(Op::FClamp);
        if !has_one_result || expr.args[1..].iter().any(Expr::is_constant) {
            guard(program, expr);
            fold_shift(program, expr);
        }
    });
    lowered.each_statement_mut(|stmt| {
        let Stmt::Switch { cases, .. } = stmt else {
            return;
        };
        for index in (0..cases.len()).rev() {
            let falls = std::mem::take(&mut cases[index].falls_through);
            if falls && !cases[index].body.last().is_some_and(Stmt::is_jump) {
                let next = cases[index + 1].body.clone();
                cases[index].body.extend(next);
            }
        }
    });
    lowered
}

/// Puts an operation's guard in place, unless its constant operands make that needless.
pub fn guard(program: &Program, expr: &mut Expr) {
    let ExprKind::Guarded(op) = expr.kind else {
        return;
    };
    let Some(hazard) = &op.row().hazard else {
        return;
    };
    let scalar = expr.args[0].ty.scalar;
    let worst = if scalar.is_float() {
        [0, 0]
    } else {
        [0, scalar.sign_bit()]
    };
    if interpret::defined_for(program, expr, &worst) == Some(true) {
        expr.kind = ExprKind::Op(op);
    } else {
        *expr = (hazard.guard)(op, &expr.args);
    }
}

/// In WGSL a constant shift must lose no bits.
fn fold_shift(program: &Program, expr: &mut Expr) {
    if let (Some(Op::ShiftLeft), true) = (expr.as_op(), expr.is_constant()) {
        let values = interpret::constant(program, expr).unwrap_or_default();
        let mut parts: Vec<_> = values
            .iter()
            .map(|&v| Expr::literal(expr.ty.component(), v))
            .collect();
        *expr = if parts.len() == 1 {
            parts.remove(0)
        } else {
            Expr::compose(parts)
        };
    }
}

/// Spells the builtins that no target has with those that all do.
fn spell_builtin(program: &Program, expr: &mut Expr) {
    let launch = program.launch;
    let workgroup_index = |scale: u32| {
        let axes = (0..3).filter(|&axis| launch.workgroups[axis] > 1);
        axes.fold(Expr::from(0), |sum, axis| {
            let stride: u32 = launch.workgroups[..axis].iter().product();
            sum.plus(Expr::from(Builtin::WorkgroupId(axis as u8)).times(stride * scale))
        })
    };
    *expr = match expr.kind {
        ExprKind::Builtin(Builtin::Invocations) => launch.invocations().into(),
        // Not a literal zero where there is one workgroup: that would make constants of its uses.
        ExprKind::Builtin(Builtin::WorkgroupIndex) if launch.workgroup_count() == 1 => {
            Builtin::WorkgroupId(0).into()
        }
        ExprKind::Builtin(Builtin::WorkgroupIndex) => workgroup_index(1),
        ExprKind::Builtin(Builtin::GlobalIndex) => {
            workgroup_index(launch.invocations()).plus(Builtin::LocalIndex)
        }
        _ => return,
    };
}

//! What "smaller" means. Each accepted edit lowers the cost, so a reduction always ends.

use ir::{
    AtomicOp, Barrier, Builtin, Case, Classes, Expr, ExprKind, Op, Order, Program, Root, Scalar,
    Space, Stmt,
};

/// More than any pattern's steps, so that it is spelt out wherever that has one result.
const PATTERN: u32 = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cost {
    /// First, because a smaller launch lets everything else shrink.
    pub launch: u32,
    pub program: u32,
    memory: u32,
    /// The bits of all literals and input words.
    detail: u64,
}

pub fn cost(case: &Case) -> Cost {
    let program = &case.program;
    let (launch, options) = (program.launch, program.options);
    let axes = launch.size[1..]
        .iter()
        .chain(&launch.workgroups[1..])
        .filter(|&&side| side > 1)
        .count();
    let unusual = [
        !options.ssa,
        options.model.is_vulkan(),
        options.maximal_reconvergence,
        launch.subgroup_size.is_some(),
    ];
    let memories = program.memories.iter().map(|memory| {
        let extras = [
            memory.by_address,
            memory.zeroed,
            memory.alias_of.is_some(),
            memory.coherent,
            memory.space != Space::Storage,
        ];
        1 + count(&extras)
    });
    let vars = program
        .vars
        .iter()
        .map(|var| count(&[var.private, !var.terse]) + 2 * (var.shape.scalars() as u32 - 1).min(4));
    let functions = program
        .functions
        .iter()
        .map(|function| 16 + 4 * function.params.len() as u32);
    let expressions = program.expressions();
    let bits = |value: u64| u64::from(64 - value.leading_zeros());
    let words = case
        .inputs
        .iter()
        .flat_map(|input| input.0.iter().flatten());
    Cost {
        launch: launch.total_invocations() * launch.passes * 8 + axes as u32,
        program: program
            .statements()
            .into_iter()
            .map(|stmt| statement(program, stmt))
            .sum::<u32>()
            + expressions
                .iter()
                .map(|expr| node(program, expr))
                .sum::<u32>()
            + memories.chain(vars).chain(functions).sum::<u32>()
            + 2 * crate::traits::implicitly_zeroed(program).len() as u32
            + count(&unusual),
        memory: program.memories.iter().map(ir::Memory::words).sum(),
        detail: expressions
            .iter()
            .filter_map(|expr| expr.as_literal())
            .chain(words.map(|&word| word.into()))
            .map(bits)
            .sum(),
    }
}

fn count(flags: &[bool]) -> u32 {
    flags.iter().map(|&flag| u32::from(flag)).sum()
}

fn statement(program: &Program, stmt: &Stmt) -> u32 {
    match stmt {
        Stmt::If { then, .. } => 28 + count(&[then.is_empty()]) * 12,
        Stmt::Loop(looped) => 64 + count(&[looped.tests_last]),
        Stmt::Switch { cases, .. } => {
            48 + cases
                .iter()
                .map(|case| 4 + case.labels.len() as u32 + count(&[case.falls_through]))
                .sum::<u32>()
        }
        Stmt::Call { result, .. } => 36 + count(&[result.is_some()]),
        Stmt::Barrier(barrier) => {
            let plain = [Classes::WORKGROUP, Classes::STORAGE]
                .map(Barrier::covering)
                .contains(barrier);
            28 + 4 * u32::from(barrier.execution.is_some())
                + count(&[
                    !plain,
                    *barrier != Barrier::covering(Classes::WORKGROUP),
                    barrier.semantics.classes == Classes::BOTH,
                ])
        }
        Stmt::Atomic(atomic) => 36 + unusual(program, atomic),
        Stmt::Pattern(ir::Pattern::Ledger(atomic)) => PATTERN + unusual(program, atomic),
        Stmt::Pattern(ir::Pattern::SubgroupCheck { op, only_if, .. }) => {
            PATTERN
                + count(&[
                    only_if.is_some(),
                    *op != crate::passes::sync::USUAL_SUBGROUP_OP,
                ]) * 8
        }
        Stmt::Pattern(_) => PATTERN,
        _ => 20,
    }
}

fn unusual(program: &Program, atomic: &ir::Atomic) -> u32 {
    let usual_scope = atomic.semantics.scope == program.options.model.dispatch_scope();
    // An add stands in for any atomic, so it is worth the operand that it may bring.
    3 * u32::from(atomic.op != AtomicOp::Add)
        + count(&[
            atomic.semantics.order != Order::Relaxed,
            !usual_scope,
            atomic.result.is_some(),
        ])
}

fn node(program: &Program, expr: &Expr) -> u32 {
    let own = match expr.kind {
        ExprKind::Literal(_) => 1,
        ExprKind::Builtin(Builtin::LocalIndex | Builtin::Invocations)
        | ExprKind::Load(Root::Var(_)) => 2,
        ExprKind::Builtin(_) | ExprKind::Constant(_) => 4,
        ExprKind::Load(Root::Memory(memory)) if program[memory].space == Space::ReadOnly => 2,
        ExprKind::Load(_) | ExprKind::Convert | ExprKind::Compose | ExprKind::Swizzle(_) => 5,
        // These stand in for any operation that is not itself at fault.
        ExprKind::Op(Op::IAdd | Op::INotEqual) => 5,
        ExprKind::Op(_) if crate::zeros::is_folded_zero(expr) => 2,
        ExprKind::Op(_) => 8 + u32::from(expr.ty.width),
        // More than its guard, so that a guard that is needed gets spelt out and reduced in turn.
        ExprKind::Guarded(_) => 200,
    };
    let scalar = expr.ty.scalar;
    own + u32::from(expr.ty.width - 1)
        + count(&[
            scalar.is_signed(),
            !matches!(scalar, Scalar::Bool | Scalar::U32 | Scalar::I32),
        ])
}

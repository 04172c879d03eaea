//! What a program is made of, by name. In a reduced case each such trait is needed for the failure,
//! so the set tells one cause from another.

use std::collections::BTreeSet;

use ir::cause::{Weight, weight};
use ir::{AtomicOp, Builtin, Expr, ExprKind, Op, Pattern, Program, Root, Scalar, Space, Stmt};

use crate::passes::sync;
use crate::zeros::{has_folded_zero, is_folded_zero};

/// The reducer takes off each guard that it can, so in a reduced case the count is what matters.
pub(crate) const WIDE_SHIFT: &str = "shift by the width or more";

pub(crate) fn is_wide_shift(expr: &Expr) -> bool {
    matches!(
        expr.kind,
        ExprKind::Guarded(Op::ShiftLeft | Op::UShiftRight | Op::SShiftRight)
    )
}

const FOLDED_ZERO: &str = "zero that the compiler works out";

pub(crate) fn is_uniform_load(program: &Program, expr: &Expr) -> bool {
    matches!(expr.kind, ExprKind::Load(Root::Memory(id)) if program[id].space == Space::Uniform)
}

pub(crate) fn statement_trait(stmt: &Stmt) -> Option<String> {
    let name = match stmt {
        Stmt::Assign { .. } | Stmt::Copy { .. } | Stmt::Return(Some(_)) => return None,
        Stmt::If { .. } => "branch",
        Stmt::Switch { .. } => "switch",
        Stmt::Loop(_) => "loop",
        Stmt::Break => "break",
        Stmt::Continue => "continue",
        Stmt::Return(None) => "return",
        Stmt::Call { .. } => "call",
        Stmt::Barrier(ir::Barrier {
            execution: None, ..
        }) => "fence",
        Stmt::Barrier(_) | Stmt::Pattern(Pattern::UniformLoad { .. }) => "barrier",
        Stmt::Atomic(atomic) | Stmt::Pattern(Pattern::Ledger(atomic)) => {
            return Some(format!("atomic {:?}", atomic.op));
        }
        Stmt::Pattern(Pattern::AtomicLoop { .. }) => {
            return Some(format!("atomic {:?}", AtomicOp::CompareExchange));
        }
        Stmt::Pattern(Pattern::Ticket { .. }) => {
            return Some(format!("atomic {:?}", AtomicOp::Add));
        }
        Stmt::Pattern(Pattern::Settle { .. }) => return None,
        Stmt::Pattern(Pattern::Publish { .. }) => "release and acquire",
        Stmt::Pattern(Pattern::Stress { .. }) => "stress",
        Stmt::Pattern(Pattern::SubgroupFold(_)) => "subgroup arithmetic",
        Stmt::Subgroup { op, .. } | Stmt::Pattern(Pattern::SubgroupCheck { op, .. }) => {
            let feature = ir::Feature::for_subgroup(*op).name();
            return Some(feature.replace("subgroup", "subgroup ").to_lowercase());
        }
    };
    Some(name.into())
}

pub(crate) fn scalar_trait(scalar: Scalar) -> Option<String> {
    match scalar.bits() {
        _ if scalar.is_float() => Some(format!("{}-bit float", scalar.bits())),
        1 | 32 => None,
        64 => Some("64-bit integer".into()),
        _ => Some("narrow integer".into()),
    }
}

fn is_zero(program: &Program, expr: &Expr) -> bool {
    ir::interpret::constant(program, expr)
        .is_some_and(|components| components.iter().all(|&value| value == 0))
}

pub(crate) fn expression_trait(program: &Program, expr: &Expr) -> Option<String> {
    Some(match &expr.kind {
        _ if is_folded_zero(expr) => FOLDED_ZERO.into(),
        ExprKind::Op(Op::ISub) if expr.ty.scalar.is_signed() && is_zero(program, &expr.args[0]) => {
            "SNegate".into()
        }
        ExprKind::Op(op) | ExprKind::Guarded(op) => format!("{op:?}"),
        ExprKind::Constant(id) if program[*id].default.is_some() => {
            "specialisation constant".into()
        }
        ExprKind::Builtin(Builtin::LocalIndex | Builtin::GlobalIndex | Builtin::Invocations) => {
            return None;
        }
        ExprKind::Builtin(builtin) => format!("{builtin:?}").split('(').next()?.into(),
        ExprKind::Load(Root::Memory(id)) if program[*id].space == Space::Push => {
            "push constant".into()
        }
        _ if is_uniform_load(program, expr) => "uniform buffer".into(),
        ExprKind::Convert if expr.ty.scalar.is_float() != expr.args[0].ty.scalar.is_float() => {
            "float conversion".into()
        }
        _ => return None,
    })
}

/// The expressions of a statement that compute values. Indices, counters and the bare comparison
/// that any condition needs are only plumbing.
fn computing(stmt: &Stmt) -> Vec<&Expr> {
    fn collect<'a>(expr: &'a Expr, all: &mut Vec<&'a Expr>) {
        all.push(expr);
        if !matches!(expr.kind, ExprKind::Load(_)) {
            expr.args.iter().for_each(|arg| collect(arg, all));
        }
    }
    fn condition<'a>(expr: &'a Expr, all: &mut Vec<&'a Expr>) {
        match expr.as_op() {
            Some(Op::Not | Op::And | Op::Or) => {
                expr.args.iter().for_each(|arg| condition(arg, all))
            }
            Some(Op::IEqual | Op::INotEqual | Op::ULess) => {
                expr.args.iter().for_each(|arg| collect(arg, all))
            }
            _ => collect(expr, all),
        }
    }
    let mut all = Vec::new();
    match stmt {
        Stmt::Loop(ir::Loop { test, .. })
        | Stmt::If {
            condition: test, ..
        } => condition(test, &mut all),
        _ => stmt.parts().into_iter().for_each(|part| {
            if let ir::visit::Part::Expr(expr) = part {
                collect(expr, &mut all);
            }
        }),
    }
    all
}

/// The variables that WGSL declares with no initialiser, leaving the zero to the translator.
pub(crate) fn implicitly_zeroed(program: &Program) -> BTreeSet<ir::VarId> {
    let zeroed = program
        .statements()
        .into_iter()
        .filter_map(|stmt| match stmt {
            Stmt::Assign { place, value } if value.as_literal() == Some(0) => place.whole_var(),
            Stmt::Copy { to, from: None } => Some(*to),
            _ => None,
        });
    zeroed.filter(|&var| program[var].terse).collect()
}

pub(crate) fn spell_out_zeros(program: &mut Program) {
    implicitly_zeroed(program)
        .into_iter()
        .for_each(|var| program[var].terse = false);
}

pub(crate) fn of_statements(program: &Program, statements: Vec<&Stmt>) -> BTreeSet<String> {
    let mut all = BTreeSet::new();
    let mut note = |present: bool, name: &str| all.extend(present.then(|| name.to_string()));
    for stmt in statements {
        statement_trait(stmt)
            .iter()
            .for_each(|name| note(true, name));
        // Compilers make fences of barriers and of ordered atomics, so a bug in fences shows in all three.
        note(
            matches!(stmt, Stmt::Barrier(_)) || sync::ordering(stmt).is_some(),
            "fence",
        );
        note(
            matches!(stmt, Stmt::Pattern(pattern) if pattern.has_barrier()),
            "fence",
        );
        note(
            matches!(
                stmt,
                Stmt::Pattern(Pattern::AtomicLoop { .. } | Pattern::Stress { .. })
            ),
            "loop",
        );
        for expr in computing(stmt) {
            expression_trait(program, expr)
                .iter()
                .chain(&scalar_trait(expr.ty.scalar))
                .for_each(|name| note(true, name));
            // A uniform buffer holds nothing but vectors.
            note(
                expr.ty.is_vector() && !is_uniform_load(program, expr),
                "vector",
            );
            note(is_wide_shift(expr), WIDE_SHIFT);
        }
        note(
            matches!(stmt, Stmt::Loop(looped) if looped.tests_last),
            "do-while",
        );
        note(
            matches!(stmt, Stmt::Switch { cases, .. } if cases.iter().any(|case| case.falls_through)),
            "fall-through",
        );
    }
    all
}

pub fn traits(program: &Program) -> BTreeSet<String> {
    let mut all = of_statements(program, program.statements());
    let mut note = |present: bool, name: &str| all.extend(present.then(|| name.to_string()));
    note(
        program
            .vars
            .iter()
            .any(|var| var.shape.as_value().is_none()),
        "array or struct",
    );
    note(
        program.vars.iter().any(|var| var.private),
        "private variable",
    );
    note(has_folded_zero(program), FOLDED_ZERO);
    note(program.options.model.is_vulkan(), "memory model");
    note(
        !implicitly_zeroed(program).is_empty(),
        "variable with no initialiser",
    );
    note(
        program.options.maximal_reconvergence,
        "maximal reconvergence",
    );
    note(
        program.launch.subgroup_size.is_some(),
        "required subgroup size",
    );
    note(
        program.launch.size[0] != program.launch.invocations(),
        "2-D or 3-D workgroup",
    );
    for memory in &program.memories {
        note(
            memory.coherent && program.options.model == ir::MemoryModel::VulkanPerAccess,
            "fence",
        );
        note(memory.by_address, "device address");
        note(memory.zeroed, "zeroed workgroup memory");
        note(memory.alias_of.is_some(), "aliased memory");
    }
    // The reducer puts an addition wherever any operation will do, so beside another it says nothing.
    if all
        .iter()
        .any(|name| name != "IAdd" && !is_structural(name))
    {
        all.remove("IAdd");
    }
    all
}

fn is_structural(name: &str) -> bool {
    weight(name) == Weight::Flow
}

/// A few words for a list of findings.
pub fn title(traits: &BTreeSet<String>) -> String {
    let (structure, subject): (Vec<_>, Vec<_>) = traits
        .iter()
        .map(String::as_str)
        .filter(|&name| {
            let goes_without_saying = |other: &String| match name {
                "fence" => other == "barrier" || other.starts_with("subgroup"),
                "loop" => other == "do-while",
                _ => false,
            };
            !traits.iter().any(goes_without_saying)
        })
        .partition(|name| is_structural(name));
    match (subject.is_empty(), structure.is_empty()) {
        (true, true) => "loads and stores".into(),
        (false, false) => format!("{} with {}", subject.join(", "), structure.join(", ")),
        _ => [subject, structure].concat().join(", "),
    }
}

pub(crate) fn describe(stmt: &Stmt) -> String {
    statement_trait(stmt).map_or("one assignment".into(), |name| format!("the {name}"))
}

pub(crate) fn describe_expression(expr: &Expr) -> String {
    match &expr.kind {
        ExprKind::Op(op) | ExprKind::Guarded(op) => format!("the {op:?}"),
        ExprKind::Load(Root::Var(var)) => format!("a use of v{}", var.0),
        ExprKind::Load(_) => "a load".into(),
        ExprKind::Literal(_) | ExprKind::Constant(_) => "a constant".into(),
        ExprKind::Builtin(_) => "a builtin".into(),
        ExprKind::Convert => "a conversion".into(),
        ExprKind::Compose | ExprKind::Swizzle(_) => "a vector operation".into(),
    }
}

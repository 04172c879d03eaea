//! Opening up patterns, and weakening barriers and atomics.

use ir::{
    Atomic, AtomicOp, Barrier, Case, Classes, Expr, Op, Order, Pattern, Scan, Semantics, Stmt,
    SubgroupOp,
};

use crate::edit::{Edits, replace_statement};
use crate::trace::Trace;

/// Stands in for any subgroup operation that is not itself at fault.
pub const USUAL_SUBGROUP_OP: SubgroupOp = SubgroupOp::Arithmetic(Op::IAdd, Scan::Inclusive);

/// The order that a statement imposes, which is all that matters to some bugs.
pub fn ordering(stmt: &Stmt) -> Option<Semantics> {
    let semantics = match stmt {
        Stmt::Atomic(atomic)
        | Stmt::Pattern(Pattern::Ledger(atomic) | Pattern::SubgroupFold(atomic)) => {
            atomic.semantics
        }
        Stmt::Pattern(
            Pattern::AtomicLoop { semantics, .. } | Pattern::Ticket { semantics, .. },
        ) => *semantics,
        Stmt::Pattern(Pattern::Publish { .. }) => Barrier::covering(Classes::STORAGE).semantics,
        _ => return None,
    };
    (semantics.order != Order::Relaxed).then_some(semantics)
}

pub fn open<'a>(case: &'a Case, _: &'a Trace<'a>, edits: &mut Edits<'a>) {
    let program = &case.program;
    for (at, stmt) in program.statements().into_iter().enumerate() {
        if let Some(semantics) = ordering(stmt) {
            edits.statement(
                at,
                "with a fence in place of the atomic",
                vec![Stmt::Barrier(Barrier::fence(semantics))],
            );
        }
        let Stmt::Pattern(pattern) = stmt else {
            continue;
        };
        if let Pattern::SubgroupCheck { op, value, .. } = pattern {
            for compares in [false, true] {
                edits.add("with the subgroup operation unchecked", move |case| {
                    let (program, ty) = (&mut case.program, op.result(value.ty));
                    let result = program.add_var(ir::Shape::Value(ty));
                    let mut shown = Expr::var(result, ty);
                    if compares {
                        shown = shown.with(Op::equal(ty.scalar), value.clone().coerce(ty));
                    }
                    let (_, store) = super::data::store_as_result(program, shown, false);
                    let bare = Stmt::Subgroup {
                        op: *op,
                        value: value.clone(),
                        lane: None,
                        result,
                    };
                    replace_statement(program, at, vec![bare, store]);
                });
            }
        }
        let one_step = |op, place: &ir::Place, semantics: &Semantics| {
            let operands = (1..=AtomicOp::operands(op)).rev().map(|n| {
                Expr::number(
                    program.load(place.clone()).ty,
                    n as i64 - 1 + i64::from(op == AtomicOp::Add),
                )
            });
            Stmt::Atomic(Atomic {
                op,
                place: place.clone(),
                operands: operands.collect(),
                semantics: *semantics,
                result: None,
            })
        };
        let steps = match pattern {
            Pattern::Ledger(atomic) | Pattern::SubgroupFold(atomic) => {
                vec![Stmt::Atomic(atomic.clone())]
            }
            Pattern::AtomicLoop {
                place, semantics, ..
            } => [AtomicOp::Add, AtomicOp::CompareExchange]
                .map(|op| one_step(op, place, semantics))
                .into(),
            Pattern::Ticket {
                counter, semantics, ..
            } => vec![one_step(AtomicOp::Add, counter, semantics)],
            Pattern::UniformLoad { place, result } => {
                vec![Stmt::assign(*result, program.load(place.clone()))]
            }
            Pattern::SubgroupCheck {
                op,
                value,
                lane,
                only_if: Some(_),
                failed,
            } => {
                let (value, lane) = (value.clone(), lane.clone());
                vec![Stmt::Pattern(Pattern::SubgroupCheck {
                    op: *op,
                    value,
                    lane,
                    only_if: None,
                    failed: *failed,
                })]
            }
            Pattern::SubgroupCheck { failed, .. } => {
                let (op, value, lane) = (USUAL_SUBGROUP_OP, 1.into(), 0.into());
                vec![Stmt::Pattern(Pattern::SubgroupCheck {
                    op,
                    value,
                    lane,
                    only_if: None,
                    failed: *failed,
                })]
            }
            _ => Vec::new(),
        };
        let barrier = pattern
            .has_barrier()
            .then_some(Stmt::Barrier(Barrier::covering(Classes::WORKGROUP)));
        for step in steps {
            edits.statement(
                at,
                "with one plain step in place of the pattern",
                vec![step.clone()],
            );
            if let Some(barrier) = &barrier {
                edits.statement(
                    at,
                    "with plain steps in place of the pattern",
                    vec![barrier.clone(), step],
                );
            }
        }
    }
    // With few enough invocations the steps themselves have one result, and can then be reduced.
    edits.add("with its patterns spelt out", |case| {
        case.program = ir::lower::patterns(&case.program).into_owned()
    });
}

pub fn weaken<'a>(case: &'a Case, _: &'a Trace<'a>, edits: &mut Edits<'a>) {
    let program = &case.program;
    for (at, stmt) in program.statements().into_iter().enumerate() {
        // It may be there only as something that a compiler cannot drop.
        if matches!(stmt, Stmt::Barrier(_) | Stmt::Atomic(_)) {
            let what = format!("with a store in place of {}", crate::traits::describe(stmt));
            edits.add(what, move |case| {
                let (_, store) = super::data::store_as_result(&mut case.program, 1.into(), false);
                replace_statement(&mut case.program, at, vec![store]);
            });
        }
        match stmt {
            Stmt::Barrier(barrier) => {
                edits.statement(
                    at,
                    "with a fence in place of the barrier",
                    vec![Stmt::Barrier(Barrier::fence(barrier.semantics))],
                );
                for classes in [Classes::WORKGROUP, Classes::STORAGE] {
                    let narrower = Barrier {
                        semantics: Semantics {
                            classes,
                            ..barrier.semantics
                        },
                        ..*barrier
                    };
                    edits.statement(
                        at,
                        "with one storage class in the barrier",
                        vec![Stmt::Barrier(narrower)],
                    );
                }
                for classes in [Classes::WORKGROUP, Classes::STORAGE] {
                    edits.statement(
                        at,
                        "with a plain barrier",
                        vec![Stmt::Barrier(Barrier::covering(classes))],
                    );
                }
            }
            Stmt::Atomic(atomic) => {
                edits.statement(
                    at,
                    "with plain accesses in place of the atomic",
                    plain_accesses(program, atomic),
                );
                let old = program.load(atomic.place.clone());
                let bump = Stmt::assign(
                    atomic.place.clone(),
                    old.clone().with(Op::IAdd, Expr::number(old.ty, 1)),
                );
                edits.statement(
                    at,
                    "with a plain addition in place of the atomic",
                    vec![bump],
                );
                for (what, plainer) in plainer_atomics(program, atomic) {
                    edits.statement(at, what, vec![Stmt::Atomic(plainer)]);
                }
            }
            Stmt::Pattern(Pattern::Ledger(atomic)) => {
                for (what, plainer) in plainer_atomics(program, atomic) {
                    edits.statement(at, what, vec![Stmt::Pattern(Pattern::Ledger(plainer))]);
                }
            }
            _ => {}
        }
    }
}

fn plainer_atomics(program: &ir::Program, atomic: &Atomic) -> [(&'static str, Atomic); 3] {
    let semantics = Semantics::relaxed(program.options.model.dispatch_scope());
    let one = Expr::number(program.load(atomic.place.clone()).ty, 1);
    let operands = vec![atomic.operands.first().cloned().unwrap_or(one)];
    let same = || atomic.clone();
    [
        (
            "with the atomic relaxed",
            Atomic {
                semantics,
                ..same()
            },
        ),
        (
            "without using the atomic's result",
            Atomic {
                result: None,
                ..same()
            },
        ),
        (
            "with an atomic add",
            Atomic {
                op: AtomicOp::Add,
                operands,
                ..same()
            },
        ),
    ]
}

/// What an atomic does, as far as a load and a store can.
pub fn plain_accesses(
    program: &ir::Program,
    Atomic {
        op,
        place,
        operands,
        result,
        ..
    }: &Atomic,
) -> ir::Block {
    let old = program.load(place.clone());
    let value = operands.first().cloned().unwrap_or(Expr::number(old.ty, 1));
    let new = match op.arithmetic(old.ty.scalar) {
        Some(arithmetic) => old.clone().with(arithmetic, value),
        None => value,
    };
    let store = (*op != AtomicOp::Load).then(|| Stmt::assign(place.clone(), new));
    result
        .map(|var| Stmt::assign(var, old))
        .into_iter()
        .chain(store)
        .collect()
}

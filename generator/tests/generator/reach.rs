//! What the generator reaches, and how much of a program counts.

use std::collections::BTreeSet;

use ir::visit::rewrite_statements;
use ir::{
    Atomic, AtomicOp, Case, Op, Order, Packing, Pattern, Program, Scalar, Scope, Space, Stmt,
    Update, interpret,
};

use crate::cases;
use crate::generator::Settings;

fn place_of(program: &Program, atomic: &Atomic) -> (&'static str, Scalar) {
    let memory = &program[atomic.place.memory().unwrap()];
    let space = match memory.space {
        Space::Workgroup => "workgroup",
        _ if memory.by_address => "address",
        _ => "storage",
    };
    (space, memory.element.scalar)
}

/// Names for all that a program has of what the test below looks for.
fn contents(program: &Program, seen: &mut BTreeSet<String>) {
    for stmt in program.statements() {
        let Stmt::Pattern(pattern) = stmt else {
            continue;
        };
        seen.insert(
            format!("{pattern:?}")
                .split([' ', '('])
                .next()
                .unwrap()
                .into(),
        );
        if let Pattern::AtomicLoop { update, .. } = pattern {
            seen.insert(format!("{update:?}").replace(
                |c: char| {
                    matches!(update, Update::WrapUp(_) | Update::WrapDown(_)) && c.is_ascii_digit()
                },
                "",
            ));
        }
    }
    let lowered = ir::lower::patterns(program);
    let model = program.options.model.is_vulkan();
    seen.extend(
        lowered
            .expressions()
            .into_iter()
            .filter_map(|expr| Some(format!("{:?}", expr.as_op()?))),
    );
    for stmt in lowered.statements() {
        match stmt {
            Stmt::Atomic(atomic) => {
                let ((space, scalar), semantics) = (place_of(&lowered, atomic), atomic.semantics);
                let signed =
                    matches!(atomic.op, AtomicOp::Min | AtomicOp::Max) && scalar.is_signed();
                let ty = if scalar.is_float() {
                    scalar
                } else {
                    scalar.with_sign(signed)
                };
                seen.insert(format!("{:?} {ty:?} {space}", atomic.op));
                seen.insert(format!(
                    "{:?} {:?} {:?} {model}",
                    semantics.scope, semantics.order, semantics.classes
                ));
            }
            Stmt::Barrier(barrier) => {
                seen.insert(format!(
                    "{:?} {:?}",
                    barrier.execution, barrier.semantics.order
                ));
            }
            Stmt::Subgroup { op, .. } => {
                seen.insert(format!("subgroup {op:?}").split('(').next().unwrap().into());
            }
            _ => {}
        }
    }
    let views = lowered
        .memories
        .iter()
        .filter(|memory| memory.alias_of.is_some());
    seen.extend(views.map(|memory| format!("view of {:?}", memory.space)));
}

fn wanted() -> BTreeSet<String> {
    let mut all: BTreeSet<_> = Op::ALL.iter().map(|op| format!("{op:?}")).collect();
    for space in ["workgroup", "storage", "address"] {
        all.insert(format!("Add F32 {space}"));
        for (op, scalar) in AtomicOp::ALL.into_iter().flat_map(|op| {
            [Scalar::U32, Scalar::U64, Scalar::I32, Scalar::I64].map(|scalar| (op, scalar))
        }) {
            if !scalar.is_signed() || matches!(op, AtomicOp::Min | AtomicOp::Max) {
                all.insert(format!("{op:?} {scalar:?} {space}"));
            }
        }
    }
    let ordered = [Order::Acquire, Order::Release, Order::AcquireRelease];
    let masks = ordered.into_iter().flat_map(|order| {
        [
            ir::Classes::WORKGROUP,
            ir::Classes::STORAGE,
            ir::Classes::BOTH,
        ]
        .map(|classes| (order, classes))
    });
    for (order, classes) in masks.chain([(Order::Relaxed, ir::Classes::NONE)]) {
        for scope in [
            Scope::Invocation,
            Scope::Subgroup,
            Scope::Workgroup,
            Scope::QueueFamily,
            Scope::Device,
        ] {
            let allowed = |model: &bool| {
                (*model || scope != Scope::QueueFamily)
                    && (order == Order::Relaxed || scope != Scope::Invocation)
            };
            all.extend(
                [false, true]
                    .iter()
                    .filter(|model| allowed(model))
                    .map(|model| format!("{scope:?} {order:?} {classes:?} {model}")),
            );
        }
        let executions = [Some(Scope::Workgroup), Some(Scope::Subgroup), None];
        all.extend(
            executions
                .iter()
                .filter(|execution| execution.is_some() || order != Order::Relaxed)
                .map(|execution| format!("{execution:?} {order:?}")),
        );
    }
    for packing in [Packing::F32, Packing::F16x2, Packing::F32x2] {
        all.extend(Update::FLOAT_OPS.map(|op| format!("{:?}", Update::Float(packing, op))));
    }
    let others = "WrapUp() WrapDown() AtomicLoop Ticket Ledger Settle Publish Stress UniformLoad SubgroupFold SubgroupCheck";
    all.extend(others.split(' ').map(String::from));
    let subgroup = "Elect All Any AllEqual Ballot BallotCount InverseBallot BallotBit BallotLowest BallotHighest \
        Broadcast BroadcastFirst Shuffle ShuffleXor ShuffleUp ShuffleDown Arithmetic";
    all.extend(subgroup.split(' ').map(|op| format!("subgroup {op}")));
    all.extend(["view of Workgroup".into(), "view of Storage".into()]);
    all
}

#[test]
fn two_thousand_seeds_reach_every_operation_and_every_kind_of_atomic() {
    let mut seen = BTreeSet::new();
    cases(Settings::default(), 2000).for_each(|(_, case)| contents(&case.program, &mut seen));
    let missing: Vec<_> = wanted()
        .into_iter()
        .filter(|name| !seen.contains(name))
        .collect();
    assert_eq!(missing, Vec::<String>::new());
}

/// A statement counts if deleting it, or inverting what it assigns, changes the results or leaves
/// the program without one. So it must both run and matter. Fences and stress, by design, never do.
fn counts(case: &Case, results: &[interpret::Results], target: usize) -> bool {
    let invert = |stmt| match stmt {
        Stmt::Assign { place, value } if value.ty.scalar.is_integer() => {
            Some(Stmt::assign(place, value.apply(Op::BitNot)))
        }
        other => Some(other),
    };
    [|_| None, invert]
        .iter()
        .any(|change: &fn(Stmt) -> Option<Stmt>| {
            let mut changed = Case {
                program: case.program.clone(),
                inputs: Vec::new(),
            };
            let mut next = 0;
            for body in changed.program.bodies_mut() {
                rewrite_statements(body, &mut |stmt, out| {
                    out.extend(if next == target {
                        change(stmt)
                    } else {
                        Some(stmt)
                    });
                    next += 1;
                });
            }
            case.inputs.iter().zip(results).any(|(input, expected)| {
                changed.inputs = vec![input.clone()];
                !interpret::run(&changed).is_ok_and(|results| results[0] == *expected)
            })
        })
}

#[test]
fn at_least_seven_statements_in_ten_run_and_can_change_the_output() {
    let (mut live, mut all) = (0, 0);
    for (_, case) in cases(Settings::default(), 60) {
        let (results, statements) = (
            interpret::run(&case).unwrap(),
            case.program.statements().len(),
        );
        live += (0..statements)
            .filter(|&target| counts(&case, &results, target))
            .count();
        all += statements;
    }
    println!("{live} of {all} statements count");
    assert!(live * 10 >= all * 7, "{live} of {all}");
}

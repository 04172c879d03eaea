//! Taking control flow apart.

use ir::visit::rewrite_statements;
use ir::{Block, Case, Counter, Expr, Loop, Op, Shape, Stmt, SwitchCase, Type};

use super::expressions::from_input;
use crate::edit::{Edits, replace_statement};
use crate::trace::Trace;

/// A body without the jumps to the construct that held it.
fn released(body: &Block, with_continues: bool) -> Block {
    let mut block = body.clone();
    block.retain(|stmt| *stmt != Stmt::Break && !(with_continues && *stmt == Stmt::Continue));
    for stmt in &mut block {
        match stmt {
            Stmt::If { .. } => stmt
                .blocks_mut()
                .into_iter()
                .for_each(|inner| *inner = released(inner, with_continues)),
            Stmt::Switch { cases, .. } if with_continues => {
                for case in cases {
                    rewrite_statements(&mut case.body, &mut |stmt, out| {
                        out.extend((stmt != Stmt::Continue).then_some(stmt))
                    });
                }
            }
            _ => {}
        }
    }
    block
}

/// So many rounds of a loop, one after another.
pub fn unrolled(looped: &Loop, rounds: usize) -> Block {
    let mut block = Block::new();
    for round in 0..rounds {
        let counter = looped.counter.iter();
        block.extend(counter.map(|counter| {
            Stmt::assign(
                counter.var,
                if round == 0 {
                    &counter.start
                } else {
                    &counter.next
                }
                .clone(),
            )
        }));
        block.extend(released(&looped.body, true));
    }
    block
}

/// Each body that a construct could be replaced by.
pub fn bodies(stmt: &Stmt) -> Vec<Block> {
    match stmt {
        Stmt::If {
            then, otherwise, ..
        } => vec![then.clone(), otherwise.clone()],
        Stmt::Switch { cases, .. } => cases
            .iter()
            .map(|case| released(&case.body, false))
            .collect(),
        Stmt::Loop(looped) => vec![unrolled(looped, 1)],
        _ => Vec::new(),
    }
}

pub fn hoist<'a>(case: &'a Case, _: &'a Trace<'a>, edits: &mut Edits<'a>) {
    for (at, stmt) in case.program.statements().into_iter().enumerate() {
        for body in bodies(stmt).into_iter().filter(|body| !body.is_empty()) {
            edits.statement(
                at,
                format!(
                    "with {} replaced by its body",
                    crate::traits::describe(stmt)
                ),
                body,
            );
        }
    }
}

/// One case of a switch, as a branch.
pub fn as_branch(selector: &Expr, case: &SwitchCase) -> Option<Stmt> {
    let label = Expr::literal(selector.ty, (*case.labels.first()?).into());
    Some(Stmt::when(
        selector.clone().with(Op::IEqual, label),
        released(&case.body, false),
    ))
}

pub fn simplify<'a>(case: &'a Case, trace: &'a Trace<'a>, edits: &mut Edits<'a>) {
    for (at, stmt) in case.program.statements().into_iter().enumerate() {
        match stmt {
            Stmt::If {
                condition,
                then,
                otherwise,
            } if then.is_empty() => {
                let flipped = Stmt::when(condition.clone().apply(Op::Not), otherwise.clone());
                edits.statement(at, "with the branch turned round", vec![flipped]);
            }
            Stmt::If {
                condition,
                then,
                otherwise,
            } if !otherwise.is_empty() => {
                let after = [
                    vec![Stmt::when(condition.clone(), then.clone())],
                    otherwise.clone(),
                ]
                .concat();
                edits.statement(at, "with the `else` part run by all", after);
            }
            Stmt::Switch { selector, cases } => simplify_switch(at, selector, cases, edits),
            Stmt::Loop(looped) => {
                simplify_loop(at, looped, trace, edits);
                simplify_head(at, looped, trace, edits);
            }
            _ => {}
        }
    }
}

fn simplify_switch(at: usize, selector: &Expr, cases: &[SwitchCase], edits: &mut Edits) {
    for (index, case) in cases.iter().enumerate() {
        if let Some(branch) = as_branch(selector, case) {
            edits.statement(at, "with the switch written as a branch", vec![branch]);
        }
        let mut change = |what, change: &dyn Fn(&mut Vec<SwitchCase>)| {
            let mut cases = cases.to_vec();
            change(&mut cases);
            cases
                .last_mut()
                .into_iter()
                .for_each(|last| last.falls_through = false);
            edits.statement(
                at,
                what,
                vec![Stmt::Switch {
                    selector: selector.clone(),
                    cases,
                }],
            );
        };
        change("with one case fewer", &|cases| drop(cases.remove(index)));
        change("without falling through", &|cases| {
            cases[index].falls_through = false
        });
        for label in 0..case.labels.len() {
            change("with one label fewer", &|cases| {
                cases[index]
                    .labels
                    .retain(|&kept| kept != case.labels[label])
            });
        }
    }
}

fn simplify_loop(at: usize, looped: &Loop, trace: &Trace, edits: &mut Edits) {
    let mut once = unrolled(looped, 1);
    let start: Block = once
        .drain(..usize::from(looped.counter.is_some()))
        .collect();
    edits.statement(
        at,
        "with the loop written as a branch",
        [start, vec![Stmt::when(looped.test.clone(), once)]].concat(),
    );
    edits.statement(at, "with the loop unrolled", unrolled(looped, 2));
    if let Some(counter) = &looped.counter {
        // The last round alone, which is often the one that goes wrong.
        for last in trace
            .seen(&counter.next)
            .last()
            .map(|seen| trace.sample(seen)[0])
            .into_iter()
        {
            let set = Stmt::assign(
                counter.var,
                Expr::literal(counter.start.ty, last.wrapping_sub(1)),
            );
            edits.statement(
                at,
                "with only the loop's last round",
                [vec![set], released(&looped.body, true)].concat(),
            );
        }
    }
}

/// The condition under which `if (condition) break;` lets a loop go on.
fn goes_on(stmt: &Stmt) -> Option<Expr> {
    let Stmt::If {
        condition,
        then,
        otherwise,
    } = stmt
    else {
        return None;
    };
    (*then == [Stmt::Break] && otherwise.is_empty()).then(|| condition.clone().apply(Op::Not))
}

/// Brings the many ways to write a loop to a few, so that one bug looks the same in each.
fn simplify_head<'a>(at: usize, looped: &'a Loop, trace: &'a Trace<'a>, edits: &mut Edits<'a>) {
    let mut change = |what, changed| edits.statement(at, what, vec![Stmt::Loop(changed)]);
    change(
        "with the loop's test first",
        Loop {
            tests_last: false,
            ..looped.clone()
        },
    );
    change(
        "without the loop's counter",
        Loop {
            counter: None,
            ..looped.clone()
        },
    );
    for (split, tests_last) in [
        (looped.body.split_first(), false),
        (looped.body.split_last(), true),
    ] {
        if let Some((Some(test), body)) = split.map(|(exit, body)| (goes_on(exit), body.to_vec())) {
            change(
                "with the break as the loop's test",
                Loop {
                    test,
                    tests_last,
                    body,
                    ..looped.clone()
                },
            );
        }
    }

    // Whatever form it has, a plain counted loop may do as well.
    let counter = looped
        .counter
        .iter()
        .find(|counter| counter.start.ty == Type::U32);
    let mut count = |what: String, tests_last: bool, rounds: Vec<u64>| {
        edits.add(what, move |case| {
            let var = counter.map_or_else(
                || case.program.add_var(Shape::Value(Type::U32)),
                |counter| counter.var,
            );
            case.program[var].terse = true;
            let end = match rounds[..] {
                [same] => Expr::literal(Type::U32, same),
                _ => from_input(
                    case,
                    Type::U32,
                    &rounds.iter().map(|&own| vec![own]).collect::<Vec<_>>(),
                ),
            };
            let index = Expr::var(var, Type::U32);
            let counted = Loop {
                counter: Some(Counter {
                    var,
                    start: 0.into(),
                    next: index.clone().plus(1),
                }),
                test: index.with(Op::INotEqual, end),
                tests_last,
                body: looped.body.clone(),
            };
            replace_statement(&mut case.program, at, vec![Stmt::Loop(counted)]);
        });
    };
    for rounds in [1, 2, 4] {
        count(
            format!("with the loop counting to {rounds}"),
            false,
            vec![rounds],
        );
    }
    if let Some(held) = trace.times_held(&looped.test) {
        let rounds = held.iter().map(|held| held + u64::from(looped.tests_last));
        count(
            "with the loop's rounds loaded ready-made".into(),
            looped.tests_last,
            rounds.collect(),
        );
    }
}

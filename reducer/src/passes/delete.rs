//! Deleting statements.

use ir::{Block, Case, Stmt};

use crate::edit::{Edits, replace_statements, size};
use crate::trace::Trace;

fn delete<'a>(edits: &mut Edits<'a>, what: impl Into<String>, chosen: impl Fn(usize) -> bool + 'a) {
    edits.add(what, move |case| {
        replace_statements(&mut case.program, |at| chosen(at).then(Block::new))
    });
}

/// Whether a statement is there to carry values to the results. Deleting it with many others would
/// hide the failure whatever they are.
fn hands_back(case: &Case, stmt: &Stmt) -> bool {
    let last_stores = case.program.main.iter().rev().take(2);
    matches!(stmt, Stmt::Return(Some(_)))
        || last_stores
            .into_iter()
            .any(|last| std::ptr::eq(last, stmt) && size(last) == 1)
}

/// What never ran, and what changes no result.
pub fn unrelated<'a>(case: &'a Case, trace: &'a Trace<'a>, edits: &mut Edits<'a>) {
    let statements = case.program.statements();
    let idle = |stmt: &Stmt| {
        matches!(
            stmt,
            Stmt::Pattern(ir::Pattern::Stress { .. })
                | Stmt::Barrier(ir::Barrier {
                    execution: None,
                    ..
                })
        )
    };
    let all = statements.clone();
    delete(edits, "without the code that never runs", move |at| {
        !trace.ran(all[at])
    });
    delete(edits, "without its stress and fences", move |at| {
        idle(statements[at])
    });
}

/// Runs of whole statements that make up about one part in `PARTS` of the program, the last first.
pub fn share<'a, const PARTS: usize>(case: &'a Case, _: &'a Trace<'a>, edits: &mut Edits<'a>) {
    let statements = case.program.statements();
    let length = statements.len().div_ceil(PARTS);
    for start in (0..statements.len())
        .step_by(length.max(1))
        .rev()
        .filter(|_| length > 1)
    {
        let statements = statements.clone();
        delete(edits, "without some of its statements", move |at| {
            at >= start
                && at + size(statements[at]) <= start + length
                && !hands_back(case, statements[at])
        });
    }
}

pub fn each<'a>(case: &'a Case, _: &'a Trace<'a>, edits: &mut Edits<'a>) {
    for (target, stmt) in case.program.statements().into_iter().enumerate() {
        delete(
            edits,
            format!("without {}", crate::traits::describe(stmt)),
            move |at| at == target,
        );
    }
}

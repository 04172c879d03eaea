//! Making a race show more often, before it is reduced.

use ir::visit::rewrite_program;
use ir::{Pattern, Shape, Stmt, Type};

use crate::Candidate;

/// The case with each atomic in a loop of its own, so that workgroups surely overlap in them.
pub fn amplified(candidate: &Candidate) -> Option<Candidate> {
    // The most rounds that the interpreter's step limit allows.
    [256, 64, 16].into_iter().find_map(|rounds: u32| {
        let mut case = candidate.case.clone();
        rewrite_program(&mut case.program, |program, stmt, out| {
            out.push(match stmt {
                Stmt::Atomic(_)
                | Stmt::Pattern(Pattern::Ledger(_) | Pattern::AtomicLoop { .. }) => {
                    let round = program.add_var(Shape::Value(Type::U32));
                    program[round].terse = true;
                    Stmt::repeat(round, rounds.into(), vec![stmt])
                }
                other => other,
            })
        });
        (case != candidate.case).then(|| Candidate::new(case))?
    })
}

//! Making a race show more often, before it is reduced.

use ir::visit::rewrite_statements;
use ir::{Pattern, Shape, Stmt, Type};

use crate::Candidate;

/// The case with each atomic in a loop of its own, so that workgroups surely overlap in them.
pub fn amplified(candidate: &Candidate) -> Option<Candidate> {
    // The most rounds that the interpreter's step limit allows.
    [256, 64, 16].into_iter().find_map(|rounds: u32| {
        let mut case = candidate.case.clone();
        let program = &mut case.program;
        let mut bodies: Vec<_> = program.bodies_mut().map(std::mem::take).collect();
        for body in &mut bodies {
            rewrite_statements(body, &mut |stmt, out| {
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
        }
        program
            .bodies_mut()
            .zip(bodies)
            .for_each(|(slot, body)| *slot = body);
        (case != candidate.case).then(|| Candidate::new(case))?
    })
}

//! Zeros that are no literals, but that an optimiser can see. They set off bugs of their own.

use ir::visit::{Access, Part, each_statement};
use ir::{Block, Builtin, Expr, ExprKind, Op, Program, Root, Stmt};

/// Stands in for any such zero.
pub(crate) fn folded_zero() -> Expr {
    Expr::from(Builtin::LocalIndex).with(Op::URem, 1)
}

pub(crate) fn is_folded_zero(expr: &Expr) -> bool {
    expr.kind == ExprKind::Op(Op::URem) && *expr == folded_zero()
}

pub fn has_folded_zero(program: &Program) -> bool {
    program.expressions().into_iter().any(is_folded_zero) || spell_out(&mut program.clone())
}

/// The places that may have been written. An index that is no literal may be any.
#[derive(Default)]
struct Written(Vec<(Root, Vec<Option<u64>>)>);

impl Written {
    fn note(&mut self, stmt: &Stmt) {
        let writes = stmt.parts().into_iter().filter_map(|part| match part {
            Part::Place(_, Access::Read) | Part::Var(_, Access::Read) => None,
            Part::Place(place, _) => Some((
                place.root,
                place.path.iter().map(Expr::as_literal).collect(),
            )),
            Part::Var(&var, _) => Some((Root::Var(var), Vec::new())),
            Part::Expr(_) | Part::Block(_) => None,
        });
        self.0.extend(writes);
    }

    fn misses(&self, load: &Expr) -> bool {
        let ExprKind::Load(root @ Root::Var(_)) = load.kind else {
            return false;
        };
        self.0.iter().all(|(other, path)| {
            let mut indices = path.iter().zip(&load.args);
            *other != root
                || indices.any(|(&a, b)| a.zip(b.as_literal()).is_some_and(|(a, b)| a != b))
        })
    }
}

/// Puts a literal for each load of a variable, or of a part of one, that nothing can have written
/// yet. Returns whether there was one.
pub(crate) fn spell_out(program: &mut Program) -> bool {
    fn walk(block: &mut Block, written: &mut Written, found: &mut bool) {
        for stmt in block {
            if matches!(stmt, Stmt::Loop(_)) {
                each_statement(std::slice::from_ref(stmt), &mut |inner| written.note(inner));
            }
            for expr in stmt.exprs_mut() {
                expr.rewrite(&mut |expr| {
                    if written.misses(expr) {
                        (*expr, *found) = (Expr::literal(expr.ty, 0), true);
                    }
                });
            }
            written.note(stmt);
            for inner in stmt.blocks_mut() {
                walk(inner, written, found);
            }
        }
    }
    // Any function may have written a private variable before another reads it.
    let mut written = Written::default();
    let statements = program.statements();
    statements.into_iter().for_each(|stmt| written.note(stmt));
    let is_private = |root| matches!(root, Root::Var(var) if program[var].private);
    written.0.retain(|(root, _)| is_private(*root));
    let params = program.functions.iter().flat_map(|own| &own.params);
    let params = params.map(|param| (Root::Var(param.var), Vec::new()));
    written.0.extend(params);

    let mut found = false;
    for body in program.bodies_mut() {
        walk(body, &mut written, &mut found);
    }
    found
}

#[cfg(test)]
mod tests {
    #[test]
    fn spelling_out_keeps_the_results() {
        let mut changed = 0;
        for seed in 0..150 {
            let mut case = generator::generate(&generator::Settings::default(), seed).only(0);
            // Generated programs write each variable first.
            case.program.main.remove(0);
            let Ok(before) = ir::interpret::run(&case) else {
                continue;
            };
            changed += u32::from(super::spell_out(&mut case.program));
            assert_eq!(ir::interpret::run(&case), Ok(before), "seed {seed}");
        }
        assert!(changed > 10, "{changed}");
    }
}

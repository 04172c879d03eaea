//! Edits, and the tidying that follows each. Statements and expressions go by their positions in
//! [`Program::statements`] and [`Program::expressions`].

use std::collections::HashSet;

use ir::visit::{Access, rewrite_statements};
use ir::{Block, Case, Expr, Program, Root, Stmt};

pub struct Edit<'a> {
    /// What it does, to finish the sentence "The same, but …".
    pub what: String,
    pub apply: Box<dyn Fn(&mut Case) + 'a>,
}

#[derive(Default)]
pub struct Edits<'a>(pub Vec<Edit<'a>>);

impl<'a> Edits<'a> {
    pub fn add(&mut self, what: impl Into<String>, apply: impl Fn(&mut Case) + 'a) {
        self.0.push(Edit {
            what: what.into(),
            apply: Box::new(apply),
        });
    }

    /// Puts statements in place of one.
    pub fn statement(&mut self, at: usize, what: impl Into<String>, replacement: Block) {
        self.add(what, move |case| {
            replace_statement(&mut case.program, at, replacement.clone())
        });
    }
}

/// Replaces each statement for which `replace` gives a block, without looking inside it.
pub fn replace_statements(program: &mut Program, mut replace: impl FnMut(usize) -> Option<Block>) {
    fn walk(block: &mut Block, next: &mut usize, replace: &mut impl FnMut(usize) -> Option<Block>) {
        for mut stmt in std::mem::take(block) {
            let at = *next;
            match replace(at) {
                Some(replacement) => {
                    *next += size(&stmt);
                    block.extend(replacement);
                }
                None => {
                    *next += 1;
                    stmt.blocks_mut()
                        .into_iter()
                        .for_each(|inner| walk(inner, next, replace));
                    block.push(stmt);
                }
            }
        }
    }
    let mut next = 0;
    program
        .bodies_mut()
        .for_each(|body| walk(body, &mut next, &mut replace));
}

pub fn replace_statement(program: &mut Program, target: usize, replacement: Block) {
    let mut replacement = Some(replacement);
    replace_statements(program, |at| replacement.take_if(|_| at == target));
}

/// How many statements it is, with those within it.
pub fn size(stmt: &Stmt) -> usize {
    1 + stmt.blocks().into_iter().flatten().map(size).sum::<usize>()
}

pub fn replace_expression(program: &mut Program, target: usize, replacement: Expr) {
    fn walk(expr: &mut Expr, next: &mut usize, target: usize, replacement: &mut Option<Expr>) {
        *next += 1;
        match replacement.take_if(|_| *next - 1 == target) {
            Some(replacement) => *expr = replacement,
            None => expr
                .args
                .iter_mut()
                .for_each(|arg| walk(arg, next, target, replacement)),
        }
    }
    let (mut next, mut replacement) = (0, Some(replacement));
    program.each_statement_mut(|stmt| {
        stmt.exprs_mut()
            .into_iter()
            .for_each(|expr| walk(expr, &mut next, target, &mut replacement));
    });
}

/// Mends what an edit may have broken: code after a jump, and a function's last `return`.
pub fn mend(case: &mut Case) {
    let program = &mut case.program;
    for body in program.bodies_mut() {
        rewrite_statements(body, &mut |stmt, out| {
            if !out.last().is_some_and(Stmt::is_jump) {
                out.push(stmt);
            }
        });
    }
    for function in &mut program.functions {
        if let (Some(ty), false) = (
            function.result,
            matches!(function.body.last(), Some(Stmt::Return(_))),
        ) {
            function.body.push(Stmt::Return(Some(Expr::literal(ty, 0))));
        }
    }
    case.prune();
}

/// Slices the program: drops what no result, jump, atomic or barrier depends on.
pub fn drop_dead_code(case: &mut Case) {
    case.prune();
    loop {
        let program = &mut case.program;
        let before = program.statements().len();
        let live = live_roots(program);
        for body in program.bodies_mut() {
            rewrite_statements(body, &mut |stmt, out| {
                let dead = match &stmt {
                    Stmt::If { .. } | Stmt::Switch { .. } => {
                        stmt.blocks().iter().all(|block| block.is_empty())
                    }
                    Stmt::Loop(looped) => {
                        looped.body.is_empty()
                            && looped
                                .counter
                                .as_ref()
                                .is_none_or(|counter| !live.contains(&Root::Var(counter.var)))
                    }
                    _ => sole_effect(&stmt).is_some_and(|root| !live.contains(&root)),
                };
                out.extend((!dead).then_some(stmt));
            });
        }
        if program.statements().len() == before {
            return case.prune();
        }
    }
}

/// The one thing that a statement writes, if it does nothing else.
fn sole_effect(stmt: &Stmt) -> Option<Root> {
    match stmt {
        Stmt::Assign { place, .. } => Some(place.root),
        Stmt::Copy { to, .. } => Some(Root::Var(*to)),
        _ => None,
    }
}

fn live_roots(program: &Program) -> HashSet<Root> {
    let pointers = program
        .functions
        .iter()
        .flat_map(|function| &function.params)
        .filter(|param| param.pointer);
    let mut live: HashSet<_> = pointers.map(|param| Root::Var(param.var)).collect();
    let seen_outside =
        |id: &ir::MemoryId| program[*id].space == ir::Space::Storage || program.is_aliased(*id);
    live.extend(program.memory_ids().filter(seen_outside).map(Root::Memory));
    let statements = program.statements();
    loop {
        let before = live.len();
        for stmt in &statements {
            if sole_effect(stmt).is_some_and(|root| !live.contains(&root)) {
                continue;
            }
            // A counter that only its own loop's head reads keeps nothing alive.
            let counter = match stmt {
                Stmt::Loop(looped) => looped
                    .counter
                    .as_ref()
                    .map(|counter| Root::Var(counter.var)),
                _ => None,
            };
            stmt.each_mention(&mut |root, access, _| {
                if access != Access::Write && Some(root) != counter {
                    live.insert(root);
                }
            });
        }
        if live.len() == before {
            return live;
        }
    }
}

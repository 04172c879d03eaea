//! Walking a program. [`Stmt::parts`] is the one place that knows what each statement holds.

use crate::{
    Arg, Atomic, Block, Counter, Expr, ExprKind, Loop, MemoryId, Pattern, Place, Program, Root,
    Stmt, VarId,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    /// Read and written, or handed to a function that may do either.
    Update,
    Atomic,
}

macro_rules! walkers {
    ($Part:ident, $parts:ident, $blocks:ident, $bodies:ident, $exprs:ident, $iter:ident $(, $mut:tt)?) => {
        pub enum $Part<'a> {
            Expr(&'a $($mut)? Expr),
            Place(&'a $($mut)? Place, Access),
            Var(&'a $($mut)? VarId, Access),
            Block(&'a $($mut)? Block),
        }

        impl Stmt {
            /// What the statement holds directly, with what it reads before what it writes.
            pub fn $parts(&$($mut)? self) -> Vec<$Part<'_>> {
                use $Part as P;
                let written = |var| P::Var(var, Access::Write);
                let mut parts = Vec::with_capacity(4);
                match self {
                    Self::Assign { place, value } => {
                        parts.extend([P::Expr(value), P::Place(place, Access::Write)]);
                    }
                    Self::Copy { to, from } => {
                        parts.extend(from.$iter().map(|from| P::Var(from, Access::Read)));
                        parts.push(written(to));
                    }
                    Self::If { condition, then, otherwise } => {
                        parts.extend([P::Expr(condition), P::Block(then), P::Block(otherwise)]);
                    }
                    Self::Switch { selector, cases } => {
                        parts.push(P::Expr(selector));
                        parts.extend(cases.$iter().map(|case| P::Block(&$($mut)? case.body)));
                    }
                    Self::Loop(Loop { counter, test, body, .. }) => {
                        if let Some(Counter { var, start, next }) = counter {
                            parts.extend([P::Expr(start), written(var), P::Expr(next)]);
                        }
                        parts.extend([P::Expr(test), P::Block(body)]);
                    }
                    Self::Break | Self::Continue | Self::Barrier(_) => {}
                    Self::Return(value) => parts.extend(value.$iter().map(P::Expr)),
                    Self::Call { args, result, .. } => {
                        parts.extend(args.$iter().map(|arg| match arg {
                            Arg::Value(value) => P::Expr(value),
                            Arg::Pointer(var) => P::Var(var, Access::Update),
                        }));
                        parts.extend(result.$iter().map(written));
                    }
                    Self::Atomic(atomic)
                    | Self::Pattern(Pattern::Ledger(atomic) | Pattern::SubgroupFold(atomic)) => {
                        let Atomic { place, operands, result, .. } = atomic;
                        parts.extend(operands.$iter().map(P::Expr));
                        parts.push(P::Place(place, Access::Atomic));
                        parts.extend(result.$iter().map(written));
                    }
                    Self::Subgroup { value, lane, result, .. } => {
                        parts.push(P::Expr(value));
                        parts.extend(lane.$iter().map(P::Expr));
                        parts.push(written(result));
                    }
                    Self::Pattern(Pattern::AtomicLoop { place, value, .. }) => {
                        parts.extend([P::Expr(value), P::Place(place, Access::Atomic)]);
                    }
                    Self::Pattern(Pattern::Ticket { counter, .. }) => {
                        parts.push(P::Place(counter, Access::Atomic));
                    }
                    Self::Pattern(Pattern::Settle { cell }) => {
                        parts.push(P::Place(cell, Access::Update));
                    }
                    Self::Pattern(Pattern::Publish { partner, failed, .. }) => {
                        parts.extend([P::Expr(partner), written(failed)]);
                    }
                    Self::Pattern(Pattern::Stress { rounds, at, .. }) => {
                        parts.extend([P::Expr(rounds), P::Expr(at)]);
                    }
                    Self::Pattern(Pattern::UniformLoad { place, result }) => {
                        parts.extend([P::Place(place, Access::Read), written(result)]);
                    }
                    Self::Pattern(Pattern::SubgroupCheck { value, lane, only_if, failed, .. }) => {
                        parts.extend([P::Expr(value), P::Expr(lane)]);
                        parts.extend(only_if.$iter().map(P::Expr));
                        parts.push(written(failed));
                    }
                }
                parts
            }

            pub fn $blocks(&$($mut)? self) -> Vec<&$($mut)? Block> {
                match self {
                    Self::If { then, otherwise, .. } => vec![then, otherwise],
                    Self::Switch { cases, .. } => {
                        cases.$iter().map(|case| &$($mut)? case.body).collect()
                    }
                    Self::Loop(Loop { body, .. }) => vec![body],
                    _ => Vec::new(),
                }
            }

            /// The statement's own outermost expressions, indices included.
            pub fn $exprs(&$($mut)? self) -> Vec<&$($mut)? Expr> {
                let mut exprs = Vec::with_capacity(4);
                for part in self.$parts() {
                    match part {
                        $Part::Expr(expr) => exprs.push(expr),
                        $Part::Place(place, _) => exprs.extend(place.path.$iter()),
                        $Part::Var(..) | $Part::Block(_) => {}
                    }
                }
                exprs
            }
        }

        impl Program {
            /// Each function's body, then `main`.
            pub fn $bodies(&$($mut)? self) -> impl Iterator<Item = &$($mut)? Block> {
                let functions = self.functions.$iter().map(|function| &$($mut)? function.body);
                functions.chain([&$($mut)? self.main])
            }
        }
    };
}

walkers!(Part, parts, blocks, bodies, exprs, iter);
walkers!(
    PartMut, parts_mut, blocks_mut, bodies_mut, exprs_mut, iter_mut, mut
);

/// Calls `visit` on each statement, outer before inner.
pub fn each_statement<'a>(block: &'a [Stmt], visit: &mut impl FnMut(&'a Stmt)) {
    for stmt in block {
        visit(stmt);
        for inner in stmt.blocks() {
            each_statement(inner, visit);
        }
    }
}

pub fn each_statement_mut(block: &mut [Stmt], visit: &mut impl FnMut(&mut Stmt)) {
    for stmt in block {
        visit(stmt);
        for inner in stmt.blocks_mut() {
            each_statement_mut(inner, visit);
        }
    }
}

/// Replaces each statement, inner before outer, by those that `rewrite` makes of it.
pub fn rewrite_statements(block: &mut Block, rewrite: &mut impl FnMut(Stmt, &mut Block)) {
    for mut stmt in std::mem::take(block) {
        for inner in stmt.blocks_mut() {
            rewrite_statements(inner, rewrite);
        }
        rewrite(stmt, block);
    }
}

impl Expr {
    /// Calls `visit` on the expression and all within it, outer before inner.
    pub fn each<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        self.args.iter().for_each(|arg| arg.each(visit));
    }

    /// The same, inner before outer, so that what `visit` puts in place is not visited.
    pub fn rewrite(&mut self, visit: &mut impl FnMut(&mut Self)) {
        self.args.iter_mut().for_each(|arg| arg.rewrite(visit));
        visit(self);
    }

    pub fn any(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.args.iter().any(|arg| arg.any(test))
    }
}

impl Stmt {
    /// Calls `visit` on each variable and memory that the statement itself names, reads first.
    /// The flag says whether it names the whole of it.
    pub fn each_mention(&self, visit: &mut impl FnMut(Root, Access, bool)) {
        fn loads(expr: &Expr, visit: &mut impl FnMut(Root, Access, bool)) {
            expr.each(&mut |expr| {
                if let ExprKind::Load(root) = expr.kind {
                    visit(root, Access::Read, expr.args.is_empty());
                }
            });
        }
        for part in self.parts() {
            match part {
                Part::Expr(expr) => loads(expr, visit),
                Part::Place(place, access) => {
                    place.path.iter().for_each(|index| loads(index, visit));
                    visit(place.root, access, place.path.is_empty());
                }
                Part::Var(var, access) => visit(Root::Var(*var), access, true),
                Part::Block(_) => {}
            }
        }
    }

    /// Changes which variables and memories the statement itself names.
    pub fn rename(&mut self, var: impl Fn(VarId) -> VarId, memory: impl Fn(MemoryId) -> MemoryId) {
        let rename = |root: &mut Root| match root {
            Root::Var(id) => *id = var(*id),
            Root::Memory(id) => *id = memory(*id),
        };
        for expr in self.exprs_mut() {
            expr.rewrite(&mut |expr| {
                if let ExprKind::Load(root) = &mut expr.kind {
                    rename(root);
                }
            });
        }
        for part in self.parts_mut() {
            match part {
                PartMut::Place(place, _) => rename(&mut place.root),
                PartMut::Var(id, _) => *id = var(*id),
                PartMut::Expr(_) | PartMut::Block(_) => {}
            }
        }
    }

    /// Whether a `break`, `continue` or `return` within the statement leaves it.
    pub fn escapes(&self) -> bool {
        fn leaves(stmt: &Stmt, breaks: bool, continues: bool) -> bool {
            let (breaks, continues) = match stmt {
                Stmt::Break => return breaks,
                Stmt::Continue => return continues,
                Stmt::Return(_) => return true,
                Stmt::Loop(_) => (false, false),
                Stmt::Switch { .. } => (false, continues),
                _ => (breaks, continues),
            };
            stmt.blocks()
                .into_iter()
                .flatten()
                .any(|inner| leaves(inner, breaks, continues))
        }
        leaves(self, true, true)
    }
}

/// [`rewrite_statements`] over a whole program, which `rewrite` may read and add to meanwhile.
/// Bodies go one at a time, so a function has been rewritten before its callers are.
pub fn rewrite_program<T: AsMut<Program>>(
    owner: &mut T,
    mut rewrite: impl FnMut(&mut T, Stmt, &mut Block),
) {
    for index in 0..=owner.as_mut().functions.len() {
        let swap = |owner: &mut T, body| {
            let slot = owner.as_mut().bodies_mut().nth(index);
            std::mem::replace(slot.expect("each function and main have a body"), body)
        };
        let mut body = swap(owner, Block::new());
        rewrite_statements(&mut body, &mut |stmt, out| rewrite(owner, stmt, out));
        swap(owner, body);
    }
}

impl AsMut<Self> for Program {
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}

impl Program {
    /// Every statement, in one fixed order: functions first, outer before inner.
    pub fn statements(&self) -> Vec<&Stmt> {
        let mut all = Vec::new();
        self.bodies()
            .for_each(|body| each_statement(body, &mut |stmt| all.push(stmt)));
        all
    }

    /// Every expression, in the order of [`Self::statements`], outer before inner.
    pub fn expressions(&self) -> Vec<&Expr> {
        let mut all = Vec::new();
        for expr in self.statements().into_iter().flat_map(Stmt::exprs) {
            expr.each(&mut |expr| all.push(expr));
        }
        all
    }

    pub fn each_statement_mut(&mut self, mut visit: impl FnMut(&mut Stmt)) {
        self.bodies_mut()
            .for_each(|body| each_statement_mut(body, &mut visit));
    }

    pub fn rewrite_expressions(&mut self, mut visit: impl FnMut(&mut Expr)) {
        self.each_statement_mut(|stmt| {
            stmt.exprs_mut()
                .into_iter()
                .for_each(|expr| expr.rewrite(&mut visit));
        });
    }

    /// The memories that atomics touch.
    pub fn atomic_memories(&self) -> std::collections::BTreeSet<MemoryId> {
        let parts = self.statements().into_iter().flat_map(Stmt::parts);
        parts
            .filter_map(|part| match part {
                Part::Place(place, Access::Atomic) => place.memory(),
                _ => None,
            })
            .collect()
    }
}

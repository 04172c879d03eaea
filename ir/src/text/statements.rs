//! The statements that both languages write alike.

use super::Printer;
use crate::{Arg, Expr, Loop, Op, Pattern, Place, Root, Stmt, VarId};

impl Printer<'_> {
    /// Declares a variable, as zero if it is given no value.
    pub(super) fn declare(&self, var: VarId, value: Option<&str>) -> String {
        let (usage, declared) = (self.declarations.of(var), &self.program[var]);
        let fixed = usage.writes == 1 && usage.declared_by.is_some() && value.is_some();
        let zero = self.dialect.zero(self, &declared.shape);
        let implicit = value.is_none() && declared.terse && self.dialect.zeroes_variables();
        let value = (!implicit).then(|| value.unwrap_or(&zero));
        self.dialect.declaration(
            &format!("v{}", var.0),
            &self.shape(&declared.shape),
            value,
            fixed,
            declared.terse,
        )
    }

    /// Sets a whole variable, declaring it if this is the statement to do so.
    pub(super) fn set(&self, stmt: &Stmt, var: VarId, value: &str) -> String {
        if self.declarations.declares(stmt, var) {
            self.declare(var, Some(value))
        } else {
            format!("{} = {value}", self.place(Root::Var(var), &[]))
        }
    }

    fn assignment(&self, place: &Place, value: &Expr) -> String {
        let target = self.place(place.root, &place.path);
        let terse = match place.root {
            Root::Memory(memory) if self.dialect.is_atomic(self, memory) => {
                return format!("atomicStore(&{target}, {})", self.argument(value));
            }
            Root::Memory(_) => true,
            Root::Var(var) => self.program[var].terse,
        };
        let symbol = self
            .operator(value)
            .and_then(|spelling| spelling.strip_prefix("{0} ")?.strip_suffix(" {1}"));
        let compound = symbol
            .filter(|symbol| ["+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>"].contains(symbol));
        match (compound, value.args.as_slice()) {
            (Some(symbol), [current, by]) if terse && current.loads(place) => {
                let counts =
                    matches!(value.as_op(), Some(Op::IAdd | Op::ISub)) && !value.ty.is_vector();
                if counts && by.as_literal() == Some(1) {
                    format!("{target}{symbol}{symbol}")
                } else {
                    format!("{target} {symbol}= {}", self.expr(by))
                }
            }
            _ => format!("{target} = {}", self.expr(value)),
        }
    }

    pub(super) fn block(&mut self, block: &[Stmt]) {
        block.iter().for_each(|stmt| self.statement(stmt));
    }

    fn statement(&mut self, stmt: &Stmt) {
        let line = match stmt {
            Stmt::Assign { place, value } => match place.whole_var() {
                Some(var) if self.declarations.declares(stmt, var) => {
                    let zero = value.as_literal() == Some(0);
                    self.declare(var, (!zero).then(|| self.expr(value)).as_deref())
                }
                _ => self.assignment(place, value),
            },
            Stmt::Copy {
                to,
                from: Some(from),
            } => self.set(stmt, *to, &self.place(Root::Var(*from), &[])),
            Stmt::Copy { to, .. } if self.declarations.declares(stmt, *to) => {
                self.declare(*to, None)
            }
            Stmt::Copy { to, .. } => self.set(
                stmt,
                *to,
                &self.dialect.zero(self, &self.program[*to].shape),
            ),
            Stmt::If { .. } => return self.conditional(stmt, ""),
            Stmt::Switch { selector, cases } => {
                self.open(format!("switch ({})", self.expr(selector)));
                for (index, case) in cases.iter().enumerate() {
                    let labels = case
                        .labels
                        .iter()
                        .map(|&label| self.dialect.literal(selector.ty.scalar, label.into()));
                    self.open(
                        self.dialect
                            .case(labels.collect(), index + 1 == cases.len()),
                    );
                    self.block(&case.body);
                    self.dialect
                        .case_end(case)
                        .into_iter()
                        .for_each(|end| self.line(end));
                    self.close("}");
                }
                return self.close("}");
            }
            Stmt::Loop(looped) => return self.repeat(stmt, looped),
            Stmt::Break => "break".into(),
            Stmt::Continue => "continue".into(),
            Stmt::Return(None) => "return".into(),
            Stmt::Return(Some(value)) => format!("return {}", self.expr(value)),
            Stmt::Call {
                function,
                args,
                result,
            } => {
                let args = args.iter().map(|arg| match arg {
                    Arg::Value(value) => self.argument(value),
                    Arg::Pointer(var) if self.is_pointer(*var) => format!("v{}", var.0),
                    Arg::Pointer(var) => format!("{}v{}", self.dialect.pointer().1, var.0),
                });
                let args: Vec<_> = args
                    .chain(self.dialect.hidden_arguments(self, function.0))
                    .collect();
                let call = format!("f{}({})", function.0, args.join(", "));
                result.map_or(call.clone(), |var| self.set(stmt, var, &call))
            }
            Stmt::Barrier(barrier) => return self.dialect.barrier(self, *barrier),
            Stmt::Atomic(atomic) => return self.dialect.atomic(self, stmt, atomic),
            Stmt::Subgroup { result, .. } | Stmt::Pattern(Pattern::UniformLoad { result, .. }) => {
                self.set(stmt, *result, &self.dialect.special(self, stmt))
            }
            Stmt::Pattern(_) => unreachable!("patterns are lowered first"),
        };
        self.statement_line(line);
    }

    fn conditional(&mut self, stmt: &Stmt, before: &str) {
        let Stmt::If {
            condition,
            then,
            otherwise,
        } = stmt
        else {
            return;
        };
        self.open(format!("{before}if ({})", self.expr(condition)));
        self.block(then);
        match otherwise.as_slice() {
            [] => {}
            [next @ Stmt::If { .. }] => {
                self.depth -= 1;
                return self.conditional(next, "} else ");
            }
            _ => {
                self.depth -= 1;
                self.open("} else");
                self.block(otherwise);
            }
        }
        self.close("}");
    }

    fn repeat(&mut self, stmt: &Stmt, looped: &Loop) {
        let start = looped
            .counter
            .as_ref()
            .map(|counter| self.set(stmt, counter.var, &self.expr(&counter.start)));
        let step = looped
            .counter
            .as_ref()
            .map(|counter| self.assignment(&counter.var.into(), &counter.next));
        if looped.tests_last || self.dialect.prefers_open_loop(self.program, looped) {
            start
                .into_iter()
                .for_each(|start| self.statement_line(start));
            return self.dialect.open_loop(self, looped, step);
        }
        let test = self.expr(&looped.test);
        self.open(match start.zip(step) {
            Some((start, step)) => format!("for ({start}; {test}; {step})"),
            None => format!("while ({test})"),
        });
        self.block(&looped.body);
        self.close("}");
    }
}

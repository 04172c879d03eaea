//! Drops the functions, variables, memories and constants that nothing names.

use crate::visit::each_statement;
use crate::{Case, ExprKind, MemoryId, Root, Stmt, VarId};

/// Keeps the used items, and returns each one's new position.
fn keep<T>(items: &mut Vec<T>, used: &[bool]) -> Vec<usize> {
    let mut flags = used.iter();
    items.retain(|_| flags.next() == Some(&true));
    let positions = used.iter().scan(0, |next, &used| {
        *next += usize::from(used);
        Some(*next - usize::from(used))
    });
    positions.collect()
}

impl Case {
    pub fn prune(&mut self) {
        let program = &mut self.program;
        let mut called = vec![false; program.functions.len()];
        // Callers come after their callees, so one pass backwards finds all that `main` reaches.
        for (index, body) in program
            .bodies()
            .collect::<Vec<_>>()
            .into_iter()
            .enumerate()
            .rev()
        {
            if called.get(index) != Some(&false) {
                each_statement(body, &mut |stmt| {
                    if let Stmt::Call { function, .. } = stmt {
                        called[function.0] = true;
                    }
                });
            }
        }
        let functions = keep(&mut program.functions, &called);

        let mut vars = vec![false; program.vars.len()];
        let mut memories = vec![false; program.memories.len()];
        let mut constants = vec![false; program.constants.len()];
        for param in program
            .functions
            .iter()
            .flat_map(|function| &function.params)
        {
            vars[param.var.0] = true;
        }
        for stmt in program.statements() {
            stmt.each_mention(&mut |root, _, _| match root {
                Root::Var(var) => vars[var.0] = true,
                Root::Memory(memory) => {
                    memories[memory.0] = true;
                    memories[program.backing(memory).0] = true;
                }
            });
        }
        for expr in program.expressions() {
            if let ExprKind::Constant(constant) = expr.kind {
                constants[constant.0] = true;
            }
        }
        program.width.iter().for_each(|id| constants[id.0] = true);
        for input in &mut self.inputs {
            keep(&mut input.0, &memories);
        }
        let vars = keep(&mut program.vars, &vars);
        let memories = keep(&mut program.memories, &memories);
        let constants = keep(&mut program.constants, &constants);
        program.width = program.width.map(|id| crate::ConstantId(constants[id.0]));

        let aliases = program
            .memories
            .iter_mut()
            .filter_map(|memory| memory.alias_of.as_mut());
        aliases.for_each(|backing| backing.0 = memories[backing.0]);
        for param in program
            .functions
            .iter_mut()
            .flat_map(|function| &mut function.params)
        {
            param.var.0 = vars[param.var.0];
        }
        program.rewrite_expressions(|expr| {
            if let ExprKind::Constant(constant) = &mut expr.kind {
                constant.0 = constants[constant.0];
            }
        });
        program.each_statement_mut(|stmt| {
            if let Stmt::Call { function, .. } = stmt {
                function.0 = functions[function.0];
            }
            stmt.rename(
                |var| VarId(vars[var.0]),
                |memory| MemoryId(memories[memory.0]),
            );
        });
    }
}

//! Where each local variable can be declared, for the emitters.

use crate::visit::Access;
use crate::{Block, Program, Root, Stmt, VarId};

#[derive(Clone, Copy, Default)]
pub(crate) struct Usage<'a> {
    /// The body that mentions it, counted as [`Program::bodies`] does.
    pub function: Option<usize>,
    /// The statement that first sets all of it, where every other mention is within reach of that.
    /// Without one, the variable is declared as zero when its function starts.
    pub declared_by: Option<&'a Stmt>,
    pub writes: u32,
    pub pointed_to: bool,
    scope: usize,
}

pub(crate) struct Declarations<'a> {
    program: &'a Program,
    usage: Vec<Usage<'a>>,
    open_scopes: Vec<usize>,
    scopes: usize,
}

impl<'a> Declarations<'a> {
    pub fn new(program: &'a Program) -> Self {
        let usage = vec![Usage::default(); program.vars.len()];
        let mut this = Self {
            program,
            usage,
            open_scopes: Vec::new(),
            scopes: 0,
        };
        for (index, function) in program.functions.iter().enumerate() {
            for param in &function.params {
                this.usage[param.var.0].function = Some(index);
            }
        }
        for (index, body) in program.bodies().enumerate() {
            this.block(body, index);
        }
        this
    }

    pub fn of(&self, var: VarId) -> Usage<'a> {
        self.usage[var.0]
    }

    pub fn declares(&self, stmt: &Stmt, var: VarId) -> bool {
        self.of(var)
            .declared_by
            .is_some_and(|declaring| std::ptr::eq(declaring, stmt))
    }

    /// A function's variables, less its parameters.
    pub fn locals(&self, function: usize) -> Vec<VarId> {
        let params = self
            .program
            .functions
            .get(function)
            .map_or(&[][..], |f| &f.params);
        (0..self.usage.len())
            .map(VarId)
            .filter(|&var| self.of(var).function == Some(function) && !self.program[var].private)
            .filter(|&var| params.iter().all(|param| param.var != var))
            .collect()
    }

    fn open(&mut self) {
        self.scopes += 1;
        self.open_scopes.push(self.scopes);
    }

    fn block(&mut self, block: &'a Block, function: usize) {
        self.open();
        for stmt in block {
            // A counter belongs to its loop, outside the body.
            let is_loop = matches!(stmt, Stmt::Loop(_));
            if is_loop {
                self.open();
            }
            stmt.each_mention(&mut |root, access, whole| {
                let Root::Var(var) = root else { return };
                let usage = &mut self.usage[var.0];
                let first = usage.function.replace(function).is_none();
                if first && whole && access == Access::Write && !self.program[var].private {
                    usage.declared_by = Some(stmt);
                    usage.scope = self.open_scopes[self.open_scopes.len() - 1];
                } else if !self.open_scopes.contains(&usage.scope) {
                    usage.declared_by = None;
                }
                usage.writes += u32::from(access != Access::Read) * (1 + u32::from(is_loop));
                usage.pointed_to |= access == Access::Update;
            });
            for inner in stmt.blocks() {
                self.block(inner, function);
            }
            if is_loop {
                self.open_scopes.pop();
            }
        }
        self.open_scopes.pop();
    }
}

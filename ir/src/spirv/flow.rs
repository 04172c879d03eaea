//! Functions and structured control flow, with phis for the variables that are kept as values.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use rspirv::dr::{self, Instruction, Operand};
use rspirv::spirv::{FunctionControl, LoopControl, Op, SelectionControl, StorageClass};

use super::Id;
use super::globals::Globals;
use super::module::{Module, ids};
use crate::declarations::Declarations;
use crate::visit::{Access, each_statement};
use crate::{Arg, Expr, Loop, Program, Root, Stmt, SwitchCase, VarId};

/// The current value of each variable that has no memory of its own.
type Values = BTreeMap<VarId, Id>;

/// A block to come, and the edges into it so far.
struct Target {
    label: Id,
    edges: Vec<(Id, Values)>,
}

pub(super) struct Emitter<'a> {
    pub program: &'a Program,
    pub module: &'a mut Module,
    pub globals: &'a mut Globals,
    pub values: Values,
    pub pointers: HashMap<VarId, Id>,
    blocks: Vec<dr::Block>,
    /// The last block has no terminator yet.
    open: bool,
    breaks: Vec<Target>,
    continues: Vec<Target>,
}

impl<'a> Emitter<'a> {
    /// Emits the `index`th body of [`Program::bodies`].
    pub fn function(
        program: &'a Program,
        declarations: &Declarations,
        module: &'a mut Module,
        globals: &'a mut Globals,
        index: usize,
    ) -> dr::Function {
        let function = program.functions.get(index);
        let params = function.map_or(&[][..], |function| &function.params);
        let result = match function.and_then(|function| function.result) {
            Some(ty) => module.value_type(ty),
            None => module.void(),
        };
        let mut signature = vec![result];
        let mut parameters = Vec::new();
        for param in params {
            let shape = module.shape(&program[param.var].shape);
            let ty = if param.pointer {
                module.pointer(StorageClass::Function, shape)
            } else {
                shape
            };
            signature.push(ty);
            parameters.push(Instruction::new(
                Op::FunctionParameter,
                Some(ty),
                Some(module.id()),
                Vec::new(),
            ));
        }
        let signature = module.shared(Op::TypeFunction, None, ids(&signature));
        let id = module.id();
        module.name(id, function.map_or("main".into(), |_| format!("f{index}")));
        globals.functions.push(id);

        let pointers = globals
            .private
            .iter()
            .map(|(&var, &id)| (var, id))
            .collect();
        let (values, blocks, breaks, continues) = Default::default();
        let mut this = Self {
            program,
            module,
            globals,
            values,
            pointers,
            blocks,
            open: false,
            breaks,
            continues,
        };
        let entry = this.module.id();
        this.begin(entry);
        let by_value = params
            .iter()
            .filter(|param| !param.pointer)
            .map(|param| param.var);
        for var in by_value.clone().chain(declarations.locals(index)) {
            let usage = declarations.of(var);
            let starts_as_zero =
                usage.declared_by.is_none() && !by_value.clone().any(|param| param == var);
            this.declare(var, starts_as_zero, usage.pointed_to);
        }
        for (param, id) in params
            .iter()
            .zip(parameters.iter().filter_map(|param| param.result_id))
        {
            if param.pointer {
                this.pointers.insert(param.var, id);
            } else {
                this.set(param.var, id);
            }
        }
        this.block(function.map_or(&program.main, |function| &function.body));
        if this.open {
            this.terminate(Op::Return, Vec::new());
        }
        remove_dead_phis(&mut this.blocks);

        let operands = vec![
            Operand::FunctionControl(FunctionControl::NONE),
            Operand::IdRef(signature),
        ];
        dr::Function {
            def: Some(Instruction::new(
                Op::Function,
                Some(result),
                Some(id),
                operands,
            )),
            end: Some(Instruction::new(Op::FunctionEnd, None, None, Vec::new())),
            parameters,
            blocks: this.blocks,
        }
    }

    fn declare(&mut self, var: VarId, starts_as_zero: bool, pointed_to: bool) {
        let shape = &self.program[var].shape;
        if self.program.options.ssa && shape.as_value().is_some() && !pointed_to {
            self.values.insert(var, self.module.zero(shape));
            return;
        }
        let ty = self.module.shape(shape);
        let pointer = self.module.pointer(StorageClass::Function, ty);
        let mut operands = vec![Operand::StorageClass(StorageClass::Function)];
        operands.extend(starts_as_zero.then(|| Operand::IdRef(self.module.zero(shape))));
        let id = self.result(Op::Variable, pointer, operands);
        self.module.name(id, format!("v{}", var.0));
        self.pointers.insert(var, id);
    }

    fn push(&mut self, instruction: Instruction) {
        self.blocks
            .last_mut()
            .expect("a function has a block")
            .instructions
            .push(instruction);
    }

    pub fn effect(&mut self, op: Op, operands: Vec<Operand>) {
        self.push(Instruction::new(op, None, None, operands));
    }

    pub fn result(&mut self, op: Op, ty: Id, operands: Vec<Operand>) -> Id {
        let id = self.module.id();
        self.push(Instruction::new(op, Some(ty), Some(id), operands));
        id
    }

    fn begin(&mut self, label: Id) {
        let label = Some(Instruction::new(Op::Label, None, Some(label), Vec::new()));
        self.blocks.push(dr::Block {
            label,
            instructions: Vec::new(),
        });
        self.open = true;
    }

    fn terminate(&mut self, op: Op, operands: Vec<Operand>) {
        self.effect(op, operands);
        self.open = false;
    }

    fn target(&mut self) -> Target {
        Target {
            label: self.module.id(),
            edges: Vec::new(),
        }
    }

    /// Records that the current block branches to the target, and returns the target's label.
    fn edge(&self, target: &mut Target) -> Id {
        let from = self
            .blocks
            .last()
            .and_then(dr::Block::label_id)
            .expect("a block has a label");
        target.edges.push((from, self.values.clone()));
        target.label
    }

    /// Goes on to the target, unless the block has jumped already.
    fn branch(&mut self, target: &mut Target) {
        if self.open {
            let label = self.edge(target);
            self.terminate(Op::Branch, ids(&[label]));
        }
    }

    /// Begins the target's block, where its edges' values meet.
    fn join(&mut self, Target { label, edges }: Target) {
        self.begin(label);
        let Some((_, first)) = edges.first() else {
            return self.terminate(Op::Unreachable, Vec::new());
        };
        self.values = first.clone();
        for (var, value) in first {
            if edges.iter().any(|(_, values)| values[var] != *value) {
                let operands = edges
                    .iter()
                    .flat_map(|(from, values)| ids(&[values[var], *from]));
                self.phi(*var, operands.collect());
            }
        }
    }

    fn phi(&mut self, var: VarId, operands: Vec<Operand>) {
        let ty = self.module.shape(&self.program[var].shape);
        let phi = self.result(Op::Phi, ty, operands);
        self.values.insert(var, phi);
    }

    fn block(&mut self, block: &[Stmt]) {
        for stmt in block {
            if self.open {
                self.statement(stmt);
            }
        }
    }

    fn statement(&mut self, stmt: &Stmt) {
        match stmt {
            Stmt::Assign { place, value } => {
                let value = self.expr(value);
                self.store(place, value);
            }
            Stmt::Copy { to, from } => {
                let value = match from {
                    Some(from) => self.get(*from),
                    None => self.module.zero(&self.program[*to].shape),
                };
                self.set(*to, value);
            }
            Stmt::If {
                condition,
                then,
                otherwise,
            } => self.conditional(condition, then, otherwise),
            Stmt::Switch { selector, cases } => self.switch(selector, cases),
            Stmt::Loop(looped) => self.repeat(stmt, looped),
            Stmt::Break => self.jump(|this| &mut this.breaks),
            Stmt::Continue => self.jump(|this| &mut this.continues),
            Stmt::Return(None) => self.terminate(Op::Return, Vec::new()),
            Stmt::Return(Some(value)) => {
                let value = self.expr(value);
                self.terminate(Op::ReturnValue, ids(&[value]));
            }
            Stmt::Call {
                function,
                args,
                result,
            } => {
                let mut operands = vec![self.globals.functions[function.0]];
                for arg in args {
                    operands.push(match arg {
                        Arg::Value(value) => self.expr(value),
                        Arg::Pointer(var) => self.pointers[var],
                    });
                }
                let ty = match self.program[*function].result {
                    Some(ty) => self.module.value_type(ty),
                    None => self.module.void(),
                };
                let value = self.result(Op::FunctionCall, ty, ids(&operands));
                result.iter().for_each(|&var| self.set(var, value));
            }
            Stmt::Barrier(barrier) => self.barrier(*barrier),
            Stmt::Atomic(atomic) => self.atomic(atomic),
            Stmt::Subgroup {
                op,
                value,
                lane,
                result,
            } => {
                let value = self.subgroup(*op, value, lane.as_ref());
                self.set(*result, value);
            }
            Stmt::Pattern(_) => unreachable!("patterns are lowered first"),
        }
    }

    /// Branches to the innermost of a stack of targets.
    fn jump(&mut self, stack: impl Fn(&mut Self) -> &mut Vec<Target>) {
        let mut target = stack(self)
            .pop()
            .expect("the validator gives each jump a target");
        self.branch(&mut target);
        stack(self).push(target);
    }

    fn selection(&mut self, merge: &Target) {
        self.effect(
            Op::SelectionMerge,
            vec![
                Operand::IdRef(merge.label),
                Operand::SelectionControl(SelectionControl::NONE),
            ],
        );
    }

    fn conditional(&mut self, condition: &Expr, then: &[Stmt], otherwise: &[Stmt]) {
        let condition = self.expr(condition);
        let (mut yes, mut merge) = (self.target(), self.target());
        let mut no = (!otherwise.is_empty()).then(|| self.target());
        self.selection(&merge);
        let labels = [
            self.edge(&mut yes),
            self.edge(no.as_mut().unwrap_or(&mut merge)),
        ];
        self.terminate(
            Op::BranchConditional,
            ids(&[condition, labels[0], labels[1]]),
        );
        for (target, block) in [(yes, then)]
            .into_iter()
            .chain(no.map(|no| (no, otherwise)))
        {
            self.join(target);
            self.block(block);
            self.branch(&mut merge);
        }
        self.join(merge);
    }

    fn switch(&mut self, selector: &Expr, cases: &[SwitchCase]) {
        let selector = self.expr(selector);
        let merge = self.target();
        let mut targets: Vec<_> = cases.iter().map(|_| self.target()).collect();
        let mut operands = ids(&[selector, targets[cases.len() - 1].label]);
        for (case, target) in cases.iter().zip(&mut targets) {
            let label = Operand::IdRef(self.edge(target));
            operands.extend(
                case.labels
                    .iter()
                    .flat_map(|&value| [Operand::LiteralBit32(value), label.clone()]),
            );
        }
        self.selection(&merge);
        self.terminate(Op::Switch, operands);
        self.breaks.push(merge);
        let mut targets = targets.into_iter().peekable();
        for case in cases {
            self.join(targets.next().expect("each case has a target"));
            self.block(&case.body);
            match targets.peek_mut() {
                Some(next) if case.falls_through => self.branch(next),
                _ => self.jump(|this| &mut this.breaks),
            }
        }
        let merge = self.breaks.pop().expect("pushed above");
        self.join(merge);
    }

    fn repeat(&mut self, stmt: &Stmt, looped: &Loop) {
        if let Some(counter) = &looped.counter {
            let start = self.expr(&counter.start);
            self.set(counter.var, start);
        }
        let (mut header, mut body, latch, mut merge) =
            (self.target(), self.target(), self.target(), self.target());
        self.branch(&mut header);
        self.begin(header.label);
        let header_block = self.blocks.len() - 1;
        let carried = self.written_values(stmt);
        for &var in &carried {
            self.phi(var, ids(&[self.values[&var], header.edges[0].0]));
        }
        let at_header = self.values.clone();
        let test = (!looped.tests_last).then(|| self.expr(&looped.test));
        self.effect(
            Op::LoopMerge,
            [
                ids(&[merge.label, latch.label]),
                vec![Operand::LoopControl(LoopControl::NONE)],
            ]
            .concat(),
        );
        match test {
            Some(test) => {
                let operands = ids(&[test, self.edge(&mut body), self.edge(&mut merge)]);
                self.terminate(Op::BranchConditional, operands);
            }
            None => self.branch(&mut body),
        }

        self.join(body);
        self.breaks.push(merge);
        self.continues.push(latch);
        self.block(&looped.body);
        self.jump(|this| &mut this.continues);
        let (mut merge, latch) = self
            .breaks
            .pop()
            .zip(self.continues.pop())
            .expect("pushed above");

        let mut test = None;
        if latch.edges.is_empty() {
            // Even a continue target that nothing reaches must branch to the header.
            self.begin(latch.label);
            self.values = at_header;
        } else {
            self.join(latch);
            if let Some(counter) = &looped.counter {
                let next = self.expr(&counter.next);
                self.set(counter.var, next);
            }
            test = looped.tests_last.then(|| self.expr(&looped.test));
        }
        match test {
            Some(test) => {
                let operands = ids(&[test, self.edge(&mut header), self.edge(&mut merge)]);
                self.terminate(Op::BranchConditional, operands);
            }
            None => self.branch(&mut header),
        }
        let (back, values) = &header.edges[1];
        for (phi, var) in self.blocks[header_block]
            .instructions
            .iter_mut()
            .zip(&carried)
        {
            phi.operands.extend(ids(&[values[var], *back]));
        }
        self.join(merge);
    }

    /// The variables kept as values that a statement may change.
    fn written_values(&self, stmt: &Stmt) -> BTreeSet<VarId> {
        let mut written = BTreeSet::new();
        each_statement(std::slice::from_ref(stmt), &mut |stmt| {
            stmt.each_mention(&mut |root, access, _| match root {
                Root::Var(var) if access != Access::Read && self.values.contains_key(&var) => {
                    written.insert(var);
                }
                _ => {}
            });
        });
        written
    }
}

/// A variable gets a phi wherever paths meet, also outside its scope; this keeps those that are used.
fn remove_dead_phis(blocks: &mut [dr::Block]) {
    let uses = |instruction: &Instruction| -> Vec<Id> {
        instruction
            .operands
            .iter()
            .filter_map(Operand::id_ref_any)
            .collect()
    };
    let mut dead = HashMap::new();
    let mut used = Vec::new();
    for instruction in blocks.iter().flat_map(|block| &block.instructions) {
        match (instruction.class.opcode, instruction.result_id) {
            (Op::Phi, Some(id)) => drop(dead.insert(id, uses(instruction))),
            _ => used.extend(instruction.operands.iter().filter_map(Operand::id_ref_any)),
        }
    }
    while let Some(id) = used.pop().filter(|_| !dead.is_empty()) {
        used.extend(dead.remove(&id).unwrap_or_default());
    }
    for block in blocks {
        block.instructions.retain(|instruction| {
            instruction
                .result_id
                .is_none_or(|id| !dead.contains_key(&id))
        });
    }
}

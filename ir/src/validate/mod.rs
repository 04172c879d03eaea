//! The rules that hold without running the program: types, structure and limits.

mod sync;

use std::collections::{HashMap, HashSet};

use crate::visit::{Access, Part};
use crate::{
    Arg, Barrier, Block, Expr, ExprKind, Memory, MemoryId, Needs, Order, Program, Root, Scalar,
    Scope, Shape, Space, Stmt, SwitchCase, Type, VarId, interpret,
};

/// With this, a stored case stays within what the JSON reader nests.
const MAX_BLOCK_DEPTH: usize = 20;
pub(crate) const MAX_EXPR_DEPTH: usize = 100;
const MAX_MEMORY_WORDS: u64 = 1 << 24;
const MAX_VAR_SCALARS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub &'static str);

pub(crate) type Checked<T = ()> = Result<T, Invalid>;

pub(crate) fn require(holds: bool, otherwise: &'static str) -> Checked {
    if holds {
        Ok(())
    } else {
        Err(Invalid(otherwise))
    }
}

impl Program {
    pub fn validate(&self) -> Result<(), Invalid> {
        self.validate_globals()?;
        let mut owners = HashMap::new();
        for (index, body) in self.bodies().enumerate() {
            let function = self.functions.get(index);
            let result = function.and_then(|function| function.result);
            let mut checker = Checker {
                program: self,
                function: index,
                result,
                owners: &mut owners,
            };
            for param in function.iter().flat_map(|function| &function.params) {
                require(
                    !checker.owners.contains_key(&param.var),
                    "a parameter is used twice",
                )?;
                let is_value = checker.var(param.var)?.as_value().is_some();
                require(!self[param.var].private, "a parameter is private")?;
                require(
                    is_value || param.pointer,
                    "an array or struct is passed by value",
                )?;
            }
            checker.block(body, Nesting::default())?;
            let returns = matches!(body.last(), Some(Stmt::Return(_)));
            require(
                result.is_none() || returns,
                "a function does not end by returning its result",
            )?;
        }
        Ok(())
    }

    fn validate_globals(&self) -> Checked {
        let within = |sides: [u32; 3], most| {
            sides.iter().all(|side| (1..=most).contains(side))
                && sides.iter().product::<u32>() <= most
        };
        require(
            within(self.launch.size, 1024),
            "a workgroup has 1 to 1,024 invocations",
        )?;
        require(
            within(self.launch.workgroups, 1024),
            "a dispatch has 1 to 1,024 workgroups",
        )?;
        require(
            (1..=16).contains(&self.launch.passes),
            "a program runs 1 to 16 passes",
        )?;
        let sets_width = |id: crate::ConstantId| {
            let constant = self.constants.get(id.0).filter(|it| it.default.is_some());
            constant.is_some_and(|it| (it.scalar, it.value) == (Scalar::U32, self.launch.size[0]))
        };
        require(
            self.width.is_none_or(sets_width),
            "the workgroup's width is not its constant's",
        )?;
        for constant in &self.constants {
            require(
                matches!(constant.scalar, Scalar::U32 | Scalar::I32),
                "a constant is no word",
            )?;
        }
        for var in &self.vars {
            let sound = var
                .shape
                .leaves()
                .iter()
                .all(|ty| (1..=4).contains(&ty.width));
            require(
                sound && (1..=MAX_VAR_SCALARS).contains(&var.shape.scalars()),
                "bad variable size",
            )?;
        }
        for (index, memory) in self.memories.iter().enumerate() {
            self.validate_memory(index, memory)?;
        }
        let pushed = self
            .memories
            .iter()
            .filter(|memory| memory.space == Space::Push)
            .count();
        require(pushed <= 1, "there is only one push-constant block")?;
        let shared = self.workgroup_offset(MemoryId(self.memories.len()));
        require(
            shared <= Needs::WORKGROUP_BYTES,
            "too much workgroup memory",
        )
    }

    fn validate_memory(&self, index: usize, memory: &Memory) -> Checked {
        let Memory {
            space,
            element,
            length,
            ..
        } = *memory;
        let storable = element.scalar.bits() >= 32 && matches!(element.width, 1 | 2 | 4);
        require(
            storable,
            "memory holds 32- and 64-bit scalars, pairs and fours",
        )?;
        let words = u64::from(length) * u64::from(element.words());
        require((1..=MAX_MEMORY_WORDS).contains(&words), "bad memory size")?;
        require(
            space != Space::Uniform || (element.words() == 4 && words <= 4096),
            "bad uniform layout",
        )?;
        require(
            space != Space::Push || words <= 32,
            "push constants hold at most 128 bytes",
        )?;
        require(
            !memory.by_address || space.is_storage_buffer(),
            "only storage has an address",
        )?;
        let can_zero = space == Space::Workgroup && !self.has_explicit_layout();
        require(
            !memory.zeroed || can_zero,
            "only plain workgroup memory starts as zero",
        )?;
        let Some(backing) = memory.alias_of else {
            return Ok(());
        };
        let backing = self.memories[..index]
            .get(backing.0)
            .ok_or(Invalid("a view of no memory"))?;
        let alike = backing.space == space && backing.coherent == memory.coherent;
        let viewable =
            space != Space::Push && space != Space::Uniform && backing.alias_of.is_none();
        require(
            alike && viewable && memory.words() <= backing.words(),
            "a view is unlike its memory",
        )
    }
}

#[derive(Clone, Copy, Default)]
struct Nesting {
    depth: usize,
    can_break: bool,
    can_continue: bool,
}

struct Checker<'a> {
    program: &'a Program,
    function: usize,
    result: Option<Type>,
    /// The function that each local variable belongs to.
    owners: &'a mut HashMap<VarId, usize>,
}

impl<'a> Checker<'a> {
    fn block(&mut self, block: &Block, outer: Nesting) -> Checked {
        require(outer.depth <= MAX_BLOCK_DEPTH, "statements nest too deeply")?;
        for (index, stmt) in block.iter().enumerate() {
            require(
                !stmt.is_jump() || index + 1 == block.len(),
                "a statement follows a jump",
            )?;
            let is_loop = matches!(stmt, Stmt::Loop(_));
            let inner = Nesting {
                depth: outer.depth + 1,
                can_break: outer.can_break || is_loop || matches!(stmt, Stmt::Switch { .. }),
                can_continue: outer.can_continue || is_loop,
            };
            for part in stmt.parts() {
                match part {
                    Part::Expr(expr) => self.expr(expr, 0)?,
                    Part::Var(var, _) => self.var(*var).map(drop)?,
                    Part::Block(block) => self.block(block, inner)?,
                    Part::Place(place, access) => {
                        self.place(place.root, &place.path, 0)?;
                        let writable = place
                            .memory()
                            .is_none_or(|m| self.program[m].space.is_writable());
                        require(
                            writable || access == Access::Read,
                            "a write to read-only memory",
                        )?;
                    }
                }
            }
            self.statement(stmt, outer)?;
        }
        Ok(())
    }

    fn var(&mut self, var: VarId) -> Checked<&'a Shape> {
        let declared = self
            .program
            .vars
            .get(var.0)
            .ok_or(Invalid("no such variable"))?;
        let own =
            declared.private || *self.owners.entry(var).or_insert(self.function) == self.function;
        require(own, "two functions share a local variable")?;
        Ok(&declared.shape)
    }

    fn place(&mut self, root: Root, path: &[Expr], depth: usize) -> Checked<Type> {
        let mut shape = match root {
            Root::Var(var) => self.var(var)?.clone(),
            Root::Memory(memory) => {
                let memory = self
                    .program
                    .memories
                    .get(memory.0)
                    .ok_or(Invalid("no such memory"))?;
                require(path.len() == 1, "memory is accessed by whole elements")?;
                let fixed = memory.space != Space::Push || path[0].is_constant();
                require(fixed, "push constants take constant indices")?;
                Shape::Array(Box::new(Shape::Value(memory.element)), memory.length)
            }
        };
        for index in path {
            self.expr(index, depth + 1)?;
            require(index.ty == Type::U32, "an index is no u32")?;
            let literal = index.as_literal();
            require(
                literal.is_some() || !matches!(shape, Shape::Struct(_)),
                "a member is computed",
            )?;
            let known = interpret::constant(self.program, index).map_or(0, |value| value[0]);
            require(
                known < shape.parts().into(),
                "a constant index is out of bounds",
            )?;
            shape = shape.part(known as usize);
        }
        shape
            .as_value()
            .ok_or(Invalid("a place holds an array or struct"))
    }

    fn expr(&mut self, expr: &Expr, depth: usize) -> Checked {
        require(depth <= MAX_EXPR_DEPTH, "expressions nest too deeply")?;
        let Expr { ty, kind, args } = expr;
        require(
            (1..=4).contains(&ty.width),
            "a vector has 2 to 4 components",
        )?;
        if let ExprKind::Load(root) = kind {
            return require(
                self.place(*root, args, depth)? == *ty,
                "a load has the wrong type",
            );
        }
        args.iter().try_for_each(|arg| self.expr(arg, depth + 1))?;
        let typed = match (kind, args.as_slice()) {
            (ExprKind::Literal(value), []) if ty.scalar.is_float() => {
                ty.scalar.holds_exactly(f64::from_bits(*value))
            }
            (ExprKind::Literal(value), []) => *value <= ty.scalar.mask(),
            (ExprKind::Constant(id), []) => self
                .program
                .constants
                .get(id.0)
                .is_some_and(|constant| *ty == constant.scalar.into()),
            (ExprKind::Builtin(builtin), []) => *ty == Type::U32 && builtin.axis().unwrap_or(0) < 3,
            (ExprKind::Op(op) | ExprKind::Guarded(op), [first, ..]) => {
                let row = op.row();
                let operands = row.operands.iter().map(|slot| slot.resolve(first.ty));
                row.accepts(first.ty)
                    && operands.eq(args.iter().map(|arg| arg.ty))
                    && row.result.resolve(first.ty) == *ty
                    && (row.hazard.is_some() || matches!(kind, ExprKind::Op(_)))
            }
            (ExprKind::Convert, [value]) => value.ty.width == ty.width && value.ty != *ty,
            (ExprKind::Compose, [_, _, ..]) => {
                args.iter().all(|arg| arg.ty.scalar == ty.scalar)
                    && args
                        .iter()
                        .map(|arg| usize::from(arg.ty.width))
                        .sum::<usize>()
                        == usize::from(ty.width)
            }
            (ExprKind::Swizzle(components), [value]) => {
                value.ty.is_vector()
                    && value.ty.scalar == ty.scalar
                    && components.len() == usize::from(ty.width)
                    && components
                        .iter()
                        .all(|&component| component < value.ty.width)
            }
            _ => false,
        };
        require(typed, "an expression is ill-typed")?;
        // Compilers may refuse these even in code that never runs.
        let unguarded = matches!(kind, ExprKind::Op(op) if op.row().hazard.is_some());
        require(
            !unguarded || interpret::defined_for(self.program, expr, &[0]) != Some(false),
            "constant operands are undefined",
        )?;
        let folds = !args.is_empty() && expr.is_constant();
        require(
            !folds || interpret::constant(self.program, expr).is_some(),
            "a constant is undefined",
        )
    }

    fn holds(&self, var: VarId, ty: Type) -> Checked {
        require(
            self.program[var].shape == Shape::Value(ty),
            "a variable has the wrong type",
        )
    }

    /// The rules between a statement's parts, each of which is already valid.
    fn statement(&self, stmt: &Stmt, nesting: Nesting) -> Checked {
        let program = self.program;
        match stmt {
            Stmt::Assign { place, value } => require(
                program.type_at(place.root, &place.path) == Some(value.ty),
                "a store is ill-typed",
            ),
            Stmt::Copy { to, from } => {
                let alike = from.is_none_or(|from| program[from].shape == program[*to].shape);
                require(alike, "a copy is ill-typed")
            }
            Stmt::If { condition, .. } => {
                require(condition.ty == Type::BOOL, "a condition is no bool")
            }
            Stmt::Switch { selector, cases } => switch(selector, cases),
            Stmt::Loop(looped) => {
                if let Some(counter) = &looped.counter {
                    self.holds(counter.var, counter.start.ty)?;
                    self.holds(counter.var, counter.next.ty)?;
                }
                require(looped.test.ty == Type::BOOL, "a loop's test is no bool")
            }
            Stmt::Break => require(nesting.can_break, "nothing to break out of"),
            Stmt::Continue => require(nesting.can_continue, "no loop to continue"),
            Stmt::Return(value) => require(
                value.as_ref().map(|value| value.ty) == self.result,
                "a return is ill-typed",
            ),
            Stmt::Call {
                function,
                args,
                result,
            } => {
                require(function.0 < self.function, "a call to a later function")?;
                let callee = &program[*function];
                require(
                    args.len() == callee.params.len(),
                    "a call has the wrong number of arguments",
                )?;
                let mut pointed = HashSet::new();
                for (arg, param) in args.iter().zip(&callee.params) {
                    let shape = &program[param.var].shape;
                    let fits = match arg {
                        Arg::Value(value) => !param.pointer && *shape == Shape::Value(value.ty),
                        Arg::Pointer(var) => {
                            let local = !program[*var].private && pointed.insert(*var);
                            param.pointer && local && program[*var].shape == *shape
                        }
                    };
                    require(fits, "an argument does not fit its parameter")?;
                }
                let ty = callee.result.ok_or(Invalid("a call has no result"));
                result.map_or(Ok(()), |var| self.holds(var, ty?))
            }
            Stmt::Barrier(Barrier {
                execution,
                semantics,
            }) => {
                self.semantics(*semantics)?;
                let valid = match execution {
                    None => semantics.order != Order::Relaxed,
                    Some(scope) => matches!(scope, Scope::Subgroup | Scope::Workgroup),
                };
                require(valid, "Vulkan has no such barrier")
            }
            Stmt::Atomic(atomic) => self.atomic(atomic).map(drop),
            Stmt::Subgroup {
                op,
                value,
                lane,
                result,
            } => {
                sync::subgroup(*op, value.ty)?;
                let lane = lane.as_ref().map(|lane| lane.ty);
                require(
                    lane == op.takes_lane().then_some(Type::U32),
                    "a shuffle's lane is ill-typed",
                )?;
                self.holds(*result, op.result(value.ty))
            }
            Stmt::Pattern(pattern) => self.pattern(pattern),
        }
    }
}

fn switch(selector: &Expr, cases: &[SwitchCase]) -> Checked {
    require(
        [Type::U32, Type::I32].contains(&selector.ty),
        "a selector is no word",
    )?;
    let (default, labelled) = cases
        .split_last()
        .ok_or(Invalid("a switch has no default"))?;
    require(!default.falls_through, "the last case falls through")?;
    require(
        labelled.iter().all(|case| !case.labels.is_empty()),
        "a case has no label",
    )?;
    let mut seen = HashSet::new();
    let mut labels = cases.iter().flat_map(|case| &case.labels);
    require(
        labels.all(|label| seen.insert(label)),
        "a label is used twice",
    )
}

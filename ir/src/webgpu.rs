//! Whether a program can be put in WGSL, uniformity analysis included.

use crate::validate::require;
use crate::visit::{Access, Part};
use crate::{
    Arg, Block, Expr, ExprKind, Feature, Invalid, Pattern, Program, Root, Scope, Space, Stmt, lower,
};

/// WebGPU's default limit on storage buffers per stage.
const MAX_STORAGE_BUFFERS: usize = 8;

impl Program {
    /// For a valid program, says what WebGPU lacks for it, if anything.
    pub fn validate_for_webgpu(&self) -> Result<(), Invalid> {
        let atomic = self.atomic_memories();
        for stmt in self.statements() {
            match stmt {
                Stmt::Subgroup { .. }
                | Stmt::Pattern(Pattern::SubgroupFold(_) | Pattern::SubgroupCheck { .. }) => {
                    return Err(Invalid("core WGSL has no subgroup operations"));
                }
                Stmt::Pattern(Pattern::Publish { .. }) => {
                    return Err(Invalid("WGSL cannot release"));
                }
                Stmt::Pattern(Pattern::UniformLoad { place, .. }) => {
                    let plain = place
                        .memory()
                        .is_some_and(|memory| !atomic.contains(&memory));
                    require(plain, "a uniform load of an atomic")?;
                }
                _ => {}
            }
        }
        let lowered = lower::patterns(self);
        let core = |ty: crate::Type| Feature::for_scalar(ty.scalar).is_none();
        for expr in lowered.expressions() {
            let spelt = expr.as_op().is_none_or(|op| op.row().wgsl.is_some());
            require(spelt && core(expr.ty), "WGSL lacks an operation or a type")?;
        }
        require(
            self.vars
                .iter()
                .flat_map(|var| var.shape.leaves())
                .all(core),
            "WGSL lacks a type",
        )?;
        for (id, memory) in self.memory_ids().zip(&self.memories) {
            let plain =
                memory.space != Space::Push && !memory.by_address && memory.alias_of.is_none();
            let atomic_float = memory.element.scalar.is_float() && atomic.contains(&id);
            require(
                plain && core(memory.element) && !atomic_float,
                "WGSL lacks a kind of memory",
            )?;
        }
        let buffers = lowered
            .memories
            .iter()
            .filter(|memory| memory.space.is_storage_buffer());
        require(
            buffers.count() <= MAX_STORAGE_BUFFERS,
            "too many buffers for WebGPU",
        )?;
        require(
            Uniformity::holds(self),
            "WGSL cannot tell that a barrier is reached uniformly",
        )
    }
}

/// WGSL's analysis without its sensitivity to order and to call sites: it accepts less, never more.
struct Uniformity<'a> {
    program: &'a Program,
    varying: Vec<bool>,
    called_divergently: Vec<bool>,
    changed: bool,
    broken: bool,
}

impl<'a> Uniformity<'a> {
    fn holds(program: &'a Program) -> bool {
        let mut analysis = Self {
            program,
            varying: program.vars.iter().map(|var| var.private).collect(),
            called_divergently: vec![false; program.functions.len() + 1],
            changed: true,
            broken: false,
        };
        while std::mem::take(&mut analysis.changed) {
            for (index, body) in program.bodies().enumerate() {
                analysis.block(body, analysis.called_divergently[index]);
            }
        }
        !analysis.broken
    }

    fn varies(&self, expr: &Expr) -> bool {
        expr.any(&|expr| match expr.kind {
            ExprKind::Builtin(builtin) => !builtin.is_uniform(),
            ExprKind::Load(Root::Var(var)) => self.varying[var.0],
            ExprKind::Load(Root::Memory(memory)) => self.program[memory].space.is_writable(),
            _ => false,
        })
    }

    fn taint(&mut self, root: Root, varies: bool) {
        if let (Root::Var(var), true) = (root, varies) {
            self.changed |= !std::mem::replace(&mut self.varying[var.0], true);
        }
    }

    /// Returns whether control flow may have diverged by the end.
    fn block(&mut self, block: &Block, mut divergent: bool) -> bool {
        for stmt in block {
            let varies = divergent || stmt.exprs().into_iter().any(|expr| self.varies(expr));
            let mut within = varies;
            for inner in stmt.blocks() {
                within |= self.block(inner, varies);
            }
            let result_varies = match stmt {
                Stmt::Assign { .. } => varies,
                Stmt::Copy { from, .. } => varies || from.is_some_and(|from| self.varying[from.0]),
                Stmt::Loop(_) | Stmt::Switch { .. } => {
                    // A divergent jump bears on the next round, and on the next case.
                    if within && !varies {
                        for inner in stmt.blocks() {
                            self.block(inner, true);
                        }
                    }
                    within
                }
                Stmt::Call { function, args, .. } => {
                    let entry = &mut self.called_divergently[function.0];
                    self.changed |= divergent && !*entry;
                    *entry |= divergent;
                    for (arg, param) in args.iter().zip(&self.program[*function].params) {
                        let varies = !matches!(arg, Arg::Value(value) if !self.varies(value));
                        self.taint(Root::Var(param.var), varies || divergent);
                    }
                    true
                }
                Stmt::Barrier(barrier) => {
                    self.broken |= divergent && barrier.execution == Some(Scope::Workgroup);
                    false
                }
                Stmt::Pattern(Pattern::UniformLoad { .. }) => {
                    self.broken |= divergent;
                    false
                }
                _ => true,
            };
            for part in stmt.parts() {
                match part {
                    Part::Place(_, Access::Read) | Part::Var(_, Access::Read) => {}
                    Part::Place(place, _) => self.taint(place.root, result_varies),
                    Part::Var(var, _) => self.taint(Root::Var(*var), result_varies),
                    Part::Expr(_) | Part::Block(_) => {}
                }
            }
            divergent |= within && !stmt.is_jump() && stmt.escapes();
        }
        divergent
    }
}

//! Small programs written out by hand, each with one thing to show.

mod checks;
mod meanings;
mod rules;

use shaderfarm_ir as ir;

use ir::interpret::{self, Violation};
use ir::*;

/// A program under construction, with a result buffer `out` of one word per invocation.
struct Sketch {
    program: Program,
    out: MemoryId,
}

fn lane() -> Expr {
    Builtin::LocalIndex.into()
}

fn barrier() -> Stmt {
    Stmt::Barrier(Barrier::covering(Classes::WORKGROUP))
}

impl Sketch {
    fn new(invocations: u32, workgroups: u32) -> Self {
        let launch = Launch {
            size: [invocations, 1, 1],
            workgroups: [workgroups, 1, 1],
            ..Launch::default()
        };
        let mut program = Program {
            launch,
            ..Program::default()
        };
        let out = program.add_memory(Memory::new(
            Space::Storage,
            Type::U32,
            invocations * workgroups,
        ));
        Self { program, out }
    }

    fn memory(&mut self, space: Space) -> MemoryId {
        self.program.add_memory(Memory::new(space, Type::U32, 8))
    }

    fn var(&mut self) -> (VarId, Expr) {
        let var = self.program.add_var(Shape::Value(Type::U32));
        (var, self.program.load(var))
    }

    fn output(&self, value: Expr) -> Stmt {
        Stmt::assign(Place::element(self.out, Builtin::GlobalIndex.into()), value)
    }

    fn with(&self, main: Block) -> Program {
        Program {
            main,
            ..self.program.clone()
        }
    }

    /// The words of `out`.
    fn run(&self, main: Block) -> Result<Vec<u32>, Violation> {
        let case = Case {
            program: self.with(main),
            inputs: vec![Input::default()],
        };
        case.program.validate().unwrap();
        Ok(interpret::run(&case)?.remove(0).remove(0))
    }
}

fn load(memory: MemoryId, index: impl Into<Expr>) -> Expr {
    Place::element(memory, index.into()).load(Type::U32)
}

fn store(memory: MemoryId, index: impl Into<Expr>, value: impl Into<Expr>) -> Stmt {
    Stmt::assign(Place::element(memory, index.into()), value.into())
}

fn atomic(op: AtomicOp, memory: MemoryId, scope: Scope, result: Option<VarId>) -> Atomic {
    let operands = vec![lane().plus(1); op.operands()];
    Atomic {
        op,
        place: Place::element(memory, 0.into()),
        operands,
        semantics: Semantics::relaxed(scope),
        result,
    }
}

//! Programs that share named buffers, and shorthand for writing them.

use ir::{
    Atomic, AtomicOp, Block, Expr, Memory, MemoryId, Op, Place, Program, Semantics, Shape, Space,
    Stmt, Type, VarId,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Buffer {
    pub name: &'static str,
    pub words: u32,
    /// Its first words. The rest are zero.
    pub initial: Vec<u32>,
}

impl Buffer {
    pub(super) fn zeroed(name: &'static str, words: u32) -> Self {
        Self {
            name,
            words,
            initial: Vec::new(),
        }
    }

    pub(super) fn holding(name: &'static str, initial: Vec<u32>) -> Self {
        Self {
            name,
            words: initial.len() as u32,
            initial,
        }
    }
}

/// A program whose result depends on the schedule or the clock, so the interpreter does not run it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Kernel {
    pub program: Program,
    /// Among kernels that run together, buffers of one name and size are one buffer.
    pub buffers: Vec<(MemoryId, Buffer)>,
}

impl Kernel {
    pub(super) fn bind(&mut self, buffer: Buffer, space: Space) -> MemoryId {
        if let Some((memory, _)) = self.buffers.iter().find(|(_, bound)| *bound == buffer) {
            return *memory;
        }
        let memory = Memory::new(space, Type::U32, buffer.words);
        let memory = self.program.add_memory(memory);
        self.buffers.push((memory, buffer));
        memory
    }

    pub(super) fn shared(&mut self, words: u32) -> MemoryId {
        let memory = Memory::new(Space::Workgroup, Type::U32, words);
        self.program.add_memory(memory)
    }

    /// A new variable, and its value.
    pub(super) fn var(&mut self) -> (VarId, Expr) {
        let var = self.program.add_var(Shape::Value(Type::U32));
        self.program[var].terse = true;
        (var, Expr::var(var, Type::U32))
    }

    /// Evaluates an expression here, once.
    pub(super) fn keep(&mut self, value: Expr, out: &mut Block) -> Expr {
        if value.args.is_empty() {
            return value;
        }
        let (var, kept) = self.var();
        out.push(Stmt::assign(var, value));
        kept
    }

    /// Loads that each wait for the one before, `stride` words apart in a buffer of zeros whose
    /// size is a power of two. `at` moves along.
    pub(super) fn chase(&mut self, at: VarId, words: u32, stride: u32, loads: u32) -> Stmt {
        let chain = self.bind(Buffer::zeroed("chain", words), Space::ReadOnly);
        let here = Expr::var(at, Type::U32);
        let link = load(chain, here.clone().with(Op::BitAnd, words - 1));
        let step = Stmt::assign(at, here.plus(stride).plus(link));
        Stmt::repeat(self.var().0, loads.into(), vec![step])
    }
}

pub(super) fn load(memory: MemoryId, index: impl Into<Expr>) -> Expr {
    Place::element(memory, index.into()).load(Type::U32)
}

pub(super) fn store(memory: MemoryId, index: impl Into<Expr>, value: impl Into<Expr>) -> Stmt {
    Stmt::assign(Place::element(memory, index.into()), value.into())
}

/// An operation that takes no operand ignores `value`.
pub(super) fn atomic(
    op: AtomicOp,
    (memory, index): (MemoryId, Expr),
    value: impl Into<Expr>,
    semantics: Semantics,
    result: Option<VarId>,
) -> Stmt {
    Stmt::Atomic(Atomic {
        op,
        place: Place::element(memory, index),
        operands: vec![value.into(); op.operands()],
        semantics,
        result,
    })
}

/// `(index * factor + shift) % count`, with the factor moved to one that makes it a permutation.
pub(super) fn permute(index: Expr, factor: u32, shift: u32, count: u32) -> Expr {
    let coprime = |&factor: &u32| {
        let (mut a, mut b) = (factor, count);
        while b > 0 {
            (a, b) = (b, a % b);
        }
        a == 1
    };
    let factor = (factor % count..count).find(coprime).unwrap_or(1);
    match (factor, shift % count) {
        (1, 0) => index,
        (_, shift) => index.times(factor).plus(shift).with(Op::URem, count),
    }
}

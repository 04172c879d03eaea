//! The vocabulary of the table: which instructions an operation stands for, and what can go wrong with them.

use spirv::{GlslStd450Op, GroupOperation, Op, Scope, StorageClass};

use crate::module::{Instruction, Module, Type, is_atomic, is_subgroup_arithmetic};
use crate::semantics::Weakening;

pub(crate) struct Operation {
    pub name: &'static str,
    pub pattern: Pattern,
    pub domain: Domain,
    pub rewrites: &'static [Rewrite],
}

#[derive(Clone, Copy)]
pub(crate) enum Pattern {
    Core(Op),
    /// Two opcodes that differ only in inputs that a well-defined program avoids.
    Either(Op, Op),
    Glsl(GlslStd450Op),
    Widening(Op),
    Narrowing,
    Load(Memory),
    Store(Memory),
    /// An access chain whose last index is not constant.
    DynamicIndex(Memory),
    Atomic,
    /// Any subgroup arithmetic of this kind.
    Scan(GroupOperation),
    /// A control barrier of this execution scope.
    Barrier(Scope),
}

impl Pattern {
    pub fn matches(self, module: &Module, instruction: &Instruction) -> bool {
        let op = instruction.op;
        let width = |ty| module.scalar(ty).and_then(Type::width);
        let widens = || width(instruction.ty) > width(module.type_of(instruction.operand(0)));
        match self {
            Pattern::Core(core) => op == core,
            Pattern::Either(a, b) => op == a || op == b,
            Pattern::Glsl(function) => module.is_glsl(instruction, function),
            Pattern::Widening(convert) => op == convert && widens(),
            Pattern::Narrowing => matches!(op, Op::UConvert | Op::SConvert) && !widens(),
            Pattern::Load(memory) => op == Op::Load && memory.is_used_by(module, instruction),
            Pattern::Store(memory) => op == Op::Store && memory.is_used_by(module, instruction),
            Pattern::DynamicIndex(memory) => {
                matches!(op, Op::AccessChain | Op::InBoundsAccessChain)
                    && memory.is_used_by(module, instruction)
                    && matches!(instruction.operands, &[_, .., last] if !module.is_constant(last))
            }
            Pattern::Atomic => is_atomic(op),
            Pattern::Scan(kind) => {
                is_subgroup_arithmetic(op) && instruction.operand(1) == kind as u32
            }
            Pattern::Barrier(scope) => {
                op == Op::ControlBarrier
                    && module.constant(instruction.operand(0)) == Some(scope as u32)
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Memory {
    /// Function and private variables.
    Local,
    Workgroup,
    Storage,
    /// Reached through a buffer device address.
    Address,
}

impl Memory {
    fn is_used_by(self, module: &Module, access: &Instruction) -> bool {
        self == match module.storage_class(access.operand(0)) {
            Some(StorageClass::Function | StorageClass::Private) => Memory::Local,
            Some(StorageClass::Workgroup) => Memory::Workgroup,
            Some(StorageClass::StorageBuffer | StorageClass::Uniform) => Memory::Storage,
            Some(StorageClass::PhysicalStorageBuffer) => Memory::Address,
            _ => return false,
        }
    }
}

/// What an operation works on, which decides its variants and the features it needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Domain {
    Integers,
    /// Integers of different widths, so that one of them is not 32 bits wide.
    Widths,
    Floats,
    /// Scalars and vectors with no choice of width.
    Vectors,
    Atomics,
    /// Needs this feature.
    Subgroups(&'static str),
    /// Has no variants, and needs these features.
    Plain(&'static [&'static str]),
}

impl Domain {
    pub fn variants(self) -> &'static [Variant] {
        use Variant::*;
        match self {
            Domain::Integers => &[Int(8), Int(16), Int(64), Vector],
            Domain::Widths => &[Int(8), Int(16), Int(64)],
            Domain::Floats => &[Half, Vector],
            Domain::Vectors => &[Vector],
            Domain::Atomics => &[
                In(Memory::Workgroup),
                In(Memory::Storage),
                In(Memory::Address),
                Int(64),
            ],
            Domain::Subgroups(_) | Domain::Plain(_) => &[],
        }
    }
}

/// Narrows an operation to one type or one memory, for which compilers have a code path of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Variant {
    Int(u32),
    Half,
    Vector,
    In(Memory),
}

impl Variant {
    pub fn name(self) -> String {
        match self {
            Variant::Int(width) => format!("i{width}"),
            Variant::Half => "f16".into(),
            Variant::Vector => "vector".into(),
            Variant::In(memory) => format!("{memory:?}").to_lowercase(),
        }
    }

    pub fn matches(self, module: &Module, instruction: &Instruction) -> bool {
        [instruction.ty, module.type_of(instruction.value(0))]
            .into_iter()
            .any(|ty| match self {
                Variant::Int(wanted) => {
                    matches!(module.scalar(ty), Some(Type::Int { width, .. }) if width == wanted)
                }
                Variant::Half => module.scalar(ty) == Some(Type::Float { width: 16 }),
                Variant::Vector => matches!(module.ty(ty), Some(Type::Vector { .. })),
                Variant::In(memory) => memory.is_used_by(module, instruction),
            })
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Rewrite {
    /// Becomes the operation of this name.
    To(&'static str),
    Named(&'static str, Change),
}

#[derive(Clone, Copy)]
pub(crate) enum Change {
    /// The result is this value operand.
    Keep(usize),
    /// This value operand and the next trade places.
    Swap(usize),
    Operand(usize, Tweak),
    Result(Tweak),
    /// An instruction without a result disappears.
    Remove,
    /// A composite is read or written one element off.
    NextElement,
    /// The last index of an access chain is zero.
    FirstElement,
    /// A switch's first two distinct cases trade values.
    SwapCases,
    /// An atomic reads, and writes nothing.
    OnlyLoad,
    /// An atomic becomes a load, the arithmetic and a store.
    Split,
    ReturnNew,
    /// A control barrier orders memory, and makes nobody wait.
    NoWait,
    /// A control barrier makes only the subgroup wait.
    SubgroupWait,
    Weaken(Weakening),
    /// The memory scope shrinks by one step, to this.
    Narrow(Scope),
    /// A load or store is no longer non-private, nor made visible or available.
    Private,
}

/// A small error in one value.
#[derive(Clone, Copy)]
pub(crate) enum Tweak {
    Zero,
    FlipLowBit,
    ClearTopBit,
    Negate,
    AddHalf,
    /// The components of a vector, or the members of a pair, in reverse.
    Reverse,
    /// The second member of a pair is zero.
    ZeroSecond,
}

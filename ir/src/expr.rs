//! Pure expressions, and the places that they load from.

use serde::{Deserialize, Serialize};

use crate::case::Postfix;
use crate::{ConstantId, MemoryId, Op, Scalar, Type, VarId};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "Postfix", try_from = "Postfix")]
pub struct Expr {
    pub ty: Type,
    pub kind: ExprKind,
    pub args: Vec<Expr>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ExprKind {
    /// The same value in every component.
    Literal(u64),
    Constant(ConstantId),
    Builtin(Builtin),
    /// The arguments are the path of a [`Place`].
    Load(Root),
    /// An operation whose operands are known to be ones that it is defined for.
    Op(Op),
    /// An operation with its row's guard, so that it is defined for all operands.
    Guarded(Op),
    /// The argument's value in another type of as many components. Integers wrap.
    Convert,
    /// A vector from scalars and shorter vectors.
    Compose,
    Swizzle(Vec<u8>),
}

/// All are `u32`. The number is an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Builtin {
    LocalIndex,
    LocalId(u8),
    GlobalId(u8),
    WorkgroupId(u8),
    NumWorkgroups(u8),
    /// Invocations per workgroup: a literal that follows the launch when the reducer shrinks it.
    Invocations,
    /// The workgroup's number within the dispatch.
    WorkgroupIndex,
    /// The invocation's number within the dispatch.
    GlobalIndex,
    // The device chooses these three, so only lowered patterns use them.
    SubgroupId,
    SubgroupLane,
    SubgroupSize,
}

impl Builtin {
    pub fn axis(self) -> Option<u8> {
        match self {
            Self::LocalId(axis)
            | Self::GlobalId(axis)
            | Self::WorkgroupId(axis)
            | Self::NumWorkgroups(axis) => Some(axis),
            _ => None,
        }
    }

    /// Whether a whole workgroup sees one value.
    pub fn is_uniform(self) -> bool {
        matches!(
            self,
            Self::WorkgroupId(_)
                | Self::NumWorkgroups(_)
                | Self::Invocations
                | Self::WorkgroupIndex
        )
    }

    pub fn is_subgroup(self) -> bool {
        matches!(
            self,
            Self::SubgroupId | Self::SubgroupLane | Self::SubgroupSize
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Root {
    Var(VarId),
    Memory(MemoryId),
}

/// A scalar or vector within a variable, or one element of a memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Place {
    pub root: Root,
    /// `u32` indices into arrays, structs (literals only) and vectors.
    pub path: Vec<Expr>,
}

impl Place {
    pub fn element(memory: MemoryId, index: Expr) -> Self {
        Self {
            root: Root::Memory(memory),
            path: vec![index],
        }
    }

    pub fn load(self, ty: Type) -> Expr {
        Expr {
            ty,
            kind: ExprKind::Load(self.root),
            args: self.path,
        }
    }

    pub fn memory(&self) -> Option<MemoryId> {
        match self.root {
            Root::Memory(memory) => Some(memory),
            Root::Var(_) => None,
        }
    }

    pub fn whole_var(&self) -> Option<VarId> {
        match self.root {
            Root::Var(var) if self.path.is_empty() => Some(var),
            _ => None,
        }
    }
}

impl From<VarId> for Place {
    fn from(var: VarId) -> Self {
        Self {
            root: Root::Var(var),
            path: Vec::new(),
        }
    }
}

impl From<u32> for Expr {
    fn from(value: u32) -> Self {
        Self::literal(Type::U32, value.into())
    }
}

impl From<Builtin> for Expr {
    fn from(builtin: Builtin) -> Self {
        Self::leaf(Type::U32, ExprKind::Builtin(builtin))
    }
}

impl Expr {
    pub fn leaf(ty: Type, kind: ExprKind) -> Self {
        Self {
            ty,
            kind,
            args: Vec::new(),
        }
    }

    pub fn literal(ty: Type, value: u64) -> Self {
        Self::leaf(ty, ExprKind::Literal(value & ty.scalar.mask()))
    }

    /// A small number in any type.
    pub fn number(ty: Type, number: i64) -> Self {
        let value = if ty.scalar.is_float() {
            (number as f64).to_bits()
        } else {
            number as u64
        };
        Self::literal(ty, value)
    }

    pub fn var(var: VarId, ty: Type) -> Self {
        Place::from(var).load(ty)
    }

    pub fn op(op: Op, args: impl Into<Vec<Self>>) -> Self {
        let args = args.into();
        let ty = op.row().result.resolve(args[0].ty);
        Self {
            ty,
            kind: ExprKind::Op(op),
            args,
        }
    }

    /// `self op other`.
    pub fn with(self, op: Op, other: impl Into<Self>) -> Self {
        Self::op(op, [self, other.into()])
    }

    pub fn apply(self, op: Op) -> Self {
        Self::op(op, [self])
    }

    /// `self + other` for indices, which leaves out a zero.
    pub fn plus(self, other: impl Into<Self>) -> Self {
        match (self, other.into()) {
            (kept, zero) | (zero, kept) if zero.as_literal() == Some(0) => kept,
            (left, right) => left.with(Op::IAdd, right),
        }
    }

    /// `self * factor` for indices, which leaves out a one.
    pub fn times(self, factor: u32) -> Self {
        if factor == 1 {
            self
        } else {
            self.with(Op::IMul, factor)
        }
    }

    pub fn select(condition: Self, if_true: Self, if_false: Self) -> Self {
        Self::op(Op::Select, [if_true, if_false, condition])
    }

    pub fn convert(self, scalar: Scalar) -> Self {
        if self.ty.scalar == scalar {
            return self;
        }
        Self {
            ty: self.ty.of(scalar),
            kind: ExprKind::Convert,
            args: vec![self],
        }
    }

    pub fn compose(parts: Vec<Self>) -> Self {
        let width = parts.iter().map(|part| part.ty.width).sum();
        Self {
            ty: parts[0].ty.scalar.vector(width),
            kind: ExprKind::Compose,
            args: parts,
        }
    }

    pub fn swizzle(self, components: &[u8]) -> Self {
        Self {
            ty: self.ty.scalar.vector(components.len() as u8),
            kind: ExprKind::Swizzle(components.to_vec()),
            args: vec![self],
        }
    }

    /// The value in another type, by conversion and by repeating or dropping components.
    pub fn coerce(self, ty: Type) -> Self {
        let have = self.ty.width;
        match have {
            _ if have == ty.width => self.convert(ty.scalar),
            1 => Self::compose(vec![self.convert(ty.scalar); ty.width.into()]),
            _ => {
                let components: Vec<u8> = (0..ty.width).map(|index| index % have).collect();
                self.swizzle(&components).convert(ty.scalar)
            }
        }
    }

    pub fn as_literal(&self) -> Option<u64> {
        match self.kind {
            ExprKind::Literal(value) => Some(value),
            _ => None,
        }
    }

    pub fn as_op(&self) -> Option<Op> {
        match self.kind {
            ExprKind::Op(op) | ExprKind::Guarded(op) => Some(op),
            _ => None,
        }
    }

    /// Whether it is a load of exactly this place.
    pub fn loads(&self, place: &Place) -> bool {
        self.kind == ExprKind::Load(place.root) && self.args == place.path
    }

    /// Whether its value is known once the pipeline is made.
    pub fn is_constant(&self) -> bool {
        match self.kind {
            ExprKind::Load(_) => false,
            ExprKind::Builtin(builtin) => builtin == Builtin::Invocations,
            _ => self.args.iter().all(Self::is_constant),
        }
    }
}

//! The operation table: each operation's types, meaning, guard and spellings in one row.

mod guards;
mod table;

use rspirv::spirv;

use crate::{Expr, Scalar, Type};
pub use table::Op;

/// An operand's or result's type, given the type `T` of the first operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    /// `T` itself.
    Same,
    /// One component of `T`.
    Component,
    /// As many components as `T`, of this scalar.
    Each(Scalar),
    Exactly(Type),
}

impl Slot {
    pub fn resolve(self, first: Type) -> Type {
        match self {
            Self::Same => first,
            Self::Component => first.component(),
            Self::Each(scalar) => first.of(scalar),
            Self::Exactly(ty) => ty,
        }
    }
}

/// Works on all lanes at once. Each slice holds one component of every lane, then the next.
pub type Kernel = fn(Scalar, &[&[u64]], &mut [u64]);

#[derive(Clone, Copy, Debug)]
pub enum Spirv {
    Core(spirv::Op),
    Extended(spirv::GlslStd450Op),
    /// The second member of the pair that the instruction gives.
    Second(spirv::Op),
}

/// Operands that SPIR-V leaves undefined, and how to keep clear of them.
pub struct Hazard {
    /// Non-zero in each lane and component where the operands are such.
    pub undefined: Kernel,
    /// An expression that is always defined, and gives what the row's meaning does. Where that is
    /// WGSL's only definition, WGSL goes without.
    pub guard: fn(Op, &[Expr]) -> Expr,
}

/// The operation as a subgroup reduction or scan.
#[derive(Clone, Copy)]
pub struct SubgroupForm {
    pub spirv: spirv::Op,
    pub glsl: &'static str,
    /// A value that changes nothing; for floats, among those that subgroup patterns allow.
    pub identity: fn(Scalar) -> u64,
}

/// In a spelling, `{0}` is an operand, `{T}` the first operand's type and `{R}` the result's.
pub struct Row {
    /// The scalars that `T` may have.
    pub scalars: &'static [Scalar],
    pub widths: std::ops::RangeInclusive<u8>,
    pub operands: &'static [Slot],
    pub result: Slot,
    /// Bits of an integer result beyond its type are ignored.
    pub meaning: Kernel,
    pub hazard: Option<Hazard>,
    pub spirv: Spirv,
    pub glsl: &'static str,
    /// Where GLSL spells it differently for vectors.
    pub glsl_vector: Option<&'static str>,
    /// A function that the GLSL spelling calls.
    pub glsl_helper: Option<&'static str>,
    pub wgsl: Option<&'static str>,
    pub subgroup: Option<SubgroupForm>,
}

impl Row {
    pub fn accepts(&self, first: Type) -> bool {
        self.scalars.contains(&first.scalar) && self.widths.contains(&first.width)
    }
}

impl Op {
    /// The operation on one lane's scalars.
    pub fn on_scalars(self, scalar: Scalar, a: u64, b: u64) -> u64 {
        let mut result = [0];
        (self.row().meaning)(scalar, &[&[a], &[b]], &mut result);
        result[0] & scalar.mask()
    }

    /// `==` for a type.
    pub fn equal(scalar: Scalar) -> Self {
        match scalar {
            Scalar::Bool => Self::BoolEqual,
            _ if scalar.is_float() => Self::FEqual,
            _ => Self::IEqual,
        }
    }
}

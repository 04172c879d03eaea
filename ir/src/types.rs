//! The types of values and of variables.

use serde::{Deserialize, Serialize};

/// A value is held in a `u64`: an integer zero-extended, a boolean as 0 or 1, a float as `f64` bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Scalar {
    Bool,
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    U64,
    I64,
    F16,
    F32,
}

impl Scalar {
    pub fn bits(self) -> u32 {
        match self {
            Self::Bool => 1,
            Self::U8 | Self::I8 => 8,
            Self::U16 | Self::I16 | Self::F16 => 16,
            Self::U32 | Self::I32 | Self::F32 => 32,
            Self::U64 | Self::I64 => 64,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32)
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    pub fn is_integer(self) -> bool {
        self != Self::Bool && !self.is_float()
    }

    /// The integer type of this width with the given signedness.
    pub fn with_sign(self, signed: bool) -> Self {
        let pair = match self.bits() {
            8 => [Self::U8, Self::I8],
            16 => [Self::U16, Self::I16],
            64 => [Self::U64, Self::I64],
            _ => [Self::U32, Self::I32],
        };
        pair[usize::from(signed)]
    }

    /// The bits of the holding `u64` that a value uses.
    pub fn mask(self) -> u64 {
        if self.is_float() {
            u64::MAX
        } else {
            u64::MAX >> (64 - self.bits())
        }
    }

    pub fn sign_bit(self) -> u64 {
        1 << (self.bits() - 1)
    }

    pub fn sign_extend(self, value: u64) -> i64 {
        let unused = 64 - self.bits();
        (value << unused) as i64 >> unused
    }

    /// Whether this float type holds the number with no rounding, and not as a denormal.
    pub fn holds_exactly(self, number: f64) -> bool {
        let (dropped_bits, range) = match self {
            Self::F16 => (
                42,
                half::f16::MIN_POSITIVE.to_f64()..=half::f16::MAX.to_f64(),
            ),
            _ => (29, f64::from(f32::MIN_POSITIVE)..=f64::from(f32::MAX)),
        };
        number == 0.0
            || range.contains(&number.abs()) && number.to_bits().trailing_zeros() >= dropped_bits
    }

    /// A held value as a device stores it.
    #[inline]
    pub fn to_device(self, value: u64) -> u64 {
        match self {
            Self::F16 => half::f16::from_f64(f64::from_bits(value)).to_bits().into(),
            Self::F32 => (f64::from_bits(value) as f32).to_bits().into(),
            _ => value,
        }
    }

    /// The held value for bits that a device stores.
    #[inline]
    pub fn of_device(self, bits: u64) -> u64 {
        match self {
            Self::F16 => half::f16::from_bits(bits as u16).to_f64().to_bits(),
            Self::F32 => f64::from(f32::from_bits(bits as u32)).to_bits(),
            _ => bits,
        }
    }

    pub const fn vector(self, width: u8) -> Type {
        Type {
            scalar: self,
            width,
        }
    }
}

/// A scalar, or a vector of two to four.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Type {
    pub scalar: Scalar,
    pub width: u8,
}

impl Type {
    pub const BOOL: Self = Scalar::Bool.vector(1);
    pub const U32: Self = Scalar::U32.vector(1);
    pub const I32: Self = Scalar::I32.vector(1);
    pub const F32: Self = Scalar::F32.vector(1);

    /// As many components, of another scalar.
    pub fn of(self, scalar: Scalar) -> Self {
        scalar.vector(self.width)
    }

    pub fn component(self) -> Self {
        self.scalar.into()
    }

    pub fn is_vector(self) -> bool {
        self.width > 1
    }

    /// Its size in memory, in 32-bit words.
    pub fn words(self) -> u32 {
        self.scalar.bits() / 32 * u32::from(self.width)
    }
}

impl From<Scalar> for Type {
    fn from(scalar: Scalar) -> Self {
        scalar.vector(1)
    }
}

/// The type of a variable.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Shape {
    Value(Type),
    Array(Box<Shape>, u32),
    Struct(Vec<Shape>),
}

impl Shape {
    /// How many scalars it holds.
    pub fn scalars(&self) -> usize {
        match self {
            Self::Value(ty) => ty.width.into(),
            Self::Array(element, length) => element.scalars() * *length as usize,
            Self::Struct(members) => members.iter().map(Self::scalars).sum(),
        }
    }

    pub fn as_value(&self) -> Option<Type> {
        match self {
            Self::Value(ty) => Some(*ty),
            _ => None,
        }
    }

    /// How many parts an index can choose from; a scalar has none.
    pub fn parts(&self) -> u32 {
        match self {
            Self::Value(ty) if ty.is_vector() => ty.width.into(),
            Self::Value(_) => 0,
            Self::Array(_, length) => *length,
            Self::Struct(members) => members.len() as u32,
        }
    }

    /// The shape of one part. The index matters only for a struct.
    pub fn part(&self, index: usize) -> Self {
        match self {
            Self::Value(ty) => Self::Value(ty.component()),
            Self::Array(element, _) => (**element).clone(),
            Self::Struct(members) => members[index].clone(),
        }
    }

    /// The scalar and vector types within it.
    pub fn leaves(&self) -> Vec<Type> {
        match self {
            Self::Value(ty) => vec![*ty],
            Self::Array(element, _) => element.leaves(),
            Self::Struct(members) => members.iter().flat_map(Self::leaves).collect(),
        }
    }
}

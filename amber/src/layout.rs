//! Data types, where their values lie in a buffer, and how numbers become bytes.

use crate::Problem;
use crate::script::{Keyword, keywords};
use half::f16;
use std::fmt;

/// A number of a script or of a buffer. Every 64-bit integer fits, signed or not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Int(i128),
    Float(f64),
}

impl Number {
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Int(value) => value as f64,
            Self::Float(value) => value,
        }
    }
}

impl fmt::Display for Number {
    /// Upstream Amber knows a float by its point, and has no word for infinity.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Int(value) => write!(f, "{value}"),
            Self::Float(value) if value.is_infinite() => write!(f, "{}.0e999", value.signum()),
            Self::Float(value) if value.fract() == 0.0 => write!(f, "{value}.0"),
            Self::Float(value) => write!(f, "{value}"),
        }
    }
}

keywords!(Scalar {
    I8 = "int8", I16 = "int16", I32 = "int32", I64 = "int64",
    U8 = "uint8", U16 = "uint16", U32 = "uint32", U64 = "uint64",
    F16 = "float16", F32 = "float", F64 = "double",
});

/// The first magnitude whose exponent does not fit a 16-bit float.
pub const F16_OVERFLOW: f64 = 65536.0;

impl Scalar {
    pub fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }

    /// Integers wrap, so `-1` and `0xffffffff` are the same 32-bit value.
    pub fn encode(self, value: Number) -> u64 {
        match (self, value) {
            (Self::F16, _) => truncate_to_f16(value.as_f64() as f32).into(),
            (Self::F32, _) => (value.as_f64() as f32).to_bits().into(),
            (Self::F64, _) => value.as_f64().to_bits(),
            (_, Number::Int(value)) => value as u64,
            (_, Number::Float(value)) => value as i128 as u64,
        }
    }

    pub fn decode(self, bits: u64) -> Number {
        let unused = 64 - 8 * self.size();
        match self {
            Self::F16 => Number::Float(f16::from_bits(bits as u16).into()),
            Self::F32 => Number::Float(f32::from_bits(bits as u32).into()),
            Self::F64 => Number::Float(f64::from_bits(bits)),
            Self::I8 | Self::I16 | Self::I32 | Self::I64 => {
                Number::Int(((bits << unused) as i64 >> unused).into())
            }
            _ => Number::Int((bits << unused >> unused).into()),
        }
    }

    pub fn write(self, value: Number, bytes: &mut [u8]) {
        bytes[..self.size()].copy_from_slice(&self.encode(value).to_le_bytes()[..self.size()]);
    }

    pub fn read(self, bytes: &[u8]) -> Number {
        let mut bits = [0; 8];
        bits[..self.size()].copy_from_slice(&bytes[..self.size()]);
        self.decode(u64::from_le_bytes(bits))
    }
}

/// Rounds toward zero as upstream Amber does: published expectations were worked out from that.
fn truncate_to_f16(value: f32) -> u16 {
    let nearest = f16::from_f32(value);
    let rounded_up = nearest.to_f32().abs() > value.abs() && f64::from(value.abs()) < F16_OVERFLOW;
    nearest.to_bits() - u16::from(rounded_up)
}

keywords!(Rules { Std430 = "STD430", Std140 = "STD140" });

/// A scalar, vector or matrix, or the element of an array of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Numeric {
    pub scalar: Scalar,
    pub rows: usize,
    pub columns: usize,
    pub array: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    Numeric(Numeric),
    /// A Vulkan format name, and the scalar or vector that holds a texel's raw values.
    Format(String, Numeric),
    Struct(usize),
}

#[derive(Clone, Debug)]
pub struct Struct {
    pub name: String,
    pub stride: Option<usize>,
    pub members: Vec<Member>,
    /// Indexed by [`Rules`]. Offsets and strides that suit one may be too small for the other.
    pub layouts: [Result<Layout, Problem>; 2],
}

#[derive(Clone, Debug)]
pub struct Member {
    pub name: String,
    pub ty: Type,
    pub offset: Option<usize>,
    pub array_stride: Option<usize>,
    pub matrix_stride: Option<usize>,
}

/// The values of one element of a buffer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    /// Byte offset and type of each value, in the order a script lists them.
    pub fields: Vec<(usize, Scalar)>,
    pub size: usize,
    alignment: usize,
    /// Padding at the end, which scalars that follow in a structure move into.
    spare: usize,
}

impl Numeric {
    pub const fn scalar(scalar: Scalar) -> Self {
        Self {
            scalar,
            rows: 1,
            columns: 1,
            array: false,
        }
    }

    /// Reads `uint32`, `vec3<float>`, `mat2x4<double>[]` and their like.
    pub fn named(name: &str) -> Option<Self> {
        let (name, array) = name
            .strip_suffix("[]")
            .map_or((name, false), |name| (name, true));
        let Some((shape, scalar)) = name.split_once('<') else {
            return Some(Self {
                array,
                ..Self::scalar(Scalar::named(name)?)
            });
        };
        let (columns, rows) = match *shape.as_bytes() {
            [b'v', b'e', b'c', rows @ b'2'..=b'4'] => (b'1', rows),
            [
                b'm',
                b'a',
                b't',
                columns @ b'2'..=b'4',
                b'x',
                rows @ b'2'..=b'4',
            ] => (columns, rows),
            _ => return None,
        };
        let scalar = Scalar::named(scalar.strip_suffix('>')?)?;
        Some(Self {
            scalar,
            rows: (rows - b'0').into(),
            columns: (columns - b'0').into(),
            array,
        })
    }

    /// Reads a colour format such as `R32G32_SFLOAT`. A packed one is a single unsigned integer.
    pub fn of_format(name: &str) -> Option<Self> {
        let (channels, mode) = name.split_once('_')?;
        let mut widths = channels
            .strip_prefix(['R', 'G', 'B', 'A'])?
            .split(['R', 'G', 'B', 'A']);
        let (kind, bits, rows) = if let Some((_, bits)) = mode.split_once("_PACK") {
            ("uint", bits, 1)
        } else {
            let kind = match mode {
                "UINT" | "UNORM" | "USCALED" | "SRGB" => "uint",
                "SINT" | "SNORM" | "SSCALED" => "int",
                "SFLOAT" => "float",
                _ => return None,
            };
            let bits = widths.next()?;
            let rows = widths.try_fold(1, |rows, width| (width == bits).then_some(rows + 1))?;
            (kind, bits, rows)
        };
        let scalar = match (kind, bits) {
            ("float", "32") => Scalar::F32,
            ("float", "64") => Scalar::F64,
            _ => Scalar::named(&format!("{kind}{bits}"))?,
        };
        (rows <= 4).then_some(Self {
            rows,
            ..Self::scalar(scalar)
        })
    }

    /// A padded column takes four values whatever their width. For 32-bit values that is Vulkan's
    /// rule; for other widths it is upstream Amber's, which existing scripts rely on.
    pub fn layout(self, rules: Rules, matrix_stride: Option<usize>) -> Layout {
        let width = self.scalar.size();
        let like_array = rules == Rules::Std140 && (self.array || self.columns > 1);
        let natural = width * if self.rows == 3 { 4 } else { self.rows };
        let stride = matrix_stride.unwrap_or(if like_array { 4 * width } else { natural });
        let place = |i| (i / self.rows * stride + i % self.rows * width, self.scalar);
        Layout {
            fields: (0..self.rows * self.columns).map(place).collect(),
            size: self.columns * stride,
            alignment: if like_array {
                natural.next_multiple_of(16)
            } else {
                natural
            },
            spare: if self.columns == 1 {
                stride - self.rows * width
            } else {
                0
            },
        }
    }
}

impl fmt::Display for Numeric {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            scalar,
            rows,
            columns,
            array,
        } = *self;
        match (columns, rows) {
            (1, 1) => write!(f, "{scalar}"),
            (1, _) => write!(f, "vec{rows}<{scalar}>"),
            _ => write!(f, "mat{columns}x{rows}<{scalar}>"),
        }?;
        f.write_str(if array { "[]" } else { "" })
    }
}

impl Type {
    pub fn layout(&self, rules: Rules, structs: &[Struct]) -> Result<Layout, Problem> {
        match self {
            Self::Numeric(numeric) | Self::Format(_, numeric) => Ok(numeric.layout(rules, None)),
            Self::Struct(index) => structs[*index].layouts[rules as usize].clone(),
        }
    }
}

impl Member {
    fn layout(&self, rules: Rules, structs: &[Struct]) -> Result<Layout, String> {
        let mut layout = match (&self.ty, self.matrix_stride) {
            (_, None) => self
                .ty
                .layout(rules, structs)
                .map_err(|problem| problem.message)?,
            (Type::Numeric(matrix), Some(stride))
                if matrix.columns > 1 && stride >= matrix.rows * matrix.scalar.size() =>
            {
                matrix.layout(rules, Some(stride))
            }
            _ => {
                return Err(format!(
                    "{} is no matrix whose columns fit its MATRIX_STRIDE",
                    self.name
                ));
            }
        };
        if let Some(stride) = self.array_stride
            && (!matches!(self.ty, Type::Numeric(Numeric { array: true, .. }))
                || !layout.end_at(stride))
        {
            return Err(format!(
                "{} is no array whose elements fit its ARRAY_STRIDE",
                self.name
            ));
        }
        Ok(layout)
    }
}

impl Layout {
    /// Lays a structure out as upstream Amber does: each member takes at least the largest
    /// alignment among them, and scalars fill the padding before them.
    pub fn of_struct(
        members: &[Member],
        stride: Option<usize>,
        rules: Rules,
        structs: &[Struct],
    ) -> Result<Self, String> {
        let parts = members.iter().map(|member| member.layout(rules, structs));
        let parts = parts.collect::<Result<Vec<_>, _>>()?;
        let alignment = parts
            .iter()
            .map(|part| part.alignment)
            .max()
            .ok_or("it has no members")?;
        let mut layout = Self {
            alignment,
            ..Self::default()
        };
        for (member, part) in members.iter().zip(parts) {
            if member.offset.is_some_and(|offset| !layout.end_at(offset)) {
                return Err(format!(
                    "the OFFSET of {} lies within the member before it",
                    member.name
                ));
            }
            let scalar = matches!(member.ty, Type::Numeric(n) if n == Numeric::scalar(n.scalar));
            let start = if scalar && part.size <= layout.spare {
                layout.spare -= part.size;
                layout.size - layout.spare - part.size
            } else {
                let taken = part.size.max(alignment);
                layout.spare = part.spare + taken - part.size;
                layout.size += taken;
                layout.size - taken
            };
            layout.fields.extend(
                part.fields
                    .iter()
                    .map(|&(offset, scalar)| (start + offset, scalar)),
            );
        }
        if let Some(stride) = stride {
            if !layout.end_at(stride) {
                return Err("its members do not fit its STRIDE".into());
            }
        } else if rules == Rules::Std140 && !layout.size.is_multiple_of(16) {
            layout.end_at(layout.size.next_multiple_of(16));
        }
        if rules == Rules::Std140 {
            layout.alignment = alignment.next_multiple_of(16);
        }
        Ok(layout)
    }

    /// Moves the end to `size`, unless that would cut a value off.
    fn end_at(&mut self, size: usize) -> bool {
        (self.size, self.spare) = (size, 0);
        self.fields
            .last()
            .is_none_or(|&(offset, scalar)| offset + scalar.size() <= size)
    }

    /// Byte offset and type of a buffer's `index`th value.
    pub fn field(&self, index: usize) -> (usize, Scalar) {
        let (offset, scalar) = self.fields[index % self.fields.len()];
        (index / self.fields.len() * self.size + offset, scalar)
    }
}

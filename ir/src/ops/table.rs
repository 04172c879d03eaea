//! The rows. A new operation is a new row: the generator, interpreter and emitters read them here.

use rspirv::spirv::{GlslStd450Op as Ext, Op as Spv};
use serde::{Deserialize, Serialize};

use super::Slot::{Component, Each, Exactly, Same};
use super::Spirv::{Core, Extended, Second};
use super::{Hazard, Kernel, Row, Slot, Spirv, SubgroupForm, guards};
use crate::Scalar::{self, Bool, F16, F32, I8, I16, I32, I64, U8, U16, U32, U64};
use crate::{Expr, Type};

type Scalars = &'static [Scalar];
const UNSIGNED: Scalars = &[U8, U16, U32, U64];
const SIGNED: Scalars = &[I8, I16, I32, I64];
const INTEGER: Scalars = &[U8, I8, U16, I16, U32, I32, U64, I64];
const WORD: Scalars = &[U32, I32];
const FLOAT: Scalars = &[F16, F32];
const ANY: Scalars = &[Bool, U8, I8, U16, I16, U32, I32, U64, I64, F16, F32];

type Signature = (&'static [Slot], Slot);
const COUNT: Slot = Exactly(Type::U32);
const UNARY: Signature = (&[Same], Same);
const BINARY: Signature = (&[Same, Same], Same);
const TERNARY: Signature = (&[Same, Same, Same], Same);
const COMPARE: Signature = (&[Same, Same], Each(Bool));
const SHIFT: Signature = (&[Same, Each(U32)], Same);
const EXTRACT: Signature = (&[Same, COUNT, COUNT], Same);

/// A kernel from what it does to one component of one lane.
macro_rules! each {
    (|$t:pat_param, $($arg:pat_param),+| $value:expr) => {
        |$t, args, out| each!(@zip args, out, [$($arg),+], $value)
    };
    (@zip $args:ident, $out:ident, [$a:pat], $value:expr) => {
        for (out, &$a) in $out.iter_mut().zip($args[0]) {
            *out = ($value) as u64;
        }
    };
    (@zip $args:ident, $out:ident, [$a:pat, $b:pat], $value:expr) => {
        for ((out, &$a), &$b) in $out.iter_mut().zip($args[0]).zip($args[1]) {
            *out = ($value) as u64;
        }
    };
    (@zip $args:ident, $out:ident, [$($arg:pat),+], $value:expr) => {
        for (at, out) in $out.iter_mut().enumerate() {
            let [$($arg),+] = std::array::from_fn(|operand| $args[operand][at]);
            *out = ($value) as u64;
        }
    };
}

/// The same for floats. Adding zero drops the sign of a zero, which devices need not keep.
macro_rules! floats {
    (|$($arg:ident),+| $value:expr) => {
        each!(|_, $($arg),+| {
            $(let $arg = f64::from_bits($arg);)+
            ($value + 0.0f64).to_bits()
        })
    };
}

/// Folds the components of each lane into one value.
fn across(args: &[&[u64]], out: &mut [u64], start: u64, step: impl Fn(u64, usize, usize) -> u64) {
    let lanes = out.len();
    for (lane, out) in out.iter_mut().enumerate() {
        *out = (0..args[0].len() / lanes)
            .fold(start, |sum, part| step(sum, part, part * lanes + lane));
    }
}

/// Spreads each lane's one value over the components.
fn spread(args: &[&[u64]], out: &mut [u64], part_of: impl Fn(u64, usize) -> u64) {
    for (part, out) in out.chunks_mut(args[0].len()).enumerate() {
        out.iter_mut()
            .zip(args[0])
            .for_each(|(out, &value)| *out = part_of(value, part));
    }
}

fn float(bits: u64) -> f64 {
    f64::from_bits(bits)
}

fn count(t: Scalar, shift: u64) -> u64 {
    shift & u64::from(t.bits() - 1)
}

/// A bit field's offset and size, cut to fit a word.
fn field(offset: u64, size: u64) -> (u64, u64) {
    (offset.min(32), size.min(32 - offset.min(32)))
}

fn extract(value: u64, offset: u64, size: u64, signed: bool) -> u64 {
    let (offset, size) = field(offset, size);
    let bits = (value >> offset) & ((1 << size) - 1);
    let sign = if signed { (1 << size) >> 1 } else { 0 };
    (bits ^ sign).wrapping_sub(sign)
}

fn insert(base: u64, value: u64, offset: u64, size: u64) -> u64 {
    let (offset, size) = field(offset, size);
    let mask = ((1 << size) - 1) << offset;
    (base & !mask) | ((value << offset) & mask)
}

fn top_bit(value: u64) -> u64 {
    value.checked_ilog2().map_or(u64::MAX, u64::from)
}

const fn row(
    scalars: Scalars,
    (operands, result): Signature,
    spirv: Spirv,
    meaning: Kernel,
) -> Row {
    Row {
        scalars,
        widths: 1..=4,
        operands,
        result,
        meaning,
        hazard: None,
        spirv,
        glsl: "",
        glsl_vector: None,
        glsl_helper: None,
        wgsl: None,
        subgroup: None,
    }
}

impl Row {
    /// One spelling for both languages.
    const fn both(self, text: &'static str) -> Self {
        self.spelt(text, text)
    }

    const fn spelt(self, glsl: &'static str, wgsl: &'static str) -> Self {
        Self {
            glsl,
            wgsl: Some(wgsl),
            ..self
        }
    }

    const fn glsl_only(self, glsl: &'static str) -> Self {
        Self { glsl, ..self }
    }

    const fn vectors(self, glsl: &'static str) -> Self {
        Self {
            glsl_vector: Some(glsl),
            ..self
        }
    }

    const fn helper(self, glsl: &'static str) -> Self {
        Self {
            glsl_helper: Some(glsl),
            ..self
        }
    }

    const fn widths(self, least: u8, most: u8) -> Self {
        Self {
            widths: least..=most,
            ..self
        }
    }

    const fn hazard(self, undefined: Kernel, guard: fn(Op, &[Expr]) -> Expr) -> Self {
        Self {
            hazard: Some(Hazard { undefined, guard }),
            ..self
        }
    }

    const fn subgroup(self, spirv: Spv, glsl: &'static str, identity: fn(Scalar) -> u64) -> Self {
        Self {
            subgroup: Some(SubgroupForm {
                spirv,
                glsl,
                identity,
            }),
            ..self
        }
    }
}

const BAD_REMAINDER: Kernel = each!(|t, a, b| b == 0 || (a | b) & t.sign_bit() != 0);
const BAD_SHIFT: Kernel = each!(|t, _, b| b >= u64::from(t.bits()));
const BAD_FIELD: Kernel = each!(|_, _, offset, size| offset + size > 32);

macro_rules! table {
    ($($name:ident = $row:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Op { $($name),* }

        impl Op {
            pub const ALL: &[Self] = &[$(Self::$name),*];

            pub fn row(self) -> &'static Row {
                // A kernel's value is cast whatever its type, and some are `u64` already.
                #[allow(clippy::unnecessary_cast)]
                static ROWS: &[Row] = &[$($row),*];
                &ROWS[self as usize]
            }
        }
    };
}

table! {
    IAdd = row(INTEGER, BINARY, Core(Spv::IAdd), each!(|_, a, b| a.wrapping_add(b)))
        .both("{0} + {1}").subgroup(Spv::GroupNonUniformIAdd, "Add", |_| 0);
    ISub = row(INTEGER, BINARY, Core(Spv::ISub), each!(|_, a, b| a.wrapping_sub(b))).both("{0} - {1}");
    IMul = row(INTEGER, BINARY, Core(Spv::IMul), each!(|_, a, b| a.wrapping_mul(b)))
        .both("{0} * {1}").subgroup(Spv::GroupNonUniformIMul, "Mul", |_| 1);
    UDiv = row(UNSIGNED, BINARY, Core(Spv::UDiv), each!(|_, a, b| a / b.max(1)))
        .both("{0} / {1}").hazard(each!(|_, _, b| b == 0), guards::divide);
    URem = row(UNSIGNED, BINARY, Core(Spv::UMod), each!(|_, a, b| a % b.max(1)))
        .both("{0} % {1}").hazard(each!(|_, _, b| b == 0), guards::divide);
    SDiv = row(SIGNED, BINARY, Core(Spv::SDiv),
        each!(|t, a, b| t.sign_extend(a).checked_div(t.sign_extend(b)).unwrap_or(a as i64)))
        .both("{0} / {1}")
        .hazard(each!(|t, a, b| b == 0 || (a == t.sign_bit() && b == t.mask())), guards::divide);
    SRem = row(SIGNED, BINARY, Core(Spv::SRem),
        each!(|t, a, b| t.sign_extend(a).checked_rem(t.sign_extend(b)).unwrap_or(0)))
        .both("{0} % {1}")
        .hazard(BAD_REMAINDER, guards::signed_remainder);
    SMod = row(SIGNED, BINARY, Core(Spv::SMod),
        each!(|t, a, b| t.sign_extend(a).checked_rem(t.sign_extend(b)).unwrap_or(0)))
        .glsl_only("{0} % {1}").hazard(BAD_REMAINDER, guards::signed_remainder);
    SNegate = row(SIGNED, UNARY, Core(Spv::SNegate), each!(|_, a| a.wrapping_neg())).both("-{0}");
    SAbs = row(SIGNED, UNARY, Extended(Ext::SAbs), each!(|t, a| t.sign_extend(a).unsigned_abs()))
        .both("abs({0})");
    SSign = row(SIGNED, UNARY, Extended(Ext::SSign), each!(|t, a| t.sign_extend(a).signum()))
        .both("sign({0})");
    UMin = row(UNSIGNED, BINARY, Extended(Ext::UMin), each!(|_, a, b| a.min(b)))
        .both("min({0}, {1})").subgroup(Spv::GroupNonUniformUMin, "Min", Scalar::mask);
    UMax = row(UNSIGNED, BINARY, Extended(Ext::UMax), each!(|_, a, b| a.max(b)))
        .both("max({0}, {1})").subgroup(Spv::GroupNonUniformUMax, "Max", |_| 0);
    SMin = row(SIGNED, BINARY, Extended(Ext::SMin), each!(|t, a, b| t.sign_extend(a).min(t.sign_extend(b))))
        .both("min({0}, {1})").subgroup(Spv::GroupNonUniformSMin, "Min", |t| t.sign_bit() - 1);
    SMax = row(SIGNED, BINARY, Extended(Ext::SMax), each!(|t, a, b| t.sign_extend(a).max(t.sign_extend(b))))
        .both("max({0}, {1})").subgroup(Spv::GroupNonUniformSMax, "Max", Scalar::sign_bit);
    UClamp = row(UNSIGNED, TERNARY, Extended(Ext::UClamp), each!(|_, a, low, high| a.max(low).min(high)))
        .both("clamp({0}, {1}, {2})").hazard(each!(|_, _, low, high| low > high), guards::clamp);
    SClamp = row(SIGNED, TERNARY, Extended(Ext::SClamp),
        each!(|t, a, low, high| t.sign_extend(a).max(t.sign_extend(low)).min(t.sign_extend(high))))
        .both("clamp({0}, {1}, {2})")
        .hazard(each!(|t, _, low, high| t.sign_extend(low) > t.sign_extend(high)), guards::clamp);
    UMulHigh = row(&[U32], BINARY, Second(Spv::UMulExtended), each!(|_, a, b| (a * b) >> 32))
        .glsl_only("mul_high({0}, {1})")
        .helper("{T} mul_high({T} a, {T} b) { {T} high, low; umulExtended(a, b, high, low); return high; }");
    SMulHigh = row(&[I32], BINARY, Second(Spv::SMulExtended),
        each!(|t, a, b| (t.sign_extend(a) * t.sign_extend(b)) >> 32))
        .glsl_only("mul_high({0}, {1})")
        .helper("{T} mul_high({T} a, {T} b) { {T} high, low; imulExtended(a, b, high, low); return high; }");
    Carry = row(&[U32], BINARY, Second(Spv::IAddCarry), each!(|_, a, b| (a + b) >> 32))
        .glsl_only("carry({0}, {1})")
        .helper("{T} carry({T} a, {T} b) { {T} bit; uaddCarry(a, b, bit); return bit; }");
    Borrow = row(&[U32], BINARY, Second(Spv::ISubBorrow), each!(|_, a, b| a < b))
        .glsl_only("borrow({0}, {1})")
        .helper("{T} borrow({T} a, {T} b) { {T} bit; usubBorrow(a, b, bit); return bit; }");

    BitAnd = row(INTEGER, BINARY, Core(Spv::BitwiseAnd), each!(|_, a, b| a & b))
        .both("{0} & {1}").subgroup(Spv::GroupNonUniformBitwiseAnd, "And", Scalar::mask);
    BitOr = row(INTEGER, BINARY, Core(Spv::BitwiseOr), each!(|_, a, b| a | b))
        .both("{0} | {1}").subgroup(Spv::GroupNonUniformBitwiseOr, "Or", |_| 0);
    BitXor = row(INTEGER, BINARY, Core(Spv::BitwiseXor), each!(|_, a, b| a ^ b))
        .both("{0} ^ {1}").subgroup(Spv::GroupNonUniformBitwiseXor, "Xor", |_| 0);
    BitNot = row(INTEGER, UNARY, Core(Spv::Not), each!(|_, a| !a)).both("~{0}");
    ShiftLeft = row(INTEGER, SHIFT, Core(Spv::ShiftLeftLogical), each!(|t, a, b| a << count(t, b)))
        .both("{0} << {1}").hazard(BAD_SHIFT, guards::shift);
    UShiftRight = row(UNSIGNED, SHIFT, Core(Spv::ShiftRightLogical), each!(|t, a, b| a >> count(t, b)))
        .both("{0} >> {1}").hazard(BAD_SHIFT, guards::shift);
    SShiftRight = row(SIGNED, SHIFT, Core(Spv::ShiftRightArithmetic),
        each!(|t, a, b| t.sign_extend(a) >> count(t, b)))
        .both("{0} >> {1}").hazard(BAD_SHIFT, guards::shift);
    BitCount = row(WORD, UNARY, Core(Spv::BitCount), each!(|_, a| a.count_ones()))
        .spelt("{T}(bitCount({0}))", "countOneBits({0})");
    BitReverse = row(WORD, UNARY, Core(Spv::BitReverse), each!(|_, a| (a as u32).reverse_bits()))
        .spelt("bitfieldReverse({0})", "reverseBits({0})");
    FindLsb = row(WORD, UNARY, Extended(Ext::FindILsb), each!(|_, a| top_bit(a & a.wrapping_neg())))
        .spelt("{T}(findLSB({0}))", "firstTrailingBit({0})");
    UFindMsb = row(&[U32], UNARY, Extended(Ext::FindUMsb), each!(|_, a| top_bit(a)))
        .spelt("{T}(findMSB({0}))", "firstLeadingBit({0})");
    SFindMsb = row(&[I32], UNARY, Extended(Ext::FindSMsb),
        each!(|t, a| top_bit(if t.sign_extend(a) < 0 { a ^ t.mask() } else { a })))
        .spelt("findMSB({0})", "firstLeadingBit({0})");
    UExtract = row(&[U32], EXTRACT, Core(Spv::BitFieldUExtract), each!(|_, a, at, size| extract(a, at, size, false)))
        .spelt("bitfieldExtract({0}, int({1}), int({2}))", "extractBits({0}, {1}, {2})")
        .hazard(BAD_FIELD, guards::bit_field);
    SExtract = row(&[I32], EXTRACT, Core(Spv::BitFieldSExtract), each!(|_, a, at, size| extract(a, at, size, true)))
        .spelt("bitfieldExtract({0}, int({1}), int({2}))", "extractBits({0}, {1}, {2})")
        .hazard(BAD_FIELD, guards::bit_field);
    Insert = row(WORD, (&[Same, Same, COUNT, COUNT], Same), Core(Spv::BitFieldInsert),
        each!(|_, a, b, at, size| insert(a, b, at, size)))
        .spelt("bitfieldInsert({0}, {1}, int({2}), int({3}))", "insertBits({0}, {1}, {2}, {3})")
        .hazard(each!(|_, _, _, offset, size| offset + size > 32), guards::bit_field);

    IEqual = row(INTEGER, COMPARE, Core(Spv::IEqual), each!(|_, a, b| a == b))
        .both("{0} == {1}").vectors("equal({0}, {1})");
    INotEqual = row(INTEGER, COMPARE, Core(Spv::INotEqual), each!(|_, a, b| a != b))
        .both("{0} != {1}").vectors("notEqual({0}, {1})");
    ULess = row(UNSIGNED, COMPARE, Core(Spv::ULessThan), each!(|_, a, b| a < b))
        .both("{0} < {1}").vectors("lessThan({0}, {1})");
    ULessEqual = row(UNSIGNED, COMPARE, Core(Spv::ULessThanEqual), each!(|_, a, b| a <= b))
        .both("{0} <= {1}").vectors("lessThanEqual({0}, {1})");
    UGreater = row(UNSIGNED, COMPARE, Core(Spv::UGreaterThan), each!(|_, a, b| a > b))
        .both("{0} > {1}").vectors("greaterThan({0}, {1})");
    UGreaterEqual = row(UNSIGNED, COMPARE, Core(Spv::UGreaterThanEqual), each!(|_, a, b| a >= b))
        .both("{0} >= {1}").vectors("greaterThanEqual({0}, {1})");
    SLess = row(SIGNED, COMPARE, Core(Spv::SLessThan), each!(|t, a, b| t.sign_extend(a) < t.sign_extend(b)))
        .both("{0} < {1}").vectors("lessThan({0}, {1})");
    SLessEqual = row(SIGNED, COMPARE, Core(Spv::SLessThanEqual), each!(|t, a, b| t.sign_extend(a) <= t.sign_extend(b)))
        .both("{0} <= {1}").vectors("lessThanEqual({0}, {1})");
    SGreater = row(SIGNED, COMPARE, Core(Spv::SGreaterThan), each!(|t, a, b| t.sign_extend(a) > t.sign_extend(b)))
        .both("{0} > {1}").vectors("greaterThan({0}, {1})");
    SGreaterEqual = row(SIGNED, COMPARE, Core(Spv::SGreaterThanEqual),
        each!(|t, a, b| t.sign_extend(a) >= t.sign_extend(b)))
        .both("{0} >= {1}").vectors("greaterThanEqual({0}, {1})");

    And = row(&[Bool], BINARY, Core(Spv::LogicalAnd), each!(|_, a, b| a & b))
        .spelt("{0} && {1}", "{0} & {1}").vectors("mix({T}(false), {1}, {0})");
    Or = row(&[Bool], BINARY, Core(Spv::LogicalOr), each!(|_, a, b| a | b))
        .spelt("{0} || {1}", "{0} | {1}").vectors("mix({1}, {T}(true), {0})");
    Not = row(&[Bool], UNARY, Core(Spv::LogicalNot), each!(|_, a| !a)).both("!{0}").vectors("not({0})");
    BoolEqual = row(&[Bool], BINARY, Core(Spv::LogicalEqual), each!(|_, a, b| a == b))
        .both("{0} == {1}").vectors("equal({0}, {1})");
    BoolNotEqual = row(&[Bool], BINARY, Core(Spv::LogicalNotEqual), each!(|_, a, b| a != b))
        .both("{0} != {1}").vectors("notEqual({0}, {1})");
    Any = row(&[Bool], (&[Same], Component), Core(Spv::Any),
        |_, args, out| across(args, out, 0, |any, _, at| any | args[0][at]))
        .both("any({0})").widths(2, 4);
    All = row(&[Bool], (&[Same], Component), Core(Spv::All),
        |_, args, out| across(args, out, 1, |all, _, at| all & args[0][at]))
        .both("all({0})").widths(2, 4);
    Select = row(ANY, (&[Same, Same, Each(Bool)], Same), Core(Spv::Select),
        each!(|_, yes, no, condition| if condition != 0 { yes } else { no }))
        .spelt("{2} ? {0} : {1}", "select({1}, {0}, {2})").vectors("mix({1}, {0}, {2})");

    FAdd = row(FLOAT, BINARY, Core(Spv::FAdd), floats!(|a, b| a + b))
        .both("{0} + {1}").subgroup(Spv::GroupNonUniformFAdd, "Add", |_| 0);
    FSub = row(FLOAT, BINARY, Core(Spv::FSub), floats!(|a, b| a - b)).both("{0} - {1}");
    FMul = row(FLOAT, BINARY, Core(Spv::FMul), floats!(|a, b| a * b)).both("{0} * {1}");
    Fma = row(FLOAT, TERNARY, Extended(Ext::Fma), |t, args, out| {
        // The product may be rounded on its own, so it has to be exact too.
        let product = |a: f64, b: f64| if t.holds_exactly(a * b) { a * b } else { f64::NAN };
        each!(@zip args, out, [a, b, c], (product(float(a), float(b)) + float(c) + 0.0).to_bits())
    })
        .both("fma({0}, {1}, {2})");
    Ldexp = row(FLOAT, (&[Same, Each(I32)], Same), Extended(Ext::Ldexp),
        // Far from zero, devices may flush or overflow even where the result would fit.
        each!(|_, a, power| if (power as i32).unsigned_abs() > 8 { f64::NAN } else { float(a) * 2f64.powi(power as i32) }.to_bits()))
        .both("ldexp({0}, {1})");
    FNegate = row(FLOAT, UNARY, Core(Spv::FNegate), floats!(|a| -a)).both("-{0}");
    FAbs = row(FLOAT, UNARY, Extended(Ext::FAbs), floats!(|a| a.abs())).both("abs({0})");
    FSign = row(FLOAT, UNARY, Extended(Ext::FSign), floats!(|a| if a == 0.0 { a } else { a.signum() }))
        .both("sign({0})");
    Floor = row(FLOAT, UNARY, Extended(Ext::Floor), floats!(|a| a.floor())).both("floor({0})");
    Ceil = row(FLOAT, UNARY, Extended(Ext::Ceil), floats!(|a| a.ceil())).both("ceil({0})");
    Trunc = row(FLOAT, UNARY, Extended(Ext::Trunc), floats!(|a| a.trunc())).both("trunc({0})");
    RoundEven = row(FLOAT, UNARY, Extended(Ext::RoundEven), floats!(|a| a.round_ties_even()))
        .spelt("roundEven({0})", "round({0})");
    Fract = row(FLOAT, UNARY, Extended(Ext::Fract), floats!(|a| a - a.floor())).both("fract({0})");
    FMin = row(FLOAT, BINARY, Extended(Ext::FMin), floats!(|a, b| a.min(b)))
        .both("min({0}, {1})").subgroup(Spv::GroupNonUniformFMin, "Min", |_| 1024f64.to_bits());
    FMax = row(FLOAT, BINARY, Extended(Ext::FMax), floats!(|a, b| a.max(b)))
        .both("max({0}, {1})").subgroup(Spv::GroupNonUniformFMax, "Max", |_| 0);
    FClamp = row(FLOAT, TERNARY, Extended(Ext::FClamp), floats!(|a, low, high| a.max(low).min(high)))
        .both("clamp({0}, {1}, {2})").hazard(each!(|_, _, low, high| float(low) > float(high)), guards::clamp);
    Step = row(FLOAT, BINARY, Extended(Ext::Step), floats!(|edge, a| f64::from(a >= edge))).both("step({0}, {1})");
    FEqual = row(FLOAT, COMPARE, Core(Spv::FOrdEqual), each!(|_, a, b| float(a) == float(b)))
        .both("{0} == {1}").vectors("equal({0}, {1})");
    FNotEqual = row(FLOAT, COMPARE, Core(Spv::FUnordNotEqual), each!(|_, a, b| float(a) != float(b)))
        .both("{0} != {1}").vectors("notEqual({0}, {1})");
    FLess = row(FLOAT, COMPARE, Core(Spv::FOrdLessThan), each!(|_, a, b| float(a) < float(b)))
        .both("{0} < {1}").vectors("lessThan({0}, {1})");
    FLessEqual = row(FLOAT, COMPARE, Core(Spv::FOrdLessThanEqual), each!(|_, a, b| float(a) <= float(b)))
        .both("{0} <= {1}").vectors("lessThanEqual({0}, {1})");
    FGreater = row(FLOAT, COMPARE, Core(Spv::FOrdGreaterThan), each!(|_, a, b| float(a) > float(b)))
        .both("{0} > {1}").vectors("greaterThan({0}, {1})");
    FGreaterEqual = row(FLOAT, COMPARE, Core(Spv::FOrdGreaterThanEqual), each!(|_, a, b| float(a) >= float(b)))
        .both("{0} >= {1}").vectors("greaterThanEqual({0}, {1})");

    FloatBits = row(&[F32], (&[Same], Each(U32)), Core(Spv::Bitcast), each!(|t, a| t.to_device(a)))
        .spelt("floatBitsToUint({0})", "bitcast<{R}>({0})");
    BitsFloat = row(&[U32], (&[Same], Each(F32)), Core(Spv::Bitcast), each!(|_, a| F32.of_device(a)))
        .spelt("uintBitsToFloat({0})", "bitcast<{R}>({0})");
    PackHalves = row(&[F32], (&[Same], COUNT), Extended(Ext::PackHalf2x16),
        |_, args, out| across(args, out, 0, |word, part, at| word | F16.to_device(args[0][at]) << (16 * part)))
        .spelt("packHalf2x16({0})", "pack2x16float({0})").widths(2, 2);
    UnpackHalves = row(&[U32], (&[Same], Exactly(F32.vector(2))), Extended(Ext::UnpackHalf2x16),
        |_, args, out| spread(args, out, |word, part| F16.of_device(word >> (16 * part))))
        .spelt("unpackHalf2x16({0})", "unpack2x16float({0})").widths(1, 1);
    PackWords = row(&[U32], (&[Same], Exactly(U64.vector(1))), Core(Spv::Bitcast),
        |_, args, out| across(args, out, 0, |long, part, at| long | args[0][at] << (32 * part)))
        .glsl_only("pack64({0})").widths(2, 2);
    UnpackWords = row(&[U64], (&[Same], Exactly(U32.vector(2))), Core(Spv::Bitcast),
        |_, args, out| spread(args, out, |long, part| long >> (32 * part)))
        .glsl_only("unpack32({0})").widths(1, 1);
}

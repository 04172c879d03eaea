//! Float expressions that stay exact however a compiler orders, distributes or fuses them.

use ir::{Block, Expr, ExprKind, Op, Scalar, Type};

use crate::builder::{Builder, Level, Role};

/// What an expression could reach if all its terms had one sign.
#[derive(Clone, Copy, PartialEq)]
pub struct Bound {
    magnitude: f64,
    fraction_bits: i32,
}

impl Bound {
    fn whole(magnitude: f64) -> Self {
        Self {
            magnitude,
            fraction_bits: 0,
        }
    }

    fn sum(self, other: Self) -> Self {
        Self {
            magnitude: self.magnitude + other.magnitude,
            fraction_bits: self.fraction_bits.max(other.fraction_bits),
        }
    }

    fn product(self, other: Self) -> Self {
        Self {
            magnitude: self.magnitude * other.magnitude,
            fraction_bits: self.fraction_bits + other.fraction_bits,
        }
    }

    fn scale(self) -> f64 {
        f64::from(1 << self.fraction_bits)
    }

    /// One bit is left spare, for the one that is added before a float's bits are looked at.
    fn fits(self, scalar: Scalar) -> bool {
        let limit = if scalar == Scalar::F16 {
            1024.0
        } else {
            4_194_304.0
        };
        self.fraction_bits <= 6 && self.magnitude * self.scale() <= limit
    }

    /// An integer that loses nothing of the value.
    pub fn to_integer(self, value: Expr) -> Expr {
        let scale = Expr::literal(value.ty, self.scale().to_bits());
        if self.fraction_bits == 0 {
            value
        } else {
            value.with(Op::FMul, scale)
        }
        .convert(Scalar::I32)
    }
}

impl Builder {
    /// An integer or boolean that shows the result of an operation on floats, or to them.
    pub fn float_operation(&mut self, op: Op, first: Type, level: Level, depth: u32) -> Expr {
        match op.row().result.resolve(first) {
            result if result.scalar.is_float() => {
                let (value, bound) = self.float_node(op, result, level, depth);
                match self.rng.below(8) {
                    0 => value.convert(Scalar::I32),
                    1 => value.apply(Op::FAbs).convert(Scalar::U32),
                    _ => bound.to_integer(value),
                }
            }
            result if result.scalar == Scalar::Bool => {
                // Small operands, so that they are sometimes equal.
                let [a, b] = [(); 2].map(|()| self.small_float(first, level, 3).0);
                a.with(op, b)
            }
            _ => {
                let (value, _) = if op == Op::PackHalves {
                    self.small_float(first, level, 63)
                } else {
                    self.float(first, level, depth)
                };
                value
                    .apply(Op::FAbs)
                    .with(Op::FAdd, Expr::number(first, 1))
                    .apply(op)
            }
        }
    }

    pub fn declare_float(&mut self, level: Level, out: &mut Block) -> Option<()> {
        let ty = self
            .rng
            .pick_from(self.taste.floats.iter())?
            .vector(self.width());
        let (value, bound) = self.float(ty, level, self.taste.expr_depth);
        self.declare(value, level, Role::Float(bound), out);
        Some(())
    }

    /// A whole number from zero to `mask`.
    pub fn whole_float(&mut self, ty: Type, level: Level, mask: u64) -> Expr {
        let words = ty.of(Scalar::U32);
        self.source(words, level)
            .with(Op::BitAnd, Expr::literal(words, mask))
            .convert(ty.scalar)
    }

    /// A whole number of either sign, or none.
    fn small_float(&mut self, ty: Type, level: Level, mask: u64) -> (Expr, Bound) {
        let signed = ty.of(Scalar::I32);
        let value = if self.rng.percent(35) {
            self.whole_float(ty, level, mask)
        } else {
            let bits = self
                .source(signed, level)
                .with(Op::BitAnd, Expr::literal(signed, mask));
            bits.with(Op::ISub, Expr::literal(signed, mask / 2))
                .convert(ty.scalar)
        };
        (value, Bound::whole(mask as f64))
    }

    fn float(&mut self, ty: Type, level: Level, depth: u32) -> (Expr, Bound) {
        let makes_floats = |op: &Op| op.row().accepts(ty) && op.row().result.resolve(ty) == ty;
        if let Some(op) = self
            .rng
            .pick_from(self.taste.ops.iter().copied().filter(makes_floats))
            .filter(|_| depth > 0)
        {
            return self.float_node(op, ty, level, depth - 1);
        }
        let variables = self
            .scope
            .iter()
            .enumerate()
            .filter_map(|(at, local)| match local.role {
                Role::Float(bound) if local.level <= level && bound.fits(ty.scalar) => {
                    Some((at, bound))
                }
                _ => None,
            });
        match (self.rng.pick_from(variables), self.rng.below(10)) {
            (Some((at, bound)), 0..5) => (self.program.load(self.scope[at].var).coerce(ty), bound),
            (_, 5) => {
                let quarters = f64::from(self.rng.below(33)) - 16.0;
                (
                    Expr::literal(ty, (quarters / 4.0).to_bits()),
                    Bound {
                        magnitude: 4.0,
                        fraction_bits: 2,
                    },
                )
            }
            (_, 7) if ty.scalar == Scalar::F32 || self.taste.integers.contains(&Scalar::U8) => {
                // An integer's top bits, where signed and unsigned conversions differ, scaled back down.
                let from = ty.of(if ty.scalar == Scalar::F32 {
                    Scalar::U32
                } else {
                    Scalar::U8
                });
                let low_bits = from.scalar.bits() - 3;
                let top = self
                    .source(from, level)
                    .with(Op::BitAnd, Expr::literal(from, 7 << low_bits));
                let scale = Expr::literal(ty, (1.0 / f64::from(1 << low_bits)).to_bits());
                (
                    top.convert(ty.scalar).with(Op::FMul, scale),
                    Bound::whole(7.0),
                )
            }
            (_, 6 | 8) => {
                let other = ty.of(self.rng.pick(&self.taste.floats));
                let (value, bound) = self.small_float(other, level, 15);
                (value.convert(ty.scalar), bound)
            }
            _ => {
                let mask = self.rng.pick(&[3, 7, 15]);
                self.small_float(ty, level, mask)
            }
        }
    }

    /// An operation with a float result, or its first operand where the result might not be exact.
    fn float_node(&mut self, op: Op, ty: Type, level: Level, depth: u32) -> (Expr, Bound) {
        // Bit patterns of the whole numbers from 128 to 255.
        let pattern = match op {
            Op::BitsFloat => Some((ty.of(Scalar::U32), 0x007f_0000, 0x4300_0000)),
            Op::UnpackHalves => Some((Type::U32, 0x03f8_03f8, 0x5800_5800)),
            _ => None,
        };
        if let Some((words, free, fixed)) = pattern {
            let bits = self
                .source(words, level)
                .with(Op::BitAnd, Expr::literal(words, free));
            return (
                bits.with(Op::BitOr, Expr::literal(words, fixed)).apply(op),
                Bound::whole(255.0),
            );
        }

        let floats = op
            .row()
            .operands
            .iter()
            .filter(|slot| slot.resolve(ty) == ty)
            .count();
        let (mut args, mut bounds): (Vec<_>, Vec<_>) =
            (0..floats).map(|_| self.float(ty, level, depth)).unzip();
        let quarter = Bound {
            magnitude: 1.0,
            fraction_bits: 2,
        };
        let rounds = matches!(
            op,
            Op::Floor | Op::Ceil | Op::Trunc | Op::RoundEven | Op::Fract
        );
        if rounds && bounds[0].product(quarter).fits(ty.scalar) {
            args[0] = args[0]
                .clone()
                .with(Op::FMul, Expr::literal(ty, 0.25f64.to_bits()));
            bounds[0] = bounds[0].product(quarter);
        }
        let bound = match op {
            Op::FMul => bounds[0].product(bounds[1]),
            Op::Ldexp => bounds[0].product(Bound {
                magnitude: 4.0,
                fraction_bits: 1,
            }),
            Op::Fma => bounds[0].product(bounds[1]).sum(bounds[2]),
            _ => bounds
                .iter()
                .fold(Bound::whole(1.0), |sum, bound| sum.sum(*bound)),
        };
        if !bound.fits(ty.scalar) {
            return (args.swap_remove(0), bounds[0]);
        }
        if op == Op::Ldexp {
            let powers = ty.of(Scalar::I32);
            let power = self
                .source(powers, level)
                .with(Op::BitAnd, Expr::literal(powers, 3));
            args.push(power.with(Op::ISub, Expr::literal(powers, 1)));
        }
        if op == Op::Select {
            args.push(self.expr(ty.of(Scalar::Bool), level, 1));
        }
        let mut value = Expr::op(op, args);
        if op.row().hazard.is_some() {
            value.kind = ExprKind::Guarded(op);
        }
        (value, bound)
    }
}

//! Integer and boolean expressions, from the operation table.

use ir::ops::Slot;
use ir::{Builtin, Expr, ExprKind, Op, Place, Root, Scalar, Shape, Type};

use crate::builder::{Builder, Level, Local, Role};

impl Builder {
    pub fn width(&mut self) -> u8 {
        if self.rng.percent(self.taste.vectors) {
            self.rng.range(2, 4) as u8
        } else {
            1
        }
    }

    pub fn integer_type(&mut self) -> Type {
        self.rng.pick(&self.taste.integers).vector(self.width())
    }

    pub fn value(&mut self, ty: Type, level: Level) -> Expr {
        let depth = self
            .rng
            .range(self.taste.expr_depth.min(1), self.taste.expr_depth);
        self.expr(ty, level, depth)
    }

    /// A word that depends on the inputs, with low bits worth looking at.
    pub fn word(&mut self, level: Level) -> Expr {
        let word = self.source(Type::U32, level);
        // A variable may hold a constant, and then one way of a branch would never be taken.
        if !word.any(&|part| matches!(part.kind, ExprKind::Load(Root::Var(_))))
            || self.rng.percent(25)
        {
            return word;
        }
        word.with(
            self.rng.pick(&[Op::IAdd, Op::BitXor]),
            self.input_word(level),
        )
    }

    /// An index under `length`.
    pub fn index(&mut self, length: u32, level: Level) -> Expr {
        match self.rng.below(8) {
            _ if length == 1 => 0.into(),
            0 | 1 => self.rng.below(length).into(),
            2 => self.word(level).with(Op::UMin, length - 1),
            _ if length.is_power_of_two() => self.word(level).with(Op::BitAnd, length - 1),
            _ => self.word(level).with(Op::URem, length),
        }
    }

    /// A condition that goes both ways.
    pub fn condition(&mut self, level: Level) -> Expr {
        match self.rng.below(10) {
            0..4 => self.bit_test(level),
            5 | 6 => {
                let limit = self.rng.range(1, 3);
                self.word(level).with(Op::BitAnd, 3).with(Op::ULess, limit)
            }
            4 if level == Level::Varying => {
                let limit = self.rng.below(self.program.launch.invocations()) + 1;
                Expr::from(Builtin::LocalIndex)
                    .with(self.rng.pick(&[Op::ULess, Op::UGreaterEqual]), limit)
            }
            _ => self.expr(Type::BOOL, level, self.taste.expr_depth.clamp(1, 2)),
        }
    }

    fn bit_test(&mut self, level: Level) -> Expr {
        let bits = self
            .word(level)
            .with(Op::BitAnd, self.rng.pick(&[1, 1, 2, 3]));
        bits.with(self.rng.pick(&[Op::IEqual, Op::INotEqual]), 0)
    }

    /// An expression no less uniform than `level`.
    pub fn expr(&mut self, ty: Type, level: Level, depth: u32) -> Expr {
        if depth == 0 {
            return self.leaf(ty, level);
        }
        if ty.is_vector() && self.rng.percent(15) {
            let first = self.rng.range(1, u32::from(ty.width) - 1) as u8;
            let parts = [first, ty.width - first]
                .map(|width| self.expr(ty.scalar.vector(width), level, depth - 1));
            return Expr::compose(parts.into());
        }
        // An operation is drawn before its type, so that those with rare types get their turn.
        let coerces = ty.scalar != Scalar::Bool && self.rng.percent(35 + self.taste.vectors / 2);
        for _ in 0..16 {
            let op = self.rng.pick(&self.taste.ops);
            let Some(first) = self.first_operand(op, ty, coerces) else {
                continue;
            };
            let result = op.row().result.resolve(first);
            if result == ty || coerces {
                let value = self.operation(op, first, level, depth - 1);
                return self.coerce(value, ty);
            }
        }
        self.leaf(ty, level)
    }

    /// A type for the operation's first operand: the wanted one if it can be, or any that is on.
    fn first_operand(&mut self, op: Op, wanted: Type, any: bool) -> Option<Type> {
        let row = op.row();
        if row.result == Slot::Same && !any {
            return row.accepts(wanted).then_some(wanted);
        }
        let on = self
            .taste
            .integers
            .iter()
            .chain(&self.taste.floats)
            .chain(&[Scalar::Bool]);
        let scalar = self
            .rng
            .pick_from(on.copied().filter(|scalar| row.scalars.contains(scalar)))?;
        // Most values that are wanted are scalars, which would leave vectors few operations.
        let width = if any {
            wanted.width.max(self.width())
        } else {
            wanted.width
        };
        let first = scalar.vector(width.clamp(*row.widths.start(), *row.widths.end()));
        let result = row.result.resolve(first).scalar;
        (result == Scalar::Bool
            || self.taste.integers.contains(&result)
            || self.taste.floats.contains(&result))
        .then_some(first)
    }

    /// An integer or boolean value that shows what the operation gave.
    fn operation(&mut self, op: Op, first: Type, level: Level, depth: u32) -> Expr {
        let row = op.row();
        if first.scalar.is_float() || row.result.resolve(first).scalar.is_float() {
            return self.float_operation(op, first, level, depth);
        }
        let compares = row.result == Slot::Each(Scalar::Bool);
        // Wide operands are hardly ever equal, and then `<` could not be told from `<=`.
        let narrowing = (compares && self.rng.percent(60))
            .then(|| self.rng.pick(&[1, 3, 3 | first.scalar.sign_bit()]));
        let fixed = self.rng.percent(40);
        let mut args: Vec<Expr> = Vec::new();
        for (at, slot) in row.operands.iter().enumerate() {
            let ty = slot.resolve(first);
            let is_count = *slot != Slot::Same && ty.scalar == Scalar::U32;
            // Guards repeat their operands, so those stay small.
            let repeated =
                row.hazard.is_some() && (at > 0 || matches!(op, Op::SDiv | Op::SRem | Op::SMod));
            let depth = if repeated {
                0
            } else {
                self.rng.range(depth.saturating_sub(1), depth)
            };
            let mut arg = match ty {
                _ if is_count && fixed => Expr::literal(
                    ty,
                    self.rng
                        .below(first.scalar.bits() / (row.operands.len() as u32 - 1).min(2))
                        .into(),
                ),
                Type::BOOL if depth == 0 => self.bit_test(level),
                // Rewrite rules also look for one value in two places.
                _ if at > 0 && ty == first && self.rng.percent(10) => {
                    let earlier = args[0]
                        .args
                        .iter()
                        .filter(|inner| inner.ty == ty && args[0].as_op().is_some());
                    self.rng
                        .pick_from(earlier.cloned())
                        .unwrap_or_else(|| self.leaf(ty, level))
                }
                // Not all of the operands are constants, as a rule.
                _ if at == 0 && depth == 0 && self.rng.percent(90) => self.source(ty, level),
                _ => self.expr(ty, level, depth),
            };
            if let Some(mask) =
                narrowing.or((*slot == Slot::Exactly(Type::U32) && !fixed).then_some(19))
            {
                arg = match arg.as_literal() {
                    Some(value) => Expr::literal(ty, value & mask),
                    None => arg.with(Op::BitAnd, Expr::literal(ty, mask)),
                };
            }
            args.push(arg);
        }
        let mut expr = Expr::op(op, args);
        // People keep a divisor from zero more simply than the guards do. For signed remainders,
        // whose guard does without the instruction, this is also the only way to reach it.
        let divides = matches!(op, Op::UDiv | Op::URem | Op::SDiv | Op::SRem);
        if op == Op::SMod || divides && self.rng.percent(50) {
            let positive = |arg: &Expr| match first.scalar.is_signed() {
                true => arg.clone().with(
                    Op::BitAnd,
                    Expr::literal(first, first.scalar.sign_bit() - 1),
                ),
                false => arg.clone(),
            };
            let dividend = if op == Op::SDiv {
                expr.args[0].clone()
            } else {
                positive(&expr.args[0])
            };
            return dividend.with(
                op,
                positive(&expr.args[1]).with(Op::BitOr, Expr::literal(first, 1)),
            );
        }
        if row.hazard.is_some() {
            expr.kind = ExprKind::Guarded(op);
        }
        expr
    }

    /// Fits a value to a type. Components are taken at random, and a boolean is a value's low bit.
    pub fn coerce(&mut self, mut value: Expr, ty: Type) -> Expr {
        if value.ty.is_vector() && (value.ty.width != ty.width || self.rng.percent(15)) {
            let components: Vec<_> = (0..ty.width)
                .map(|_| self.rng.below(value.ty.width.into()) as u8)
                .collect();
            value = value.swizzle(&components);
        }
        if ty.scalar == Scalar::Bool && value.ty.scalar != Scalar::Bool {
            value = Expr::literal(value.ty, 1).with(Op::BitAnd, value);
        }
        value.coerce(ty)
    }

    pub fn leaf(&mut self, ty: Type, level: Level) -> Expr {
        if ty.scalar == Scalar::Bool || !self.rng.percent(self.taste.literals) {
            return self.source(ty, level);
        }
        if self.rng.percent(12) {
            return self.named_constant().coerce(ty);
        }
        self.literal(ty)
    }

    /// Often related to the one before it, since rewrite rules look for such pairs.
    pub fn literal(&mut self, ty: Type) -> Expr {
        if ty.is_vector() && self.rng.percent(50) {
            return Expr::compose(
                (0..ty.width)
                    .map(|_| self.literal(ty.component()))
                    .collect(),
            );
        }
        let last = self.last_literal;
        self.last_literal = match self.rng.below(24) {
            0 => last,
            1 => !last,
            2 => last.wrapping_add(1),
            _ => self.rng.interesting(ty.scalar.bits()),
        };
        Expr::literal(ty, self.last_literal)
    }

    /// A leaf that is no constant: a variable, memory, a builtin or an input.
    pub fn source(&mut self, ty: Type, level: Level) -> Expr {
        if let Some(value) = self
            .rng
            .percent(self.taste.reuse)
            .then(|| self.read_local(level))
            .flatten()
        {
            return self.coerce(value, ty);
        }
        if let Some(value) = (level == Level::Varying && self.rng.percent(25))
            .then(|| self.read_any_permit())
            .flatten()
        {
            return self.coerce(value, ty);
        }
        if ty.is_vector() && self.rng.percent(70) {
            return Expr::compose(
                (0..ty.width)
                    .map(|_| self.input_scalar(ty.scalar, level))
                    .collect(),
            );
        }
        self.input_scalar(ty.scalar, level).coerce(ty)
    }

    fn input_scalar(&mut self, scalar: Scalar, level: Level) -> Expr {
        let word = self.input_word(level);
        if scalar.bits() == 64 && self.rng.percent(60) {
            return Expr::compose(vec![word, self.input_word(level)])
                .apply(Op::PackWords)
                .convert(scalar);
        }
        let word = if scalar.is_signed() {
            word.convert(Scalar::I32)
        } else {
            word
        };
        self.coerce(word, scalar.into())
    }

    pub fn input_word(&mut self, level: Level) -> Expr {
        let axis = self.rng.weighted(&[(4, 0), (2, 1), (1, 2)]);
        match (level, self.rng.below(20)) {
            (Level::Visible, _) => self.visible_uniform(),
            _ if self.rng.percent(self.taste.uniform_inputs) => self.visible_uniform(),
            (Level::Hidden, _) => self.hidden_uniform(),
            (_, 0..3) => self
                .rng
                .pick(&[
                    Builtin::LocalIndex,
                    Builtin::LocalId(axis),
                    Builtin::GlobalId(axis),
                ])
                .into(),
            _ => self.data(),
        }
    }

    /// Reads a variable, by preference one that nothing has read yet.
    fn read_local(&mut self, level: Level) -> Option<Expr> {
        let fresh = !self.taste.hoard && self.rng.percent(75);
        let usable = |local: &Local| local.level <= level && !matches!(local.role, Role::Float(_));
        let among = |test: &dyn Fn(&Local) -> bool| {
            (0..self.scope.len())
                .filter(|&at| test(&self.scope[at]))
                .collect::<Vec<_>>()
        };
        let mut choices = among(&|local| usable(local) && local.unread && fresh);
        if choices.is_empty() {
            choices = among(&usable);
        }
        let at = self.rng.pick_from(choices.into_iter())?;
        // Reading part of a variable leaves the rest unread, and so does a hoarder.
        let whole = self.scope[at].shape.parts() == 0;
        self.scope[at].unread &= !whole || self.taste.hoard || self.rng.percent(25);
        let place = self.part_of(at, level);
        Some(self.program.load(place))
    }

    /// A scalar or vector within a variable.
    pub fn part_of(&mut self, at: usize, level: Level) -> Place {
        let (mut place, mut shape) = (
            Place::from(self.scope[at].var),
            self.scope[at].shape.clone(),
        );
        while shape.parts() > 0 && (shape.as_value().is_none() || self.rng.percent(35)) {
            let index = if matches!(shape, Shape::Struct(_)) || self.rng.percent(40) {
                self.rng.below(shape.parts()).into()
            } else {
                // Straight from the input, or an index into a variable could need another without end.
                let counters = self
                    .scope
                    .iter()
                    .filter(|local| local.role == Role::Fixed && local.level <= level);
                let counter = self.rng.pick_from(
                    counters
                        .filter(|local| local.shape == Shape::Value(Type::U32))
                        .map(|local| local.var),
                );
                let word = counter
                    .filter(|_| self.rng.percent(50))
                    .map(|var| self.program.load(var));
                word.unwrap_or_else(|| self.input_word(level))
                    .with(Op::URem, shape.parts())
            };
            shape = shape.part(index.as_literal().unwrap_or(0) as usize);
            place.path.push(index);
        }
        place
    }
}

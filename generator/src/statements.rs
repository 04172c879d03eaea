//! Statements on an invocation's own variables and output.

use ir::{Block, Expr, Op, Place, Scalar, Shape, Stmt, Type};

use crate::builder::{Builder, Frame, Level, Role};

impl Builder {
    /// A level for a new value or construct: uniform `chance` times in a hundred, if the flow allows.
    pub fn level(&mut self, frame: Frame, chance: u32) -> Level {
        let hidden = !self.swarm.needs.portable && self.rng.percent(50);
        let uniform = if hidden {
            Level::Hidden
        } else {
            Level::Visible
        };
        frame.flow.max(if self.rng.percent(chance) {
            uniform
        } else {
            Level::Varying
        })
    }

    pub fn declaration(&mut self, frame: Frame, out: &mut Block) -> Option<()> {
        let level = self.level(frame, 25);
        if self.rng.percent(20) && self.declare_float(level, out).is_some() {
            return Some(());
        }
        let ty = if self.rng.percent(10) {
            Scalar::Bool.vector(self.width())
        } else {
            self.integer_type()
        };
        if self.rng.percent(15) {
            // A variable that starts as zero each time round is what front ends get wrong.
            self.declare(Expr::literal(ty, 0), level, Role::Mutable, out);
            self.change(self.scope.len() - 1, out);
        } else {
            let foldable = ty.scalar.is_integer() && self.rng.percent(8);
            let value = if foldable {
                self.literal(ty)
            } else {
                self.value(ty, level)
            };
            let role = self.rng.pick(&[Role::Mutable, Role::Mutable, Role::Fixed]);
            self.declare(value, level, role, out);
        }
        Some(())
    }

    pub fn update(&mut self, frame: Frame, out: &mut Block) -> Option<()> {
        let writable = self
            .scope
            .iter()
            .enumerate()
            .filter(|(_, local)| local.role == Role::Mutable && local.level >= frame.flow);
        match self
            .rng
            .pick_from(writable.map(|(at, _)| at))
            .filter(|_| self.rng.percent(self.taste.reuse))
        {
            Some(at) => self.change(at, out),
            None => {
                let ty = self.rng.pick(&[Type::U32, Type::U32, Type::I32]);
                let word = self.value(ty, Level::Varying).convert(Scalar::U32);
                self.absorb(word, out);
            }
        }
        Some(())
    }

    /// Writes to a variable, keeping what it holds if nothing has read that.
    fn change(&mut self, at: usize, out: &mut Block) {
        let level = self.scope[at].level;
        let place = self.part_of(at, level);
        let keep = self.scope[at].unread && place.path.is_empty()
            || !self.rng.percent(self.taste.overwrites);
        let value = self.changed(&place, level, keep);
        self.scope[at].unread = true;
        out.push(Stmt::assign(place, value));
    }

    /// A new value for a place; with `keep`, one from which the old could be worked out.
    pub fn changed(&mut self, place: &Place, level: Level, keep: bool) -> Expr {
        let old = self.program.load(place.clone());
        if keep && old.ty.scalar.is_integer() && self.rng.percent(8) {
            return old.clone().with(
                self.rng.pick(&[Op::IAdd, Op::ISub]),
                Expr::literal(old.ty, 1),
            );
        }
        let value = self.value(old.ty, level);
        match old.ty.scalar {
            _ if !keep => value,
            Scalar::Bool => old.with(Op::BoolNotEqual, value),
            _ => old.with(
                self.rng.pick(&[Op::IAdd, Op::IAdd, Op::ISub, Op::BitXor]),
                value,
            ),
        }
    }

    /// Adds to a 64-bit value that is kept as two words, as code for devices without such integers does.
    pub fn add_in_halves(&mut self, place: Place, out: &mut Block) {
        let [low, high] = [0, 1].map(|half| self.program.load(place.clone()).swizzle(&[half]));
        let amount = self.source(Type::U32, Level::Varying);
        let carry = low.clone().with(Op::Carry, amount.clone());
        out.push(Stmt::assign(
            place,
            Expr::compose(vec![low.plus(amount), high.plus(carry)]),
        ));
    }

    fn shape(&mut self, depth: u32) -> Shape {
        match self.rng.below(5) {
            _ if depth == 2 => Shape::Value(self.integer_type()),
            0..3 if depth == 1 => Shape::Value(self.integer_type()),
            0 | 3 => Shape::Struct(
                (0..self.rng.range(1, 3))
                    .map(|_| self.shape(depth + 1))
                    .collect(),
            ),
            _ => Shape::Array(
                Box::new(self.shape(depth + 1)),
                self.rng.range(2, if depth == 0 { 6 } else { 3 }),
            ),
        }
    }

    /// Declares an array or struct, or copies one, and stores to it.
    pub fn aggregate(&mut self, frame: Frame, out: &mut Block) -> Option<()> {
        let existing = self
            .scope
            .iter()
            .filter(|local| local.shape.as_value().is_none());
        let from = self
            .rng
            .pick_from(existing.map(|local| local.var))
            .filter(|_| self.rng.percent(40));
        let shape = match from {
            Some(from) => self.program[from].shape.clone(),
            None => self.shape(0),
        };
        let to = self.add_local(shape, Level::Varying, Role::Mutable);
        out.push(Stmt::Copy { to, from });
        for _ in 0..self.rng.range(1, 3) {
            self.change(self.scope.len() - 1, out);
            self.spend(frame);
        }
        Some(())
    }

    pub fn output(&mut self, out: &mut Block) -> Option<()> {
        let place = self.own_output(2);
        let value = self.changed(&place, Level::Varying, true);
        out.push(Stmt::assign(place, value));
        Some(())
    }
}

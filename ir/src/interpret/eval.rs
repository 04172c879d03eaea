//! Expressions, loads and stores, for all lanes at once.

use super::memory::Use;
use super::{Machine, Observer, Run, Violation, check, coordinate};
use crate::ops::Slot;
use crate::{Builtin, Expr, ExprKind, MemoryId, Op, Place, Root, Scalar, Shape, Type, VarId};

/// Where in a variable each lane's scalars start.
enum Offsets {
    Same(usize),
    PerLane(Vec<u64>),
}

enum Operand {
    Absent,
    Var(VarId),
    /// In [`Machine::literals`].
    Literal(usize),
    Computed(Vec<u64>),
}

impl<O: Observer> Machine<'_, O> {
    /// An array of one value per component and lane, holding anything.
    pub(super) fn array(&mut self, width: u8) -> Vec<u64> {
        let mut array = self.spare.pop().unwrap_or_default();
        array.resize(self.size * usize::from(width), 0);
        array
    }

    pub(super) fn filled(&mut self, width: u8, value: u64) -> Vec<u64> {
        let mut array = self.array(0);
        array.resize(self.size * usize::from(width), value);
        array
    }

    /// Inactive lanes get values too, which nothing checks or uses.
    pub(super) fn eval(&mut self, expr: &Expr, lanes: &[u32]) -> Run<Vec<u64>> {
        let Expr { ty, kind, args } = expr;
        let values = match kind {
            ExprKind::Literal(value) => self.filled(ty.width, *value),
            ExprKind::Constant(id) => self.filled(1, self.program[*id].value.into()),
            ExprKind::Builtin(builtin) => self.builtin(*builtin)?,
            ExprKind::Load(Root::Var(var)) => self.load_var(*var, args, *ty, lanes)?,
            ExprKind::Load(Root::Memory(memory)) => self.load_memory(*memory, &args[0], lanes)?,
            ExprKind::Op(op) => self.operate(*op, expr, true, lanes)?,
            ExprKind::Guarded(op) => self.operate(*op, expr, false, lanes)?,
            ExprKind::Convert => self.convert(&args[0], ty.scalar, lanes)?,
            ExprKind::Compose => {
                let mut all = self.array(0);
                for arg in args {
                    let part = self.eval(arg, lanes)?;
                    all.extend_from_slice(&part);
                    self.spare.push(part);
                }
                all
            }
            ExprKind::Swizzle(components) => {
                let vector = self.eval(&args[0], lanes)?;
                let mut all = self.array(0);
                for &component in components {
                    all.extend_from_slice(
                        &vector[usize::from(component) * self.size..][..self.size],
                    );
                }
                self.spare.push(vector);
                all
            }
        };
        if ty.scalar.is_float() {
            let exact = |bits| ty.scalar.holds_exactly(f64::from_bits(bits));
            check(
                self.all_active(&values, lanes, exact),
                Violation::InexactFloat,
            )?;
        }
        self.observer.value(expr, &values, lanes);
        Ok(values)
    }

    pub(super) fn all_active(
        &self,
        values: &[u64],
        lanes: &[u32],
        test: impl Fn(u64) -> bool,
    ) -> bool {
        values
            .chunks(self.size)
            .all(|part| lanes.iter().all(|&lane| test(part[lane as usize])))
    }

    fn builtin(&mut self, builtin: Builtin) -> Run<Vec<u64>> {
        let launch = self.program.launch;
        let group = |axis: u8| coordinate(self.workgroup, launch.workgroups, axis.into());
        let base = u64::from(match builtin {
            Builtin::LocalIndex | Builtin::LocalId(_) => 0,
            Builtin::GlobalId(axis) => group(axis) * launch.size[usize::from(axis)],
            Builtin::WorkgroupId(axis) => group(axis),
            Builtin::NumWorkgroups(axis) => launch.workgroups[usize::from(axis)],
            Builtin::Invocations => launch.invocations(),
            Builtin::WorkgroupIndex => self.workgroup,
            Builtin::GlobalIndex => self.workgroup * launch.invocations(),
            Builtin::SubgroupId | Builtin::SubgroupLane | Builtin::SubgroupSize => {
                return Err(Violation::OrderDependent);
            }
        });
        let mut values = self.array(1);
        match builtin {
            Builtin::LocalIndex | Builtin::GlobalIndex => {
                values
                    .iter_mut()
                    .zip(base..)
                    .for_each(|(value, index)| *value = index);
            }
            Builtin::LocalId(axis) | Builtin::GlobalId(axis) => {
                let ids = &self.local_ids[usize::from(axis)];
                values
                    .iter_mut()
                    .zip(ids)
                    .for_each(|(value, id)| *value = base + id);
            }
            _ => values.fill(base),
        }
        Ok(values)
    }

    /// Finds an operand that is at hand already, which half of all are, and works out any other.
    #[inline(always)]
    fn operand(&mut self, expr: &Expr, lanes: &[u32]) -> Run<Operand> {
        match expr.kind {
            _ if O::WATCHES_VALUES || self.size == 1 => {}
            ExprKind::Load(Root::Var(var)) if expr.args.is_empty() => return Ok(Operand::Var(var)),
            ExprKind::Literal(value) if !expr.ty.is_vector() => {
                let slot = (value.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize;
                if self.literals[slot].is_empty() {
                    self.literals[slot] = vec![value; self.size];
                }
                if self.literals[slot][0] == value {
                    return Ok(Operand::Literal(slot));
                }
            }
            _ => {}
        }
        self.eval(expr, lanes).map(Operand::Computed)
    }

    fn operate(
        &mut self,
        op: Op,
        expr: &Expr,
        may_be_undefined: bool,
        lanes: &[u32],
    ) -> Run<Vec<u64>> {
        let (row, first) = (op.row(), expr.args[0].ty);
        let mut operands = [const { Operand::Absent }; 4];
        for ((operand, arg), slot) in operands.iter_mut().zip(&expr.args).zip(row.operands) {
            *operand = if first.is_vector() && matches!(slot, Slot::Exactly(_)) {
                // A bit field's one offset and count serve each component.
                Operand::Computed(self.eval(arg, lanes)?.repeat(first.width.into()))
            } else {
                self.operand(arg, lanes)?
            };
        }
        let mut out = self.array(expr.ty.width);
        let slices = operands.each_ref().map(|operand| match operand {
            Operand::Absent => &[][..],
            Operand::Var(var) => &self.vars[var.0],
            Operand::Literal(slot) => &self.literals[*slot],
            Operand::Computed(values) => values,
        });
        if let (Some(hazard), true) = (&row.hazard, may_be_undefined) {
            (hazard.undefined)(first.scalar, &slices, &mut out);
            check(
                self.all_active(&out, lanes, |undefined| undefined == 0),
                Violation::UndefinedOperand,
            )?;
        }
        if first.scalar.is_float() && expr.ty.scalar.is_integer() {
            let stored = if op == Op::PackHalves {
                Scalar::F16
            } else {
                first.scalar
            };
            self.require_storable(stored, slices[0], lanes)?;
        }
        (row.meaning)(first.scalar, &slices, &mut out);
        let mask = expr.ty.scalar.mask();
        if mask != u64::MAX {
            out.iter_mut().for_each(|value| *value &= mask);
        }
        for operand in operands {
            if let Operand::Computed(values) = operand {
                self.spare.push(values);
            }
        }
        Ok(out)
    }

    /// A float's bits can be looked at only if it is exact, and no zero: zeros have two signs.
    fn require_storable(&self, scalar: Scalar, values: &[u64], lanes: &[u32]) -> Run {
        let sound =
            |bits| f64::from_bits(bits) != 0.0 && scalar.holds_exactly(f64::from_bits(bits));
        check(
            self.all_active(values, lanes, sound),
            Violation::InexactFloat,
        )
    }

    fn convert(&mut self, value: &Expr, to: Scalar, lanes: &[u32]) -> Run<Vec<u64>> {
        let from = value.ty.scalar;
        let mut values = self.eval(value, lanes)?;
        if from.is_float() && to.is_integer() {
            let limit = to.sign_bit() as f64;
            let range = if to.is_signed() {
                -limit..limit
            } else {
                0.0..2.0 * limit
            };
            let fits = |bits| range.contains(&f64::from_bits(bits));
            check(
                self.all_active(&values, lanes, fits),
                Violation::UndefinedOperand,
            )?;
        }
        fn map(values: &mut [u64], change: impl Fn(u64) -> u64) {
            values.iter_mut().for_each(|value| *value = change(*value));
        }
        let mask = to.mask();
        match (from.is_float(), from.is_signed()) {
            (true, _) if to.is_float() => {}
            (true, _) if to == Scalar::Bool => {
                map(&mut values, |x| (f64::from_bits(x) != 0.0).into())
            }
            (true, _) => map(&mut values, |x| f64::from_bits(x) as i128 as u64 & mask),
            _ if to == Scalar::Bool => map(&mut values, |x| (x != 0).into()),
            _ if to.is_float() => map(&mut values, |x| {
                let number = if from.is_signed() {
                    i128::from(from.sign_extend(x))
                } else {
                    x.into()
                };
                // A long integer that `f64` rounds could pass for exact.
                if number as f64 as i128 == number {
                    number as f64
                } else {
                    f64::NAN
                }
                .to_bits()
            }),
            (_, true) => map(&mut values, |x| from.sign_extend(x) as u64 & mask),
            (_, false) => map(&mut values, |x| x & mask),
        }
        Ok(values)
    }

    fn offsets(&mut self, var: VarId, path: &[Expr], lanes: &[u32]) -> Run<Offsets> {
        let mut shape = &self.program[var].shape;
        let (mut fixed, mut per_lane) = (0, None::<Vec<u64>>);
        for index in path {
            let parts = u64::from(shape.parts());
            let stride = match shape {
                Shape::Struct(members) => {
                    let member = index.as_literal().unwrap_or(0) as usize;
                    fixed += members[..member].iter().map(Shape::scalars).sum::<usize>();
                    shape = &members[member];
                    continue;
                }
                Shape::Array(element, _) => {
                    shape = element;
                    element.scalars() as u64
                }
                Shape::Value(_) => 1,
            };
            if let Some(literal) = index.as_literal() {
                fixed += (literal * stride) as usize;
                continue;
            }
            let indices = self.eval(index, lanes)?;
            check(
                self.all_active(&indices, lanes, |index| index < parts),
                Violation::OutOfBounds,
            )?;
            let mut sums = per_lane.unwrap_or_else(|| self.filled(1, 0));
            sums.iter_mut()
                .zip(&indices)
                .for_each(|(sum, index)| *sum += index * stride);
            per_lane = Some(sums);
            self.spare.push(indices);
        }
        Ok(match per_lane {
            None => Offsets::Same(fixed),
            Some(mut sums) => {
                sums.iter_mut().for_each(|sum| *sum += fixed as u64);
                Offsets::PerLane(sums)
            }
        })
    }

    fn load_var(&mut self, var: VarId, path: &[Expr], ty: Type, lanes: &[u32]) -> Run<Vec<u64>> {
        let offsets = self.offsets(var, path, lanes)?;
        let mut values = self.array(0);
        let (stored, size, width) = (&self.vars[var.0], self.size, usize::from(ty.width));
        match offsets {
            Offsets::Same(offset) => {
                values.extend_from_slice(&stored[offset * size..][..width * size])
            }
            Offsets::PerLane(offsets) => {
                values.resize(width * size, 0);
                for (part, lane) in components(width, lanes) {
                    values[part * size + lane] =
                        stored[(offsets[lane] as usize + part) * size + lane];
                }
                self.spare.push(offsets);
            }
        }
        Ok(values)
    }

    pub(super) fn store_var(
        &mut self,
        var: VarId,
        path: &[Expr],
        values: Vec<u64>,
        lanes: &[u32],
    ) -> Run {
        let offsets = self.offsets(var, path, lanes)?;
        let (stored, size) = (&mut self.vars[var.0], self.size);
        match offsets {
            Offsets::Same(offset) => copy_lanes(&values, &mut stored[offset * size..], size, lanes),
            Offsets::PerLane(offsets) => {
                for (part, lane) in components(values.len() / size, lanes) {
                    stored[(offsets[lane] as usize + part) * size + lane] =
                        values[part * size + lane];
                }
                self.spare.push(offsets);
            }
        }
        self.spare.push(values);
        Ok(())
    }

    /// An index that is `start + step * lane`, as most are.
    fn linear(&self, index: &Expr) -> Option<(u32, u32)> {
        let invocations = self.size as u32;
        match (&index.kind, index.args.as_slice()) {
            (ExprKind::Literal(value), _) => Some((*value as u32, 0)),
            (ExprKind::Builtin(Builtin::LocalIndex), _) => Some((0, 1)),
            (ExprKind::Builtin(Builtin::GlobalIndex), _) => Some((self.workgroup * invocations, 1)),
            (ExprKind::Builtin(Builtin::WorkgroupIndex), _) => Some((self.workgroup, 0)),
            (ExprKind::Op(Op::IAdd), [a, b]) => {
                let (a, b) = (self.linear(a)?, self.linear(b)?);
                Some((a.0.wrapping_add(b.0), a.1.wrapping_add(b.1)))
            }
            (ExprKind::Op(Op::IMul), [a, b]) => {
                let ((start, step), factor) = (self.linear(a)?, b.as_literal()? as u32);
                Some((start.wrapping_mul(factor), step.wrapping_mul(factor)))
            }
            _ => None,
        }
    }

    pub(super) fn indices(&mut self, index: &Expr, lanes: &[u32]) -> Run<Vec<u64>> {
        let Some((start, step)) = self.linear(index).filter(|_| !O::WATCHES_VALUES) else {
            return self.eval(index, lanes);
        };
        let mut indices = self.array(1);
        for (slot, lane) in indices.iter_mut().zip(0u32..) {
            *slot = start.wrapping_add(step.wrapping_mul(lane)).into();
        }
        Ok(indices)
    }

    /// Checks and records one lane's use of an element, and returns its first word's position.
    #[inline(always)]
    pub(super) fn touch(
        &mut self,
        memory: MemoryId,
        index: u64,
        lane: usize,
        how: Use,
    ) -> Run<usize> {
        let word = self.memories.touch(memory, index, lane as u32, how)?;
        let invocation = self.workgroup * self.size as u32 + lane as u32;
        self.observer
            .access(memory, index as u32, invocation, how.writes());
        Ok(word)
    }

    pub(super) fn load_memory(
        &mut self,
        memory: MemoryId,
        index: &Expr,
        lanes: &[u32],
    ) -> Run<Vec<u64>> {
        let ty = self.program[memory].element;
        let mut indices = self.indices(index, lanes)?;
        // Most loads are of the input's words, which nobody can race for.
        if let (Some(words), 32, 1, false) = (
            self.memories.read_only(memory),
            ty.scalar.bits(),
            ty.width,
            ty.scalar.is_float() || O::WATCHES_VALUES,
        ) {
            for &lane in lanes {
                let slot = &mut indices[lane as usize];
                *slot = (*words.get(*slot as usize).ok_or(Violation::OutOfBounds)?).into();
            }
            return Ok(indices);
        }
        let mut values = self.filled(ty.width, 0);
        self.memories.note_access(memory);
        for lane in lanes.iter().map(|&lane| lane as usize) {
            let word = self.touch(memory, indices[lane], lane, Use::READ)?;
            for part in 0..usize::from(ty.width) {
                values[part * self.size + lane] = self.memories.read(word, part, ty.scalar);
            }
        }
        self.spare.push(indices);
        Ok(values)
    }

    pub(super) fn store(&mut self, place: &Place, values: Vec<u64>, lanes: &[u32]) -> Run {
        let memory = match place.root {
            Root::Var(var) => return self.store_var(var, &place.path, values, lanes),
            Root::Memory(memory) => memory,
        };
        let ty = self.program[memory].element;
        if ty.scalar.is_float() {
            self.require_storable(ty.scalar, &values, lanes)?;
        }
        let indices = self.indices(&place.path[0], lanes)?;
        self.memories.note_access(memory);
        for lane in lanes.iter().map(|&lane| lane as usize) {
            let word = self.touch(memory, indices[lane], lane, Use::WRITE)?;
            for part in 0..usize::from(ty.width) {
                self.memories
                    .write(word, part, ty.scalar, values[part * self.size + lane]);
            }
        }
        self.spare.extend([indices, values]);
        Ok(())
    }
}

fn components(width: usize, lanes: &[u32]) -> impl Iterator<Item = (usize, usize)> {
    (0..width).flat_map(move |part| lanes.iter().map(move |&lane| (part, lane as usize)))
}

/// Copies the active lanes of each component.
pub(super) fn copy_lanes(from: &[u64], to: &mut [u64], size: usize, lanes: &[u32]) {
    if lanes.len() == size {
        return to[..from.len()].copy_from_slice(from);
    }
    for (from, to) in from.chunks(size).zip(to.chunks_mut(size)) {
        lanes
            .iter()
            .for_each(|&lane| to[lane as usize] = from[lane as usize]);
    }
}

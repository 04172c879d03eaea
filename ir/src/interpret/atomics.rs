//! Atomics and patterns. Lanes take turns, which is one of the schedules that all give one result.

use super::memory::{Kind, Use};
use super::{Machine, Observer, RETRY_ROUNDS, Run, Violation, check};
use crate::{
    Atomic, AtomicOp, Barrier, Classes, Expr, MemoryId, Op, Packing, Pattern, Place, Scalar, Scan,
    Scope, SubgroupOp, Update, VarId,
};

impl<O: Observer> Machine<'_, O> {
    /// The memory that a place is in, its scalar, and each lane's index.
    fn cells(&mut self, place: &Place, lanes: &[u32]) -> Run<(MemoryId, Scalar, Vec<u64>)> {
        let memory = place
            .memory()
            .expect("the validator keeps atomics to memory");
        let indices = self.indices(&place.path[0], lanes)?;
        self.memories.note_access(memory);
        Ok((memory, self.program[memory].element.scalar, indices))
    }

    /// Changes one element, and returns what it held.
    fn modify(
        &mut self,
        at: (MemoryId, u64, usize),
        how: Use,
        change: impl FnOnce(u64) -> Run<u64>,
    ) -> Run<u64> {
        let (memory, index, lane) = at;
        let scalar = self.program[memory].element.scalar;
        let word = self.touch(memory, index, lane, how)?;
        let old = self.memories.read(word, 0, scalar);
        self.memories
            .write(word, 0, scalar, change(old)? & scalar.mask());
        Ok(old)
    }

    pub(super) fn atomic(&mut self, atomic: &Atomic, lanes: &[u32]) -> Run {
        let kind = match atomic.op.commuting_class() {
            _ if atomic.op == AtomicOp::Load => Kind::Read,
            Some(class) if atomic.result.is_none() => Kind::Commuting(class),
            _ => Kind::Exclusive,
        };
        self.read_modify_write(atomic, kind, lanes)
    }

    fn read_modify_write(&mut self, atomic: &Atomic, kind: Kind, lanes: &[u32]) -> Run {
        let mut operand = |index: usize| match atomic.operands.get(index) {
            Some(operand) => self.eval(operand, lanes),
            None => Ok(self.filled(1, 1)),
        };
        let (mut values, compared) = (operand(0)?, operand(1)?);
        let (memory, scalar, indices) = self.cells(&atomic.place, lanes)?;
        let how = Use {
            reads: atomic.op != AtomicOp::Store,
            ..Use::atomic(kind, atomic.semantics.scope)
        };
        let arithmetic = atomic.op.arithmetic(scalar);
        for lane in lanes.iter().map(|&lane| lane as usize) {
            let (index, value) = (indices[lane], values[lane]);
            let mut new = 0;
            let old = self.modify((memory, index, lane), how, |old| {
                new = match (atomic.op, arithmetic) {
                    (_, Some(Op::FAdd)) => exact_update(Op::FAdd, scalar, old, value)?,
                    (_, Some(op)) => op.on_scalars(scalar, old, value),
                    (AtomicOp::Load, _) => old,
                    (AtomicOp::CompareExchange, _) if old != compared[lane] => old,
                    _ => value,
                };
                Ok(new)
            })?;
            if kind == Kind::Ledger {
                check(index % 2 == 0, Violation::OrderDependent)?;
                let change = ledger_hash(scalar, new).wrapping_sub(ledger_hash(scalar, old));
                self.modify((memory, index + 1, lane), how, |sum| {
                    Ok(sum.wrapping_add(change))
                })?;
            }
            values[lane] = old;
        }
        self.spare.extend([compared, indices]);
        atomic
            .result
            .map_or(Ok(()), |result| self.store_var(result, &[], values, lanes))
    }

    pub(super) fn pattern(&mut self, pattern: &Pattern, lanes: &[u32]) -> Run {
        if pattern.has_barrier() {
            self.require_converged(lanes)?;
            self.memories
                .synchronise(Barrier::covering(Classes::WORKGROUP));
        }
        match pattern {
            Pattern::AtomicLoop {
                update,
                place,
                value,
                semantics,
            } => self.atomic_loop(*update, place, value, semantics.scope, lanes),
            Pattern::Ticket {
                counter,
                slots,
                semantics,
            } => self.ticket(counter, *slots, semantics.scope, lanes),
            Pattern::Ledger(atomic) => self.read_modify_write(atomic, Kind::Ledger, lanes),
            Pattern::Settle { cell } => {
                let (memory, scalar, indices) = self.cells(cell, lanes)?;
                let how = Use {
                    reads: true,
                    settles: true,
                    ..Use::WRITE
                };
                for lane in lanes.iter().map(|&lane| lane as usize) {
                    check(indices[lane] % 2 == 0, Violation::OrderDependent)?;
                    let last = ledger_hash(
                        scalar,
                        self.modify((memory, indices[lane], lane), how, |_| Ok(0))?,
                    );
                    self.modify((memory, indices[lane] + 1, lane), how, |sum| {
                        Ok(sum.wrapping_sub(last))
                    })?;
                }
                Ok(())
            }
            Pattern::Publish {
                partner, failed, ..
            } => {
                self.eval(partner, lanes)?;
                self.never(*failed, lanes)
            }
            Pattern::Stress { rounds, at, .. } => {
                self.eval(rounds, lanes)?;
                self.eval(at, lanes)?;
                self.count_rounds(Pattern::STRESS_ROUNDS)
            }
            Pattern::UniformLoad { place, result } => {
                let memory = place
                    .memory()
                    .expect("the validator keeps uniform loads to memory");
                let values = self.load_memory(memory, &place.path[0], lanes)?;
                self.memories
                    .synchronise(Barrier::covering(Classes::WORKGROUP));
                self.store_var(*result, &[], values, lanes)
            }
            Pattern::SubgroupFold(atomic) => {
                if !self.program.options.maximal_reconvergence {
                    self.require_converged(lanes)?;
                }
                self.atomic(atomic, lanes)
            }
            Pattern::SubgroupCheck {
                value,
                lane,
                only_if,
                failed,
                ..
            } => {
                self.eval(lane, lanes)?;
                only_if
                    .iter()
                    .try_for_each(|condition| self.eval(condition, lanes).map(drop))?;
                let values = self.eval(value, lanes)?;
                // Any sum of these is exact, and any minimum is under the identity.
                let small = |bits| is_whole(f64::from_bits(bits)) && f64::from_bits(bits) <= 1024.0;
                let exact = !value.ty.scalar.is_float() || self.all_active(&values, lanes, small);
                check(exact, Violation::InexactFloat)?;
                self.count_rounds(self.size as u32)?;
                self.never(*failed, lanes)
            }
        }
    }

    /// A lone invocation is its whole subgroup, though which lane it has is still the device's choice.
    pub(super) fn lone_subgroup(
        &mut self,
        op: SubgroupOp,
        value: &Expr,
        result: VarId,
        lanes: &[u32],
    ) -> Run {
        use SubgroupOp::*;
        check(self.size == 1, Violation::OrderDependent)?;
        let mut values = self.eval(value, lanes)?;
        match op {
            Elect | AllEqual => values = vec![1],
            BallotCount(Scan::Exclusive) => values.fill(0),
            Arithmetic(op, Scan::Exclusive) => {
                let form = op.row().subgroup.expect("the validator checks the form");
                values.fill((form.identity)(value.ty.scalar));
            }
            All | Any | InverseBallot | BroadcastFirst | BallotCount(_) | Arithmetic(..) => {}
            _ => return Err(Violation::OrderDependent),
        }
        self.store_var(result, &[], values, lanes)
    }

    fn never(&mut self, failed: VarId, lanes: &[u32]) -> Run {
        let values = self.filled(1, 0);
        self.store_var(failed, &[], values, lanes)
    }

    fn atomic_loop(
        &mut self,
        update: Update,
        place: &Place,
        value: &Expr,
        scope: Scope,
        lanes: &[u32],
    ) -> Run {
        self.count_rounds(RETRY_ROUNDS)?;
        let values = self.eval(value, lanes)?;
        let (memory, scalar, indices) = self.cells(place, lanes)?;
        let size = self.size;
        for lane in lanes.iter().map(|&lane| lane as usize) {
            self.modify(
                (memory, indices[lane], lane),
                Use::atomic(Kind::Loop(update), scope),
                |old| {
                    Ok(match update {
                        Update::Integer(op) => op.on_scalars(scalar, old, values[lane]),
                        Update::WrapUp(bound) if old >= bound.into() => 0,
                        Update::WrapUp(_) => old + 1,
                        Update::WrapDown(bound) if old == 0 || old > bound.into() => bound.into(),
                        Update::WrapDown(_) => old - 1,
                        Update::Float(packing, op) => {
                            packed_update(packing, op, old, values[lane..].iter().step_by(size))?
                        }
                    })
                },
            )?;
        }
        self.spare.extend([values, indices]);
        Ok(())
    }

    fn ticket(&mut self, counter: &Place, slots: u32, scope: Scope, lanes: &[u32]) -> Run {
        let (memory, _, indices) = self.cells(counter, lanes)?;
        let how = Use::atomic(Kind::Ticket(slots), scope);
        let on_slots = Use::atomic(Kind::Commuting(AtomicOp::Add), scope);
        for lane in lanes.iter().map(|&lane| lane as usize) {
            let ticket = self.modify((memory, indices[lane], lane), how, |old| {
                Ok(old.wrapping_add(1))
            })?;
            // Under another schedule the lane could get any slot, so it lays claim to all.
            for slot in 0..u64::from(slots) {
                let added = if slot == ticket % u64::from(slots) {
                    ticket << 1 | 1
                } else {
                    0
                };
                self.modify((memory, indices[lane] + 1 + slot, lane), on_slots, |sum| {
                    Ok(sum.wrapping_add(added))
                })?;
            }
        }
        self.spare.push(indices);
        Ok(())
    }
}

fn ledger_hash(scalar: Scalar, value: u64) -> u64 {
    (value ^ value >> 15).wrapping_mul(Pattern::LEDGER_FACTOR) & scalar.mask()
}

fn is_whole(number: f64) -> bool {
    number >= 0.0 && number.fract() == 0.0
}

/// A float update that is exact in any order: a positive whole cell, a whole operand, and a result
/// under the first integer that the type cannot hold.
fn exact_update(op: Op, scalar: Scalar, old: u64, operand: u64) -> Run<u64> {
    let new = op.on_scalars(scalar, old, operand);
    let limit = if scalar == Scalar::F16 {
        2048.0
    } else {
        16_777_216.0
    };
    let sound =
        |bits| is_whole(f64::from_bits(bits)) && (1.0..=limit).contains(&f64::from_bits(bits));
    let exact = sound(old) && sound(new) && is_whole(f64::from_bits(operand));
    check(exact, Violation::InexactFloat).map(|()| new)
}

fn packed_update<'a>(
    packing: Packing,
    op: Op,
    old: u64,
    operands: impl Iterator<Item = &'a u64>,
) -> Run<u64> {
    let float = packing.float();
    operands.zip(0..).try_fold(0, |packed, (&operand, part)| {
        let shift = part * float.bits();
        let new = exact_update(op, float, float.of_device(old >> shift), operand)?;
        Ok(packed | float.to_device(new) << shift)
    })
}

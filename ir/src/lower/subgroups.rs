//! The steps of the subgroup patterns. None assumes a subgroup size, or which invocations share one.

use super::patterns::{Lowering, Purpose};
use crate::{
    Atomic, Barrier, Block, Builtin, Classes, Expr, Memory, Op, Place, Scalar, Scan, Space, Stmt,
    SubgroupOp, Type, VarId,
};

/// A seat is `subgroup << LANE_BITS | lane`.
const LANE_BITS: u32 = 8;
/// The seat of an invocation that takes no part.
const ABSENT: u32 = u32::MAX;

/// How an invocation works a result out from the others of its subgroup, one at a time.
struct Model {
    start: Expr,
    /// Whether the other invocation counts.
    counts: Option<Expr>,
    next: Expr,
}

impl Lowering {
    fn subgroup(
        &mut self,
        op: SubgroupOp,
        value: Expr,
        lane: Option<Expr>,
        out: &mut Block,
    ) -> Expr {
        let (result, loaded) = self.var(op.result(value.ty));
        out.push(Stmt::Subgroup {
            op,
            value,
            lane,
            result,
        });
        loaded
    }

    pub(super) fn subgroup_fold(&mut self, mut atomic: Atomic, out: &mut Block) {
        let value = atomic.operands.remove(0);
        let op = atomic
            .op
            .arithmetic(value.ty.scalar)
            .expect("the validator allows only arithmetic");
        atomic.operands.push(self.subgroup(
            SubgroupOp::Arithmetic(op, Scan::Reduce),
            value,
            None,
            out,
        ));
        let elected = self.subgroup(SubgroupOp::Elect, Expr::literal(Type::BOOL, 1), None, out);
        out.push(Stmt::when(elected, vec![Stmt::Atomic(atomic)]));
    }

    pub(super) fn subgroup_check(
        &mut self,
        op: SubgroupOp,
        value: Expr,
        lane: Expr,
        only_if: Option<Expr>,
        failed: VarId,
        out: &mut Block,
    ) {
        let invocations = self.program.launch.invocations();
        let barrier = Stmt::Barrier(Barrier::covering(Classes::WORKGROUP));
        let stored = if op.takes_bool() { Type::U32 } else { value.ty };
        let seats = self.memory(
            Purpose::SubgroupSeats,
            Memory::new(Space::Workgroup, Type::U32, invocations),
        );
        let values = self.memory(
            Purpose::SubgroupValues(stored),
            Memory::new(Space::Workgroup, stored, invocations),
        );

        // The first barrier keeps these stores from an earlier check's loads.
        out.push(barrier.clone());
        let value = self.bind(value, out);
        let only_if = only_if.map(|condition| self.bind(condition, out));
        let lane = op.takes_lane().then(|| {
            let last = Expr::from(Builtin::SubgroupSize).with(Op::ISub, 1);
            // Only a plain shuffle lets each invocation choose; the others take one distance for all.
            let chosen = if op == SubgroupOp::Shuffle || lane.is_constant() {
                lane
            } else {
                1.into()
            };
            self.bind(chosen.with(Op::BitAnd, last), out)
        });
        let seat = Expr::from(Builtin::SubgroupId)
            .with(Op::ShiftLeft, LANE_BITS)
            .with(Op::BitOr, Builtin::SubgroupLane);
        let seat = only_if.iter().fold(seat, |seat, present| {
            Expr::select(present.clone(), seat, ABSENT.into())
        });
        out.push(Stmt::assign(
            Place::element(seats, Builtin::LocalIndex.into()),
            seat,
        ));
        out.push(Stmt::assign(
            Place::element(values, Builtin::LocalIndex.into()),
            value.clone().convert(stored.scalar),
        ));
        out.push(Stmt::assign(failed, Expr::literal(Type::BOOL, 0)));
        out.push(barrier);

        let mut check = Block::new();
        let observed = self.subgroup(op, value.clone(), lane.clone(), &mut check);
        let ((expected_var, expected), (other_var, other)) =
            (self.var(observed.ty), self.var(Type::U32));
        let (source_var, source) = self.var(Type::U32);
        let other_seat = Place::element(seats, other.clone()).load(Type::U32);
        let other_lane = other_seat.clone().with(Op::BitAnd, (1 << LANE_BITS) - 1);
        let theirs = Place::element(values, other)
            .load(stored)
            .convert(value.ty.scalar);
        let Model {
            start,
            counts,
            next,
        } = model(op, &expected, &value, theirs, &other_lane, &source, lane);

        let mut take = vec![Stmt::assign(expected_var, next)];
        let mut compare = vec![Stmt::assign(
            failed,
            all_equal(observed, expected).apply(Op::Not),
        )];
        check.push(Stmt::assign(expected_var, start));
        if op.has_source() {
            // A value from a lane that is not there is undefined, and must not be looked at.
            check.push(Stmt::assign(source_var, ABSENT.into()));
            take.push(Stmt::assign(source_var, other_lane));
            compare = vec![Stmt::when(source.with(Op::INotEqual, ABSENT), compare)];
        }
        let together = other_seat
            .with(Op::UShiftRight, LANE_BITS)
            .with(Op::IEqual, Builtin::SubgroupId);
        let counts = counts
            .into_iter()
            .fold(together, |together, counts| together.with(Op::And, counts));
        check.push(Stmt::repeat(
            other_var,
            invocations.into(),
            vec![Stmt::when(counts, take)],
        ));
        check.extend(compare);
        match only_if {
            Some(present) => out.push(Stmt::when(present, check)),
            None => out.extend(check),
        }
    }
}

fn all_equal(a: Expr, b: Expr) -> Expr {
    let equal = Expr::op(Op::equal(a.ty.scalar), [a, b]);
    if equal.ty.is_vector() {
        equal.apply(Op::All)
    } else {
        equal
    }
}

fn model(
    op: SubgroupOp,
    so_far: &Expr,
    own: &Expr,
    theirs: Expr,
    their_lane: &Expr,
    source: &Expr,
    lane: Option<Expr>,
) -> Model {
    let own_lane = || Expr::from(Builtin::SubgroupLane);
    let lane_is = |compare, lane: Expr| Some(their_lane.clone().with(compare, lane));
    let within = |scan| match scan {
        Scan::Reduce => None,
        Scan::Inclusive => lane_is(Op::ULessEqual, own_lane()),
        Scan::Exclusive => lane_is(Op::ULess, own_lane()),
    };
    let fold = |op, value| so_far.clone().with(op, value);
    let moved = |by| own_lane().with(by, lane.clone().expect("a shuffle has a lane"));
    let (start, counts, next) = match op {
        SubgroupOp::Elect => (1, within(Scan::Exclusive), Expr::literal(Type::BOOL, 0)),
        SubgroupOp::All => (1, None, fold(Op::And, theirs)),
        SubgroupOp::Any => (0, None, fold(Op::Or, theirs)),
        SubgroupOp::AllEqual => (1, None, fold(Op::And, all_equal(theirs, own.clone()))),
        SubgroupOp::Ballot => {
            let bit = theirs
                .convert(Scalar::U32)
                .with(Op::ShiftLeft, their_lane.clone());
            (0, lane_is(Op::ULess, 32.into()), fold(Op::BitOr, bit))
        }
        SubgroupOp::BallotCount(scan) => {
            (0, within(scan), fold(Op::IAdd, theirs.convert(Scalar::U32)))
        }
        SubgroupOp::Broadcast(from) => (0, lane_is(Op::IEqual, from.into()), theirs),
        SubgroupOp::BroadcastFirst => (0, lane_is(Op::ULess, source.clone()), theirs),
        SubgroupOp::InverseBallot => (0, lane_is(Op::IEqual, own_lane()), theirs),
        SubgroupOp::BallotLowest => (
            0,
            lane_is(Op::ULess, source.clone()).map(|lower| lower.with(Op::And, theirs)),
            their_lane.clone(),
        ),
        SubgroupOp::BallotHighest => (0, Some(theirs), fold(Op::UMax, their_lane.clone())),
        SubgroupOp::Shuffle | SubgroupOp::BallotBit => (
            0,
            lane.clone().and_then(|lane| lane_is(Op::IEqual, lane)),
            theirs,
        ),
        SubgroupOp::ShuffleXor => (0, lane_is(Op::IEqual, moved(Op::BitXor)), theirs),
        SubgroupOp::ShuffleUp => (0, lane_is(Op::IEqual, moved(Op::ISub)), theirs),
        SubgroupOp::ShuffleDown => (0, lane_is(Op::IEqual, moved(Op::IAdd)), theirs),
        SubgroupOp::Arithmetic(op, scan) => {
            let form = op
                .row()
                .subgroup
                .expect("the validator allows only rows with a subgroup form");
            (
                (form.identity)(own.ty.scalar),
                within(scan),
                fold(op, theirs),
            )
        }
    };
    Model {
        start: Expr::literal(so_far.ty, start),
        counts,
        next,
    }
}

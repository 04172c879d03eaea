//! Subgroup operations, in patterns whose results no layout of subgroups can change.

use ir::{
    AtomicOp, Block, Expr, Feature, Op, Pattern, Scalar, Scan, Shape, Stmt, SubgroupOp, Type,
};

use crate::builder::{Builder, Frame, Level, Role};
use crate::regions::{Region, Reservation};

impl Builder {
    /// Whether a fold can go under any control flow.
    pub fn can_fold(&self, region: Region) -> bool {
        self.program.options.maximal_reconvergence && region.element.scalar.bits() == 32
    }

    pub fn subgroup_fold(&mut self, region: Region, op: AtomicOp, out: &mut Block) {
        let atomic = self.bare_atomic(op, region, 0.into());
        out.push(Stmt::Pattern(Pattern::SubgroupFold(atomic)));
    }

    fn subgroup_op(&mut self, ty: Type) -> Option<SubgroupOp> {
        use SubgroupOp as S;
        let scan = self
            .rng
            .pick(&[Scan::Reduce, Scan::Inclusive, Scan::Exclusive]);
        // A product of floats would not stay exact, so the table gives it no subgroup form.
        let has_form = |op: &Op| op.row().subgroup.is_some() && op.row().accepts(ty);
        let op = self
            .rng
            .pick_from(Op::ALL.iter().copied().filter(has_form))?;
        let infinite_identity = matches!(op, Op::FMin | Op::FMax) && scan == Scan::Exclusive;
        let arithmetic = S::Arithmetic(
            op,
            if infinite_identity {
                Scan::Inclusive
            } else {
                scan
            },
        );
        let others = [
            S::Elect,
            S::All,
            S::Any,
            S::AllEqual,
            S::Ballot,
            S::BallotCount(scan),
            S::InverseBallot,
            S::BallotBit,
            S::BallotLowest,
            S::BallotHighest,
            S::Broadcast(self.rng.below(4)),
            S::BroadcastFirst,
            S::Shuffle,
            S::ShuffleXor,
            S::ShuffleUp,
            S::ShuffleDown,
        ];
        let op = if self.rng.percent(50) {
            arithmetic
        } else {
            self.rng.pick(&others)
        };
        self.swarm.has(Feature::for_subgroup(op)).then_some(op)
    }

    pub fn subgroup_check(&mut self, frame: Frame, out: &mut Block) -> Option<()> {
        frame.is_uniform().then_some(())?;
        let long = self.swarm.has(Feature::SubgroupExtendedTypes) && self.rng.percent(50);
        let integer = if long { Scalar::U64 } else { Scalar::U32 }.with_sign(self.rng.percent(50));
        let scalar = if self.rng.percent(25) {
            Scalar::F32
        } else {
            integer
        };
        let ty = scalar.vector(self.width().next_power_of_two());
        let op = self.subgroup_op(ty)?;

        let invocations = self.program.launch.invocations();
        let stored = if op.takes_bool() { Type::U32 } else { ty };
        self.regions
            .reserve(Reservation::SubgroupSeats, invocations)?;
        self.regions.reserve(
            Reservation::SubgroupValues(stored),
            invocations * stored.words(),
        )?;
        self.afford_rounds(frame, invocations).then_some(())?;

        // A vote on bits drawn at random would always go the same way.
        let level = if matches!(op, SubgroupOp::AllEqual) && self.rng.percent(40) {
            frame.flow
        } else {
            Level::Varying
        };
        let value = match op {
            SubgroupOp::Elect => Expr::literal(Type::BOOL, 1),
            SubgroupOp::All => self.data().with(Op::BitAnd, 7).with(Op::INotEqual, 1),
            SubgroupOp::Any => self.data().with(Op::BitAnd, 7).with(Op::IEqual, 1),
            _ if op.takes_bool() => self.condition(level),
            _ if scalar.is_float() => self.whole_float(ty, level, 63),
            SubgroupOp::Arithmetic(Op::IMul, _) => {
                self.value(ty, level).with(Op::BitOr, Expr::literal(ty, 1))
            }
            // Small numbers times this spread over the whole range, and both signs.
            SubgroupOp::Arithmetic(Op::UMin | Op::UMax | Op::SMin | Op::SMax, _) => self
                .source(ty, level)
                .with(Op::IMul, Expr::literal(ty, 0x9e37_79b9_7f4a_7c15)),
            _ => self.value(ty, level),
        };
        let lane = if op == SubgroupOp::Shuffle {
            self.word(Level::Varying)
        } else {
            self.rng.range(1, 3).into()
        };
        let only_if = (self.program.options.maximal_reconvergence && self.rng.percent(70))
            .then(|| self.condition(Level::Varying));
        let failed = self.add_local(Shape::Value(Type::BOOL), Level::Varying, Role::Fixed);
        out.push(Stmt::Pattern(Pattern::SubgroupCheck {
            op,
            value,
            lane,
            only_if,
            failed,
        }));
        self.absorb_last(out);
        // Its steps cost a compiler as much as several statements.
        self.budget -= 1;
        Some(())
    }
}

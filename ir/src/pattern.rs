//! Concurrent code whose steps depend on the schedule while its result does not.
//!
//! The interpreter runs a pattern's meaning; [`crate::lower`] gives the emitters its steps.

use serde::{Deserialize, Serialize};

use crate::{Atomic, AtomicOp, Expr, Op, Place, Scalar, Scope, Semantics, Type, VarId};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Pattern {
    /// An atomic update made from a compare-exchange loop.
    AtomicLoop {
        update: Update,
        place: Place,
        value: Expr,
        semantics: Semantics,
    },
    /// Takes the counter's next number `t`, and adds `2t + 1` to slot `t % slots`.
    /// The slots are the elements after the counter.
    Ticket {
        counter: Place,
        slots: u32,
        semantics: Semantics,
    },
    /// Any read-modify-write of an even element, which adds `H(new) - H(old)` to the next element.
    /// Neither can be touched otherwise until they are settled.
    Ledger(Atomic),
    /// Takes `H(cell)` from a ledger's sum and clears the cell, which leaves what the sum began as,
    /// less `H` of what the cell began as.
    Settle { cell: Place },
    /// Stores data and releases a flag; then acquires a partner's flag. `failed` is whether the
    /// flag was seen without the data, so it is false. The memory is the pattern's own.
    Publish {
        in_workgroup: bool,
        scope: Scope,
        fenced: bool,
        partner: Expr,
        failed: VarId,
    },
    /// Hammers scratch memory that no result depends on.
    Stress {
        kind: StressKind,
        rounds: Expr,
        at: Expr,
    },
    /// A load between two barriers, which WGSL knows to be uniform.
    UniformLoad { place: Place, result: VarId },
    /// Reduces across the subgroup, and has one invocation apply the total. It means what the
    /// atomic means.
    SubgroupFold(Atomic),
    /// Works out a subgroup operation twice, once through workgroup memory. `failed` is whether the
    /// two differ, so it is false. Invocations for which `only_if` is false take no part.
    SubgroupCheck {
        op: SubgroupOp,
        value: Expr,
        /// Chooses the source lane of a shuffle.
        lane: Expr,
        only_if: Option<Expr>,
        failed: VarId,
    },
}

impl Pattern {
    /// The most rounds that one stress statement runs.
    pub const STRESS_ROUNDS: u32 = 64;
    /// The multiplier of a ledger's `H(x) = (x ^ x >> 15) * LEDGER_FACTOR`.
    pub(crate) const LEDGER_FACTOR: u64 = 0x2c1b_3c6d;

    /// Whether the whole workgroup must reach it together.
    pub fn has_barrier(&self) -> bool {
        matches!(self, Self::UniformLoad { .. } | Self::SubgroupCheck { .. })
    }
}

/// How a compare-exchange loop makes the new value. Each commutes with itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Update {
    /// One of [`Self::INTEGER_OPS`].
    Integer(Op),
    /// `old >= bound ? 0 : old + 1`.
    WrapUp(u32),
    /// `old == 0 || old > bound ? bound : old - 1`.
    WrapDown(u32),
    /// One of [`Self::FLOAT_OPS`], on the floats that an unsigned cell holds.
    Float(Packing, Op),
}

impl Update {
    pub const INTEGER_OPS: [Op; 6] = [
        Op::IAdd,
        Op::IMul,
        Op::BitXor,
        Op::BitOr,
        Op::UMin,
        Op::SMax,
    ];
    pub const FLOAT_OPS: [Op; 3] = [Op::FAdd, Op::FMin, Op::FMax];

    /// The type of the pattern's value, for a cell of this type.
    pub fn operand(self, cell: Type) -> Type {
        match self {
            Self::Float(Packing::F32, _) => Type::F32,
            Self::Float(..) => Scalar::F32.vector(2),
            _ => cell,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Packing {
    F32,
    F16x2,
    F32x2,
}

impl Packing {
    pub fn cell(self) -> Scalar {
        if self == Self::F32x2 {
            Scalar::U64
        } else {
            Scalar::U32
        }
    }

    pub fn float(self) -> Scalar {
        if self == Self::F16x2 {
            Scalar::F16
        } else {
            Scalar::F32
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum StressKind {
    /// Two relaxed atomics on one cell per round.
    Pair(AtomicOp, AtomicOp),
    /// Each load gives the next address, a prime stride further on.
    Chase { stride: u32 },
}

/// How a device is best stressed. It is read at run time, and no value changes a result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StressTuning {
    pub least_rounds: u32,
    /// Of the address that a pair hammers: the fewer are left, the fewer cells are hit.
    pub ignored_bits: u32,
    /// Words between those cells.
    pub gap: u32,
}

impl StressTuning {
    /// The first words of [`crate::lower::stress_memory`], which nothing writes.
    pub fn words(self) -> [u32; 3] {
        [self.least_rounds, self.ignored_bits, self.gap]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Scan {
    Reduce,
    Inclusive,
    Exclusive,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum SubgroupOp {
    Elect,
    All,
    Any,
    AllEqual,
    /// The first word of the ballot.
    Ballot,
    BallotCount(Scan),
    /// The invocation's own bit of the ballot.
    InverseBallot,
    /// Another lane's bit of the ballot.
    BallotBit,
    BallotLowest,
    BallotHighest,
    Broadcast(u32),
    BroadcastFirst,
    Shuffle,
    ShuffleXor,
    ShuffleUp,
    ShuffleDown,
    /// An operation whose row has a subgroup form.
    Arithmetic(Op, Scan),
}

impl SubgroupOp {
    /// Whether it starts by taking a ballot of its value.
    pub fn takes_ballot(self) -> bool {
        matches!(self, Self::InverseBallot | Self::BallotBit) || self.sums_up_ballot()
    }

    fn sums_up_ballot(self) -> bool {
        matches!(
            self,
            Self::Ballot | Self::BallotCount(_) | Self::BallotLowest | Self::BallotHighest
        )
    }

    pub fn takes_bool(self) -> bool {
        matches!(self, Self::Elect | Self::All | Self::Any) || self.takes_ballot()
    }

    pub fn takes_lane(self) -> bool {
        matches!(
            self,
            Self::Shuffle
                | Self::ShuffleXor
                | Self::ShuffleUp
                | Self::ShuffleDown
                | Self::BallotBit
        )
    }

    /// Whether its result comes from one lane, and is undefined if there is no such lane.
    pub fn has_source(self) -> bool {
        self.takes_lane()
            || matches!(
                self,
                Self::Broadcast(_)
                    | Self::BroadcastFirst
                    | Self::BallotLowest
                    | Self::BallotHighest
            )
    }

    pub fn result(self, value: Type) -> Type {
        match self {
            Self::AllEqual => Type::BOOL,
            _ if self.sums_up_ballot() => Type::U32,
            _ => value,
        }
    }
}

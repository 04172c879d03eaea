//! Barriers and atomics.

use serde::{Deserialize, Serialize};

use crate::{Expr, Op, Place, Scalar, VarId};

/// From narrow to wide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Scope {
    Invocation,
    Subgroup,
    Workgroup,
    QueueFamily,
    Device,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Order {
    Relaxed,
    Acquire,
    Release,
    AcquireRelease,
}

impl Order {
    pub fn acquires(self) -> bool {
        matches!(self, Self::Acquire | Self::AcquireRelease)
    }

    pub fn releases(self) -> bool {
        matches!(self, Self::Release | Self::AcquireRelease)
    }
}

/// The storage classes whose accesses an order applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Classes {
    pub workgroup: bool,
    pub storage: bool,
}

impl Classes {
    pub const NONE: Self = Self {
        workgroup: false,
        storage: false,
    };
    pub const WORKGROUP: Self = Self {
        workgroup: true,
        storage: false,
    };
    pub const STORAGE: Self = Self {
        workgroup: false,
        storage: true,
    };
    pub const BOTH: Self = Self {
        workgroup: true,
        storage: true,
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Semantics {
    pub scope: Scope,
    pub order: Order,
    pub classes: Classes,
}

impl Semantics {
    pub const fn relaxed(scope: Scope) -> Self {
        Self {
            scope,
            order: Order::Relaxed,
            classes: Classes::NONE,
        }
    }

    /// What is left for a compare-exchange that fails, and so only loads.
    pub fn on_failure(self) -> Self {
        if self.order.acquires() {
            Self {
                order: Order::Acquire,
                ..self
            }
        } else {
            Self::relaxed(self.scope)
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Barrier {
    /// Who waits for whom. `None` makes it a fence.
    pub execution: Option<Scope>,
    pub semantics: Semantics,
}

impl Barrier {
    /// The weakest barrier that orders a workgroup's accesses to these classes.
    pub const fn covering(classes: Classes) -> Self {
        Self {
            execution: Some(Scope::Workgroup),
            semantics: Semantics {
                scope: Scope::Workgroup,
                order: Order::AcquireRelease,
                classes,
            },
        }
    }

    pub const fn fence(semantics: Semantics) -> Self {
        Self {
            execution: None,
            semantics,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum AtomicOp {
    Load,
    Store,
    Exchange,
    /// Operands: the value to store, then the value to compare with. Never fails spuriously.
    CompareExchange,
    Add,
    Sub,
    Increment,
    Decrement,
    Min,
    Max,
    And,
    Or,
    Xor,
}

impl AtomicOp {
    pub const ALL: [Self; 13] = [
        Self::Load,
        Self::Store,
        Self::Exchange,
        Self::CompareExchange,
        Self::Add,
        Self::Sub,
        Self::Increment,
        Self::Decrement,
        Self::Min,
        Self::Max,
        Self::And,
        Self::Or,
        Self::Xor,
    ];

    pub fn operands(self) -> usize {
        match self {
            Self::Load | Self::Increment | Self::Decrement => 0,
            Self::CompareExchange => 2,
            _ => 1,
        }
    }

    /// The operation that makes the new value from the old one and the operand, or 1 if it has none.
    pub fn arithmetic(self, scalar: Scalar) -> Option<Op> {
        Some(match self {
            Self::Load | Self::Store | Self::Exchange | Self::CompareExchange => return None,
            Self::Add if scalar.is_float() => Op::FAdd,
            Self::Add | Self::Increment => Op::IAdd,
            Self::Sub | Self::Decrement => Op::ISub,
            Self::Min if scalar.is_signed() => Op::SMin,
            Self::Min => Op::UMin,
            Self::Max if scalar.is_signed() => Op::SMax,
            Self::Max => Op::UMax,
            Self::And => Op::BitAnd,
            Self::Or => Op::BitOr,
            Self::Xor => Op::BitXor,
        })
    }

    /// Operations of one class give one final value in any order.
    pub fn commuting_class(self) -> Option<Self> {
        match self {
            Self::Load | Self::Store | Self::Exchange | Self::CompareExchange => None,
            Self::Add | Self::Sub | Self::Increment | Self::Decrement => Some(Self::Add),
            other => Some(other),
        }
    }

    pub fn allows(self, order: Order) -> bool {
        match self {
            Self::Load => !order.releases(),
            Self::Store => !order.acquires(),
            _ => true,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Atomic {
    pub op: AtomicOp,
    pub place: Place,
    pub operands: Vec<Expr>,
    pub semantics: Semantics,
    /// Receives the old value.
    pub result: Option<VarId>,
}

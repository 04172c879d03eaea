//! The ways to run one test, and the instructions that each makes of its steps.

use std::fmt;

use ir::{AtomicOp, Order};
use serde::{Deserialize, Serialize};

use super::test::{Observed, Step, Test};

macro_rules! axis {
    ($(#[$about:meta])* $axis:ident { $($(#[$doc:meta])* $value:ident = $word:literal,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum $axis { $($(#[$doc])* #[serde(rename = $word)] $value),* }

        impl $axis {
            const ALL: &[Self] = &[$(Self::$value),*];
            const WORDS: &[&str] = &[$($word),*];
        }
    };
}

axis! {
    /// Where an instance's threads and locations are.
    Placement {
        /// Storage memory, with each thread in another workgroup.
        Across = "across",
        /// Storage memory, with all threads in one workgroup.
        Within = "within",
        Workgroup = "workgroup",
    }
}

axis! {
    Ordering {
        Relaxed = "relaxed",
        /// Every load acquires, and every store releases.
        AcquireRelease = "acquire-release",
        /// Relaxed, with an acquire-release fence between a thread's accesses.
        Fenced = "fenced",
    }
}

axis! {
    Accesses {
        LoadStore = "load-store",
        /// Stores become exchanges, and loads add zero.
        ReadModifyWrite = "rmw",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Variant {
    pub placement: Placement,
    pub ordering: Ordering,
    pub accesses: Accesses,
}

/// One instruction of a thread. The model judges these, and the harness emits them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Instruction {
    Access(Access),
    Fence,
    Barrier,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Access {
    /// `Load`, `Store`, `Exchange`, or `Add` of zero.
    pub op: AtomicOp,
    pub order: Order,
    pub location: usize,
    pub value: u32,
    /// What the value read counts for in the outcome.
    pub weight: u32,
}

impl Variant {
    /// The words that name variants, axis by axis.
    pub const AXES: [&[&str]; 3] = [Placement::WORDS, Ordering::WORDS, Accesses::WORDS];
    pub const PLAINEST: Self = Self {
        placement: Placement::Across,
        ordering: Ordering::Relaxed,
        accesses: Accesses::LoadStore,
    };

    pub fn words(self) -> [&'static str; 3] {
        [
            Placement::WORDS[self.placement as usize],
            Ordering::WORDS[self.ordering as usize],
            Accesses::WORDS[self.accesses as usize],
        ]
    }

    /// WGSL's atomics are relaxed and it has no fences. Printed as WGSL, any other variant would
    /// lose just what forbids its outcome.
    pub fn is_portable(self) -> bool {
        self.ordering == Ordering::Relaxed
    }

    pub(super) fn instructions(self, test: &Test) -> Vec<Vec<Instruction>> {
        let thread = |steps: &Vec<Step>| {
            let mut instructions = Vec::new();
            for &step in steps {
                if self.ordering == Ordering::Fenced && !instructions.is_empty() {
                    instructions.push(Instruction::Fence);
                }
                instructions.push(self.instruction(test, step));
            }
            instructions
        };
        test.threads.iter().map(thread).collect()
    }

    fn instruction(self, test: &Test, step: Step) -> Instruction {
        let Step::Access {
            location,
            register,
            value,
        } = step
        else {
            return Instruction::Barrier;
        };
        let (op, strongest) = match (self.accesses, register, value) {
            (Accesses::LoadStore, _, None) => (AtomicOp::Load, Order::Acquire),
            (Accesses::LoadStore, None, _) => (AtomicOp::Store, Order::Release),
            (_, _, None) => (AtomicOp::Add, Order::AcquireRelease),
            _ => (AtomicOp::Exchange, Order::AcquireRelease),
        };
        Instruction::Access(Access {
            op,
            order: match self.ordering {
                Ordering::AcquireRelease => strongest,
                _ => Order::Relaxed,
            },
            location,
            value: value.unwrap_or(0),
            weight: register.map_or(0, |register| test.weight(Observed::Register(register))),
        })
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.words().join(","))
    }
}

impl Test {
    pub fn has_variant(&self, variant: Variant) -> bool {
        if self.has_barrier() {
            return variant.placement != Placement::Across && variant.ordering == Ordering::Relaxed;
        }
        variant.ordering != Ordering::Fenced || self.threads.iter().any(|steps| steps.len() > 1)
    }

    /// Each relaxed variant comes before those that add ordering to it.
    pub fn variants(&self) -> Vec<Variant> {
        let mut variants = Vec::new();
        for &placement in Placement::ALL {
            for &accesses in Accesses::ALL {
                variants.extend(Ordering::ALL.iter().map(|&ordering| Variant {
                    placement,
                    ordering,
                    accesses,
                }));
            }
        }
        variants.retain(|&variant| self.has_variant(variant));
        variants
    }
}

//! Weakens memory semantics within the combinations that Vulkan allows.

use spirv::MemorySemantics as Semantics;

/// What memory semantics lose.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Weakening {
    Everything,
    Acquire,
    Release,
    WorkgroupMemory,
    StorageMemory,
    Availability,
    Visibility,
}

const BOTH_ORDERS: Semantics = Semantics::ACQUIRE_RELEASE.union(Semantics::SEQUENTIALLY_CONSISTENT);
const CLASSES: Semantics = Semantics::UNIFORM_MEMORY
    .union(Semantics::WORKGROUP_MEMORY)
    .union(Semantics::IMAGE_MEMORY)
    .union(Semantics::OUTPUT_MEMORY);

impl Weakening {
    /// An order needs a storage class and the reverse; availability needs release, and visibility acquire.
    pub fn apply(self, bits: u32) -> u32 {
        let old = Semantics::from_bits_retain(bits);
        let acquires =
            old.intersects(BOTH_ORDERS | Semantics::ACQUIRE) && self != Weakening::Acquire;
        let releases =
            old.intersects(BOTH_ORDERS | Semantics::RELEASE) && self != Weakening::Release;
        let order = match (acquires, releases) {
            (true, true) => Semantics::ACQUIRE_RELEASE,
            (true, false) => Semantics::ACQUIRE,
            (false, true) => Semantics::RELEASE,
            (false, false) => Semantics::empty(),
        };
        let lost = match self {
            Weakening::Everything => CLASSES,
            Weakening::WorkgroupMemory => Semantics::WORKGROUP_MEMORY,
            Weakening::StorageMemory => Semantics::UNIFORM_MEMORY,
            Weakening::Release | Weakening::Availability => Semantics::MAKE_AVAILABLE,
            Weakening::Acquire | Weakening::Visibility => Semantics::MAKE_VISIBLE,
        };
        let kept = old - lost - BOTH_ORDERS - Semantics::ACQUIRE - Semantics::RELEASE;
        if order.is_empty() || !kept.intersects(CLASSES) {
            old & Semantics::VOLATILE
        } else {
            kept | order
        }
        .bits()
    }

    /// Whether the semantics have what this takes away.
    pub fn affects(self, bits: u32) -> bool {
        let old = Semantics::from_bits_retain(bits);
        let needed = match self {
            Weakening::Everything => CLASSES,
            Weakening::Acquire => BOTH_ORDERS | Semantics::ACQUIRE,
            Weakening::Release => BOTH_ORDERS | Semantics::RELEASE,
            Weakening::WorkgroupMemory => Semantics::WORKGROUP_MEMORY,
            Weakening::StorageMemory => Semantics::UNIFORM_MEMORY,
            Weakening::Availability => Semantics::MAKE_AVAILABLE,
            Weakening::Visibility => Semantics::MAKE_VISIBLE,
        };
        !is_relaxed(bits) && old.intersects(needed)
    }
}

pub(crate) fn is_relaxed(bits: u32) -> bool {
    !Semantics::from_bits_retain(bits)
        .intersects(BOTH_ORDERS | Semantics::ACQUIRE | Semantics::RELEASE)
}

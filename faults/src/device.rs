//! Which faults a device can show at all.

use std::collections::BTreeSet;

use spirv::{Op, Scope};

use crate::Fault;
use crate::operation::{Change, Domain, Memory, Pattern, Rewrite, Variant};
use crate::semantics::Weakening;

/// What runs a device's shaders.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Processor {
    Gpu,
    X86,
    /// A CPU with a weak memory order, such as Arm.
    OtherCpu,
}

impl Processor {
    /// What a software driver on this machine runs on.
    pub const HOST: Processor = if cfg!(any(target_arch = "x86", target_arch = "x86_64")) {
        Processor::X86
    } else {
        Processor::OtherCpu
    };
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceTraits {
    pub processor: Processor,
    /// Named as in [`Fault::features`].
    pub features: BTreeSet<String>,
}

const NARROW_AND_WIDE: [&str; 3] = ["shaderInt8", "shaderInt16", "shaderInt64"];

impl Fault {
    /// The Vulkan features without which no program has a site for this fault.
    pub fn features(&self) -> Vec<&'static str> {
        let domain = self.sites.operation().domain;
        let mut features = match domain {
            Domain::Subgroups(feature) => vec![feature],
            Domain::Plain(features) => features.to_vec(),
            _ => Vec::new(),
        };
        features.extend(match self.sites.variant {
            Some(Variant::Int(64)) if domain == Domain::Atomics => {
                &["shaderInt64", "shaderBufferInt64Atomics"][..]
            }
            Some(Variant::Int(8)) => &["shaderInt8"],
            Some(Variant::Int(16)) => &["shaderInt16"],
            Some(Variant::Int(64)) => &["shaderInt64"],
            Some(Variant::Half) => &["shaderFloat16"],
            Some(Variant::In(Memory::Address)) => &["bufferDeviceAddress"],
            _ => &[],
        });
        if let Rewrite::Named(
            _,
            Change::Private | Change::Weaken(Weakening::Availability | Weakening::Visibility),
        ) = self.rewrite()
        {
            features.push("vulkanMemoryModel");
        }
        features
    }

    /// Why the device cannot show this fault, by the specification or by its hardware.
    pub fn unobservable(&self, device: &DeviceTraits) -> Option<&'static str> {
        let has = |feature: &&str| device.features.contains(*feature);
        let operation = self.sites.operation();
        if !self.features().iter().all(has) {
            return Some("the device lacks a feature that the operation needs");
        }
        if operation.domain == Domain::Widths && !NARROW_AND_WIDE.iter().any(has) {
            return Some("the device has integers of one width only");
        }
        let Rewrite::Named(_, change) = self.rewrite() else {
            return None;
        };
        match (device.processor, operation.pattern, change) {
            (Processor::Gpu, ..) => None,
            (_, Pattern::Barrier(Scope::Subgroup), _) => Some(
                "on a CPU a subgroup is the lanes of one thread's vector instructions, which run in step",
            ),
            (_, _, Change::Narrow(_)) => {
                Some("a CPU's atomics and fences have no scope: each covers every core")
            }
            (
                _,
                _,
                Change::Private | Change::Weaken(Weakening::Availability | Weakening::Visibility),
            ) => Some(
                "a CPU's caches are coherent, so every write becomes available and visible unasked",
            ),
            (Processor::X86, _, Change::Weaken(_))
            | (Processor::X86, Pattern::Core(Op::MemoryBarrier), _) => Some(
                "x86 gives every load acquire order and every store release order, and Vulkan promises no more",
            ),
            _ => None,
        }
    }
}

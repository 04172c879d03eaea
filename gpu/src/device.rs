//! What is known of a device without opening it.

use std::collections::{BTreeMap, BTreeSet};
use std::{fmt, path::PathBuf, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::Error;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    #[default]
    Vulkan,
    Wgpu,
    Browser,
}

impl Backend {
    pub const ALL: [Self; 3] = [Self::Vulkan, Self::Wgpu, Self::Browser];

    pub fn name(self) -> &'static str {
        match self {
            Self::Vulkan => "vulkan",
            Self::Wgpu => "wgpu",
            Self::Browser => "browser",
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Backend {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let found = Self::ALL.into_iter().find(|backend| backend.name() == name);
        found.ok_or_else(|| Error::UnknownBackend(name.into()))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Device {
    pub backend: Backend,
    pub name: String,
    pub vendor: String,
    pub driver: String,
    pub driver_version: String,
    /// Tells two builds with one version apart: a hash of the driver's library.
    pub driver_build: String,
    /// Environment variables that change what the driver does.
    pub settings: BTreeMap<String, String>,
    pub software: bool,
    /// Vulkan's feature and extension names and `spirv`, or else `wgsl`.
    pub features: BTreeSet<String>,
    pub max_invocations: u32,
    pub max_workgroup_size: [u32; 3],
    pub max_workgroup_bytes: u32,
    pub subgroup_size: u32,
    /// The sizes that a compute pipeline may require.
    pub subgroup_sizes: Vec<u32>,
    /// How many subgroups of a required size a workgroup may have.
    pub max_workgroup_subgroups: u32,
    pub address: Address,
}

/// Where a worker finds a device.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Address {
    /// The ICD file of a Vulkan driver.
    pub icd: Option<PathBuf>,
    /// Its place among that driver's devices of the same name.
    pub index: usize,
    /// The browser that joined by a [`crate::Link`]. Only that link's process can reach it.
    #[serde(skip)]
    pub tab: Option<crate::Tab>,
}

impl Device {
    pub fn has(&self, feature: &str) -> bool {
        self.features.contains(feature)
    }

    /// Whether both are one piece of hardware behind one driver, whatever the back end.
    pub fn is_twin_of(&self, other: &Device) -> bool {
        self.name == other.name
            && self.driver_build == other.driver_build
            && self.address.index == other.address.index
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} ({} {}, {})",
            self.name, self.driver, self.driver_version, self.backend
        )
    }
}

/// Sets each device's [`Address::index`].
pub(crate) fn number(devices: &mut [Device]) {
    for at in 0..devices.len() {
        let namesakes = devices[..at]
            .iter()
            .filter(|other| other.name == devices[at].name);
        devices[at].address.index = namesakes.count();
    }
}

/// The name behind a PCI or Khronos vendor ID.
pub(crate) fn vendor_name(id: u32) -> String {
    match id {
        0x1002 => "AMD",
        0x1010 => "Imagination",
        0x106b => "Apple",
        0x10de => "NVIDIA",
        0x13b5 => "Arm",
        0x1414 => "Microsoft",
        0x144d => "Samsung",
        0x14e4 => "Broadcom",
        0x1ae0 => "Google",
        0x5143 => "Qualcomm",
        0x8086 => "Intel",
        0x10005 => "Mesa",
        _ => return format!("{id:#06x}"),
    }
    .into()
}

/// The driver settings in this process's environment.
pub(crate) fn settings() -> BTreeMap<String, String> {
    const PREFIXES: &[&str] = &[
        "ACO_",
        "AGX_MESA_",
        "AMD_DEBUG",
        "ANV_",
        "ASAHI_MESA_",
        "BIFROST_MESA_",
        "GALLIVM_",
        "INTEL_DEBUG",
        "INTEL_SIMD_DEBUG",
        "IR3_",
        "LP_",
        "LVP_",
        "MESA_SPIRV_",
        "MESA_VK_VERSION_OVERRIDE",
        "MVK_CONFIG_",
        "NAK_",
        "NIR_",
        "NVK_",
        "PANVK_",
        "RADV_",
        "SHADERFARM_FAULTS",
        "TU_DEBUG",
        "V3D_",
        "VK_INSTANCE_LAYERS",
        "VK_LOADER_LAYERS_ENABLE",
    ];
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .filter(|(name, value)| {
            !value.is_empty() && PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        })
        .collect()
}

/// Where `wanted` is among the devices that a worker sees now.
pub(crate) fn find(devices: &[Device], wanted: &Device) -> Result<usize, String> {
    let is_wanted = |device: &Device| {
        device.name == wanted.name
            && device.driver_version == wanted.driver_version
            && device.address.index == wanted.address.index
    };
    devices
        .iter()
        .position(is_wanted)
        .ok_or_else(|| "it is gone, or its driver has changed; start again".into())
}

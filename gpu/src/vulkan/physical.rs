//! The instance, and what its physical devices offer.

use std::collections::BTreeSet;
use std::ffi::{CStr, FromBytesUntilNulError};

use ash::vk;

use super::features::{self, Chain};
use crate::device::{number, vendor_name};
use crate::{Backend, Device};

/// The newest version whose rules this back end follows.
const API_VERSION: u32 = vk::API_VERSION_1_3;

pub struct Physical {
    pub handle: vk::PhysicalDevice,
    pub version: u32,
    pub limits: vk::PhysicalDeviceLimits,
    pub queue_family: u32,
    pub timestamp_bits: u32,
}

pub fn loader() -> Result<&'static ash::Entry, String> {
    // SAFETY: the system's Vulkan loader, which is never unloaded.
    let entry = unsafe { ash::Entry::load() }.map_err(|error| error.to_string())?;
    Ok(Box::leak(Box::new(entry)))
}

/// Which extensions to use.
#[derive(Clone, Copy, PartialEq)]
pub enum Extensions {
    All,
    /// Validation layers report what they do not know as an error.
    NoYoung,
}

/// What the validation layers can check. They must be there: the loader ignores a missing layer that
/// the environment names, which would pass for a clean run.
pub fn validated_extensions() -> Result<Extensions, String> {
    // SAFETY: takes no handles.
    let layers = unsafe { loader()?.enumerate_instance_layer_properties() }.unwrap_or_default();
    let layer = layers
        .iter()
        .find(|layer| text(layer.layer_name_as_c_str()) == crate::worker::VALIDATION_LAYER);
    let layer = layer.ok_or(
        "the validation layers are missing; install them (Debian, Ubuntu: vulkan-validationlayers)",
    )?;
    Ok(if layer.spec_version >= vk::HEADER_VERSION_COMPLETE {
        Extensions::All
    } else {
        Extensions::NoYoung
    })
}

/// An instance that lasts as long as the process.
pub fn instance(entry: &ash::Entry) -> Result<ash::Instance, String> {
    let application = vk::ApplicationInfo::default()
        .application_name(c"shaderfarm")
        .api_version(API_VERSION);
    let mut info = vk::InstanceCreateInfo::default().application_info(&application);
    let portability = [ash::khr::portability_enumeration::NAME.as_ptr()];
    if cfg!(target_vendor = "apple") {
        info = info
            .enabled_extension_names(&portability)
            .flags(vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR);
    }
    // SAFETY: `info` points only to locals that outlive the call.
    unsafe { entry.create_instance(&info, None) }
        .map_err(|error| format!("vkCreateInstance: {error:?}"))
}

/// The devices with Vulkan 1.1 and a compute queue.
pub fn devices(instance: &ash::Instance, extensions: Extensions) -> (Vec<Physical>, Vec<Device>) {
    // SAFETY: the instance is alive. A driver with no device may answer with an error.
    let handles = unsafe { instance.enumerate_physical_devices() }.unwrap_or_default();
    let physicals: Vec<_> = handles
        .into_iter()
        .filter_map(|handle| usable(instance, handle))
        .collect();
    let mut devices: Vec<_> = physicals
        .iter()
        .map(|physical| describe(instance, physical, extensions))
        .collect();
    number(&mut devices);
    (physicals, devices)
}

fn usable(instance: &ash::Instance, handle: vk::PhysicalDevice) -> Option<Physical> {
    // SAFETY: `handle` came from this instance.
    let (properties, families) = unsafe {
        (
            instance.get_physical_device_properties(handle),
            instance.get_physical_device_queue_family_properties(handle),
        )
    };
    let family = families
        .iter()
        .position(|family| family.queue_flags.contains(vk::QueueFlags::COMPUTE))?;
    (properties.api_version >= vk::API_VERSION_1_1).then(|| Physical {
        handle,
        version: properties.api_version.min(API_VERSION),
        limits: properties.limits,
        queue_family: family as u32,
        timestamp_bits: families[family].timestamp_valid_bits,
    })
}

fn text(name: Result<&CStr, FromBytesUntilNulError>) -> String {
    name.unwrap_or_default().to_string_lossy().trim().into()
}

fn features(
    instance: &ash::Instance,
    physical: &Physical,
    extensions: Extensions,
) -> BTreeSet<String> {
    // SAFETY: the handle came from this instance.
    let offered = unsafe { instance.enumerate_device_extension_properties(physical.handle) }
        .unwrap_or_default();
    let offered = offered
        .iter()
        .map(|extension| text(extension.extension_name_as_c_str()))
        .filter(|name| extensions == Extensions::All || !features::is_young(name))
        .collect();
    let mut names: BTreeSet<String> = features::extensions(&offered).map(Into::into).collect();
    let mut chain = Chain::new(physical.version, &offered);
    // SAFETY: as above, and the chain holds only structures that the device knows.
    unsafe { instance.get_physical_device_features2(physical.handle, chain.head()) };
    chain.members(|name, on| names.extend((*on == vk::TRUE).then_some(name)));
    names.extend(
        (1..=vk::api_version_minor(physical.version)).map(|minor| format!("vulkan1.{minor}")),
    );
    names.insert("spirv".into());
    names
}

/// The float modes that shaders may ask for, such as `shaderDenormPreserveFloat16`.
fn float_controls(of: &vk::PhysicalDeviceFloatControlsProperties) -> impl Iterator<Item = String> {
    let modes = [
        (
            "SignedZeroInfNanPreserve",
            [
                of.shader_signed_zero_inf_nan_preserve_float16,
                of.shader_signed_zero_inf_nan_preserve_float32,
                of.shader_signed_zero_inf_nan_preserve_float64,
            ],
        ),
        (
            "DenormPreserve",
            [
                of.shader_denorm_preserve_float16,
                of.shader_denorm_preserve_float32,
                of.shader_denorm_preserve_float64,
            ],
        ),
        (
            "DenormFlushToZero",
            [
                of.shader_denorm_flush_to_zero_float16,
                of.shader_denorm_flush_to_zero_float32,
                of.shader_denorm_flush_to_zero_float64,
            ],
        ),
        (
            "RoundingModeRTE",
            [
                of.shader_rounding_mode_rte_float16,
                of.shader_rounding_mode_rte_float32,
                of.shader_rounding_mode_rte_float64,
            ],
        ),
        (
            "RoundingModeRTZ",
            [
                of.shader_rounding_mode_rtz_float16,
                of.shader_rounding_mode_rtz_float32,
                of.shader_rounding_mode_rtz_float64,
            ],
        ),
    ];
    modes.into_iter().flat_map(|(mode, widths)| {
        let supported = [16, 32, 64]
            .into_iter()
            .zip(widths)
            .filter(|(_, on)| *on == vk::TRUE);
        supported.map(move |(width, _)| format!("shader{mode}Float{width}"))
    })
}

fn describe(instance: &ash::Instance, physical: &Physical, extensions: Extensions) -> Device {
    let mut features = features(instance, physical, extensions);
    let mut subgroup = vk::PhysicalDeviceSubgroupProperties::default();
    let mut driver = vk::PhysicalDeviceDriverProperties::default();
    let mut sizes = vk::PhysicalDeviceSubgroupSizeControlProperties::default();
    let mut floats = vk::PhysicalDeviceFloatControlsProperties::default();
    let mut all = vk::PhysicalDeviceProperties2::default().push_next(&mut subgroup);
    if features.contains("vulkan1.2") || features.contains("VK_KHR_shader_float_controls") {
        all = all.push_next(&mut floats);
    }
    if features.contains("vulkan1.2") || features.contains("VK_KHR_driver_properties") {
        all = all.push_next(&mut driver);
    }
    if features.contains("subgroupSizeControl") {
        all = all.push_next(&mut sizes);
    }
    // SAFETY: the handle came from this instance, and the device knows each chained structure.
    unsafe { instance.get_physical_device_properties2(physical.handle, &mut all) };
    let properties = all.properties;
    features.extend(float_controls(&floats));

    if subgroup
        .supported_stages
        .contains(vk::ShaderStageFlags::COMPUTE)
    {
        // In the order of the bits of VkSubgroupFeatureFlags.
        let operations = [
            "Basic",
            "Vote",
            "Arithmetic",
            "Ballot",
            "Shuffle",
            "ShuffleRelative",
            "Clustered",
            "Quad",
        ];
        let supported = (0..)
            .zip(operations)
            .filter(|(bit, _)| subgroup.supported_operations.as_raw() >> bit & 1 == 1);
        features.extend(supported.map(|(_, operation)| format!("subgroup{operation}")));
    }
    let may_require = |size: &u32| {
        sizes
            .required_subgroup_size_stages
            .contains(vk::ShaderStageFlags::COMPUTE)
            && (sizes.min_subgroup_size..=sizes.max_subgroup_size).contains(size)
    };
    let vendor = vendor_name(properties.vendor_id);
    let driver_name = text(driver.driver_name_as_c_str());
    let driver_info = text(driver.driver_info_as_c_str());
    let version = properties.driver_version;
    Device {
        backend: Backend::Vulkan,
        name: text(properties.device_name_as_c_str()),
        driver: if driver_name.is_empty() {
            vendor.clone()
        } else {
            driver_name
        },
        // Vendors pack the number as they like, so their own text is better where it holds one.
        driver_version: if driver_info.contains(|c: char| c.is_ascii_digit()) {
            driver_info
        } else {
            format!(
                "{}.{}.{}",
                version >> 22,
                vk::api_version_minor(version),
                vk::api_version_patch(version)
            )
        },
        vendor,
        software: properties.device_type == vk::PhysicalDeviceType::CPU,
        features,
        max_invocations: physical.limits.max_compute_work_group_invocations,
        max_workgroup_size: physical.limits.max_compute_work_group_size,
        max_workgroup_bytes: physical.limits.max_compute_shared_memory_size,
        subgroup_size: subgroup.subgroup_size,
        subgroup_sizes: (0..8).map(|power| 1 << power).filter(may_require).collect(),
        max_workgroup_subgroups: sizes.max_compute_workgroup_subgroups,
        ..Device::default()
    }
}

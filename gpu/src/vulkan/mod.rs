//! The Vulkan back end, through ash.
//!
//! The device lives until its process ends, so only what jobs replace is ever destroyed.

mod features;
mod interface;
mod memory;
mod module;
mod physical;
mod pipeline;
mod queue;
mod run;

use std::ffi::CString;
use std::rc::Rc;

use ash::vk;

pub use physical::{Extensions, loader, validated_extensions};

use crate::engine::{Recent, Stop};
use crate::{Device, Options, Outcome};

/// What every object of an open device needs.
struct Context {
    device: ash::Device,
    physical: physical::Physical,
    described: Device,
    memory: vk::PhysicalDeviceMemoryProperties,
    get_address: Option<vk::PFN_vkGetBufferDeviceAddress>,
}

pub struct Vulkan {
    context: &'static Context,
    queue: queue::Queue,
    pipelines: Recent<Rc<pipeline::Compiled>>,
    descriptors: pipeline::Descriptors,
    /// All of a job's buffers, side by side.
    storage: Option<memory::Block>,
    /// Their first contents, and after those the reads.
    staging: Option<memory::Block>,
}

pub fn probe(entry: &ash::Entry, extensions: Extensions) -> Result<Vec<Device>, String> {
    Ok(physical::devices(&physical::instance(entry)?, extensions).1)
}

impl Vulkan {
    pub fn open(wanted: &Device, options: Options, extensions: Extensions) -> Result<Self, String> {
        let instance = physical::instance(loader()?)?;
        let (mut physicals, mut devices) = physical::devices(&instance, extensions);
        let at = crate::device::find(&devices, wanted)?;
        let (physical, described) = (physicals.swap_remove(at), devices.swap_remove(at));

        let mut chain = features::Chain::new(physical.version, &described.features);
        chain.members(|name, on| {
            *on = (described.has(&name)
                && (name != "robustBufferAccess" || options.robust_buffer_access))
                .into();
        });
        let extensions: Vec<_> = features::extensions(&described.features)
            .flat_map(CString::new)
            .collect();
        let extensions: Vec<_> = extensions.iter().map(|name| name.as_ptr()).collect();
        let queues = [vk::DeviceQueueCreateInfo::default()
            .queue_family_index(physical.queue_family)
            .queue_priorities(&[1.0])];
        let info = vk::DeviceCreateInfo::default()
            .queue_create_infos(&queues)
            .enabled_extension_names(&extensions);
        // SAFETY: the device offers each extension and feature, and `info` points only to live locals.
        let device =
            unsafe { instance.create_device(physical.handle, &info.push_next(chain.head()), None) }
                .map_err(|error| format!("vkCreateDevice: {error:?}"))?;

        let get_address = described.has("bufferDeviceAddress").then(|| {
            if described.has("vulkan1.2") {
                device.fp_v1_2().get_buffer_device_address
            } else {
                ash::khr::buffer_device_address::Device::new(&instance, &device)
                    .fp()
                    .get_buffer_device_address_khr
            }
        });
        // SAFETY: the handle came from this instance.
        let memory = unsafe { instance.get_physical_device_memory_properties(physical.handle) };
        let context = Box::leak(Box::new(Context {
            device,
            physical,
            described,
            memory,
            get_address,
        }));
        Ok(Self {
            context,
            queue: queue::Queue::new(context)
                .map_err(|error| format!("cannot set up its queue: {error:?}"))?,
            pipelines: Recent::new(),
            descriptors: pipeline::Descriptors::new(context),
            storage: None,
            staging: None,
        })
    }
}

/// What it means for a job that `call` failed.
fn failed(call: &'static str) -> impl Fn(vk::Result) -> Stop {
    move |error| {
        let told = format!("{call}: {error:?}");
        match error {
            vk::Result::ERROR_DEVICE_LOST => Stop::Outcome(Outcome::DeviceLost(told)),
            // Others share the device's memory, so running out proves nothing against the driver.
            vk::Result::ERROR_OUT_OF_DEVICE_MEMORY | vk::Result::ERROR_OUT_OF_HOST_MEMORY => {
                Stop::unsupported(told)
            }
            _ if matches!(call, "vkCreateShaderModule" | "vkCreateComputePipelines") => {
                Stop::rejected(told)
            }
            _ => Stop::Outcome(Outcome::Crash(told)),
        }
    }
}

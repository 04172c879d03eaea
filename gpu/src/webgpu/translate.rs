//! The SPIR-V that wgpu gives the driver.
//!
//! wgpu hides it, and naga's options depend on the device in many ways. So wgpu itself compiles the
//! pipeline, on a device whose `vkCreateShaderModule` is ours: it takes the words and fails. The
//! driver never sees them, so this works for shaders that crash it too.

use std::cell::Cell;
use std::ffi::{CStr, c_void};

use ash::vk;
use wgpu::hal::api::Vulkan;

use super::{check, compile, descriptor};
use crate::engine::{Layout, Plan, Stop};
use crate::{Command, Job, Pipeline, Shader};

thread_local! {
    static TAKEN: Cell<Option<Vec<u32>>> = const { Cell::new(None) };
}

unsafe extern "system" fn take_module(
    _: vk::Device,
    info: *const vk::ShaderModuleCreateInfo,
    _: *const vk::AllocationCallbacks,
    _: *mut vk::ShaderModule,
) -> vk::Result {
    // SAFETY: Vulkan's contract for this call is that `info` and its code are valid.
    let words = unsafe { std::slice::from_raw_parts((*info).p_code, (*info).code_size / 4) };
    TAKEN.set(Some(words.to_vec()));
    vk::Result::ERROR_OUT_OF_HOST_MEMORY
}

/// A second wgpu device on the same `VkDevice`.
fn tapped(
    adapter: &wgpu::Adapter,
    device: &wgpu::Device,
) -> Result<(wgpu::Device, wgpu::Queue), Stop> {
    let descriptor = descriptor(adapter);
    // SAFETY: the `VkDevice` was made from this adapter with these extensions and features. It
    // outlives the new device, whose callback keeps it from being destroyed, and its queue is used
    // by this thread alone.
    unsafe {
        let (Some(hal_adapter), Some(hal)) =
            (adapter.as_hal::<Vulkan>(), device.as_hal::<Vulkan>())
        else {
            return Err(Stop::unsupported("spirv"));
        };
        let (instance, handle) = (
            hal.shared_instance().raw_instance(),
            hal.raw_device().handle(),
        );
        let load = |name: &CStr| match name.to_bytes() {
            b"vkCreateShaderModule" => take_module as vk::PFN_vkCreateShaderModule as *const c_void,
            _ => instance
                .get_device_proc_addr(handle, name.as_ptr())
                .map_or(std::ptr::null(), |call| call as *const c_void),
        };
        let opened = hal_adapter.device_from_raw(
            ash::Device::load_with(load, handle),
            Some(Box::new(|| {})),
            hal.enabled_device_extensions(),
            descriptor.required_features,
            &descriptor.required_limits,
            &descriptor.memory_hints,
            hal.queue_family_index(),
            hal.queue_index(),
        );
        let opened = opened.map_err(|error| Stop::Failed(error.to_string()))?;
        adapter
            .create_device_from_hal(opened, &descriptor)
            .map_err(|error| Stop::Failed(error.to_string()))
    }
}

fn pipeline(
    adapter: &wgpu::Adapter,
    device: &wgpu::Device,
    wgsl: &Pipeline,
    layout: &Layout,
) -> Result<Pipeline, Stop> {
    let (device, _queue) = tapped(adapter, device)?;
    TAKEN.take();
    let compiled = compile::pipeline(&device, wgsl, layout);
    let Some(words) = TAKEN.take() else {
        return Err(compiled.err().unwrap_or_else(|| {
            Stop::Failed("wgpu made a pipeline without a shader module".into())
        }));
    };
    // naga has folded the overrides in.
    Ok(Pipeline {
        shader: Shader::Spirv(words),
        entry_point: wgsl.entry_point.clone(),
        constants: Vec::new(),
        subgroup_size: None,
        subgroup_flags: Default::default(),
    })
}

pub fn job(adapter: &wgpu::Adapter, device: &wgpu::Device, job: &Job) -> Result<Job, Stop> {
    let plan = Plan::of(job);
    check(job, &plan)?;
    let pipelines = plan
        .variants
        .iter()
        .map(|(index, layout)| pipeline(adapter, device, &job.pipelines[*index], layout));
    let mut translated = Job {
        pipelines: pipelines.collect::<Result<_, _>>()?,
        ..job.clone()
    };
    rebind(
        &mut translated.commands,
        &plan,
        &mut plan.dispatches.iter().map(|(_, variant)| *variant),
    );
    Ok(translated)
}

/// wgpu numbers each set's bindings from 0, in order.
fn rebind(commands: &mut [Command], plan: &Plan, variants: &mut impl Iterator<Item = usize>) {
    for command in commands {
        match command {
            Command::Dispatch(group) => {
                for (dispatch, variant) in group.iter_mut().zip(&mut *variants) {
                    dispatch.pipeline = variant;
                    for bound in &mut dispatch.bindings {
                        let earlier = plan.variants[variant]
                            .1
                            .set(bound.set)
                            .filter(|slot| slot.binding < bound.binding);
                        bound.binding = earlier.count() as u32;
                    }
                }
            }
            Command::Repeat { commands, .. } => rebind(commands, plan, variants),
            Command::Copy { .. } | Command::Read(_) => {}
        }
    }
}

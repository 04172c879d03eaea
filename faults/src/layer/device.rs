//! The device calls that the layer intercepts.
//!
//! A steady miscompilation is planted when the module is created. Any other fault leaves a mark on the module, which
//! passes to its pipelines and, if the fault fires, to the command buffer that binds one. For a flaky miscompilation
//! the mark holds a faulty twin of the module or pipeline, which is bound in place of the sound one.

use std::collections::HashMap;
use std::ffi::{CStr, c_void};
use std::sync::{Mutex, OnceLock};
use std::{process, ptr, slice, thread};

use ash::vk;

use super::loader::{device_of, entry_point, lock};
use super::planted::{Draw, Effect, Failure, Planted};
use crate::plant::{occurs, plant};

pub(super) struct Device {
    pub get_proc_addr: vk::PFN_vkGetDeviceProcAddr,
    pub next: ash::DeviceFnV1_0,
    queue_submit2: vk::PFN_vkQueueSubmit2,
    queue_submit2_khr: vk::PFN_vkQueueSubmit2,
    faults: Vec<Planted>,
    modules: Mutex<HashMap<vk::ShaderModule, Vec<Mark<vk::ShaderModule>>>>,
    pipelines: Mutex<HashMap<vk::Pipeline, Vec<Mark<vk::Pipeline>>>>,
    recordings: Mutex<HashMap<vk::CommandBuffer, Recording>>,
    /// A device that hung or was lost stays so.
    broken: OnceLock<Failure>,
}

#[derive(Clone, Copy)]
struct Mark<Twin> {
    /// An index into [`Device::faults`].
    fault: usize,
    twin: Option<Twin>,
}

/// What becomes of a module's code.
struct Compiled {
    /// With the steady miscompilations, if any has a site.
    faulty: Option<Vec<u32>>,
    marks: Vec<Mark<Vec<u32>>>,
}

struct Recording {
    draw: Draw,
    /// The fault that strikes when this is submitted.
    failing: Option<usize>,
}

pub(super) fn intercept(name: &[u8]) -> vk::PFN_vkVoidFunction {
    match name {
        b"vkCreateShaderModule" => {
            entry_point!(create_shader_module as vk::PFN_vkCreateShaderModule)
        }
        b"vkDestroyShaderModule" => {
            entry_point!(destroy_shader_module as vk::PFN_vkDestroyShaderModule)
        }
        b"vkCreateComputePipelines" => {
            entry_point!(create_compute_pipelines as vk::PFN_vkCreateComputePipelines)
        }
        b"vkDestroyPipeline" => entry_point!(destroy_pipeline as vk::PFN_vkDestroyPipeline),
        b"vkBeginCommandBuffer" => {
            entry_point!(begin_command_buffer as vk::PFN_vkBeginCommandBuffer)
        }
        b"vkCmdBindPipeline" => entry_point!(cmd_bind_pipeline as vk::PFN_vkCmdBindPipeline),
        b"vkQueueSubmit" => entry_point!(queue_submit as vk::PFN_vkQueueSubmit),
        b"vkQueueSubmit2" => entry_point!(queue_submit2::<false> as vk::PFN_vkQueueSubmit2),
        b"vkQueueSubmit2KHR" => entry_point!(queue_submit2::<true> as vk::PFN_vkQueueSubmit2),
        b"vkQueueWaitIdle" => entry_point!(queue_wait_idle as vk::PFN_vkQueueWaitIdle),
        b"vkDeviceWaitIdle" => entry_point!(device_wait_idle as vk::PFN_vkDeviceWaitIdle),
        _ => None,
    }
}

fn announce(fault: &Planted) {
    eprintln!("planted fault {}", fault.name);
}

fn crash(fault: &Planted) -> ! {
    announce(fault);
    process::abort()
}

impl Device {
    pub fn new(
        get_proc_addr: vk::PFN_vkGetDeviceProcAddr,
        load: impl Fn(&CStr) -> *const c_void,
        faults: Vec<Planted>,
    ) -> Device {
        Device {
            get_proc_addr,
            next: ash::DeviceFnV1_0::load(&load),
            queue_submit2: ash::DeviceFnV1_3::load(&load).queue_submit2,
            queue_submit2_khr: ash::khr::synchronization2::DeviceFn::load(&load).queue_submit2_khr,
            faults,
            modules: Mutex::default(),
            pipelines: Mutex::default(),
            recordings: Mutex::default(),
            broken: OnceLock::new(),
        }
    }

    /// Fails as a compiler does, or lists the faults that may strike later, with the code of their twins.
    fn compile(&self, code: &[u32]) -> Result<Compiled, vk::Result> {
        let steady: Vec<_> = (self.faults.iter())
            .filter_map(|planted| match planted.effect {
                Effect::Miscompile(fault) if !planted.is_flaky() => Some(fault),
                _ => None,
            })
            .collect();
        let mut marks = Vec::new();
        for (index, planted) in self.faults.iter().enumerate() {
            let twin = match planted.effect {
                Effect::Miscompile(fault)
                    if planted.is_flaky() && plant(&[fault], code).is_some() =>
                {
                    plant(&[&[fault], &steady[..]].concat(), code)
                }
                Effect::Fail(failure, sites) if occurs(sites, code) => match failure {
                    Failure::Crash if !planted.is_flaky() => crash(planted),
                    Failure::Reject if planted.fires(Draw::random()) => {
                        announce(planted);
                        return Err(vk::Result::ERROR_INVALID_SHADER_NV);
                    }
                    Failure::Reject => continue,
                    _ => None,
                },
                _ => continue,
            };
            marks.push(Mark { fault: index, twin });
        }
        Ok(Compiled {
            faulty: plant(&steady, code),
            marks,
        })
    }

    /// What a submission returns in place of being run, if a fault strikes it.
    fn strike(&self, mut buffers: impl Iterator<Item = vk::CommandBuffer>) -> Option<vk::Result> {
        let recordings = lock(&self.recordings);
        if let Some(planted) =
            buffers.find_map(|buffer| Some(&self.faults[recordings.get(&buffer)?.failing?]))
        {
            match planted.effect {
                Effect::Fail(failure @ (Failure::Hang | Failure::DeviceLost), _) => {
                    announce(planted);
                    self.broken.get_or_init(|| failure);
                }
                _ => crash(planted),
            }
        }
        // A hung queue accepts work, and never signals its fence.
        let hung = *self.broken.get()? == Failure::Hang;
        Some(if hung {
            vk::Result::SUCCESS
        } else {
            vk::Result::ERROR_DEVICE_LOST
        })
    }

    fn after_wait(&self, result: vk::Result) -> vk::Result {
        match self.broken.get() {
            None => result,
            Some(Failure::Hang) => loop {
                thread::park();
            },
            Some(_) => vk::Result::ERROR_DEVICE_LOST,
        }
    }
}

/// # Safety
/// Unless `count` is 0, `first` must point to that many live elements.
unsafe fn array<'a, T>(first: *const T, count: u32) -> &'a [T] {
    if count == 0 {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe { slice::from_raw_parts(first, count as usize) }
}

/// Gives each mark a twin made from its own. A driver that cannot make one is left with the sound object.
fn pass_on<A, B>(
    marks: &[Mark<A>],
    mut make: impl FnMut(&A) -> Result<B, vk::Result>,
) -> Vec<Mark<B>> {
    let pass = |mark: &Mark<A>| {
        Some(Mark {
            fault: mark.fault,
            twin: mark.twin.as_ref().map(&mut make).transpose().ok()?,
        })
    };
    marks.iter().filter_map(pass).collect()
}

unsafe extern "system" fn create_shader_module(
    handle: vk::Device,
    info: *const vk::ShaderModuleCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    out: *mut vk::ShaderModule,
) -> vk::Result {
    // SAFETY: Vulkan's valid usage makes the handle, the structure and its code live.
    let (device, info, code) = unsafe {
        (
            device_of(handle),
            *info,
            array((*info).p_code, ((*info).code_size / 4) as u32),
        )
    };
    let create = |code: &[u32], allocator| {
        let mut module = vk::ShaderModule::null();
        // SAFETY: the caller's structure, with other valid code.
        unsafe {
            (device.next.create_shader_module)(handle, &info.code(code), allocator, &mut module)
        }
        .result_with_success(module)
    };
    let created = device.compile(code).and_then(|Compiled { faulty, marks }| {
        let module = create(faulty.as_deref().unwrap_or(code), allocator)?;
        let marks = pass_on(&marks, |code| create(code, ptr::null()));
        lock(&device.modules).insert(module, marks);
        // SAFETY: the caller gave this place for the handle.
        unsafe { *out = module };
        Ok(())
    });
    created.err().unwrap_or(vk::Result::SUCCESS)
}

unsafe extern "system" fn destroy_shader_module(
    handle: vk::Device,
    module: vk::ShaderModule,
    allocator: *const vk::AllocationCallbacks,
) {
    // SAFETY: the arguments are the caller's, and twins live exactly as long as their module.
    unsafe {
        let device = device_of(handle);
        let marks = lock(&device.modules).remove(&module);
        for twin in marks.into_iter().flatten().filter_map(|mark| mark.twin) {
            (device.next.destroy_shader_module)(handle, twin, ptr::null());
        }
        (device.next.destroy_shader_module)(handle, module, allocator);
    }
}

unsafe extern "system" fn create_compute_pipelines(
    handle: vk::Device,
    cache: vk::PipelineCache,
    count: u32,
    infos: *const vk::ComputePipelineCreateInfo,
    allocator: *const vk::AllocationCallbacks,
    out: *mut vk::Pipeline,
) -> vk::Result {
    // SAFETY: the arguments are the caller's. A twin has the interface of its module, so the same structure fits it.
    unsafe {
        let device = device_of(handle);
        let create = device.next.create_compute_pipelines;
        let result = create(handle, cache, count, infos, allocator, out);
        for (info, &pipeline) in array(infos, count).iter().zip(array(out, count)) {
            let marks = lock(&device.modules)
                .get(&info.stage.module)
                .cloned()
                .unwrap_or_default();
            if pipeline != vk::Pipeline::null() {
                let marks = pass_on(&marks, |&module| {
                    let info = info.stage(info.stage.module(module));
                    let mut twin = vk::Pipeline::null();
                    create(handle, cache, 1, &info, ptr::null(), &mut twin)
                        .result_with_success(twin)
                });
                lock(&device.pipelines).insert(pipeline, marks);
            }
        }
        result
    }
}

unsafe extern "system" fn destroy_pipeline(
    handle: vk::Device,
    pipeline: vk::Pipeline,
    allocator: *const vk::AllocationCallbacks,
) {
    // SAFETY: the arguments are the caller's, and a twin is in use only when its pipeline is.
    unsafe {
        let device = device_of(handle);
        let marks = lock(&device.pipelines).remove(&pipeline);
        for twin in marks.into_iter().flatten().filter_map(|mark| mark.twin) {
            (device.next.destroy_pipeline)(handle, twin, ptr::null());
        }
        (device.next.destroy_pipeline)(handle, pipeline, allocator);
    }
}

unsafe extern "system" fn begin_command_buffer(
    buffer: vk::CommandBuffer,
    info: *const vk::CommandBufferBeginInfo,
) -> vk::Result {
    // SAFETY: the arguments are the caller's.
    unsafe {
        let device = device_of(buffer);
        lock(&device.recordings).insert(
            buffer,
            Recording {
                draw: Draw::random(),
                failing: None,
            },
        );
        (device.next.begin_command_buffer)(buffer, info)
    }
}

unsafe extern "system" fn cmd_bind_pipeline(
    buffer: vk::CommandBuffer,
    point: vk::PipelineBindPoint,
    sound: vk::Pipeline,
) {
    // SAFETY: Vulkan passes a live command buffer.
    let device = unsafe { device_of(buffer) };
    let mut twin = None;
    if let Some(recording) = lock(&device.recordings).get_mut(&buffer) {
        for mark in lock(&device.pipelines).get(&sound).into_iter().flatten() {
            if device.faults[mark.fault].fires(recording.draw) {
                twin = twin.or(mark.twin);
                recording.failing = recording
                    .failing
                    .or(mark.twin.is_none().then_some(mark.fault));
            }
        }
    }
    // SAFETY: a twin has the layout of its pipeline.
    unsafe { (device.next.cmd_bind_pipeline)(buffer, point, twin.unwrap_or(sound)) }
}

unsafe extern "system" fn queue_submit(
    queue: vk::Queue,
    count: u32,
    submits: *const vk::SubmitInfo,
    fence: vk::Fence,
) -> vk::Result {
    // SAFETY: the arguments are the caller's, and each array has the length given beside it.
    unsafe {
        let device = device_of(queue);
        let buffers = array(submits, count)
            .iter()
            .flat_map(|one| array(one.p_command_buffers, one.command_buffer_count));
        device
            .strike(buffers.copied())
            .unwrap_or_else(|| (device.next.queue_submit)(queue, count, submits, fence))
    }
}

unsafe extern "system" fn queue_submit2<const KHR: bool>(
    queue: vk::Queue,
    count: u32,
    submits: *const vk::SubmitInfo2,
    fence: vk::Fence,
) -> vk::Result {
    // SAFETY: the arguments are the caller's, and each array has the length given beside it.
    unsafe {
        let device = device_of(queue);
        let next = if KHR {
            device.queue_submit2_khr
        } else {
            device.queue_submit2
        };
        let infos = array(submits, count)
            .iter()
            .flat_map(|one| array(one.p_command_buffer_infos, one.command_buffer_info_count));
        device
            .strike(infos.map(|info| info.command_buffer))
            .unwrap_or_else(|| next(queue, count, submits, fence))
    }
}

unsafe extern "system" fn queue_wait_idle(queue: vk::Queue) -> vk::Result {
    // SAFETY: Vulkan passes a live queue.
    unsafe {
        let device = device_of(queue);
        device.after_wait((device.next.queue_wait_idle)(queue))
    }
}

unsafe extern "system" fn device_wait_idle(handle: vk::Device) -> vk::Result {
    // SAFETY: Vulkan passes a live device.
    unsafe {
        let device = device_of(handle);
        device.after_wait((device.next.device_wait_idle)(handle))
    }
}

//! The wgpu back end, and the rules that it shares with browsers.

mod compile;
mod record;
mod rules;
mod translate;

use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};

pub use rules::check;

use crate::device::{find, number, vendor_name};
use crate::engine::{Engine, Plan, Recent, Stop};
use crate::{Backend, Device, Job, Outcome, Output};

pub struct Wgpu {
    adapter: wgpu::Adapter,
    device: wgpu::Device,
    queue: wgpu::Queue,
    lost: Arc<OnceLock<String>>,
    pipelines: Recent<wgpu::ComputePipeline>,
    kept: record::Kept,
}

impl Device {
    /// The versions of wgpu and naga, for a device behind them. Otherwise empty.
    pub fn backend_version(&self) -> String {
        match self.backend {
            Backend::Wgpu => format!("{} (naga {})", locked("wgpu"), locked("naga")),
            Backend::Vulkan | Backend::Browser => String::new(),
        }
    }
}

/// The version of a library in this build. Neither wgpu nor naga tells its own.
fn locked(library: &str) -> &'static str {
    let name = format!("name = \"{library}\"");
    let mut lines = include_str!("../../../Cargo.lock").lines();
    lines.find(|line| *line == name);
    let version = lines.next().and_then(|line| line.split('"').nth(1));
    version.expect("Cargo.lock has the library's version")
}

/// Native wgpu has done its work by the time that it returns a future.
fn now<T>(future: impl Future<Output = T>) -> T {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => value,
        Poll::Pending => unreachable!("a native wgpu future was not ready"),
    }
}

/// The adapters of the one Vulkan driver that this process sees, or else those of Metal and D3D12.
fn adapters(on_vulkan: bool) -> (Vec<wgpu::Adapter>, Vec<Device>) {
    let backends = if on_vulkan {
        wgpu::Backends::VULKAN
    } else {
        wgpu::Backends::METAL | wgpu::Backends::DX12
    };
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends,
        // The default flags differ between debug and release builds, and with them the SPIR-V.
        flags: wgpu::InstanceFlags::ALLOW_UNDERLYING_NONCOMPLIANT_ADAPTER,
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let adapters = now(instance.enumerate_adapters(backends));
    let mut devices: Vec<_> = adapters.iter().map(describe).collect();
    number(&mut devices);
    (adapters, devices)
}

fn describe(adapter: &wgpu::Adapter) -> Device {
    let (info, limits) = (adapter.get_info(), adapter.limits());
    Device {
        backend: Backend::Wgpu,
        name: info.name.trim().into(),
        vendor: vendor_name(info.vendor),
        driver: info.backend.to_string(),
        driver_version: format!("{} {}", info.driver, info.driver_info)
            .trim()
            .into(),
        software: info.device_type == wgpu::DeviceType::Cpu,
        features: ["wgsl".into()].into(),
        max_invocations: limits.max_compute_invocations_per_workgroup,
        max_workgroup_size: [
            limits.max_compute_workgroup_size_x,
            limits.max_compute_workgroup_size_y,
            limits.max_compute_workgroup_size_z,
        ],
        max_workgroup_bytes: limits.max_compute_workgroup_storage_size,
        subgroup_size: info.subgroup_max_size,
        ..Device::default()
    }
}

/// With `twins`, the same driver's Vulkan devices, each adapter takes its twin's identity.
fn identified(twins: Option<&[Device]>) -> (Vec<wgpu::Adapter>, Vec<Device>) {
    let (adapters, devices) = adapters(twins.is_some());
    let identify = |(adapter, device): (wgpu::Adapter, Device)| {
        let Some(twins) = twins else {
            return Some((adapter, device));
        };
        let is_twin =
            |twin: &&Device| twin.name == device.name && twin.address.index == device.address.index;
        let Device {
            vendor,
            driver,
            driver_version,
            driver_build,
            subgroup_size,
            ..
        } = twins.iter().find(is_twin)?.clone();
        Some((
            adapter,
            Device {
                vendor,
                driver,
                driver_version,
                driver_build,
                subgroup_size,
                ..device
            },
        ))
    };
    adapters
        .into_iter()
        .zip(devices)
        .filter_map(identify)
        .unzip()
}

pub fn probe(twins: Option<&[Device]>) -> Vec<Device> {
    identified(twins).1
}

fn descriptor(adapter: &wgpu::Adapter) -> wgpu::DeviceDescriptor<'static> {
    wgpu::DeviceDescriptor {
        required_features: adapter.features() & wgpu::Features::TIMESTAMP_QUERY,
        required_limits: adapter.limits(),
        // The default takes hundreds of megabytes for each worker.
        memory_hints: wgpu::MemoryHints::MemoryUsage,
        ..Default::default()
    }
}

/// Runs `work` and gives the first error that wgpu raised meanwhile.
fn caught<T>(device: &wgpu::Device, work: impl FnOnce() -> T) -> (T, Option<wgpu::Error>) {
    use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
    let scopes = [Validation, Internal, OutOfMemory].map(|filter| device.push_error_scope(filter));
    let value = work();
    let errors: Vec<_> = scopes
        .into_iter()
        .rev()
        .filter_map(|scope| now(scope.pop()))
        .collect();
    (value, errors.into_iter().next())
}

impl Wgpu {
    pub fn open(wanted: &Device, twins: Option<&[Device]>) -> Result<Self, String> {
        let (mut adapters, devices) = identified(twins);
        let adapter = adapters.swap_remove(find(&devices, wanted)?);
        let (device, queue) = now(adapter.request_device(&descriptor(&adapter)))
            .map_err(|error| error.to_string())?;
        let lost = Arc::new(OnceLock::new());
        let noted = Arc::clone(&lost);
        device.set_device_lost_callback(move |_, message| drop(noted.set(message)));
        Ok(Self {
            adapter,
            device,
            queue,
            lost,
            pipelines: Recent::new(),
            kept: record::Kept::default(),
        })
    }

    fn compile_and_run(&mut self, job: &Job, compiled: &mut dyn FnMut()) -> Result<Output, Stop> {
        let plan = Plan::of(job);
        check(job, &plan)?;
        rules::check_limits(job, &plan, &self.device.limits())?;
        for (index, pipeline) in job.pipelines.iter().enumerate() {
            if plan.variants.iter().all(|(used, _)| *used != index) {
                compile::module(&self.device, pipeline)?;
            }
        }
        let pipelines = self.pipelines.compile(job, &plan, |pipeline, layout| {
            compile::pipeline(&self.device, pipeline, layout)
        })?;
        // When the driver refuses a pipeline, wgpu raises no error but gives the device up.
        if self
            .lost
            .get()
            .is_some_and(|why| why.contains("Unexpected"))
        {
            return Err(Stop::rejected("the driver refused the pipeline"));
        }
        compiled();
        match caught(&self.device, || {
            record::execute(
                &self.device,
                &self.queue,
                &mut self.kept,
                job,
                &plan,
                &pipelines,
            )
        }) {
            (output, None) => output,
            (_, Some(error)) => {
                // A buffer that could not be made stays invalid.
                self.kept = record::Kept::default();
                Err(match error {
                    wgpu::Error::Validation { description, .. } => Stop::Malformed(description),
                    wgpu::Error::OutOfMemory { .. } => Stop::unsupported("out of memory"),
                    wgpu::Error::Internal { description, .. } => {
                        Stop::Outcome(Outcome::Crash(description))
                    }
                })
            }
        }
    }
}

impl Engine for Wgpu {
    fn run(&mut self, job: &Job, compiled: &mut dyn FnMut()) -> Result<Output, Stop> {
        let output = self.compile_and_run(job, compiled);
        match self.lost.get() {
            // wgpu gives a device up when memory runs out, which proves nothing against the driver.
            Some(why) if why.to_lowercase().contains("memory") => Err(Stop::Failed(why.clone())),
            Some(_) if matches!(output, Err(Stop::Outcome(Outcome::Rejected(_)))) => output,
            Some(why) => Err(Stop::Outcome(Outcome::DeviceLost(why.clone()))),
            None => output,
        }
    }

    fn explain_panic(&self, told: String) -> Stop {
        // wgpu panics when the device is lost while it waits.
        Stop::Outcome(match self.lost.get() {
            Some(why) => Outcome::DeviceLost(why.clone()),
            None if told.contains("device is lost") => Outcome::DeviceLost(told),
            None => Outcome::Crash(told),
        })
    }

    fn is_usable_after(&self, stop: &Stop) -> bool {
        // naga holds no state and calls no driver, and wgpu's locks and error scopes unwind.
        let in_naga = matches!(stop, Stop::Outcome(Outcome::Crash(told)) if told.starts_with("panicked at naga-"));
        self.lost.get().is_none() && (stop.is_orderly() || in_naga)
    }

    fn forget_pipelines(&mut self) {
        self.pipelines.clear();
    }

    fn translate(&mut self, job: &Job) -> Result<Job, Stop> {
        translate::job(&self.adapter, &self.device, job)
    }
}

//! Builds wgpu pipelines, and tells naga's refusals from the job's own faults.

use std::error::Error;

use wgpu::wgc::validation::StageError;

use super::{caught, now};
use crate::engine::{Layout, Slot, Stop};
use crate::{BindingKind, Constant, Pipeline, Shader};

pub fn module(device: &wgpu::Device, pipeline: &Pipeline) -> Result<wgpu::ShaderModule, Stop> {
    let Shader::Wgsl(source) = &pipeline.shader else {
        return Err(Stop::unsupported("spirv"));
    };
    let descriptor = wgpu::ShaderModuleDescriptor {
        label: None,
        source: wgpu::ShaderSource::Wgsl(source.into()),
    };
    match caught(device, || device.create_shader_module(descriptor)) {
        (module, None) => Ok(module),
        (module, Some(error)) => {
            let messages = now(module.get_compilation_info()).messages;
            let messages: Vec<_> = messages
                .iter()
                .map(|message| message.message.trim())
                .collect();
            Err(if messages.is_empty() {
                refusal(&error)
            } else {
                Stop::rejected(messages.join("\n"))
            })
        }
    }
}

pub fn pipeline(
    device: &wgpu::Device,
    pipeline: &Pipeline,
    layout: &Layout,
) -> Result<wgpu::ComputePipeline, Stop> {
    let module = module(device, pipeline)?;
    let layout = match caught(device, || pipeline_layout(device, layout)) {
        (layout, None) => layout,
        (_, Some(error)) => return Err(Stop::unsupported(error.to_string())),
    };
    let ids: Vec<_> = pipeline
        .constants
        .iter()
        .map(|(id, _)| id.to_string())
        .collect();
    let values = pipeline.constants.iter().map(|(_, value)| match *value {
        Constant::Bool(value) => f64::from(value),
        Constant::U32(value) => value.into(),
        Constant::I32(value) => value.into(),
        Constant::F32(value) => value.into(),
    });
    let constants: Vec<_> = ids.iter().map(String::as_str).zip(values).collect();
    let descriptor = wgpu::ComputePipelineDescriptor {
        label: None,
        layout: Some(&layout),
        module: &module,
        entry_point: Some(&pipeline.entry_point),
        compilation_options: wgpu::PipelineCompilationOptions {
            constants: &constants,
            zero_initialize_workgroup_memory: true,
        },
        cache: None,
    };
    match caught(device, || device.create_compute_pipeline(&descriptor)) {
        (pipeline, None) => Ok(pipeline),
        (_, Some(error)) => Err(refusal(&error)),
    }
}

fn pipeline_layout(device: &wgpu::Device, layout: &Layout) -> wgpu::PipelineLayout {
    let entry = |slot: &Slot| {
        let ty = match slot.kind {
            BindingKind::Storage => wgpu::BufferBindingType::Storage { read_only: false },
            BindingKind::ReadOnlyStorage => wgpu::BufferBindingType::Storage { read_only: true },
            BindingKind::Uniform => wgpu::BufferBindingType::Uniform,
        };
        let ty = wgpu::BindingType::Buffer {
            ty,
            has_dynamic_offset: false,
            min_binding_size: None,
        };
        wgpu::BindGroupLayoutEntry {
            binding: slot.binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty,
            count: None,
        }
    };
    let group = |set| {
        let entries: Vec<_> = layout.set(set).map(entry).collect();
        (!entries.is_empty()).then(|| {
            device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
                label: None,
                entries: &entries,
            })
        })
    };
    let groups: Vec<_> = (0..layout.sets()).map(group).collect();
    let groups: Vec<_> = groups.iter().map(Option::as_ref).collect();
    device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
        label: None,
        bind_group_layouts: &groups,
        immediate_size: 0,
    })
}

fn refusal(error: &wgpu::Error) -> Stop {
    let causes: Vec<_> =
        std::iter::successors(Some(error as &dyn Error), |&error| error.source()).collect();
    // The first two only say "Validation Error" and name the call.
    let told = causes
        .iter()
        .skip(2)
        .map(|cause| cause.to_string().trim().to_owned())
        .collect::<Vec<_>>()
        .join("\n");
    let told = if told.is_empty() {
        error.to_string()
    } else {
        told
    };
    // wgpu passes naga's errors about overrides on as text.
    let names_wrong_override = [
        "Missing value for pipeline-overridable",
        "' not found in the shader",
    ]
    .iter()
    .any(|text| told.contains(text));
    match causes
        .iter()
        .find_map(|cause| cause.downcast_ref::<StageError>())
    {
        Some(
            StageError::InvalidWorkgroupSize(_)
            | StageError::WorkgroupStorageSizeLimitExceeded { .. },
        ) => Stop::unsupported(told),
        Some(_) => Stop::Malformed(told),
        None if names_wrong_override => Stop::Malformed(told),
        None if matches!(error, wgpu::Error::OutOfMemory { .. }) => {
            Stop::unsupported("out of memory")
        }
        None => Stop::rejected(told),
    }
}

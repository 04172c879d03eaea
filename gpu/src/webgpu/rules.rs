//! The jobs that WebGPU cannot express.

use crate::check::Totals;
use crate::engine::{Plan, Stop, bindable, within};
use crate::{BindingKind, Command, Constant, Job, Shader};

fn lacks(what: &str, is_used: bool) -> Result<(), Stop> {
    if is_used {
        Err(Stop::unsupported(what))
    } else {
        Ok(())
    }
}

/// What holds on every WebGPU device.
pub fn check(job: &Job, plan: &Plan) -> Result<(), Stop> {
    for pipeline in &job.pipelines {
        lacks("spirv", matches!(pipeline.shader, Shader::Spirv(_)))?;
        lacks("subgroupSizeControl", pipeline.subgroup_size.is_some())?;
        lacks("computeFullSubgroups", pipeline.subgroup_flags.full)?;
        let is_infinite = |(_, value): &(u32, Constant)| matches!(value, Constant::F32(value) if !value.is_finite());
        lacks(
            "overrides that are not finite",
            pipeline.constants.iter().any(is_infinite),
        )?;
    }
    lacks(
        "bufferDeviceAddress",
        job.buffers
            .iter()
            .any(|buffer| !buffer.addresses.is_empty()),
    )?;
    for (dispatch, _) in &plan.dispatches {
        lacks("push constants", !dispatch.push_constants.is_empty())?;
        for bound in &dispatch.bindings {
            lacks("arrays of descriptors", bound.ranges.len() > 1)?;
        }
        for written in dispatch
            .bindings
            .iter()
            .filter(|bound| bound.kind == BindingKind::Storage)
        {
            let buffer = written.ranges[0].buffer;
            let is_read_only = |other: &crate::Binding| {
                other.kind != BindingKind::Storage && other.ranges[0].buffer == buffer
            };
            lacks(
                "one buffer bound both writable and read-only",
                dispatch.bindings.iter().any(is_read_only),
            )?;
        }
    }
    lacks(
        "copies and reads of part of a word",
        has_partial_words(job, &job.commands),
    )
}

/// Only a buffer's last word may be partial, since buffers are padded.
fn has_partial_words(job: &Job, commands: &[Command]) -> bool {
    let is_partial = |range: &crate::Range| {
        let reaches_end =
            range.offset + range.size == job.buffers[range.buffer].contents.len() as u64;
        !range.offset.is_multiple_of(4) || !(range.size.is_multiple_of(4) || reaches_end)
    };
    commands.iter().any(|command| match command {
        Command::Dispatch(_) => false,
        Command::Copy { from, to } => is_partial(from) || is_partial(to),
        Command::Read(range) => !range.offset.is_multiple_of(4),
        Command::Repeat { commands, .. } => has_partial_words(job, commands),
    })
}

pub fn check_limits(job: &Job, plan: &Plan, limits: &wgpu::Limits) -> Result<(), Stop> {
    let largest = job
        .buffers
        .iter()
        .map(|buffer| buffer.contents.len() as u64)
        .max()
        .unwrap_or(0);
    within(
        "bytes in a buffer",
        largest.max(Totals::of(&job.commands).read_bytes),
        limits.max_buffer_size,
    )?;
    for (_, layout) in &plan.variants {
        within("bind groups", layout.sets(), limits.max_bind_groups)?;
        within(
            "storage buffers",
            layout.storage_buffers(),
            limits.max_storage_buffers_per_shader_stage,
        )?;
        within(
            "uniform buffers",
            layout.uniform_buffers(),
            limits.max_uniform_buffers_per_shader_stage,
        )?;
    }
    for (dispatch, _) in &plan.dispatches {
        for count in dispatch.workgroups {
            within(
                "workgroups along a dispatch's side",
                count,
                limits.max_compute_workgroups_per_dimension,
            )?;
        }
        for bound in &dispatch.bindings {
            let (alignment, max_size) = match bound.kind {
                BindingKind::Uniform => (
                    limits.min_uniform_buffer_offset_alignment,
                    limits.max_uniform_buffer_binding_size,
                ),
                _ => (
                    limits.min_storage_buffer_offset_alignment,
                    limits.max_storage_buffer_binding_size,
                ),
            };
            bindable(&bound.ranges[0], alignment.into(), max_size)?;
        }
    }
    Ok(())
}

//! Runs one job's commands through wgpu.

use std::num::NonZeroU64;

use wgpu::BufferUsages as Usage;

use crate::check::{Totals, padded};
use crate::engine::{Plan, Step, Stop, split_reads};
use crate::{Binding, Dispatch, Job, Outcome, Output, Range};

/// Bounds the memory that a long `Repeat` takes, and the timestamps in one submission.
const BATCH_COMMANDS: u32 = 512;
const TIMESTAMP_PAIR_BYTES: u64 = 16;

/// What is kept from job to job.
#[derive(Default)]
pub struct Kept {
    /// One per buffer of the job: WebGPU tracks access by whole buffers.
    buffers: Vec<Option<wgpu::Buffer>>,
    /// The reads, and after them the timestamps.
    readback: Option<wgpu::Buffer>,
    /// For copies within one buffer, and for resolving timestamps.
    detour: Option<wgpu::Buffer>,
    queries: Option<wgpu::QuerySet>,
}

fn reserve(
    slot: &mut Option<wgpu::Buffer>,
    device: &wgpu::Device,
    usage: Usage,
    size: u64,
) -> wgpu::Buffer {
    let size = padded(size.max(1));
    let make = || {
        device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation: false,
        })
    };
    let buffer = slot
        .take()
        .filter(|buffer| buffer.size() >= size)
        .unwrap_or_else(make);
    slot.insert(buffer).clone()
}

fn upload(
    device: &wgpu::Device,
    queue: &wgpu::Queue,
    slots: &mut Vec<Option<wgpu::Buffer>>,
    job: &Job,
) -> Vec<wgpu::Buffer> {
    slots.resize(job.buffers.len(), None);
    let fill = |(slot, described): (_, &crate::Buffer)| {
        let usage = Usage::STORAGE | Usage::UNIFORM | Usage::COPY_SRC | Usage::COPY_DST;
        let buffer = reserve(slot, device, usage, described.contents.len() as u64);
        let (words, rest) = described
            .contents
            .split_at(described.contents.len() / 4 * 4);
        if !words.is_empty() {
            queue.write_buffer(&buffer, 0, words);
        }
        if !rest.is_empty() {
            queue.write_buffer(&buffer, words.len() as u64, &[rest, &[0; 3]].concat()[..4]);
        }
        buffer
    };
    slots.iter_mut().zip(&job.buffers).map(fill).collect()
}

fn bind_groups(
    device: &wgpu::Device,
    dispatch: &Dispatch,
    pipeline: &wgpu::ComputePipeline,
    buffers: &[wgpu::Buffer],
) -> Vec<(u32, wgpu::BindGroup)> {
    let entry = |bound: &Binding| {
        let Range {
            buffer,
            offset,
            size,
        } = bound.ranges[0];
        let range = wgpu::BufferBinding {
            buffer: &buffers[buffer],
            offset,
            size: NonZeroU64::new(size),
        };
        wgpu::BindGroupEntry {
            binding: bound.binding,
            resource: wgpu::BindingResource::Buffer(range),
        }
    };
    let mut sets: Vec<_> = dispatch.bindings.iter().map(|bound| bound.set).collect();
    sets.sort_unstable();
    sets.dedup();
    let group = |set| {
        let entries: Vec<_> = dispatch
            .bindings
            .iter()
            .filter(|bound| bound.set == set)
            .map(entry)
            .collect();
        let layout = pipeline.get_bind_group_layout(set);
        (
            set,
            device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout: &layout,
                entries: &entries,
            }),
        )
    };
    sets.into_iter().map(group).collect()
}

pub fn execute(
    device: &wgpu::Device,
    queue: &wgpu::Queue,
    kept: &mut Kept,
    job: &Job,
    plan: &Plan,
    pipelines: &[wgpu::ComputePipeline],
) -> Result<Output, Stop> {
    let totals = Totals::of(&job.commands);
    if totals.timed > 0 && !device.features().contains(wgpu::Features::TIMESTAMP_QUERY) {
        return Err(Stop::unsupported("timestamps"));
    }
    let buffers = upload(device, queue, &mut kept.buffers, job);
    let groups: Vec<_> = plan
        .dispatches
        .iter()
        .map(|(dispatch, variant)| bind_groups(device, dispatch, &pipelines[*variant], &buffers))
        .collect();
    let size = totals.read_bytes + totals.timed * TIMESTAMP_PAIR_BYTES;
    let readback = reserve(
        &mut kept.readback,
        device,
        Usage::MAP_READ | Usage::COPY_DST,
        size,
    );

    let mut recorder = Recorder {
        device,
        queue,
        kept,
        readback: &readback,
        pass: None,
        encoder: device.create_command_encoder(&Default::default()),
        submitted: None,
        recorded: 0,
        timed: 0,
        timestamps_to: totals.read_bytes,
    };
    let (mut reads, mut read_to) = (Vec::new(), 0);
    plan.unroll(|step| match step {
        Step::Dispatch(group) => group.clone().try_for_each(|at| {
            let (dispatch, variant) = plan.dispatches[at];
            recorder.dispatch(dispatch, &pipelines[variant], &groups[at])
        }),
        Step::Copy { from, to } => recorder.copy(
            (&buffers[from.buffer], from.offset),
            (&buffers[to.buffer], to.offset),
            from.size,
        ),
        Step::Read(range) => {
            recorder.copy(
                (&buffers[range.buffer], range.offset),
                (&readback, read_to),
                range.size,
            )?;
            read_to += padded(range.size);
            reads.push(range.size);
            Ok(())
        }
    })?;
    recorder.submit();

    // A failure shows when the range is asked for.
    readback.map_async(wgpu::MapMode::Read, ..size.max(4), drop);
    wait(device, None)?;
    let mapped = readback
        .get_mapped_range(..size.max(4))
        .map_err(|error| Stop::Failed(error.to_string()))?;
    let ticks: Vec<[u64; 2]> =
        bytemuck::pod_collect_to_vec(&mapped[totals.read_bytes as usize..size as usize]);
    let nanoseconds = |[start, end]: [u64; 2]| {
        end.saturating_sub(start) as f64 * f64::from(queue.get_timestamp_period())
    };
    let output = Output {
        reads: split_reads(&mapped, &reads),
        nanoseconds: ticks.into_iter().map(nanoseconds).collect(),
    };
    drop(mapped);
    readback.unmap();
    Ok(output)
}

fn wait(
    device: &wgpu::Device,
    submission_index: Option<wgpu::SubmissionIndex>,
) -> Result<(), Stop> {
    let polled = device.poll(wgpu::PollType::Wait {
        submission_index,
        timeout: None,
    });
    polled
        .map(drop)
        .map_err(|error| Stop::Outcome(Outcome::DeviceLost(error.to_string())))
}

struct Recorder<'a> {
    device: &'a wgpu::Device,
    queue: &'a wgpu::Queue,
    kept: &'a mut Kept,
    readback: &'a wgpu::Buffer,
    /// Stays open over untimed dispatches: passes are costly, and WebGPU orders what is in one.
    pass: Option<wgpu::ComputePass<'static>>,
    encoder: wgpu::CommandEncoder,
    submitted: Option<wgpu::SubmissionIndex>,
    /// Commands, and timed dispatches among them, since the last submission.
    recorded: u32,
    timed: u32,
    timestamps_to: u64,
}

impl Recorder<'_> {
    fn make_room(&mut self) -> Result<(), Stop> {
        if self.recorded == BATCH_COMMANDS
            && let Some(earlier) = self.submit()
        {
            wait(self.device, Some(earlier))?;
        }
        self.recorded += 1;
        Ok(())
    }

    /// Gives the submission before this one.
    fn submit(&mut self) -> Option<wgpu::SubmissionIndex> {
        self.pass = None;
        if let Some(queries) = self.kept.queries.clone().filter(|_| self.timed > 0) {
            let size = u64::from(self.timed) * TIMESTAMP_PAIR_BYTES;
            let detour = self.detour(size);
            self.encoder
                .resolve_query_set(&queries, 0..2 * self.timed, &detour, 0);
            self.encoder
                .copy_buffer_to_buffer(&detour, 0, self.readback, self.timestamps_to, size);
            self.timestamps_to += size;
        }
        (self.recorded, self.timed) = (0, 0);
        let encoder = std::mem::replace(
            &mut self.encoder,
            self.device.create_command_encoder(&Default::default()),
        );
        std::mem::replace(&mut self.submitted, self.queue.submit([encoder.finish()]))
    }

    fn detour(&mut self, size: u64) -> wgpu::Buffer {
        reserve(
            &mut self.kept.detour,
            self.device,
            Usage::COPY_SRC | Usage::COPY_DST | Usage::QUERY_RESOLVE,
            size,
        )
    }

    fn copy(
        &mut self,
        from: (&wgpu::Buffer, u64),
        to: (&wgpu::Buffer, u64),
        size: u64,
    ) -> Result<(), Stop> {
        self.make_room()?;
        self.pass = None;
        let size = padded(size);
        if from.0 == to.0 {
            let detour = self.detour(size);
            self.encoder
                .copy_buffer_to_buffer(from.0, from.1, &detour, 0, size);
            self.encoder
                .copy_buffer_to_buffer(&detour, 0, to.0, to.1, size);
        } else {
            self.encoder
                .copy_buffer_to_buffer(from.0, from.1, to.0, to.1, size);
        }
        Ok(())
    }

    fn dispatch(
        &mut self,
        dispatch: &Dispatch,
        pipeline: &wgpu::ComputePipeline,
        groups: &[(u32, wgpu::BindGroup)],
    ) -> Result<(), Stop> {
        self.make_room()?;
        let mut descriptor = wgpu::ComputePassDescriptor::default();
        if dispatch.timed {
            self.pass = None;
            let queries = wgpu::QuerySetDescriptor {
                label: None,
                ty: wgpu::QueryType::Timestamp,
                count: 2 * BATCH_COMMANDS,
            };
            descriptor.timestamp_writes = Some(wgpu::ComputePassTimestampWrites {
                query_set: self
                    .kept
                    .queries
                    .get_or_insert_with(|| self.device.create_query_set(&queries)),
                beginning_of_pass_write_index: Some(2 * self.timed),
                end_of_pass_write_index: Some(2 * self.timed + 1),
            });
            self.timed += 1;
        }
        let pass = self.pass.get_or_insert_with(|| {
            self.encoder
                .begin_compute_pass(&descriptor)
                .forget_lifetime()
        });
        pass.set_pipeline(pipeline);
        for (set, group) in groups {
            pass.set_bind_group(*set, group, &[]);
        }
        let [x, y, z] = dispatch.workgroups;
        pass.dispatch_workgroups(x, y, z);
        if dispatch.timed {
            self.pass = None;
        }
        Ok(())
    }
}

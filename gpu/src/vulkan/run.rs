//! Runs one job: upload, commands, read back.

use std::rc::Rc;

use ash::vk;

use super::Vulkan;
use super::memory::{Block, Place};
use super::pipeline::Compiled;
use crate::check::{Totals, padded};
use crate::engine::{Engine, Plan, Step, Stop, split_reads, within};
use crate::{Job, Outcome, Output, RANGE_ALIGNMENT, Range};

impl Engine for Vulkan {
    fn run(&mut self, job: &Job, compiled: &mut dyn FnMut()) -> Result<Output, Stop> {
        let (context, plan) = (self.context, Plan::of(job));
        for (dispatch, _) in &plan.dispatches {
            for (count, limit) in dispatch
                .workgroups
                .into_iter()
                .zip(context.physical.limits.max_compute_work_group_count)
            {
                within("workgroups along a dispatch's side", count, limit)?;
            }
        }
        let pipelines = self.pipelines.compile(job, &plan, |pipeline, layout| {
            Compiled::new(context, pipeline, layout).map(Rc::new)
        })?;
        compiled();
        let output = self.execute(job, &plan, &pipelines);
        if !matches!(
            output,
            Err(Stop::Outcome(Outcome::DeviceLost(_) | Outcome::Crash(_)) | Stop::Failed(_))
        ) {
            self.descriptors.release()?;
        } else {
            // Work may still be pending, and the process is about to be replaced.
            std::mem::forget(pipelines);
        }
        output
    }

    fn forget_pipelines(&mut self) {
        self.pipelines.clear();
    }
}

impl Vulkan {
    fn execute(
        &mut self,
        job: &Job,
        plan: &Plan,
        pipelines: &[Rc<Compiled>],
    ) -> Result<Output, Stop> {
        let totals = Totals::of(&job.commands);
        let mut starts = vec![0];
        for (at, buffer) in job.buffers.iter().enumerate() {
            starts.push(
                starts[at] + (buffer.contents.len() as u64).next_multiple_of(RANGE_ALIGNMENT),
            );
        }
        let size = starts[job.buffers.len()];
        let offset = |range: &Range| starts[range.buffer] + range.offset;
        let storage = Block::reserve(&mut self.storage, self.context, Place::Device, size)?;
        let staging = Block::reserve(
            &mut self.staging,
            self.context,
            Place::Host,
            size + totals.read_bytes,
        )?;

        for (buffer, bounds) in job.buffers.iter().zip(starts.windows(2)) {
            let staged = &mut staging.bytes()[bounds[0] as usize..bounds[1] as usize];
            let (contents, padding) = staged.split_at_mut(buffer.contents.len());
            contents.copy_from_slice(&buffer.contents);
            padding.fill(0);
            for (at, target) in &buffer.addresses {
                contents[*at as usize..][..8]
                    .copy_from_slice(&(storage.address()? + offset(target)).to_le_bytes());
            }
        }
        let (device, host) = (storage.buffer, staging.buffer);
        let locate = |range: &Range| vk::DescriptorBufferInfo {
            buffer: device,
            offset: offset(range),
            range: range.size,
        };
        let sets = self.descriptors.write(plan, pipelines, locate)?;

        let queue = &mut self.queue;
        queue.begin(totals.timed as u32)?;
        let (mut reads, mut read_to, mut after_read) = (Vec::new(), size, false);
        let mut record = || {
            // The last job's commands are done, but only a barrier orders their writes before ours.
            queue.barrier();
            queue.copy((host, 0), (device, 0), size)?;
            plan.unroll(|step| {
                let is_read = matches!(step, Step::Read(_));
                if !(std::mem::replace(&mut after_read, is_read) && is_read) {
                    queue.barrier();
                }
                match step {
                    Step::Dispatch(group) => group.clone().try_for_each(|at| {
                        let (dispatch, variant) = plan.dispatches[at];
                        queue.dispatch(dispatch, &pipelines[variant], &sets[at])
                    }),
                    Step::Copy { from, to } => {
                        queue.copy((device, offset(from)), (device, offset(to)), from.size)
                    }
                    Step::Read(range) => {
                        queue.copy((device, offset(range)), (host, read_to), range.size)?;
                        read_to += padded(range.size);
                        reads.push(range.size);
                        Ok(())
                    }
                }
            })?;
            queue.finish()
        };
        let nanoseconds = record().map_err(|stop| match stop {
            // Out of memory halfway leaves the queue unusable.
            Stop::Outcome(Outcome::Unsupported(why)) => Stop::Failed(why),
            stop => stop,
        })?;
        Ok(Output {
            reads: split_reads(&staging.bytes()[size as usize..], &reads),
            nanoseconds,
        })
    }
}

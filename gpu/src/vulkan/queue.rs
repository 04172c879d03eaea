//! Records commands and submits them in batches, filling one batch while the device runs the other.

use ash::vk::{self, AccessFlags as Access, PipelineStageFlags as Stage};

use super::pipeline::Compiled;
use super::{Context, failed};
use crate::Dispatch;
use crate::engine::Stop;

/// Bounds the memory that a long `Repeat` takes.
const BATCH_COMMANDS: u32 = 2048;

struct Batch {
    pool: vk::CommandPool,
    commands: vk::CommandBuffer,
    fence: vk::Fence,
    submitted: bool,
}

/// Between [`Queue::begin`] and [`Queue::finish`], the first batch is being recorded.
pub struct Queue {
    context: &'static Context,
    queue: vk::Queue,
    batches: [Batch; 2],
    recorded: u32,
    bound: vk::Pipeline,
    queries: vk::QueryPool,
    query_capacity: u32,
    timestamps: u32,
}

impl Queue {
    pub fn new(context: &'static Context) -> Result<Self, vk::Result> {
        let (device, family) = (&context.device, context.physical.queue_family);
        // SAFETY: the device is alive and was made with one queue of this family.
        let batch = || unsafe {
            let pool = device.create_command_pool(
                &vk::CommandPoolCreateInfo::default().queue_family_index(family),
                None,
            )?;
            let info = vk::CommandBufferAllocateInfo::default()
                .command_pool(pool)
                .command_buffer_count(1);
            let commands = device.allocate_command_buffers(&info)?[0];
            let fence = device.create_fence(&vk::FenceCreateInfo::default(), None)?;
            Ok::<_, vk::Result>(Batch {
                pool,
                commands,
                fence,
                submitted: false,
            })
        };
        Ok(Self {
            context,
            // SAFETY: as above.
            queue: unsafe { device.get_device_queue(family, 0) },
            batches: [batch()?, batch()?],
            recorded: 0,
            bound: vk::Pipeline::null(),
            queries: vk::QueryPool::null(),
            query_capacity: 0,
            timestamps: 0,
        })
    }

    /// Starts a job with this many timed dispatches.
    pub fn begin(&mut self, timed: u32) -> Result<(), Stop> {
        let (device, queries) = (&self.context.device, 2 * timed);
        if timed > 0 && self.context.physical.timestamp_bits == 0 {
            return Err(Stop::unsupported("timestamps"));
        }
        if queries > self.query_capacity {
            let info = vk::QueryPoolCreateInfo::default()
                .query_type(vk::QueryType::TIMESTAMP)
                .query_count(queries);
            // SAFETY: the device is idle between jobs, and the old pool may be null.
            unsafe {
                let pool = device
                    .create_query_pool(&info, None)
                    .map_err(failed("vkCreateQueryPool"))?;
                device.destroy_query_pool(std::mem::replace(&mut self.queries, pool), None);
            }
            self.query_capacity = queries;
        }
        self.timestamps = 0;
        self.begin_batch()?;
        if queries > 0 {
            // SAFETY: recording, and the pool holds these queries.
            unsafe {
                device.cmd_reset_query_pool(self.batches[0].commands, self.queries, 0, queries)
            };
        }
        Ok(())
    }

    fn begin_batch(&mut self) -> Result<(), Stop> {
        self.wait(0)?;
        (self.recorded, self.bound) = (0, vk::Pipeline::null());
        let info = vk::CommandBufferBeginInfo::default()
            .flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
        // SAFETY: the buffer is new, or its pool was reset after its last use.
        unsafe {
            self.context
                .device
                .begin_command_buffer(self.batches[0].commands, &info)
        }
        .map_err(failed("vkBeginCommandBuffer"))
    }

    fn submit(&mut self) -> Result<(), Stop> {
        let (device, batch) = (&self.context.device, &mut self.batches[0]);
        let commands = [batch.commands];
        // SAFETY: recording, and the fence is unsignalled and not in use.
        unsafe {
            device
                .end_command_buffer(batch.commands)
                .map_err(failed("vkEndCommandBuffer"))?;
            let info = vk::SubmitInfo::default().command_buffers(&commands);
            device
                .queue_submit(self.queue, &[info], batch.fence)
                .map_err(failed("vkQueueSubmit"))?;
        }
        batch.submitted = true;
        Ok(())
    }

    /// Waits without a limit: the parent ends a worker that takes too long.
    fn wait(&mut self, batch: usize) -> Result<(), Stop> {
        let (device, batch) = (&self.context.device, &mut self.batches[batch]);
        if std::mem::take(&mut batch.submitted) {
            // SAFETY: the fence was submitted, and nothing is reset before it is signalled.
            unsafe {
                device
                    .wait_for_fences(&[batch.fence], true, u64::MAX)
                    .map_err(failed("vkWaitForFences"))?;
                device
                    .reset_fences(&[batch.fence])
                    .map_err(failed("vkResetFences"))?;
                device
                    .reset_command_pool(batch.pool, vk::CommandPoolResetFlags::empty())
                    .map_err(failed("vkResetCommandPool"))?;
            }
        }
        Ok(())
    }

    /// Where one more command goes.
    fn next(&mut self) -> Result<vk::CommandBuffer, Stop> {
        if self.recorded == BATCH_COMMANDS {
            self.submit()?;
            self.batches.swap(0, 1);
            self.begin_batch()?;
        }
        self.recorded += 1;
        Ok(self.batches[0].commands)
    }

    /// Orders all before it, in earlier batches too, ahead of all after it.
    pub fn barrier(&mut self) {
        let access = Access::SHADER_READ
            | Access::SHADER_WRITE
            | Access::UNIFORM_READ
            | Access::TRANSFER_READ
            | Access::TRANSFER_WRITE;
        self.barrier_to(Stage::COMPUTE_SHADER | Stage::TRANSFER, access);
    }

    fn barrier_to(&mut self, stages: Stage, access: Access) {
        let memory = vk::MemoryBarrier::default()
            .src_access_mask(Access::SHADER_WRITE | Access::TRANSFER_WRITE)
            .dst_access_mask(access);
        let (commands, from) = (
            self.batches[0].commands,
            Stage::COMPUTE_SHADER | Stage::TRANSFER,
        );
        // SAFETY: recording, and each access suits one of its stages.
        unsafe {
            self.context.device.cmd_pipeline_barrier(
                commands,
                from,
                stages,
                vk::DependencyFlags::empty(),
                &[memory],
                &[],
                &[],
            )
        };
    }

    pub fn copy(
        &mut self,
        from: (vk::Buffer, u64),
        to: (vk::Buffer, u64),
        size: u64,
    ) -> Result<(), Stop> {
        if size > 0 {
            let (commands, region) = (
                self.next()?,
                vk::BufferCopy {
                    src_offset: from.1,
                    dst_offset: to.1,
                    size,
                },
            );
            // SAFETY: recording; the job was checked, so the regions are in bounds and apart.
            unsafe {
                self.context
                    .device
                    .cmd_copy_buffer(commands, from.0, to.0, &[region])
            };
        }
        Ok(())
    }

    pub fn dispatch(
        &mut self,
        dispatch: &Dispatch,
        compiled: &Compiled,
        sets: &[vk::DescriptorSet],
    ) -> Result<(), Stop> {
        let (device, commands, compute) = (
            &self.context.device,
            self.next()?,
            vk::PipelineBindPoint::COMPUTE,
        );
        // SAFETY: recording; the sets and push constants have the pipeline's layout.
        unsafe {
            if std::mem::replace(&mut self.bound, compiled.pipeline) != compiled.pipeline {
                device.cmd_bind_pipeline(commands, compute, compiled.pipeline);
            }
            if !sets.is_empty() {
                device.cmd_bind_descriptor_sets(commands, compute, compiled.layout, 0, sets, &[]);
            }
            if !dispatch.push_constants.is_empty() {
                device.cmd_push_constants(
                    commands,
                    compiled.layout,
                    vk::ShaderStageFlags::COMPUTE,
                    0,
                    &dispatch.push_constants,
                );
            }
        }
        if dispatch.timed {
            self.timestamp();
        }
        let [x, y, z] = dispatch.workgroups;
        // SAFETY: recording, with all bound and the counts checked against the device's limits.
        unsafe { device.cmd_dispatch(commands, x, y, z) };
        if dispatch.timed {
            self.timestamp();
        }
        Ok(())
    }

    /// The time when all before it is done. What follows waits, so that it neither overlaps nor starts early.
    fn timestamp(&mut self) {
        // SAFETY: recording, and `begin` reset a query for each timestamp.
        unsafe {
            self.context.device.cmd_write_timestamp(
                self.batches[0].commands,
                Stage::COMPUTE_SHADER,
                self.queries,
                self.timestamps,
            )
        };
        self.timestamps += 1;
        self.barrier();
    }

    /// Runs the rest and leaves the device idle. Gives the time of each timed dispatch.
    pub fn finish(&mut self) -> Result<Vec<f64>, Stop> {
        self.barrier_to(Stage::HOST, Access::HOST_READ);
        self.submit()?;
        self.wait(1)?;
        self.wait(0)?;
        let mut ticks = vec![0u64; self.timestamps as usize];
        if !ticks.is_empty() {
            let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT;
            // SAFETY: each of these queries has been written.
            unsafe {
                self.context
                    .device
                    .get_query_pool_results(self.queries, 0, &mut ticks, flags)
            }
            .map_err(failed("vkGetQueryPoolResults"))?;
        }
        let physical = &self.context.physical;
        let valid = |ticks: u64| ticks & u64::MAX >> (64 - physical.timestamp_bits);
        let nanoseconds = |pair: &[u64]| {
            valid(pair[1].wrapping_sub(pair[0])) as f64
                * f64::from(physical.limits.timestamp_period)
        };
        Ok(ticks.chunks(2).map(nanoseconds).collect())
    }
}

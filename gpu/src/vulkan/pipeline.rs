//! Pipelines, and the descriptor sets that go with them.

use std::ffi::CString;
use std::rc::Rc;

use ash::vk;

use super::{Context, failed, module};
use crate::engine::{Layout, Plan, Stop, bindable, within};
use crate::{BindingKind, Pipeline, Range, Shader};

fn descriptor_type(kind: BindingKind) -> vk::DescriptorType {
    match kind {
        BindingKind::Storage | BindingKind::ReadOnlyStorage => vk::DescriptorType::STORAGE_BUFFER,
        BindingKind::Uniform => vk::DescriptorType::UNIFORM_BUFFER,
    }
}

pub struct Compiled {
    context: &'static Context,
    sets: Vec<vk::DescriptorSetLayout>,
    pub layout: vk::PipelineLayout,
    pub pipeline: vk::Pipeline,
}

impl Compiled {
    pub fn new(
        context: &'static Context,
        pipeline: &Pipeline,
        layout: &Layout,
    ) -> Result<Self, Stop> {
        let Shader::Spirv(words) = &pipeline.shader else {
            return Err(Stop::unsupported("wgsl"));
        };
        module::check(words, pipeline, layout, &context.described)?;
        let mut compiled = Self::with_layout(context, layout)?;

        let values: Vec<u32> = pipeline
            .constants
            .iter()
            .map(|(_, value)| module::bits(*value))
            .collect();
        let entry = |(at, (id, _)): (u32, &(u32, _))| vk::SpecializationMapEntry {
            constant_id: *id,
            offset: 4 * at,
            size: 4,
        };
        let entries: Vec<_> = (0..).zip(&pipeline.constants).map(entry).collect();
        let constants = vk::SpecializationInfo::default()
            .map_entries(&entries)
            .data(bytemuck::cast_slice(&values));
        let name = CString::new(pipeline.entry_point.as_str())
            .map_err(|error| Stop::Malformed(error.to_string()))?;
        let mut stage = vk::PipelineShaderStageCreateInfo::default()
            .stage(vk::ShaderStageFlags::COMPUTE)
            .name(&name);
        if !values.is_empty() {
            stage = stage.specialization_info(&constants);
        }
        let mut required = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default();
        if let Some(size) = pipeline.subgroup_size {
            required.required_subgroup_size = size;
            stage = stage.push_next(&mut required);
        } else if pipeline.subgroup_flags.varying {
            stage.flags |= vk::PipelineShaderStageCreateFlags::ALLOW_VARYING_SUBGROUP_SIZE;
        }
        if pipeline.subgroup_flags.full {
            stage.flags |= vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS;
        }
        let device = &context.device;
        // SAFETY: the infos point only to live locals. A module that is invalid beyond our checks
        // can crash the driver, which is what the process is there for.
        let made = unsafe {
            let module = device
                .create_shader_module(&vk::ShaderModuleCreateInfo::default().code(words), None);
            let module = module.map_err(failed("vkCreateShaderModule"))?;
            let info = vk::ComputePipelineCreateInfo::default()
                .stage(stage.module(module))
                .layout(compiled.layout);
            let made = device.create_compute_pipelines(vk::PipelineCache::null(), &[info], None);
            device.destroy_shader_module(module, None);
            made
        };
        compiled.pipeline =
            made.map_err(|(_, error)| failed("vkCreateComputePipelines")(error))?[0];
        Ok(compiled)
    }

    fn with_layout(context: &'static Context, layout: &Layout) -> Result<Self, Stop> {
        let limits = &context.physical.limits;
        within(
            "descriptor sets",
            layout.sets(),
            limits.max_bound_descriptor_sets,
        )?;
        within(
            "storage buffers",
            layout.storage_buffers(),
            limits.max_per_stage_descriptor_storage_buffers,
        )?;
        within(
            "uniform buffers",
            layout.uniform_buffers(),
            limits.max_per_stage_descriptor_uniform_buffers,
        )?;
        within(
            "bytes of push constants",
            layout.push_bytes,
            limits.max_push_constants_size,
        )?;

        let mut compiled = Self {
            context,
            sets: Vec::new(),
            layout: vk::PipelineLayout::null(),
            pipeline: vk::Pipeline::null(),
        };
        let stage_flags = vk::ShaderStageFlags::COMPUTE;
        for set in 0..layout.sets() {
            let bindings = layout.set(set).map(|slot| vk::DescriptorSetLayoutBinding {
                binding: slot.binding,
                descriptor_type: descriptor_type(slot.kind),
                descriptor_count: slot.count,
                stage_flags,
                ..Default::default()
            });
            let bindings: Vec<_> = bindings.collect();
            let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
            // SAFETY: the bindings are distinct and within the device's limits.
            let made = unsafe { context.device.create_descriptor_set_layout(&info, None) };
            compiled
                .sets
                .push(made.map_err(failed("vkCreateDescriptorSetLayout"))?);
        }
        let push = (layout.push_bytes > 0).then_some(vk::PushConstantRange {
            stage_flags,
            offset: 0,
            size: layout.push_bytes,
        });
        let info = vk::PipelineLayoutCreateInfo::default()
            .set_layouts(&compiled.sets)
            .push_constant_ranges(push.as_slice());
        // SAFETY: the set layouts are alive, and all is within the device's limits.
        compiled.layout = unsafe { context.device.create_pipeline_layout(&info, None) }
            .map_err(failed("vkCreatePipelineLayout"))?;
        Ok(compiled)
    }
}

impl Drop for Compiled {
    fn drop(&mut self) {
        let device = &self.context.device;
        // SAFETY: dropped only while no submitted work uses it. Null handles are allowed.
        unsafe {
            device.destroy_pipeline(self.pipeline, None);
            device.destroy_pipeline_layout(self.layout, None);
            self.sets
                .iter()
                .for_each(|&set| device.destroy_descriptor_set_layout(set, None));
        }
    }
}

/// One pool, emptied after each job and replaced when it is too small.
pub struct Descriptors {
    context: &'static Context,
    pool: vk::DescriptorPool,
    /// In sets, and in descriptors of each type.
    capacity: u32,
}

impl Descriptors {
    pub fn new(context: &'static Context) -> Self {
        Self {
            context,
            pool: vk::DescriptorPool::null(),
            capacity: 0,
        }
    }

    /// Frees all sets. The device must be idle.
    pub fn release(&mut self) -> Result<(), Stop> {
        if self.capacity == 0 {
            return Ok(());
        }
        // SAFETY: no submitted work uses the sets.
        unsafe {
            self.context
                .device
                .reset_descriptor_pool(self.pool, vk::DescriptorPoolResetFlags::empty())
        }
        .map_err(failed("vkResetDescriptorPool"))
    }

    fn reserve(&mut self, needed: u32) -> Result<(), Stop> {
        if needed <= self.capacity {
            return Ok(());
        }
        let capacity = needed.next_power_of_two();
        let sizes =
            [BindingKind::Storage, BindingKind::Uniform].map(|kind| vk::DescriptorPoolSize {
                ty: descriptor_type(kind),
                descriptor_count: capacity,
            });
        let info = vk::DescriptorPoolCreateInfo::default()
            .max_sets(capacity)
            .pool_sizes(&sizes);
        // SAFETY: the old pool is null or has been released.
        unsafe {
            let pool = self
                .context
                .device
                .create_descriptor_pool(&info, None)
                .map_err(failed("vkCreateDescriptorPool"))?;
            self.context
                .device
                .destroy_descriptor_pool(std::mem::replace(&mut self.pool, pool), None);
        }
        self.capacity = capacity;
        Ok(())
    }

    /// The sets of each of the plan's dispatches.
    pub fn write(
        &mut self,
        plan: &Plan,
        pipelines: &[Rc<Compiled>],
        locate: impl Fn(&Range) -> vk::DescriptorBufferInfo,
    ) -> Result<Vec<Vec<vk::DescriptorSet>>, Stop> {
        let limits = &self.context.physical.limits;
        let (mut layouts, mut buffers) = (Vec::new(), Vec::new());
        for (dispatch, variant) in &plan.dispatches {
            layouts.extend(&pipelines[*variant].sets);
            for bound in &dispatch.bindings {
                let (alignment, max_size) = match bound.kind {
                    BindingKind::Uniform => (
                        limits.min_uniform_buffer_offset_alignment,
                        limits.max_uniform_buffer_range,
                    ),
                    _ => (
                        limits.min_storage_buffer_offset_alignment,
                        limits.max_storage_buffer_range,
                    ),
                };
                for range in &bound.ranges {
                    bindable(range, alignment, max_size.into())?;
                    buffers.push(locate(range));
                }
            }
        }
        if layouts.is_empty() {
            return Ok(vec![Vec::new(); plan.dispatches.len()]);
        }
        self.reserve(layouts.len().max(buffers.len()) as u32)?;
        let info = vk::DescriptorSetAllocateInfo::default()
            .descriptor_pool(self.pool)
            .set_layouts(&layouts);
        // SAFETY: the pool is empty and large enough, and the layouts are alive.
        let sets = unsafe { self.context.device.allocate_descriptor_sets(&info) }
            .map_err(failed("vkAllocateDescriptorSets"))?;

        let (mut sets, mut buffers) = (sets.as_slice(), buffers.as_slice());
        let (mut writes, mut all) = (Vec::new(), Vec::new());
        for (dispatch, variant) in &plan.dispatches {
            let own;
            (own, sets) = sets.split_at(pipelines[*variant].sets.len());
            for bound in &dispatch.bindings {
                let ranges;
                (ranges, buffers) = buffers.split_at(bound.ranges.len());
                let write = vk::WriteDescriptorSet::default()
                    .dst_set(own[bound.set as usize])
                    .dst_binding(bound.binding);
                writes.push(
                    write
                        .descriptor_type(descriptor_type(bound.kind))
                        .buffer_info(ranges),
                );
            }
            all.push(own.to_vec());
        }
        // SAFETY: each write matches its set's layout, and each range lies within the buffer.
        unsafe { self.context.device.update_descriptor_sets(&writes, &[]) };
        Ok(all)
    }
}

//! Checks that a SPIR-V module may be given to a device at all: past that point, anything the driver
//! did would be our fault.

use std::collections::HashMap;

use crate::engine::{Layout, Stop, within};
use crate::{Constant, Device, Pipeline};

const MAGIC: u32 = 0x0723_0203;
const OP_ENTRY_POINT: u32 = 15;
const OP_EXECUTION_MODE: u32 = 16;
const OP_CAPABILITY: u32 = 17;
const OP_CONSTANT: u32 = 43;
const OP_CONSTANT_COMPOSITE: u32 = 44;
const OP_SPEC_CONSTANT: u32 = 50;
const OP_SPEC_CONSTANT_COMPOSITE: u32 = 51;
pub const OP_FUNCTION: u32 = 54;
pub const OP_DECORATE: u32 = 71;
const OP_EXECUTION_MODE_ID: u32 = 331;
const GL_COMPUTE: u32 = 5;
const LOCAL_SIZE: u32 = 17;
const LOCAL_SIZE_ID: u32 = 38;
const MAXIMALLY_RECONVERGES: u32 = 6023;
const SPEC_ID: u32 = 1;
const BUILT_IN: u32 = 11;
const WORKGROUP_SIZE: u32 = 25;

/// A capability needs one of these features.
fn features_for(capability: u32) -> &'static [&'static str] {
    match capability {
        9 => &["shaderFloat16"],
        10 => &["shaderFloat64"],
        11 => &["shaderInt64"],
        12 => &["shaderBufferInt64Atomics", "shaderSharedInt64Atomics"],
        22 => &["shaderInt16"],
        39 => &["shaderInt8"],
        61 => &["subgroupBasic"],
        62 => &["subgroupVote"],
        63 => &["subgroupArithmetic"],
        64 => &["subgroupBallot"],
        65 => &["subgroupShuffle"],
        66 => &["subgroupShuffleRelative"],
        67 => &["subgroupClustered"],
        68 => &["subgroupQuad"],
        4423 => &["VK_EXT_shader_subgroup_ballot"],
        4428 => &["workgroupMemoryExplicitLayout"],
        4429 => &["workgroupMemoryExplicitLayout8BitAccess"],
        4430 => &["workgroupMemoryExplicitLayout16BitAccess"],
        4431 => &["VK_EXT_shader_subgroup_vote"],
        4433 => &["storageBuffer16BitAccess"],
        4434 => &["uniformAndStorageBuffer16BitAccess"],
        4435 => &["storagePushConstant16"],
        4441 => &["variablePointersStorageBuffer"],
        4442 => &["variablePointers"],
        4448 => &["storageBuffer8BitAccess"],
        4449 => &["uniformAndStorageBuffer8BitAccess"],
        4450 => &["storagePushConstant8"],
        5055 => &["VK_KHR_shader_clock"],
        5345 => &["vulkanMemoryModel"],
        5346 => &["vulkanMemoryModelDeviceScope"],
        5347 => &["bufferDeviceAddress"],
        5612 => &[
            "shaderBufferFloat32AtomicMinMax",
            "shaderSharedFloat32AtomicMinMax",
        ],
        5613 => &[
            "shaderBufferFloat64AtomicMinMax",
            "shaderSharedFloat64AtomicMinMax",
        ],
        6016..=6019 => &["shaderIntegerDotProduct"],
        6022 => &["cooperativeMatrix"],
        6026 => &["shaderSubgroupRotate"],
        6033 => &[
            "shaderBufferFloat32AtomicAdd",
            "shaderSharedFloat32AtomicAdd",
        ],
        6034 => &[
            "shaderBufferFloat64AtomicAdd",
            "shaderSharedFloat64AtomicAdd",
        ],
        _ => &[],
    }
}

fn need(device: &Device, any: &[&str]) -> Result<(), Stop> {
    match any {
        [first, ..] if !any.iter().any(|feature| device.has(feature)) => {
            Err(Stop::unsupported(*first))
        }
        _ => Ok(()),
    }
}

pub struct Instructions<'a>(&'a [u32]);

impl<'a> Instructions<'a> {
    /// The opcode and its operands.
    pub fn next(&mut self) -> Result<Option<(u32, &'a [u32])>, Stop> {
        let Some(&first) = self.0.first() else {
            return Ok(None);
        };
        let Some(([_, operands @ ..], rest)) = self.0.split_at_checked(first as usize >> 16) else {
            return Err(Stop::Malformed("the SPIR-V module is cut short".into()));
        };
        self.0 = rest;
        Ok(Some((first & 0xffff, operands)))
    }
}

pub fn check(
    words: &[u32],
    pipeline: &Pipeline,
    layout: &Layout,
    device: &Device,
) -> Result<(), Stop> {
    let [MAGIC, version, _, _, _, body @ ..] = words else {
        return Err(Stop::Malformed("the shader is not SPIR-V".into()));
    };
    match version >> 8 & 0xff {
        0..=3 => {}
        4 => need(device, &["vulkan1.2", "VK_KHR_spirv_1_4"])?,
        5 => need(device, &["vulkan1.2"])?,
        6 => need(device, &["vulkan1.3"])?,
        minor => return Err(Stop::unsupported(format!("SPIR-V 1.{minor}"))),
    }
    let (entry, size) = entry_point(Instructions(body), pipeline, device)?;
    super::interface::check(Instructions(body), entry, layout)?;
    for (size, limit) in size.into_iter().zip(device.max_workgroup_size) {
        within("invocations along a workgroup's side", size, limit)?;
    }
    let invocations: u64 = size.into_iter().map(u64::from).fold(1, u64::saturating_mul);
    within(
        "invocations in a workgroup",
        invocations,
        device.max_invocations,
    )?;
    let flags = pipeline.subgroup_flags;
    if flags.varying {
        need(device, &["subgroupSizeControl"])?;
    }
    if flags.full {
        need(device, &["computeFullSubgroups"])?;
    }
    match pipeline.subgroup_size {
        Some(size) if !device.subgroup_sizes.contains(&size) => {
            Err(Stop::unsupported(format!("subgroup size {size}")))
        }
        Some(size) => within(
            "subgroups in a workgroup",
            invocations.div_ceil(size.into()),
            device.max_workgroup_subgroups,
        ),
        None => Ok(()),
    }
}

/// The entry point's ID and workgroup size, in which a side that only an expression gives is 1.
/// Checks capabilities on the way.
fn entry_point(
    mut instructions: Instructions,
    pipeline: &Pipeline,
    device: &Device,
) -> Result<(u32, [u32; 3]), Stop> {
    let name = [pipeline.entry_point.as_bytes(), &[0]].concat();
    let (mut entry, mut built_in, mut size, mut size_ids) = (None, None, [1; 3], None);
    let mut values = HashMap::new();
    while let Some(instruction) = instructions.next()? {
        match instruction {
            (OP_FUNCTION, _) => break,
            (OP_CAPABILITY, &[capability]) => need(device, features_for(capability))?,
            (OP_ENTRY_POINT, [GL_COMPUTE, id, text @ ..])
                if bytemuck::cast_slice(text).starts_with(&name) =>
            {
                entry = Some(*id)
            }
            (OP_EXECUTION_MODE, [_, MAXIMALLY_RECONVERGES]) => {
                need(device, &["shaderMaximalReconvergence"])?
            }
            (OP_EXECUTION_MODE, &[id, LOCAL_SIZE, x, y, z]) if entry == Some(id) => {
                size = [x, y, z]
            }
            (OP_EXECUTION_MODE_ID, &[id, LOCAL_SIZE_ID, x, y, z]) if entry == Some(id) => {
                need(device, &["maintenance4"])?;
                size_ids = Some([x, y, z]);
            }
            (OP_DECORATE, &[id, BUILT_IN, WORKGROUP_SIZE]) => built_in = Some(id),
            (OP_DECORATE, &[id, SPEC_ID, number]) => {
                let set = pipeline
                    .constants
                    .iter()
                    .find(|(other, _)| *other == number);
                values.extend(set.map(|(_, value)| (id, bits(*value))));
            }
            (OP_CONSTANT | OP_SPEC_CONSTANT, &[_, id, value])
                if built_in.is_some() || size_ids.is_some() =>
            {
                values.entry(id).or_insert(value);
            }
            (OP_CONSTANT_COMPOSITE | OP_SPEC_CONSTANT_COMPOSITE, &[_, id, x, y, z])
                if built_in == Some(id) =>
            {
                size_ids = Some([x, y, z])
            }
            _ => {}
        }
    }
    let Some(entry) = entry else {
        return Err(Stop::Malformed(format!(
            "the shader has no compute entry point {:?}",
            pipeline.entry_point
        )));
    };
    Ok((
        entry,
        size_ids.map_or(size, |ids| {
            ids.map(|id| values.get(&id).copied().unwrap_or(1))
        }),
    ))
}

pub fn bits(constant: Constant) -> u32 {
    match constant {
        Constant::Bool(value) => value.into(),
        Constant::U32(value) => value,
        Constant::I32(value) => value.cast_unsigned(),
        Constant::F32(value) => value.to_bits(),
    }
}

//! Device features: Vulkan's names, Amber's names, and which of them a module needs.

use crate::script::Requirement;
use rspirv::spirv::{Capability, Decoration, ExecutionMode, Op, StorageClass};
use std::collections::{BTreeSet, HashMap};

/// The members of `VkPhysicalDeviceFeatures`, which Amber names with no prefix.
const CORE: &str = "robustBufferAccess fullDrawIndexUint32 imageCubeArray independentBlend \
    geometryShader tessellationShader sampleRateShading dualSrcBlend logicOp multiDrawIndirect \
    drawIndirectFirstInstance depthClamp depthBiasClamp fillModeNonSolid depthBounds wideLines \
    largePoints alphaToOne multiViewport samplerAnisotropy textureCompressionETC2 \
    textureCompressionASTC_LDR textureCompressionBC occlusionQueryPrecise pipelineStatisticsQuery \
    vertexPipelineStoresAndAtomics fragmentStoresAndAtomics shaderTessellationAndGeometryPointSize \
    shaderImageGatherExtended shaderStorageImageExtendedFormats shaderStorageImageMultisample \
    shaderStorageImageReadWithoutFormat shaderStorageImageWriteWithoutFormat \
    shaderUniformBufferArrayDynamicIndexing shaderSampledImageArrayDynamicIndexing \
    shaderStorageBufferArrayDynamicIndexing shaderStorageImageArrayDynamicIndexing \
    shaderClipDistance shaderCullDistance shaderFloat64 shaderInt64 shaderInt16 \
    shaderResourceResidency shaderResourceMinLod sparseBinding sparseResidencyBuffer \
    sparseResidencyImage2D sparseResidencyImage3D sparseResidency2Samples sparseResidency4Samples \
    sparseResidency8Samples sparseResidency16Samples sparseResidencyAliased \
    variableMultisampleRate inheritedQueries";

const OPERATIONS: &str = "SubgroupSupportedOperations";
const STAGES: &str = "SubgroupSupportedStages";
const ZERO_INITIALIZE: &str = "shaderZeroInitializeWorkgroupMemory";

/// What upstream Amber does when a script asks for a member of a group.
#[derive(Clone, Copy, PartialEq)]
enum Upstream {
    /// Links the group's structure into the device's `pNext` chain.
    Chains,
    /// Checks it, and there is nothing to enable.
    Checks,
    /// Checks it, but does not enable it.
    Forgets,
}

/// Amber's prefix, and the members that may follow it.
#[rustfmt::skip]
const GROUPS: &[(&str, &str, Upstream)] = &[
    (OPERATIONS, "basic vote arithmetic ballot shuffle shuffleRelative clustered quad", Upstream::Checks),
    (STAGES, "vertex tessellationControl tessellationEvaluation geometry fragment compute", Upstream::Checks),
    ("Float16Int8Features", "shaderFloat16 shaderInt8", Upstream::Chains),
    ("Storage8BitFeatures", "storageBuffer8BitAccess uniformAndStorageBuffer8BitAccess storagePushConstant8", Upstream::Chains),
    ("Storage16BitFeatures", "storageBuffer16BitAccess uniformAndStorageBuffer16BitAccess storagePushConstant16 storageInputOutput16", Upstream::Chains),
    ("SubgroupSizeControl", "subgroupSizeControl computeFullSubgroups", Upstream::Chains),
    ("VulkanMemoryModelFeatures", "vulkanMemoryModel vulkanMemoryModelDeviceScope", Upstream::Chains),
    ("ShaderSubgroupExtendedTypesFeatures", "shaderSubgroupExtendedTypes", Upstream::Chains),
    ("CooperativeMatrixFeaturesKHR", "cooperativeMatrix", Upstream::Chains),
    ("ShaderLongVectorFeaturesEXT", "longVector", Upstream::Chains),
    ("DepthClampZeroOneFeatures", "depthClampZeroOne", Upstream::Chains),
    ("RayTracingPipelineFeaturesKHR", "rayTracingPipeline", Upstream::Chains),
    ("AccelerationStructureFeaturesKHR", "accelerationStructure", Upstream::Chains),
    ("ZeroInitializeWorkgroupMemoryFeatures", ZERO_INITIALIZE, Upstream::Chains),
    ("VariablePointerFeatures", "variablePointers variablePointersStorageBuffer", Upstream::Forgets),
    ("BufferDeviceAddressFeatures", "bufferDeviceAddress", Upstream::Forgets),
    ("IndexTypeUint8Features", "indexTypeUint8", Upstream::Forgets),
];

/// Extensions that a Vulkan version includes whole, so that a device need not list them.
const PROMOTED: &[(&str, &str)] = &[
    (
        "vulkan1.1",
        "KHR_get_physical_device_properties2 KHR_get_memory_requirements2 KHR_bind_memory2 \
         KHR_maintenance1 KHR_maintenance2 KHR_maintenance3 KHR_device_group_creation \
         KHR_device_group KHR_relaxed_block_layout KHR_storage_buffer_storage_class",
    ),
    (
        "vulkan1.2",
        "KHR_spirv_1_4 KHR_shader_float_controls KHR_driver_properties",
    ),
    (
        "vulkan1.3",
        "KHR_shader_non_semantic_info KHR_synchronization2",
    ),
];

fn has(list: &str, name: &str) -> bool {
    list.split(' ').any(|member| member == name)
}

fn member_name(group: &str, member: &str) -> String {
    let prefix = match group {
        OPERATIONS => "subgroup",
        STAGES => "subgroupStage",
        _ => return member.into(),
    };
    format!("{prefix}{}{}", member[..1].to_uppercase(), &member[1..])
}

/// The name devices use for a `DEVICE_FEATURE`, if Amber knows it.
pub fn feature_name(amber: &str) -> Option<String> {
    let Some((group, member)) = amber.split_once('.') else {
        return has(CORE, amber).then(|| amber.into());
    };
    let known = GROUPS
        .iter()
        .any(|row| row.0 == group && has(row.1, member));
    known.then(|| member_name(group, member))
}

/// The name devices use for a `DEVICE_PROPERTY`, if Amber knows it.
pub fn property_name(amber: &str) -> Option<&str> {
    const MODES: &str =
        "SignedZeroInfNanPreserve DenormPreserve DenormFlushToZero RoundingModeRTE RoundingModeRTZ";
    let name = amber.strip_prefix("FloatControlsProperties.")?;
    let (mode, width) = name.strip_prefix("shader")?.split_once("Float")?;
    (has(MODES, mode) && has("16 32 64", width)).then_some(name)
}

/// What `device` lacks of a requirement, under the name to tell the user.
pub fn lacking<'a>(requirement: &'a Requirement, device: &gpu::Device) -> Option<&'a str> {
    let (name, met) = match requirement {
        Requirement::Feature(name) => (
            name,
            match name.strip_prefix(STAGES) {
                Some(".compute") => device.has("subgroupBasic"),
                // No other stage runs here.
                Some(_) => true,
                None => feature_name(name).is_some_and(|name| device.has(&name)),
            },
        ),
        Requirement::Property(name) => (
            name,
            property_name(name).is_some_and(|name| device.has(name)),
        ),
        Requirement::DeviceExtension(name) | Requirement::InstanceExtension(name) => {
            let in_core = |&(version, names): &(&str, &str)| {
                device.has(version)
                    && name
                        .strip_prefix("VK_")
                        .is_some_and(|name| has(names, name))
            };
            (name, device.has(name) || PROMOTED.iter().any(in_core))
        }
    };
    (!met).then_some(name)
}

/// The extension behind a feature that upstream Amber has no name for.
fn extension(feature: &str) -> Option<&'static str> {
    Some(match feature {
        "shaderMaximalReconvergence" => "VK_KHR_shader_maximal_reconvergence",
        "shaderSubgroupUniformControlFlow" => "VK_KHR_shader_subgroup_uniform_control_flow",
        "shaderIntegerDotProduct" => "VK_KHR_shader_integer_dot_product",
        "bufferDeviceAddress" => "VK_KHR_buffer_device_address",
        _ if feature.starts_with("workgroupMemoryExplicitLayout") => {
            "VK_KHR_workgroup_memory_explicit_layout"
        }
        _ if feature.ends_with("Int64Atomics") => "VK_KHR_shader_atomic_int64",
        _ if feature.contains("Float16Atomic") || feature.ends_with("AtomicMinMax") => {
            "VK_EXT_shader_atomic_float2"
        }
        _ if feature.contains("Atomic") && feature.contains("Float") => {
            "VK_EXT_shader_atomic_float"
        }
        _ => return None,
    })
}

/// The lines that ask upstream Amber for `features`, and the features it will not enable.
pub fn declare(features: &BTreeSet<String>) -> (Vec<Requirement>, Vec<String>) {
    let mut lines = Vec::new();
    let mut lacking = features.clone();
    for feature in CORE.split(' ').filter(|feature| lacking.remove(*feature)) {
        lines.push(Requirement::Feature(feature.into()));
    }
    // Two members of the last chained structure make upstream's chain a loop. Any structure after
    // them mends it, and zero-initialised workgroup memory is one that changes no shader.
    let mut chain_loops = false;
    for &(group, members, upstream) in GROUPS {
        let mut asked = 0;
        for member in members.split(' ') {
            let name = member_name(group, member);
            if features.contains(&name) || (chain_loops && member == ZERO_INITIALIZE) {
                lines.push(Requirement::Feature(format!("{group}.{member}")));
                asked += 1;
            }
            if upstream != Upstream::Forgets {
                lacking.remove(&name);
            }
        }
        if upstream == Upstream::Chains && asked > 0 {
            chain_loops = asked > 1;
        }
    }
    let mut extensions: BTreeSet<_> = lacking.iter().filter_map(|name| extension(name)).collect();
    if extensions.contains("VK_EXT_shader_atomic_float2") {
        extensions.insert("VK_EXT_shader_atomic_float");
    }
    lines.extend(
        extensions
            .into_iter()
            .map(|name| Requirement::DeviceExtension(name.into())),
    );
    (lines, lacking.into_iter().collect())
}

fn of_capability(capability: Capability) -> Option<&'static str> {
    use Capability::*;
    Some(match capability {
        Int8 => "shaderInt8",
        Int16 => "shaderInt16",
        Int64 => "shaderInt64",
        Float16 => "shaderFloat16",
        Float64 => "shaderFloat64",
        StorageBuffer8BitAccess => "storageBuffer8BitAccess",
        UniformAndStorageBuffer8BitAccess => "uniformAndStorageBuffer8BitAccess",
        StoragePushConstant8 => "storagePushConstant8",
        StorageBuffer16BitAccess => "storageBuffer16BitAccess",
        UniformAndStorageBuffer16BitAccess => "uniformAndStorageBuffer16BitAccess",
        StoragePushConstant16 => "storagePushConstant16",
        VariablePointers => "variablePointers",
        VariablePointersStorageBuffer => "variablePointersStorageBuffer",
        VulkanMemoryModel => "vulkanMemoryModel",
        VulkanMemoryModelDeviceScope => "vulkanMemoryModelDeviceScope",
        PhysicalStorageBufferAddresses => "bufferDeviceAddress",
        WorkgroupMemoryExplicitLayoutKHR => "workgroupMemoryExplicitLayout",
        WorkgroupMemoryExplicitLayout8BitAccessKHR => "workgroupMemoryExplicitLayout8BitAccess",
        WorkgroupMemoryExplicitLayout16BitAccessKHR => "workgroupMemoryExplicitLayout16BitAccess",
        DotProduct => "shaderIntegerDotProduct",
        GroupNonUniform => "subgroupBasic",
        GroupNonUniformVote => "subgroupVote",
        GroupNonUniformArithmetic => "subgroupArithmetic",
        GroupNonUniformBallot => "subgroupBallot",
        GroupNonUniformShuffle => "subgroupShuffle",
        GroupNonUniformShuffleRelative => "subgroupShuffleRelative",
        GroupNonUniformClustered => "subgroupClustered",
        GroupNonUniformQuad => "subgroupQuad",
        _ => return None,
    })
}

/// Each instruction's opcode and operand words, up to the first malformed one.
fn instructions(module: &[u32]) -> impl Iterator<Item = (Option<Op>, &[u32])> {
    let mut rest = module.get(5..).unwrap_or_default();
    std::iter::from_fn(move || {
        let (instruction, after) = rest.split_at_checked(*rest.first()? as usize >> 16)?;
        rest = after;
        let (first, operands) = instruction.split_first()?;
        Some((Op::from_u32(first & 0xffff), operands))
    })
}

/// The set and binding of each descriptor that the module's code reaches into.
pub fn used_bindings(module: &[u32]) -> BTreeSet<(u32, u32)> {
    const SET: u32 = Decoration::DescriptorSet as u32;
    const BINDING: u32 = Decoration::Binding as u32;
    let mut slots: HashMap<u32, (u32, u32)> = HashMap::new();
    let mut used = BTreeSet::new();
    for instruction in instructions(module) {
        match instruction {
            (Some(Op::Decorate), &[id, SET, set]) => slots.entry(id).or_default().0 = set,
            (Some(Op::Decorate), &[id, BINDING, binding]) => {
                slots.entry(id).or_default().1 = binding
            }
            (Some(Op::AccessChain | Op::Load | Op::ArrayLength), [_, _, base, ..]) => {
                used.extend(slots.get(base))
            }
            _ => {}
        }
    }
    used
}

/// The features without which a device may not be given `module`.
pub fn needed_by(module: &[u32]) -> BTreeSet<String> {
    const WORKGROUP: u32 = StorageClass::Workgroup as u32;
    let mut needs = BTreeSet::new();
    // Which atomics a device has depends on the type and on the memory, and no capability says both.
    let mut guarded_types = HashMap::new();
    let mut guarded_pointers: HashMap<u32, String> = HashMap::new();
    for (opcode, operands) in instructions(module) {
        let Some(opcode) = opcode else { continue };
        let atomic =
            |pointer, operation| Some(format!("{}{operation}", guarded_pointers.get(pointer)?));
        let need = match (opcode, operands) {
            (Op::Capability, &[capability]) => Capability::from_u32(capability)
                .and_then(of_capability)
                .map(String::from),
            (Op::ExecutionMode, &[_, mode])
                if mode == ExecutionMode::MaximallyReconvergesKHR as u32 =>
            {
                Some("shaderMaximalReconvergence".into())
            }
            (Op::TypeInt, &[id, 64, _]) => {
                guarded_types.insert(id, "Int64".into());
                None
            }
            (Op::TypeFloat, &[id, width]) => {
                guarded_types.insert(id, format!("Float{width}"));
                None
            }
            (Op::TypePointer, &[id, class, pointee]) => {
                let memory = if class == WORKGROUP {
                    "Shared"
                } else {
                    "Buffer"
                };
                let name = |ty| (id, format!("shader{memory}{ty}Atomic"));
                guarded_pointers.extend(guarded_types.get(&pointee).map(name));
                None
            }
            (
                Op::Variable
                | Op::AccessChain
                | Op::InBoundsAccessChain
                | Op::PtrAccessChain
                | Op::FunctionParameter
                | Op::ConvertUToPtr
                | Op::Bitcast
                | Op::CopyObject
                | Op::Load
                | Op::Select
                | Op::Phi,
                &[ty, id, ref rest @ ..],
            ) => {
                guarded_pointers.extend(guarded_pointers.get(&ty).map(|name| (id, name.clone())));
                (opcode == Op::Variable && matches!(rest, [WORKGROUP, _]))
                    .then(|| ZERO_INITIALIZE.into())
            }
            (Op::AtomicStore, [pointer, ..]) => atomic(pointer, "s"),
            (Op::AtomicFAddEXT, [_, _, pointer, ..]) => atomic(pointer, "Add"),
            (Op::AtomicFMinEXT | Op::AtomicFMaxEXT, [_, _, pointer, ..]) => {
                atomic(pointer, "MinMax")
            }
            (_, [_, _, pointer, ..]) if (Op::AtomicLoad..=Op::AtomicXor).contains(&opcode) => {
                atomic(pointer, "s")
            }
            _ => None,
        };
        needs.extend(need);
    }
    needs
}

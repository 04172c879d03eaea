//! Device features: Vulkan's names, Amber's names, and what upstream Amber does with them.

use crate::script::Requirement;
use std::collections::BTreeSet;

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
pub const ZERO_INITIALIZE: &str = "shaderZeroInitializeWorkgroupMemory";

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

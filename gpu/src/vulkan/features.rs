//! The features and extensions that matter to compute shaders: one table, to query and to enable.

use std::collections::BTreeSet;
use std::ffi::c_void;
use std::mem::offset_of;

use ash::vk::{self, TaggedStructure};

const V1_1: u32 = vk::API_VERSION_1_1;
const V1_2: u32 = vk::API_VERSION_1_2;
const V1_3: u32 = vk::API_VERSION_1_3;

/// When a feature structure may be used.
enum Needs {
    Version(u32),
    Extension(&'static str),
    /// An extension from after January 2023, which Debian 12's validation layers do not know.
    Young(&'static str),
    /// The extension, below the version whose own structure takes over: never both together.
    Until(u32, &'static str),
}

struct Row {
    needs: Needs,
    tag: vk::StructureType,
    size: usize,
    /// ash's names, with their byte offsets.
    members: &'static [(&'static str, usize)],
}

macro_rules! rows {
    ($($needs:expr => $structure:ident { $($($member:ident).+)* })*) => {
        &[$(Row {
            needs: $needs,
            tag: vk::$structure::STRUCTURE_TYPE,
            size: size_of::<vk::$structure>(),
            members: &[$((stringify!($($member).+), offset_of!(vk::$structure, $($member).+))),*],
        }),*]
    };
}

use Needs::{Extension, Until, Version, Young};

/// The first row heads the chain.
const ROWS: &[Row] = rows! {
    Version(V1_1) => PhysicalDeviceFeatures2 {
        features.robust_buffer_access features.shader_int16 features.shader_int64 features.shader_float64
        features.shader_uniform_buffer_array_dynamic_indexing features.shader_storage_buffer_array_dynamic_indexing
        features.shader_sampled_image_array_dynamic_indexing features.shader_storage_image_array_dynamic_indexing
        features.shader_storage_image_extended_formats features.shader_image_gather_extended
        features.shader_storage_image_read_without_format features.shader_storage_image_write_without_format
        features.fragment_stores_and_atomics features.vertex_pipeline_stores_and_atomics
    }
    Version(V1_2) => PhysicalDeviceVulkan11Features {
        storage_buffer16_bit_access uniform_and_storage_buffer16_bit_access storage_push_constant16
        storage_input_output16 variable_pointers_storage_buffer variable_pointers
    }
    Version(V1_2) => PhysicalDeviceVulkan12Features {
        storage_buffer8_bit_access uniform_and_storage_buffer8_bit_access storage_push_constant8
        shader_buffer_int64_atomics shader_shared_int64_atomics shader_float16 shader_int8
        shader_uniform_buffer_array_non_uniform_indexing shader_storage_buffer_array_non_uniform_indexing
        descriptor_indexing runtime_descriptor_array
        scalar_block_layout uniform_buffer_standard_layout shader_subgroup_extended_types
        buffer_device_address vulkan_memory_model vulkan_memory_model_device_scope
        vulkan_memory_model_availability_visibility_chains subgroup_broadcast_dynamic_id
    }
    Version(V1_3) => PhysicalDeviceVulkan13Features {
        shader_terminate_invocation subgroup_size_control compute_full_subgroups
        shader_zero_initialize_workgroup_memory shader_integer_dot_product maintenance4
    }
    Until(V1_2, "VK_KHR_16bit_storage") => PhysicalDevice16BitStorageFeatures {
        storage_buffer16_bit_access uniform_and_storage_buffer16_bit_access storage_push_constant16 storage_input_output16
    }
    Until(V1_2, "VK_KHR_variable_pointers") => PhysicalDeviceVariablePointersFeatures {
        variable_pointers_storage_buffer variable_pointers
    }
    Until(V1_2, "VK_KHR_8bit_storage") => PhysicalDevice8BitStorageFeatures {
        storage_buffer8_bit_access uniform_and_storage_buffer8_bit_access storage_push_constant8
    }
    Until(V1_2, "VK_KHR_shader_atomic_int64") => PhysicalDeviceShaderAtomicInt64Features {
        shader_buffer_int64_atomics shader_shared_int64_atomics
    }
    Until(V1_2, "VK_KHR_shader_float16_int8") => PhysicalDeviceShaderFloat16Int8Features { shader_float16 shader_int8 }
    Until(V1_2, "VK_EXT_descriptor_indexing") => PhysicalDeviceDescriptorIndexingFeatures {
        shader_uniform_buffer_array_non_uniform_indexing shader_storage_buffer_array_non_uniform_indexing
        runtime_descriptor_array
    }
    Until(V1_2, "VK_EXT_scalar_block_layout") => PhysicalDeviceScalarBlockLayoutFeatures { scalar_block_layout }
    Until(V1_2, "VK_KHR_uniform_buffer_standard_layout") => PhysicalDeviceUniformBufferStandardLayoutFeatures {
        uniform_buffer_standard_layout
    }
    Until(V1_2, "VK_KHR_shader_subgroup_extended_types") => PhysicalDeviceShaderSubgroupExtendedTypesFeatures {
        shader_subgroup_extended_types
    }
    Until(V1_2, "VK_KHR_buffer_device_address") => PhysicalDeviceBufferDeviceAddressFeatures { buffer_device_address }
    Until(V1_2, "VK_KHR_vulkan_memory_model") => PhysicalDeviceVulkanMemoryModelFeatures {
        vulkan_memory_model vulkan_memory_model_device_scope vulkan_memory_model_availability_visibility_chains
    }
    Until(V1_3, "VK_EXT_subgroup_size_control") => PhysicalDeviceSubgroupSizeControlFeatures {
        subgroup_size_control compute_full_subgroups
    }
    Until(V1_3, "VK_KHR_zero_initialize_workgroup_memory") => PhysicalDeviceZeroInitializeWorkgroupMemoryFeatures {
        shader_zero_initialize_workgroup_memory
    }
    Until(V1_3, "VK_KHR_shader_integer_dot_product") => PhysicalDeviceShaderIntegerDotProductFeatures {
        shader_integer_dot_product
    }
    Until(V1_3, "VK_KHR_shader_terminate_invocation") => PhysicalDeviceShaderTerminateInvocationFeatures {
        shader_terminate_invocation
    }
    Until(V1_3, "VK_KHR_maintenance4") => PhysicalDeviceMaintenance4Features { maintenance4 }
    Extension("VK_EXT_shader_atomic_float") => PhysicalDeviceShaderAtomicFloatFeaturesEXT {
        shader_buffer_float32_atomics shader_buffer_float32_atomic_add shader_buffer_float64_atomics
        shader_buffer_float64_atomic_add shader_shared_float32_atomics shader_shared_float32_atomic_add
        shader_shared_float64_atomics shader_shared_float64_atomic_add
    }
    Extension("VK_EXT_shader_atomic_float2") => PhysicalDeviceShaderAtomicFloat2FeaturesEXT {
        shader_buffer_float16_atomics shader_buffer_float16_atomic_add shader_buffer_float16_atomic_min_max
        shader_buffer_float32_atomic_min_max shader_buffer_float64_atomic_min_max shader_shared_float16_atomics
        shader_shared_float16_atomic_add shader_shared_float16_atomic_min_max shader_shared_float32_atomic_min_max
        shader_shared_float64_atomic_min_max
    }
    Young("VK_NV_shader_atomic_float16_vector") => PhysicalDeviceShaderAtomicFloat16VectorFeaturesNV {
        shader_float16_vector_atomics
    }
    Extension("VK_KHR_workgroup_memory_explicit_layout") => PhysicalDeviceWorkgroupMemoryExplicitLayoutFeaturesKHR {
        workgroup_memory_explicit_layout workgroup_memory_explicit_layout_scalar_block_layout
        workgroup_memory_explicit_layout8_bit_access workgroup_memory_explicit_layout16_bit_access
    }
    Young("VK_KHR_shader_maximal_reconvergence") => PhysicalDeviceShaderMaximalReconvergenceFeaturesKHR {
        shader_maximal_reconvergence
    }
    Extension("VK_KHR_shader_subgroup_uniform_control_flow") => PhysicalDeviceShaderSubgroupUniformControlFlowFeaturesKHR {
        shader_subgroup_uniform_control_flow
    }
    Young("VK_KHR_shader_subgroup_rotate") => PhysicalDeviceShaderSubgroupRotateFeaturesKHR {
        shader_subgroup_rotate shader_subgroup_rotate_clustered
    }
    Young("VK_KHR_shader_expect_assume") => PhysicalDeviceShaderExpectAssumeFeaturesKHR { shader_expect_assume }
    Young("VK_KHR_shader_float_controls2") => PhysicalDeviceShaderFloatControls2FeaturesKHR { shader_float_controls2 }
    Extension("VK_KHR_shader_clock") => PhysicalDeviceShaderClockFeaturesKHR { shader_subgroup_clock shader_device_clock }
    Young("VK_KHR_cooperative_matrix") => PhysicalDeviceCooperativeMatrixFeaturesKHR { cooperative_matrix }
};

/// Extensions with no features of their own.
const PLAIN_EXTENSIONS: &[&str] = &[
    "VK_AMD_gcn_shader",
    "VK_AMD_shader_ballot",
    "VK_AMD_shader_trinary_minmax",
    "VK_EXT_shader_subgroup_ballot",
    "VK_EXT_shader_subgroup_vote",
    "VK_GOOGLE_decorate_string",
    "VK_GOOGLE_hlsl_functionality1",
    "VK_GOOGLE_user_type",
    "VK_KHR_driver_properties",
    "VK_KHR_portability_subset",
    "VK_KHR_relaxed_block_layout",
    "VK_KHR_shader_float_controls",
    "VK_KHR_shader_non_semantic_info",
    "VK_KHR_spirv_1_4",
    "VK_KHR_storage_buffer_storage_class",
    "VK_NV_shader_subgroup_partitioned",
];

/// Those of the `offered` extensions that a device is opened with.
pub fn extensions(offered: &BTreeSet<String>) -> impl Iterator<Item = &'static str> {
    let with_features = ROWS.iter().filter_map(|row| match row.needs {
        Version(_) => None,
        Extension(name) | Young(name) | Until(_, name) => Some(name),
    });
    with_features
        .chain(PLAIN_EXTENSIONS.iter().copied())
        .filter(|name| offered.contains(*name))
}

pub fn is_young(extension: &str) -> bool {
    ROWS.iter()
        .any(|row| matches!(row.needs, Young(name) if name == extension))
}

/// Linked feature structures. Each is a header and then `VkBool32`s, so plain words can hold it.
pub struct Chain(Vec<(&'static Row, Vec<u64>)>);

impl Chain {
    /// The structures that a device knows, with every feature off.
    pub fn new(version: u32, extensions: &BTreeSet<String>) -> Self {
        let applies = |row: &&Row| match row.needs {
            Version(since) => version >= since,
            Extension(name) | Young(name) => extensions.contains(name),
            Until(promoted, name) => version < promoted && extensions.contains(name),
        };
        let mut blocks: Vec<_> = ROWS
            .iter()
            .filter(applies)
            .map(|row| (row, vec![0u64; row.size.div_ceil(8)]))
            .collect();
        let mut next: *mut c_void = std::ptr::null_mut();
        for (row, words) in blocks.iter_mut().rev() {
            let header = vk::BaseOutStructure {
                s_type: row.tag,
                p_next: next.cast(),
                ..Default::default()
            };
            next = words.as_mut_ptr().cast();
            // SAFETY: the block is aligned for a structure that starts with this header, and as large.
            unsafe { next.cast::<vk::BaseOutStructure>().write(header) };
        }
        Self(blocks)
    }

    pub fn head(&mut self) -> &mut vk::PhysicalDeviceFeatures2<'_> {
        // SAFETY: the first block is this structure, and the blocks it links to live as long.
        unsafe { &mut *self.0[0].1.as_mut_ptr().cast() }
    }

    /// Each feature under its Vulkan name.
    pub fn members(&mut self, mut visit: impl FnMut(String, &mut vk::Bool32)) {
        for (row, words) in &mut self.0 {
            for (name, offset) in row.members {
                visit(
                    camel_case(name),
                    &mut bytemuck::cast_slice_mut(words)[offset / 4],
                );
            }
        }
    }
}

fn camel_case(path: &str) -> String {
    let mut words = path.rsplit('.').next().unwrap_or(path).trim().split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |name, word| {
        name + &word[..1].to_uppercase() + &word[1..]
    })
}

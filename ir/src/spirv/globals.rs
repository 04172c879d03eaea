//! What lies outside the functions: memories, builtins, constants, capabilities and the entry point.

use std::collections::BTreeMap;

use rspirv::dr::{self, Operand};
use rspirv::spirv::{
    AddressingModel, BuiltIn, Capability, Decoration, ExecutionMode, ExecutionModel, MemoryModel,
    Op, StorageClass,
};

use super::Id;
use super::module::{Module, ids};
use crate::{Feature, MemoryId, Program, Space, Type, VarId, needs};

/// How to reach a memory's elements.
#[derive(Clone, Copy)]
pub(super) struct Reference {
    pub variable: Id,
    /// Of its elements.
    pub class: StorageClass,
    /// The array is the one member of a block.
    pub in_block: bool,
    /// The variable holds only a pointer of this type to the block.
    pub address: Option<Id>,
}

#[derive(Default)]
pub(super) struct Globals {
    pub memories: Vec<Reference>,
    pub constants: Vec<Id>,
    pub private: BTreeMap<VarId, Id>,
    /// Each function's ID so far, `main` last.
    pub functions: Vec<Id>,
    builtins: BTreeMap<BuiltIn, Id>,
}

fn variable(module: &mut Module, class: StorageClass, ty: Id, initial: Option<Id>) -> Id {
    let pointer = module.pointer(class, ty);
    let operands = [Operand::StorageClass(class)]
        .into_iter()
        .chain(initial.map(Operand::IdRef));
    module.fresh(Op::Variable, Some(pointer), operands.collect())
}

fn block(module: &mut Module, member: Id, offset: u32) -> Id {
    let block = module.fresh(Op::TypeStruct, None, ids(&[member]));
    module.decorate(block, Decoration::Block, None);
    module.decorate_member(block, Decoration::Offset, Some(offset));
    block
}

impl Globals {
    pub fn declare(program: &Program, module: &mut Module) -> Self {
        let mut this = Self::default();
        for id in program.memory_ids() {
            let reference = declare_memory(program, id, module);
            module.name(reference.variable, program[id].name(id));
            this.memories.push(reference);
        }
        for (index, constant) in program.constants.iter().enumerate() {
            let ty = Type::from(constant.scalar);
            this.constants.push(match constant.default {
                None => module.literal(ty, constant.value.into()),
                Some(default) => {
                    let ty = module.value_type(ty);
                    let id = module.fresh(
                        Op::SpecConstant,
                        Some(ty),
                        vec![Operand::LiteralBit32(default)],
                    );
                    module.decorate(
                        id,
                        Decoration::SpecId,
                        Some(Operand::LiteralBit32(index as u32)),
                    );
                    id
                }
            });
        }
        if let Some(width) = program.width {
            let [_, y, z] = program.launch.size.map(|side| module.word(side));
            let ty = module.value_type(crate::Scalar::U32.vector(3));
            let sides = ids(&[this.constants[width.0], y, z]);
            let size = module.fresh(Op::SpecConstantComposite, Some(ty), sides);
            let builtin = Operand::BuiltIn(BuiltIn::WorkgroupSize);
            module.decorate(size, Decoration::BuiltIn, Some(builtin));
        }
        for (index, var) in program
            .vars
            .iter()
            .enumerate()
            .filter(|(_, var)| var.private)
        {
            let (ty, zero) = (module.shape(&var.shape), module.zero(&var.shape));
            let id = variable(module, StorageClass::Private, ty, Some(zero));
            module.name(id, format!("v{index}"));
            this.private.insert(VarId(index), id);
        }
        this
    }

    pub fn builtin(&mut self, module: &mut Module, builtin: BuiltIn, ty: Id) -> Id {
        *self.builtins.entry(builtin).or_insert_with(|| {
            let id = variable(module, StorageClass::Input, ty, None);
            module.decorate(id, Decoration::BuiltIn, Some(Operand::BuiltIn(builtin)));
            id
        })
    }

    pub fn finish(self, program: &Program, module: Module) -> dr::Module {
        let features = needs::features(program);
        let lists_all_globals = features.contains(&Feature::ExplicitLayout);
        let mut builder = dr::Builder::new_from_module(dr::Module {
            header: Some(dr::ModuleHeader::new(module.last_id + 1)),
            ..module.output
        });
        builder.set_version(1, if lists_all_globals { 4 } else { 3 });
        let mut capabilities = vec![Capability::Shader];
        let mut extensions = Vec::new();
        for (capability, extension) in features.iter().map(|&feature| requirement(feature)) {
            capabilities.extend(capability.filter(|capability| !capabilities.contains(capability)));
            extensions.extend(extension.filter(|extension| !extensions.contains(extension)));
        }
        capabilities
            .into_iter()
            .for_each(|capability| builder.capability(capability));
        extensions
            .into_iter()
            .for_each(|extension| builder.extension(extension));
        let addresses = features.contains(&Feature::DeviceAddress);
        builder.memory_model(
            if addresses {
                AddressingModel::PhysicalStorageBuffer64
            } else {
                AddressingModel::Logical
            },
            if program.options.model.is_vulkan() {
                MemoryModel::Vulkan
            } else {
                MemoryModel::GLSL450
            },
        );

        let mut interface: Vec<Id> = self.builtins.into_values().collect();
        if lists_all_globals {
            interface.extend(
                self.memories
                    .iter()
                    .map(|memory| memory.variable)
                    .chain(self.private.into_values()),
            );
        }
        let main = self.functions[program.functions.len()];
        builder.entry_point(ExecutionModel::GLCompute, main, "main", interface);
        builder.execution_mode(main, ExecutionMode::LocalSize, program.launch.size);
        if program.options.maximal_reconvergence {
            builder.execution_mode(main, ExecutionMode::MaximallyReconvergesKHR, []);
        }
        let mut output = builder.module();
        // The generator's number changes with the library's version; the same case keeps its bytes.
        output
            .header
            .iter_mut()
            .for_each(|header| header.generator = 0);
        output
    }
}

fn declare_memory(program: &Program, id: MemoryId, module: &mut Module) -> Reference {
    let memory = &program[id];
    let element = module.value_type(memory.element);
    let class = match memory.space {
        Space::Workgroup => StorageClass::Workgroup,
        Space::Uniform => StorageClass::Uniform,
        Space::Push => StorageClass::PushConstant,
        _ => StorageClass::StorageBuffer,
    };
    let sized = |module: &mut Module| ids(&[element, module.word(memory.length)]);
    if class == StorageClass::Workgroup && !program.has_explicit_layout() {
        let operands = sized(module);
        let array = module.shared(Op::TypeArray, None, operands);
        let zero = memory
            .zeroed
            .then(|| module.shared(Op::ConstantNull, Some(array), Vec::new()));
        return Reference {
            variable: variable(module, class, array, zero),
            class,
            in_block: false,
            address: None,
        };
    }

    let (op, operands) = match class {
        StorageClass::StorageBuffer => (Op::TypeRuntimeArray, ids(&[element])),
        _ => (Op::TypeArray, sized(module)),
    };
    let array = module.fresh(op, None, operands);
    module.decorate(
        array,
        Decoration::ArrayStride,
        Some(Operand::LiteralBit32(memory.element.words() * 4)),
    );
    let offset = if class == StorageClass::Workgroup {
        program.workgroup_offset(id)
    } else {
        0
    };
    let mut outer = block(module, array, offset);
    if memory.space == Space::ReadOnly {
        module.decorate_member(outer, Decoration::NonWritable, None);
    }
    if class == StorageClass::StorageBuffer && memory.coherent && !program.options.model.is_vulkan()
    {
        module.decorate_member(outer, Decoration::Coherent, None);
    }
    let address = memory
        .by_address
        .then(|| module.pointer(StorageClass::PhysicalStorageBuffer, outer));
    if let Some(pointer) = address {
        outer = block(module, pointer, 0);
        module.decorate_member(outer, Decoration::NonWritable, None);
    }
    let variable = variable(module, class, outer, None);
    if class == StorageClass::Workgroup || (program.is_aliased(id) && address.is_none()) {
        module.decorate(variable, Decoration::Aliased, None);
    }
    if matches!(class, StorageClass::StorageBuffer | StorageClass::Uniform) {
        module.decorate(
            variable,
            Decoration::DescriptorSet,
            Some(Operand::LiteralBit32(0)),
        );
        module.decorate(
            variable,
            Decoration::Binding,
            Some(Operand::LiteralBit32(id.0 as u32)),
        );
    }
    let class = if address.is_some() {
        StorageClass::PhysicalStorageBuffer
    } else {
        class
    };
    Reference {
        variable,
        class,
        in_block: true,
        address,
    }
}

/// The capability and the extension that go with a feature.
fn requirement(feature: Feature) -> (Option<Capability>, Option<&'static str>) {
    use Capability as C;
    let core = |capability| (Some(capability), None);
    let extended = |capability, extension| (Some(capability), Some(extension));
    match feature {
        Feature::Int8 => core(C::Int8),
        Feature::Int16 => core(C::Int16),
        Feature::Int64 => core(C::Int64),
        Feature::Float16 => core(C::Float16),
        Feature::BufferInt64Atomics | Feature::SharedInt64Atomics => core(C::Int64Atomics),
        Feature::BufferFloatAdd | Feature::SharedFloatAdd => {
            extended(C::AtomicFloat32AddEXT, "SPV_EXT_shader_atomic_float_add")
        }
        Feature::MemoryModel => extended(C::VulkanMemoryModel, "SPV_KHR_vulkan_memory_model"),
        Feature::DeviceScope => core(C::VulkanMemoryModelDeviceScope),
        Feature::DeviceAddress => extended(
            C::PhysicalStorageBufferAddresses,
            "SPV_KHR_physical_storage_buffer",
        ),
        Feature::ExplicitLayout => extended(
            C::WorkgroupMemoryExplicitLayoutKHR,
            "SPV_KHR_workgroup_memory_explicit_layout",
        ),
        Feature::MaximalReconvergence => (None, Some("SPV_KHR_maximal_reconvergence")),
        Feature::SubgroupBasic => core(C::GroupNonUniform),
        Feature::SubgroupVote => core(C::GroupNonUniformVote),
        Feature::SubgroupArithmetic => core(C::GroupNonUniformArithmetic),
        Feature::SubgroupBallot => core(C::GroupNonUniformBallot),
        Feature::SubgroupShuffle => core(C::GroupNonUniformShuffle),
        Feature::SubgroupShuffleRelative => core(C::GroupNonUniformShuffleRelative),
        Feature::ZeroInitialise | Feature::SubgroupSizeControl | Feature::SubgroupExtendedTypes => {
            (None, None)
        }
    }
}

//! What a SPIR-V module asks of its device. Any words are safe to look at.

use crate::features::ZERO_INITIALIZE;
use rspirv::spirv::{Capability, ExecutionMode, Op, StorageClass};
use std::collections::{BTreeSet, HashMap};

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

pub fn has_mode(module: &[u32], mode: ExecutionMode) -> bool {
    instructions(module)
        .any(|each| matches!(each, (Some(Op::ExecutionMode), &[_, found]) if found == mode as u32))
}

/// The features without which a device may not be given `module`.
pub fn needs(module: &[u32]) -> BTreeSet<String> {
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

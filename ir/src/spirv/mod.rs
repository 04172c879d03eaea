//! The SPIR-V emitter.

mod expr;
mod flow;
mod globals;
mod memory;
mod module;

use std::collections::HashSet;

use rspirv::binary::Assemble;
use rspirv::dr;
use rspirv::spirv::Op;

use crate::declarations::Declarations;
use crate::{Program, lower};

type Id = u32;

pub struct Spirv {
    pub words: Vec<u32>,
    /// How many instructions its functions hold.
    pub instructions: u32,
}

/// A valid program as SPIR-V 1.3, or 1.4 where explicit workgroup layout demands it.
/// The entry point is `main`, and a constant's `SpecId` is its ID.
pub fn emit(program: &Program) -> Spirv {
    let program = &lower::for_vulkan(program);
    let declarations = Declarations::new(program);
    let mut module = module::Module::default();
    let mut globals = globals::Globals::declare(program, &mut module);
    for index in 0..=program.functions.len() {
        let function =
            flow::Emitter::function(program, &declarations, &mut module, &mut globals, index);
        module.output.functions.push(function);
    }
    let mut output = globals.finish(program, module);
    drop_unused_constants(&mut output);
    let instructions = output
        .functions
        .iter()
        .flat_map(dr::Function::all_inst_iter)
        .count() as u32;
    Spirv {
        words: output.assemble(),
        instructions,
    }
}

/// The first values of variables and dead phis leave some behind, which would puzzle a reader.
fn drop_unused_constants(module: &mut dr::Module) {
    let operands = module
        .all_inst_iter()
        .flat_map(|instruction| &instruction.operands);
    let used: HashSet<_> = operands.filter_map(dr::Operand::id_ref_any).collect();
    module.types_global_values.retain(|instruction| {
        !matches!(instruction.class.opcode, Op::Constant | Op::ConstantNull)
            || instruction.result_id.is_some_and(|id| used.contains(&id))
    });
}

//! The SPIR-V emitter.

mod expr;
mod flow;
mod globals;
mod memory;
mod module;

use rspirv::binary::Assemble;
use rspirv::dr;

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
    let output: dr::Module = globals.finish(program, module);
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

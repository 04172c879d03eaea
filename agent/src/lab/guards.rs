//! Whether a translator's SPIR-V keeps clear of the operands that SPIR-V leaves undefined.

use std::collections::HashSet;

use ir::ops::Spirv;
use rspirv::spirv::Op;

/// Whether each divisor, shift count and field size is a constant, or has been through a
/// selection, a mask or a minimum. That is what guards look like, though it proves none right.
pub fn seem_present(words: &[u32]) -> bool {
    let Ok(module) = rspirv::dr::load_words(words) else {
        return false;
    };
    let rows = ir::Op::ALL.iter().map(|op| op.row());
    let hazardous: HashSet<_> = rows
        .filter_map(|row| match (&row.hazard, row.spirv) {
            (Some(_), Spirv::Core(opcode)) => Some(opcode),
            _ => None,
        })
        .collect();
    let guarding = module.all_inst_iter().filter(|instruction| {
        let opcode = instruction.class.opcode;
        matches!(
            opcode,
            Op::Constant | Op::ConstantComposite | Op::Select | Op::BitwiseAnd | Op::ExtInst
        )
    });
    let guarded: HashSet<_> = guarding.filter_map(|guard| guard.result_id).collect();
    module
        .all_inst_iter()
        .filter(|instruction| hazardous.contains(&instruction.class.opcode))
        .filter_map(|instruction| instruction.operands.last()?.id_ref_any())
        .all(|operand| guarded.contains(&operand))
}

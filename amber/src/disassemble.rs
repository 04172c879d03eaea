//! SPIR-V as text, with no outside program.

use rspirv::binary::{Assemble, Disassemble};
use rspirv::dr::{self, Instruction, Operand};
use rspirv::grammar::GLSL_STD_450_INSTRUCTION_TABLE;
use rspirv::spirv::{ExecutionMode, Op};
use std::collections::HashMap;
use std::fmt::Write;

const HEADER_WORDS: usize = 5;
/// What `spirv-as` writes in the header's generator field.
const ASSEMBLER: u32 = 7 << 16;

pub struct Disassembly {
    /// `spirv-as --preserve-numeric-ids` turns this into the module's own instructions.
    pub text: String,
    /// What Amber makes of the text: it numbers IDs in the order they first appear.
    pub assembled: Vec<u32>,
}

/// `None` if text could not stand for these exact words in a script.
pub fn disassemble(words: &[u32]) -> Option<Disassembly> {
    let mut module = dr::load_words(words).ok()?;
    if module.assemble().get(HEADER_WORDS..) != words.get(HEADER_WORDS..) {
        return None;
    }

    let mut printer = Printer::default();
    let mut text = String::new();
    for instruction in module.all_inst_iter() {
        if instruction.class.opcode == Op::Function {
            text.push('\n');
        }
        printer.instruction(&mut text, instruction)?;
    }
    if text.contains("END") {
        return None;
    }

    let mut numbers = HashMap::new();
    for instruction in module.all_inst_iter_mut() {
        let results = instruction
            .result_type
            .iter_mut()
            .chain(&mut instruction.result_id);
        for id in results.chain(
            instruction
                .operands
                .iter_mut()
                .filter_map(Operand::id_ref_any_mut),
        ) {
            let next = numbers.len() as u32 + 1;
            *id = *numbers.entry(*id).or_insert(next);
        }
    }
    let mut assembled = module.assemble();
    assembled[2..4].copy_from_slice(&[ASSEMBLER, numbers.len() as u32 + 1]);
    Some(Disassembly { text, assembled })
}

/// The bytes of a module, in the form of a `SPIRV-HEX` shader.
pub fn hex(words: &[u32]) -> String {
    let line = |words: &[u32]| {
        let bytes = words.iter().flat_map(|word| word.to_le_bytes());
        bytes
            .map(|byte| format!("{byte:02x}"))
            .collect::<Vec<_>>()
            .join(" ")
            + "\n"
    };
    words.chunks(8).map(line).collect()
}

/// How literals of a type are spelt.
#[derive(Clone, Copy)]
enum Literal {
    Signed,
    Float(u32),
}

#[derive(Default)]
struct Printer {
    /// By the ID of a type, or of a value of that type.
    literals: HashMap<u32, Literal>,
    glsl: Option<u32>,
}

impl Printer {
    fn instruction(&mut self, text: &mut String, instruction: &Instruction) -> Option<()> {
        let (opcode, operands) = (instruction.class.opcode, &instruction.operands[..]);
        let of_result = match (opcode, operands) {
            (Op::TypeInt, [_, Operand::LiteralBit32(1)]) => Some(Literal::Signed),
            (Op::TypeFloat, [Operand::LiteralBit32(width), ..]) => Some(Literal::Float(*width)),
            _ => instruction
                .result_type
                .and_then(|id| self.literals.get(&id).copied()),
        };
        self.literals.extend(instruction.result_id.zip(of_result));
        let literal = match (opcode, operands) {
            (Op::Constant | Op::SpecConstant, _) => of_result,
            (Op::Switch, [Operand::IdRef(selector), ..]) => self.literals.get(selector).copied(),
            (Op::ExtInstImport, [Operand::LiteralString(set)]) if set == "GLSL.std.450" => {
                self.glsl = instruction.result_id;
                None
            }
            _ => None,
        };

        let result = instruction
            .result_id
            .map_or(String::new(), |id| format!("%{id} ="));
        write!(text, "{result:>7} Op{}", instruction.class.opname).ok()?;
        if let Some(id) = instruction.result_type {
            write!(text, " %{id}").ok()?;
        }
        for operand in operands {
            let spelt = match (operand, literal) {
                (&Operand::LiteralBit32(bits), Some(Literal::Signed)) => (bits as i32).to_string(),
                (&Operand::LiteralBit64(bits), Some(Literal::Signed)) => (bits as i64).to_string(),
                (&Operand::LiteralBit32(bits), Some(Literal::Float(width))) => {
                    float(bits.into(), width)
                }
                (&Operand::LiteralBit64(bits), Some(Literal::Float(width))) => float(bits, width),
                (Operand::LiteralString(string), _) => quote(string)?,
                (&Operand::LiteralExtInstInteger(number), _)
                    if operands[0].id_ref_any() == self.glsl =>
                {
                    GLSL_STD_450_INSTRUCTION_TABLE
                        .lookup_opcode(number)?
                        .opname
                        .into()
                }
                (Operand::LiteralExtInstInteger(_), _) => return None,
                // Assemblers from before 2024 do not know the name.
                (Operand::ExecutionMode(mode @ ExecutionMode::MaximallyReconvergesKHR), _) => {
                    format!("!{} ; {mode:?}", *mode as u32)
                }
                _ => operand.disassemble(),
            };
            write!(text, " {spelt}").ok()?;
        }
        text.push('\n');
        Some(())
    }
}

/// Decimal where that is sure to give the same bits back, and otherwise the raw words.
fn float(bits: u64, width: u32) -> String {
    let (single, double) = (f32::from_bits(bits as u32), f64::from_bits(bits));
    match width {
        _ if bits == 0 => "0".into(),
        32 if single.is_normal() => format!("{single:?}"),
        32 => format!("!{bits:#010x} ; {single:?}"),
        64 if double.is_normal() => format!("{double:?}"),
        64 => format!("!{:#010x} !{:#010x} ; {double:?}", bits as u32, bits >> 32),
        _ => format!("!{bits:#06x} ; {:?}", half::f16::from_bits(bits as u16)),
    }
}

/// A backslash may stand before any character, which keeps `END` from ending the shader.
fn quote(string: &str) -> Option<String> {
    let escaped = string
        .replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace("END", "E\\ND");
    (!string.contains(|c: char| c.is_control() && c != '\n')).then(|| format!("\"{escaped}\""))
}

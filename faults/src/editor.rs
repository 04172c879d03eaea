//! Collects replacement instructions, with the types and constants they need, and writes the new module.

use std::collections::{BTreeMap, HashMap, HashSet};

use spirv::{Capability, Decoration, Op};

use crate::module::{Id, Instruction, Module, Type};

pub(crate) struct Editor<'a> {
    pub module: &'a Module<'a>,
    bound: Id,
    new_capabilities: Vec<Capability>,
    new_globals: Vec<u32>,
    new_types: Vec<(Id, Type)>,
    new_constants: HashMap<(Op, Id, Vec<u32>), Id>,
    /// The replacement under construction.
    code: Vec<u32>,
    replacements: BTreeMap<usize, Vec<u32>>,
}

/// Appends an instruction. A result type or result of 0 is absent.
fn encode(out: &mut Vec<u32>, op: Op, ty: Id, id: Id, operands: &[u32]) {
    let start = out.len();
    out.push(op as u32);
    out.extend([ty, id].into_iter().filter(|&word| word != 0));
    out.extend(operands);
    out[start] |= ((out.len() - start) as u32) << 16;
}

impl<'a> Editor<'a> {
    pub fn new(module: &'a Module<'a>) -> Self {
        Editor {
            module,
            bound: module.header[3],
            new_capabilities: Vec::new(),
            new_globals: Vec::new(),
            new_types: Vec::new(),
            new_constants: HashMap::new(),
            code: Vec::new(),
            replacements: BTreeMap::new(),
        }
    }

    /// Replaces an instruction by what `write` emits, unless that gives up or changes nothing.
    pub fn replace(&mut self, position: usize, write: impl FnOnce(&mut Self) -> Option<()>) {
        if !self.replacements.contains_key(&position) {
            let written = write(self);
            let code = std::mem::take(&mut self.code);
            if written.is_some() && code != self.module.instructions[position].words {
                self.replacements.insert(position, code);
            }
        }
    }

    fn fresh(&mut self) -> Id {
        self.bound += 1;
        self.bound - 1
    }

    pub fn require(&mut self, capability: Capability) {
        if !self.module.has(capability) && !self.new_capabilities.contains(&capability) {
            self.new_capabilities.push(capability);
        }
    }

    /// Emits an instruction with a new result.
    pub fn compute(&mut self, op: Op, ty: Id, operands: &[u32]) -> Id {
        let id = self.fresh();
        encode(&mut self.code, op, ty, id, operands);
        id
    }

    /// Emits an instruction with no result.
    pub fn execute(&mut self, op: Op, operands: &[u32]) {
        encode(&mut self.code, op, 0, 0, operands);
    }

    /// Emits an instruction with the result of `original`, if that has one.
    pub fn instead(&mut self, original: &Instruction, op: Op, operands: &[u32]) {
        encode(&mut self.code, op, original.ty, original.id, operands);
    }

    pub fn ty(&self, id: Id) -> Option<Type> {
        self.module
            .ty(id)
            .or_else(|| Some(self.new_types.iter().find(|new| new.0 == id)?.1))
    }

    /// Finds or declares a type.
    pub fn declare(&mut self, ty: Type) -> Option<Id> {
        // A structure of the module may carry layout decorations; a second declaration is allowed for those alone.
        let old = self
            .module
            .types
            .iter()
            .position(|&old| old == Some(ty) && !matches!(ty, Type::Pair { .. }));
        if let Some(id) = old
            .map(|id| id as Id)
            .or_else(|| Some(self.new_types.iter().find(|new| new.1 == ty)?.0))
        {
            return Some(id);
        }
        let (op, operands) = match ty {
            Type::Bool => (Op::TypeBool, vec![]),
            Type::Int { width, signed } => (Op::TypeInt, vec![width, signed.into()]),
            Type::Vector { element, count } => (Op::TypeVector, vec![element, count]),
            Type::Pair { member } => (Op::TypeStruct, vec![member, member]),
            _ => return None,
        };
        let id = self.fresh();
        encode(&mut self.new_globals, op, 0, id, &operands);
        self.new_types.push((id, ty));
        Some(id)
    }

    /// The same shape, of unsigned integers.
    pub fn unsigned(&mut self, ty: Id) -> Option<Id> {
        let unsigned = match self.ty(ty)? {
            Type::Int { width, .. } => Type::Int {
                width,
                signed: false,
            },
            Type::Vector { element, count } => Type::Vector {
                element: self.unsigned(element)?,
                count,
            },
            Type::Pair { member } => Type::Pair {
                member: self.unsigned(member)?,
            },
            _ => return None,
        };
        self.declare(unsigned)
    }

    /// Changes a value's signedness.
    pub fn cast(&mut self, value: Id, from: Id, to: Id) -> Option<Id> {
        Some(match (self.ty(from)?, self.ty(to)?) {
            _ if from == to => value,
            (Type::Pair { member: from }, Type::Pair { member }) => {
                let [first, second] = self.members(value, from);
                let members = [
                    self.cast(first, from, member)?,
                    self.cast(second, from, member)?,
                ];
                self.compute(Op::CompositeConstruct, to, &members)
            }
            _ => self.compute(Op::Bitcast, to, &[value]),
        })
    }

    pub fn members(&mut self, pair: Id, member: Id) -> [Id; 2] {
        [0, 1].map(|index| self.compute(Op::CompositeExtract, member, &[pair, index]))
    }

    fn global(&mut self, op: Op, ty: Id, operands: Vec<u32>) -> Id {
        let key = (op, ty, operands);
        if let Some(&id) = self.new_constants.get(&key) {
            return id;
        }
        let id = self.fresh();
        encode(&mut self.new_globals, op, ty, id, &key.2);
        self.new_constants.insert(key, id);
        id
    }

    /// A scalar with these bits, or a vector of them. A narrow signed value must not be negative.
    pub fn constant(&mut self, ty: Id, bits: u64) -> Option<Id> {
        let (op, operands) = match self.ty(ty)? {
            Type::Vector { element, count } => (
                Op::ConstantComposite,
                vec![self.constant(element, bits)?; count.min(4) as usize],
            ),
            Type::Bool => (
                if bits == 0 {
                    Op::ConstantFalse
                } else {
                    Op::ConstantTrue
                },
                vec![],
            ),
            scalar if scalar.width()? == 64 => {
                (Op::Constant, vec![bits as u32, (bits >> 32) as u32])
            }
            _ => (Op::Constant, vec![bits as u32]),
        };
        Some(self.global(op, ty, operands))
    }

    /// A constant for a scope or memory semantics.
    pub fn word(&mut self, value: u32) -> Option<Id> {
        let ty = self.declare(Type::Int {
            width: 32,
            signed: false,
        })?;
        self.constant(ty, value.into())
    }

    /// The new module, or `None` if nothing was replaced.
    pub fn finish(mut self) -> Option<Vec<u32>> {
        if self.replacements.is_empty() {
            return None;
        }
        let instructions = &self.module.instructions;
        let results: HashSet<Id> = self
            .replacements
            .keys()
            .map(|&position| instructions[position].id)
            .collect();
        let mut out = self.module.header.to_vec();
        out[3] = self.bound;
        for capability in self.new_capabilities {
            encode(&mut out, Op::Capability, 0, 0, &[capability as u32]);
        }
        for (position, instruction) in instructions.iter().enumerate() {
            if instruction.op == Op::Function {
                out.append(&mut self.new_globals);
            }
            if !(is_tied_to_opcode(instruction) && results.contains(&instruction.operand(0))) {
                out.extend_from_slice(
                    self.replacements
                        .get(&position)
                        .map_or(instruction.words, Vec::as_slice),
                );
            }
        }
        Some(out)
    }
}

/// Whether this is a decoration that only some opcodes may carry.
fn is_tied_to_opcode(instruction: &Instruction) -> bool {
    instruction.op == Op::Decorate
        && matches!(
            Decoration::from_u32(instruction.operand(1)),
            Some(
                Decoration::NoSignedWrap | Decoration::NoUnsignedWrap | Decoration::FPRoundingMode
            )
        )
}

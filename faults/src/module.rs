//! A read-only index over the words of a SPIR-V module.
//!
//! A fault is tried on thousands of programs and touches few instructions of each, so the words stay where they are
//! and all that is not rewritten is copied through.

use spirv::{Capability, GlslStd450Op, Op, StorageClass};

pub(crate) type Id = u32;

pub(crate) const HEADER_WORDS: usize = 5;
/// The universal limit on result IDs.
const MAX_BOUND: u32 = 4_194_303;

#[derive(Clone, Copy)]
pub(crate) struct Instruction<'a> {
    /// `Nop` where the opcode is unknown.
    pub op: Op,
    /// The result type, or 0.
    pub ty: Id,
    /// The result, or 0.
    pub id: Id,
    pub operands: &'a [u32],
    pub words: &'a [u32],
}

impl Instruction<'_> {
    /// An operand, or 0, which is no ID.
    pub fn operand(&self, index: usize) -> u32 {
        self.operands.get(index).copied().unwrap_or(0)
    }

    /// Where the operands that carry data start, after pointers, scopes and the like.
    pub fn first_value(&self) -> usize {
        match self.op {
            Op::AtomicCompareExchange => 4,
            Op::ExtInst | Op::GroupNonUniformBallotBitCount => 2,
            Op::Store => 1,
            op if is_atomic(op) => 3,
            op if is_subgroup_arithmetic(op) => 2,
            op if within(op, Op::GroupNonUniformElect, Op::GroupNonUniformQuadSwap) => 1,
            _ => 0,
        }
    }

    pub fn value(&self, index: usize) -> Id {
        self.operand(self.first_value() + index)
    }
}

pub(crate) fn within(op: Op, first: Op, last: Op) -> bool {
    (first as u32..=last as u32).contains(&(op as u32))
}

pub(crate) fn is_atomic(op: Op) -> bool {
    within(op, Op::AtomicLoad, Op::AtomicXor) || op == Op::AtomicFAddEXT
}

pub(crate) fn is_subgroup_arithmetic(op: Op) -> bool {
    within(op, Op::GroupNonUniformIAdd, Op::GroupNonUniformLogicalXor)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Type {
    Bool,
    Int {
        width: u32,
        signed: bool,
    },
    Float {
        width: u32,
    },
    Vector {
        element: Id,
        count: u32,
    },
    Array {
        length: Id,
    },
    /// A structure of two members of one type, as extended arithmetic returns.
    Pair {
        member: Id,
    },
    Pointer {
        class: Option<StorageClass>,
    },
    Other,
}

impl Type {
    fn declared_by(op: Op, operands: &[u32]) -> Option<Type> {
        Some(match (op, operands) {
            (Op::TypeBool, _) => Type::Bool,
            (Op::TypeInt, &[width, signed]) => Type::Int {
                width,
                signed: signed != 0,
            },
            (Op::TypeFloat, &[width]) => Type::Float { width },
            (Op::TypeVector, &[element, count]) => Type::Vector { element, count },
            (Op::TypeArray, &[_, length]) => Type::Array { length },
            (Op::TypeStruct, &[member, second]) if member == second => Type::Pair { member },
            (Op::TypePointer, &[class, _]) => Type::Pointer {
                class: StorageClass::from_u32(class),
            },
            _ if within(op, Op::TypeVoid, Op::TypeFunction) => Type::Other,
            _ => return None,
        })
    }

    pub fn width(self) -> Option<u32> {
        match self {
            Type::Int { width, .. } | Type::Float { width } => Some(width),
            _ => None,
        }
    }
}

pub(crate) struct Module<'a> {
    pub header: &'a [u32],
    pub instructions: Vec<Instruction<'a>>,
    /// By ID.
    pub types: Vec<Option<Type>>,
    /// By ID, the index of the defining instruction.
    definitions: Vec<Option<usize>>,
    capabilities: Vec<u32>,
    glsl_import: Id,
}

impl<'a> Module<'a> {
    /// `None` when the words are not shaped like SPIR-V.
    pub fn parse(words: &'a [u32]) -> Option<Self> {
        let (header, mut rest) = words.split_at_checked(HEADER_WORDS)?;
        if header[0] != spirv::MAGIC_NUMBER || header[3] > MAX_BOUND {
            return None;
        }
        let mut module = Module {
            header,
            instructions: Vec::with_capacity(words.len() / 4),
            types: vec![None; header[3] as usize],
            definitions: vec![None; header[3] as usize],
            capabilities: Vec::new(),
            glsl_import: 0,
        };
        while let Some(first) = rest.first() {
            let words;
            (words, rest) = rest.split_at_checked((first >> 16) as usize)?;
            module.push(words)?;
        }
        Some(module)
    }

    fn push(&mut self, words: &'a [u32]) -> Option<()> {
        let (first, rest) = words.split_first()?;
        let op = Op::from_u32(first & 0xffff).unwrap_or(Op::Nop);
        // Types are declared after everything else that names one first, so a leading type is a result type.
        let (ty, id, operands) = match rest {
            [ty, id, operands @ ..] if self.ty(*ty).is_some() => (*ty, *id, operands),
            [id, operands @ ..]
                if op == Op::Label || within(op, Op::TypeVoid, Op::TypeFunction) =>
            {
                (0, *id, operands)
            }
            _ => (0, 0, rest),
        };
        if id != 0 {
            *self.definitions.get_mut(id as usize)? = Some(self.instructions.len());
            self.types[id as usize] = Type::declared_by(op, operands);
        }
        match (op, operands) {
            (Op::Capability, &[capability]) => self.capabilities.push(capability),
            (Op::ExtInstImport, &[id, name, ..]) if name.to_le_bytes() == *b"GLSL" => {
                self.glsl_import = id
            }
            _ => {}
        }
        self.instructions.push(Instruction {
            op,
            ty,
            id,
            operands,
            words,
        });
        Some(())
    }

    pub fn is_at_least_version(&self, major: u32, minor: u32) -> bool {
        self.header[1] >= major << 16 | minor << 8
    }

    pub fn has(&self, capability: Capability) -> bool {
        self.capabilities.contains(&(capability as u32))
    }

    pub fn position(&self, id: Id) -> Option<usize> {
        *self.definitions.get(id as usize)?
    }

    pub fn definition(&self, id: Id) -> Option<&Instruction<'a>> {
        Some(&self.instructions[self.position(id)?])
    }

    pub fn ty(&self, id: Id) -> Option<Type> {
        *self.types.get(id as usize)?
    }

    /// The type of a value, or 0.
    pub fn type_of(&self, value: Id) -> Id {
        self.definition(value).map_or(0, |definition| definition.ty)
    }

    /// The type itself, or a vector's element.
    pub fn scalar(&self, ty: Id) -> Option<Type> {
        match self.ty(ty)? {
            Type::Vector { element, .. } => self.ty(element),
            other => Some(other),
        }
    }

    /// The value of a one-word constant that cannot be specialised.
    pub fn constant(&self, id: Id) -> Option<u32> {
        let definition = self.definition(id)?;
        match (definition.op, definition.operands) {
            (Op::Constant, &[value]) => Some(value),
            (Op::ConstantNull, _) => Some(0),
            _ => None,
        }
    }

    pub fn is_constant(&self, id: Id) -> bool {
        self.definition(id)
            .is_some_and(|definition| within(definition.op, Op::ConstantTrue, Op::SpecConstantOp))
    }

    pub fn storage_class(&self, pointer: Id) -> Option<StorageClass> {
        match self.ty(self.type_of(pointer))? {
            Type::Pointer { class } => class,
            _ => None,
        }
    }

    pub fn is_glsl(&self, instruction: &Instruction, function: GlslStd450Op) -> bool {
        instruction.op == Op::ExtInst
            && instruction
                .operands
                .starts_with(&[self.glsl_import, function as u32])
    }

    /// Whether the module may only load, store and convert this type.
    pub fn is_storage_only(&self, ty: Id) -> bool {
        match self.scalar(ty) {
            Some(Type::Int { width: 8, .. }) => !self.has(Capability::Int8),
            Some(Type::Int { width: 16, .. }) => !self.has(Capability::Int16),
            Some(Type::Float { width: 16 }) => !self.has(Capability::Float16),
            _ => false,
        }
    }

    /// The instructions of a block after its label, each with its position.
    pub fn block(&self, label: Id) -> impl Iterator<Item = (usize, &Instruction<'a>)> {
        let start = self
            .position(label)
            .map_or(self.instructions.len(), |position| position + 1);
        (start..)
            .zip(&self.instructions[start..])
            .take_while(|(_, instruction)| !matches!(instruction.op, Op::Label | Op::FunctionEnd))
    }

    /// How many words each literal of an `OpSwitch` takes.
    pub fn case_words(&self, switch: &Instruction) -> usize {
        let width = self
            .scalar(self.type_of(switch.operand(0)))
            .and_then(Type::width);
        if width == Some(64) { 2 } else { 1 }
    }
}

//! IDs, types, constants and decorations of the module being built.

use std::collections::HashMap;

use rspirv::dr::{self, Instruction, Operand};
use rspirv::spirv::{Decoration, Op, StorageClass};

use super::Id;
use crate::{Scalar, Shape, Type};

#[derive(Default)]
pub(super) struct Module {
    pub output: dr::Module,
    pub last_id: Id,
    /// Types and constants by opcode, result type and operands.
    known: HashMap<(Op, Option<Id>, Vec<Operand>), Id>,
    value_types: Vec<(Type, Id)>,
    extended: Option<Id>,
}

pub(super) fn ids(ids: &[Id]) -> Vec<Operand> {
    ids.iter().copied().map(Operand::IdRef).collect()
}

impl Module {
    pub fn id(&mut self) -> Id {
        self.last_id += 1;
        self.last_id
    }

    /// A global that is nobody else's, so that it can be decorated.
    pub fn fresh(&mut self, op: Op, ty: Option<Id>, operands: Vec<Operand>) -> Id {
        let id = self.id();
        self.output
            .types_global_values
            .push(Instruction::new(op, ty, Some(id), operands));
        id
    }

    pub fn shared(&mut self, op: Op, ty: Option<Id>, operands: Vec<Operand>) -> Id {
        let key = (op, ty, operands);
        if let Some(&id) = self.known.get(&key) {
            return id;
        }
        let id = self.fresh(op, ty, key.2.clone());
        self.known.insert(key, id);
        id
    }

    pub fn void(&mut self) -> Id {
        self.shared(Op::TypeVoid, None, Vec::new())
    }

    pub fn value_type(&mut self, ty: Type) -> Id {
        if let Some(&(_, id)) = self.value_types.iter().find(|(known, _)| *known == ty) {
            return id;
        }
        let (scalar, number) = (ty.scalar, Operand::LiteralBit32);
        let (op, operands) = match scalar {
            _ if ty.is_vector() => (
                Op::TypeVector,
                vec![
                    Operand::IdRef(self.value_type(ty.component())),
                    number(ty.width.into()),
                ],
            ),
            Scalar::Bool => (Op::TypeBool, Vec::new()),
            Scalar::F16 | Scalar::F32 => (Op::TypeFloat, vec![number(scalar.bits())]),
            _ => (
                Op::TypeInt,
                vec![number(scalar.bits()), number(scalar.is_signed().into())],
            ),
        };
        let id = self.fresh(op, None, operands);
        self.value_types.push((ty, id));
        id
    }

    pub fn shape(&mut self, shape: &Shape) -> Id {
        match shape {
            Shape::Value(ty) => self.value_type(*ty),
            Shape::Array(element, length) => {
                let operands = ids(&[self.shape(element), self.word(*length)]);
                self.shared(Op::TypeArray, None, operands)
            }
            Shape::Struct(members) => {
                let members: Vec<_> = members.iter().map(|member| self.shape(member)).collect();
                self.shared(Op::TypeStruct, None, ids(&members))
            }
        }
    }

    pub fn pointer(&mut self, class: StorageClass, to: Id) -> Id {
        self.shared(
            Op::TypePointer,
            None,
            vec![Operand::StorageClass(class), Operand::IdRef(to)],
        )
    }

    pub fn literal(&mut self, ty: Type, value: u64) -> Id {
        let (scalar, type_id) = (ty.scalar, Some(self.value_type(ty)));
        let (op, operands) = match scalar {
            _ if ty.is_vector() => (
                Op::ConstantComposite,
                ids(&vec![self.literal(ty.component(), value); ty.width.into()]),
            ),
            Scalar::Bool => (
                if value == 0 {
                    Op::ConstantFalse
                } else {
                    Op::ConstantTrue
                },
                Vec::new(),
            ),
            Scalar::U64 | Scalar::I64 => (Op::Constant, vec![Operand::LiteralBit64(value)]),
            // A narrow signed literal is sign-extended to its word.
            _ if scalar.is_signed() => (
                Op::Constant,
                vec![Operand::LiteralBit32(scalar.sign_extend(value) as u32)],
            ),
            _ => (
                Op::Constant,
                vec![Operand::LiteralBit32(scalar.to_device(value) as u32)],
            ),
        };
        self.shared(op, type_id, operands)
    }

    pub fn word(&mut self, value: u32) -> Id {
        self.literal(Type::U32, value.into())
    }

    pub fn zero(&mut self, shape: &Shape) -> Id {
        if let Shape::Value(ty) = shape {
            return self.literal(*ty, 0);
        }
        let ty = self.shape(shape);
        self.shared(Op::ConstantNull, Some(ty), Vec::new())
    }

    /// The `GLSL.std.450` import.
    pub fn extended(&mut self) -> Id {
        if self.extended.is_none() {
            let name = vec![Operand::LiteralString("GLSL.std.450".into())];
            self.extended = Some(self.id());
            self.output.ext_inst_imports.push(Instruction::new(
                Op::ExtInstImport,
                None,
                self.extended,
                name,
            ));
        }
        self.extended.unwrap_or_default()
    }

    pub fn decorate(&mut self, target: Id, decoration: Decoration, value: Option<Operand>) {
        let operands = [Operand::IdRef(target), Operand::Decoration(decoration)]
            .into_iter()
            .chain(value);
        self.output.annotations.push(Instruction::new(
            Op::Decorate,
            None,
            None,
            operands.collect(),
        ));
    }

    /// Decorates a block's one member.
    pub fn decorate_member(&mut self, block: Id, decoration: Decoration, value: Option<u32>) {
        let mut operands = vec![
            Operand::IdRef(block),
            Operand::LiteralBit32(0),
            Operand::Decoration(decoration),
        ];
        operands.extend(value.map(Operand::LiteralBit32));
        self.output
            .annotations
            .push(Instruction::new(Op::MemberDecorate, None, None, operands));
    }

    pub fn name(&mut self, target: Id, name: String) {
        let operands = vec![Operand::IdRef(target), Operand::LiteralString(name)];
        self.output
            .debug_names
            .push(Instruction::new(Op::Name, None, None, operands));
    }
}

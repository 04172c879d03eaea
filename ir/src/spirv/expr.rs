//! Expressions and subgroup operations.

use rspirv::dr::Operand;
use rspirv::spirv::{BuiltIn, GroupOperation, Op};

use super::Id;
use super::flow::Emitter;
use super::module::ids;
use crate::ops::Spirv;
use crate::{Builtin, Expr, ExprKind, Scalar, Scan, Scope, SubgroupOp, Type};

impl Emitter<'_> {
    pub fn value(&mut self, op: Op, ty: Type, operands: Vec<Operand>) -> Id {
        let ty = self.module.value_type(ty);
        self.result(op, ty, operands)
    }

    pub fn extract(&mut self, composite: Id, index: u32, ty: Type) -> Id {
        self.value(
            Op::CompositeExtract,
            ty,
            vec![Operand::IdRef(composite), Operand::LiteralBit32(index)],
        )
    }

    pub fn expr(&mut self, expr: &Expr) -> Id {
        let Expr { ty, kind, args } = expr;
        if let ExprKind::Load(root) = kind {
            return self.load(*root, args, *ty);
        }
        let values: Vec<Id> = args.iter().map(|arg| self.expr(arg)).collect();
        match kind {
            ExprKind::Literal(value) => self.module.literal(*ty, *value),
            ExprKind::Constant(constant) => self.globals.constants[constant.0],
            ExprKind::Builtin(builtin) => self.builtin(*builtin),
            ExprKind::Op(op) => self.operate(op.row().spirv, *ty, &values),
            ExprKind::Convert => self.convert(values[0], args[0].ty, *ty),
            ExprKind::Compose
                if args
                    .iter()
                    .all(|arg| arg.as_literal().is_some() && !arg.ty.is_vector()) =>
            {
                let ty = self.module.value_type(*ty);
                self.module
                    .shared(Op::ConstantComposite, Some(ty), ids(&values))
            }
            ExprKind::Compose => self.value(Op::CompositeConstruct, *ty, ids(&values)),
            ExprKind::Swizzle(components) if components.len() == 1 => {
                self.extract(values[0], components[0].into(), *ty)
            }
            ExprKind::Swizzle(components) => {
                let mut operands = ids(&[values[0], values[0]]);
                operands.extend(
                    components
                        .iter()
                        .map(|&component| Operand::LiteralBit32(component.into())),
                );
                self.value(Op::VectorShuffle, *ty, operands)
            }
            ExprKind::Load(_) | ExprKind::Guarded(_) => unreachable!("guards are lowered first"),
        }
    }

    fn operate(&mut self, spelling: Spirv, ty: Type, values: &[Id]) -> Id {
        match spelling {
            // The table puts the condition last, so that the first operand gives the type.
            Spirv::Core(Op::Select) => {
                self.value(Op::Select, ty, ids(&[values[2], values[0], values[1]]))
            }
            Spirv::Core(op) => self.value(op, ty, ids(values)),
            Spirv::Extended(op) => {
                let set = vec![
                    Operand::IdRef(self.module.extended()),
                    Operand::LiteralExtInstInteger(op as u32),
                ];
                self.value(Op::ExtInst, ty, [set, ids(values)].concat())
            }
            Spirv::Second(op) => {
                let member = self.module.value_type(ty);
                let pair = self
                    .module
                    .shared(Op::TypeStruct, None, ids(&[member, member]));
                let both = self.result(op, pair, ids(values));
                self.extract(both, 1, ty)
            }
        }
    }

    fn builtin(&mut self, builtin: Builtin) -> Id {
        let name = match builtin {
            Builtin::LocalIndex => BuiltIn::LocalInvocationIndex,
            Builtin::LocalId(_) => BuiltIn::LocalInvocationId,
            Builtin::GlobalId(_) => BuiltIn::GlobalInvocationId,
            Builtin::WorkgroupId(_) => BuiltIn::WorkgroupId,
            Builtin::NumWorkgroups(_) => BuiltIn::NumWorkgroups,
            Builtin::SubgroupId => BuiltIn::SubgroupId,
            Builtin::SubgroupLane => BuiltIn::SubgroupLocalInvocationId,
            Builtin::SubgroupSize => BuiltIn::SubgroupSize,
            Builtin::Invocations | Builtin::WorkgroupIndex | Builtin::GlobalIndex => {
                unreachable!("derived builtins are lowered first")
            }
        };
        let ty = self
            .module
            .value_type(Scalar::U32.vector(builtin.axis().map_or(1, |_| 3)));
        let variable = self.globals.builtin(self.module, name, ty);
        let loaded = self.result(Op::Load, ty, ids(&[variable]));
        builtin
            .axis()
            .map_or(loaded, |axis| self.extract(loaded, axis.into(), Type::U32))
    }

    fn convert(&mut self, value: Id, from: Type, to: Type) -> Id {
        let (source, target) = (from.scalar, to.scalar);
        let op = match (source.is_float(), target.is_float()) {
            _ if source == Scalar::Bool => {
                let one = Expr::number(to, 1).as_literal().unwrap_or(1);
                let operands = ids(&[
                    value,
                    self.module.literal(to, one),
                    self.module.literal(to, 0),
                ]);
                return self.value(Op::Select, to, operands);
            }
            (is_float, _) if target == Scalar::Bool => {
                let operands = ids(&[value, self.module.literal(from, 0)]);
                return self.value(
                    if is_float {
                        Op::FUnordNotEqual
                    } else {
                        Op::INotEqual
                    },
                    to,
                    operands,
                );
            }
            (true, true) => Op::FConvert,
            (true, false) if target.is_signed() => Op::ConvertFToS,
            (true, false) => Op::ConvertFToU,
            (false, true) if source.is_signed() => Op::ConvertSToF,
            (false, true) => Op::ConvertUToF,
            _ if source.bits() == target.bits() => Op::Bitcast,
            // The width changes first, by the source's signedness.
            _ if source.is_signed() != target.is_signed() => {
                let resized = to.of(target.with_sign(source.is_signed()));
                let value = self.convert(value, from, resized);
                return self.convert(value, resized, to);
            }
            _ if source.is_signed() => Op::SConvert,
            _ => Op::UConvert,
        };
        self.value(op, to, ids(&[value]))
    }

    pub fn subgroup(&mut self, op: SubgroupOp, value: &Expr, lane: Option<&Expr>) -> Id {
        let (ty, ballot) = (op.result(value.ty), Scalar::U32.vector(4));
        let scope = self.scope(Scope::Subgroup);
        if op == SubgroupOp::Elect {
            return self.value(Op::GroupNonUniformElect, ty, vec![scope]);
        }
        let mut value = self.expr(value);
        if op.takes_ballot() {
            value = self.value(
                Op::GroupNonUniformBallot,
                ballot,
                vec![scope.clone(), Operand::IdRef(value)],
            );
        }
        let mut lane = lane.map(|lane| self.expr(lane));
        let (opcode, scan) = match op {
            SubgroupOp::Elect | SubgroupOp::Ballot => return self.extract(value, 0, ty),
            SubgroupOp::All => (Op::GroupNonUniformAll, None),
            SubgroupOp::Any => (Op::GroupNonUniformAny, None),
            SubgroupOp::AllEqual => (Op::GroupNonUniformAllEqual, None),
            SubgroupOp::BallotCount(scan) => (Op::GroupNonUniformBallotBitCount, Some(scan)),
            SubgroupOp::Broadcast(from) => {
                lane = Some(self.module.word(from));
                (Op::GroupNonUniformBroadcast, None)
            }
            SubgroupOp::InverseBallot => (Op::GroupNonUniformInverseBallot, None),
            SubgroupOp::BallotBit => (Op::GroupNonUniformBallotBitExtract, None),
            SubgroupOp::BallotLowest => (Op::GroupNonUniformBallotFindLSB, None),
            SubgroupOp::BallotHighest => (Op::GroupNonUniformBallotFindMSB, None),
            SubgroupOp::BroadcastFirst => (Op::GroupNonUniformBroadcastFirst, None),
            SubgroupOp::Shuffle => (Op::GroupNonUniformShuffle, None),
            SubgroupOp::ShuffleXor => (Op::GroupNonUniformShuffleXor, None),
            SubgroupOp::ShuffleUp => (Op::GroupNonUniformShuffleUp, None),
            SubgroupOp::ShuffleDown => (Op::GroupNonUniformShuffleDown, None),
            SubgroupOp::Arithmetic(op, scan) => (
                op.row()
                    .subgroup
                    .expect("the validator allows only rows with a subgroup form")
                    .spirv,
                Some(scan),
            ),
        };
        let mut operands = vec![scope];
        operands.extend(scan.map(|scan| {
            Operand::GroupOperation(match scan {
                Scan::Reduce => GroupOperation::Reduce,
                Scan::Inclusive => GroupOperation::InclusiveScan,
                Scan::Exclusive => GroupOperation::ExclusiveScan,
            })
        }));
        operands.extend([value].into_iter().chain(lane).map(Operand::IdRef));
        self.value(opcode, ty, operands)
    }
}

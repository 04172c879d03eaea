//! The values that a program is given, and the expressions that fetch them.

use ir::{
    Builtin, Constant, ConstantId, Expr, ExprKind, Input, Memory, MemoryId, Op, Place, Program,
    Scalar, Space, Type,
};

use crate::builder::Builder;

/// More would catch a few more faults in each program, but fewer in each second.
const INPUTS_PER_CASE: usize = 16;

/// Each invocation has a record of this many words in the read-only buffer.
const RECORD: u32 = 4;
/// Two bits for each gate: see [`Builder::gate_bit`].
const GATES: u32 = 0;
/// A word that is the same throughout a workgroup.
const ALIKE: u32 = 1;
/// The rest is data. An invocation also reads the data of the next few records.
const DATA: u32 = 2;
const RECORDS_AHEAD: u32 = 3;

pub struct Sources {
    pub records: MemoryId,
    uniform: MemoryId,
    push: MemoryId,
}

impl Sources {
    pub fn declare(program: &mut Program) -> Self {
        let words = (program.launch.total_invocations() + RECORDS_AHEAD) * RECORD;
        Self {
            records: program.add_memory(Memory::new(Space::ReadOnly, Type::U32, words)),
            uniform: program.add_memory(Memory::new(Space::Uniform, Scalar::U32.vector(4), 2)),
            push: program.add_memory(Memory::new(Space::Push, Type::U32, 4)),
        }
    }
}

impl Builder {
    fn record(&self, invocation: Expr, word: u32) -> Expr {
        Place::element(self.sources.records, invocation.times(RECORD).plus(word)).load(Type::U32)
    }

    fn data_word(&mut self) -> u32 {
        self.rng.range(0, RECORDS_AHEAD) * RECORD + self.rng.range(DATA, RECORD - 1)
    }

    /// A word of the invocation's own.
    pub fn data(&mut self) -> Expr {
        let word = self.data_word();
        self.record(Builtin::GlobalIndex.into(), word)
    }

    /// A word that each invocation loads for itself, and that is the same for the workgroup.
    pub fn hidden_uniform(&mut self) -> Expr {
        let word = self.record(Builtin::GlobalIndex.into(), ALIKE);
        match self.rng.below(8) * 4 {
            0 => word,
            shift => word.with(Op::UShiftRight, shift),
        }
    }

    /// A word that is plainly the same for the workgroup.
    pub fn visible_uniform(&mut self) -> Expr {
        let axis = self.rng.weighted(&[(4, 0), (1, 1), (1, 2)]);
        match self.rng.below(20) {
            0 => Builtin::NumWorkgroups(axis).into(),
            1 => Builtin::WorkgroupId(axis).into(),
            2..6 if !self.swarm.needs.portable => {
                Place::element(self.sources.push, self.rng.below(4).into()).load(Type::U32)
            }
            6..9 => {
                let word = self.data_word();
                Place::element(self.sources.records, word.into()).load(Type::U32)
            }
            2..14 => {
                let four = self.program.load(Place::element(
                    self.sources.uniform,
                    self.rng.below(2).into(),
                ));
                four.swizzle(&[self.rng.below(4) as u8])
            }
            _ => {
                let word = self.data_word();
                self.record(Builtin::WorkgroupIndex.into(), word)
            }
        }
    }

    /// A named constant, which may get its value only when the pipeline is made.
    pub fn named_constant(&mut self) -> Expr {
        let count = self.program.constants.len() as u32;
        let index = self.rng.below((count + 1).min(6));
        if index == count {
            let (value, default) = (
                self.rng.interesting(32) as u32,
                self.rng.interesting(32) as u32,
            );
            let scalar = self.rng.pick(&[Scalar::U32, Scalar::I32]);
            self.program.constants.push(Constant {
                scalar,
                value,
                default: self.rng.percent(60).then_some(default),
            });
        }
        let id = ConstantId(index as usize);
        Expr::leaf(self.program[id].scalar.into(), ExprKind::Constant(id))
    }

    /// One of a gate's two conditions. In a workgroup either all invocations pass both, or none does.
    pub fn gate_bit(&self, gate: u32, second: bool) -> Expr {
        let bit = 1 << (2 * gate + u32::from(second));
        self.record(Builtin::GlobalIndex.into(), GATES)
            .with(Op::BitAnd, bit)
            .with(Op::INotEqual, 0)
    }

    pub fn inputs(&mut self) -> Vec<Input> {
        (0..INPUTS_PER_CASE).map(|_| self.input()).collect()
    }

    fn input(&mut self) -> Input {
        let mut input = Input(vec![Vec::new(); self.program.memories.len()]);
        let rng = &mut self.rng;
        for memory in [self.sources.uniform, self.sources.push] {
            // Trip counts and conditions take these words' low bits, which must not be mostly zero.
            let word = |_| {
                if rng.percent(50) {
                    rng.word()
                } else {
                    rng.interesting(32) as u32
                }
            };
            input.0[memory.0] = (0..self.program[memory].words()).map(word).collect();
        }

        let records = &mut input.0[self.sources.records.0];
        records.resize(self.program[self.sources.records].words() as usize, 0);
        // Now and then a workgroup has only two values, so that neighbours agree and branches do not diverge.
        for workgroup in records.chunks_mut((self.program.launch.invocations() * RECORD) as usize) {
            let (open, alike) = (rng.word() & 0x5555_5555, rng.word());
            let few = rng.percent(15).then(|| {
                (
                    rng.interesting(32),
                    rng.interesting(32),
                    rng.pick(&[0, 5, 50]),
                )
            });
            for record in workgroup.chunks_mut(RECORD as usize) {
                let bits = rng.word();
                let both = bits & bits >> 1 & 0x5555_5555;
                record[GATES as usize] = bits & !(both << 1) | (open * 3);
                record[ALIKE as usize] = alike;
                record[DATA as usize..].fill_with(|| match few {
                    Some((usual, other, chance)) => {
                        (if rng.percent(chance) { other } else { usual }) as u32
                    }
                    None => rng.interesting(32) as u32,
                });
            }
        }
        self.regions.fill(&self.program, rng, &mut input);
        input
    }
}

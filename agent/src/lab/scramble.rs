//! Overwriting workgroup memory between runs.
//!
//! Devices do not clear it. An invocation that reads too early, past a barrier that does not hold,
//! would find there what the last run of the same case wrote, which is the right value.

use std::sync::LazyLock;

use ir::{
    Barrier, Builtin, Case, Classes, Expr, Input, Memory, MemoryId, Op, Place, Program, Shape,
    Space, Stmt, Type,
};

use super::job::{Language, Plan};
use super::{Error, Lab};

const INVOCATIONS: u32 = 32;
/// Enough that each core or multiprocessor that a small case uses is likely to get one.
const WORKGROUPS: u32 = 16;
/// Few sizes, so that the worker has the pipeline at hand. Every device has the largest.
const WORDS: [u32; 5] = [256, 512, 1024, 2048, 4096];

static PLANS: LazyLock<[Plan; WORDS.len()]> =
    LazyLock::new(|| WORDS.map(|words| Plan::new(&scrambler(words), Language::Spirv)));

fn scrambler(words: u32) -> Case {
    let mut program = Program::default();
    (program.launch.size, program.launch.workgroups) = ([INVOCATIONS, 1, 1], [WORKGROUPS, 1, 1]);
    let out = program.add_memory(Memory::new(
        Space::Storage,
        Type::U32,
        INVOCATIONS * WORKGROUPS,
    ));
    let shared = program.add_memory(Memory::new(Space::Workgroup, Type::U32, words));
    let round = program.add_var(Shape::Value(Type::U32));
    let index = program
        .load(round)
        .times(INVOCATIONS)
        .plus(Builtin::LocalIndex);
    let junk = index.clone().plus(1).times(0x9e37_79b9);
    // Any cell could be read, as far as a compiler knows, so it must keep every store.
    let own = Place::element(out, Builtin::GlobalIndex.into());
    let any = Place::element(shared, program.load(own.clone()).with(Op::URem, words));
    program.main = vec![
        Stmt::repeat(
            round,
            Expr::from(words / INVOCATIONS),
            vec![Stmt::assign(Place::element(shared, index), junk)],
        ),
        Stmt::Barrier(Barrier::covering(Classes::WORKGROUP)),
        Stmt::assign(own, program.load(any)),
    ];
    Case {
        program,
        inputs: vec![Input::default()],
    }
}

impl Lab {
    /// Comes before a run of `program`. Only Vulkan needs it: WebGPU starts with zeros.
    pub(super) fn scramble_for(&mut self, program: &Program) -> Result<(), Error> {
        let bytes = program.workgroup_offset(MemoryId(program.memories.len()));
        if bytes > 0 && Language::of(self.device()) == Language::Spirv {
            let size = WORDS.partition_point(|&words| words < bytes / 4);
            self.run_plan(&PLANS[size.min(WORDS.len() - 1)], self.timeout)?;
        }
        Ok(())
    }
}

//! The reference interpreter. It runs a whole workgroup at a time, as arrays of lanes, and refuses
//! any program whose result the specifications leave open.

mod atomics;
mod eval;
mod flow;
mod memory;

use crate::{Case, Expr, MemoryId, Program, Space, Stmt};
use memory::Memories;

/// The rule that a run broke.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Violation {
    #[error("a barrier or subgroup operation is reached by only part of a workgroup")]
    DivergentBarrier,
    #[error("a data race")]
    DataRace,
    #[error("a value depends on the schedule or on the subgroup layout")]
    OrderDependent,
    #[error("an index is out of bounds")]
    OutOfBounds,
    #[error("workgroup memory is read before it is written")]
    UninitialisedRead,
    #[error("an operation is undefined for its operands")]
    UndefinedOperand,
    #[error("a float could be rounded, or is a zero whose sign could show")]
    InexactFloat,
    #[error("the program runs too long")]
    StepLimit,
}

type Run<T = ()> = Result<T, Violation>;

fn check(holds: bool, otherwise: Violation) -> Run {
    if holds { Ok(()) } else { Err(otherwise) }
}

/// Loop rounds per workgroup. llvmpipe ends all loops after 65,535, and also counts one round of
/// each loop that no lane enters.
pub const MAX_ROUNDS: u32 = 4096;
/// What a compare-exchange loop counts for: it takes a round for each lane of a subgroup.
pub const RETRY_ROUNDS: u32 = 32;
/// Statements per workgroup.
const MAX_STEPS: u32 = 200_000;

/// Sees a run from within. Statements and expressions are the program's own, so their addresses
/// tell them apart.
pub trait Observer {
    /// Whether [`Self::value`] must hear of every expression; if not, simple indices take a short cut.
    const WATCHES_VALUES: bool = true;
    fn statement(&mut self, _stmt: &Stmt) {}
    /// `values` holds one component of every lane, then the next; only `lanes` are meaningful.
    fn value(&mut self, _expr: &Expr, _values: &[u64], _lanes: &[u32]) {}
    fn access(&mut self, _memory: MemoryId, _index: u32, _invocation: u32, _writes: bool) {}
}

impl Observer for () {
    const WATCHES_VALUES: bool = false;
}

/// The final words of each [`Space::Storage`] memory that is no view, in order.
pub type Results = Vec<Vec<u32>>;

impl Program {
    /// The memories that [`Results`] holds.
    pub fn result_memories(&self) -> impl Iterator<Item = MemoryId> {
        self.memory_ids()
            .filter(|&id| self[id].space == Space::Storage && self[id].alias_of.is_none())
    }
}

/// Runs a valid case on each of its inputs.
pub fn run(case: &Case) -> Result<Vec<Results>, Violation> {
    observe(case, &mut ())
}

pub fn observe(case: &Case, observer: &mut impl Observer) -> Result<Vec<Results>, Violation> {
    let program = &case.program;
    let mut machine = Machine::new(program, observer);
    let mut all = Vec::with_capacity(case.inputs.len());
    for input in &case.inputs {
        machine.memories.load(program, input);
        for _ in 0..program.launch.passes {
            machine.memories.begin_dispatch();
            for workgroup in 0..program.launch.workgroup_count() {
                machine.run_workgroup(workgroup)?;
            }
        }
        all.push(machine.memories.results(program)?);
    }
    Ok(all)
}

/// The components of an expression that is constant and defined.
pub fn constant(program: &Program, expr: &Expr) -> Option<Vec<u64>> {
    if let Some(value) = expr.as_literal() {
        return Some(vec![value; expr.ty.width.into()]);
    }
    expr.is_constant().then(|| {
        Machine::for_constants(program, &mut ())
            .eval(expr, &[0])
            .ok()
    })?
}

/// Whether an operation is defined with each of these as its first operand, if its other operands
/// are constant. A clamp's or a field's hazard does not depend on the first at all.
pub fn defined_for(program: &Program, expr: &Expr, firsts: &[u64]) -> Option<bool> {
    let op = expr.as_op()?;
    // The value that `Insert` inserts does not bear on its hazard either.
    let fixed = if op == crate::Op::Insert { 2 } else { 1 };
    expr.args[fixed..].iter().all(Expr::is_constant).then(|| {
        firsts.iter().all(|&first| {
            let probe = Expr::literal(expr.args[0].ty, first);
            let args = [&vec![probe; fixed], &expr.args[fixed..]].concat();
            constant(program, &Expr::op(op, args)).is_some()
        })
    })
}

/// The active invocations of a workgroup, in any order.
type Lanes = Vec<u32>;

struct Machine<'a, O> {
    program: &'a Program,
    observer: &'a mut O,
    /// Lanes per workgroup.
    size: usize,
    workgroup: u32,
    /// For each variable, each of its scalars for every lane.
    vars: Vec<Vec<u64>>,
    /// Each function's own variables.
    locals: Vec<Vec<crate::VarId>>,
    /// Each lane's local ID on each axis.
    local_ids: [Vec<u64>; 3],
    memories: Memories,
    /// Arrays to use again, since allocating would cost more than most operations do.
    spare: Vec<Vec<u64>>,
    /// Literals repeated for every lane, by a hash of their value.
    literals: Vec<Vec<u64>>,
    /// All lanes are here, but by paths after which SPIR-V does not promise that they meet again.
    scattered: bool,
    rounds: u32,
    steps: u32,
}

impl<'a, O: Observer> Machine<'a, O> {
    fn for_constants(program: &'a Program, observer: &'a mut O) -> Self {
        Self {
            program,
            observer,
            size: 1,
            workgroup: 0,
            vars: Vec::new(),
            locals: Vec::new(),
            local_ids: Default::default(),
            memories: Memories::default(),
            spare: Vec::new(),
            literals: Vec::new(),
            scattered: false,
            rounds: 0,
            steps: 0,
        }
    }

    fn new(program: &'a Program, observer: &'a mut O) -> Self {
        let size = program.launch.invocations();
        let declarations = crate::declarations::Declarations::new(program);
        let ids = |axis| {
            (0..size)
                .map(|lane| coordinate(lane, program.launch.size, axis).into())
                .collect()
        };
        Self {
            size: size as usize,
            vars: program
                .vars
                .iter()
                .map(|var| vec![0; var.shape.scalars() * size as usize])
                .collect(),
            locals: (0..program.functions.len())
                .map(|index| declarations.locals(index))
                .collect(),
            local_ids: [ids(0), ids(1), ids(2)],
            memories: Memories::new(program),
            literals: vec![Vec::new(); 256],
            ..Self::for_constants(program, observer)
        }
    }

    fn run_workgroup(&mut self, workgroup: u32) -> Run {
        (self.workgroup, self.rounds, self.steps) = (workgroup, 0, 0);
        self.vars.iter_mut().for_each(|var| var.fill(0));
        self.memories.begin_workgroup(self.program, workgroup);
        let lanes = (0..self.size as u32).collect();
        self.block(&self.program.main, lanes, &mut flow::Exits::default())
            .map(drop)
    }

    fn count_rounds(&mut self, rounds: u32) -> Run {
        self.rounds += rounds;
        check(self.rounds <= MAX_ROUNDS, Violation::StepLimit)
    }

    fn require_converged(&self, lanes: &[u32]) -> Run {
        check(
            lanes.len() == self.size && !self.scattered,
            Violation::DivergentBarrier,
        )
    }
}

/// One axis of the `index`th point of a grid.
fn coordinate(index: u32, grid: [u32; 3], axis: usize) -> u32 {
    index / grid[..axis].iter().product::<u32>() % grid[axis]
}

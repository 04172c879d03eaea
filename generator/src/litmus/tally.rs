//! The kernel that counts a round's outcomes and resets the memory for the next.
//!
//! It has no barrier and no workgroup memory, so that a driver's faults in those leave it counting.

use ir::{AtomicOp, Block, Builtin, Expr, Op, Scope, Semantics, Space, Stmt};

use super::Case;
use super::harness::{RAN, digit};
use super::kernel::{Buffer, Kernel, atomic, load, store};
use super::test::Observed;

/// Every device allows this many.
const INVOCATIONS: u32 = 128;
const MAX_WORKGROUPS: u32 = 1024;
/// Cells for each outcome: adding to a single one would take longer than the test.
const COPIES: u32 = 256;

pub(super) fn build(case: &Case) -> Kernel {
    let mut kernel = Kernel::default();
    let instances = case.tuning.instances();
    let workgroups = instances.div_ceil(INVOCATIONS).min(MAX_WORKGROUPS);
    kernel.program.launch.size[0] = INVOCATIONS;
    kernel.program.launch.workgroups[0] = workgroups;

    let own = Expr::from(Builtin::GlobalId(0));
    let (var, instance) = kernel.var();
    let mut main = vec![Stmt::Loop(ir::Loop {
        counter: Some(ir::Counter {
            var,
            start: own.clone(),
            next: instance.clone().plus(workgroups * INVOCATIONS),
        }),
        test: instance.clone().with(Op::ULess, instances),
        tests_last: false,
        body: count(case, &mut kernel, instance),
    })];

    let mut once = Block::new();
    if let Some(arrivals) = case.arrivals() {
        once.push(store(kernel.bind(arrivals, Space::Storage), 0, 0));
    }
    if let Some(round) = case.round() {
        let round = kernel.bind(round, Space::Storage);
        once.push(store(round, 0, load(round, 0).plus(1)));
    }
    if !once.is_empty() {
        main.push(Stmt::when(own.with(Op::IEqual, 0), once));
    }
    kernel.program.main = main;
    kernel
}

/// An instance counts only if each of its threads ran, so a dispatch cut short shows as a short sum.
fn count(case: &Case, kernel: &mut Kernel, instance: Expr) -> Block {
    let (layout, threads) = (case.layout(), case.test.threads.len() as u32);
    let (mut sum, mut resets, mut out) = (Expr::from(0), Block::new(), Block::new());
    let reads = kernel.bind(case.reads(), Space::Storage);
    for thread in 0..threads {
        let report = instance.clone().plus(thread * case.tuning.instances());
        sum = sum.plus(load(reads, report.clone()));
        resets.push(store(reads, report, 0));
    }
    for location in case.stored_locations() {
        let cells = kernel.bind(case.cells(), Space::Storage);
        // A cell that nobody reads here may be cleared by anyone, and in order is faster.
        let mut cell = layout.slot(location, instance.clone());
        if let weight @ 1.. = case.test.weight(Observed::Final(location)) {
            cell = kernel.keep(layout.cell(location, instance.clone()), &mut out);
            sum = sum.plus(digit(load(cells, cell.clone()), weight.into()));
        }
        resets.push(store(cells, cell, 0));
    }
    let outcome = kernel.keep(sum.with(Op::ISub, threads * RAN), &mut out);

    let classes = case.classes();
    let verdicts = classes.iter().map(|class| class.rule().is_some().into());
    let verdicts = Buffer::holding("is_forbidden", verdicts.collect());
    let outcomes = verdicts.words;
    let verdicts = kernel.bind(verdicts, Space::ReadOnly);
    let histogram = Buffer::zeroed(Case::HISTOGRAM, outcomes * COPIES);
    let histogram = kernel.bind(histogram, Space::Storage);
    let forbidden = kernel.bind(Buffer::zeroed(Case::FORBIDDEN, 1), Space::Storage);
    let add = |cell| {
        atomic(
            AtomicOp::Add,
            cell,
            1,
            Semantics::relaxed(Scope::Device),
            None,
        )
    };
    let copy = instance.with(Op::BitAnd, COPIES - 1);
    let is_forbidden = load(verdicts, outcome.clone()).with(Op::INotEqual, 0);
    let adds = vec![
        add((histogram, outcome.clone().times(COPIES).plus(copy))),
        Stmt::when(is_forbidden, vec![add((forbidden, 0.into()))]),
    ];
    out.push(Stmt::when(outcome.with(Op::ULess, outcomes), adds));
    out.extend(resets);
    out
}

//! Each of the interpreter's checks, with a program that breaks the rule and its neighbour that keeps it.

use crate::ir::interpret::Violation::*;
use crate::ir::*;
use crate::{Sketch, atomic, barrier, lane, load, store};

#[test]
fn a_barrier_that_only_some_reach_is_divergent() {
    let sketch = Sketch::new(4, 2);
    let under = |condition| vec![Stmt::when(condition, vec![barrier()])];
    assert_eq!(
        sketch.run(under(lane().with(Op::ULess, 3))),
        Err(DivergentBarrier)
    );
    assert!(sketch.run(under(lane().with(Op::ULess, 4))).is_ok());
    assert!(
        sketch
            .run(under(
                Expr::from(Builtin::WorkgroupIndex).with(Op::IEqual, 1)
            ))
            .is_ok()
    );
    let leave = Stmt::when(lane().with(Op::IEqual, 0), vec![Stmt::Return(None)]);
    assert_eq!(sketch.run(vec![leave, barrier()]), Err(DivergentBarrier));
}

#[test]
fn invocations_that_continue_apart_meet_again_only_after_the_loop() {
    let mut sketch = Sketch::new(4, 1);
    let (counter, _) = sketch.var();
    let skip = Stmt::when(lane().with(Op::IEqual, 0), vec![Stmt::Continue]);
    let within = Stmt::repeat(counter, 2.into(), vec![barrier(), skip.clone()]);
    assert_eq!(sketch.run(vec![within]), Err(DivergentBarrier));
    assert!(
        sketch
            .run(vec![Stmt::repeat(counter, 2.into(), vec![skip]), barrier()])
            .is_ok()
    );
}

#[test]
fn invocations_that_fall_through_have_not_met_those_that_start_there() {
    let case = |labels: &[u32], body, falls_through| SwitchCase {
        labels: labels.to_vec(),
        body,
        falls_through,
    };
    let cases = vec![case(&[0], vec![], true), case(&[], vec![barrier()], false)];
    assert_eq!(
        Sketch::new(2, 1).run(vec![Stmt::Switch {
            selector: lane(),
            cases
        }]),
        Err(DivergentBarrier)
    );
}

#[test]
fn invocations_with_different_selectors_are_apart_even_in_one_case() {
    let mut sketch = Sketch::new(2, 1);
    let (counter, _) = sketch.var();
    let switch = |selector, body| Stmt::Switch {
        selector,
        cases: vec![SwitchCase {
            labels: vec![],
            body,
            falls_through: false,
        }],
    };
    let run = |main| sketch.run(main).map(drop);
    assert_eq!(run(vec![switch(3.into(), vec![barrier()])]), Ok(()));
    assert_eq!(run(vec![switch(lane(), vec![]), barrier()]), Ok(()));
    let inside = switch(lane(), vec![barrier()]);
    assert_eq!(run(vec![inside]), Err(DivergentBarrier));
    let round = vec![barrier(), switch(lane(), vec![Stmt::Continue])];
    let looped = Stmt::repeat(counter, 2.into(), round);
    assert_eq!(run(vec![looped]), Err(DivergentBarrier));
}

#[test]
fn a_cell_changes_hands_only_at_a_barrier_that_covers_it() {
    let mut sketch = Sketch::new(4, 1);
    let shared = sketch.memory(Space::Workgroup);
    let across = |between: &[Barrier]| {
        let between = between.iter().copied().map(Stmt::Barrier);
        let read = sketch.output(load(shared, lane().with(Op::BitXor, 1)));
        sketch.run(
            [store(shared, lane(), lane())]
                .into_iter()
                .chain(between)
                .chain([read])
                .collect(),
        )
    };
    let ordered = |scope, order| Semantics {
        scope,
        order,
        classes: Classes::WORKGROUP,
    };
    let meet = |semantics| Barrier {
        execution: Some(Scope::Workgroup),
        semantics,
    };
    let bare = meet(Semantics::relaxed(Scope::Workgroup));
    let [release, acquire] = [Order::Release, Order::Acquire]
        .map(|order| Barrier::fence(ordered(Scope::Workgroup, order)));

    assert_eq!(
        across(&[Barrier::covering(Classes::WORKGROUP)]),
        Ok(vec![1, 0, 3, 2])
    );
    assert_eq!(across(&[release, bare, acquire]), Ok(vec![1, 0, 3, 2]));
    let narrow = meet(ordered(Scope::Subgroup, Order::AcquireRelease));
    let subgroup_only = Barrier {
        execution: Some(Scope::Subgroup),
        ..Barrier::covering(Classes::WORKGROUP)
    };
    let storage = Barrier::covering(Classes::STORAGE);
    for too_weak in [
        &[][..],
        &[bare],
        &[storage],
        &[narrow],
        &[subgroup_only],
        &[release, acquire],
        &[release, bare],
        &[acquire, bare, release],
    ] {
        assert_eq!(across(too_weak), Err(DataRace), "{too_weak:?}");
    }
}

#[test]
fn no_barrier_hands_on_storage_that_is_not_coherent_or_to_another_workgroup() {
    for (coherent, workgroups, sound) in [(true, 1, true), (false, 1, false), (true, 2, false)] {
        let mut sketch = Sketch::new(2, workgroups);
        let buffer = sketch.memory(Space::Storage);
        sketch.program[buffer].coherent = coherent;
        let read = sketch.output(load(buffer, lane().with(Op::BitXor, 1)));
        let result = sketch.run(vec![
            store(buffer, lane(), 7),
            Stmt::Barrier(Barrier::covering(Classes::STORAGE)),
            read,
        ]);
        assert_eq!(result, if sound { Ok(vec![7, 7]) } else { Err(DataRace) });
    }
}

#[test]
fn a_write_through_one_descriptor_races_with_a_read_through_another() {
    let mut sketch = Sketch::new(1, 1);
    let buffer = sketch.memory(Space::Storage);
    let view = sketch.memory(Space::Storage);
    sketch.program[view].alias_of = Some(buffer);
    assert_eq!(
        sketch.run(vec![store(buffer, 0, 7), sketch.output(load(view, 0))]),
        Err(DataRace)
    );
    assert_eq!(
        sketch.run(vec![store(buffer, 1, 7), sketch.output(load(view, 0))]),
        Ok(vec![0])
    );
}

#[test]
fn shared_atomics_must_commute_and_keep_their_results_to_themselves() {
    let mut sketch = Sketch::new(4, 1);
    let (out, (old, _)) = (sketch.out, sketch.var());
    let run = |ops: &[AtomicOp], result| {
        sketch.run(
            ops.iter()
                .map(|&op| Stmt::Atomic(atomic(op, out, Scope::Device, result)))
                .collect(),
        )
    };
    assert_eq!(
        run(&[AtomicOp::Add, AtomicOp::Decrement], None),
        Ok(vec![6, 0, 0, 0])
    );
    assert_eq!(run(&[AtomicOp::Add], Some(old)), Err(OrderDependent));
    assert_eq!(
        run(&[AtomicOp::Add, AtomicOp::Max], None),
        Err(OrderDependent)
    );
    assert_eq!(run(&[AtomicOp::Exchange], None), Err(OrderDependent));
}

#[test]
fn atomics_race_when_they_are_not_in_each_others_scope() {
    let add = |sketch: Sketch, scope| {
        sketch.run(vec![Stmt::Atomic(atomic(
            AtomicOp::Add,
            sketch.out,
            scope,
            None,
        ))])
    };
    assert_eq!(add(Sketch::new(1, 2), Scope::Device), Ok(vec![2, 0]));
    assert_eq!(add(Sketch::new(1, 2), Scope::Workgroup), Err(DataRace));
    assert_eq!(add(Sketch::new(2, 1), Scope::Subgroup), Err(DataRace));
}

#[test]
fn a_ledger_shows_nothing_until_it_is_settled() {
    let sketch = Sketch::new(4, 1);
    let entry = |op| Stmt::Pattern(Pattern::Ledger(atomic(op, sketch.out, Scope::Device, None)));
    let mut coherent = Sketch {
        program: sketch.program.clone(),
        out: sketch.out,
    };
    coherent.program[sketch.out].coherent = true;
    let entries = vec![
        entry(AtomicOp::Exchange),
        entry(AtomicOp::Xor),
        Stmt::Barrier(Barrier::covering(Classes::STORAGE)),
    ];
    assert_eq!(coherent.run(entries.clone()), Err(OrderDependent));
    let settle = Stmt::Pattern(Pattern::Settle {
        cell: Place::element(sketch.out, 0.into()),
    });
    let settled = [
        entries,
        vec![Stmt::when(lane().with(Op::IEqual, 0), vec![settle])],
    ]
    .concat();
    assert_eq!(coherent.run(settled), Ok(vec![0; 4]));
}

#[test]
fn no_result_may_depend_on_the_subgroup_layout() {
    let sketch = Sketch::new(4, 1);
    assert_eq!(
        sketch.run(vec![sketch.output(Builtin::SubgroupLane.into())]),
        Err(OrderDependent)
    );
}

#[test]
fn an_index_is_checked_only_in_invocations_that_use_it() {
    let mut sketch = Sketch::new(9, 1);
    let input = sketch.memory(Space::ReadOnly);
    let array = sketch
        .program
        .add_var(Shape::Array(Box::new(Shape::Value(Type::U32)), 8));
    for value in [
        load(input, lane()),
        Place {
            root: Root::Var(array),
            path: vec![lane()],
        }
        .load(Type::U32),
    ] {
        assert_eq!(
            sketch.run(vec![sketch.output(value.clone())]),
            Err(OutOfBounds)
        );
        assert!(
            sketch
                .run(vec![Stmt::when(
                    lane().with(Op::ULess, 8),
                    vec![sketch.output(value)]
                )])
                .is_ok()
        );
    }
}

#[test]
fn workgroup_memory_holds_nothing_until_it_is_written_or_zeroed() {
    let mut sketch = Sketch::new(1, 1);
    let shared = sketch.memory(Space::Workgroup);
    assert_eq!(
        sketch.run(vec![sketch.output(load(shared, 0))]),
        Err(UninitialisedRead)
    );
    sketch.program[shared].zeroed = true;
    assert_eq!(
        sketch.run(vec![sketch.output(load(shared, 0))]),
        Ok(vec![0])
    );
}

#[test]
fn unguarded_operations_must_keep_clear_of_undefined_operands() {
    let sketch = Sketch::new(1, 1);
    let zero = lane;
    let signed = |number: i32| zero().plus(number as u32).convert(Scalar::I32);
    for value in [
        Expr::from(1).with(Op::UDiv, zero()),
        signed(i32::MIN).with(Op::SDiv, signed(-1)),
        signed(-1).with(Op::SRem, signed(2)),
        Expr::from(1).with(Op::ShiftLeft, zero().plus(32)),
        Expr::op(Op::UExtract, [zero(), zero().plus(30), 3.into()]),
        Expr::op(Op::UClamp, [zero(), zero().plus(2), 1.into()]),
        signed(-1).convert(Scalar::F32).convert(Scalar::U32),
    ] {
        assert_eq!(
            sketch.run(vec![sketch.output(value.clone().convert(Scalar::U32))]),
            Err(UndefinedOperand),
            "{value:?}"
        );
    }
}

#[test]
fn floats_must_need_no_rounding_and_show_no_zeros_sign() {
    let sketch = Sketch::new(1, 1);
    let float = |number| lane().plus(number).convert(Scalar::F32);
    let bits = |value: Expr| sketch.run(vec![sketch.output(value.apply(Op::FloatBits))]);
    assert_eq!(bits(float(1 << 24)), Ok(vec![0x4b80_0000]));
    assert_eq!(bits(float((1 << 24) + 1)), Err(InexactFloat));
    assert_eq!(
        bits(float(4097).with(Op::FMul, float(4097))),
        Err(InexactFloat)
    );
    assert_eq!(bits(float(0)), Err(InexactFloat));
}

#[test]
fn loops_must_end_well_before_llvmpipe_would_end_them() {
    let mut sketch = Sketch::new(1, 1);
    let (counter, _) = sketch.var();
    let rounds = |count: u32| sketch.run(vec![Stmt::repeat(counter, count.into(), vec![])]);
    assert!(rounds(interpret::MAX_ROUNDS).is_ok());
    assert_eq!(rounds(interpret::MAX_ROUNDS + 1), Err(StepLimit));
}

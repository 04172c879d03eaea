//! What the validators refuse.

use crate::ir::*;
use crate::{Sketch, atomic, barrier, lane, load, store};

#[test]
fn the_validator_names_what_is_wrong() {
    let mut sketch = Sketch::new(4, 1);
    let (input, shared) = (
        sketch.memory(Space::ReadOnly),
        sketch.memory(Space::Workgroup),
    );
    let ordered = Semantics {
        scope: Scope::Workgroup,
        order: Order::Release,
        classes: Classes::NONE,
    };
    for (stmt, complaint) in [
        (sketch.output(lane().convert(Scalar::I32)), "ill-typed"),
        (sketch.output(lane().with(Op::SLess, 1)), "ill-typed"),
        (sketch.output(lane().with(Op::UDiv, 0)), "constant operands"),
        (sketch.output(load(input, 8)), "out of bounds"),
        (
            sketch.output(Expr::var(VarId(9), Type::U32)),
            "no such variable",
        ),
        (store(input, 0, 1), "read-only"),
        (Stmt::Break, "break"),
        (Stmt::Barrier(Barrier::fence(ordered)), "storage classes"),
        (
            Stmt::Atomic(atomic(AtomicOp::Add, shared, Scope::QueueFamily, None)),
            "memory model",
        ),
        (
            Stmt::Atomic(atomic(AtomicOp::Add, shared, Scope::Invocation, None)),
            "narrow",
        ),
    ] {
        let refusal = sketch.with(vec![stmt]).validate().unwrap_err();
        assert!(
            refusal.0.contains(complaint),
            "{refusal} lacks {complaint:?}"
        );
    }
}

#[test]
fn wgsl_takes_a_barrier_only_where_it_can_see_that_all_reach_it() {
    let mut sketch = Sketch::new(4, 1);
    let (input, shared) = (
        sketch.memory(Space::ReadOnly),
        sketch.memory(Space::Workgroup),
    );
    let ((var, value), (counter, _)) = (sketch.var(), sketch.var());
    let under = |word: Expr, body| Stmt::when(word.with(Op::IEqual, 0), body);
    let accepted = |main| sketch.with(main).validate_for_webgpu().is_ok();

    assert!(accepted(vec![under(
        load(input, Builtin::WorkgroupIndex),
        vec![barrier()]
    )]));
    assert!(!accepted(vec![under(load(input, lane()), vec![barrier()])]));
    assert!(!accepted(vec![under(load(shared, 0), vec![barrier()])]));
    let uniform_load = Stmt::Pattern(Pattern::UniformLoad {
        place: Place::element(shared, 0.into()),
        result: var,
    });
    assert!(accepted(vec![
        uniform_load,
        under(value.clone(), vec![barrier()])
    ]));
    assert!(!accepted(vec![
        under(lane(), vec![Stmt::assign(var, 1.into())]),
        under(value, vec![barrier()])
    ]));
    let breaks = under(lane(), vec![Stmt::Break]);
    assert!(!accepted(vec![Stmt::repeat(
        counter,
        2.into(),
        vec![barrier(), breaks.clone()]
    )]));
    assert!(accepted(vec![
        Stmt::repeat(counter, 2.into(), vec![breaks]),
        barrier()
    ]));
    assert!(!accepted(vec![
        under(lane(), vec![Stmt::Return(None)]),
        barrier()
    ]));
}

#[test]
fn a_damaged_stored_case_is_refused() {
    let sketch = Sketch::new(1, 1);
    let stored = |main| {
        Case {
            program: sketch.with(main),
            inputs: vec![Input::default()],
        }
        .encode()
    };
    let bytes = stored(vec![sketch.output(1.into())]);
    assert!(Case::decode(&bytes).is_ok());
    assert!((0..bytes.len()).all(|length| Case::decode(&bytes[..length]).is_err()));
    assert!(matches!(
        Case::decode(&stored(vec![Stmt::Continue])),
        Err(DecodeError::Invalid(_))
    ));
}

#[test]
fn wgsl_keeps_a_guard_only_where_it_allows_two_results() {
    let sketch = Sketch::new(2, 1);
    let clamped = |op, scalar| {
        let args = [0, 1, 2].map(|added| lane().plus(added).convert(scalar));
        let clamp = Expr {
            kind: ExprKind::Guarded(op),
            ..Expr::op(op, args)
        };
        text::wgsl(&sketch.with(vec![sketch.output(clamp.convert(Scalar::U32))]))
    };
    assert!(!clamped(Op::SClamp, Scalar::I32).contains("min("));
    assert!(clamped(Op::FClamp, Scalar::F32).contains("min("));
}

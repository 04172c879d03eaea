//! Naming the layer at fault.

use amber::Verdict::{Fail, Pass};
use generator::Family;
use gpu::Backend::{Browser, Vulkan, Wgpu};
use ir::{Case, Expr, ExprKind, Input, Memory, Op, Place, Program, Space, Stmt, Type};
use shaderfarm_agent::lab::{self, FailureKind, Hit, Layer, Reduction, Verdict};

use crate::{Rig, file, find_and_reduce, reduce, small};

#[test]
fn a_driver_fault_reached_through_wgpu_is_the_drivers_and_the_same_bug() {
    let faulty = Rig::new(&["umax-to-smax"]);
    let [through_wgpu, direct] = [Wgpu, Vulkan]
        .map(|backend| find_and_reduce(&mut faulty.lab(backend), &small(Family::Scalar)));
    assert_eq!(
        through_wgpu.layer,
        Layer::Driver,
        "{:#?}",
        through_wgpu.evidence
    );
    assert_eq!(through_wgpu.traits, direct.traits);
    assert!(
        file(&through_wgpu, "repro.wgsl").contains("max(")
            && file(&through_wgpu, "repro.html").contains("max(")
    );
    assert_eq!(faulty.verdict(&through_wgpu, "repro.amber"), Fail);
    assert_eq!(Rig::new(&[]).verdict(&through_wgpu, "repro.amber"), Pass);
}

/// A wrong result of `out = value(v)`, where the variable `v` holds `start`, or else is never written.
fn wrong_result(ty: Type, start: Option<u32>, value: impl Fn(Expr) -> Expr) -> Hit {
    let mut program = Program::default();
    let var = program.add_var(ir::Shape::Value(ty));
    program[var].terse = start.is_none();
    let value = value(program.load(var));
    let out = program.add_memory(Memory::new(Space::Storage, value.ty, 1));
    program
        .main
        .extend(start.map(|start| Stmt::assign(var, start.into())));
    program
        .main
        .push(Stmt::assign(Place::element(out, 0.into()), value));
    let inputs = vec![Input::default()];
    Hit {
        case: Case { program, inputs }.encode(),
        kind: FailureKind::WrongResult,
        message: String::new(),
        signature: String::new(),
        reproduces: 1.0,
    }
}

fn guarded(op: Op, a: Expr, b: Expr) -> Expr {
    Expr {
        kind: ExprKind::Guarded(op),
        ..a.with(op, b)
    }
}

/// naga 31 leaves a shift's count unmasked, and SwiftShader then gives zero where most drivers give
/// WGSL's answer by luck. When naga mends this, the test needs another missing guard.
#[test]
fn a_guard_that_the_translator_leaves_out_is_not_blamed_on_the_driver() {
    let hit = wrong_result(Type::U32, Some(0x7fff_fffe), |count| {
        guarded(Op::ShiftLeft, 1.into(), count)
    });
    let reduced = reduce(&mut Rig::new(&[]).lab(Wgpu), &hit);
    assert_eq!(reduced.layer, Layer::Naga, "{:#?}", reduced.evidence);
}

/// SwiftShader 5.0.0 folds some vectors wrongly, and only as translators write them.
#[test]
fn a_drivers_bug_in_a_translators_sound_code_is_not_blamed_on_the_translator() {
    let [pair, triple] = [2, 3].map(|width| ir::Scalar::U32.vector(width));
    let part = |kind, ty, args| Expr { kind, ty, args };
    let in_guard = wrong_result(pair, None, |zeros| {
        let divisor = part(ExprKind::Swizzle(vec![1, 0, 0]), triple, vec![zeros]);
        let quotient = guarded(Op::UDiv, Expr::literal(triple, 1), divisor);
        part(ExprKind::Swizzle(vec![0]), Type::U32, vec![quotient])
    });
    let with_zero = |zero| part(ExprKind::Compose, pair, vec![0.into(), zero]);
    let ones = || Expr::literal(pair, 1);
    let in_both = wrong_result(Type::U32, None, |zero| {
        with_zero(zero).with(Op::BitOr, ones())
    });
    let in_browsers_guard = wrong_result(Type::U32, None, |zero| {
        guarded(Op::UDiv, ones(), with_zero(zero))
    });
    for (backend, hit, layer) in [
        (Wgpu, in_guard, Layer::Driver),
        (Browser, in_both, Layer::Driver),
        (Browser, in_browsers_guard, Layer::Unknown),
    ] {
        let mut lab = Rig::new(&[]).lab(backend);
        match lab::reduce(&mut [&mut lab], &hit, &mut |_| true).unwrap() {
            Reduction::Reduced(reduced) => {
                assert_eq!(reduced.layer, layer, "{:#?}", reduced.evidence);
                if layer == Layer::Driver {
                    assert_eq!(Rig::new(&[]).verdict(&reduced, "repro.amber"), Fail);
                }
            }
            // A later SwiftShader may have no such bug, and then there is nothing to blame.
            other => assert!(matches!(other, Reduction::Lost), "{other:?}"),
        }
    }
}

#[test]
fn chromium_accepts_generated_programs_and_agrees_where_it_has_no_bug() {
    let mut lab = Rig::new(&[]).lab(Browser);
    let mut passed = 0;
    for (seed, family) in (0..30).zip(
        [Family::Barrier, Family::Atomic, Family::Scalar]
            .into_iter()
            .cycle(),
    ) {
        match lab.try_seed(&small(family), seed).unwrap().verdict {
            Verdict::Pass => passed += 1,
            Verdict::Hit(hit) => assert_ne!(
                hit.kind,
                FailureKind::Rejected,
                "seed {seed}: {}",
                hit.message
            ),
            _ => {}
        }
    }
    assert!(passed >= 15, "{passed}");
}

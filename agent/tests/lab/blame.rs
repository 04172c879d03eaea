//! Naming the layer at fault.

use amber::Verdict::{Fail, Pass};
use generator::Family;
use gpu::Backend::{Browser, Vulkan, Wgpu};
use ir::{Case, Expr, ExprKind, Input, Memory, Op, Place, Program, Space, Stmt, Type};
use shaderfarm_agent::lab::{FailureKind, Hit, Layer, Verdict};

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

/// naga 31 leaves a shift's count unmasked, and SwiftShader then gives zero where most drivers give
/// WGSL's answer by luck. When naga mends this, the test needs another missing guard.
#[test]
fn a_guard_that_the_translator_leaves_out_is_not_blamed_on_the_driver() {
    let mut program = Program::default();
    let out = program.add_memory(Memory::new(Space::Storage, Type::U32, 1));
    let count = program.add_var(ir::Shape::Value(Type::U32));
    let shift = Expr {
        kind: ExprKind::Guarded(Op::ShiftLeft),
        ..Expr::from(1).with(Op::ShiftLeft, program.load(count))
    };
    program.main = vec![
        Stmt::assign(count, 0x7fff_fffe.into()),
        Stmt::assign(Place::element(out, 0.into()), shift),
    ];
    let case = Case {
        program,
        inputs: vec![Input::default()],
    }
    .encode();
    let hit = Hit {
        case,
        kind: FailureKind::WrongResult,
        message: String::new(),
        signature: String::new(),
        reproduces: 1.0,
    };
    let reduced = reduce(&mut Rig::new(&[]).lab(Wgpu), &hit);
    assert_eq!(reduced.layer, Layer::Naga, "{:#?}", reduced.evidence);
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

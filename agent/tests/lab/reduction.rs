//! Finding, reducing, recognising and exporting planted faults.

use std::time::Duration;

use amber::Verdict::{Crash, Fail, Pass};
use generator::Family;
use gpu::Backend::Vulkan;
use shaderfarm_agent::lab::{self, FailureKind, Hit, Known, Lab, Layer, Reduction};

use crate::{Rig, file, find_and_reduce, hits, reduce, small};

#[test]
fn an_export_fails_on_the_faulty_driver_and_passes_on_a_sound_one() {
    let sound = Rig::new(&[]);
    for (fault, family, essential) in [
        ("umax-to-smax@loop", Family::Scalar, &["UMax", "loop"][..]),
        ("barrier-dropped", Family::Barrier, &["barrier"]),
        ("atomic-xor-to-or", Family::Atomic, &["atomic Xor"]),
    ] {
        let faulty = Rig::new(&[fault]);
        let reduced = find_and_reduce(&mut faulty.lab(Vulkan), &small(family));
        assert!(
            reduced.statements <= 5 && reduced.instructions <= 40,
            "{fault}:\n{}",
            reduced.source
        );
        assert!(
            essential
                .iter()
                .all(|name| reduced.traits.iter().any(|own| own == name)),
            "{fault}: {:?}",
            reduced.traits
        );
        assert_eq!((reduced.layer, reduced.reproduces), (Layer::Driver, 1.0));
        assert!(
            reduced
                .mismatches
                .iter()
                .all(|word| word.expected != word.observed)
                && !reduced.mismatches.is_empty()
        );
        assert_eq!(faulty.verdict(&reduced, "repro.amber"), Fail, "{fault}");
        assert_eq!(sound.verdict(&reduced, "repro.amber"), Pass, "{fault}");
        assert_eq!(faulty.verdict(&reduced, "passes.amber"), Pass, "{fault}");
    }
}

#[test]
fn a_fault_that_fires_in_one_run_of_ten_is_reduced_and_repeated() {
    let faulty = Rig::new(&["umax-to-smax/10"]);
    let reduced = find_and_reduce(&mut faulty.lab(Vulkan), &small(Family::Scalar));
    assert!(reduced.statements <= 10, "{}", reduced.source);
    assert!(
        (0.02..0.3).contains(&reduced.reproduces),
        "{}",
        reduced.reproduces
    );
    assert!(file(&reduced, "repro.amber").contains("\nREPEAT "));
}

#[test]
fn a_case_that_fails_only_in_a_used_process_does_not_end_the_reduction() {
    // The second rig's other fault stands for what earlier candidates have left behind.
    let faults = ["umax-to-smax@loop", "iadd-to-isub"];
    let rigs = [Rig::new(&faults[..1]), Rig::new(&faults)];
    let [mut lab, mut used] = rigs.each_ref().map(|rig| rig.lab(Vulkan));
    let hit = hits(&mut lab, &small(Family::Scalar)).next().unwrap();
    let outcome = lab::reduce(&mut [&mut lab, &mut used], &hit, &mut |_| true).unwrap();
    let Reduction::Reduced(reduced) = outcome else {
        panic!("{outcome:?}");
    };
    assert!(reduced.statements <= 3, "{}", reduced.source);
    assert!(
        reduced.traits.contains(&"UMax".into()),
        "{}",
        reduced.source
    );
}

#[test]
fn a_crash_reduces_and_stays_a_crash_beside_a_wrong_result() {
    let faulty = Rig::new(&["crash:umax@loop", "isub-to-iadd"]);
    let (mut lab, settings) = (faulty.lab(Vulkan), small(Family::Scalar));
    let hit = hits(&mut lab, &settings)
        .find(|hit| hit.kind == FailureKind::Crash)
        .unwrap();
    let reduced = reduce(&mut lab, &hit);
    assert!(reduced.statements <= 5, "{}", reduced.source);
    assert_eq!(faulty.verdict(&reduced, "repro.amber"), Crash);
}

#[test]
fn a_known_bug_is_recognised_and_does_not_hide_another() {
    let faulty = Rig::new(&["isub-to-iadd", "bitcount-top-bit-lost"]);
    let (mut lab, settings) = (faulty.lab(Vulkan), small(Family::Scalar));
    let found: Vec<_> = hits(&mut Rig::new(&["isub-to-iadd"]).lab(Vulkan), &settings)
        .take(4)
        .collect();
    let rare: Vec<_> = hits(
        &mut Rig::new(&["bitcount-top-bit-lost"]).lab(Vulkan),
        &settings,
    )
    .take(3)
    .collect();
    let known = Known {
        id: "common".into(),
        kind: FailureKind::WrongResult,
        traits: vec!["ISub".into()],
        device: lab.device().clone(),
    };
    faulty.shared.set_known(vec![known]);
    let mut outcome = |hit| lab::reduce(&mut [&mut lab], hit, &mut |_| true).unwrap();
    for hit in &found {
        match outcome(hit) {
            Reduction::Known(id) => assert_eq!(id, "common"),
            Reduction::Reduced(reduced) => panic!("{:?}\n{}", reduced.traits, reduced.source),
            Reduction::Lost => panic!("the failure was lost"),
        }
    }
    let is_rare = |reduction| matches!(reduction, Reduction::Reduced(reduced) if reduced.traits.contains(&"BitCount".into()));
    assert!(rare.iter().all(|hit| is_rare(outcome(hit))));
}

/// A hit of the fault `hang:umax`. The same programs lose the device, which costs no timeout.
fn hang() -> Hit {
    let losing = Rig::new(&["device-lost:umax"]);
    let lost = hits(&mut losing.lab(Vulkan), &small(Family::Scalar))
        .next()
        .unwrap();
    assert!(!ir::cause::is_telling(&lost.signature), "{lost:?}");
    Hit {
        kind: FailureKind::Hang,
        message: format!("no answer {}", gpu::WHILE_RUNNING),
        signature: String::new(),
        ..lost
    }
}

#[test]
fn a_hang_reduces_where_the_driver_now_gives_up_its_device() {
    let reduced = reduce(&mut Rig::new(&["device-lost:umax"]).lab(Vulkan), &hang());
    assert_eq!(reduced.traits, ["UMax"], "{}", reduced.source);
}

#[test]
fn a_hang_reduces_stays_a_hang_and_is_then_recognised() {
    let (faulty, hit) = (Rig::new(&["hang:umax"]), hang());
    let (device, timeout) = (faulty.device(Vulkan), Duration::from_secs(2));
    let mut lab = Lab::new(
        faulty.launcher.clone(),
        device,
        timeout,
        faulty.shared.clone(),
    );
    let reduced = reduce(&mut lab, &hit);
    assert!(reduced.statements <= 2, "{}", reduced.source);
    assert!(
        reduced.traits.contains(&"UMax".into()),
        "{}",
        reduced.source
    );
    assert!(file(&reduced, "repro.amber").contains("hangs"));
    assert_eq!(Rig::new(&[]).verdict(&reduced, "repro.amber"), Pass);

    faulty.shared.set_known(vec![Known {
        id: "hang".into(),
        kind: FailureKind::Hang,
        traits: reduced.traits,
        device: lab.device().clone(),
    }]);
    let again = Hit {
        case: reduced.case,
        ..hit
    };
    let outcome = lab::reduce(&mut [&mut lab], &again, &mut |_| true).unwrap();
    assert!(
        matches!(&outcome, Reduction::Known(id) if id == "hang"),
        "{outcome:?}"
    );
}

#[test]
fn an_export_says_what_is_given_expected_and_observed() {
    let faulty = Rig::new(&["smax-to-umax"]);
    let reduced = find_and_reduce(&mut faulty.lab(Vulkan), &small(Family::Scalar));
    let wrong = &reduced.mismatches[0];
    let buffer = wrong.place.trim_end_matches("[0]");
    let (expected, observed) = (wrong.expected as i32, wrong.observed as i32);
    for name in ["repro.amber", "repro.comp"] {
        let text = file(&reduced, name);
        let told = format!("{} must be {expected}. It was {observed},", wrong.place);
        assert!(text.contains(&told), "{text}");
        assert!(
            text.contains(&format!("// Expected: {buffer} = {{{expected}}}")),
            "{text}"
        );
        assert!(text.contains("// Workgroups: 1 x 1 x 1."), "{text}");
    }
}

#[test]
fn a_check_compiles_anew_and_so_meets_a_compiler_that_seldom_fails() {
    let faulty = Rig::new(&["reject:umax"]);
    let hit = hits(&mut faulty.lab(Vulkan), &small(Family::Scalar))
        .next()
        .unwrap();
    let flaky = Rig::new(&["reject:umax/10"]);
    let mut lab = flaky.lab(Vulkan);
    for _ in 0..3 {
        let verdict = lab.check(&hit.case, 300).unwrap();
        assert!(
            matches!(verdict, lab::Check::Ran { failures: 1, .. }),
            "{verdict:?}"
        );
    }
}

/// llvmpipe keeps workgroup memory from one dispatch to the next, as GPUs do.
#[test]
fn what_the_last_run_left_in_workgroup_memory_does_not_hide_a_lost_barrier() {
    use ir::{Barrier, Builtin, Classes, Expr, Memory, Op, Place, Space, Stmt, Type};

    let mut program = ir::Program::default();
    program.launch.size = [64, 1, 1];
    let [out, shared] = [Space::Storage, Space::Workgroup]
        .map(|space| program.add_memory(Memory::new(space, Type::U32, 64)));
    let lane = || Expr::from(Builtin::LocalIndex);
    let opposite = program.load(Place::element(shared, lane().with(Op::BitXor, 63)));
    program.main = vec![
        Stmt::assign(Place::element(shared, lane()), lane().plus(1)),
        Stmt::Barrier(Barrier::covering(Classes::WORKGROUP)),
        Stmt::assign(Place::element(out, lane()), opposite),
    ];
    let case = ir::Case {
        program,
        inputs: vec![Default::default()],
    };
    let faulty = Rig::new(&["barrier-dropped"]);
    let launcher = faulty
        .launcher
        .clone()
        .with_env(faults::DEVICE_VARIABLE, "llvmpipe")
        .with_env("LP_NUM_THREADS", "1");
    let device = faulty
        .devices(Vulkan)
        .into_iter()
        .find(|device| device.name.contains("llvmpipe"));
    let mut lab = Lab::new(
        launcher,
        device.unwrap(),
        crate::TIMEOUT,
        Default::default(),
    );
    let verdict = lab.check(&case.encode(), 20).unwrap();
    assert!(
        matches!(verdict, lab::Check::Ran { failures: 20, .. }),
        "{verdict:?}"
    );
}

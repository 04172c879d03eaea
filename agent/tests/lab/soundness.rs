//! The interpreter and the emitters, held against real drivers and the validation layers.

use generator::Settings;
use gpu::{Backend, Options, Outcome, Worker};
use shaderfarm_agent::lab::{Check, Error, Lab, Verdict, floor};

use crate::{Rig, TIMEOUT};

/// Each driver has bugs of its own, but a mistake of ours would fail on all, through both languages.
#[test]
fn every_seed_gives_the_interpreters_results_somewhere() {
    let (rig, settings) = (
        Rig::new(&[]),
        Settings {
            portable: true,
            statements: Some(20),
            ..Settings::default()
        },
    );
    let devices = [Backend::Vulkan, Backend::Wgpu]
        .into_iter()
        .flat_map(|backend| rig.devices(backend));
    let mut labs: Vec<_> = devices
        .map(|device| Lab::new(rig.launcher.clone(), device, TIMEOUT, rig.shared.clone()))
        .collect();
    labs.sort_by_key(|lab| !lab.device().name.contains(crate::DRIVER));
    let mut ran = 0;
    for seed in 0..200 {
        let verdicts = labs
            .iter_mut()
            .map(|lab| lab.try_seed(&settings, seed).unwrap().verdict);
        let mut verdicts = verdicts
            .filter(|verdict| !matches!(verdict, Verdict::Skipped))
            .peekable();
        ran += u32::from(verdicts.peek().is_some());
        assert!(
            verdicts.peek().is_none() || verdicts.any(|verdict| matches!(verdict, Verdict::Pass)),
            "seed {seed}"
        );
    }
    assert!(ran >= 190, "{ran}");
}

#[test]
fn generated_jobs_run_clean_under_the_validation_layers() {
    let (rig, settings) = (
        Rig::new(&[]),
        Settings {
            statements: Some(12),
            ..Settings::default()
        },
    );
    for device in rig.devices(Backend::Vulkan) {
        let options = Options {
            validation: true,
            ..Options::default()
        };
        let mut worker = Worker::with_options(rig.launcher.clone(), device.clone(), options);
        let mut done = 0;
        for job in floor::jobs(&device, &settings, 0, 50) {
            done += u32::from(matches!(
                worker.run(&job, TIMEOUT).unwrap(),
                Outcome::Done(_)
            ));
            assert_eq!(worker.validation_errors(), Vec::<&str>::new(), "{device}");
        }
        assert!(done >= 35, "{done} on {device}");
    }
}

#[test]
fn the_interpreter_and_a_driver_agree_on_a_lone_invocations_subgroup() {
    use ir::SubgroupOp::*;
    use ir::{Memory, Op, Place, Scan, Shape, Space, Stmt, Type};

    let scans = [Scan::Reduce, Scan::Inclusive, Scan::Exclusive];
    let folds = [
        Op::IAdd,
        Op::IMul,
        Op::UMin,
        Op::UMax,
        Op::BitAnd,
        Op::BitXor,
    ];
    let mut ops = vec![Elect, All, Any, AllEqual, InverseBallot, BroadcastFirst];
    ops.extend(scans.map(BallotCount));
    ops.extend(
        folds
            .iter()
            .flat_map(|&op| scans.map(|scan| Arithmetic(op, scan))),
    );
    let mut program = ir::Program::default();
    let given = program.add_memory(Memory::new(Space::ReadOnly, Type::U32, 1));
    let out = program.add_memory(Memory::new(Space::Storage, Type::U32, ops.len() as u32));
    for (op, index) in ops.into_iter().zip(0u32..) {
        let ty = if op.takes_bool() {
            Type::BOOL
        } else {
            Type::U32
        };
        let value = program.load(Place::element(given, 0.into())).coerce(ty);
        let result = program.add_var(Shape::Value(op.result(ty)));
        let shown = program.load(result).coerce(Type::U32);
        program.main.push(Stmt::Subgroup {
            op,
            value,
            lane: None,
            result,
        });
        program
            .main
            .push(Stmt::assign(Place::element(out, index.into()), shown));
    }
    let mut lab = Rig::new(&[]).lab(Backend::Vulkan);
    let mut check = |program: &ir::Program, word| {
        let (program, inputs) = (program.clone(), vec![ir::Input(vec![vec![word]])]);
        lab.check(&ir::Case { program, inputs }.encode(), 1)
    };
    for word in [0, 7] {
        let verdict = check(&program, word);
        assert!(
            matches!(verdict, Ok(Check::Ran { failures: 0, .. })),
            "{verdict:?}"
        );
    }
    program.launch.size = [2, 1, 1];
    assert!(matches!(check(&program, 7), Err(Error::Undefined)));
}

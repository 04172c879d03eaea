//! The interpreter and the emitters, held against real drivers and the validation layers.

use generator::Settings;
use gpu::{Backend, Options, Outcome, Worker};
use shaderfarm_agent::lab::{Lab, Verdict, floor};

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

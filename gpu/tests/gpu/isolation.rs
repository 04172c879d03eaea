//! What a driver does wrong costs one job; what we or the machine do wrong is no finding.

use std::process::Stdio;
use std::time::Duration;

use crate::support::*;

const NATIVE: [Backend; 2] = [Backend::Vulkan, Backend::Wgpu];

fn outcome_of(backend: Backend, order: &str, timeout: Duration) -> Outcome {
    let mut worker = Worker::new(launcher(), unruly(backend));
    assert_works(&mut worker);
    let outcome = worker.run(&ordering(backend, order), timeout).unwrap();
    assert_works(&mut worker);
    assert_eq!(worker.printed(), "");
    outcome
}

#[test]
fn a_crash_costs_one_job_and_keeps_the_last_words() {
    for backend in NATIVE {
        let words = "signal: 6 (SIGABRT) while compiling\nsaid on stdout, said on stderr";
        assert_eq!(
            outcome_of(backend, "crash", PATIENCE),
            Outcome::Crash(words.into())
        );
    }
    assert!(matches!(
        outcome_of(Backend::Vulkan, "quit", PATIENCE),
        Outcome::Crash(_)
    ));
}

#[test]
fn a_hang_costs_one_job() {
    let outcome = outcome_of(Backend::Vulkan, "hang", Duration::from_secs(1));
    assert_eq!(
        outcome,
        Outcome::Hang("no answer while compiling\nthinking".into())
    );
}

#[test]
fn a_lost_device_costs_one_job() {
    for backend in NATIVE {
        for order in ["lose", "lose_late"] {
            let outcome = outcome_of(backend, order, PATIENCE);
            assert!(
                matches!(outcome, Outcome::DeviceLost(_)),
                "{backend}, {order}: {outcome:?}"
            );
        }
    }
}

#[test]
fn a_refusal_by_the_driver_comes_with_its_words() {
    let outcome = outcome_of(Backend::Vulkan, "refuse", PATIENCE);
    assert_eq!(
        outcome,
        Outcome::Rejected("vkCreateComputePipelines: ERROR_UNKNOWN\ntoo hard".into())
    );
    let outcome = outcome_of(Backend::Wgpu, "refuse", PATIENCE);
    assert!(
        matches!(&outcome, Outcome::Rejected(why) if why.ends_with("too hard")),
        "{outcome:?}"
    );
}

#[test]
fn a_driver_that_prints_and_reads_cannot_disturb_the_protocol() {
    let mut worker = Worker::new(launcher(), unruly(Backend::Vulkan));
    assert_eq!(
        reads(&mut worker, &ordering(Backend::Vulkan, "chatter")),
        [[11, 12, 13, 14]]
    );
    assert!(worker.printed().contains("line 19999") && worker.printed().len() < 32 << 10);
}

#[test]
fn a_pipeline_is_compiled_again_only_on_request() {
    for backend in NATIVE {
        let (mut worker, job) = (
            Worker::new(launcher(), unruly(backend)),
            ordering(backend, "chatter"),
        );
        let compiles = |worker: &mut Worker| {
            output(worker, &job);
            !worker.printed().is_empty()
        };
        assert!(compiles(&mut worker));
        assert!(!compiles(&mut worker));
        worker.forget_pipelines();
        assert!(compiles(&mut worker));
    }
}

#[test]
fn a_leaking_driver_gets_a_new_process() {
    let mut worker = Worker::new(launcher(), unruly(Backend::Vulkan));
    let was_replaced = (0..8).any(|_| {
        worker.forget_pipelines();
        output(&mut worker, &ordering(Backend::Vulkan, "leak"));
        worker.process_id().is_none()
    });
    assert!(was_replaced);
    assert_works(&mut worker);
}

#[test]
fn a_worker_killed_from_outside_is_no_finding() {
    let mut worker = worker(Backend::Vulkan);
    assert_works(&mut worker);
    // Not SIGINT: a shell starts background commands with that ignored, and workers inherit it.
    for name in ["KILL", "TERM", "ABRT"] {
        let process = worker.process_id().unwrap();
        signal(name, process);
        // A death between jobs is not the next job's, whatever the signal.
        eventually(|| {
            std::fs::read_to_string(format!("/proc/{process}/status"))
                .unwrap()
                .contains("Threads:\t1\n")
                .then_some(())
        });
        assert_works(&mut worker);
    }
}

#[test]
fn a_worker_outlives_the_thread_that_started_it() {
    let mut worker = worker(Backend::Vulkan);
    std::thread::scope(|scope| drop(scope.spawn(|| assert_works(&mut worker))));
    let process = worker.process_id();
    assert_works(&mut worker);
    assert_eq!(worker.process_id(), process);
}

#[test]
fn our_own_faults_are_errors() {
    let job = job_with(shader(Backend::Vulkan, ADD));
    for program in ["/no/such/program", "true"] {
        let mut worker = Worker::new(
            Launcher {
                program: program.into(),
                ..launcher()
            },
            devices(Backend::Vulkan).remove(0),
        );
        assert!(
            matches!(worker.run(&job, PATIENCE), Err(Error::Spawn { .. })),
            "{program}"
        );
    }
    let spoilers: [fn(&mut Job); 7] = [
        |job| job.buffers.truncate(1),
        |job| job.pipelines.clear(),
        |job| job.pipelines[0].entry_point = "other".into(),
        |job| job.commands.push(Command::Read(range(0, 4, 16))),
        |job| {
            job.commands = vec![Command::Repeat {
                count: u32::MAX,
                commands: job.commands.clone(),
            }]
        },
        |job| job.commands[0] = Command::Dispatch(vec![dispatch(add_at(0).bindings[..1].to_vec())]),
        |job| {
            job.commands[0] = Command::Dispatch(vec![dispatch(vec![
                bind(0, 0, BindingKind::Uniform, range(0, 0, 16)),
                add_at(0).bindings.remove(1),
            ])])
        },
    ];
    for backend in NATIVE {
        let mut worker = worker(backend);
        for (at, spoil) in spoilers.iter().enumerate() {
            let mut job = job_with(shader(backend, ADD));
            spoil(&mut job);
            let answer = worker.run(&job, PATIENCE);
            assert!(
                matches!(answer, Err(Error::Job(_))),
                "{backend}, spoiler {at}: {answer:?}"
            );
        }
        assert_works(&mut worker);
    }
}

#[test]
#[ignore = "not a test: the parent that `kill_a_parent_of` kills"]
fn parent_entry() {
    let Ok(device) = std::env::var("DOOMED_DEVICE") else {
        return;
    };
    let device: Device = serde_json::from_str(&device).unwrap();
    let job = match device.backend {
        Backend::Browser => crate::browser::endless_job(),
        backend => ordering(backend, "hang"),
    };
    let mut worker = Worker::new(launcher(), device);
    assert_works(&mut worker);
    std::fs::write(std::env::var("DOOMED_READY").unwrap(), "").unwrap();
    worker.run(&job, PATIENCE).unwrap();
}

/// With `kill -9`, while its worker hangs. Nothing may be left, neither processes nor files.
pub fn kill_a_parent_of(device: &Device) {
    let (folder, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let (mark, ready) = (
        folder.path().to_str().unwrap(),
        elsewhere.path().join("ready"),
    );
    let mut parent = std::process::Command::new(launcher().program)
        .args(["isolation::parent_entry", "--exact", "--ignored"])
        .env("DOOMED_DEVICE", serde_json::to_string(device).unwrap())
        .env("DOOMED_READY", &ready)
        .env("TMPDIR", mark)
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    eventually(|| ready.exists().then_some(()));
    std::thread::sleep(Duration::from_millis(500));
    assert!(processes_marked(mark).len() >= 2);
    parent.kill().unwrap();
    parent.wait().unwrap();
    eventually(|| processes_marked(mark).is_empty().then_some(()));
    assert_eq!(std::fs::read_dir(mark).unwrap().count(), 0);
}

#[test]
fn no_hung_worker_outlives_its_parent() {
    kill_a_parent_of(&unruly(Backend::Vulkan));
}

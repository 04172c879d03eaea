//! Runs bundles on devices: one at a time, or many in parallel.

use crate::{Bundle, Problem, Report, Verdict};
use gpu::{Device, Launcher, Options, Worker};
use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::Mutex;
use std::time::Duration;

/// Runs scripts on one Vulkan device, one after another. Its processes start when first needed.
pub struct Runner {
    launcher: Launcher,
    device: Device,
    workers: HashMap<Options, Worker>,
}

impl Runner {
    pub fn new(launcher: Launcher, device: Device) -> Self {
        Self {
            launcher,
            device,
            workers: HashMap::new(),
        }
    }

    pub fn run(&mut self, bundle: &Bundle, timeout: Duration) -> Report {
        let Self {
            launcher,
            device,
            workers,
        } = self;
        bundle.run(device, timeout, |options| {
            let open = || Worker::with_options(launcher.clone(), device.clone(), options);
            workers.entry(options).or_insert_with(open)
        })
    }
}

/// Runs every script on every device, `jobs` at a time. Gives the reports by script, then by device.
pub fn run_all(
    scripts: &[Result<Bundle, Problem>],
    launcher: &Launcher,
    devices: &[Device],
    jobs: NonZeroUsize,
    timeout: Duration,
) -> Vec<Vec<Report>> {
    let reports = Mutex::new(vec![vec![Report::default(); devices.len()]; scripts.len()]);
    let work = |tasks: &[(usize, usize)], jobs: usize| {
        let queue = Mutex::new(tasks.iter());
        let next = || queue.lock().expect("no thread panics").next();
        let thread = || {
            let mut runner: Option<Runner> = None;
            while let Some(&(device, script)) = next() {
                runner.take_if(|runner| runner.device != devices[device]);
                let runner = runner
                    .get_or_insert_with(|| Runner::new(launcher.clone(), devices[device].clone()));
                let report = match &scripts[script] {
                    Ok(bundle) => runner.run(bundle, timeout),
                    Err(problem) => problem.clone().into(),
                };
                reports.lock().expect("no thread panics")[script][device] = report;
            }
        };
        std::thread::scope(|scope| {
            (0..jobs.min(tasks.len())).for_each(|_| drop(scope.spawn(thread)))
        });
    };

    let tasks = (0..devices.len())
        .flat_map(|device| (0..scripts.len()).map(move |script| (device, script)));
    let (mut alone, together): (Vec<_>, Vec<_>) =
        tasks.partition(|&(_, script)| scripts[script].as_ref().is_ok_and(Bundle::is_timed));
    work(&together, jobs.get());

    // One script that resets a GPU takes down the others on it. Alone, each shows its own verdict.
    for tasks in together.chunk_by(|a, b| a.0 == b.0) {
        let reports = reports.lock().expect("no thread panics");
        let is_lost = |&&(device, script): &&(usize, usize)| {
            !devices[device].software
                && matches!(
                    reports[script][device].verdict(),
                    Verdict::Crash | Verdict::Hang
                )
        };
        if jobs.get() > 1 && tasks.iter().filter(is_lost).count() > 1 {
            alone.extend(tasks.iter().filter(is_lost));
        }
    }
    work(&alone, 1);
    reports.into_inner().expect("no thread panics")
}

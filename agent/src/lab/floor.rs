//! The least that a campaign could cost: its jobs, made beforehand, replayed through bare workers.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use generator::Settings;
use gpu::{Device, Job, Launcher, Worker};

use super::abilities;
use super::job::{Language, Plan};

/// The jobs of the first `cases` seeds from `first_seed` that the device can run.
pub fn jobs(device: &Device, settings: &Settings, first_seed: u64, cases: usize) -> Vec<Job> {
    let abilities = abilities(device);
    let seeds =
        (first_seed..=u64::MAX).filter(|&seed| generator::needs(settings, seed).met_by(&abilities));
    seeds
        .take(cases)
        .map(|seed| Plan::new(&generator::generate(settings, seed), Language::of(device)).job)
        .collect()
}

/// How long the workers take to start and to run the jobs, whose results nobody looks at.
pub fn replay(
    launcher: &Launcher,
    device: &Device,
    jobs: &[Job],
    workers: usize,
    timeout: Duration,
) -> Result<Duration, gpu::Error> {
    let (next, started) = (AtomicUsize::new(0), Instant::now());
    let work = || {
        let mut worker = Worker::new(launcher.clone(), device.clone());
        while let Some(job) = jobs.get(next.fetch_add(1, Ordering::Relaxed)) {
            worker.run(job, timeout)?;
        }
        Ok(started.elapsed())
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..workers).map(|_| scope.spawn(work)).collect();
        let times = threads.into_iter().map(|thread| {
            thread
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        Ok(times
            .collect::<Result<Vec<_>, gpu::Error>>()?
            .into_iter()
            .max()
            .unwrap_or_default())
    })
}

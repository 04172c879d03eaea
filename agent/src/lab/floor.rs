//! The least that a campaign could cost: its jobs, made beforehand, replayed through bare workers.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use generator::Settings;
use gpu::{Device, Job, Launcher, Worker};

use super::job::{Language, Plan};
use super::{abilities, side_by_side};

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

/// How many jobs keep every worker busy until `cases` are done.
pub fn jobs_needed(cases: usize, workers: usize) -> usize {
    cases + workers - 1
}

/// How long the workers take to start and to finish `cases` of the jobs, whose results nobody looks
/// at. Waiting for the rest would measure one slow program beside idle workers.
pub fn replay(
    launcher: &Launcher,
    device: &Device,
    jobs: &[Job],
    cases: usize,
    workers: usize,
    timeout: Duration,
) -> Result<Duration, gpu::Error> {
    let (next, started) = (AtomicUsize::new(0), Instant::now());
    let work = || {
        let mut worker = Worker::new(launcher.clone(), device.clone());
        let mut finished = Vec::new();
        while let Some(job) = jobs.get(next.fetch_add(1, Ordering::Relaxed)) {
            worker.run(job, timeout)?;
            finished.push(started.elapsed());
        }
        Ok(finished)
    };
    let finished = side_by_side((0..workers).map(|_| work));
    let mut finished = finished
        .into_iter()
        .collect::<Result<Vec<_>, gpu::Error>>()?
        .concat();
    finished.sort_unstable();
    Ok(finished
        .into_iter()
        .take(cases)
        .next_back()
        .unwrap_or_default())
}

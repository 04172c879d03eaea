//! Taking stress and instances from a failing litmus case for as long as it keeps failing.

use std::time::{Duration, Instant};

use generator::litmus::Case;

use super::sample::{Histogram, Limit, Sample};
use super::{Sighting, export};
use crate::lab::reduce::runs_for;
use crate::lab::{Error, FailureKind, Hit, Lab, Reduction};

const TIME: Duration = Duration::from_secs(60);
/// How long a case is watched to learn its rate, and how long a candidate.
const PATIENCE: Duration = Duration::from_secs(20);
const TRIAL: Duration = Duration::from_secs(2);
/// Failing rounds that make a rate.
const ENOUGH: u64 = 24;
/// With two `RUN`s each, as many as `shaderfarm amber` takes.
const MAX_ROUNDS: u32 = 500_000;

/// How a case fails.
pub(super) struct Evidence {
    pub sighting: Sighting,
    /// The share of rounds.
    pub rate: f64,
    /// Of a forbidden outcome.
    pub seen: Option<Histogram>,
}

impl Evidence {
    /// Assumes half the measured rate, which comes from few rounds and from another moment.
    pub fn rounds(&self) -> u32 {
        match self.seen {
            Some(_) => runs_for(self.rate / 2.0, 0.999).min(MAX_ROUNDS),
            None => 1,
        }
    }
}

impl Lab {
    fn evidence(
        &mut self,
        case: &Case,
        hit: &Hit,
        time: Duration,
        rounds: u64,
    ) -> Result<Option<Evidence>, Error> {
        let is_outcome = hit.kind == FailureKind::ForbiddenOutcome;
        if !is_outcome {
            self.worker.forget_pipelines();
        }
        let limit = Limit {
            time,
            rounds: if is_outcome { rounds } else { 1 },
            failing_rounds: Some(ENOUGH),
        };
        let sample = self.sample_until(case, limit)?;
        let like =
            |it: &Sighting| it.kind == hit.kind && (is_outcome || it.signature == hit.signature);
        let Some(sighting) = Sighting::of(case, &sample).filter(like) else {
            return Ok(None);
        };
        let seen = match sample {
            Sample::Counted(seen) => Some(seen),
            _ => None,
        };
        let rate = |seen: &Histogram| seen.failing_rounds as f64 / seen.rounds as f64;
        Ok(Some(Evidence {
            sighting,
            rate: seen.as_ref().map_or(1.0, rate),
            seen,
        }))
    }
}

/// One lab does it all, since each sample has the device to itself.
pub fn reduce(
    lab: &mut Lab,
    first: Case,
    hit: &Hit,
    progress: &mut dyn FnMut(&[u8]) -> bool,
) -> Result<Reduction, Error> {
    let started = Instant::now();
    let Some(found) = lab.evidence(&first, hit, PATIENCE, u64::MAX)? else {
        return Ok(Reduction::Lost);
    };
    // The bar stays where it is, or the rate would sink with each lucky step.
    let floor = found.rate / 2.0;
    let rounds = (2.0 * ENOUGH as f64 / found.rate) as u64;
    let (mut best, mut next, mut misses) = (first.clone(), 0, 0);
    while started.elapsed() < TIME {
        let mut candidates = best.simpler();
        if misses >= candidates.len() {
            break;
        }
        next %= candidates.len();
        let candidate = candidates.swap_remove(next);
        let evidence = lab.evidence(&candidate, hit, TRIAL, rounds)?;
        let failing = |it: &Evidence| it.seen.as_ref().map_or(ENOUGH, |seen| seen.failing_rounds);
        if evidence.is_some_and(|it| it.rate >= floor && failing(&it) >= ENOUGH / 4) {
            // Another test has other candidates, and its variant goes before its parameters.
            next *= usize::from(candidate.test == best.test);
            (best, misses) = (candidate, 0);
        } else {
            (next, misses) = (next + 1, misses + 1);
        }
        if !progress(&best.encode()) {
            return Ok(Reduction::Lost);
        }
    }

    // A new process, so that nothing left over from earlier candidates is part of the failure.
    lab.worker.stop();
    let (mut best, evidence) = match lab.evidence(&best, hit, PATIENCE, u64::MAX)? {
        Some(evidence) => (best, evidence),
        None => (first, found),
    };
    best.rounds = evidence.rounds();
    let seconds = started.elapsed().as_secs_f64();
    export::reduced(lab, &best, &evidence, seconds)
        .map(|reduced| Reduction::Reduced(reduced.into()))
}

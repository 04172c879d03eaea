//! Reducing a hit on the device that showed it.

use std::time::{Duration, Instant};

use ir::Case;
use reducer::{Candidate, Essence, Failure, Judge, Limits, Reducer};

use super::run::Symptom;
use super::{Error, FailureKind, Hit, Lab, Reduction, decode, export};

const LIMITS: Limits = Limits {
    steps: 3000,
    time: Duration::from_secs(90),
};
const SAVE_EVERY: Duration = Duration::from_secs(2);
/// The most runs that go into one verdict on a flaky case.
const MAX_RUNS: u32 = 1000;
/// A case this small holds little that a known bug's rewrite could disturb by chance.
const SMALL_STATEMENTS: usize = 24;

struct Bench<'a, 'b> {
    labs: &'a mut [&'b mut Lab],
    wanted: Symptom,
    /// The share of runs in which the best case fails.
    rate: f64,
    timeout: Duration,
    /// Each case that was the best, to go back to if a flaky failure is lost.
    history: Vec<Candidate>,
    progress: &'a mut dyn FnMut(&[u8]) -> bool,
    saved: Instant,
    stopped: bool,
    error: Option<Error>,
}

/// How many runs show a failure of this rate with the given chance.
pub(super) fn runs_for(rate: f64, chance: f64) -> u32 {
    if rate >= 1.0 {
        1
    } else {
        ((1.0 - chance).ln() / (1.0 - rate).ln()).ceil() as u32
    }
}

impl Judge for Bench<'_, '_> {
    fn width(&self) -> usize {
        self.labs.len()
    }

    fn can_run(&self, case: &Case) -> bool {
        self.labs[0].can_run(case)
    }

    fn judge(&mut self, candidates: &[Candidate]) -> Vec<Option<Failure>> {
        // A flaky candidate must fail a few times, or the rate would sink with each lucky step.
        let enough = if self.rate < 1.0 { 3 } else { 1 };
        let runs = (runs_for(self.rate, 0.95) * enough as u32).min(MAX_RUNS);
        let (wanted, timeout) = (&self.wanted, self.timeout);
        let verdicts: Vec<_> = std::thread::scope(|scope| {
            let tries = self.labs.iter_mut().zip(candidates);
            let threads: Vec<_> = tries
                .map(|(lab, candidate)| {
                    scope.spawn(move || lab.failures(candidate, wanted, runs, enough, timeout))
                })
                .collect();
            threads
                .into_iter()
                .map(|thread| {
                    thread
                        .join()
                        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                })
                .collect()
        });
        let judged = verdicts
            .into_iter()
            .zip(candidates)
            .map(|(verdict, candidate)| {
                let failures = verdict.map_err(|error| self.error = Some(error)).ok()?;
                (failures.len() == enough).then(|| failures[0].failure(candidate))
            });
        judged.collect()
    }

    fn keep_going(&mut self, best: &Candidate) -> bool {
        if self
            .history
            .last()
            .is_none_or(|last| last.case != best.case)
        {
            self.history.push(best.clone());
        }
        if self.saved.elapsed() > SAVE_EVERY {
            self.saved = Instant::now();
            self.stopped |= !(self.progress)(&best.case.encode());
        }
        !self.stopped && self.error.is_none()
    }
}

/// How a case fails over many runs, if it does: a sample, and the share of runs.
fn measure(
    lab: &mut Lab,
    candidate: &Candidate,
    wanted: &Symptom,
    guess: f64,
) -> Result<Option<(Symptom, f64)>, Error> {
    // Each crash costs a new process, and each hang a whole timeout.
    let quick = match wanted.kind {
        FailureKind::WrongResult => 10,
        FailureKind::Hang => 1,
        _ => 2,
    };
    let mut runs = quick;
    let mut failures = lab.failures(candidate, wanted, runs, usize::MAX, lab.timeout)?;
    if failures.len() < quick as usize && wanted.kind != FailureKind::Hang {
        let more =
            (runs_for(guess.min(0.2), 0.95) * 5).min(if quick == 10 { MAX_RUNS } else { 30 });
        failures.extend(lab.failures(candidate, wanted, more, usize::MAX, lab.timeout)?);
        runs += more;
    }
    let rate = failures.len() as f64 / f64::from(runs);
    Ok(failures.pop().map(|symptom| (symptom, rate)))
}

/// Reduces a hit, with candidates spread over the labs, which are all of one device kind.
/// `progress` gets the best case now and then, and can stop the reduction.
pub fn reduce(
    labs: &mut [&mut Lab],
    hit: &Hit,
    progress: &mut dyn FnMut(&[u8]) -> bool,
) -> Result<Reduction, Error> {
    if let Some(case) = generator::litmus::Case::decode(&hit.case)? {
        return super::litmus::reduce(labs[0], case, hit, progress);
    }
    let started = Instant::now();
    let first = decode(&hit.case)?;
    let wanted = Symptom {
        signature: hit.signature.clone(),
        ..Symptom::with_message(hit.kind, hit.message.clone())
    };
    let Some((symptom, rate)) = measure(labs[0], &first, &wanted, hit.reproduces)? else {
        return Ok(Reduction::Lost);
    };
    // A candidate that is only slow is caught when the result is measured with the whole timeout.
    let timeout = if hit.kind == FailureKind::Hang {
        (labs[0].timeout / 10).max(Duration::from_millis(500))
    } else {
        labs[0].timeout
    };
    let mut bench = Bench {
        labs,
        wanted,
        rate,
        timeout,
        history: Vec::new(),
        progress,
        saved: started,
        stopped: false,
        error: None,
    };
    let mut reducer = Reducer::new(first.clone(), symptom.failure(&first), LIMITS);
    // With the known bugs rewritten away first, a new one cannot slip into one of them.
    if rate == 1.0 {
        let mut steered = first.clone();
        bench.labs[0].steer(&mut steered, &bench.wanted)?;
        if steered.case != first.case {
            reducer.restart(steered, Failure::default());
        }
    } else {
        reducer.at_full_launch(&mut bench);
    }

    reducer.rough(&mut bench);
    let mut rough = reducer.best().clone();
    if rate == 1.0 && rough.case.program.statements().len() <= SMALL_STATEMENTS && !bench.stopped {
        if let Some(id) = bench.labs[0].recognise_small(&mut rough, &bench.wanted)? {
            return Ok(Reduction::Known(id));
        }
        if rough.case != reducer.best().case {
            reducer.restart(rough, Failure::default());
        }
    }
    reducer.finish(&mut bench);
    bench.keep_going(reducer.best());
    if let Some(error) = bench.error {
        return Err(error);
    }
    if bench.stopped {
        return Ok(Reduction::Lost);
    }

    let mut twin = reducer.twin();
    // A new process, so that nothing left over from earlier candidates is part of the failure.
    bench.labs[0].worker.stop();
    let mut back = 1;
    while let Some(best) = bench.history.pop() {
        if let Some((symptom, rate)) = measure(bench.labs[0], &best, &bench.wanted, rate)? {
            let essence = Essence::of(&best, symptom.failure(&best), &mut bench);
            if let Some(error) = bench.error {
                return Err(error);
            }
            let (lab, seconds) = (&mut *bench.labs[0], started.elapsed().as_secs_f64());
            lab.note_reduced(&essence.traits, symptom.kind);
            return export::reduced(lab, &best, essence, &symptom, rate, twin, seconds)
                .map(Reduction::Reduced);
        }
        twin = None;
        back *= 2;
        bench
            .history
            .truncate((bench.history.len() + 1).saturating_sub(back).max(1));
    }
    Ok(Reduction::Lost)
}

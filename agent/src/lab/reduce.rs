//! Reducing a hit on the device that showed it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ir::Case;
use reducer::{Candidate, Essence, Failure, Judge, Limits, Reducer};

use super::job::patience;
use super::run::Symptom;
use super::{Error, FailureKind, Hit, Lab, Reduction, decode, export, side_by_side};

const LIMITS: Limits = Limits {
    steps: 3000,
    time: Duration::from_secs(90),
};
/// A GPU takes seconds to get over each candidate that hangs it.
const STALLING_TIME: Duration = Duration::from_secs(6 * 60);
const SAVE_EVERY: Duration = Duration::from_secs(2);
/// The most runs that go into one verdict on a flaky case.
const MAX_RUNS: u32 = 1000;
/// How often a case is reduced anew, at the rate that its last form showed.
const MAX_ROUNDS: u32 = 4;
/// A race that shows in fewer runs than this is made more likely first.
const AMPLIFY_BELOW: f64 = 0.4;
/// A case this small holds little that a known bug's rewrite could disturb by chance.
const SMALL_STATEMENTS: usize = 24;

struct Bench<'a, 'b> {
    labs: &'a mut [&'b mut Lab],
    wanted: Symptom,
    /// The share of runs in which the best case fails.
    rate: f64,
    timeout: Duration,
    limits: Limits,
    /// Each case that was the best, to go back to if a flaky failure is lost.
    history: Vec<Candidate>,
    /// Some candidate has failed only after others, so each must now fail in a new process too.
    wary: bool,
    progress: &'a mut dyn FnMut(&[u8]) -> bool,
    started: Instant,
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
        // A software driver races only while it has cores to spare, as it had when it was measured.
        let needs_cores = self.rate < 1.0 && self.labs[0].device().software;
        if needs_cores || self.stalls_gpu() {
            1
        } else {
            self.labs.len()
        }
    }

    fn can_run(&self, case: &Case) -> bool {
        self.labs[0].can_run(case)
    }

    fn judge(&mut self, candidates: &[Candidate]) -> Vec<Option<Failure>> {
        // A flaky candidate must fail a few times, or the rate would sink with each lucky step.
        let enough = if self.rate < 1.0 { 3 } else { 1 };
        let runs = (runs_for(self.rate, 0.95) * enough as u32).min(MAX_RUNS);
        let (wanted, timeout) = (&self.wanted, self.timeout);
        let shared = Arc::clone(&self.labs[0].shared);
        let _turn = self
            .stalls_gpu()
            .then(|| shared.turn_to_stall(self.labs[0].device()));
        let tries = self.labs.iter_mut().zip(candidates);
        let verdicts = side_by_side(tries.map(|(lab, candidate)| {
            move || lab.failures(candidate, wanted, runs, enough, timeout)
        }));
        let judged = verdicts
            .into_iter()
            .zip(candidates)
            .map(|(verdict, candidate)| {
                let verdict = match verdict {
                    Ok(failures) if self.wary && failures.len() == enough => {
                        self.labs[0].worker.stop();
                        self.labs[0].failures(candidate, wanted, runs, enough, timeout)
                    }
                    verdict => verdict,
                };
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
        !self.stopped && self.error.is_none() && self.started.elapsed() < self.limits.time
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
    // A race can show ten times in a row.
    let is_race = guess < 1.0 && wanted.kind == FailureKind::WrongResult;
    if (is_race || failures.len() < quick as usize) && wanted.kind != FailureKind::Hang {
        let more =
            (runs_for(guess.min(0.2), 0.95) * 5).min(if quick == 10 { MAX_RUNS } else { 30 });
        failures.extend(lab.failures(candidate, wanted, more, usize::MAX, lab.timeout)?);
        runs += more;
    }
    let rate = failures.len() as f64 / f64::from(runs);
    let symptom = match failures.pop() {
        Some(symptom) if lab.stalls_gpu(&symptom) => {
            let tries = (0..runs_for(rate, 0.95)).map(|_| lab.stalls_alone(candidate));
            tries.filter_map(Result::transpose).next().transpose()?
        }
        symptom => symptom,
    };
    Ok(symptom.map(|symptom| (symptom, rate)))
}

/// The case, how it fails, and in what share of runs.
type Measured = (Candidate, Symptom, f64);

impl Bench<'_, '_> {
    fn stalls_gpu(&self) -> bool {
        self.labs[0].stalls_gpu(&self.wanted)
    }

    fn measure(&mut self, candidate: Candidate) -> Result<Option<Measured>, Error> {
        let measured = measure(self.labs[0], &candidate, &self.wanted, self.rate)?;
        Ok(measured.map(|(symptom, rate)| (candidate, symptom, rate)))
    }

    /// The best case that still fails in a new process, where nothing is left of earlier candidates.
    fn survivor(&mut self) -> Result<Option<Measured>, Error> {
        self.labs[0].worker.stop();
        let mut back = 1;
        while let Some(best) = self.history.pop() {
            if let Some(measured) = self.measure(best)? {
                return Ok(Some(measured));
            }
            back *= 2;
            let kept = (self.history.len() + 1).saturating_sub(back).max(1);
            self.history.truncate(kept);
        }
        Ok(None)
    }

    /// Reduces a failure that shows in every run, unless it turns out to be a known finding's.
    fn reduce_steady(&mut self, reducer: &mut Reducer) -> Result<Option<String>, Error> {
        // With the known bugs rewritten away first, a new one cannot slip into one of them.
        let mut steered = reducer.best().clone();
        self.labs[0].steer(&mut steered, &self.wanted)?;
        if steered.case != reducer.best().case {
            reducer.restart(steered, Failure::default());
        }
        reducer.rough(self);
        let mut rough = reducer.best().clone();
        if rough.case.program.statements().len() <= SMALL_STATEMENTS && !self.stopped {
            if let Some(id) = self.labs[0].recognise_small(&mut rough, &self.wanted)? {
                return Ok(Some(id));
            }
            if rough.case != reducer.best().case {
                reducer.restart(rough, Failure::default());
            }
        }
        reducer.finish(self);
        Ok(None)
    }

    fn reduce_flaky(&mut self, reducer: &mut Reducer) -> Result<(), Error> {
        if self.wanted.kind == FailureKind::WrongResult
            && self.rate < AMPLIFY_BELOW
            && let Some(louder) = reducer::amplified(reducer.best())
            && let Some((louder, symptom, rate)) = self.measure(louder)?
            && rate > 2.0 * self.rate
        {
            // It is a race still, however often it has shown.
            self.rate = rate.min(0.9);
            reducer.restart(louder.clone(), symptom.failure(&louder));
        }
        reducer.at_full_launch(self);
        reducer.rough(self);
        reducer.finish(self);
        Ok(())
    }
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
    // A candidate that is only slow is caught when the result is measured with the whole timeout.
    let timeout = if hit.kind == FailureKind::Hang {
        (labs[0].timeout / 10).max(Duration::from_millis(500))
    } else {
        labs[0].timeout
    };
    let found = decode(&hit.case)?;
    let wanted = Symptom {
        signature: hit.signature.clone(),
        ..Symptom::with_message(hit.kind, hit.message.clone())
    };
    let usual_time = if labs[0].stalls_gpu(&wanted) {
        STALLING_TIME
    } else {
        LIMITS.time
    };
    let time = usual_time * patience(found.case.program.statements().len());
    let mut bench = Bench {
        labs,
        wanted,
        rate: hit.reproduces,
        timeout,
        limits: Limits { time, ..LIMITS },
        history: Vec::new(),
        wary: false,
        progress,
        started,
        saved: started,
        stopped: false,
        error: None,
    };
    let Some((mut from, symptom, rate)) = bench.measure(found)? else {
        return Ok(Reduction::Lost);
    };
    (bench.rate, bench.history) = (rate, vec![from.clone()]);
    let mut reducer = Reducer::new(from.clone(), symptom.failure(&from), bench.limits);
    for round in 1.. {
        if bench.rate < 1.0 {
            bench.reduce_flaky(&mut reducer)?;
        } else if let Some(id) = bench.reduce_steady(&mut reducer)? {
            return Ok(Reduction::Known(id));
        }
        bench.keep_going(reducer.best());
        bench.error.take().map_or(Ok(()), Err)?;
        if bench.stopped {
            break;
        }
        let Some((best, symptom, rate)) = bench.survivor()? else {
            break;
        };
        let went_back = best.case != reducer.best().case;
        // Candidates may have passed by luck, so a flaky case goes round until it stays the same.
        let is_doubtful = went_back || rate < 1.0 && best.case != from.case;
        bench.wary |= went_back && rate == 1.0;
        if is_doubtful && round < MAX_ROUNDS && !reducer.is_spent() {
            (bench.rate, from) = (rate, best.clone());
            reducer.doubt(best, symptom.failure(&from));
            continue;
        }
        let essence = Essence::of(&best, symptom.failure(&best), &mut bench);
        bench.error.take().map_or(Ok(()), Err)?;
        let (lab, twin) = (&mut *bench.labs[0], reducer.twin().filter(|_| !went_back));
        lab.note_reduced(&essence.traits, symptom.kind);
        let seconds = started.elapsed().as_secs_f64();
        return export::reduced(lab, &best, essence, &symptom, rate, twin, seconds)
            .map(|reduced| Reduction::Reduced(reduced.into()));
    }
    Ok(Reduction::Lost)
}

//! Everything that an agent does with one device: try a seed, confirm a hit, reduce it, find out
//! whose bug it is, and write its reproducer. It knows nothing of the coordinator.

mod blame;
mod export;
mod job;
mod recognise;
mod reduce;
mod run;
pub mod sensitivity;
mod shared;
mod types;

use std::sync::Arc;
use std::time::Duration;

use generator::Settings;
use gpu::{Device, Launcher, Worker};
use ir::{Abilities, Case, interpret};
use reducer::Candidate;

pub use export::amber_script;
pub use reduce::reduce;
use run::{Symptom, digest};
pub use shared::Shared;
pub use types::*;

/// A failure that does not come back at once is tried this often, to learn how rare it is.
const RARE_FAILURE_RUNS: u32 = 60;

/// One device, through one worker process.
pub struct Lab {
    launcher: Launcher,
    worker: Worker,
    abilities: Abilities,
    timeout: Duration,
    shared: Arc<Shared>,
}

pub fn abilities(device: &Device) -> Abilities {
    Abilities {
        features: device.features.clone(),
        max_invocations: device.max_invocations,
        max_workgroup_size: device.max_workgroup_size,
        max_workgroup_bytes: device.max_workgroup_bytes,
        subgroup_sizes: device.subgroup_sizes.clone(),
    }
}

impl Lab {
    pub fn new(launcher: Launcher, device: Device, timeout: Duration, shared: Arc<Shared>) -> Self {
        Self {
            abilities: abilities(&device),
            worker: Worker::new(launcher.clone(), device),
            launcher,
            timeout,
            shared,
        }
    }

    pub fn device(&self) -> &Device {
        self.worker.device()
    }

    fn can_run(&self, case: &Case) -> bool {
        case.program.needs().met_by(&self.abilities)
    }

    pub fn try_seed(&mut self, settings: &Settings, seed: u64) -> Result<Trial, Error> {
        let mut trial = Trial {
            dispatches: 0,
            expected: 0,
            observed: 0,
            verdict: Verdict::Skipped,
        };
        if !generator::needs(settings, seed).met_by(&self.abilities) {
            return Ok(trial);
        }
        let case = generator::generate(settings, seed);
        let reference =
            || interpret::run(&case).map_err(|violation| Error::Generator { seed, violation });
        trial.expected = self
            .shared
            .reference(settings, seed, || Ok(digest(&reference()?)))?;
        let (seen, all) = (self.run(&case, self.timeout)?, case.inputs.len());
        trial.dispatches = all as u32 * case.program.launch.passes;
        trial.verdict = match seen {
            run::Seen::Unsupported => {
                return Ok(Trial {
                    dispatches: 0,
                    ..trial
                });
            }
            run::Seen::GaveUp => Verdict::Inconclusive,
            run::Seen::Failed(symptom) => self.confirm(case, symptom)?,
            run::Seen::Results(results) => {
                trial.observed = digest(&results);
                if trial.observed == trial.expected {
                    Verdict::Pass
                } else {
                    let expected = reference()?;
                    let wrong = (0..all).filter(|&input| results[input] != expected[input]);
                    self.confirm_wrong_result(&case, wrong.collect(), &results)?
                }
            }
        };
        Ok(trial)
    }

    /// Narrows a wrong result to one input that shows it alone.
    fn confirm_wrong_result(
        &mut self,
        case: &Case,
        wrong: Vec<usize>,
        observed: &[interpret::Results],
    ) -> Result<Verdict, Error> {
        let symptom = Symptom::wrong_result();
        let mut first = None;
        for candidate in wrong
            .iter()
            .take(4)
            .filter_map(|&input| Candidate::new(case.only(input)))
        {
            let failures = self.count_failures(&candidate, &symptom, 2)?;
            if failures == 2 {
                return self.hit(candidate, symptom, 1.0);
            }
            first.get_or_insert(candidate);
        }
        let Some(candidate) = first else {
            return Ok(Verdict::Inconclusive);
        };
        let failures = self.count_failures(&candidate, &symptom, RARE_FAILURE_RUNS)?;
        // The store that each invocation makes last was missing, and the failure never came back:
        // that is a dispatch cut short, by a reset that some other case caused.
        if failures == 0 && job::looks_unfinished(&candidate, &observed[wrong[0]]) {
            return Ok(Verdict::Inconclusive);
        }
        self.hit(
            candidate,
            symptom,
            f64::from(failures + 1) / f64::from(RARE_FAILURE_RUNS + 1),
        )
    }

    /// Runs a case that crashed or hung again, alone on the device, on as few inputs as will do.
    fn confirm(&mut self, case: Case, symptom: Symptom) -> Result<Verdict, Error> {
        let shared = Arc::clone(&self.shared);
        let mut inputs = 0..case.inputs.len();
        let with = |inputs: &std::ops::Range<usize>| Case {
            program: case.program.clone(),
            inputs: case.inputs[inputs.clone()].to_vec(),
        };
        let fails = |this: &mut Self, case: &Case| -> Result<Option<Symptom>, Error> {
            let _alone = shared.alone_on(this.device());
            this.worker.forget_pipelines();
            // A compiler that is merely slow, on a busy machine, must not pass for one that hangs.
            let timeout = if symptom.kind == FailureKind::Hang {
                this.timeout * 2
            } else {
                this.timeout
            };
            Ok(this
                .run_unguarded(case, timeout)?
                .symptom()
                .filter(|again| again.kind == symptom.kind))
        };
        let mut confirmed = fails(self, &with(&(0..1)))?.inspect(|_| inputs = 0..1);
        for _ in 0..if symptom.kind == FailureKind::Hang {
            1
        } else {
            3
        } {
            if confirmed.is_none() {
                confirmed = fails(self, &case)?;
            }
        }
        let Some(confirmed) = confirmed else {
            return Ok(Verdict::Inconclusive);
        };
        while inputs.len() > 1 {
            let middle = inputs.start + inputs.len() / 2;
            let in_first_half = fails(self, &with(&(inputs.start..middle)))?.is_some();
            inputs = if in_first_half {
                inputs.start..middle
            } else {
                middle..inputs.end
            };
        }
        match Candidate::new(with(&inputs)) {
            Some(candidate) => self.hit(candidate, confirmed, 1.0),
            None => Ok(Verdict::Inconclusive),
        }
    }

    fn hit(
        &mut self,
        mut candidate: Candidate,
        symptom: Symptom,
        reproduces: f64,
    ) -> Result<Verdict, Error> {
        if reproduces == 1.0
            && let Some(id) = self.recognise_frequent(&mut candidate, &symptom)?
        {
            return Ok(Verdict::Known(id));
        }
        let Symptom {
            kind,
            message,
            signature,
            ..
        } = symptom;
        Ok(Verdict::Hit(Hit {
            case: candidate.case.encode(),
            kind,
            message,
            signature,
            reproduces,
        }))
    }

    /// Runs a stored case, to see whether this device shows its failure.
    pub fn check(&mut self, case: &[u8], runs: u32) -> Result<Check, Error> {
        let candidate = decode(case)?;
        if !self.can_run(&candidate.case) {
            return Ok(Check::CannotRun);
        }
        let (mut failures, mut kind, mut observed) =
            (0, None, digest(std::slice::from_ref(&candidate.expected)));
        for run in 1..=runs {
            let seen = self.run(&candidate.case, self.timeout)?;
            match &seen {
                run::Seen::Unsupported => return Ok(Check::CannotRun),
                run::Seen::Results(results) if results[0] != candidate.expected => {
                    observed = digest(results)
                }
                _ => {}
            }
            if let Some(symptom) = seen.against(&candidate) {
                (failures, kind) = (failures + 1, Some(symptom.kind));
                if symptom.kind != FailureKind::WrongResult {
                    return Ok(Check::Ran {
                        runs: run,
                        failures,
                        kind,
                        observed: 0,
                    });
                }
            }
        }
        Ok(Check::Ran {
            runs,
            failures,
            kind,
            observed,
        })
    }
}

fn decode(case: &[u8]) -> Result<Candidate, Error> {
    Candidate::new(Case::decode(case)?).ok_or(Error::Undefined)
}

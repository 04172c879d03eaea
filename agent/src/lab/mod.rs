//! Everything that an agent does with one device: try a seed, confirm a hit, reduce it, find out
//! whose bug it is, and write its reproducer. It knows nothing of the coordinator.

mod blame;
mod export;
pub mod floor;
mod job;
pub mod litmus;
mod recognise;
mod reduce;
mod run;
mod search;
pub mod sensitivity;
mod shared;
mod types;

use std::sync::Arc;
use std::time::Duration;

use gpu::{Device, Launcher, Worker};
use ir::{Abilities, Case};
use reducer::Candidate;

pub use export::amber_script;
pub use reduce::reduce;
use run::digest;
pub use shared::Shared;
pub use types::*;

/// One device, through one worker process.
pub struct Lab {
    launcher: Launcher,
    worker: Worker,
    abilities: Abilities,
    timeout: Duration,
    shared: Arc<Shared>,
    pace: search::Pace,
    tuning: Option<generator::litmus::Profile>,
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
            pace: search::Pace::default(),
            tuning: None,
        }
    }

    pub fn device(&self) -> &Device {
        self.worker.device()
    }

    fn can_run(&self, case: &Case) -> bool {
        case.program.needs().met_by(&self.abilities)
    }

    /// Runs a stored case, to see whether this device shows its failure.
    pub fn check(&mut self, case: &[u8], runs: u32) -> Result<Check, Error> {
        if let Some(case) = generator::litmus::Case::decode(case)? {
            return self.check_litmus(&case, runs);
        }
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

//! Everything that an agent does with one device: try a seed, confirm a hit, reduce it, find out
//! whose bug it is, and write its reproducer. It knows nothing of the coordinator.

mod blame;
mod check;
mod describe;
mod export;
pub mod floor;
mod guards;
mod job;
pub mod litmus;
mod recognise;
mod reduce;
mod run;
mod scramble;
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
}

fn decode(case: &[u8]) -> Result<Candidate, Error> {
    Candidate::new(Case::decode(case)?).ok_or(Error::Undefined)
}

/// Does each piece of work on a thread of its own.
fn side_by_side<T: Send>(work: impl Iterator<Item = impl FnOnce() -> T + Send>) -> Vec<T> {
    std::thread::scope(|scope| {
        let threads: Vec<_> = work.map(|work| scope.spawn(work)).collect();
        let joined = threads.into_iter().map(|thread| thread.join());
        joined
            .map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

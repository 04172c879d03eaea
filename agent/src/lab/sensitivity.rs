//! Plants one fault at a time between the emitter and a real driver, and counts the cases until it shows.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Instant;

use faults::{DeviceTraits, Fault, Processor};
use generator::Settings;
use gpu::Shader;
use ir::interpret;

use super::job::{Language, Plan};
use super::run::{Seen, digest};
use super::{Error, Lab};

#[derive(Clone, Debug, PartialEq)]
pub enum Detection {
    /// By the case with this seed, which was the `cases`th that the device ran.
    Caught {
        seed: u64,
        cases: u32,
    },
    Missed,
    /// The specification or the hardware leaves the fault no effect on this device.
    Unobservable(String),
}

/// A series of cases, shared by the labs that try faults on it.
pub struct Series {
    settings: Settings,
    first_seed: u64,
    most_cases: u32,
    modules: Mutex<HashMap<u64, Arc<OnceLock<Vec<u32>>>>>,
    /// By seed, whether the driver gets the case right with no fault planted.
    sound: Mutex<HashMap<u64, bool>>,
}

impl Series {
    pub fn new(settings: Settings, first_seed: u64, most_cases: u32) -> Self {
        Self {
            settings,
            first_seed,
            most_cases,
            modules: Mutex::default(),
            sound: Mutex::default(),
        }
    }

    /// Runs cases with the fault planted until one fails that the driver otherwise gets right.
    /// Also returns the seconds that this took.
    pub fn detect(&self, lab: &mut Lab, fault: &Fault) -> Result<(Detection, f64), Error> {
        let (started, device) = (Instant::now(), lab.device());
        let processor = if device.software {
            Processor::HOST
        } else {
            Processor::Gpu
        };
        if let Some(reason) = fault.unobservable(&DeviceTraits {
            processor,
            features: device.features.clone(),
        }) {
            return Ok((Detection::Unobservable(reason.to_string()), 0.0));
        }
        let abilities = lab.abilities.clone();
        let seeds = (self.first_seed..=u64::MAX)
            .filter(|&seed| generator::needs(&self.settings, seed).met_by(&abilities));
        for (seed, cases) in seeds.zip(1..=self.most_cases) {
            if self.shows(lab, fault, seed)? {
                return Ok((
                    Detection::Caught { seed, cases },
                    started.elapsed().as_secs_f64(),
                ));
            }
        }
        Ok((Detection::Missed, started.elapsed().as_secs_f64()))
    }

    fn shows(&self, lab: &mut Lab, fault: &Fault, seed: u64) -> Result<bool, Error> {
        let generate = || generator::generate(&self.settings, seed);
        let module = Arc::clone(
            self.modules
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .entry(seed)
                .or_default(),
        );
        // A module in which the fault has no site is the sound one, and need not run to be counted.
        let Some(faulty) = faults::plant(
            std::slice::from_ref(fault),
            module.get_or_init(|| ir::spirv::emit(&generate().program).words),
        ) else {
            return Ok(false);
        };
        let case = generate();
        let reference = || {
            interpret::run(&case)
                .map(|results| digest(&results))
                .map_err(|violation| Error::Generator { seed, violation })
        };
        let expected = lab.shared.reference(&self.settings, seed, reference)?;
        let mut plan = Plan::new(&case, Language::Spirv);
        let mut fails = |plan: &Plan| -> Result<bool, Error> {
            Ok(match lab.run_plan(plan, lab.timeout)? {
                Seen::Results(results) => digest(&results) != expected,
                Seen::Failed(_) => true,
                Seen::GaveUp | Seen::Unsupported => false,
            })
        };
        let sound = || self.sound.lock().unwrap_or_else(PoisonError::into_inner);
        let known = sound().get(&seed).copied();
        let own = std::mem::replace(&mut plan.job.pipelines[0].shader, Shader::Spirv(faulty));
        if known == Some(false) || !fails(&plan)? {
            return Ok(false);
        }
        plan.job.pipelines[0].shader = own;
        let is_sound = known.map_or_else(|| fails(&plan).map(|fails| !fails), Ok)?;
        sound().insert(seed, is_sound);
        Ok(is_sound)
    }
}

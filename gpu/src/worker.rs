//! One device behind a process that is replaced whenever it must be.

use std::borrow::Cow;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::engine::Stop;
use crate::process::{Process, START_TIMEOUT, Silence, with_last_line, with_words};
use crate::protocol::{Reply, Request, encode};
use crate::{Backend, Device, Error, Job, Launcher, Outcome, unix};

/// How often a job is started before we give up on workers that keep being killed.
const ATTEMPTS: u32 = 4;
/// In the message of a crash or hang that came after compiling.
pub const WHILE_RUNNING: &str = "while running";
pub(crate) const VALIDATION_LAYER: &str = "VK_LAYER_KHRONOS_validation";

/// How a worker opens its device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Options {
    /// Off by default, since it changes the code that drivers generate.
    pub robust_buffer_access: bool,
    /// Runs under the Vulkan validation layers, with their synchronisation checks. Features that
    /// are newer than the layers stay off, so a job that needs one is unsupported.
    pub validation: bool,
}

pub struct Worker {
    launcher: Launcher,
    device: Device,
    options: Options,
    process: Option<Process>,
    fresh: bool,
    printed: String,
}

impl Worker {
    /// The process starts with the first job.
    pub fn new(launcher: Launcher, device: Device) -> Self {
        Self::with_options(launcher, device, Options::default())
    }

    pub fn with_options(launcher: Launcher, device: Device, options: Options) -> Self {
        Self {
            launcher,
            device,
            options,
            process: None,
            fresh: false,
            printed: String::new(),
        }
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    pub fn process_id(&self) -> Option<u32> {
        self.process.as_ref().map(Process::id)
    }

    /// Runs a job. Opening the device does not count toward `timeout`.
    pub fn run(&mut self, job: &Job, timeout: Duration) -> Result<Outcome, Error> {
        job.check().map_err(Error::Job)?;
        let fresh = std::mem::take(&mut self.fresh);
        if let Some(tab) = &self.device.address.tab {
            return match tab.run(job, fresh, timeout, &mut || {}) {
                Some(Ok(output)) => Ok(Outcome::Done(output)),
                Some(Err(Stop::Outcome(outcome))) => Ok(outcome),
                Some(Err(Stop::Malformed(why))) => Err(Error::Job(why)),
                Some(Err(Stop::Failed(why) | Stop::Interrupted(why))) => Err(Error::Worker(why)),
                None => Err(Error::BrowserLeft(self.device.to_string())),
            };
        }
        match self.ask(
            &Request::Run {
                job: Cow::Borrowed(job),
                fresh,
            },
            timeout,
        )? {
            Ok(Reply::Ran { output, leaked }) => {
                if leaked {
                    self.stop();
                }
                Ok(Outcome::Done(output))
            }
            Ok(_) => Err(out_of_turn()),
            Err(outcome) => Ok(outcome),
        }
    }

    /// The job that makes a Vulkan device do what this wgpu device does for `job`, with the very
    /// SPIR-V that naga gives the driver. Where naga refuses or panics, that outcome comes instead.
    /// wgpu opens its device with [`Options::robust_buffer_access`].
    pub fn translate(
        &mut self,
        job: &Job,
        timeout: Duration,
    ) -> Result<Result<Job, Outcome>, Error> {
        job.check().map_err(Error::Job)?;
        if self.device.backend != Backend::Wgpu {
            return Ok(Err(Outcome::Unsupported("spirv".into())));
        }
        match self.ask(&Request::Translate(Cow::Borrowed(job)), timeout)? {
            Ok(Reply::Translated(job)) => Ok(Ok(job)),
            Ok(_) => Err(out_of_turn()),
            Err(outcome) => Ok(Err(outcome)),
        }
    }

    /// Makes the next job compile its pipelines even if an earlier one had the same.
    pub fn forget_pipelines(&mut self) {
        self.fresh = true;
    }

    /// Ends the process, so that the next job meets a driver that remembers nothing.
    pub fn stop(&mut self) {
        self.process = None;
    }

    /// The end of what the driver and its layers printed during the last job.
    pub fn printed(&self) -> &str {
        &self.printed
    }

    /// What the validation layers objected to in the last job. See [`Options::validation`].
    pub fn validation_errors(&self) -> Vec<&str> {
        self.printed
            .split("Validation Error:")
            .skip(1)
            .map(str::trim)
            .collect()
    }

    fn ask(
        &mut self,
        request: &Request,
        timeout: Duration,
    ) -> Result<Result<Reply, Outcome>, Error> {
        despite_kills(|| self.ask_once(request, timeout))
    }

    fn ask_once(
        &mut self,
        request: &Request,
        timeout: Duration,
    ) -> Result<Result<Reply, Outcome>, Error> {
        let mut process = match self.process.take().filter(Process::is_alive) {
            Some(process) => process,
            None => self.open()?,
        };
        let answer = process.ask(encode(request), timeout);
        self.printed = process.take_printed();
        if self.device.backend == Backend::Browser {
            self.printed = crate::browser::about_the_gpu(&self.printed);
        }
        let stage = stage(process.compiled);
        let told = |what: String| with_words(what, &self.printed);
        let outcome = match answer {
            Err(Silence::Died(status)) if unix::was_killed(status) => {
                return Err(Error::Killed(status.to_string()));
            }
            Err(Silence::Died(status)) => Outcome::Crash(told(format!("{status} {stage}"))),
            Err(Silence::TimedOut) => Outcome::Hang(told(format!("no answer {stage}"))),
            Ok(Reply::Stopped { stop, usable }) => {
                self.process = usable.then_some(process);
                match stop {
                    Stop::Failed(why) => return Err(Error::Worker(why)),
                    Stop::Interrupted(why) => return Err(Error::Killed(why)),
                    Stop::Malformed(why) => return Err(Error::Job(why)),
                    Stop::Outcome(Outcome::Crash(why)) => Outcome::Crash(told(why)),
                    Stop::Outcome(Outcome::DeviceLost(why)) => Outcome::DeviceLost(told(why)),
                    Stop::Outcome(Outcome::Rejected(why)) => Outcome::Rejected(told(why)),
                    Stop::Outcome(outcome) => outcome,
                }
            }
            Ok(reply) => {
                self.process = Some(process);
                return Ok(Ok(reply));
            }
        };
        Ok(Err(outcome))
    }

    fn open(&self) -> Result<Process, Error> {
        let launcher_sets = |name: &str| {
            self.launcher
                .env
                .iter()
                .find(|(other, _)| other == name)
                .map(|(_, value)| value)
        };
        let settings = self
            .device
            .settings
            .iter()
            .filter(|(name, _)| launcher_sets(name).is_none());
        let mut env: Vec<_> = settings
            .map(|(name, value)| (name.as_str(), value.as_str()))
            .collect();
        let layers;
        if self.options.validation {
            const LAYERS: &str = "VK_INSTANCE_LAYERS";
            let others = launcher_sets(LAYERS).and_then(|layers| layers.to_str());
            let others = others.or(self.device.settings.get(LAYERS).map(String::as_str));
            layers = others
                .into_iter()
                .chain([VALIDATION_LAYER])
                .collect::<Vec<_>>()
                .join(":");
            env.push((LAYERS, &layers));
            // Layers from before 2023 know only the first spelling.
            env.push((
                "VK_LAYER_ENABLES",
                "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
            ));
            env.push(("VK_KHRONOS_VALIDATION_VALIDATE_SYNC", "true"));
        }
        let mut process = Process::spawn(&self.launcher, self.device.address.icd.as_deref(), &env)?;
        let request = Request::Open(Box::new(self.device.clone()), self.options);
        let reason = match process.ask(encode(&request), START_TIMEOUT) {
            Ok(Reply::Opened) => {
                // A greeting from the driver is not the first job's last words.
                if !self.options.validation {
                    process.take_printed();
                }
                return Ok(process);
            }
            Ok(Reply::Stopped {
                stop: Stop::Failed(why) | Stop::Outcome(Outcome::Crash(why)),
                ..
            }) => why,
            Ok(_) => return Err(out_of_turn()),
            Err(Silence::Died(status)) if unix::was_killed(status) => {
                return Err(Error::Killed(status.to_string()));
            }
            Err(Silence::Died(status)) if !process.has_greeted() => {
                return Err(process.no_worker(&self.launcher, status));
            }
            Err(Silence::Died(status)) => with_last_line(status, &process.take_printed()),
            Err(Silence::TimedOut) => format!("no answer in {START_TIMEOUT:?}"),
        };
        Err(Error::Open {
            device: self.device.to_string(),
            reason,
        })
    }
}

pub(crate) fn despite_kills<T>(mut work: impl FnMut() -> Result<T, Error>) -> Result<T, Error> {
    let mut attempt = 1;
    loop {
        match work() {
            Err(Error::Killed(_)) if attempt < ATTEMPTS => attempt += 1,
            answer => return answer,
        }
    }
}

pub(crate) fn stage(compiled: bool) -> &'static str {
    if compiled {
        WHILE_RUNNING
    } else {
        "while compiling"
    }
}

fn out_of_turn() -> Error {
    Error::Worker("it answered out of turn".into())
}

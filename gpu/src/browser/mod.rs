//! The browser back end: a page that runs jobs, in headless Chromium or behind a link.

mod chromium;
mod link;
mod page;
mod tab;

use std::path::PathBuf;
use std::time::Duration;

pub use chromium::{Chromium, Session};
pub use link::Link;
pub use page::repro_page;
pub use tab::Tab;

use crate::engine::{Engine, Stop};
use crate::{Device, Error, Job, Output};

const JOIN_TIMEOUT: Duration = Duration::from_secs(60);

/// The page in a Chromium of our own, inside a worker process.
pub struct Headless {
    pub device: Device,
    tab: Tab,
    fresh: bool,
    _link: Link,
}

/// The worker's Chromium, where the thread that sees the parent go can reach it.
static CHROMIUM: std::sync::Mutex<Option<Chromium>> = std::sync::Mutex::new(None);

/// Ends the worker's Chromium and removes its profile.
pub fn close_headless() {
    drop(CHROMIUM.lock().map(|mut chromium| chromium.take()));
}

impl Headless {
    /// Tells `made_folder` where the profile is, so that the parent can remove it if we die.
    pub fn start(made_folder: impl FnOnce(PathBuf)) -> Result<Self, String> {
        let told = |error| match error {
            Error::Browser(why) => why,
            other => other.to_string(),
        };
        let link = Link::on_loopback(0).map_err(told)?;
        {
            let mut chromium =
                Chromium::start_logging_to(std::process::Stdio::inherit()).map_err(told)?;
            made_folder(chromium.folder().into());
            // Through the pipe, since anyone on the machine can read a command line.
            chromium.open(link.url()).map_err(told)?;
            *CHROMIUM.lock().map_err(|error| error.to_string())? = Some(chromium);
        }
        let joined = link
            .next_arrival(JOIN_TIMEOUT)
            .ok_or("Chromium did not open the page in time")?;
        let mut device = joined.map_err(|why| format!("Chromium cannot run WebGPU: {why}"))?;
        let tab = device
            .address
            .tab
            .take()
            .ok_or("a joined device has a tab")?;
        Ok(Self {
            device,
            tab,
            fresh: false,
            _link: link,
        })
    }
}

impl Engine for Headless {
    fn run(&mut self, job: &Job, compiled: &mut dyn FnMut()) -> Result<Output, Stop> {
        // The parent keeps the time.
        let answer = self.tab.run(
            job,
            std::mem::take(&mut self.fresh),
            Duration::MAX,
            compiled,
        );
        // Shaders compile and run in another process than the page, so this is no finding.
        answer.unwrap_or(Err(Stop::Interrupted("Chromium or its tab ended".into())))
    }

    fn forget_pipelines(&mut self) {
        self.fresh = true;
    }

    /// Chromium's own processes are too many to measure.
    fn max_jobs(&self) -> u64 {
        2_000
    }
}

/// The lines of Chromium's log that bear on a job, without their process IDs and times.
pub fn about_the_gpu(log: &str) -> String {
    let lines = log.lines().filter(|line| {
        ["gpu", "dawn", "tint", "FATAL"]
            .iter()
            .any(|word| line.contains(word))
    });
    let message = |line| str::split_once(line, "] ").map_or(line, |(_, message)| message);
    lines.map(message).collect::<Vec<_>>().join("\n")
}

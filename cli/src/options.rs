//! Options that several subcommands share.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use gpu::{Backend, Device, Discovery, Launcher};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Devices")]
pub struct Selection {
    /// Only these devices, by index, vendor or name
    #[arg(long = "device", value_name = "SELECTOR")]
    pub selectors: Vec<String>,
    /// Only these Vulkan drivers [default: VK_DRIVER_FILES, else all installed]
    #[arg(long = "driver", value_name = "ICD.json")]
    pub drivers: Vec<PathBuf>,
    /// vulkan, wgpu or browser [default: vulkan and wgpu]
    #[arg(long = "backend", value_name = "BACKEND")]
    pub backends: Vec<Backend>,
}

pub struct Selected {
    /// As `shaderfarm devices` shows it with the same `--driver` and `--backend`.
    pub index: usize,
    pub device: Device,
    /// A software driver beside a GPU, which nobody asked for.
    pub bystander: bool,
}

impl Selection {
    /// The options with which another shaderfarm process numbers the devices alike.
    pub fn discovery_arguments(&self) -> Vec<std::ffi::OsString> {
        let drivers = self
            .drivers
            .iter()
            .flat_map(|driver| ["--driver".into(), driver.into()]);
        let backends = self
            .backends
            .iter()
            .map(|backend| format!("--backend={backend}").into());
        drivers.chain(backends).collect()
    }

    /// At least one device.
    pub fn select(&self, launcher: &Launcher) -> Result<Vec<Selected>> {
        let discovery = Discovery {
            drivers: self.drivers.clone(),
            backends: self.backends.clone(),
        };
        let devices = gpu::discover(launcher, &discovery)?;
        for selector in &self.selectors {
            ensure!(
                devices
                    .iter()
                    .enumerate()
                    .any(|(index, device)| selects(selector, index, device)),
                "no device matches {selector:?}; `shaderfarm devices` lists them"
            );
        }
        let unasked = self.selectors.is_empty() && self.drivers.is_empty();
        let has_gpu = devices.iter().any(|device| !device.software);
        let wanted = |(index, device): &(usize, Device)| {
            self.selectors.is_empty() || self.selectors.iter().any(|s| selects(s, *index, device))
        };
        let selected = devices
            .into_iter()
            .enumerate()
            .filter(wanted)
            .map(|(index, device)| {
                // A browser is there only because someone asked for it.
                let bystander =
                    unasked && has_gpu && device.software && device.backend != Backend::Browser;
                Selected {
                    index,
                    device,
                    bystander,
                }
            });
        Ok(selected.collect())
    }
}

fn selects(selector: &str, index: usize, device: &Device) -> bool {
    if selector.parse::<usize>().is_ok_and(|number| number < 100) {
        return selector.parse() == Ok(index);
    }
    agent::describe(device).matches(selector)
}

#[derive(clap::Args)]
#[command(next_help_heading = "Workers")]
pub struct Workers {
    /// Worker processes [default: one per core]
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    jobs: Option<u16>,
    /// When one case counts as a hang
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = duration)]
    pub timeout: Duration,
}

impl Workers {
    pub fn jobs(&self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        self.jobs.map_or_else(cores, usize::from)
    }
}

/// Reads `90s`, `1h 30m` and the like. A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 3600);
    let time = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    time.filter(|time| !time.is_zero() && *time <= LONGEST)
        .ok_or("give a time above zero and up to ten years, such as 500ms, 60s or 8h")
}

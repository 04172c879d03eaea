//! Finds devices, with each driver in a process of its own: a broken one costs only itself.

use std::path::{Path, PathBuf};

use crate::engine::Stop;
use crate::process::{Process, START_TIMEOUT, Silence, with_last_line};
use crate::protocol::{Reply, Request, encode};
use crate::{Backend, Device, Error, Launcher, Outcome, icd};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Discovery {
    /// ICD files. Empty: those in `VK_DRIVER_FILES`, else all installed and Chromium's SwiftShader.
    pub drivers: Vec<PathBuf>,
    /// Empty: Vulkan and wgpu.
    pub backends: Vec<Backend>,
}

/// What one process found, and why it found no more.
#[derive(Default)]
struct Found {
    devices: Vec<Device>,
    trouble: Option<String>,
}

/// At least one device, in order of back end, with GPUs before software drivers.
pub fn discover(launcher: &Launcher, discovery: &Discovery) -> Result<Vec<Device>, Error> {
    let wanted = |backend| match discovery.backends.as_slice() {
        [] => backend != Backend::Browser,
        backends => backends.contains(&backend),
    };
    let mut searches: Vec<(Option<PathBuf>, &[Backend])> = Vec::new();
    let mut by_choice = false;
    if wanted(Backend::Vulkan) || wanted(Backend::Wgpu) {
        let chosen = icd::chosen(&discovery.drivers)?;
        by_choice = chosen.is_some();
        // wgpu devices take their identity from Vulkan's, so that comes first either way.
        let backends: &[_] = if wanted(Backend::Wgpu) {
            &[Backend::Vulkan, Backend::Wgpu]
        } else {
            &[Backend::Vulkan]
        };
        searches.extend(
            chosen
                .unwrap_or_else(icd::installed)
                .into_iter()
                .map(|icd| (Some(icd), backends)),
        );
    }
    if wanted(Backend::Wgpu) && !by_choice && cfg!(any(windows, target_vendor = "apple")) {
        searches.push((None, &[Backend::Wgpu]));
    }
    if wanted(Backend::Browser) {
        searches.push((None, &[Backend::Browser]));
    }
    let results: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = searches
            .iter()
            .map(|(icd, backends)| scope.spawn(move || probe(launcher, icd.as_deref(), backends)))
            .collect();
        threads
            .into_iter()
            .map(|thread| thread.join().expect("probing does not panic"))
            .collect()
    });

    let mut devices: Vec<Device> = Vec::new();
    let mut troubles = Vec::new();
    for ((icd, backends), found) in searches.iter().zip(results) {
        let found = found?;
        match (icd, found.trouble) {
            (None, Some(why)) if *backends == [Backend::Browser] => {
                return Err(Error::Browser(why));
            }
            (Some(icd), Some(why)) => troubles.push(format!("{icd:?} ({why})")),
            (Some(icd), None) => troubles.push(format!("{icd:?}")),
            (None, _) => {}
        }
        for device in found
            .devices
            .into_iter()
            .filter(|device| wanted(device.backend))
        {
            if !devices
                .iter()
                .any(|known| known.backend == device.backend && known.is_twin_of(&device))
            {
                devices.push(device);
            }
        }
    }
    if devices.is_empty() {
        return Err(if by_choice {
            Error::NoDevice(troubles.join(", "))
        } else {
            Error::NoDriver
        });
    }
    devices.sort_by_key(|device| (device.backend, device.software));
    Ok(devices)
}

/// A worker that is killed from outside says nothing of the driver, whose devices must not go missing.
fn probe(launcher: &Launcher, icd: Option<&Path>, backends: &[Backend]) -> Result<Found, Error> {
    crate::worker::despite_kills(|| probe_once(launcher, icd, backends))
}

fn probe_once(
    launcher: &Launcher,
    icd: Option<&Path>,
    backends: &[Backend],
) -> Result<Found, Error> {
    let mut process = Process::spawn(launcher, icd, &[])?;
    let mut found = Found::default();
    for &backend in backends {
        let request = Request::Probe {
            backend,
            icd: icd.map(Path::to_owned),
        };
        found.trouble = match process.ask(encode(&request), START_TIMEOUT) {
            Ok(Reply::Devices(devices)) if devices.is_empty() => break,
            Ok(Reply::Devices(devices)) => {
                found.devices.extend(devices);
                continue;
            }
            Ok(Reply::NoLoader(why)) => return Err(Error::NoLoader(why)),
            Ok(Reply::Stopped {
                stop: Stop::Failed(why) | Stop::Outcome(Outcome::Crash(why)),
                ..
            }) => Some(with_last_line(why, &process.take_printed())),
            Ok(_) => None,
            Err(Silence::Died(status)) if crate::unix::was_killed(status) => {
                return Err(Error::Killed(status.to_string()));
            }
            Err(Silence::Died(status)) if !process.has_greeted() => {
                return Err(process.no_worker(launcher, status));
            }
            Err(Silence::Died(status)) => Some(with_last_line(status, &process.take_printed())),
            Err(Silence::TimedOut) => Some(format!("no answer in {START_TIMEOUT:?}")),
        };
        break;
    }
    Ok(found)
}

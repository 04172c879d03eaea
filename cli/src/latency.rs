//! `shaderfarm latency`: the time of one load, by stride and size, beside other driver versions'.

use std::path::PathBuf;

use agent::lab::Lab;
use anyhow::{Context, Result, ensure};
use generator::litmus::Probe;
use proto::{Calibration, Device, Latency, Nothing};
use serde_json::{Value, json};

use crate::connect::{Hosting, Place};
use crate::lend::Machine;
use crate::output::{self, Format};
use crate::{Exit, litmus, words};

const WORDS_PER_KIB: u32 = 256;
const MAX_PROBES: usize = 256;

#[derive(clap::Args)]
pub struct Args {
    /// Steps between loads, in 32-bit words; a prime visits every word
    #[arg(long = "stride", value_name = "WORDS", value_delimiter = ',')]
    #[arg(default_value = "1,7,131,16381", value_parser = clap::value_parser!(u32).range(1..))]
    strides: Vec<u32>,
    /// Buffer sizes, each a power of two
    #[arg(long = "size", value_name = "KIB", value_delimiter = ',')]
    #[arg(default_value = "16,512,8192,65536", value_parser = size)]
    sizes: Vec<u32>,
    /// Write the probes as an Amber script instead; needs no device
    #[arg(long, value_name = "FILE")]
    export: Option<PathBuf>,
    #[command(flatten)]
    machine: Machine,
    #[command(flatten)]
    place: Place,
}

fn size(text: &str) -> Result<u32, String> {
    let most = Probe::MAX_WORDS / WORDS_PER_KIB;
    let kib = text.parse().ok();
    kib.filter(|&kib: &u32| kib.is_power_of_two() && kib <= most)
        .ok_or_else(|| format!("give a power of two up to {most}"))
}

/// One device's figures, and those of the same device under other versions of its driver.
struct Timing {
    device: Device,
    latencies: Vec<Latency>,
    others: Vec<(Device, Vec<Latency>)>,
}

pub fn run(args: Args, format: Format) -> Result<Exit> {
    ensure!(
        args.sizes.len() * args.strides.len() <= MAX_PROBES,
        "that makes more than {MAX_PROBES} probes; give fewer sizes or strides"
    );
    let mut probes = Vec::new();
    for words in args.sizes.iter().map(|kib| kib * WORDS_PER_KIB) {
        probes.extend(args.strides.iter().map(|&stride| Probe { words, stride }));
    }
    probes.sort();
    probes.dedup();
    if let Some(path) = &args.export {
        std::fs::write(path, agent::lab::litmus::latency_script(&probes)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
        match format {
            Format::Json => output::json(&json!({ "files": [path.display().to_string()] }))?,
            Format::Text => say!("Wrote {}", path.display()),
        }
        return Ok(Exit::Done);
    }

    let config = args.machine.config()?;
    let timings = args.place.with(Hosting::Shared, async |connection| {
        let mut timings = Vec::new();
        for mut lab in litmus::labs(&config) {
            let (device, latencies) = (agent::describe(lab.device()), time(&mut lab, &probes)?);
            if latencies.is_empty() {
                continue;
            }
            let calibration = Calibration {
                device: Some(device.clone()),
                tuning: String::new(),
                latencies: latencies.clone(),
                ..Default::default()
            };
            call!(connection, calibrate, calibration)?;
            let all = call!(connection, list_calibrations, Nothing {})?.calibrations;
            let others = (all
                .into_iter()
                .filter_map(|it| Some((it.device?, it.latencies))))
            .filter(|(other, figures)| is_other_version(other, &device) && !figures.is_empty());
            timings.push(Timing {
                others: others.collect(),
                device,
                latencies,
            });
        }
        Ok(timings)
    })?;
    ensure!(!timings.is_empty(), "no device could be timed");
    match format {
        Format::Json => output::json(&timings.iter().map(Timing::json).collect::<Vec<_>>())?,
        Format::Text => timings.iter().for_each(Timing::print),
    }
    Ok(Exit::Done)
}

fn time(lab: &mut Lab, probes: &[Probe]) -> Result<Vec<Latency>> {
    let mut latencies = Vec::new();
    for &probe @ Probe { words, stride } in probes {
        let kib = words / WORDS_PER_KIB;
        output::status(Some(&format!("stride {stride}, {kib} KiB")));
        match lab.latency(probe)? {
            Ok(nanoseconds) => latencies.push(Latency {
                words,
                stride,
                nanoseconds,
            }),
            Err(why) => {
                note!("warning: {} stops at {kib} KiB: {why}", lab.device());
                break;
            }
        }
    }
    output::status(None);
    Ok(latencies)
}

fn is_other_version(other: &Device, own: &Device) -> bool {
    // A software device's name has the version of its compiler in it.
    let hardware = |it: &Device| (!it.software).then(|| it.name.clone());
    let rest = |it: &Device| {
        (
            hardware(it),
            it.driver.clone(),
            it.settings.clone(),
            it.backend,
        )
    };
    rest(other) == rest(own) && other.release() != own.release()
}

impl Timing {
    fn json(&self) -> Value {
        let entry = |device: &Device, latencies: &[Latency]| {
            let probe = |it: &Latency| {
                let bytes = u64::from(it.words) * 4;
                json!({ "bytes": bytes, "stride": it.stride, "nanoseconds": it.nanoseconds })
            };
            let probes: Vec<_> = latencies.iter().map(probe).collect();
            json!({ "device": words::device_json(device), "probes": probes })
        };
        let mut value = entry(&self.device, &self.latencies);
        value["other_versions"] = self.others.iter().map(|it| entry(&it.0, &it.1)).collect();
        value
    }

    fn print(&self) {
        say!("{}: nanoseconds for each load", self.device);
        let version = |other: &Device| match other.driver_version == self.device.driver_version {
            true => other.release(),
            false => other.driver_version.clone(),
        };
        let versions: Vec<_> = self.others.iter().map(|it| version(&it.0)).collect();
        let mut header = vec!["SIZE", "STRIDE", "NOW"];
        header.extend(versions.iter().map(String::as_str));
        let row = |now: &Latency| {
            let size = format!("{} KiB", now.words / WORDS_PER_KIB);
            let mut cells = vec![size, now.stride.to_string()];
            let others = self.others.iter().map(|it| &it.1);
            for figures in std::iter::once(&self.latencies).chain(others) {
                let same =
                    (figures.iter()).find(|it| (it.words, it.stride) == (now.words, now.stride));
                cells.push(same.map_or("-".into(), |it| format!("{:.1}", it.nanoseconds)));
            }
            cells
        };
        output::table(&header, self.latencies.iter().map(row));
        say!();
    }
}

//! `shaderfarm sensitivity`: how soon generated programs catch faults planted on purpose.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use agent::lab::sensitivity::{Detection, Series};
use agent::lab::{Lab, Shared};
use anyhow::{Context, Result, ensure};
use faults::Fault;
use gpu::{Backend, Launcher};
use rayon::prelude::*;
use serde_json::json;

use crate::Exit;
use crate::generate::Programs;
use crate::options::{Selection, Workers};
use crate::output::{self, Format};

#[derive(clap::Args)]
pub struct Args {
    /// Only these faults, such as iadd-to-isub@loop [default: the catalogue]
    #[arg(value_name = "FAULT")]
    faults: Vec<Fault>,
    /// Draw this many faults, evenly spaced, from every rewrite in every context
    #[arg(long, value_name = "N", conflicts_with = "faults", value_parser = clap::value_parser!(u32).range(1..))]
    sample: Option<u32>,
    /// The first seed
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// A fault counts as missed after this many cases
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    cases: u32,
    #[command(flatten)]
    programs: Programs,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    workers: Workers,
}

pub fn run(mut args: Args, format: Format) -> Result<Exit> {
    let only_vulkan = args
        .selection
        .backends
        .iter()
        .all(|&backend| backend == Backend::Vulkan);
    ensure!(
        only_vulkan,
        "faults are planted in SPIR-V, so only --backend vulkan can be measured"
    );
    args.selection.backends = vec![Backend::Vulkan];
    let launcher = Launcher::current_exe()?;
    let device = args
        .selection
        .select(&launcher)?
        .into_iter()
        .next()
        .context("no device")?
        .device;
    let faults = match args.sample {
        Some(count) => {
            let all = faults::full_catalogue();
            let count = all.len().min(count as usize);
            (0..count)
                .map(|index| all[index * all.len() / count])
                .collect()
        }
        None if args.faults.is_empty() => faults::catalogue(),
        None => args.faults,
    };

    let series = Series::new(args.programs.generated()?, args.seed, args.cases);
    let (shared, next, started) = (
        Arc::new(Shared::default()),
        AtomicUsize::new(0),
        Instant::now(),
    );
    let work = |_: rayon::BroadcastContext| {
        let mut lab = Lab::new(
            launcher.clone(),
            device.clone(),
            args.workers.timeout,
            Arc::clone(&shared),
        );
        let mut found = Vec::new();
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(fault) = faults.get(index) else {
                return Ok(found);
            };
            output::status(Some(&format!(
                "fault {} of {}: {fault}",
                index + 1,
                faults.len()
            )));
            found.push((index, series.detect(&mut lab, fault)?));
        }
    };
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(args.workers.jobs())
        .build()?;
    let mut found: Vec<_> = pool
        .broadcast(work)
        .into_par_iter()
        .collect::<Result<Vec<_>>>()?
        .concat();
    output::status(None);
    found.sort_by_key(|(index, _)| *index);
    let results: Vec<_> = faults
        .iter()
        .zip(found)
        .map(|(fault, (_, (detection, seconds)))| (fault, detection, seconds))
        .collect();
    report(
        &device,
        &results,
        args.cases,
        started.elapsed().as_secs_f64(),
        format,
    )?;
    Ok(Exit::Done)
}

fn report(
    device: &gpu::Device,
    results: &[(&Fault, Detection, f64)],
    limit: u32,
    seconds: f64,
    format: Format,
) -> Result<()> {
    // A missed fault counts as taking for ever, so that missing more cannot lower the median.
    let mut cases: Vec<u32> = results
        .iter()
        .filter_map(|(_, detection, _)| match detection {
            Detection::Caught { cases, .. } => Some(*cases),
            Detection::Missed => Some(u32::MAX),
            Detection::Unobservable(_) => None,
        })
        .collect();
    cases.sort_unstable();
    let (observable, caught) = (
        cases.len(),
        cases.iter().filter(|&&cases| cases <= limit).count(),
    );
    let percentile = |share: usize| {
        cases
            .get(observable * share / 100)
            .copied()
            .filter(|&cases| cases <= limit)
    };

    if format == Format::Json {
        let entry = |(fault, detection, seconds): &(&Fault, Detection, f64)| match detection {
            Detection::Caught { seed, cases } => {
                json!({ "fault": fault.to_string(), "verdict": "caught", "cases": cases, "seed": seed, "seconds": seconds })
            }
            Detection::Missed => {
                json!({ "fault": fault.to_string(), "verdict": "missed", "seconds": seconds })
            }
            Detection::Unobservable(reason) => {
                json!({ "fault": fault.to_string(), "verdict": "unobservable", "reason": reason })
            }
        };
        return output::json(&json!({
            "device": device.to_string(),
            "observable": observable,
            "caught": caught,
            "median_cases": percentile(50),
            "p90_cases": percentile(90),
            "seconds": seconds,
            "faults": results.iter().map(entry).collect::<Vec<_>>(),
        }));
    }
    let row = |(fault, detection, _): &(&Fault, Detection, f64)| {
        let outcome = match detection {
            Detection::Caught { seed, cases } => format!("caught by case {cases} (seed {seed})"),
            Detection::Missed => format!("missed in {limit} cases"),
            Detection::Unobservable(reason) => format!("unobservable: {reason}"),
        };
        vec![fault.to_string(), outcome]
    };
    output::table(&["FAULT", "OUTCOME"], results.iter().map(row));
    let shown =
        |cases: Option<u32>| cases.map_or(format!("over {limit}"), |cases| cases.to_string());
    say!();
    say!("{device}");
    say!(
        "Caught {caught} of {observable} observable faults within {limit} cases each, in {seconds:.0} s."
    );
    say!(
        "Cases to catch one: median {}, nine in ten {}.",
        shown(percentile(50)),
        shown(percentile(90))
    );
    Ok(())
}

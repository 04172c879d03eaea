//! `shaderfarm benchmark`: a campaign beside the floor, which is bare replay of the same jobs.

use std::process::{Command, Stdio};
use std::time::Duration;

use agent::lab::floor;
use anyhow::{Context, Result, ensure};
use generator::{Family, Settings};
use gpu::{Device, Launcher};
use serde_json::{Value, json};

use crate::Exit;
use crate::generate::Programs;
use crate::options::{Selection, Workers};
use crate::output::{self, Format};

#[derive(clap::Args)]
pub struct Args {
    /// The first seed
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Programs to replay on each device; their jobs are all held in memory, about 0.2 MB each
    #[arg(long, value_name = "N", default_value_t = 300, value_parser = clap::value_parser!(u32).range(1..=20_000))]
    cases: u32,
    #[command(flatten)]
    programs: Programs,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    workers: Workers,
}

pub fn run(args: Args, format: Format) -> Result<Exit> {
    let mut settings = args.programs.clone().generated()?;
    if settings.families.is_empty() {
        settings.families.extend(
            Family::ALL
                .into_iter()
                .filter(|&family| family != Family::Litmus),
        );
    }
    let launcher = Launcher::current_exe()?;
    let (cases, workers) = (args.cases as usize, args.workers.jobs());
    let mut rows = Vec::new();
    for selected in args
        .selection
        .select(&launcher)?
        .into_iter()
        .filter(|selected| !selected.bystander)
    {
        let device = selected.device;
        output::status(Some(&format!("replaying on {device}")));
        let jobs = floor::jobs(
            &device,
            &settings,
            args.seed,
            floor::jobs_needed(cases, workers),
        );
        let time = floor::replay(
            &launcher,
            &device,
            &jobs,
            cases,
            workers,
            args.workers.timeout,
        )?;
        drop(jobs);
        output::status(Some(&format!("running a campaign on {device}")));
        let finished = campaign(&args, &settings, &device, selected.index, time)?;
        let rate = |cases: usize| cases as f64 / time.as_secs_f64();
        rows.push((device, rate(cases), rate(finished)));
    }
    output::status(None);
    if format == Format::Json {
        let entry = |(device, floor, campaign): &(Device, f64, f64)| json!({ "device": device.to_string(), "workers": workers, "floor": floor, "campaign": campaign });
        output::json(&rows.iter().map(entry).collect::<Vec<_>>())?;
    } else {
        let row = |(device, floor, campaign): &(Device, f64, f64)| {
            vec![
                device.to_string(),
                format!("{floor:.1}"),
                format!("{campaign:.1}"),
                format!("{:.0}%", 100.0 * campaign / floor),
            ]
        };
        output::table(
            &["DEVICE", "FLOOR", "CAMPAIGN", "SHARE"],
            rows.iter().map(row),
        );
        say!("In programs a second, with {workers} workers.");
    }
    Ok(Exit::Done)
}

/// How many programs `shaderfarm run` finishes in that time, from the same seed, in a store of its own.
fn campaign(
    args: &Args,
    settings: &Settings,
    device: &Device,
    index: usize,
    time: Duration,
) -> Result<usize> {
    let store = tempfile::tempdir().context("cannot make a temporary store")?;
    let mut command = Command::new(std::env::current_exe()?);
    command
        .args(["run", "--json", "--no-reduce", "--store"])
        .arg(store.path());
    command.args(args.selection.discovery_arguments());
    let numbers = [
        ("device", index as u64),
        ("seed", args.seed),
        ("jobs", args.workers.jobs() as u64),
    ];
    command.args(numbers.map(|(name, number)| format!("--{name}={number}")));
    let times = [("duration", time), ("timeout", args.workers.timeout)];
    command.args(times.map(|(name, time)| format!("--{name}={}", time.as_secs_f64())));
    command.args(
        settings
            .families
            .iter()
            .map(|family| format!("--family={family}")),
    );
    command.args(
        settings
            .statements
            .map(|count| format!("--statements={count}")),
    );
    command.args(settings.portable.then_some("--portable"));
    let output = command.stdin(Stdio::null()).output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "the campaign on {device} failed: {}",
        complaint.lines().last().unwrap_or_default()
    );
    let cases = serde_json::from_slice::<Value>(&output.stdout)?["cases"]
        .as_u64()
        .context("the campaign gave no count")?;
    // Each worker was in the middle of one when the time was up.
    Ok((cases as usize).saturating_sub(args.workers.jobs()))
}

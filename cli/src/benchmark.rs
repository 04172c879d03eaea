//! `shaderfarm benchmark`: a campaign beside the floor, which is bare replay of the same jobs.

use std::process::{Command, Stdio};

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
    /// Programs per device; their jobs are all held in memory, about 0.2 MB each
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
    let (launcher, cases) = (Launcher::current_exe()?, f64::from(args.cases));
    let mut rows = Vec::new();
    for selected in args
        .selection
        .select(&launcher)?
        .into_iter()
        .filter(|selected| !selected.bystander)
    {
        let device = selected.device;
        output::status(Some(&format!("replaying on {device}")));
        let jobs = floor::jobs(&device, &settings, args.seed, args.cases as usize);
        let replay = floor::replay(
            &launcher,
            &device,
            &jobs,
            args.workers.jobs(),
            args.workers.timeout,
        )?;
        drop(jobs);
        output::status(Some(&format!("running a campaign on {device}")));
        let seconds = campaign(&args, &settings, &device, selected.index)?;
        rows.push((device, cases / replay.as_secs_f64(), cases / seconds));
    }
    output::status(None);
    if format == Format::Json {
        let entry = |(device, floor, campaign): &(Device, f64, f64)| json!({ "device": device.to_string(), "workers": args.workers.jobs(), "floor": floor, "campaign": campaign });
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
        say!(
            "In programs a second, with {} workers.",
            args.workers.jobs()
        );
    }
    Ok(Exit::Done)
}

/// The seconds that `shaderfarm run` takes to search the same seeds on one device, in a store of its own.
fn campaign(args: &Args, settings: &Settings, device: &Device, index: usize) -> Result<f64> {
    let store = tempfile::tempdir().context("cannot make a temporary store")?;
    let mut command = Command::new(std::env::current_exe()?);
    command
        .args(["run", "--json", "--no-reduce", "--store"])
        .arg(store.path());
    command.args(args.selection.discovery_arguments());
    let numbers = [
        ("device", index as u64),
        ("seed", args.seed),
        ("cases", args.cases.into()),
        ("jobs", args.workers.jobs() as u64),
    ];
    command.args(numbers.map(|(name, number)| format!("--{name}={number}")));
    command.arg(format!("--timeout={}", args.workers.timeout.as_secs_f64()));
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
    serde_json::from_slice::<Value>(&output.stdout)?["seconds"]
        .as_f64()
        .context("the campaign gave no time")
}

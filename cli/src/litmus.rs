//! `shaderfarm litmus`: memory-model tests under tuned stress.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use agent::Config;
use agent::lab::Lab;
use agent::lab::litmus::Sample;
use anyhow::{Result, ensure};
use generator::litmus::{self, Case, Test, Variant};
use proto::{Calibration, Duty, Nothing, StrayHit};

use crate::connect::{Connection, Hosting, Place};
use crate::findings::{self, list};
use crate::lend::{self, Machine};
use crate::litmus_report::{self, Row};
use crate::output::{self, Format};
use crate::{Exit, options, run, words};

const TIME_PER_VARIANT: Duration = Duration::from_millis(200);
const TUNING_TIME: Duration = Duration::from_secs(25);

#[derive(clap::Args)]
pub struct Args {
    /// Only these tests, such as message-passing [default: all]
    #[arg(value_name = "TEST", value_parser = test)]
    tests: Vec<Test>,
    /// Only variants with these words, such as across,fenced
    #[arg(long = "variant", value_name = "WORD", value_delimiter = ',')]
    #[arg(value_parser = clap::builder::PossibleValuesParser::new(Variant::AXES.concat()))]
    words: Vec<String>,
    /// Time for testing on each device, shared among the variants [default: 200ms for each]
    #[arg(long, value_name = "TIME", value_parser = options::duration)]
    duration: Option<Duration>,
    /// Tune again, for 25s or as long as given. A GPU that the store has no tuning for is tuned anyway
    #[arg(long, value_name = "TIME", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "25s", value_parser = options::duration)]
    tune: Option<Duration>,
    /// Neither tune nor use the stored tuning
    #[arg(long, conflicts_with = "tune")]
    untuned: bool,
    /// Print each outcome's count, not only each class's
    #[arg(long)]
    outcomes: bool,
    /// Only find; a later run reduces
    #[arg(long)]
    no_reduce: bool,
    #[command(flatten)]
    machine: Machine,
    #[command(flatten)]
    place: Place,
}

fn test(name: &str) -> Result<Test, String> {
    let tests = litmus::tests();
    let found = tests.iter().find(|it| it.name().eq_ignore_ascii_case(name));
    found.cloned().ok_or_else(|| {
        let names: Vec<_> = tests.iter().map(Test::name).collect();
        format!("the tests are {}", names.join(", "))
    })
}

/// A lab for each device that is there to be tested.
pub fn labs(config: &Config) -> impl Iterator<Item = Lab> {
    let tested = config.devices.iter().filter(|it| it.1 == Duty::Search);
    tested.map(|(device, _)| {
        let launcher = config.launcher.clone();
        Lab::new(launcher, device.clone(), config.timeout, Arc::default())
    })
}

impl Args {
    /// Words of one axis are alternatives.
    fn chosen(&self) -> Vec<(Test, Variant)> {
        let named = |word: &&str| self.words.iter().any(|given| given == word);
        let wanted = |variant: &Variant| {
            let mut axes = Variant::AXES.iter().zip(variant.words());
            axes.all(|(axis, word)| named(&word) || !axis.iter().any(named))
        };
        let mut tests = litmus::tests();
        tests.retain(|test| self.tests.is_empty() || self.tests.contains(test));
        let of_test = |test: Test| {
            let variants = test.variants().into_iter().filter(wanted);
            variants.map(move |variant| (test.clone(), variant))
        };
        tests.into_iter().flat_map(of_test).collect()
    }
}

pub fn run(args: Args, format: Format) -> Result<Exit> {
    let chosen = args.chosen();
    ensure!(
        !chosen.is_empty(),
        "none of these tests has such a variant: barrier tests are relaxed and keep to one workgroup, \
         and atomicity has no room for a fence"
    );
    let config = args.machine.config()?;
    let cases = |lab: &Lab| -> Vec<_> {
        let case = |(test, variant): &(Test, Variant)| lab.litmus_case(test, *variant);
        chosen.iter().filter_map(case).collect()
    };
    let (able, unable): (Vec<_>, Vec<_>) = labs(&config).partition(|lab| !cases(lab).is_empty());
    let why = "orders and fences need Vulkan with vulkanMemoryModel";
    ensure!(!able.is_empty(), "no device has such a variant: {why}");
    for lab in unable {
        note!("Skipping {}: {why}", lab.device());
    }

    let mut rows = Vec::new();
    let found = args.place.with(Hosting::Shared, async |connection| {
        for mut lab in able {
            prepare(&mut lab, &args, connection).await?;
            let cases = cases(&lab);
            test_device(lab, cases, &args, connection, format, &mut rows).await?;
        }
        let Some(since) = rows.iter().find_map(|row| row.hit_at) else {
            return Ok(Vec::new());
        };
        if !args.no_reduce {
            lend::lend(connection, config.clone(), async |agent| {
                run::Watch::new(connection, agent).finish(true, None).await
            })
            .await?;
        }
        run::changed(connection, since).await
    })?;

    if format == Format::Json {
        output::json(&rows.iter().map(Row::json).collect::<Vec<_>>())?;
        for finding in &found {
            note!("Finding {}: {}", finding.id, finding.title);
        }
    } else {
        litmus_report::summarise(&rows);
        if !found.is_empty() {
            say!();
            list::table(&found);
            findings::next_steps(&found, &args.place);
        }
    }
    Ok(Exit::Done)
}

/// Gives the lab its kind's tuning, from the store or from a search.
async fn prepare(lab: &mut Lab, args: &Args, connection: &Connection) -> Result<()> {
    if args.untuned {
        return Ok(());
    }
    let (device, name) = (agent::describe(lab.device()), lab.device().to_string());
    let all = call!(connection, list_calibrations, Nothing {})?.calibrations;
    let is_own = |it: &&Calibration| it.device.as_ref().is_some_and(|it| it.is_kind_of(&device));
    let stored = (all.iter().find(is_own)).and_then(|it| serde_json::from_str(&it.tuning).ok());
    lab.set_tuning(stored);
    let is_due = stored.is_none() && !device.software;
    let Some(budget) = args.tune.or(is_due.then_some(TUNING_TIME)) else {
        return Ok(());
    };
    note!("Tuning {name} for {}", humantime::format_duration(budget));
    let tuned = lab.tune(budget, &mut |tried, best| {
        output::status(Some(&format!(
            "{tried} tried, at best {best} weak outcomes a second"
        )));
    })?;
    note!(
        "Tuned in {:.1} s, from {}. Weak outcomes of message passing a second: {} across workgroups, {} within one",
        tuned.seconds,
        words::count(tuned.candidates, "candidate"),
        litmus_report::grouped(tuned.across as u64),
        litmus_report::grouped(tuned.within as u64)
    );
    let calibration = Calibration {
        device: Some(device),
        tuning: serde_json::to_string(&tuned.profile)?,
        ..Default::default()
    };
    call!(connection, calibrate, calibration).map(drop)
}

/// Runs the cases, stores their hits, and prints each test when it is done.
async fn test_device(
    mut lab: Lab,
    cases: Vec<Case>,
    args: &Args,
    connection: &Connection,
    format: Format,
    rows: &mut Vec<Row>,
) -> Result<()> {
    let time = (args.duration).map_or(TIME_PER_VARIANT, |all| all / cases.len() as u32);
    let (device, name) = (agent::describe(lab.device()), lab.device().to_string());
    if format == Format::Text {
        if !rows.is_empty() {
            say!();
        }
        say!("{name}");
    }
    // By case, how often the test's outcome showed each second.
    let mut rates = HashMap::new();
    let mut told = HashSet::new();
    for group in cases.chunk_by(|a, b| a.test == b.test) {
        let first = rows.len();
        for case in group {
            output::status(Some(&format!("{} ({})", case.test.name(), case.variant)));
            let sample = lab.confirmed_sample(case, time)?;
            rates.insert(case.encode(), target_rate(case, &sample));
            let mut hit_at = None;
            // One fault shows in many variants, and each hit costs a reduction.
            let hit = sample.hit(case);
            if let Some(hit) = hit.clone().filter(|it| told.insert(it.signature.clone())) {
                let stray = StrayHit {
                    device: Some(device.clone()),
                    hit: Some(agent::wire_hit(hit)),
                };
                hit_at = Some(call!(connection, submit_hit, stray)?.at);
            }
            let mut control = None;
            if let Some(twin) = case.control() {
                control = match rates.get(&twin.encode()) {
                    Some(&known) => known,
                    None => target_rate(&twin, &lab.sample(&twin, time.min(TIME_PER_VARIANT))?),
                };
                rates.insert(twin.encode(), control);
            }
            rows.push(Row {
                device: device.clone(),
                case: case.clone(),
                sample,
                hit,
                hit_at,
                control,
            });
        }
        output::status(None);
        let counted = rows[first..].iter().filter_map(|row| match &row.sample {
            Sample::Counted(seen) => Some(agent::wire_histogram(&row.case, seen)),
            _ => None,
        });
        let results = Calibration {
            device: Some(device.clone()),
            histograms: counted.collect(),
            ..Default::default()
        };
        call!(connection, calibrate, results)?;
        if format == Format::Text {
            litmus_report::print(&rows[first..], args.outcomes);
        }
    }
    Ok(())
}

fn target_rate(case: &Case, sample: &Sample) -> Option<f64> {
    match sample {
        Sample::Counted(seen) => Some(seen.count(case.test.target()) as f64 / seen.seconds),
        _ => None,
    }
}

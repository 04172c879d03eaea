//! Plants faults beneath the first Vulkan driver, one at a time, and measures how each is reduced.
//!
//! `cargo bench -p shaderfarm-agent --bench reduction -- [COUNT [FOLDER]]`. With a folder, each
//! fault's unreduced script and its export are left there.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use generator::Settings;
use gpu::{Backend, Discovery, Launcher};
use shaderfarm_agent::lab::{self, Check, FailureKind, Lab, Reduction, Verdict};

const WORKERS: usize = 2;
const MOST_SEEDS: u64 = 150;

type Failure = Box<dyn std::error::Error>;

fn labs(launcher: &Launcher, count: usize) -> Result<Vec<Lab>, Failure> {
    let device = gpu::discover(
        launcher,
        &Discovery {
            drivers: Vec::new(),
            backends: vec![Backend::Vulkan],
        },
    )?
    .remove(0);
    let lab = |_| {
        Lab::new(
            launcher.clone(),
            device.clone(),
            Duration::from_secs(5),
            Arc::default(),
        )
    };
    Ok((0..count).map(lab).collect())
}

fn passes(lab: &mut Lab, case: &[u8]) -> Result<bool, Failure> {
    Ok(matches!(
        lab.check(case, 1)?,
        Check::Ran { failures: 0, .. }
    ))
}

fn main() -> Result<(), Failure> {
    let arguments: Vec<_> = std::env::args()
        .skip(1)
        .filter(|argument| argument != "--bench")
        .collect();
    if arguments
        .first()
        .is_some_and(|argument| argument == "worker")
    {
        gpu::serve_worker()
    }
    let count: usize = arguments.first().map_or(Ok(60), |count| count.parse())?;
    let (plain, catalogue, settings) = (
        Launcher::current_exe()?,
        faults::catalogue(),
        Settings::default(),
    );
    let mut sound = labs(&plain, 1)?.remove(0);
    let mut figures = Vec::new();
    println!("{}", sound.device());
    for fault in (0..count).map(|index| &catalogue[index * catalogue.len() / count]) {
        let folder = tempfile::tempdir()?;
        let environment = faults::layer_environment(folder.path(), &[&fault.to_string()])?;
        let mut faulty = labs(
            &environment
                .into_iter()
                .fold(plain.clone(), |launcher, (name, value)| {
                    launcher.with_env(name, value)
                }),
            WORKERS,
        )?;
        let has_site = |seed: &u64| {
            let module = ir::spirv::emit(&generator::generate(&settings, *seed).program).words;
            faults::plant(std::slice::from_ref(fault), &module).is_some()
        };
        let mut found = None;
        for seed in (0..MOST_SEEDS).filter(has_site) {
            if let Verdict::Hit(hit) = faulty[0].try_seed(&settings, seed)?.verdict
                && hit.kind == FailureKind::WrongResult
                && passes(&mut sound, &hit.case)?
            {
                found = Some(hit);
                break;
            }
        }
        let Some(hit) = found else { continue };
        let Reduction::Reduced(reduced) = lab::reduce(
            &mut faulty.iter_mut().collect::<Vec<_>>(),
            &hit,
            &mut |_| true,
        )?
        else {
            return Err(format!("the failure of {fault} was lost").into());
        };
        let honest = !passes(&mut faulty[0], &reduced.case)? && passes(&mut sound, &reduced.case)?;
        let verdict = if honest {
            ""
        } else {
            "  NOT THE PLANTED FAULT"
        };
        println!(
            "{fault}: {} statements, {} instructions, {:.1} s: {}{verdict}",
            reduced.statements, reduced.instructions, reduced.seconds, reduced.title
        );
        figures.push([
            reduced.statements.into(),
            reduced.instructions.into(),
            reduced.seconds,
        ]);
        if let Some(out) = arguments
            .get(1)
            .map(|out| Path::new(out).join(fault.to_string()))
        {
            std::fs::create_dir_all(&out)?;
            std::fs::write(
                out.join("unreduced.amber"),
                lab::amber_script(&ir::Case::decode(&hit.case)?, fault.to_string())?,
            )?;
            reduced
                .files
                .iter()
                .try_for_each(|(name, contents)| std::fs::write(out.join(name), contents))?;
        }
    }
    println!("{} faults", figures.len());
    for (column, name) in ["statements", "instructions", "seconds"]
        .into_iter()
        .enumerate()
    {
        let mut values: Vec<f64> = figures.iter().map(|row| row[column]).collect();
        values.sort_by(f64::total_cmp);
        println!(
            "{name}: median {:.1}, nine in ten {:.1}",
            values[values.len() / 2],
            values[values.len() * 9 / 10]
        );
    }
    Ok(())
}

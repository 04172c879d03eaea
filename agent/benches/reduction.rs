//! Measures how wrong results are reduced, and runs each export on a faulty and a sound driver.
//!
//! `cargo bench -p shaderfarm-agent --bench reduction -- planted|real COUNT [FOLDER]`
//!
//! `planted` puts faults beneath the first Vulkan driver, one at a time. `real` takes that driver's
//! own wrong results, with the last driver as the sound one. With a folder, each failure's
//! unreduced script and its export are left there.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use generator::Settings;
use gpu::{Backend, Device, Discovery, Launcher};
use shaderfarm_agent::lab::{self, Check, FailureKind, Hit, Lab, Reduction, Verdict};

const WORKERS: usize = 2;
const SEEDS_PER_FAULT: u64 = 150;
const TIMEOUT: Duration = Duration::from_secs(5);

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

struct Driver {
    labs: Vec<Lab>,
    runner: amber::Runner,
}

impl Driver {
    fn new(launcher: &Launcher, device: &Device) -> Self {
        let lab = |_| Lab::new(launcher.clone(), device.clone(), TIMEOUT, Arc::default());
        Self {
            labs: (0..WORKERS).map(lab).collect(),
            runner: amber::Runner::new(launcher.clone(), device.clone()),
        }
    }

    /// The first wrong result among the seeds that the sound driver does not share.
    fn find(&mut self, seeds: impl Iterator<Item = u64>, sound: &mut Self) -> Result<Option<Hit>> {
        for seed in seeds {
            if let Verdict::Hit(hit) = self.labs[0].try_seed(&Settings::default(), seed)?.verdict
                && hit.kind == FailureKind::WrongResult
                && let Check::Ran { failures: 0, .. } = sound.labs[0].check(&hit.case, 1)?
            {
                return Ok(Some(hit));
            }
        }
        Ok(None)
    }

    fn verdict(&mut self, script: &Path) -> Result<amber::Verdict> {
        let bundle = amber::load(&[script.into()]).remove(0);
        let bundle = bundle.map_err(|error| format!("{error:?}"))?;
        Ok(self.runner.run(&bundle, TIMEOUT).verdict())
    }
}

struct Tally {
    folder: PathBuf,
    /// Statements, instructions and seconds.
    figures: Vec<[f64; 3]>,
    honest: usize,
}

impl Tally {
    fn reduce(
        &mut self,
        name: &str,
        hit: &Hit,
        faulty: &mut Driver,
        sound: &mut Driver,
    ) -> Result<()> {
        let mut labs: Vec<_> = faulty.labs.iter_mut().collect();
        let Reduction::Reduced(reduced) = lab::reduce(&mut labs, hit, &mut |_| true)? else {
            return Err(format!("the failure of {name} was lost").into());
        };
        let out = self.folder.join(name);
        std::fs::create_dir_all(&out)?;
        let unreduced = lab::amber_script(&ir::Case::decode(&hit.case)?, name.into())?;
        std::fs::write(out.join("unreduced.amber"), unreduced)?;
        for (name, contents) in &reduced.files {
            std::fs::write(out.join(name), contents)?;
        }
        let script = out.join("repro.amber");
        let verdicts = [faulty.verdict(&script)?, sound.verdict(&script)?];
        self.honest += usize::from(verdicts == [amber::Verdict::Fail, amber::Verdict::Pass]);
        let lab::Reduced {
            statements,
            instructions,
            seconds,
            traits,
            ..
        } = *reduced;
        println!(
            "{name}: {statements} statements, {instructions} instructions, {seconds:.2} s, {verdicts:?}: {}",
            traits.join(", ")
        );
        self.figures
            .push([statements.into(), instructions.into(), seconds]);
        Ok(())
    }

    fn print(&self) {
        let (count, honest) = (self.figures.len(), self.honest);
        println!("{honest} of {count} exports fail on the faulty driver and pass on the sound one");
        for (column, name) in ["statements", "instructions", "seconds"].iter().enumerate() {
            let mut values: Vec<f64> = self.figures.iter().map(|row| row[column]).collect();
            values.sort_by(f64::total_cmp);
            let (median, most) = (values[count / 2], values[count * 9 / 10]);
            println!("{name}: median {median:.1}, nine in ten {most:.1}");
        }
    }
}

fn planted(plain: &Launcher, device: &Device, count: usize, tally: &mut Tally) -> Result<()> {
    let (catalogue, mut sound) = (faults::catalogue(), Driver::new(plain, device));
    for fault in (0..count).map(|index| &catalogue[index * catalogue.len() / count]) {
        let (name, layer) = (fault.to_string(), tempfile::tempdir()?);
        let mut launcher = plain.clone();
        for (variable, value) in faults::layer_environment(layer.path(), &[&name])? {
            launcher = launcher.with_env(variable, value);
        }
        let mut faulty = Driver::new(&launcher, device);
        let has_site = |seed: &u64| {
            let program = generator::generate(&Settings::default(), *seed).program;
            faults::plant(
                std::slice::from_ref(fault),
                &ir::spirv::emit(&program).words,
            )
            .is_some()
        };
        if let Some(hit) = faulty.find((0..SEEDS_PER_FAULT).filter(has_site), &mut sound)? {
            tally.reduce(&name, &hit, &mut faulty, &mut sound)?;
        }
    }
    Ok(())
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| word != "--bench")
        .collect();
    let word = |index: usize| arguments.get(index).map(String::as_str);
    if word(0) == Some("worker") {
        gpu::serve_worker()
    }
    let (launcher, scratch) = (Launcher::current_exe()?, tempfile::tempdir()?);
    let discovery = Discovery {
        drivers: Vec::new(),
        backends: vec![Backend::Vulkan],
    };
    let devices = gpu::discover(&launcher, &discovery)?;
    let count = word(1).map_or(Ok(70), str::parse)?;
    let mut tally = Tally {
        folder: word(2).map_or(scratch.path(), Path::new).into(),
        figures: Vec::new(),
        honest: 0,
    };
    println!("{}", devices[0]);
    match (word(0), &devices[..]) {
        (None | Some("planted"), _) => planted(&launcher, &devices[0], count, &mut tally)?,
        (Some("real"), [first, .., last]) => {
            let [mut faulty, mut sound] =
                [first, last].map(|device| Driver::new(&launcher, device));
            let mut seeds = 0..;
            for number in 1..=count {
                let hit = faulty
                    .find(&mut seeds, &mut sound)?
                    .ok_or("no seed is left")?;
                tally.reduce(&format!("real-{number}"), &hit, &mut faulty, &mut sound)?;
            }
        }
        _ => return Err("give `planted`, or `real` and two drivers".into()),
    }
    tally.print();
    Ok(())
}

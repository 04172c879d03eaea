//! `shaderfarm amber`.

mod fleet;
mod junit;
mod results;

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use gpu::{Backend, Launcher};

use crate::Exit;
use crate::connect::{Hosting, Place};
use crate::options::{Selection, Workers};
use crate::output::Format;
use results::Results;

#[derive(clap::Args)]
pub struct Args {
    /// AmberScript files, or folders to search for .amber files
    #[arg(required = true, value_name = "FILE")]
    paths: Vec<PathBuf>,
    /// Also write the results as JUnit XML
    #[arg(long, value_name = "FILE.xml")]
    junit: Option<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    workers: Workers,
    #[command(flatten)]
    place: Place,
}

pub fn run(mut args: Args, format: Format) -> Result<Exit> {
    let files = amber::find(&args.paths)?;
    let junit = args.junit.as_ref().map(|path| {
        // `--junit *.amber` must not cost the first script.
        let is_script = path
            .extension()
            .is_some_and(|name| name.eq_ignore_ascii_case("amber"));
        ensure!(
            !is_script,
            "--junit would overwrite {}; name an .xml file",
            path.display()
        );
        File::create(path).with_context(|| format!("cannot write {}", path.display()))
    });
    let junit = junit.transpose()?;
    ensure!(
        args.selection
            .backends
            .iter()
            .all(|&backend| backend == Backend::Vulkan),
        "Amber files run on Vulkan only; leave --backend out"
    );
    let (devices, reports) = match args.place.is_remote() {
        true => run_on_fleet(&args, &files)?,
        false => run_here(&mut args, &files)?,
    };
    let files = files
        .iter()
        .map(|file| file.display().to_string())
        .collect();
    let results = Results {
        files,
        devices,
        reports,
    };
    if let Some(mut file) = junit {
        file.write_all(junit::xml(&results).as_bytes())
            .context("cannot write the JUnit file")?;
    }
    results.print(format)?;
    Ok(results.exit())
}

/// The devices, and the reports by file and device.
type Table = (Vec<String>, Vec<Vec<amber::Report>>);

fn run_on_fleet(args: &Args, files: &[PathBuf]) -> Result<Table> {
    ensure!(
        args.selection.drivers.is_empty(),
        "--driver names a driver on this machine; with --coordinator, give --device"
    );
    args.place.with(Hosting::Never, async |connection| {
        let kinds = fleet::kinds(connection, &args.selection.selectors).await?;
        let ids = kinds.keys().copied().collect();
        let reports =
            fleet::run_all(connection, amber::load(files), ids, args.workers.timeout).await?;
        Ok((kinds.values().map(ToString::to_string).collect(), reports))
    })
}

fn run_here(args: &mut Args, files: &[PathBuf]) -> Result<Table> {
    let Args {
        selection, workers, ..
    } = args;
    selection.backends = vec![Backend::Vulkan];
    let launcher = Launcher::current_exe()?;
    let (selected, scripts) = std::thread::scope(|scope| {
        let loading = scope.spawn(|| amber::load(files));
        (
            selection.select(&launcher),
            loading.join().expect("loading does not panic"),
        )
    });
    let devices: Vec<_> = selected?
        .into_iter()
        .map(|selected| selected.device)
        .collect();
    let reports = amber::run_all(
        &scripts,
        &launcher,
        &devices,
        workers.jobs().try_into()?,
        workers.timeout,
    );
    Ok((devices.iter().map(ToString::to_string).collect(), reports))
}

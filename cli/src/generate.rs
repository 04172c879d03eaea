//! `shaderfarm generate`: writes programs to files, with no device.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use generator::{Family, Settings};
use rayon::prelude::*;

use crate::Exit;
use crate::output::{self, Format};

const MAX_COUNT: u64 = 1_000_000;

#[derive(clap::Args)]
pub struct Args {
    /// The first seed
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// How many programs
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=MAX_COUNT))]
    count: u64,
    #[arg(long, value_enum, default_value = "glsl")]
    format: Language,
    /// The folder to write SEED.spv, .wgsl, .comp or .amber to
    #[arg(long, value_name = "DIR", default_value = ".")]
    out: PathBuf,
    #[command(flatten)]
    programs: Programs,
}

/// Which programs the seeds give.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Programs")]
pub struct Programs {
    /// barrier, atomic, stress, subgroup, scalar or, in a campaign, litmus [default: a mix of all]
    #[arg(long = "family", value_name = "NAME")]
    pub families: Vec<Family>,
    /// About this many statements in each program [default: drawn from the seed]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(Settings::MAX_STATEMENTS)))]
    pub statements: Option<u32>,
    /// Only what WebGPU can run too
    #[arg(long)]
    pub portable: bool,
}

impl Programs {
    /// For a command that has no use for litmus tests.
    pub fn generated(self) -> Result<Settings> {
        ensure!(
            !self.families.contains(&Family::Litmus),
            "litmus tests are no generated programs; `shaderfarm litmus` runs them"
        );
        self.settings()
    }

    pub fn settings(self) -> Result<Settings> {
        let Self {
            families,
            statements,
            portable,
        } = self;
        ensure!(
            !portable || families != [Family::Subgroup],
            "core WGSL has no subgroup operations; choose another family"
        );
        Ok(Settings {
            families,
            statements,
            portable,
        })
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Language {
    Spirv,
    /// Implies --portable
    Wgsl,
    Glsl,
    /// A script that checks the first input's results
    Amber,
}

pub fn run(mut args: Args, format: Format) -> Result<Exit> {
    args.programs.portable |= args.format == Language::Wgsl;
    let settings = args.programs.generated()?;
    let last = args
        .seed
        .checked_add(args.count - 1)
        .context("the seeds run past 2^64 - 1; lower --seed or --count")?;
    std::fs::create_dir_all(&args.out)
        .with_context(|| format!("cannot make the folder {}", args.out.display()))?;
    let write = |seed| {
        let case = generator::generate(&settings, seed);
        let (extension, contents) = match args.format {
            Language::Spirv => (
                "spv",
                ir::spirv::emit(&case.program)
                    .words
                    .iter()
                    .flat_map(|word| word.to_le_bytes())
                    .collect(),
            ),
            Language::Wgsl => ("wgsl", ir::text::wgsl(&case.program).into_bytes()),
            Language::Glsl => ("comp", ir::text::glsl(&case.program).into_bytes()),
            Language::Amber => {
                let comment = format!(
                    "Seed {seed} of shaderfarm's generator, version {}.",
                    generator::VERSION
                );
                (
                    "amber",
                    agent::lab::amber_script(&case, comment)?.into_bytes(),
                )
            }
        };
        let path = args.out.join(format!("{seed}.{extension}"));
        std::fs::write(&path, contents)
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path.display().to_string())
    };
    let files: Vec<String> = (args.seed..=last)
        .into_par_iter()
        .map(write)
        .collect::<Result<_>>()?;
    match (format, files.as_slice()) {
        (Format::Json, _) => output::json(&serde_json::json!({ "files": files }))?,
        (_, [file]) => say!("Wrote {file}"),
        _ => say!("Wrote {} files to {}", files.len(), args.out.display()),
    }
    Ok(Exit::Done)
}

//! `shaderfarm completions` and `shaderfarm man`, both made from the arguments' definitions.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;
use serde_json::json;

use crate::output::{self, Format};
use crate::{Cli, Exit};

#[derive(clap::Args)]
pub struct Completions {
    shell: clap_complete::Shell,
}

pub fn completions(args: Completions, format: Format) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "shaderfarm", &mut script);
    let script = String::from_utf8(script)?;
    match format {
        Format::Json => output::json(&json!({ "script": script }))?,
        Format::Text => output::write_line(script.trim_end()),
    }
    Ok(Exit::Done)
}

#[derive(clap::Args)]
pub struct Man {
    /// The folder to write to, such as ~/.local/share/man/man1
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub fn man(Man { out }: Man, format: Format) -> Result<Exit> {
    let command = Cli::command().after_long_help(
        "Exit status: 0 done, with or without findings; 1 a check failed; \
         2 wrong usage, bad input or a missing part of the environment.",
    );
    std::fs::create_dir_all(&out)
        .and_then(|()| clap_mangen::generate_to(command, &out))
        .with_context(|| format!("cannot write man pages to {}", out.display()))?;
    match format {
        Format::Json => output::json(&json!({ "folder": out.to_string_lossy() }))?,
        Format::Text => say!("Wrote a page for each command to {}.", out.display()),
    }
    Ok(Exit::Done)
}

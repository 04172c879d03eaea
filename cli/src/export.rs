//! `shaderfarm export`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use proto::{Bundle, File, FindingId, Query, State};
use serde_json::{Value, json};

use crate::Exit;
use crate::connect::{Connection, Hosting, Place};
use crate::findings::list;
use crate::output::{self, Format};
use crate::words;

#[derive(clap::Args)]
pub struct Args {
    /// The finding
    #[arg(required_unless_present = "all")]
    id: Option<String>,
    /// Write a regression suite: a folder for each reduced finding that is not ignored
    #[arg(long, conflicts_with = "id")]
    all: bool,
    /// The folder to write to
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    place: Place,
}

pub fn run(args: Args, format: Format) -> Result<Exit> {
    let written = args
        .place
        .with(Hosting::Briefly, async |connection| match &args.id {
            Some(id) => export(connection, id, &args.out)
                .await
                .map(|written| vec![written]),
            None => export_all(connection, &args.out).await,
        })?;
    if format == Format::Json {
        let values: Vec<_> = written.iter().map(Written::json).collect();
        output::json(&if args.all {
            json!(values)
        } else {
            json!(values[0])
        })?;
    } else if args.all {
        say!(
            "Wrote {} to {}.",
            words::count(written.len(), "finding"),
            args.out.display()
        );
        if !written.is_empty() {
            say!(
                "To run the suite: {} amber {}",
                words::program(),
                words::quoted(&args.out)
            );
        }
    } else {
        for file in &written[0].files {
            say!("{}", file.display());
        }
    }
    Ok(Exit::Done)
}

struct Written {
    id: String,
    files: Vec<PathBuf>,
}

impl Written {
    fn json(&self) -> Value {
        let files: Vec<_> = self
            .files
            .iter()
            .map(|file| file.to_string_lossy())
            .collect();
        json!({ "id": self.id, "files": files })
    }
}

async fn export(connection: &Connection, id: &str, folder: &Path) -> Result<Written> {
    let Bundle { summary, files } = call!(connection, export, FindingId { id: id.into() })?;
    create(folder)?;
    let write = |file: &File| {
        ensure!(
            file.has_plain_name(),
            "the coordinator sent a file named {:?}",
            file.name
        );
        let path = folder.join(&file.name);
        fs::write(&path, &file.contents).with_context(|| cannot_write(&path))?;
        Ok(path)
    };
    Ok(Written {
        id: summary.unwrap_or_default().id,
        files: files.iter().map(write).collect::<Result<_>>()?,
    })
}

async fn export_all(connection: &Connection, folder: &Path) -> Result<Vec<Written>> {
    create(folder)?;
    let mut written = Vec::new();
    for finding in list::fetch(connection, Query::default(), None)
        .await?
        .findings
    {
        let id = &finding.id;
        ensure!(
            id.chars().all(|c| c.is_ascii_hexdigit()),
            "the coordinator sent the ID {id:?}"
        );
        match (finding.state(), finding.statements) {
            (State::Ignored, _) => {}
            (_, None) => note!(
                "warning: left out {id}, which `shaderfarm findings reduce` has yet to reduce"
            ),
            (_, Some(_)) => written.push(export(connection, id, &folder.join(id)).await?),
        }
    }
    Ok(written)
}

fn create(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| cannot_write(folder))
}

fn cannot_write(path: &Path) -> String {
    format!(
        "give --out a folder that you can write to; cannot write {}",
        path.display()
    )
}

//! `shaderfarm export`.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use proto::{ExportRequest, FindingId, Query, State};
use serde_json::{Value, json};

use crate::Exit;
use crate::connect::{Connection, Hosting, Place};
use crate::findings::list;
use crate::output::{self, Format};
use crate::words;

/// The file in which an export notes what it wrote.
const MANIFEST: &str = ".shaderfarm-export.json";
const ID_DIGITS: usize = 8;

/// The digest of each file, by its path in the export.
type Manifest = BTreeMap<String, String>;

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
            Some(id) => {
                let request = ExportRequest {
                    id: id.clone(),
                    for_suite: false,
                };
                Ok(vec![export(connection, request, &args.out).await?])
            }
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
        let scripted = written.iter().filter(|it| it.has_script()).count();
        if scripted < written.len() {
            say!(
                "No script for {}: the fault is not known to be a driver's.",
                words::count(written.len() - scripted, "finding")
            );
        }
        if scripted > 0 {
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
    fn has_script(&self) -> bool {
        self.files
            .iter()
            .any(|file| proto::is_script(&file.to_string_lossy()))
    }

    fn json(&self) -> Value {
        let files: Vec<_> = self
            .files
            .iter()
            .map(|file| file.to_string_lossy())
            .collect();
        json!({ "id": self.id, "files": files })
    }
}

async fn export(connection: &Connection, request: ExportRequest, folder: &Path) -> Result<Written> {
    let bundle = call!(connection, export, request)?;
    let mut manifest = Manifest::new();
    for (name, contents) in bundle.entries() {
        ensure!(
            is_inside(&name),
            "the coordinator sent a file named {name:?}"
        );
        manifest.insert(name, proto::fingerprint(contents));
    }
    create(folder)?;
    remove_stale(folder, &manifest)?;
    let write = |name: &str, contents: &[u8]| {
        let path = folder.join(name);
        create(path.parent().unwrap_or(folder))?;
        fs::write(&path, contents).with_context(|| cannot_write(&path))?;
        Ok(path)
    };
    // First, so that it covers what an interrupted export leaves.
    write(MANIFEST, &serde_json::to_vec_pretty(&manifest)?)?;
    let files = bundle
        .entries()
        .map(|(name, contents)| write(&name, contents));
    Ok(Written {
        files: files.collect::<Result<_>>()?,
        id: bundle.summary.unwrap_or_default().id,
    })
}

fn is_inside(path: &str) -> bool {
    path.split('/').all(proto::is_plain_name)
}

/// Removes what an earlier export wrote and `next` lacks, unless someone has changed it since.
fn remove_stale(folder: &Path, next: &Manifest) -> Result<()> {
    let earlier = fs::read(folder.join(MANIFEST)).unwrap_or_default();
    let earlier: Manifest = serde_json::from_slice(&earlier).unwrap_or_default();
    for (name, digest) in earlier {
        if next.contains_key(&name) || !is_inside(&name) {
            continue;
        }
        let path = folder.join(&name);
        match fs::read(&path) {
            Ok(contents) if proto::fingerprint(&contents) == digest => {
                fs::remove_file(&path).with_context(|| cannot_write(&path))?;
            }
            Ok(_) => note!(
                "warning: kept {}, which is no part of this export but was edited",
                path.display()
            ),
            Err(_) => {}
        }
        if let Some((inner, _)) = name.rsplit_once('/') {
            // This fails for a folder that still holds something.
            let _ = fs::remove_dir(folder.join(inner));
        }
    }
    Ok(())
}

/// Removes the exports of this store's findings that have left the suite.
async fn prune(connection: &Connection, suite: &Path, written: &[Written]) -> Result<()> {
    let current: HashSet<_> = written.iter().map(|it| it.id.as_str()).collect();
    for entry in fs::read_dir(suite).with_context(|| cannot_write(suite))? {
        let entry = entry?;
        let (folder, id) = (
            entry.path(),
            entry.file_name().to_string_lossy().into_owned(),
        );
        if current.contains(id.as_str())
            || id.len() != ID_DIGITS
            || !entry.file_type()?.is_dir()
            || !folder.join(MANIFEST).is_file()
        {
            continue;
        }
        // A finding that the store never had was put there from another store.
        if call!(connection, get_finding, FindingId { id }).is_ok() {
            remove_stale(&folder, &Manifest::new())?;
            fs::remove_file(folder.join(MANIFEST)).with_context(|| cannot_write(&folder))?;
            let _ = fs::remove_dir(&folder);
        }
    }
    Ok(())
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
            (_, Some(_)) => {
                let request = ExportRequest {
                    id: id.clone(),
                    for_suite: true,
                };
                written.push(export(connection, request, &folder.join(id)).await?);
            }
        }
    }
    prune(connection, folder, &written).await?;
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

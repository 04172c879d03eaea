//! `shaderfarm store`.

use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use coordinator::archive::{Reader, Writer};
use proto::{BackupPage, BackupRequest, RestoreRequest};
use serde_json::json;

use crate::Exit;
use crate::connect::{Connection, Hosting, Place};
use crate::output::{self, Format};
use crate::words;

const PAGE_BYTES: usize = 1 << 20;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Write the store's findings and campaigns, as they are at this moment, to one file
    Backup { file: PathBuf },
    /// Fill a store from such a file
    Restore {
        file: PathBuf,
        /// Discard the findings and campaigns that the store has
        #[arg(long)]
        replace: bool,
    },
}

pub fn run(Args { command, place }: Args, format: Format) -> Result<Exit> {
    let (verb, file, records) = match &command {
        Command::Backup { file } => {
            place.require_store()?;
            (
                "Wrote",
                file,
                place.with(Hosting::Briefly, async |to| backup(to, file).await)?,
            )
        }
        Command::Restore { file, replace } => {
            let restore = async |to: &Connection| restore(to, file, *replace).await;
            ("Restored", file, place.with(Hosting::Briefly, restore)?)
        }
    };
    match format {
        Format::Json => {
            output::json(&json!({ "file": file.to_string_lossy(), "records": records }))?
        }
        Format::Text => say!(
            "{verb} {} ({}).",
            file.display(),
            words::count(records as usize, "record")
        ),
    }
    Ok(Exit::Done)
}

/// An older backup of that name stays until the new one is whole.
async fn backup(connection: &Connection, path: &Path) -> Result<u64> {
    let cannot = || format!("cannot write {}", path.display());
    if let Some(old) = File::open(path)
        .ok()
        .filter(|old| old.metadata().is_ok_and(|m| !m.is_file() || m.len() > 0))
    {
        let is_backup = old.metadata()?.is_file() && Reader::new(BufReader::new(old)).is_ok();
        ensure!(
            is_backup,
            "{} exists and is no backup; name another file",
            path.display()
        );
    }
    let path = std::path::absolute(path).with_context(cannot)?;
    let file =
        tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path)).with_context(cannot)?;
    let mut request = BackupRequest {
        id: getrandom::u64()?,
        after: String::new(),
    };
    let mut page = call!(connection, read_backup, request.clone())?;
    let mut writer =
        Writer::new(BufWriter::new(file.as_file()), page.format).with_context(cannot)?;
    while let Some(last) = page.records.last() {
        page.records
            .iter()
            .try_for_each(|record| writer.write(record))
            .with_context(cannot)?;
        request.after = last.key.clone();
        page = call!(connection, read_backup, request.clone())?;
    }
    let records = writer.finish().with_context(cannot)?;
    file.as_file().sync_all().with_context(cannot)?;
    file.persist(&path).with_context(cannot)?;
    Ok(records)
}

async fn restore(connection: &Connection, path: &Path, replace: bool) -> Result<u64> {
    let cannot = || format!("cannot restore {}", path.display());
    let mut reader = File::open(path)
        .map(BufReader::new)
        .and_then(Reader::new)
        .with_context(cannot)?;
    let (id, mut count) = (getrandom::u64()?, 0);
    loop {
        let (mut records, mut bytes, mut last) = (Vec::new(), 0, false);
        while bytes < PAGE_BYTES && !last {
            let record = reader.read().with_context(cannot)?;
            last = record.is_none();
            bytes += record
                .as_ref()
                .map_or(0, |record| record.key.len() + record.value.len());
            records.extend(record);
        }
        let first = count == 0;
        count += records.len() as u64;
        let page = Some(BackupPage {
            format: reader.format,
            records,
        });
        call!(
            connection,
            restore,
            RestoreRequest {
                id,
                page,
                first,
                last,
                replace
            }
        )?;
        if last {
            return Ok(count);
        }
    }
}

//! What an agent keeps on disk: reports until they are acknowledged, and tasks while they run.
//!
//! Each is one file, locked by its writer. So a file that can be locked was left by a dead process.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use fs2::FileExt;
use prost::Message;
use proto::{Offer, ReportRequest, Task};
use xxhash_rust::xxh3::xxh3_64;

/// A torn file, or a task for a device that never came back, goes after this long.
const STALE: Duration = Duration::from_secs(30 * 24 * 3600);

/// Holds a report or a task.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Paper {
    #[prost(message, optional, tag = "1")]
    pub device: Option<Offer>,
    #[prost(message, optional, tag = "2")]
    pub report: Option<ReportRequest>,
    #[prost(message, optional, tag = "3")]
    pub task: Option<Task>,
    #[prost(uint32, tag = "4")]
    pub generator_version: u32,
    /// Differs after a reboot, on systems that tell.
    #[prost(string, tag = "5")]
    pub boot: String,
    /// Nothing ran but this task, and of a search only its first seed.
    #[prost(bool, tag = "6")]
    pub alone: bool,
    /// How strongly earlier deaths while alone speak against it.
    #[prost(uint32, tag = "7")]
    pub strikes: u32,
}

pub(super) fn boot() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

pub(super) struct Sheet {
    file: File,
    path: PathBuf,
}

impl Sheet {
    /// Returns when the paper would survive a power cut.
    pub fn write(&mut self, paper: &Paper) -> io::Result<()> {
        let body = paper.encode_length_delimited_to_vec();
        self.file.rewind()?;
        self.file
            .write_all(&[&xxh3_64(&body).to_le_bytes(), &body[..]].concat())?;
        self.file.sync_all()
    }

    fn read(&mut self) -> Option<Paper> {
        let mut bytes = Vec::new();
        self.file.read_to_end(&mut bytes).ok()?;
        let (sum, body) = bytes.split_first_chunk()?;
        let mut rest = body;
        let paper = Paper::decode_length_delimited(&mut rest).ok()?;
        (xxh3_64(&body[..body.len() - rest.len()]).to_le_bytes() == *sum).then_some(paper)
    }

    pub fn remove(self) {
        // One that stays is taken up again, which counts nothing twice.
        let _ = fs::remove_file(&self.path);
    }

    pub fn remove_if_stale(self) {
        let written = self.file.metadata().and_then(|about| about.modified());
        if written.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > STALE)) {
            self.remove();
        }
    }
}

pub(super) struct Spool {
    pub folder: PathBuf,
}

impl Spool {
    /// Each store has a folder of its own.
    pub fn open(state: &Path, store: u64) -> io::Result<Self> {
        let folder = state.join(format!("{store:016x}"));
        fs::create_dir_all(&folder)?;
        Ok(Self { folder })
    }

    pub fn keep(&self, paper: &Paper) -> io::Result<Sheet> {
        let name = format!("{:016x}", RandomState::new().hash_one(std::process::id()));
        let path = self.folder.join(name);
        let file = File::create_new(&path)?;
        let mut sheet = Sheet { file, path };
        match sheet
            .file
            .lock_exclusive()
            .and_then(|()| sheet.write(paper))
        {
            Ok(()) => Ok(sheet),
            Err(error) => {
                sheet.remove();
                Err(error)
            }
        }
    }

    /// What dead processes have left: reports first, then the task that ran alone.
    pub fn orphans(&self) -> Vec<(Sheet, Paper)> {
        let adopt = |entry: io::Result<fs::DirEntry>| {
            let path = entry.ok()?.path();
            let file = File::options().read(true).write(true).open(&path).ok()?;
            file.try_lock_exclusive().ok()?;
            // Its writer may have removed it between the two.
            let mut sheet = path.exists().then_some(Sheet { file, path })?;
            let Some(paper) = sheet.read() else {
                sheet.remove_if_stale();
                return None;
            };
            Some((sheet, paper))
        };
        let entries = fs::read_dir(&self.folder).into_iter().flatten();
        let mut orphans: Vec<_> = entries.filter_map(adopt).collect();
        orphans.sort_by_key(|(_, paper)| (paper.report.is_none(), !paper.alone));
        orphans
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_file_of_a_dead_writer_is_adopted() {
        let state = tempfile::tempdir().unwrap();
        let spool = Spool::open(state.path(), 1).unwrap();
        let paper = |boot: &str| Paper {
            boot: boot.into(),
            ..Paper::default()
        };
        let mut sheet = spool.keep(&paper("a long first version")).unwrap();
        sheet.write(&paper("short")).unwrap();
        assert!(spool.orphans().is_empty());
        let path = sheet.path.clone();
        drop(sheet);
        assert!(spool.orphans()[0].1 == paper("short"));
        assert!(Spool::open(state.path(), 2).unwrap().orphans().is_empty());
        let mut bytes = fs::read(&path).unwrap();
        bytes[12] ^= 1;
        fs::write(path, bytes).unwrap();
        assert!(spool.orphans().is_empty());
    }
}

//! The store's folder, and protobuf records in sled. See `docs/store.md`.

mod copy;

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use fs2::FileExt;
use prost::Message;

use crate::access::new_secret;
use crate::files::{read_line, write_line};
use crate::{Error, Result};

pub(crate) const FORMAT: u32 = 1;
const FORMAT_FILE: &str = "store.format";
const LOCK_FILE: &str = "store.lock";
const TOKEN_FILE: &str = "coordinator.token";
const ADDRESS_FILE: &str = "coordinator.address";

/// sled moves a page of over 128 KiB to a file that it never syncs, and a page holds 16 values or so.
const CHUNK_BYTES: usize = 4096;
const CACHE_BYTES: u64 = 16 << 20;
/// Writing stops with this much left on the disk, so that sled itself never finds it full.
const RESERVE_BYTES: u64 = 4 << 20;
/// In sled's default tree, the name of the tree with the records.
const CURRENT_TREE: &str = "current";
const FIRST_TREE: &str = "records";

#[derive(Clone, Copy, Debug)]
pub(crate) enum Table {
    Alias,
    Calibration,
    Campaign,
    Case,
    Coverage,
    Finding,
    Histogram,
    Hit,
    Kind,
    Meta,
    Notice,
    Period,
    Reproducer,
    Token,
}

impl Table {
    fn prefix(self) -> &'static str {
        match self {
            Self::Alias => "alias/",
            Self::Calibration => "calibration/",
            Self::Campaign => "campaign/",
            Self::Case => "case/",
            Self::Coverage => "coverage/",
            Self::Finding => "finding/",
            Self::Histogram => "histogram/",
            Self::Hit => "hit/",
            Self::Kind => "kind/",
            Self::Meta => "meta/",
            Self::Notice => "notice/",
            Self::Period => "period/",
            Self::Reproducer => "reproducer/",
            Self::Token => "token/",
        }
    }

    /// What the keys of a record's chunks start with. The chunk's number follows.
    fn key(self, name: impl ToString) -> Vec<u8> {
        format!("{}{}\0", self.prefix(), name.to_string()).into_bytes()
    }
}

/// An open store. Only one process can have it.
pub struct Store {
    db: sled::Db,
    tree: sled::Tree,
    snapshots: HashMap<u64, copy::Snapshot>,
    /// The records of a restore that is under way.
    staged: Option<(u64, sled::Tree)>,
    /// Records written or deleted since the last commit.
    changes: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
    path: PathBuf,
    token: String,
    // Last, so that it is released after sled has closed.
    _lock: File,
}

/// Where the coordinator that has a store open can be reached.
#[derive(Clone, PartialEq)]
pub struct Published {
    pub url: String,
    pub token: String,
}

impl Store {
    /// Opens or creates a store.
    pub fn open(path: &Path) -> Result<Self> {
        let unusable = |cause| Error::Unusable {
            path: path.into(),
            cause,
        };
        let format = read_line(&path.join(FORMAT_FILE)).map_err(unusable)?;
        if let Some(found) = format.clone().filter(|found| *found != FORMAT.to_string()) {
            return Err(Error::Format {
                path: path.into(),
                found,
            });
        }
        fs::create_dir_all(path).map_err(unusable)?;
        let lock = File::create(path.join(LOCK_FILE)).map_err(unusable)?;
        lock.try_lock_exclusive().map_err(|cause| {
            if cause.kind() == fs2::lock_contended_error().kind() {
                Error::Busy(path.into())
            } else {
                unusable(cause)
            }
        })?;
        // A killed coordinator leaves its address behind, and the port may be someone else's by now.
        File::create(path.join(ADDRESS_FILE)).map_err(unusable)?;
        if format.is_none() {
            write_line(path, FORMAT_FILE, &FORMAT.to_string()).map_err(unusable)?;
        }
        let token = match read_line(&path.join(TOKEN_FILE)).map_err(unusable)? {
            Some(token) => token,
            None => {
                let token = new_secret();
                write_line(path, TOKEN_FILE, &token).map_err(unusable)?;
                token
            }
        };
        let config = sled::Config::new()
            .path(path.join("sled"))
            .cache_capacity(CACHE_BYTES);
        let db = config.open().map_err(|error| match error {
            // sled's own lock outlives ours by a moment, and has no error kind to tell it by.
            sled::Error::Io(cause) if cause.to_string().contains("acquire lock") => {
                Error::Busy(path.into())
            }
            sled::Error::Io(cause) => unusable(cause),
            other => other.into(),
        })?;
        let current = db.get(CURRENT_TREE)?.unwrap_or(FIRST_TREE.into());
        for name in db.tree_names() {
            // What a crash left of a restore.
            if name != current && name.starts_with(FIRST_TREE.as_bytes()) {
                db.drop_tree(name)?;
            }
        }
        Ok(Self {
            tree: db.open_tree(current)?,
            snapshots: HashMap::new(),
            staged: None,
            db,
            changes: BTreeMap::new(),
            path: path.into(),
            token,
            _lock: lock,
        })
    }

    /// Nothing unless a coordinator has the store open now, and shares it.
    pub fn published(path: &Path) -> Result<Option<Published>> {
        let unusable = |cause| Error::Unusable {
            path: path.into(),
            cause,
        };
        let Some(url) = read_line(&path.join(ADDRESS_FILE)).map_err(unusable)? else {
            return Ok(None);
        };
        let lock = File::open(path.join(LOCK_FILE)).map_err(unusable)?;
        if FileExt::try_lock_shared(&lock).is_ok() {
            return Ok(None);
        }
        let token = read_line(&path.join(TOKEN_FILE)).map_err(unusable)?;
        Ok(token.map(|token| Published { url, token }))
    }

    pub fn exists(path: &Path) -> bool {
        path.join(FORMAT_FILE).exists()
    }

    pub fn token_file(path: &Path) -> PathBuf {
        path.join(TOKEN_FILE)
    }

    pub(crate) fn token(&self) -> &str {
        &self.token
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn unusable(&self, cause: io::Error) -> Error {
        Error::Unusable {
            path: self.path.clone(),
            cause,
        }
    }

    pub(crate) fn publish(&self, address: &Published) -> Result<()> {
        write_line(&self.path, TOKEN_FILE, &address.token)
            .and_then(|()| write_line(&self.path, ADDRESS_FILE, &address.url))
            .map_err(|cause| self.unusable(cause))
    }

    pub(crate) fn withdraw(&self) -> Result<()> {
        let emptied = File::create(self.path.join(ADDRESS_FILE));
        emptied.map(drop).map_err(|cause| self.unusable(cause))
    }

    pub(crate) fn put(&mut self, table: Table, name: impl ToString, record: &impl Message) {
        self.changes
            .insert(table.key(name), Some(record.encode_to_vec()));
    }

    pub(crate) fn delete(&mut self, table: Table, name: impl ToString) {
        self.changes.insert(table.key(name), None);
    }

    /// A record that was never written reads as the default.
    pub(crate) fn get<T: Message + Default>(&self, table: Table, name: impl ToString) -> Result<T> {
        let key = table.key(name);
        if let Some(change) = self.changes.get(&key) {
            return decode(change.as_deref().unwrap_or_default());
        }
        decode(&self.read(&key)?.unwrap_or_default())
    }

    fn read(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let mut bytes: Option<Vec<u8>> = None;
        for chunk in self.tree.scan_prefix(key).values() {
            bytes.get_or_insert_default().extend_from_slice(&chunk?);
        }
        Ok(bytes)
    }

    fn room_for(&self, bytes: usize) -> Result<()> {
        match fs2::available_space(&self.path) {
            // sled may write a page again around each change.
            Ok(free) if free < RESERVE_BYTES + 4 * bytes as u64 => Err(Error::Storage(format!(
                "the disk of {} is full",
                self.path.display()
            ))),
            _ => Ok(()),
        }
    }

    /// The committed records of a table, by name.
    pub(crate) fn load<T: Message + Default>(&self, table: Table) -> Result<BTreeMap<String, T>> {
        let (mut records, mut bytes) = (Vec::new(), Vec::new());
        let mut chunks = self.tree.scan_prefix(table.prefix()).peekable();
        while let Some(entry) = chunks.next() {
            let (key, chunk) = entry?;
            bytes.extend_from_slice(&chunk);
            let name = key[table.prefix().len()..].split(|&byte| byte == 0).next();
            let name = name.unwrap_or_default();
            let stem = &key[..key.len().min(table.prefix().len() + name.len() + 1)];
            // A record's chunks follow each other. After an error, the next turn returns it.
            let continues = |next: &sled::Result<(sled::IVec, _)>| {
                next.as_ref().map_or(true, |(key, _)| key.starts_with(stem))
            };
            if !chunks.peek().is_some_and(continues) {
                records.push((String::from_utf8_lossy(name).into(), decode(&bytes)?));
                bytes.clear();
            }
        }
        Ok(BTreeMap::from_iter(records))
    }

    /// Applies all changes as one: after a crash, the store has all of them or none.
    pub(crate) fn commit(&mut self) -> Result<()> {
        if self.changes.is_empty() {
            return Ok(());
        }
        self.room_for(self.changes.values().flatten().map(Vec::len).sum())?;
        let mut batch = sled::Batch::default();
        for (key, record) in std::mem::take(&mut self.changes) {
            self.preserve(&key)?;
            for old in self.tree.scan_prefix(&key).keys() {
                batch.remove(old?);
            }
            if let Some(bytes) = record {
                write_chunks(&mut batch, &key, &bytes);
            }
        }
        Ok(self.tree.apply_batch(batch)?)
    }

    /// Lets a caller wait for the disk without holding the store.
    pub(crate) fn flusher(&self) -> impl FnOnce() -> Result<()> + use<> {
        let db = self.db.clone();
        move || Ok(db.flush().map(drop)?)
    }
}

fn write_chunks(batch: &mut sled::Batch, key: &[u8], bytes: &[u8]) {
    for (number, chunk) in (0u32..).zip(bytes.chunks(CHUNK_BYTES)) {
        batch.insert([key, &number.to_be_bytes()].concat(), chunk);
    }
}

fn decode<T: Message + Default>(bytes: &[u8]) -> Result<T> {
    T::decode(bytes).map_err(|error| Error::Storage(error.to_string()))
}

//! A store's records as they were at one moment, and a new set of records in their place.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::time::{Duration, Instant};

use proto::Record;

use super::{CURRENT_TREE, Store, Table, write_chunks};
use crate::error::require;
use crate::{Error, Result, random};

const PAGE_BYTES: usize = 2 << 20;
const MAX_SNAPSHOTS: usize = 8;
/// A backup that asks for no page for this long has been given up.
const FORGOTTEN: Duration = Duration::from_secs(60);

pub(super) struct Snapshot {
    /// What the records that have changed since were then.
    originals: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
    asked: Instant,
}

/// Tokens are no part of a backup, so that restoring one cannot bring back a revoked token.
fn is_token(key: &[u8]) -> bool {
    key.starts_with(Table::Token.prefix().as_bytes())
}

impl Store {
    pub(crate) fn begin_snapshot(&mut self, id: u64) -> Result<()> {
        self.snapshots
            .retain(|_, old| old.asked.elapsed() < FORGOTTEN);
        require!(
            self.snapshots.len() < MAX_SNAPSHOTS,
            "{MAX_SNAPSHOTS} backups are under way; wait for one"
        );
        let snapshot = Snapshot {
            originals: BTreeMap::new(),
            asked: Instant::now(),
        };
        self.snapshots.insert(id, snapshot);
        Ok(())
    }

    /// Comes before each change to a record.
    pub(super) fn preserve(&mut self, key: &[u8]) -> Result<()> {
        self.snapshots
            .retain(|_, old| old.asked.elapsed() < FORGOTTEN);
        if !self.snapshots.is_empty() {
            let original = self.read(key)?;
            for snapshot in self.snapshots.values_mut() {
                snapshot
                    .originals
                    .entry(key.into())
                    .or_insert_with(|| original.clone());
            }
        }
        Ok(())
    }

    /// The next records after that key. None means that the snapshot is over.
    pub(crate) fn read_snapshot(&mut self, id: u64, after: &str) -> Result<Vec<Record>> {
        let mut snapshot = self.snapshots.remove(&id).ok_or_else(|| {
            Error::NotFound("the coordinator restarted during the backup; run it again".into())
        })?;
        let (mut records, mut bytes) = (Vec::new(), 0);
        // Above the keys of all of a record's chunks, and below the next record's.
        let mut from = [after.as_bytes(), &[1]].concat();
        while bytes < PAGE_BYTES {
            let stored = self.tree.range(&from[..]..).keys().next().transpose()?;
            let stored = stored.map(|chunk| chunk[..chunk.len() - size_of::<u32>()].to_vec());
            let range = (Bound::Included(&from[..]), Bound::Unbounded);
            let changed = snapshot
                .originals
                .range::<[u8], _>(range)
                .next()
                .map(|(key, _)| key.clone());
            let Some(key) = stored.into_iter().chain(changed).min() else {
                break;
            };
            let value = match snapshot.originals.get(&key) {
                Some(original) => original.clone(),
                None => self.read(&key)?,
            };
            let name = &key[..key.len() - 1];
            from = [name, &[1]].concat();
            if let Some(value) = value.filter(|_| !is_token(&key)) {
                // A small record still costs its look-ups, during which the farm waits.
                bytes += value.len().max(1024);
                let key = String::from_utf8_lossy(name).into();
                records.push(Record { key, value });
            }
        }
        if !records.is_empty() {
            snapshot.asked = Instant::now();
            self.snapshots.insert(id, snapshot);
        }
        Ok(records)
    }

    /// Adds records to the set that [`Self::switch`] will put in place.
    pub(crate) fn stage(&mut self, id: u64, first: bool, records: Vec<Record>) -> Result<()> {
        if first {
            if let Some((_, abandoned)) = self.staged.take() {
                self.db.drop_tree(abandoned.name())?;
            }
            self.staged = Some((id, self.db.open_tree(format!("records-{:x}", random()))?));
        }
        let Some((_, tree)) = self.staged.as_ref().filter(|staged| staged.0 == id) else {
            return Err(Error::NotFound(
                "a restart or another restore has cut this one short; run it again".into(),
            ));
        };
        let room = self.room_for(records.iter().map(|record| record.value.len()).sum());
        room.map_err(|error| Error::Invalid(error.to_string()))?;
        let mut batch = sled::Batch::default();
        for Record { key, value } in records {
            let plain = !key.is_empty() && !key.contains(char::is_control);
            require!(
                plain && !is_token(key.as_bytes()),
                "a backup cannot have the key {key:?}"
            );
            write_chunks(&mut batch, &[key.as_bytes(), &[0]].concat(), &value);
        }
        Ok(tree.apply_batch(batch)?)
    }

    /// Makes the staged records the store's, in one step, if `load` accepts them.
    pub(crate) fn switch<T>(&mut self, load: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        let (_, new) = self
            .staged
            .take()
            .ok_or(Error::NotFound("nothing was restored".into()))?;
        for entry in self.tree.scan_prefix(Table::Token.prefix()) {
            let (key, chunk) = entry?;
            new.insert(key, chunk)?;
        }
        let mut spare = std::mem::replace(&mut self.tree, new);
        let loaded = load(self).map_err(|error| Error::Invalid(error.to_string()));
        if loaded.is_ok() {
            self.snapshots.clear();
            self.db.flush()?;
            self.db.insert(CURRENT_TREE, self.tree.name())?;
            self.db.flush()?;
        } else {
            std::mem::swap(&mut self.tree, &mut spare);
        }
        self.db.drop_tree(spare.name())?;
        loaded
    }
}

//! Ways to the findings that do not pass through all of them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hash;

use proto::Finding;

use super::twins;

#[derive(Default)]
pub(super) struct Index {
    /// Provisional findings, by the kind that showed them.
    pub provisional: BTreeMap<u32, BTreeSet<String>>,
    /// Reduced findings, by when they were last hit.
    pub by_owner: HashMap<String, BTreeSet<(u64, String)>>,
    /// Reduced findings whose message tells their cause.
    pub by_signature: HashMap<String, BTreeSet<String>>,
    /// Findings that one device alone has shown, by its kind and that device.
    pub lonely: HashMap<u32, BTreeMap<u64, BTreeSet<String>>>,
}

impl Index {
    /// Enters the finding, or takes it out.
    pub fn set(&mut self, finding: &Finding, present: bool) {
        let id = &finding.id;
        if let Some(held) = &finding.provisional {
            toggle(
                self.provisional.entry(held.kind).or_default(),
                id.clone(),
                present,
            );
        }
        for variant in &finding.variants {
            file(
                &mut self.by_owner,
                &variant.owner,
                (finding.last_seen, id.clone()),
                present,
            );
            if !variant.signature.is_empty() {
                file(
                    &mut self.by_signature,
                    &variant.signature,
                    id.clone(),
                    present,
                );
            }
        }
        if let Some((kind, unit)) = twins::wanted(finding) {
            let of_kind = self.lonely.entry(kind).or_default();
            toggle(of_kind.entry(unit).or_default(), id.clone(), present);
        }
    }
}

fn file<K: Clone + Eq + Hash, T: Ord>(
    map: &mut HashMap<K, BTreeSet<T>>,
    key: &K,
    item: T,
    present: bool,
) {
    let set = match map.get_mut(key) {
        Some(set) => set,
        None => map.entry(key.clone()).or_default(),
    };
    toggle(set, item, present);
    if set.is_empty() {
        map.remove(key);
    }
}

fn toggle<T: Ord>(set: &mut BTreeSet<T>, item: T, present: bool) {
    if present {
        set.insert(item);
    } else {
        set.remove(&item);
    }
}

//! Findings: one per cause, with provisional ones for hits that await reduction.

mod blame;
mod cause;
mod census;
mod checks;
mod filing;
mod history;
mod hits;
mod index;
mod query;
mod queue;
mod releases;
mod triage;
mod twins;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use proto::{Finding, Notice, Standing};

pub(crate) use census::{Batch, Census};
pub(crate) use checks::runs_to_pass;

use crate::store::Table;
use crate::{Error, Result, Store, now, random};
use index::Index;

/// Where the ID of a finding leads whose hits were all lost.
const NOWHERE: &str = "-";

/// All findings are in memory; their cases and files stay on disk.
pub(crate) struct Findings {
    all: BTreeMap<String, Finding>,
    /// IDs of findings that are gone, and the finding that took their hits.
    aliases: BTreeMap<String, String>,
    index: Index,
    /// For each kind that has joined since the start, the findings that it should check.
    due: HashMap<u32, BTreeSet<String>>,
    unsaved: BTreeSet<String>,
    known_revision: u64,
    /// Findings that are new or have regressed since the last commit.
    pub notices: Vec<Notice>,
}

impl Findings {
    pub fn load(store: &Store) -> Result<Self> {
        let all = store.load::<Finding>(Table::Finding)?;
        let mut index = Index::default();
        all.values().for_each(|finding| index.set(finding, true));
        Ok(Self {
            index,
            all,
            aliases: store.load(Table::Alias)?,
            due: HashMap::new(),
            unsaved: BTreeSet::new(),
            known_revision: random(),
            notices: Vec::new(),
        })
    }

    pub fn save(&mut self, store: &mut Store) {
        for id in std::mem::take(&mut self.unsaved) {
            if let Some(finding) = self.all.get(&id) {
                store.put(Table::Finding, &id, finding);
            } else {
                store.delete(Table::Finding, &id);
                store.put(Table::Alias, &id, &self.aliases[&id]);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn known_revision(&self) -> u64 {
        self.known_revision
    }

    /// Finds by a unique prefix of a present or former ID.
    fn resolve(&self, typed: &str) -> Result<&Finding> {
        let prefix = typed.trim().to_ascii_lowercase();
        let mut ids: BTreeSet<_> = starting_with(&self.all, &prefix).collect();
        if ids.is_empty() {
            ids = starting_with(&self.aliases, &prefix)
                .map(|id| self.follow(id))
                .collect();
        }
        let ids: Vec<_> = ids.into_iter().collect();
        match ids[..] {
            [] => Err(Error::NotFound(format!(
                "there is no finding {typed:?}; `shaderfarm findings list` has the IDs"
            ))),
            [id] => self.all.get(id).ok_or_else(|| {
                Error::NotFound(format!(
                    "finding {typed} was dropped: its cases no longer failed"
                ))
            }),
            _ => Err(Error::Invalid(format!(
                "{typed:?} fits several findings ({}); type more of the ID",
                ids.join(", ")
            ))),
        }
    }

    /// Like [`Self::resolve`], for what needs a reduced case.
    pub fn reduced(&self, typed: &str) -> Result<&Finding> {
        let finding = self.resolve(typed)?;
        crate::error::require!(
            finding.provisional.is_none(),
            "finding {} is not reduced yet; run `shaderfarm findings reduce` with the device that showed it",
            finding.id
        );
        Ok(finding)
    }

    fn follow<'a>(&'a self, mut id: &'a str) -> &'a str {
        while let Some(heir) = self.aliases.get(id) {
            id = heir;
        }
        id
    }

    fn blank(&self) -> Finding {
        let mut ids = std::iter::repeat_with(|| format!("{:08x}", random() as u32));
        let id = ids.find(|id| !self.all.contains_key(id) && !self.aliases.contains_key(id));
        Finding {
            id: id.unwrap_or_default(),
            first_seen: now(),
            changed_at: now(),
            ..Default::default()
        }
    }

    /// Every change to a finding goes through here, which keeps the indices true.
    fn put(&mut self, finding: Finding) {
        let id = finding.id.clone();
        self.notices
            .extend(crate::webhook::notice(self.all.get(&id), &finding));
        let old = self.all.get(&id);
        old.inspect(|old| self.index.set(old, false));
        self.index.set(&finding, true);
        let differs = |old: &Finding| {
            (old.revision, old.blame, &old.standings)
                != (finding.revision, finding.blame, &finding.standings)
        };
        if finding.provisional.is_none() && old.is_none_or(differs) {
            self.known_revision = self.known_revision.wrapping_add(1);
        }
        for (&kind, due) in &mut self.due {
            if checks::is_due(&finding, kind) {
                due.insert(id.clone());
            } else {
                due.remove(&id);
            }
        }
        self.unsaved.insert(id.clone());
        self.all.insert(id, finding);
    }

    /// Removes a finding. Its ID leads to `heir` from now on.
    fn retire(&mut self, id: &str, heir: &str) {
        if let Some(old) = self.all.remove(id) {
            self.index.set(&old, false);
        }
        for due in self.due.values_mut() {
            due.remove(id);
        }
        self.aliases.insert(id.into(), heir.into());
        self.unsaved.insert(id.into());
    }
}

/// Enough of the matching keys to name in a message.
fn starting_with<'a, T>(
    map: &'a BTreeMap<String, T>,
    prefix: &str,
) -> impl Iterator<Item = &'a str> {
    let keys = map.range(prefix.to_owned()..).map(|(key, _)| key.as_str());
    keys.take_while(move |key| !prefix.is_empty() && key.starts_with(prefix))
        .take(5)
}

fn standing(finding: &Finding, kind: u32) -> Option<&Standing> {
    finding
        .standings
        .iter()
        .find(|standing| standing.kind == kind)
}

fn count(finding: &mut Finding, hits: u64, found_at: u64) {
    finding.hits += hits;
    finding.first_seen = finding.first_seen.min(found_at);
    finding.last_seen = finding.last_seen.max(found_at);
    finding.changed_at = now();
}

fn standing_mut(finding: &mut Finding, kind: u32) -> &mut Standing {
    let index = finding
        .standings
        .iter()
        .position(|standing| standing.kind == kind);
    let index = index.unwrap_or_else(|| {
        finding.standings.push(Standing {
            kind,
            ..Default::default()
        });
        finding.standings.len() - 1
    });
    &mut finding.standings[index]
}

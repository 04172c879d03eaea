//! All findings in sum, and what else the dashboard reads of them.

use std::collections::HashMap;

use proto::{Blame, FailureKind, Finding, Standing, State, Summary};

use super::{Findings, cause, query};
use crate::fleet::Kinds;

const MAX_BATCHES: usize = 8;
const SHOWN_PER_BATCH: usize = 3;

#[derive(Default)]
pub(crate) struct Census {
    counts: HashMap<(State, Blame), u64>,
    /// When each reduced finding was first hit, in no order.
    pub births: Vec<u64>,
    /// Cases that wait to be reduced.
    pub unreduced: u64,
}

impl Census {
    pub fn count(&self, fits: impl Fn(State, Blame) -> bool) -> u64 {
        let counts = self.counts.iter();
        let fitting = counts.filter(|&(&(state, blame), _)| fits(state, blame));
        fitting.map(|(_, count)| count).sum()
    }
}

/// The unreported findings for one recipient.
pub(crate) struct Batch {
    pub recipient: String,
    pub blame: Blame,
    /// The driver on which they were found, if that is the recipient.
    pub driver: String,
    pub count: u64,
    pub most_hit: Vec<Summary>,
}

impl Findings {
    pub fn census(&self) -> Census {
        let mut census = Census::default();
        for finding in self.all.values() {
            let key = (finding.state(), finding.blame());
            *census.counts.entry(key).or_default() += 1;
            match &finding.provisional {
                None => census.births.push(finding.first_seen),
                Some(_) if finding.state() == State::Ignored => {}
                Some(held) => census.unreduced += held.pending.len() as u64,
            }
        }
        census
    }

    /// The largest first.
    pub fn batches(&self, kinds: &Kinds) -> Vec<Batch> {
        let mut groups = HashMap::<_, Vec<&Finding>>::new();
        let unreported = |it: &&Finding| matches!(it.state(), State::Open | State::Regressed);
        for finding in self.all.values().filter(unreported) {
            let Some(best) = finding.variants.first() else {
                continue;
            };
            let driver = match finding.blame() {
                Blame::Driver => kinds.device(cause::kind(best)).driver.as_str(),
                _ => "",
            };
            let group = groups.entry((finding.blame(), driver));
            group.or_default().push(finding);
        }
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.sort_by_key(|(key, findings)| (usize::MAX - findings.len(), *key));
        let batch = |((blame, driver), mut findings): ((Blame, &str), Vec<&Finding>)| {
            let count = findings.len();
            let shown = count.min(SHOWN_PER_BATCH);
            let order = |a: &&Finding, b: &&Finding| (b.hits, &a.id).cmp(&(a.hits, &b.id));
            findings.select_nth_unstable_by(shown - 1, order);
            findings[..shown].sort_by(order);
            let recipient = match blame {
                Blame::Driver => driver,
                Blame::Naga => "naga, in wgpu",
                Blame::Browser => "The browser's makers",
                Blame::Hardware => "Whoever keeps the machine",
                Blame::Reference => "shaderfarm's makers",
                Blame::Unknown => "Not known yet",
            };
            let most_hit = findings[..shown].iter().map(|it| query::summary(it, kinds));
            Batch {
                recipient: recipient.into(),
                blame,
                driver: driver.into(),
                count: count as u64,
                most_hit: most_hit.collect(),
            }
        };
        groups.into_iter().take(MAX_BATCHES).map(batch).collect()
    }

    pub fn standings(&self, id: &str) -> Vec<Standing> {
        let finding = self.all.get(id);
        finding.map_or(Vec::new(), |it| it.standings.clone())
    }

    pub fn failure_of(&self, id: &str) -> Option<FailureKind> {
        Some(self.all.get(self.follow(id))?.variants.first()?.failure())
    }
}

//! What the farm has been doing, for the people who watch it. No work depends on any of it.

mod litmus;
mod roster;
mod series;

use std::collections::{BTreeMap, BTreeSet};

use generator::Settings;
use proto::trial::Found;
use proto::{Coverage, FailureKind, Trial, Verdict};

pub(crate) use litmus::Histograms;
pub(crate) use roster::{Condition, Presence, Roster, Tally, Visit};
pub(crate) use series::Series;

use crate::findings::Findings;
use crate::store::Table;
use crate::{Result, Store, now};

pub(crate) struct Activity {
    pub series: Series,
    pub roster: Roster,
    pub histograms: Histograms,
    coverage: BTreeMap<u32, Coverage>,
    unsaved: BTreeSet<u32>,
}

impl Activity {
    pub fn load(store: &Store) -> Result<Self> {
        let records = store.load::<Coverage>(Table::Coverage)?.into_values();
        Ok(Self {
            series: Series::load(store)?,
            roster: Roster::default(),
            histograms: Histograms::load(store)?,
            coverage: records.map(|record| (record.kind, record)).collect(),
            unsaved: BTreeSet::new(),
        })
    }

    pub fn save(&mut self, store: &mut Store) {
        self.series.save(store);
        self.histograms.save(store);
        for kind in std::mem::take(&mut self.unsaved) {
            store.put(Table::Coverage, kind, &self.coverage[&kind]);
        }
    }

    pub fn coverage(&self, kind: u32) -> Coverage {
        self.coverage.get(&kind).cloned().unwrap_or_default()
    }

    /// Takes trials that the kind has not reported before.
    pub fn count(
        &mut self,
        kind: u32,
        settings: &Settings,
        trials: &[Trial],
        findings: &Findings,
    ) -> Tally {
        let mut tally = Tally::default();
        let (mut families, mut features) = (BTreeMap::new(), BTreeMap::new());
        let ran = |trial: &&Trial| !matches!(trial.verdict(), Verdict::Skipped | Verdict::Error);
        for trial in trials.iter().filter(ran) {
            let failure = match &trial.found {
                Some(Found::Hit(hit)) => Some(hit.kind()),
                Some(Found::Known(id)) => findings.failure_of(id),
                Some(Found::Fatal(_)) => Some(FailureKind::Crash),
                None => None,
            };
            tally.cases += 1;
            tally.hits += u64::from(trial.found.is_some());
            tally.crashes += u64::from(failure == Some(FailureKind::Crash));
            tally.hangs += u64::from(failure == Some(FailureKind::Hang));
            if let Some(histogram) = &trial.histogram {
                self.histograms.add(kind, histogram);
            }
            let (drawn, needs) = generator::subjects(settings, trial.seed);
            for family in drawn {
                *families.entry(family).or_insert(0) += 1;
            }
            for feature in needs.features {
                *features.entry(feature).or_insert(0) += 1;
            }
        }
        if tally.cases == 0 {
            return tally;
        }
        let coverage = self.coverage.entry(kind).or_default();
        coverage.kind = kind;
        coverage.crashes += tally.crashes;
        coverage.hangs += tally.hangs;
        coverage.last_case = now();
        for (family, cases) in families {
            *coverage.families.entry(family.to_string()).or_default() += cases;
        }
        for (feature, cases) in features {
            *coverage.features.entry(feature.name().into()).or_default() += cases;
        }
        self.unsaved.insert(kind);
        self.series.add(now(), tally.cases);
        tally
    }
}

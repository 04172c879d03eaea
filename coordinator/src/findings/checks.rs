//! Running a finding's cases on the other device kinds.

use std::collections::BTreeSet;

use proto::{Blame, CheckCase, CheckReport, CheckTask, Due, Finding, Opinion, State};

use super::{Findings, blame, cause, history, releases, standing, standing_mut, twins};
use crate::fleet::{Kinds, Unit};
use crate::store::Table;
use crate::{Result, Store};

/// The chance that a case which still fails gets through all its runs.
const MISS: f64 = 0.001;
const MAX_RUNS: f64 = 20_000.0;

/// Assumes half the measured rate, which comes from few runs and from another moment.
pub(crate) fn runs_to_pass(reproduces: f64) -> u32 {
    let rate = reproduces.clamp(1e-6, 1.0) / 2.0;
    (MISS.ln() / (1.0 - rate).ln()).ceil().min(MAX_RUNS) as u32
}

pub(super) fn is_due(finding: &Finding, kind: u32) -> bool {
    match standing(finding, kind).map_or(Due::Opinion, |standing| standing.due()) {
        _ if finding.provisional.is_some() => false,
        Due::No => false,
        Due::Opinion => finding.state() != State::Ignored && !finding.fatal,
        Due::Recheck => true,
    }
}

fn opinion(finding: &Finding, report: &CheckReport, kind: u32, kinds: &Kinds) -> Opinion {
    let Some(check) = report.check else {
        return Opinion::CannotRun;
    };
    let variant = |index: u32| finding.variants.get(index as usize);
    if check.failures > 0 {
        return match variant(check.variant) {
            Some(variant) if variant.failure() == check.failure() => Opinion::Fails,
            _ => Opinion::Inconclusive,
        };
    }
    let on_line = |other| releases::same_line(kinds.device(other), kinds.device(kind));
    let showed_here = |&index: &u32| {
        let mut standings = finding.standings.iter();
        variant(index).is_some_and(|variant| on_line(cause::kind(variant)))
            || standings.any(|it| it.failing_variant() == Some(index as usize) && on_line(it.kind))
    };
    match report.skipped.iter().any(showed_here) {
        true => Opinion::CannotRun,
        false => Opinion::Passes,
    }
}

impl Findings {
    /// Starts keeping track of what the kind should check.
    pub fn watch(&mut self, kind: u32) {
        self.due.entry(kind).or_insert_with(|| {
            let due = self.all.values().filter(|finding| is_due(finding, kind));
            due.map(|finding| finding.id.clone()).collect()
        });
    }

    pub fn due(&self, kind: u32) -> impl Iterator<Item = &String> {
        self.due.get(&kind).into_iter().flatten()
    }

    /// Every variant runs: compiler bugs are fragile, and a kind may fail only the one found on it.
    pub fn check_task(&self, id: &str, store: &Store) -> Result<CheckTask> {
        let finding = &self.all[id];
        let cases = finding.variants.iter().map(|variant| {
            let reproduces = variant
                .essence
                .as_ref()
                .map_or(1.0, |essence| essence.reproduces);
            Ok(CheckCase {
                case: store.get(Table::Case, variant.case)?,
                runs: runs_to_pass(reproduces),
                failure: variant.failure,
            })
        });
        Ok(CheckTask {
            finding: id.into(),
            revision: finding.revision,
            cases: cases.collect::<Result<_>>()?,
        })
    }

    pub fn take_check(&mut self, report: CheckReport, unit: &Unit, kinds: &Kinds) {
        let kind = unit.seat.kind;
        let current = |finding: &&Finding| {
            let due = is_due(finding, kind) || twins::is_due(finding, unit.seat);
            finding.provisional.is_none()
                && (report.fatal || (finding.revision == report.revision && due))
        };
        let Some(mut finding) = self.all.get(&report.finding).filter(current).cloned() else {
            return;
        };
        let opinion = opinion(&finding, &report, kind, kinds);
        finding.fatal |= report.fatal;
        let is_sound_twin =
            finding.blame() == Blame::Hardware && !twins::may_show(&finding, unit.seat.unit);
        // A twin that cannot run the cases has answered too, but says nothing for the hardware.
        match releases::is_verdict(opinion) {
            true => twins::record(&mut finding, unit, opinion == Opinion::Fails),
            false => finding.witnesses.retain(|witness| witness.kind != kind),
        }
        let standing = standing_mut(&mut finding, kind);
        // The same build does not get better by itself, and a failure may depend on the load.
        let believed = standing.opinion() != Opinion::Fails
            || opinion == Opinion::Fails
            || (opinion == Opinion::Passes && standing.due() == Due::Recheck && !is_sound_twin);
        standing.set_due(Due::No);
        if believed && opinion == Opinion::Passes {
            finding.witnesses.retain(|witness| witness.kind != kind);
        }
        if believed {
            history::observe(&mut finding, kind, opinion, kinds, |finding| {
                let standing = standing_mut(finding, kind);
                standing.check = report.check.filter(|_| opinion != Opinion::CannotRun);
                standing.partial = opinion == Opinion::Passes && !report.skipped.is_empty();
            });
        }
        finding.set_blame(blame::of(&finding, kinds));
        self.put(finding);
    }

    /// Asks the kinds to run the findings again, and returns the findings' IDs.
    pub fn recheck(&mut self, typed: &[String], kinds: &BTreeSet<u32>) -> Result<Vec<String>> {
        let mut ids = BTreeSet::new();
        for id in typed {
            ids.insert(self.reduced(id)?.id.clone());
        }
        if typed.is_empty() {
            let wanted =
                |f: &&Finding| f.provisional.is_none() && f.state() != State::Ignored && !f.fatal;
            ids.extend(
                self.all
                    .values()
                    .filter(wanted)
                    .map(|finding| finding.id.clone()),
            );
        }
        for id in &ids {
            let mut finding = self.all[id].clone();
            finding.revision += 1;
            for &kind in kinds {
                standing_mut(&mut finding, kind).set_due(Due::Recheck);
            }
            self.put(finding);
        }
        Ok(ids.into_iter().collect())
    }
}

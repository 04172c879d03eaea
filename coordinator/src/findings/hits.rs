//! From a hit, through its provisional finding, to the finding of its cause.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use proto::reduce_report::Result as Outcome;
use proto::{
    Due, FailureKind, Fatal, Finding, Hit, Known, Opinion, Origin, Pending, Provisional,
    ReduceReport, State, Variant,
};

use super::filing::keep;
use super::releases::is_verdict;
use super::{Findings, NOWHERE, cause, count, queue, standing, standing_mut, twins};
use crate::error::require;
use crate::fleet::{Kinds, Seat, Unit};
use crate::store::Table;
use crate::{Result, Store, limits, now, random};

/// Cases that a provisional finding keeps. Further hits are only counted.
const MAX_PENDING: usize = 32;
/// How many known findings an agent tries to recognise: those that were hit last.
const MAX_KNOWN: usize = 256;

impl Findings {
    pub fn add_hit(&mut self, mut hit: Hit, origin: Origin, kinds: &Kinds, store: &mut Store) {
        limits::hit(&mut hit);
        if let Some(id) = self.told_by(hit.kind(), &hit.signature, origin, kinds) {
            return self.add_known(&id, origin.kind, 1);
        }
        let telling = cause::is_telling(hit.kind(), &hit.signature);
        let fits = |finding: &&Finding| {
            // A mark speaks of the hits that its author saw, and other causes may follow.
            (telling || finding.state() == State::Reducing)
                && finding.provisional.as_ref().is_some_and(|held| {
                    (held.failure, &held.signature) == (hit.kind, &hit.signature)
                })
        };
        let of_kind = self
            .index
            .provisional
            .get(&origin.kind)
            .into_iter()
            .flatten();
        let existing = of_kind.map(|id| &self.all[id]).find(fits).cloned();
        let mut finding = existing.unwrap_or_else(|| Finding {
            state: State::Reducing.into(),
            ..self.blank()
        });
        let provisional = finding.provisional.get_or_insert_with(|| Provisional {
            failure: hit.kind,
            signature: hit.signature.clone(),
            kind: origin.kind,
            reproduces: hit.reproduces,
            ..Default::default()
        });
        if provisional.pending.len() < MAX_PENDING {
            let pending = Pending {
                flaky: hit.reproduces < 1.0,
                ..waiting(origin)
            };
            store.put(Table::Hit, pending.case, &hit);
            provisional.pending.push(pending);
            // A flaky case takes a hundred times as long to reduce, so the steady ones go first.
            provisional.pending.sort_by_key(|pending| pending.flaky);
        }
        standing_mut(&mut finding, origin.kind).set_opinion(Opinion::Fails);
        count(&mut finding, 1, now());
        self.put(finding);
    }

    /// The finding that a crash or refusal belongs to by its message alone.
    fn told_by(
        &self,
        failure: FailureKind,
        signature: &str,
        origin: Origin,
        kinds: &Kinds,
    ) -> Option<String> {
        let fits = |finding: &&Finding| {
            let tells = |variant: &Variant| {
                variant.failure() == failure
                    && variant.signature == signature
                    && cause::can_show(variant, origin.kind, kinds)
            };
            // Where the finding's own cases pass, it takes a new one to show that it is there.
            let shows = match standing(finding, origin.kind).map(|standing| standing.opinion()) {
                Some(Opinion::Fails) => true,
                Some(Opinion::Passes) => false,
                _ => finding.state() != State::Fixed,
            };
            shows && twins::may_show(finding, origin.unit) && finding.variants.iter().any(tells)
        };
        let alike = self
            .index
            .by_signature
            .get(signature)?
            .iter()
            .map(|id| &self.all[id]);
        let oldest = alike
            .filter(fits)
            .min_by_key(|finding| finding.first_seen)?;
        Some(oldest.id.clone())
    }

    /// Moves the waiting hits with that message to the finding that it tells.
    fn settle(&mut self, signature: &str, kinds: &Kinds, store: &mut Store) {
        let told = self.provisionals().filter_map(|finding| {
            let held = finding
                .provisional
                .as_ref()
                .filter(|held| held.signature == signature)?;
            let mut heirs = held.pending.iter().map(|pending| {
                self.told_by(
                    held.failure(),
                    signature,
                    pending.origin.unwrap_or_default(),
                    kinds,
                )
            });
            let heir = heirs.next()??;
            heirs
                .all(|other| other.as_ref() == Some(&heir))
                .then(|| (finding.clone(), heir))
        });
        for (source, heir) in told.collect::<Vec<_>>() {
            let held = source.provisional.clone().unwrap_or_default();
            held.pending
                .iter()
                .for_each(|pending| store.delete(Table::Hit, pending.case));
            let mut finding = self.all[&heir].clone();
            super::triage::inherit_notes(&mut finding, &source);
            self.put(finding);
            self.add_known(&heir, held.kind, source.hits);
            self.retire(&source.id, &heir);
        }
    }

    /// Files a case that takes the machine down as it is.
    pub fn add_fatal(
        &mut self,
        fatal: Fatal,
        origin: Origin,
        unit: &Unit,
        kinds: &Kinds,
        store: &mut Store,
    ) {
        let (hit, whole) = (
            fatal.hit.unwrap_or_default(),
            fatal.whole.unwrap_or_default(),
        );
        let variant = keep(whole, hit, waiting(origin), 1, kinds, store);
        let id = self.file(variant, &Finding::default(), now(), unit, kinds, store);
        self.condemn(&id);
    }

    fn condemn(&mut self, id: &str) {
        self.put(Finding {
            fatal: true,
            ..self.all[id].clone()
        });
    }

    /// Counts hits that an agent recognised without reducing them.
    pub fn add_known(&mut self, id: &str, kind: u32, hits: u64) {
        let Some(mut finding) = self.recognised(id).cloned() else {
            return;
        };
        count(&mut finding, hits, now());
        finding.variants[0].hits += hits;
        // Recognition can be wrong, so only the finding's own case may say that it is back.
        let has_verdict = standing(&finding, kind).is_some_and(|it| is_verdict(it.opinion()));
        if finding.state() == State::Fixed && !has_verdict {
            let standing = standing_mut(&mut finding, kind);
            standing.due = standing.due.max(Due::Opinion.into());
        }
        self.put(finding);
    }

    fn recognised(&self, id: &str) -> Option<&Finding> {
        self.all
            .get(self.follow(id))
            .filter(|finding| finding.provisional.is_none())
    }

    /// A finding is not known on a kind where its own cases pass: a hit there has another cause.
    pub fn known(&self, seats: &[Seat], kinds: &Kinds) -> Vec<Known> {
        let owners: BTreeSet<_> = seats
            .iter()
            .flat_map(|seat| cause::owners(seat.kind, kinds))
            .collect();
        let latest = owners
            .iter()
            .filter_map(|owner| self.index.by_owner.get(owner));
        let latest = latest.flat_map(|ids| ids.iter().rev().take(MAX_KNOWN));
        let latest: BTreeSet<_> = latest.map(Reverse).collect();
        let findings = latest.into_iter().map(|Reverse((_, id))| &self.all[id]);
        let anchors = findings.flat_map(|f| cause::anchors(f).map(move |v| (f, v)));
        let known = anchors.map(|(finding, variant)| {
            let shows = |&Seat { kind, unit, .. }: &Seat| {
                twins::may_show(finding, unit)
                    && cause::can_show(variant, kind, kinds)
                    && standing(finding, kind).is_none_or(|s| s.opinion() != Opinion::Passes)
            };
            Known {
                finding: finding.id.clone(),
                failure: variant.failure,
                essence: variant.essence.clone(),
                signature: variant.signature.clone(),
                devices: (0..)
                    .zip(seats)
                    .filter(|(_, seat)| shows(seat))
                    .map(|(i, _)| i)
                    .collect(),
            }
        });
        known
            .filter(|known| !known.devices.is_empty())
            .take(MAX_KNOWN)
            .collect()
    }

    fn provisionals(&self) -> impl Iterator<Item = &Finding> {
        self.index
            .provisional
            .values()
            .flatten()
            .map(|id| &self.all[id])
    }

    pub fn take_reduction(
        &mut self,
        report: ReduceReport,
        unit: &Unit,
        kinds: &Kinds,
        store: &mut Store,
    ) -> Result<()> {
        let held = self.provisionals().find_map(|finding| {
            let provisional = finding.provisional.as_ref()?;
            let index = provisional
                .pending
                .iter()
                .position(|pending| pending.case == report.case)?;
            Some((finding.clone(), provisional.clone(), index))
        });
        // Not held any more: this is the second report of it.
        let (Some((mut source, mut provisional, index)), Some(outcome)) = (held, report.result)
        else {
            return Ok(());
        };
        let hit: Hit = store.get(Table::Hit, report.case)?;
        let mut pending = provisional.pending[index];
        let stand_in = queue::is_stand_in(&pending, unit.seat);
        let origin = pending.origin.get_or_insert_default();
        (origin.kind, origin.unit) = (unit.seat.kind, unit.seat.unit);
        let signature = hit.signature.clone();
        // Each kept case stands for an equal share of the hits that were only counted.
        let share = source.hits / provisional.pending.len() as u64;
        let (heir, hits) = match outcome {
            Outcome::Saved(saved) => {
                store.put(
                    Table::Hit,
                    report.case,
                    &Hit {
                        case: saved.case,
                        ..hit
                    },
                );
                provisional.pending[index].seconds += limits::amount(saved.seconds, 1e6);
                self.put(Finding {
                    provisional: Some(provisional),
                    ..source
                });
                return Ok(());
            }
            Outcome::Lost(_) if !stand_in => (None, 1),
            Outcome::Lost(_) | Outcome::Unable(_) => {
                let opinion = match outcome {
                    Outcome::Lost(_) => Opinion::Passes,
                    _ => Opinion::CannotRun,
                };
                queue::note_try(&mut provisional.pending[index], unit.seat, opinion);
                source.provisional = Some(provisional);
                queue::conclude(&mut source, unit.seat.kind, kinds);
                self.put(source);
                return Ok(());
            }
            Outcome::Fatal(Fatal { hit, whole }) => {
                let variant = keep(
                    whole.unwrap_or_default(),
                    hit.unwrap_or_default(),
                    pending,
                    share,
                    kinds,
                    store,
                );
                let id = self.file(variant, &source, pending.found_at, unit, kinds, store);
                self.condemn(&id);
                (Some(id), share)
            }
            Outcome::Known(id) => {
                require!(
                    self.recognised(&id).is_some(),
                    "there is no known finding {id:?}"
                );
                self.add_known(&id, provisional.kind, share);
                (Some(id), share)
            }
            Outcome::Reduced(reduced) => {
                let variant = keep(reduced, hit, pending, share, kinds, store);
                (
                    Some(self.file(variant, &source, pending.found_at, unit, kinds, store)),
                    share,
                )
            }
        };
        if let Some(heir) = heir {
            provisional.reduced += 1;
            provisional.heir = heir;
        }
        store.delete(Table::Hit, report.case);
        provisional.pending.remove(index);
        source.hits -= hits;
        if provisional.pending.is_empty() {
            if !provisional.heir.is_empty() && source.hits > 0 {
                self.add_known(&provisional.heir, provisional.kind, source.hits);
            }
            self.retire(
                &source.id,
                if provisional.heir.is_empty() {
                    NOWHERE
                } else {
                    &provisional.heir
                },
            );
        } else {
            source.provisional = Some(provisional);
            queue::conclude(&mut source, unit.seat.kind, kinds);
            self.put(source);
        }
        if self.index.by_signature.contains_key(&signature) {
            self.settle(&signature, kinds, store);
        }
        Ok(())
    }
}

fn waiting(origin: Origin) -> Pending {
    Pending {
        case: random(),
        origin: Some(origin),
        found_at: now(),
        ..Pending::default()
    }
}

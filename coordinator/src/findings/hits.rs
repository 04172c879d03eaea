//! From a hit, through its provisional finding, to the finding of its cause.

use proto::reduce_report::Result as Outcome;
use proto::{
    Due, FailureKind, Finding, Hit, Known, Opinion, Origin, Pending, Provisional, ReduceReport,
    Reduced, State, Variant,
};

use super::{Findings, NOWHERE, cause, history, standing, standing_mut};
use crate::error::require;
use crate::fleet::{Fleet, Job, Kinds, Seat};
use crate::store::Table;
use crate::{Result, Store, now, random, report};

/// Cases that a provisional finding keeps. Further hits are only counted.
const MAX_PENDING: usize = 32;
/// How many known findings an agent tries to recognise: those that were hit last.
const MAX_KNOWN: usize = 256;
const MAX_SIGNATURE_CHARS: usize = 500;

impl Findings {
    pub fn add_hit(&mut self, mut hit: Hit, origin: Origin, store: &mut Store) {
        hit.signature = hit.signature.chars().take(MAX_SIGNATURE_CHARS).collect();
        let telling = cause::is_telling(hit.kind(), &hit.signature);
        let fits = |finding: &&Finding| {
            // A mark speaks of the hits that its author saw, and other causes may follow.
            (telling || finding.state() == State::Reducing)
                && finding.provisional.as_ref().is_some_and(|held| {
                    (held.failure, &held.signature, held.kind)
                        == (hit.kind, &hit.signature, origin.kind)
                })
        };
        let existing = self.provisionals().find(fits).cloned();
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
            let case = random();
            store.put(Table::Hit, case, &hit);
            provisional.pending.push(Pending {
                case,
                origin: Some(origin),
                found_at: now(),
                seconds: 0.0,
            });
        }
        standing_mut(&mut finding, origin.kind).set_opinion(Opinion::Fails);
        count(&mut finding, 1, now());
        if finding.state() == State::Fixed {
            history::set_state(&mut finding, State::Regressed);
        }
        self.put(finding);
    }

    /// Counts hits that an agent recognised without reducing them.
    pub fn add_known(&mut self, id: &str, kind: u32, hits: u64, kinds: &Kinds) {
        let Some(mut finding) = self.recognised(id).cloned() else {
            return;
        };
        count(&mut finding, hits, now());
        finding.variants[0].hits += hits;
        // Recognition can be wrong, so only the finding's own case may say that it is back.
        if finding.state() == State::Fixed && !history::is_fixed(&finding, kinds) {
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
        let mut findings: Vec<_> = self.all.values().collect();
        findings.sort_unstable_by_key(|finding| std::cmp::Reverse(finding.last_seen));
        let anchors = findings
            .into_iter()
            .flat_map(|f| cause::anchors(f).map(move |v| (f, v)));
        let known = anchors.map(|(finding, variant)| {
            let shows = |kind| {
                cause::can_show(variant, kinds.device(kind))
                    && standing(finding, kind).is_none_or(|s| s.opinion() != Opinion::Passes)
            };
            Known {
                finding: finding.id.clone(),
                failure: variant.failure,
                essence: variant.essence.clone(),
                signature: variant.signature.clone(),
                devices: (0..)
                    .zip(seats)
                    .filter(|(_, seat)| shows(seat.kind))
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
        self.provisional.iter().map(|id| &self.all[id])
    }

    pub fn unreduced(&self) -> impl Iterator<Item = &Provisional> {
        let wanted = self
            .provisionals()
            .filter(|finding| finding.state() != State::Ignored);
        wanted.filter_map(|finding| finding.provisional.as_ref())
    }

    /// The most urgent first.
    pub fn ready_to_reduce(&self, fleet: &Fleet) -> Vec<Pending> {
        let mut ready = Vec::new();
        for provisional in self.unreduced() {
            let job = |pending: &Pending| Job::Reduce { case: pending.case };
            let busy = provisional
                .pending
                .iter()
                .filter(|p| fleet.is_busy(&job(p)))
                .count();
            // Once one case is reduced, others of its cause are recognised for next to nothing,
            // so few are reduced side by side.
            let room = (1 + provisional.reduced as usize / 4).saturating_sub(busy);
            let free = provisional
                .pending
                .iter()
                .filter(|p| fleet.is_free(&job(p)))
                .take(room);
            // Each step of reducing a hang waits for the timeout.
            let slow = provisional.failure() == FailureKind::Hang;
            let turn = (
                provisional.reduced > 0 || busy > 0,
                slow,
                provisional.reduced,
            );
            ready.extend(free.map(|pending| (turn, *pending)));
        }
        ready.sort_by_key(|(turn, pending)| (*turn, pending.found_at));
        ready.into_iter().map(|(_, pending)| pending).collect()
    }

    pub fn take_reduction(
        &mut self,
        report: ReduceReport,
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
        let pending = provisional.pending[index];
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
                provisional.pending[index].seconds += saved.seconds;
                self.put(Finding {
                    provisional: Some(provisional),
                    ..source
                });
                return Ok(());
            }
            Outcome::Lost(_) => (None, 1),
            Outcome::Known(id) => {
                require!(
                    self.recognised(&id).is_some(),
                    "there is no known finding {id:?}"
                );
                self.add_known(&id, provisional.kind, share, kinds);
                (Some(id), share)
            }
            Outcome::Reduced(reduced) => {
                let variant = keep(reduced, hit, pending, share, kinds, store)?;
                (
                    Some(self.file(variant, &source, pending.found_at, kinds, store)),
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
                self.add_known(&provisional.heir, provisional.kind, source.hits, kinds);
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
            self.put(Finding {
                provisional: Some(provisional),
                ..source
            });
        }
        Ok(())
    }

    /// Puts a reduced case in the finding of its cause, and returns that finding's ID.
    fn file(
        &mut self,
        variant: Variant,
        source: &Finding,
        found_at: u64,
        kinds: &Kinds,
        store: &mut Store,
    ) -> String {
        let existing = cause::closest(self.all.values(), &variant).cloned();
        let mut finding = existing.unwrap_or_else(|| {
            let state = if source.state() == State::Reducing {
                State::Open
            } else {
                source.state()
            };
            Finding {
                state: state.into(),
                ..self.blank()
            }
        });
        super::triage::inherit_notes(&mut finding, source);
        let kind = cause::kind(&variant);
        count(&mut finding, variant.hits, found_at);
        history::observe(&mut finding, kind, Opinion::Fails, kinds, |finding| {
            if let Some(case) = cause::absorb(finding, variant) {
                store.delete(Table::Case, case);
                store.delete(Table::Reproducer, case);
            }
        });
        // The digest of a wrong result is needed to compare kinds.
        let wrong = finding.variants[0].failure() == FailureKind::WrongResult;
        let standing = standing_mut(&mut finding, kind);
        if wrong && standing.check.is_none() && standing.due() == Due::No {
            standing.set_due(Due::Opinion);
        }
        let id = finding.id.clone();
        self.put(finding);
        id
    }
}

fn count(finding: &mut Finding, hits: u64, found_at: u64) {
    finding.hits += hits;
    finding.first_seen = finding.first_seen.min(found_at);
    finding.last_seen = finding.last_seen.max(found_at);
    finding.changed_at = now();
}

/// Stores a reduced case and its files.
fn keep(
    reduced: Reduced,
    hit: Hit,
    pending: Pending,
    hits: u64,
    kinds: &Kinds,
    store: &mut Store,
) -> Result<Variant> {
    let mut reproducer = reduced.reproducer.unwrap_or_default();
    for file in &reproducer.files {
        let allowed = file.has_plain_name() && file.name != report::NAME;
        require!(
            allowed,
            "a reproducer cannot have a file named {:?}",
            file.name
        );
    }
    let telling = cause::is_telling(hit.kind(), &hit.signature);
    reproducer.message = hit.message;
    let mut essence = reduced.essence.unwrap_or_default();
    essence.seconds += pending.seconds;
    store.put(Table::Case, pending.case, &reduced.case);
    store.put(Table::Reproducer, pending.case, &reproducer);
    Ok(Variant {
        case: pending.case,
        origin: pending.origin,
        failure: hit.kind,
        signature: if telling {
            hit.signature
        } else {
            String::new()
        },
        owner: cause::owner(
            essence.layer(),
            kinds.device(pending.origin.unwrap_or_default().kind),
        ),
        essence: Some(essence),
        hits,
        pinned: false,
    })
}

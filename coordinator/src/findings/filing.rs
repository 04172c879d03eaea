//! Putting a reduced case in the finding of its cause.

use proto::{Due, FailureKind, Finding, Hit, Opinion, Pending, Reduced, State, Variant};

use super::{Findings, cause, count, history, standing_mut, twins};
use crate::fleet::{Kinds, Unit};
use crate::store::Table;
use crate::{Store, limits};

impl Findings {
    /// Puts a reduced case in the finding of its cause, and returns that finding's ID.
    pub(super) fn file(
        &mut self,
        variant: Variant,
        source: &Finding,
        found_at: u64,
        unit: &Unit,
        kinds: &Kinds,
        store: &mut Store,
    ) -> String {
        let of_owner = self
            .index
            .by_owner
            .get(&variant.owner)
            .into_iter()
            .flatten();
        let mut kin = cause::kin(of_owner.map(|(_, id)| &self.all[id]), &variant).into_iter();
        let existing = kin.next().cloned();
        let duplicates = kin.filter(|other| cause::is_duplicate(other, &variant));
        let duplicates: Vec<_> = duplicates.cloned().collect();
        let mut finding = existing.unwrap_or_else(|| self.successor(source));
        super::triage::inherit_notes(&mut finding, source);
        let kind = cause::kind(&variant);
        count(&mut finding, variant.hits, found_at);
        twins::record(&mut finding, unit, true);
        history::observe(&mut finding, kind, Opinion::Fails, kinds, |finding| {
            let earlier: Vec<_> = finding.variants.iter().map(|it| it.case).collect();
            let mut variants = vec![variant];
            for other in duplicates {
                variants.append(&mut self.take_over(finding, other));
            }
            for case in variants
                .into_iter()
                .filter_map(|variant| cause::absorb(finding, variant))
            {
                store.delete(Table::Case, case);
                store.delete(Table::Reproducer, case);
            }
            renumber(finding, &earlier);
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

    /// A new finding that carries on from a provisional one. Its first variant has every kind asked again.
    fn successor(&self, source: &Finding) -> Finding {
        Finding {
            state: match source.state() {
                State::Reducing => State::Open.into(),
                state => state.into(),
            },
            standings: source.standings.clone(),
            ..self.blank()
        }
    }
}

/// Keeps each row on the variant that it names, now that the variants are no longer `earlier`.
fn renumber(finding: &mut Finding, earlier: &[u64]) {
    for standing in &mut finding.standings {
        let Some(check) = standing.check.filter(|check| check.failures > 0) else {
            continue;
        };
        let case = earlier.get(check.variant as usize);
        let index = finding
            .variants
            .iter()
            .position(|it| Some(&it.case) == case);
        standing.check = index.map(|index| proto::Check {
            variant: index as u32,
            ..check
        });
        if index.is_none() {
            standing.due = standing.due.max(Due::Opinion.into());
        }
    }
}

/// Stores a reduced case and its files.
pub(super) fn keep(
    reduced: Reduced,
    mut hit: Hit,
    pending: Pending,
    hits: u64,
    kinds: &Kinds,
    store: &mut Store,
) -> Variant {
    let mut reproducer = reduced.reproducer.unwrap_or_default();
    limits::hit(&mut hit);
    let telling = cause::is_telling(hit.kind(), &hit.signature);
    if reproducer.message.is_empty() {
        reproducer.message = hit.message;
    }
    let mut essence = reduced.essence.unwrap_or_default();
    essence.seconds += pending.seconds;
    store.put(Table::Case, pending.case, &reduced.case);
    store.put(Table::Reproducer, pending.case, &reproducer);
    Variant {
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
            pending.origin.unwrap_or_default().kind,
            kinds,
        ),
        essence: Some(essence),
        hits,
        pinned: false,
    }
}

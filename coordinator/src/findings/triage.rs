//! What people do to findings: mark, merge and split.

use std::collections::BTreeMap;

use proto::{
    Due, Finding, MarkRequest, MergeRequest, Note, Opinion, SplitRequest, Standing, State, Summary,
    Variant,
};

use super::{Findings, blame, cause, history, query, standing, standing_mut};
use crate::error::require;
use crate::fleet::Kinds;
use crate::{Result, now};

const MAX_NOTE_CHARS: usize = 4000;
const MAX_LINK_CHARS: usize = 2000;

impl Findings {
    pub fn mark(&mut self, request: MarkRequest, kinds: &Kinds) -> Result<Summary> {
        let mut finding = self.resolve(&request.id)?.clone();
        let state = match request.state() {
            State::Open if finding.provisional.is_some() => State::Reducing,
            state => state,
        };
        require!(
            state != State::Reducing || finding.provisional.is_some(),
            "finding {} is reduced already; mark it open",
            finding.id
        );
        if let Some(text) = request.note.filter(|text| !text.trim().is_empty()) {
            require!(
                text.chars().count() <= MAX_NOTE_CHARS,
                "a note has at most {MAX_NOTE_CHARS} characters"
            );
            finding.notes.push(Note { at: now(), text });
        }
        if let Some(link) = request.link {
            let web = link.starts_with("https://") || link.starts_with("http://");
            let odd = link.contains(|c: char| c.is_whitespace() || c.is_control());
            require!(
                link.is_empty() || (web && !odd),
                "the link must be an http or https address"
            );
            require!(
                link.chars().count() <= MAX_LINK_CHARS,
                "a link has at most {MAX_LINK_CHARS} characters"
            );
            finding.link = link;
        }
        history::set_state(&mut finding, state);
        let summary = query::summary(&finding, kinds);
        self.put(finding);
        Ok(summary)
    }

    /// Pinned variants are never dropped and draw in their like, which makes the merge stick.
    pub fn merge(&mut self, request: MergeRequest, kinds: &Kinds) -> Result<Summary> {
        let mut finding = self.reduced(&request.into)?.clone();
        let mut others = BTreeMap::new();
        for id in &request.others {
            let other = self.reduced(id)?;
            require!(
                other.id != finding.id,
                "{id} and {} are one finding already",
                request.into
            );
            others.insert(other.id.clone(), other.clone());
        }
        finding.variants[0].pinned = true;
        for mut other in others.into_values() {
            other.variants[0].pinned = true;
            if finding.state() == State::Fixed {
                finding.state = other.state;
            }
            forget_unshared_passes(&mut finding, &other);
            forget_unshared_passes(&mut other, &finding);
            let mut variants = self.take_over(&mut finding, other);
            finding.variants.append(&mut variants);
        }
        finding.variants.sort_by_key(cause::rank);
        Ok(self.reshaped(finding, kinds))
    }

    /// Retires `other` in favour of `finding`, which gets all of it but the variants that this returns.
    pub(super) fn take_over(&mut self, finding: &mut Finding, mut other: Finding) -> Vec<Variant> {
        inherit_notes(finding, &other);
        finding.fatal |= other.fatal;
        finding.witnesses.append(&mut other.witnesses);
        finding.hits += other.hits;
        finding.first_seen = finding.first_seen.min(other.first_seen);
        finding.last_seen = finding.last_seen.max(other.last_seen);
        for theirs in other.standings {
            let ours = standing_mut(finding, theirs.kind);
            if ours.opinion() == Opinion::Unchecked || theirs.opinion() == Opinion::Fails {
                *ours = theirs;
                // Its check names a variant by its place in the other finding.
                if ours.check.take_if(|check| check.failures > 0).is_some() {
                    ours.due = ours.due.max(Due::Opinion.into());
                }
            }
        }
        self.retire(&other.id, &finding.id);
        other.variants
    }

    /// Later cases go to the closest finding, which makes the split stick.
    pub fn split(&mut self, request: SplitRequest, kinds: &Kinds) -> Result<Summary> {
        let mut old = self.reduced(&request.id)?.clone();
        let (id, count) = (&old.id, old.variants.len());
        let mut chosen = Vec::new();
        for &index in &request.variants {
            require!(
                (index as usize) < count,
                "finding {id} has variants 1 to {count}"
            );
            chosen.push(&old.variants[index as usize]);
        }
        // The same cause on other kinds goes along, since later cases could not tell them apart.
        let leaves = |variant: &Variant| chosen.iter().any(|one| cause::is_twin(one, variant));
        let (leaving, staying): (Vec<_>, Vec<_>) = old.variants.iter().cloned().partition(leaves);
        require!(
            !leaving.is_empty() && !staying.is_empty(),
            "a split must leave a variant with other traits on each side; `shaderfarm findings show {id}` lists them"
        );
        let mut new = Finding {
            first_seen: old.first_seen,
            last_seen: old.last_seen,
            fatal: old.fatal,
            regressed_at: old.regressed_at,
            // What was reported is the finding that keeps the link.
            state: match old.state() {
                State::Reported => State::Open.into(),
                state => state.into(),
            },
            ..self.blank()
        };
        let whole = old.clone();
        for (finding, variants) in [(&mut old, staying), (&mut new, leaving)] {
            finding.hits = variants.iter().map(|variant| variant.hits).sum();
            finding.standings = share_of_standings(&whole, &variants);
            finding.witnesses.clear();
            finding.variants = variants;
            finding.variants[0].pinned = true;
        }
        self.reshaped(old, kinds);
        Ok(self.reshaped(new, kinds))
    }

    fn reshaped(&mut self, mut finding: Finding, kinds: &Kinds) -> Summary {
        cause::ask_again(&mut finding);
        finding.set_blame(blame::of(&finding, kinds));
        finding.changed_at = now();
        let summary = query::summary(&finding, kinds);
        self.put(finding);
        summary
    }
}

/// A kind passes two findings together only if it passed each.
fn forget_unshared_passes(finding: &mut Finding, other: &Finding) {
    for ours in &mut finding.standings {
        let theirs = standing(other, ours.kind).map(|theirs| theirs.opinion());
        if ours.opinion() == Opinion::Passes && theirs != Some(Opinion::Passes) {
            *ours = Standing {
                kind: ours.kind,
                due: ours.due,
                ..Standing::default()
            };
        }
    }
}

/// What is still known of some of a finding's variants. A pass was of all, but a failure of one.
fn share_of_standings(whole: &Finding, variants: &[Variant]) -> Vec<Standing> {
    let holds = |standing: &&Standing| {
        let named = standing
            .failing_variant()
            .and_then(|index| whole.variants.get(index));
        let failed = |variant| cause::kind(variant) == standing.kind || named == Some(variant);
        standing.opinion() != Opinion::Fails || variants.iter().any(failed)
    };
    whole.standings.iter().filter(holds).copied().collect()
}

pub(super) fn inherit_notes(heir: &mut Finding, from: &Finding) {
    let mut notes = from.notes.clone();
    if heir.link.is_empty() {
        heir.link = from.link.clone();
    } else if !from.link.is_empty() && from.link != heir.link {
        notes.push(Note {
            at: from.first_seen,
            text: format!("Also tracked at {}", from.link),
        });
    }
    notes.retain(|note| !heir.notes.contains(note));
    heir.notes.append(&mut notes);
    heir.notes.sort_by_key(|note| note.at);
}

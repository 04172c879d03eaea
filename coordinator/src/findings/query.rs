//! Findings as people see them.

use std::borrow::Cow;

use proto::{
    FailureKind, Finding, FindingList, FindingView, Hit, Opinion, Order, Query, Reproducer, Row,
    State, Summary,
};

use super::releases::{Course, release};
use super::{Findings, cause};
use crate::fleet::Kinds;
use crate::store::Table;
use crate::{Result, Store};

const MAX_PAGE: u32 = 20_000;

impl Findings {
    pub fn list(&self, query: &Query, kinds: &Kinds) -> FindingList {
        let (text, device) = (query.text.to_lowercase(), query.device.to_lowercase());
        let describes = |d: &proto::Device| format!("{} {} {d}", d.vendor, d.name).to_lowercase();
        let selected: Vec<_> = kinds
            .iter()
            .map(|(_, d)| {
                let wanted = &query.failing_on;
                describes(d).contains(&device)
                    && (wanted.is_empty() || wanted.iter().any(|it| it.is_kind_of(d)))
            })
            .collect();
        let anywhere = device.is_empty() && query.failing_on.is_empty();
        let allows = |filter: &[i32], value: i32| filter.is_empty() || filter.contains(&value);
        let matches = |finding: &&Finding| {
            let mut failing = finding
                .standings
                .iter()
                .filter(|s| s.opinion() == Opinion::Fails);
            allows(&query.states, finding.state)
                && allows(&query.failures, failure(finding).into())
                && allows(&query.blames, finding.blame)
                && finding.changed_at >= query.changed_since
                && (anywhere || failing.any(|standing| selected[standing.kind as usize]))
                && (text.is_empty() || mentions(finding, &text))
        };
        let ranked = |(index, finding)| ((rank(finding, query.order()), index), finding);
        let mut found: Vec<_> = self
            .all
            .values()
            .filter(matches)
            .enumerate()
            .map(ranked)
            .collect();
        let total = found.len() as u32;
        let limit = if query.limit == 0 {
            MAX_PAGE
        } else {
            query.limit.min(MAX_PAGE)
        };
        let end = query.offset.saturating_add(limit) as usize;
        if end < found.len() {
            found.select_nth_unstable_by_key(end, |entry| entry.0);
            found.truncate(end);
        }
        // Only the page itself has to be in order.
        let start = found.len().min(query.offset as usize);
        if 0 < start && start < found.len() {
            found.select_nth_unstable_by_key(start, |entry| entry.0);
        }
        found[start..].sort_unstable_by_key(|entry| entry.0);
        let page = found[start..].iter();
        FindingList {
            findings: page.map(|(_, finding)| summary(finding, kinds)).collect(),
            total,
        }
    }

    pub fn view(&self, id: &str, kinds: &Kinds, store: &Store) -> Result<FindingView> {
        let finding = self.resolve(id)?;
        let mut reproducer = match finding
            .provisional
            .as_ref()
            .and_then(|held| held.pending.first())
        {
            Some(pending) => {
                let hit: Hit = store.get(Table::Hit, pending.case)?;
                Reproducer {
                    message: hit.message,
                    ..Default::default()
                }
            }
            None => store.get(Table::Reproducer, finding.variants[0].case)?,
        };
        if finding.blame() == proto::Blame::Hardware {
            let verdicts = finding.witnesses.iter().map(|witness| match witness.fails {
                true => format!("It fails on the device in {}.", witness.name),
                false => format!("It passes on its twin in {}.", witness.name),
            });
            reproducer.evidence = verdicts.collect();
        }
        let mut rows: Vec<_> = finding
            .standings
            .iter()
            .map(|&s| (kinds.device(s.kind), s))
            .collect();
        rows.sort_by_cached_key(|&(d, _)| (&d.driver, release(d, kinds), d.backend));
        let row = |(device, standing): (&proto::Device, _)| Row {
            device: Some(device.clone()),
            standing: Some(standing),
        };
        let course = Course::of(finding, kinds);
        Ok(FindingView {
            summary: Some(summary(finding, kinds)),
            reproducer: Some(reproducer),
            rows: rows.into_iter().map(row).collect(),
            histories: course.histories(),
            main_history: course.main_history(),
            finding: Some(finding.clone()),
        })
    }
}

/// Lower comes first.
fn rank(finding: &Finding, order: Order) -> (u64, u64) {
    let first = match order {
        Order::Attention => match finding.state() {
            State::Regressed => 0,
            State::Open => 1,
            State::Reducing => 2,
            State::Reported => 3,
            State::Fixed => 4,
            State::Ignored => 5,
        },
        Order::Hits => 0,
        Order::Newest => !finding.first_seen,
        Order::LastSeen => !finding.last_seen,
        Order::Size => finding
            .variants
            .first()
            .map_or(u64::MAX, |best| cause::size(best).0.into()),
    };
    (first, !finding.hits)
}

fn mentions(finding: &Finding, text: &str) -> bool {
    let mut lower = String::new();
    // A search passes over all findings, so the usual text is folded without allocating.
    let mut has = |words: &str| {
        words.clone_into(&mut lower);
        match words.is_ascii() {
            true => lower.make_ascii_lowercase(),
            false => lower = words.to_lowercase(),
        }
        lower.contains(text)
    };
    has(&title(finding))
        || has(&finding.link)
        || finding.notes.iter().any(|note| has(&note.text))
        || finding
            .variants
            .iter()
            .any(|v| has(&v.signature) || v.essence.iter().flat_map(|e| &e.traits).any(|t| has(t)))
}

fn failure(finding: &Finding) -> FailureKind {
    match &finding.provisional {
        Some(provisional) => provisional.failure(),
        None => finding.variants[0].failure(),
    }
}

fn title(finding: &Finding) -> Cow<'_, str> {
    match &finding.provisional {
        Some(held) if held.signature.is_empty() => "not reduced yet".into(),
        Some(held) => format!("not reduced yet: {}", held.signature).into(),
        None => finding.variants[0]
            .essence
            .as_ref()
            .map_or("", |essence| &essence.title)
            .into(),
    }
}

pub(super) fn summary(finding: &Finding, kinds: &Kinds) -> Summary {
    let essence = finding
        .variants
        .first()
        .and_then(|best| best.essence.as_ref());
    let (kind, reproduces) = match &finding.provisional {
        Some(provisional) => (provisional.kind, provisional.reproduces),
        None => (
            cause::kind(&finding.variants[0]),
            essence.map_or(0.0, |e| e.reproduces),
        ),
    };
    let regression = (finding.state() == State::Regressed)
        .then(|| Course::of(finding, kinds).main_history()?.last_bad);
    Summary {
        regressed_on: regression
            .flatten()
            .map(|it| it.to_string())
            .unwrap_or_default(),
        id: finding.id.clone(),
        failure: failure(finding).into(),
        state: finding.state,
        blame: finding.blame,
        hits: finding.hits,
        title: title(finding).into(),
        statements: essence.map(|essence| essence.statements),
        instructions: essence.map(|essence| essence.instructions),
        reduce_seconds: essence.map(|essence| essence.seconds),
        reproduces,
        found_on: kinds.name(kind).into(),
        first_seen: finding.first_seen,
        last_seen: finding.last_seen,
        regressed_at: finding.regressed_at,
        link: finding.link.clone(),
    }
}

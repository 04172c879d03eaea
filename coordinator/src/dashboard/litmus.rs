//! How weak each device's memory is, and the outcomes of one test on one kind.

use std::collections::BTreeMap;

use askama::Template;
use axum::Extension;
use axum::extract::{Query, State};
use generator::litmus::{self, Test};
use proto::{Bin, Device, Histogram, OutcomeClass, Role};
use serde::Deserialize;

use super::page::{Answer, Frame, Section, render};
use super::{Site, words};
use crate::{Farm, Result};

#[derive(Template)]
#[template(path = "litmus.html")]
struct Litmus {
    frame: Frame,
    columns: Vec<(u32, Device)>,
    /// The tests that have run, each with its results by kind.
    rows: Vec<(Test, BTreeMap<u32, Results>)>,
    chosen: Option<Chosen>,
}

/// Of all variants of a test on one kind.
#[derive(Default)]
struct Results {
    instances: f64,
    forbidden: f64,
    /// Of the variant with the most.
    weak_per_second: f64,
}

struct Chosen {
    test: Test,
    kind: u32,
    device: Device,
    variants: Vec<Histogram>,
}

#[derive(Deserialize)]
pub struct Wish {
    test: Option<String>,
    kind: Option<u32>,
}

pub async fn page(
    State(site): State<Site>,
    Extension(role): Extension<Role>,
    Query(wish): Query<Wish>,
) -> Answer {
    render(
        &site
            .farm
            .off_thread(move |farm| Litmus::new(farm, role, &wish))
            .await?,
    )
}

fn total(histogram: &Histogram, class: Option<OutcomeClass>) -> f64 {
    let bins = histogram.bins.iter();
    let bins = bins.filter(|bin| class.is_none_or(|class| bin.class() == class));
    bins.map(|bin| bin.count as f64).sum()
}

impl Litmus {
    fn new(farm: &Farm, role: Role, wish: &Wish) -> Result<Self> {
        let state = farm.state()?;
        let histograms = &state.activity.histograms;
        let mut rows: Vec<_> = litmus::tests()
            .into_iter()
            .map(|test| (test, BTreeMap::new()))
            .collect();
        let mut columns = BTreeMap::new();
        for histogram in histograms.iter() {
            let Some((_, row)) = rows.iter_mut().find(|row| row.0.name() == histogram.test) else {
                continue;
            };
            let results: &mut Results = row.entry(histogram.kind).or_default();
            results.instances += total(histogram, None);
            results.forbidden += total(histogram, Some(OutcomeClass::Forbidden));
            let weak = total(histogram, Some(OutcomeClass::Weak));
            results.weak_per_second = results.weak_per_second.max(weak / histogram.seconds);
            columns.insert(histogram.kind, state.kinds.device(histogram.kind));
        }
        rows.retain(|row| !row.1.is_empty());
        let mut columns: Vec<_> = columns
            .into_iter()
            .map(|(kind, it)| (kind, it.clone()))
            .collect();
        columns.sort_by_cached_key(|(_, device)| device.to_string());

        let cells = rows.iter().flat_map(|(test, row)| {
            row.iter()
                .map(move |(&kind, results)| (test, kind, results))
        });
        let chosen = cells.min_by_key(|&(test, kind, results)| {
            let is_wished = (wish.test.as_deref(), wish.kind) == (Some(test.name()), Some(kind));
            (
                !is_wished,
                results.forbidden == 0.0,
                results.weak_per_second == 0.0,
            )
        });
        let chosen = chosen.map(|(test, kind, _)| {
            let variants = histograms
                .iter()
                .filter(|it| it.kind == kind && it.test == test.name());
            Chosen {
                test: test.clone(),
                kind,
                device: state.kinds.device(kind).clone(),
                variants: variants.cloned().collect(),
            }
        });
        Ok(Self {
            frame: Frame::new(Section::Litmus, role),
            columns,
            rows,
            chosen,
        })
    }

    fn is_chosen(&self, test: &Test, kind: &u32) -> bool {
        (self.chosen.iter()).any(|chosen| (&chosen.test, &chosen.kind) == (test, kind))
    }

    fn caption(&self, histogram: &Histogram) -> String {
        let instances = total(histogram, None);
        let seen = [OutcomeClass::Weak, OutcomeClass::Forbidden].map(|class| {
            let count = total(histogram, Some(class));
            let (share, rate) = (
                words::percent(count / instances),
                words::brief(count / histogram.seconds),
            );
            (count > 0.0).then(|| format!("{share} {class}, {rate} a second"))
        });
        let seen = seen
            .into_iter()
            .flatten()
            .reduce(|a, b| format!("{a}; {b}"));
        let (instances, time) = (words::brief(instances), words::span(histogram.seconds));
        format!(
            "{instances} instances in {time}; {}",
            seen.as_deref().unwrap_or("none weak")
        )
    }

    /// On a linear scale, the outcomes that matter would have no bar.
    fn bar(&self, histogram: &Histogram, bin: &Bin) -> String {
        let share = (bin.count as f64).ln_1p() / total(histogram, None).max(1.0).ln_1p();
        format!("{share:.3}")
    }
}

//! A finding's life cycle: in which driver versions it came and went.

use std::collections::BTreeMap;

use proto::{Device, Finding, History, Opinion, State};

use super::{blame, cause, standing_mut};
use crate::fleet::Kinds;
use crate::now;

/// Orders a driver's releases: by version, and builds of one version as the store met them.
type Release = (Vec<u64>, u32);

/// The verdicts of kinds that differ only in the driver's release, oldest first.
struct Line<'a> {
    steps: Vec<(Release, &'a Device, Opinion)>,
    last_bad: usize,
}

impl Line<'_> {
    fn driver(&self) -> (&str, &str) {
        driver(self.steps[0].1)
    }

    fn fixed_in(&self) -> Option<&Release> {
        self.steps.get(self.last_bad + 1).map(|step| &step.0)
    }
}

fn driver(device: &Device) -> (&str, &str) {
    (&device.vendor, &device.driver)
}

/// What stays the same when a device's driver is upgraded.
fn line_of(device: &Device) -> impl Ord {
    // A software device's name holds the version of its compiler.
    let model = (!device.software).then_some(&device.name);
    (driver(device), model, &device.settings, device.backend)
}

pub(super) fn same_line(a: &Device, b: &Device) -> bool {
    line_of(a) == line_of(b)
}

pub(super) fn release(device: &Device, kinds: &Kinds) -> Release {
    let same_build = |other: &Device| {
        (driver(other), &other.driver_version, &other.driver_build)
            == (driver(device), &device.driver_version, &device.driver_build)
    };
    let met = kinds
        .iter()
        .find(|(_, other)| same_build(other))
        .map_or(0, |(kind, _)| kind);
    // What follows the first dotted number is a commit or another library's version.
    let mut words = device
        .driver_version
        .split(|c: char| !c.is_ascii_digit() && c != '.');
    let version = words
        .find(|word| word.contains('.'))
        .unwrap_or(&device.driver_version);
    (
        version
            .split('.')
            .filter_map(|number| number.parse().ok())
            .collect(),
        met,
    )
}

/// The lines on which the finding has ever failed.
fn lines<'a>(finding: &Finding, kinds: &'a Kinds) -> Vec<Line<'a>> {
    let mut lines = BTreeMap::<_, Vec<_>>::new();
    for standing in &finding.standings {
        let device = kinds.device(standing.kind);
        let line = lines.entry(line_of(device)).or_default();
        for opinion in [standing.previous(), standing.opinion()] {
            if matches!(opinion, Opinion::Fails | Opinion::Passes) {
                line.push((release(device, kinds), device, opinion));
            }
        }
    }
    let lines = lines.into_values().filter_map(|mut steps| {
        steps.sort_by(|a, b| a.0.cmp(&b.0));
        let last_bad = steps.iter().rposition(|step| step.2 == Opinion::Fails)?;
        Some(Line { steps, last_bad })
    });
    lines.collect()
}

pub(super) fn histories(finding: &Finding, kinds: &Kinds) -> Vec<History> {
    let history = |line: Line| {
        let device = |index: usize| line.steps.get(index).map(|step| step.1.clone());
        // A release that passed one variant and then failed another was never good.
        let good = line.steps[..=line.last_bad]
            .windows(2)
            .rposition(|pair| pair[0].2 == Opinion::Passes && pair[0].0 != pair[1].0);
        History {
            last_good: good.and_then(device),
            first_bad: device(good.map_or(0, |good| good + 1)),
            last_bad: device(line.last_bad),
            fixed_in: device(line.last_bad + 1),
        }
    };
    lines(finding, kinds).into_iter().map(history).collect()
}

/// The drivers on which the finding was found. Another that fails its case has a bug of its own.
fn drivers<'a>(finding: &'a Finding, kinds: &'a Kinds) -> impl Iterator<Item = (&'a str, &'a str)> {
    finding
        .variants
        .iter()
        .map(|variant| driver(kinds.device(cause::kind(variant))))
}

/// Whether each of those drivers has a release that passes, after all that are known to fail.
pub(super) fn is_fixed(finding: &Finding, kinds: &Kinds) -> bool {
    let lines = lines(finding, kinds);
    !finding.variants.is_empty()
        && drivers(finding, kinds).all(|driver| {
            let ours = || lines.iter().filter(move |line| line.driver() == driver);
            ours().filter_map(Line::fixed_in).max().is_some_and(|fix| {
                ours().all(|line| line.fixed_in().is_some() || line.steps[line.last_bad].0 < *fix)
            })
        })
}

/// Records a kind's verdict together with `change`, and draws the consequences.
pub(super) fn observe(
    finding: &mut Finding,
    kind: u32,
    opinion: Opinion,
    kinds: &Kinds,
    change: impl FnOnce(&mut Finding),
) {
    let was_fixed = is_fixed(finding, kinds);
    let is_new = finding.variants.is_empty();
    let standing = standing_mut(finding, kind);
    if standing.opinion() != opinion {
        standing.previous = standing.opinion;
        standing.set_opinion(opinion);
        standing.check = None;
    }
    change(finding);
    let fixed = is_fixed(finding, kinds);
    let ours = drivers(finding, kinds).any(|ours| ours == driver(kinds.device(kind)));
    let state = match finding.state() {
        State::Ignored => State::Ignored,
        _ if fixed && !was_fixed => State::Fixed,
        State::Fixed if opinion == Opinion::Fails && ours && !fixed && !is_new => State::Regressed,
        state => state,
    };
    set_state(finding, state);
    finding.set_blame(blame::of(finding, kinds));
}

pub(super) fn set_state(finding: &mut Finding, state: State) {
    if finding.state() != state {
        finding.set_state(state);
        finding.changed_at = now();
        if state == State::Regressed {
            finding.regressed_at = now();
        }
    }
}

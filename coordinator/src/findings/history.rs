//! A finding's life cycle: what each verdict does to its state.

use proto::{Device, Finding, Opinion, State};

use super::releases::{Course, is_verdict};
use super::{blame, standing_mut};
use crate::fleet::Kinds;
use crate::now;

/// Records a kind's verdict together with `change`, and draws the consequences.
pub(super) fn observe(
    finding: &mut Finding,
    kind: u32,
    opinion: Opinion,
    kinds: &Kinds,
    change: impl FnOnce(&mut Finding),
) {
    let earlier = finding.standings.clone();
    let standing = standing_mut(finding, kind);
    let is_news = standing.opinion() != opinion;
    if is_news {
        if opinion == Opinion::CannotRun {
            // Whatever it passed, those were other variants.
            standing.set_previous(Opinion::Unchecked);
        } else if is_verdict(standing.opinion()) {
            standing.previous = standing.opinion;
        }
        standing.set_opinion(opinion);
        (standing.check, standing.partial) = (None, false);
    }
    change(finding);
    let before = Course::with(finding, &earlier, kinds);
    let after = Course::of(finding, kinds);
    let state = match (finding.state(), opinion) {
        (State::Ignored, _) => State::Ignored,
        (_, Opinion::Passes) if after.is_fixed() => State::Fixed,
        (State::Regressed, Opinion::Passes)
            if before.has_regression() && !after.has_regression() =>
        {
            reopened(finding)
        }
        (_, Opinion::Fails) if is_news => {
            after_failure(finding, kinds.device(kind), &before, &after)
        }
        (state, _) => state,
    };
    set_state(finding, state);
    finding.set_blame(blame::of(finding, kinds));
}

/// The state once a kind fails that was not known to.
fn after_failure(finding: &Finding, device: &Device, before: &Course, after: &Course) -> State {
    let (state, release) = (finding.state(), after.release(device));
    let passed = before.newest(device).filter(|step| !step.fails);
    let passed = passed.map(|step| &step.release);
    if passed.is_some_and(|passed| *passed < release) {
        return State::Regressed;
    }
    let is_after = |version| Some(&release[0]) > version;
    match (before.is_fixed(), after.is_fixed()) {
        (false, true) => State::Fixed,
        (true, false) if passed == Some(&release) || is_after(before.fixed_in(device)) => {
            State::Regressed
        }
        // The release that passed on another line never mended this one.
        (true, false) if state == State::Fixed => reopened(finding),
        // A person who marks it fixed speaks of the releases to come.
        (false, false)
            if state == State::Fixed
                && after.affects(device)
                && is_after(before.last_bad(device)) =>
        {
            State::Regressed
        }
        _ => state,
    }
}

fn reopened(finding: &Finding) -> State {
    match finding.link.is_empty() {
        true => State::Open,
        false => State::Reported,
    }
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

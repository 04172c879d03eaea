//! Telling a broken device from a bug of its kind, by asking others of that kind.

use proto::{Blame, Finding, State, Witness};

use super::Findings;
use crate::fleet::{Seat, Unit};

/// How many twins are asked while all of them pass.
const TWINS: usize = 2;
const MAX_WITNESSES: usize = 16;

/// The one device that fails, where no other does.
fn loner(finding: &Finding) -> Option<&Witness> {
    let mut failing = finding.witnesses.iter().filter(|witness| witness.fails);
    let first = failing.next()?;
    failing
        .all(|other| other.unit == first.unit)
        .then_some(first)
}

fn passing_twins(finding: &Finding, loner: &Witness) -> usize {
    let passes = |twin: &&Witness| !twin.fails && twin.kind == loner.kind;
    finding.witnesses.iter().filter(passes).count()
}

pub(super) fn blame_hardware(finding: &Finding) -> bool {
    loner(finding).is_some_and(|loner| passing_twins(finding, loner) > 0)
}

/// The kind that should be asked again, and the device that need not be.
pub(super) fn wanted(finding: &Finding) -> Option<(u32, u64)> {
    let loner = loner(finding)?;
    let live = !finding.fatal && !matches!(finding.state(), State::Ignored | State::Fixed);
    (live && passing_twins(finding, loner) < TWINS).then_some((loner.kind, loner.unit))
}

pub(super) fn is_due(finding: &Finding, seat: Seat) -> bool {
    let answered = |witness: &Witness| (witness.kind, witness.unit) == (seat.kind, seat.unit);
    wanted(finding).is_some_and(|(kind, _)| kind == seat.kind)
        && !finding.witnesses.iter().any(answered)
}

/// A broken device's finding explains no other device's hit.
pub(super) fn may_show(finding: &Finding, unit: u64) -> bool {
    finding.blame() != Blame::Hardware || loner(finding).is_none_or(|loner| loner.unit == unit)
}

/// A device that has failed once stays a failing one, and only its twins' passes are of interest.
pub(super) fn record(finding: &mut Finding, unit: &Unit, fails: bool) {
    let Seat { kind, unit: id, .. } = unit.seat;
    let is_twin = loner(finding).is_some_and(|loner| loner.kind == kind);
    let witnesses = &mut finding.witnesses;
    if let Some(known) = witnesses
        .iter_mut()
        .find(|w| (w.kind, w.unit) == (kind, id))
    {
        known.fails |= fails;
    } else if (fails || is_twin) && witnesses.len() < MAX_WITNESSES {
        witnesses.push(Witness {
            kind,
            unit: id,
            name: unit.name.clone(),
            fails,
        });
    }
}

impl Findings {
    /// The findings that only a twin of this device has shown.
    pub fn due_as_twin(&self, seat: Seat) -> impl Iterator<Item = &String> {
        let lonely = self.index.lonely.get(&seat.kind).into_iter().flatten();
        let others = lonely.filter(move |&(&unit, _)| unit != seat.unit);
        others
            .flat_map(|(_, ids)| ids)
            .filter(move |&id| is_due(&self.all[id], seat))
    }
}

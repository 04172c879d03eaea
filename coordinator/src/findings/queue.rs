//! Which waiting cases a device may reduce.

use proto::{FailureKind, Finding, Opinion, Pending, Provisional, State};

use super::{Findings, history, releases};
use crate::fleet::{Fleet, Job, Kinds, Seat};
use crate::now;

/// How long a case that passes on a twin waits for the device that showed it, in milliseconds.
const TWIN_WAIT: u64 = 7 * 24 * 3600 * 1000;

/// Whether a pass on this device says nothing against the case, which is then kept.
pub(super) fn is_stand_in(pending: &Pending, seat: Seat) -> bool {
    let origin = pending.origin.unwrap_or_default();
    origin.kind != seat.kind
        || (origin.unit != 0 && origin.unit != seat.unit && !pending.twin_passed)
}

fn may_reduce(pending: &Pending, seat: Seat) -> bool {
    let origin = pending.origin.unwrap_or_default();
    if origin.kind != seat.kind {
        // Kinds are numbered as they are met, so each later release gets one try.
        return pending.passed_on.max(pending.unable_on) < Some(seat.kind);
    }
    origin.unit == seat.unit || !pending.twin_passed || now() > pending.found_at + TWIN_WAIT
}

/// A case that may be reduced now, and on which of the seats that were offered.
pub(crate) struct Ready {
    pub seat: usize,
    pub case: u64,
    pub seed: u64,
    pub stand_in: bool,
}

impl Findings {
    /// The provisional findings of the seat's kind, and of releases of its driver that no agent has.
    fn waiting_for<'a>(
        &'a self,
        seat: Seat,
        fleet: &'a Fleet,
        kinds: &'a Kinds,
    ) -> impl Iterator<Item = &'a Provisional> {
        let suits = move |kind: u32| {
            kind == seat.kind
                || (!fleet.has_kind(kind)
                    && releases::same_line(kinds.device(kind), kinds.device(seat.kind)))
        };
        let ids = self.index.provisional.iter();
        ids.filter(move |(kind, ids)| !ids.is_empty() && suits(**kind))
            .flat_map(|(_, ids)| ids)
            .map(|id| &self.all[id])
            .filter(|finding| finding.state() != State::Ignored)
            .filter_map(|finding| finding.provisional.as_ref())
    }

    /// How many cases the seats have yet to reduce, and in how many findings with none reduced.
    pub fn backlog(&self, seats: &[Seat], fleet: &Fleet, kinds: &Kinds) -> (u32, u32) {
        let mut cases = std::collections::HashSet::new();
        let mut untouched = 0;
        for &seat in seats {
            for held in self.waiting_for(seat, fleet, kinds) {
                let left = held.pending.iter().filter(|pending| {
                    may_reduce(pending, seat)
                        && !fleet.is_given_up(&Job::Reduce { case: pending.case })
                });
                let before = cases.len();
                cases.extend(left.map(|pending| pending.case));
                untouched += u32::from(cases.len() > before && held.reduced == 0);
            }
        }
        (cases.len() as u32, untouched)
    }

    /// The most urgent first.
    pub fn ready_to_reduce(&self, seats: &[Seat], fleet: &Fleet, kinds: &Kinds) -> Vec<Ready> {
        let job = |pending: &Pending| Job::Reduce { case: pending.case };
        let mut ready = Vec::new();
        for (index, &seat) in seats.iter().enumerate() {
            for held in self.waiting_for(seat, fleet, kinds) {
                let busy = held
                    .pending
                    .iter()
                    .filter(|p| fleet.is_busy(&job(p)))
                    .count();
                // Once one case is reduced, others of its cause are recognised for next to nothing,
                // so few are reduced side by side.
                let room = (1 + held.reduced as usize / 4).saturating_sub(busy);
                let free = held
                    .pending
                    .iter()
                    .filter(|p| may_reduce(p, seat) && fleet.is_free(&job(p)));
                // Each step of reducing a hang waits for the timeout.
                let slow = held.failure() == FailureKind::Hang;
                let turn = (held.reduced > 0 || busy > 0, slow, held.reduced);
                ready.extend(
                    free.take(room)
                        .map(|p| (turn, is_stand_in(p, seat), p, index)),
                );
            }
        }
        ready.sort_by_key(|&(turn, stand_in, p, _)| (turn, p.found_at, p.case, stand_in));
        ready.dedup_by_key(|entry| entry.2.case);
        let entry = |(_, stand_in, pending, seat): (_, _, &Pending, _)| Ready {
            seat,
            case: pending.case,
            seed: pending.origin.unwrap_or_default().seed,
            stand_in,
        };
        ready.into_iter().map(entry).collect()
    }
}

/// Keeps a case that a stand-in passes or cannot run.
pub(super) fn note_try(pending: &mut Pending, seat: Seat, opinion: Opinion) {
    match opinion {
        _ if pending.origin.unwrap_or_default().kind == seat.kind => pending.twin_passed = true,
        Opinion::Passes => pending.passed_on = Some(seat.kind),
        _ => pending.unable_on = Some(seat.kind),
    }
}

/// Gives another release its standing, once it has tried every case that still waits.
pub(super) fn conclude(finding: &mut Finding, kind: u32, kinds: &Kinds) {
    let cases = || finding.provisional.iter().flat_map(|held| &held.pending);
    let opinion = if cases().all(|case| case.passed_on == Some(kind)) {
        Opinion::Passes
    } else if cases().all(|case| [case.passed_on, case.unable_on].contains(&Some(kind))) {
        Opinion::CannotRun
    } else {
        return;
    };
    history::observe(finding, kind, opinion, kinds, |_| {});
}

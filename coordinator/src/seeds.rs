//! One campaign's seeds: who has which, what came back, and when the budget is spent.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use generator::Settings;
use proto::{CampaignState, Duty, Plan, SearchTask, SeedRange, Trial, Verdict};

use crate::activity::Presence;
use crate::fleet::{Kinds, Member, QUARANTINE};
use crate::lane::{Lane, ran};

/// A kind that can run none of this many seeds takes no part.
const TRIAL_SEEDS: u64 = 2000;
/// Kinds that are further apart than this many seeds are not compared.
const WINDOW: u64 = 1 << 16;
/// What a lease is taken to cost until it is reported, in seconds.
const ADVANCE: f64 = 0.5;
/// A campaign that had no work for a kind is owed no more of its time than this, in seconds.
const MAX_LAG: f64 = 2.0;

#[derive(Clone, Copy)]
struct Digests {
    seed: u64,
    expected: u64,
    observed: u64,
}

pub(crate) struct Campaign {
    /// Without its progress, which the lanes hold.
    record: proto::Campaign,
    plan: Plan,
    settings: Settings,
    lanes: BTreeMap<u32, Lane>,
    unable: Vec<u32>,
    /// The first result for recent seeds, by seed modulo [`WINDOW`].
    window: Vec<Option<Digests>>,
    leases: usize,
    /// Since when the running time has not been added up.
    clock: Option<Instant>,
    /// When an agent that the campaign takes was last heard.
    attended: Instant,
    patience: Duration,
    cases_at_top_up: u64,
    pub changed: bool,
}

impl Campaign {
    pub fn new(mut record: proto::Campaign, patience: Duration) -> Self {
        let plan = record.plan.clone().unwrap_or_default();
        let settings = serde_json::from_str(&plan.settings).ok();
        if settings.is_none() && !record.state().is_over() {
            record.set_state(CampaignState::Stopped);
        }
        // After an upgrade, the seeds that are left give the new generator's programs.
        if !record.state().is_over() {
            record.generator_version = generator::VERSION;
        }
        Self {
            lanes: record
                .progress
                .drain(..)
                .map(|done| (done.kind, Lane::new(done)))
                .collect(),
            record,
            plan,
            settings: settings.unwrap_or_default(),
            unable: Vec::new(),
            window: Vec::new(),
            leases: 0,
            clock: None,
            attended: Instant::now(),
            patience,
            cases_at_top_up: 0,
            changed: false,
        }
    }

    pub fn record(&self) -> proto::Campaign {
        let progress = self.lanes.values().map(Lane::record);
        proto::Campaign {
            progress: progress.collect(),
            seconds: self.seconds(),
            ..self.record.clone()
        }
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn state(&self) -> CampaignState {
        self.record.state()
    }

    pub fn set_state(&mut self, state: CampaignState) {
        self.record.seconds = self.seconds();
        self.clock = None;
        self.record.set_state(state);
        self.window = Vec::new();
        self.changed = true;
    }

    /// The seed after the highest that is done.
    pub fn reached(&self) -> u64 {
        self.lanes
            .values()
            .filter_map(|lane| Some(lane.done.last()?.end))
            .max()
            .unwrap_or(0)
    }

    pub fn has_lanes(&self) -> bool {
        !self.lanes.is_empty()
    }

    pub fn takes(&self, member: &Member) -> bool {
        self.plan
            .agent
            .map_or(!member.dedicated, |agent| agent == member.id)
    }

    fn seconds(&self) -> f64 {
        self.record.seconds
            + self
                .clock
                .map_or(0.0, |since| since.elapsed().as_secs_f64())
    }

    fn seconds_left(&self) -> Option<f64> {
        self.plan.seconds.map(|budget| budget - self.seconds())
    }

    fn is_open(&self) -> bool {
        self.state() == CampaignState::Running && self.seconds_left().is_none_or(|left| left > 0.0)
    }

    fn can_admit(&self) -> bool {
        self.record.frontier < u64::MAX && self.plan.cases.is_none_or(|n| self.record.admitted < n)
    }

    pub fn has_more(&self) -> bool {
        self.is_open() && self.can_admit()
    }

    /// The campaign neither counts on nor waits for a kind that has gone.
    fn present(&self) -> impl Iterator<Item = (u32, &Lane)> {
        let lanes = self
            .lanes
            .iter()
            .filter(|(_, lane)| lane.offered.elapsed() <= self.patience);
        lanes.map(|(&kind, lane)| (kind, lane))
    }

    pub fn enrol(&mut self, member: &Member, kinds: &Kinds) {
        if !self.takes(member) {
            return;
        }
        self.attended = Instant::now();
        let first = self.plan.first_seed();
        for kind in member
            .seats
            .iter()
            .filter(|seat| seat.duty == Duty::Search)
            .map(|seat| seat.kind)
        {
            if let Some(lane) = self.lanes.get_mut(&kind) {
                lane.offered = Instant::now();
            } else if !self.unable.contains(&kind) {
                let mut seeds = (0..TRIAL_SEEDS).map(|offset| first.wrapping_add(offset));
                if self.selects(kinds.device(kind))
                    && seeds.any(|seed| self.runs_on([kind], seed, kinds))
                {
                    self.lanes.insert(kind, Lane::empty(kind));
                } else {
                    self.unable.push(kind);
                }
            }
        }
    }

    fn selects(&self, device: &proto::Device) -> bool {
        let Plan {
            devices, backends, ..
        } = &self.plan;
        (devices.is_empty() || devices.iter().any(|selector| device.matches(selector)))
            && (backends.is_empty() || backends.contains(&device.backend))
    }

    fn weight(&self) -> f64 {
        self.plan.priority.max(1).into()
    }

    /// The kind's time that the campaign has had, over its priority. The lowest goes next.
    pub fn turn(&self, kind: u32, clock: f64) -> f64 {
        let had = self.lanes.get(&kind).map_or(0.0, |lane| lane.turn);
        had.max(clock - MAX_LAG)
    }

    fn runs_on(&self, any_of: impl IntoIterator<Item = u32>, seed: u64, kinds: &Kinds) -> bool {
        let mut needs = None;
        any_of.into_iter().any(|kind| {
            let needs =
                needs.get_or_insert_with(|| generator::campaign_needs(&self.settings, seed));
            needs.met_by(kinds.abilities(kind))
        })
    }

    /// Moves the frontier towards `end`, as far as the case budget allows.
    fn admit(&mut self, end: u64, kinds: &Kinds) {
        if self.plan.cases.is_none() {
            self.record.frontier = self.record.frontier.max(end);
        }
        while self.record.frontier < end && self.can_admit() {
            let present = self.present().map(|(kind, _)| kind);
            self.record.admitted += u64::from(self.runs_on(present, self.record.frontier, kinds));
            self.record.frontier += 1;
        }
    }

    /// The lowest seeds that the kind has not taken.
    pub fn lease(&mut self, kind: u32, count: u64, turn: f64, kinds: &Kinds) -> Option<SearchTask> {
        if !self.is_open() {
            return None;
        }
        let all = self.plan.first_seed()..u64::MAX;
        let lane = self.lanes.get_mut(&kind)?;
        lane.end_quarantines();
        let gap = lane.taken.gaps(&all).next()?;
        let end = gap.end.min(gap.start.saturating_add(count));
        self.admit(end, kinds);
        let (start, end) = (gap.start, end.min(self.record.frontier));
        if start >= end {
            return None;
        }
        let advance = ADVANCE / self.weight();
        let lane = self.lanes.get_mut(&kind)?;
        lane.taken.insert(start..end);
        lane.turn = turn + advance;
        self.leases += 1;
        self.clock.get_or_insert_with(Instant::now);
        Some(SearchTask {
            campaign: self.record.id,
            settings: self.plan.settings.clone(),
            seeds: Some(SeedRange { start, end }),
            seconds_left: self.seconds_left(),
            tuning: String::new(),
        })
    }

    /// Ends a lease. Its seeds that are not done can be leased again.
    pub fn release(&mut self, kind: u32, seeds: Range<u64>, parting: Presence) {
        self.leases -= 1;
        let advance = ADVANCE / self.weight();
        if let Some(lane) = self.lanes.get_mut(&kind) {
            lane.turn -= advance;
            lane.release(
                seeds,
                (parting == Presence::Lost).then(|| self.patience * QUARANTINE),
            );
        }
    }

    /// Counts the trials that the kind has not reported before, and returns them, with hits that came late.
    pub fn count(
        &mut self,
        kind: u32,
        mut trials: Vec<Trial>,
        seconds: f64,
        kinds: &Kinds,
    ) -> Vec<Trial> {
        let (all, weight) = (self.plan.first_seed()..u64::MAX, self.weight());
        trials.retain(|trial| all.contains(&trial.seed));
        let lane = self.lanes.entry(kind).or_insert_with(|| Lane::empty(kind));
        lane.turn += seconds / weight;
        let (mut new, late) = lane.count(trials, seconds);
        self.changed |= !new.is_empty() || !late.is_empty();
        for trial in new.iter().filter(|trial| ran(trial)) {
            let met = trial.verdict() != Verdict::Inconclusive && self.compare(trial);
            let others = self.lanes.iter();
            let others =
                others.filter(|&(&other, lane)| other != kind && lane.done.contains(&trial.seed));
            let ran_before =
                met || self.runs_on(others.map(|(&other, _)| other), trial.seed, kinds);
            self.record.cases += u64::from(!ran_before);
        }
        new.extend(late);
        new
    }

    /// Returns whether there was another kind's result to compare with.
    fn compare(&mut self, trial: &Trial) -> bool {
        if self.state().is_over() {
            return false;
        }
        self.window.resize(WINDOW as usize, None);
        let &Trial {
            seed,
            expected,
            observed,
            ..
        } = trial;
        match &mut self.window[(seed % WINDOW) as usize] {
            Some(first) if first.seed == seed => {
                self.record.compared += 1;
                self.record.disagreements += u64::from(first.observed != observed);
                self.record.reference_conflicts += u64::from(first.expected != expected);
                return true;
            }
            Some(later) if later.seed > seed => {}
            place => {
                *place = Some(Digests {
                    seed,
                    expected,
                    observed,
                })
            }
        }
        false
    }

    /// Ends the campaign when its budget is spent and its last lease is back.
    pub fn advance(&mut self) {
        if self.state() != CampaignState::Running || self.leases > 0 {
            return;
        }
        if !self.is_open() || self.plan.cases == Some(0) {
            return self.set_state(CampaignState::Finished);
        }
        let seeds = self.plan.first_seed()..self.record.frontier;
        let caught_up = self
            .present()
            .all(|(_, lane)| lane.done.gaps(&seeds).next().is_none());
        if self.can_admit() || self.present().next().is_none() || !caught_up {
            return;
        }
        // Some admitted seeds did not run after all. Make up for them, as long as that helps.
        let cases = self.record.cases;
        if cases < self.plan.cases() && cases > self.cases_at_top_up {
            self.cases_at_top_up = cases;
            self.record.admitted = cases;
        } else {
            self.set_state(CampaignState::Finished);
        }
    }

    /// Stops a campaign whose only agent has gone, not counting time in which nobody could attend.
    pub fn check_attendance(&mut self, stalled: Duration) {
        self.attended = Instant::now().min(self.attended + stalled);
        if self.plan.agent.is_some() && self.attended.elapsed() > self.patience {
            self.set_state(CampaignState::Stopped);
        }
    }
}

//! What agents ask of the farm.

use std::time::Instant;

use proto::reduce_report::Result as Outcome;
use proto::report_request::News;
use proto::task::Work;
use proto::trial::Found;
use proto::{
    Acknowledged, AgentId, CampaignState, Duty, HeartbeatReply, HeartbeatRequest, JoinReply,
    JoinRequest, KnownList, LeaseReply, LeaseRequest, Origin, PROTOCOL_VERSION, Reduce, ReduceTask,
    ReportRequest, Task,
};

use crate::activity::{Presence, Tally};
use crate::error::require;
use crate::farm::State;
use crate::fleet::{Job, Member, Seat, Subject, Unit};
use crate::store::Table;
use crate::{Farm, Result, limits, now, random};

const MAX_DEVICES: usize = 256;
const MAX_LEASE_SEEDS: u32 = 10_000;
const MAX_LEASES: usize = 2048;
const MAX_AGENTS: usize = 16_384;
const STORE_ID: &str = "id";

/// Work that is about to be leased.
type Offer = (u32, Subject, Work);

impl Farm {
    pub fn join(&self, mut request: JoinRequest) -> Result<JoinReply> {
        for (part, theirs, ours) in [
            ("protocol", request.protocol_version, PROTOCOL_VERSION),
            ("generator", request.generator_version, generator::VERSION),
        ] {
            let older = if theirs < ours {
                "agent"
            } else {
                "coordinator"
            };
            require!(
                theirs == ours,
                "the agent has {part} version {theirs} and the coordinator {ours}; upgrade the {older}"
            );
        }
        require!(
            request.devices.len() <= MAX_DEVICES,
            "an agent has at most {MAX_DEVICES} devices"
        );
        let mut guard = self.state()?;
        let state = &mut *guard;
        require!(
            state.fleet.agent(request.agent).is_ok()
                || state.fleet.members(None).count() < MAX_AGENTS,
            "a coordinator has at most {MAX_AGENTS} agents"
        );
        limits::name(&mut request.name);
        let (mut seats, mut troubles) = (Vec::new(), Vec::new());
        for mut offer in request.devices {
            let seat = Seat::new(&offer, &request.name, &mut state.kinds, &mut state.store)?;
            state.findings.watch(seat.kind);
            seats.push(seat);
            limits::line(&mut offer.trouble);
            troubles.push(offer.trouble);
        }
        let member = Member {
            id: request.agent,
            name: request.name.clone(),
            dedicated: request.dedicated,
            seats,
        };
        state.campaigns.enrol(&member, &state.kinds);
        state.activity.roster.join(&member);
        state.fleet.join(member, troubles);
        let heartbeat_seconds = state.fleet.patience.as_secs_f64() / 10.0;
        let mut store: u64 = state.store.get(Table::Meta, STORE_ID)?;
        if store == 0 {
            store = random();
            state.store.put(Table::Meta, STORE_ID, &store);
            drop(guard);
            self.durably(|_| Ok(()))?;
        }
        Ok(JoinReply {
            now: now(),
            heartbeat_seconds,
            store,
        })
    }

    /// Scripts come first, since a person waits. Then checks, so that a new driver meets the known findings before any seed.
    pub fn lease(&self, request: &LeaseRequest) -> Result<LeaseReply> {
        let mut state = self.state()?;
        let agent = state.fleet.agent(request.agent)?;
        require!(
            agent.leases.len() < MAX_LEASES && request.wants.len() <= MAX_DEVICES,
            "an agent has at most {MAX_LEASES} leases and {MAX_DEVICES} devices"
        );
        let member = agent.member.clone();
        let mut devices = Vec::new();
        for want in &request.wants {
            let seat = member.seat(want.device)?;
            if seat.duty != Duty::Resting {
                devices.push((want.device, seat, want.seeds.clamp(1, MAX_LEASE_SEEDS)));
            }
        }
        let kinds: Vec<_> = devices
            .iter()
            .map(|&(device, seat, _)| (device, seat))
            .collect();
        let mut offer = kinds.iter().find_map(|&(device, seat)| {
            let (job, task) = state.scripts.offer(seat.kind, &state.fleet)?;
            Some((device, Subject::Job(job), Work::Script(task)))
        });
        if offer.is_none() {
            offer = state.offer_check(&kinds)?;
        }
        if offer.is_none() && request.reduce() == Reduce::First {
            offer = state.offer_reduction(&member, &kinds)?;
        }
        if offer.is_none() {
            offer = state.offer_seeds(&member, &devices);
        }
        if offer.is_none() && request.reduce() == Reduce::WhenIdle {
            offer = state.offer_reduction(&member, &kinds)?;
        }
        if let Some((_, Subject::Seeds { kind, .. }, Work::Search(task))) = &mut offer {
            task.tuning = crate::calibrations::tuning(&state.store, *kind)?;
        }
        let task = offer.map(|(device, subject, work)| -> Result<_> {
            let State {
                fleet, activity, ..
            } = &mut *state;
            let lease = fleet.grant(member.id, subject)?;
            activity.roster.leased(member.id, device, lease, fleet);
            Ok(Task {
                lease,
                device,
                work: Some(work),
            })
        });
        Ok(LeaseReply {
            task: task.transpose()?,
            known_revision: state.findings.known_revision(),
        })
    }

    pub fn heartbeat(&self, request: HeartbeatRequest) -> Result<HeartbeatReply> {
        require!(
            request.leases.len() <= 2 * MAX_LEASES,
            "an agent has at most {MAX_LEASES} leases"
        );
        let mut guard = self.state()?;
        let state = &mut *guard;
        let agent = state.fleet.agent(request.agent)?;
        agent.heard = Instant::now();
        state.campaigns.enrol(&agent.member, &state.kinds);
        let (mut cancelled, mut lost) = (Vec::new(), Vec::new());
        for (&id, lease) in &mut agent.leases {
            let held = request.leases.contains(&id);
            // One heartbeat can cross the lease on its way. After two, it never arrived.
            if !held && lease.missed {
                lost.push(id);
            }
            lease.missed = !held;
            if let Subject::Seeds { campaign, .. } = lease.subject
                && state.campaigns.get(campaign)?.state() != CampaignState::Running
            {
                cancelled.push(id);
            }
        }
        for lease in lost {
            state.release(request.agent, lease, Presence::Connected);
        }
        Ok(HeartbeatReply { cancelled })
    }

    pub fn list_known(&self, request: AgentId) -> Result<KnownList> {
        let mut state = self.state()?;
        let seats = state.fleet.agent(request.agent)?.member.seats.clone();
        Ok(KnownList {
            known: state.findings.known(&seats, &state.kinds),
        })
    }

    pub fn report(&self, mut request: ReportRequest) -> Result<Acknowledged> {
        vet(&mut request.news)?;
        let precious = request.is_precious()
            || matches!(
                request.news,
                Some(News::Reduce(_) | News::Check(_) | News::Error(_))
            );
        if precious {
            self.durably(|state| state.take_report(request))?;
        } else {
            self.state()?.take_report(request)?;
        }
        Ok(Acknowledged {})
    }

    pub fn leave(&self, request: AgentId) -> Result<Acknowledged> {
        self.durably(|state| {
            state.dismiss(request.agent, Presence::Left);
            state.campaigns.abandon(request.agent);
            Ok(Acknowledged {})
        })
    }
}

impl State {
    fn offer_check(&self, devices: &[(u32, Seat)]) -> Result<Option<Offer>> {
        for &(device, seat @ Seat { kind, .. }) in devices {
            for finding in self
                .findings
                .due(kind)
                .chain(self.findings.due_as_twin(seat))
            {
                let job = Job::Check {
                    finding: finding.clone(),
                    kind,
                };
                if self.fleet.is_free(&job) {
                    let task = self.findings.check_task(finding, &self.store)?;
                    return Ok(Some((device, Subject::Job(job), Work::Check(task))));
                }
            }
        }
        Ok(None)
    }

    fn offer_reduction(&self, member: &Member, devices: &[(u32, Seat)]) -> Result<Option<Offer>> {
        let seats: Vec<_> = devices.iter().map(|entry| entry.1).collect();
        let ready = self
            .findings
            .ready_to_reduce(&seats, &self.fleet, &self.kinds);
        let Some(first) = ready.first() else {
            return Ok(None);
        };
        let (device, case) = (devices[first.seat].0, first.case);
        let hit: proto::Hit = self.store.get(Table::Hit, case)?;
        let task = ReduceTask {
            // A stand-in's pass may fix the finding, so it takes as many runs as a check.
            runs: match first.stand_in {
                true => crate::findings::runs_to_pass(hit.reproduces),
                false => 1,
            },
            case,
            seed: first.seed,
            stand_in: first.stand_in,
            hit: Some(hit),
            waiting: ready.len() as u32 - 1,
            idle: !self.campaigns.need(member),
        };
        Ok(Some((
            device,
            Subject::Job(Job::Reduce { case }),
            Work::Reduce(task),
        )))
    }

    fn offer_seeds(&mut self, member: &Member, devices: &[(u32, Seat, u32)]) -> Option<Offer> {
        let mut searching = devices
            .iter()
            .filter(|(_, seat, _)| seat.duty == Duty::Search);
        searching.find_map(|&(device, Seat { kind, .. }, count)| {
            let task = self
                .campaigns
                .lease(member, kind, count.into(), &self.kinds)?;
            let seeds = task.seeds.map(|seeds| seeds.start..seeds.end)?;
            Some((
                device,
                Subject::Seeds {
                    campaign: task.campaign,
                    kind,
                    seeds,
                },
                Work::Search(task),
            ))
        })
    }

    /// Work counts even when its lease has expired, unless another agent reported it first.
    fn take_report(&mut self, request: ReportRequest) -> Result<()> {
        let member = &self.fleet.agent(request.agent)?.member;
        let name = member.name.clone();
        let seat = match &request.earlier {
            Some(offer) => Seat::new(offer, &name, &mut self.kinds, &mut self.store)?,
            None => member.seat(request.device)?,
        };
        let (kind, unit) = (seat.kind, Unit { seat, name });
        if self.fleet.is_void(request.lease) {
            return Ok(());
        }
        let failed = matches!(request.news, Some(News::Error(_)));
        let (mut tally, mut trouble) = (Tally::default(), String::new());
        match request.news {
            Some(News::Search(report)) => {
                let campaign = self.campaigns.get(report.campaign)?;
                let trials =
                    campaign.count(kind, report.trials, report.worker_seconds, &self.kinds);
                tally = (self.activity).count(kind, campaign.settings(), &trials, &self.findings);
                for trial in trials {
                    let origin = Origin {
                        kind,
                        campaign: report.campaign,
                        seed: trial.seed,
                        unit: seat.unit,
                    };
                    match trial.found {
                        Some(Found::Hit(hit)) => {
                            self.findings
                                .add_hit(hit, origin, &self.kinds, &mut self.store)
                        }
                        Some(Found::Known(id)) => self.findings.add_known(&id, kind, 1),
                        Some(Found::Fatal(fatal)) => self.findings.add_fatal(
                            fatal,
                            origin,
                            &unit,
                            &self.kinds,
                            &mut self.store,
                        ),
                        None => {}
                    }
                }
            }
            Some(News::Reduce(report)) => {
                self.findings
                    .take_reduction(report, &unit, &self.kinds, &mut self.store)?;
            }
            Some(News::Check(report)) => self.findings.take_check(report, &unit, &self.kinds),
            Some(News::Script(report)) => self.scripts.take(report.id, kind, report.report),
            Some(News::Error(error)) => trouble = error,
            None => {}
        }
        if request.earlier.is_none() {
            (self.activity.roster).reported(request.agent, request.device, tally, &trouble);
        }
        if request.last
            && let Some(job) = self.release(request.agent, request.lease, Presence::Connected)
            && failed
        {
            self.fleet.note_failure(job);
        }
        Ok(())
    }

    /// Ends a lease, and returns its job if it was for one.
    fn release(&mut self, agent: u64, lease: u64, parting: Presence) -> Option<Job> {
        match self.fleet.revoke(agent, lease)? {
            Subject::Seeds {
                campaign,
                kind,
                seeds,
            } => {
                self.campaigns
                    .get(campaign)
                    .ok()?
                    .release(kind, seeds, parting);
                None
            }
            Subject::Job(job) => Some(job),
        }
    }

    pub fn dismiss(&mut self, id: u64, how: Presence) {
        self.activity.roster.part(id, how, &mut self.fleet);
        let Ok(agent) = self.fleet.agent(id) else {
            return;
        };
        for lease in agent.leases.keys().copied().collect::<Vec<_>>() {
            if let Some(job) = self.release(id, lease, how)
                && how == Presence::Lost
            {
                self.fleet.note_failure(job);
            }
        }
        self.fleet.remove(id);
    }
}

/// Comes before any change, so that a refused report leaves no trace.
fn vet(news: &mut Option<News>) -> Result<()> {
    let whole = |fatal: &mut proto::Fatal| fatal.whole.iter_mut().try_for_each(limits::reduced);
    match news {
        Some(News::Search(report)) => {
            require!(
                report.trials.len() <= MAX_LEASE_SEEDS as usize,
                "a report has at most {MAX_LEASE_SEEDS} results"
            );
            report.worker_seconds = limits::amount(report.worker_seconds, 3600.0);
            report
                .trials
                .iter_mut()
                .try_for_each(|trial| match &mut trial.found {
                    Some(Found::Fatal(fatal)) => whole(fatal),
                    _ => Ok(()),
                })
        }
        Some(News::Reduce(report)) => match &mut report.result {
            Some(Outcome::Reduced(reduced)) => limits::reduced(reduced),
            Some(Outcome::Fatal(fatal)) => whole(fatal),
            _ => Ok(()),
        },
        Some(News::Script(report)) => {
            require!(
                report.report.len() <= 1 << 20,
                "a script's report has at most 1 MiB"
            );
            Ok(())
        }
        _ => Ok(()),
    }
}

//! What agents ask of the farm.

use std::time::Instant;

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
use crate::fleet::{Job, Member, Seat, Subject};
use crate::store::Table;
use crate::{Farm, Result, now};

const MAX_DEVICES: usize = 256;
const MAX_LEASE_SEEDS: u32 = 10_000;

/// Work that is about to be leased.
type Offer = (u32, Subject, Work);

impl Farm {
    pub fn join(&self, request: JoinRequest) -> Result<JoinReply> {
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
        let mut seats = Vec::new();
        for offer in request.devices {
            let duty = offer.duty();
            let kind = state
                .kinds
                .register(&offer.device.unwrap_or_default(), &mut state.store);
            state.findings.watch(kind);
            seats.push(Seat { kind, duty });
        }
        let member = Member {
            id: request.agent,
            dedicated: request.dedicated,
            seats,
        };
        state.campaigns.enrol(&member, &state.kinds);
        state.activity.roster.join(&member, &request.name);
        state.fleet.join(member);
        Ok(JoinReply {
            now: now(),
            heartbeat_seconds: state.fleet.patience.as_secs_f64() / 10.0,
        })
    }

    /// Checks come first, so that a new driver meets the known findings before any seed.
    pub fn lease(&self, request: &LeaseRequest) -> Result<LeaseReply> {
        let mut state = self.state()?;
        let member = state.fleet.agent(request.agent)?.member.clone();
        let mut devices = Vec::new();
        for want in &request.wants {
            let seat = member.seat(want.device)?;
            if seat.duty != Duty::Resting {
                devices.push((want.device, seat, want.seeds.clamp(1, MAX_LEASE_SEEDS)));
            }
        }
        let kinds: Vec<_> = devices
            .iter()
            .map(|&(device, seat, _)| (device, seat.kind))
            .collect();
        let mut offer = state.offer_check(&kinds)?;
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
            state.release(request.agent, lease);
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

    pub fn report(&self, request: ReportRequest) -> Result<Acknowledged> {
        let precious = match &request.news {
            Some(News::Search(report)) => report
                .trials
                .iter()
                .any(|trial| matches!(trial.found, Some(Found::Hit(_)))),
            other => other.is_some(),
        };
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
    fn offer_check(&self, devices: &[(u32, u32)]) -> Result<Option<Offer>> {
        for &(device, kind) in devices {
            for finding in self.findings.due(kind) {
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

    fn offer_reduction(&self, member: &Member, devices: &[(u32, u32)]) -> Result<Option<Offer>> {
        let device_of = |kind| {
            devices
                .iter()
                .find(|entry| entry.1 == kind)
                .map(|entry| entry.0)
        };
        let ready = self.findings.ready_to_reduce(&self.fleet);
        let mut ready = ready.iter().filter_map(|pending| {
            let Origin { kind, seed, .. } = pending.origin?;
            Some((device_of(kind)?, pending.case, seed))
        });
        let Some((device, case, seed)) = ready.next() else {
            return Ok(None);
        };
        let task = ReduceTask {
            case,
            seed,
            hit: Some(self.store.get(Table::Hit, case)?),
            waiting: ready.count() as u32,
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
        let kind = self
            .fleet
            .agent(request.agent)?
            .member
            .seat(request.device)?
            .kind;
        let failed = matches!(request.news, Some(News::Error(_)));
        let (mut tally, mut trouble) = (Tally::default(), String::new());
        match request.news {
            Some(News::Search(report)) => {
                let campaign = self.campaigns.get(report.campaign)?;
                let trials = campaign.count(kind, report.trials, report.worker_seconds, &self.kinds);
                tally = (self.activity).count(kind, campaign.settings(), &trials, &self.findings);
                for trial in trials {
                    let origin = Origin {
                        kind,
                        campaign: report.campaign,
                        seed: trial.seed,
                    };
                    match trial.found {
                        Some(Found::Hit(hit)) => {
                            self.findings.add_hit(hit, origin, &mut self.store)
                        }
                        Some(Found::Known(id)) => {
                            self.findings.add_known(&id, kind, 1, &self.kinds)
                        }
                        None => {}
                    }
                }
            }
            Some(News::Reduce(report)) => {
                self.findings
                    .take_reduction(report, &self.kinds, &mut self.store)?;
            }
            Some(News::Check(report)) => self.findings.take_check(report, kind, &self.kinds),
            Some(News::Error(error)) => trouble = error,
            None => {}
        }
        (self.activity.roster).reported(request.agent, request.device, tally, &trouble);
        if request.last
            && let Some(job) = self.release(request.agent, request.lease)
            && failed
        {
            self.fleet.note_failure(job);
        }
        Ok(())
    }

    /// Ends a lease, and returns its job if it was for one.
    fn release(&mut self, agent: u64, lease: u64) -> Option<Job> {
        match self.fleet.revoke(agent, lease)? {
            Subject::Seeds {
                campaign,
                kind,
                seeds,
            } => {
                self.campaigns.get(campaign).ok()?.release(kind, seeds);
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
            self.release(id, lease);
        }
        self.fleet.remove(id);
    }
}

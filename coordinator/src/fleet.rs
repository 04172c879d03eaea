//! Device kinds, the agents that are there, and what they hold.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::time::{Duration, Instant};

use proto::{Device, Duty, Kind};

use crate::store::Table;
use crate::{Error, Result, Store, random};

/// A job on which agents failed this often is left alone until the next start or recheck.
const ATTEMPTS: u32 = 2;

/// Every device kind that the store has met. A kind's ID is its index.
#[derive(Default)]
pub(crate) struct Kinds {
    devices: Vec<Device>,
    abilities: Vec<ir::Abilities>,
}

impl Kinds {
    pub fn load(store: &Store) -> Result<Self> {
        let mut records: Vec<Kind> = store.load(Table::Kind)?.into_values().collect();
        records.sort_by_key(|kind| kind.id);
        let devices: Vec<_> = records.into_iter().filter_map(|kind| kind.device).collect();
        Ok(Self {
            abilities: devices.iter().map(abilities).collect(),
            devices,
        })
    }

    pub fn register(&mut self, device: &Device, store: &mut Store) -> u32 {
        let index = self
            .devices
            .iter()
            .position(|known| known.is_kind_of(device));
        match index {
            Some(index) if self.devices[index] == *device => return index as u32,
            Some(index) => {
                self.devices[index] = device.clone();
                self.abilities[index] = abilities(device);
            }
            None => {
                self.devices.push(device.clone());
                self.abilities.push(abilities(device));
            }
        }
        let id = index.unwrap_or(self.devices.len() - 1) as u32;
        store.put(Table::Kind, id, &self.record(id));
        id
    }

    pub fn device(&self, kind: u32) -> &Device {
        &self.devices[kind as usize]
    }

    pub fn abilities(&self, kind: u32) -> &ir::Abilities {
        &self.abilities[kind as usize]
    }

    pub fn record(&self, id: u32) -> Kind {
        Kind {
            id,
            device: Some(self.device(id).clone()),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &Device)> {
        (0..).zip(&self.devices)
    }
}

fn abilities(device: &Device) -> ir::Abilities {
    let wire = device.abilities.clone().unwrap_or_default();
    ir::Abilities {
        features: wire.features.into_iter().collect(),
        max_invocations: wire.max_invocations,
        max_workgroup_size: wire.max_workgroup_size.try_into().unwrap_or_default(),
        max_workgroup_bytes: wire.max_workgroup_bytes,
        subgroup_sizes: wire.subgroup_sizes,
    }
}

/// Work on a finding. One agent at a time holds it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Job {
    Reduce { case: u64 },
    Check { finding: String, kind: u32 },
}

#[derive(Clone)]
pub(crate) enum Subject {
    Seeds {
        campaign: u64,
        kind: u32,
        seeds: Range<u64>,
    },
    Job(Job),
}

pub(crate) struct Lease {
    pub subject: Subject,
    /// The agent's last heartbeat did not name it.
    pub missed: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Seat {
    pub kind: u32,
    pub duty: Duty,
}

/// What campaigns need to know of an agent.
#[derive(Clone)]
pub(crate) struct Member {
    pub id: u64,
    pub dedicated: bool,
    pub seats: Vec<Seat>,
}

impl Member {
    pub fn seat(&self, device: u32) -> Result<Seat> {
        let seat = self.seats.get(device as usize).copied();
        seat.ok_or_else(|| Error::Invalid(format!("the agent offered no device {device}")))
    }
}

pub(crate) struct Agent {
    pub member: Member,
    pub heard: Instant,
    pub leases: HashMap<u64, Lease>,
}

/// Lives in memory only: after a restart agents join again, and what was not reported is leased again.
pub(crate) struct Fleet {
    pub patience: Duration,
    agents: HashMap<u64, Agent>,
    busy: HashSet<Job>,
    failures: HashMap<Job, u32>,
}

impl Fleet {
    pub fn new(patience: Duration) -> Self {
        Self {
            patience,
            agents: HashMap::new(),
            busy: HashSet::new(),
            failures: HashMap::new(),
        }
    }

    /// An agent that joins again keeps its leases.
    pub fn join(&mut self, member: Member) {
        let leases = self
            .agents
            .remove(&member.id)
            .map(|old| old.leases)
            .unwrap_or_default();
        self.agents.insert(
            member.id,
            Agent {
                member,
                heard: Instant::now(),
                leases,
            },
        );
    }

    pub fn remove(&mut self, id: u64) {
        self.agents.remove(&id);
    }

    pub fn agent(&mut self, id: u64) -> Result<&mut Agent> {
        self.agents.get_mut(&id).ok_or(Error::Stranger)
    }

    /// One agent, or all.
    pub fn members(&self, agent: Option<u64>) -> impl Iterator<Item = &Member> {
        let members = self.agents.values().map(|agent| &agent.member);
        members.filter(move |member| agent.is_none_or(|id| id == member.id))
    }

    pub fn silent(&self) -> Vec<u64> {
        let silent = self
            .agents
            .iter()
            .filter(|(_, agent)| agent.heard.elapsed() > self.patience);
        silent.map(|(&id, _)| id).collect()
    }

    /// The kinds of their working devices.
    pub fn kinds(&self, agent: Option<u64>) -> BTreeSet<u32> {
        let seats = self.members(agent).flat_map(|member| &member.seats);
        seats
            .filter(|seat| seat.duty != Duty::Resting)
            .map(|seat| seat.kind)
            .collect()
    }

    pub fn grant(&mut self, agent: u64, subject: Subject) -> Result<u64> {
        let id = random();
        self.agent(agent)?.leases.insert(
            id,
            Lease {
                subject: subject.clone(),
                missed: false,
            },
        );
        if let Subject::Job(job) = subject {
            self.busy.insert(job);
        }
        Ok(id)
    }

    pub fn revoke(&mut self, agent: u64, lease: u64) -> Option<Subject> {
        let subject = self.agents.get_mut(&agent)?.leases.remove(&lease)?.subject;
        if let Subject::Job(job) = &subject {
            self.busy.remove(job);
        }
        Some(subject)
    }

    pub fn is_busy(&self, job: &Job) -> bool {
        self.busy.contains(job)
    }

    pub fn is_given_up(&self, job: &Job) -> bool {
        self.failures
            .get(job)
            .is_some_and(|&failures| failures >= ATTEMPTS)
    }

    pub fn is_free(&self, job: &Job) -> bool {
        !self.is_busy(job) && !self.is_given_up(job)
    }

    pub fn note_failure(&mut self, job: Job) {
        *self.failures.entry(job).or_default() += 1;
    }

    pub fn forgive(&mut self) {
        self.failures.clear();
    }
}

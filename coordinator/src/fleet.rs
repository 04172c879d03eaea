//! Device kinds, the agents that are there, and what they hold.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::time::{Duration, Instant};

use proto::{AgentView, Backend, Device, Duty, Kind, Offer};

use crate::error::require;
use crate::store::Table;
use crate::{Error, Result, Store, limits, random};

/// A job on which agents failed or fell silent this often is left alone for a while.
const ATTEMPTS: u32 = 2;
/// That while, as a multiple of the patience with agents: time for a machine to reboot and tell.
pub(crate) const QUARANTINE: u32 = 40;
const MAX_KINDS: usize = 4096;

/// Every device kind that the store has met. A kind's ID is its index.
#[derive(Default)]
pub(crate) struct Kinds {
    devices: Vec<Device>,
    abilities: Vec<ir::Abilities>,
    names: Vec<String>,
}

impl Kinds {
    pub fn load(store: &Store) -> Result<Self> {
        let mut records: Vec<Kind> = store.load(Table::Kind)?.into_values().collect();
        records.sort_by_key(|kind| kind.id);
        let devices: Vec<_> = records.into_iter().filter_map(|kind| kind.device).collect();
        Ok(Self {
            abilities: devices.iter().map(abilities).collect(),
            names: devices.iter().map(Device::to_string).collect(),
            devices,
        })
    }

    pub fn register(&mut self, device: &Device, store: &mut Store) -> Result<u32> {
        let mut device = device.clone();
        limits::device(&mut device);
        let device = &device;
        let index = self
            .devices
            .iter()
            .position(|known| known.is_kind_of(device));
        match index {
            Some(index) if self.devices[index] == *device => return Ok(index as u32),
            Some(index) => {
                self.devices[index] = device.clone();
                self.abilities[index] = abilities(device);
            }
            None => {
                require!(
                    self.devices.len() < MAX_KINDS,
                    "a store has at most {MAX_KINDS} device kinds; start a new one"
                );
                self.devices.push(device.clone());
                self.abilities.push(abilities(device));
                self.names.push(device.to_string());
            }
        }
        let id = index.unwrap_or(self.devices.len() - 1) as u32;
        store.put(Table::Kind, id, &self.record(id));
        Ok(id)
    }

    pub fn device(&self, kind: u32) -> &Device {
        &self.devices[kind as usize]
    }

    /// A device with the kind's driver. For a browser that is another kind, if the store has met it.
    pub fn beneath(&self, kind: u32) -> &Device {
        let device = self.device(kind);
        if device.backend() != Backend::Browser {
            return device;
        }
        let is_named = |other: &&Device| {
            other.backend() != Backend::Browser
                && ir::cause::names_driver(&device.name, &other.driver)
        };
        self.devices.iter().find(is_named).unwrap_or(device)
    }

    /// The device as people read it.
    pub fn name(&self, kind: u32) -> &str {
        &self.names[kind as usize]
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
    Script { id: u64, kind: u32 },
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
    /// The same for one device on one machine, whatever the agent, driver and back end.
    pub unit: u64,
}

impl Seat {
    pub fn new(offer: &Offer, machine: &str, kinds: &mut Kinds, store: &mut Store) -> Result<Self> {
        let kind = kinds.register(&offer.device.clone().unwrap_or_default(), store)?;
        let place = format!("{machine}\0{}\0{}", kinds.device(kind).name, offer.index);
        Ok(Self {
            kind,
            duty: offer.duty(),
            unit: xxhash_rust::xxh3::xxh3_64(place.as_bytes()),
        })
    }
}

/// The device that a report speaks of.
pub(crate) struct Unit {
    pub seat: Seat,
    /// Its machine's.
    pub name: String,
}

/// What campaigns need to know of an agent.
#[derive(Clone)]
pub(crate) struct Member {
    pub id: u64,
    pub name: String,
    pub dedicated: bool,
    pub seats: Vec<Seat>,
}

impl Member {
    fn working(&self) -> impl Iterator<Item = Seat> {
        self.seats
            .iter()
            .copied()
            .filter(|seat| seat.duty != Duty::Resting)
    }

    pub fn seat(&self, device: u32) -> Result<Seat> {
        let seat = self.seats.get(device as usize).copied();
        seat.ok_or_else(|| Error::Invalid(format!("the agent offered no device {device}")))
    }
}

pub(crate) struct Agent {
    pub member: Member,
    /// Why each seat rests, if it does.
    pub troubles: Vec<String>,
    pub heard: Instant,
    pub leases: HashMap<u64, Lease>,
}

/// Lives in memory only: after a restart agents join again, and what was not reported is leased again.
pub(crate) struct Fleet {
    pub patience: Duration,
    agents: HashMap<u64, Agent>,
    busy: HashSet<Job>,
    /// How often each job has failed, and when last.
    failures: HashMap<Job, (u32, Instant)>,
    /// How many working devices each kind has.
    working: HashMap<u32, usize>,
    /// Leases from before a restore, whose work belongs to another store.
    void: HashSet<u64>,
}

impl Fleet {
    pub fn new(patience: Duration) -> Self {
        Self {
            patience,
            agents: HashMap::new(),
            busy: HashSet::new(),
            failures: HashMap::new(),
            working: HashMap::new(),
            void: HashSet::new(),
        }
    }

    /// An agent that joins again keeps its leases.
    pub fn join(&mut self, member: Member, troubles: Vec<String>) {
        for seat in member.working() {
            *self.working.entry(seat.kind).or_default() += 1;
        }
        let leases = self
            .remove(member.id)
            .map(|old| old.leases)
            .unwrap_or_default();
        self.agents.insert(
            member.id,
            Agent {
                member,
                troubles,
                heard: Instant::now(),
                leases,
            },
        );
    }

    pub fn remove(&mut self, id: u64) -> Option<Agent> {
        let agent = self.agents.remove(&id)?;
        for seat in agent.member.working() {
            self.working
                .entry(seat.kind)
                .and_modify(|count| *count -= 1);
        }
        Some(agent)
    }

    /// Makes all agents join again, and ignores what they report of the work that they have.
    pub fn start_over(&mut self) {
        let leases = self.agents.values().flat_map(|agent| agent.leases.keys());
        *self = Self {
            void: leases.copied().collect(),
            ..Self::new(self.patience)
        };
    }

    pub fn is_void(&self, lease: u64) -> bool {
        self.void.contains(&lease)
    }

    pub fn has_kind(&self, kind: u32) -> bool {
        self.working.get(&kind).is_some_and(|&count| count > 0)
    }

    /// The working devices of one agent, or of all.
    pub fn seats(&self, agent: Option<u64>) -> Vec<Seat> {
        self.members(agent).flat_map(Member::working).collect()
    }

    pub fn views(&self, kinds: &Kinds) -> Vec<AgentView> {
        let view = |agent: &Agent| {
            let seats = &agent.member.seats;
            let offer = |(seat, trouble): (&Seat, &String)| Offer {
                device: Some(Device {
                    abilities: None,
                    ..kinds.device(seat.kind).clone()
                }),
                duty: seat.duty.into(),
                trouble: trouble.clone(),
                ..Offer::default()
            };
            AgentView {
                name: agent.member.name.clone(),
                devices: seats.iter().zip(&agent.troubles).map(offer).collect(),
                kinds: seats.iter().map(|seat| seat.kind).collect(),
                leases: agent.leases.len() as u32,
                silent_seconds: agent.heard.elapsed().as_secs_f64(),
            }
        };
        let mut views: Vec<_> = self.agents.values().map(view).collect();
        views.sort_by(|a, b| a.name.cmp(&b.name));
        views
    }

    pub fn agent(&mut self, id: u64) -> Result<&mut Agent> {
        self.agents.get_mut(&id).ok_or(Error::Stranger)
    }

    /// One agent, or all.
    pub fn members(&self, agent: Option<u64>) -> impl Iterator<Item = &Member> {
        let members = self.agents.values().map(|agent| &agent.member);
        members.filter(move |member| agent.is_none_or(|id| id == member.id))
    }

    /// Takes this time off every agent's silence.
    pub fn excuse(&mut self, time: Duration) {
        let now = Instant::now();
        self.agents
            .values_mut()
            .for_each(|agent| agent.heard = now.min(agent.heard + time));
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
        self.seats(agent).iter().map(|seat| seat.kind).collect()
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
        self.failures.get(job).is_some_and(|&(count, last)| {
            count >= ATTEMPTS && last.elapsed() < self.patience * QUARANTINE
        })
    }

    pub fn is_free(&self, job: &Job) -> bool {
        !self.is_busy(job) && !self.is_given_up(job)
    }

    pub fn note_failure(&mut self, job: Job) {
        let memory = self.patience * QUARANTINE * 2;
        self.failures.retain(|_, (_, last)| last.elapsed() < memory);
        let count = self.failures.get(&job).map_or(0, |failures| failures.0);
        self.failures.insert(job, (count + 1, Instant::now()));
    }

    pub fn forgive(&mut self) {
        self.failures.clear();
    }
}

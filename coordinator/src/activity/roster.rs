//! How each agent and device is doing, and which agents have gone.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use proto::Duty;

use crate::fleet::{Fleet, Member};
use crate::now;

/// A rate speaks of about this many seconds.
const MEMORY_SECONDS: f64 = 30.0;
/// A device is stalled when it holds work and is quiet for this many times an agent's patience.
const STALL: u32 = 20;
const REMEMBERED: Duration = Duration::from_secs(3 * 86_400);
const MAX_GONE: usize = 2000;
const MAX_TROUBLE_CHARS: usize = 300;

/// The worst comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Condition {
    Lost,
    Stalled,
    Rested,
    Working,
    Idle,
    Left,
}

impl Condition {
    pub const ALL: [Self; 6] = [
        Self::Lost,
        Self::Stalled,
        Self::Rested,
        Self::Working,
        Self::Idle,
        Self::Left,
    ];
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Lost => "lost",
            Self::Stalled => "stalled",
            Self::Rested => "rested",
            Self::Working => "working",
            Self::Idle => "idle",
            Self::Left => "left",
        })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Presence {
    Connected,
    /// It said goodbye.
    Left,
    /// It fell silent.
    Lost,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    pub cases: u64,
    pub hits: u64,
    pub crashes: u64,
    pub hangs: u64,
}

/// One agent's time in the farm.
#[derive(Clone)]
pub(crate) struct Visit {
    pub id: u64,
    pub name: String,
    pub presence: Presence,
    pub heard: u64,
    pub posts: Vec<Post>,
    joined: u64,
}

/// One of its devices.
#[derive(Clone)]
pub(crate) struct Post {
    pub kind: u32,
    pub duty: Duty,
    pub condition: Condition,
    pub tally: Tally,
    /// Cases a second.
    pub rate: f64,
    pub reported: Option<u64>,
    /// Why it rests, or why its last task failed.
    pub trouble: String,
    /// Cases up to `reported`, each weighing less the older it is.
    recent: f64,
    /// With the time at which each was granted. Some may have ended.
    leases: Vec<(u64, u64)>,
}

fn fading(since: u64) -> f64 {
    (now().saturating_sub(since) as f64 / -1000.0 / MEMORY_SECONDS).exp()
}

impl Post {
    fn recent(&self) -> f64 {
        self.reported.map_or(0.0, |at| self.recent * fading(at))
    }
}

/// Lives in memory only, like the fleet.
#[derive(Default)]
pub(crate) struct Roster(HashMap<u64, Visit>);

impl Roster {
    /// An agent that joins again keeps its figures.
    pub fn join(&mut self, member: &Member) {
        let name = match member.name.as_str() {
            "" => format!("agent {:08x}", member.id as u32),
            name => name.into(),
        };
        let old = self.0.remove(&member.id);
        let posts = member.seats.iter().enumerate().map(|(index, seat)| {
            let before = old.as_ref().and_then(|old| old.posts.get(index));
            let mut post = before.cloned().unwrap_or(Post {
                kind: seat.kind,
                duty: seat.duty,
                condition: Condition::Idle,
                tally: Tally::default(),
                rate: 0.0,
                reported: None,
                trouble: String::new(),
                recent: 0.0,
                leases: Vec::new(),
            });
            (post.kind, post.duty) = (seat.kind, seat.duty);
            post
        });
        let visit = Visit {
            id: member.id,
            posts: posts.collect(),
            joined: old.as_ref().map_or(now(), |old| old.joined),
            presence: Presence::Connected,
            heard: now(),
            name,
        };
        if old.is_none() {
            tracing::info!(
                agent = visit.name,
                devices = visit.posts.len(),
                "an agent joined"
            );
        }
        // A machine that comes back has a new ID.
        let replaced =
            |other: &&Visit| other.presence != Presence::Connected && other.name == visit.name;
        if let Some(id) = self
            .0
            .values()
            .find(replaced)
            .map(|other| other.id)
            .filter(|_| old.is_none())
        {
            self.0.remove(&id);
        }
        self.0.insert(visit.id, visit);
    }

    /// Must come before the fleet forgets the agent.
    pub fn part(&mut self, id: u64, how: Presence, fleet: &mut Fleet) {
        let (Some(visit), Ok(agent)) = (self.0.get_mut(&id), fleet.agent(id)) else {
            return;
        };
        visit.presence = how;
        visit.heard = now() - agent.heard.elapsed().as_millis() as u64;
        let (name, heard) = (visit.name.clone(), visit.heard);
        match how {
            Presence::Lost => tracing::warn!(agent = name, "lost an agent"),
            _ => tracing::info!(agent = name, "an agent left"),
        }
        // Its successor can join before its silence is noticed.
        if (self.0.values())
            .any(|other| other.name == name && other.id != id && other.joined >= heard)
        {
            self.0.remove(&id);
        }
        let gone = (self.0.values()).filter(|visit| visit.presence != Presence::Connected);
        if gone.clone().count() > MAX_GONE
            && let Some((_, oldest)) = gone.map(|visit| (visit.heard, visit.id)).min()
        {
            self.0.remove(&oldest);
        }
    }

    fn post(&mut self, agent: u64, device: u32) -> Option<&mut Post> {
        self.0.get_mut(&agent)?.posts.get_mut(device as usize)
    }

    pub fn leased(&mut self, agent: u64, device: u32, lease: u64, fleet: &mut Fleet) {
        if let (Some(post), Ok(agent)) = (self.post(agent, device), fleet.agent(agent)) {
            post.leases
                .retain(|held| agent.leases.contains_key(&held.0));
            post.leases.push((lease, now()));
        }
    }

    pub fn reported(&mut self, agent: u64, device: u32, news: Tally, trouble: &str) {
        let Some(post) = self.post(agent, device) else {
            return;
        };
        post.recent = post.recent() + news.cases as f64;
        post.reported = Some(now());
        post.trouble = trouble.chars().take(MAX_TROUBLE_CHARS).collect();
        post.tally.cases += news.cases;
        post.tally.hits += news.hits;
        post.tally.crashes += news.crashes;
        post.tally.hangs += news.hangs;
    }

    /// With their conditions and rates of this moment; those in trouble first.
    pub fn visits(&mut self, fleet: &mut Fleet) -> Vec<Visit> {
        let stalled_since = now().saturating_sub((STALL * fleet.patience).as_millis() as u64);
        let forgotten = now().saturating_sub(REMEMBERED.as_millis() as u64);
        self.0
            .retain(|_, visit| visit.presence == Presence::Connected || visit.heard > forgotten);
        let mut visits: Vec<_> = self.0.values().cloned().collect();
        for visit in &mut visits {
            let agent = fleet.agent(visit.id).ok();
            if let Some(agent) = &agent {
                visit.heard = now() - agent.heard.elapsed().as_millis() as u64;
            }
            let seconds = (MEMORY_SECONDS * (1.0 - fading(visit.joined))).max(1.0);
            for (index, post) in visit.posts.iter_mut().enumerate() {
                let Some(agent) = &agent else {
                    post.condition = match visit.presence {
                        Presence::Left => Condition::Left,
                        _ => Condition::Lost,
                    };
                    continue;
                };
                let held = post
                    .leases
                    .iter()
                    .filter(|held| agent.leases.contains_key(&held.0));
                let quiet_since = held
                    .map(|held| held.1.max(post.reported.unwrap_or(0)))
                    .min();
                post.duty = agent
                    .member
                    .seats
                    .get(index)
                    .map_or(post.duty, |seat| seat.duty);
                post.condition = match quiet_since {
                    _ if post.duty == Duty::Resting => Condition::Rested,
                    Some(since) if since < stalled_since => Condition::Stalled,
                    Some(_) => Condition::Working,
                    // A machine's devices take turns.
                    None if post.recent() >= 1.0 && !agent.leases.is_empty() => Condition::Working,
                    None => Condition::Idle,
                };
                if let Some(why) = agent.troubles.get(index).filter(|why| !why.is_empty()) {
                    post.trouble = why.clone();
                }
                if post.condition == Condition::Working {
                    post.rate = post.recent() / seconds;
                }
            }
        }
        visits.sort_by_cached_key(|visit| {
            let worst = visit.posts.iter().map(|post| post.condition).min();
            // Rows that changed places with each lease would be hard to read.
            let rank = worst.filter(|&worst| worst != Condition::Idle);
            (
                rank.unwrap_or(Condition::Working),
                visit.name.clone(),
                visit.id,
            )
        });
        visits
    }
}

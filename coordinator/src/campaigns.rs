//! The store's campaigns, and which of them an agent works for next.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use proto::{CampaignState, Duty, Plan, SearchTask};

use crate::error::require;
use crate::fleet::{Fleet, Kinds, Member};
use crate::seeds::Campaign;
use crate::store::Table;
use crate::{Error, Result, Store, now};

const NEXT_SEED: &str = "next-seed";
const MAX_PRIORITY: u32 = 100;
const MAX_LIVE: usize = 256;

pub(crate) struct Campaigns {
    all: BTreeMap<u64, Campaign>,
    next_seed: u64,
    patience: Duration,
    /// By kind, the turn at which it last leased seeds. See [`Campaign::turn`].
    clocks: HashMap<u32, f64>,
}

impl Campaigns {
    pub fn load(store: &Store, patience: Duration) -> Result<Self> {
        let records = store
            .load::<proto::Campaign>(Table::Campaign)?
            .into_values();
        Ok(Self {
            all: records
                .map(|record| (record.id, Campaign::new(record, patience)))
                .collect(),
            next_seed: store.get(Table::Meta, NEXT_SEED)?,
            patience,
            clocks: HashMap::new(),
        })
    }

    pub fn save(&mut self, store: &mut Store) {
        for (id, campaign) in self.all.iter_mut().filter(|(_, campaign)| campaign.changed) {
            campaign.changed = false;
            store.put(Table::Campaign, id, &campaign.record());
            // A campaign near the last seed must not leave the next one without room.
            let reached = campaign.reached();
            if reached > self.next_seed && reached < u64::MAX / 2 {
                self.next_seed = reached;
                store.put(Table::Meta, NEXT_SEED, &reached);
            }
        }
    }

    pub fn start(&mut self, mut plan: Plan, fleet: &Fleet, kinds: &Kinds) -> Result<u64> {
        serde_json::from_str::<generator::Settings>(&plan.settings).map_err(|error| {
            Error::Invalid(format!("the campaign's settings are wrong: {error}"))
        })?;
        require!(
            plan.seconds
                .is_none_or(|seconds| Duration::try_from_secs_f64(seconds).is_ok()),
            "the campaign's duration is not a time"
        );
        require!(
            plan.priority <= MAX_PRIORITY,
            "a campaign's priority is from 1 to {MAX_PRIORITY}"
        );
        require!(
            plan.devices.len() <= 64
                && plan
                    .devices
                    .iter()
                    .chain([&plan.name])
                    .all(|text| text.len() <= 200),
            "a campaign has at most 64 device selectors, and they and its name at most 200 bytes each"
        );
        require!(
            self.live().count() < MAX_LIVE,
            "at most {MAX_LIVE} campaigns can run or pause at once; stop one"
        );
        let next_seed = self.next_seed(&plan);
        let frontier = *plan.first_seed.get_or_insert(next_seed);
        require!(
            frontier.checked_add(plan.cases.unwrap_or(1)).is_some(),
            "seeds end at {}; give a smaller --seed or fewer --cases",
            u64::MAX - 1
        );
        let id = self.all.last_key_value().map_or(1, |(last, _)| last + 1);
        let dedicated = plan.agent.is_some();
        let record = proto::Campaign {
            id,
            plan: Some(plan),
            generator_version: generator::VERSION,
            created_at: now(),
            frontier,
            ..Default::default()
        };
        let mut campaign = Campaign::new(record, self.patience);
        for member in fleet.members(None) {
            campaign.enrol(member, kinds);
        }
        require!(
            !dedicated || campaign.has_lanes(),
            "none of the devices can run these programs; choose another --family, --device or --backend"
        );
        campaign.changed = true;
        self.all.insert(id, campaign);
        Ok(id)
    }

    /// A campaign keeps clear of the seeds that a live one with the same programs may yet reach.
    fn next_seed(&self, plan: &Plan) -> u64 {
        const SPAN: u64 = 1_000_000_000_000;
        let rivals = self.iter().filter(|other| {
            let theirs = other.plan();
            !other.state().is_over() && theirs.agent.is_none() && theirs.settings == plan.settings
        });
        let beyond =
            rivals.map(|other| (other.plan().first_seed() / SPAN + 1).saturating_mul(SPAN));
        beyond
            .filter(|&seed| seed < u64::MAX / 2)
            .fold(self.next_seed, u64::max)
    }

    pub fn get(&mut self, id: u64) -> Result<&mut Campaign> {
        self.all.get_mut(&id).ok_or_else(|| {
            Error::NotFound(format!(
                "there is no campaign {id}; `shaderfarm campaign list` has them"
            ))
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = &Campaign> {
        self.all.values()
    }

    fn live(&mut self) -> impl Iterator<Item = &mut Campaign> {
        self.all
            .values_mut()
            .filter(|campaign| !campaign.state().is_over())
    }

    pub fn enrol(&mut self, member: &Member, kinds: &Kinds) {
        self.live()
            .for_each(|campaign| campaign.enrol(member, kinds));
    }

    pub fn check_attendance(&mut self, stalled: std::time::Duration) {
        self.live()
            .for_each(|campaign| campaign.check_attendance(stalled));
    }

    pub fn advance(&mut self) {
        self.live().for_each(Campaign::advance);
    }

    /// Stops the campaigns that only this agent runs.
    pub fn abandon(&mut self, agent: u64) {
        for campaign in self
            .live()
            .filter(|campaign| campaign.plan().agent == Some(agent))
        {
            campaign.set_state(CampaignState::Stopped);
        }
    }

    /// Whether some campaign has seeds that it has not handed out yet, for such an agent.
    pub fn need(&self, member: &Member) -> bool {
        member.seats.iter().any(|seat| seat.duty == Duty::Search)
            && self
                .iter()
                .any(|campaign| campaign.takes(member) && campaign.has_more())
    }

    pub fn lease(
        &mut self,
        member: &Member,
        kind: u32,
        seeds: u64,
        kinds: &Kinds,
    ) -> Option<SearchTask> {
        let clock = self.clocks.get(&kind).copied().unwrap_or(0.0);
        let mut open: Vec<_> = self
            .live()
            .filter(|campaign| campaign.takes(member))
            .collect();
        open.sort_by(|a, b| a.turn(kind, clock).total_cmp(&b.turn(kind, clock)));
        let (turn, task) = open.into_iter().find_map(|campaign| {
            let turn = campaign.turn(kind, clock);
            Some((turn, campaign.lease(kind, seeds, turn, kinds)?))
        })?;
        self.clocks.insert(kind, turn.max(clock));
        Some(task)
    }
}

//! The whole farm at one moment, as the dashboard and the metrics show it.

use proto::{Campaign, CampaignState, Coverage, Device, Nothing, Progress};

use crate::activity::{Condition, Presence, Visit};
use crate::findings::Census;
use crate::webhook::Health;
use crate::{Farm, Result};

pub(crate) struct Survey {
    /// The oldest first.
    pub campaigns: Vec<Campaign>,
    /// By the kind's ID.
    pub kinds: Vec<KindTotals>,
    pub agents: Vec<Visit>,
    pub census: Census,
    /// Findings that wait to be run on a kind that is there.
    pub checks: u64,
    pub webhook: Health,
}

/// What one device kind has done in all campaigns.
pub(crate) struct KindTotals {
    pub device: Device,
    pub progress: Progress,
    pub coverage: Coverage,
}

impl KindTotals {
    /// Cases for each second that a worker spent.
    pub fn speed(&self) -> f64 {
        match self.progress.worker_seconds {
            seconds if seconds > 0.0 => self.progress.cases as f64 / seconds,
            _ => 0.0,
        }
    }
}

impl Farm {
    pub(crate) fn survey(&self) -> Result<Survey> {
        let views = self.list_campaigns(Nothing {})?.campaigns.into_iter();
        let campaigns: Vec<_> = views.filter_map(|view| view.campaign).collect();
        let state = &mut *self.state()?;
        let kinds = state.kinds.iter().map(|(kind, device)| KindTotals {
            device: device.clone(),
            progress: Progress::default(),
            coverage: state.activity.coverage(kind),
        });
        let mut kinds: Vec<_> = kinds.collect();
        for done in campaigns.iter().flat_map(|campaign| &campaign.progress) {
            let sum = &mut kinds[done.kind as usize].progress;
            sum.cases += done.cases;
            sum.dispatches += done.dispatches;
            sum.skipped += done.skipped;
            sum.inconclusive += done.inconclusive;
            sum.errors += done.errors;
            sum.hits += done.hits;
            sum.worker_seconds += done.worker_seconds;
        }
        let (fleet, findings) = (&state.fleet, &state.findings);
        let present = fleet.kinds(None).into_iter();
        let checks = present.map(|kind| findings.due(kind).count() as u64).sum();
        Ok(Survey {
            campaigns,
            kinds,
            agents: state.activity.roster.visits(&mut state.fleet),
            census: state.findings.census(),
            checks,
            webhook: state.outbox.health(),
        })
    }
}

impl Survey {
    pub fn count_agents(&self, presence: Presence) -> u64 {
        let agents = self.agents.iter();
        agents.filter(|agent| agent.presence == presence).count() as u64
    }

    pub fn count_devices(&self, condition: Condition) -> u64 {
        let posts = self.agents.iter().flat_map(|agent| &agent.posts);
        posts.filter(|post| post.condition == condition).count() as u64
    }

    pub fn count_campaigns(&self, state: CampaignState) -> u64 {
        let campaigns = self.campaigns.iter();
        campaigns.filter(|it| it.state() == state).count() as u64
    }

    /// Cases a second, of late.
    pub fn rate(&self) -> f64 {
        let posts = self.agents.iter().flat_map(|agent| &agent.posts);
        posts.map(|post| post.rate).sum()
    }
}

//! What people ask of the farm.

use std::collections::HashSet;

use proto::{
    Acknowledged, AgentList, Backlog, BacklogRequest, CampaignId, CampaignList, CampaignState,
    CampaignView, FindingId, FindingIds, FindingList, FindingView, MarkRequest, MergeRequest,
    Nothing, Plan, Query, RecheckRequest, SplitRequest, SteerRequest, Summary,
};

use crate::error::require;
use crate::farm::State;
use crate::fleet::{Job, Kinds};
use crate::seeds::Campaign;
use crate::{Farm, Result};

impl Farm {
    pub fn ping(&self, _: Nothing) -> Result<Acknowledged> {
        self.state().map(|_| Acknowledged {})
    }

    pub fn start_campaign(&self, plan: Plan) -> Result<CampaignView> {
        self.durably(|state| {
            // The first seed depends on what earlier campaigns have reached.
            state.campaigns.save(&mut state.store);
            let id = state.campaigns.start(plan, &state.fleet, &state.kinds)?;
            state.campaign(id)
        })
    }

    pub fn get_campaign(&self, request: CampaignId) -> Result<CampaignView> {
        let mut state = self.state()?;
        state.campaigns.advance();
        state.campaign(request.id)
    }

    pub fn list_campaigns(&self, _: Nothing) -> Result<CampaignList> {
        let mut state = self.state()?;
        state.campaigns.advance();
        let campaigns = state
            .campaigns
            .iter()
            .map(|campaign| view(campaign, &state.kinds));
        Ok(CampaignList {
            campaigns: campaigns.collect(),
        })
    }

    pub fn steer_campaign(&self, request: SteerRequest) -> Result<CampaignView> {
        self.durably(|state| {
            let campaign = state.campaigns.get(request.id)?;
            let (from, to) = (campaign.state(), request.state());
            require!(
                to != CampaignState::Finished,
                "a campaign finishes by itself; stop it instead"
            );
            if from != to && !(from.is_over() && to.is_over()) {
                require!(
                    !from.is_over(),
                    "campaign {} is {from}; start a new one",
                    request.id
                );
                campaign.set_state(to);
            }
            state.campaign(request.id)
        })
    }

    pub fn get_backlog(&self, request: BacklogRequest) -> Result<Backlog> {
        let State {
            findings,
            fleet,
            kinds,
            ..
        } = &*self.state()?;
        let seats = fleet.seats(request.agent);
        let mut checks = HashSet::new();
        for kind in fleet.kinds(request.agent) {
            checks.extend(findings.due(kind).map(|id| (id, kind)));
        }
        for &seat in &seats {
            checks.extend(findings.due_as_twin(seat).map(|id| (id, seat.kind)));
        }
        checks.retain(|&(id, kind)| {
            !fleet.is_given_up(&Job::Check {
                finding: id.clone(),
                kind,
            })
        });
        let (reductions, untouched) = findings.backlog(&seats, fleet, kinds);
        Ok(Backlog {
            checks: checks.len() as u32,
            reductions,
            untouched,
            agents: fleet.members(request.agent).count() as u32,
        })
    }

    pub fn list_agents(&self, _: Nothing) -> Result<AgentList> {
        let state = self.state()?;
        Ok(AgentList {
            agents: state.fleet.views(&state.kinds),
        })
    }

    pub fn list_findings(&self, query: Query) -> Result<FindingList> {
        let state = self.state()?;
        Ok(state.findings.list(&query, &state.kinds))
    }

    pub fn get_finding(&self, request: FindingId) -> Result<FindingView> {
        let mut view = self.state()?.finding(&request.id)?;
        for file in view
            .reproducer
            .iter_mut()
            .flat_map(|reproducer| &mut reproducer.files)
        {
            file.contents = Vec::new();
        }
        Ok(view)
    }

    pub fn mark(&self, request: MarkRequest) -> Result<Summary> {
        self.durably(|state| state.findings.mark(request, &state.kinds))
    }

    pub fn merge(&self, request: MergeRequest) -> Result<Summary> {
        self.durably(|state| state.findings.merge(request, &state.kinds))
    }

    pub fn split(&self, request: SplitRequest) -> Result<Summary> {
        self.durably(|state| state.findings.split(request, &state.kinds))
    }

    pub fn recheck(&self, request: RecheckRequest) -> Result<FindingIds> {
        self.durably(|state| {
            let kinds = state.fleet.kinds(request.agent);
            require!(
                !kinds.is_empty(),
                "no agent is connected; start `shaderfarm agent` first"
            );
            state.fleet.forgive();
            Ok(FindingIds {
                ids: state.findings.recheck(&request.ids, &kinds)?,
            })
        })
    }
}

impl State {
    fn campaign(&mut self, id: u64) -> Result<CampaignView> {
        Ok(view(self.campaigns.get(id)?, &self.kinds))
    }

    pub fn finding(&self, id: &str) -> Result<FindingView> {
        self.findings.view(id, &self.kinds, &self.store)
    }
}

fn view(campaign: &Campaign, kinds: &Kinds) -> CampaignView {
    let record = campaign.record();
    let kinds = record
        .progress
        .iter()
        .map(|progress| kinds.record(progress.kind))
        .collect();
    CampaignView {
        campaign: Some(record),
        kinds,
    }
}

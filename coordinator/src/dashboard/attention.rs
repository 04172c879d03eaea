//! What a person should look at. `deploy/prometheus/alerts.yml` watches for the same.

use proto::{Blame, CampaignState, State};

use super::words::{self, count};
use crate::activity::{Condition, Presence};
use crate::survey::Survey;

const MAX_NAMES: usize = 3;

pub struct Alert {
    pub tone: &'static str,
    /// Its address and its words, which come before the text.
    pub link: Option<(&'static str, String)>,
    pub text: String,
}

/// The gravest first.
pub fn alerts(survey: &Survey) -> Vec<Alert> {
    let mut alerts = Vec::new();
    let mut raise = |tone, number: u64, noun: &str, href: &'static str, text: &str| {
        if number > 0 {
            alerts.push(Alert {
                tone,
                link: Some((href, count(number, noun))),
                text: text.into(),
            });
        }
    };
    let running = survey.count_campaigns(CampaignState::Running);
    if survey.count_agents(Presence::Connected) == 0 {
        let text = "should be running, but no agent is connected. Start `shaderfarm agent`.";
        raise("bad", running, "campaign", "#campaigns", text);
    }
    let lost = survey.count_agents(Presence::Lost);
    let text = format!("fell silent: {}.", names(survey, Condition::Lost));
    raise("bad", lost, "agent", "/fleet", &text);
    for (tone, condition, what) in [
        ("bad", Condition::Stalled, "stalled"),
        (
            "warn",
            Condition::Rested,
            "rested after failing again and again",
        ),
    ] {
        let text = format!("{what}, on {}.", names(survey, condition));
        raise(
            tone,
            survey.count_devices(condition),
            "device",
            "/fleet",
            &text,
        );
    }

    let census = &survey.census;
    let regressed = census.count(|state, _| state == State::Regressed);
    let href = "/findings?state=regressed";
    raise("bad", regressed, "finding", href, "came back after a fix.");
    for (blame, href, text) in [
        (
            Blame::Reference,
            "/findings?state=open&blame=reference",
            "may be shaderfarm's own fault. Check the expected result before sending any.",
        ),
        (
            Blame::Hardware,
            "/findings?state=open&blame=hardware",
            "showed on one device only, which may be faulty.",
        ),
    ] {
        let open = census.count(|s, b| (s, b) == (State::Open, blame));
        raise("warn", open, "finding", href, text);
    }

    let live = || survey.campaigns.iter().filter(|it| !it.state().is_over());
    let conflicts = live().map(|it| it.reference_conflicts).sum();
    let text = "got different expected results on two hosts. One of them may be faulty.";
    raise("bad", conflicts, "seed", "/fleet", text);
    let progress = || live().flat_map(|it| &it.progress);
    let errors: u64 = progress().map(|it| it.errors).sum();
    if errors * 100 > progress().map(|it| it.cases).sum() {
        let text = "failed in the farm itself, not in a driver. The agents' logs say why.";
        raise("warn", errors, "seed", "/fleet", text);
    }
    let idle = survey.count_devices(Condition::Idle);
    if running == 0 && survey.count_devices(Condition::Working) == 0 {
        let text =
            "could be fuzzing, but no campaign is running. `shaderfarm campaign start` begins one.";
        raise("warn", idle, "device", "/fleet", text);
    }

    if let Some(problem) = &survey.webhook.problem {
        let waiting = count(survey.webhook.waiting, "notice");
        alerts.push(Alert {
            tone: "warn",
            link: None,
            text: format!("The webhook fails ({problem}), with {waiting} still to send."),
        });
    }
    alerts.sort_by_key(|alert| alert.tone != "bad");
    alerts
}

/// The agents that have such a device.
fn names(survey: &Survey, condition: Condition) -> String {
    let agents = survey.agents.iter();
    let agents = agents.filter(|agent| agent.posts.iter().any(|post| post.condition == condition));
    let mut names: Vec<_> = agents.map(|agent| agent.name.replace('`', "'")).collect();
    names.dedup();
    let more = names.drain(names.len().min(MAX_NAMES)..).count();
    match more {
        0 => names.join(", "),
        _ => format!(
            "{} and {} more",
            names.join(", "),
            words::number(more as u64)
        ),
    }
}

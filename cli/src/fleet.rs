//! `shaderfarm fleet`.

use anyhow::Result;
use proto::{AgentView, Nothing, Offer};
use serde_json::{Value, json};

use crate::Exit;
use crate::connect::{Hosting, Place};
use crate::output::{self, Format};
use crate::words;

pub fn run(place: Place, format: Format) -> Result<Exit> {
    let agents = place
        .with(Hosting::Briefly, async |to| {
            call!(to, list_agents, Nothing {})
        })?
        .agents;
    if format == Format::Json {
        output::json(&agents.iter().map(json).collect::<Vec<_>>())?;
    } else if agents.is_empty() {
        say!("No agent is connected.");
    } else {
        let rows = agents
            .iter()
            .flat_map(|agent| agent.devices.iter().map(|offer| row(agent, offer)));
        output::table(&["AGENT", "DEVICE", "DUTY", "TROUBLE"], rows);
    }
    Ok(Exit::Done)
}

fn row(agent: &AgentView, offer: &Offer) -> Vec<String> {
    vec![
        agent.name.clone(),
        offer.device.clone().unwrap_or_default().to_string(),
        offer.duty().to_string(),
        words::shortened(&offer.trouble, 120),
    ]
}

fn json(agent: &AgentView) -> Value {
    let device = |offer: &Offer| {
        json!({
            "device": offer.device.as_ref().map(words::device_json),
            "duty": offer.duty().to_string(),
            "trouble": Some(&offer.trouble).filter(|trouble| !trouble.is_empty()),
        })
    };
    json!({
        "name": agent.name,
        "leases": agent.leases,
        "silent_seconds": agent.silent_seconds,
        "devices": agent.devices.iter().map(device).collect::<Vec<_>>(),
    })
}

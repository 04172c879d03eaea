//! Scripts on every Vulkan device kind of a coordinator's agents.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use amber::{Bundle, Problem, Report, Verdict};
use anyhow::{Result, ensure};
use proto::{Backend, Device, Duty, Nothing, Script, ScriptIds};

use crate::connect::Connection;
use crate::output;

/// Leaves room in a message for the rest of the task.
const MAX_BUNDLE_BYTES: usize = 31 << 20;
/// So many scripts, and about so many bytes, wait at the coordinator at once.
const WINDOW: (usize, usize) = (64, 32 << 20);
const POLL: Duration = Duration::from_millis(20);

pub async fn kinds(connection: &Connection, selectors: &[String]) -> Result<BTreeMap<u32, Device>> {
    let mut kinds = BTreeMap::new();
    for agent in call!(connection, list_agents, Nothing {})?.agents {
        let offers = agent.kinds.into_iter().zip(agent.devices);
        let working = offers.filter(|(_, offer)| offer.duty() != Duty::Resting);
        kinds.extend(working.filter_map(|(kind, offer)| Some((kind, offer.device?))));
    }
    kinds.retain(|_, device| device.backend() == Backend::Vulkan);
    ensure!(
        !kinds.is_empty(),
        "no agent with a Vulkan device is connected; start `shaderfarm agent`"
    );
    for selector in selectors {
        ensure!(
            kinds.values().any(|device| device.matches(selector)),
            "no device of the fleet matches {selector:?}; `shaderfarm fleet` lists them"
        );
    }
    kinds.retain(|_, device| selectors.is_empty() || selectors.iter().any(|s| device.matches(s)));
    Ok(kinds)
}

fn error(message: String) -> Problem {
    Problem::new(Verdict::Error, None, message)
}

fn pack(script: Result<Bundle, Problem>) -> Result<Vec<u8>, Problem> {
    let bytes = postcard::to_stdvec(&script?).map_err(|cause| error(cause.to_string()))?;
    if bytes.len() > MAX_BUNDLE_BYTES {
        return Err(error(format!(
            "{} bytes with its shaders and data: the limit on the fleet is {MAX_BUNDLE_BYTES}",
            bytes.len()
        )));
    }
    Ok(bytes)
}

fn unpack(bytes: &[u8]) -> Report {
    postcard::from_bytes(bytes).unwrap_or_else(|_| {
        error("the agents with this device left, or could not run it".into()).into()
    })
}

/// The reports by script, then by kind.
pub async fn run_all(
    connection: &Connection,
    scripts: Vec<Result<Bundle, Problem>>,
    kinds: Vec<u32>,
    timeout: Duration,
) -> Result<Vec<Vec<Report>>> {
    let mut reports = vec![Vec::new(); scripts.len()];
    let mut queue = scripts.into_iter().map(pack).enumerate();
    // By ID, the script's place and size.
    let mut waiting = HashMap::<u64, (usize, usize)>::new();
    loop {
        while waiting.len() < WINDOW.0
            && waiting.values().map(|entry| entry.1).sum::<usize>() < WINDOW.1
            && let Some((index, packed)) = queue.next()
        {
            match packed {
                Err(problem) => reports[index] = vec![problem.into(); kinds.len()],
                Ok(bundle) => {
                    let id = getrandom::u64()?;
                    waiting.insert(id, (index, bundle.len()));
                    let script = Script {
                        id,
                        bundle,
                        kinds: kinds.clone(),
                        timeout_seconds: timeout.as_secs_f64(),
                    };
                    call!(connection, submit_script, script)?;
                }
            }
        }
        if waiting.is_empty() {
            output::status(None);
            return Ok(reports);
        }
        output::status(Some(&format!("{} to go", queue.len() + waiting.len())));
        tokio::time::sleep(POLL).await;
        let ids = waiting.keys().copied().collect();
        for result in call!(connection, get_script_results, ScriptIds { ids })?.results {
            if let Some((index, _)) = waiting.remove(&result.id) {
                reports[index] = result.reports.iter().map(|bytes| unpack(bytes)).collect();
            }
        }
    }
}

//! `shaderfarm run`: a coordinator, an agent and one campaign.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use agent::{Agent, Config};
use anyhow::{Result, ensure};
use proto::{Backlog, BacklogRequest, CampaignId, Device, Plan, Query, State, Summary};
use serde_json::json;

use crate::Exit;
use crate::campaign::{Budget, Figures, headway};
use crate::connect::{Connection, Hosting, Place};
use crate::findings::{self, list};
use crate::lend::{self, Machine};
use crate::output::{self, Format};
use crate::words;

const POLL: Duration = Duration::from_millis(100);
const LOOK_FOR_FINDINGS: Duration = Duration::from_secs(1);
/// After the budget, further cases are reduced for a quarter of its time, within these bounds.
const OVERTIME: (Duration, Duration) = (Duration::from_secs(10), Duration::from_secs(60));

#[derive(clap::Args)]
pub struct Args {
    /// Only find; a later run reduces
    #[arg(long)]
    no_reduce: bool,
    /// Exit 1 on a finding that the store did not hold before, or that came back
    #[arg(long)]
    fail_on_new: bool,
    #[command(flatten)]
    budget: Budget,
    #[command(flatten)]
    machine: Machine,
    #[command(flatten)]
    place: Place,
}

pub fn run(args: Args, format: Format) -> Result<Exit> {
    ensure!(
        !(args.fail_on_new && args.no_reduce),
        "--fail-on-new must reduce a hit to know whether it is new; leave --no-reduce out"
    );
    let plan = args.budget.plan()?;
    let config = Config {
        reduce: !args.no_reduce,
        ..args.machine.config()?
    };
    let started = Instant::now();
    let outcome = args.place.with(Hosting::Shared, async |connection| {
        let mut begun = None;
        lend::lend(connection, config.clone(), async |agent| {
            let plan = Plan {
                agent: Some(agent.id()),
                ..plan
            };
            let endless = plan.cases.is_none() && plan.seconds.is_none();
            let campaign = call!(connection, start_campaign, plan)?
                .campaign
                .unwrap_or_default();
            let id = CampaignId { id: campaign.id };
            begun = Some((id, agent.joined_at()));
            lend::introduce(&config);
            crate::dashboard::announce(connection, &args.place).await?;
            if endless {
                note!("With no --duration or --cases, this runs until Ctrl-C.");
            }
            let mut watch = Watch::new(connection, agent);
            watch.search(id).await?;
            // A gate must know of every hit whether its cause is new.
            let overtime = (started.elapsed() / 4).clamp(OVERTIME.0, OVERTIME.1);
            watch
                .finish(config.reduce, Some(overtime).filter(|_| !args.fail_on_new))
                .await
        })
        .await?;
        let Some((id, since)) = begun else {
            return Ok(None);
        };
        let campaign = call!(connection, get_campaign, id)?;
        // The campaign knows the browsers that joined, but not the devices that only gave opinions.
        let lent = config
            .devices
            .iter()
            .map(|(device, _)| agent::describe(device));
        let searched = campaign.kinds.iter().filter_map(|kind| kind.device.clone());
        let mut found = regressed_on(connection, lent.chain(searched).collect()).await?;
        let mut new: Vec<_> = found.iter().map(|finding| finding.id.clone()).collect();
        let regressed: HashSet<_> = new.iter().cloned().collect();
        for finding in changed(connection, since).await? {
            if regressed.contains(&finding.id) {
                continue;
            }
            let came = finding.first_seen.max(finding.regressed_at);
            if finding.state() != State::Ignored && came >= since {
                new.push(finding.id.clone());
            }
            found.push(finding);
        }
        Ok(Some((Figures::from(campaign), found, new)))
    })?;
    let Some((figures, found, new)) = outcome else {
        return Ok(Exit::Done);
    };

    figures.warn();
    if format == Format::Json {
        let mut value = figures.json();
        value["total_seconds"] = json!(started.elapsed().as_secs_f64());
        value["findings"] = found.iter().map(list::json).collect();
        value["new"] = json!(new);
        output::json(&value)?;
    } else {
        figures.print();
        summarise(&found, new.len(), &args.place);
    }
    if args.fail_on_new && !new.is_empty() {
        note!("Failing for new or regressed findings: {}", new.join(", "));
        return Ok(Exit::CheckFailed);
    }
    Ok(Exit::Done)
}

/// A regression counts in every run on a kind that fails it, so that a retry cannot pass the gate.
async fn regressed_on(connection: &Connection, devices: Vec<Device>) -> Result<Vec<Summary>> {
    if devices.is_empty() {
        return Ok(Vec::new());
    }
    let query = Query {
        states: vec![State::Regressed.into()],
        failing_on: devices,
        ..Default::default()
    };
    Ok(list::fetch(connection, query, None).await?.findings)
}

pub async fn changed(connection: &Connection, since: u64) -> Result<Vec<Summary>> {
    Ok(list::fetch(
        connection,
        Query {
            changed_since: since,
            ..Default::default()
        },
        None,
    )
    .await?
    .findings)
}

fn summarise(found: &[Summary], new: usize, place: &Place) {
    say!();
    if found.is_empty() {
        return say!("No findings.");
    }
    say!(
        "{}, {new} new or regressed:",
        words::count(found.len(), "finding")
    );
    say!();
    list::table(found);
    findings::next_steps(found, place);
    say!();
    say!("To look through them in a browser:");
    say!("  {}", crate::dashboard::command(place));
}

/// Follows an agent's work, and tells the user.
pub struct Watch<'a> {
    connection: &'a Connection,
    agent: &'a Agent,
    looked: Instant,
    told: HashSet<(String, State)>,
    findings: usize,
}

impl<'a> Watch<'a> {
    pub fn new(connection: &'a Connection, agent: &'a Agent) -> Self {
        Self {
            connection,
            agent,
            looked: Instant::now(),
            told: HashSet::new(),
            findings: 0,
        }
    }

    async fn search(&mut self, id: CampaignId) -> Result<()> {
        loop {
            let campaign = call!(self.connection, get_campaign, id)?
                .campaign
                .unwrap_or_default();
            if campaign.state().is_over() {
                return Ok(());
            }
            self.pause(&headway(&campaign)).await?;
        }
    }

    /// Reduces one case of each provisional finding, and others for as long as `overtime` allows.
    /// Then waits for the second opinions.
    pub async fn finish(&mut self, reduce: bool, overtime: Option<Duration>) -> Result<()> {
        let started = Instant::now();
        let request = BacklogRequest {
            agent: Some(self.agent.id()),
        };
        let mut reducing = reduce;
        loop {
            let Backlog {
                checks,
                reductions,
                untouched,
                agents,
            } = call!(self.connection, get_backlog, request)?;
            let late = overtime.is_some_and(|overtime| started.elapsed() > overtime);
            // The agent may have yet to join a coordinator that took over the store.
            if agents > 0 && untouched == 0 && (reductions == 0 || late) {
                reducing = false;
                self.agent.stop_reducing();
            }
            if agents > 0 && !reducing && checks == 0 {
                return Ok(());
            }
            let doing = match reducing {
                true => format!(
                    "reducing, {} to go",
                    words::count(reductions as usize, "case")
                ),
                false => format!("{} to go", words::count(checks as usize, "check")),
            };
            self.pause(&doing).await?;
        }
    }

    async fn pause(&mut self, doing: &str) -> Result<()> {
        if self.looked.elapsed() > LOOK_FOR_FINDINGS {
            self.looked = Instant::now();
            let since = self.agent.joined_at();
            let found = changed(self.connection, since).await?;
            self.findings = found.len();
            for finding in found {
                let word = match finding.state() {
                    State::Regressed if finding.regressed_at >= since => "Regressed",
                    State::Open | State::Fixed if finding.first_seen >= since => "Found",
                    _ => continue,
                };
                let state = if word == "Found" {
                    State::Open
                } else {
                    State::Regressed
                };
                if self.told.insert((finding.id.clone(), state)) {
                    note!(
                        "{word} {} on {}: {}",
                        finding.id,
                        finding.seen_on(),
                        finding.title
                    );
                }
            }
        }
        output::status(Some(&format!(
            "{doing}, {}",
            words::count(self.findings, "finding")
        )));
        tokio::time::sleep(POLL).await;
        Ok(())
    }
}

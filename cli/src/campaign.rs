//! `shaderfarm campaign`, and what `run` shares with it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use proto::{
    Campaign, CampaignId, CampaignState, CampaignView, Device, Nothing, Plan, Progress,
    SteerRequest,
};
use serde_json::{Value, json};

use crate::Exit;
use crate::campaign_file::CampaignFile;
use crate::connect::{Connection, Hosting, Place};
use crate::generate::Programs;
use crate::options;
use crate::output::{self, Format};
use crate::words;

#[derive(clap::Args)]
#[command(next_help_heading = "Programs")]
pub struct Budget {
    #[command(flatten)]
    programs: Programs,
    /// The first seed [default: where the store stopped]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Stop after this many programs
    #[arg(long, value_name = "N")]
    cases: Option<u64>,
    /// Stop after this time, such as 60s or 8h
    #[arg(long, value_name = "TIME", value_parser = options::duration)]
    duration: Option<Duration>,
}

impl Budget {
    pub fn plan(self) -> Result<Plan> {
        let settings = self.programs.settings()?;
        Ok(Plan {
            settings: serde_json::to_string(&settings)?,
            first_seed: self.seed,
            cases: self.cases,
            seconds: self.duration.map(|time| time.as_secs_f64()),
            ..Plan::default()
        })
    }
}

#[derive(clap::Args)]
struct Start {
    /// A campaign in TOML, whose keys the options override
    #[arg(value_name = "FILE.toml")]
    file: Option<PathBuf>,
    /// Return when it is over, not at once
    #[arg(long)]
    wait: bool,
    /// What to call it
    #[arg(long)]
    name: Option<String>,
    /// Its share of a device's time beside other campaigns, from 1 to 100 [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100))]
    priority: Option<u32>,
    /// Only these devices, by part of their vendor, name, driver or version
    #[arg(long = "device", value_name = "SELECTOR")]
    devices: Vec<String>,
    /// Only these back ends: vulkan, wgpu or browser
    #[arg(long = "backend", value_name = "BACKEND")]
    backends: Vec<gpu::Backend>,
    #[command(flatten)]
    budget: Budget,
}

fn either<T>(options: Vec<T>, file: Vec<T>) -> Vec<T> {
    if options.is_empty() { file } else { options }
}

impl Start {
    fn plan(mut self) -> Result<Plan> {
        let file = self
            .file
            .as_deref()
            .map(CampaignFile::read)
            .transpose()?
            .unwrap_or_default();
        let given = self.budget.programs;
        self.budget.programs = Programs {
            families: either(given.families, file.families),
            statements: given.statements.or(file.statements),
            portable: given.portable || file.portable,
        };
        let plan = self.budget.plan()?;
        let backends = either(self.backends, file.backends).into_iter();
        Ok(Plan {
            first_seed: plan.first_seed.or(file.seed),
            cases: plan.cases.or(file.cases),
            seconds: plan.seconds.or(file.duration),
            name: self.name.or(file.name).unwrap_or_default(),
            priority: self.priority.or(file.priority).unwrap_or(1),
            devices: either(self.devices, file.devices),
            backends: backends
                .map(|backend| agent::wire_backend(backend).into())
                .collect(),
            ..plan
        })
    }
}

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Start a campaign for the coordinator's agents
    Start(Start),
    /// List campaigns
    List,
    /// Hand out no more seeds for now
    Pause { id: u64 },
    /// Carry on after a pause
    Resume { id: u64 },
    /// End a campaign for good
    Stop { id: u64 },
}

pub fn run(args: Args, format: Format) -> Result<Exit> {
    let waits = matches!(args.command, Command::Start(Start { wait: true, .. }));
    let hosting = if waits {
        Hosting::Never
    } else {
        Hosting::Briefly
    };
    args.place.with(hosting, async |connection| {
        let steer = async |id, state: CampaignState| {
            call!(connection, steer_campaign, SteerRequest { id, state: state.into() })
        };
        let view = match args.command {
            Command::Start(options) => start(connection, options.plan()?, waits).await?,
            Command::List => return list(&call!(connection, list_campaigns, Nothing {})?.campaigns, format),
            Command::Pause { id } => steer(id, CampaignState::Paused).await?,
            Command::Resume { id } => steer(id, CampaignState::Running).await?,
            Command::Stop { id } => steer(id, CampaignState::Stopped).await?,
        };
        let figures = Figures::from(view);
        if format == Format::Json {
            return output::json(&figures.json());
        }
        say!("Campaign {} is {}.", figures.campaign.id, figures.campaign.state());
        if figures.campaign.cases > 0 {
            figures.print();
        } else if figures.devices.is_empty() && !figures.campaign.state().is_over() {
            say!("It waits for a coordinator with an agent that has such a device: `shaderfarm coordinator`, `shaderfarm agent`.");
        }
        Ok(())
    })?;
    Ok(Exit::Done)
}

async fn start(connection: &Connection, plan: Plan, wait: bool) -> Result<CampaignView> {
    let mut view = call!(connection, start_campaign, plan)?;
    while let Some(campaign) = view
        .campaign
        .as_ref()
        .filter(|c| wait && !c.state().is_over())
    {
        output::status(Some(&headway(campaign)));
        tokio::time::sleep(Duration::from_millis(200)).await;
        view = call!(connection, get_campaign, CampaignId { id: campaign.id })?;
    }
    output::status(None);
    Ok(view)
}

fn list(views: &[CampaignView], format: Format) -> Result<()> {
    let all: Vec<_> = views.iter().cloned().map(Figures::from).collect();
    if format == Format::Json {
        return output::json(&all.iter().map(Figures::json).collect::<Vec<_>>());
    }
    let row = |figures: &Figures| {
        let Figures { campaign, plan, .. } = figures;
        vec![
            campaign.id.to_string(),
            campaign.state().to_string(),
            words::date(campaign.created_at),
            plan.first_seed().to_string(),
            figures.total(|progress| progress.hits).to_string(),
            plan.priority.max(1).to_string(),
            headway(campaign),
            plan.name.clone(),
        ]
    };
    output::table(
        &[
            "ID",
            "STATE",
            "STARTED",
            "FIRST SEED",
            "HITS",
            "PRIORITY",
            "PROGRESS",
            "NAME",
        ],
        all.iter().map(row),
    );
    Ok(())
}

/// Such as "12s of 1m, 340 programs, 28.3 a second".
pub fn headway(campaign: &Campaign) -> String {
    let plan = campaign.plan.clone().unwrap_or_default();
    let time =
        |seconds: f64| humantime::format_duration(Duration::from_secs(seconds as u64)).to_string();
    let of = |budget: Option<String>| {
        budget
            .map(|budget| format!(" of {budget}"))
            .unwrap_or_default()
    };
    format!(
        "{}{}, {}{} programs, {:.1} a second",
        time(campaign.seconds),
        of(plan.seconds.map(f64::ceil).map(time)),
        campaign.cases,
        of(plan.cases.map(|cases| cases.to_string())),
        rate(campaign.cases, campaign.seconds),
    )
}

fn rate(count: u64, seconds: f64) -> f64 {
    if seconds > 0.0 {
        count as f64 / seconds
    } else {
        0.0
    }
}

/// What a campaign has done.
pub struct Figures {
    pub campaign: Campaign,
    plan: Plan,
    devices: Vec<(Device, Progress)>,
}

impl From<CampaignView> for Figures {
    fn from(view: CampaignView) -> Self {
        let campaign = view.campaign.unwrap_or_default();
        let devices = view
            .kinds
            .into_iter()
            .map(|kind| kind.device.unwrap_or_default());
        Self {
            devices: devices.zip(campaign.progress.clone()).collect(),
            plan: campaign.plan.clone().unwrap_or_default(),
            campaign,
        }
    }
}

impl Figures {
    pub fn total(&self, of: fn(&Progress) -> u64) -> u64 {
        self.campaign.progress.iter().map(of).sum()
    }

    pub fn json(&self) -> Value {
        let Self {
            campaign,
            plan,
            devices,
        } = self;
        let device = |(device, progress): &(Device, Progress)| {
            json!({
                "device": words::device_json(device),
                "cases": progress.cases,
                "dispatches": progress.dispatches,
                "seeds": progress.done.iter().map(|seeds| [seeds.start, seeds.end]).collect::<Vec<_>>(),
                "hits": progress.hits,
                "skipped": progress.skipped,
                "inconclusive": progress.inconclusive,
                "errors": progress.errors,
                "worker_seconds": progress.worker_seconds,
                "cases_per_second": rate(progress.cases, campaign.seconds),
                "cases_per_worker_second": rate(progress.cases, progress.worker_seconds),
            })
        };
        json!({
            "id": campaign.id,
            "state": campaign.state().to_string(),
            "name": plan.name,
            "priority": plan.priority.max(1),
            "first_seed": plan.first_seed(),
            "cases": campaign.cases,
            "dispatches": self.total(|progress| progress.dispatches),
            "seconds": campaign.seconds,
            "compared": campaign.compared,
            "disagreements": campaign.disagreements,
            "reference_conflicts": campaign.reference_conflicts,
            "devices": devices.iter().map(device).collect::<Vec<_>>(),
        })
    }

    pub fn print(&self) {
        let Self {
            campaign,
            plan,
            devices,
        } = self;
        let (cases, seconds) = (campaign.cases, campaign.seconds);
        let dispatches = self.total(|progress| progress.dispatches);
        say!(
            "Ran {cases} programs ({dispatches} dispatches) in {seconds:.1} s, from seed {}.",
            plan.first_seed()
        );
        say!();
        let row = |(device, progress): &(Device, Progress)| {
            vec![
                device.to_string(),
                progress.cases.to_string(),
                format!("{:.1}", rate(progress.cases, seconds)),
                format!("{:.1}", rate(progress.cases, progress.worker_seconds)),
                progress.skipped.to_string(),
                progress.hits.to_string(),
            ]
        };
        let header = [
            "DEVICE",
            "PROGRAMS",
            "A SECOND",
            "A WORKER-SECOND",
            "SKIPPED",
            "HITS",
        ];
        output::table(&header, devices.iter().map(row));
        let inconclusive = self.total(|progress| progress.inconclusive);
        if inconclusive > 0 {
            say!(
                "Inconclusive: {}.",
                words::count(inconclusive as usize, "program")
            );
        }
    }

    pub fn warn(&self) {
        let errors = self.total(|progress| progress.errors);
        if errors > 0 {
            note!("warning: {errors} programs did not run, for the errors above");
        }
        let conflicts = self.campaign.reference_conflicts;
        if conflicts > 0 {
            note!(
                "warning: the expected results of {conflicts} programs differed between devices; suspect a host's memory"
            );
        }
    }
}

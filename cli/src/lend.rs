//! `shaderfarm agent`, and the agent inside other commands.

use std::sync::Arc;
use std::time::Duration;

use agent::{Agent, Config};
use anyhow::Result;
use gpu::{Backend, Launcher, Link};
use proto::Duty;

use crate::Exit;
use crate::connect::{Connection, Hosting, Interrupt, Place};
use crate::options::{Selected, Selection, Workers};
use crate::words;

/// This machine's part of the farm.
#[derive(clap::Args)]
pub struct Machine {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    workers: Workers,
    /// Print a link, and test each browser that opens it, in place of headless Chromium
    #[arg(long, value_name = "PORT", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "0", help_heading = "Devices")]
    browser_link: Option<u16>,
}

impl Machine {
    /// An agent that reduces, and runs only the campaigns that name it.
    pub fn config(&self) -> Result<Config> {
        let launcher = Launcher::current_exe()?;
        let browsers = self
            .browser_link
            .map(Link::on_loopback)
            .transpose()?
            .map(Arc::new);
        let mut selection = self.selection.clone();
        if browsers.is_some() {
            selection
                .backends
                .retain(|&backend| backend != Backend::Browser);
        }
        let only_link = selection.backends.is_empty() && !self.selection.backends.is_empty();
        let selected = if only_link {
            Vec::new()
        } else {
            selection.select(&launcher)?
        };
        let offer = |Selected {
                         device, bystander, ..
                     }| {
            (
                device,
                if bystander {
                    Duty::Opinion
                } else {
                    Duty::Search
                },
            )
        };
        let mut devices: Vec<_> = selected.into_iter().map(offer).collect();
        if let Some(link) = &browsers {
            note!("To test a browser, open {}", link.url());
            while devices.is_empty() {
                devices.extend(
                    link.accept(Duration::from_secs(60))
                        .map(|device| (device, Duty::Search)),
                );
            }
        }
        Ok(Config {
            devices,
            drivers: selection.drivers,
            browsers,
            launcher,
            jobs: self.workers.jobs(),
            timeout: self.workers.timeout,
            dedicated: true,
            reduce: true,
        })
    }
}

pub fn introduce(config: &Config) {
    for (device, duty) in &config.devices {
        let verb = if *duty == Duty::Search {
            "Fuzzing"
        } else {
            "Second opinions from"
        };
        note!("{verb} {device}");
    }
}

/// Lends the devices while `work` runs. Gives nothing back if the user interrupts it.
pub async fn lend<T>(
    connection: &Connection,
    config: Config,
    work: impl AsyncFnOnce(&Agent) -> Result<T>,
) -> Result<Option<T>> {
    let agent = Agent::join(connection.access.clone(), config, |event| note!("{event}")).await?;
    let mut interrupt = Interrupt::catch()?;
    let result = tokio::select! {
        result = work(&agent) => result.map(Some),
        error = agent.failure() => Err(error.into()),
        () = interrupt.wait() => Ok(None),
    };
    crate::output::status(None);
    agent.leave().await;
    result
}

#[derive(clap::Args)]
pub struct Args {
    /// Only find; leave reduction to other agents
    #[arg(long)]
    no_reduce: bool,
    #[command(flatten)]
    machine: Machine,
    #[command(flatten)]
    place: Place,
}

pub fn run(args: Args) -> Result<Exit> {
    let config = Config {
        dedicated: false,
        reduce: !args.no_reduce,
        ..args.machine.config()?
    };
    let devices = config.clone();
    args.place.with(Hosting::Never, async |connection| {
        lend(connection, config, async |_| {
            introduce(&devices);
            note!(
                "Joined, with {}. Ctrl-C stops.",
                words::count(devices.jobs, "worker")
            );
            std::future::pending::<Result<()>>().await
        })
        .await
    })?;
    Ok(Exit::Done)
}

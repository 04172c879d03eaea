//! `shaderfarm agent`, and the agent inside other commands.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use agent::{Agent, Config};
use anyhow::{Context, Result};
use coordinator::{Identity, Listener, host_name};
use gpu::{Backend, Launcher, Link};
use proto::Duty;

use crate::Exit;
use crate::connect::{Connection, Hosting, Interrupt, Place, block_on};
use crate::options::{Selected, Selection, Workers};
use crate::serve::{Certificate, address};
use crate::words;

/// This machine's part of the farm.
#[derive(clap::Args)]
pub struct Machine {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    workers: Workers,
    /// Print a link, and test each browser that opens it, in place of headless Chromium. A port is
    /// on loopback; an address such as 0.0.0.0:8443 serves phones and other machines over HTTPS
    #[arg(long, value_name = "PORT|ADDR", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "0", value_parser = link_address, help_heading = "Devices")]
    browser_link: Option<SocketAddr>,
    #[command(flatten, next_help_heading = "Devices")]
    certificate: Certificate,
    /// This machine's name in the fleet [default: its host name]
    #[arg(
        long,
        value_name = "NAME",
        env = "SHADERFARM_NAME",
        help_heading = "Workers"
    )]
    name: Option<String>,
    /// Where unacknowledged findings and notes of running cases are kept [default: in the store, or
    /// with --coordinator in your data directory]
    #[arg(
        long,
        value_name = "DIR",
        env = "SHADERFARM_STATE",
        help_heading = "Workers"
    )]
    state: Option<PathBuf>,
}

fn link_address(text: &str) -> Result<SocketAddr, &'static str> {
    text.parse().map_or_else(
        |_| address(text),
        |port| Ok((Ipv4Addr::LOCALHOST, port).into()),
    )
}

/// A cluster's machines may share one home.
fn default_state() -> Result<PathBuf> {
    let data = dirs::data_local_dir().context("you have no data directory; give --state")?;
    Ok(data.join("shaderfarm-agent").join(host_name()))
}

impl Machine {
    fn link(&self, address: SocketAddr) -> Result<Link> {
        let identity = match self.certificate.load()? {
            Some(own) => own,
            None if address.ip().is_loopback() => return Ok(Link::on_loopback(address.port())?),
            None => Identity::kept_in(&self.state.clone().map_or_else(default_state, Ok)?)?,
        };
        block_on(async {
            let listener = Listener::bind(address, Some(identity))?;
            let (link, routes) = Link::at(&listener.public_url())?;
            tokio::spawn(async {
                let (_open, closing) = tokio::sync::watch::channel(false);
                listener.serve(routes, closing).await
            });
            Ok(link)
        })
    }

    /// An agent that reduces, and runs only the campaigns that name it.
    pub fn config(&self) -> Result<Config> {
        let launcher = Launcher::current_exe()?;
        let browsers = self
            .browser_link
            .map(|address| self.link(address).map(Arc::new))
            .transpose()?;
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
            name: self.name.clone().unwrap_or_else(host_name),
            // `lend` knows the default.
            state: self.state.clone().unwrap_or_default(),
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
    mut config: Config,
    work: impl AsyncFnOnce(&Agent) -> Result<T>,
) -> Result<Option<T>> {
    if config.state.as_os_str().is_empty() {
        let in_store = connection.store.as_ref().map(|store| store.join("agent"));
        config.state = in_store.map_or_else(default_state, Ok)?;
    }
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

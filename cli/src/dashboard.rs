//! `shaderfarm dashboard`, and the link that other commands print.

use std::io::IsTerminal;
use std::net::SocketAddr;

use anyhow::Result;
use proto::Nothing;
use serde_json::json;

use crate::connect::{Connection, Hosting, Interrupt, Place};
use crate::output::{self, Format};
use crate::{Exit, logs, serve, words};

#[derive(clap::Args)]
pub struct Args {
    /// Where to serve, if no other command has the store; any address but loopback means TLS [default: a free port on loopback]
    #[arg(long, value_name = "ADDR", value_parser = serve::address, conflicts_with = "coordinator")]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    place: Place,
}

pub fn run(Args { listen, mut place }: Args, format: Format) -> Result<Exit> {
    place.listen = listen;
    let mut interrupt = Interrupt::catch()?;
    place.with(Hosting::Shared, async |connection| {
        let mut access = connection.access.clone();
        let (url, link) = (connection.url(), link(connection).await?);
        match format {
            Format::Json => output::json(&json!({ "url": url, "link": link }))?,
            Format::Text => say!("{link}"),
        }
        note!("The link signs one browser in.");
        if place.is_remote() {
            return Ok(Exit::Done);
        }
        note!("The dashboard stays open until Ctrl-C.");
        loop {
            tokio::select! {
                () = interrupt.wait() => return Ok(Exit::Done),
                // The command that had the store has ended, and another has it now, or this one.
                Ok(()) = access.changed() => announce(connection, &place).await?,
            }
        }
    })
}

/// An address with a ticket after the `#`, which the sign-in page trades for a session.
async fn link(connection: &Connection) -> Result<String> {
    let ticket = call!(connection, open_dashboard, Nothing {})?.ticket;
    Ok(format!("{}/sign-in#ticket={ticket}", connection.url()))
}

/// Only a person at a terminal gets a ticket. A log gets the bare address.
pub async fn announce(connection: &Connection, place: &Place) -> Result<()> {
    if std::io::stderr().is_terminal() && !logs::are_json() {
        note!("Dashboard: {}", link(connection).await?);
    } else {
        let url = connection.url();
        note!("Dashboard: {url} (`{}` signs you in)", command(place));
    }
    Ok(())
}

pub fn command(place: &Place) -> String {
    format!("{} dashboard{}", words::program(), place.repeated())
}

//! `shaderfarm coordinator`.

use std::net::{SocketAddr, ToSocketAddrs};

use anyhow::{Context, Result, bail};
use coordinator::{Options, Server, Store};
use serde_json::json;

use crate::Exit;
use crate::connect::{Interrupt, StoreOption, block_on, patiently};
use crate::output::{self, Format};
use crate::words;

#[derive(clap::Args)]
pub struct Args {
    /// A loopback address; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7878", value_parser = address)]
    listen: SocketAddr,
    #[command(flatten)]
    store: StoreOption,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let addresses = text.to_socket_addrs().into_iter().flatten();
    addresses
        .min_by_key(SocketAddr::is_ipv6)
        .ok_or("give a host and a port, such as 127.0.0.1:7878")
}

pub fn run(args: Args, format: Format) -> Result<Exit> {
    let path = args.store.path()?;
    let mut interrupt = Interrupt::catch()?;
    block_on(async {
        if let Some(other) = Store::published(&path)? {
            bail!(
                "the coordinator at {} has the store {}; stop it, or give another --store",
                other.url,
                path.display()
            );
        }
        let store = patiently(async || Store::open(&path).map(Some))
            .await?
            .context("the store is busy")?;
        let server = Server::start(
            store,
            Options {
                listen: args.listen,
                ..Options::default()
            },
        )?;
        let (url, token_file) = (
            &server.address().url,
            Store::token_file(&std::path::absolute(&path)?),
        );
        if format == Format::Json {
            output::json(&json!({ "url": url, "token_file": token_file.to_string_lossy() }))?;
        } else {
            say!("Listening on {url}. To lend it devices, and to give it work:");
            for command in ["agent", "campaign start"] {
                say!(
                    "  {} {command} --coordinator {url} --token-file {}",
                    words::program(),
                    words::quoted(&token_file)
                );
            }
        }
        tokio::select! {
            () = interrupt.wait() => {}
            error = server.failure() => return Err(error.into()),
        }
        server.stop().await?;
        Ok(Exit::Done)
    })
}

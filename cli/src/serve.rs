//! `shaderfarm coordinator`.

use std::io::IsTerminal;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use coordinator::{Identity, Options, PublicUrl, Server, Store, read_text};
use serde_json::json;

use crate::Exit;
use crate::connect::{Interrupt, StoreOption, TOKEN_VARIABLE, block_on, patiently};
use crate::output::{self, Format};
use crate::words;

#[derive(clap::Args)]
pub struct Args {
    /// Any address but loopback means TLS; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7878", value_parser = address)]
    listen: SocketAddr,
    /// TLS on loopback too
    #[arg(long)]
    tls: bool,
    #[command(flatten)]
    certificate: Certificate,
    /// A folder with any of tls.crt, tls.key, agent.token, viewer.token and operator.token
    #[arg(long, value_name = "DIR")]
    secrets: Option<PathBuf>,
    /// How long a silent agent keeps its leases
    #[arg(long, value_name = "TIME", default_value = "15s", value_parser = patience)]
    patience: Duration,
    /// Where people reach the dashboard, if through a proxy or by another name
    #[arg(long, value_name = "URL")]
    public_url: Option<PublicUrl>,
    #[command(flatten)]
    store: StoreOption,
}

#[derive(clap::Args)]
pub struct Certificate {
    /// Your own certificate chain, in PEM [default: one made on the spot, and kept]
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

impl Certificate {
    pub fn load(&self) -> Result<Option<Identity>> {
        let files = self.tls_cert.as_ref().zip(self.tls_key.as_ref());
        Ok(files
            .map(|(chain, key)| Identity::own(chain, key))
            .transpose()?)
    }
}

fn patience(text: &str) -> Result<Duration, &'static str> {
    let time = crate::options::duration(text).ok();
    time.filter(|time| (1..=3600).contains(&time.as_secs()))
        .ok_or("give a time from 1s to 1h")
}

pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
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
                tls: args.tls,
                patience: args.patience,
                identity: args.certificate.load()?,
                secrets: args.secrets,
                public_url: args.public_url,
                webhook: args.store.webhook,
                ..Options::default()
            },
        )?;
        announce(&server, &path, format)?;
        tokio::select! {
            () = interrupt.wait() => {}
            error = server.failure() => return Err(error.into()),
        }
        server.stop().await?;
        Ok(Exit::Done)
    })
}

/// Only a person at a terminal sees the token itself. A log gets the name of its file.
fn announce(server: &Server, store: &Path, format: Format) -> Result<()> {
    let url = server.public_url();
    let file = server
        .join_token_file()
        .map(std::path::absolute)
        .transpose()?;
    let agent = format!(
        "{} agent --coordinator {}",
        words::program(),
        words::quoted(url)
    );
    let join = file
        .as_ref()
        .map(|file| format!("{agent} --token-file {}", words::quoted(file)));
    if format == Format::Json {
        return output::json(&json!({
            "url": url,
            "local_url": server.address().url,
            "token_file": Store::token_file(&std::path::absolute(store)?).to_string_lossy(),
            "join_token_file": file.as_ref().map(|file| file.to_string_lossy()),
            "join": join,
        }));
    }
    say!("Listening on {url}");
    match file.zip(join) {
        Some((file, _)) if url.starts_with("https") && std::io::stdout().is_terminal() => {
            say!("To lend it a machine's devices, run this there:");
            say!(
                "  {TOKEN_VARIABLE}={} {agent}",
                words::quoted(read_text(&file)?)
            );
        }
        Some((_, join)) => {
            say!("To lend it a machine's devices, run this there, with a copy of the file:");
            say!("  {join}");
        }
        None => say!("Agents need a token: `shaderfarm token create NAME --role agent`."),
    }
    say!("For a link that signs you in to its dashboard:");
    let (program, folder) = (words::program(), words::quoted(store));
    say!("  {program} dashboard --store {folder}");
    say!("To give it work:");
    say!(
        "  {} campaign start --store {}",
        words::program(),
        words::quoted(store)
    );
    Ok(())
}

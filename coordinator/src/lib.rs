//! Campaigns, leases, findings and the store behind them. Cases are opaque bytes here.
//!
//! [`Farm`] holds all state and all rules, as plain methods. [`Server`] puts it behind gRPC.

mod access;
mod activity;
pub mod archive;
mod backup;
mod calibrations;
mod campaigns;
mod control;
mod dashboard;
mod error;
mod export;
mod farm;
mod files;
mod findings;
mod fleet;
mod lane;
mod limits;
mod listen;
mod markdown;
mod metrics;
mod report;
mod rpc;
mod scripts;
mod seeds;
mod server;
mod sessions;
mod store;
mod survey;
mod tls;
mod webhook;
mod work;

pub use access::make_secrets;
pub use dashboard::PublicUrl;
pub use error::{Error, Result};
pub use farm::Farm;
pub use files::read_text;
pub use listen::Listener;
pub use server::{Options, Server};
pub use store::{Published, Store};
pub use tls::{Identity, host_name};
pub use webhook::Webhook;

/// Milliseconds since 1970.
fn now() -> u64 {
    std::time::UNIX_EPOCH
        .elapsed()
        .map_or(0, |time| time.as_millis() as u64)
}

fn date(milliseconds: u64) -> String {
    let time = std::time::UNIX_EPOCH + std::time::Duration::from_millis(milliseconds);
    humantime::format_rfc3339_seconds(time).to_string()
}

fn random() -> u64 {
    getrandom::u64().expect("the system has a source of random numbers")
}

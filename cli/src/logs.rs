//! What goes to stderr, as text or as one JSON object a line.

use std::sync::OnceLock;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

static FORMAT: OnceLock<LogFormat> = OnceLock::new();

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// `events` is the least that is told of what a coordinator in this process does.
pub fn start(format: LogFormat, events: Level) {
    FORMAT.get_or_init(|| format);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .log_internal_errors(false)
        .with_target(false);
    let lines = match format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    // Libraries stay silent: they would log addresses and headers.
    let ours = Targets::new()
        .with_target(module_path!(), Level::INFO)
        .with_target("shaderfarm_coordinator", events);
    tracing_subscriber::registry().with(lines).with(ours).init();
}

pub fn are_json() -> bool {
    FORMAT.get() == Some(&LogFormat::Json)
}

/// Logs one of the command's own lines, at the level that its first word names.
pub fn record(line: &str) {
    match line.split_once(": ") {
        Some(("error", message)) => tracing::error!("{message}"),
        Some(("warning", message)) => tracing::warn!("{message}"),
        _ => tracing::info!("{line}"),
    }
}

//! The `shaderfarm` program: arguments and printing. Each subcommand has its own file.

#[macro_use]
mod output;
#[macro_use]
mod connect;

mod amber;
mod benchmark;
mod campaign;
mod campaign_file;
mod dashboard;
mod devices;
mod export;
mod findings;
mod fleet;
mod generate;
mod latency;
mod lend;
mod litmus;
mod litmus_report;
mod logs;
mod manual;
mod options;
mod run;
mod sensitivity;
mod serve;
mod store;
mod token;
mod words;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use output::Format;

/// Finds bugs in GPU drivers and shader compilers, and reduces each to one small Amber file.
#[derive(Parser)]
#[command(name = "shaderfarm", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON value; progress and logs stay on stderr
    #[arg(long, global = true, display_order = 100)]
    json: bool,
    /// How to write progress and logs
    #[arg(long, global = true, display_order = 101, value_name = "FORMAT")]
    #[arg(env = "SHADERFARM_LOG_FORMAT", default_value = "text")]
    log_format: logs::LogFormat,
}

#[derive(Subcommand)]
enum Command {
    /// List devices, with driver, version, back end and features
    Devices(devices::Args),
    /// Run a whole campaign on this machine: find, reduce, store, summarise
    Run(run::Args),
    /// List, show, mark and recheck findings
    Findings(findings::Args),
    /// Write a finding's reproducer and report
    Export(export::Args),
    /// Open a store in the browser
    Dashboard(dashboard::Args),
    /// Serve a store to agents and commands
    Coordinator(serve::Args),
    /// Lend this machine's devices to a coordinator
    Agent(lend::Args),
    /// Start and steer campaigns for a coordinator's agents
    Campaign(campaign::Args),
    /// List a coordinator's agents and their devices
    Fleet(connect::Place),
    /// Back up or restore a store, while it is in use too
    Store(store::Args),
    /// Create, list and revoke a coordinator's tokens
    Token(token::Args),
    /// Run AmberScript files
    Amber(amber::Args),
    /// Write generated programs to files; needs no device
    Generate(generate::Args),
    /// Run memory-model tests under tuned stress
    Litmus(litmus::Args),
    /// Time memory loads by stride and size
    Latency(latency::Args),
    /// Measure how soon the farm catches faults planted on purpose
    Sensitivity(sensitivity::Args),
    /// Print a shell's completion script
    Completions(manual::Completions),
    /// Write the man pages
    Man(manual::Man),
    /// Measure a campaign against the driver's own cost for the same programs
    Benchmark(benchmark::Args),
}

impl Command {
    fn run(self, format: Format) -> anyhow::Result<Exit> {
        match self {
            Self::Devices(args) => devices::run(args, format),
            Self::Run(args) => run::run(args, format),
            Self::Findings(args) => findings::run(args, format),
            Self::Export(args) => export::run(args, format),
            Self::Dashboard(args) => dashboard::run(args, format),
            Self::Coordinator(args) => serve::run(args, format),
            Self::Agent(args) => lend::run(args),
            Self::Campaign(args) => campaign::run(args, format),
            Self::Fleet(place) => fleet::run(place, format),
            Self::Store(args) => store::run(args, format),
            Self::Token(args) => token::run(args, format),
            Self::Benchmark(args) => benchmark::run(args, format),
            Self::Generate(args) => generate::run(args, format),
            Self::Litmus(args) => litmus::run(args, format),
            Self::Latency(args) => latency::run(args, format),
            Self::Sensitivity(args) => sensitivity::run(args, format),
            Self::Amber(args) => amber::run(args, format),
            Self::Completions(args) => manual::completions(args, format),
            Self::Man(args) => manual::man(args, format),
        }
    }
}

/// A subcommand that returns an error exits with [`Exit::BadInput`].
#[derive(Clone, Copy, PartialEq)]
enum Exit {
    Done = 0,
    CheckFailed = 1,
    /// Wrong usage, bad input or a missing part of the environment.
    BadInput = 2,
}

fn main() -> ExitCode {
    // First, so that a driver is loaded into a process with no runtime and no threads.
    if std::env::args_os()
        .nth(1)
        .is_some_and(|argument| argument == "worker")
    {
        gpu::serve_worker()
    }
    let result = Cli::try_parse().map_err(usage_error).and_then(|cli| {
        // Other commands tell of agents and findings in their own words.
        let events = match cli.command {
            Command::Coordinator(_) => tracing::Level::INFO,
            _ => tracing::Level::WARN,
        };
        logs::start(cli.log_format, events);
        if matches!(cli.command, Command::Run(_) | Command::Agent(_)) {
            gpu::share_heaps();
        }
        cli.command
            .run(if cli.json { Format::Json } else { Format::Text })
    });
    let exit = result.unwrap_or_else(|error| {
        note!("error: {error:#}");
        Exit::BadInput
    });
    ExitCode::from(exit as u8)
}

/// Turns clap's paragraphs into one line, like every other error.
fn usage_error(error: clap::Error) -> anyhow::Error {
    let text = error.to_string();
    let Some(text) = text.strip_prefix("error: ") else {
        // Help, or the version.
        error.exit()
    };
    let parts = text
        .split("\n\n")
        .filter(|part| !part.starts_with("Usage:") && !part.starts_with("For more"));
    let parts: Vec<_> = parts
        .map(|part| part.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    anyhow::anyhow!("{}; see --help", parts.join("; "))
}

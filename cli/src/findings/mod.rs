//! `shaderfarm findings`.

pub mod list;
mod show;

use std::time::Duration;

use agent::Config;
use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use proto::{
    BacklogRequest, FindingId, MarkRequest, MergeRequest, Named, Query, RecheckRequest,
    SplitRequest, State, Summary,
};

use crate::Exit;
use crate::connect::{Connection, Hosting, Place};
use crate::lend::{Machine, lend};
use crate::output::{self, Format};
use crate::run::Watch;
use crate::words;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List findings, one row per cause
    List(list::Args),
    /// Show a finding's source, results, blame and devices
    Show {
        /// Any unique start of an ID will do, in every command
        id: String,
    },
    /// Set a finding's state
    Mark {
        id: String,
        #[arg(value_parser = named::<State>())]
        state: State,
        /// A note to keep with it
        #[arg(long, value_name = "TEXT")]
        note: Option<String>,
        /// Its page in a tracker; an empty one removes the link
        #[arg(long, value_name = "URL")]
        link: Option<String>,
    },
    /// Run findings again on this machine's devices, or with --coordinator on the fleet's
    Recheck {
        /// [default: all that are not ignored]
        #[arg(value_name = "ID")]
        ids: Vec<String>,
        #[command(flatten)]
        machine: Machine,
    },
    /// Reduce all cases that wait for this machine's devices
    Reduce(Machine),
    /// Make several findings one, which keeps the first's ID
    Merge {
        id: String,
        #[arg(required = true, value_name = "OTHER")]
        others: Vec<String>,
    },
    /// Move variants, numbered as `show` does, to a new finding
    Split {
        id: String,
        #[arg(required = true, value_name = "VARIANT", value_parser = clap::value_parser!(u32).range(1..))]
        variants: Vec<u32>,
    },
}

/// Parses the values of an enum by their names.
pub fn named<T: Named + Send + Sync>() -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(T::ALL.iter().map(|value| value.name())).map(|name| {
        *T::ALL
            .iter()
            .find(|value| value.name() == name)
            .expect("clap checked the name")
    })
}

pub fn run(Args { command, place }: Args, format: Format) -> Result<Exit> {
    match command {
        Command::List(args) => list::run(args, &place, format),
        Command::Show { id } => {
            let view = place.with(Hosting::Briefly, async |to| {
                call!(to, get_finding, FindingId { id })
            })?;
            show::print(view, &place, format)
        }
        Command::Mark {
            id,
            state,
            note,
            link,
        } => {
            let request = MarkRequest {
                id,
                state: state.into(),
                note,
                link,
            };
            print_one(
                place.with(Hosting::Briefly, async |to| call!(to, mark, request))?,
                format,
            )
        }
        Command::Merge { id, others } => {
            let request = MergeRequest { into: id, others };
            print_one(
                place.with(Hosting::Briefly, async |to| call!(to, merge, request))?,
                format,
            )
        }
        Command::Split { id, variants } => {
            let request = SplitRequest {
                id,
                variants: variants.iter().map(|number| number - 1).collect(),
            };
            print_one(
                place.with(Hosting::Briefly, async |to| call!(to, split, request))?,
                format,
            )
        }
        Command::Recheck { ids, machine } => recheck(ids, &machine, &place, format),
        Command::Reduce(machine) => reduce(&machine, &place, format),
    }?;
    Ok(Exit::Done)
}

fn print_one(finding: Summary, format: Format) -> Result<()> {
    if format == Format::Json {
        return output::json(&list::json(&finding));
    }
    list::table(&[finding]);
    Ok(())
}

fn recheck(ids: Vec<String>, machine: &Machine, place: &Place, format: Format) -> Result<()> {
    let config = (!place.is_remote()).then(|| machine.config()).transpose()?;
    let views = place.with(Hosting::Shared, async |connection| {
        let ids = match config {
            Some(config) => {
                let lent = lend(
                    connection,
                    Config {
                        reduce: false,
                        ..config
                    },
                    async |agent| {
                        await_recheck(
                            connection,
                            RecheckRequest {
                                ids,
                                agent: Some(agent.id()),
                            },
                        )
                        .await
                    },
                );
                lent.await?.unwrap_or_default()
            }
            None => await_recheck(connection, RecheckRequest { ids, agent: None }).await?,
        };
        let mut views = Vec::new();
        for id in ids {
            views.push(call!(connection, get_finding, FindingId { id })?);
        }
        Ok(views)
    })?;
    show::print_verdicts(&views, format)
}

async fn await_recheck(connection: &Connection, request: RecheckRequest) -> Result<Vec<String>> {
    let agent = request.agent;
    let ids = call!(connection, recheck, request)?.ids;
    loop {
        let backlog = call!(connection, get_backlog, BacklogRequest { agent })?;
        if backlog.checks == 0 {
            output::status(None);
            return Ok(ids);
        }
        output::status(Some(&format!(
            "{} to go",
            words::count(backlog.checks as usize, "check")
        )));
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

fn reduce(machine: &Machine, place: &Place, format: Format) -> Result<()> {
    let config = machine.config()?;
    let list = place.with(Hosting::Shared, async |connection| {
        lend(connection, config, async |agent| {
            Watch::new(connection, agent).finish(true, None).await
        })
        .await?;
        list::fetch(connection, Query::default(), None).await
    })?;
    list::print(&list, format)?;
    for finding in list
        .findings
        .iter()
        .filter(|finding| finding.state() == State::Reducing)
    {
        note!("{} still waits for {}", finding.id, finding.found_on);
    }
    Ok(())
}

/// Prints the commands that take these findings further.
pub fn next_steps(findings: &[Summary], place: &Place) {
    let (program, place) = (words::program(), place.repeated());
    let (reduced, waiting): (Vec<_>, Vec<_>) =
        findings.iter().partition(|f| f.statements.is_some());
    if let Some(Summary { id, .. }) = reduced.first() {
        say!();
        say!("To write the reproducer and the report of {id}:");
        say!("  {program} export {id} --out finding-{id}{place}");
    }
    if !waiting.is_empty() {
        say!();
        say!("To reduce the cases that still wait (the next run does so too):");
        say!("  {program} findings reduce{place}");
    }
}

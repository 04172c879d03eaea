//! `shaderfarm findings list`.

use anyhow::Result;
use proto::{Blame, FailureKind, FindingList, Named, Order, Query, State, Summary};
use serde::Serialize;
use serde_json::{Value, json};

use super::named;
use crate::connect::{Connection, Hosting, Place};
use crate::output::{self, Format};
use crate::words;

const SCREENFUL: u32 = 200;

#[derive(clap::Args)]
pub struct Args {
    /// Only findings in these states
    #[arg(long = "state", value_name = "STATE", value_delimiter = ',', value_parser = named::<State>())]
    states: Vec<State>,
    /// Only these kinds of failure
    #[arg(long = "kind", value_name = "KIND", value_delimiter = ',', value_parser = named::<FailureKind>())]
    kinds: Vec<FailureKind>,
    /// Only findings with this blame
    #[arg(long = "blame", value_name = "BLAME", value_delimiter = ',', value_parser = named::<Blame>())]
    blames: Vec<Blame>,
    /// Only findings that fail on such a device, by vendor, name, driver or version
    #[arg(long, value_name = "TEXT")]
    device: Option<String>,
    /// Only findings with this in their title, traits, notes or link
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// What comes first
    #[arg(long, value_name = "ORDER", default_value = "attention", value_parser = named::<Order>())]
    sort: Order,
    /// At most this many [default: 200, or with --json all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
}

pub fn run(args: Args, place: &Place, format: Format) -> Result<()> {
    let limit = args.limit.or((format == Format::Text).then_some(SCREENFUL));
    let query = Query {
        states: args.states.into_iter().map(i32::from).collect(),
        failures: args.kinds.into_iter().map(i32::from).collect(),
        blames: args.blames.into_iter().map(i32::from).collect(),
        device: proto::fold(&args.device.unwrap_or_default()),
        text: args.search.unwrap_or_default(),
        order: args.sort.into(),
        ..Default::default()
    };
    print(
        &place.with(Hosting::Briefly, async |to| fetch(to, query, limit).await)?,
        format,
    )
}

/// All pages, up to `limit` findings.
pub async fn fetch(
    connection: &Connection,
    query: Query,
    limit: Option<u32>,
) -> Result<FindingList> {
    let limit = limit.unwrap_or(u32::MAX);
    let mut findings = Vec::new();
    loop {
        let offset = findings.len() as u32;
        let page = call!(
            connection,
            list_findings,
            Query {
                offset,
                limit: limit - offset,
                ..query.clone()
            }
        )?;
        findings.extend(page.findings);
        if findings.len() as u32 >= page.total.min(limit) {
            return Ok(FindingList {
                findings,
                total: page.total,
            });
        }
    }
}

pub fn print(list: &FindingList, format: Format) -> Result<()> {
    if format == Format::Json {
        return output::json(&list.findings.iter().map(entry).collect::<Vec<_>>());
    }
    if list.findings.is_empty() {
        say!("No findings.");
    } else {
        table(&list.findings);
    }
    if list.findings.len() < list.total as usize {
        say!(
            "The first {} of {}; --limit shows more.",
            list.findings.len(),
            list.total
        );
    }
    Ok(())
}

pub fn table(findings: &[Summary]) {
    let row = |finding: &Summary| {
        vec![
            finding.id.clone(),
            finding.failure().to_string(),
            finding.state().to_string(),
            finding.blame().to_string(),
            finding.hits.to_string(),
            finding
                .statements
                .map_or("-".into(), |statements| statements.to_string()),
            words::shortened(finding.seen_on(), 48),
            words::shortened(&finding.title, 80),
        ]
    };
    let header = [
        "ID", "KIND", "STATE", "BLAME", "HITS", "STMTS", "FOUND ON", "TITLE",
    ];
    output::table(&header, findings.iter().map(row));
}

/// A struct, since a hundred thousand `Value`s take long to build.
#[derive(Serialize)]
struct Entry<'a> {
    id: &'a str,
    kind: &'a str,
    state: &'a str,
    blame: &'a str,
    hits: u64,
    statements: Option<u32>,
    instructions: Option<u32>,
    reduce_seconds: Option<f64>,
    reproduces: f64,
    title: &'a str,
    found_on: &'a str,
    regressed_on: Option<&'a str>,
    first_seen: String,
    last_seen: String,
    link: Option<&'a str>,
}

fn entry(finding: &Summary) -> Entry<'_> {
    Entry {
        id: &finding.id,
        kind: finding.failure().name(),
        state: finding.state().name(),
        blame: finding.blame().name(),
        hits: finding.hits,
        statements: finding.statements,
        instructions: finding.instructions,
        reduce_seconds: finding.reduce_seconds,
        reproduces: finding.reproduces,
        title: &finding.title,
        found_on: &finding.found_on,
        regressed_on: Some(finding.regressed_on.as_str()).filter(|device| !device.is_empty()),
        first_seen: words::date(finding.first_seen),
        last_seen: words::date(finding.last_seen),
        link: Some(finding.link.as_str()).filter(|link| !link.is_empty()),
    }
}

pub fn json(finding: &Summary) -> Value {
    json!(entry(finding))
}

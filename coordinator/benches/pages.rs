//! Times each page on a store's findings, copied up to 100,000, with 1,000 agents connected.
//!
//! `cargo bench -p shaderfarm-coordinator --bench pages -- STORE [FINDINGS]`, on Linux.

use std::error::Error;
use std::time::{Duration, Instant};

use prost::Message;
use proto::*;
use shaderfarm_coordinator::{Options, Server, Store};

const AGENTS: u64 = 1000;
const REQUESTS: u32 = 20;
const DAY: u64 = 86_400_000;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn serve(store: &std::path::Path) -> Result<(Server, Access)> {
    let options = Options {
        publish: false,
        patience: Duration::from_secs(3600),
        ..Options::default()
    };
    let server = Server::start(Store::open(store)?, options)?;
    let access = Access::new(&server.address().url, &server.address().token)?;
    Ok((server, access))
}

/// All of the store's records, and its format.
async fn read(store: &str) -> Result<BackupPage> {
    let (server, access) = serve(store.as_ref())?;
    let mut all = BackupPage::default();
    loop {
        let after = all
            .records
            .last()
            .map(|record| record.key.clone())
            .unwrap_or_default();
        let page = access
            .control()
            .read_backup(BackupRequest { id: 1, after })
            .await?
            .into_inner();
        all.format = page.format;
        if page.records.is_empty() {
            server.stop().await?;
            return Ok(all);
        }
        all.records.extend(page.records);
    }
}

/// Copies that differ in what pages sort and count by. Half are open.
fn copies(originals: &[Finding], count: u32) -> impl Iterator<Item = Record> {
    (0..count)
        .zip(originals.iter().cycle())
        .map(|(number, original)| {
            let scattered = number.wrapping_mul(0x9e37_79b1);
            let age = u64::from(scattered) % (30 * DAY);
            let states = [State::Open, State::Reported, State::Open, State::Fixed];
            let finding = Finding {
                id: format!("{scattered:08x}"),
                state: states[(scattered >> 30) as usize].into(),
                hits: u64::from(scattered % 5000) + 1,
                first_seen: original.first_seen - age,
                last_seen: original.last_seen - age / 2,
                ..original.clone()
            };
            Record {
                key: format!("finding/{}", finding.id),
                value: finding.encode_to_vec(),
            }
        })
}

/// Of all threads, the client's among them.
fn cpu_time() -> Result<Duration> {
    let stat = std::fs::read_to_string("/proc/self/stat")?;
    let fields = stat.rsplit(") ").next().unwrap_or_default().split(' ');
    let ticks = fields.skip(11).take(2).flat_map(str::parse::<u64>);
    Ok(Duration::from_millis(10 * ticks.sum::<u64>()))
}

fn measure(server: &Server, path: &str) -> Result<()> {
    let client = ureq::Agent::config_builder()
        .proxy(None)
        .build()
        .new_agent();
    let (address, cpu) = (server.address(), cpu_time()?);
    let (mut times, mut bytes) = (Vec::new(), 0);
    for _ in 0..REQUESTS {
        let started = Instant::now();
        let request = client.get(format!("{}{path}", address.url));
        let mut reply = request
            .header("authorization", format!("Bearer {}", address.token))
            .call()?;
        bytes = reply.body_mut().read_to_vec()?.len();
        times.push(started.elapsed());
    }
    times.sort();
    let cpu = (cpu_time()? - cpu) / REQUESTS;
    let [median, slowest] = [times[times.len() / 2], times[times.len() - 1]];
    println!(
        "{path:<40} {median:>9.1?} {slowest:>9.1?} {cpu:>9.1?} {:>6} kB",
        bytes / 1000
    );
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1).filter(|it| it != "--bench");
    let source = arguments
        .next()
        .ok_or("give a store that has reduced findings")?;
    let count = arguments.next().map_or(Ok(100_000), |it| it.parse())?;
    let BackupPage {
        format,
        mut records,
    } = read(&source).await?;
    let values = |table| {
        records
            .iter()
            .filter(move |it| it.key.starts_with(table))
            .map(|it| &it.value[..])
    };
    let kinds: Vec<_> = values("kind/").flat_map(Kind::decode).collect();
    let findings = values("finding/").flat_map(Finding::decode);
    let findings: Vec<_> = findings.filter(|it| it.provisional.is_none()).collect();
    let id = &findings
        .first()
        .ok_or("the store has no reduced finding")?
        .id;
    records.extend(copies(&findings, count - findings.len() as u32));

    let folder = tempfile::tempdir()?;
    let (server, access) = serve(folder.path())?;
    let pages = records.len().div_ceil(1000);
    for (number, records) in records.chunks(1000).enumerate() {
        let request = RestoreRequest {
            page: Some(BackupPage {
                format,
                records: records.into(),
            }),
            first: number == 0,
            last: number + 1 == pages,
            ..Default::default()
        };
        access.control().restore(request).await?;
    }
    for (agent, kind) in (1..=AGENTS).zip(kinds.iter().cycle()) {
        let request = JoinRequest {
            protocol_version: PROTOCOL_VERSION,
            generator_version: generator::VERSION,
            agent,
            name: format!("machine-{agent}"),
            devices: vec![Offer {
                device: kind.device.clone(),
                ..Default::default()
            }],
            ..Default::default()
        };
        access.work().join(request).await?;
    }

    println!(
        "{:<40} {:>9} {:>9} {:>9}",
        format!("{count} findings"),
        "median",
        "slowest",
        "CPU"
    );
    let paths = "/ /findings /findings?view=grid /findings?sort=size&page=1999 /findings?q=absent \
        /findings?state=open&device=vulkan /findings/ID /findings/ID/export.zip /fleet /litmus /metrics";
    for path in paths.replace("ID", id).split(' ') {
        measure(&server, path)?;
    }
    Ok(server.stop().await?)
}

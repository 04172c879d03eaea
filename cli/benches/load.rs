//! A coordinator's process under simulated agents, each on its own TLS connection, with a store full
//! of findings. Memory and CPU time come from `/proc`.
//!
//! `cargo bench -p shaderfarm --bench load [-- AGENTS FINDINGS SECONDS]`

use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use coordinator::archive::Writer;
use prost::Message;
use proto::{report_request::News, task::Work, *};
use tokio::time::{Instant, sleep_until};

/// Like a real agent's, a lease takes half a second.
const LEASE: Duration = Duration::from_millis(500);
const SEEDS: u32 = 125;
const KINDS: u32 = 8;

fn device(kind: u32) -> Device {
    Device {
        name: format!("GPU {kind}"),
        vendor: format!("vendor {kind}"),
        driver: "driver".into(),
        driver_version: "1.0".into(),
        abilities: Some(Abilities {
            features: vec!["spirv".into()],
            max_invocations: 1024,
            max_workgroup_size: vec![1024; 3],
            max_workgroup_bytes: 32768,
            ..Default::default()
        }),
        ..Default::default()
    }
}

/// Reduced, and checked on every kind.
fn finding(number: u32) -> Finding {
    let kind = number % KINDS;
    let traits = vec!["OpControlBarrier".into(), format!("trait {number}")];
    let essence = Essence {
        title: traits.join(" + "),
        traits,
        statements: 3 + number % 9,
        reproduces: 1.0,
        ..Default::default()
    };
    let variant = Variant {
        case: number.into(),
        origin: Some(Origin {
            kind,
            ..Default::default()
        }),
        owner: format!("vendor {kind}/driver"),
        essence: Some(essence),
        ..Default::default()
    };
    let standing = |other| Standing {
        kind: other,
        opinion: if other == kind {
            Opinion::Fails
        } else {
            Opinion::Passes
        }
        .into(),
        ..Default::default()
    };
    Finding {
        id: format!("{:08x}", number.wrapping_mul(0x9e37_79b1)),
        hits: (number % 997).into(),
        last_seen: number.into(),
        variants: vec![variant],
        standings: (0..KINDS).map(standing).collect(),
        ..Default::default()
    }
}

fn write_backup(path: &Path, findings: u32) -> Result<()> {
    let mut writer = Writer::new(std::io::BufWriter::new(std::fs::File::create(path)?), 1)?;
    for id in 0..KINDS {
        let value = Kind {
            id,
            device: Some(device(id)),
        }
        .encode_to_vec();
        writer.write(&Record {
            key: format!("kind/{id}"),
            value,
        })?;
    }
    for finding in (0..findings).map(finding) {
        writer.write(&Record {
            key: format!("finding/{}", finding.id),
            value: finding.encode_to_vec(),
        })?;
    }
    Ok(writer.finish().map(drop)?)
}

/// Returns how long each lease took to get.
async fn agent(access: Access, agent: u64, start: Instant, end: Instant) -> Result<Vec<Duration>> {
    let mut work = access.work();
    let join = JoinRequest {
        protocol_version: PROTOCOL_VERSION,
        generator_version: generator::VERSION,
        agent,
        name: format!("machine {agent}"),
        devices: vec![Offer {
            device: Some(device(agent as u32 % KINDS)),
            ..Default::default()
        }],
        ..Default::default()
    };
    work.join(join).await?;
    work.list_known(AgentId { agent }).await?;
    let mut waits = Vec::new();
    for round in (0..).take_while(|&round| start + LEASE * round < end && Instant::now() < end) {
        sleep_until(start + LEASE * round).await;
        let asked = Instant::now();
        let wants = vec![Want {
            device: 0,
            seeds: SEEDS,
        }];
        let reply = work
            .lease(LeaseRequest {
                agent,
                wants,
                reduce: Reduce::First.into(),
            })
            .await?;
        waits.push(asked.elapsed());
        let Some(Task {
            lease,
            work: Some(Work::Search(task)),
            ..
        }) = reply.into_inner().task
        else {
            bail!("the campaign is endless");
        };
        if round % 3 == 0 {
            work.heartbeat(HeartbeatRequest {
                agent,
                leases: vec![lease],
            })
            .await?;
        }
        let digest = |seed: u64| seed.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let trial = |seed| Trial {
            seed,
            dispatches: 32,
            expected: digest(seed),
            observed: digest(seed),
            ..Default::default()
        };
        let seeds = task.seeds.unwrap_or_default();
        let trials = (seeds.start..seeds.end).map(trial).collect();
        let report = SearchReport {
            campaign: task.campaign,
            trials,
            worker_seconds: LEASE.as_secs_f64(),
        };
        let news = Some(News::Search(report));
        work.report(ReportRequest {
            agent,
            lease,
            last: true,
            news,
            ..Default::default()
        })
        .await?;
    }
    Ok(waits)
}

struct Coordinator(Child);

impl Coordinator {
    fn cpu_seconds(&self) -> Result<f64> {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.0.id()))?;
        let ticks = stat.split(' ').skip(13).take(2).map(str::parse::<f64>);
        Ok(ticks.sum::<Result<f64, _>>()? / 100.0)
    }

    fn peak_megabytes(&self) -> Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let mut words = status
            .split_whitespace()
            .skip_while(|&word| word != "VmHWM:");
        Ok(words.nth(1).context("no VmHWM")?.parse::<f64>()? * 1024.0 / 1e6)
    }
}

impl Drop for Coordinator {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

async fn measure(agents: u32, findings: u32, seconds: u32) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let command = |words: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_shaderfarm"));
        command
            .args(words.split(' '))
            .args(["--store", "store"])
            .current_dir(&folder);
        command
    };
    let time = |words: &str| -> Result<Duration> {
        let started = Instant::now();
        ensure!(
            command(words).stdout(Stdio::null()).status()?.success(),
            "{words} failed"
        );
        Ok(started.elapsed())
    };
    println!("{agents} agents, {findings} findings");
    write_backup(&folder.path().join("backup"), findings)?;
    println!("  store restore: {:.2?}", time("store restore backup")?);
    println!(
        "  findings list, with no coordinator: {:.2?}",
        time("findings list")?
    );
    let mut serve = command("coordinator --listen 127.0.0.1:0 --tls --json");
    let mut coordinator = Coordinator(serve.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?);
    let said =
        serde_json::Deserializer::from_reader(coordinator.0.stdout.as_mut().context("no output")?);
    let said: serde_json::Value = said
        .into_iter()
        .next()
        .context("the coordinator did not start")??;
    for words in [
        "findings list",
        "findings list --search 777",
        "findings list --json",
        "findings list --sort size",
        "findings mark 9e3779b1 reported",
        "fleet",
        "campaign list",
    ] {
        let mut times = (0..7).map(|_| time(words)).collect::<Result<Vec<_>>>()?;
        times.sort();
        println!("  {words}: {:.2?} (median of 7)", times[3]);
    }

    println!("  store backup: {:.2?}", time("store backup copy")?);
    time("campaign start")?;
    let url = said["url"].as_str().context("no url")?;
    let token = |key: &str| {
        anyhow::Ok(coordinator::read_text(
            said[key].as_str().context("no token")?.as_ref(),
        )?)
    };
    let (mut control, token) = (
        Access::new(url, &token("token_file")?)?.control(),
        token("join_token_file")?,
    );
    let (start, length) = (
        Instant::now() + Duration::from_secs(8),
        Duration::from_secs(seconds.into()),
    );
    let mut running = tokio::task::JoinSet::new();
    for number in 0..agents {
        let first = start + LEASE * number / agents;
        running.spawn(agent(
            Access::new(url, &token)?,
            number.into(),
            first,
            start + length,
        ));
    }
    sleep_until(start).await;
    let cpu = coordinator.cpu_seconds()?;
    let mut waits = running
        .join_all()
        .await
        .into_iter()
        .collect::<Result<Vec<_>>>()?
        .concat();
    let (wall, cpu) = (
        start.elapsed().as_secs_f64(),
        coordinator.cpu_seconds()? - cpu,
    );
    let campaign = control
        .get_campaign(CampaignId { id: 1 })
        .await?
        .into_inner()
        .campaign
        .unwrap_or_default();
    let results: u64 = campaign
        .progress
        .iter()
        .map(|progress| progress.cases)
        .sum();
    ensure!(
        results == waits.len() as u64 * u64::from(SEEDS),
        "each result counts once"
    );
    waits.sort();
    println!(
        "  {:.0} results a second of {} offered; {cpu:.1} CPU-seconds in {wall:.1} s, {:.0} results a CPU-second",
        results as f64 / wall,
        agents * SEEDS * 2,
        results as f64 / cpu,
    );
    println!(
        "  lease: median {:.2?}, p99 {:.2?}",
        waits[waits.len() / 2],
        waits[waits.len() * 99 / 100]
    );
    println!(
        "  coordinator's peak memory: {:.0} MB",
        coordinator.peak_megabytes()?
    );
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    rlimit::increase_nofile_limit(16_384)?;
    let numbers: Vec<u32> = std::env::args()
        .filter_map(|word| word.parse().ok())
        .collect();
    match numbers[..] {
        [agents, findings, seconds] => measure(agents, findings, seconds).await,
        _ => {
            measure(100, 10_000, 20).await?;
            measure(1000, 100_000, 20).await
        }
    }
}

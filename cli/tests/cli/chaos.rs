//! One campaign on two device kinds, while its processes are killed and its connections cut.
//! `SHADERFARM_KILLS=100` makes it long, and `SHADERFARM_SEED` picks another order.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use serde_json::Value;

use crate::farm::{Background, Farm, eventually};
use crate::support::{json, text};

const PROGRAMS: &str = "--family scalar --statements 6 --portable --seed 1";
const DEVICES: &str = "--device 0 --jobs 1";
const BACKENDS: [&str; 3] = ["vulkan", "wgpu", "vulkan"];

/// Stands between the agents and whichever coordinator runs now.
#[derive(Default)]
struct Wire {
    coordinator: String,
    streams: Vec<TcpStream>,
}

impl Wire {
    fn lay() -> (Arc<Mutex<Self>>, String) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let wire = Arc::<Mutex<Self>>::default();
        let shared = wire.clone();
        std::thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let mut wire = shared.lock().unwrap();
                let Ok(far) = TcpStream::connect(&wire.coordinator) else {
                    continue;
                };
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let _ = to.set_nodelay(true);
                    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    std::thread::spawn(move || {
                        let _ = std::io::copy(&mut from, &mut to);
                        to.shutdown(Shutdown::Both)
                    });
                }
                wire.streams.extend([near, far]);
            }
        });
        (wire, url)
    }

    fn cut(&mut self) {
        self.streams
            .drain(..)
            .for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

fn sum(values: &[Value], key: &str) -> u64 {
    values
        .iter()
        .map(|value| value[key].as_u64().unwrap())
        .sum()
}

#[test]
fn kills_and_cuts_lose_nothing_and_double_nothing() {
    let mut rng = ChaCha8Rng::seed_from_u64(setting("SHADERFARM_SEED", 1));
    let farm = Farm::with_fault("imul-to-iadd");
    let (wire, url) = Wire::lay();
    let serve = || {
        let mut process = Background::start(
            &mut farm.on_store("coordinator --listen 127.0.0.1:0 --tls --patience 3s"),
        );
        wire.lock().unwrap().coordinator = process.json()["url"]
            .as_str()
            .unwrap()
            .replace("https://", "");
        process
    };
    let lend = |index: usize| {
        let words = format!(
            "agent {DEVICES} --backend {} --state state --coordinator {url}",
            BACKENDS[index]
        );
        Background::start(
            farm.command(&words)
                .args(["--token-file", "the store/join.token"]),
        )
    };
    let mut coordinator = serve();
    let mut agents = [0, 1, 2].map(lend);
    text(&mut farm.on_store(&format!("campaign start {PROGRAMS}")));
    let kinds = || {
        farm.list("campaign list")[0]["devices"]
            .as_array()
            .unwrap()
            .clone()
    };
    eventually(|| (kinds().len() == 2 && sum(&kinds(), "hits") > 0).then_some(()));

    let (mut done, mut seen) = (BTreeMap::new(), BTreeSet::new());
    let mut kills = 0;
    while kills < setting("SHADERFARM_KILLS", 8) {
        std::thread::sleep(Duration::from_millis(rng.next_u64() % 800));
        seen.extend(
            farm.list("findings list")
                .iter()
                .map(|f| f["id"].as_str().unwrap().to_owned()),
        );
        let index = rng.next_u32() as usize % agents.len();
        let victim = ["coordinator", "agent", "worker", "connections"][rng.next_u32() as usize % 4];
        match victim {
            "coordinator" => {
                drop(coordinator);
                coordinator = serve();
            }
            "agent" => {
                agents[index].0.kill().unwrap();
                agents[index] = lend(index);
            }
            "worker" => {
                let parent = agents[index].0.id().to_string();
                if !Command::new("pkill")
                    .args(["-KILL", "-P", &parent])
                    .status()
                    .unwrap()
                    .success()
                {
                    continue;
                }
            }
            _ => wire.lock().unwrap().cut(),
        }
        *done.entry(victim).or_insert(0) += 1;
        kills += u64::from(victim != "connections");
        // As a supervisor would: a new agent that finds no coordinator for a while ends.
        for (index, agent) in agents.iter_mut().enumerate() {
            if agent.0.try_wait().unwrap().is_some() {
                *agent = lend(index);
            }
        }
    }

    // One agent of each kind fills the gaps, so that the seeds are those of an undisturbed run.
    drop((agents, coordinator));
    let _coordinator = serve();
    let reached: Vec<_> = kinds()
        .iter()
        .map(|kind| kind["cases"].as_u64().unwrap())
        .collect();
    let mut agents = [0, 1].map(lend);
    eventually(|| {
        let whole = |(kind, &before): (&Value, &u64)| {
            kind["seeds"].as_array().unwrap().len() == 1 && kind["cases"].as_u64().unwrap() > before
        };
        let working = farm
            .list("fleet")
            .iter()
            .filter(|agent| agent["leases"] != 0)
            .count()
            == 2;
        let reduced = !farm.list("findings list --state open").is_empty();
        (working && reduced && kinds().iter().zip(&reached).all(whole)).then_some(())
    });
    agents.iter_mut().for_each(Background::interrupt);

    let (kinds, findings) = (kinds(), farm.list("findings list"));
    for kind in &kinds {
        let (backend, cases) = (kind["device"]["backend"].as_str().unwrap(), &kind["cases"]);
        let [start, end] = [0, 1].map(|side| kind["seeds"][0][side].as_u64().unwrap());
        assert_eq!(
            (start, end - start),
            (
                1,
                cases.as_u64().unwrap() + kind["skipped"].as_u64().unwrap()
            ),
            "{kind}"
        );
        let calm = format!(
            "run {PROGRAMS} {DEVICES} --backend {backend} --cases {cases} --no-reduce --store {backend}"
        );
        let calm = json(&mut farm.command(&calm));
        assert_eq!(calm["devices"][0]["hits"], kind["hits"], "{kind}");
    }
    assert_eq!(sum(&findings, "hits"), sum(&kinds, "hits"));
    assert!(
        findings
            .iter()
            .all(|finding| finding["kind"] == "wrong-result"),
        "{findings:?}"
    );
    let reduced: Vec<_> = findings
        .iter()
        .filter(|finding| finding["state"] == "open")
        .collect();
    let causes: BTreeSet<_> = reduced
        .iter()
        .map(|finding| format!("{}{}", finding["title"], finding["blame"]))
        .collect();
    assert_eq!(causes.len(), reduced.len(), "{findings:?}");
    for id in &seen {
        text(&mut farm.on_store(&format!("findings show {id}")));
    }
    println!(
        "{done:?}: {} results, {} hits, {} findings",
        sum(&kinds, "cases"),
        sum(&kinds, "hits"),
        findings.len()
    );
}

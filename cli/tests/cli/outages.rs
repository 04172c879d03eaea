//! Machines that go down, devices that keep failing, and coordinators that are away.

use std::collections::BTreeSet;
use std::path::Path;

use crate::farm::{Background, Farm, ONE_DEVICE, eventually};
use crate::support::{json, text};

const PROGRAMS: &str = "--family scalar --statements 40 --seed 1";

fn serve(farm: &Farm) -> Background {
    let mut coordinator = Background::start(&mut farm.on_store("coordinator --listen 127.0.0.1:0"));
    coordinator.json();
    coordinator
}

fn lend(farm: &Farm, words: &str) -> Background {
    Background::start(
        &mut farm.on_store(&format!("agent {ONE_DEVICE} --jobs 1 --no-reduce {words}")),
    )
}

/// The contents of the files that agents keep.
fn kept(farm: &Farm) -> BTreeSet<Vec<u8>> {
    let inside = |folder: &Path| std::fs::read_dir(folder).into_iter().flatten().flatten();
    let files = inside(&farm.path("the store/agent")).flat_map(|store| inside(&store.path()));
    files
        .filter_map(|file| {
            std::fs::read(file.path())
                .ok()
                .filter(|bytes| !bytes.is_empty())
        })
        .collect()
}

#[test]
fn a_case_over_which_the_agent_keeps_dying_becomes_a_finding_and_runs_no_more() {
    let farm = Farm::with_fault("hang:iadd");
    let _coordinator = serve(&farm);
    text(&mut farm.on_store(&format!("campaign start {PROGRAMS} --cases 1")));
    for _ in 0..4 {
        assert!(farm.list("findings list").is_empty());
        let (before, _agent) = (kept(&farm), lend(&farm, "--timeout 10m"));
        eventually(|| {
            let noted = kept(&farm);
            std::thread::sleep(std::time::Duration::from_millis(300));
            (!noted.is_empty() && noted != before && noted == kept(&farm)).then_some(())
        });
    }
    let _agent = lend(&farm, "--timeout 10m");
    let finding = eventually(|| farm.list("findings list").pop());
    assert_eq!([&finding["kind"], &finding["state"]], ["crash", "open"]);
    text(&mut farm.on_store(&format!(
        "export {} --out bug",
        finding["id"].as_str().unwrap()
    )));
    assert!(farm.path("bug/repro.amber").exists());
    eventually(|| kept(&farm).is_empty().then_some(()));
}

#[test]
fn a_hit_found_while_the_coordinator_is_away_outlives_the_agent_and_its_device() {
    let mut farm = Farm::with_fault("hang:iadd");
    let coordinator = serve(&farm);
    text(&mut farm.on_store(&format!("campaign start {PROGRAMS} --cases 1")));
    let agent = lend(&farm, "--timeout 1s");
    eventually(|| (kept(&farm).len() == 1).then_some(()));
    drop(coordinator);
    eventually(|| (kept(&farm).len() == 2).then_some(()));
    drop(agent);
    farm.faults.clear();
    let (_coordinator, _agent) = (serve(&farm), lend(&farm, "--timeout 1m"));
    let finding = eventually(|| farm.list("findings list").pop());
    assert_eq!(finding["kind"], "hang");
    assert!(finding["found_on"].as_str().unwrap().contains("hang:iadd"));
}

#[test]
fn a_device_on_which_everything_crashes_is_rested_and_shown_so() {
    let farm = Farm::with_fault("crash:iadd");
    let _coordinator = serve(&farm);
    let _agent = lend(&farm, "--name rack\x1b[2J");
    text(&mut farm.on_store(&format!("campaign start {PROGRAMS}")));
    eventually(|| {
        (json(&mut farm.on_store("fleet"))[0]["devices"][0]["duty"] == "resting").then_some(())
    });
    let table = text(&mut farm.on_store("fleet"));
    assert!(
        table.contains("in a row") && table.contains("rack") && !table.contains('\x1b'),
        "{table}"
    );
}

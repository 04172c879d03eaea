//! `run`, `findings` and `export`, against faults planted beneath a real driver.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::Value;

use crate::farm::{Background, Farm, ONE_DEVICE, eventually};
use crate::support::{exits, json, refused, text};

fn id(finding: &Value) -> &str {
    finding["id"].as_str().unwrap()
}

#[test]
fn a_planted_fault_is_found_reduced_exported_and_gated() {
    let mut farm = Farm::with_fault("imul-to-iadd");
    let gate = exits(&mut farm.run("--seed 1 --cases 12 --fail-on-new --json"), 1);
    let run: Value = serde_json::from_slice(&gate.stdout).unwrap();
    assert_eq!(run["cases"], 12);
    assert!(run["dispatches"].as_u64().unwrap() >= 12 * 16);
    let findings = farm.list("findings list --sort hits");
    let finding = &findings[0];
    assert!(run["findings"].as_array().unwrap().contains(finding));
    assert_eq!(
        [&finding["kind"], &finding["state"], &finding["blame"]],
        ["wrong-result", "open", "driver"]
    );
    assert!(finding["statements"].as_u64().unwrap() <= 10, "{finding}");
    let hits: u64 = findings
        .iter()
        .map(|finding| finding["hits"].as_u64().unwrap())
        .sum();
    assert_eq!(run["devices"][0]["hits"], hits);

    let id = id(finding);
    let shown = text(&mut farm.on_store(&format!("findings show {}", &id[..6])));
    for part in [
        "main()",
        "EXPECTED",
        "fails",
        &format!("export {id} --out finding-{id} --store 'the store'"),
    ] {
        assert!(shown.contains(part), "{shown}");
    }
    // With no driver at all: exporting needs none.
    text(
        farm.on_store(&format!("export {id} --out bug"))
            .env("VK_DRIVER_FILES", "none.json"),
    );
    assert!(
        std::fs::read_to_string(farm.path("bug/report.md"))
            .unwrap()
            .contains("wrong result")
    );
    text(&mut farm.on_store("export --all --out suite"));
    let replay = format!("amber {ONE_DEVICE} bug/repro.amber suite/{id}/repro.amber");
    exits(&mut farm.command(&replay), 1);

    text(&mut farm.run("--seed 1 --cases 12 --fail-on-new"));
    text(&mut farm.on_store(&format!("findings mark {id} fixed --note done")));
    text(&mut farm.run("--seed 1 --cases 12 --fail-on-new"));
    assert_eq!(farm.list("findings list --state fixed")[0]["id"], id);

    farm.faults.clear();
    exits(&mut farm.command(&replay), 0);
    let rechecked = farm.list(&format!("findings recheck {id} {ONE_DEVICE}"));
    let mut results: Vec<_> = rechecked[0]["devices"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| &row["result"])
        .collect();
    results.sort_by_key(|result| result.as_str());
    assert_eq!(results, ["fails", "passes"]);
}

#[test]
fn a_crash_found_without_reducing_is_reduced_later_under_the_same_id() {
    let farm = Farm::with_fault("crash:imul");
    let run = json(&mut farm.run("--seed 1 --cases 6 --no-reduce"));
    let provisional = &run["findings"][0];
    assert_eq!(
        [&provisional["kind"], &provisional["state"]],
        ["crash", "reducing"]
    );
    assert!(provisional["statements"].is_null());
    let export = format!("export {} --out bug", id(provisional));
    refused(
        &mut farm.on_store(&export),
        &["not reduced", "findings reduce"],
    );

    assert_eq!(json(&mut farm.run("--cases 0"))["cases"], 0);
    text(&mut farm.on_store(&format!("findings reduce {ONE_DEVICE}")));
    let finding = json(&mut farm.on_store(&format!("findings show {}", id(provisional))));
    assert_eq!(
        (&finding["state"], &finding["hits"]),
        (&"open".into(), &provisional["hits"])
    );
    assert!(
        finding["message"].as_str().unwrap().contains("imul"),
        "{finding}"
    );
    text(&mut farm.on_store(&export));
}

#[test]
fn a_hit_survives_the_run_being_killed() {
    let farm = Farm::with_fault("imul-to-iadd");
    let run = Background::start(&mut farm.run("--no-reduce"));
    let seen = eventually(|| farm.list("findings list").pop());
    drop(run);
    let kept = json(&mut farm.on_store(&format!("findings show {}", id(&seen))));
    assert!(kept["hits"].as_u64() >= seen["hits"].as_u64());
}

#[test]
fn runs_carry_on_from_each_other_and_keep_to_their_budget() {
    let farm = Farm::new();
    let first = json(&mut farm.run("--seed 100 --duration 300ms --no-reduce"));
    assert!(first["seconds"].as_f64().unwrap() >= 0.3);
    let second = json(&mut farm.on_store("run --cases 3 --no-reduce"));
    assert!(second["first_seed"].as_u64().unwrap() > 100);
    assert_eq!(second["cases"], 3);
}

#[cfg(unix)]
#[test]
fn ctrl_c_ends_a_run_with_its_summary_and_another_run_takes_the_store_over() {
    let farm = Farm::new();
    let mut first = Background::start(&mut farm.run("--no-reduce --jobs 1"));
    farm.await_progress(0, 0);
    let mut second = Background::start(&mut farm.run("--no-reduce --jobs 1"));
    farm.await_progress(1, 0);
    first.interrupt();
    assert_eq!(first.json()["state"], "stopped");
    let before = farm.await_progress(1, 0);
    farm.await_progress(1, before);
    second.interrupt();
    assert!(second.json()["cases"].as_u64().unwrap() > before);
}

#[test]
fn a_run_carries_on_after_being_suspended_for_longer_than_agents_may_be_silent() {
    let farm = Farm::new();
    let run = Background::start(&mut farm.run("--no-reduce --jobs 1"));
    let signal = |name: &str| {
        let sent = std::process::Command::new("kill")
            .args([name, &run.0.id().to_string()])
            .status();
        assert!(sent.unwrap().success());
    };
    farm.await_progress(0, 0);
    signal("-STOP");
    std::thread::sleep(std::time::Duration::from_secs(17));
    signal("-CONT");
    let resumed = farm.await_progress(0, 0);
    farm.await_progress(0, resumed + 100);
    assert_eq!(farm.list("campaign list")[0]["state"], "running");
}

#[test]
fn bad_input_is_one_line_that_says_what_to_do() {
    let farm = Farm::new();
    std::fs::write(farm.path("file"), "").unwrap();
    for (words, message) in [
        (
            "run --cases 1 --store file/store",
            &["file/store", "--store"][..],
        ),
        ("findings list --store file", &["file", "--store"]),
        ("findings show ffff --store s", &["ffff", "findings list"]),
        ("export ffff --out o --store s", &["ffff", "findings list"]),
        ("export --all --out file --store s", &["file", "--out"]),
        (
            "findings mark ffff solved --store s",
            &["solved", "reported"],
        ),
        ("campaign stop 7 --store s", &["7", "campaign list"]),
        ("run --duration soon", &["soon", "60s"]),
        (
            "run --fail-on-new --no-reduce --store s",
            &["--fail-on-new", "leave --no-reduce out"],
        ),
        ("run --jobs 0", &["--jobs"]),
        ("run --family graphics", &["graphics", "barrier"]),
        ("run --seed 18446744073709551615 --store s", &["--seed"]),
        ("run --driver none.json --store s", &["none.json"]),
        ("coordinator --secrets none --store s", &["provision"]),
        ("findings list --coordinator somewhere", &["--token-file"]),
    ] {
        refused(&mut farm.command(words), message);
    }
    assert!(!farm.path("o").exists());
}

#[test]
fn a_browser_that_opens_the_link_runs_the_campaign() {
    let farm = Farm::new();
    let mut command =
        farm.on_store("run --backend browser --browser-link --statements 6 --cases 3 --no-reduce");
    let mut run = Background::start(command.stderr(Stdio::piped()));
    let mut said = BufReader::new(run.0.stderr.take().unwrap()).lines();
    let invitation = said.next().unwrap().unwrap();
    let mut chromium = gpu::Chromium::start().unwrap();
    chromium
        .open(invitation.rsplit(' ').next().unwrap())
        .unwrap();
    let result = run.json();
    assert_eq!(result["cases"], 3);
    assert_eq!(result["devices"][0]["device"]["backend"], "browser");
}

#[test]
fn a_waiting_case_is_kept_while_it_times_out_and_dropped_once_it_passes() {
    let mut farm = Farm::with_fault("imul-to-iadd");
    let before = json(&mut farm.run("--seed 1 --cases 6 --no-reduce"))["findings"].clone();
    assert_eq!(before[0]["state"], "reducing");
    let reduce = format!("findings reduce {ONE_DEVICE}");
    assert_eq!(
        json(&mut farm.on_store(&format!("{reduce} --timeout 1ns"))),
        before
    );

    // The loader skips a layer that it cannot find, and the device's kind stays the same.
    farm.faults.retain(|(name, _)| name != "VK_ADD_LAYER_PATH");
    let output = exits(&mut farm.on_store(&reduce), 0);
    assert!(
        String::from_utf8(output.stderr)
            .unwrap()
            .contains("no longer fails")
    );
    refused(
        &mut farm.on_store(&format!("findings show {}", id(&before[0]))),
        &["dropped"],
    );
}

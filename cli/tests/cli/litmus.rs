//! `litmus`, `latency` and the litmus family, on real drivers and with faults planted beneath them.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::farm::{Farm, ONE_DEVICE};
use crate::support::{exits, json, refused, text};

fn count(row: &Value, field: &str) -> u64 {
    row[field].as_u64().unwrap()
}

/// Checks that the counts add up, and returns how many tests ran.
#[track_caller]
fn clean(rows: &[Value]) -> usize {
    for row in rows {
        let classes = ["sequential", "interleaved", "weak"].map(|class| count(row, class));
        let outcomes = row["outcomes"].as_array().unwrap().iter();
        let sums = [
            classes.iter().sum(),
            outcomes.map(|it| count(it, "count")).sum::<u64>(),
        ];
        assert_eq!(sums, [count(row, "instances"); 2], "{row}");
        assert!(sums[0] > 0 && row["seconds"].as_f64() > Some(0.0), "{row}");
    }
    let tests: BTreeSet<_> = rows.iter().map(|row| row["test"].as_str()).collect();
    tests.len()
}

#[test]
fn every_test_runs_and_its_counts_add_up() {
    let farm = Farm::new();
    let run = |words: &str| farm.list(&format!("litmus {words} --untuned --duration 1ms"));
    let rows = run(&format!(
        "{ONE_DEVICE} --variant across,workgroup,relaxed,load-store"
    ));
    assert_eq!(clean(&rows), 17);
    assert_eq!(
        clean(&run("--backend wgpu --device 0 --variant within,rmw")),
        17
    );
    let browser = run("--backend browser store barrier-store-store --variant load-store");
    assert_eq!((clean(&browser), browser.len()), (2, 5));

    let rows = run(&format!("{ONE_DEVICE} message-passing"));
    assert_eq!((clean(&rows), rows.len()), (1, 18));
    for row in &rows {
        let is_relaxed = row["variant"].as_str().unwrap().contains("relaxed");
        assert_eq!(
            [&row["rule"], &row["control_per_second"]].map(Value::is_null),
            [is_relaxed; 2]
        );
    }
    assert!(farm.list("findings list").is_empty());
}

#[test]
fn a_non_atomic_exchange_and_a_dropped_barrier_are_caught_reduced_and_exported() {
    for (fault, test, rule) in [
        (
            "atomic-exchange-split",
            "atomicity",
            "read-modify-write comes directly after",
        ),
        ("barrier-dropped", "barrier-store-load", "control barrier"),
    ] {
        let mut farm = Farm::with_fault(fault);
        let words =
            format!("litmus {test} {ONE_DEVICE} --variant within --untuned --duration 20ms");
        let printed = text(&mut farm.on_store(&words));
        assert!(printed.contains("FORBIDDEN by"), "{printed}");
        let [finding] = &farm.list("findings list")[..] else {
            panic!("{printed}")
        };
        assert_eq!(
            [&finding["kind"], &finding["blame"]],
            ["forbidden-outcome", "driver"]
        );
        assert!(count(finding, "statements") < 20, "{finding}");

        let id = finding["id"].as_str().unwrap();
        text(&mut farm.on_store(&format!("export {id} --out bug")));
        let read = |name| std::fs::read_to_string(farm.path(name)).unwrap();
        assert!(read("bug/report.md").contains(rule));
        assert!(read("bug/repro.amber").contains("\nREPEAT "));
        let replay = format!("amber {ONE_DEVICE} bug/repro.amber");
        exits(&mut farm.command(&replay), 1);
        farm.faults.clear();
        exits(&mut farm.command(&replay), 0);
        let rechecked = farm.list(&format!("findings recheck {id} {ONE_DEVICE}"));
        let devices = rechecked[0]["devices"].as_array().unwrap().iter();
        let results: BTreeSet<_> = devices.map(|row| row["result"].as_str().unwrap()).collect();
        assert_eq!(results, ["fails", "passes"].into());
    }
}

#[test]
fn a_fault_beneath_wgpu_is_the_drivers_and_comes_with_a_page() {
    let farm = Farm::with_fault("barrier-dropped");
    let words = "litmus barrier-store-store --backend wgpu --device 0 --variant within --untuned --duration 20ms";
    text(&mut farm.on_store(words));
    let finding = &farm.list("findings list")[0];
    assert_eq!(finding["blame"], "driver");
    text(&mut farm.on_store(&format!(
        "export {} --out bug",
        finding["id"].as_str().unwrap()
    )));
    assert!(farm.path("bug/repro.html").exists());
}

#[test]
fn a_campaign_makes_one_finding_of_a_fault_that_shows_in_many_litmus_cases() {
    for (fault, cases, kind) in [
        ("barrier-dropped", 40, "forbidden-outcome"),
        ("crash:fence", 8, "crash"),
    ] {
        let farm = Farm::with_fault(fault);
        let words = format!("run {ONE_DEVICE} --family litmus --seed 1 --cases {cases}");
        let run = json(&mut farm.on_store(&words));
        assert_eq!(run["cases"], cases);
        let [finding] = &run["findings"].as_array().unwrap()[..] else {
            panic!("{run}")
        };
        assert_eq!([&finding["kind"], &finding["state"]], [kind, "open"]);
        assert!(count(finding, "hits") > 1, "{finding}");
    }
}

#[test]
fn a_tuning_is_stored_for_its_kind_and_changes_no_result() {
    let farm = Farm::new();
    let tuning = |words: &str| {
        let rows = farm.list(&format!(
            "litmus corr --variant across,relaxed,rmw --duration 1ms {words}"
        ));
        clean(&rows);
        rows[0]["tuning"].clone()
    };
    let found = tuning(&format!("{ONE_DEVICE} --tune=2s"));
    assert_eq!(tuning(ONE_DEVICE), found);
    let untuned = tuning(&format!("{ONE_DEVICE} --untuned"));
    assert_eq!(untuned["scatter"], serde_json::json!([1, 1031]));
    for family in ["litmus", "stress --statements 6"] {
        let words = format!("run {ONE_DEVICE} --seed 1 --cases 12 --family {family}");
        let run = json(&mut farm.on_store(&words));
        let device = &run["devices"][0];
        assert_eq!([&device["hits"], &device["inconclusive"]], [0, 0], "{run}");
    }
}

#[test]
fn latencies_are_timed_and_exported() {
    let farm = Farm::new();
    let probes = "--size 4,1024 --stride 1,47";
    let timing = &farm.list(&format!("latency {ONE_DEVICE} {probes}"))[0];
    let figures = timing["probes"].as_array().unwrap();
    assert_eq!(figures.len(), 4);
    assert!(
        figures
            .iter()
            .all(|it| it["nanoseconds"].as_f64() > Some(0.0))
    );

    text(&mut farm.command(&format!("latency {probes} --export probe.amber")));
    let script = std::fs::read_to_string(farm.path("probe.amber")).unwrap();
    assert_eq!(script.matches("RUN TIMED_EXECUTION").count(), 4);
    exits(
        &mut farm.command(&format!("amber {ONE_DEVICE} probe.amber")),
        0,
    );
}

#[test]
fn what_cannot_be_run_is_refused() {
    let farm = Farm::new();
    for (words, says) in [
        ("litmus mp", "message-passing"),
        ("litmus --variant seqcst", "fenced"),
        (
            "litmus barrier-store-load --variant across",
            "one workgroup",
        ),
        ("litmus --variant fenced --backend wgpu", "need Vulkan"),
        ("latency --size 3", "power of two"),
    ] {
        refused(&mut farm.on_store(words), &[says]);
    }
    refused(
        &mut farm.command("generate --family litmus"),
        &["shaderfarm litmus"],
    );
}

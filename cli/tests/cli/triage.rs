//! The gate and exports, as a finding comes and goes.

use std::fs;

use serde_json::Value;

use crate::farm::{Farm, ONE_DEVICE};
use crate::support::{exits, json, text};

fn with_finding() -> (Farm, String) {
    let farm = Farm::with_fault("imul-to-iadd");
    text(&mut farm.run("--seed 1 --cases 12"));
    let findings = farm.list("findings list --sort hits");
    let id = findings[0]["id"].as_str().unwrap().into();
    (farm, id)
}

#[test]
fn a_regression_fails_the_gate_until_a_person_marks_it_and_a_timeout_is_none() {
    let (farm, id) = with_finding();
    let recheck =
        |words: &str| farm.on_store(&format!("findings recheck {id} {ONE_DEVICE}{words}"));
    // The loader skips a layer that it cannot find, and the device's kind stays the same.
    let mended = json(recheck("").env_remove("VK_ADD_LAYER_PATH"));
    assert_eq!(mended[0]["state"], "fixed");
    let hurried = json(recheck(" --timeout 1ns").env_remove("VK_ADD_LAYER_PATH"));
    assert_eq!(hurried[0]["state"], "fixed");
    assert_eq!(json(&mut recheck(""))[0]["state"], "regressed");

    let gate = || farm.run("--cases 0 --fail-on-new --json");
    let run: Value = serde_json::from_slice(&exits(&mut gate(), 1).stdout).unwrap();
    assert_eq!([&run["new"][0], &run["findings"][0]["id"]], [&id; 2]);
    exits(gate().env_remove("VK_INSTANCE_LAYERS"), 0);
    text(&mut farm.on_store(&format!("findings mark {id} reported")));
    exits(&mut gate(), 0);
}

#[test]
fn an_export_removes_what_an_earlier_one_left_and_nothing_else() {
    let (farm, id) = with_finding();
    let in_suite = |name: &str| farm.path(&format!("suite/{id}/{name}"));
    for suite in ["suite", "untouched"] {
        text(&mut farm.on_store(&format!("export --all --out {suite}")));
    }
    fs::write(in_suite("report.md"), "edited").unwrap();
    fs::write(in_suite("mine.amber"), "mine").unwrap();
    text(&mut farm.command("export --all --out suite --store other"));
    assert!(in_suite("repro.amber").exists());

    text(&mut farm.on_store(&format!("export {id} --out bug")));
    let note = farm.path("bug/.shaderfarm-export.json");
    let mut written: Value = serde_json::from_slice(&fs::read(&note).unwrap()).unwrap();
    for name in ["earlier.amber", "../outside"] {
        fs::write(farm.path("bug").join(name), "old").unwrap();
        written[name] = proto::fingerprint(b"old").into();
    }
    fs::write(note, written.to_string()).unwrap();
    text(&mut farm.on_store(&format!("export {id} --out bug")));
    assert!(!farm.path("bug/earlier.amber").exists() && farm.path("outside").exists());

    text(&mut farm.on_store(&format!("findings mark {id} ignored")));
    for suite in ["suite", "untouched"] {
        text(&mut farm.on_store(&format!("export --all --out {suite}")));
    }
    assert!(!farm.path(&format!("untouched/{id}")).exists());
    assert_eq!(fs::read_dir(in_suite("")).unwrap().count(), 2);
    assert!(in_suite("report.md").exists() && in_suite("mine.amber").exists());
}

#[test]
fn a_kind_behind_wgpu_has_its_version() {
    let farm = Farm::new();
    let run = json(&mut farm.on_store("run --backend wgpu --device 0 --cases 1 --no-reduce"));
    let version = run["devices"][0]["device"]["backend_version"]
        .as_str()
        .unwrap();
    assert!(
        version.starts_with(char::is_numeric) && version.contains("naga"),
        "{version}"
    );
}

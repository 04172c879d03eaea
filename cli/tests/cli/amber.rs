use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{exits, refused, shaderfarm, text};

const DOUBLE: &str = "#!amber
SHADER compute double GLSL
#version 450
layout(binding = 0) buffer Data { uint value; };
void main() { value *= 2; }
END
BUFFER data DATA_TYPE uint32 DATA 21 END
PIPELINE compute doubling
  ATTACH double
  BIND BUFFER data AS storage DESCRIPTOR_SET 0 BINDING 0
END
RUN TIMED_EXECUTION doubling 1 1 1
EXPECT data IDX 0 EQ 42
";

/// One script for each verdict that needs no broken driver.
fn scripts() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("more tests")).unwrap();
    for (name, script) in [
        ("pass.amber", DOUBLE),
        ("fail.amber", &DOUBLE.replace("42", "43")),
        ("more tests/<error>.amber", "#!amber\n\x1b[2J&"),
        ("more tests/unsupported.amber", "#!amber\nSAMPLER s"),
    ] {
        std::fs::write(folder.path().join(name), script).unwrap();
    }
    folder
}

fn amber(folder: &TempDir, args: &[&str]) -> Command {
    let mut command = shaderfarm(&["amber", "--device", "0"]);
    command.args(args).current_dir(folder);
    command
}

#[test]
fn a_folder_gives_one_entry_for_each_file_and_device() {
    let folder = scripts();
    let mut command = shaderfarm(&["amber", "--json", "."]);
    let entries: Vec<Value> =
        serde_json::from_slice(&exits(command.current_dir(&folder), 2).stdout).unwrap();
    let devices = crate::support::json(&mut shaderfarm(&["devices", "--backend", "vulkan"]));
    assert_eq!(entries.len(), 4 * devices.as_array().unwrap().len());
    for entry in entries {
        assert!(
            entry["file"]
                .as_str()
                .unwrap()
                .contains(entry["verdict"].as_str().unwrap()),
            "{entry}"
        );
    }
}

#[test]
fn a_pass_prints_its_timings_and_unsupported_is_no_failure() {
    let table = text(&mut amber(
        &scripts(),
        &["pass.amber", "more tests/unsupported.amber"],
    ));
    assert!(
        table.contains("pass.amber:12: doubling, 1 run: minimum"),
        "{table}"
    );
    assert!(table.contains("unsupported.amber:2:1: SAMPLER"), "{table}");
    assert!(table.ends_with("1 pass, 1 unsupported\n"), "{table}");
}

#[test]
fn a_failure_exits_with_1_and_shows_both_values() {
    let table =
        String::from_utf8(exits(&mut amber(&scripts(), &["fail.amber"]), 1).stdout).unwrap();
    assert!(
        table.contains("fail.amber:13:1: data: at byte 0 expected 43, observed 42"),
        "{table}"
    );
}

#[test]
fn junit_counts_the_verdicts_and_keeps_outside_text_as_text() {
    let folder = scripts();
    let output = exits(&mut amber(&folder, &[".", "--junit", "out.xml"]), 2);
    let xml = std::fs::read_to_string(folder.path().join("out.xml")).unwrap();
    assert!(
        xml.contains(r#"tests="4" failures="1" errors="1" skipped="1""#),
        "{xml}"
    );
    assert!(
        xml.contains("&lt;error&gt;.amber") && xml.contains("[2J&amp;"),
        "{xml}"
    );
    assert!(
        ![xml.as_bytes(), &output.stdout, &output.stderr]
            .concat()
            .contains(&0x1b)
    );
}

#[test]
fn a_missing_compiler_is_named() {
    let folder = scripts();
    let output = exits(
        amber(&folder, &["pass.amber"]).env("PATH", folder.path()),
        2,
    );
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(
        message.contains("glslc is not on the PATH: install"),
        "{message}"
    );
}

#[test]
fn wrong_usage_is_refused_and_costs_no_script() {
    let folder = scripts();
    refused(
        &mut amber(&folder, &["--junit", "pass.amber", "fail.amber"]),
        &["overwrite"],
    );
    assert_eq!(
        std::fs::read_to_string(folder.path().join("pass.amber")).unwrap(),
        DOUBLE
    );
    refused(
        &mut amber(&folder, &["--backend", "wgpu", "pass.amber"]),
        &["Vulkan only"],
    );
    refused(
        &mut amber(&tempfile::tempdir().unwrap(), &["."]),
        &["no .amber file"],
    );
}

#[test]
fn the_fleet_gives_each_kinds_verdicts_with_the_files_of_the_authors_machine() {
    use crate::farm::{Background, Farm, ONE_DEVICE, eventually};
    let (folder, farm) = (scripts(), Farm::with_fault("imul-to-iadd"));
    let large = "#!amber\nBUFFER b DATA_TYPE uint32 SIZE 1500000 FILE BINARY data\nEXPECT b IDX 5999996 EQ 16843009\n";
    std::fs::write(folder.path().join("large.amber"), large).unwrap();
    std::fs::write(folder.path().join("data"), vec![1; 6_000_000]).unwrap();
    let mut coordinator =
        Background::start(&mut farm.on_store("coordinator --listen 127.0.0.1:0 --tls"));
    let started = coordinator.json();
    let remote = || {
        let [url, token] = ["url", "token_file"].map(|key| started[key].as_str().unwrap());
        let mut command = shaderfarm(&["amber", ".", "--coordinator", url, "--token-file", token]);
        command.current_dir(&folder);
        command
    };
    refused(&mut remote(), &["no agent"]);
    let agent = || farm.on_store(&format!("agent {ONE_DEVICE} --jobs 2"));
    let _faulty = Background::start(&mut agent());
    let mut sound = agent();
    farm.faults
        .iter()
        .for_each(|(name, _)| _ = sound.env_remove(name));
    let _sound = Background::start(&mut sound);
    eventually(|| (farm.list("fleet").len() == 2).then_some(()));

    let entries: Vec<Value> =
        serde_json::from_slice(&exits(remote().arg("--json"), 2).stdout).unwrap();
    let verdicts = |file: &str, faulty: bool| {
        let is_it = |entry: &&Value| {
            entry["file"].as_str().unwrap().ends_with(file)
                && entry["device"].as_str().unwrap().contains("imul") == faulty
        };
        entries.iter().find(is_it).unwrap()["verdict"].clone()
    };
    let files = [
        "pass.amber",
        "fail.amber",
        "large.amber",
        "unsupported.amber",
        "<error>.amber",
    ];
    assert_eq!(
        files.map(|file| verdicts(file, false)),
        ["pass", "fail", "pass", "unsupported", "error"]
    );
    assert_eq!(verdicts("pass.amber", true), "fail");
}

//! A coordinator and agents, as processes of their own.

use crate::farm::{Background, Farm, ONE_DEVICE, eventually};
use crate::support::{json, refused, text};

#[test]
fn two_agents_finish_a_campaign_whose_coordinator_is_killed_half_way() {
    let farm = Farm::with_fault("imul-to-iadd");
    let coordinator = || Background::start(&mut farm.on_store("coordinator --listen 127.0.0.1:0"));
    let mut first = coordinator();
    first.json();
    let agent = || Background::start(&mut farm.on_store(&format!("agent {ONE_DEVICE} --jobs 1")));
    let _agents = [agent(), agent()];
    text(&mut farm.on_store("campaign start --family scalar --statements 6 --seed 1 --cases 30"));
    farm.await_progress(0, 0);
    drop(first);
    coordinator().json();
    let mut last = coordinator();
    last.json();

    let campaign = eventually(|| {
        farm.list("campaign list")
            .pop()
            .filter(|c| c["state"] == "finished")
    });
    assert_eq!(
        [&campaign["cases"], &campaign["devices"][0]["cases"]],
        [30, 30]
    );
    let findings = eventually(|| {
        Some(farm.list("findings list")).filter(|all| all.iter().any(|f| f["state"] == "open"))
    });
    let hits: u64 = findings
        .iter()
        .map(|finding| finding["hits"].as_u64().unwrap())
        .sum();
    assert_eq!(campaign["devices"][0]["hits"], hits);
}

#[test]
fn a_remote_coordinator_takes_its_token_however_it_was_saved_and_no_other() {
    let farm = Farm::new();
    let mut coordinator = Background::start(&mut farm.on_store("coordinator --listen localhost:0"));
    let started = coordinator.json();
    let url = started["url"].as_str().unwrap();
    let token = std::fs::read_to_string(started["token_file"].as_str().unwrap()).unwrap();
    std::fs::write(farm.path("right"), format!("\u{feff}{}\r\n", token.trim())).unwrap();
    std::fs::write(farm.path("wrong"), "0123").unwrap();
    let remote =
        |words, file| farm.command(&format!("{words} --coordinator {url} --token-file {file}"));

    let run = format!("run {ONE_DEVICE} --cases 2 --no-reduce");
    assert_eq!(json(&mut remote(run.as_str(), "right"))["cases"], 2);
    refused(
        &mut remote("findings list", "wrong"),
        &["refused the token"],
    );
    refused(&mut remote("agent", "wrong"), &["refused the token"]);
    refused(&mut remote("findings list", "missing"), &["missing"]);
    refused(
        &mut farm.on_store("coordinator --listen 127.0.0.1:0"),
        &[url, "--store"],
    );
}

#[test]
fn a_campaign_file_is_read_as_it_was_saved_and_options_override_it() {
    let farm = Farm::new();
    let file = "\u{feff}name = \"nächtlich\"\r\nfamilies = [\"atomic\"]\r\ndevices = [\"nvidia\"]\r\nduration = \"8h\"\r\nseed = 7\r\npriority = 3";
    std::fs::write(farm.path("c.toml"), file).unwrap();
    let started = json(&mut farm.on_store("campaign start c.toml --priority 5"));
    assert_eq!(started["name"], "nächtlich");
    assert_eq!([&started["first_seed"], &started["priority"]], [7, 5]);
    assert!(text(&mut farm.on_store("campaign list")).contains("of 8h"));
    for (wrong, word) in [
        ("familys = []", "families"),
        ("duration = \"soon\"", "8h"),
        ("families = [\"x\"]", "atomic"),
    ] {
        std::fs::write(farm.path("c.toml"), format!("seed = 1\n{wrong}")).unwrap();
        refused(
            &mut farm.on_store("campaign start c.toml"),
            &["c.toml:2", word],
        );
    }
}

#[test]
fn a_browser_joins_by_an_agents_link_over_https() {
    use std::io::{BufRead, BufReader};
    let farm = Farm::new();
    text(&mut farm.command("token provision keys"));
    let mut command = farm.on_store(
        "run --backend browser --browser-link --tls-cert keys/tls.crt --tls-key keys/tls.key --statements 6 --cases 3 --no-reduce",
    );
    let mut run = Background::start(command.stderr(std::process::Stdio::piped()));
    let mut said = BufReader::new(run.0.stderr.take().unwrap()).lines();
    let invitation = said.next().unwrap().unwrap();
    let link = invitation.rsplit(' ').next().unwrap();
    assert!(link.starts_with("https://"));
    let mut chromium = gpu::Chromium::start().unwrap();
    // As a person does on the browser's warning page.
    let accept = serde_json::json!({ "ignore": true });
    chromium
        .call(None, "Security.setIgnoreCertificateErrors", accept)
        .unwrap();
    chromium.open(link).unwrap();
    assert_eq!(run.json()["cases"], 3);
}

//! Metrics under a real Prometheus, JSON logs, and the webhook of a run.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;

use serde_json::Value;

use crate::farm::{Background, Farm, eventually};
use crate::support::{exits, refused, text};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/prometheus");

fn promtool(words: &str) -> Command {
    let mut command = Command::new("promtool");
    command.args(words.split(' ')).current_dir(EXAMPLES);
    command.env("NO_PROXY", "*");
    command
}

#[track_caller]
pub fn lint_metrics(metrics: &[u8]) {
    assert!(metrics.starts_with(b"# HELP shaderfarm_"));
    let mut lint = promtool("check metrics")
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    lint.stdin.take().unwrap().write_all(metrics).unwrap();
    assert!(lint.wait().unwrap().success());
}

#[test]
fn prometheus_scrapes_over_tls_with_the_example_files_and_finds_all_that_the_alerts_name() {
    text(&mut promtool("check rules alerts.yml"));
    text(&mut promtool("test rules alerts.test.yml"));
    let farm = Farm::new();
    text(&mut farm.run("--cases 5 --no-reduce"));
    let mut coordinator =
        Background::start(&mut farm.on_store("coordinator --listen 127.0.0.1:0 --tls"));
    let started = coordinator.json();
    let target = started["url"]
        .as_str()
        .unwrap()
        .strip_prefix("https://")
        .unwrap();
    let example = |name| std::fs::read_to_string(Path::new(EXAMPLES).join(name)).unwrap();
    let (rules, config) = (example("alerts.yml"), example("prometheus.yml"));
    let config = config
        .replace("localhost:7878", target)
        .replace("30s", "1s");
    assert!(config.contains(target));
    let token = text(&mut farm.on_store("token create prometheus --role viewer"));
    for (name, contents) in [
        ("alerts.yml", &rules),
        ("prometheus.yml", &config),
        ("viewer.token", &token),
    ] {
        std::fs::write(farm.path(name), contents).unwrap();
    }
    std::fs::copy(farm.path("the store/tls.crt"), farm.path("tls.crt")).unwrap();

    let mut command = Command::new("prometheus");
    command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
    command.args(["--web.listen-address=127.0.0.1:0", "--log.format=json"]);
    command.current_dir(farm.path("")).stderr(Stdio::piped());
    let mut prometheus = Background(command.spawn().unwrap());
    let mut log = BufReader::new(prometheus.0.stderr.take().unwrap()).lines();
    let entries = log
        .by_ref()
        .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap_or_default());
    let listening = { entries }
        .find(|entry| entry["msg"] == "Listening on")
        .unwrap();
    let server = format!("http://{}", listening["address"].as_str().unwrap());
    let query = |expression: &str| {
        let answer = promtool(&format!("query instant -o json {server} {expression}")).output();
        let series: Value = serde_json::from_slice(&answer.unwrap().stdout).ok()?;
        Some(series[0]["value"][1].as_str()?.to_owned())
    };
    assert_eq!(eventually(|| query("up")), "1");
    assert_eq!(query("sum(shaderfarm_cases_total)").unwrap(), "5");
    let words = rules.split(|c: char| !c.is_alphanumeric() && c != '_');
    for metric in words.filter(|word| word.starts_with("shaderfarm_")) {
        assert!(query(metric).is_some(), "{metric}");
    }
}

/// Takes posts, and passes their bodies on.
fn webhook() -> (String, mpsc::Receiver<Value>) {
    let socket = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/secret-path", socket.local_addr().unwrap());
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        for mut stream in socket.incoming().flatten() {
            let mut reader = BufReader::new(&stream);
            reader
                .by_ref()
                .lines()
                .map_while(Result::ok)
                .find(String::is_empty);
            let body = serde_json::Deserializer::from_reader(reader)
                .into_iter()
                .next();
            let _ = sender.send(body.unwrap().unwrap());
            let _ = write!(
                stream,
                "HTTP/1.1 204 No Content\r\nconnection: close\r\n\r\n"
            );
        }
    });
    (url, receiver)
}

#[test]
fn a_run_posts_each_new_finding_before_it_ends_and_logs_json_with_no_secret() {
    let (url, posts) = webhook();
    let farm = Farm::with_fault("imul-to-iadd");
    let mut run = farm.run("--seed 1 --cases 12 --log-format json --json");
    let output = exits(run.env("SHADERFARM_WEBHOOK", &url).env("NO_PROXY", "*"), 0);
    let posted: Vec<_> = posts
        .try_iter()
        .map(|post| post["finding"]["id"].clone())
        .collect();
    let reduced = farm.list("findings list --state open");
    assert!(
        !reduced.is_empty()
            && reduced
                .iter()
                .all(|finding| posted.contains(&finding["id"]))
    );

    let log = String::from_utf8(output.stderr).unwrap();
    let entries: Vec<Value> = log
        .lines()
        .map(|line| serde_json::from_str(line).expect(line))
        .collect();
    let is_address = |entry: &&Value| {
        entry["message"]
            .as_str()
            .unwrap()
            .starts_with("Dashboard: http://127.0.0.1:")
    };
    let address = entries.iter().find(is_address).expect(&log);
    assert!(address["level"] == "INFO" && address["timestamp"].is_string());
    let token = std::fs::read_to_string(farm.path("the store/coordinator.token")).unwrap();
    for secret in [token.trim(), "ticket", "secret-path"] {
        assert!(!log.contains(secret), "{log}");
    }
    let failed = exits(
        &mut farm.on_store("findings show none --log-format json"),
        2,
    );
    assert_eq!(
        serde_json::from_slice::<Value>(&failed.stderr).unwrap()["level"],
        "ERROR"
    );
}

#[test]
fn a_webhook_that_could_not_be_called_is_refused() {
    let (url, _posts) = webhook();
    let farm = Farm::new();
    refused(
        &mut farm.on_store("dashboard --webhook nowhere"),
        &["http or https"],
    );
    let mut host = Background::start(&mut farm.on_store("dashboard"));
    host.json();
    refused(
        &mut farm.run(&format!("--cases 1 --webhook {url}")),
        &["no webhook"],
    );
}

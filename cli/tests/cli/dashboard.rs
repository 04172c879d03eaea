//! The dashboard in a real Chromium, on stores from real campaigns.

use std::io::{BufRead, BufReader, Cursor, Write};
use std::net::TcpListener;

use proto::reduce_report::Result as Outcome;
use proto::report_request::News;
use proto::task::Work;
use proto::*;
use serde_json::{Value, json};

use crate::farm::{Background, Farm, ONE_DEVICE};
use crate::monitoring::lint_metrics;
use crate::support::{self, text};
use crate::tab::Tab;

const MARKUP: &str =
    "</title></pre>\"'><img id=planted src=x onerror=\"document.title='ran'\">&amp;\\";

/// A store with a planted fault's finding, its dashboard, and what that printed.
fn campaign() -> (Farm, String, Background, Value) {
    let farm = Farm::with_fault("imul-to-iadd");
    text(&mut farm.run("--seed 1 --cases 12"));
    let id = farm.list("findings list --state open --sort hits")[0]["id"].take();
    let mut dashboard = Background::start(&mut farm.on_store("dashboard"));
    let printed = dashboard.json();
    (farm, id.as_str().unwrap().into(), dashboard, printed)
}

fn pages(ids: &[&str]) -> Vec<String> {
    let fixed = ["/", "/findings", "/findings?view=grid", "/fleet", "/litmus"].map(String::from);
    let findings = ids.iter().map(|id| format!("/findings/{id}"));
    fixed.into_iter().chain(findings).collect()
}

/// Serves one page on a port of its own, as another site on this machine might.
fn another_site(page: String) -> String {
    let socket = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", socket.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in socket.incoming().flatten() {
            let mut lines = BufReader::new(&stream).lines().map_while(Result::ok);
            lines.find(String::is_empty);
            let _ = write!(
                stream,
                "HTTP/1.0 200 OK\r\ncontent-type: text/html\r\n\r\n{page}"
            );
        }
    });
    url
}

#[test]
fn a_campaigns_finding_is_read_downloaded_and_marked_by_keyboard() {
    let (mut farm, id, mut dashboard, printed) = campaign();
    // The fault would break the litmus harness too.
    farm.faults.clear();
    let url = printed["url"].as_str().unwrap();
    let shown = || support::json(&mut farm.on_store(&format!("findings show {id}")));
    let mut tab = Tab::sign_in(&printed["link"]);
    assert_eq!(tab.evaluate("location.href"), format!("{url}/"));
    assert!(tab.text("#tiles").contains("12 cases in all"));
    assert!(tab.text("#campaign-1").contains("100% of 12 programs"));
    assert_eq!(
        tab.evaluate("document.querySelectorAll('.chart').length"),
        2
    );

    tab.go("/findings");
    tab.press(&format!("/{}\r", &id[..6]));
    tab.await_text("#total", "1 matching");
    tab.focus("#results a");
    tab.press("\r");
    tab.await_that("document.getElementById('mark') && !document.getElementById('live').hidden");
    let finding = shown();
    let source = finding["source"].as_str().unwrap().trim_end();
    assert_eq!(tab.text("#source > pre > code > *"), source);
    assert!(tab.text("#source > pre .keyword").contains("layout"));
    assert!(tab.text("#spirv .keyword").contains("OpIMul"));
    let wrong = &finding["mismatches"][0];
    let cell = format!("want {}got {}", wrong["expected"], wrong["observed"]);
    assert!(tab.text(".map .bad").contains(&cell), "{cell}");
    assert!(!tab.text("#twin del").is_empty() && !tab.text("#twin ins").is_empty());
    assert!(
        tab.text("#blame")
            .contains(finding["evidence"][0].as_str().unwrap())
    );
    let version = &finding["devices"][0]["device"]["driver_version"];
    assert!(tab.text("#devices").contains(version.as_str().unwrap()));

    let packed = tab.download(&format!("/findings/{id}/export.zip"));
    let mut zip = zip::ZipArchive::new(Cursor::new(packed)).unwrap();
    zip.extract(farm.path("")).unwrap();
    let export = support::json(&mut farm.on_store(&format!("export {id} --out export")));
    for file in export["files"].as_array().unwrap() {
        let file = file.as_str().unwrap();
        let twin = file.replacen("export", &format!("finding-{id}"), 1);
        assert_eq!(
            std::fs::read(farm.path(file)).unwrap(),
            std::fs::read(farm.path(&twin)).unwrap()
        );
    }

    // The page follows a change from elsewhere, and keeps what is being typed.
    tab.evaluate("window.stayed = true; document.getElementById('spirv').open = true");
    tab.focus("#mark select");
    tab.press("rep\thttps://tracker.invalid/7\thalf a ");
    text(&mut farm.on_store(&format!("findings mark {id} open --note elsewhere")));
    tab.await_text("#notes", "elsewhere");
    tab.press("note\t\r");
    tab.await_text("#mark output", "Saved.");
    assert_eq!(tab.text("#heading .badge"), "reported");
    assert_eq!(
        tab.evaluate("stayed && document.getElementById('spirv').open"),
        true
    );
    let finding = shown();
    assert_eq!(finding["link"], "https://tracker.invalid/7");
    assert_eq!(finding["notes"][1]["text"], "half a note");
    tab.press("\tnone\r");
    tab.await_text("#merge output", "There is no finding \"none\"");

    let form = format!(
        "<form method=post action={url}/findings/{id}/mark><input name=state value=ignored></form>"
    );
    tab.go(&another_site(form));
    tab.evaluate("document.forms[0].submit()");
    tab.await_text("#problem", "Only the dashboard's own pages");
    assert_eq!(shown()["state"], "reported");

    text(&mut farm.on_store(&format!(
        "litmus corr --variant across,relaxed --duration 20ms {ONE_DEVICE} --untuned --no-reduce"
    )));
    tab.go("/litmus");
    assert!(tab.text("#outcomes tbody").contains("sequential"));
    let phone = json!({ "width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": false });
    tab.call("Emulation.setDeviceMetricsOverride", phone);
    for page in pages(&[&id]) {
        tab.go(&page);
        assert_eq!(
            tab.evaluate("document.documentElement.scrollWidth <= innerWidth"),
            true,
            "{page}"
        );
        let foreign =
            "performance.getEntriesByType('resource').some(it => !it.name.startsWith(origin))";
        assert_eq!(tab.evaluate(foreign), false, "{page}");
    }
    let mut background = |scheme| {
        let features = [json!({ "name": "prefers-color-scheme", "value": scheme })];
        tab.call(
            "Emulation.setEmulatedMedia",
            json!({ "features": features }),
        );
        tab.evaluate("getComputedStyle(document.body).backgroundColor")
    };
    assert_ne!(background("light"), background("dark"));
    dashboard.interrupt();
    tab.await_text("#offline", "does not answer");
}

/// Joins with markup in every name, and has a crash with markup in every text reduced.
async fn report_markup(url: &str, token: &str) {
    let access = Access::new(url, token).unwrap();
    let (mut work, markup) = (access.work(), || MARKUP.to_owned());
    let device = Some(Device {
        name: markup(),
        vendor: markup(),
        driver: markup(),
        driver_version: markup(),
        driver_build: markup(),
        settings: markup(),
        ..Default::default()
    });
    let hit = Some(Hit {
        kind: FailureKind::Crash.into(),
        message: format!("assertion {MARKUP}\nfailed"),
        signature: markup(),
        ..Default::default()
    });
    let stray = StrayHit {
        device: device.clone(),
        hit,
    };
    access.control().submit_hit(stray).await.unwrap();
    let (agent, devices) = (
        1,
        vec![Offer {
            device,
            ..Default::default()
        }],
    );
    let join = JoinRequest {
        protocol_version: PROTOCOL_VERSION,
        generator_version: generator::VERSION,
        agent,
        devices,
        name: markup(),
        ..Default::default()
    };
    work.join(join).await.unwrap();
    let wish = LeaseRequest {
        agent,
        wants: vec![Want::default()],
        reduce: Reduce::First.into(),
    };
    // The checks of the campaign's findings come first.
    let (lease, case) = loop {
        let task = work
            .lease(wish.clone())
            .await
            .unwrap()
            .into_inner()
            .task
            .unwrap();
        if let Some(Work::Reduce(reduction)) = task.work {
            break (task.lease, reduction.case);
        }
    };
    let script = |name: &str, contents: String| File {
        name: name.into(),
        contents: contents.into(),
    };
    let reduced = Reduced {
        essence: Some(Essence {
            title: markup(),
            layer: Blame::Driver.into(),
            ..Default::default()
        }),
        reproducer: Some(Reproducer {
            source: markup(),
            mismatches: vec![Mismatch {
                place: markup(),
                ..Default::default()
            }],
            evidence: vec![markup()],
            notes: vec![format!("`{MARKUP}`")],
            files: vec![
                script("repro.amber", markup()),
                script("passes.amber", String::new()),
            ],
            ..Default::default()
        }),
        ..Default::default()
    };
    let report = ReduceReport {
        case,
        result: Some(Outcome::Reduced(reduced)),
    };
    let report = ReportRequest {
        agent,
        lease,
        last: true,
        news: Some(News::Reduce(report)),
        ..Default::default()
    };
    work.report(report).await.unwrap();
}

#[tokio::test]
async fn markup_in_a_device_name_and_a_crash_message_stays_text() {
    let (farm, real, _dashboard, printed) = campaign();
    let mut tab = Tab::sign_in(&printed["link"]);
    let token = std::fs::read_to_string(farm.path("the store/coordinator.token")).unwrap();
    report_markup(printed["url"].as_str().unwrap(), token.trim()).await;
    let id = farm.list("findings list --kind crash --search onerror")[0]["id"].take();
    let id = id.as_str().unwrap();

    // First as a live update, then as the server sends it.
    tab.await_text("#news", MARKUP);
    let harmless = "!document.getElementById('planted') && document.title.endsWith('shaderfarm')";
    assert_eq!(tab.evaluate(harmless), true);
    for page in pages(&[id]) {
        tab.go(&page);
        assert_eq!(tab.evaluate(harmless), true, "{page}");
        assert!(
            page == "/litmus" || tab.text("main").contains(MARKUP),
            "{page}"
        );
    }
    assert_eq!(
        tab.text("#message pre"),
        format!("assertion {MARKUP}\nfailed")
    );
    assert_eq!([tab.text("h1"), tab.text("#source > pre")], [MARKUP; 2]);
    lint_metrics(&tab.download("/metrics"));

    tab.go(&format!("/findings/{real}"));
    tab.await_that("!document.getElementById('live').hidden");
    tab.focus("#merge input");
    tab.press(&format!("{id}\r"));
    tab.await_text("#merge output", "Merged.");
    let merged = support::json(&mut farm.on_store(&format!("findings show {id}")));
    assert_eq!(merged["id"], real);
    assert_eq!(tab.evaluate(harmless), true);
}

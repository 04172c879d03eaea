use std::io::{BufRead, BufReader, Write};
use std::sync::LazyLock;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::*;

static ONLY_BROWSER: LazyLock<Discovery> = LazyLock::new(|| Discovery {
    drivers: Vec::new(),
    backends: vec![Backend::Browser],
});

static HEADLESS: LazyLock<Device> =
    LazyLock::new(|| discover(&launcher(), &ONLY_BROWSER).unwrap().remove(0));

/// Keeps the page busy with submissions for hours, so that it can still be interrupted.
pub fn endless_job() -> Job {
    let slow = ADD.replace(
        "sums[id.x] += step;",
        "for (var i = 0u; i < 2000; i++) { sums[id.x] += step; }",
    );
    let mut job = job_with(Shader::Wgsl(slow));
    job.commands[0] = Command::Repeat {
        count: 10_000_000,
        commands: vec![job.commands[0].clone()],
    };
    job
}

struct Page {
    chromium: Chromium,
    tab: Session,
}

impl Page {
    fn open(url: &str) -> Self {
        let mut chromium = Chromium::start().unwrap();
        let tab = chromium.open(url).unwrap();
        Self { chromium, tab }
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.chromium.call(Some(&self.tab), method, params).unwrap()
    }

    fn evaluate(&mut self, expression: &str) -> Value {
        let params =
            json!({ "expression": expression, "returnByValue": true, "awaitPromise": true });
        self.chromium
            .call(Some(&self.tab), "Runtime.evaluate", params)
            .map_or(Value::Null, |reply| reply["result"]["value"].clone())
    }

    #[track_caller]
    fn wait_for(&mut self, id: &str, start: &str) -> String {
        let expression = format!("document.getElementById('{id}').innerText");
        eventually(|| {
            self.evaluate(&expression)
                .as_str()
                .filter(|text| text.starts_with(start))
                .map(Into::into)
        })
    }

    /// Also leaves screenshots in `target/tmp`.
    fn assert_fits_phone_and_desktop(&mut self, name: &str) {
        for width in [360, 1280] {
            self.call(
                "Emulation.setDeviceMetricsOverride",
                json!({ "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false }),
            );
            assert_eq!(
                self.evaluate("document.documentElement.scrollWidth <= innerWidth"),
                true
            );
            let picture = BASE64_STANDARD
                .decode(
                    self.call("Page.captureScreenshot", json!({}))["data"]
                        .as_str()
                        .unwrap(),
                )
                .unwrap();
            std::fs::write(
                format!("{}/{name}-{width}.png", env!("CARGO_TARGET_TMPDIR")),
                picture,
            )
            .unwrap();
        }
    }
}

#[test]
fn headless_chromium_keeps_the_meaning_of_jobs_and_survives_a_hang() {
    assert_eq!(
        (
            HEADLESS.backend,
            HEADLESS.driver.as_str(),
            HEADLESS.has("wgsl")
        ),
        (Backend::Browser, "Chromium", true)
    );
    let folder = tempfile::tempdir().unwrap();
    let mut worker = Worker::new(
        launcher().with_env("TMPDIR", folder.path()),
        HEADLESS.clone(),
    );
    crate::jobs::keeps_the_meaning_of_jobs(&mut worker);
    crate::webgpu::tells_refusals_from_limits_and_from_our_faults(&mut worker);
    crate::properties::runs_random_jobs_like_the_model(&mut worker);
    assert!(matches!(
        worker.run(&endless_job(), Duration::from_secs(1)).unwrap(),
        Outcome::Hang(_)
    ));
    assert_works(&mut worker);

    drop(worker);
    eventually(|| {
        processes_marked(folder.path().to_str().unwrap())
            .is_empty()
            .then_some(())
    });
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn no_chromium_outlives_its_parent() {
    crate::isolation::kill_a_parent_of(&HEADLESS);
}

#[test]
fn a_missing_or_broken_chromium_is_one_line_that_names_the_setting() {
    for program in ["/no/such/chromium", "false"] {
        let told = discover(
            &launcher().with_env("SHADERFARM_CHROMIUM", program),
            &ONLY_BROWSER,
        )
        .unwrap_err()
        .to_string();
        assert!(
            told.contains("SHADERFARM_CHROMIUM") && !told.contains('\n'),
            "{told}"
        );
    }
}

#[test]
fn a_linked_browser_survives_a_reload_a_lost_device_a_hang_and_a_closed_tab() {
    let link = Link::on_loopback(0).unwrap();
    let mut page = Page::open(&link.url().replace("127.0.0.1", "localhost"));
    let mut worker = Worker::new(launcher(), link.accept(PATIENCE).unwrap());
    assert_works(&mut worker);
    page.wait_for("jobs", "1");
    page.wait_for("device", &worker.device().name);
    page.assert_fits_phone_and_desktop("farm");

    // Each of these strikes in the middle of the next job.
    let strike = |page: &mut Page, blow: &str| {
        page.evaluate(&format!(
            "{{ const real = GPUDevice.prototype.createCommandEncoder;
                GPUDevice.prototype.createCommandEncoder = function () {{
                    GPUDevice.prototype.createCommandEncoder = real; {blow}; return real.call(this);
                }}; }}"
        ))
    };
    strike(
        &mut page,
        "GPUBuffer.prototype.mapAsync = () => new Promise(() => {}); location.reload()",
    );
    assert_works(&mut worker);
    strike(&mut page, "this.destroy()");
    let outcome = worker
        .run(&job_with(Shader::Wgsl(ADD.into())), PATIENCE)
        .unwrap();
    assert!(matches!(outcome, Outcome::DeviceLost(_)), "{outcome:?}");
    assert_works(&mut worker);
    assert!(matches!(
        worker.run(&endless_job(), Duration::from_secs(1)).unwrap(),
        Outcome::Hang(_)
    ));
    assert_works(&mut worker);
    page.chromium
        .call(None, "Browser.crashGpuProcess", json!({}))
        .unwrap();
    eventually(|| {
        matches!(
            worker
                .run(&job_with(Shader::Wgsl(ADD.into())), PATIENCE)
                .unwrap(),
            Outcome::Done(_)
        )
        .then_some(())
    });

    page.call("Page.close", json!({}));
    page.tab = page.chromium.open(link.url()).unwrap();
    page.wait_for("status", "Connected");
    assert_works(&mut worker);
    assert_eq!(link.accept(Duration::ZERO), None);

    page.evaluate("document.getElementById('toggle').click()");
    page.wait_for("status", "Stopped");
    assert!(matches!(
        worker.run(&Job::default(), PATIENCE),
        Err(Error::BrowserLeft(_))
    ));
    page.evaluate("document.getElementById('toggle').click()");
    let mut worker = Worker::new(launcher(), link.accept(PATIENCE).unwrap());
    assert_works(&mut worker);

    drop(page);
    assert!(matches!(
        worker.run(&Job::default(), PATIENCE),
        Err(Error::BrowserLeft(_))
    ));
}

#[test]
fn a_link_gives_nothing_without_its_secret_or_to_another_origin() {
    let link = Link::on_loopback(0).unwrap();
    let (host, path) = link
        .url()
        .strip_prefix("http://")
        .unwrap()
        .split_once('/')
        .unwrap();
    let status = |path: &str, headers: &str| {
        let mut stream = std::net::TcpStream::connect(host).unwrap();
        write!(
            stream,
            "GET /{path} HTTP/1.1\r\nHost: {host}\r\n{headers}\r\n"
        )
        .unwrap();
        BufReader::new(stream).lines().next().unwrap().unwrap()[9..12].to_owned()
    };
    let upgrade = "Connection: upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n";
    let from = |origin: &str| format!("{upgrade}Origin: {origin}\r\n");
    let (own, socket) = (from(&format!("http://{host}")), format!("{path}/socket"));
    assert_eq!([status(path, ""), status(&socket, &own)], ["200", "101"]);
    for wrong in [
        "",
        "join/",
        &path[..path.len() - 1],
        &format!("join/{}", "0".repeat(32)),
    ] {
        assert_eq!(
            [status(wrong, ""), status(&format!("{wrong}/socket"), &own)],
            ["404"; 2],
            "{wrong}"
        );
    }
    for headers in [upgrade.into(), from("null"), from("http://127.0.0.1:1")] {
        assert_eq!(status(&socket, &headers), "404");
    }
}

#[test]
fn a_repro_page_shows_expected_beside_observed_from_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let title = "Wrong result </script><b>in & out</b>";
    let url = |name: &str, source: &str, expected: &[u32]| {
        let file = folder.path().join(name);
        std::fs::write(
            &file,
            repro_page(
                title,
                &job_with(Shader::Wgsl(source.into())),
                &[buffer(expected).contents],
            ),
        )
        .unwrap();
        format!("file://{}", file.display())
    };
    let mut page = Page::open(&url(
        "wrong.html",
        &format!("// </script><!--{ADD}"),
        &[11, 12, 99, 14],
    ));
    page.wait_for("status", "FAIL: 1 of 4 words is wrong");
    assert!(
        page.wait_for("rows", "0")
            .contains("0x00000063\t≠ 0x0000000d")
    );
    assert_eq!(page.wait_for("title", ""), title);
    page.assert_fits_phone_and_desktop("repro");

    page.call(
        "Page.navigate",
        json!({ "url": url("right.html", ADD, &[11, 12, 13, 14]) }),
    );
    page.wait_for("status", "PASS");
    page.call(
        "Page.navigate",
        json!({ "url": url("refused.html", "fn", &[]) }),
    );
    page.wait_for("status", "FAIL: the browser refused");
}

//! What the pages and the metrics say of a farm with scripted agents.

use std::time::Duration;

use proto::report_request::News;
use proto::trial::Found;
use proto::*;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use crate::support::{Farm, PASSES, can_run, crash, device, plan, reduced, wrong};
use crate::web::{Client, eventually};

#[track_caller]
fn says(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "no {phrase:?} in: {text}");
    }
}

#[tokio::test]
async fn an_empty_store_says_what_to_do_and_a_wrong_address_what_is_wrong() {
    let farm = Farm::new().await;
    let web = Client::owner(&farm);
    says(&web.text("/").await, &["shaderfarm run", "No findings yet"]);
    says(&web.text("/findings?page=9").await, &["No findings yet"]);
    says(&web.text("/fleet?page=0").await, &["shaderfarm agent"]);
    says(&web.text("/litmus").await, &["shaderfarm litmus"]);
    for (path, status, words) in [
        ("/findings?state=shut", 400, "must be one of open"),
        ("/findings/77", 404, "There is no finding"),
        ("/nowhere", 404, "no such page"),
    ] {
        let reply = web.get(path).await;
        assert_eq!(reply.status, status);
        says(&reply.body, &[words]);
    }
}

#[tokio::test]
async fn findings_are_filtered_searched_paged_and_set_against_device_kinds() {
    let farm = Farm::new().await;
    let mut acme = farm.join(&device("acme", "1.0")).await;
    let id = acme.find(wrong(), reduced(&["barrier"], 3)).await;
    let crashes = (0..60).map(|n| Found::Hit(crash(&format!("assertion number {n}"))));
    acme.report_found(crashes.collect()).await;
    let mut other = farm.join(&device("other", "2.0")).await;
    other.check_all(PASSES).await;

    let web = Client::owner(&farm);
    let rows = async |query: &str| {
        let page = web.get(&format!("/findings?{query}")).await.body;
        page.matches("<tr id=\"finding-").count()
    };
    assert_eq!(
        [rows("").await, rows("page=2").await, rows("page=99").await],
        [50, 11, 11]
    );
    assert_eq!(rows("kind=crash&page=2").await, 10);
    for one in ["state=open", "blame=driver", "q=BARR", &format!("q={id}")] {
        assert_eq!(rows(one).await, 1, "{one}");
    }
    assert_eq!(rows("device=other").await, 0);
    let grid = web.text("/findings?view=grid&state=open").await;
    says(
        &grid,
        &[
            "acme device 1.0 vulkan other device 2.0",
            "✕ fails ✓ passes",
        ],
    );
    says(&web.text("/").await, &["acme 1 barrier · 1 hit Download"]);
    assert_eq!(web.metric("shaderfarm_crashes_total").await, 60.0);
    let reducing = "shaderfarm_findings{blame=\"unknown\",state=\"reducing\"}";
    assert_eq!(web.metric(reducing).await, 60.0);
}

#[tokio::test]
async fn a_note_leaves_the_state_and_the_link_as_someone_else_has_set_them() {
    let farm = Farm::new().await;
    let mut agent = farm.join(&device("acme", "1.0")).await;
    let id = agent.find(wrong(), reduced(&["loop"], 3)).await;
    let (web, path) = (Client::owner(&farm), format!("/findings/{id}/mark"));
    let link = "https://tracker.invalid/1";
    web.post(&path, &[("state", "reported"), ("link", link)])
        .await;
    web.post(&path, &[("state", ""), ("link", ""), ("note", "seen")])
        .await;
    let summary = farm.summary(&id).await;
    assert_eq!((summary.state(), &*summary.link), (State::Reported, link));
    let script = web.post(&path, &[("link", "javascript:alert(1)")]).await;
    assert_eq!(script.status, 400);
    says(&web.text(&format!("/findings/{id}")).await, &["seen", link]);
}

#[tokio::test]
async fn each_case_counts_once_towards_what_was_tested_and_outlives_a_restart() {
    let farm = Farm::new().await;
    let mut able = device("acme", "1.0");
    able.abilities
        .as_mut()
        .unwrap()
        .features
        .push("shaderInt64".into());
    let mut agent = farm.join(&able).await;
    farm.start(plan(None)).await;
    let task = agent.lease(400, Reduce::Never).await.unwrap();
    let mut report = agent.passes(&task);
    let bin = |outcome: &str, class: OutcomeClass, count| Bin {
        outcome: outcome.into(),
        class: class.into(),
        count,
    };
    let ran = report
        .trials
        .iter_mut()
        .filter(|it| can_run(&able, it.seed));
    for (trial, test) in ran.zip(["message-passing", "message-passing", "made-up"]) {
        trial.histogram = Some(Histogram {
            test: test.into(),
            variant: "across,relaxed,load-store".into(),
            seconds: 2.0,
            bins: vec![
                bin("r0=0 r1=0", OutcomeClass::Sequential, 900),
                bin("r0=1 r1=0", OutcomeClass::Weak, 100),
            ],
            ..Default::default()
        });
    }
    let seeds = report.trials.iter().map(|trial| trial.seed);
    let ran: Vec<_> = seeds.filter(|&seed| can_run(&able, seed)).collect();
    let needs = |seed: &&u64| generator::campaign_needs(&Default::default(), **seed).features;
    let longs = ran
        .iter()
        .filter(|seed| needs(seed).contains(&ir::Feature::Int64))
        .count();
    for _ in 0..2 {
        agent.report(task.lease, News::Search(report.clone())).await;
    }
    let farm = farm.restart().await;
    let web = Client::owner(&farm);
    assert_eq!(web.metric("shaderfarm_cases_total").await, ran.len() as f64);
    let phrases = [&format!("shaderInt64 {longs} "), "shaderInt8 – not offered"];
    says(&web.text("/fleet").await, &phrases);
    let litmus = web.text("/litmus").await;
    says(
        &litmus,
        &[
            "2k instances in 4 s; 10% weak, 50 a second",
            "r0=1 r1=0 weak 200",
        ],
    );
    assert!(!litmus.contains("made-up"));
    says(&web.text("/").await, &["should be running, but no agent"]);
    eventually(async || web.text("/").await.contains("Distinct findings")).await;
}

#[tokio::test]
async fn a_device_that_sits_on_its_work_is_stalled_and_a_silent_agent_is_lost() {
    let farm = Farm::open(tempfile::tempdir().unwrap(), Duration::from_millis(200)).await;
    let (web, mut work) = (Client::owner(&farm), farm.access.work());
    let join = |agent| JoinRequest {
        name: "rack-7".into(),
        ..crate::support::introduction(agent, &device("acme", "1.0"))
    };
    farm.start(plan(None)).await;
    let wants = vec![Want {
        device: 0,
        seeds: 5,
    }];
    let request = LeaseRequest {
        agent: 1,
        wants,
        ..Default::default()
    };
    // On a busy machine a heartbeat can be late, after which the agent starts anew.
    let beat = tokio::spawn(async move {
        loop {
            work.join(join(1)).await.unwrap();
            let task = work
                .lease(request.clone())
                .await
                .ok()
                .and_then(|it| it.into_inner().task);
            let beat = HeartbeatRequest {
                agent: 1,
                leases: task.iter().map(|task| task.lease).collect(),
            };
            while task.is_some() && work.heartbeat(beat.clone()).await.is_ok() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        }
    });
    let stalled = "shaderfarm_devices{state=\"stalled\"}";
    eventually(async || {
        web.metric(stalled).await == 1.0
            && web.text("/").await.contains("1 device stalled, on rack-7.")
    })
    .await;
    beat.abort();
    eventually(async || web.text("/fleet").await.contains("rack-7 lost")).await;
    says(&web.text("/").await, &["1 agent fell silent: rack-7."]);

    // The machine comes back, and later says goodbye.
    eventually(async || {
        farm.access.work().join(join(2)).await.unwrap();
        farm.access
            .work()
            .leave(AgentId { agent: 2 })
            .await
            .unwrap();
        web.metric("shaderfarm_agents").await == 0.0
    })
    .await;
    says(&web.text("/fleet").await, &["rack-7 left"]);
}

#[tokio::test]
async fn highlighting_shows_any_source_exactly_as_it_is() {
    let pieces = [
        "<b>",
        "</pre>",
        "&amp;",
        "\"",
        "'",
        "//",
        "#",
        "%1",
        "1.5u",
        "é",
        "😀",
        " ",
        "\n",
        "for",
        "barrier()",
        "@compute",
        ";",
        "gl_X",
        "{{ x }}",
    ];
    let farm = Farm::new().await;
    let mut agent = farm.join(&device("acme", "1.0")).await;
    let mut rng = ChaCha8Rng::seed_from_u64(9);
    for round in 0..8 {
        let piece = |_| pieces[rng.next_u32() as usize % pieces.len()];
        let source = (0..300).map(piece).collect::<String>() + ";";
        let mut case = reduced(&[&round.to_string()], 3);
        case.reproducer.as_mut().unwrap().source = source.clone();
        let id = agent.find(wrong(), case).await;
        let page = Client::owner(&farm)
            .get(&format!("/findings/{id}"))
            .await
            .body;
        let (_, code) = page.split_once("<code><span>").unwrap();
        let code = code
            .split_once("</code>")
            .unwrap()
            .0
            .replace("<span>", "\n");
        let texts = code
            .split('<')
            .map(|piece| piece.rsplit('>').next().unwrap());
        let entities = [
            ("&#60;", "<"),
            ("&#62;", ">"),
            ("&#34;", "\""),
            ("&#39;", "'"),
            ("&#38;", "&"),
        ];
        let shown =
            (entities.iter()).fold(texts.collect(), |text: String, (a, b)| text.replace(a, b));
        assert_eq!(shown, source);
    }
}

#[tokio::test]
async fn the_map_has_each_workgroup_that_went_wrong_with_its_wrong_invocations() {
    let farm = Farm::new().await;
    let mut agent = farm.join(&device("acme", "1.0")).await;
    let mut program = ir::Program::default();
    (program.launch.size, program.launch.workgroups) = ([8, 8, 1], [4, 1, 1]);
    let inputs = vec![ir::Input::default()];
    let mismatch = |invocation| Mismatch {
        place: "out0[7]".into(),
        invocation,
        expected: 5,
        observed: 6,
    };
    let mut case = reduced(&["barrier"], 3);
    case.case = ir::Case { program, inputs }.encode();
    let invocations = [Some(65), Some(65), Some(255), Some(256), None];
    case.reproducer.as_mut().unwrap().mismatches = invocations.map(mismatch).into();
    let path = format!("/findings/{}", agent.find(wrong(), case).await);
    let web = Client::owner(&farm);
    let text = web.text(&path).await;
    says(
        &text,
        &[
            "from 2 of 256 invocations Workgroup 1,",
            "63 Workgroup 3,",
            "5 wrong values",
        ],
    );
    let page = web.get(&path).await.body;
    assert_eq!(page.matches("<li class=\"bad\"").count(), 2);
    says(&page, &["observed 6\">1</li>", "observed 6\">63</li>"]);
}

#[tokio::test]
async fn an_operator_pauses_and_resumes_a_campaign() {
    let farm = Farm::new().await;
    let (id, web) = (farm.start(plan(None)).await.id, Client::owner(&farm));
    for (verb, state) in [
        ("pause", CampaignState::Paused),
        ("resume", CampaignState::Running),
    ] {
        let action = format!("/campaigns/{id}/{verb}");
        says(&web.get("/").await.body, &[&action]);
        web.post(&action, &[]).await;
        assert_eq!(farm.campaign(id).await.state(), state);
    }
}

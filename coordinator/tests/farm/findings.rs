use proto::reduce_report::Result as Outcome;
use proto::report_request::News;
use proto::trial::Found;
use proto::*;

use crate::support::{Farm, PASSES, crash, device, fails, reduced, wrong};

#[tokio::test]
async fn hits_wait_in_one_provisional_finding_and_none_is_lost_or_doubled() {
    let farm = Farm::new().await;
    let mut agent = farm.join(&device("a", "1")).await;
    let request = agent.report_found(vec![Found::Hit(wrong()); 100]).await;
    agent.work.report(request).await.unwrap();
    let [provisional] = &farm.list().await[..] else {
        panic!()
    };
    assert_eq!(
        (
            provisional.state(),
            provisional.hits,
            provisional.statements
        ),
        (State::Reducing, 100, None)
    );
    assert!(agent.backlog().await.reductions < 100);

    agent.reduce(Outcome::Reduced(reduced(&["x"], 3))).await;
    let id = agent.known().await.remove(0);
    assert_eq!(agent.backlog().await.untouched, 0);
    while agent.backlog().await.reductions > 0 {
        agent.reduce(Outcome::Known(id.clone())).await;
    }
    agent.report_found(vec![Found::Known(id.clone())]).await;

    let farm = farm.restart().await;
    let [finding] = &farm.list().await[..] else {
        panic!()
    };
    assert_eq!(
        (finding.state(), finding.hits, finding.statements),
        (State::Open, 101, Some(3))
    );
    assert_eq!(
        farm.summary(&provisional.id[..6].to_uppercase()).await.id,
        id
    );
}

#[tokio::test]
async fn a_reduction_carries_on_elsewhere_from_its_saved_progress() {
    let farm = Farm::new().await;
    let mut agent = farm.join(&device("a", "1")).await;
    let large: Vec<u8> = (0..700_000u32).map(|index| (index % 251) as u8).collect();
    agent
        .hit(Hit {
            case: large.clone(),
            ..wrong()
        })
        .await;
    let (lease, task) = agent.lease_reduction().await;
    assert!(task.hit.unwrap().case == large);
    let saved = Outcome::Saved(Saved {
        case: large[..300_000].to_vec(),
        seconds: 2.0,
    });
    let request = agent.request(
        lease,
        News::Reduce(ReduceReport {
            case: task.case,
            result: Some(saved),
        }),
        false,
    );
    agent.work.report(request).await.unwrap();

    let farm = farm.restart().await;
    let blobs = std::fs::read_dir(farm.folder.path().join("sled/blobs")).unwrap();
    assert_eq!(blobs.count(), 0, "sled never syncs these");
    let mut agent = farm.join(&device("a", "1")).await;
    let (lease, task) = agent.lease_reduction().await;
    assert!(task.hit.unwrap().case == large[..300_000]);
    let done = ReduceReport {
        case: task.case,
        result: Some(Outcome::Reduced(reduced(&["x"], 3))),
    };
    for _ in 0..2 {
        agent.report(lease, News::Reduce(done.clone())).await;
    }
    let [finding] = &farm.list().await[..] else {
        panic!()
    };
    assert_eq!((finding.hits, finding.reduce_seconds), (1, Some(2.0)));
}

#[tokio::test]
async fn a_hit_that_no_longer_fails_is_dropped_and_its_id_says_so() {
    let farm = Farm::new().await;
    let mut agent = farm.join(&device("a", "1")).await;
    agent.hit(wrong()).await;
    let id = farm.list().await.remove(0).id;
    agent.reduce(Outcome::Lost(Lost {})).await;
    let farm = farm.restart().await;
    assert_eq!(farm.list().await, []);
    let refusal = farm
        .control()
        .get_finding(FindingId { id })
        .await
        .unwrap_err();
    assert!(refusal.message().contains("no longer failed"));
}

#[tokio::test]
async fn a_reduction_that_keeps_failing_holds_nothing_up_and_keeps_its_case() {
    let farm = Farm::new().await;
    let mut agent = farm.join(&device("a", "1")).await;
    agent.hit(wrong()).await;
    while agent.backlog().await.untouched > 0 {
        let (lease, _) = agent.lease_reduction().await;
        agent.report(lease, News::Error("broken".into())).await;
    }
    let farm = farm.restart().await;
    assert_eq!(
        farm.join(&device("a", "1"))
            .await
            .backlog()
            .await
            .reductions,
        1
    );
}

#[tokio::test]
async fn cases_group_by_nested_traits_and_the_smallest_is_kept() {
    let farm = Farm::new().await;
    let mut agent = farm.join(&device("a", "1")).await;
    let first = agent.find(wrong(), reduced(&["x", "y", "z"], 9)).await;
    assert_eq!(agent.find(wrong(), reduced(&["x", "y"], 4)).await, first);
    assert_eq!(farm.summary(&first).await.statements, Some(4));
    // `z` was needless in the first case, so it draws nothing in.
    let second = agent.find(wrong(), reduced(&["z"], 2)).await;
    let empty = agent.find(wrong(), reduced(&[], 1)).await;
    assert_eq!(agent.find(wrong(), reduced(&[], 1)).await, empty);
    assert_eq!(
        agent.find(wrong(), reduced(&["w", "x", "y", "z"], 9)).await,
        first
    );
    assert!(first != second && ![first, second].contains(&empty));
    assert_eq!(farm.list().await.len(), 3);
}

#[tokio::test]
async fn a_finding_keeps_few_variants_and_all_hits() {
    let farm = Farm::new().await;
    let mut agent = farm.join(&device("a", "1")).await;
    let id = agent.find(wrong(), reduced(&["x"], 1)).await;
    for extra in 0..12 {
        agent
            .find(wrong(), reduced(&["x", &extra.to_string()], 20 - extra))
            .await;
    }
    let Finding { hits, variants, .. } = farm.view(&id).await.finding.unwrap();
    assert!((2..=8).contains(&variants.len()));
    assert_eq!(
        (hits, variants.iter().map(|variant| variant.hits).sum()),
        (13, 13)
    );
}

#[tokio::test]
async fn crashes_group_by_message_only_where_it_tells_the_cause() {
    let farm = Farm::new().await;
    let mut agent = farm.join(&device("a", "1")).await;
    let assertion = "signal: N (SIGABRT) while compiling nir_opt_if.c: Assertion `phi' failed";
    let first = agent.find(crash(assertion), reduced(&["x"], 3)).await;
    agent.hit(crash(assertion)).await;
    assert_eq!(farm.summary(&first).await.hits, 2);
    let bare = "signal: N (SIGSEGV) (core dumped) while compiling";
    for traits in ["x", "y", "y"] {
        agent.find(crash(bare), reduced(&[traits], 3)).await;
    }
    agent.find(wrong(), reduced(&["x"], 3)).await;
    assert_eq!(farm.list().await.len(), 4);
}

#[tokio::test]
async fn two_messages_are_one_cause_if_their_cases_need_the_same_operation() {
    let farm = Farm::new().await;
    let mut agent = farm.join(&device("a", "1")).await;
    let messages = ["cannot select splat", "cannot select broadcast"];
    let first = agent.find(crash(messages[0]), reduced(&["x"], 3)).await;
    agent.find(crash(messages[1]), reduced(&["x"], 4)).await;
    for message in messages {
        agent.hit(crash(message)).await;
    }
    assert_eq!(farm.summary(&first).await.hits, 4);
    for message in ["bad phi", "bad index"] {
        agent.find(crash(message), reduced(&["vector"], 3)).await;
    }
    agent.find(crash("bad loop"), reduced(&["x", "y"], 3)).await;
    assert_eq!(farm.list().await.len(), 4);
}

#[tokio::test]
async fn a_case_that_shows_whose_bug_it_is_goes_before_a_smaller_one_that_does_not() {
    let farm = Farm::new().await;
    let mut agent = farm.join(&device("a", "1")).await;
    let mut undecided = reduced(&["x"], 1);
    undecided
        .essence
        .as_mut()
        .unwrap()
        .set_layer(Blame::Unknown);
    let id = agent.find(wrong(), undecided).await;
    agent.find(wrong(), reduced(&["x", "y"], 3)).await;
    let summary = farm.summary(&id).await;
    assert_eq!(
        (summary.blame(), summary.statements),
        (Blame::Driver, Some(3))
    );
}

#[tokio::test]
async fn a_cause_belongs_to_one_driver_or_to_naga_on_all_drivers() {
    let farm = Farm::new().await;
    let wgpu = |driver, version| Device {
        backend: Backend::Wgpu.into(),
        ..device(driver, version)
    };
    let browser = Device {
        backend: Backend::Browser.into(),
        name: "google swiftshader".into(),
        ..device("Chromium", "156")
    };
    let mut ids = Vec::new();
    for (device, layer) in [
        (device("a", "1"), Blame::Driver),
        (wgpu("a", "2"), Blame::Driver),
        (device("b", "1"), Blame::Driver),
        (wgpu("a", "2"), Blame::Naga),
        (wgpu("b", "1"), Blame::Naga),
        (device("SwiftShader driver", "5"), Blame::Driver),
        (browser, Blame::Driver),
    ] {
        let mut case = reduced(&["x"], 3);
        case.essence.as_mut().unwrap().set_layer(layer);
        ids.push(farm.join(&device).await.find(wrong(), case).await);
    }
    assert_eq!([&ids[0], &ids[3], &ids[5]], [&ids[1], &ids[4], &ids[6]]);
    assert_eq!(farm.list().await.len(), 4);
    assert_eq!(farm.summary(&ids[3]).await.blame(), Blame::Naga);
}

#[tokio::test]
async fn the_reference_is_blamed_only_when_independent_drivers_agree_against_it() {
    let farm = Farm::new().await;
    let id = farm
        .join(&device("llvmpipe", "22.0"))
        .await
        .find(wrong(), reduced(&["x"], 3))
        .await;
    for (device, check, blame) in [
        (device("llvmpipe", "26.0"), fails(1), Blame::Driver),
        (device("radv", "26.0"), fails(1), Blame::Driver),
        (device("other", "1"), fails(2), Blame::Driver),
        (device("unable", "1"), None, Blame::Driver),
        (device("SwiftShader", "5"), fails(1), Blame::Reference),
        (device("sound", "1"), PASSES, Blame::Driver),
    ] {
        farm.join(&device).await.check_all(check).await;
        assert_eq!(farm.summary(&id).await.blame(), blame, "{device}");
    }
    assert_eq!(farm.view(&id).await.rows.len(), 7);
}

#[tokio::test]
async fn merging_and_splitting_stick() {
    let farm = Farm::new().await;
    let mut agent = farm.join(&device("a", "1")).await;
    let kept = agent.find(wrong(), reduced(&["x"], 3)).await;
    let merged = agent.find(wrong(), reduced(&["y"], 4)).await;
    farm.control()
        .merge(MergeRequest {
            into: kept.clone(),
            others: vec![merged.clone()],
        })
        .await
        .unwrap();

    let farm = farm.restart().await;
    let mut agent = farm.join(&device("a", "1")).await;
    assert_eq!(farm.summary(&merged).await.id, kept);
    assert_eq!(agent.find(wrong(), reduced(&["y", "z"], 5)).await, kept);
    let split = |variants| SplitRequest {
        id: kept.clone(),
        variants,
    };
    for refused in [vec![3], vec![0, 1, 2]] {
        assert_eq!(
            farm.control()
                .split(split(refused))
                .await
                .unwrap_err()
                .code(),
            tonic::Code::InvalidArgument
        );
    }
    let new = farm
        .control()
        .split(split(vec![2]))
        .await
        .unwrap()
        .into_inner();
    assert_eq!((new.title.as_str(), new.hits), ("y+z", 1));
    assert_eq!(agent.find(wrong(), reduced(&["y", "z"], 2)).await, new.id);
    assert_eq!(agent.find(wrong(), reduced(&["y"], 4)).await, kept);
    assert_eq!(farm.summary(&kept).await.hits, 3);
}

#[tokio::test]
async fn findings_are_filtered_sorted_and_paged() {
    let farm = Farm::new().await;
    let mut agent = farm.join(&device("a", "1")).await;
    let small = agent.find(wrong(), reduced(&["loop"], 1)).await;
    let common = agent
        .find(crash("assertion in phi"), reduced(&["call"], 7))
        .await;
    agent
        .report_found(vec![Found::Known(common.clone()); 5])
        .await;
    farm.mark(&common, State::Reported).await;
    let all = Query::default;
    for (query, expected) in [
        (all(), vec![&small, &common]),
        (
            Query {
                order: Order::Hits.into(),
                ..all()
            },
            vec![&common, &small],
        ),
        (
            Query {
                order: Order::Size.into(),
                offset: 1,
                limit: 1,
                ..all()
            },
            vec![&common],
        ),
        (
            Query {
                states: vec![State::Open.into()],
                ..all()
            },
            vec![&small],
        ),
        (
            Query {
                failures: vec![FailureKind::Crash.into()],
                ..all()
            },
            vec![&common],
        ),
        (
            Query {
                text: "LOOP".into(),
                ..all()
            },
            vec![&small],
        ),
        (
            Query {
                device: "A Vendor".into(),
                ..all()
            },
            vec![&small, &common],
        ),
        (
            Query {
                device: "b vendor".into(),
                ..all()
            },
            vec![],
        ),
    ] {
        let found = farm.query(query.clone()).await;
        assert_eq!(
            found.iter().map(|finding| &finding.id).collect::<Vec<_>>(),
            expected,
            "{query:?}"
        );
    }
}

#[tokio::test]
async fn outside_text_stays_text_in_the_report_and_file_names_stay_in_their_folder() {
    let farm = Farm::new().await;
    let mut agent = farm
        .join(&Device {
            name: "<b>|[x](y)\n# gpu\u{202e}".into(),
            settings: "see @team, #12 www.a.example https://b.example `c` :d:".into(),
            ..device("a", "1")
        })
        .await;
    let id = agent
        .find(crash("before\n```\n<script>\x1b[2J"), reduced(&["x"], 3))
        .await;
    let files = farm
        .control()
        .export(ExportRequest {
            id,
            for_suite: false,
        })
        .await
        .unwrap()
        .into_inner()
        .files;
    assert_eq!(
        (files[0].name.as_str(), files[1].name.as_str()),
        ("repro.amber", "report.md")
    );
    let report = String::from_utf8(files[1].contents.clone()).unwrap();
    for part in [
        r"| `<b>\|[x](y)` `#` `gpu\u{202e}` |",
        "see `@team,` `#12` `www.a.example` `https://b.example` `` `c` `` `:d:`",
    ] {
        assert!(report.contains(part), "{report}");
    }
    assert!(
        report.contains("````text\nbefore\n```\n<script>\\u{1b}[2J\n````"),
        "{report}"
    );

    agent.hit(wrong()).await;
    let (lease, task) = agent.lease_reduction().await;
    let mut case = reduced(&["y"], 3);
    case.reproducer.as_mut().unwrap().files[0].name = "../repro.amber".into();
    let report = ReduceReport {
        case: task.case,
        result: Some(Outcome::Reduced(case)),
    };
    let request = agent.request(lease, News::Reduce(report), true);
    assert!(
        agent
            .work
            .report(request)
            .await
            .unwrap_err()
            .message()
            .contains("../repro.amber")
    );
}

#[tokio::test]
async fn a_case_that_needs_less_joins_the_findings_that_it_explains() {
    let farm = Farm::new().await;
    let mut agent = farm.join(&device("a", "1")).await;
    let mut ids = Vec::new();
    for traits in [["p", "x"], ["q", "x"], ["r", "x"], ["q", "y"]] {
        ids.push(agent.find(wrong(), reduced(&traits, 2)).await);
    }
    farm.mark(&ids[2], State::Reported).await;
    assert_eq!(agent.find(wrong(), reduced(&["x"], 5)).await, ids[0]);
    let merged = farm.summary(&ids[1]).await;
    assert_eq!((&merged.id, merged.hits), (&ids[0], 3));
    assert_eq!(farm.summary(&ids[2]).await.id, ids[2]);
    assert_eq!(farm.list().await.len(), 3);
    // The case that needs least stands for the finding, though it is not the shortest.
    assert_eq!(agent.find(wrong(), reduced(&["s", "x"], 1)).await, ids[0]);
}

#[tokio::test]
async fn traits_that_many_bugs_share_draw_in_no_other_bug() {
    let farm = Farm::new().await;
    let mut agent = farm.join(&device("a", "1")).await;
    let causes: [&[&[&str]]; 6] = [
        &[&["loop"], &["branch", "loop"]],
        &[&["vector"], &["loop", "vector"]],
        &[&["UDiv", "vector"]],
        &[&["branch", "device address"], &["device address", "loop"]],
        &[&["fence", "loop"], &["barrier", "fence", "loop"]],
        &[&["barrier", "branch", "fence"]],
    ];
    for cases in causes {
        let id = agent.find(wrong(), reduced(cases[0], 3)).await;
        for traits in &cases[1..] {
            assert_eq!(agent.find(wrong(), reduced(traits, 3)).await, id);
        }
    }
    assert_eq!(farm.list().await.len(), causes.len());
}

//! Many campaigns, twins, upgrades and machines that go down.

use std::time::Duration;

use proto::reduce_report::Result as Outcome;
use proto::report_request::News;
use proto::task::Work;
use proto::trial::Found;
use proto::*;

use crate::support::*;

const ASSERTION: &str = "nir_opt_if.c: Assertion `phi' failed";

async fn join_as(farm: &Farm, name: &str, device: &Device) -> Agent {
    let mut agent = farm.join(device).await;
    let request = JoinRequest {
        name: name.into(),
        ..introduction(agent.id, device)
    };
    agent.work.join(request).await.unwrap();
    agent
}

pub async fn leave(mut agent: Agent) {
    agent.work.leave(AgentId { agent: agent.id }).await.unwrap();
}

#[tokio::test]
async fn campaigns_share_a_devices_time_by_priority_on_seeds_of_their_own() {
    let farm = Farm::new().await;
    let mut agent = farm.join(&device("a", "1")).await;
    let selective = Plan {
        devices: vec!["other vendor".into()],
        ..plan(None)
    };
    for plan in [
        plan(None),
        Plan {
            priority: 3,
            ..plan(None)
        },
        selective,
    ] {
        farm.start(plan).await;
    }
    let (mut spent, mut seeds) = ([0.0_f64; 3], std::collections::HashSet::new());
    for _ in 0..200 {
        let task = agent.lease(1, Reduce::Never).await.unwrap();
        let mut report = agent.passes(&task);
        assert!(seeds.insert(report.trials[0].seed));
        // The first campaign's leases overrun.
        report.worker_seconds = if report.campaign == 1 { 2.0 } else { 0.5 };
        spent[report.campaign as usize - 1] += report.worker_seconds;
        agent.report(task.lease, News::Search(report)).await;
    }
    assert!(
        (spent[1] / spent[0] - 3.0).abs() < 0.3 && spent[2] == 0.0,
        "{spent:?}"
    );
}

#[tokio::test]
async fn a_message_that_tells_the_cause_is_not_reduced_twice() {
    let farm = Farm::new().await;
    let mut agent = farm.join(&device("a", "1")).await;
    agent
        .report_found(vec![Found::Hit(crash(ASSERTION)); 5])
        .await;
    agent.reduce(Outcome::Reduced(reduced(&["x"], 3))).await;
    agent.hit(crash(ASSERTION)).await;
    let [finding] = &farm.list().await[..] else {
        panic!()
    };
    assert_eq!((finding.hits, agent.backlog().await.reductions), (6, 0));

    // Another driver has a bug of its own, and a release that passes the old case needs a new one.
    for device in [device("b", "1"), device("a", "2")] {
        let mut other = farm.join(&device).await;
        other.check_all(PASSES).await;
        other.hit(crash(ASSERTION)).await;
        assert_eq!(other.backlog().await.reductions, 1);
    }
}

#[tokio::test]
async fn after_an_upgrade_waiting_cases_are_reduced_on_the_new_driver_or_found_fixed() {
    let farm = Farm::new().await;
    let mut old = farm.join(&device("a", "1")).await;
    old.hit(wrong()).await;
    old.hit(crash(ASSERTION)).await;
    let mut new = farm.join(&device("a", "2")).await;
    let mut stranger = farm.join(&device("b", "2")).await;
    assert_eq!(new.backlog().await.reductions, 0);
    leave(old).await;
    assert_eq!(stranger.backlog().await.reductions, 0);
    new.reduce(Outcome::Reduced(reduced(&["x"], 3))).await;
    new.reduce(Outcome::Lost(Lost {})).await;
    assert_eq!(new.backlog().await.reductions, 0);
    let states: Vec<_> = farm.list().await.iter().map(Summary::state).collect();
    assert_eq!(states, [State::Open, State::Fixed]);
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
async fn hardware_is_blamed_while_one_device_fails_what_its_twins_pass() {
    let farm = Farm::new().await;
    let kind = device("a", "1");
    let mut broken = join_as(&farm, "broken", &kind).await;
    let mut twin = join_as(&farm, "sound", &kind).await;
    broken.hit(wrong()).await;
    twin.reduce(Outcome::Lost(Lost {})).await;
    assert_eq!(twin.backlog().await.reductions, 0);
    broken.reduce(Outcome::Reduced(reduced(&["x"], 3))).await;
    broken.check_all(fails(1)).await;
    let id = farm.list().await.remove(0).id;
    assert_eq!(farm.summary(&id).await.blame(), Blame::Driver);

    assert_eq!(twin.check_all(PASSES).await.len(), 1);
    let view = farm.view(&id).await;
    let summary = view.summary.unwrap();
    assert_eq!(
        (summary.blame(), summary.state()),
        (Blame::Hardware, State::Open)
    );
    assert!(view.reproducer.unwrap().evidence[0].contains("broken"));
    assert_eq!(
        (broken.known().await.len(), twin.known().await.len()),
        (1, 0)
    );

    join_as(&farm, "third", &kind)
        .await
        .check_all(fails(1))
        .await;
    assert_eq!(farm.summary(&id).await.blame(), Blame::Driver);
}

#[tokio::test]
async fn a_late_hit_counts_once_on_a_seed_that_another_agent_passed() {
    let farm = Farm::new().await;
    let mut agent = farm.join(&device("a", "1")).await;
    let id = farm.start(plan(None)).await.id;
    let task = agent.lease(3, Reduce::Never).await.unwrap();
    let mut report = agent.passes(&task);
    agent.report(task.lease, News::Search(report.clone())).await;
    let cases = farm.campaign(id).await.cases;
    report.trials[1].set_verdict(Verdict::Hit);
    report.trials[1].found = Some(Found::Hit(wrong()));
    for _ in 0..2 {
        agent.report(0, News::Search(report.clone())).await;
    }
    assert_eq!(
        (farm.list().await[0].hits, farm.campaign(id).await.cases),
        (1, cases)
    );
}

#[tokio::test]
async fn seeds_over_which_two_agents_fell_silent_are_kept_from_a_third() {
    let farm = Farm::open(tempfile::tempdir().unwrap(), Duration::from_millis(800)).await;
    farm.start(plan(None)).await;
    let mut firsts = Vec::new();
    for _ in 0..3 {
        let mut agent = farm.join(&device("a", "1")).await;
        let task = agent.lease(4, Reduce::Never).await.unwrap();
        firsts.push(agent.passes(&task).trials[0].seed);
        while firsts.len() < 3 && agent.backlog().await.agents > 0 {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
    assert_eq!(firsts, [0, 0, 4]);
}

#[tokio::test]
async fn a_case_that_takes_a_machine_down_is_sent_to_no_other() {
    let farm = Farm::new().await;
    let mut agent = farm.join(&device("a", "1")).await;
    let fatal = Fatal {
        hit: Some(crash("the machine went down")),
        whole: Some(reduced(&[], 90)),
    };
    agent.report_found(vec![Found::Fatal(fatal)]).await;
    assert_eq!(farm.list().await[0].state(), State::Open);
    for kind in [device("a", "1"), device("b", "1")] {
        let backlog = join_as(&farm, "other", &kind).await.backlog().await;
        assert_eq!((backlog.checks, backlog.reductions), (0, 0));
    }
}

#[tokio::test]
async fn what_an_agent_says_is_cut_to_size_and_names_no_file_elsewhere() {
    let farm = Farm::new().await;
    let mut agent = farm.join(&device(&"é".repeat(100_000), "1")).await;
    agent
        .hit(Hit {
            reproduces: f64::NAN,
            ..crash(&"é".repeat(100_000))
        })
        .await;
    let summary = farm.list().await.remove(0);
    assert!(
        summary.found_on.len() < 1000 && summary.title.len() < 2100 && summary.reproduces == 0.0
    );
    let (lease, task) = agent.lease_reduction().await;
    for name in ["../x", "/x", "NUL.txt", "Report.md", "-rf"] {
        let mut case = reduced(&["x"], 3);
        case.reproducer.as_mut().unwrap().files[0].name = name.into();
        let report = ReduceReport {
            case: task.case,
            result: Some(Outcome::Reduced(case)),
        };
        let request = agent.request(lease, News::Reduce(report), true);
        agent.work.report(request).await.unwrap_err();
    }
    assert_eq!(farm.list().await, [summary]);
}

async fn backup_page(farm: &Farm, after: &str) -> BackupPage {
    let request = BackupRequest {
        id: 1,
        after: after.into(),
    };
    farm.control()
        .read_backup(request)
        .await
        .unwrap()
        .into_inner()
}

#[tokio::test]
async fn a_backup_shows_one_moment_and_a_restore_voids_the_work_under_way() {
    let farm = Farm::new().await;
    let mut agent = farm.join(&device("a", "1")).await;
    let large = Hit {
        case: vec![7; 1 << 20],
        ..wrong()
    };
    agent.report_found(vec![Found::Hit(large); 4]).await;
    let before = farm.list().await;
    let mut page = backup_page(&farm, "").await;
    for _ in 0..4 {
        agent.reduce(Outcome::Reduced(reduced(&["x"], 3))).await;
    }
    let mut pages = 1;
    while let more = backup_page(&farm, &page.records.last().unwrap().key)
        .await
        .records
        && !more.is_empty()
    {
        page.records.extend(more);
        pages += 1;
    }
    assert!(pages > 1);
    agent.check_all(fails(1)).await;
    let after = farm.list().await;
    farm.start(plan(None)).await;
    let task = agent.lease(3, Reduce::Never).await.unwrap();
    assert!(matches!(task.work, Some(Work::Search(_))));

    let restore = async |page: &BackupPage, replace| {
        let request = RestoreRequest {
            id: 2,
            page: Some(page.clone()),
            first: true,
            last: true,
            replace,
        };
        farm.control().restore(request).await.map(drop)
    };
    let mut unsound = page.clone();
    unsound
        .records
        .retain(|record| !record.key.starts_with("kind/"));
    restore(&page, false).await.unwrap_err();
    restore(&unsound, true).await.unwrap_err();
    assert_eq!(farm.list().await, after);
    restore(&page, true).await.unwrap();
    agent
        .work
        .join(introduction(agent.id, &agent.device))
        .await
        .unwrap();
    agent
        .report(task.lease, News::Search(agent.passes(&task)))
        .await;
    let farm = farm.restart().await;
    assert_eq!(farm.list().await, before);
    let mut agent = farm.join(&device("a", "1")).await;
    assert_eq!(
        agent.lease_reduction().await.1.hit.unwrap().case,
        vec![7; 1 << 20]
    );
}

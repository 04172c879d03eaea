use proto::reduce_report::Result as Outcome;
use proto::trial::Found;
use proto::*;

use crate::support::{Farm, PASSES, device, fails, reduced, wrong};

pub async fn found_on(device: &Device) -> (Farm, String) {
    let farm = Farm::new().await;
    let id = farm
        .join(device)
        .await
        .find(wrong(), reduced(&["x"], 3))
        .await;
    (farm, id)
}

pub async fn meets(farm: &Farm, id: &str, device: Device, check: Option<Check>) -> State {
    assert_eq!(
        farm.join(&device).await.check_all(check).await.len(),
        1,
        "{device}"
    );
    farm.summary(id).await.state()
}

#[tokio::test]
async fn new_driver_versions_fix_a_finding_and_bring_it_back() {
    let (farm, id) = found_on(&device("a", "Mesa 22.3.6 (LLVM 15.0.6)")).await;
    let farm = farm.restart().await;
    for (driver, version, check, state) in [
        ("b", "99.0", PASSES, State::Open),
        ("a", "Mesa 9.1.0", PASSES, State::Open),
        ("a", "Mesa 26.0.0", PASSES, State::Fixed),
        ("a", "Mesa 23.0.0", fails(1), State::Fixed),
        ("c", "100.0", fails(2), State::Fixed),
        ("a", "Mesa 26.10.0", fails(1), State::Regressed),
    ] {
        assert_eq!(
            meets(&farm, &id, device(driver, version), check).await,
            state,
            "{version}"
        );
    }
    let history = farm.view(&id).await.histories.remove(0).to_string();
    assert_eq!(
        history,
        "a via vulkan: last good Mesa 26.0.0, first bad Mesa 26.10.0"
    );
}

#[tokio::test]
async fn two_builds_of_one_version_are_told_apart() {
    let build = |build: &str| Device {
        driver_build: build.into(),
        ..device("a", "1.0")
    };
    let (farm, id) = found_on(&build("f0")).await;
    assert_eq!(meets(&farm, &id, build("e1"), PASSES).await, State::Fixed);
    assert_eq!(
        meets(&farm, &id, build("d2"), fails(1)).await,
        State::Regressed
    );
}

#[tokio::test]
async fn passing_with_another_back_end_model_or_setting_fixes_nothing() {
    let (farm, id) = found_on(&device("a", "1.0")).await;
    let newer = || device("a", "2.0");
    for device in [
        Device {
            backend: Backend::Wgpu.into(),
            ..newer()
        },
        Device {
            name: "another model".into(),
            ..newer()
        },
        Device {
            settings: "A_DEBUG=noopt".into(),
            ..newer()
        },
    ] {
        assert_eq!(meets(&farm, &id, device, PASSES).await, State::Open);
    }
}

#[tokio::test]
async fn a_finding_is_fixed_only_when_no_back_end_of_the_new_version_fails() {
    let wgpu = |version| Device {
        backend: Backend::Wgpu.into(),
        ..device("a", version)
    };
    let (farm, id) = found_on(&device("a", "1.0")).await;
    assert_eq!(meets(&farm, &id, wgpu("1.0"), fails(1)).await, State::Open);
    assert_eq!(
        meets(&farm, &id, device("a", "2.0"), fails(1)).await,
        State::Open
    );
    assert_eq!(meets(&farm, &id, wgpu("2.0"), PASSES).await, State::Open);
    assert_eq!(
        meets(&farm, &id, device("a", "3.0"), PASSES).await,
        State::Fixed
    );
}

#[tokio::test]
async fn a_flaky_finding_takes_more_clean_runs_and_only_a_recheck_clears_its_own_kind() {
    let farm = Farm::new().await;
    let mut agent = farm.join(&device("a", "1.0")).await;
    let mut case = reduced(&["x"], 3);
    case.essence.as_mut().unwrap().reproduces = 0.1;
    agent.hit(wrong()).await;
    agent.reduce(Outcome::Reduced(case)).await;
    let task = agent.check_all(PASSES).await.remove(0);
    assert!(0.9_f64.powi(task.cases[0].runs as i32) < 0.001);
    assert_eq!(farm.summary(&task.finding).await.state(), State::Open);

    for (check, state) in [(PASSES, State::Fixed), (fails(1), State::Regressed)] {
        farm.control()
            .recheck(RecheckRequest::default())
            .await
            .unwrap();
        agent.check_all(check).await;
        assert_eq!(farm.summary(&task.finding).await.state(), state);
    }
}

#[tokio::test]
async fn a_finding_marked_fixed_comes_back_only_on_a_later_release() {
    let (farm, id) = found_on(&device("a", "1.0")).await;
    let mut agent = farm.join(&device("a", "1.0")).await;
    farm.mark(&id, State::Fixed).await;
    agent.report_found(vec![Found::Known(id.clone())]).await;
    assert_eq!(agent.backlog().await.checks, 0);
    assert_eq!(agent.find(wrong(), reduced(&["x"], 2)).await, id);
    assert_eq!(farm.summary(&id).await.state(), State::Fixed);
    for (version, state) in [("0.9", State::Fixed), ("1.1", State::Regressed)] {
        assert_eq!(
            meets(&farm, &id, device("a", version), fails(1)).await,
            state
        );
    }
}

#[tokio::test]
async fn a_finding_is_known_only_where_it_can_fail() {
    let (farm, id) = found_on(&device("a", "1.0")).await;
    assert_eq!(
        farm.join(&device("a", "1.0")).await.known().await,
        [id.as_str()]
    );
    assert!(
        farm.join(&device("b", "1.0"))
            .await
            .known()
            .await
            .is_empty()
    );
    meets(&farm, &id, device("a", "2.0"), PASSES).await;
    assert!(
        farm.join(&device("a", "2.0"))
            .await
            .known()
            .await
            .is_empty()
    );
}

#[tokio::test]
async fn a_mark_on_a_provisional_finding_follows_its_hits_but_not_later_ones() {
    let farm = Farm::new().await;
    let mut agent = farm.join(&device("a", "1.0")).await;
    agent.hit(wrong()).await;
    let id = farm.list().await.remove(0).id;
    let mark = |link: &str| MarkRequest {
        id: id.clone(),
        state: State::Reported.into(),
        note: Some("sent".into()),
        link: Some(link.into()),
    };
    assert!(farm.control().mark(mark("javascript:x")).await.is_err());
    farm.control()
        .mark(mark("https://tracker.example/1"))
        .await
        .unwrap();
    agent.hit(wrong()).await;
    assert_eq!(farm.list().await.len(), 2);
    for traits in ["x", "y"] {
        agent.reduce(Outcome::Reduced(reduced(&[traits], 3))).await;
    }
    let Finding {
        link, notes, state, ..
    } = farm.view(&id).await.finding.unwrap();
    assert_eq!(
        (link.as_str(), notes.len(), state),
        ("https://tracker.example/1", 1, State::Reported.into())
    );
    assert_eq!(farm.list().await[0].state(), State::Open);
}

#[tokio::test]
async fn a_case_that_needs_more_than_a_mended_one_is_no_regression() {
    let (farm, id) = found_on(&device("a", "1.0")).await;
    let mut newer = farm.join(&device("a", "2.0")).await;
    newer.check_all(PASSES).await;
    assert_ne!(newer.find(wrong(), reduced(&["x", "y"], 3)).await, id);
    assert_eq!(farm.summary(&id).await.state(), State::Fixed);
    assert_eq!(newer.find(wrong(), reduced(&["x"], 4)).await, id);
    assert_eq!(farm.summary(&id).await.state(), State::Regressed);
}

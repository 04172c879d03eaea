//! What may and may not count as fixed or regressed.

use proto::reduce_report::Result as Outcome;
use proto::*;

use crate::fleet::leave;
use crate::life_cycle::{found_on, meets};
use crate::support::{Farm, PASSES, device, fails, fails_variant, reduced, via_wgpu, wrong};

fn a(version: &str) -> Device {
    device("a", version)
}

async fn opinions(farm: &Farm, id: &str) -> Vec<Opinion> {
    let rows = farm.view(id).await.rows;
    rows.iter()
        .map(|row| row.standing.unwrap().opinion())
        .collect()
}

async fn recheck(farm: &Farm, id: &str, device: Device, check: Option<Check>) -> State {
    let mut agent = farm.join(&device).await;
    let request = RecheckRequest {
        ids: vec![id.into()],
        agent: Some(agent.id),
    };
    farm.control().recheck(request).await.unwrap();
    agent.check_all(check).await;
    farm.summary(id).await.state()
}

#[tokio::test]
async fn a_release_that_fails_after_one_that_passed_regresses_all_but_an_ignored_finding() {
    for (mark, state) in [
        (State::Reported, State::Regressed),
        (State::Open, State::Regressed),
        (State::Ignored, State::Ignored),
    ] {
        let (farm, id) = found_on(&a("1.0")).await;
        meets(&farm, &id, a("2.0"), PASSES).await;
        farm.mark(&id, mark).await;
        assert_eq!(recheck(&farm, &id, a("3.0"), fails(1)).await, state);
    }
}

#[tokio::test]
async fn another_driver_regresses_a_finding_until_it_passes_again() {
    let (farm, id) = found_on(&a("1.0")).await;
    for (driver, version, check, state) in [
        ("b", "26.0", PASSES, State::Open),
        ("b", "27.0", fails(1), State::Regressed),
        ("b", "28.0", PASSES, State::Open),
        ("b", "29.0", fails(1), State::Regressed),
        ("a", "2.0", PASSES, State::Regressed),
    ] {
        assert_eq!(
            meets(&farm, &id, device(driver, version), check).await,
            state,
            "{version}"
        );
    }
    assert!(farm.summary(&id).await.regressed_on.contains("b 29.0"));
    for (version, count) in [("29.0", 1), ("28.0", 0)] {
        let query = Query {
            failing_on: vec![device("b", version)],
            ..Default::default()
        };
        assert_eq!(farm.query(query).await.len(), count);
    }
    assert_eq!(
        meets(&farm, &id, device("b", "30.0"), PASSES).await,
        State::Fixed
    );
}

#[tokio::test]
async fn a_back_end_that_never_passed_is_no_regression() {
    let (farm, id) = found_on(&a("1.0")).await;
    meets(&farm, &id, via_wgpu(a("1.0"), "31"), fails(1)).await;
    assert_eq!(meets(&farm, &id, a("2.0"), PASSES).await, State::Fixed);
    assert_eq!(
        meets(&farm, &id, via_wgpu(a("2.0"), "31"), fails(1)).await,
        State::Open
    );
}

#[tokio::test]
async fn a_merged_finding_is_fixed_once_all_of_it_has_passed() {
    let (farm, fixed) = found_on(&a("1.0")).await;
    meets(&farm, &fixed, a("2.0"), PASSES).await;
    let open = farm
        .join(&a("1.0"))
        .await
        .find(wrong(), reduced(&["y"], 4))
        .await;
    let request = MergeRequest {
        into: fixed.clone(),
        others: vec![open],
    };
    farm.control().merge(request).await.unwrap();
    assert_eq!(
        meets(&farm, &fixed, device("b", "1.0"), PASSES).await,
        State::Open
    );
    assert_eq!(farm.view(&fixed).await.histories, []);
    assert_eq!(recheck(&farm, &fixed, a("2.0"), PASSES).await, State::Fixed);
    farm.mark(&fixed, State::Open).await;
    assert_eq!(recheck(&farm, &fixed, a("2.0"), PASSES).await, State::Fixed);
}

#[tokio::test]
async fn a_failure_of_another_kind_neither_regresses_nor_fixes() {
    let hangs = fails(0).map(|check| Check {
        failure: Some(FailureKind::Hang.into()),
        ..check
    });
    let (farm, id) = found_on(&a("1.0")).await;
    assert_eq!(meets(&farm, &id, a("2.0"), hangs).await, State::Open);
    assert_eq!(recheck(&farm, &id, a("2.0"), PASSES).await, State::Fixed);
    assert_eq!(recheck(&farm, &id, a("2.0"), hangs).await, State::Fixed);
    assert_eq!(
        opinions(&farm, &id).await,
        [Opinion::Fails, Opinion::Inconclusive]
    );
    assert_eq!(
        recheck(&farm, &id, a("2.0"), fails(1)).await,
        State::Regressed
    );
    assert_eq!(recheck(&farm, &id, a("2.0"), PASSES).await, State::Fixed);
    let history = farm.view(&id).await.histories.remove(0).to_string();
    assert_eq!(history, "a via vulkan: first bad 1.0, fixed in 2.0");
}

#[tokio::test]
async fn a_pass_counts_only_with_the_variants_that_its_line_showed() {
    let (farm, id) = found_on(&a("1.0")).await;
    let mut wgpu = farm.join(&via_wgpu(a("1.0"), "31")).await;
    wgpu.check_all(fails(1)).await;
    assert_eq!(wgpu.find(wrong(), reduced(&["x", "y"], 2)).await, id);
    // Each back end has a variant of its own now, and wgpu's is the first.
    for (device, skipped, state) in [
        (via_wgpu(a("2.0"), "31"), 1, State::Open),
        (a("2.0"), 1, State::Open),
        (a("3.0"), 0, State::Fixed),
    ] {
        farm.join(&device)
            .await
            .check_all_but(&[skipped], PASSES)
            .await;
        assert_eq!(farm.summary(&id).await.state(), state, "{device}");
    }
    assert_eq!(opinions(&farm, &id).await[2], Opinion::CannotRun);
}

#[tokio::test]
async fn a_waiting_case_is_fixed_only_by_a_release_that_ran_it_and_keeps_its_history() {
    let farm = Farm::new().await;
    let mut old = farm.join(&a("1.0")).await;
    old.hit(Hit {
        reproduces: 0.1,
        ..wrong()
    })
    .await;
    leave(old).await;
    let id = farm.list().await.remove(0).id;
    for (version, outcome, state) in [
        ("2.0", Outcome::Unable(Unable {}), State::Reducing),
        ("3.0", Outcome::Lost(Lost {}), State::Fixed),
        (
            "4.0",
            Outcome::Reduced(reduced(&["x"], 3)),
            State::Regressed,
        ),
    ] {
        let mut agent = farm.join(&a(version)).await;
        let (lease, task) = agent.lease_reduction().await;
        assert!(0.9_f64.powi(task.runs as i32) < 0.001);
        let report = ReduceReport {
            case: task.case,
            result: Some(outcome),
        };
        agent
            .report(lease, report_request::News::Reduce(report))
            .await;
        assert_eq!(agent.backlog().await.reductions, 0);
        assert_eq!(farm.summary(&id).await.state(), state);
    }
    use Opinion::{CannotRun, Fails, Passes};
    assert_eq!(
        opinions(&farm, &id).await,
        [Fails, CannotRun, Passes, Fails]
    );
}

#[tokio::test]
async fn a_split_keeps_the_state_and_all_that_is_known_of_each_side() {
    for state in [State::Fixed, State::Ignored] {
        let (farm, id) = found_on(&a("1.0")).await;
        farm.join(&a("1.0"))
            .await
            .find(wrong(), reduced(&["x", "y"], 4))
            .await;
        meets(&farm, &id, a("2.0"), PASSES).await;
        meets(&farm, &id, device("b", "1.0"), fails_variant(1)).await;
        farm.mark(&id, state).await;
        let request = SplitRequest {
            id: id.clone(),
            variants: vec![1],
        };
        let new = farm.control().split(request).await.unwrap().into_inner();
        assert_eq!([new.state(), farm.summary(&id).await.state()], [state; 2]);
        use Opinion::{Fails, Passes};
        assert_eq!(opinions(&farm, &id).await, [Fails, Passes]);
        assert_eq!(opinions(&farm, &new.id).await, [Fails, Passes, Fails]);
    }
}

#[tokio::test]
async fn an_upgrade_of_wgpu_is_a_release_that_fixes_nagas_findings_on_all_drivers() {
    let farm = Farm::new().await;
    let mut case = reduced(&["x"], 3);
    case.essence.as_mut().unwrap().set_layer(Blame::Naga);
    let id = farm
        .join(&via_wgpu(a("2.0"), "31.0.9"))
        .await
        .find(wrong(), case)
        .await;
    for (device, check, state) in [
        (
            via_wgpu(device("b", "9.0"), "31.0.9"),
            fails(1),
            State::Open,
        ),
        (a("3.0"), PASSES, State::Open),
        (via_wgpu(a("1.0"), "31.0.10"), PASSES, State::Fixed),
        (via_wgpu(a("1.0"), "32.0.0"), fails(1), State::Regressed),
    ] {
        assert_eq!(meets(&farm, &id, device, check).await, state);
    }
}

use std::time::Duration;

use proto::report_request::News;
use proto::task::Work;
use proto::*;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use crate::support::{Farm, can_run, device, introduction, plan};

fn seeds(task: &Task) -> SeedRange {
    match &task.work {
        Some(Work::Search(search)) => search.seeds.unwrap(),
        other => panic!("{other:?}"),
    }
}

fn with_invocations(mut device: Device, most: u32) -> Device {
    device.abilities.as_mut().unwrap().max_invocations = most;
    device
}

#[tokio::test]
async fn every_seed_counts_once_per_kind_through_partial_repeated_and_lost_reports() {
    for round in 0..4 {
        let mut random = ChaCha8Rng::seed_from_u64(round);
        let mut below = |bound: u32| random.next_u32() % bound;
        let devices = [
            device("big", "1"),
            with_invocations(device("small", "1"), 32),
        ];
        let mut farm = Farm::new().await;
        let mut agents = Vec::new();
        for index in [0, 0, 1] {
            agents.push(farm.join(&devices[index]).await);
        }
        let id = farm
            .start(Plan {
                first_seed: Some(1000),
                ..plan(Some(100))
            })
            .await
            .id;
        loop {
            let campaign = farm.campaign(id).await;
            if campaign.state().is_over() {
                break;
            }
            let index = below(3) as usize;
            let progress = &campaign.progress[index / 2];
            if campaign.admitted == 100
                && progress.done
                    == [SeedRange {
                        start: 1000,
                        end: campaign.frontier,
                    }]
            {
                continue;
            }
            let agent = &mut agents[index];
            let task = agent.lease(1 + below(20), Reduce::Never).await.unwrap();
            let mut report = agent.passes(&task);
            match below(12) {
                0 => {
                    farm = farm.restart().await;
                    for agent in &mut agents {
                        *agent = farm.join(&agent.device).await;
                    }
                }
                1 | 2 => report.trials.retain(|_| below(2) == 0),
                3 | 4 => agent.report(task.lease, News::Search(report.clone())).await,
                5 => report.trials.clear(),
                _ => {}
            }
            agents[index].report(task.lease, News::Search(report)).await;
        }
        let campaign = farm.campaign(id).await;
        assert_eq!(
            (campaign.state(), campaign.cases),
            (CampaignState::Finished, 100)
        );
        for (device, progress) in devices.iter().zip(&campaign.progress) {
            let runnable = (1000..campaign.frontier)
                .filter(|&seed| can_run(device, seed))
                .count() as u64;
            assert_eq!(
                (progress.cases, progress.dispatches),
                (runnable, 32 * runnable)
            );
            assert_eq!(progress.cases + progress.skipped, campaign.frontier - 1000);
        }
        assert!(campaign.progress[1].cases < 100);
    }
}

#[tokio::test]
async fn seeds_that_did_not_run_after_all_are_made_up_for() {
    let farm = Farm::new().await;
    let mut agent = farm.join(&device("a", "1")).await;
    let id = farm.start(plan(Some(10))).await.id;
    let task = agent.lease(10_000, Reduce::Never).await.unwrap();
    let mut report = agent.passes(&task);
    report
        .trials
        .last_mut()
        .unwrap()
        .set_verdict(Verdict::Error);
    agent.report(task.lease, News::Search(report)).await;
    assert_eq!(farm.campaign(id).await.cases, 9);

    let task = agent.lease(10_000, Reduce::Never).await.unwrap();
    agent
        .report(task.lease, News::Search(agent.passes(&task)))
        .await;
    let campaign = farm.campaign(id).await;
    assert_eq!(
        (campaign.state(), campaign.cases),
        (CampaignState::Finished, 10)
    );
}

#[tokio::test]
async fn kinds_are_compared_by_digest() {
    let farm = Farm::new().await;
    let mut agents = [
        farm.join(&device("a", "1")).await,
        farm.join(&device("b", "1")).await,
    ];
    let id = farm.start(plan(Some(5))).await.id;
    for (index, agent) in (0..).zip(&mut agents) {
        let task = agent.lease(10_000, Reduce::Never).await.unwrap();
        let mut report = agent.passes(&task);
        report.trials.last_mut().unwrap().observed += index;
        agent.report(task.lease, News::Search(report)).await;
    }
    let Campaign {
        cases,
        compared,
        disagreements,
        reference_conflicts,
        ..
    } = farm.campaign(id).await;
    assert_eq!(
        (cases, compared, disagreements, reference_conflicts),
        (5, 5, 1, 0)
    );
}

#[tokio::test]
async fn a_store_carries_on_where_it_stopped() {
    let farm = Farm::new().await;
    let mut agent = farm.join(&device("a", "1")).await;
    farm.start(Plan {
        first_seed: Some(70),
        agent: Some(agent.id),
        ..plan(None)
    })
    .await;
    let task = agent.lease(5, Reduce::Never).await.unwrap();
    agent
        .report(task.lease, News::Search(agent.passes(&task)))
        .await;
    let farm = farm.restart().await;
    assert_eq!(
        farm.start(plan(None)).await.plan.unwrap().first_seed,
        Some(75)
    );
}

#[tokio::test]
async fn a_silent_agents_seeds_go_to_another() {
    let farm = Farm::open(tempfile::tempdir().unwrap(), Duration::from_millis(800)).await;
    farm.start(plan(Some(3))).await;
    let first = farm
        .join(&device("a", "1"))
        .await
        .lease(10_000, Reduce::Never)
        .await
        .unwrap();
    let second = loop {
        tokio::time::sleep(Duration::from_millis(900)).await;
        let mut agent = farm.join(&device("a", "1")).await;
        let request = LeaseRequest {
            agent: agent.id,
            wants: vec![Want {
                device: 0,
                seeds: 10_000,
            }],
            reduce: 0,
        };
        if let Some(task) = agent
            .work
            .lease(request)
            .await
            .ok()
            .and_then(|reply| reply.into_inner().task)
        {
            break task;
        }
    };
    assert_eq!(seeds(&second), seeds(&first));
}

#[tokio::test]
async fn a_lease_that_never_arrived_is_handed_out_again() {
    let farm = Farm::new().await;
    let mut agent = farm.join(&device("a", "1")).await;
    farm.start(plan(None)).await;
    let lost = agent.lease(4, Reduce::Never).await.unwrap();
    for _ in 0..2 {
        agent
            .work
            .heartbeat(HeartbeatRequest {
                agent: agent.id,
                leases: Vec::new(),
            })
            .await
            .unwrap();
    }
    assert_eq!(
        seeds(&agent.lease(4, Reduce::Never).await.unwrap()),
        seeds(&lost)
    );
}

#[tokio::test]
async fn a_timed_campaign_ends_when_its_last_lease_is_back() {
    let farm = Farm::new().await;
    let mut agent = farm.join(&device("a", "1")).await;
    let id = farm
        .start(Plan {
            seconds: Some(0.05),
            ..plan(None)
        })
        .await
        .id;
    let task = agent.lease(4, Reduce::Never).await.unwrap();
    tokio::time::sleep(Duration::from_millis(60)).await;
    assert_eq!(farm.campaign(id).await.state(), CampaignState::Running);
    agent
        .report(task.lease, News::Search(agent.passes(&task)))
        .await;
    assert_eq!(farm.campaign(id).await.state(), CampaignState::Finished);
}

#[tokio::test]
async fn pausing_cancels_leases_and_a_campaign_ends_with_the_agent_it_names() {
    let farm = Farm::new().await;
    let mut agent = farm.join(&device("a", "1")).await;
    let id = farm
        .start(Plan {
            agent: Some(agent.id),
            ..plan(None)
        })
        .await
        .id;
    let leases = vec![agent.lease(4, Reduce::Never).await.unwrap().lease];
    farm.control()
        .steer_campaign(SteerRequest {
            id,
            state: CampaignState::Paused.into(),
        })
        .await
        .unwrap();
    let reply = agent
        .work
        .heartbeat(HeartbeatRequest {
            agent: agent.id,
            leases: leases.clone(),
        })
        .await;
    assert_eq!(reply.unwrap().into_inner().cancelled, leases);
    agent.work.leave(AgentId { agent: agent.id }).await.unwrap();
    assert_eq!(farm.campaign(id).await.state(), CampaignState::Stopped);
}

#[tokio::test]
async fn a_campaign_that_its_agent_cannot_run_is_refused() {
    let farm = Farm::new().await;
    let agent = farm.join(&with_invocations(device("a", "1"), 0)).await;
    let refusal = farm
        .control()
        .start_campaign(Plan {
            agent: Some(agent.id),
            ..plan(Some(5))
        })
        .await;
    assert!(
        refusal
            .unwrap_err()
            .message()
            .contains("none of the devices")
    );
}

#[tokio::test]
async fn an_agent_with_another_generator_is_told_what_to_upgrade() {
    let farm = Farm::new().await;
    let request = JoinRequest {
        generator_version: generator::VERSION + 1,
        ..introduction(1, &device("a", "1"))
    };
    let refusal = farm.access.work().join(request).await.unwrap_err();
    assert!(
        refusal.message().contains("upgrade the coordinator"),
        "{refusal}"
    );
}

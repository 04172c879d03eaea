//! The coordinator's process, killed while a scripted agent reports a hit for every seed.

use std::time::Duration;

use proto::report_request::News;
use proto::task::Work;
use proto::trial::Found;
use proto::*;

use crate::farm::{Background, Farm};
use crate::support::text;

/// Reports hits until the coordinator is gone, and returns how many it acknowledged.
async fn report_hits(access: Access, agent: u64) -> u64 {
    let abilities = Abilities {
        max_invocations: 1024,
        max_workgroup_size: vec![1024; 3],
        max_workgroup_bytes: 1 << 16,
        ..Default::default()
    };
    let device = Some(Device {
        abilities: Some(abilities),
        ..Default::default()
    });
    let join = JoinRequest {
        protocol_version: PROTOCOL_VERSION,
        generator_version: generator::VERSION,
        agent,
        devices: vec![Offer {
            device,
            duty: Duty::Search.into(),
            ..Default::default()
        }],
        dedicated: false,
        ..Default::default()
    };
    let (mut work, mut acknowledged) = (access.work(), 0);
    let _ = work.join(join).await;
    let wants = vec![Want {
        device: 0,
        seeds: 1,
    }];
    while let Ok(reply) = work
        .lease(LeaseRequest {
            agent,
            wants: wants.clone(),
            reduce: 0,
        })
        .await
    {
        let Some(Task {
            lease,
            work: Some(Work::Search(task)),
            ..
        }) = reply.into_inner().task
        else {
            panic!("the campaign is endless")
        };
        let seed = task.seeds.unwrap().start;
        let hit = Hit {
            case: vec![1; 20_000],
            signature: format!("{}", seed / 8),
            ..Default::default()
        };
        let trial = Trial {
            seed,
            verdict: Verdict::Hit.into(),
            found: Some(Found::Hit(hit)),
            ..Default::default()
        };
        let news = Some(News::Search(SearchReport {
            campaign: 1,
            trials: vec![trial],
            worker_seconds: 0.0,
        }));
        let report = ReportRequest {
            agent,
            lease,
            device: 0,
            last: true,
            news,
            earlier: None,
        };
        acknowledged += u64::from(work.report(report).await.is_ok());
    }
    acknowledged
}

#[tokio::test]
async fn no_acknowledged_hit_is_lost_and_none_is_parted_from_its_seed() {
    let farm = Farm::new();
    text(&mut farm.on_store("campaign start"));
    let token = std::fs::read_to_string(farm.path("the store/coordinator.token")).unwrap();
    let mut acknowledged = 0;
    for round in 0..16 {
        let mut coordinator =
            Background::start(&mut farm.on_store("coordinator --listen 127.0.0.1:0"));
        let access =
            Access::new(coordinator.json()["url"].as_str().unwrap(), token.trim()).unwrap();
        let mut control = access.control();
        let findings = control
            .list_findings(Query::default())
            .await
            .unwrap()
            .into_inner()
            .findings;
        let campaign = control
            .get_campaign(CampaignId { id: 1 })
            .await
            .unwrap()
            .into_inner()
            .campaign;
        let counted: u64 = campaign
            .unwrap()
            .progress
            .iter()
            .map(|progress| progress.hits)
            .sum();
        assert_eq!(
            findings.iter().map(|finding| finding.hits).sum::<u64>(),
            counted,
            "round {round}"
        );
        assert!(
            counted >= acknowledged,
            "round {round}: {counted} of {acknowledged}"
        );

        let agents = [1, 2].map(|agent| tokio::spawn(report_hits(access.clone(), agent)));
        tokio::time::sleep(Duration::from_millis(round * 37 % 80)).await;
        drop(coordinator);
        acknowledged = counted;
        for agent in agents {
            acknowledged += agent.await.unwrap();
        }
    }
    assert!(acknowledged > 0);
}

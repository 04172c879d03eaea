//! A coordinator in a temporary folder, and agents that say what a test tells them to.

use std::time::Duration;

use proto::reduce_report::Result as Outcome;
use proto::report_request::News;
use proto::task::Work;
use proto::trial::Found;
use proto::*;
use shaderfarm_coordinator::{Error, Options, Server, Store};
use tempfile::TempDir;

pub struct Farm {
    pub folder: TempDir,
    pub server: Server,
    pub access: Access,
}

impl Farm {
    pub async fn new() -> Self {
        Self::open(tempfile::tempdir().unwrap(), Duration::from_secs(600)).await
    }

    pub async fn open(folder: TempDir, patience: Duration) -> Self {
        let store = loop {
            match Store::open(folder.path()) {
                Err(Error::Busy(_)) => tokio::time::sleep(Duration::from_millis(10)).await,
                store => break store.unwrap(),
            }
        };
        let server = Server::start(
            store,
            Options {
                patience,
                ..Options::default()
            },
        )
        .unwrap();
        let access = Access::new(&server.address().url, &server.address().token).unwrap();
        Self {
            folder,
            server,
            access,
        }
    }

    pub async fn restart(self) -> Self {
        self.server.stop().await.unwrap();
        Self::open(self.folder, Duration::from_secs(600)).await
    }

    pub fn control(&self) -> ControlClient {
        self.access.control()
    }

    pub async fn join(&self, device: &Device) -> Agent {
        let id = getrandom::u64().unwrap();
        self.access
            .work()
            .join(introduction(id, device))
            .await
            .unwrap();
        Agent {
            id,
            device: device.clone(),
            work: self.access.work(),
            control: self.control(),
        }
    }

    pub async fn start(&self, plan: Plan) -> Campaign {
        self.control()
            .start_campaign(plan)
            .await
            .unwrap()
            .into_inner()
            .campaign
            .unwrap()
    }

    pub async fn campaign(&self, id: u64) -> Campaign {
        self.control()
            .get_campaign(CampaignId { id })
            .await
            .unwrap()
            .into_inner()
            .campaign
            .unwrap()
    }

    pub async fn query(&self, query: Query) -> Vec<Summary> {
        self.control()
            .list_findings(query)
            .await
            .unwrap()
            .into_inner()
            .findings
    }

    pub async fn list(&self) -> Vec<Summary> {
        self.query(Query::default()).await
    }

    pub async fn view(&self, id: &str) -> FindingView {
        self.control()
            .get_finding(FindingId { id: id.into() })
            .await
            .unwrap()
            .into_inner()
    }

    pub async fn summary(&self, id: &str) -> Summary {
        self.view(id).await.summary.unwrap()
    }

    pub async fn mark(&self, id: &str, state: State) {
        let request = MarkRequest {
            id: id.into(),
            state: state.into(),
            ..Default::default()
        };
        self.control().mark(request).await.unwrap();
    }
}

pub fn introduction(agent: u64, device: &Device) -> JoinRequest {
    JoinRequest {
        protocol_version: PROTOCOL_VERSION,
        generator_version: generator::VERSION,
        agent,
        devices: vec![Offer {
            device: Some(device.clone()),
            duty: Duty::Search.into(),
            ..Default::default()
        }],
        dedicated: false,
        ..Default::default()
    }
}

pub fn plan(cases: Option<u64>) -> Plan {
    let settings = serde_json::to_string(&generator::Settings::default()).unwrap();
    Plan {
        settings,
        cases,
        ..Default::default()
    }
}

pub fn device(driver: &str, version: &str) -> Device {
    Device {
        name: format!("{driver} device"),
        vendor: format!("{driver} vendor"),
        driver: driver.into(),
        driver_version: version.into(),
        abilities: Some(Abilities {
            features: vec!["spirv".into()],
            max_invocations: 1024,
            max_workgroup_size: vec![1024; 3],
            max_workgroup_bytes: 32768,
            subgroup_sizes: Vec::new(),
        }),
        ..Default::default()
    }
}

/// The same driver through wgpu.
pub fn via_wgpu(device: Device, version: &str) -> Device {
    Device {
        backend: Backend::Wgpu.into(),
        backend_version: version.into(),
        ..device
    }
}

pub fn can_run(device: &Device, seed: u64) -> bool {
    let abilities = device.abilities.clone().unwrap();
    generator::campaign_needs(&Default::default(), seed).met_by(&ir::Abilities {
        features: abilities.features.into_iter().collect(),
        max_invocations: abilities.max_invocations,
        max_workgroup_size: abilities.max_workgroup_size.try_into().unwrap(),
        max_workgroup_bytes: abilities.max_workgroup_bytes,
        subgroup_sizes: abilities.subgroup_sizes,
    })
}

pub fn wrong() -> Hit {
    Hit {
        case: b"large".to_vec(),
        reproduces: 1.0,
        ..Default::default()
    }
}

pub fn crash(signature: &str) -> Hit {
    Hit {
        kind: FailureKind::Crash.into(),
        message: signature.into(),
        signature: signature.into(),
        ..wrong()
    }
}

/// The title is the traits, joined.
pub fn reduced(traits: &[&str], statements: u32) -> Reduced {
    Reduced {
        case: traits.concat().into_bytes(),
        essence: Some(Essence {
            traits: traits.iter().map(|name| name.to_string()).collect(),
            title: traits.join("+"),
            statements,
            reproduces: 1.0,
            layer: Blame::Driver.into(),
            ..Default::default()
        }),
        reproducer: Some(Reproducer {
            files: vec![File {
                name: "repro.amber".into(),
                contents: traits.concat().into_bytes(),
            }],
            ..Default::default()
        }),
    }
}

pub const PASSES: Option<Check> = Some(Check {
    runs: 10,
    failures: 0,
    failure: None,
    observed: 0,
    variant: 0,
});

pub fn fails(observed: u64) -> Option<Check> {
    Some(Check {
        runs: 1,
        failures: 1,
        failure: Some(FailureKind::WrongResult.into()),
        observed,
        variant: 0,
    })
}

pub fn fails_variant(variant: u32) -> Option<Check> {
    fails(1).map(|check| Check { variant, ..check })
}

pub struct Agent {
    pub id: u64,
    pub device: Device,
    pub work: WorkClient,
    control: ControlClient,
}

impl Agent {
    pub async fn lease(&mut self, seeds: u32, reduce: Reduce) -> Option<Task> {
        let request = LeaseRequest {
            agent: self.id,
            wants: vec![Want { device: 0, seeds }],
            reduce: reduce.into(),
        };
        self.work.lease(request).await.unwrap().into_inner().task
    }

    pub fn request(&self, lease: u64, news: News, last: bool) -> ReportRequest {
        ReportRequest {
            agent: self.id,
            lease,
            device: 0,
            last,
            news: Some(news),
            earlier: None,
        }
    }

    pub async fn report(&mut self, lease: u64, news: News) {
        let request = self.request(lease, news, true);
        self.work.report(request).await.unwrap();
    }

    /// What a sound device says of the task's seeds.
    pub fn passes(&self, task: &Task) -> SearchReport {
        let Some(Work::Search(SearchTask {
            campaign,
            seeds: Some(seeds),
            ..
        })) = task.work
        else {
            panic!("{task:?}")
        };
        let trial = |seed| match can_run(&self.device, seed) {
            true => Trial {
                seed,
                dispatches: 32,
                expected: seed,
                observed: seed,
                ..Default::default()
            },
            false => Trial {
                seed,
                verdict: Verdict::Skipped.into(),
                ..Default::default()
            },
        };
        SearchReport {
            campaign,
            trials: (seeds.start..seeds.end).map(trial).collect(),
            worker_seconds: 0.1,
        }
    }

    pub async fn backlog(&mut self) -> Backlog {
        self.control
            .get_backlog(BacklogRequest {
                agent: Some(self.id),
            })
            .await
            .unwrap()
            .into_inner()
    }

    /// Answers every check that is due, and returns the tasks.
    pub async fn check_all(&mut self, check: Option<Check>) -> Vec<CheckTask> {
        self.check_all_but(&[], check).await
    }

    /// The same, as a device that cannot run some variants.
    pub async fn check_all_but(&mut self, skipped: &[u32], check: Option<Check>) -> Vec<CheckTask> {
        let mut tasks = Vec::new();
        while self.backlog().await.checks > 0 {
            let Some(Task {
                lease,
                work: Some(Work::Check(task)),
                ..
            }) = self.lease(1, Reduce::First).await
            else {
                panic!("checks come first")
            };
            let report = CheckReport {
                finding: task.finding.clone(),
                revision: task.revision,
                check,
                fatal: false,
                skipped: skipped.into(),
            };
            self.report(lease, News::Check(report)).await;
            tasks.push(task);
        }
        tasks
    }

    /// Reports each as found at a new seed, in a campaign of this agent's own.
    pub async fn report_found(&mut self, found: Vec<Found>) -> ReportRequest {
        let plan = Plan {
            agent: Some(self.id),
            ..plan(None)
        };
        let campaign = self
            .control
            .start_campaign(plan)
            .await
            .unwrap()
            .into_inner()
            .campaign
            .unwrap();
        let trial = |(seed, found)| Trial {
            seed,
            verdict: Verdict::Hit.into(),
            found: Some(found),
            ..Default::default()
        };
        let trials = (campaign.frontier..).zip(found).map(trial).collect();
        let report = SearchReport {
            campaign: campaign.id,
            trials,
            worker_seconds: 0.1,
        };
        let request = self.request(0, News::Search(report), true);
        self.work.report(request.clone()).await.unwrap();
        let stop = SteerRequest {
            id: campaign.id,
            state: CampaignState::Stopped.into(),
        };
        self.control.steer_campaign(stop).await.unwrap();
        request
    }

    pub async fn hit(&mut self, hit: Hit) {
        self.report_found(vec![Found::Hit(hit)]).await;
    }

    pub async fn lease_reduction(&mut self) -> (u64, ReduceTask) {
        match self.lease(1, Reduce::First).await {
            Some(Task {
                lease,
                work: Some(Work::Reduce(task)),
                ..
            }) => (lease, task),
            other => panic!("{other:?}"),
        }
    }

    pub async fn reduce(&mut self, outcome: Outcome) {
        self.check_all(fails(1)).await;
        let (lease, task) = self.lease_reduction().await;
        self.report(
            lease,
            News::Reduce(ReduceReport {
                case: task.case,
                result: Some(outcome),
            }),
        )
        .await;
    }

    /// Hits, reduces and fails its own check. Returns the finding that the hit went to.
    pub async fn find(&mut self, hit: Hit, reduced: Reduced) -> String {
        self.hit(hit).await;
        let query = Query {
            states: vec![State::Reducing.into()],
            ..Default::default()
        };
        let id = self
            .control
            .list_findings(query)
            .await
            .unwrap()
            .into_inner()
            .findings
            .remove(0)
            .id;
        self.reduce(Outcome::Reduced(reduced)).await;
        self.check_all(fails(1)).await;
        self.control
            .get_finding(FindingId { id })
            .await
            .unwrap()
            .into_inner()
            .summary
            .unwrap()
            .id
    }

    pub async fn known(&mut self) -> Vec<String> {
        let list = self
            .work
            .list_known(AgentId { agent: self.id })
            .await
            .unwrap()
            .into_inner();
        list.known.into_iter().map(|known| known.finding).collect()
    }
}

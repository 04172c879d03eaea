//! Taking up what a dead agent left. Its tasks run again one at a time, since a power cut looks the
//! same as a case that takes the machine down until that case does it again.

use std::sync::Arc;

use proto::reduce_report::Result as Outcome;
use proto::report_request::News;
use proto::task::Work;
use proto::trial::Found;
use proto::{
    Check, CheckReport, FailureKind, Fatal, ReduceReport, ReportRequest, SearchReport, SearchTask,
    SeedRange, Task, Trial, Verdict,
};

use super::spool::{self, Paper, Sheet};
use super::tasks::Assignment;
use super::{Core, Event, lock};
use crate::lab;

/// A reboot while a case runs alone counts this many; the agent's own death counts one.
const CONVICTION: u32 = 3;
const FATAL: &str = "the whole machine went down";

pub(super) fn run(core: &Arc<Core>, runtime: &tokio::runtime::Handle) {
    for (sheet, paper) in core.spool.orphans() {
        if let Some(report) = paper.report {
            let request = ReportRequest {
                agent: core.link.agent,
                earlier: paper.device,
                ..report
            };
            let _ = runtime.block_on(core.deliver(request, Some(sheet)));
            continue;
        }
        let device = lock(&core.schedule).find(&paper.device.clone().unwrap_or_default());
        match device.filter(|_| paper.generator_version == generator::VERSION) {
            Some(device) => Retrial {
                core,
                runtime,
                device,
            }
            .run(sheet, paper),
            None => sheet.remove_if_stale(),
        }
    }
}

struct Retrial<'a> {
    core: &'a Arc<Core>,
    runtime: &'a tokio::runtime::Handle,
    device: u32,
}

impl Retrial<'_> {
    fn run(&self, mut sheet: Sheet, paper: Paper) {
        let rebooted = paper.boot != spool::boot();
        let mut strikes = match (paper.alone, rebooted) {
            (false, _) => 0,
            (true, false) => paper.strikes + 1,
            (true, true) => CONVICTION,
        };
        // `noted` is what is left to do, and `work` the part of it that runs now.
        let mut attempt = |noted: Work, work: Work, strikes: u32| {
            if strikes >= CONVICTION {
                return self.convict(work);
            }
            let task = Some(Task {
                work: Some(noted),
                ..Task::default()
            });
            let paper = Paper {
                task,
                strikes,
                alone: true,
                boot: spool::boot(),
                ..paper.clone()
            };
            // Without the note, a case could take the machine down for ever.
            if self.core.checked(sheet.write(&paper)).is_some() {
                lock(&self.core.schedule).begin(self.device, &work, 1);
                self.assignment().run(work);
            }
        };
        match paper.task.clone().and_then(|task| task.work) {
            Some(Work::Search(task)) => {
                let SeedRange { start, end } = task.seeds.unwrap_or_default();
                let part = |start, end| {
                    let seeds = Some(SeedRange { start, end });
                    Work::Search(SearchTask {
                        seeds,
                        ..task.clone()
                    })
                };
                for seed in start..end {
                    attempt(
                        part(seed, end),
                        part(seed, seed + 1),
                        std::mem::take(&mut strikes),
                    );
                }
            }
            // These take so long that an agent's death during one means nothing.
            Some(work) if rebooted => attempt(work.clone(), work, strikes),
            _ => {}
        }
        sheet.remove();
    }

    fn assignment(&self) -> Assignment {
        let slot = self
            .runtime
            .block_on(self.core.slots.clone().acquire_owned());
        Assignment {
            core: self.core.clone(),
            runtime: self.runtime.clone(),
            lease: 0,
            device: self.device,
            cancelled: Arc::default(),
            slots: slot.expect("slots never close"),
        }
    }

    fn convict(&self, work: Work) {
        let device = lock(&self.core.schedule).device(self.device).to_string();
        let (what, news) = match work {
            Work::Search(task) => {
                let seed = task.seeds.unwrap_or_default().start;
                let settings = serde_json::from_str(&task.settings).unwrap_or_default();
                let generated = generator::litmus::draw(&settings, seed).is_none();
                let case = generated.then(|| generator::generate(&settings, seed));
                let trial = Trial {
                    seed,
                    verdict: Verdict::Hit.into(),
                    found: Some(Found::Fatal(fatal(case, seed))),
                    ..Trial::default()
                };
                let report = SearchReport {
                    campaign: task.campaign,
                    trials: vec![trial],
                    worker_seconds: 0.0,
                };
                (format!("seed {seed}"), News::Search(report))
            }
            Work::Reduce(task) => {
                let case = ir::Case::decode(&task.hit.unwrap_or_default().case).ok();
                let result = Some(Outcome::Fatal(fatal(case, task.seed)));
                (
                    format!("reducing seed {}", task.seed),
                    News::Reduce(ReduceReport {
                        case: task.case,
                        result,
                    }),
                )
            }
            Work::Check(task) => {
                let check = Check {
                    runs: 1,
                    failures: 1,
                    failure: Some(FailureKind::Crash.into()),
                    ..Check::default()
                };
                let what = format!("finding {}", task.finding);
                let report = CheckReport {
                    finding: task.finding,
                    revision: task.revision,
                    check: Some(check),
                    fatal: true,
                    skipped: Vec::new(),
                };
                (what, News::Check(report))
            }
            Work::Script(_) => return,
        };
        (self.core.link.tell)(Event::Fatal { what, device });
        let _ = self.assignment().report(Some(news), true);
    }
}

/// The finding, written without a device. A litmus test has no case here, only its seed.
fn fatal(case: Option<ir::Case>, seed: u64) -> Fatal {
    let message = format!("{FATAL} over seed {seed}, and again when that ran alone");
    let mut essence = proto::Essence {
        title: "Takes the machine down".into(),
        reproduces: 1.0,
        ..Default::default()
    };
    let mut reproducer = proto::Reproducer {
        notes: vec![
            "The case is not reduced, and the script was not tried: it may take the machine down."
                .into(),
        ],
        ..Default::default()
    };
    if let Some(case) = &case {
        essence.statements = ir::lower::for_vulkan(&case.program).statements().len() as u32;
        essence.instructions = ir::spirv::emit(&case.program).instructions;
        reproducer.source = ir::text::glsl(&case.program);
        let script = lab::amber_script(case, "This may take the machine down.".into());
        reproducer.files.extend(script.map(|text| proto::File {
            name: "repro.amber".into(),
            contents: text.into(),
        }));
    }
    Fatal {
        hit: Some(proto::Hit {
            kind: FailureKind::Crash.into(),
            signature: FATAL.into(),
            message,
            ..Default::default()
        }),
        whole: Some(proto::Reduced {
            case: case.map(|case| case.only(0).encode()).unwrap_or_default(),
            essence: Some(essence),
            reproducer: Some(reproducer),
        }),
    }
}

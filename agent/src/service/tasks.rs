//! One leased task, on a thread of its own.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use proto::reduce_report::Result as Outcome;
use proto::report_request::News;
use proto::task::Work;
use proto::trial::Found;
use proto::{
    CheckReport, CheckTask, FailureKind, ReduceReport, ReduceTask, ReportRequest, Saved,
    SearchReport, SearchTask, Task, Unable, Verdict,
};
use tokio::sync::OwnedSemaphorePermit;

use super::schedule::LEASE_SECONDS;
use super::spool::{self, Paper};
use super::{Core, Error, Event, lock, wire};
use crate::lab::{self, Lab};

/// Programs are trees, which the lab walks by recursion.
const STACK_BYTES: usize = 16 << 20;
/// A lease that takes this long was sized wrongly, so its other seeds go back.
const OVERDUE_SECONDS: f64 = 4.0 * LEASE_SECONDS;

pub(super) type Failure = Box<dyn std::error::Error>;

pub(super) fn spawn(work: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
    thread.spawn(work).map(drop).map_err(Error::Thread)
}

pub(super) struct Assignment {
    pub core: Arc<Core>,
    pub runtime: tokio::runtime::Handle,
    pub lease: u64,
    pub device: u32,
    pub cancelled: Arc<AtomicBool>,
    pub slots: OwnedSemaphorePermit,
}

impl Assignment {
    /// Notes the task on disk first, in case it takes the machine down.
    pub fn run_noted(self, work: Work) {
        let (core, lease) = (self.core.clone(), self.lease);
        // A browser is another machine, and a script is no finding.
        if self.device().address.tab.is_none() && !matches!(work, Work::Script(_)) {
            let paper = Paper {
                task: Some(Task {
                    work: Some(work.clone()),
                    ..Task::default()
                }),
                generator_version: generator::VERSION,
                boot: spool::boot(),
                ..self.paper()
            };
            if let Some(note) = core.checked(core.spool.keep(&paper)) {
                lock(&core.notes).insert(lease, note);
            }
        }
        self.run(work);
    }

    fn paper(&self) -> Paper {
        Paper {
            device: Some(lock(&self.core.schedule).offer(self.device)),
            ..Paper::default()
        }
    }

    pub fn run(self, work: Work) {
        let started = Instant::now();
        let (core, slots) = (&self.core, self.slots.num_permits());
        let mut labs: Vec<_> = (0..slots).map(|_| self.take_lab()).collect();
        let (task, news) = match &work {
            Work::Search(task) => ("searching".into(), self.search(task, &mut labs[0])),
            Work::Reduce(task) => ("a reduction".into(), guard(|| self.reduce(task, &mut labs))),
            Work::Check(task) => (
                format!("checking {}", task.finding),
                guard(|| self.check(task, &mut labs[0])),
            ),
            Work::Script(task) => ("a script".into(), guard(|| self.script(task))),
        };
        match news.and_then(|news| self.report(news, true)) {
            Ok(()) => lock(&core.labs)
                .entry(self.device)
                .or_default()
                .append(&mut labs),
            Err(_) if core.link.has_left() => {}
            Err(error) => {
                self.complain(task, &error);
                if device_error(&error).is_some() {
                    self.hold_against_device(&error);
                }
                // If this is refused too, the lease lapses when no heartbeat names it.
                let _ = self.report(Some(News::Error(error.to_string())), true);
            }
        }
        lock(&core.schedule).end(self.device, &work, slots, started.elapsed().as_secs_f64());
        if let Some(note) = lock(&core.notes).remove(&self.lease) {
            note.remove();
        }
        lock(&core.leases).remove(&self.lease);
        core.task_ended.notify_one();
    }

    fn take_lab(&self) -> Lab {
        let idle = lock(&self.core.labs)
            .get_mut(&self.device)
            .and_then(Vec::pop);
        idle.unwrap_or_else(|| self.new_lab())
    }

    fn new_lab(&self) -> Lab {
        let Core {
            launcher,
            timeout,
            shared,
            ..
        } = &*self.core;
        Lab::new(launcher.clone(), self.device(), *timeout, shared.clone())
    }

    pub fn device(&self) -> gpu::Device {
        lock(&self.core.schedule).device(self.device).clone()
    }

    fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }

    pub fn report(&self, news: Option<News>, last: bool) -> Result<(), Failure> {
        let Self {
            core,
            lease,
            device,
            ..
        } = self;
        let request = ReportRequest {
            agent: core.link.agent,
            lease: *lease,
            device: *device,
            last,
            news,
            earlier: None,
        };
        let keep = || {
            let report = Some(request.clone());
            core.checked(core.spool.keep(&Paper {
                report,
                ..self.paper()
            }))
        };
        let kept = request.is_precious().then(keep).flatten();
        self.runtime
            .block_on(core.deliver(request, kept))
            .map_err(|status| status.message().into())
    }

    fn complain(&self, task: String, error: &Failure) {
        if !has_left(error) {
            let (device, error) = (self.device().to_string(), error.to_string());
            (self.core.link.tell)(Event::Failed {
                task,
                device,
                error,
            });
        }
    }

    /// Rests a device that is gone or keeps failing.
    fn hold_against_device(&self, error: &Failure) {
        let rests =
            lock(&self.core.schedule).note_error(self.device, &error.to_string(), has_left(error));
        if rests {
            self.announce_rest();
        }
    }

    /// Returns whether this trial rests the device. A person's own run goes on whatever it finds.
    fn judge_device(&self, trial: &proto::Trial) -> bool {
        let crashed = matches!(&trial.found, Some(Found::Hit(hit))
            if matches!(hit.kind(), FailureKind::Crash | FailureKind::Hang));
        if crashed && !self.core.link.dedicated {
            let rests = lock(&self.core.schedule).note_crash(self.device);
            if rests {
                self.announce_rest();
            }
            return rests;
        }
        if trial.verdict() != Verdict::Skipped {
            lock(&self.core.schedule).note_success(self.device);
        }
        false
    }

    fn announce_rest(&self) {
        (self.core.link.tell)(Event::Rested(self.device().to_string()));
        // A refusal ends the agent at its next call.
        let _ = self.runtime.block_on(self.core.link.join());
    }

    fn search(&self, task: &SearchTask, lab: &mut Lab) -> Result<Option<News>, Failure> {
        let settings = serde_json::from_str(&task.settings)?;
        lab.set_tuning(serde_json::from_str(&task.tuning).ok());
        let seeds = task.seeds.unwrap_or_default();
        let limit = task
            .seconds_left
            .map_or(OVERDUE_SECONDS, |left| left.min(OVERDUE_SECONDS));
        let (started, mut reported) = (Instant::now(), Instant::now());
        let (mut trials, mut tried) = (Vec::new(), 0);
        let mut news = |trials: &mut Vec<_>| {
            let worker_seconds = std::mem::replace(&mut reported, Instant::now())
                .elapsed()
                .as_secs_f64();
            let trials = std::mem::take(trials);
            Some(News::Search(SearchReport {
                campaign: task.campaign,
                trials,
                worker_seconds,
            }))
        };
        for seed in seeds.start..seeds.end {
            if self.is_cancelled() || (tried > 0 && started.elapsed().as_secs_f64() > limit) {
                break;
            }
            tried += 1;
            match guard(|| Ok(lab.try_seed(&settings, seed)?)) {
                Ok(trial) => {
                    let trial = wire::trial(seed, trial);
                    let rested = self.judge_device(&trial);
                    let is_hit = matches!(trial.found, Some(Found::Hit(_)));
                    trials.push(trial);
                    if is_hit {
                        self.report(news(&mut trials), false)?;
                    }
                    if rested {
                        break;
                    }
                }
                Err(error) => {
                    *lab = self.new_lab();
                    // A seed that is not to blame is leased again.
                    if device_error(&error).is_none() {
                        trials.push(proto::Trial {
                            seed,
                            verdict: Verdict::Error.into(),
                            ..Default::default()
                        });
                    }
                    self.complain(format!("seed {seed}"), &error);
                    self.hold_against_device(&error);
                    break;
                }
            }
        }
        lock(&self.core.schedule).measure(self.device, tried, started.elapsed().as_secs_f64());
        Ok(news(&mut trials))
    }

    fn reduce(&self, task: &ReduceTask, labs: &mut [Lab]) -> Result<Option<News>, Failure> {
        let news = |result| {
            Some(News::Reduce(ReduceReport {
                case: task.case,
                result: Some(result),
            }))
        };
        let wanted = || !self.is_cancelled() && self.core.reduce.load(Ordering::Relaxed);
        if !wanted() {
            return Ok(None);
        }
        let hit = wire::lab_hit(task.hit.clone().unwrap_or_default());
        let started = Instant::now();
        let mut saved_at = started;
        let (mut saved, mut stopped) = (hit.case.clone(), false);
        let mut progress = |case: &[u8]| {
            if case != saved {
                saved = case.to_vec();
                let seconds = std::mem::replace(&mut saved_at, Instant::now())
                    .elapsed()
                    .as_secs_f64();
                // A lost save costs only time, and the final report meets the same refusal.
                let _ = self.report(
                    news(Outcome::Saved(Saved {
                        case: saved.clone(),
                        seconds,
                    })),
                    false,
                );
            }
            // Interrupted before its first step, a slow reduction would never get anywhere.
            let overdrawn = saved != hit.case
                && lock(&self.core.schedule).is_overdrawn(task, started.elapsed().as_secs_f64());
            stopped |= overdrawn || !wanted();
            !stopped
        };
        let reduction = lab::reduce(
            &mut labs.iter_mut().collect::<Vec<_>>(),
            &hit,
            &mut progress,
        );
        if stopped {
            return Ok(None);
        }
        let mut reduction = reduction?;
        match &mut reduction {
            // The coordinator adds what the saves have told it.
            lab::Reduction::Reduced(reduced) => {
                reduced.seconds = (reduced.seconds - (saved_at - started).as_secs_f64()).max(0.0);
            }
            lab::Reduction::Lost => {
                // Only a case that passes may be dropped. On a busy machine, a timeout can hide its failure.
                let seed = task.seed;
                match self.check_case(&hit.case, task.runs, &mut labs[0])? {
                    _ if self.is_cancelled() => return Ok(None),
                    None if task.stand_in => return Ok(news(Outcome::Unable(Unable {}))),
                    None => {
                        return Err(format!("seed {seed} cannot run now; its case is kept").into());
                    }
                    Some(check) if check.failures > 0 => {
                        let kind = check.failure();
                        return Err(format!(
                            "seed {seed} does not fail steadily (now: {kind}); its case is kept"
                        )
                        .into());
                    }
                    Some(_) => {}
                }
                if !task.stand_in {
                    (self.core.link.tell)(Event::Lost {
                        seed,
                        device: self.device().to_string(),
                    });
                }
            }
            lab::Reduction::Known(_) => {}
        }
        Ok(news(wire::reduction(reduction)))
    }

    fn check(&self, task: &CheckTask, lab: &mut Lab) -> Result<Option<News>, Failure> {
        let (mut verdict, mut skipped) = (None::<proto::Check>, Vec::new());
        for (variant, case) in (0..).zip(&task.cases) {
            let Some(check) = self.check_case(&case.case, case.runs, lab)? else {
                skipped.push(variant);
                continue;
            };
            let check = proto::Check { variant, ..check };
            if check.failures > 0 && check.failure() == case.failure() {
                verdict = Some(check);
                break;
            }
            // Another kind of failure outweighs a pass, but a later case may still show the known one.
            if verdict.is_none_or(|earlier| earlier.failures == 0 && check.failures > 0) {
                verdict = Some(check);
            }
        }
        let report = CheckReport {
            finding: task.finding.clone(),
            revision: task.revision,
            check: verdict,
            fatal: false,
            skipped,
        };
        Ok((!self.is_cancelled()).then_some(News::Check(report)))
    }

    /// Runs in growing batches and stops at the first failure, which may cost a whole timeout.
    fn check_case(
        &self,
        case: &[u8],
        wanted: u32,
        lab: &mut Lab,
    ) -> Result<Option<proto::Check>, Failure> {
        let mut total = proto::Check::default();
        while total.failures == 0 && total.runs < wanted && !self.is_cancelled() {
            let batch = total.runs.saturating_mul(3).clamp(1, wanted - total.runs);
            let lab::Check::Ran {
                runs,
                failures,
                kind,
                observed,
            } = lab.check(case, batch)?
            else {
                return Ok(None);
            };
            let failure = kind.map(|kind| wire::failure(kind).into());
            total = proto::Check {
                runs: total.runs + runs.max(1),
                failures,
                failure,
                observed,
                variant: 0,
            };
        }
        Ok(Some(total))
    }
}

/// A panic in the farm's own code costs one task or seed, not a night's run.
fn guard<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err("a bug in shaderfarm made it panic".into()))
}

/// The error, if it is the device's and not the case's.
fn device_error(error: &Failure) -> Option<&gpu::Error> {
    let mut chain = std::iter::successors(Some(&**error), |error| error.source());
    let found = chain.find_map(|error| error.downcast_ref::<gpu::Error>());
    found.filter(|error| !matches!(error, gpu::Error::Job(_) | gpu::Error::Killed(_)))
}

fn has_left(error: &Failure) -> bool {
    matches!(device_error(error), Some(gpu::Error::BrowserLeft(_)))
}

//! The agent's loop: leases work from a coordinator, does it in labs, and reports.

mod link;
mod recover;
mod schedule;
mod scripts;
mod spool;
mod tasks;
mod wire;

use std::collections::HashMap;
use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use proto::task::Work;
use proto::{Access, AgentId, Duty, HeartbeatRequest, LeaseRequest, ReportRequest, Task};
use tokio::sync::{Notify, Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tonic::{Code, Status};

use crate::lab::{self, Lab};
use link::Link;
use schedule::Schedule;
use spool::{Sheet, Spool};
use tasks::Assignment;
pub use wire::{
    backend as wire_backend, device as describe, histogram as wire_histogram, hit as wire_hit,
};

/// How long a new agent looks for its coordinator. Once joined, it never gives up.
const FIRST_CONTACT: Duration = Duration::from_secs(10);
/// How long a reduction waits for more slots to come free.
const GATHER: Duration = Duration::from_secs(1);
const LOOK_FOR_BROWSERS: Duration = Duration::from_millis(200);
/// How long tasks get to report when the agent leaves.
const FAREWELL: Duration = Duration::from_millis(500);
/// After so many rests of each device the agent ends, so that its supervisor starts one that looks
/// for devices anew. One that a person is waiting for ends at the first.
const MAX_RESTS: u32 = 3;

#[derive(Clone)]
pub struct Config {
    /// The machine's name in the fleet.
    pub name: String,
    /// A folder that outlives a reboot.
    pub state: PathBuf,
    pub launcher: gpu::Launcher,
    pub devices: Vec<(gpu::Device, Duty)>,
    /// The ICD files of the drivers that may give evidence for blame; none means all.
    pub drivers: Vec<PathBuf>,
    /// Each browser that opens this link is one more device.
    pub browsers: Option<Arc<gpu::Link>>,
    /// How many workers are busy at once, over all devices.
    pub jobs: usize,
    pub timeout: Duration,
    /// Runs only the campaigns that name this agent.
    pub dedicated: bool,
    pub reduce: bool,
}

/// What a person who watches the agent should hear of.
#[derive(Debug, thiserror::Error)]
pub enum Event {
    #[error("warning: cannot reach the coordinator; trying again")]
    Disconnected,
    #[error("Reached the coordinator again")]
    Reconnected,
    #[error("warning: {task} failed on {device}: {error}")]
    Failed {
        task: String,
        device: String,
        error: String,
    },
    #[error("warning: {0} keeps failing or has left, and is rested")]
    Rested(String),
    #[error("warning: dropped the hit of seed {seed} on {device}: it no longer fails")]
    Lost { seed: u64, device: String },
    #[error(
        "warning: {what} takes this machine down on {device}; it is reported, and not run again"
    )]
    Fatal { what: String, device: String },
    #[error(
        "warning: cannot write to {folder} ({cause}); until it has room, a crash of this machine loses what it was doing"
    )]
    Unkept {
        folder: PathBuf,
        cause: std::io::Error,
    },
    #[error("{0} has joined")]
    Arrived(String),
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no coordinator answers; start `shaderfarm coordinator`, and check its address")]
    Unreachable,
    #[error("{}", proto::refusal(.0))]
    Refused(#[from] tonic::Status),
    #[error("no device works any more; the last said: {0}")]
    NoDevice(String),
    #[error(
        "cannot keep the agent's state in {0} ({1}); give --state a folder that you can write to"
    )]
    State(PathBuf, std::io::Error),
    #[error("cannot start a thread ({0}); give fewer --jobs")]
    Thread(std::io::Error),
}

pub struct Agent {
    core: Arc<Core>,
    loops: tokio::sync::Mutex<JoinSet<Result<Infallible, Error>>>,
    joined_at: u64,
}

struct Core {
    link: Link,
    launcher: gpu::Launcher,
    timeout: Duration,
    shared: Arc<lab::Shared>,
    jobs: usize,
    slots: Arc<Semaphore>,
    schedule: Arc<Mutex<Schedule>>,
    browsers: Option<Arc<gpu::Link>>,
    task_ended: Notify,
    /// Labs that no task is using, by device.
    labs: Mutex<HashMap<u32, Vec<Lab>>>,
    /// The leases held, each with the flag that cancels its task.
    leases: Mutex<HashMap<u64, Arc<AtomicBool>>>,
    reduce: AtomicBool,
    /// Like `labs`, for scripts.
    runners: Mutex<HashMap<u32, Vec<amber::Runner>>>,
    spool: Spool,
    /// The notes of the tasks under way, by lease.
    notes: Mutex<HashMap<u64, Sheet>>,
    spool_fails: AtomicBool,
}

impl Agent {
    /// Joins the coordinator and starts working. `access` changes when the coordinator moves.
    pub async fn join(
        access: watch::Receiver<Access>,
        config: Config,
        tell: impl Fn(Event) + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let schedule = Arc::new(Mutex::new(Schedule::new(config.jobs)));
        for (device, duty) in config.devices {
            lock(&schedule).add(device, duty);
        }
        let link = Link::new(
            access,
            schedule.clone(),
            config.name,
            config.dedicated,
            Box::new(tell),
        );
        let joined = timeout(FIRST_CONTACT, link.join())
            .await
            .map_err(|_| Error::Unreachable)??;
        let spool = Spool::open(&config.state, joined.store)
            .map_err(|cause| Error::State(config.state, cause))?;
        let core = Arc::new(Core {
            link,
            spool,
            notes: Mutex::default(),
            spool_fails: AtomicBool::new(false),
            runners: Mutex::default(),
            schedule,
            browsers: config.browsers,
            task_ended: Notify::new(),
            launcher: config.launcher,
            timeout: config.timeout,
            shared: Arc::new(lab::Shared::new(config.drivers)),
            jobs: config.jobs,
            slots: Arc::new(Semaphore::new(config.jobs)),
            labs: Mutex::default(),
            leases: Mutex::default(),
            reduce: AtomicBool::new(config.reduce),
        });
        let mut loops = JoinSet::new();
        loops.spawn(
            core.clone()
                .beat(Duration::from_secs_f64(joined.heartbeat_seconds)),
        );
        let (recovering, runtime) = (core.clone(), tokio::runtime::Handle::current());
        let (done, recovered) = tokio::sync::oneshot::channel::<()>();
        tasks::spawn(move || {
            recover::run(&recovering, &runtime);
            drop(done);
        })?;
        let _ = recovered.await;
        loops.spawn(core.clone().dispatch());
        Ok(Self {
            core,
            loops: loops.into(),
            joined_at: joined.now,
        })
    }

    pub fn id(&self) -> u64 {
        self.core.link.agent
    }

    /// By the coordinator's clock.
    pub fn joined_at(&self) -> u64 {
        self.joined_at
    }

    /// Takes no more reductions. Those under way save their progress and end.
    pub fn stop_reducing(&self) {
        self.core.reduce.store(false, Ordering::Relaxed);
    }

    /// Returns only when the agent cannot go on.
    pub async fn failure(&self) -> Error {
        match self.loops.lock().await.join_next().await {
            Some(Ok(Err(error))) => error,
            Some(Err(error)) => std::panic::resume_unwind(error.into_panic()),
            None => std::future::pending().await,
        }
    }

    /// Reports what is done and hands back the rest, without waiting for a slow case.
    pub async fn leave(mut self) {
        self.loops.get_mut().shutdown().await;
        let core = &self.core;
        lock(&core.leases)
            .values()
            .for_each(|cancelled| cancelled.store(true, Ordering::Relaxed));
        let _ = timeout(FAREWELL, core.slots.acquire_many(core.jobs as u32)).await;
        lock(&core.notes)
            .drain()
            .for_each(|(_, note)| note.remove());
        core.link.leave().await;
        lock(&core.labs).clear();
        lock(&core.runners).clear();
    }
}

impl Core {
    /// Asks for a task whenever a slot is free, so the coordinator sees one request per agent.
    async fn dispatch(self: Arc<Self>) -> Result<Infallible, Error> {
        let agent = self.link.agent;
        let mut known_revision = None;
        loop {
            let mut slots = self
                .slots
                .clone()
                .acquire_owned()
                .await
                .expect("slots never close");
            if self.welcome().await? {
                known_revision = None;
            }
            if lock(&self.schedule).wake(std::time::Instant::now()) {
                self.link.join().await?;
            }
            let request = self.request()?;
            if request.wants.is_empty() {
                let _ = timeout(LOOK_FOR_BROWSERS, self.task_ended.notified()).await;
                continue;
            }
            let reply = self
                .link
                .call(request, async |mut to, r| to.lease(r).await)
                .await?;
            let Some(Task {
                lease,
                device,
                work: Some(work),
            }) = reply.task
            else {
                continue;
            };
            let cancelled = Arc::new(AtomicBool::new(false));
            lock(&self.leases).insert(lease, cancelled.clone());

            if known_revision.replace(reply.known_revision) != Some(reply.known_revision) {
                let list = self
                    .link
                    .call(AgentId { agent }, async |mut to, r| to.list_known(r).await);
                let list = list.await?;
                self.shared
                    .set_known(wire::known(list, &lock(&self.schedule)));
            }
            if let Work::Reduce(task) = &work {
                let width = lock(&self.schedule).width(device, task);
                let deadline = Instant::now() + GATHER;
                while slots.num_permits() < width
                    && let Ok(Ok(slot)) =
                        timeout_at(deadline, self.slots.clone().acquire_owned()).await
                {
                    slots.merge(slot);
                }
            }
            if let Work::Script(task) = &work
                && scripts::needs_all_slots(task, &lock(&self.schedule).device(device).clone())
            {
                let others = self.slots.clone().acquire_many_owned(self.jobs as u32 - 1);
                slots.merge(others.await.expect("slots never close"));
            }
            lock(&self.schedule).begin(device, &work, slots.num_permits());
            let runtime = tokio::runtime::Handle::current();
            let assignment = Assignment {
                core: self.clone(),
                runtime,
                lease,
                device,
                cancelled,
                slots,
            };
            tasks::spawn(move || assignment.run_noted(work))?;
        }
    }

    /// A full disk must not stop the search, so it costs one warning.
    fn checked<T>(&self, written: std::io::Result<T>) -> Option<T> {
        let failed_before = self.spool_fails.swap(written.is_err(), Ordering::Relaxed);
        let warn = |cause| {
            if !failed_before {
                let folder = self.spool.folder.clone();
                (self.link.tell)(Event::Unkept { folder, cause });
            }
        };
        written.map_err(warn).ok()
    }

    /// The report's copy on disk goes once the coordinator has taken it, or never will.
    async fn deliver(&self, request: ReportRequest, kept: Option<Sheet>) -> Result<(), Status> {
        let answer = self
            .link
            .call(request, async |mut to, r| to.report(r).await)
            .await;
        let is_final = |status: &Status| {
            matches!(
                status.code(),
                Code::InvalidArgument | Code::NotFound | Code::OutOfRange
            )
        };
        if let Some(sheet) = kept.filter(|_| answer.as_ref().err().is_none_or(is_final)) {
            sheet.remove();
        }
        answer.map(drop)
    }

    fn request(&self) -> Result<LeaseRequest, Error> {
        let schedule = lock(&self.schedule);
        let rests = if self.link.dedicated { 1 } else { MAX_RESTS };
        if self.browsers.is_none() && schedule.is_hopeless(rests) {
            return Err(Error::NoDevice(schedule.last_error.clone()));
        }
        let reduce = schedule.appetite(self.reduce.load(Ordering::Relaxed));
        Ok(LeaseRequest {
            agent: self.link.agent,
            wants: schedule.wants(),
            reduce: reduce.into(),
        })
    }

    /// Takes in a browser that has opened the link, and returns whether there was one.
    async fn welcome(&self) -> Result<bool, Error> {
        let Some(device) = self
            .browsers
            .as_ref()
            .and_then(|link| link.accept(Duration::ZERO))
        else {
            return Ok(false);
        };
        (self.link.tell)(Event::Arrived(device.to_string()));
        let index = lock(&self.schedule).add(device, Duty::Search);
        lock(&self.labs).remove(&index);
        self.link.join().await?;
        Ok(true)
    }

    async fn beat(self: Arc<Self>, period: Duration) -> Result<Infallible, Error> {
        loop {
            sleep(period).await;
            let leases = lock(&self.leases).keys().copied().collect();
            let request = HeartbeatRequest {
                agent: self.link.agent,
                leases,
            };
            let reply = self
                .link
                .call(request, async |mut to, r| to.heartbeat(r).await)
                .await?;
            let leases = lock(&self.leases);
            for cancelled in reply.cancelled.iter().filter_map(|lease| leases.get(lease)) {
                cancelled.store(true, Ordering::Relaxed);
            }
        }
    }
}

/// No lock here is held across lab code, which is all that may panic.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

//! The agent's loop: leases work from a coordinator, does it in labs, and reports.

mod link;
mod schedule;
mod tasks;
mod wire;

use std::collections::HashMap;
use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use proto::task::Work;
use proto::{Access, AgentId, Duty, HeartbeatRequest, LeaseRequest, Task};
use tokio::sync::{Notify, Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::lab::{self, Lab};
use link::Link;
use schedule::Schedule;
use tasks::Assignment;
pub use wire::{device as describe, hit as wire_hit};

/// How long a new agent looks for its coordinator. Once joined, it never gives up.
const FIRST_CONTACT: Duration = Duration::from_secs(10);
/// How long a reduction waits for more slots to come free.
const GATHER: Duration = Duration::from_secs(1);
const LOOK_FOR_BROWSERS: Duration = Duration::from_millis(200);
/// How long tasks get to report when the agent leaves.
const FAREWELL: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Config {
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
    #[error("warning: {0} gets no more work")]
    Rested(String),
    #[error("warning: dropped the hit of seed {seed} on {device}: it no longer fails")]
    Lost { seed: u64, device: String },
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
        let core = Arc::new(Core {
            link: Link::new(access, schedule.clone(), config.dedicated, Box::new(tell)),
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
        let joined = timeout(FIRST_CONTACT, core.link.join())
            .await
            .map_err(|_| Error::Unreachable)??;
        let mut loops = JoinSet::new();
        loops.spawn(core.clone().dispatch());
        loops.spawn(
            core.clone()
                .beat(Duration::from_secs_f64(joined.heartbeat_seconds)),
        );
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
        core.link.leave().await;
        lock(&core.labs).clear();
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
            std::thread::Builder::new()
                .stack_size(tasks::STACK_BYTES)
                .spawn(move || assignment.run(work))
                .map_err(Error::Thread)?;
        }
    }

    fn request(&self) -> Result<LeaseRequest, Error> {
        let schedule = lock(&self.schedule);
        if self.browsers.is_none() && schedule.devices().all(|(_, duty)| duty == Duty::Resting) {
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

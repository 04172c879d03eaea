//! Calls to the coordinator that outlast a broken connection and its restart.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use proto::{Access, AgentId, JoinReply, JoinRequest, PROTOCOL_VERSION, WorkClient};
use tokio::sync::watch;
use tonic::{Code, Response, Status};

use super::schedule::Schedule;
use super::{Event, lock};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// A shorter break, as when a store changes hands, is not worth a word.
const QUIET_PAUSE: Duration = Duration::from_millis(800);

pub(super) struct Link {
    pub agent: u64,
    access: watch::Receiver<Access>,
    schedule: Arc<Mutex<Schedule>>,
    name: String,
    pub dedicated: bool,
    disconnected: AtomicBool,
    left: AtomicBool,
    pub tell: Box<dyn Fn(Event) + Send + Sync>,
}

impl Link {
    pub fn new(
        access: watch::Receiver<Access>,
        schedule: Arc<Mutex<Schedule>>,
        name: String,
        dedicated: bool,
        tell: Box<dyn Fn(Event) + Send + Sync>,
    ) -> Self {
        Self {
            agent: RandomState::new().hash_one(std::process::id()),
            access,
            schedule,
            name,
            dedicated,
            disconnected: AtomicBool::new(false),
            left: AtomicBool::new(false),
            tell,
        }
    }

    fn client(&self) -> WorkClient {
        self.access.borrow().work()
    }

    fn introduction(&self) -> JoinRequest {
        JoinRequest {
            protocol_version: PROTOCOL_VERSION,
            generator_version: generator::VERSION,
            agent: self.agent,
            devices: lock(&self.schedule).offers().collect(),
            dedicated: self.dedicated,
            name: self.name.clone(),
        }
    }

    /// Also tells the coordinator of a change to the devices.
    pub async fn join(&self) -> Result<JoinReply, Status> {
        self.call((), async |mut to, ()| to.join(self.introduction()).await)
            .await
    }

    /// Repeats the call until the coordinator answers or refuses it.
    pub async fn call<R: Clone, T, F>(
        &self,
        request: R,
        call: impl Fn(WorkClient, R) -> F,
    ) -> Result<T, Status>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let mut pause = FIRST_PAUSE;
        loop {
            let mut status = match call(self.client(), request.clone()).await {
                Ok(reply) => {
                    if self.disconnected.swap(false, Ordering::Relaxed) {
                        (self.tell)(Event::Reconnected);
                    }
                    return Ok(reply.into_inner());
                }
                Err(status) if self.left.load(Ordering::Relaxed) => return Err(status),
                Err(status) => status,
            };
            if status.code() == Code::FailedPrecondition {
                match self.client().join(self.introduction()).await {
                    Ok(_) => continue,
                    Err(refusal) => status = refusal,
                }
            }
            // A coordinator whose store failed takes the report once it runs again.
            if !proto::is_transient(&status) && status.code() != Code::DataLoss {
                return Err(status);
            }
            if pause >= QUIET_PAUSE && !self.disconnected.swap(true, Ordering::Relaxed) {
                (self.tell)(Event::Disconnected);
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    pub fn has_left(&self) -> bool {
        self.left.load(Ordering::Relaxed)
    }

    pub async fn leave(&self) {
        self.left.store(true, Ordering::Relaxed);
        let mut client = self.client();
        // Unheard, the agent's leases expire by themselves.
        let _ =
            tokio::time::timeout(LONGEST_PAUSE, client.leave(AgentId { agent: self.agent })).await;
    }
}

//! All of the coordinator's state, and when it reaches the disk.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use crate::access::Tokens;
use crate::activity::{Activity, Presence};
use crate::campaigns::Campaigns;
use crate::findings::Findings;
use crate::fleet::{Fleet, Kinds};
use crate::scripts::Scripts;
use crate::sessions::Sessions;
use crate::webhook::Outbox;
use crate::{Error, Result, Store};

/// Its methods block. Agents' methods are in `work.rs`, people's in `control.rs`.
pub struct Farm {
    state: Mutex<State>,
    tokens: Mutex<Tokens>,
    pub(crate) sessions: Sessions,
    /// Wakes the agents that wait for work.
    pub(crate) news: Notify,
}

pub(crate) struct State {
    ticked: Instant,
    pub kinds: Kinds,
    pub fleet: Fleet,
    pub campaigns: Campaigns,
    pub findings: Findings,
    pub scripts: Scripts,
    pub activity: Activity,
    pub outbox: Outbox,
    /// After a failed write, memory is ahead of the disk, so nothing more may be acknowledged.
    failure: Option<String>,
    pub store: Store,
}

impl Farm {
    /// An agent that is silent for `patience` loses its leases.
    pub(crate) fn load(store: Store, patience: Duration, pin: &str) -> Result<Self> {
        let tokens = Mutex::new(Tokens::load(&store, pin)?);
        let state = State {
            ticked: Instant::now(),
            kinds: Kinds::load(&store)?,
            fleet: Fleet::new(patience),
            campaigns: Campaigns::load(&store, patience)?,
            findings: Findings::load(&store)?,
            activity: Activity::load(&store)?,
            outbox: Outbox::default(),
            scripts: Scripts::default(),
            failure: None,
            store,
        };
        Ok(Self {
            state: Mutex::new(state),
            tokens,
            sessions: Sessions::default(),
            news: Notify::new(),
        })
    }

    /// Calls one of its methods from async code.
    pub(crate) async fn off_thread<T: Send + 'static>(
        self: &Arc<Self>,
        method: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let farm = self.clone();
        let answer = tokio::task::spawn_blocking(move || method(&farm)).await;
        answer.map_err(|error| Error::Storage(error.to_string()))?
    }

    /// Whoever needs both locks takes the state's first.
    pub(crate) fn tokens(&self) -> MutexGuard<'_, Tokens> {
        self.tokens.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes made through this reach the disk with the next tick or durable change, together with
    /// all before them. A crash may take back the last moment, but never tears it.
    pub(crate) fn state(&self) -> Result<MutexGuard<'_, State>> {
        let state = self
            .state
            .lock()
            .map_err(|_| Error::Storage("the coordinator panicked".into()))?;
        match &state.failure {
            Some(failure) => Err(Error::Storage(failure.clone())),
            None => Ok(state),
        }
    }

    /// Makes a change, and returns when it is on disk.
    pub(crate) fn durably<T>(&self, change: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        let (answer, flush) = {
            let mut state = self.state()?;
            let answer = change(&mut state)?;
            state.commit()?;
            (answer, state.store.flusher())
        };
        self.news.notify_waiters();
        match flush() {
            Ok(()) => Ok(answer),
            Err(error) => Err(self.state()?.fail(error)),
        }
    }

    /// Expires what is overdue, and hands the latest changes to sled's background flusher.
    pub(crate) fn tick(&self, period: Duration) -> Result<()> {
        let mut state = self.state()?;
        // While the coordinator itself stood still, after Ctrl-Z say, it could hear nobody.
        let last = std::mem::replace(&mut state.ticked, Instant::now());
        let stalled = last.elapsed().saturating_sub(period);
        state.fleet.excuse(stalled);
        state.campaigns.check_attendance(stalled);
        for agent in state.fleet.silent() {
            state.dismiss(agent, Presence::Lost);
        }
        state.scripts.expire();
        state.campaigns.advance();
        state.commit()
    }
}

impl State {
    pub fn commit(&mut self) -> Result<()> {
        self.campaigns.save(&mut self.store);
        self.findings.save(&mut self.store);
        self.activity.save(&mut self.store);
        for notice in self.findings.notices.drain(..) {
            self.outbox.add(notice, &mut self.store);
        }
        self.store.commit().map_err(|error| self.fail(error))
    }

    fn fail(&mut self, error: Error) -> Error {
        if let Error::Storage(failure) = &error {
            self.failure = Some(failure.clone());
        }
        error
    }
}

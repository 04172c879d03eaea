//! One browser's place in the farm. It outlasts the connection, so a reload only delays a job.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc::UnboundedSender;

use crate::check::Totals;
use crate::engine::{Plan, Stop};
use crate::{Job, Outcome, Output};

/// How long a page may stay away before it has left.
const RETURN_TIMEOUT: Duration = Duration::from_secs(10);
/// The same after a hang, when the browser may first have to restart its GPU process.
const RECOVERY_TIMEOUT: Duration = Duration::from_secs(45);
/// How often one job is started on a page that keeps reconnecting.
const ATTEMPTS: u32 = 5;

#[derive(Serialize)]
struct Order<'a> {
    job: &'a Job,
    fresh: bool,
}

/// What the page says after its greeting. `page/farm.js` has the other side.
#[derive(Deserialize)]
pub enum Said {
    Compiled,
    Done(Output),
    Rejected(String),
    Unsupported(String),
    DeviceLost(String),
    Malformed(String),
    Failed(String),
    /// The user pressed Stop.
    Leaving,
}

#[derive(Default)]
struct State {
    /// Dropping it closes the connection.
    orders: Option<UnboundedSender<String>>,
    /// Tells a connection from those before it.
    connection: u64,
    compiled: bool,
    answer: Option<Result<Output, Stop>>,
    has_left: bool,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
    /// Held for a whole job: a page runs one at a time.
    turn: Mutex<()>,
}

#[derive(Clone, Default)]
pub struct Tab(Arc<Shared>);

impl PartialEq for Tab {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl std::fmt::Debug for Tab {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Tab")
    }
}

impl Tab {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn wait_until(
        &self,
        timeout: Duration,
        holds: impl Fn(&State) -> bool,
    ) -> MutexGuard<'_, State> {
        let waited = self
            .0
            .changed
            .wait_timeout_while(self.state(), timeout, |state| !holds(state));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    pub(super) fn has_left(&self) -> bool {
        self.state().has_left
    }

    /// Gives a vacant place to a connection, and that connection its number.
    pub(super) fn connect(&self, orders: &UnboundedSender<String>) -> Option<u64> {
        let mut state = self.state();
        if state.has_left || state.orders.is_some() {
            return None;
        }
        state.orders = Some(orders.clone());
        state.connection += 1;
        self.0.changed.notify_all();
        Some(state.connection)
    }

    /// Takes what a connection said, or with `None` that it closed.
    pub(super) fn hear(&self, connection: u64, said: Option<Said>) {
        let mut state = self.state();
        if state.connection != connection || state.orders.is_none() {
            return;
        }
        let mut stop = |stop| state.answer = Some(Err(stop));
        match said {
            Some(Said::Rejected(why)) => stop(Stop::rejected(bounded(why))),
            Some(Said::Unsupported(why)) => stop(Stop::unsupported(bounded(why))),
            Some(Said::DeviceLost(why)) => stop(Stop::Outcome(Outcome::DeviceLost(bounded(why)))),
            Some(Said::Malformed(why)) => stop(Stop::Malformed(bounded(why))),
            Some(Said::Failed(why)) => stop(Stop::Failed(bounded(why))),
            Some(Said::Done(output)) => state.answer = Some(Ok(output)),
            Some(Said::Compiled) => state.compiled = true,
            Some(Said::Leaving) => (state.orders, state.has_left) = (None, true),
            None => state.orders = None,
        }
        self.0.changed.notify_all();
    }

    pub(super) fn dismiss(&self) {
        *self.state() = State {
            has_left: true,
            ..State::default()
        };
        self.0.changed.notify_all();
    }

    /// Waits for a connection. Without one, the page has left for good.
    fn connected(&self, timeout: Duration) -> Option<MutexGuard<'_, State>> {
        let mut state = self.wait_until(timeout, |state| state.orders.is_some() || state.has_left);
        state.has_left |= state.orders.is_none();
        (!state.has_left).then_some(state)
    }

    /// `None` means that the page has left.
    pub(crate) fn run(
        &self,
        job: &Job,
        fresh: bool,
        timeout: Duration,
        compiled: &mut dyn FnMut(),
    ) -> Option<Result<Output, Stop>> {
        if let Err(stop) = crate::webgpu::check(job, &Plan::of(job)) {
            return Some(Err(stop));
        }
        let order = serde_json::to_string(&Order { job, fresh }).expect("a job is plain data");
        let _turn = self.0.turn.lock();
        for _ in 0..ATTEMPTS {
            let mut state = self.connected(RETURN_TIMEOUT)?;
            (state.compiled, state.answer) = (false, None);
            // A closed connection shows below.
            let _ = state.orders.as_ref()?.send(order.clone());
            let (connection, start) = (state.connection, Instant::now());
            drop(state);

            let is_cut = |state: &State| state.orders.is_none() || state.connection != connection;
            let is_over = |state: &State| state.answer.is_some() || is_cut(state);
            let has_compiled = self
                .wait_until(timeout, |state| state.compiled || is_over(state))
                .compiled;
            if has_compiled {
                compiled();
            }
            let mut state = self.wait_until(timeout.saturating_sub(start.elapsed()), is_over);
            if let Some(answer) = state.answer.take() {
                return Some(answer.and_then(|output| complete(job, output)));
            }
            if !is_cut(&state) {
                // A page that is still awake answers this by coming back with a new device. One in a
                // sleeping phone does not, and that is no hang.
                state.orders = None;
                drop(state);
                drop(self.connected(RECOVERY_TIMEOUT)?);
                return Some(Err(Stop::Outcome(Outcome::Hang(format!(
                    "no answer {}",
                    crate::worker::stage(has_compiled)
                )))));
            }
        }
        self.dismiss();
        None
    }
}

/// A page is someone else's code, so callers must not rely on it for the shape of an output.
fn complete(job: &Job, output: Output) -> Result<Output, Stop> {
    let mut sizes = Vec::new();
    Plan::of(job).unroll(|step| {
        if let crate::engine::Step::Read(range) = step {
            sizes.push(range.size);
        }
        Ok(())
    })?;
    let fits = output.reads.iter().map(|read| read.len() as u64).eq(sizes)
        && output.nanoseconds.len() as u64 == Totals::of(&job.commands).timed;
    if fits {
        Ok(output)
    } else {
        Err(Stop::Failed(
            "the page's answer does not fit the job".into(),
        ))
    }
}

fn bounded(text: String) -> String {
    text.chars().take(16 << 10).collect()
}

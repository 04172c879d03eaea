//! Telling the operator's URL of new and regressed findings, at least once each.

use std::collections::VecDeque;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use axum::http::Uri;
use proto::{Finding, FindingId, Notice, State, Summary};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use ureq::tls::{Certificate, TlsConfig};

use crate::store::Table;
use crate::{Error, Farm, Result, Store, now, random};

const POLL: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
const ANSWER_TIME: Duration = Duration::from_secs(10);
/// How long a coordinator that stops goes on posting. The rest waits in the store.
const FAREWELL: Duration = Duration::from_secs(2);
const GIVE_UP: Duration = Duration::from_secs(7 * 86_400);

/// Its address is often a secret, so it is never shown.
#[derive(Clone)]
pub struct Webhook(Uri);

impl FromStr for Webhook {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_web = |uri: &Uri| matches!(uri.scheme_str(), Some("http" | "https"));
        let uri = text.trim().parse().ok().filter(is_web);
        uri.map(Self)
            .ok_or_else(|| Error::Invalid("the --webhook must be an http or https address".into()))
    }
}

#[derive(Clone, Default)]
pub(crate) struct Health {
    pub waiting: u64,
    pub failures: u64,
    /// Why the last post failed, if it did.
    pub problem: Option<String>,
}

/// A notice reaches the disk in the same batch as its finding.
#[derive(Default)]
pub(crate) struct Outbox {
    /// Absent with no webhook.
    waiting: Option<VecDeque<Notice>>,
    health: Health,
}

impl Outbox {
    pub fn open(store: &Store) -> Result<Self> {
        let mut notices: Vec<Notice> = store.load(Table::Notice)?.into_values().collect();
        notices.sort_by_key(|notice| notice.at);
        Ok(Self {
            waiting: Some(notices.into()),
            ..Self::default()
        })
    }

    pub fn is_open(&self) -> bool {
        self.waiting.is_some()
    }

    pub fn add(&mut self, notice: Notice, store: &mut Store) {
        tracing::info!(finding = notice.finding, "a finding is {}", event(&notice));
        if let Some(waiting) = &mut self.waiting {
            store.put(Table::Notice, notice.id, &notice);
            waiting.push_back(notice);
        }
    }

    fn first(&self) -> Option<Notice> {
        self.waiting.as_ref()?.front().cloned()
    }

    /// A notice that failed goes to the back, in case it is the only one that is refused.
    fn settle(&mut self, problem: Option<String>, store: &mut Store) {
        let Some(waiting) = &mut self.waiting else {
            return;
        };
        let Some(notice) = waiting.pop_front() else {
            return;
        };
        let is_stale = now().saturating_sub(notice.at) > GIVE_UP.as_millis() as u64;
        if let Some(problem) = &problem {
            self.health.failures += 1;
            let next = if is_stale {
                "giving up"
            } else {
                "trying again"
            };
            tracing::warn!(
                finding = notice.finding,
                problem,
                "the webhook failed; {next}"
            );
        }
        if problem.is_none() || is_stale {
            store.delete(Table::Notice, notice.id);
        } else {
            waiting.push_back(notice);
        }
        self.health.problem = problem;
    }

    pub fn health(&self) -> Health {
        Health {
            waiting: self.waiting.as_ref().map_or(0, VecDeque::len) as u64,
            ..self.health.clone()
        }
    }
}

/// A finding is new once it is reduced: before that, its hits may be those of a known one.
pub(crate) fn notice(old: Option<&Finding>, new: &Finding) -> Option<Notice> {
    let is_new = old.is_none() && new.provisional.is_none() && new.state() != State::Ignored;
    let regressed =
        new.state() == State::Regressed && old.is_some_and(|old| old.state != new.state);
    (is_new || regressed).then(|| Notice {
        id: random(),
        at: now(),
        finding: new.id.clone(),
        regressed,
    })
}

fn event(notice: &Notice) -> &'static str {
    if notice.regressed { "regressed" } else { "new" }
}

#[derive(Clone)]
pub(crate) struct Courier {
    farm: Arc<Farm>,
    webhook: Webhook,
    /// Where readers reach the dashboard.
    dashboard: String,
    client: ureq::Agent,
}

#[derive(PartialEq)]
enum Turn {
    Idle,
    Delivered,
    Failed,
}

impl Courier {
    pub fn new(farm: Arc<Farm>, webhook: Webhook, dashboard: &str) -> Result<Self> {
        {
            let mut state = farm.state()?;
            state.outbox = Outbox::open(&state.store)?;
        }
        let authorities = rustls_native_certs::load_native_certs().certs;
        let authorities = authorities
            .iter()
            .map(|it| Certificate::from_der(it).to_owned());
        let tls = TlsConfig::builder()
            .root_certs(authorities.into())
            .unversioned_rustls_crypto_provider(proto::crypto());
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .timeout_global(Some(ANSWER_TIME))
            .http_status_as_error(false)
            // Findings go to the operator's address and to no other.
            .max_redirects(0)
            .user_agent(concat!("shaderfarm/", env!("CARGO_PKG_VERSION")));
        Ok(Self {
            farm,
            webhook,
            dashboard: dashboard.into(),
            client: config.build().into(),
        })
    }

    pub async fn run(self, mut closing: watch::Receiver<bool>) {
        let mut closed = closing.clone();
        let deliver = async {
            let mut pause = POLL;
            loop {
                let is_last = *closing.borrow_and_update();
                pause = match self.turn().await.unwrap_or(Turn::Failed) {
                    Turn::Delivered => Duration::ZERO,
                    _ if is_last => return,
                    Turn::Idle => POLL,
                    Turn::Failed => (2 * pause.max(POLL)).min(LONGEST_PAUSE),
                };
                let _ = timeout(pause, closing.changed()).await;
            }
        };
        let farewell = async {
            let _ = closed.wait_for(|&closing| closing).await;
            sleep(FAREWELL).await;
        };
        tokio::select! {
            () = deliver => {}
            () = farewell => {}
        }
    }

    async fn turn(&self) -> Result<Turn> {
        let next = self.farm.off_thread(|farm| {
            let Some(notice) = farm.state()?.outbox.first() else {
                return Ok(None);
            };
            let id = notice.finding.clone();
            match farm.get_finding(FindingId { id }) {
                Err(Error::NotFound(_)) => Ok(Some((notice, None))),
                view => Ok(Some((notice, view?.summary))),
            }
        });
        let (notice, summary) = match next.await? {
            None => return Ok(Turn::Idle),
            // Its cases no longer failed, so there is nothing to tell.
            Some((_, None)) => return self.settle(None).await,
            Some((notice, Some(summary))) => (notice, summary),
        };
        let request = self.client.post(&self.webhook.0);
        let body = self.body(&notice, &summary).to_string();
        let answer = spawn_blocking(move || request.content_type("application/json").send(body));
        let problem = match answer.await {
            Ok(Ok(answer)) if answer.status().is_success() => None,
            Ok(Ok(answer)) => Some(format!("it answered {}", answer.status())),
            Ok(Err(ureq::Error::BadUri(_))) | Err(_) => Some("its address is wrong".into()),
            Ok(Err(error)) => Some(error.to_string()),
        };
        self.settle(problem).await
    }

    async fn settle(&self, problem: Option<String>) -> Result<Turn> {
        self.farm
            .off_thread(move |farm| {
                let turn = problem.as_ref().map_or(Turn::Delivered, |_| Turn::Failed);
                farm.durably(|state| {
                    state.outbox.settle(problem, &mut state.store);
                    Ok(turn)
                })
            })
            .await
    }

    fn body(&self, notice: &Notice, finding: &Summary) -> Value {
        let url = format!("{}/findings/{}", self.dashboard, finding.id);
        let (event, failure) = (event(notice), finding.failure());
        let outside = format!("{} on {}", finding.title, finding.seen_on());
        // Chat programs show `text`, and take no markup or mention from a code span.
        let outside = proto::plain(&outside).replace(['`', '<', '>'], " ");
        json!({
            "id": format!("{:016x}", notice.id),
            "event": event,
            "at": crate::date(notice.at),
            "text": format!("shaderfarm: {event} {failure}: `{outside}` {url}"),
            "finding": {
                "id": finding.id,
                "kind": failure.to_string(),
                "state": finding.state().to_string(),
                "blame": finding.blame().to_string(),
                "hits": finding.hits,
                "title": finding.title,
                "found_on": finding.found_on,
                "regressed_on": Some(&finding.regressed_on).filter(|it| !it.is_empty()),
                "url": url,
            },
        })
    }
}

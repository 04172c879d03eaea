//! Browsers that have signed in, and tickets with which one may. Both end with the process.
//!
//! A browser never keeps the token itself: it sends a host's cookies to every port of that host.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use proto::{DashboardTicket, fingerprint};

use crate::access::new_secret;
use crate::{Farm, Result};

/// Since its last use.
pub const LIFETIME: Duration = Duration::from_secs(14 * 86_400);
const MAX_PER_TOKEN: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Pass {
    /// Buys one session.
    Ticket,
    Session,
}

struct Entry {
    /// Its role is looked up with each request, so revoking it ends the session.
    token: String,
    used: Instant,
}

#[derive(Default)]
pub(crate) struct Sessions(Mutex<HashMap<(Pass, String), Entry>>);

fn key(pass: Pass, secret: &str) -> (Pass, String) {
    (pass, fingerprint(secret.as_bytes()))
}

impl Sessions {
    fn entries(&self) -> MutexGuard<'_, HashMap<(Pass, String), Entry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the secret that stands for the token from now on.
    pub fn issue(&self, pass: Pass, token: &str) -> String {
        let token = proto::secret(token).to_owned();
        let mut entries = self.entries();
        entries.retain(|_, entry| entry.used.elapsed() < LIFETIME);
        let alike = (entries.iter()).filter(|(key, entry)| key.0 == pass && entry.token == token);
        if alike.clone().count() >= MAX_PER_TOKEN
            && let Some((oldest, _)) = alike.min_by_key(|(_, entry)| entry.used)
        {
            let oldest = oldest.clone();
            entries.remove(&oldest);
        }
        let (secret, used) = (new_secret(), Instant::now());
        entries.insert(key(pass, &secret), Entry { token, used });
        secret
    }

    pub fn token(&self, session: &str) -> Option<String> {
        let mut entries = self.entries();
        let entry = entries.get_mut(&key(Pass::Session, session))?;
        (entry.used.elapsed() < LIFETIME).then(|| {
            entry.used = Instant::now();
            entry.token.clone()
        })
    }

    /// Ends it, and returns its token.
    pub fn take(&self, pass: Pass, secret: &str) -> Option<String> {
        let entry = self.entries().remove(&key(pass, secret))?;
        (entry.used.elapsed() < LIFETIME).then_some(entry.token)
    }
}

impl Farm {
    pub(crate) fn open_dashboard(&self, token: &str) -> Result<DashboardTicket> {
        Ok(DashboardTicket {
            ticket: self.sessions.issue(Pass::Ticket, token),
            has_webhook: self.state()?.outbox.is_open(),
        })
    }
}

//! Amber scripts on their way through the fleet. They live in memory, for as long as someone asks.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use proto::{Acknowledged, Script, ScriptIds, ScriptResult, ScriptResults, ScriptTask};

use crate::error::require;
use crate::fleet::{Fleet, Job};
use crate::{Error, Farm, Result};

const MAX_WAITING_BYTES: usize = 256 << 20;
const MAX_WAITING: usize = 4096;
/// A script that nobody has asked about for this long is dropped.
const FORGOTTEN: Duration = Duration::from_secs(30);

struct Entry {
    script: Script,
    /// By kind.
    reports: BTreeMap<u32, Vec<u8>>,
    asked: Instant,
}

#[derive(Default)]
pub(crate) struct Scripts(BTreeMap<u64, Entry>);

impl Scripts {
    pub fn offer(&self, kind: u32, fleet: &Fleet) -> Option<(Job, ScriptTask)> {
        self.0.iter().find_map(
            |(
                &id,
                Entry {
                    script, reports, ..
                },
            )| {
                let job = Job::Script { id, kind };
                let wanted = script.kinds.contains(&kind) && !reports.contains_key(&kind);
                (wanted && fleet.is_free(&job)).then(|| {
                    let task = ScriptTask {
                        id,
                        bundle: script.bundle.clone(),
                        timeout_seconds: script.timeout_seconds,
                    };
                    (job, task)
                })
            },
        )
    }

    pub fn take(&mut self, id: u64, kind: u32, report: Vec<u8>) {
        if let Some(entry) = self.0.get_mut(&id) {
            entry.reports.entry(kind).or_insert(report);
            if entry
                .script
                .kinds
                .iter()
                .all(|kind| entry.reports.contains_key(kind))
            {
                entry.script.bundle = Vec::new();
            }
        }
    }

    pub fn expire(&mut self) {
        self.0.retain(|_, entry| entry.asked.elapsed() < FORGOTTEN);
    }
}

impl Farm {
    pub fn submit_script(&self, script: Script) -> Result<Acknowledged> {
        require!(
            script.timeout_seconds > 0.0 && script.timeout_seconds <= 3600.0,
            "on the fleet, --timeout is at most an hour"
        );
        {
            let waiting = &mut self.state()?.scripts.0;
            let bundles = waiting.values().map(|entry| entry.script.bundle.len());
            let unfinished: Vec<_> = bundles.filter(|&bytes| bytes > 0).collect();
            require!(
                unfinished.len() < MAX_WAITING
                    && unfinished.iter().sum::<usize>() + script.bundle.len() <= MAX_WAITING_BYTES,
                "too many scripts wait for the fleet; try again later"
            );
            waiting.entry(script.id).or_insert(Entry {
                script,
                reports: BTreeMap::new(),
                asked: Instant::now(),
            });
        }
        self.news.notify_waiters();
        Ok(Acknowledged {})
    }

    /// The results of those scripts that no kind will add to.
    pub fn get_script_results(&self, request: ScriptIds) -> Result<ScriptResults> {
        let state = &mut *self.state()?;
        let mut results = Vec::new();
        for id in request.ids {
            let entry = state.scripts.0.get_mut(&id).ok_or_else(|| {
                Error::NotFound(
                    "the coordinator restarted while the scripts ran; run them again".into(),
                )
            })?;
            entry.asked = Instant::now();
            let Entry {
                script, reports, ..
            } = entry;
            let settled = |&kind: &u32| {
                reports.contains_key(&kind)
                    || !state.fleet.has_kind(kind)
                    || state.fleet.is_given_up(&Job::Script { id, kind })
            };
            if script.kinds.iter().all(settled) {
                let report = |kind| reports.get(kind).cloned().unwrap_or_default();
                let reports = script.kinds.iter().map(report).collect();
                results.push(ScriptResult { id, reports });
            }
        }
        Ok(ScriptResults { results })
    }
}

//! Running a case on a lab's device, and naming what went wrong.

use std::time::Duration;

use gpu::Outcome;
use ir::Case;
use ir::interpret::Results;
use reducer::Candidate;
use xxhash_rust::xxh3::Xxh3;

use super::job::{Language, Plan, differences};
use super::{Error, FailureKind, Lab};

const MAX_SIGNATURE_CHARS: usize = 200;

pub enum Seen {
    Results(Vec<Results>),
    Failed(Symptom),
    /// A bounded retry ran out.
    GaveUp,
    Unsupported,
}

#[derive(Clone)]
pub struct Symptom {
    pub kind: FailureKind,
    pub message: String,
    pub signature: String,
    /// Of a wrong result.
    pub observed: Results,
}

impl Symptom {
    pub fn wrong_result() -> Self {
        Self::with_message(FailureKind::WrongResult, String::new())
    }

    pub fn with_message(kind: FailureKind, message: String) -> Self {
        // What a hung driver last printed has nothing to do with why it hangs.
        let signature = if kind == FailureKind::Hang {
            String::new()
        } else {
            signature(&message)
        };
        Self {
            kind,
            signature,
            message,
            observed: Results::new(),
        }
    }

    /// Whether only the program can tell this failure from others, since no message does.
    pub fn is_anonymous(&self) -> bool {
        let bare_signal = self.message.starts_with("signal:") && self.message.lines().count() == 1;
        self.kind == FailureKind::WrongResult || bare_signal
    }

    /// Whether both are one failure, as far as can be told from outside.
    pub fn is_like(&self, other: &Self) -> bool {
        self.kind == other.kind && self.signature == other.signature
    }

    pub fn failure(&self, candidate: &Candidate) -> reducer::Failure {
        let word = differences(candidate, &self.observed)
            .next()
            .map(|(memory, word, ..)| (memory, word));
        reducer::Failure { word }
    }
}

impl Seen {
    pub fn of(plan: &Plan, outcome: Outcome) -> Self {
        let failed = |kind, message| Self::Failed(Symptom::with_message(kind, message));
        match outcome {
            Outcome::Done(output) => plan.results(&output).map_or(Self::GaveUp, Self::Results),
            Outcome::Unsupported(_) => Self::Unsupported,
            Outcome::Rejected(message) => failed(FailureKind::Rejected, message),
            Outcome::Crash(message) | Outcome::DeviceLost(message) => {
                failed(FailureKind::Crash, message)
            }
            Outcome::Hang(message) => failed(FailureKind::Hang, message),
        }
    }

    /// A failure that needs no reference to be seen.
    pub fn symptom(self) -> Option<Symptom> {
        match self {
            Self::Failed(symptom) => Some(symptom),
            _ => None,
        }
    }

    pub fn against(self, candidate: &Candidate) -> Option<Symptom> {
        match self {
            Self::Results(mut results) if results[0] != candidate.expected => Some(Symptom {
                observed: results.swap_remove(0),
                ..Symptom::wrong_result()
            }),
            other => other.symptom(),
        }
    }
}

impl Lab {
    pub(super) fn run(&mut self, case: &Case, timeout: Duration) -> Result<Seen, Error> {
        let plan = Plan::new(case, Language::of(self.device()));
        self.run_plan(&plan, timeout)
    }

    pub(super) fn run_plan(&mut self, plan: &Plan, timeout: Duration) -> Result<Seen, Error> {
        let _sharing = self.shared.sharing(self.worker.device());
        Ok(Seen::of(plan, self.worker.run(&plan.job, timeout)?))
    }

    /// For a caller that has the device to itself.
    pub(super) fn run_unguarded(&mut self, case: &Case, timeout: Duration) -> Result<Seen, Error> {
        let plan = Plan::new(case, Language::of(self.device()));
        Ok(Seen::of(&plan, self.worker.run(&plan.job, timeout)?))
    }

    /// Runs a candidate until it has failed `enough` times like `wanted`, or `runs` times in all.
    pub(super) fn failures(
        &mut self,
        candidate: &Candidate,
        wanted: &Symptom,
        runs: u32,
        enough: usize,
        timeout: Duration,
    ) -> Result<Vec<Symptom>, Error> {
        let plan = Plan::new(&candidate.case, Language::of(self.device()));
        let mut failures = Vec::new();
        for _ in 0..runs {
            if wanted.kind != FailureKind::WrongResult {
                self.worker.forget_pipelines();
            }
            match self.run_plan(&plan, timeout)?.against(candidate) {
                Some(symptom) if symptom.is_like(wanted) => failures.push(symptom),
                // Another bug, which could cost a whole timeout each time.
                Some(symptom) if symptom.kind != FailureKind::WrongResult => break,
                _ => {}
            }
            if failures.len() == enough {
                break;
            }
        }
        Ok(failures)
    }

    pub(super) fn count_failures(
        &mut self,
        candidate: &Candidate,
        wanted: &Symptom,
        runs: u32,
    ) -> Result<u32, Error> {
        Ok(self
            .failures(candidate, wanted, runs, usize::MAX, self.timeout)?
            .len() as u32)
    }
}

pub fn digest(results: &[Results]) -> u64 {
    let mut hasher = Xxh3::new();
    results
        .iter()
        .flatten()
        .for_each(|words| hasher.update(bytemuck::cast_slice(words)));
    hasher.digest()
}

/// A message without what changes from case to case: numbers, addresses, names and quoted source.
fn signature(message: &str) -> String {
    let is_prose = |line: &&str| {
        let is_code =
            line.contains([';', '{', '}', '│', '^', '┌']) || line.starts_with(['%', '|', '@']);
        !line.is_empty() && !is_code
    };
    let words = message
        .lines()
        .map(str::trim)
        .filter(is_prose)
        .flat_map(str::split_whitespace);
    let mut kept: Vec<&str> = words
        .filter(|word| !word.contains(|c: char| c.is_ascii_digit()))
        .collect();
    kept.dedup();
    kept.join(" ").chars().take(MAX_SIGNATURE_CHARS).collect()
}

#[cfg(test)]
mod tests {
    use super::signature;

    #[test]
    fn messages_that_differ_in_numbers_and_source_have_one_signature() {
        let first = "error: bad swizzle of v12 at 0x7f00\n  ┌─ wgsl:3:9\n3 │ let v1 = a.xy;";
        let second = "error: bad swizzle of v3 at 0x55aa\n  ┌─ wgsl:41:2\n41 │ var v7 = b.wz;";
        assert_eq!(signature(first), "error: bad swizzle of at");
        assert_eq!(signature(first), signature(second));
        assert_ne!(
            signature(first),
            signature("error: bad index of v12 at 0x7f00")
        );
    }
}

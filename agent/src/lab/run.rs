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
const REASON_WORDS: usize = 6;
/// How the message of a lost device starts.
const DEVICE_LOST: &str = "device lost";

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
    /// It happened on the GPU, where another worker's case could have caused it.
    pub contagious: bool,
    /// Of a wrong result.
    pub observed: Results,
}

impl Symptom {
    pub fn wrong_result() -> Self {
        Self::with_message(FailureKind::WrongResult, String::new())
    }

    pub fn device_lost(why: &str) -> Self {
        Self::with_message(FailureKind::Crash, format!("{DEVICE_LOST}: {why}"))
    }

    pub fn with_message(kind: FailureKind, message: String) -> Self {
        let is_lost = message.starts_with(DEVICE_LOST);
        // What the driver last printed, or which call noticed, says nothing of why the GPU stopped.
        let signature = match kind {
            FailureKind::Hang => String::new(),
            _ if is_lost => DEVICE_LOST.into(),
            _ => signature(kind, &message),
        };
        Self {
            kind,
            signature,
            contagious: is_lost
                || kind == FailureKind::Hang && message.contains(gpu::WHILE_RUNNING),
            message,
            observed: Results::new(),
        }
    }

    /// Whether only the program can tell this failure from others, since no message does.
    pub fn is_anonymous(&self) -> bool {
        match self.kind {
            FailureKind::Crash => !ir::cause::is_telling(&self.signature),
            FailureKind::WrongResult | FailureKind::Hang => true,
            FailureKind::Rejected | FailureKind::ForbiddenOutcome => false,
        }
    }

    /// Whether both are one failure, as far as can be told from outside.
    pub fn is_like(&self, other: &Self) -> bool {
        // A driver may leave a hung shader be, or give up its device once others wait for the GPU.
        self.contagious == other.contagious
            && (self.contagious || self.kind == other.kind && self.signature == other.signature)
    }

    pub fn failure(&self, candidate: &Candidate) -> reducer::Failure {
        let word = differences(candidate, &self.observed)
            .next()
            .map(|(memory, word, ..)| (memory, word));
        let observed = digest(std::slice::from_ref(&self.observed));
        reducer::Failure { word, observed }
    }
}

impl Seen {
    pub fn of(plan: &Plan, outcome: Outcome) -> Self {
        let failed = |kind, message| Self::Failed(Symptom::with_message(kind, message));
        match outcome {
            Outcome::Done(output) => plan.results(&output).map_or(Self::GaveUp, Self::Results),
            Outcome::Unsupported(_) => Self::Unsupported,
            Outcome::Rejected(message) => failed(FailureKind::Rejected, message),
            Outcome::Crash(message) => failed(FailureKind::Crash, message),
            Outcome::DeviceLost(why) => Self::Failed(Symptom::device_lost(&why)),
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
        let timeout = timeout.saturating_mul(plan.patience);
        Ok(Seen::of(plan, self.worker.run(&plan.job, timeout)?))
    }

    /// Tries again after a failure that the machine or another worker could have caused.
    pub(super) fn run_again(
        &mut self,
        candidate: &Candidate,
        first: &Symptom,
    ) -> Result<Option<Symptom>, Error> {
        // A compiler may be merely slow on a busy machine.
        let compiling = first.kind == FailureKind::Hang && !first.contagious;
        let timeout = self.timeout * (1 + u32::from(compiling));
        match self.run(&candidate.case, timeout)?.against(candidate) {
            Some(symptom) if self.stalls_gpu(&symptom) => self.run_alone(candidate),
            symptom => Ok(symptom),
        }
    }

    /// Whether a case that fails so holds up other jobs, which may then seem to fail too.
    pub(super) fn stalls_gpu(&self, symptom: &Symptom) -> bool {
        symptom.contagious && !self.device().software
    }

    /// Opens the device and compiles a plan, so that a short timeout need only cover its running.
    fn prepare(&mut self, plan: &Plan) -> Result<(), Error> {
        let mut job = plan.job.clone();
        let commands = job.commands;
        job.commands = vec![gpu::Command::Repeat { count: 0, commands }];
        let _sharing = self.shared.sharing(self.worker.device());
        let timeout = self.timeout.saturating_mul(plan.patience);
        self.worker.run(&job, timeout)?;
        Ok(())
    }

    /// Runs a candidate while no other lab uses the device. All wait meanwhile, so a hang gets only
    /// a share of the timeout: it has had the whole once already.
    fn run_alone(&mut self, candidate: &Candidate) -> Result<Option<Symptom>, Error> {
        let plan = Plan::new(&candidate.case, Language::of(self.device()));
        self.prepare(&plan)?;
        let _alone = self.shared.alone_on(self.worker.device());
        let timeout = (self.timeout / 5)
            .max(Duration::from_secs(1))
            .saturating_mul(plan.patience);
        Ok(Seen::of(&plan, self.worker.run(&plan.job, timeout)?).against(candidate))
    }

    /// How a candidate stalls the GPU when no other worker's case can be the cause.
    pub(super) fn stalls_alone(&mut self, candidate: &Candidate) -> Result<Option<Symptom>, Error> {
        Ok(self.run_alone(candidate)?.filter(|seen| seen.contagious))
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
            if wanted.kind == FailureKind::WrongResult {
                self.scramble_for(&candidate.case.program)?;
            } else {
                self.worker.forget_pipelines();
            }
            if wanted.contagious && timeout < self.timeout {
                self.prepare(&plan)?;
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
fn signature(kind: FailureKind, message: &str) -> String {
    let is_prose =
        |line: &str| !line.contains([';', '│', '┌']) && !line.starts_with(['%', '|', '@', '^']);
    let mut prose = String::new();
    for line in message.lines() {
        // What a crash indents is a dump of the program or of the stack. If the reason came before
        // it, the rest only says where.
        if kind == FailureKind::Crash && line.starts_with([' ', '\t']) {
            if ir::cause::is_telling(&prose) {
                break;
            }
        } else if is_prose(line.trim()) {
            prose.extend([line.trim(), "\n"]);
        }
    }
    fn words(text: &str) -> impl Iterator<Item = &str> {
        text.split_whitespace()
            .filter(|word| *word != "=" && !word.contains(|c: char| c.is_ascii_digit()))
    }
    if kind != FailureKind::Rejected {
        return words(&prose)
            .collect::<Vec<_>>()
            .join(" ")
            .chars()
            .take(MAX_SIGNATURE_CHARS)
            .collect();
    }
    // A refusal ends with its reason. Before that it says where, and after its first words, of which types.
    let anywhere = prose.replace("Entry point main at Compute", "Function");
    let last_line = anywhere.lines().last().unwrap_or_default();
    let clauses = last_line
        .split('{')
        .next()
        .into_iter()
        .chain(last_line.rsplit_once("} ").map(|(_, rest)| rest));
    let reason = clauses
        .flat_map(|text| text.split(": "))
        .filter(|clause| words(clause).count() > 1)
        .last();
    words(reason.unwrap_or(last_line))
        .take(REASON_WORDS)
        .collect::<Vec<_>>()
        .join(" ")
}

#[cfg(test)]
mod tests {
    use super::FailureKind::{Crash, Hang, Rejected};
    use super::{Symptom, signature};

    #[test]
    fn a_compiler_that_takes_long_is_no_shader_that_never_ends() {
        let [compiling, running] = ["no answer while compiling", "no answer while running"]
            .map(|message| Symptom::with_message(Hang, message.into()));
        assert!(!compiling.is_like(&running) && !running.is_like(&compiling));
    }

    #[test]
    fn a_crash_is_known_by_its_words_without_their_numbers() {
        let told = |message| signature(Crash, message);
        assert_eq!(
            told("bad phi v12 at 0x7f00\nsignal: 6 (SIGABRT)"),
            "bad phi at signal: (SIGABRT)"
        );
        assert_ne!(told("bad phi v12"), told("bad index v12"));
        assert_eq!(
            told("Cannot select: splat\n  add\n    load\nIn main"),
            told("Cannot select: splat\n  shl\nIn main.resume")
        );
        assert_ne!(
            told("signal: 6\n  add\nbad phi"),
            told("signal: 6\n  add\nbad index")
        );
    }

    #[test]
    fn a_refusal_is_known_by_its_reason_wherever_it_arose() {
        let stage = "Pipeline constant error in Stages { webgpu: Stages(COMPUTE) } shader: ";
        let quoted = "error: Function [1] 'f1' is invalid\n  ┌─ :3:9\n3 │ let v1 = a >> b;\n  = ";
        for (message, reason) in [
            (
                format!("{stage}Function [0] 'f0' is invalid"),
                "Function is invalid",
            ),
            (
                format!("{stage}Entry point main at Compute is invalid"),
                "Function is invalid",
            ),
            (
                format!("{stage}<< operation overflowed"),
                "<< operation overflowed",
            ),
            (
                format!("{quoted}Shift amount exceeds the bit width of Vector {{ size: Bi }}"),
                "Shift amount exceeds the bit width",
            ),
            (
                format!(
                    "{quoted}Shift amount exceeds the bit width of Scalar(Scalar {{ kind: Uint }})"
                ),
                "Shift amount exceeds the bit width",
            ),
            (
                "vkCreateComputePipelines: ERROR_UNKNOWN\nNVVM compilation failed: 3".into(),
                "NVVM compilation failed",
            ),
        ] {
            assert_eq!(signature(Rejected, &message), reason);
        }
    }
}

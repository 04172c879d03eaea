//! Running a case for a while, and counting its outcomes.

use std::time::{Duration, Instant};

use generator::litmus::{Case, Class, Outcome, Rule};
use gpu::Worker;

use super::rig::Rig;
use crate::lab::job::Language;
use crate::lab::run::Symptom;
use crate::lab::{Error, FailureKind, Lab};

/// Long enough to hide a job's overhead.
const BATCH: Duration = Duration::from_millis(250);

pub enum Sample {
    Counted(Histogram),
    /// The driver crashed, or refused the harness.
    Failed(Failure),
    /// Nothing can be said, for this reason.
    Void(String),
}

pub struct Failure(pub(super) Symptom);

#[derive(Clone, Debug, Default)]
pub struct Histogram {
    /// Each by the number of the outcome.
    classes: Vec<Class>,
    counts: Vec<u64>,
    pub instances: u64,
    pub rounds: u64,
    /// With a forbidden outcome. Known only where a [`Limit`] asks for some.
    pub(super) failing_rounds: u64,
    /// By the host's clock, with each job's upload and read-back, but without compiling.
    pub seconds: f64,
    /// Instances a second in the longest job, which is what a long run comes to.
    pub(super) pace: f64,
}

impl Histogram {
    /// The outcomes that were seen.
    pub fn outcomes(&self) -> impl Iterator<Item = (Outcome, Class, u64)> {
        let all = (0..).zip(&self.classes).zip(&self.counts);
        all.map(|((outcome, &class), &count)| (Outcome(outcome), class, count))
            .filter(|&(.., count)| count > 0)
    }

    pub fn count(&self, outcome: Outcome) -> u64 {
        self.counts[outcome.0 as usize]
    }

    pub fn class(&self, outcome: Outcome) -> Class {
        self.classes[outcome.0 as usize]
    }

    /// Of one class; the forbidden ones are together, whatever the rule.
    pub fn total(&self, like: Class) -> u64 {
        let alike = self.outcomes().filter(|it| it.1.name() == like.name());
        alike.map(|(.., count)| count).sum()
    }

    pub fn forbidden(&self) -> u64 {
        self.total(Class::Forbidden(Rule::ReadsFrom))
    }

    /// The forbidden outcome that was seen most.
    pub fn offence(&self) -> Option<(Outcome, Rule)> {
        let forbidden = self.outcomes().filter(|it| it.1.rule().is_some());
        let (outcome, class, _) = forbidden.max_by_key(|&(.., count)| count)?;
        Some((outcome, class.rule()?))
    }

    fn add(&mut self, batch: &Self) {
        if batch.rounds > self.rounds / 2 {
            self.pace = batch.instances as f64 / batch.seconds;
        }
        for (count, more) in self.counts.iter_mut().zip(&batch.counts) {
            *count += more;
        }
        self.instances += batch.instances;
        self.rounds += batch.rounds;
        self.failing_rounds += batch.failing_rounds;
        self.seconds += batch.seconds;
    }
}

/// A sample ends with whichever comes first.
#[derive(Clone, Copy)]
pub(super) struct Limit {
    pub time: Duration,
    pub rounds: u64,
    pub failing_rounds: Option<u64>,
}

struct Bench<'a> {
    worker: &'a mut Worker,
    timeout: Duration,
    rig: Rig,
    case: &'a Case,
    blank: Histogram,
    by_round: bool,
}

impl Bench<'_> {
    /// One job, or the sample that its failure makes.
    fn batch(&mut self, rounds: u32) -> Result<Result<Histogram, Sample>, Error> {
        let rig = &mut self.rig;
        let each_round = self.by_round.then(|| rig.read(Case::FORBIDDEN));
        rig.job.commands = vec![rig.rounds(rounds, each_round), rig.read(Case::HISTOGRAM)];
        let started = Instant::now();
        let failed = |kind, why| Sample::Failed(Failure(Symptom::with_message(kind, why)));
        let mut reads = match self.worker.run(&rig.job, self.timeout)? {
            gpu::Outcome::Done(output) => output.reads,
            gpu::Outcome::Rejected(why) => return Ok(Err(failed(FailureKind::Rejected, why))),
            gpu::Outcome::Crash(why) => return Ok(Err(failed(FailureKind::Crash, why))),
            gpu::Outcome::DeviceLost(why) => {
                return Ok(Err(Sample::Failed(Failure(Symptom::device_lost(&why)))));
            }
            gpu::Outcome::Unsupported(why) => return Ok(Err(Sample::Void(format!("needs {why}")))),
            // The size of the job was our choice, so this tells nothing about the driver.
            gpu::Outcome::Hang(why) => return Ok(Err(Sample::Void(why))),
        };
        let seconds = started.elapsed().as_secs_f64();
        let cells: Vec<u32> = bytemuck::pod_collect_to_vec(&reads.pop().unwrap_or_default());
        let copies = cells.chunks(cells.len().div_ceil(self.blank.counts.len()).max(1));
        // The count of forbidden instances changes in each round that has one.
        reads.insert(0, vec![0; 4]);
        reads.dedup();
        let batch = Histogram {
            counts: (copies.map(|it| it.iter().copied().map(u64::from).sum())).collect(),
            instances: u64::from(rounds) * u64::from(self.case.tuning().instances()),
            rounds: rounds.into(),
            failing_rounds: reads.len() as u64 - 1,
            seconds,
            ..self.blank.clone()
        };
        let counted: u64 = batch.counts.iter().sum();
        if counted != batch.instances {
            let why = format!("it counted {counted} of {} instances", batch.instances);
            return Ok(Err(Sample::Void(why)));
        }
        Ok(Ok(batch))
    }
}

impl Lab {
    /// Runs a case for about this long, alone on the device.
    pub fn sample(&mut self, case: &Case, time: Duration) -> Result<Sample, Error> {
        let limit = Limit {
            time,
            rounds: u64::MAX,
            failing_rounds: None,
        };
        self.sample_until(case, limit)
    }

    pub(super) fn sample_until(&mut self, case: &Case, limit: Limit) -> Result<Sample, Error> {
        let (device, classes) = (self.device().clone(), case.classes());
        let mut total = Histogram {
            counts: vec![0; classes.len()],
            classes,
            ..Histogram::default()
        };
        let mut bench = Bench {
            worker: &mut self.worker,
            timeout: self.timeout,
            rig: Rig::new(&case.kernels(), Language::of(&device)),
            case,
            blank: total.clone(),
            by_round: limit.failing_rounds.is_some(),
        };
        // Others may use the device while this round compiles. Its time is no test's.
        let sharing = self.shared.sharing(&device);
        match bench.batch(1)? {
            Ok(first) if first.forbidden() == 0 => {}
            Ok(first) => total.add(&Histogram {
                seconds: 0.0,
                ..first
            }),
            Err(sample) => return Ok(sample),
        }
        drop(sharing);

        let _alone = self.shared.alone_on(&device);
        let (mut rounds, longest) = (1, BATCH.min(self.timeout / 8).as_secs_f64());
        loop {
            let batch = match bench.batch(rounds)? {
                Ok(batch) => batch,
                // What was seen stays seen.
                Err(Sample::Void(_)) if total.forbidden() > 0 => break,
                Err(sample) => return Ok(sample),
            };
            total.add(&batch);
            let left = limit.time.as_secs_f64() - total.seconds;
            let enough = limit.failing_rounds.unwrap_or(u64::MAX);
            if left < limit.time.as_secs_f64().min(longest) / 8.0
                || total.rounds >= limit.rounds
                || total.failing_rounds >= enough
            {
                break;
            }
            let fitting = (f64::from(rounds) * left.min(longest) / batch.seconds) as u64;
            let most = match limit.failing_rounds {
                Some(_) => (limit.rounds - total.rounds).min(total.rounds * 8),
                None => limit.rounds - total.rounds,
            };
            // No count on the device may wrap.
            let countable = u32::MAX / case.tuning().instances();
            rounds = fitting.min(most).clamp(1, countable.into()) as u32;
        }
        Ok(Sample::Counted(total))
    }
}

//! Trying a seed, and confirming what it shows.

use std::time::{Duration, Instant};

use generator::Settings;
use ir::Case;
use ir::interpret::{self, Results};
use reducer::Candidate;

use super::job::{self, Language, Plan};
use super::run::{Seen, Symptom, digest};
use super::{Error, FailureKind, Hit, Lab, Trial, Verdict};

/// A failure that does not come back at once is tried this often, to learn how rare it is.
const RARE_FAILURE_RUNS: u32 = 60;

/// Notices a driver on which some programs run far longer than they take to compile.
#[derive(Default)]
pub(super) struct Pace {
    /// A running estimate of the median time of a case.
    usual: Option<Duration>,
    /// For so many more cases, the inputs go in stages, so that a crawling program can be cut short.
    wary_for: u32,
}

impl Pace {
    fn note(&mut self, took: Duration, crawled: bool) {
        let usual = self.usual.unwrap_or(took);
        self.usual = Some(usual.mul_f64(if took > usual { 1.05 } else { 0.95 }));
        self.wary_for = if crawled || took > usual * 12 {
            100
        } else {
            self.wary_for.saturating_sub(1)
        };
    }
}

impl Lab {
    pub fn try_seed(&mut self, settings: &Settings, seed: u64) -> Result<Trial, Error> {
        if let Some(draw) = generator::litmus::draw(settings, seed) {
            return self.try_litmus(draw);
        }
        let mut trial = Trial {
            dispatches: 0,
            expected: 0,
            observed: 0,
            verdict: Verdict::Skipped,
            litmus: None,
        };
        if !generator::needs(settings, seed).met_by(&self.abilities) {
            return Ok(trial);
        }
        let mut case = generator::generate(settings, seed);
        case.program.stress = self.tuning.and_then(|tuning| tuning.generated);
        let reference =
            || interpret::run(&case).map_err(|violation| Error::Generator { seed, violation });
        trial.expected = self
            .shared
            .reference(settings, seed, || Ok(digest(&reference()?)))?;
        let mut inputs = case.inputs.len();
        trial.verdict = match self.run_paced(&case)? {
            Seen::Unsupported => return Ok(trial),
            Seen::GaveUp => Verdict::Inconclusive,
            Seen::Failed(symptom) => self.confirm(&case, &symptom)?,
            Seen::Results(results) => {
                (trial.observed, inputs) = (digest(&results), results.len());
                if trial.observed == trial.expected {
                    Verdict::Pass
                } else {
                    let expected = reference()?;
                    let wrong: Vec<_> = (0..inputs)
                        .filter(|&input| results[input] != expected[input])
                        .collect();
                    self.confirm_wrong_result(&case, &wrong, &results)?
                }
            }
        };
        Ok(Trial {
            dispatches: inputs as u32 * case.program.launch.passes,
            ..trial
        })
    }

    /// Runs a case on all its inputs, or on the first few if the rest would cost many other cases.
    fn run_paced(&mut self, case: &Case) -> Result<Seen, Error> {
        let (started, all) = (Instant::now(), case.inputs.len());
        // The first stage pays for compiling, and the later ones show how fast the program runs.
        // On a GPU the time is mostly spent waiting for other workers, and tells nothing.
        let wary = self.pace.wary_for > 0 && self.device().software;
        let ends = if wary { vec![1, 3, 8, all] } else { vec![all] };
        let (mut results, mut shader) = (Vec::new(), None);
        for end in ends {
            let (stage, inputs) = (Instant::now(), &case.inputs[results.len()..end]);
            let plan = Plan::for_inputs(&case.program, inputs, Language::of(self.device()), shader);
            match self.run_plan(&plan, self.timeout)? {
                Seen::Results(more) => results.extend(more),
                other => return Ok(other),
            }
            shader = plan.job.pipelines.into_iter().next();
            let rest = stage.elapsed() * (all - end) as u32 / inputs.len() as u32;
            if end > 1
                && self
                    .pace
                    .usual
                    .is_some_and(|usual| rest > usual * 8 + Duration::from_millis(200))
            {
                break;
            }
        }
        self.pace.note(started.elapsed(), results.len() < all);
        Ok(Seen::Results(results))
    }

    /// Narrows a wrong result to one input that shows it alone.
    fn confirm_wrong_result(
        &mut self,
        case: &Case,
        wrong: &[usize],
        observed: &[Results],
    ) -> Result<Verdict, Error> {
        let symptom = Symptom::wrong_result();
        let mut first = None;
        for candidate in wrong
            .iter()
            .take(4)
            .filter_map(|&input| Candidate::new(case.only(input)))
        {
            if self.count_failures(&candidate, &symptom, 2)? == 2 {
                return self.hit(candidate, symptom, 1.0);
            }
            first.get_or_insert(candidate);
        }
        // With no wrong input, the case was cut short, and the rest of its inputs are untried.
        let Some(candidate) = first else {
            return Ok(Verdict::Inconclusive);
        };
        let failures = self.count_failures(&candidate, &symptom, RARE_FAILURE_RUNS)?;
        // The store that each invocation makes last was missing, and the failure never came back:
        // that is a dispatch cut short, by a reset that some other case caused.
        if failures == 0 && job::looks_unfinished(&candidate, &observed[wrong[0]]) {
            return Ok(Verdict::Inconclusive);
        }
        self.hit(
            candidate,
            symptom,
            f64::from(failures + 1) / f64::from(RARE_FAILURE_RUNS + 1),
        )
    }

    /// Runs a case that crashed or hung again, one input at a time: a program that only takes long
    /// over all its inputs together is no hang.
    fn confirm(&mut self, case: &Case, first: &Symptom) -> Result<Verdict, Error> {
        let started = Instant::now();
        let candidates =
            (0..case.inputs.len()).filter_map(|input| Candidate::new(case.only(input)));
        for (candidate, runs) in candidates.zip(1..) {
            match self.run_again(&candidate, first)? {
                // For all that is known yet, the earlier inputs would have failed on another try.
                Some(symptom) => return self.hit(candidate, symptom, 1.0 / f64::from(runs)),
                None if started.elapsed() > self.timeout => break,
                None => {}
            }
        }
        Ok(Verdict::Inconclusive)
    }

    fn hit(
        &mut self,
        mut candidate: Candidate,
        symptom: Symptom,
        reproduces: f64,
    ) -> Result<Verdict, Error> {
        if (reproduces == 1.0 || symptom.kind != FailureKind::WrongResult)
            && let Some(id) = self.recognise_frequent(&mut candidate, &symptom)?
        {
            return Ok(Verdict::Known(id));
        }
        let Symptom {
            kind,
            message,
            signature,
            ..
        } = symptom;
        Ok(Verdict::Hit(Hit {
            case: candidate.case.encode(),
            kind,
            message,
            signature,
            reproduces,
        }))
    }
}

//! Litmus tests and timed probes on one device.

mod export;
mod latency;
mod reduce;
mod rig;
mod sample;
mod tune;

use std::time::Duration;

use generator::litmus::{Accesses, Case, Draw, Placement, Profile, Test, Variant};

pub use latency::latency_script;
pub(super) use reduce::reduce;
use sample::Limit;
pub use sample::{Failure, Histogram, Sample};
pub use tune::Tuned;

use super::{Check, Error, FailureKind, Hit, Lab, Trial, Verdict};

/// How long a campaign's case runs on a GPU, and on a software driver, which reorders next to nothing.
const CASE_TIME: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(5)];
/// The same for a stored case, at most, if its rounds take longer.
const CHECK_TIME: [Duration; 2] = [Duration::from_secs(120), Duration::from_secs(1)];

/// A failure in a sample.
struct Sighting {
    kind: FailureKind,
    message: String,
    signature: String,
    title: String,
    /// They name the rule and not the test, since one fault shows in many tests.
    traits: Vec<String>,
}

impl Sighting {
    fn of(case: &Case, sample: &Sample) -> Option<Self> {
        let (test, variant) = (&case.test, case.variant);
        let seen = match sample {
            Sample::Void(_) => return None,
            Sample::Counted(seen) => seen,
            Sample::Failed(Failure(symptom)) => {
                return Some(Self {
                    kind: symptom.kind,
                    message: symptom.message.clone(),
                    signature: symptom.signature.clone(),
                    title: format!("the litmus test {} ({variant})", test.name()),
                    traits: vec!["litmus-harness".into()],
                });
            }
        };
        let (outcome, rule) = seen.offence()?;
        let mut traits = vec![format!("litmus-{}", rule.name())];
        traits.extend(match variant.placement {
            Placement::Across => Some("across-workgroups".into()),
            Placement::Within => None,
            Placement::Workgroup => Some("workgroup-memory".into()),
        });
        let modifies = variant.accesses == Accesses::ReadModifyWrite;
        traits.extend(modifies.then(|| "read-modify-write".into()));
        let outcome = test.spell(outcome);
        Some(Self {
            kind: FailureKind::ForbiddenOutcome,
            message: format!(
                "{test} ({variant}) gave {outcome}, against {}.",
                rule.text()
            ),
            signature: rule.name().into(),
            title: format!("{} ({variant}) breaks {}", test.name(), rule.name()),
            traits,
        })
    }

    fn hit(self, case: &Case, sample: &Sample) -> Hit {
        let reproduces = match sample {
            Sample::Counted(seen) => (seen.forbidden() as f64 / seen.rounds as f64).min(1.0),
            _ => 1.0,
        };
        Hit {
            case: case.encode(),
            kind: self.kind,
            message: self.message,
            signature: self.signature,
            reproduces,
        }
    }
}

impl Sample {
    /// What there is to report of the case that gave this sample.
    pub fn hit(&self, case: &Case) -> Option<Hit> {
        Some(Sighting::of(case, self)?.hit(case, self))
    }
}

impl Lab {
    /// For litmus cases, and for the stress in generated programs.
    pub fn set_tuning(&mut self, tuning: Option<Profile>) {
        self.tuning = tuning;
    }

    fn tuning(&self) -> Profile {
        self.tuning.unwrap_or_else(|| match self.device().software {
            true => Profile::default(),
            false => Profile::for_gpu(),
        })
    }

    /// With this lab's tuning. Nothing if the device's API lacks the variant.
    pub fn litmus_case(&self, test: &Test, variant: Variant) -> Option<Case> {
        let tuning = self.tuning().of(variant.placement);
        Case::new(test.clone(), variant, tuning, &self.abilities)
    }

    /// Like [`Lab::sample`], but a crash or a refusal counts only if it comes twice. A forbidden
    /// outcome among counts that add up needs no second sight.
    pub fn confirmed_sample(&mut self, case: &Case, time: Duration) -> Result<Sample, Error> {
        match self.sample(case, time)? {
            Sample::Failed(_) => self.sample(case, time),
            sample => Ok(sample),
        }
    }

    pub(super) fn try_litmus(&mut self, draw: Draw) -> Result<Trial, Error> {
        let mut trial = Trial {
            dispatches: 0,
            expected: 0,
            observed: 0,
            verdict: Verdict::Skipped,
            litmus: None,
        };
        let Some(case) = draw.case(&self.tuning(), &self.abilities) else {
            return Ok(trial);
        };
        let time = CASE_TIME[usize::from(self.device().software)];
        let sample = self.confirmed_sample(&case, time)?;
        trial.verdict = Verdict::Inconclusive;
        if let Sample::Counted(seen) = &sample {
            (trial.dispatches, trial.verdict) = (2 * seen.rounds as u32, Verdict::Pass);
            trial.litmus = Some(Box::new((case.clone(), seen.clone())));
        }
        if let Some(sighting) = Sighting::of(&case, &sample) {
            let known = self.shared.known(self.device()).into_iter().find(|known| {
                let explains = known.traits.iter().all(|it| sighting.traits.contains(it));
                [known.kind, sighting.kind] == [FailureKind::ForbiddenOutcome; 2] && explains
            });
            trial.observed = 1;
            trial.verdict = match known {
                Some(known) => Verdict::Known(known.id),
                None => Verdict::Hit(sighting.hit(&case, &sample)),
            };
        }
        Ok(trial)
    }

    /// One run is as many rounds as the case's script has.
    pub(super) fn check_litmus(&mut self, case: &Case, runs: u32) -> Result<Check, Error> {
        if !case.runs_on(&self.abilities) {
            return Ok(Check::CannotRun);
        }
        let limit = Limit {
            time: CHECK_TIME[usize::from(self.device().software)] / runs.max(1),
            rounds: case.rounds.max(1).into(),
            failing_rounds: None,
        };
        for run in 1..=runs {
            let sample = self.sample_until(case, limit)?;
            if let Sample::Void(_) = sample {
                return Ok(Check::CannotRun);
            }
            if let Some(Sighting { kind, .. }) = Sighting::of(case, &sample) {
                return Ok(Check::Ran {
                    runs: run,
                    failures: 1,
                    kind: Some(kind),
                    observed: 1,
                });
            }
        }
        Ok(Check::Ran {
            runs,
            failures: 0,
            kind: None,
            observed: 0,
        })
    }
}

#[cfg(test)]
mod tests {
    use generator::{Family, Settings};
    use ir::StressTuning;

    use crate::lab::job::{Language, Plan};

    #[test]
    fn a_tuning_reaches_generated_programs_as_input_and_stays_with_the_stored_case() {
        let settings = Settings {
            families: vec![Family::Stress],
            ..Settings::default()
        };
        let tuning = StressTuning {
            least_rounds: 40,
            ignored_bits: !3,
            gap: 31,
        };
        let mut reached = 0;
        for seed in 0..20 {
            let mut case = generator::generate(&settings, seed).only(0);
            let plain = Plan::new(&case, Language::Spirv).job;
            case.program.stress = Some(tuning);
            let stored = ir::Case::decode(&case.encode()).unwrap();
            let tuned = Plan::new(&stored, Language::Spirv).job;
            assert_eq!(plain.pipelines, tuned.pipelines);
            for (plain, tuned) in plain.buffers.iter().zip(&tuned.buffers) {
                if plain != tuned {
                    let words = tuning.words().map(u32::to_le_bytes);
                    assert_eq!(tuned.contents[..12], words.concat());
                    reached += 1;
                }
            }
        }
        assert!((5..=20).contains(&reached), "{reached}");
    }
}

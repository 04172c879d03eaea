//! Running a stored case, to see whether this device shows its failure.

use super::job::{Language, Plan};
use super::run::{Seen, digest};
use super::{Check, Error, FailureKind, Lab, decode};

/// A compiler may fail only now and then, so each run compiles anew. Failures that need more runs
/// than this come from the dispatch, which costs a hundredth as much.
const COMPILED_RUNS: u32 = 400;

impl Lab {
    pub fn check(&mut self, case: &[u8], runs: u32) -> Result<Check, Error> {
        if let Some(case) = generator::litmus::Case::decode(case)? {
            return self.check_litmus(&case, runs);
        }
        let candidate = decode(case)?;
        if !self.can_run(&candidate.case) {
            return Ok(Check::CannotRun);
        }
        let plan = Plan::new(&candidate.case, Language::of(self.device()));
        let mut results = candidate.expected.clone();
        let (mut counted, mut failures, mut kind) = (0, 0, None);
        for run in 0..runs {
            self.scramble_for(&candidate.case.program)?;
            if run < COMPILED_RUNS {
                self.worker.forget_pipelines();
            }
            let symptom = match self.run_plan(&plan, self.timeout)? {
                Seen::Unsupported => return Ok(Check::CannotRun),
                Seen::GaveUp => continue,
                Seen::Failed(first) if first.contagious || first.kind == FailureKind::Hang => {
                    self.run_again(&candidate, &first)?
                }
                seen => seen.against(&candidate),
            };
            counted += 1;
            let Some(symptom) = symptom else { continue };
            (failures, kind, results) = (failures + 1, Some(symptom.kind), symptom.observed);
            if symptom.kind != FailureKind::WrongResult {
                break;
            }
        }
        if counted == 0 {
            return Ok(Check::CannotRun);
        }
        let is_result = kind.is_none_or(|kind| kind == FailureKind::WrongResult);
        Ok(Check::Ran {
            runs: counted,
            failures,
            kind,
            observed: if is_result { digest(&[results]) } else { 0 },
        })
    }
}

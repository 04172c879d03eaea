//! Telling a known bug's next hit from a new bug, without reducing it all the way.

use reducer::Candidate;

use super::run::Symptom;
use super::{Error, FailureKind, Known, Lab};

/// A finding counts as frequent once this many reductions have led to it.
const FREQUENT: u32 = 3;
/// Of the hits that pass for a frequent finding's, one in this many is still reduced: a rewrite can
/// make a fragile new bug vanish too.
const AUDIT_ONE_IN: u32 = 6;

impl Lab {
    /// Rewrites away each known bug that the case could hold. If the failure goes with one, it was
    /// that one's. If not, the candidate is left as the rewritten case, which steers round them all.
    fn recognise(
        &mut self,
        candidate: &mut Candidate,
        symptom: &Symptom,
        mut known: Vec<Known>,
    ) -> Result<Option<String>, Error> {
        // A crash with a message of its own is told apart by that.
        if symptom.kind != FailureKind::WrongResult {
            return Ok(None);
        }
        known.retain(|known| known.kind == symptom.kind && !known.traits.is_empty());
        known.sort_by_key(|known| std::cmp::Reverse(self.shared.times_recognised(&known.id)));
        for known in known {
            let traits = reducer::traits(&candidate.case.program);
            if !known
                .traits
                .iter()
                .all(|name| traits.contains(name) || name == "IAdd")
            {
                continue;
            }
            let Some(rewritten) = reducer::without(&candidate.case, &known.traits)
                .filter(|rewritten| self.can_run(&rewritten.case))
            else {
                continue;
            };
            if self.count_failures(&rewritten, symptom, 1)? == 0 {
                self.shared.note_recognised(&known.id);
                return Ok(Some(known.id));
            }
            *candidate = rewritten;
        }
        Ok(None)
    }

    /// For a whole generated program, where only a bug that keeps coming is worth the risk of a guess.
    pub(super) fn recognise_frequent(
        &mut self,
        candidate: &mut Candidate,
        symptom: &Symptom,
    ) -> Result<Option<String>, Error> {
        let mut known = self.shared.known(self.device());
        known.retain(|known| self.shared.times_recognised(&known.id) >= FREQUENT);
        let found = self.recognise(candidate, symptom, known)?;
        Ok(found.filter(|id| {
            !self
                .shared
                .times_recognised(id)
                .is_multiple_of(AUDIT_ONE_IN)
        }))
    }

    /// For a case that holds little but what its failure needs.
    pub(super) fn recognise_small(
        &mut self,
        candidate: &mut Candidate,
        symptom: &Symptom,
    ) -> Result<Option<String>, Error> {
        self.recognise(candidate, symptom, self.shared.known(self.device()))
    }
}

//! Telling a known bug's next hit from a new bug, without reducing it all the way.

use ir::cause::{self, Weight};
use reducer::Candidate;

use super::run::Symptom;
use super::{Error, FailureKind, Known, Lab};

/// A finding counts as frequent once this many reductions have led to it.
const FREQUENT: u32 = 2;
/// Of the hits that pass for a frequent finding's, one in this many is still reduced: a rewrite can
/// make a fragile new bug vanish too.
const AUDIT_ONE_IN: u32 = 6;

impl Lab {
    /// Rewrites away each known bug that the case could hold, and returns those with which the
    /// failure goes too. The rewrites that it survives are kept, which steers round those bugs.
    fn suspects(
        &mut self,
        candidate: &mut Candidate,
        symptom: &Symptom,
        mut known: Vec<Known>,
        most: usize,
    ) -> Result<Vec<String>, Error> {
        let mut suspects = Vec::new();
        known.retain(|known| known.kind == symptom.kind && symptom.is_anonymous());
        known.sort_by_key(|known| std::cmp::Reverse(self.shared.times_recognised(&known.id)));
        for known in known {
            let traits = reducer::traits(&candidate.case.program);
            let could_hold = known
                .traits
                .iter()
                .all(|name| traits.contains(name) || name == "IAdd");
            let rewritten = (could_hold && suspects.len() < most)
                .then(|| reducer::without(&candidate.case, &known.traits));
            let Some(rewritten) = rewritten
                .flatten()
                .filter(|rewritten| self.can_run(&rewritten.case))
            else {
                continue;
            };
            let mut fails = self.count_failures(&rewritten, symptom, 1)? > 0;
            if fails && self.stalls_gpu(symptom) {
                fails = self.stalls_alone(&rewritten)?.is_some();
            }
            if fails {
                *candidate = rewritten;
            } else {
                suspects.push(known.id);
            }
        }
        Ok(suspects)
    }

    fn recognise(
        &mut self,
        candidate: &mut Candidate,
        symptom: &Symptom,
        known: Vec<Known>,
    ) -> Result<Option<String>, Error> {
        let found = self.suspects(candidate, symptom, known, 1)?.pop();
        Ok(found.inspect(|id| self.shared.note_recognised(id)))
    }

    pub(super) fn steer(
        &mut self,
        candidate: &mut Candidate,
        symptom: &Symptom,
    ) -> Result<(), Error> {
        self.suspects(
            candidate,
            symptom,
            self.shared.known(self.device()),
            usize::MAX,
        )
        .map(drop)
    }

    /// Counts a fully reduced case toward the known finding that it will be grouped with.
    pub(super) fn note_reduced(&self, traits: &[String], kind: FailureKind) {
        let known = self
            .shared
            .known(self.device())
            .into_iter()
            .filter(|known| known.kind == kind);
        known
            .filter(|known| cause::explains(&known.traits, traits))
            .for_each(|known| self.shared.note_recognised(&known.id));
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
        // Other bugs vanish too when all loops or vectors do, so that proves nothing here.
        let mut known = self.shared.known(self.device());
        known.retain(|known| cause::heaviest(&known.traits) == Some(Weight::Telling));
        self.recognise(candidate, symptom, known)
    }
}

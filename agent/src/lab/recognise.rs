//! Telling a known bug's next hit from a new bug, without reducing it all the way.

use reducer::Candidate;

use super::run::Symptom;
use super::{Error, FailureKind, Known, Lab};

/// A finding counts as frequent once this many reductions have led to it.
const FREQUENT: u32 = 2;
/// Of the hits that pass for a frequent finding's, one in this many is still reduced: a rewrite can
/// make a fragile new bug vanish too.
const AUDIT_ONE_IN: u32 = 6;

fn only_flow<'a>(traits: impl IntoIterator<Item = &'a String>) -> bool {
    traits
        .into_iter()
        .all(|name| ir::CONTROL_FLOW_TRAITS.contains(&name.as_str()))
}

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
            if self.count_failures(&rewritten, symptom, 1)? == 0 {
                suspects.push(known.id);
            } else {
                *candidate = rewritten;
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
    pub(super) fn note_reduced(&self, reduced: &Candidate, kind: FailureKind) {
        let traits = reducer::traits(&reduced.case.program);
        let known = self
            .shared
            .known(self.device())
            .into_iter()
            .filter(|known| known.kind == kind);
        known
            .filter(|known| {
                known.traits.iter().all(|name| traits.contains(name))
                    && only_flow(&known.traits) == only_flow(&traits)
            })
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
        // Other bugs vanish too when all loops or branches do, so that proves nothing here.
        let mut known = self.shared.known(self.device());
        known.retain(|known| !only_flow(&known.traits));
        self.recognise(candidate, symptom, known)
    }
}

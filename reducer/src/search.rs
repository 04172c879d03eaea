//! The search: tries each pass's edits in turn, and keeps those after which the case still fails.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use ir::interpret::{self, Results};
use ir::{Case, MemoryId};

use crate::cost::{Cost, cost};
use crate::edit::{self, Edits};
use crate::passes::{self, Pass};
use crate::trace::Trace;
use crate::zeros::{self, has_folded_zero};

const UNWRITTEN: u32 = 0x5555_5555;

/// A well-defined case on one input, and what it should give.
#[derive(Clone)]
pub struct Candidate {
    pub case: Case,
    pub expected: Results,
}

impl Candidate {
    /// Nothing, unless the case is valid and its first input has one right result.
    pub fn new(case: Case) -> Option<Self> {
        case.program.validate().ok()?;
        let expected = interpret::run(&case).ok()?.into_iter().next()?;
        Some(Self { case, expected })
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Failure {
    /// A word of the results that was wrong.
    pub word: Option<(MemoryId, u32)>,
    /// A digest of all the wrong results.
    pub observed: u64,
}

pub trait Judge {
    /// How many candidates it can try at once.
    fn width(&self) -> usize;
    /// Whether the device could be given this at all.
    fn can_run(&self, case: &Case) -> bool;
    /// For each candidate, how it fails, if it fails in the way being reduced.
    fn judge(&mut self, candidates: &[Candidate]) -> Vec<Option<Failure>>;
    /// Hears of the best case after each round of candidates, and can end the search.
    fn keep_going(&mut self, best: &Candidate) -> bool;
}

#[derive(Clone, Copy)]
pub struct Limits {
    /// Candidates given to the judge.
    pub steps: u32,
    pub time: Duration,
}

/// A case that passes, one edit away from the best.
#[derive(Clone)]
pub struct Twin {
    pub candidate: Candidate,
    /// Finishes the sentence "The same, but …".
    pub difference: String,
    cost: Cost,
}

pub struct Reducer {
    best: Candidate,
    failure: Failure,
    twin: Option<Twin>,
    /// Every case that was made, and whether the judge saw it pass.
    tried: HashMap<u64, bool>,
    steps_left: u32,
    deadline: Instant,
    keeps_launch: bool,
}

impl Reducer {
    pub fn new(failing: Candidate, failure: Failure, limits: Limits) -> Self {
        Self {
            best: failing,
            failure,
            twin: None,
            tried: HashMap::new(),
            steps_left: limits.steps,
            deadline: Instant::now() + limits.time,
            keeps_launch: false,
        }
    }

    pub fn best(&self) -> &Candidate {
        &self.best
    }

    pub fn twin(&self) -> Option<&Twin> {
        self.twin.as_ref()
    }

    /// Goes on from another case that fails.
    pub fn restart(&mut self, failing: Candidate, failure: Failure) {
        (self.best, self.failure, self.twin) = (failing, failure, None);
    }

    /// Goes on from a case that fails less often than was thought, so that no pass is to be trusted.
    pub fn doubt(&mut self, failing: Candidate, failure: Failure) {
        self.tried.clear();
        self.restart(failing, failure);
    }

    pub fn is_spent(&self) -> bool {
        self.steps_left == 0
    }

    /// Reduces all but the launch. A race shows less with each invocation that goes, and then
    /// each later step would be lost by bad luck.
    pub fn at_full_launch(&mut self, judge: &mut impl Judge) {
        self.keeps_launch = true;
        self.rough(judge);
        self.settle(judge);
        self.keeps_launch = false;
    }

    /// The few large steps, after which little is left but what bears on the failure.
    pub fn rough(&mut self, judge: &mut impl Judge) {
        for pass in passes::ROUGH {
            self.pass(*pass, true, judge);
        }
    }

    /// Goes on until no edit helps, or a limit is reached.
    pub fn finish(&mut self, judge: &mut impl Judge) {
        self.settle(judge);
        self.mark_results(judge);
    }

    fn settle(&mut self, judge: &mut impl Judge) {
        // Dead code goes with each edit, unless a bug needs some; then the last rounds leave it.
        for slices in [true, false] {
            while passes::FINE
                .iter()
                .fold(false, |any, pass| self.pass(*pass, slices, judge) | any)
            {}
            if cost(&sliced(self.best.case.clone())) == cost(&self.best.case) {
                break;
            }
        }
    }

    /// A test that only expects zeros would also pass if the shader never ran.
    fn mark_results(&mut self, judge: &mut impl Judge) {
        let is_blank = self.best.expected.iter().flatten().all(|&word| word == 0);
        let Some(best) = marked(&self.best).filter(|best| {
            is_blank
                && !best.expected.is_empty()
                && best.expected == self.best.expected
                && self.steps_left > 0
        }) else {
            return;
        };
        if !self.tried.contains_key(&key(&best.case))
            && judge.judge(std::slice::from_ref(&best))[0].is_some()
        {
            self.best = best;
            self.twin = self.twin.take().and_then(|twin| {
                Some(Twin {
                    candidate: marked(&twin.candidate)?,
                    ..twin
                })
            });
        }
    }

    fn pass(&mut self, pass: Pass, slices: bool, judge: &mut impl Judge) -> bool {
        let (mut cursor, mut improved) = (0, false);
        while self.steps_left > 0 {
            let Some((at, candidate, failure)) = self.first_success(pass, cursor, slices, judge)
            else {
                break;
            };
            self.restart(candidate, failure);
            // The edits before this one have just been seen not to help.
            (cursor, improved) = (if pass.restarts { 0 } else { at }, true);
        }
        improved
    }

    fn first_success(
        &mut self,
        pass: Pass,
        from: usize,
        slices: bool,
        judge: &mut impl Judge,
    ) -> Option<(usize, Candidate, Failure)> {
        let Self {
            best,
            tried,
            twin,
            steps_left,
            deadline,
            keeps_launch,
            ..
        } = self;
        let before = self.failure;
        let (trace, to_beat) = (Trace::of(&best.case, before), cost(&best.case));
        // Such zeros set off bugs of their own, so the search must not bring one in unawares.
        let had_zero = has_folded_zero(&best.case.program);
        let is_nearly_done = best.case.program.statements().len() <= 4;
        let is_same_bug = |candidate: &Candidate, failure: &Failure| {
            had_zero
                || !has_folded_zero(&candidate.case.program)
                || (failure.word.is_some()
                    && failure.observed == before.observed
                    && candidate.expected == best.expected)
        };
        let mut edits = Edits::default();
        (pass.edits)(&best.case, &trace, &mut edits);
        let mut edits = edits.0.iter().enumerate().skip(from).peekable();
        while edits.peek().is_some() {
            if *steps_left == 0 || Instant::now() > *deadline || !judge.keep_going(best) {
                *steps_left = 0;
                return None;
            }
            let (mut batch, mut origins) = (Vec::new(), Vec::new());
            while let Some((at, edit)) =
                edits.next_if(|_| batch.len() < judge.width().min(*steps_left as usize))
            {
                let mut case = best.case.clone();
                (edit.apply)(&mut case);
                edit::mend(&mut case);
                // Near the end such a zero may be all that the failure needs of a variable.
                let keeps_results = || {
                    Candidate::new(case.clone()).is_some_and(|new| new.expected == best.expected)
                };
                if !(had_zero
                    || is_nearly_done && has_folded_zero(&case.program) && keeps_results())
                {
                    zeros::spell_out(&mut case.program);
                    case.prune();
                }
                let case = if slices && case.program.validate().is_ok() {
                    sliced(case)
                } else {
                    case
                };
                let (cost, key) = (cost(&case), key(&case));
                let known = tried.get(&key).copied();
                // The nearest of those that pass shows best what the failure needs.
                let is_nearer = twin
                    .as_ref()
                    .is_none_or(|twin| twin.cost.program < cost.program);
                if cost >= to_beat
                    || (*keeps_launch && cost.launch < to_beat.launch)
                    || known.is_some_and(|passed| !passed || !is_nearer)
                {
                    continue;
                }
                tried.entry(key).or_insert(false);
                let Some(candidate) =
                    Candidate::new(case).filter(|candidate| judge.can_run(&candidate.case))
                else {
                    continue;
                };
                if known.is_some() {
                    *twin = Some(Twin {
                        candidate,
                        difference: edit.what.clone(),
                        cost,
                    });
                } else {
                    batch.push(candidate);
                    origins.push((at, edit, cost, key));
                }
            }
            *steps_left -= batch.len() as u32;
            let mut smallest: Option<(Cost, usize, Candidate, Failure)> = None;
            for ((verdict, candidate), (at, edit, cost, key)) in
                judge.judge(&batch).into_iter().zip(batch).zip(origins)
            {
                tried.insert(key, verdict.is_none());
                match (verdict, &mut smallest) {
                    (Some(failure), _) if !is_same_bug(&candidate, &failure) => {}
                    (Some(failure), None) => smallest = Some((cost, at, candidate, failure)),
                    (Some(failure), Some(held)) if cost < held.0 => {
                        *held = (cost, held.1, candidate, failure)
                    }
                    (None, _)
                        if twin
                            .as_ref()
                            .is_none_or(|twin| twin.cost.program < cost.program) =>
                    {
                        *twin = Some(Twin {
                            candidate,
                            difference: edit.what.clone(),
                            cost,
                        });
                    }
                    _ => {}
                }
            }
            if let Some((_, at, candidate, failure)) = smallest {
                return Some((at, candidate, failure));
            }
        }
        None
    }
}

fn sliced(mut case: Case) -> Case {
    edit::drop_dead_code(&mut case);
    case
}

/// The case with results that start as something that no program leaves there by chance.
fn marked(candidate: &Candidate) -> Option<Candidate> {
    let Case {
        program,
        mut inputs,
    } = candidate.case.clone();
    inputs[0].0.resize(program.memories.len(), Vec::new());
    for id in program.result_memories() {
        inputs[0].0[id.0] = vec![UNWRITTEN; program[id].words() as usize];
    }
    Candidate::new(Case { program, inputs })
}

fn key(case: &Case) -> u64 {
    let mut hasher = DefaultHasher::new();
    case.hash(&mut hasher);
    hasher.finish()
}

//! One device kind's way through a campaign's seeds.

use std::ops::Range;
use std::time::{Duration, Instant};

use proto::{Progress, SeedRange, Trial, Verdict};
use rangemap::RangeSet;

const REMEMBERED_HITS: usize = 256;

pub(crate) struct Lane {
    pub progress: Progress,
    pub done: RangeSet<u64>,
    /// Done, leased or in quarantine.
    pub taken: RangeSet<u64>,
    /// When an agent last offered the kind.
    pub offered: Instant,
    /// See [`crate::seeds::Campaign::turn`].
    pub turn: f64,
    /// Seeds that an agent held when it fell silent.
    suspect: RangeSet<u64>,
    /// Seeds that two have held so, and until when they are kept from the kind's other machines.
    quarantines: Vec<(Range<u64>, Instant)>,
}

pub(crate) fn ran(trial: &Trial) -> bool {
    !matches!(trial.verdict(), Verdict::Skipped | Verdict::Error)
}

impl Lane {
    pub fn new(mut progress: Progress) -> Self {
        let ranges = progress.done.drain(..).map(|range| range.start..range.end);
        let done: RangeSet<u64> = ranges.collect();
        Self {
            progress,
            taken: done.clone(),
            done,
            offered: Instant::now(),
            turn: 0.0,
            suspect: RangeSet::new(),
            quarantines: Vec::new(),
        }
    }

    pub fn empty(kind: u32) -> Self {
        Self::new(Progress {
            kind,
            ..Default::default()
        })
    }

    pub fn record(&self) -> Progress {
        let range = |&Range { start, end }: &Range<u64>| SeedRange { start, end };
        Progress {
            done: self.done.iter().map(range).collect(),
            ..self.progress.clone()
        }
    }

    /// With a `quarantine`, the agent fell silent over these seeds.
    pub fn release(&mut self, seeds: Range<u64>, quarantine: Option<Duration>) {
        for gap in self.done.gaps(&seeds) {
            match quarantine {
                Some(time) if self.suspect.overlaps(&gap) => {
                    self.quarantines.push((gap, Instant::now() + time));
                    continue;
                }
                Some(_) => self.suspect.insert(gap.clone()),
                None => {}
            }
            self.taken.remove(gap);
        }
    }

    pub fn end_quarantines(&mut self) {
        let over = self
            .quarantines
            .extract_if(.., |(_, until)| *until < Instant::now());
        for (seeds, _) in over.collect::<Vec<_>>() {
            self.release(seeds, None);
        }
    }

    /// Returns the trials of seeds that were not done, and the hits on seeds that were done without one.
    pub fn count(&mut self, mut trials: Vec<Trial>, seconds: f64) -> (Vec<Trial>, Vec<Trial>) {
        trials.sort_by_key(|trial| trial.seed);
        trials.dedup_by_key(|trial| trial.seed);
        let runs = trials.chunk_by(|a, b| a.seed + 1 == b.seed);
        let runs: Vec<_> = runs
            .map(|run| run[0].seed..run[run.len() - 1].seed + 1)
            .collect();
        let mut late = Vec::new();
        if runs.iter().any(|run| self.done.overlaps(run)) {
            late.extend(trials.extract_if(.., |trial| self.done.contains(&trial.seed)));
        }
        for run in runs {
            self.done.insert(run.clone());
            self.taken.insert(run.clone());
            self.suspect.remove(run);
        }
        let progress = &mut self.progress;
        late.retain(|trial| {
            trial.found.is_some()
                && trial.seed >= progress.hits_known_from
                && !progress.hit_seeds.contains(&trial.seed)
        });
        for trial in &trials {
            progress.cases += u64::from(ran(trial));
            progress.dispatches += u64::from(trial.dispatches);
            match trial.verdict() {
                Verdict::Pass | Verdict::Hit => {}
                Verdict::Skipped => progress.skipped += 1,
                Verdict::Inconclusive => progress.inconclusive += 1,
                Verdict::Error => progress.errors += 1,
            }
        }
        let is_hit = |trial: &&Trial| trial.verdict() == Verdict::Hit || trial.found.is_some();
        for trial in trials.iter().chain(&late).filter(is_hit) {
            progress.hits += 1;
            progress.hit_seeds.push(trial.seed);
        }
        let surplus = progress.hit_seeds.len().saturating_sub(REMEMBERED_HITS);
        for forgotten in progress.hit_seeds.drain(..surplus) {
            progress.hits_known_from = progress.hits_known_from.max(forgotten + 1);
        }
        if !trials.is_empty() {
            progress.worker_seconds += seconds;
        }
        (trials, late)
    }
}

//! An evolutionary search of the parameters. It proposes; the caller measures.
//!
//! The parameters work together, and few matter on any one device. So after some wide draws, each
//! proposal changes a little of one of the best so far, or mixes two of them.

use super::tuning::{MAX_LINE_WORDS, MAX_LINES, Pattern, Stress, Tuning};
use crate::rng::Rng;

/// Proposals at the start that owe nothing to earlier ones.
const WIDE_DRAWS: usize = 24;
const PARENTS: u32 = 6;
const FACTORS: [u32; 8] = [1, 1, 3, 9, 33, 37, 419, 1031];

/// Each draws one parameter anew.
const KNOBS: [fn(&mut Tuning, &mut Rng); 17] = [
    |it, rng| it.workgroup_size = rng.pick(&[32, 64, 96, 128, 192, 256, 512, 1024]),
    |it, rng| it.workgroups = rng.pick(&[8, 32, 64, 128, 192, 256, 384, 512, 768, 1024]),
    |it, rng| it.workgroups = it.workgroups * rng.range(60, 160) / 100,
    |it, rng| it.shuffle = rng.below(2) * rng.range(1, 999),
    |it, rng| it.partner = rng.pick(&FACTORS),
    |it, rng| it.stripe = rng.pick(&[1, 1, 2, 8, 32, 128, 1024]),
    |it, _| it.reversed ^= true,
    |it, rng| it.scatter[0] = rng.pick(&FACTORS),
    |it, rng| it.scatter[1] = rng.pick(&FACTORS),
    |it, rng| it.stride = rng.pick(&[1, 1, 2, 3, 4, 8, 16, 32]),
    |it, rng| it.offset = rng.pick(&[0, 1, it.stride / 2]),
    |it, rng| it.spin = rng.pick(&[0, 0, 0, 1, 4, 16, 64]),
    |it, rng| it.before = stress(rng, &[0, 0, 0, 1, 2, 4, 16, 64]),
    |it, rng| it.beside = stress(rng, &[0, 0, 4, 16, 64, 256]),
    |it, rng| it.stress_workgroups = rng.pick(&[1, 4, 16, 64, 256]),
    |it, rng| {
        it.lines = 1 << rng.range(0, MAX_LINES.ilog2());
        it.line_words = 1 << rng.range(0, MAX_LINE_WORDS.ilog2());
    },
    |it, rng| {
        it.chase_stride = rng.pick(&[3, 47, 331, 14627]);
        it.chase_words = 1 << rng.pick(&[10, 16, 20]);
    },
];

fn stress(rng: &mut Rng, rounds: &[u32]) -> Stress {
    use Pattern::*;
    Stress {
        pattern: rng.pick(&[StoreStore, StoreLoad, LoadStore, LoadLoad, Chase]),
        rounds: rng.pick(rounds),
    }
}

/// Draws a few parameters anew.
pub(super) fn vary(tuning: &mut Tuning, rng: &mut Rng) {
    for _ in 0..rng.weighted(&[(5, 1), (3, 2), (2, 4)]) {
        rng.pick(&KNOBS)(tuning, rng);
    }
}

pub struct Search {
    rng: Rng,
    start: Tuning,
    max_workgroup_size: u32,
    /// The best first.
    tried: Vec<(Tuning, f64)>,
}

impl Search {
    pub fn new(start: Tuning, max_workgroup_size: u32, seed: u64) -> Self {
        Self {
            rng: Rng::new(seed),
            start: start.bounded(max_workgroup_size),
            max_workgroup_size,
            tried: Vec::new(),
        }
    }

    /// Parameters that have not been tried.
    pub fn propose(&mut self) -> Tuning {
        let mut next = self.start;
        while self.tried.iter().any(|(tried, _)| *tried == next) {
            if self.tried.len() < WIDE_DRAWS {
                next = self.start;
                for knob in KNOBS {
                    if self.rng.percent(60) {
                        knob(&mut next, &mut self.rng);
                    }
                }
            } else {
                next = self.parent();
                if self.rng.percent(15) {
                    next = with_layout_of(next, self.parent());
                } else {
                    vary(&mut next, &mut self.rng);
                }
            }
            next = self.without_idle_changes(next.bounded(self.max_workgroup_size));
        }
        next
    }

    /// Better ones more often.
    fn parent(&mut self) -> Tuning {
        let rank = self.rng.below(PARENTS).min(self.rng.below(PARENTS));
        self.tried[rank as usize].0
    }

    /// Parameters of stress that is off would make one harness look like many.
    fn without_idle_changes(&self, mut tuning: Tuning) -> Tuning {
        for stress in [&mut tuning.before, &mut tuning.beside] {
            if stress.rounds == 0 {
                *stress = Stress::default();
            }
        }
        let chases = [tuning.before, tuning.beside].map(|it| it.pattern == Pattern::Chase);
        let start = self.start;
        if chases == [false; 2] {
            (tuning.chase_stride, tuning.chase_words) = (start.chase_stride, start.chase_words);
        }
        if tuning.hammering().is_none() {
            (tuning.lines, tuning.line_words) = (start.lines, start.line_words);
        }
        if tuning.beside.rounds == 0 {
            tuning.stress_workgroups = start.stress_workgroups;
        }
        tuning
    }

    /// A higher score is better.
    pub fn record(&mut self, tuning: Tuning, score: f64) {
        let rank = self.tried.partition_point(|(_, other)| *other >= score);
        self.tried.insert(rank, (tuning, score));
    }

    /// All that was tried, the best first.
    pub fn ranking(&self) -> &[(Tuning, f64)] {
        &self.tried
    }
}

fn with_layout_of(timing: Tuning, layout: Tuning) -> Tuning {
    Tuning {
        partner: layout.partner,
        stripe: layout.stripe,
        scatter: layout.scatter,
        stride: layout.stride,
        offset: layout.offset,
        ..timing
    }
}

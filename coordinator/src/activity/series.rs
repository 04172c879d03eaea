//! Cases over time, in bounded room: the older, the coarser.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use proto::Period;

use crate::store::Table;
use crate::{Result, Store};

/// The lengths of periods, in milliseconds.
const LENGTHS: [u64; 4] = [2_000, 60_000, 3_600_000, 86_400_000];
/// Of each length, the last so many are kept: an hour, 30 hours, 77 days and 5 years.
const KEPT: u64 = 1850;
const MAX_POINTS: u64 = 90;

#[derive(Default)]
pub(crate) struct Series {
    /// Cases by the period's length and start. Periods without any are left out.
    cases: BTreeMap<(u64, u64), u64>,
    unsaved: BTreeSet<(u64, u64)>,
}

impl Series {
    pub fn load(store: &Store) -> Result<Self> {
        let periods = store.load::<Period>(Table::Period)?.into_values();
        Ok(Self {
            cases: periods.map(|p| ((p.length, p.start), p.cases)).collect(),
            ..Self::default()
        })
    }

    pub fn save(&mut self, store: &mut Store) {
        for (length, start) in std::mem::take(&mut self.unsaved) {
            let name = format!("{length}-{start}");
            let period = |&cases| Period {
                length,
                start,
                cases,
            };
            match self.cases.get(&(length, start)).map(period) {
                Some(period) => store.put(Table::Period, name, &period),
                None => store.delete(Table::Period, name),
            }
        }
    }

    pub fn add(&mut self, at: u64, cases: u64) {
        for length in LENGTHS {
            let key = (length, at - at % length);
            *self.cases.entry(key).or_default() += cases;
            self.unsaved.insert(key);
            let old = self.of_length(length, 0..at.saturating_sub(KEPT * length));
            for start in old.map(|(start, _)| start).collect::<Vec<_>>() {
                self.cases.remove(&(length, start));
                self.unsaved.insert((length, start));
            }
        }
    }

    fn of_length(
        &self,
        length: u64,
        starts: Range<u64>,
    ) -> impl DoubleEndedIterator<Item = (u64, u64)> {
        let periods = self
            .cases
            .range((length, starts.start)..(length, starts.end));
        periods.map(|(&(_, start), &cases)| (start, cases))
    }

    /// When the first case that is remembered ran, as exactly as is known.
    fn beginning(&self) -> Option<u64> {
        let first = |length| self.of_length(length, 0..u64::MAX).next();
        let mut coarse = LENGTHS.into_iter().rev();
        let mut length = coarse.next()?;
        let (mut start, mut cases) = first(length)?;
        for finer in coarse {
            let within = self.of_length(finer, start..start + length);
            if within.map(|period| period.1).sum::<u64>() < cases {
                break;
            }
            ((start, cases), length) = (first(finer)?, finer);
        }
        Some(start)
    }

    /// Cases a second, for at most `span` milliseconds up to `now`, or else up to the last case.
    pub fn rates(&self, span: u64, now: Option<u64>) -> Vec<(Range<u64>, f64)> {
        let finest = LENGTHS[0];
        let last = self.of_length(finest, 0..u64::MAX).next_back();
        let (Some(beginning), Some((last, _))) = (self.beginning(), last) else {
            return Vec::new();
        };
        // The period under way would look like a slump.
        let end = now.map_or(last + finest, |now| now - now % finest);
        let start = end.saturating_sub(span).max(beginning);
        if start >= end {
            return Vec::new();
        }
        let reaches = |length: &u64| end - start <= (KEPT - 2) * length;
        let length = LENGTHS.into_iter().find(reaches).unwrap_or(LENGTHS[3]);
        let step = (end - start).div_ceil(MAX_POINTS * length) * length;
        let point = |from: u64| {
            let time = from.max(beginning)..(from + step).min(end);
            let cases = self.of_length(length, from..time.end).map(|p| p.1);
            let seconds = (time.end - time.start) as f64 / 1000.0;
            (time, cases.sum::<u64>() as f64 / seconds)
        };
        let starts = (start - start % step..end).step_by(step as usize);
        starts.map(point).collect()
    }
}

#[cfg(test)]
mod tests {
    use rand_chacha::ChaCha8Rng;
    use rand_chacha::rand_core::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn the_rates_account_for_every_case_in_bounded_room() {
        for seed in 0..24 {
            let mut rng = ChaCha8Rng::seed_from_u64(seed);
            let longest_gap = 1 << seed;
            let (mut series, mut total) = (Series::default(), 0);
            let mut at = 1_800_000_000_000 + rng.next_u64() % LENGTHS[3];
            for _ in 0..4000 {
                let cases = 1 + rng.next_u64() % 100;
                at += rng.next_u64() % longest_gap;
                series.add(at, cases);
                total += cases;
            }
            let rates = series.rates(u64::MAX, None);
            let cases = |(time, rate): &(Range<u64>, f64)| rate * (time.end - time.start) as f64;
            let drawn = rates.iter().map(cases).sum::<f64>() / 1000.0;
            assert_eq!(drawn.round() as u64, total, "seed {seed}");
            assert!(rates.windows(2).all(|two| two[0].0.end == two[1].0.start));
            assert!(rates.len() as u64 <= MAX_POINTS + 1);
            for length in LENGTHS {
                assert!(series.of_length(length, 0..u64::MAX).count() as u64 <= KEPT + 1);
            }
        }
    }
}

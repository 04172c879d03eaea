//! Finding the parameters that give a device the most weak outcomes a second.

use std::time::{Duration, Instant};

use generator::litmus::{Case, Class, Placement, Profile, Search, Tuning, Variant, tests};

use super::Sample;
use crate::lab::{Error, Lab};

/// Shares of one search's time: for a candidate, for all of them, and for each finalist.
const SLICE: f64 = 0.002;
const SEARCH: f64 = 0.85;
const FINAL: f64 = 0.02;
const FINALISTS: usize = 6;

#[derive(Clone, Copy, Debug)]
pub struct Tuned {
    pub profile: Profile,
    /// Weak outcomes a second of relaxed message passing, by placement.
    pub across: f64,
    pub within: f64,
    pub candidates: usize,
    pub seconds: f64,
}

impl Lab {
    /// Searches for about this long, from the present tuning, and takes up the best that it finds.
    /// `progress` hears how many candidates the search under way has tried, and its best rate.
    pub fn tune(
        &mut self,
        budget: Duration,
        progress: &mut dyn FnMut(usize, f64),
    ) -> Result<Tuned, Error> {
        let started = Instant::now();
        let (search, across) = self.search_for(Placement::Across, budget / 2, progress)?;
        let left = budget.saturating_sub(started.elapsed());
        let (second, within) = self.search_for(Placement::Within, left, progress)?;
        let profile = Profile {
            across: across.0,
            within: within.0,
            generated: search.ranking().iter().find_map(|it| it.0.hammering()),
        };
        self.set_tuning(Some(profile));
        Ok(Tuned {
            profile,
            across: across.1,
            within: within.1,
            candidates: search.ranking().len() + second.ranking().len(),
            seconds: started.elapsed().as_secs_f64(),
        })
    }

    /// All that was tried, and the winner with its score.
    fn search_for(
        &mut self,
        placement: Placement,
        budget: Duration,
        progress: &mut dyn FnMut(usize, f64),
    ) -> Result<(Search, (Tuning, f64)), Error> {
        let (started, device) = (Instant::now(), &self.abilities);
        let widest = device.max_invocations.min(device.max_workgroup_size[0]);
        let seed = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        let mut search = Search::new(self.tuning().of(placement), widest, seed.as_nanos() as u64);
        while search.ranking().is_empty() || started.elapsed() < budget.mul_f64(SEARCH) {
            let candidate = search.propose();
            let score = self.score(placement, candidate, budget.mul_f64(SLICE))?;
            search.record(candidate, score);
            progress(search.ranking().len(), search.ranking()[0].1.floor());
        }
        // The best of many short samples is partly the luckiest.
        let mut best = (search.ranking()[0].0, 0.0);
        for (rank, &(finalist, _)) in search.ranking().iter().take(FINALISTS).enumerate() {
            if rank == 0 || started.elapsed() < budget.mul_f64(1.0 - FINAL) {
                let score = self.score(placement, finalist, budget.mul_f64(FINAL))?;
                if score > best.1 {
                    best = (finalist, score);
                }
            }
        }
        Ok((search, best))
    }

    /// Weak outcomes a second. Below one, it rises with interleavings, without which none can show.
    fn score(
        &mut self,
        placement: Placement,
        tuning: Tuning,
        time: Duration,
    ) -> Result<f64, Error> {
        let message_passing = tests().swap_remove(0);
        let variant = Variant {
            placement,
            ..Variant::PLAINEST
        };
        let Some(case) = Case::new(message_passing, variant, tuning, &self.abilities) else {
            return Ok(0.0);
        };
        let Sample::Counted(seen) = self.sample(&case, time)? else {
            return Ok(0.0);
        };
        let rate = |class| seen.total(class) as f64 / seen.instances as f64 * seen.pace;
        Ok(rate(Class::Weak) + (rate(Class::Interleaved) + seen.pace / 1e3) / 1e13)
    }
}

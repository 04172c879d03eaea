//! Litmus tests: their outcomes by the memory model, the kernels that run them, and their tuning.

mod case;
mod harness;
mod kernel;
mod model;
mod probe;
mod search;
mod stress;
mod tally;
mod test;
mod tuning;
mod variant;

use ir::{Abilities, Needs};

pub use case::Case;
pub use kernel::{Buffer, Kernel};
pub use model::{Class, Rule};
pub use probe::Probe;
pub use search::Search;
pub use test::{Outcome, Test, tests};
pub use tuning::{Pattern, Profile, Stress, Tuning};
pub use variant::{Accesses, Ordering, Placement, Variant};

use crate::rng::Rng;
use crate::{Family, Settings};

/// One seed in so many is a litmus case. Each keeps a GPU from dozens of generated programs.
const BY_DEFAULT: u32 = 1024;
const WHEN_NAMED: u32 = 32;
/// Sets these draws apart from those of the seed's generated program.
const STREAM: u64 = u64::from_be_bytes(*b"litmus  ");

/// The litmus test that a seed stands for.
pub struct Draw {
    test: Test,
    variant: Variant,
    rng: Rng,
}

/// Nothing for a seed that stands for a generated program.
pub fn draw(settings: &Settings, seed: u64) -> Option<Draw> {
    let families = &settings.families;
    let one_in = match families.iter().filter(|&&it| it == Family::Litmus).count() {
        _ if families.is_empty() => BY_DEFAULT,
        0 => return None,
        named if named < families.len() => WHEN_NAMED,
        _ => 1,
    };
    let mut rng = Rng::new(seed ^ STREAM);
    (rng.below(one_in) == 0).then_some(())?;
    let test = rng.pick(&tests());
    let variants = test.variants().into_iter();
    let variant = rng.pick_from(variants.filter(|it| it.is_portable() || !settings.portable))?;
    Some(Draw { test, variant, rng })
}

impl Draw {
    pub fn needs(&self) -> Needs {
        case::needs(self.variant)
    }

    /// Half of the seeds stray from the tuning, which is the best for one test only.
    pub fn case(mut self, profile: &Profile, device: &Abilities) -> Option<Case> {
        let mut tuning = profile.of(self.variant.placement);
        if self.rng.percent(50) {
            search::vary(&mut tuning, &mut self.rng);
        }
        Case::new(self.test, self.variant, tuning, device)
    }
}

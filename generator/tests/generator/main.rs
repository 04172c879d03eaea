//! Properties of generated cases, over many seeds. `SHADERFARM_TEST_SEEDS` sets how many.

mod litmus;
mod reach;
mod validity;

use generator::Settings;
use ir::Case;
use shaderfarm_generator as generator;

fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("SHADERFARM_TEST_SEEDS").map_or(usual, |count| count.parse().unwrap())
}

fn cases(settings: Settings, usual: u64) -> impl Iterator<Item = (u64, Case)> {
    seeds(usual).map(move |seed| (seed, generator::generate(&settings, seed)))
}

fn portable() -> Settings {
    Settings {
        portable: true,
        ..Settings::default()
    }
}

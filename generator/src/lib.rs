//! Seed and settings → case. No I/O.
//!
//! Every program is valid and has one right result by construction; the interpreter only checks that.

mod atomics;
mod builder;
mod episodes;
mod expr;
mod floats;
mod flow;
mod inputs;
pub mod litmus;
mod regions;
mod rng;
mod statements;
mod subgroups;
mod swarm;

use std::{fmt, str::FromStr};

use ir::{Case, Needs};
use serde::{Deserialize, Serialize};

/// Changes whenever any seed gives another case, so that a farm's members can tell that they agree.
pub const VERSION: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Family {
    Barrier,
    Atomic,
    Stress,
    Subgroup,
    Scalar,
    /// No generated program: see [`litmus::draw`].
    Litmus,
}

impl Family {
    pub const ALL: [Self; 6] = [
        Self::Barrier,
        Self::Atomic,
        Self::Stress,
        Self::Subgroup,
        Self::Scalar,
        Self::Litmus,
    ];
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl FromStr for Family {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = Self::ALL
            .into_iter()
            .find(|family| family.to_string() == name);
        known.ok_or_else(|| {
            format!(
                "the families are {}",
                Self::ALL.map(|family| family.to_string()).join(", ")
            )
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// None means all.
    pub families: Vec<Family>,
    /// Every seed gives a program that WebGPU can run, not only those that draw so.
    pub portable: bool,
    /// About this many statements in every program, in place of a size drawn from the seed.
    pub statements: Option<u32>,
}

impl Settings {
    pub const MAX_STATEMENTS: u32 = 5000;
}

/// What a device must have to run a seed, without generating it.
pub fn needs(settings: &Settings, seed: u64) -> Needs {
    swarm::Swarm::draw(settings, &mut rng::Rng::new(seed)).needs
}

/// The same for a seed of a campaign, where it may stand for a litmus test.
pub fn campaign_needs(settings: &Settings, seed: u64) -> Needs {
    subjects(settings, seed).1
}

/// The families that a seed of a campaign draws, and what it needs.
pub fn subjects(settings: &Settings, seed: u64) -> (Vec<Family>, Needs) {
    if let Some(draw) = litmus::draw(settings, seed) {
        return (vec![Family::Litmus], draw.needs());
    }
    let swarm = swarm::Swarm::draw(settings, &mut rng::Rng::new(seed));
    (swarm.families, swarm.needs)
}

pub fn generate(settings: &Settings, seed: u64) -> Case {
    let mut rng = rng::Rng::new(seed);
    let swarm = swarm::Swarm::draw(settings, &mut rng);
    builder::Builder::new(swarm, rng).build()
}

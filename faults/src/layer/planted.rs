//! The faults that the layer is asked for.

use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher, RandomState};
use std::num::NonZeroU64;
use std::str::FromStr;

use crate::fault::{Fault, NameError, Sites};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Failure {
    Crash,
    Hang,
    DeviceLost,
    Reject,
}

#[derive(Clone, Copy)]
pub(super) enum Effect {
    Miscompile(Fault),
    Fail(Failure, Sites),
}

pub(super) struct Planted {
    pub name: String,
    pub effect: Effect,
    one_in: NonZeroU64,
}

/// One run's luck: it decides for each fault, and always the same way, whether that fires.
#[derive(Clone, Copy)]
pub(super) struct Draw(u64);

impl Draw {
    pub fn random() -> Draw {
        Draw(RandomState::new().hash_one(()))
    }
}

impl Planted {
    pub fn is_flaky(&self) -> bool {
        self.one_in.get() > 1
    }

    pub fn fires(&self, draw: Draw) -> bool {
        let mut hasher = DefaultHasher::new();
        (draw.0, &self.name).hash(&mut hasher);
        hasher.finish() % self.one_in == 0
    }
}

impl FromStr for Planted {
    type Err = NameError;

    fn from_str(name: &str) -> Result<Self, NameError> {
        let (name, rate) = name.split_once('/').unwrap_or((name, "1"));
        let one_in = rate.parse().map_err(|_| NameError::Rate(rate.into()))?;
        let effect = match name.split_once(':') {
            None => Effect::Miscompile(name.parse()?),
            Some(("crash", sites)) => Effect::Fail(Failure::Crash, sites.parse()?),
            Some(("hang", sites)) => Effect::Fail(Failure::Hang, sites.parse()?),
            Some(("device-lost", sites)) => Effect::Fail(Failure::DeviceLost, sites.parse()?),
            Some(("reject", sites)) => Effect::Fail(Failure::Reject, sites.parse()?),
            Some((other, _)) => return Err(NameError::Effect(other.into())),
        };
        Ok(Planted {
            name: name.into(),
            effect,
            one_in,
        })
    }
}

pub(super) fn parse(names: &str) -> Result<Vec<Planted>, NameError> {
    names
        .split(',')
        .map(str::trim)
        .filter(|name| !name.is_empty())
        .map(str::parse)
        .collect()
}

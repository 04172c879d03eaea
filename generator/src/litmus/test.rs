//! Litmus tests as data: threads of steps, and the outcome that each is named for.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// `x=1` stores, `r0=x` loads, `r0=x=1` exchanges, and `barrier` waits for the workgroup.
/// Memory starts as zero. After `=>` come registers and final values.
const CATALOGUE: [&str; 17] = [
    "message-passing: x=1 y=1 | r0=y r1=x => r0=1 r1=0",
    "store: x=2 y=1 | r0=y x=1 => r0=1 x=2",
    "read: x=1 y=1 | y=2 r0=x => r0=0 y=2",
    "load-buffering: r0=x y=1 | r1=y x=1 => r0=1 r1=1",
    "store-buffering: x=1 r0=y | y=1 r1=x => r0=0 r1=0",
    "2+2-write: x=2 y=1 | y=2 x=1 => x=2 y=2",
    "iriw: x=1 | y=1 | r0=x r1=y | r2=y r3=x => r0=1 r1=0 r2=1 r3=0",
    "corr: x=1 | r0=x r1=x => r0=1 r1=0",
    "corr4: x=1 | x=2 | r0=x r1=x | r2=x r3=x => r0=1 r1=2 r2=2 r3=1",
    "coww: x=1 x=2 => x=1",
    "cowr: x=1 r0=x | x=2 => r0=2 x=1",
    "corw1: r0=x x=1 => r0=1",
    "corw2: r0=x x=1 | x=2 => r0=2 x=2",
    "atomicity: r0=x=1 | x=2 => r0=0 x=1",
    "barrier-store-load: x=1 barrier | barrier r0=x => r0=0",
    "barrier-load-store: r0=x barrier | barrier x=1 => r0=1",
    "barrier-store-store: x=1 barrier | barrier x=2 => x=1",
];

pub(super) const LOCATIONS: [&str; 2] = ["x", "y"];
const REGISTERS: [&str; 4] = ["r0", "r1", "r2", "r3"];
const MAX_THREADS: usize = 4;
const MAX_STEPS: usize = 6;
const MAX_OBSERVED: usize = 4;

pub fn tests() -> Vec<Test> {
    let parse = |line: &str| line.parse().expect("the catalogue is well formed");
    CATALOGUE.map(parse).into()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// A load, a store, or with both parts an exchange.
    Access {
        location: usize,
        register: Option<usize>,
        value: Option<u32>,
    },
    Barrier,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Observed {
    Register(usize),
    /// A location, after all threads are done.
    Final(usize),
}

/// What one instance observed: two bits for each value, in the order of the test's outcome.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Outcome(pub u32);

impl Outcome {
    /// Stands for every value that no test stores.
    pub(super) const OTHER: u32 = 3;

    pub(super) fn weight(position: usize) -> u32 {
        1 << (2 * position)
    }

    pub(super) fn value(self, position: usize) -> u32 {
        self.0 / Self::weight(position) % 4
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Test {
    name: String,
    pub(super) threads: Vec<Vec<Step>>,
    pub(super) observed: Vec<Observed>,
    target: Outcome,
}

impl Test {
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The outcome that no interleaving of the threads gives.
    pub fn target(&self) -> Outcome {
        self.target
    }

    pub fn outcomes(&self) -> impl Iterator<Item = Outcome> + use<> {
        (0..Outcome::weight(self.observed.len())).map(Outcome)
    }

    pub fn has_barrier(&self) -> bool {
        self.threads[0].contains(&Step::Barrier)
    }

    pub(super) fn without_barriers(mut self) -> Self {
        for thread in &mut self.threads {
            thread.retain(|step| *step != Step::Barrier);
        }
        self
    }

    pub(super) fn locations(&self) -> usize {
        let is_y = |step: &Step| matches!(step, Step::Access { location: 1, .. });
        1 + usize::from(self.threads.iter().flatten().any(is_y))
    }

    /// What a value counts for in an outcome; zero if it is not observed.
    pub(super) fn weight(&self, observed: Observed) -> u32 {
        let position = self.observed.iter().position(|other| *other == observed);
        position.map_or(0, Outcome::weight)
    }

    /// Such as `r0=1 r1=0`.
    pub fn spell(&self, outcome: Outcome) -> String {
        let part = |(position, observed): (usize, &Observed)| {
            let name = match *observed {
                Observed::Register(register) => REGISTERS[register],
                Observed::Final(location) => LOCATIONS[location],
            };
            match outcome.value(position) {
                Outcome::OTHER => format!("{name}>2"),
                value => format!("{name}={value}"),
            }
        };
        let parts: Vec<_> = self.observed.iter().enumerate().map(part).collect();
        parts.join(" ")
    }

    /// Such as `x=1 y=1 | r0=y r1=x`.
    pub fn steps(&self) -> String {
        let thread = |steps: &Vec<Step>| {
            let steps: Vec<_> = steps.iter().map(Step::to_string).collect();
            steps.join(" ")
        };
        let threads: Vec<_> = self.threads.iter().map(thread).collect();
        threads.join(" | ")
    }

    fn parse(line: &str) -> Option<Self> {
        let (name, rest) = line.split_once(':')?;
        let (threads, outcome) = rest.split_once("=>")?;
        let steps = |thread: &str| thread.split_whitespace().map(Step::parse).collect();
        let mut test = Self {
            name: name.into(),
            threads: threads.split('|').map(steps).collect::<Option<_>>()?,
            observed: Vec::new(),
            target: Outcome(0),
        };
        for part in outcome.split_whitespace() {
            let (name, value) = part.split_once('=')?;
            let register = find(&REGISTERS, name).map(Observed::Register);
            let observed = register.or(find(&LOCATIONS, name).map(Observed::Final))?;
            (test.observed.len() < MAX_OBSERVED && test.weight(observed) == 0).then_some(())?;
            test.observed.push(observed);
            test.target.0 += small(value)? * test.weight(observed);
        }
        test.is_sound().then_some(test)
    }

    fn is_sound(&self) -> bool {
        let steps = || self.threads.iter().flatten();
        let is_set_once = |observed: &Observed| match *observed {
            Observed::Final(location) => location < self.locations(),
            Observed::Register(wanted) => {
                let sets = |step: &&Step| matches!(step, Step::Access { register, .. } if *register == Some(wanted));
                steps().filter(sets).count() == 1
            }
        };
        let meets_the_others = |thread: &Vec<Step>| {
            let barriers = thread.iter().filter(|step| **step == Step::Barrier);
            !thread.is_empty() && barriers.count() == usize::from(self.has_barrier())
        };
        self.threads.len() <= MAX_THREADS
            && steps().count() <= MAX_STEPS
            && self.threads.iter().all(meets_the_others)
            && self.observed.iter().all(is_set_once)
    }
}

fn find(names: &[&str], name: &str) -> Option<usize> {
    names.iter().position(|known| *known == name)
}

fn small(value: &str) -> Option<u32> {
    value.parse().ok().filter(|&value| value < Outcome::OTHER)
}

impl Step {
    fn parse(word: &str) -> Option<Self> {
        let (register, location, value) = match word.split('=').collect::<Vec<_>>()[..] {
            ["barrier"] => return Some(Self::Barrier),
            [register, location, value] => (Some(register), location, Some(value)),
            [register, location] if register.starts_with('r') => (Some(register), location, None),
            [location, value] => (None, location, Some(value)),
            _ => return None,
        };
        Some(Self::Access {
            location: find(&LOCATIONS, location)?,
            register: register.map_or(Some(None), |name| find(&REGISTERS, name).map(Some))?,
            value: value.map_or(Some(None), |value| small(value).map(Some))?,
        })
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self::Access {
            location,
            register,
            value,
        } = *self
        else {
            return f.write_str("barrier");
        };
        register.map_or(Ok(()), |register| write!(f, "{}=", REGISTERS[register]))?;
        f.write_str(LOCATIONS[location])?;
        value.map_or(Ok(()), |value| write!(f, "={value}"))
    }
}

impl fmt::Display for Test {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let outcome = self.spell(self.target);
        write!(f, "{}: {} => {outcome}", self.name, self.steps())
    }
}

impl FromStr for Test {
    type Err = String;

    fn from_str(line: &str) -> Result<Self, String> {
        Self::parse(line).ok_or_else(|| format!("{line:?} is no litmus test"))
    }
}

impl From<Test> for String {
    fn from(test: Test) -> Self {
        test.to_string()
    }
}

impl TryFrom<String> for Test {
    type Error = String;

    fn try_from(line: String) -> Result<Self, String> {
        line.parse()
    }
}

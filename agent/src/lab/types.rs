//! What a lab reports.

use serde::{Deserialize, Serialize};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Device(#[from] gpu::Error),
    #[error(transparent)]
    Stored(#[from] ir::DecodeError),
    #[error("the stored case has no single right result, so it cannot be judged")]
    Undefined,
    #[error("a bug in shaderfarm: seed {seed} gives a program in which {violation}")]
    Generator {
        seed: u64,
        violation: ir::interpret::Violation,
    },
    #[error("the case cannot be written as Amber: {0}")]
    Export(#[from] amber::ExportError),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FailureKind {
    WrongResult,
    Crash,
    Hang,
    Rejected,
    ForbiddenOutcome,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trial {
    pub dispatches: u32,
    /// Digests of the interpreter's results and of the device's.
    pub expected: u64,
    pub observed: u64,
    pub verdict: Verdict,
    /// What a litmus test showed.
    #[serde(skip)]
    pub litmus: Option<Box<(generator::litmus::Case, super::litmus::Histogram)>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Verdict {
    /// The device lacks something that the seed needs.
    Skipped,
    Pass,
    /// A retry ran out, or a failure was another case's doing.
    Inconclusive,
    /// A hit of the finding with this ID.
    Known(String),
    Hit(Hit),
}

/// A confirmed failure.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hit {
    /// An encoded [`ir::Case`] with one input, or an encoded [`generator::litmus::Case`].
    pub case: Vec<u8>,
    pub kind: FailureKind,
    /// The driver's last words.
    pub message: String,
    /// The same for messages that differ only in numbers and names.
    pub signature: String,
    /// The share of runs that fail.
    pub reproduces: f64,
}

/// A finding, as it bears on one device.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Known {
    pub id: String,
    pub kind: FailureKind,
    pub traits: Vec<String>,
    /// The device that it shows on.
    pub device: gpu::Device,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Reduction {
    /// The hit no longer fails.
    Lost,
    Known(String),
    Reduced(Box<Reduced>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Layer {
    Driver,
    Naga,
    Browser,
    Unknown,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reduced {
    pub case: Vec<u8>,
    pub traits: Vec<String>,
    pub title: String,
    /// With patterns lowered.
    pub statements: u32,
    pub instructions: u32,
    pub seconds: f64,
    pub reproduces: f64,
    pub layer: Layer,
    /// Why that layer.
    pub evidence: Vec<String>,
    pub source: String,
    /// The driver's last words on the reduced case.
    pub message: String,
    pub mismatches: Vec<Mismatch>,
    pub files: Vec<(String, Vec<u8>)>,
    /// What a reader of the files should know.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mismatch {
    pub place: String,
    /// The last to write there, by the interpreter.
    pub invocation: Option<u32>,
    pub expected: u32,
    pub observed: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Check {
    CannotRun,
    Ran {
        runs: u32,
        failures: u32,
        kind: Option<FailureKind>,
        observed: u64,
    },
}

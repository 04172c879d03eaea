//! What came of running one script on one device.

use crate::Position;
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    /// An `EXPECT` does not hold, or the driver refused a valid shader.
    Fail,
    /// The device lacks something, or the script is not about compute pipelines on buffers.
    Unsupported,
    /// The driver died or lost its device.
    Crash,
    Hang,
    /// The script is wrong, or something it needs from this machine is missing.
    Error,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// Why a script did not pass. The message may quote the script or a driver: it is outside text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{}{message}", at.map_or(String::new(), |at| format!("{}:{}: ", at.line, at.column)))]
pub struct Problem {
    pub verdict: Verdict,
    pub at: Option<Position>,
    pub message: String,
}

impl Problem {
    pub fn new(
        verdict: Verdict,
        at: impl Into<Option<Position>>,
        message: impl Into<String>,
    ) -> Self {
        Self {
            verdict,
            at: at.into(),
            message: message.into(),
        }
    }

    pub(crate) fn error(at: impl Into<Option<Position>>, message: impl Into<String>) -> Self {
        Self::new(Verdict::Error, at, message)
    }

    pub(crate) fn unsupported(at: impl Into<Option<Position>>, message: impl Into<String>) -> Self {
        Self::new(Verdict::Unsupported, at, message)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// `None` if the script passed.
    pub problem: Option<Problem>,
    pub timings: Vec<Timing>,
    /// Wall time on the worker.
    pub seconds: f64,
}

impl Report {
    pub fn verdict(&self) -> Verdict {
        self.problem
            .as_ref()
            .map_or(Verdict::Pass, |problem| problem.verdict)
    }
}

impl From<Problem> for Report {
    fn from(problem: Problem) -> Self {
        Self {
            problem: Some(problem),
            ..Self::default()
        }
    }
}

/// Device time of one `RUN TIMED_EXECUTION` line, over all its rounds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    pub line: u32,
    pub pipeline: String,
    pub runs: usize,
    pub min_ns: f64,
    pub median_ns: f64,
    pub max_ns: f64,
    /// The interquartile range.
    pub spread_ns: f64,
}

impl Timing {
    /// `samples` is not empty.
    pub(crate) fn new(line: u32, pipeline: String, mut samples: Vec<f64>) -> Self {
        samples.sort_by(f64::total_cmp);
        let quantile = |share: f64| {
            let rank = share * (samples.len() - 1) as f64;
            let (below, above) = (
                samples[rank.floor() as usize],
                samples[rank.ceil() as usize],
            );
            below + (above - below) * rank.fract()
        };
        Self {
            line,
            pipeline,
            runs: samples.len(),
            min_ns: quantile(0.0),
            median_ns: quantile(0.5),
            max_ns: quantile(1.0),
            spread_ns: quantile(0.75) - quantile(0.25),
        }
    }
}

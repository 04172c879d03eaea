//! A value over time, drawn in steps.

use std::fmt::Write;
use std::ops::Range;

use askama::Template;

use super::words::{self, Time};

/// The drawing's own units. The page stretches it.
const WIDTH: f64 = 1000.0;
const HEIGHT: f64 = 100.0;

#[derive(Template)]
#[template(path = "chart.html")]
pub struct Chart {
    description: String,
    top: f64,
    path: String,
    steps: Vec<Step>,
    times: [Time; 3],
}

struct Step {
    x: f64,
    width: f64,
    text: String,
}

impl Chart {
    /// The points follow each other without gaps.
    pub fn new(unit: &str, points: &[(Range<u64>, f64)]) -> Option<Self> {
        let ((first, opening), (last, closing)) = (points.first()?, points.last()?);
        let length = last.end - first.start;
        let highest = points.iter().map(|point| point.1).fold(0.0, f64::max);
        let top = round_up(highest);
        let x = |time: u64| (time - first.start) as f64 / length as f64 * WIDTH;
        let y = |value: f64| HEIGHT - value / top * HEIGHT;
        let mut path = format!("M0 {:.1}", y(*opening));
        let mut steps = Vec::new();
        for (time, value) in points {
            let _ = write!(path, "V{:.1}H{:.1}", y(*value), x(time.end));
            steps.push(Step {
                x: x(time.start),
                width: x(time.end) - x(time.start),
                text: format!(
                    "{} {unit}, {}",
                    words::brief(*value),
                    words::since(time.end)
                ),
            });
        }
        let [opening, closing, highest] = [*opening, *closing, highest].map(words::brief);
        Some(Self {
            description: format!("From {opening} to {closing} {unit}, at most {highest}"),
            top,
            path,
            steps,
            times: [0, length / 2, length].map(|at| words::on_axis(first.start + at, length)),
        })
    }
}

/// A round number above the value, whose half is whole too.
fn round_up(value: f64) -> f64 {
    let magnitude = 10f64.powi(value.max(1.0).log10() as i32);
    let tops = [1.2, 1.6, 2.0, 3.0, 4.0, 6.0, 8.0].map(|digit| digit * magnitude);
    let fits = |top: &f64| *top > value && top % 2.0 == 0.0;
    tops.into_iter().find(fits).unwrap_or(10.0 * magnitude)
}

//! What `shaderfarm litmus` prints.

use agent::lab::Hit;
use agent::lab::litmus::{Histogram, Sample};
use generator::litmus::{Case, Class, Ordering, Rule};
use serde_json::{Value, json};

use crate::{output, words};

const BAR: f64 = 30.0;

/// One variant of one test on one device.
pub struct Row {
    pub device: proto::Device,
    pub case: Case,
    pub sample: Sample,
    pub hit: Option<Hit>,
    /// When the store took its hit, by the coordinator's clock.
    pub hit_at: Option<u64>,
    /// How often each second the test's outcome showed without what forbids it.
    pub control: Option<f64>,
}

/// With commas between the thousands.
pub fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

impl Row {
    fn seen(&self) -> Option<&Histogram> {
        match &self.sample {
            Sample::Counted(seen) => Some(seen),
            _ => None,
        }
    }

    /// Why nothing was counted.
    fn trouble(&self) -> Option<&str> {
        match &self.sample {
            Sample::Counted(_) => None,
            Sample::Failed(_) => self.hit.as_ref().map(|hit| hit.message.as_str()),
            Sample::Void(why) => Some(why),
        }
    }

    /// The rule that forbids the test's outcome in this variant.
    fn rule(&self) -> Option<Rule> {
        self.seen()?.class(self.case.test.target()).rule()
    }

    /// Instances, then each class.
    fn counts(&self) -> [u64; 5] {
        self.seen().map_or([0; 5], |seen| {
            let [sequential, interleaved, weak] =
                [Class::Sequential, Class::Interleaved, Class::Weak].map(|it| seen.total(it));
            [
                seen.instances,
                sequential,
                interleaved,
                weak,
                seen.forbidden(),
            ]
        })
    }

    fn meaning(&self) -> String {
        let Some(seen) = self.seen() else {
            let why = words::shortened(self.trouble().unwrap_or_default(), 100);
            return format!("no result: {why}");
        };
        let each_second = |count: u64| grouped((count as f64 / seen.seconds).ceil() as u64);
        if let Some((outcome, rule)) = seen.offence() {
            return format!(
                "FORBIDDEN by {}: {}",
                rule.name(),
                self.case.test.spell(outcome)
            );
        }
        let Some(rule) = self.rule() else {
            return format!("allowed: {} a second", each_second(seen.total(Class::Weak)));
        };
        let removed = match self.case.variant.ordering {
            Ordering::Relaxed => "the barrier",
            Ordering::AcquireRelease => "the orders",
            Ordering::Fenced => "the fences",
        };
        let strength = match self.control.map(|rate| rate.ceil() as u64) {
            Some(0) => format!("but none without {removed} either"),
            Some(rate) => format!("without {removed}, {} a second", grouped(rate)),
            None => format!(
                "{} interleaved a second",
                each_second(seen.total(Class::Interleaved))
            ),
        };
        format!("none, by {}; {strength}", rule.name())
    }

    pub fn json(&self) -> Value {
        let [instances, sequential, interleaved, weak, forbidden] = self.counts();
        let outcomes = self.seen().into_iter().flat_map(Histogram::outcomes);
        let outcomes = outcomes.map(|(outcome, class, count)| {
            json!({
                "outcome": self.case.test.spell(outcome),
                "class": class.name(),
                "rule": class.rule().map(Rule::name),
                "count": count,
            })
        });
        json!({
            "test": self.case.test.name(),
            "variant": self.case.variant.to_string(),
            "device": words::device_json(&self.device),
            "instances": instances,
            "sequential": sequential,
            "interleaved": interleaved,
            "weak": weak,
            "forbidden": forbidden,
            "seconds": self.seen().map_or(0.0, |seen| seen.seconds),
            "rule": self.rule().map(Rule::name),
            "control_per_second": self.control,
            "error": self.trouble(),
            "outcomes": outcomes.collect::<Vec<_>>(),
            "tuning": self.case.tuning(),
        })
    }
}

/// The rows of one test.
pub fn print(rows: &[Row], each_outcome: bool) {
    let test = &rows[0].case.test;
    say!();
    say!("{test}");
    let target = test.spell(test.target());
    let line = |row: &Row| {
        let counts = row.counts().map(|count| count.to_string());
        [
            &[row.case.variant.to_string()],
            &counts[..],
            &[row.meaning()],
        ]
        .concat()
    };
    let classes = ["SEQUENTIAL", "INTERLEAVED", "WEAK", "FORBIDDEN"];
    let header = [&["VARIANT", "INSTANCES"], &classes[..], &[&target]].concat();
    output::table(&header, rows.iter().map(line));
    for row in rows.iter().filter(|_| each_outcome) {
        let Some(seen) = row.seen() else { continue };
        // On a linear scale, the outcomes that matter would have no bar.
        let bar = |count: u64| BAR * (count as f64).ln_1p() / (seen.instances as f64).ln_1p();
        let lines = seen.outcomes().map(|(outcome, class, count)| {
            let bar = "#".repeat(bar(count).ceil() as usize);
            vec![
                test.spell(outcome),
                class.name().into(),
                count.to_string(),
                bar,
            ]
        });
        say!();
        let variant = row.case.variant.to_string();
        output::table(&[&variant, "CLASS", "COUNT", "LOG SCALE"], lines);
    }
}

pub fn summarise(rows: &[Row]) {
    let sum = |column: usize| rows.iter().map(|row| row.counts()[column]).sum::<u64>();
    say!();
    say!(
        "{} instances: {} weak, {} forbidden.",
        grouped(sum(0)),
        grouped(sum(3)),
        grouped(sum(4))
    );
    let lacking = rows.iter().filter(|row| row.seen().is_none()).count();
    if lacking > 0 {
        say!("{} gave no result.", words::count(lacking, "variant"));
    }
}

//! Verdicts as a table or as JSON.

use std::collections::BTreeMap;

use amber::{Problem, Report, Timing, Verdict};
use anyhow::Result;
use serde_json::json;

use crate::Exit;
use crate::output::{self, Format};

pub struct Results {
    pub files: Vec<String>,
    pub devices: Vec<String>,
    /// By file, then by device.
    pub reports: Vec<Vec<Report>>,
}

/// `file:line:column: message`, which editors and terminals turn into a link.
pub fn located(file: &str, problem: &Problem) -> String {
    format!(
        "{file}:{}{problem}",
        if problem.at.is_some() { "" } else { " " }
    )
}

fn time(nanoseconds: f64) -> String {
    match nanoseconds {
        ..1e6 => format!("{:.3} µs", nanoseconds / 1e3),
        _ => format!("{:.3} ms", nanoseconds / 1e6),
    }
}

pub fn timing(file: &str, timing: &Timing) -> String {
    let Timing {
        line,
        pipeline,
        runs,
        ..
    } = timing;
    let [min, median, max, spread] = [
        timing.min_ns,
        timing.median_ns,
        timing.max_ns,
        timing.spread_ns,
    ]
    .map(time);
    let plural = if *runs == 1 { "" } else { "s" };
    format!(
        "{file}:{line}: {pipeline}, {runs} run{plural}: minimum {min}, median {median}, maximum {max}, spread {spread}"
    )
}

impl Results {
    /// Each file, device and report.
    fn entries(&self) -> impl Iterator<Item = (&String, &String, &Report)> {
        let rows = self.files.iter().zip(&self.reports);
        rows.flat_map(|(file, row)| {
            self.devices
                .iter()
                .zip(row)
                .map(move |(device, report)| (file, device, report))
        })
    }

    pub fn exit(&self) -> Exit {
        let verdicts = self.entries().map(|(_, _, report)| report.verdict());
        match verdicts
            .filter(|&verdict| verdict != Verdict::Unsupported)
            .max()
        {
            None | Some(Verdict::Pass) => Exit::Done,
            Some(Verdict::Error) => Exit::BadInput,
            Some(_) => Exit::CheckFailed,
        }
    }

    pub fn print(&self, format: Format) -> Result<()> {
        if format == Format::Text {
            self.print_table();
            return Ok(());
        }
        let entry = |(file, device, report): (_, _, &Report)| {
            let problem = report.problem.as_ref();
            let at = problem.and_then(|problem| problem.at);
            json!({
                "file": file,
                "device": device,
                "verdict": report.verdict(),
                "line": at.map(|at| at.line),
                "column": at.map(|at| at.column),
                "message": problem.map(|problem| &problem.message),
                "timings": report.timings,
                "seconds": report.seconds,
            })
        };
        output::json(&self.entries().map(entry).collect::<Vec<_>>())
    }

    fn print_table(&self) {
        let labels: Vec<_> = (1..=self.devices.len())
            .map(|number| format!("[{number}]"))
            .collect();
        for (label, device) in labels.iter().zip(&self.devices) {
            say!("{label} {device}");
        }
        say!();
        let header: Vec<_> = labels.iter().map(String::as_str).chain(["FILE"]).collect();
        let row = |(file, row): (&String, &Vec<Report>)| {
            row.iter()
                .map(|report| report.verdict().to_string())
                .chain([file.clone()])
                .collect()
        };
        output::table(&header, self.files.iter().zip(&self.reports).map(row));

        if self
            .entries()
            .any(|(_, _, report)| report.problem.is_some() || !report.timings.is_empty())
        {
            say!();
        }
        for (file, row) in self.files.iter().zip(&self.reports) {
            print_details(file, row, &labels);
        }
        let mut counts = BTreeMap::new();
        for (_, _, report) in self.entries() {
            *counts.entry(report.verdict()).or_insert(0) += 1;
        }
        let counts: Vec<_> = counts
            .iter()
            .map(|(verdict, count)| format!("{count} {verdict}"))
            .collect();
        say!();
        say!("{}", counts.join(", "));
    }
}

/// Devices with the same problem share one message.
fn print_details(file: &str, row: &[Report], labels: &[String]) {
    let mut problems: Vec<(&Problem, String)> = Vec::new();
    for (report, label) in row.iter().zip(labels) {
        for each in &report.timings {
            say!("time {label}: {}", timing(file, each));
        }
        let Some(problem) = &report.problem else {
            continue;
        };
        match problems.iter_mut().find(|known| known.0 == problem) {
            Some((_, devices)) => devices.push_str(label),
            None => problems.push((problem, label.clone())),
        }
    }
    for (problem, devices) in problems {
        let on = if devices == labels.concat() {
            String::new()
        } else {
            format!(" {devices}")
        };
        let text = format!("{}{on}: {}", problem.verdict, located(file, problem));
        for (number, line) in text.lines().enumerate() {
            let indent = if number == 0 { "" } else { "    " };
            match problem.verdict {
                Verdict::Error => note!("{indent}{line}"),
                _ => say!("{indent}{line}"),
            }
        }
    }
}

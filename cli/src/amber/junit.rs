//! Verdicts as JUnit XML: a suite for each device, a case for each file.

use amber::{Report, Verdict};

use super::results::{Results, located, timing};
use crate::output::plain;

/// XML cannot hold most control characters even as references, so they are spelled out.
fn escape(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(plain).collect();
    (lines
        .join("\n")
        .replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}"))
    .replace('&', "&amp;")
    .replace('<', "&lt;")
    .replace('>', "&gt;")
    .replace('"', "&quot;")
}

fn element(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Pass => "",
        Verdict::Fail | Verdict::Crash | Verdict::Hang => "failure",
        Verdict::Unsupported => "skipped",
        Verdict::Error => "error",
    }
}

fn case(file: &str, device: &str, report: &Report) -> String {
    let mut xml = format!(
        "    <testcase name=\"{}\" classname=\"{device}\" time=\"{:.3}\">\n",
        escape(file),
        report.seconds
    );
    if let Some(problem) = &report.problem {
        let (element, text) = (element(problem.verdict), escape(&located(file, problem)));
        let summary = text.lines().next().unwrap_or_default();
        xml += &format!(
            "      <{element} type=\"{}\" message=\"{summary}\">{text}</{element}>\n",
            problem.verdict
        );
    }
    if !report.timings.is_empty() {
        let lines: Vec<_> = report
            .timings
            .iter()
            .map(|each| timing(file, each))
            .collect();
        xml += &format!(
            "      <system-out>{}</system-out>\n",
            escape(&lines.join("\n"))
        );
    }
    xml + "    </testcase>\n"
}

pub fn xml(results: &Results) -> String {
    let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n");
    for (column, device) in results.devices.iter().enumerate() {
        let (device, reports) = (
            escape(device),
            results.reports.iter().map(|row| &row[column]),
        );
        let count = |name| {
            reports
                .clone()
                .filter(|report| element(report.verdict()) == name)
                .count()
        };
        let [failures, errors, skipped] = ["failure", "error", "skipped"].map(count);
        let (tests, seconds) = (
            reports.len(),
            reports.clone().map(|report| report.seconds).sum::<f64>(),
        );
        xml += &format!(
            "  <testsuite name=\"{device}\" tests=\"{tests}\" failures=\"{failures}\" errors=\"{errors}\" \
             skipped=\"{skipped}\" time=\"{seconds:.3}\">\n"
        );
        xml.extend(
            results
                .files
                .iter()
                .zip(reports)
                .map(|(file, report)| case(file, &device, report)),
        );
        xml += "  </testsuite>\n";
    }
    xml + "</testsuites>\n"
}

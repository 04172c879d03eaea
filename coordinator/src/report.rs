//! `report.md`: a finding, ready to paste into a tracker. People's own notes stay out of it.

use std::fmt::{self, Write};

use proto::{Blame, FailureKind, FindingView, Reproducer, Summary};

pub(crate) const NAME: &str = "report.md";
const MAX_MISMATCHES: usize = 16;

pub(crate) fn write(view: &FindingView) -> String {
    let mut out = String::new();
    sections(&mut out, view).expect("a string takes any text");
    out
}

fn sections(out: &mut String, view: &FindingView) -> fmt::Result {
    let summary = view.summary.clone().unwrap_or_default();
    let reproducer = view.reproducer.clone().unwrap_or_default();
    introduction(out, &summary)?;
    instructions(out, &reproducer)?;
    if !reproducer.mismatches.is_empty() {
        writeln!(out, "\n## Expected and observed\n")?;
        writeln!(
            out,
            "| place | invocation | expected | observed |\n|---|---|---|---|"
        )?;
        for m in reproducer.mismatches.iter().take(MAX_MISMATCHES) {
            let invocation = m
                .invocation
                .map(|index| index.to_string())
                .unwrap_or_default();
            let (place, expected, observed) = (text(&m.place), m.expected, m.observed);
            writeln!(
                out,
                "| {place} | {invocation} | {expected} ({expected:#x}) | {observed} ({observed:#x}) |"
            )?;
        }
        if reproducer.mismatches.len() > MAX_MISMATCHES {
            writeln!(
                out,
                "\n{} more differ.",
                reproducer.mismatches.len() - MAX_MISMATCHES
            )?;
        }
    }
    if !reproducer.message.trim().is_empty() {
        writeln!(
            out,
            "\n## Message\n\n{}",
            block("text", &reproducer.message)
        )?;
    }
    let language = if reproducer.source.contains("@compute") {
        "wgsl"
    } else {
        "glsl"
    };
    writeln!(
        out,
        "\n## Shader\n\n{}",
        block(language, &reproducer.source)
    )?;
    devices(out, view)?;
    writeln!(
        out,
        "\n## Where the fault lies\n\n{}",
        verdict(summary.blame())
    )?;
    list(out, &reproducer.evidence)?;
    let variant = view
        .finding
        .as_ref()
        .and_then(|finding| finding.variants.first());
    let origin = variant.and_then(|variant| variant.origin);
    let source = match origin.filter(|origin| origin.campaign > 0) {
        Some(origin) => format!("seed {}", origin.seed),
        None => "a run of `shaderfarm litmus`".into(),
    };
    let version = env!("CARGO_PKG_VERSION");
    writeln!(
        out,
        "\nFound by shaderfarm {version}: finding {}, reduced from {source}.",
        summary.id
    )
}

fn introduction(out: &mut String, summary: &Summary) -> fmt::Result {
    let what = match summary.failure() {
        FailureKind::WrongResult => "gives a wrong result",
        FailureKind::Crash => "causes a crash",
        FailureKind::Hang => "does not finish",
        FailureKind::Rejected => "is valid, but is refused",
        FailureKind::ForbiddenOutcome => "shows an outcome that the memory model forbids",
    };
    let rate = match summary.reproduces {
        1.0.. => "every run".to_owned(),
        share => format!("{:.1}% of runs", share * 100.0),
    };
    let (title, device) = (text(&summary.title), text(&summary.found_on));
    writeln!(
        out,
        "# {title}\n\nThe compute shader below {what} on {device}, in {rate}."
    )?;
    writeln!(
        out,
        "\n| statements | SPIR-V instructions | hits while fuzzing |\n|---|---|---|"
    )?;
    writeln!(
        out,
        "| {} | {} | {} |",
        summary.statements(),
        summary.instructions(),
        summary.hits
    )
}

fn instructions(out: &mut String, reproducer: &Reproducer) -> fmt::Result {
    let has = |name| reproducer.files.iter().any(|file| file.name == name);
    writeln!(out, "\n## To reproduce\n")?;
    if has("repro.amber") {
        writeln!(out, "`repro.amber` checks its own results.\n")?;
    }
    if has("repro.html") {
        writeln!(
            out,
            "`repro.html` runs the shader in any browser with WebGPU.\n"
        )?;
    }
    let names: Vec<_> = reproducer
        .files
        .iter()
        .map(|file| format!("`{}`", file.name))
        .collect();
    writeln!(out, "Files: {}.", names.join(", "))?;
    list(out, &reproducer.notes)
}

fn devices(out: &mut String, view: &FindingView) -> fmt::Result {
    writeln!(
        out,
        "\n## Devices\n\n| device | driver | back end | result |\n|---|---|---|---|"
    )?;
    for (device, standing) in view
        .rows
        .iter()
        .filter_map(|row| row.device.as_ref().zip(row.standing))
    {
        let driver = format!("{} {} {}", device.driver, device.release(), device.settings);
        let (name, driver) = (text(&device.name), text(driver.trim()));
        writeln!(
            out,
            "| {name} | {driver} | {} | {standing} |",
            device.backend()
        )?;
    }
    let changes = view
        .histories
        .iter()
        .filter(|h| h.last_good.is_some() || h.fixed_in.is_some());
    list(out, &changes.map(ToString::to_string).collect::<Vec<_>>())
}

pub(crate) fn verdict(blame: Blame) -> &'static str {
    match blame {
        Blame::Driver => "In the driver.",
        Blame::Naga => "In naga, which translates WGSL for wgpu.",
        Blame::Browser => "In the browser's WebGPU implementation.",
        Blame::Hardware => "In this one device: others of its kind pass.",
        Blame::Reference => {
            "Probably in shaderfarm: independent implementations agree with each other, and none \
             with the expected result. Check that result by hand before sending this."
        }
        Blame::Unknown => "Not known.",
    }
}

fn list(out: &mut String, items: &[String]) -> fmt::Result {
    if !items.is_empty() {
        writeln!(out)?;
    }
    items
        .iter()
        .try_for_each(|item| writeln!(out, "- {}", text(item)))
}

/// Outside text as one line with no markup.
fn text(outside: &str) -> String {
    let mut out = String::new();
    for c in outside.chars() {
        if "\\`*_[]<>|&~$".contains(c) {
            out.push('\\');
        }
        out.push(if c.is_control() { ' ' } else { c });
    }
    out
}

/// Outside text in a fence that it cannot close.
fn block(language: &str, outside: &str) -> String {
    let longest = outside.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    let shown = outside.replace(|c: char| c.is_control() && c != '\n' && c != '\t', " ");
    format!("{fence}{language}\n{}\n{fence}", shown.trim_end())
}

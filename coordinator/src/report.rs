//! `report.md`: a finding, ready to paste into a tracker. People's own notes stay out of it.

use std::fmt::{self, Write};

use proto::{Blame, Device, FailureKind, FindingView, History, Reproducer, State, Summary};

use crate::export::Further;
use crate::markdown::{block, cell, text};

pub(crate) const NAME: &str = "report.md";
const MAX_MISMATCHES: usize = 16;

pub(crate) fn write(view: &FindingView, further: &[Further]) -> String {
    let mut out = String::new();
    sections(&mut out, view, further).expect("a string takes any text");
    out
}

fn sections(out: &mut String, view: &FindingView, further: &[Further]) -> fmt::Result {
    let summary = view.summary.clone().unwrap_or_default();
    let reproducer = view.reproducer.clone().unwrap_or_default();
    introduction(out, &summary, view)?;
    instructions(out, &reproducer, summary.blame())?;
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
            let (place, expected, observed) = (cell(&m.place), m.expected, m.observed);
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
    writeln!(out, "\n## Shader\n\n{}", shader(&reproducer))?;
    devices(out, view)?;
    further.iter().try_for_each(|it| variant(out, it, view))?;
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

fn introduction(out: &mut String, summary: &Summary, view: &FindingView) -> fmt::Result {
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
    let history = view.main_history.clone().unwrap_or_default();
    let newest = history.last_bad.as_ref();
    let device = newest.map_or(summary.found_on.clone(), Device::to_string);
    let row = view.rows.iter().find(|row| row.device.as_ref() == newest);
    let subject = match row.and_then(|row| row.standing?.failing_variant()) {
        Some(index @ 1..) => format!("Variant {} of the compute shader below", index + 1),
        _ => "The compute shader below".into(),
    };
    let title = text(&summary.title);
    write!(out, "# {title}\n\n{subject} {what} on {}", text(&device))?;
    match device == summary.found_on {
        true => write!(out, ", in {rate}.")?,
        false => write!(out, ".")?,
    }
    course(out, &history, summary.state())?;
    if device != summary.found_on {
        let first = text(&summary.found_on);
        write!(
            out,
            " The shader and the results below are from {first}, where it failed in {rate}."
        )?;
    }
    writeln!(out)?;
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

/// Whether it is a regression, and whether it is fixed.
fn course(out: &mut String, history: &History, state: State) -> fmt::Result {
    let release = |device: &Device| match device.backend_version.is_empty() {
        true => text(&device.release()),
        false => text(&format!("{} with {}", device.release(), device.via())),
    };
    if let Some((good, bad)) = history.last_good.as_ref().zip(history.first_bad.as_ref()) {
        let (good, bad) = (release(good), release(bad));
        write!(
            out,
            " This is a **regression**: the last good release is {good}, and the first bad one {bad}."
        )?;
    } else if state == State::Regressed {
        write!(
            out,
            " This is a **regression**: it counted as fixed before."
        )?;
    }
    match &history.fixed_in {
        Some(device) => write!(out, " It is **fixed** in {}.", release(device)),
        None if state == State::Fixed => write!(out, " It counts as **fixed** by now."),
        None => Ok(()),
    }
}

fn shader(reproducer: &Reproducer) -> String {
    let is_wgsl = reproducer.source.contains("@compute");
    block(if is_wgsl { "wgsl" } else { "glsl" }, &reproducer.source)
}

fn instructions(out: &mut String, reproducer: &Reproducer, blame: Blame) -> fmt::Result {
    const SCRIPT: (&str, &str) = ("repro.amber", "checks its own results.");
    const WGSL: (&str, &str) = ("repro.wgsl", "is the shader.");
    const PAGE: (&str, &str) = ("repro.html", "runs the shader in any browser with WebGPU.");
    const ASIDE: (&str, &str) = (
        "repro.amber",
        "runs no translator, so it is only for comparison: a fix will not change its verdict.",
    );
    let guide: &[_] = match blame {
        Blame::Naga | Blame::Browser => &[WGSL, PAGE, ASIDE],
        _ => &[SCRIPT, PAGE],
    };
    writeln!(out, "\n## To reproduce\n")?;
    for (name, purpose) in guide {
        if reproducer.files.iter().any(|file| file.name == *name) {
            writeln!(out, "`{name}` {purpose}\n")?;
        }
    }
    files(out, reproducer, "")
}

fn files(out: &mut String, reproducer: &Reproducer, folder: &str) -> fmt::Result {
    let name = |file: &proto::File| format!("`{folder}{}`", file.name);
    let names: Vec<_> = reproducer.files.iter().map(name).collect();
    writeln!(out, "Files: {}.", names.join(", "))?;
    list(out, &reproducer.notes)
}

fn variant(out: &mut String, further: &Further, view: &FindingView) -> fmt::Result {
    let fails_it = |row: &&proto::Row| {
        row.standing.and_then(|standing| standing.failing_variant()) == Some(further.index)
    };
    let devices = view
        .rows
        .iter()
        .filter(fails_it)
        .flat_map(|row| &row.device);
    let devices: Vec<_> = devices.map(|device| text(&device.to_string())).collect();
    writeln!(
        out,
        "\n## Variant {}\n\nAnother case of this bug. It is the one to run on {}.\n\n{}\n",
        further.index + 1,
        devices.join(" and on "),
        shader(&further.reproducer)
    )?;
    files(out, &further.reproducer, &(further.folder() + "/"))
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
        let (name, driver) = (cell(&device.name), cell(&driver));
        writeln!(
            out,
            "| {name} | {driver} | {} | {standing} |",
            cell(&device.via())
        )?;
    }
    let changes = view.histories.iter();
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

//! `shaderfarm findings show`, and the outcome of a recheck.

use anyhow::Result;
use proto::{Device, FindingView, History, Mismatch, Note, Reproducer, Standing, Summary, Variant};
use serde_json::{Value, json};

use super::list;
use crate::connect::Place;
use crate::output::{self, Format};
use crate::words;

const MAX_MISMATCHES: usize = 16;

fn rows(view: &FindingView) -> impl Iterator<Item = (&Device, Standing)> {
    view.rows
        .iter()
        .filter_map(|row| row.device.as_ref().zip(row.standing))
}

pub fn print(view: FindingView, place: &Place, format: Format) -> Result<()> {
    if format == Format::Json {
        return output::json(&json(&view));
    }
    let summary = view.summary.clone().unwrap_or_default();
    let finding = view.finding.clone().unwrap_or_default();
    let reproducer = view.reproducer.clone().unwrap_or_default();
    print_summary(&summary);
    print_reproducer(&reproducer);
    say!();
    print_devices(&view);
    if finding.variants.len() > 1 {
        let row = |(number, variant): (u32, &Variant)| {
            let essence = variant.essence.clone().unwrap_or_default();
            let [hits, size] = [variant.hits, essence.statements.into()].map(|n| n.to_string());
            vec![number.to_string(), hits, size, essence.traits.join(", ")]
        };
        say!();
        output::table(
            &["VARIANT", "HITS", "STMTS", "ESSENTIAL"],
            (1..).zip(&finding.variants).map(row),
        );
    }
    let notes = finding
        .notes
        .iter()
        .map(|note| format!("{}  {}", words::date(note.at), note.text));
    section("Notes", notes);
    super::next_steps(&[summary], place);
    Ok(())
}

fn print_summary(summary: &Summary) {
    say!("{}  {}", summary.id, summary.title);
    say!();
    say!("Kind        {}", summary.failure());
    say!("State       {}", summary.state());
    say!("Blame       {}", summary.blame());
    say!("Found on    {}", summary.found_on);
    if !summary.regressed_on.is_empty() {
        say!("Back on     {}", summary.regressed_on);
    }
    let [first, last] = [summary.first_seen, summary.last_seen].map(words::date);
    say!("Hits        {}, from {first} to {last}", summary.hits);
    say!("Reproduces  in {:.1}% of runs", summary.reproduces * 100.0);
    if let Some(statements) = summary.statements {
        let statements = words::count(statements as usize, "statement");
        let (instructions, seconds) = (summary.instructions(), summary.reduce_seconds());
        say!("Reduced     to {statements}, {instructions} SPIR-V instructions, in {seconds:.1} s");
    }
    if !summary.link.is_empty() {
        say!("Link        {}", summary.link);
    }
}

fn print_reproducer(reproducer: &Reproducer) {
    section("Source", reproducer.source.trim_end().lines());
    section("Message", reproducer.message.trim_end().lines());
    if !reproducer.mismatches.is_empty() {
        let row = |mismatch: &Mismatch| {
            let invocation = mismatch
                .invocation
                .map_or("-".into(), |index| index.to_string());
            let [expected, observed] =
                [mismatch.expected, mismatch.observed].map(|v| format!("{v} ({v:#x})"));
            vec![mismatch.place.clone(), invocation, expected, observed]
        };
        say!();
        let shown = reproducer.mismatches.iter().take(MAX_MISMATCHES);
        output::table(
            &["PLACE", "INVOCATION", "EXPECTED", "OBSERVED"],
            shown.map(row),
        );
        if reproducer.mismatches.len() > MAX_MISMATCHES {
            say!(
                "{} more differ; --json has them.",
                reproducer.mismatches.len() - MAX_MISMATCHES
            );
        }
    }
    section("Evidence for the blame", &reproducer.evidence);
    section("About the reproducer", &reproducer.notes);
}

fn print_devices(view: &FindingView) {
    let row = |(device, standing): (&Device, Standing)| {
        vec![
            device.to_string(),
            device.driver_build.clone(),
            standing.to_string(),
        ]
    };
    output::table(&["DEVICE", "BUILD", "RESULT"], rows(view).map(row));
    section("History", &view.histories);
}

fn section(title: &str, lines: impl IntoIterator<Item = impl std::fmt::Display>) {
    for (index, line) in lines.into_iter().enumerate() {
        if index == 0 {
            say!();
            say!("{title}:");
        }
        say!("  {line}");
    }
}

pub fn print_verdicts(views: &[FindingView], format: Format) -> Result<()> {
    if format == Format::Json {
        return output::json(&views.iter().map(json).collect::<Vec<_>>());
    }
    for view in views {
        let summary = view.summary.clone().unwrap_or_default();
        say!("{} is {}: {}", summary.id, summary.state(), summary.title);
        print_devices(view);
        say!();
    }
    say!("Rechecked {}.", words::count(views.len(), "finding"));
    Ok(())
}

fn json(view: &FindingView) -> Value {
    let finding = view.finding.clone().unwrap_or_default();
    let reproducer = view.reproducer.clone().unwrap_or_default();
    let mismatch = |Mismatch {
                        place,
                        invocation,
                        expected,
                        observed,
                    }: &Mismatch| {
        json!({ "place": place, "invocation": invocation, "expected": expected, "observed": observed })
    };
    let row = |(device, standing): (&Device, Standing)| {
        json!({
            "device": words::device_json(device),
            "result": standing.opinion().to_string(),
            "runs": standing.check.map(|check| check.runs),
            "failures": standing.check.map(|check| check.failures),
        })
    };
    let history = |History {
                       last_good,
                       first_bad,
                       last_bad,
                       fixed_in,
                   }: &History| {
        let [last_good, first_bad, last_bad, fixed_in] = [last_good, first_bad, last_bad, fixed_in]
            .map(|device| device.as_ref().map(words::device_json));
        json!({ "last_good": last_good, "first_bad": first_bad, "last_bad": last_bad, "fixed_in": fixed_in })
    };
    let variant = |variant: &Variant| {
        let essence = variant.essence.clone().unwrap_or_default();
        json!({
            "title": essence.title,
            "traits": essence.traits,
            "statements": essence.statements,
            "hits": variant.hits,
            "seed": variant.origin.map(|origin| origin.seed),
        })
    };
    let note = |note: &Note| json!({ "at": words::date(note.at), "text": note.text });
    let mut value = list::json(&view.summary.clone().unwrap_or_default());
    value["source"] = json!(reproducer.source);
    value["message"] = json!(reproducer.message);
    value["mismatches"] = reproducer.mismatches.iter().map(mismatch).collect();
    value["evidence"] = json!(reproducer.evidence);
    value["devices"] = rows(view).map(row).collect();
    value["history"] = view.histories.iter().map(history).collect();
    value["variants"] = finding.variants.iter().map(variant).collect();
    value["notes"] = finding.notes.iter().map(note).collect();
    value
}

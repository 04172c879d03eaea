//! Joins the files in `page/` into documents that need nothing else.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::Job;

pub const POLICY: &str =
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:";

fn document(body: &str, script: &str) -> String {
    let style = include_str!("../../page/style.css");
    let shared = concat!(
        include_str!("../../page/dom.js"),
        include_str!("../../page/runner.js")
    );
    // The imports are for the type checker; here the modules are one.
    let script: Vec<_> = script
        .lines()
        .filter(|line| !line.starts_with("import "))
        .collect();
    let script = script.join("\n");
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>shaderfarm</title>
<link rel="icon" href="data:,">
<style>
{style}</style>
{body}<script type="module">
{shared}{script}
</script>
</html>
"#
    )
}

pub fn farm_page() -> String {
    document(
        include_str!("../../page/farm.html"),
        include_str!("../../page/farm.js"),
    )
}

/// A page that runs a WGSL job in any WebGPU browser, from a file, and shows `expected` beside what
/// it read. `expected` has one entry for each executed [`crate::Command::Read`].
pub fn repro_page(title: &str, job: &Job, expected: &[Vec<u8>]) -> String {
    let expected: Vec<_> = expected
        .iter()
        .map(|read| BASE64_STANDARD.encode(read))
        .collect();
    // With no `<` in it, no text can end the element.
    let data = json!({ "title": title, "job": job, "expected": expected })
        .to_string()
        .replace('<', "\\u003c");
    let body = include_str!("../../page/repro.html");
    let body = format!("{body}<script type=\"application/json\" id=\"data\">{data}</script>\n");
    document(&body, include_str!("../../page/repro.js"))
}

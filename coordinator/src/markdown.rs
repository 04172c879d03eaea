//! Outside text in Markdown: no markup, and nothing that a tracker makes a link or a mention of.

use proto::plain;

/// As one line. Trackers act on `@name`, `#12` and addresses even when escaped, but never in code.
pub(crate) fn text(outside: &str) -> String {
    let word = |word: &str| match is_inert(word) {
        true => word.to_owned(),
        false => code(word),
    };
    let words: Vec<_> = plain(outside).split_whitespace().map(word).collect();
    words.join(" ")
}

/// As a cell of a table, which a bar ends even in code.
pub(crate) fn cell(outside: &str) -> String {
    text(outside).replace(r"\|", r"\ |").replace('|', r"\|")
}

/// In a fence that it cannot close.
pub(crate) fn block(language: &str, outside: &str) -> String {
    let fence = fence(outside, 3);
    let lines: Vec<_> = outside.trim_end().lines().map(plain).collect();
    format!("{fence}{language}\n{}\n{fence}", lines.join("\n"))
}

fn is_inert(word: &str) -> bool {
    let word = word.trim_end_matches([':', '%']).to_lowercase();
    let harmless = |c: char| c.is_alphanumeric() || ".,;()'\"=+-/".contains(c);
    word.chars().all(harmless) && !word.contains("www.") && !word.contains("gh-")
}

fn code(word: &str) -> String {
    let fence = fence(word, 1);
    let space = if word.contains('`') { " " } else { "" };
    format!("{fence}{space}{word}{space}{fence}")
}

fn fence(inside: &str, least: usize) -> String {
    let longest = inside.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

//! Printing. All text goes through here, so that nothing from outside can steer a terminal.

use std::fmt::Write as _;
use std::io::{ErrorKind, IsTerminal, Write as _};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

pub use proto::plain;
use proto::steers;

const CLEAR_LINE: &str = "\r\x1b[K";
const LOG_PERIOD: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Text,
    Json,
}

/// Prints one line on stdout.
macro_rules! say {
    () => { $crate::output::write_line("") };
    ($($message:tt)+) => { $crate::output::write_line(&$crate::output::plain(&format!($($message)+))) };
}

/// Prints one line on stderr.
macro_rules! note {
    ($($message:tt)+) => { $crate::output::write_note(&$crate::output::plain(&format!($($message)+))) };
}

pub fn write_line(line: &str) {
    // A reader that has seen enough, as `head` has, changes neither the work nor the exit status.
    if let Err(error) = writeln!(std::io::stdout(), "{line}")
        && error.kind() != ErrorKind::BrokenPipe
    {
        write_note(&format!("error: cannot write the output: {error}"));
        std::process::exit(crate::Exit::BadInput as i32);
    }
}

pub fn write_note(line: &str) {
    if crate::logs::are_json() {
        return crate::logs::record(line);
    }
    let mut stderr = std::io::stderr().lock();
    let clear = if stderr.is_terminal() { CLEAR_LINE } else { "" };
    // With stderr gone there is nowhere left to complain.
    let _ = writeln!(stderr, "{clear}{line}");
}

/// Shows progress on a line that a terminal overwrites, and that a log gets now and then.
pub fn status(line: Option<&str>) {
    static LOGGED: Mutex<Option<Instant>> = Mutex::new(None);
    let line = plain(line.unwrap_or_default());
    if std::io::stderr().is_terminal() && !crate::logs::are_json() {
        // With wrapping off, a narrow terminal cuts the line instead of scrolling.
        let _ = write!(std::io::stderr(), "{CLEAR_LINE}\x1b[?7l{line}\x1b[?7h");
        return;
    }
    let mut logged = LOGGED.lock().unwrap_or_else(PoisonError::into_inner);
    if !line.is_empty() && logged.get_or_insert_with(Instant::now).elapsed() > LOG_PERIOD {
        *logged = Some(Instant::now());
        write_note(&line);
    }
}

pub fn json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    let text = serde_json::to_string_pretty(value)?;
    // JSON has spelled out the controls below the space.
    if text.is_ascii() && !text.contains('\x7f') {
        write_line(&text);
        return Ok(());
    }
    let mut out = String::new();
    for c in text.chars() {
        if c != '\n' && steers(c) {
            write!(out, "\\u{:04x}", c as u32)?;
        } else {
            out.push(c);
        }
    }
    write_line(&out);
    Ok(())
}

/// Prints rows under a header, in columns. Columns of numbers are aligned to the right.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) {
    let rows = rows
        .into_iter()
        .map(|row| row.iter().map(|cell| plain(cell)).collect());
    let header = header.iter().map(|title| title.to_string()).collect();
    let rows: Vec<Vec<String>> = std::iter::once(header).chain(rows).collect();
    let is_number = |cell: &str| {
        cell.chars()
            .all(|c| c.is_ascii_digit() || ".%-".contains(c))
    };
    let layout = |column: usize| {
        let cells = || rows.iter().filter_map(|row| row.get(column));
        let width = cells().map(|cell| cell.chars().count()).max().unwrap_or(0);
        (
            width,
            column > 0 && cells().skip(1).all(|cell| is_number(cell)),
        )
    };
    let columns: Vec<_> = (0..rows[0].len()).map(layout).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&columns).map(|(cell, &(width, numbers))| {
            let space = " ".repeat(width - cell.chars().count());
            if numbers {
                space + cell
            } else {
                format!("{cell}{space}")
            }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    write_line(&rows.iter().map(line).collect::<Vec<_>>().join("\n"));
}

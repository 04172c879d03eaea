//! Numbers and times as people read them.

use askama::Template;

use crate::{date, now};

/// With commas between the thousands.
pub fn number(number: u64) -> String {
    let digits = number.to_string();
    let groups = digits.as_bytes().rchunks(3).rev();
    let groups: Vec<_> = groups.map(String::from_utf8_lossy).collect();
    groups.join(",")
}

pub fn count(count: u64, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", number(count))
}

/// About three digits, and a letter for the rest.
pub fn brief(value: f64) -> String {
    let units = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    let unit = units.into_iter().find(|unit| value >= unit.0 * 0.9995);
    let (scale, letter) = unit.unwrap_or((1.0, ""));
    let value = value / scale;
    let steps = match value {
        ..1.0 => 100.0,
        ..100.0 => 10.0,
        _ => 1.0,
    };
    // An empty sum is minus zero.
    format!("{}{letter}", (value * steps).round() / steps + 0.0)
}

/// Never rounds a rare event to 0%, nor a likely one to 100%.
pub fn percent(share: f64) -> String {
    let percent = share * 100.0;
    match percent {
        ..=0.0 => "0%".into(),
        ..1.0 => format!("{percent:.*}%", (-percent.log10()).ceil() as usize + 1),
        ..100.0 => format!("{}%", brief(percent.min(99.9))),
        _ => "100%".into(),
    }
}

pub fn span(seconds: f64) -> String {
    match seconds {
        ..0.9995 => format!("{:.0} ms", seconds * 1000.0),
        ..9.95 => format!("{} s", brief((seconds * 10.0).round() / 10.0)),
        ..99.5 => format!("{seconds:.0} s"),
        ..5970.0 => format!("{:.0} min", seconds / 60.0),
        ..171_000.0 => format!("{:.0} h", seconds / 3600.0),
        _ => format!("{:.0} days", seconds / 86400.0),
    }
}

pub fn since(milliseconds: u64) -> String {
    match now().saturating_sub(milliseconds) / 1000 {
        ..5 => "just now".into(),
        seconds => format!("{} ago", span(seconds as f64)),
    }
}

/// The page's script puts it in the reader's time zone.
#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<time datetime="{{ crate::date(*at) }}" data-clock="{{ clock }}">{{ text }}</time>"#
)]
pub struct Time {
    at: u64,
    clock: &'static str,
    text: String,
}

pub fn ago(at: u64) -> Time {
    Time {
        at,
        clock: "",
        text: since(at),
    }
}

/// A time on an axis that is `length` milliseconds long.
pub fn on_axis(at: u64, length: u64) -> Time {
    let (clock, digits) = match length / 3_600_000 {
        ..2 => ("second", 11..19),
        2..96 => ("minute", 11..16),
        _ => ("day", 0..10),
    };
    Time {
        at,
        clock,
        text: format!("{} UTC", &date(at)[digits]),
    }
}

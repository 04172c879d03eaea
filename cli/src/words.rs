//! Values as users read them.

use std::ffi::OsStr;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};

pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn date(milliseconds: u64) -> String {
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(milliseconds)).to_string()
}

pub fn shortened(text: &str, width: usize) -> String {
    if text.chars().count() <= width {
        return text.into();
    }
    text.chars().take(width - 1).chain(['…']).collect()
}

/// One word of a shell command.
pub fn quoted(word: impl AsRef<OsStr>) -> String {
    let word = word.as_ref().to_string_lossy();
    shlex::try_quote(&word)
        .map(String::from)
        .unwrap_or_default()
}

/// This program as the user called it, so that a printed command works where it is not on the path.
pub fn program() -> String {
    std::env::args_os()
        .next()
        .map_or("shaderfarm".into(), quoted)
}

pub fn device_json(device: &proto::Device) -> Value {
    json!({
        "name": device.name,
        "vendor": device.vendor,
        "driver": device.driver,
        "driver_version": device.driver_version,
        "driver_build": device.driver_build,
        "settings": device.settings,
        "backend": device.backend().to_string(),
        "backend_version": device.backend_version,
    })
}

//! Running the program.

use std::process::{Command, Output};

use serde_json::Value;

pub fn shaderfarm(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_shaderfarm"));
    command.args(args);
    command
}

/// Runs the command, and checks its exit status.
#[track_caller]
pub fn exits(command: &mut Command, status: i32) -> Output {
    let output = command.output().unwrap();
    assert_eq!(
        output.status.code(),
        Some(status),
        "{command:?}\n{}\n{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
    output
}

/// What a successful command prints.
#[track_caller]
pub fn text(command: &mut Command) -> String {
    String::from_utf8(exits(command, 0).stdout).unwrap()
}

/// What a successful command prints with `--json`.
#[track_caller]
pub fn json(command: &mut Command) -> Value {
    serde_json::from_str(&text(command.arg("--json"))).unwrap()
}

/// Checks that the command exits with 2 and one line, which has all the words.
#[track_caller]
pub fn refused(command: &mut Command, words: &[&str]) {
    let output = exits(command, 2);
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!(message.lines().count(), 1, "{message}");
    assert!(message.starts_with("error: "), "{message}");
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
    assert!(output.stdout.is_empty());
}

//! The outside compilers and the validator.

use std::io::Write;
use std::process::{Command, Stdio};

use shaderfarm_faults::{Fault, catalogue};

pub fn bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

pub fn words(bytes: &[u8]) -> Vec<u32> {
    bytes
        .as_chunks()
        .0
        .iter()
        .map(|word| u32::from_le_bytes(*word))
        .collect()
}

/// Runs a command line on this input, and returns its output or its complaint.
pub fn pipe(command: &str, input: &[u8]) -> Result<Vec<u8>, String> {
    let mut arguments = command.split_whitespace();
    let mut child = Command::new(arguments.next().unwrap())
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap_or_else(|error| panic!("cannot run {command}: {error}"));
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(String::from_utf8_lossy(&output.stderr).into())
    }
}

pub fn glslc(options: &str, source: &str) -> Vec<u32> {
    let command = format!("glslc -fshader-stage=compute {options} -o - -");
    words(&pipe(&command, source.as_bytes()).unwrap_or_else(|error| panic!("{error}")))
}

/// A shader of 64 invocations, with a buffer `w` and the invocation's index `id`.
pub fn shader(options: &str, code: &str) -> Vec<u32> {
    let prelude = "#version 450\n#define id gl_LocalInvocationIndex\n\
        layout(local_size_x = 64) in; layout(binding = 0) buffer Data { uint w[]; };";
    glslc(
        &format!("--target-env=vulkan1.1 {options}"),
        &format!("{prelude}{code}"),
    )
}

pub fn fault(name: &str) -> Fault {
    name.parse().unwrap()
}

/// Each rewrite once, striking anywhere.
pub fn rewrites() -> Vec<Fault> {
    catalogue()
        .into_iter()
        .filter(|fault| fault.to_string() == fault.rewrite_name())
        .collect()
}

use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use gpu::{Backend, Device, Discovery};
pub use shaderfarm_amber::*;

pub use crate::launcher;

pub const PATIENCE: Duration = Duration::from_secs(60);

/// Adds 1 to each word of binding 0, one word per workgroup.
pub const INCREMENT: &str = "SHADER compute increment GLSL
#version 450
layout(binding = 0) buffer Data { uint data[]; };
void main() { data[gl_WorkGroupID.x] += 1; }
END
";

pub static DEVICES: LazyLock<Vec<Device>> = LazyLock::new(|| {
    let discovery = Discovery {
        backends: vec![Backend::Vulkan],
        ..Discovery::default()
    };
    gpu::discover(&launcher(), &discovery).unwrap()
});

/// Saves a script with other files beside it, and loads it. The files are gone afterwards.
pub fn load_with(script: impl AsRef<[u8]>, files: &[(&str, &[u8])]) -> Result<Bundle, Problem> {
    let folder = tempfile::Builder::new()
        .prefix("my scripts é")
        .tempdir()
        .unwrap();
    for (name, bytes) in [("test.amber", script.as_ref())].iter().chain(files) {
        std::fs::write(folder.path().join(name), bytes).unwrap();
    }
    load(&[folder.path().join("test.amber")]).remove(0)
}

pub fn run_bundle(bundle: Result<Bundle, Problem>) -> Report {
    static IDLE: Mutex<Vec<Runner>> = Mutex::new(Vec::new());
    let idle = IDLE.lock().unwrap().pop();
    let mut runner = idle.unwrap_or_else(|| Runner::new(launcher(), DEVICES[0].clone()));
    let report = bundle.map_or_else(Report::from, |bundle| runner.run(&bundle, PATIENCE));
    IDLE.lock().unwrap().push(runner);
    report
}

/// `body` starts on line 2.
pub fn run(body: &str) -> Report {
    run_bundle(load_with(format!("#!amber\n{body}"), &[]))
}

/// Checks that the script passes, and that it still does once parsed and printed.
#[track_caller]
pub fn passes(body: &str) {
    assert_eq!(run(body).problem, None, "{body}");
    let printed = format!("#!amber\n{body}")
        .parse::<Script>()
        .unwrap()
        .to_string();
    assert_eq!(
        run_bundle(load_with(&printed, &[])).problem,
        None,
        "{printed}"
    );
}

/// Checks the verdict, and that `line:column: message` holds `words`.
#[track_caller]
pub fn gives(verdict: Verdict, body: &str, words: &str) {
    let problem = run(body)
        .problem
        .unwrap_or_else(|| panic!("it passed:\n{body}"));
    assert_eq!(problem.verdict, verdict, "{problem}\n{body}");
    assert!(problem.to_string().contains(words), "{problem}\n{body}");
}

/// A pipeline named `p` with `buffer` at binding 0.
pub fn pipeline(shader: &str, buffer: &str) -> String {
    format!(
        "PIPELINE compute p\nATTACH {shader}\nBIND BUFFER {buffer} AS storage DESCRIPTOR_SET 0 BINDING 0\nEND\n"
    )
}

/// What a tool prints when it reads `input`.
pub fn tool(program: &str, args: &[&str], input: &str) -> Vec<u32> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    let output = std::process::Command::new(program)
        .args(args)
        .arg(file.path())
        .args(["-o", "-"])
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}\n{input}",
        String::from_utf8_lossy(&output.stderr)
    );
    output
        .stdout
        .as_chunks()
        .0
        .iter()
        .copied()
        .map(u32::from_le_bytes)
        .collect()
}

pub fn glsl(source: &str) -> Vec<u32> {
    tool(
        "glslc",
        &["-fshader-stage=compute", "--target-env=vulkan1.1"],
        &format!("#version 450\n{source}"),
    )
}

pub fn bytes(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// A bundle as the network might bring it: this text, and no modules or files.
pub fn bundle_of(text: &str) -> Bundle {
    let (modules, files) = (
        Ok::<_, Problem>(Vec::<Vec<u32>>::new()),
        Vec::<(String, Vec<u8>)>::new(),
    );
    postcard::from_bytes(&postcard::to_stdvec(&(text, modules, files)).unwrap()).unwrap()
}

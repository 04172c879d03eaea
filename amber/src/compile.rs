//! Shader text to SPIR-V, through `glslc` and the SPIR-V tools. Runs only on the author's side.

use crate::script::{Language, TargetEnv};
use rayon::prelude::*;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, ErrorKind, Write};
use std::process::{Command, Stdio};
use std::{fs, thread};

/// Most of `glslc`'s time goes into starting up, so one process gets up to this many shaders.
const GLSL_BATCH: usize = 64;
const GLSL_STDIN: &str = "<stdin>";

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Source {
    pub language: Language,
    pub target_env: TargetEnv,
    pub code: Vec<u8>,
}

#[derive(Clone, Debug)]
pub struct Failure {
    /// Line and column within the shader.
    pub at: Option<(u32, u32)>,
    pub message: String,
    missing_tool: bool,
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self {
            at: None,
            message,
            missing_tool: false,
        }
    }
}

pub type Compiled = Result<Vec<u32>, Failure>;

pub fn compile_all<'a>(sources: HashSet<&'a Source>) -> HashMap<&'a Source, Compiled> {
    let mut glsl: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let mut others = Vec::new();
    for source in sources {
        if source.language == Language::Glsl && include_line(&source.code).is_none() {
            glsl.entry(source.target_env).or_default().push(source);
        } else {
            others.push(source);
        }
    }
    let batches = glsl.values().flat_map(|all| all.chunks(GLSL_BATCH));
    let batches: Vec<_> = batches.chain(others.chunks(1)).collect();
    let compile_batch = |batch: &'_ [&'a Source]| {
        let mut modules = if batch.len() > 1 {
            glsl_batch(batch).unwrap_or_default()
        } else {
            Vec::new()
        };
        modules.resize(batch.len(), None);
        // A shader that failed in a batch runs again alone, which gives it its own message.
        let finish = |(&source, module): (&&'a Source, Option<_>)| {
            (source, module.map_or_else(|| compile(source), Ok))
        };
        batch
            .par_iter()
            .zip(modules)
            .map(finish)
            .collect::<Vec<_>>()
    };
    batches
        .into_iter()
        .par_bridge()
        .flat_map(compile_batch)
        .collect()
}

pub fn optimize(module: &[u32], target_env: TargetEnv, passes: &[String]) -> Compiled {
    let mut command = Command::new("spirv-opt");
    command
        .arg(format!("--target-env={target_env}"))
        .args(passes)
        .args(["-", "-o", "-"]);
    words(&pipe(&mut command, &bytes(module))?)
}

pub fn compile(source: &Source) -> Compiled {
    let Source {
        language,
        target_env,
        code,
    } = source;
    let module = match language {
        Language::Glsl => {
            if let Some(line) = include_line(code) {
                let message =
                    "Amber has no #include in GLSL: put the text into the shader".to_string();
                return Err(Failure {
                    at: Some((line, 1)),
                    ..message.into()
                });
            }
            return words(&pipe(glslc(*target_env).args(["-", "-o", "-"]), code).map_err(locate)?);
        }
        Language::Assembly => {
            let mut command = Command::new("spirv-as");
            command.args(["--target-env", &target_env.to_string(), "-", "-o", "-"]);
            words(&pipe(&mut command, code).map_err(locate)?)?
        }
        Language::Hex => words(&hex(code)?)?,
        Language::Binary => words(code)?,
    };
    validate(&module, *target_env)?;
    Ok(module)
}

/// An invalid module may crash any driver, which would look like the driver's bug.
fn validate(module: &[u32], target_env: TargetEnv) -> Result<(), Failure> {
    let mut command = Command::new("spirv-val");
    command.args(["--target-env", &target_env.to_string(), "-"]);
    let Err(failure) = pipe(&mut command, &bytes(module)) else {
        return Ok(());
    };
    // SPIR-V in hex or binary needs no tool, and a validator cannot judge what is newer than itself.
    let unknown = [
        "Invalid execution mode operand",
        "Invalid capability operand",
        "Invalid opcode",
    ];
    if failure.missing_tool || unknown.iter().any(|words| failure.message.contains(words)) {
        let parsed = std::panic::catch_unwind(|| rspirv::dr::load_words(module).is_ok());
        if parsed.unwrap_or(false) {
            return Ok(());
        }
    }
    Err(format!(
        "invalid SPIR-V for TARGET_ENV {target_env}: {}",
        failure.message.trim_start_matches("error: ")
    )
    .into())
}

fn glslc(target_env: TargetEnv) -> Command {
    use TargetEnv::*;
    let (vulkan, spirv) = match target_env {
        Spv10 | Vulkan10 => (0, 0),
        Spv11 => (1, 1),
        Spv12 => (1, 2),
        Spv13 | Vulkan11 => (1, 3),
        Vulkan11Spv14 => (1, 4),
        Spv14 => (2, 4),
        Spv15 | Vulkan12 => (2, 5),
        Spv16 | Vulkan13 => (3, 6),
        Vulkan14 => (4, 6),
    };
    let mut command = Command::new("glslc");
    command.args(["-fshader-stage=compute", "-c"]);
    command.args([
        format!("--target-env=vulkan1.{vulkan}"),
        format!("--target-spv=spv1.{spirv}"),
    ]);
    command
}

fn glsl_batch(batch: &[&Source]) -> io::Result<Vec<Option<Vec<u32>>>> {
    let folder = tempfile::tempdir()?;
    let names: Vec<_> = (0..batch.len())
        .map(|index| format!("{index}.comp"))
        .collect();
    for (name, source) in names.iter().zip(batch) {
        fs::write(folder.path().join(name), &source.code)?;
    }
    glslc(batch[0].target_env)
        .args(&names)
        .current_dir(&folder)
        .output()?;
    let module = |name| words(&fs::read(folder.path().join(format!("{name}.spv"))).ok()?).ok();
    Ok(names.iter().map(module).collect())
}

/// Upstream Amber has no `#include` in GLSL, and `glslc` would open any file that one names.
fn include_line(code: &[u8]) -> Option<u32> {
    let code = String::from_utf8_lossy(code);
    // Whether a backslash joins lines depends on the GLSL version.
    [code.replace("\\\n", ""), code.into_owned()]
        .iter()
        .find_map(|code| {
            let (mut rest, mut after_hash) = (code.as_str(), false);
            while let Some(c) = rest.chars().next() {
                if after_hash && rest.starts_with("include") {
                    return Some(code[..code.len() - rest.len()].matches('\n').count() as u32 + 1);
                }
                rest = if let Some(comment) = rest.strip_prefix("/*") {
                    comment.split_once("*/")?.1
                } else if rest.starts_with("//") {
                    &rest[rest.find('\n')?..]
                } else if let Some(string) = rest.strip_prefix('"') {
                    after_hash = false;
                    &string[string.find(['"', '\n'])? + 1..]
                } else {
                    after_hash = c == '#' || (after_hash && c.is_whitespace());
                    &rest[c.len_utf8()..]
                };
            }
            None
        })
}

/// Moves the place that a tool's first error names out of its message.
fn locate(failure: Failure) -> Failure {
    let glsl = |line: &str| {
        let (number, message) = line
            .strip_prefix(GLSL_STDIN)?
            .strip_prefix(':')?
            .split_once(": error: ")?;
        Some(((number.parse().ok()?, 1), message.to_string()))
    };
    let assembly = |line: &str| {
        let (number, rest) = line.strip_prefix("error: ")?.split_once(": ")?;
        let (column, message) = rest.split_once(": ")?;
        Some((
            (number.parse().ok()?, column.parse().ok()?),
            message.to_string(),
        ))
    };
    match failure
        .message
        .lines()
        .find_map(|line| glsl(line).or_else(|| assembly(line)))
    {
        Some((at, message)) => Failure {
            at: Some(at),
            ..message.into()
        },
        None => failure,
    }
}

/// What `command` prints when it reads `input`.
fn pipe(command: &mut Command, input: &[u8]) -> Result<Vec<u8>, Failure> {
    let tool = command.get_program().display().to_string();
    let child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn();
    let output = child.and_then(|mut child| {
        let stdin = child.stdin.take();
        thread::scope(|scope| {
            // A tool that stops reading says why through its exit status.
            scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(input)));
            child.wait_with_output()
        })
    });
    match output {
        Ok(output) if output.status.success() => Ok(output.stdout),
        Ok(output) => Err(match String::from_utf8_lossy(&output.stderr).trim() {
            "" => format!("{tool} failed with {}", output.status).into(),
            message => message.to_string().into(),
        }),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let package = if tool == "glslc" {
                "glslc"
            } else {
                "spirv-tools"
            };
            let message = format!("{tool} is not on the PATH: install the {package} package");
            Err(Failure {
                at: None,
                message,
                missing_tool: true,
            })
        }
        Err(error) => Err(format!("cannot run {tool}: {error}").into()),
    }
}

fn hex(code: &[u8]) -> Result<Vec<u8>, Failure> {
    let code = String::from_utf8_lossy(code);
    let words = (1..)
        .zip(code.lines())
        .flat_map(|(line, text)| text.split_whitespace().map(move |word| (line, word)));
    let byte = |(line, word): (u32, &str)| {
        u8::from_str_radix(word.trim_start_matches("0x"), 16).map_err(|_| Failure {
            at: Some((line, 1)),
            ..format!("expected a byte in hex, found `{word:.60}`").into()
        })
    };
    words.map(byte).collect()
}

fn words(bytes: &[u8]) -> Compiled {
    match bytes.as_chunks() {
        (words @ [[0x03, 0x02, 0x23, 0x07], _, _, _, _, ..], []) => {
            Ok(words.iter().copied().map(u32::from_le_bytes).collect())
        }
        _ => Err(
            "this is no SPIR-V module: one starts with 03 02 23 07 and has whole 32-bit words"
                .to_string()
                .into(),
        ),
    }
}

fn bytes(module: &[u32]) -> Vec<u8> {
    module.iter().flat_map(|word| word.to_le_bytes()).collect()
}

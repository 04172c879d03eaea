//! A case in words and numbers, so that a reader can check it with no tool.

use std::collections::HashMap;

use ir::interpret::{self, Observer};
use ir::{MemoryId, Scalar, Type};
use reducer::Candidate;

use super::job::{Language, differences};
use super::run::Symptom;
use super::{FailureKind, Mismatch};

const MAX_MISMATCHES: usize = 1024;
/// Of each buffer, in a comment.
const MAX_ELEMENTS: usize = 16;
const MAX_MESSAGE_LINES: usize = 20;

fn number(scalar: Scalar, words: &[u32]) -> String {
    let bits = words
        .iter()
        .rev()
        .fold(0, |bits, &word| bits << 32 | u64::from(word));
    match bits {
        _ if scalar.is_float() => format!("{:?}", f32::from_bits(bits as u32)),
        _ if scalar.is_signed() => scalar.sign_extend(bits).to_string(),
        0..=0xffff => bits.to_string(),
        _ => format!("{bits:#x}"),
    }
}

fn element(ty: Type, words: &[u32]) -> String {
    let parts = words.chunks(words.len() / usize::from(ty.width));
    let parts: Vec<_> = parts.map(|part| number(ty.scalar, part)).collect();
    match parts.as_slice() {
        [only] => only.clone(),
        _ => format!("({})", parts.join(", ")),
    }
}

fn buffer(ty: Type, words: &[u32]) -> String {
    let elements = words.chunks(ty.words() as usize);
    let first = &words[..ty.words() as usize];
    if elements.len() > 2 && elements.clone().all(|other| other == first) {
        return format!("{} times {}", elements.len(), element(ty, first));
    }
    let more = match elements.len() {
        0..=MAX_ELEMENTS => String::new(),
        all => format!(", ... ({all} in all)"),
    };
    let shown = elements.take(MAX_ELEMENTS).map(|words| element(ty, words));
    format!("{{{}{more}}}", shown.collect::<Vec<_>>().join(", "))
}

/// The shader, and under it how it is run and what it must give.
pub fn source(candidate: &Candidate, language: Language) -> String {
    let (program, input) = (&candidate.case.program, &candidate.case.inputs[0]);
    let mut text = match language {
        Language::Spirv => ir::text::glsl(program),
        Language::Wgsl => ir::text::wgsl(program),
    };
    let ([x, y, z], passes) = (program.launch.workgroups, program.launch.passes);
    let times = if passes > 1 {
        format!(", {passes} times")
    } else {
        String::new()
    };
    text += &format!(
        "\n// Workgroups: {x} x {y} x {z}{times}. Buffers that are not given start as zero.\n"
    );
    let mut line = |label, id: MemoryId, words: &[u32]| {
        let (name, words) = (program[id].name(id), buffer(program[id].element, words));
        text += &format!("// {label} {name} = {words}\n");
    };
    for id in program.memory_ids() {
        let mut words = vec![0; program[id].words() as usize];
        input.fill(id, &mut words);
        if words.iter().any(|&word| word != 0) {
            line("Given:   ", id, &words);
        }
    }
    for (id, words) in program.result_memories().zip(&candidate.expected) {
        line("Expected:", id, words);
    }
    text
}

/// What happened in place of the expected, in one sentence.
pub fn failure(candidate: &Candidate, symptom: &Symptom, rate: f64) -> String {
    let program = &candidate.case.program;
    let how_often = if rate < 1.0 {
        format!("{:.1}% of runs", rate * 100.0)
    } else {
        "every run".into()
    };
    let Some((id, word, ..)) = differences(candidate, &symptom.observed).next() else {
        let first_line = symptom.message.lines().next().unwrap_or_default();
        return format!("In {how_often} it {}: {first_line}", verb(symptom.kind));
    };
    let (ty, at) = (
        program[id].element,
        program
            .result_memories()
            .take_while(|&other| other != id)
            .count(),
    );
    let index = word / ty.words();
    let [expected, observed] = [&candidate.expected, &symptom.observed].map(|results| {
        element(
            ty,
            &results[at][(index * ty.words()) as usize..][..ty.words() as usize],
        )
    });
    let name = program[id].name(id);
    format!(
        "{name}[{index}] must be {expected}. It was {observed}, and results were wrong in {how_often}."
    )
}

pub fn verb(kind: FailureKind) -> &'static str {
    match kind {
        FailureKind::WrongResult | FailureKind::ForbiddenOutcome => "gives a wrong result",
        FailureKind::Crash => "crashes",
        FailureKind::Hang => "hangs",
        FailureKind::Rejected => "is refused",
    }
}

/// Text as `//` comments. WGSL also ends a line at characters that `lines` does not know.
pub fn commented(text: &str) -> String {
    let inert = |c: char| {
        if c.is_control() || c.is_whitespace() {
            ' '
        } else {
            c
        }
    };
    let lines = text.lines().take(MAX_MESSAGE_LINES);
    // In GLSL, a backslash would join the next line to the comment.
    lines
        .map(|line| {
            format!(
                "// {}\n",
                line.chars()
                    .map(inert)
                    .collect::<String>()
                    .trim_end_matches(['\\', ' '])
            )
        })
        .collect()
}

/// The lines that only `changed` has, if they are few enough to show the difference.
pub fn changed_lines(original: &str, changed: &str) -> Option<String> {
    let is_new = |line: &&str| {
        !line.starts_with("// Expected:") && original.lines().all(|old| old.trim() != *line)
    };
    let lines: Vec<_> = changed.lines().map(str::trim).filter(is_new).collect();
    (1..=2).contains(&lines.len()).then(|| lines.join(" "))
}

/// Who last wrote each element.
#[derive(Default)]
struct Writers(HashMap<(MemoryId, u32), u32>);

impl Observer for Writers {
    fn access(&mut self, memory: MemoryId, index: u32, invocation: u32, writes: bool) {
        if writes {
            self.0.insert((memory, index), invocation);
        }
    }
}

pub fn mismatches(candidate: &Candidate, symptom: &Symptom) -> Vec<Mismatch> {
    let program = &candidate.case.program;
    let mut writers = Writers::default();
    // A candidate has been run before, so this run ends well too.
    let _ = interpret::observe(&candidate.case, &mut writers);
    let describe = |(memory, word, expected, observed): (MemoryId, u32, u32, u32)| {
        let words = program[memory].element.words();
        let part = if words > 1 {
            format!(", word {}", word % words)
        } else {
            String::new()
        };
        Mismatch {
            place: format!("{}[{}]{part}", program[memory].name(memory), word / words),
            invocation: writers.0.get(&(memory, word / words)).copied(),
            expected,
            observed,
        }
    };
    differences(candidate, &symptom.observed)
        .take(MAX_MISMATCHES)
        .map(describe)
        .collect()
}

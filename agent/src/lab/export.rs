//! The files that go to a driver team, each run on the failing device before it is kept.

use std::collections::HashMap;

use amber::{Encoding, Export, Reproducer};
use gpu::{Backend, Job, Worker};
use ir::interpret::{self, Observer};
use ir::{Case, MemoryId};
use reducer::{Candidate, Twin};

use super::blame::{is_beneath, like_wgpu};
use super::job::{Language, Plan, differences};
use super::reduce::runs_for;
use super::run::Symptom;
use super::{Error, FailureKind, Lab, Mismatch, Reduced};

const MAX_MISMATCHES: usize = 1024;
const PASSES_BECAUSE: &str = "The test passes because the shader has one result under every schedule: \
    it has no data race, no barrier in divergent control flow, no access out of bounds and no \
    operation on operands for which it is undefined. The expected values come from an interpreter \
    that checks each of these.";

/// A case's first input as a script that passes on a sound driver.
pub fn amber_script(case: &Case, comment: String) -> Result<String, Error> {
    let candidate = Candidate::new(case.only(0)).ok_or(Error::Undefined)?;
    Ok(reproducer(&candidate, None, vec![comment], 1)
        .export(Encoding::Assembly)?
        .text()
        .into())
}

/// With `translated`, the script holds naga's SPIR-V in place of ours.
fn reproducer(
    candidate: &Candidate,
    translated: Option<&Job>,
    mut comments: Vec<String>,
    repeat: u32,
) -> Reproducer {
    let program = &candidate.case.program;
    let plan = Plan::new(&candidate.case, Language::Spirv);
    comments.push(PASSES_BECAUSE.into());
    let (source, features) = match translated {
        Some(_) => (ir::text::wgsl(program), vec!["robustBufferAccess".into()]),
        None => (
            ir::text::glsl(program),
            program
                .needs()
                .features
                .iter()
                .map(|feature| feature.name().into())
                .collect(),
        ),
    };
    Reproducer {
        comments,
        source,
        expected: plan.expected_reads(&candidate.expected),
        job: translated.cloned().unwrap_or(plan.job),
        buffer_names: plan.buffer_names,
        features,
        repeat,
    }
}

pub(super) fn reduced(
    lab: &mut Lab,
    best: &Candidate,
    traits: Vec<String>,
    symptom: &Symptom,
    rate: f64,
    twin: Option<&Twin>,
    seconds: f64,
) -> Result<Reduced, Error> {
    let (program, device) = (&best.case.program, lab.device().clone());
    let title = reducer::title(&reducer::traits(program));
    let repeat = runs_for(rate, 0.999);
    let blame = lab.blame(best, symptom, repeat)?;
    let through_webgpu = device.backend != Backend::Vulkan;
    let source = if through_webgpu {
        ir::text::wgsl(program)
    } else {
        ir::text::glsl(program)
    };
    let mut files = Files::default();
    files.add(
        if through_webgpu {
            "repro.wgsl"
        } else {
            "repro.comp"
        },
        &source,
    );
    if through_webgpu {
        let plan = Plan::new(&best.case, Language::Wgsl);
        files.add(
            "repro.html",
            &gpu::repro_page(&title, &plan.job, &plan.expected_reads(&best.expected)),
        );
        files.note(
            "repro.html runs the WGSL in any WebGPU browser and prints expected beside observed.",
        );
    }

    let what = match symptom.kind {
        FailureKind::WrongResult | FailureKind::ForbiddenOutcome => "gives a wrong result",
        FailureKind::Crash => "crashes",
        FailureKind::Hang => "hangs",
        FailureKind::Rejected => "is refused",
    };
    let headline = format!(
        "{title}: {what} on {} ({} {}).",
        device.name, device.driver, device.driver_version
    );
    let script = reproducer(best, blame.translated.as_ref(), vec![headline], repeat);
    let twin_job = match (twin, &blame.translated) {
        (Some(twin), Some(_)) => lab
            .worker
            .translate(
                &Plan::new(&twin.candidate.case, Language::Wgsl).job,
                lab.timeout,
            )?
            .ok(),
        _ => None,
    };
    let twin = twin
        .filter(|_| twin_job.is_some() == blame.translated.is_some())
        .map(|twin| {
            let difference = format!("The same as repro.amber, but {}.", twin.difference);
            (
                reproducer(
                    &twin.candidate,
                    twin_job.as_ref(),
                    vec![format!("{difference} This one passes.")],
                    repeat,
                ),
                &twin.difference,
            )
        });

    let witnesses = if through_webgpu {
        lab.shared.witnesses(&lab.launcher)
    } else {
        &[]
    };
    let beneath = witnesses
        .iter()
        .find(|witness| is_beneath(witness, &device));
    let mut replaying = beneath.map(|witness| like_wgpu(lab, witness));
    let _sharing = lab.shared.sharing(&device);
    let worker = if through_webgpu {
        replaying.as_mut()
    } else {
        Some(&mut lab.worker)
    };
    let mut bench = ScriptBench {
        worker,
        timeout: lab.timeout,
    };
    let fails = files.add_script(&script, &mut bench)?;
    if through_webgpu {
        files.note(if blame.translated.is_some() {
            "Amber has no WGSL, so repro.amber holds the SPIR-V that naga made of it."
        } else {
            "Amber has no WGSL and the translator's output is not to be had, so repro.amber holds shaderfarm's own SPIR-V for the same program."
        });
    }
    if let (Some((twin, difference)), true) = (twin, fails) {
        let export = twin.export(Encoding::Assembly)?;
        if bench.fails(&export) == Some(false) {
            files.add("passes.amber", export.text());
            files.note(format!(
                "passes.amber is the same, but {difference}. It passes on the same device."
            ));
        }
    }
    if fails && !through_webgpu {
        files.add_glsl_script(&script, &mut bench);
    }
    if repeat > 1 {
        files.note(format!(
            "The failure showed in {:.0}% of runs, so the script repeats it {repeat} times.",
            rate * 100.0
        ));
    }

    Ok(Reduced {
        case: best.case.encode(),
        traits,
        title,
        statements: ir::lower::for_vulkan(program).statements().len() as u32,
        instructions: ir::spirv::emit(program).instructions,
        seconds,
        reproduces: rate,
        layer: blame.layer,
        evidence: blame.evidence,
        source,
        mismatches: mismatches(best, symptom),
        files: files.files,
        notes: files.notes,
    })
}

/// Runs scripts on the driver that failed, where it can be reached through Vulkan.
pub(super) struct ScriptBench<'a> {
    pub worker: Option<&'a mut Worker>,
    pub timeout: std::time::Duration,
}

impl ScriptBench<'_> {
    pub fn fails(&mut self, export: &Export) -> Option<bool> {
        match export.run(self.worker.as_mut()?, self.timeout).verdict() {
            amber::Verdict::Unsupported => None,
            verdict => Some(verdict != amber::Verdict::Pass),
        }
    }
}

#[derive(Default)]
pub(super) struct Files {
    pub files: Vec<(String, Vec<u8>)>,
    pub notes: Vec<String>,
}

impl Files {
    pub fn add(&mut self, name: &str, text: &str) {
        self.files.push((name.into(), text.into()));
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    /// Adds `repro.amber`, and returns whether it was seen to fail.
    pub fn add_script(
        &mut self,
        script: &Reproducer,
        bench: &mut ScriptBench,
    ) -> Result<bool, Error> {
        let mut export = script.export(Encoding::Assembly)?;
        let mut fails = bench.fails(&export);
        // Amber numbers an assembly's IDs anew, and a bug can depend on them.
        if fails == Some(false) {
            let exact = script.export(Encoding::Hex)?;
            if bench.fails(&exact) == Some(true) {
                (export, fails) = (exact, Some(true));
            }
        }
        self.add("repro.amber", export.text());
        self.note(match fails {
            Some(true) => "repro.amber was run on the failing driver, and failed there.",
            Some(false) => "repro.amber was run on the failing driver, and did not fail there.",
            None => "repro.amber could not be run on the failing device.",
        });
        self.note(match (export.needs_shaderfarm, export.upstream_lacks.as_slice()) {
            (false, []) => format!("Run it with upstream Amber (amber {} repro.amber) or with: shaderfarm amber repro.amber", export.upstream_flags),
            (true, _) => "Upstream Amber cannot pass a buffer's device address, so run it with: shaderfarm amber repro.amber".into(),
            (_, lacking) => format!("Upstream Amber cannot enable {}, so run it with: shaderfarm amber repro.amber", lacking.join(", ")),
        });
        Ok(fails == Some(true))
    }

    /// Adds the script with GLSL in place of SPIR-V, if `glslc` is installed and its output fails too.
    fn add_glsl_script(&mut self, script: &Reproducer, bench: &mut ScriptBench) {
        if let Ok(export) = script.export(Encoding::Glsl)
            && bench.fails(&export) == Some(true)
        {
            self.add("repro-glsl.amber", export.text());
            self.note("repro-glsl.amber has the shader as GLSL. Compiled by glslc, it fails too.");
        }
    }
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

fn mismatches(candidate: &Candidate, symptom: &Symptom) -> Vec<Mismatch> {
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

//! The files that go to a driver team, each run on the failing device before it is kept.

use amber::{Encoding, Export, Reproducer};
use gpu::{Backend, Job, Worker};
use ir::Case;
use reducer::{Candidate, Essence, Twin};

use super::blame::{Blame, is_beneath, like_wgpu};
use super::job::{Language, Plan};
use super::reduce::runs_for;
use super::run::Symptom;
use super::{Error, Lab, Layer, Reduced, describe};

const PASSES_BECAUSE: &str = "The test passes because the shader has one result under every schedule: \
    it has no data race, no barrier in divergent control flow, no access out of bounds and no \
    operation on operands for which it is undefined. The expected values come from an interpreter \
    that checks each of these.";

const NO_DRIVER_TEST: &str = "This is no test of a driver. The fault lies with the translator of the \
    WGSL below, so a sound driver may fail this script, or pass it.";

/// A case's first input as a script that passes on a sound driver.
pub fn amber_script(case: &Case, comment: String) -> Result<String, Error> {
    let candidate = Candidate::new(case.only(0)).ok_or(Error::Undefined)?;
    let script = reproducer(&candidate, None, vec![comment, PASSES_BECAUSE.into()], 1);
    Ok(script.export(Encoding::Assembly)?.text().into())
}

/// With `translated`, the script holds naga's SPIR-V in place of ours.
fn reproducer(
    candidate: &Candidate,
    translated: Option<&Job>,
    comments: Vec<String>,
    repeat: u32,
) -> Reproducer {
    let plan = Plan::new(&candidate.case, Language::Spirv);
    let (language, features) = match translated {
        Some(_) => (Language::Wgsl, Vec::new()),
        None => {
            let features = candidate.case.program.needs().features;
            (
                Language::Spirv,
                features
                    .iter()
                    .map(|feature| feature.name().into())
                    .collect(),
            )
        }
    };
    Reproducer {
        comments,
        source: describe::source(candidate, language),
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
    Essence { traits, title }: Essence,
    symptom: &Symptom,
    rate: f64,
    twin: Option<&Twin>,
    seconds: f64,
) -> Result<Reduced, Error> {
    let (program, device) = (&best.case.program, lab.device().clone());

    let repeat = runs_for(rate, 0.999);
    let blame = lab.blame(best, symptom, repeat)?;
    let (language, verb) = (Language::of(&device), describe::verb(symptom.kind));
    let source = describe::source(best, language);
    let headline = format!("A compute shader ({title}) that {verb} on {device}.");
    let failure = describe::failure(best, symptom, rate);

    let mut files = Files::default();
    let rest_of_message = symptom.message.split_once('\n').unwrap_or_default().1;
    let header = describe::commented(&format!("{headline}\n{failure}\n{rest_of_message}"));
    if language == Language::Spirv {
        files.add("repro.comp", &(header + &source));
    } else {
        files.add("repro.wgsl", &(header + &source));
        let plan = Plan::new(&best.case, Language::Wgsl);
        let expected = plan.expected_reads(&best.expected);
        files.add("repro.html", &gpu::repro_page(&title, &plan.job, &expected));
        files.note(
            "repro.html runs the WGSL in any WebGPU browser and prints expected beside observed.",
        );
    }
    add_scripts(
        &mut files,
        lab,
        best,
        twin,
        &blame,
        [headline, failure],
        repeat,
    )?;
    if repeat > 1 {
        files.note(format!(
            "The failure showed in {:.1}% of runs, so the script repeats it {repeat} times.",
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
        message: symptom.message.clone(),
        mismatches: describe::mismatches(best, symptom),
        files: files.files,
        notes: files.notes,
    })
}

/// Adds `repro.amber` and, if that fails, its passing twin and its GLSL version.
fn add_scripts(
    files: &mut Files,
    lab: &mut Lab,
    best: &Candidate,
    twin: Option<&Twin>,
    blame: &Blame,
    [headline, failure]: [String; 2],
    repeat: u32,
) -> Result<(), Error> {
    let (device, timeout) = (lab.device().clone(), lab.timeout);
    let through_webgpu = device.backend != Backend::Vulkan;
    let claim = match blame.layer {
        Layer::Naga | Layer::Browser => NO_DRIVER_TEST,
        Layer::Driver | Layer::Unknown => PASSES_BECAUSE,
    };
    let mut translated = blame.translated.as_ref();
    // A driver team reads our few instructions far sooner than naga's, with its checks and counters.
    if blame.layer == Layer::Driver && blame.own_spirv_fails {
        translated = None;
    }
    let write = |candidate, translated, comments| {
        let mut script = reproducer(candidate, translated, comments, repeat);
        // WebGPU opens its device so, and that changes the code that drivers generate.
        script
            .features
            .extend(through_webgpu.then(|| "robustBufferAccess".into()));
        script
    };
    let script = write(best, translated, vec![headline, failure, claim.into()]);
    let twin_job = match (twin, translated) {
        (Some(twin), Some(_)) => {
            let job = Plan::new(&twin.candidate.case, Language::Wgsl).job;
            lab.worker.translate(&job, timeout)?.ok()
        }
        _ => None,
    };

    lab.scramble_for(&best.case.program)?;
    let witnesses = if through_webgpu {
        lab.shared.witnesses(&lab.launcher, Backend::Vulkan)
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
    let mut bench = ScriptBench { worker, timeout };
    let fails = files.add_script(&script, &mut bench)?;
    if through_webgpu {
        files.note(match translated {
            Some(_) => "Amber has no WGSL, so repro.amber holds the SPIR-V that naga made of it.",
            None => "Amber has no WGSL, so repro.amber holds shaderfarm's own SPIR-V for the same program.",
        });
    }
    if !fails {
        return Ok(());
    }
    if let Some(twin) = twin.filter(|_| twin_job.is_some() == translated.is_some()) {
        let mut passing = write(&twin.candidate, twin_job.as_ref(), Vec::new());
        let changed = describe::changed_lines(&script.source, &passing.source);
        let difference = &twin.difference;
        passing.comments = vec![format!(
            "The same as repro.amber, but {difference}. This one passes."
        )];
        passing
            .comments
            .extend(changed.map(|lines| format!("Where it differs, it has: {lines}")));
        passing.comments.push(claim.into());
        let export = passing.export(Encoding::Assembly)?;
        if bench.fails(&export) == Some(false) {
            files.add("passes.amber", export.text());
            files.note(format!(
                "passes.amber is the same, but {difference}. It passes on the same device."
            ));
        }
    }
    if translated.is_none() {
        files.add_glsl_script(&script, &mut bench);
    }
    Ok(())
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

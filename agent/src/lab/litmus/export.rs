//! A reduced litmus case as files for a driver team.

use amber::Reproducer;
use generator::litmus::{Case, Placement};
use gpu::{Backend, Job};

use super::reduce::Evidence;
use super::rig::Rig;
use crate::lab::blame::{is_beneath, like_wgpu};
use crate::lab::export::{Files, ScriptBench};
use crate::lab::job::Language;
use crate::lab::{Error, Lab, Layer, Mismatch, Reduced};

/// The `forbidden` buffer of a sound driver.
fn no_instance() -> Vec<Vec<u8>> {
    vec![vec![0; 4]]
}

fn source(case: &Case, language: Language) -> String {
    let [test, tally] = case.kernels().map(|kernel| {
        let name = |(id, buffer): &(ir::MemoryId, generator::litmus::Buffer)| {
            format!("{} is `{}`", kernel.program[*id].name(*id), buffer.name)
        };
        let names: Vec<_> = kernel.buffers.iter().map(name).collect();
        let text = match language {
            Language::Spirv => ir::text::glsl(&kernel.program),
            Language::Wgsl => ir::text::wgsl(&kernel.program),
        };
        format!("{}.\n{text}", names.join(", "))
    });
    format!("// The test: {test}\n// The tally, a second shader: {tally}")
}

/// What the script does, and why it must pass.
fn explanation(case: &Case, evidence: &Evidence) -> Vec<String> {
    let place = match case.variant.placement {
        Placement::Across => "in storage memory, with each thread in another workgroup",
        Placement::Within => "in storage memory, with all threads in one workgroup",
        Placement::Workgroup => "in workgroup memory",
    };
    let mut paragraphs = vec![format!(
        "The first shader runs {} instances of the litmus test `{}` ({}) {place}. Each invocation \
         plays every thread, each in another instance. The second shader counts the outcomes and \
         resets the memory.",
        case.tuning().instances(),
        case.test.steps(),
        case.variant,
    )];
    if let Some((outcome, rule)) = evidence.seen.as_ref().and_then(|seen| seen.offence()) {
        paragraphs.push(format!(
            "The test passes because the Vulkan memory model forbids each outcome that `forbidden` \
             counts, such as {}. {}.",
            case.test.spell(outcome),
            rule.text()
        ));
    }
    paragraphs
}

pub(super) fn reduced(
    lab: &mut Lab,
    case: &Case,
    evidence: &Evidence,
    seconds: f64,
) -> Result<Reduced, Error> {
    let (device, sighting) = (lab.device().clone(), &evidence.sighting);
    let language = Language::of(&device);
    let explanation = explanation(case, evidence);
    let headline = format!(
        "{} on {} ({} {}).",
        sighting.title, device.name, device.driver, device.driver_version
    );
    let own = Rig::reproducing(case, Language::Spirv);
    let script = |job: &Job, language, features: &[&str]| Reproducer {
        comments: [std::slice::from_ref(&headline), &explanation].concat(),
        source: source(case, language),
        job: job.clone(),
        buffer_names: own.buffer_names(),
        expected: no_instance(),
        features: features.iter().map(|&name| name.into()).collect(),
        repeat: 1,
    };
    let direct = script(&own.job, Language::Spirv, &[]);
    let per_round = (evidence.seen.as_ref()).map_or(0.0, |seen| seen.seconds / seen.rounds as f64);
    // A script that times out would count as one that fails.
    let expected = std::time::Duration::from_secs_f64(per_round * f64::from(case.rounds));
    let timeout = lab.timeout + expected * 10;

    let (mut files, mut reasons) = (Files::default(), explanation.clone());
    let mut layer = Layer::Driver;
    if device.backend == Backend::Vulkan {
        let _alone = lab.shared.alone_on(&device);
        let worker = Some(&mut lab.worker);
        files.add_script(&direct, &mut ScriptBench { worker, timeout })?;
        reasons.push("The SPIR-V went straight to the driver, with no translator between.".into());
    } else {
        let job = Rig::reproducing(case, Language::Wgsl).job;
        let page = gpu::repro_page(&sighting.title, &job, &no_instance());
        files.add("repro.html", &page);
        let translated = lab.worker.translate(&job, lab.timeout)?.ok();
        let witnesses = lab.shared.witnesses(&lab.launcher, gpu::Backend::Vulkan);
        let beneath = witnesses.iter().find(|it| is_beneath(it, &device));
        let mut worker = beneath.map(|witness| like_wgpu(lab, witness));
        let worker = worker.as_mut();
        let mut bench = ScriptBench { worker, timeout };
        let _alone = lab.shared.alone_on(&device);
        let fails_directly = bench.fails(&direct.export(Default::default())?);
        reasons.push(
            match fails_directly {
                Some(true) => "Through Vulkan, shaderfarm's own SPIR-V fails on the same driver.",
                Some(false) => "Through Vulkan, shaderfarm's own SPIR-V passes on the same driver.",
                None => "The driver beneath cannot be reached through Vulkan.",
            }
            .into(),
        );
        // So small a change moves a rare outcome that a pass is no evidence against the translator.
        if fails_directly != Some(true) {
            layer = Layer::Unknown;
        }
        match translated.filter(|_| layer == Layer::Unknown) {
            Some(job) => {
                let script = script(&job, Language::Wgsl, &["robustBufferAccess"]);
                files.add_script(&script, &mut bench)?;
                files.note("Amber has no WGSL, so repro.amber holds naga's SPIR-V.");
            }
            None => {
                files.add_script(&direct, &mut bench)?;
                files.note("Amber has no WGSL, so repro.amber holds shaderfarm's own SPIR-V.");
            }
        }
    }

    let reproduces = 1.0 - (1.0 - evidence.rate).powf(case.rounds.into());
    let mut mismatches = Vec::new();
    if let Some(seen) = &evidence.seen {
        files.note(format!(
            "{} of {} rounds showed a forbidden outcome. At that rate, the script's {} rounds show \
             one in {:.1}% of runs.",
            seen.failing_rounds,
            seen.rounds,
            case.rounds,
            (reproduces * 1000.0).floor().min(999.0) / 10.0
        ));
        let forbidden = seen.outcomes().filter(|it| it.1.rule().is_some());
        mismatches.extend(forbidden.map(|(outcome, _, count)| Mismatch {
            place: format!(
                "{}, in {} instances",
                case.test.spell(outcome),
                seen.instances
            ),
            invocation: None,
            expected: 0,
            observed: count.try_into().unwrap_or(u32::MAX),
        }));
    }
    let [test, _] = case.kernels();
    Ok(Reduced {
        message: String::new(),
        case: case.encode(),
        traits: sighting.traits.clone(),
        title: sighting.title.clone(),
        statements: test.program.statements().len() as u32,
        instructions: ir::spirv::emit(&test.program).instructions,
        seconds,
        reproduces,
        layer,
        evidence: reasons,
        source: source(case, language),
        mismatches,
        files: files.files,
        notes: files.notes,
    })
}

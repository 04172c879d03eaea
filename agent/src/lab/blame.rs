//! Whose bug a WebGPU failure is: the translator's, the browser's or the driver's.

use std::io::Write;
use std::process::{Command, Stdio};

use gpu::{Backend, Device, Job, Options, Shader, Worker};
use ir::ExprKind;
use ir::interpret::{self, Violation};
use reducer::Candidate;

use super::job::{Language, Plan};
use super::run::{Seen, Symptom};
use super::{Error, FailureKind, Lab, Layer, abilities, guards};

pub struct Blame {
    pub layer: Layer,
    pub evidence: Vec<String>,
    /// The Vulkan job that does what wgpu did.
    pub translated: Option<Job>,
    /// The same driver fails on our own SPIR-V for the program.
    pub own_spirv_fails: bool,
}

/// What a module did on the Vulkan devices of this machine.
#[derive(Default)]
struct Replay {
    /// On the driver that the failure was seen on.
    fails_here: Option<bool>,
    /// On drivers that share no compiler with it.
    fails_elsewhere: u32,
    passes_elsewhere: u32,
}

/// A Vulkan worker that is set up as wgpu sets up its own.
pub(super) fn like_wgpu(lab: &Lab, device: &Device) -> Worker {
    let options = Options {
        robust_buffer_access: true,
        ..Options::default()
    };
    Worker::with_options(lab.launcher.clone(), device.clone(), options)
}

/// Whether a Vulkan device is the driver beneath a WebGPU one.
pub(super) fn is_beneath(vulkan: &Device, webgpu: &Device) -> bool {
    if webgpu.backend == Backend::Browser {
        ir::cause::names_driver(&webgpu.name, &vulkan.driver)
    } else {
        vulkan.is_twin_of(webgpu)
    }
}

impl Lab {
    pub(super) fn blame(
        &mut self,
        candidate: &Candidate,
        symptom: &Symptom,
        runs: u32,
    ) -> Result<Blame, Error> {
        let mut blame = Blame {
            layer: Layer::Driver,
            evidence: Vec::new(),
            translated: None,
            own_spirv_fails: false,
        };
        let backend = self.device().backend;
        if backend == Backend::Vulkan {
            blame
                .evidence
                .push("The SPIR-V went straight to the driver, with no translator between.".into());
            return Ok(blame);
        }
        if backend == Backend::Browser && symptom.kind == FailureKind::Rejected {
            blame
                .evidence
                .push("The browser refused valid WGSL before any driver saw it.".into());
            return Ok(Blame {
                layer: Layer::Browser,
                ..blame
            });
        }

        let mut plan = Plan::new(&candidate.case, Language::Wgsl);
        let (mut nagas, mut valid) = (Replay::default(), true);
        if backend == Backend::Wgpu && self.device().address.icd.is_some() {
            let Ok(job) = self.worker.translate(&plan.job, self.timeout)? else {
                blame.evidence.push(
                    "naga gave no SPIR-V for valid WGSL, so no driver had a part in it.".into(),
                );
                return Ok(Blame {
                    layer: Layer::Naga,
                    ..blame
                });
            };
            let verdict = validate(&job);
            valid = !matches!(verdict, Some(Err(_)));
            blame.evidence.extend(verdict.map(|verdict| match verdict {
                Ok(()) => "spirv-val accepts naga's SPIR-V.".into(),
                Err(complaint) => format!("spirv-val refuses naga's SPIR-V: {complaint}"),
            }));
            plan.job = job;
            nagas = self.replay("naga's SPIR-V", &plan, candidate, runs, &mut blame.evidence)?;
            blame.translated = Some(plan.job);
        }
        let plan = Plan::new(&candidate.case, Language::Spirv);
        let ours = self.replay(
            "shaderfarm's own SPIR-V for the same program",
            &plan,
            candidate,
            runs,
            &mut blame.evidence,
        )?;

        blame.own_spirv_fails = ours.fails_here == Some(true);

        let translator = if backend == Backend::Browser {
            Layer::Browser
        } else {
            Layer::Naga
        };
        if backend == Backend::Browser && !blame.own_spirv_fails {
            blame.translated = self.failing_through_wgpu(candidate, symptom)?;
            if blame.translated.is_some() {
                blame.evidence.push("Through wgpu, the same driver gives the same wrong results. The two share no translator.".into());
                return Ok(blame);
            }
            if reducer::has_folded_zero(&candidate.case.program) {
                blame.evidence.push("The failure needs a zero that only an optimiser can see. That points to the driver, but the browser's SPIR-V is not at hand to prove it.".into());
                return Ok(Blame {
                    layer: Layer::Unknown,
                    ..blame
                });
            }
        }
        // Writing a guard out also steers round a driver that miscompiles the translator's own.
        let translated = blame.translated.as_ref().and_then(module);
        let may_lack_guard = !translated.is_some_and(guards::seem_present);
        if may_lack_guard
            && !blame.own_spirv_fails
            && self.passes_with_guards(candidate, symptom, runs)?
        {
            blame.evidence.push("The program relies on WGSL's definition of what SPIR-V leaves undefined, which the translator must supply. With that definition written out in the WGSL, it passes.".into());
            return Ok(Blame {
                layer: translator,
                ..blame
            });
        }
        blame.layer = match (backend, nagas.fails_here, ours.fails_here) {
            (_, _, Some(true)) if nagas.fails_elsewhere == 0 => Layer::Driver,
            (Backend::Browser, _, Some(false)) => Layer::Browser,
            // One valid module that one compiler gets right and another wrong.
            (_, Some(true), _)
                if valid && nagas.passes_elsewhere > 0 && nagas.fails_elsewhere == 0 =>
            {
                Layer::Driver
            }
            (_, Some(true), _)
                if nagas.fails_elsewhere > 0
                    && nagas.passes_elsewhere == 0
                    && ours.passes_elsewhere > 0 =>
            {
                Layer::Naga
            }
            _ => Layer::Unknown,
        };
        if blame.layer == Layer::Unknown && ours.fails_elsewhere + ours.passes_elsewhere == 0 {
            blame
                .evidence
                .push("This machine has no second Vulkan driver to compare with.".into());
        }
        Ok(blame)
    }

    /// The job with naga's SPIR-V, if the driver beneath a browser goes wrong in the same way on that.
    fn failing_through_wgpu(
        &self,
        candidate: &Candidate,
        symptom: &Symptom,
    ) -> Result<Option<Job>, Error> {
        let witnesses = self.shared.witnesses(&self.launcher, Backend::Wgpu);
        let Some(beneath) = witnesses
            .iter()
            .find(|witness| is_beneath(witness, self.device()))
        else {
            return Ok(None);
        };
        let mut worker = Worker::new(self.launcher.clone(), beneath.clone());
        let (plan, _sharing) = (
            Plan::new(&candidate.case, Language::Wgsl),
            self.shared.sharing(beneath),
        );
        let seen = Seen::of(&plan, worker.run(&plan.job, self.timeout)?).against(candidate);
        if !seen.is_some_and(|seen| {
            seen.kind == FailureKind::WrongResult && seen.observed == symptom.observed
        }) {
            return Ok(None);
        }
        Ok(worker.translate(&plan.job, self.timeout)?.ok())
    }

    /// Whether the failure needs operands that only WGSL defines, and goes when they are guarded.
    /// Such a module passes on some drivers by luck, so their verdicts would mislead.
    fn passes_with_guards(
        &mut self,
        candidate: &Candidate,
        symptom: &Symptom,
        runs: u32,
    ) -> Result<bool, Error> {
        let (mut bare, mut guarded) = (candidate.case.clone(), candidate.clone());
        bare.program.rewrite_expressions(|expr| {
            if let ExprKind::Guarded(op) = expr.kind {
                expr.kind = ExprKind::Op(op);
            }
        });
        if interpret::run(&bare) != Err(Violation::UndefinedOperand) {
            return Ok(false);
        }
        guarded
            .case
            .program
            .rewrite_expressions(|expr| ir::lower::guard(&candidate.case.program, expr));
        Ok(self.count_failures(&guarded, symptom, runs)? == 0)
    }

    fn replay(
        &self,
        what: &str,
        plan: &Plan,
        candidate: &Candidate,
        runs: u32,
        evidence: &mut Vec<String>,
    ) -> Result<Replay, Error> {
        let mut replay = Replay::default();
        let witnesses = self.shared.witnesses(&self.launcher, Backend::Vulkan);
        let beneath = witnesses
            .iter()
            .find(|witness| is_beneath(witness, self.device()));
        let needs = candidate.case.program.needs();
        for witness in witnesses
            .iter()
            .filter(|witness| needs.met_by(&abilities(witness)))
        {
            let mut worker = like_wgpu(self, witness);
            let mut verdict = Some(false);
            for _ in 0..runs {
                let _sharing = self.shared.sharing(witness);
                verdict = match Seen::of(plan, worker.run(&plan.job, self.timeout)?) {
                    Seen::Unsupported => None,
                    seen => Some(seen.against(candidate).is_some()),
                };
                if verdict != Some(false) {
                    break;
                }
            }
            let Some(fails) = verdict else { continue };
            let outcome = if fails { "fails" } else { "passes" };
            evidence.push(format!(
                "Through Vulkan, {what} {outcome} on {} ({} {}).",
                witness.name, witness.driver, witness.driver_version
            ));
            match beneath {
                Some(beneath) if beneath == witness => replay.fails_here = Some(fails),
                Some(beneath) if beneath.driver == witness.driver => {}
                _ if fails => replay.fails_elsewhere += 1,
                _ => replay.passes_elsewhere += 1,
            }
        }
        Ok(replay)
    }
}

fn module(job: &Job) -> Option<&[u32]> {
    match &job.pipelines[0].shader {
        Shader::Spirv(words) => Some(words),
        Shader::Wgsl(_) => None,
    }
}

/// What `spirv-val` says of a job's module, where it is installed.
fn validate(job: &Job) -> Option<Result<(), String>> {
    let words = module(job)?;
    let mut command = Command::new("spirv-val");
    let mut child = command
        .args(["--target-env", "vulkan1.3", "-"])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .ok()?;
    child
        .stdin
        .take()?
        .write_all(bytemuck::cast_slice(words))
        .ok()?;
    let output = child.wait_with_output().ok()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    Some(match complaint.lines().next() {
        Some(line) if !output.status.success() => Err(line.into()),
        _ => Ok(()),
    })
}

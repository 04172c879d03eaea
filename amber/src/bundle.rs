//! A script with all that it takes from its author's machine, and how it runs on one device.

use crate::plan::Plan;
use crate::script::{Pipeline, Requirement, SubgroupSize};
use crate::{Position, Problem, Report, Script, Verdict, features, module};
use gpu::{Device, Job, Outcome, Worker};
use rspirv::spirv::ExecutionMode;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// The most that a script can stretch the caller's timeout to.
const LONGEST_WAIT: Duration = Duration::from_secs(600);

/// A script, its compiled shaders and its data. Running one opens no file and starts no compiler,
/// and trusts none of its parts, so it may come from the network.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bundle {
    pub(crate) text: String,
    /// By pipeline. A shader that did not compile matters only on devices that support the script.
    pub(crate) modules: Result<Vec<Vec<u32>>, Problem>,
    /// The contents of buffers' files, by their paths in the script.
    pub(crate) files: BTreeMap<String, Vec<u8>>,
}

fn lacks(at: Position, what: &str) -> Problem {
    Problem::unsupported(at, format!("needs {what}"))
}

impl Bundle {
    /// Whether it may time a dispatch, and so should have the device to itself.
    pub fn is_timed(&self) -> bool {
        self.text.contains("TIMED_EXECUTION")
    }

    /// `worker` gives one for `device` that is opened with the options it is given.
    pub(crate) fn run<'w>(
        &self,
        device: &Device,
        timeout: Duration,
        worker: impl FnOnce(gpu::Options) -> &'w mut Worker,
    ) -> Report {
        let (start, mut timings) = (Instant::now(), Vec::new());
        let result = self.text.parse().and_then(|script: Script| {
            let mut plan = Plan::new(&script, &self.files)?;
            for (at, requirement) in &script.requirements {
                features::lacking(requirement, device)
                    .map_or(Ok(()), |name| Err(lacks(*at, name)))?;
            }
            let modules = self.modules.as_ref().map_err(Problem::clone)?;
            let mut pipelines = script.pipelines.iter().zip(modules);
            let on_device = pipelines
                .clone()
                .map(|(each, words)| pipeline(&script, each, words, device));
            plan.job.pipelines = on_device.collect::<Result<_, _>>()?;

            let robust = Requirement::Feature("robustBufferAccess".into());
            let robust_buffer_access = script.requirements.iter().any(|line| line.1 == robust);
            let worker = worker(gpu::Options {
                robust_buffer_access,
                ..Default::default()
            });
            let asked = Duration::from_millis(script.fence_timeout_ms.unwrap_or(0).into());
            let result = execute(worker, &plan.job, timeout.max(asked.min(LONGEST_WAIT))).and_then(
                |output| {
                    timings = plan.timings(&output);
                    plan.check(&output)
                },
            );
            result.map_err(|problem| match problem.verdict {
                Verdict::Fail | Verdict::Crash => pipelines
                    .find_map(|(each, words)| excuse(each, words, device))
                    .unwrap_or(problem),
                _ => problem,
            })
        });
        Report {
            problem: result.err(),
            timings,
            seconds: start.elapsed().as_secs_f64(),
        }
    }
}

fn pipeline(
    script: &Script,
    pipeline: &Pipeline,
    words: &[u32],
    device: &Device,
) -> Result<gpu::Pipeline, Problem> {
    if let Some(feature) = module::needs(words)
        .iter()
        .find(|feature| !device.has(feature))
    {
        return Err(lacks(script.shaders[pipeline.shader].at, feature));
    }
    let sizes = device.subgroup_sizes.iter().copied();
    let subgroup_size = pipeline.subgroup.size.map(|size| match size {
        SubgroupSize::Exactly(size) => Some(size),
        SubgroupSize::Min => sizes.min(),
        SubgroupSize::Max => sizes.max(),
    });
    let subgroup_size = subgroup_size
        .map(|size| size.ok_or_else(|| lacks(pipeline.at, "a choice of subgroup size")));
    Ok(gpu::Pipeline {
        shader: gpu::Shader::Spirv(words.to_vec()),
        entry_point: pipeline.entry_point.clone(),
        constants: pipeline
            .constants
            .iter()
            .map(|&(id, bits)| (id, gpu::Constant::U32(bits)))
            .collect(),
        subgroup_size: subgroup_size.transpose()?,
        subgroup_flags: gpu::SubgroupFlags {
            full: pipeline.subgroup.fully_populated,
            varying: pipeline.subgroup.varying_size,
        },
    })
}

/// Why a failure or a crash is not the driver's fault. The CTS has scripts that use this mode without
/// asking for it, and many pass regardless, so it is no reason to refuse one beforehand.
fn excuse(pipeline: &Pipeline, words: &[u32], device: &Device) -> Option<Problem> {
    const FEATURE: &str = "shaderSubgroupUniformControlFlow";
    let used = module::has_mode(words, ExecutionMode::SubgroupUniformControlFlowKHR);
    (used && !device.has(FEATURE)).then(|| lacks(pipeline.at, FEATURE))
}

fn execute(worker: &mut Worker, job: &Job, timeout: Duration) -> Result<gpu::Output, Problem> {
    let mut outcome = worker.run(job, timeout);
    if let Ok(Outcome::Hang(_)) = outcome
        && let Some(longer) = time_for_repeats(worker, job, timeout)
    {
        outcome = worker.run(job, longer);
    }
    let (verdict, message) = match outcome {
        Ok(Outcome::Done(output)) => return Ok(output),
        Ok(Outcome::Rejected(why)) => (
            Verdict::Fail,
            format!("the driver refused the shader: {why}"),
        ),
        Ok(Outcome::Unsupported(what)) => (Verdict::Unsupported, format!("needs {what}")),
        Ok(Outcome::Crash(why)) => (Verdict::Crash, why),
        Ok(Outcome::DeviceLost(why)) => (Verdict::Crash, format!("device lost: {why}")),
        Ok(Outcome::Hang(why)) => (
            Verdict::Hang,
            format!("past the timeout of {timeout:?}, {why}"),
        ),
        Err(gpu::Error::Job(why)) => (Verdict::Error, why),
        Err(error) => (Verdict::Error, error.to_string()),
    };
    Err(Problem::new(verdict, None, message))
}

/// A long `REPEAT` is no hang. Gives a longer timeout if one round shows that all of them need it.
fn time_for_repeats(worker: &mut Worker, job: &Job, timeout: Duration) -> Option<Duration> {
    let (mut one_round, mut rounds) = (job.clone(), 1);
    for command in &mut one_round.commands {
        if let gpu::Command::Repeat { count, .. } = command {
            rounds = rounds.max(std::mem::replace(count, 1));
        }
    }
    let mut time = || {
        let start = Instant::now();
        (rounds > 1 && matches!(worker.run(&one_round, timeout), Ok(Outcome::Done(_))))
            .then(|| start.elapsed())
    };
    // The first run also opens the device and compiles.
    let needed = time().and_then(|_| time())? * rounds * 2;
    (needed > timeout).then(|| timeout.saturating_add(needed.min(LONGEST_WAIT)))
}

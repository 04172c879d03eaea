//! Running an Amber script for someone elsewhere. A bundle opens no file here.

use std::time::Duration;

use amber::{Bundle, Runner, Verdict};
use proto::report_request::News;
use proto::{ScriptReport, ScriptTask};

use super::lock;
use super::tasks::{Assignment, Failure};

const MAX_MESSAGE_CHARS: usize = 100_000;

/// A software device's timings suffer from all other work on the machine.
pub(super) fn needs_all_slots(task: &ScriptTask, device: &gpu::Device) -> bool {
    device.software
        && postcard::from_bytes(&task.bundle).is_ok_and(|bundle: Bundle| bundle.is_timed())
}

impl Assignment {
    pub(super) fn script(&self, task: &ScriptTask) -> Result<Option<News>, Failure> {
        let (core, device) = (&self.core, self.device());
        let bundle: Bundle = postcard::from_bytes(&task.bundle)?;
        let timeout = Duration::try_from_secs_f64(task.timeout_seconds)?;
        let idle = lock(&core.runners).get_mut(&self.device).and_then(Vec::pop);
        let mut runner = idle.unwrap_or_else(|| Runner::new(core.launcher.clone(), device.clone()));
        let shared = (!bundle.is_timed()).then(|| {
            let _sharing = core.shared.sharing(&device);
            runner.run(&bundle, timeout)
        });
        // Another case that resets a GPU takes the script down with it.
        let stands = |report: &amber::Report| {
            device.software || !matches!(report.verdict(), Verdict::Crash | Verdict::Hang)
        };
        let mut report = shared.filter(stands).unwrap_or_else(|| {
            let _alone = core.shared.alone_on(&device);
            runner.run(&bundle, timeout)
        });
        lock(&core.runners)
            .entry(self.device)
            .or_default()
            .push(runner);
        if let Some(problem) = &mut report.problem {
            problem.message = problem.message.chars().take(MAX_MESSAGE_CHARS).collect();
        }
        Ok(Some(News::Script(ScriptReport {
            id: task.id,
            report: postcard::to_stdvec(&report)?,
        })))
    }
}

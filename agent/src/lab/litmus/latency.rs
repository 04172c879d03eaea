//! Timing dependent loads by the device's own clock.

use amber::{Encoding, Reproducer};
use generator::litmus::Probe;
use gpu::{Command, Outcome};

use super::rig::Rig;
use crate::lab::job::Language;
use crate::lab::{Error, Lab};

/// The median of these is past the first ones, which fill the caches.
const DISPATCHES: u32 = 21;

/// The job, and what it reads if every load was made and gave zero.
fn rig(probes: &[Probe], language: Language) -> (Rig, Vec<Vec<u8>>) {
    let kernels: Vec<_> = probes.iter().map(|probe| probe.kernel()).collect();
    let mut rig = Rig::new(&kernels, language);
    for mut dispatch in std::mem::take(&mut rig.dispatches) {
        dispatch.timed = true;
        rig.job.commands.push(Command::Repeat {
            count: DISPATCHES,
            commands: vec![Command::Dispatch(vec![dispatch])],
        });
    }
    rig.job.commands.push(rig.read(Probe::CURSOR));
    let strides = probes.iter().map(|it| it.stride).fold(0, u32::wrapping_add);
    let end = strides.wrapping_mul(Probe::LOADS * DISPATCHES);
    (rig, vec![end.to_le_bytes().into()])
}

impl Lab {
    /// Nanoseconds for each load, alone on the device, or why there is no figure.
    pub fn latency(&mut self, probe: Probe) -> Result<Result<f64, String>, Error> {
        let (rig, expected) = rig(&[probe], Language::of(self.device()));
        let _alone = self.shared.alone_on(self.worker.device());
        Ok(match self.worker.run(&rig.job, self.timeout)? {
            Outcome::Done(mut output) if output.reads == expected => {
                output.nanoseconds.sort_by(f64::total_cmp);
                let median = output.nanoseconds.get(DISPATCHES as usize / 2);
                let median = median.filter(|&&time| time > 0.0);
                (median.map(|time| time / f64::from(Probe::LOADS)))
                    .ok_or("its clock did not advance".into())
            }
            Outcome::Done(_) => Err("the chase ended in the wrong place".into()),
            Outcome::Unsupported(why) => Err(format!("it needs {why}")),
            Outcome::Rejected(why)
            | Outcome::Crash(why)
            | Outcome::DeviceLost(why)
            | Outcome::Hang(why) => Err(why),
        })
    }
}

/// The probes as a script with `RUN TIMED_EXECUTION`. There is at least one.
pub fn latency_script(probes: &[Probe]) -> Result<String, Error> {
    let (rig, expected) = rig(probes, Language::Spirv);
    let mut comments = vec![format!(
        "Memory latency. In each run, one invocation makes {} loads, each of which waits for the \
         one before. It goes on where the last run stopped. The pipelines, in order:",
        Probe::LOADS
    )];
    comments.extend(probes.iter().map(|Probe { words, stride }| {
        format!("A stride of {stride} words through {} KiB.", words / 256)
    }));
    let script = Reproducer {
        comments,
        source: ir::text::glsl(&probes[0].kernel().program),
        buffer_names: rig.buffer_names(),
        job: rig.job,
        expected,
        ..Reproducer::default()
    };
    Ok(script.export(Encoding::Assembly)?.text().into())
}

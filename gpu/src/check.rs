//! Refuses malformed jobs before a driver can be blamed for them.

use crate::{Command, Dispatch, Job, Range};

/// The most that a job's buffers may hold together, and the most that it may read back.
pub const MAX_BYTES: u64 = 1 << 30;
/// The most dispatches, copies and reads that a job may execute.
pub const MAX_STEPS: u64 = 1 << 26;
/// The most timed dispatches that a job may execute.
pub const MAX_TIMED: u64 = 1 << 20;

/// What commands add up to, with repeats unrolled.
#[derive(Clone, Copy, Default)]
pub(crate) struct Totals {
    pub steps: u64,
    pub timed: u64,
    /// With each read padded by [`padded`].
    pub read_bytes: u64,
}

/// The room that a read takes in a staging buffer.
pub(crate) fn padded(size: u64) -> u64 {
    size.next_multiple_of(4)
}

impl Totals {
    pub fn of(commands: &[Command]) -> Self {
        let mut sum = Self::default();
        for command in commands {
            let step = Self {
                steps: 1,
                ..Self::default()
            };
            let (part, times) = match command {
                Command::Dispatch(group) => {
                    let timed = group.iter().filter(|dispatch| dispatch.timed).count() as u64;
                    (
                        Self {
                            steps: group.len().max(1) as u64,
                            timed,
                            ..step
                        },
                        1,
                    )
                }
                Command::Copy { .. } => (step, 1),
                Command::Read(range) => (
                    Self {
                        read_bytes: padded(range.size),
                        ..step
                    },
                    1,
                ),
                Command::Repeat { count, commands } => {
                    let body = Self::of(commands);
                    (
                        Self {
                            steps: body.steps.max(1),
                            ..body
                        },
                        u64::from(*count),
                    )
                }
            };
            let add = |sum: u64, part: u64| sum.saturating_add(part.saturating_mul(times));
            sum = Self {
                steps: add(sum.steps, part.steps),
                timed: add(sum.timed, part.timed),
                read_bytes: add(sum.read_bytes, part.read_bytes),
            };
        }
        sum
    }
}

fn ensure(holds: bool, fault: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fault()) }
}

impl Job {
    /// Says what is wrong with the job, whatever the device.
    pub fn check(&self) -> Result<(), String> {
        ensure(self.buffer_bytes() <= MAX_BYTES, || {
            format!("its buffers hold more than {MAX_BYTES} bytes")
        })?;
        for pipeline in &self.pipelines {
            ensure(!pipeline.entry_point.contains('\0'), || {
                "an entry point's name holds a NUL".into()
            })?;
            for (at, (id, _)) in pipeline.constants.iter().enumerate() {
                let is_first = pipeline.constants[..at]
                    .iter()
                    .all(|(other, _)| other != id);
                ensure(is_first, || format!("constant {id} is set twice"))?;
            }
        }
        for (buffer, described) in self.buffers.iter().enumerate() {
            for &(offset, target) in &described.addresses {
                self.check_range(Range {
                    buffer,
                    offset,
                    size: 8,
                })?;
                self.check_range(target)?;
            }
        }
        self.check_commands(&self.commands)?;
        let totals = Totals::of(&self.commands);
        ensure(totals.steps <= MAX_STEPS, || {
            format!("it executes more than {MAX_STEPS} commands")
        })?;
        ensure(totals.timed <= MAX_TIMED, || {
            format!("it times more than {MAX_TIMED} dispatches")
        })?;
        ensure(totals.read_bytes <= MAX_BYTES, || {
            format!("it reads more than {MAX_BYTES} bytes")
        })
    }

    pub(crate) fn buffer_bytes(&self) -> u64 {
        self.buffers
            .iter()
            .map(|buffer| buffer.contents.len() as u64)
            .sum()
    }

    fn check_commands(&self, commands: &[Command]) -> Result<(), String> {
        commands.iter().try_for_each(|command| match command {
            Command::Dispatch(group) => group
                .iter()
                .try_for_each(|dispatch| self.check_dispatch(dispatch)),
            Command::Copy { from, to } => {
                self.check_range(*from)?;
                self.check_range(*to)?;
                ensure(from.size == to.size, || {
                    format!("a copy's {from:?} and {to:?} differ in size")
                })?;
                let apart =
                    from.buffer != to.buffer || from.offset.abs_diff(to.offset) >= from.size;
                ensure(apart, || format!("a copy's {from:?} and {to:?} overlap"))
            }
            Command::Read(range) => self.check_range(*range),
            Command::Repeat { commands, .. } => self.check_commands(commands),
        })
    }

    fn check_dispatch(&self, dispatch: &Dispatch) -> Result<(), String> {
        ensure(dispatch.pipeline < self.pipelines.len(), || {
            format!("there is no pipeline {}", dispatch.pipeline)
        })?;
        ensure(dispatch.push_constants.len().is_multiple_of(4), || {
            "push constants are not whole words".into()
        })?;
        for (at, bound) in dispatch.bindings.iter().enumerate() {
            let fault = |what: &str| format!("set {} binding {} {what}", bound.set, bound.binding);
            let is_first = dispatch.bindings[..at]
                .iter()
                .all(|other| other.binding != bound.binding || other.set != bound.set);
            ensure(is_first, || fault("is bound twice"))?;
            ensure(!bound.ranges.is_empty(), || fault("has no buffer"))?;
            for range in &bound.ranges {
                self.check_range(*range)?;
                ensure(range.size > 0, || fault("is empty"))?;
            }
        }
        Ok(())
    }

    fn check_range(&self, range: Range) -> Result<(), String> {
        let buffer = self
            .buffers
            .get(range.buffer)
            .ok_or_else(|| format!("there is no buffer {}", range.buffer))?;
        let size = buffer.contents.len() as u64;
        ensure(range.offset.saturating_add(range.size) <= size, || {
            format!("{range:?} passes the end of its {size} bytes")
        })
    }
}

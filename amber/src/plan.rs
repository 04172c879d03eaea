//! A script as one job, and the checks to make on what the job reads back.

use crate::script::*;
use crate::{Problem, Timing, check, contents, limits};
use std::collections::{BTreeMap, BTreeSet};

type Result<T> = std::result::Result<T, Problem>;

pub struct Plan<'a> {
    script: &'a Script,
    /// Has no pipelines yet: they depend on the device. Its dispatches use the script's indices.
    pub job: gpu::Job,
    contents: Vec<Contents>,
    /// By block of the script.
    stretches: Vec<Vec<Stretch<'a>>>,
    /// Buffers that the commands so far may have changed. The host knows what the others hold.
    changed: BTreeSet<usize>,
    /// Descriptors and push-constant bytes in the job so far.
    bound: u64,
}

/// A buffer joins the job when a command first needs it on the device.
enum Contents {
    Host(Vec<u8>),
    Job(usize),
}

/// `EXPECT`s with no other command between them, which share one read of each buffer.
struct Stretch<'a> {
    expects: &'a [(Position, Command)],
    /// The bytes read of each buffer, in the order of the job's reads.
    reads: BTreeMap<usize, std::ops::Range<usize>>,
}

impl<'a> Plan<'a> {
    pub fn new(script: &'a Script, files: &BTreeMap<String, Vec<u8>>) -> Result<Self> {
        let mut executed = 0;
        for block in &script.blocks {
            for (at, _) in block
                .commands
                .iter()
                .filter(|line| !matches!(line.1, Command::Expect { .. }))
            {
                executed += u64::from(block.count);
                limits::COMMANDS.check(executed, *at)?;
            }
        }
        let mut plan = Self {
            script,
            job: gpu::Job::default(),
            contents: contents::of(script, files)?
                .into_iter()
                .map(Contents::Host)
                .collect(),
            stretches: Vec::new(),
            changed: BTreeSet::new(),
            bound: 0,
        };
        for &Address {
            at,
            buffer,
            index,
            target,
            offset,
        } in &script.addresses
        {
            let holder = plan.range(at, buffer, index, Some(8))?.buffer;
            let range = plan.range(at, target, offset, None)?;
            plan.job.buffers[holder].addresses.push((index, range));
            plan.changed.extend([buffer, target]);
        }
        let mut compared = 0;
        for block in &script.blocks {
            plan.block(block, &mut compared)?;
        }
        Ok(plan)
    }

    fn bytes(&self, buffer: usize) -> &[u8] {
        match &self.contents[buffer] {
            Contents::Host(bytes) => bytes,
            Contents::Job(index) => &self.job.buffers[*index].contents,
        }
    }

    fn within(&self, at: Position, buffer: usize, end: u64) -> Result<()> {
        let (name, size) = (self.script.name(buffer), self.bytes(buffer).len());
        if end > size as u64 {
            return Err(Problem::error(
                at,
                format!("this needs {end} bytes of {name}, which has {size}"),
            ));
        }
        Ok(())
    }

    /// At least one byte of a buffer on the device; with no `size`, up to its end.
    fn range(
        &mut self,
        at: Position,
        buffer: usize,
        offset: u64,
        size: Option<u64>,
    ) -> Result<gpu::Range> {
        let size = size.unwrap_or((self.bytes(buffer).len() as u64).saturating_sub(offset));
        self.within(at, buffer, offset.saturating_add(size.max(1)))?;
        let index = match &mut self.contents[buffer] {
            Contents::Job(index) => *index,
            Contents::Host(bytes) => {
                self.job.buffers.push(std::mem::take(bytes).into());
                self.job.buffers.len() - 1
            }
        };
        self.contents[buffer] = Contents::Job(index);
        Ok(gpu::Range {
            buffer: index,
            offset,
            size,
        })
    }

    fn mark_changed(&mut self, command: &Command) {
        match *command {
            Command::Run { pipeline, .. } => {
                let bindings = self.script.pipelines[pipeline].bindings.iter();
                let views = bindings
                    .filter(|binding| binding.descriptor.is_storage())
                    .flat_map(|binding| &binding.views);
                self.changed.extend(views.map(|view| view.buffer));
            }
            Command::Copy { to, .. } => self.changed.extend([to]),
            Command::Expect { .. } => {}
        }
    }

    fn block(&mut self, block: &'a Block, compared: &mut u64) -> Result<()> {
        if block.count > 1 {
            block
                .commands
                .iter()
                .for_each(|line| self.mark_changed(&line.1));
        }
        let (mut commands, mut stretches) = (Vec::new(), Vec::new());
        let is_expect = |line: &(Position, Command)| matches!(line.1, Command::Expect { .. });
        for lines in block.commands.chunk_by(|a, b| is_expect(a) && is_expect(b)) {
            let (at, ref command) = lines[0];
            match *command {
                Command::Run {
                    pipeline,
                    workgroups,
                    timed,
                } => {
                    commands.push(gpu::Command::Dispatch(vec![
                        self.dispatch(at, pipeline, workgroups, timed)?,
                    ]));
                }
                Command::Copy { from, to } => commands.push(gpu::Command::Copy {
                    from: self.range(at, from, 0, None)?,
                    to: self.range(at, to, 0, None)?,
                }),
                Command::Expect { .. } => {
                    let (stretch, cost) = self.stretch(lines)?;
                    *compared = compared.saturating_add(cost.saturating_mul(block.count.into()));
                    limits::COMPARED.check(*compared, at)?;
                    for (&buffer, read) in &stretch.reads {
                        let range =
                            self.range(at, buffer, read.start as u64, Some(read.len() as u64))?;
                        commands.push(gpu::Command::Read(range));
                    }
                    stretches.push(stretch);
                }
            }
            self.mark_changed(command);
        }
        match block.count {
            1 => self.job.commands.extend(commands),
            count => self
                .job
                .commands
                .push(gpu::Command::Repeat { count, commands }),
        }
        self.stretches.push(stretches);
        Ok(())
    }

    fn dispatch(
        &mut self,
        at: Position,
        index: usize,
        workgroups: [u32; 3],
        timed: bool,
    ) -> Result<gpu::Dispatch> {
        let pipeline = &self.script.pipelines[index];
        let mut push_constants = Vec::new();
        if let Some(buffer) = pipeline.push_constants {
            if self.changed.contains(&buffer) {
                let message = format!(
                    "push constants from {}, which an earlier command may change",
                    self.script.name(buffer)
                );
                return Err(Problem::unsupported(at, message));
            }
            push_constants = self.bytes(buffer).to_vec();
            push_constants.resize(push_constants.len().next_multiple_of(4), 0);
        }
        self.bound += (pipeline.descriptors() + push_constants.len()) as u64;
        limits::BOUND.check(self.bound, at)?;

        let mut bindings = Vec::new();
        for &Binding {
            at,
            set,
            binding,
            descriptor,
            ref views,
        } in &pipeline.bindings
        {
            let range = |view: &View| {
                self.range(
                    at,
                    view.buffer,
                    view.offset + view.dynamic_offset,
                    view.range,
                )
            };
            let ranges = views.iter().map(range).collect::<Result<_>>()?;
            let kind = if descriptor.is_storage() {
                gpu::BindingKind::Storage
            } else {
                gpu::BindingKind::Uniform
            };
            bindings.push(gpu::Binding {
                set,
                binding,
                kind,
                ranges,
            });
        }
        Ok(gpu::Dispatch {
            pipeline: index,
            bindings,
            push_constants,
            workgroups,
            timed,
        })
    }

    /// The bytes that an `EXPECT` looks at, in each buffer that it names.
    fn span(
        &self,
        at: Position,
        buffer: usize,
        that: &Expectation,
    ) -> Result<std::ops::Range<usize>> {
        let Buffer { name, layout, .. } = &self.script.buffers[buffer];
        match *that {
            Expectation::Values {
                offset, ref values, ..
            } => {
                let (start, size) = (offset as usize, layout.size);
                if start % size != 0 {
                    let message = format!(
                        "IDX counts bytes, and must be a multiple of {size}, the size of an element of {name}"
                    );
                    return Err(Problem::error(at, message));
                }
                let (last, scalar) = layout.field(values.len() - 1);
                let end = start + last + scalar.size();
                self.within(at, buffer, end as u64).map(|()| start..end)
            }
            Expectation::Buffer { other, .. } => {
                let [size, other_size] = [buffer, other].map(|buffer| self.bytes(buffer).len());
                if size != other_size {
                    let message = format!(
                        "{name} has {size} bytes, but {} has {other_size}",
                        self.script.name(other)
                    );
                    return Err(Problem::error(at, message));
                }
                Ok(0..size)
            }
        }
    }

    /// Also says how many bytes one round reads or compares, whichever is more.
    fn stretch(&self, expects: &'a [(Position, Command)]) -> Result<(Stretch<'a>, u64)> {
        let (mut reads, mut compared) = (BTreeMap::new(), 0);
        for (at, command) in expects {
            let Command::Expect { buffer, that } = command else {
                continue;
            };
            let span = self.span(*at, *buffer, that)?;
            compared += span.len().max(1);
            let other = if let Expectation::Buffer { other, .. } = that {
                other
            } else {
                buffer
            };
            for buffer in [buffer, other]
                .into_iter()
                .filter(|buffer| self.changed.contains(buffer))
            {
                let read = reads.entry(*buffer).or_insert(span.clone());
                *read = read.start.min(span.start)..read.end.max(span.end);
            }
        }
        let read: usize = reads
            .values()
            .map(|read| read.len().next_multiple_of(4))
            .sum();
        Ok((Stretch { expects, reads }, compared.max(read) as u64))
    }

    /// Stops at the first `EXPECT` that does not hold, as upstream Amber does.
    pub fn check(&self, output: &gpu::Output) -> Result<()> {
        let mut reads = output.reads.iter();
        for (block, stretches) in self.script.blocks.iter().zip(&self.stretches) {
            for (round, stretch) in
                (1..=block.count).flat_map(|round| stretches.iter().map(move |each| (round, each)))
            {
                let read: BTreeMap<_, _> = stretch
                    .reads
                    .iter()
                    .zip(&mut reads)
                    .map(|((&buffer, span), bytes)| (buffer, (span.start, &bytes[..])))
                    .collect();
                let seen = |buffer| {
                    read.get(&buffer)
                        .copied()
                        .unwrap_or((0, self.bytes(buffer)))
                };
                for (at, command) in stretch.expects {
                    let &Command::Expect { buffer, ref that } = command else {
                        continue;
                    };
                    let Buffer { name, layout, .. } = &self.script.buffers[buffer];
                    let (start, bytes) = seen(buffer);
                    let wrong = match *that {
                        Expectation::Values {
                            offset,
                            ref tolerances,
                            comparator,
                            ref values,
                        } => {
                            let place = (offset as usize, &bytes[offset as usize - start..]);
                            check::values(layout, place, comparator, tolerances, values)
                        }
                        Expectation::Buffer { other, measure } => {
                            check::buffers(layout, bytes, seen(other).1, measure)
                        }
                    };
                    if let Some(wrong) = wrong {
                        let round = if block.count > 1 {
                            format!(" in round {round} of {}", block.count)
                        } else {
                            String::new()
                        };
                        return Err(Problem::new(
                            crate::Verdict::Fail,
                            *at,
                            format!("{name}{round}: {wrong}"),
                        ));
                    }
                }
            }
        }
        Ok(())
    }

    pub fn timings(&self, output: &gpu::Output) -> Vec<Timing> {
        let (mut timings, mut samples) = (Vec::new(), output.nanoseconds.iter().copied());
        for block in &self.script.blocks {
            let timed = block
                .commands
                .iter()
                .filter_map(|(at, command)| match *command {
                    Command::Run {
                        pipeline,
                        timed: true,
                        ..
                    } => Some((at.line, &self.script.pipelines[pipeline].name)),
                    _ => None,
                });
            let lines = timed.clone().count();
            let rounds: Vec<_> = samples
                .by_ref()
                .take(lines * block.count as usize)
                .collect();
            for (index, (line, pipeline)) in timed.enumerate().take(rounds.len()) {
                let own = rounds[index..].iter().step_by(lines).copied().collect();
                timings.push(Timing::new(line, pipeline.clone(), own));
            }
        }
        timings
    }
}

//! Kernels as a job.

use generator::litmus::{Buffer, Case, Kernel};
use gpu::{Binding, BindingKind, Command, Dispatch, Job, Range};
use ir::Space;

use crate::lab::job::{Language, pipeline};

pub struct Rig {
    pub job: Job,
    /// By kernel.
    pub dispatches: Vec<Dispatch>,
    buffers: Vec<Buffer>,
}

impl Rig {
    /// With no commands yet.
    pub fn new(kernels: &[Kernel], language: Language) -> Self {
        let mut rig = Self {
            job: Job::default(),
            dispatches: Vec::new(),
            buffers: Vec::new(),
        };
        for Kernel { program, buffers } in kernels {
            let bindings = buffers.iter().map(|(memory, buffer)| Binding {
                set: 0,
                binding: memory.0 as u32,
                kind: match program[*memory].space {
                    Space::ReadOnly => BindingKind::ReadOnlyStorage,
                    _ => BindingKind::Storage,
                },
                ranges: vec![rig.share(buffer)],
            });
            let dispatch = Dispatch {
                bindings: bindings.collect(),
                pipeline: rig.job.pipelines.len(),
                push_constants: Vec::new(),
                workgroups: program.launch.workgroups,
                timed: false,
            };
            rig.dispatches.push(dispatch);
            rig.job.pipelines.push(pipeline(program, language));
        }
        rig
    }

    /// A job that runs a case's rounds, and reads how many instances were forbidden.
    pub fn reproducing(case: &Case, language: Language) -> Self {
        let mut rig = Self::new(&case.kernels(), language);
        rig.job.commands = vec![rig.rounds(case.rounds, None), rig.read(Case::FORBIDDEN)];
        rig
    }

    fn share(&mut self, buffer: &Buffer) -> Range {
        let known = self.buffers.iter().position(|other| other == buffer);
        let index = known.unwrap_or_else(|| {
            let mut contents = vec![0; buffer.words as usize * 4];
            let initial: &[u8] = bytemuck::cast_slice(&buffer.initial);
            contents[..initial.len()].copy_from_slice(initial);
            self.job.buffers.push(contents.into());
            self.buffers.push(buffer.clone());
            self.buffers.len() - 1
        });
        self.whole(index)
    }

    fn whole(&self, buffer: usize) -> Range {
        Range {
            buffer,
            offset: 0,
            size: u64::from(self.buffers[buffer].words) * 4,
        }
    }

    pub fn read(&self, name: &str) -> Command {
        let buffer = self.buffers.iter().position(|buffer| buffer.name == name);
        Command::Read(self.whole(buffer.expect("a kernel binds the buffer")))
    }

    /// In each round the kernels run one after another, and then `last`.
    pub fn rounds(&self, count: u32, last: Option<Command>) -> Command {
        let run = |dispatch: &Dispatch| Command::Dispatch(vec![dispatch.clone()]);
        let commands = self.dispatches.iter().map(run).chain(last).collect();
        Command::Repeat { count, commands }
    }

    pub fn buffer_names(&self) -> Vec<String> {
        self.buffers.iter().map(|it| it.name.into()).collect()
    }
}

//! A case as a job, and a job's output as results.

use gpu::{
    Binding, BindingKind, Buffer, Command, Constant, Dispatch, Job, Output, Pipeline, Range, Shader,
};
use ir::interpret::Results;
use ir::{Case, Input, MemoryId, Program, Scalar, Space};
use reducer::Candidate;

const ONE_TIMEOUT_STATEMENTS: usize = 500;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Spirv,
    Wgsl,
}

impl Language {
    pub fn of(device: &gpu::Device) -> Self {
        if device.backend == gpu::Backend::Vulkan {
            Self::Spirv
        } else {
            Self::Wgsl
        }
    }
}

/// One buffer per memory, with each input's copy at an aligned offset, and one dispatch per input.
pub struct Plan {
    pub job: Job,
    pub buffer_names: Vec<String>,
    /// How many timeouts it may take.
    pub patience: u32,
    inputs: usize,
    /// The size of one input's part of each result buffer.
    result_bytes: Vec<usize>,
}

impl Plan {
    pub fn new(case: &Case, language: Language) -> Self {
        Self::for_inputs(&case.program, &case.inputs, language, None)
    }

    /// `emitted` saves emitting again what an earlier plan for the same program holds.
    pub fn for_inputs(
        program: &Program,
        given: &[Input],
        language: Language,
        emitted: Option<Pipeline>,
    ) -> Self {
        let (unlowered, program) = (program, &*ir::lower::patterns(program));
        let stressed = ir::lower::stress_memory(unlowered, program);
        let tuning = program.stress.unwrap_or_default().words();
        let inputs = given.len();
        let mut plan = Self {
            job: Job::default(),
            buffer_names: Vec::new(),
            patience: patience(unlowered.statements().len()),
            inputs,
            result_bytes: Vec::new(),
        };
        plan.job
            .pipelines
            .push(emitted.unwrap_or_else(|| pipeline(program, language)));
        let blank = Dispatch {
            pipeline: 0,
            bindings: Vec::new(),
            push_constants: Vec::new(),
            workgroups: program.launch.workgroups,
            timed: false,
        };
        let mut dispatches = vec![blank; inputs];
        let mut buffers = vec![0; program.memories.len()];

        for (id, memory) in program.memory_ids().zip(&program.memories) {
            let size = program[program.backing(id)].words() as usize * 4;
            let initial = |input: usize, bytes: &mut [u8]| {
                let given: &[u8] = match stressed == Some(id) {
                    true => bytemuck::cast_slice(&tuning),
                    false => bytemuck::cast_slice(given[input].words(id)),
                };
                let length = given.len().min(size);
                bytes[..length].copy_from_slice(&given[..length]);
            };
            let kind = match memory.space {
                Space::Workgroup => continue,
                Space::Push => {
                    for (input, dispatch) in dispatches.iter_mut().enumerate() {
                        dispatch.push_constants = vec![0; size];
                        initial(input, &mut dispatch.push_constants);
                    }
                    continue;
                }
                Space::Uniform => BindingKind::Uniform,
                _ if memory.by_address => BindingKind::ReadOnlyStorage,
                Space::ReadOnly => BindingKind::ReadOnlyStorage,
                _ => BindingKind::Storage,
            };
            buffers[id.0] = match memory.alias_of {
                Some(backing) => buffers[backing.0],
                None => plan.add_buffer(memory.name(id), size, initial),
            };
            let mut bound = (buffers[id.0], size);
            if memory.by_address {
                let holder = plan.add_buffer(memory.name(id) + "_address", 8, |_, _| {});
                let addresses = (0..inputs).map(|input| {
                    (
                        plan.range((holder, 8), input).offset,
                        plan.range(bound, input),
                    )
                });
                plan.job.buffers[holder].addresses = addresses.collect();
                bound = (holder, 8);
            }
            for (input, dispatch) in dispatches.iter_mut().enumerate() {
                dispatch.bindings.push(Binding {
                    set: 0,
                    binding: id.0 as u32,
                    kind,
                    ranges: vec![plan.range(bound, input)],
                });
            }
        }

        plan.job.commands = vec![Command::Dispatch(dispatches); program.launch.passes as usize];
        plan.result_bytes = program
            .result_memories()
            .map(|id| program[id].words() as usize * 4)
            .collect();
        let gave_up = program
            .memory_ids()
            .filter(|&id| program[id].space == Space::GaveUp);
        for buffer in program
            .result_memories()
            .chain(gave_up)
            .map(|id| buffers[id.0])
        {
            let size = plan.job.buffers[buffer].contents.len() as u64;
            plan.job.commands.push(Command::Read(Range {
                buffer,
                offset: 0,
                size,
            }));
        }
        plan
    }

    /// The bytes from one input's part of a buffer to the next.
    fn stride(&self, size: usize) -> usize {
        if self.inputs == 1 {
            size
        } else {
            size.next_multiple_of(gpu::RANGE_ALIGNMENT as usize)
        }
    }

    fn range(&self, (buffer, size): (usize, usize), input: usize) -> Range {
        Range {
            buffer,
            offset: (input * self.stride(size)) as u64,
            size: size as u64,
        }
    }

    fn add_buffer(
        &mut self,
        name: String,
        size: usize,
        initial: impl Fn(usize, &mut [u8]),
    ) -> usize {
        let mut contents = vec![0; self.stride(size) * self.inputs];
        contents
            .chunks_mut(self.stride(size))
            .enumerate()
            .for_each(|(input, part)| initial(input, part));
        self.job.buffers.push(Buffer {
            contents,
            addresses: Vec::new(),
        });
        self.buffer_names.push(name);
        self.job.buffers.len() - 1
    }

    /// Each input's results, or nothing if a bounded retry ran out.
    pub fn results(&self, output: &Output) -> Option<Vec<Results>> {
        let (results, flags) = output.reads.split_at(self.result_bytes.len());
        let of_input = |input: usize| {
            let parts = results.iter().zip(&self.result_bytes);
            parts
                .map(|(read, &size)| {
                    bytemuck::pod_collect_to_vec(&read[input * self.stride(size)..][..size])
                })
                .collect()
        };
        flags
            .iter()
            .flatten()
            .all(|&byte| byte == 0)
            .then(|| (0..self.inputs).map(of_input).collect())
    }

    /// For a case with one input, what each of the job's reads should give.
    pub fn expected_reads(&self, expected: &Results) -> Vec<Vec<u8>> {
        let reads = self
            .job
            .commands
            .iter()
            .filter(|command| matches!(command, Command::Read(_)))
            .count();
        let mut all: Vec<_> = expected
            .iter()
            .map(|words| bytemuck::cast_slice(words).to_vec())
            .collect();
        all.resize(reads, vec![0; 4]);
        all
    }
}

/// Compile time grows with about the square of the size, and a slow compiler has not hung.
pub(super) fn patience(statements: usize) -> u32 {
    (statements * statements / (ONE_TIMEOUT_STATEMENTS * ONE_TIMEOUT_STATEMENTS)).max(1) as u32
}

pub fn pipeline(program: &Program, language: Language) -> Pipeline {
    let specialised = program
        .constants
        .iter()
        .zip(0..)
        .filter(|(constant, _)| constant.default.is_some());
    let value = |constant: &ir::Constant| match constant.scalar {
        Scalar::I32 => Constant::I32(constant.value as i32),
        _ => Constant::U32(constant.value),
    };
    Pipeline {
        shader: match language {
            Language::Spirv => Shader::Spirv(ir::spirv::emit(program).words),
            Language::Wgsl => Shader::Wgsl(ir::text::wgsl(program)),
        },
        entry_point: "main".into(),
        constants: specialised
            .map(|(constant, id)| (id, value(constant)))
            .collect(),
        subgroup_size: program
            .launch
            .subgroup_size
            .filter(|_| language == Language::Spirv),
        subgroup_flags: Default::default(),
    }
}

/// Each word that differs: its memory, its position, and what was expected and observed.
pub fn differences<'a>(
    candidate: &'a Candidate,
    observed: &'a Results,
) -> impl Iterator<Item = (MemoryId, u32, u32, u32)> + 'a {
    let memories = candidate
        .case
        .program
        .result_memories()
        .zip(&candidate.expected)
        .zip(observed);
    memories.flat_map(|((memory, expected), observed)| {
        let words = expected.iter().zip(observed).zip(0..);
        words
            .filter(|((expected, observed), _)| expected != observed)
            .map(move |((&expected, &observed), word)| (memory, word, expected, observed))
    })
}

/// Whether some invocation's last store, which goes to the first result buffer, never came.
pub fn looks_unfinished(candidate: &Candidate, observed: &Results) -> bool {
    let first = candidate.case.program.result_memories().next();
    differences(candidate, observed)
        .any(|(memory, word, _, observed)| Some(memory) == first && word % 4 == 0 && observed == 0)
}

#[cfg(test)]
mod tests {
    use generator::Settings;

    use super::{Language, Plan};

    #[test]
    fn only_programs_larger_than_any_drawn_size_get_more_time() {
        let patience = |statements, seed| {
            let settings = Settings {
                statements,
                ..Settings::default()
            };
            Plan::new(&generator::generate(&settings, seed), Language::Spirv).patience
        };
        assert!((0..200).all(|seed| patience(None, seed) == 1));
        assert!(patience(Some(3000), 0) >= 20);
    }
}

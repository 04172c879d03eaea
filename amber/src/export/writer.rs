//! Builds the script for a job, command by command.

use super::values::{initializer, numbers, words};
use super::{Encoding, Export, ExportError, Reproducer, refuse};
use crate::disassemble::{disassemble, hex};
use crate::layout::{Number, Numeric, Rules, Scalar, Type};
use crate::plan::Plan;
use crate::script::*;
use crate::{Bundle, compile, features, module};
use std::collections::{BTreeMap, BTreeSet};

const VALUES_PER_EXPECT: usize = 8;
/// `REPEAT` does not nest, so one of two nested loops is written out, up to this many commands.
const MAX_UNROLLED: u64 = 100_000;
/// Positions mean nothing in a script that was not parsed.
const NOWHERE: Position = Position { line: 0, column: 0 };

pub fn write(from: &Reproducer, encoding: Encoding) -> Result<Export, ExportError> {
    let mut writer = Writer::new(from, encoding);
    for (index, buffer) in from.job.buffers.iter().enumerate() {
        let name = from.buffer_names.get(index).map_or("buffer", |name| name);
        writer.buffer(name, initializer(&buffer.contents)?);
    }
    let body = writer.blocks(&from.job.commands)?;
    if writer.expected.next().is_some() {
        return refuse("it has more expected results than reads");
    }
    writer.repeat(body)?;
    // Holds the script to the limits that it will meet when it runs.
    let plan = Plan::new(&writer.script, &BTreeMap::new());
    plan.map_err(|problem| ExportError(problem.message))?;
    Ok(writer.finish())
}

/// A name that no parser takes for a number or a keyword, and that is not `taken`.
fn fresh_name<'a>(wish: &str, taken: impl Iterator<Item = &'a String>) -> String {
    let mut name = wish
        .to_lowercase()
        .replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if !name.starts_with(|c: char| c.is_ascii_alphabetic()) || name == "nan" {
        name.insert_str(0, "buffer_");
    }
    let taken: BTreeSet<_> = taken.collect();
    let mut candidate = name.clone();
    for number in 2.. {
        if !taken.contains(&candidate) {
            break;
        }
        candidate = format!("{name}_{number}");
    }
    candidate
}

fn unroll(blocks: &[Block]) -> Result<Vec<(Position, Command)>, ExportError> {
    if executed(blocks) > MAX_UNROLLED {
        return refuse("its nested repeats are too long to write out");
    }
    let rounds = blocks
        .iter()
        .flat_map(|block| (0..block.count).map(|_| &block.commands));
    Ok(rounds.flatten().cloned().collect())
}

fn executed(blocks: &[Block]) -> u64 {
    blocks
        .iter()
        .map(|block| u64::from(block.count) * block.commands.len() as u64)
        .sum()
}

struct Writer<'a> {
    from: &'a Reproducer,
    encoding: Encoding,
    expected: std::slice::Iter<'a, Vec<u8>>,
    script: Script,
    /// By shader: the job's words, and the words that Amber will make of the script.
    modules: Vec<(&'a [u32], Vec<u32>)>,
    /// By pipeline of the script: a dispatch that uses it.
    dispatches: Vec<&'a gpu::Dispatch>,
    /// Buffers that a round may change.
    written: BTreeSet<usize>,
}

impl<'a> Writer<'a> {
    fn new(from: &'a Reproducer, encoding: Encoding) -> Self {
        let addresses = from.job.buffers.iter().flat_map(|buffer| &buffer.addresses);
        Self {
            from,
            encoding,
            expected: from.expected.iter(),
            script: Script::default(),
            modules: Vec::new(),
            dispatches: Vec::new(),
            written: addresses.map(|(_, target)| target.buffer).collect(),
        }
    }

    fn buffer(&mut self, name: &str, init: Init) -> usize {
        let buffers = &mut self.script.buffers;
        let name = fresh_name(name, buffers.iter().map(|buffer| &buffer.name));
        let (uint32, rules) = (Numeric::scalar(Scalar::U32), Rules::Std430);
        buffers.push(Buffer {
            at: NOWHERE,
            name,
            layout: uint32.layout(rules, None),
            ty: Type::Numeric(uint32),
            rules,
            init,
        });
        buffers.len() - 1
    }

    fn is_whole(&self, range: gpu::Range) -> bool {
        range.offset == 0 && range.size == self.from.job.buffers[range.buffer].contents.len() as u64
    }

    fn shader(&mut self, words: &'a [u32]) -> Result<usize, ExportError> {
        if let Some(index) = self.modules.iter().position(|module| module.0 == words) {
            return Ok(index);
        }
        let target_env = match words.get(1).map(|version| version >> 8) {
            Some(0x100) => TargetEnv::Vulkan10,
            Some(0x101) => TargetEnv::Spv11,
            Some(0x102) => TargetEnv::Spv12,
            Some(0x103) => TargetEnv::Vulkan11,
            Some(0x104) => TargetEnv::Vulkan11Spv14,
            Some(0x105) => TargetEnv::Vulkan12,
            Some(0x106) => TargetEnv::Vulkan13,
            _ => return refuse("a module has no known SPIR-V version"),
        };
        let mut comment = if self.modules.is_empty() {
            self.from.source.trim_end().into()
        } else {
            String::new()
        };
        let (language, text, module) = match (self.encoding, disassemble(words)) {
            (Encoding::Assembly, Some(assembly)) => {
                (Language::Assembly, assembly.text, assembly.assembled)
            }
            (Encoding::Glsl, _) => {
                let text = std::mem::take(&mut comment) + "\n";
                let source = compile::Source {
                    language: Language::Glsl,
                    target_env,
                    code: text.clone().into(),
                };
                let module =
                    compile::compile(&source).map_err(|failure| ExportError(failure.message))?;
                (Language::Glsl, text, module)
            }
            (_, assembly) => {
                comment.extend(
                    assembly
                        .iter()
                        .flat_map(|assembly| ["\n\n", &assembly.text]),
                );
                (Language::Hex, hex(words), words.to_vec())
            }
        };
        let name = fresh_name(
            "shader",
            self.script.shaders.iter().map(|shader| &shader.name),
        );
        let code = Code::Text {
            text,
            first_line: 0,
        };
        self.script.shaders.push(Shader {
            at: NOWHERE,
            comment,
            name,
            language,
            target_env,
            code,
        });
        self.modules.push((words, module));
        Ok(self.modules.len() - 1)
    }

    /// An Amber pipeline holds its bindings, so each distinct set of them needs its own.
    fn pipeline(&mut self, dispatch: &'a gpu::Dispatch) -> Result<usize, ExportError> {
        let key = |of: &'a gpu::Dispatch| (of.pipeline, &of.bindings, &of.push_constants);
        if let Some(index) = self
            .dispatches
            .iter()
            .position(|other| key(other) == key(dispatch))
        {
            return Ok(index);
        }
        let pipeline = &self.from.job.pipelines[dispatch.pipeline];
        let gpu::Shader::Spirv(words) = &pipeline.shader else {
            return refuse("a shader is WGSL, not SPIR-V");
        };
        let entry_point = pipeline.entry_point.clone();
        if entry_point.is_empty()
            || entry_point.contains(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        {
            return refuse(format!("the entry point {entry_point:?} is not one word"));
        }
        let bits = |constant| match constant {
            gpu::Constant::Bool(value) => u32::from(value),
            gpu::Constant::U32(value) => value,
            gpu::Constant::I32(value) => value as u32,
            gpu::Constant::F32(value) => value.to_bits(),
        };
        let push_constants = match &dispatch.push_constants[..] {
            [] => None,
            bytes => Some(self.buffer("push_constants", initializer(bytes)?)),
        };
        let pipeline = Pipeline {
            at: NOWHERE,
            name: fresh_name(
                "pipeline",
                self.script.pipelines.iter().map(|other| &other.name),
            ),
            shader: self.shader(words)?,
            entry_point,
            constants: pipeline
                .constants
                .iter()
                .map(|&(id, value)| (id, bits(value)))
                .collect(),
            optimizations: Vec::new(),
            subgroup: Subgroup {
                size: pipeline.subgroup_size.map(SubgroupSize::Exactly),
                ..Subgroup::default()
            },
            bindings: dispatch
                .bindings
                .iter()
                .map(|binding| self.binding(binding))
                .collect(),
            push_constants,
        };
        self.script.pipelines.push(pipeline);
        self.dispatches.push(dispatch);
        Ok(self.dispatches.len() - 1)
    }

    fn binding(&mut self, binding: &gpu::Binding) -> Binding {
        if binding.kind == gpu::BindingKind::Storage {
            self.written
                .extend(binding.ranges.iter().map(|range| range.buffer));
        }
        let descriptor = match binding.kind {
            gpu::BindingKind::Uniform => Descriptor::Uniform,
            _ => Descriptor::Storage,
        };
        let view = |&range: &gpu::Range| View {
            buffer: range.buffer,
            dynamic_offset: 0,
            offset: range.offset,
            range: (!self.is_whole(range)).then_some(range.size),
        };
        let views = binding.ranges.iter().map(view).collect();
        Binding {
            at: NOWHERE,
            set: binding.set,
            binding: binding.binding,
            descriptor,
            views,
        }
    }

    fn expect(&mut self, range: gpu::Range) -> Result<Vec<Command>, ExportError> {
        let Some(bytes) = self
            .expected
            .next()
            .filter(|bytes| bytes.len() as u64 == range.size)
        else {
            return refuse("a read has no expected result of its size");
        };
        let (buffer, init) = (range.buffer, initializer(bytes)?);
        let long = bytes.len() > 8 * 4 * VALUES_PER_EXPECT;
        if long && self.is_whole(range) && !matches!(init, Init::Data(_)) {
            let other = self.buffer(&format!("{}_expected", self.script.name(buffer)), init);
            let that = Expectation::Buffer {
                other,
                measure: Measure::Equal,
            };
            return Ok(vec![Command::Expect { buffer, that }]);
        }
        let offsets = (range.offset..).step_by(4 * VALUES_PER_EXPECT);
        let row = |(row, offset)| {
            let (tolerances, comparator) = (Vec::new(), Comparator::Eq);
            let that = Expectation::Values {
                offset,
                tolerances,
                comparator,
                values: numbers(row),
            };
            Command::Expect { buffer, that }
        };
        let words = words(bytes)?;
        Ok(words
            .chunks(VALUES_PER_EXPECT)
            .zip(offsets)
            .map(row)
            .collect())
    }

    fn blocks(&mut self, commands: &'a [gpu::Command]) -> Result<Vec<Block>, ExportError> {
        let mut blocks: Vec<Block> = Vec::new();
        for command in commands {
            let lines = match command {
                gpu::Command::Dispatch(dispatches) => {
                    let run = |dispatch: &'a gpu::Dispatch| {
                        let &gpu::Dispatch {
                            workgroups, timed, ..
                        } = dispatch;
                        Ok(Command::Run {
                            pipeline: self.pipeline(dispatch)?,
                            workgroups,
                            timed,
                        })
                    };
                    dispatches.iter().map(run).collect::<Result<_, _>>()?
                }
                &gpu::Command::Copy { from, to } => {
                    if !self.is_whole(from) || !self.is_whole(to) {
                        return refuse("it copies part of a buffer");
                    }
                    self.written.insert(to.buffer);
                    vec![Command::Copy {
                        from: from.buffer,
                        to: to.buffer,
                    }]
                }
                &gpu::Command::Read(range) => self.expect(range)?,
                gpu::Command::Repeat { count, commands } => {
                    let commands = unroll(&self.blocks(commands)?)?;
                    blocks.extend((*count > 0).then_some(Block {
                        count: *count,
                        commands,
                    }));
                    continue;
                }
            };
            let commands = lines.into_iter().map(|line| (NOWHERE, line));
            match blocks.last_mut() {
                Some(last) if last.count == 1 => last.commands.extend(commands),
                _ => blocks.push(Block {
                    count: 1,
                    commands: commands.collect(),
                }),
            }
        }
        Ok(blocks)
    }

    /// Runs `body` as often as asked, and starts each round by putting back what the last one wrote.
    fn repeat(&mut self, mut body: Vec<Block>) -> Result<(), ExportError> {
        let count = self.from.repeat.max(1);
        let mut resets = Vec::new();
        for (to, buffer) in self.from.job.buffers.iter().enumerate() {
            let mut from = to;
            if count > 1 && self.written.contains(&to) {
                let zeros = Init::Fill {
                    count: buffer.contents.len() as u32 / 4,
                    value: Number::Int(0),
                };
                let init = std::mem::replace(&mut self.script.buffers[to].init, zeros);
                from = self.buffer(&format!("{}_initial", self.script.name(to)), init);
                resets.push((NOWHERE, Command::Copy { from, to }));
            }
            for &(
                index,
                gpu::Range {
                    buffer: target,
                    offset,
                    ..
                },
            ) in &buffer.addresses
            {
                self.script.addresses.push(Address {
                    at: NOWHERE,
                    buffer: from,
                    index,
                    target,
                    offset,
                });
            }
        }
        if !resets.is_empty() {
            body.insert(
                0,
                Block {
                    count: 1,
                    commands: resets,
                },
            );
        }
        let written_out: u64 = body
            .iter()
            .map(|block| u64::from(count) * block.commands.len() as u64)
            .sum();
        self.script.blocks = if count == 1 {
            body
        } else if written_out < executed(&body).min(MAX_UNROLLED) {
            (0..count).flat_map(|_| body.iter().cloned()).collect()
        } else {
            vec![Block {
                count,
                commands: unroll(&body)?,
            }]
        };
        Ok(())
    }

    fn finish(self) -> Export {
        let Self {
            from,
            mut script,
            modules,
            ..
        } = self;
        let mut needs: BTreeSet<_> = from.features.iter().cloned().collect();
        needs.extend(modules.iter().flat_map(|words| module::needs(words.0)));
        if script
            .pipelines
            .iter()
            .any(|pipeline| pipeline.subgroup.size.is_some())
        {
            needs.insert("subgroupSizeControl".into());
        }
        let (requirements, upstream_lacks) = features::declare(&needs);
        script.requirements = requirements
            .into_iter()
            .map(|line| (NOWHERE, line))
            .collect();

        let needs_shaderfarm = !script.addresses.is_empty();
        let upstream_flags = match script.shaders.iter().map(|shader| shader.target_env).max() {
            Some(TargetEnv::Vulkan13) => "-d -v 1.3",
            Some(TargetEnv::Vulkan12) => "-d -v 1.2",
            _ => "-d",
        };
        let usage = if needs_shaderfarm {
            "Run with `shaderfarm amber FILE`. Upstream Amber has no BUFFER_ADDRESS, which puts the \
             device address of one buffer into another."
                .into()
        } else if upstream_lacks.is_empty() {
            format!("Run with `amber {upstream_flags} FILE` or `shaderfarm amber FILE`.")
        } else {
            format!(
                "Run with `shaderfarm amber FILE`. Upstream Amber (`amber {upstream_flags} FILE`) cannot \
                 enable {}, so a run there is not valid Vulkan, even where the driver accepts it.",
                upstream_lacks.join(", ")
            )
        };
        script.comments = from.comments.iter().cloned().chain([usage]).collect();

        let modules = script
            .pipelines
            .iter()
            .map(|pipeline| modules[pipeline.shader].1.clone());
        let bundle = Bundle {
            text: script.to_string(),
            modules: Ok(modules.collect()),
            files: BTreeMap::new(),
        };
        Export {
            bundle,
            upstream_lacks,
            needs_shaderfarm,
            upstream_flags,
        }
    }
}

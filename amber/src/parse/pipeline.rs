//! `PIPELINE` and `DERIVE_PIPELINE`.

use super::buffer::value;
use super::{Kind, Parser, Result};
use crate::layout::Scalar;
use crate::script::*;
use crate::{Problem, limits};

const NOT_ATTACHED: usize = usize::MAX;

impl Parser<'_> {
    pub(super) fn pipeline(&mut self, at: Position) -> Result<()> {
        self.refuse("graphics raytracing ray_tracing", "pipeline type ")?;
        self.lexer.require("compute")?;
        let pipeline = Pipeline {
            at,
            name: self.lexer.name("a name for the pipeline")?,
            shader: NOT_ATTACHED,
            entry_point: "main".into(),
            constants: Vec::new(),
            optimizations: Vec::new(),
            subgroup: Subgroup::default(),
            bindings: Vec::new(),
            push_constants: None,
        };
        self.pipeline_body(pipeline)
    }

    pub(super) fn derived_pipeline(&mut self, at: Position) -> Result<()> {
        let name = self.lexer.name("a name for the pipeline")?;
        self.lexer.require("FROM")?;
        let parent = self.reference(Kind::Pipeline)?;
        self.pipeline_body(Pipeline {
            at,
            name,
            ..self.script.pipelines[parent].clone()
        })
    }

    fn pipeline_body(&mut self, mut pipeline: Pipeline) -> Result<()> {
        self.declare(Kind::Pipeline, &pipeline.name, pipeline.at)?;
        self.lexer.end_line()?;
        while self.lexer.in_block("PIPELINE", pipeline.at)? {
            self.refuse(
                "FRAMEBUFFER_SIZE VIEWPORT VERTEX_DATA INDEX_DATA SET COMPILE_OPTIONS POLYGON_MODE \
                 DEPTH STENCIL PATCH_CONTROL_POINTS BLEND SHADER_GROUP SHADER_BINDING_TABLE FLAGS",
                "",
            )?;
            let at = self.lexer.at();
            if self.lexer.eat("ATTACH") {
                self.attach(&mut pipeline)?;
            } else if self.lexer.eat("BIND") {
                self.bind(&mut pipeline, at)?;
            } else if self.lexer.eat("SHADER_OPTIMIZATION") {
                self.optimizations(&mut pipeline, at)?;
            } else if self.lexer.eat("SUBGROUP") {
                self.subgroup(&mut pipeline, at)?;
            } else {
                return self
                    .lexer
                    .expected("ATTACH, BIND, SHADER_OPTIMIZATION, SUBGROUP or END");
            }
            self.lexer.end_line()?;
            limits::DESCRIPTORS.check(pipeline.descriptors() as u64, at)?;
        }
        if pipeline.shader == NOT_ATTACHED {
            return Err(Problem::error(
                pipeline.at,
                "this pipeline has no shader: ATTACH one",
            ));
        }
        self.script.pipelines.push(pipeline);
        Ok(())
    }

    fn attach(&mut self, pipeline: &mut Pipeline) -> Result<()> {
        pipeline.shader = self.reference(Kind::Shader)?;
        if self.lexer.eat("TYPE") {
            self.shader_type()?;
        }
        if self.lexer.eat("ENTRY_POINT") {
            pipeline.entry_point = self.lexer.name("the name of an entry point")?;
        }
        while self.lexer.eat("SPECIALIZE") {
            let id = self.lexer.integer("a constant's ID")?;
            self.lexer.require("AS")?;
            let word_sized = |name| Scalar::named(name).filter(|scalar| scalar.size() == 4);
            let scalar = self.lexer.read("uint32, int32 or float", word_sized)?;
            let bits = scalar.encode(value(&mut self.lexer, scalar)?) as u32;
            pipeline.constants.retain(|constant| constant.0 != id);
            pipeline.constants.push((id, bits));
            limits::CONSTANTS.check(pipeline.constants.len() as u64, self.lexer.at())?;
        }
        Ok(())
    }

    fn attached(&mut self, pipeline: &Pipeline) -> Result<()> {
        let attached = self.find(Kind::Shader, self.lexer.peek()) == Some(pipeline.shader);
        self.lexer.read("the name of the attached shader", |_| {
            attached.then_some(())
        })
    }

    fn optimizations(&mut self, pipeline: &mut Pipeline, at: Position) -> Result<()> {
        self.attached(pipeline)?;
        pipeline.optimizations.clear();
        while self.lexer.in_block("SHADER_OPTIMIZATION", at)? {
            // These go to `spirv-opt`, whose other options read and write files.
            if !matches!(
                self.lexer.peek().as_bytes(),
                b"-O" | b"-Os" | [b'-', b'-', _, ..]
            ) {
                return self
                    .lexer
                    .expected("-O, -Os or a pass such as --eliminate-dead-branches");
            }
            pipeline.optimizations.push(self.lexer.name("a pass")?);
            limits::CONSTANTS.check(pipeline.optimizations.len() as u64, at)?;
        }
        Ok(())
    }

    fn subgroup(&mut self, pipeline: &mut Pipeline, at: Position) -> Result<()> {
        self.attached(pipeline)?;
        let (lexer, subgroup) = (&mut self.lexer, &mut pipeline.subgroup);
        let switch = |word| matches!(word, "on" | "off").then_some(word == "on");
        while lexer.in_block("SUBGROUP", at)? {
            if lexer.eat("FULLY_POPULATED") {
                subgroup.fully_populated = lexer.read("on or off", switch)?;
            } else if lexer.eat("VARYING_SIZE") {
                subgroup.varying_size = lexer.read("on or off", switch)?;
            } else if lexer.eat("REQUIRED_SIZE") {
                let size = |word: &str| match (word, word.parse::<u32>()) {
                    ("MIN", _) => Some(SubgroupSize::Min),
                    ("MAX", _) => Some(SubgroupSize::Max),
                    (_, Ok(size @ ..=128)) if size.is_power_of_two() => {
                        Some(SubgroupSize::Exactly(size))
                    }
                    _ => None,
                };
                subgroup.size = Some(lexer.read("MIN, MAX or a power of two up to 128", size)?);
            } else {
                return lexer.expected("FULLY_POPULATED, VARYING_SIZE, REQUIRED_SIZE or END");
            }
        }
        Ok(())
    }

    fn bind(&mut self, pipeline: &mut Pipeline, at: Position) -> Result<()> {
        self.refuse("SAMPLER SAMPLER_ARRAY ACCELERATION_STRUCTURE", "BIND ")?;
        let array = self.lexer.eat("BUFFER_ARRAY");
        if !array {
            self.lexer.require("BUFFER")?;
        }
        let mut views = Vec::new();
        while views.is_empty() || (array && self.lexer.peek() != "AS") {
            views.push(View {
                buffer: self.reference(Kind::Buffer)?,
                ..View::default()
            });
        }
        self.lexer.require("AS")?;
        self.refuse(
            "color depth_stencil resolve storage_image sampled_image combined_image_sampler \
             uniform_texel_buffer storage_texel_buffer",
            "binding type ",
        )?;
        if !array && self.lexer.eat("push_constant") {
            pipeline.push_constants = Some(views[0].buffer);
            return Ok(());
        }

        let lexer = &mut self.lexer;
        let descriptor: Descriptor = lexer.keyword()?;
        lexer.require("DESCRIPTOR_SET")?;
        let set = lexer.integer::<u8>("a set number below 256")?.into();
        lexer.require("BINDING")?;
        let binding = lexer.integer::<u16>("a binding number below 65536")?.into();
        const EACH: &str = "a number of bytes for each buffer";
        if descriptor.is_dynamic() {
            lexer.require("OFFSET")?;
            for view in &mut views {
                view.dynamic_offset = lexer.integer::<u32>(EACH)?.into();
            }
        }
        if lexer.eat("DESCRIPTOR_OFFSET") {
            for view in &mut views {
                view.offset = lexer.integer::<u32>(EACH)?.into();
            }
        }
        if lexer.eat("DESCRIPTOR_RANGE") {
            for view in &mut views {
                let range = if lexer.eat("-1") {
                    u64::MAX
                } else {
                    lexer.integer(EACH)?
                };
                view.range = (range != u64::MAX).then_some(range);
            }
        }
        pipeline
            .bindings
            .retain(|other| (other.set, other.binding) != (set, binding));
        pipeline.bindings.push(Binding {
            at,
            set,
            binding,
            descriptor,
            views,
        });
        Ok(())
    }
}

//! Text to [`Script`]. Opens no file: a `FILE` stays a path.

mod buffer;
mod command;
mod lexer;
mod pipeline;

use crate::layout::{Layout, Number};
use crate::script::*;
use crate::{Problem, features, limits};
use lexer::{Lexer, Result};
use std::collections::HashMap;

/// Reads text as editors save it: any byte-order mark, any line ends.
pub fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8
        .decode(bytes)
        .0
        .replace("\r\n", "\n")
        .replace('\r', "\n")
}

impl std::str::FromStr for Script {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self> {
        limits::TEXT.check(text.len() as u64, None)?;
        if !text.trim_start().starts_with("#!amber") {
            let at = |line| Position { line, column: 1 };
            let section = |line: &str| line.starts_with('[') && line.trim_end().ends_with(']');
            return Err(
                match (1..).zip(text.lines()).find(|(_, line)| section(line)) {
                    Some((line, _)) => Problem::unsupported(
                        at(line),
                        "this is VkScript; only AmberScript is supported",
                    ),
                    None => {
                        Problem::error(at(1), "an AmberScript file starts with the line #!amber")
                    }
                },
            );
        }
        let mut parser = Parser {
            lexer: Lexer::new(text),
            script: Script::default(),
            names: HashMap::new(),
            virtual_files: Vec::new(),
            inlined: 0,
        };
        while parser.lexer.next_word() {
            parser.statement()?;
        }
        Ok(parser.script)
    }
}

/// The values in a `FILE TEXT`.
pub fn values(text: &str, layout: &Layout) -> Result<Vec<Number>> {
    limits::TEXT.check(text.len() as u64, None)?;
    let (mut lexer, mut values) = (Lexer::new(text), Vec::new());
    while lexer.next_word() && !lexer.eat("END") {
        values.push(buffer::value(&mut lexer, layout.field(values.len()).1)?);
    }
    Ok(values)
}

keywords!(
    /// Each kind of thing has names of its own.
    Kind { Shader = "shader", Buffer = "buffer", Pipeline = "pipeline", Struct = "structure", VirtualFile = "virtual file" }
);

struct Parser<'a> {
    lexer: Lexer<'a>,
    script: Script,
    names: HashMap<Kind, HashMap<String, usize>>,
    virtual_files: Vec<(String, u32)>,
    /// Bytes that shaders have taken from virtual files.
    inlined: u64,
}

fn not_compute<T>(at: Position, what: &str) -> Result<T> {
    Err(Problem::unsupported(
        at,
        format!("{what}: only compute pipelines on buffers are supported"),
    ))
}

impl Parser<'_> {
    /// Gives `name` the next index of its kind.
    fn declare(&mut self, kind: Kind, name: &str, at: Position) -> Result<()> {
        let names = self.names.entry(kind).or_default();
        if names.insert(name.into(), names.len()).is_some() {
            return Err(Problem::error(
                at,
                format!("there is already a {kind} named `{name}`"),
            ));
        }
        limits::DECLARATIONS.check(names.len() as u64, at)
    }

    fn find(&self, kind: Kind, name: &str) -> Option<usize> {
        self.names.get(&kind)?.get(name).copied()
    }

    fn reference(&mut self, kind: Kind) -> Result<usize> {
        let index = self.find(kind, self.lexer.peek());
        self.lexer.maybe(|_| index).map(Ok).unwrap_or_else(|| {
            self.lexer
                .expected(&format!("the name of a {kind} declared above"))
        })
    }

    /// Answers `unsupported` if the next word is one of `words`.
    fn refuse(&self, words: &str, prefix: &str) -> Result<()> {
        let next = self.lexer.peek();
        if words.split(' ').any(|word| word == next) {
            return not_compute(self.lexer.at(), &format!("{prefix}{next}"));
        }
        Ok(())
    }

    fn statement(&mut self) -> Result<()> {
        self.refuse("IMAGE SAMPLER ACCELERATION_STRUCTURE", "")?;
        let at = self.lexer.at();
        let parse: fn(&mut Self, Position) -> Result<()> = match self.lexer.peek() {
            "DEVICE_FEATURE" => |parser, at| {
                let known = |name: &str| features::feature_name(name).map(|_| name.into());
                let name = parser.lexer.read("a feature that Amber knows", known)?;
                parser.require(at, Requirement::Feature(name))
            },
            "DEVICE_PROPERTY" => |parser, at| {
                let known = |name: &str| features::property_name(name).map(|_| name.into());
                let name = parser.lexer.read("a property that Amber knows", known)?;
                parser.require(at, Requirement::Property(name))
            },
            "DEVICE_EXTENSION" => |parser, at| {
                let name = parser.lexer.name("an extension")?;
                parser.require(at, Requirement::DeviceExtension(name))
            },
            "INSTANCE_EXTENSION" => |parser, at| {
                let name = parser.lexer.name("an extension")?;
                parser.require(at, Requirement::InstanceExtension(name))
            },
            "SET" => Self::engine_data,
            "VIRTUAL_FILE" => Self::virtual_file,
            "SHADER" => Self::shader,
            "STRUCT" => Self::structure,
            "BUFFER" => Self::buffer,
            "BUFFER_ADDRESS" => Self::address,
            "PIPELINE" => Self::pipeline,
            "DERIVE_PIPELINE" => Self::derived_pipeline,
            "REPEAT" => Self::repeat,
            _ => return self.single_command(),
        };
        self.lexer.maybe(Some);
        parse(self, at)?;
        self.lexer.end_line()
    }

    fn require(&mut self, at: Position, requirement: Requirement) -> Result<()> {
        self.script.requirements.push((at, requirement));
        Ok(())
    }

    fn engine_data(&mut self, _: Position) -> Result<()> {
        self.lexer.require("ENGINE_DATA")?;
        self.lexer.require("fence_timeout_ms")?;
        self.script.fence_timeout_ms = Some(self.lexer.integer("a number of milliseconds")?);
        Ok(())
    }

    fn path(&mut self) -> Result<String> {
        Ok(self
            .lexer
            .path()?
            .replace('\\', "/")
            .trim_start_matches("./")
            .into())
    }

    fn virtual_file(&mut self, at: Position) -> Result<()> {
        let path = self.path()?;
        self.declare(Kind::VirtualFile, &path, at)?;
        self.virtual_files
            .push(self.lexer.body("VIRTUAL_FILE", at)?);
        Ok(())
    }

    fn shader_type(&mut self) -> Result<()> {
        self.refuse(
            "vertex fragment geometry tessellation_evaluation tessellation_control ray_generation \
             any_hit closest_hit miss intersection callable",
            "shader type ",
        )?;
        if self.lexer.eat("multi") {
            Ok(())
        } else {
            self.lexer.require("compute")
        }
    }

    fn shader(&mut self, at: Position) -> Result<()> {
        self.shader_type()?;
        let name = self.lexer.name("a name for the shader")?;
        self.declare(Kind::Shader, &name, at)?;
        if let language @ ("HLSL" | "OPENCL-C") = self.lexer.peek() {
            let message = format!("{language}: only GLSL and SPIR-V shaders are supported");
            return Err(Problem::unsupported(self.lexer.at(), message));
        }
        let language = self.lexer.keyword()?;
        let mut target_env = TargetEnv::Spv10;
        if self.lexer.eat("TARGET_ENV") {
            let quoted = self
                .lexer
                .maybe(|word| TargetEnv::named(word.trim_matches('"')));
            target_env = quoted.map_or_else(|| self.lexer.keyword(), Ok)?;
        }
        let code = if self.lexer.eat("FILE") {
            Code::File(self.path()?)
        } else if language == Language::Binary {
            return self.lexer.expected("FILE, which SPIRV-BIN needs");
        } else {
            let (text, first_line) = self.shader_text(at)?;
            if text.trim().is_empty() {
                return Err(Problem::error(at, "this shader is empty"));
            }
            Code::Text { text, first_line }
        };
        let comment = String::new();
        self.script.shaders.push(Shader {
            at,
            comment,
            name,
            language,
            target_env,
            code,
        });
        Ok(())
    }

    fn shader_text(&mut self, shader: Position) -> Result<(String, u32)> {
        if !self.lexer.eat("VIRTUAL_FILE") {
            return self.lexer.body("SHADER", shader);
        }
        let (at, path) = (self.lexer.at(), self.path()?);
        let Some(index) = self.find(Kind::VirtualFile, &path) else {
            return Err(Problem::error(
                at,
                format!("no VIRTUAL_FILE above is named `{path}`"),
            ));
        };
        self.inlined += self.virtual_files[index].0.len() as u64;
        limits::TEXT.check(self.inlined, at)?;
        Ok(self.virtual_files[index].clone())
    }
}

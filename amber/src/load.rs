//! Files to [`Bundle`]s: everything that needs the author's disk and compilers.

use crate::compile::{self, Compiled, Failure, Source};
use crate::limits::{self, Limit};
use crate::parse::decode;
use crate::script::{Code, FileKind, Init, Language, Pipeline, Shader};
use crate::{Bundle, Position, Problem, Script};
use rayon::prelude::*;
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

/// The files among `paths`, and every `.amber` file beneath the folders, in a stable order.
pub fn find(paths: &[PathBuf]) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let before = files.len();
        for entry in WalkDir::new(path).sort_by_file_name() {
            let path = entry?.into_path();
            if path
                .extension()
                .is_some_and(|name| name.eq_ignore_ascii_case("amber"))
                && !path.is_dir()
            {
                files.push(path);
            }
        }
        if files.len() == before {
            return Err(io::Error::other(format!(
                "there is no .amber file in {}",
                path.display()
            )));
        }
    }
    Ok(files)
}

/// Reads, checks and compiles scripts, in parallel. The results are in the order of `paths`.
pub fn load(paths: &[PathBuf]) -> Vec<Result<Bundle, Problem>> {
    let drafts: Vec<_> = paths.par_iter().map(|path| Draft::read(path)).collect();
    let sources = drafts
        .iter()
        .flatten()
        .flat_map(|draft| draft.sources.values());
    let compiled = compile::compile_all(sources.collect());
    let modules = |draft: &Result<Draft, _>| {
        draft
            .as_ref()
            .map_or(Ok(Vec::new()), |draft| draft.modules(&compiled))
    };
    let modules: Vec<_> = drafts.par_iter().map(modules).collect();
    let bundle = |(draft, modules): (Result<Draft, _>, _)| {
        draft.map(|Draft { text, files, .. }| Bundle {
            text,
            modules,
            files,
        })
    };
    drafts.into_iter().zip(modules).map(bundle).collect()
}

fn read(path: &Path, limit: &Limit, at: Option<Position>) -> Result<Vec<u8>, Problem> {
    let failed = |error| Problem::error(at, format!("cannot read {}: {error}", path.display()));
    let file = File::open(path).map_err(failed)?;
    limit.check(file.metadata().map_err(failed)?.len(), at)?;
    // A pipe or a device has no length to check beforehand.
    let mut bytes = Vec::new();
    file.take(limit.most + 1)
        .read_to_end(&mut bytes)
        .map_err(failed)?;
    limit.check(bytes.len() as u64, at).map(|()| bytes)
}

/// A script whose files are read and whose shaders are not yet compiled.
struct Draft {
    text: String,
    files: BTreeMap<String, Vec<u8>>,
    shaders: Vec<Shader>,
    pipelines: Vec<Pipeline>,
    /// By index, the shaders that some pipeline uses.
    sources: HashMap<usize, Source>,
}

impl Draft {
    fn read(path: &Path) -> Result<Self, Problem> {
        let text = decode(&read(path, &limits::TEXT, None)?);
        let Script {
            shaders,
            pipelines,
            buffers,
            ..
        } = text.parse()?;
        let mut total = 0;
        let mut beside = |file: &str, limit, at| {
            let bytes = read(&path.parent().unwrap_or(path).join(file), limit, Some(at))?;
            total += bytes.len() as u64;
            limits::MEMORY.check(total, at).map(|()| bytes)
        };

        let mut files = BTreeMap::new();
        for buffer in buffers {
            if let Init::File { kind, path } = buffer.init {
                let limit = if kind == FileKind::Text {
                    &limits::TEXT
                } else {
                    &limits::MEMORY
                };
                let bytes = beside(&path, limit, buffer.at)?;
                files.insert(path, bytes);
            }
        }
        let mut sources = HashMap::new();
        for (
            index,
            &Shader {
                at,
                language,
                target_env,
                ref code,
                ..
            },
        ) in shaders.iter().enumerate()
        {
            let code = match code {
                Code::Text { text, .. } => text.clone().into_bytes(),
                Code::File(file) if language == Language::Binary => {
                    beside(file, &limits::TEXT, at)?
                }
                Code::File(file) => decode(&beside(file, &limits::TEXT, at)?).into_bytes(),
            };
            if pipelines.iter().any(|pipeline| pipeline.shader == index) {
                sources.insert(
                    index,
                    Source {
                        language,
                        target_env,
                        code,
                    },
                );
            }
        }
        Ok(Self {
            text,
            files,
            shaders,
            pipelines,
            sources,
        })
    }

    fn modules(&self, compiled: &HashMap<&Source, Compiled>) -> Result<Vec<Vec<u32>>, Problem> {
        let module = |pipeline: &Pipeline| {
            let shader = &self.shaders[pipeline.shader];
            let module = compiled[&self.sources[&pipeline.shader]].as_ref();
            let module = module.map_err(|failure| in_shader(shader, failure))?;
            if pipeline.optimizations.is_empty() {
                return Ok(module.clone());
            }
            compile::optimize(module, shader.target_env, &pipeline.optimizations).map_err(
                |failure| {
                    Problem::error(
                        pipeline.at,
                        format!("SHADER_OPTIMIZATION: {}", failure.message),
                    )
                },
            )
        };
        self.pipelines.iter().map(module).collect()
    }
}

fn in_shader(shader: &Shader, Failure { at, message, .. }: &Failure) -> Problem {
    let (at, place) = match (&shader.code, *at) {
        (Code::Text { first_line, .. }, Some((line, column))) => (
            Position {
                line: line.saturating_add(first_line - 1),
                column,
            },
            String::new(),
        ),
        (Code::File(file), Some((line, column))) => {
            (shader.at, format!("{file}:{line}:{column}: "))
        }
        (_, None) => (shader.at, String::new()),
    };
    Problem::error(at, format!("shader {}: {place}{message}", shader.name))
}

//! Turns a job and its right results into a script that checks itself.

mod values;
mod writer;

use crate::{Bundle, Report};
use std::time::Duration;

/// A job with one right result, and what a reader needs to know about it.
#[derive(Clone, Debug, Default)]
pub struct Reproducer {
    /// Paragraphs for the top of the script. Any text stays a comment.
    pub comments: Vec<String>,
    /// GLSL or WGSL, shown in comments above the first shader.
    pub source: String,
    /// Its shaders are SPIR-V, it copies whole buffers, and all sizes are multiples of four.
    pub job: gpu::Job,
    /// By buffer. Names are made valid and distinct, and missing ones are made up.
    pub buffer_names: Vec<String>,
    /// One per [`gpu::Command::Read`] as written, however often it runs.
    pub expected: Vec<Vec<u8>>,
    /// As devices name them. Those that show in the modules need not be listed.
    pub features: Vec<String>,
    /// How often the job runs, each time from the buffers' first contents.
    pub repeat: u32,
}

/// How a script holds its modules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Encoding {
    /// `SPIRV-ASM`: the same instructions, but Amber numbers the IDs anew.
    #[default]
    Assembly,
    /// `SPIRV-HEX`, with the assembly in comments: the same words, for a bug that depends on IDs.
    Hex,
    /// `GLSL`: the source, in place of the job's one module. Needs `glslc`.
    Glsl,
}

#[derive(Clone, Debug)]
pub struct Export {
    /// The script's text, with the very modules that Amber makes of it. Runs with no outside program.
    pub bundle: Bundle,
    /// Features that the script needs and upstream Amber does not enable.
    pub upstream_lacks: Vec<String>,
    /// The script uses `BUFFER_ADDRESS`, which upstream Amber cannot parse.
    pub needs_shaderfarm: bool,
    /// The options that upstream Amber needs: `-d`, and `-v` for newer SPIR-V.
    pub upstream_flags: &'static str,
}

impl Export {
    pub fn text(&self) -> &str {
        &self.bundle.text
    }

    /// Runs the script as a user would get it, on a worker that is already there.
    pub fn run(&self, worker: &mut gpu::Worker, timeout: Duration) -> Report {
        let device = worker.device().clone();
        self.bundle.run(&device, timeout, |_| worker)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("AmberScript cannot express this job: {0}")]
pub struct ExportError(String);

fn refuse<T>(why: impl Into<String>) -> Result<T, ExportError> {
    Err(ExportError(why.into()))
}

impl Reproducer {
    pub fn export(&self, encoding: Encoding) -> Result<Export, ExportError> {
        writer::write(self, encoding)
    }
}

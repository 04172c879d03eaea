//! What a device is asked to do, and what comes back.

use serde::{Deserialize, Serialize};

/// Buffer ranges start on a multiple of this, the largest alignment a device may ask for.
pub const RANGE_ALIGNMENT: u64 = 256;

/// Pipelines, buffers and the commands that use them. Jobs share no state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub pipelines: Vec<Pipeline>,
    pub buffers: Vec<Buffer>,
    pub commands: Vec<Command>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Shader {
    Spirv(#[serde(with = "crate::packed::words")] Vec<u32>),
    Wgsl(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pipeline {
    pub shader: Shader,
    pub entry_point: String,
    /// Specialisation constants, or WGSL overrides, by ID.
    pub constants: Vec<(u32, Constant)>,
    pub subgroup_size: Option<u32>,
    pub subgroup_flags: SubgroupFlags,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SubgroupFlags {
    /// Every subgroup starts with all its invocations active.
    pub full: bool,
    /// The device may choose any of its sizes. A required size overrides this.
    pub varying: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Constant {
    Bool(bool),
    U32(u32),
    I32(i32),
    F32(f32),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Buffer {
    /// Serialised without the tail that repeats one word, so a large filled buffer travels free.
    #[serde(with = "crate::packed::contents")]
    pub contents: Vec<u8>,
    /// At each byte offset, the device address of a range is written over the contents.
    pub addresses: Vec<(u64, Range)>,
}

impl From<Vec<u8>> for Buffer {
    fn from(contents: Vec<u8>) -> Self {
        Self {
            contents,
            addresses: Vec::new(),
        }
    }
}

/// Bytes of one of the job's buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Range {
    pub buffer: usize,
    pub offset: u64,
    pub size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum BindingKind {
    Storage,
    ReadOnlyStorage,
    Uniform,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    pub set: u32,
    pub binding: u32,
    pub kind: BindingKind,
    /// More than one range makes an array of descriptors.
    pub ranges: Vec<Range>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dispatch {
    pub pipeline: usize,
    pub bindings: Vec<Binding>,
    pub push_constants: Vec<u8>,
    pub workgroups: [u32; 3],
    pub timed: bool,
}

/// Each command sees all that the commands before it wrote.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Command {
    /// Dispatches that share no written memory, so that they may overlap.
    Dispatch(Vec<Dispatch>),
    Copy {
        from: Range,
        to: Range,
    },
    /// Adds the range's bytes to [`Output::reads`].
    Read(Range),
    Repeat {
        count: u32,
        commands: Vec<Command>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Output {
    /// One entry per executed [`Command::Read`], in order.
    #[serde(with = "crate::packed::reads")]
    pub reads: Vec<Vec<u8>>,
    /// Device time of each executed timed dispatch, in order.
    pub nanoseconds: Vec<f64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Outcome {
    Done(Output),
    /// The compiler refused a shader, with its message.
    Rejected(String),
    /// The device lacks something that the job needs.
    Unsupported(String),
    /// The process died or panicked, with its last words.
    Crash(String),
    DeviceLost(String),
    Hang(String),
}

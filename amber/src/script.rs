//! A script as data. Its parts refer to each other by index.

use crate::layout::{Layout, Number, Rules, Struct, Type};
use serde::{Deserialize, Serialize};

/// A compute AmberScript. It comes from the parser or from a reproducer, and displays as text.
#[derive(Clone, Debug, Default)]
pub struct Script {
    /// Paragraphs at the top. The parser keeps none.
    pub(crate) comments: Vec<String>,
    pub(crate) requirements: Vec<(Position, Requirement)>,
    pub(crate) fence_timeout_ms: Option<u32>,
    pub(crate) structs: Vec<Struct>,
    pub(crate) shaders: Vec<Shader>,
    pub(crate) buffers: Vec<Buffer>,
    pub(crate) addresses: Vec<Address>,
    pub(crate) pipelines: Vec<Pipeline>,
    pub(crate) blocks: Vec<Block>,
}

/// A place in a script. Lines and columns start at 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

/// Something the device must have, in Amber's spelling.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Requirement {
    Feature(String),
    Property(String),
    DeviceExtension(String),
    InstanceExtension(String),
}

/// Declares an enum whose variants each stand for one word of the language.
macro_rules! keywords {
    ($(#[$meta:meta])* $name:ident { $($variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum $name { $($variant),+ }

        impl $crate::script::Keyword for $name {
            const ALL: &[(&str, Self)] = &[$(($word, Self::$variant)),+];
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str(match self { $(Self::$variant => $word),+ })
            }
        }
    };
}
pub(crate) use keywords;

pub trait Keyword: Copy + 'static {
    const ALL: &[(&str, Self)];

    fn named(word: &str) -> Option<Self> {
        Self::ALL.iter().find(|row| row.0 == word).map(|row| row.1)
    }
}

keywords!(Language { Glsl = "GLSL", Assembly = "SPIRV-ASM", Hex = "SPIRV-HEX", Binary = "SPIRV-BIN" });

keywords!(TargetEnv {
    Spv10 = "spv1.0", Spv11 = "spv1.1", Spv12 = "spv1.2", Spv13 = "spv1.3",
    Spv14 = "spv1.4", Spv15 = "spv1.5", Spv16 = "spv1.6",
    Vulkan10 = "vulkan1.0", Vulkan11 = "vulkan1.1", Vulkan11Spv14 = "vulkan1.1spv1.4",
    Vulkan12 = "vulkan1.2", Vulkan13 = "vulkan1.3", Vulkan14 = "vulkan1.4",
});

#[derive(Clone, Debug)]
pub struct Shader {
    pub at: Position,
    /// Lines shown above the shader. The parser keeps none.
    pub comment: String,
    pub name: String,
    pub language: Language,
    pub target_env: TargetEnv,
    pub code: Code,
}

#[derive(Clone, Debug)]
pub enum Code {
    Text { text: String, first_line: u32 },
    File(String),
}

#[derive(Clone, Debug)]
pub struct Buffer {
    pub at: Position,
    pub name: String,
    pub ty: Type,
    pub rules: Rules,
    /// Where the values of one element lie; follows from `ty` and `rules`.
    pub layout: Layout,
    pub init: Init,
}

keywords!(FileKind { Text = "TEXT", Binary = "BINARY" });

#[derive(Clone, Debug)]
pub enum Init {
    Data(Vec<Number>),
    Fill {
        count: u32,
        value: Number,
    },
    Series {
        count: u32,
        from: Number,
        step: Number,
    },
    /// The file's length decides the size, as in upstream Amber.
    File {
        kind: FileKind,
        path: String,
    },
}

/// Our one extension to the language: `buffer` starts with the device address of `target` in it.
#[derive(Clone, Debug)]
pub struct Address {
    pub at: Position,
    pub buffer: usize,
    pub index: u64,
    pub target: usize,
    pub offset: u64,
}

#[derive(Clone, Debug)]
pub struct Pipeline {
    pub at: Position,
    pub name: String,
    pub shader: usize,
    pub entry_point: String,
    /// Specialisation constants by ID, as bits.
    pub constants: Vec<(u32, u32)>,
    pub optimizations: Vec<String>,
    pub subgroup: Subgroup,
    pub bindings: Vec<Binding>,
    pub push_constants: Option<usize>,
}

impl Pipeline {
    pub fn descriptors(&self) -> usize {
        self.bindings
            .iter()
            .map(|binding| binding.views.len())
            .sum()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Subgroup {
    pub fully_populated: bool,
    pub varying_size: bool,
    pub size: Option<SubgroupSize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SubgroupSize {
    Exactly(u32),
    Min,
    Max,
}

keywords!(Descriptor {
    Storage = "storage", Uniform = "uniform",
    StorageDynamic = "storage_dynamic", UniformDynamic = "uniform_dynamic",
});

impl Descriptor {
    pub fn is_dynamic(self) -> bool {
        matches!(self, Self::StorageDynamic | Self::UniformDynamic)
    }

    pub fn is_storage(self) -> bool {
        matches!(self, Self::Storage | Self::StorageDynamic)
    }
}

#[derive(Clone, Debug)]
pub struct Binding {
    pub at: Position,
    pub set: u32,
    pub binding: u32,
    pub descriptor: Descriptor,
    pub views: Vec<View>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct View {
    pub buffer: usize,
    pub dynamic_offset: u64,
    pub offset: u64,
    /// `None` reaches to the end of the buffer.
    pub range: Option<u64>,
}

/// Commands that run `count` times: a `REPEAT`, or a stretch of commands outside one.
#[derive(Clone, Debug)]
pub struct Block {
    pub count: u32,
    pub commands: Vec<(Position, Command)>,
}

#[derive(Clone, Debug)]
pub enum Command {
    Run {
        pipeline: usize,
        workgroups: [u32; 3],
        timed: bool,
    },
    Copy {
        from: usize,
        to: usize,
    },
    Expect {
        buffer: usize,
        that: Expectation,
    },
}

keywords!(Comparator { Eq = "EQ", Ne = "NE", Lt = "LT", Le = "LE", Gt = "GT", Ge = "GE" });

#[derive(Clone, Debug)]
pub enum Expectation {
    Values {
        offset: u64,
        tolerances: Vec<Tolerance>,
        comparator: Comparator,
        values: Vec<Number>,
    },
    Buffer {
        other: usize,
        measure: Measure,
    },
}

/// How two buffers are compared.
#[derive(Clone, Copy, Debug)]
pub enum Measure {
    Equal,
    RootMeanSquare(f64),
    Histogram(f64),
}

#[derive(Clone, Copy, Debug)]
pub enum Tolerance {
    Absolute(f64),
    Percent(f64),
}

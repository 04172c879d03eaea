//! What one script may ask for. `docs/amber.md` states the same figures.

use crate::{Position, Problem};

pub struct Limit {
    pub most: u64,
    unit: &'static str,
}

pub const TEXT: Limit = Limit {
    most: 32 << 20,
    unit: "bytes of text in one file",
};
pub const MEMORY: Limit = Limit {
    most: 1 << 30,
    unit: "bytes of buffers",
};
pub const COMPARED: Limit = Limit {
    most: 1 << 30,
    unit: "bytes for EXPECT to read, over all repeats",
};
pub const COMMANDS: Limit = Limit {
    most: 1_000_000,
    unit: "RUN and COPY commands, over all repeats",
};
pub const REPEAT: Limit = Limit {
    most: 1_000_000,
    unit: "repeats",
};
pub const DECLARATIONS: Limit = Limit {
    most: 4096,
    unit: "declarations of one kind",
};
pub const FIELDS: Limit = Limit {
    most: 1024,
    unit: "values in one STRUCT",
};
pub const DESCRIPTORS: Limit = Limit {
    most: 1024,
    unit: "descriptors in one pipeline",
};
pub const CONSTANTS: Limit = Limit {
    most: 256,
    unit: "constants or passes in one pipeline",
};
pub const BOUND: Limit = Limit {
    most: 1 << 22,
    unit: "descriptors and push-constant bytes over all RUN lines",
};

impl Limit {
    pub fn check(&self, asked: u64, at: impl Into<Option<Position>>) -> Result<(), Problem> {
        let Self { most, unit } = self;
        if asked > *most {
            return Err(Problem::error(
                at,
                format!("{asked} {unit}: the limit is {most}"),
            ));
        }
        Ok(())
    }
}

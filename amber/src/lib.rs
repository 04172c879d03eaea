//! Compute AmberScript: write it, read it, run it.
#![allow(dead_code)]

mod bundle;
mod disassemble;
mod export;
mod features;
mod layout;
mod print;
mod report;
mod script;

pub use bundle::Bundle;
pub use export::{Encoding, Export, ExportError, Reproducer};
pub use report::{Problem, Report, Timing, Verdict};
pub use script::{Position, Script};

//! Compute AmberScript: write it, read it, run it.
//!
//! - [`Reproducer::export`] writes a job as a script that checks itself.
//! - [`load`] turns files into [`Bundle`]s. Only this step reads files or starts compilers.
//! - [`Runner`] and [`run_all`] run bundles and give a [`Report`] for each.

mod bundle;
mod check;
mod compile;
mod contents;
mod disassemble;
mod export;
mod features;
mod layout;
mod limits;
mod load;
mod module;
mod parse;
mod plan;
mod print;
mod report;
mod runner;
mod script;

pub use bundle::Bundle;
pub use export::{Encoding, Export, ExportError, Reproducer};
pub use load::{find, load};
pub use report::{Problem, Report, Timing, Verdict};
pub use runner::{Runner, run_all};
pub use script::{Position, Script};

//! A failing case and a judge → a smaller case that still fails. Knows no device.
//!
//! An edit need not keep the program's meaning: the interpreter works out what each candidate should
//! give, and drops those that are no longer well defined.

mod amplify;
mod cost;
mod edit;
mod essence;
mod passes;
mod search;
mod trace;
mod traits;
mod without;
mod zeros;

pub use amplify::amplified;
pub use essence::Essence;
pub use search::{Candidate, Failure, Judge, Limits, Reducer, Twin};
pub use traits::{title, traits};
pub use without::without;
pub use zeros::has_folded_zero;

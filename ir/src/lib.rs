//! The program: its types, validator, reference interpreter and emitters. No I/O.

mod case;
pub mod cause;
mod declarations;
mod expr;
pub mod interpret;
pub mod lower;
mod needs;
pub mod ops;
mod pattern;
mod program;
mod prune;
pub mod spirv;
mod sync;
pub mod text;
mod types;
mod validate;
pub mod visit;
mod webgpu;

pub use case::{Case, DecodeError, Input};
pub use expr::{Builtin, Expr, ExprKind, Place, Root};
pub use needs::{Abilities, Feature, Needs};
pub use ops::Op;
pub use pattern::{Packing, Pattern, Scan, StressKind, StressTuning, SubgroupOp, Update};
pub use program::*;
pub use sync::{Atomic, AtomicOp, Barrier, Classes, Order, Scope, Semantics};
pub use types::{Scalar, Shape, Type};
pub use validate::Invalid;

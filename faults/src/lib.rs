//! Compiler bugs to plant on purpose, so that the farm's sensitivity can be measured and its whole path tested.
//!
//! A [`Fault`] is a rewrite of SPIR-V, named `OPERATION-REWRITE[.VARIANT][@CONTEXT]`: `iadd-to-isub`,
//! `atomic-exchange-split.workgroup`, `barrier-dropped@loop+call`. [`plant`] applies it to a module. The crate is also
//! a Vulkan layer that does so beneath any program: see [`layer_environment`].
//!
//! The catalogue derives from the SPIR-V instruction set, and knows nothing of the generator that it measures.

mod context;
mod device;
mod editor;
mod fault;
mod layer;
mod module;
mod operation;
mod plant;
mod rewrite;
mod semantics;
mod spared;
mod synchronisation;
mod table;

pub use context::Context;
pub use device::{DeviceTraits, Processor};
pub use fault::{Fault, NameError, catalogue, full_catalogue};
pub use layer::{DEVICE_VARIABLE, FAULTS_VARIABLE, layer_environment};
pub use plant::plant;

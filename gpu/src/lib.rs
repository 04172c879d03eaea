//! Runs [`Job`]s on Vulkan, wgpu and browser devices, each behind a [`Worker`] that survives the
//! driver's crashes and hangs.

mod browser;
mod check;
mod device;
mod discover;
mod engine;
mod error;
mod icd;
mod job;
mod launcher;
mod packed;
mod process;
mod protocol;
mod serve;
mod unix;
mod vulkan;
mod webgpu;
mod worker;

pub use browser::{Chromium, Link, Session, Tab, repro_page};
pub use check::{MAX_BYTES, MAX_STEPS, MAX_TIMED};
pub use device::{Address, Backend, Device};
pub use discover::{Discovery, discover};
pub use error::Error;
pub use job::*;
pub use launcher::Launcher;
pub use serve::serve_worker;
pub use unix::share_heaps;
pub use worker::{Options, WHILE_RUNNING, Worker};

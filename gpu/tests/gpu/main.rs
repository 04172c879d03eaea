//! Runs against the drivers that are installed, and Chromium.

mod browser;
mod discovery;
mod isolation;
mod jobs;
mod properties;
mod support;
mod webgpu;

shaderfarm_gpu::test_launcher!();

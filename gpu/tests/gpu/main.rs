//! Runs against the drivers that are installed.

mod jobs;
mod support;

shaderfarm_gpu::test_launcher!();

//! Scripts on real drivers, through the real compilers. One module per topic.

mod buffers;
mod errors;
mod export;
mod pipelines;
mod properties;
mod support;

gpu::test_launcher!();

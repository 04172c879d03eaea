//! The coordinator over real gRPC, with scripted agents.

mod findings;
mod life_cycle;
mod seeds;
mod store;
mod support;

//! The coordinator over real gRPC, with scripted agents.

mod access;
mod calibrations;
mod export;
mod findings;
mod fleet;
mod life_cycle;
mod pages;
mod regressions;
mod seeds;
mod sign_in;
mod store;
mod support;
mod web;
mod webhook;

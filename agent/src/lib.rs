//! Lends devices to a coordinator. [`Agent`] leases and reports; [`lab`] does the work on one device.

pub mod lab;
mod service;

pub use service::{Agent, Config, Error, Event, describe, wire_backend, wire_histogram, wire_hit};

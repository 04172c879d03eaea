//! The program as users run it, on real drivers. One module per topic.

mod devices;
mod support;

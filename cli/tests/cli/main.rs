//! The program as users run it, on real drivers. One module per topic.

mod amber;
mod crashes;
mod devices;
mod farm;
mod fleet;
mod run;
mod support;

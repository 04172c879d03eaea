//! The program as users run it, on real drivers. One module per topic.

mod amber;
mod benchmark;
#[cfg(unix)]
mod chaos;
mod crashes;
mod dashboard;
mod devices;
mod farm;
mod fleet;
mod litmus;
mod manual;
mod monitoring;
mod outages;
mod run;
mod store;
mod support;
mod tab;
mod triage;

//! The messages and services of the farm. The store holds the same messages.

mod client;
mod names;
mod trust;

pub use client::{
    Access, ControlClient, InvalidAccess, WorkClient, is_transient, is_untrusted, refusal,
};
pub use generated::*;
pub use names::{Named, fold};
pub use trust::{RENEWABLE, crypto, fingerprint, secret};

#[allow(clippy::large_enum_variant)]
mod generated {
    tonic::include_proto!("shaderfarm");
}

/// Changes when an older agent or coordinator would misread the newer one.
pub const PROTOCOL_VERSION: u32 = 1;

/// The largest message that either side takes.
pub const MAX_MESSAGE_BYTES: usize = 32 << 20;

impl File {
    /// Whether the name is safe to create in a folder, on any system.
    pub fn has_plain_name(&self) -> bool {
        let plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        // Windows takes these for devices, whatever follows the dot.
        let stem = self
            .name
            .split('.')
            .next()
            .unwrap_or_default()
            .to_ascii_lowercase();
        let stem = stem.trim_end_matches(|c: char| c.is_ascii_digit());
        self.name.len() <= 100
            && !["aux", "com", "con", "lpt", "nul", "prn"].contains(&stem)
            && self.name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && self.name.chars().all(plain)
    }
}

impl Role {
    pub fn allows(self, needed: Role) -> bool {
        self == needed || self == Role::Operator
    }
}

impl ReportRequest {
    /// Whether it holds a case that may never be found again.
    pub fn is_precious(&self) -> bool {
        use {reduce_report::Result as Outcome, report_request::News, trial::Found};
        match &self.news {
            Some(News::Search(report)) => report
                .trials
                .iter()
                .any(|trial| matches!(trial.found, Some(Found::Hit(_) | Found::Fatal(_)))),
            Some(News::Reduce(report)) => {
                matches!(report.result, Some(Outcome::Reduced(_) | Outcome::Fatal(_)))
            }
            Some(News::Check(report)) => report.fatal,
            _ => false,
        }
    }
}

impl CampaignState {
    pub fn is_over(self) -> bool {
        matches!(self, Self::Stopped | Self::Finished)
    }
}

//! The messages and services of the farm. The store holds the same messages.

mod client;
mod names;
mod text;
mod trust;

pub use client::{
    Access, ControlClient, InvalidAccess, WorkClient, is_transient, is_untrusted, refusal,
};
pub use generated::*;
pub use names::{Named, fold};
pub use text::{plain, steers};
pub use trust::{RENEWABLE, crypto, fingerprint, secret};

#[allow(clippy::large_enum_variant)]
mod generated {
    tonic::include_proto!("shaderfarm");
}

/// Changes when an older agent or coordinator would misread the newer one.
pub const PROTOCOL_VERSION: u32 = 1;

/// The largest message that either side takes.
pub const MAX_MESSAGE_BYTES: usize = 32 << 20;

/// Whether the name is safe to create in a folder, on any system.
pub fn is_plain_name(name: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    // Windows takes these for devices, whatever follows the dot.
    let stem = name
        .split('.')
        .next()
        .unwrap_or_default()
        .to_ascii_lowercase();
    let stem = stem.trim_end_matches(|c: char| c.is_ascii_digit());
    name.len() <= 100
        && !["aux", "com", "con", "lpt", "nul", "prn"].contains(&stem)
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(plain)
}

/// Whether `shaderfarm amber` would run a file of that name.
pub fn is_script(name: &str) -> bool {
    name.to_ascii_lowercase().ends_with(".amber")
}

impl Bundle {
    /// Each file's contents, after its path with `/` between the parts.
    pub fn entries(&self) -> impl Iterator<Item = (String, &[u8])> {
        let top = self
            .files
            .iter()
            .map(|file| (file.name.clone(), &*file.contents));
        top.chain(self.folders.iter().flat_map(|folder| {
            let files = folder.files.iter();
            files.map(|file| (format!("{}/{}", folder.name, file.name), &*file.contents))
        }))
    }
}

impl Summary {
    /// Where it came back, or else where it was found.
    pub fn seen_on(&self) -> &str {
        match self.regressed_on.as_str() {
            "" => &self.found_on,
            device => device,
        }
    }
}

impl Standing {
    /// The index of the variant that it is known to fail.
    pub fn failing_variant(&self) -> Option<usize> {
        let check = self.check.filter(|_| self.opinion() == Opinion::Fails)?;
        Some(check.variant as usize)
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

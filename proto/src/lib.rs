//! The messages and services of the farm. The store holds the same messages.

mod client;
mod names;
mod trust;

pub use client::{
    Access, ControlClient, InvalidAccess, WorkClient, is_transient, is_untrusted, refusal,
};
pub use generated::*;
pub use names::Named;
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
        self.name.len() <= 100
            && self.name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && self.name.chars().all(plain)
    }
}

impl Role {
    pub fn allows(self, needed: Role) -> bool {
        self == needed || self == Role::Operator
    }
}

impl CampaignState {
    pub fn is_over(self) -> bool {
        matches!(self, Self::Stopped | Self::Finished)
    }
}

//! The words that users read and type.

use std::fmt;

use crate::{
    Backend, Blame, CampaignState, Device, Due, Duty, FailureKind, History, Opinion, Order,
    OutcomeClass, Role, Standing, State,
};

/// An enum whose values have fixed names on the command line and in JSON.
pub trait Named: Copy + 'static {
    const ALL: &[Self];
    fn name(self) -> &'static str;
}

macro_rules! named {
    ($type:ident: $($value:ident $name:literal),+) => {
        impl Named for $type {
            const ALL: &[Self] = &[$(Self::$value),+];
            fn name(self) -> &'static str {
                match self {
                    $(Self::$value => $name),+
                }
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.pad(self.name())
            }
        }
    };
}

named!(Backend: Vulkan "vulkan", Wgpu "wgpu", Browser "browser");
named!(Blame: Driver "driver", Naga "naga", Browser "browser", Hardware "hardware",
    Reference "reference", Unknown "unknown");
named!(CampaignState: Running "running", Paused "paused", Stopped "stopped", Finished "finished");
named!(Duty: Search "fuzzing", Opinion "second opinions", Resting "resting");
named!(FailureKind: WrongResult "wrong-result", Crash "crash", Hang "hang", Rejected "rejected",
    ForbiddenOutcome "forbidden-outcome");
named!(Opinion: Fails "fails", Passes "passes", CannotRun "cannot run",
    Inconclusive "inconclusive", Unchecked "not checked");
named!(Order: Attention "attention", Hits "hits", Newest "newest", LastSeen "last-seen",
    Size "size");
named!(OutcomeClass: Sequential "sequential", Interleaved "interleaved", Weak "weak",
    Forbidden "forbidden");
named!(Role: Agent "agent", Viewer "viewer", Operator "operator");
named!(State: Open "open", Reducing "reducing", Reported "reported", Ignored "ignored",
    Fixed "fixed", Regressed "regressed");

/// Lower case, with Mesa's two names for its software driver made one.
pub fn fold(name: &str) -> String {
    name.trim().to_lowercase().replace("lavapipe", "llvmpipe")
}

impl Device {
    /// Whether the selector is part of its vendor, name, driver or version.
    pub fn matches(&self, selector: &str) -> bool {
        let Self {
            vendor,
            name,
            driver,
            driver_version,
            ..
        } = self;
        fold(&format!("{vendor} {name} {driver} {driver_version}")).contains(&fold(selector))
    }

    pub fn is_kind_of(&self, other: &Self) -> bool {
        let identity = |device: &Self| Self {
            abilities: None,
            ..device.clone()
        };
        identity(self) == identity(other)
    }

    /// The back end, with its version where it has one.
    pub fn via(&self) -> String {
        format!("{} {}", self.backend(), self.backend_version)
            .trim_end()
            .into()
    }

    /// The driver's version, with the build where there is one.
    pub fn release(&self) -> String {
        match self.driver_build.as_str() {
            "" => self.driver_version.clone(),
            build => format!("{} build {build}", self.driver_version),
        }
    }
}

/// The driver, its version, its settings and the back end.
impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if !self.software {
            write!(f, "{}, ", self.name)?;
        }
        write!(f, "{} {}", self.driver, self.driver_version)?;
        if !self.settings.is_empty() {
            write!(f, " with {}", self.settings)?;
        }
        write!(f, " via {}", self.via())
    }
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.opinion())?;
        match (self.opinion(), self.check) {
            (Opinion::Fails | Opinion::Inconclusive, Some(check)) => {
                write!(
                    f,
                    ": {} in {} of {} runs",
                    check.failure(),
                    check.failures,
                    check.runs
                )?;
                if check.variant > 0 {
                    write!(f, " of variant {}", check.variant + 1)?;
                }
            }
            (Opinion::Passes, Some(check)) => write!(f, ": {} runs", check.runs)?,
            _ => {}
        }
        if self.partial {
            write!(f, ", of the variants that it can run")?;
        }
        if self.due() == Due::Recheck {
            write!(f, " (recheck waiting)")?;
        }
        Ok(())
    }
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(device) = &self.first_bad {
            write!(f, "{} via {}", device.driver, device.backend())?;
        }
        let steps = [
            ("last good", self.last_good.as_ref()),
            ("first bad", self.first_bad.as_ref()),
            (
                "last bad",
                self.last_bad
                    .as_ref()
                    .filter(|_| self.last_bad != self.first_bad),
            ),
            ("fixed in", self.fixed_in.as_ref()),
        ];
        let mut separator = ':';
        for (step, device) in steps {
            if let Some(device) = device {
                write!(f, "{separator} {step} {}", device.release())?;
                if !device.backend_version.is_empty() {
                    write!(f, " with {}", device.via())?;
                }
                separator = ',';
            }
        }
        Ok(())
    }
}

//! Whose fault a finding is, once other kinds have had their say.

use proto::{Backend, Blame, Device, FailureKind, Finding, Opinion};

use super::{cause, twins};
use crate::fleet::Kinds;

/// Mesa's drivers share their front end and most of their optimiser.
const MESA: &str = "mesa llvmpipe lavapipe radv turnip nvk panvk v3dv honeykrisp venus dozen";

/// The layer that the agent named, unless one device stands alone or the devices outvote the interpreter.
pub(super) fn of(finding: &Finding, kinds: &Kinds) -> Blame {
    if twins::blame_hardware(finding) {
        return Blame::Hardware;
    }
    let layer = finding
        .variants
        .first()
        .map_or(Blame::Unknown, cause::layer);
    // Blaming a translator took a device that agrees with the interpreter.
    if matches!(layer, Blame::Naga | Blame::Browser) {
        return layer;
    }
    let mut votes = Vec::new();
    for standing in &finding.standings {
        match (standing.opinion(), standing.check) {
            (Opinion::Passes, _) => return layer,
            (Opinion::Fails, Some(check)) if check.variant > 0 => return layer,
            (Opinion::Fails, Some(check)) if check.failure() == FailureKind::WrongResult => {
                votes.push((check.observed, kinds.device(standing.kind)));
            }
            _ => {}
        }
    }
    let outvoted = votes
        .iter()
        .any(|a| votes.iter().any(|b| a.0 == b.0 && independent(a.1, b.1)));
    if outvoted { Blame::Reference } else { layer }
}

fn independent(a: &Device, b: &Device) -> bool {
    let one_translator = a.backend == b.backend && a.backend() != Backend::Vulkan;
    !one_translator && compiler(a) != compiler(b)
}

/// A browser names the driver beneath it only in the device's name.
fn compiler(device: &Device) -> String {
    let text = format!("{} {}", device.driver, device.name).to_lowercase();
    if text.contains("swiftshader") {
        "swiftshader".into()
    } else if MESA.split(' ').any(|name| text.contains(name)) {
        "mesa".into()
    } else {
        device.vendor.to_lowercase()
    }
}

//! Between the lab's types and the protocol's.

use proto::reduce_report::Result as Outcome;
use proto::trial::Found;

use super::schedule::Schedule;
use crate::lab;

pub fn backend(backend: gpu::Backend) -> proto::Backend {
    match backend {
        gpu::Backend::Vulkan => proto::Backend::Vulkan,
        gpu::Backend::Wgpu => proto::Backend::Wgpu,
        gpu::Backend::Browser => proto::Backend::Browser,
    }
}

pub fn device(device: &gpu::Device) -> proto::Device {
    let abilities = lab::abilities(device);
    let settings = device
        .settings
        .iter()
        .map(|(name, value)| format!("{name}={value}"));
    proto::Device {
        name: device.name.clone(),
        vendor: device.vendor.clone(),
        driver: device.driver.clone(),
        driver_version: device.driver_version.clone(),
        driver_build: device.driver_build.clone(),
        settings: settings.collect::<Vec<_>>().join(" "),
        backend: backend(device.backend).into(),
        backend_version: device.backend_version(),
        software: device.software,
        abilities: Some(proto::Abilities {
            features: abilities.features.into_iter().collect(),
            max_invocations: abilities.max_invocations,
            max_workgroup_size: abilities.max_workgroup_size.into(),
            max_workgroup_bytes: abilities.max_workgroup_bytes,
            subgroup_sizes: abilities.subgroup_sizes,
        }),
    }
}

/// Defines a conversion each way between two enums with the same values.
macro_rules! mirror {
    ($to_wire:ident, $to_lab:ident, $lab:ty, $wire:ty: $($value:ident),+) => {
        pub(super) fn $to_wire(value: $lab) -> $wire {
            match value {
                $(<$lab>::$value => <$wire>::$value),+
            }
        }

        fn $to_lab(value: $wire) -> $lab {
            match value {
                $(<$wire>::$value => <$lab>::$value),+
            }
        }
    };
}

mirror!(failure, lab_failure, lab::FailureKind, proto::FailureKind:
    WrongResult, Crash, Hang, Rejected, ForbiddenOutcome);

pub(super) fn trial(seed: u64, trial: lab::Trial) -> proto::Trial {
    let (verdict, found) = match trial.verdict {
        lab::Verdict::Skipped => (proto::Verdict::Skipped, None),
        lab::Verdict::Pass => (proto::Verdict::Pass, None),
        lab::Verdict::Inconclusive => (proto::Verdict::Inconclusive, None),
        lab::Verdict::Known(id) => (proto::Verdict::Hit, Some(Found::Known(id))),
        lab::Verdict::Hit(found) => (proto::Verdict::Hit, Some(Found::Hit(hit(found)))),
    };
    let lab::Trial {
        dispatches,
        expected,
        observed,
        ..
    } = trial;
    proto::Trial {
        seed,
        verdict: verdict.into(),
        dispatches,
        expected,
        observed,
        found,
        histogram: trial.litmus.map(|ran| histogram(&ran.0, &ran.1)),
    }
}

pub fn histogram(
    case: &generator::litmus::Case,
    seen: &lab::litmus::Histogram,
) -> proto::Histogram {
    use generator::litmus::Class;
    let bin = |(outcome, class, count)| proto::Bin {
        outcome: case.test.spell(outcome),
        class: i32::from(match class {
            Class::Sequential => proto::OutcomeClass::Sequential,
            Class::Interleaved => proto::OutcomeClass::Interleaved,
            Class::Weak => proto::OutcomeClass::Weak,
            Class::Forbidden(_) => proto::OutcomeClass::Forbidden,
        }),
        count,
    };
    proto::Histogram {
        test: case.test.name().into(),
        variant: case.variant.to_string(),
        seconds: seen.seconds,
        bins: seen.outcomes().map(bin).collect(),
        ..Default::default()
    }
}

pub fn hit(hit: lab::Hit) -> proto::Hit {
    proto::Hit {
        case: hit.case,
        kind: failure(hit.kind).into(),
        message: hit.message,
        signature: hit.signature,
        reproduces: hit.reproduces,
    }
}

pub(super) fn lab_hit(hit: proto::Hit) -> lab::Hit {
    let kind = lab_failure(hit.kind());
    let proto::Hit {
        case,
        message,
        signature,
        reproduces,
        ..
    } = hit;
    lab::Hit {
        case,
        kind,
        message,
        signature,
        reproduces,
    }
}

pub(super) fn reduction(reduction: lab::Reduction) -> Outcome {
    let reduced = match reduction {
        lab::Reduction::Lost => return Outcome::Lost(proto::Lost {}),
        lab::Reduction::Known(id) => return Outcome::Known(id),
        lab::Reduction::Reduced(reduced) => *reduced,
    };
    let layer = match reduced.layer {
        lab::Layer::Driver => proto::Blame::Driver,
        lab::Layer::Naga => proto::Blame::Naga,
        lab::Layer::Browser => proto::Blame::Browser,
        lab::Layer::Unknown => proto::Blame::Unknown,
    };
    let mismatch = |lab::Mismatch {
                        place,
                        invocation,
                        expected,
                        observed,
                    }| proto::Mismatch {
        place,
        invocation,
        expected,
        observed,
    };
    let file = |(name, contents)| proto::File { name, contents };
    Outcome::Reduced(proto::Reduced {
        case: reduced.case,
        essence: Some(proto::Essence {
            traits: reduced.traits,
            title: reduced.title,
            statements: reduced.statements,
            instructions: reduced.instructions,
            seconds: reduced.seconds,
            reproduces: reduced.reproduces,
            layer: layer.into(),
        }),
        reproducer: Some(proto::Reproducer {
            source: reduced.source,
            message: reduced.message,
            mismatches: reduced.mismatches.into_iter().map(mismatch).collect(),
            evidence: reduced.evidence,
            notes: reduced.notes,
            files: reduced.files.into_iter().map(file).collect(),
        }),
    })
}

pub(super) fn known(list: proto::KnownList, schedule: &Schedule) -> Vec<lab::Known> {
    let mut known = Vec::new();
    for entry in list.known {
        for device in entry.devices.iter().map(|&index| schedule.device(index)) {
            known.push(lab::Known {
                id: entry.finding.clone(),
                kind: lab_failure(entry.failure()),
                traits: entry.essence.clone().unwrap_or_default().traits,
                device: device.clone(),
            });
        }
    }
    known
}

//! When two reduced cases have the same cause, and which of them a finding keeps.

use std::collections::BTreeSet;

use proto::{Backend, Blame, Device, Due, FailureKind, Finding, Opinion, Variant};

/// Beyond this many, a variant is kept only if it is pinned or the only one of its kind.
const MAX_VARIANTS: usize = 6;

/// Words that say how a process ended, but not why.
const BARE_WORDS: &str = "aborted code compiling core crashed device died driver dumped error exit \
    exited failed fault killed lost process running segmentation signal status the unknown was \
    while with without words worker";

/// Whose bug it is: one driver in all its versions, or a translator on all drivers.
pub(super) fn owner(layer: Blame, device: &Device) -> String {
    match layer {
        Blame::Naga | Blame::Browser => layer.to_string(),
        _ => format!("{}/{}", device.vendor, device.driver),
    }
}

/// All that take part in running programs on the device.
pub(super) fn owners(device: &Device) -> impl Iterator<Item = String> {
    let translator = match device.backend() {
        Backend::Vulkan => None,
        Backend::Wgpu => Some(Blame::Naga),
        Backend::Browser => Some(Blame::Browser),
    };
    translator
        .into_iter()
        .chain([Blame::Driver])
        .map(|layer| owner(layer, device))
}

/// Whether the variant's owner takes part in running programs on the device.
pub(super) fn can_show(variant: &Variant, device: &Device) -> bool {
    owners(device).any(|owner| owner == variant.owner)
}

/// Whether a message names a cause, as an assertion does and a bare SIGSEGV does not.
pub(super) fn is_telling(failure: FailureKind, signature: &str) -> bool {
    let signature = signature.to_lowercase();
    let is_bare = |word: &str| {
        word.len() < 3
            || (word.starts_with("sig") && word.len() <= 7)
            || BARE_WORDS.split(' ').any(|bare| bare == word)
    };
    matches!(failure, FailureKind::Crash | FailureKind::Rejected)
        && !signature.split(|c: char| !c.is_alphabetic()).all(is_bare)
}

pub(super) fn layer(variant: &Variant) -> Blame {
    variant
        .essence
        .as_ref()
        .map_or(Blame::Unknown, |essence| essence.layer())
}

pub(super) fn kind(variant: &Variant) -> u32 {
    variant.origin.unwrap_or_default().kind
}

pub(super) fn traits(variant: &Variant) -> BTreeSet<&String> {
    variant
        .essence
        .iter()
        .flat_map(|essence| &essence.traits)
        .collect()
}

pub(super) fn size(variant: &Variant) -> (u32, u32) {
    variant
        .essence
        .as_ref()
        .map_or((0, 0), |essence| (essence.statements, essence.instructions))
}

/// How far apart two cases of one cause are; nothing if their causes differ.
fn distance(a: &Variant, b: &Variant) -> Option<usize> {
    if (a.failure, &a.owner, &a.signature) != (b.failure, &b.owner, &b.signature) {
        return None;
    }
    let (ours, theirs) = (traits(a), traits(b));
    let only_flow = |traits: &BTreeSet<&String>| {
        traits
            .iter()
            .all(|name| ir::CONTROL_FLOW_TRAITS.contains(&name.as_str()))
    };
    let nested = ours.is_empty() == theirs.is_empty()
        && only_flow(&ours) == only_flow(&theirs)
        && (ours.is_subset(&theirs) || theirs.is_subset(&ours));
    (nested || !a.signature.is_empty()).then(|| ours.symmetric_difference(&theirs).count())
}

pub(super) fn is_twin(a: &Variant, b: &Variant) -> bool {
    distance(a, b) == Some(0)
}

/// The variants that stand for the finding. The others may carry needless traits, and so would
/// draw in cases that share only those.
pub(super) fn anchors(finding: &Finding) -> impl Iterator<Item = &Variant> {
    let variants = finding.variants.iter().enumerate();
    variants
        .filter(|(index, variant)| *index == 0 || variant.pinned)
        .map(|(_, variant)| variant)
}

pub(super) fn closest<'a>(
    findings: impl Iterator<Item = &'a Finding>,
    new: &Variant,
) -> Option<&'a Finding> {
    let distance_to = |finding: &Finding| {
        let twin = finding
            .variants
            .iter()
            .any(|variant| is_twin(variant, new))
            .then_some(0);
        twin.or_else(|| {
            anchors(finding)
                .filter_map(|anchor| distance(anchor, new))
                .min()
        })
    };
    let near = findings.filter_map(|finding| Some((distance_to(finding)?, finding)));
    near.min_by_key(|&(distance, finding)| (distance, finding.first_seen))
        .map(|(_, finding)| finding)
}

/// Adds a variant, and returns the case that the finding no longer keeps, if any.
pub(super) fn absorb(finding: &mut Finding, new: Variant) -> Option<u64> {
    let before: Vec<_> = finding
        .variants
        .iter()
        .map(|variant| variant.case)
        .collect();
    let variants = &mut finding.variants;
    variants.push(new);
    variants.sort_by_key(size);
    let doubled = |index: usize| {
        let same = |earlier: &Variant| {
            is_twin(earlier, &variants[index]) && kind(earlier) == kind(&variants[index])
        };
        Some((index, variants[..index].iter().position(same)?))
    };
    let surplus = |index: usize| {
        let same_kind = |earlier: &Variant| kind(earlier) == kind(&variants[index]);
        let heir = variants[..index].iter().position(same_kind)?;
        (variants.len() > MAX_VARIANTS && !variants[index].pinned).then_some((index, heir))
    };
    let last_first = || (0..variants.len()).rev();
    let dropped = last_first()
        .find_map(doubled)
        .or_else(|| last_first().find_map(surplus));
    let dropped = dropped.map(|(index, heir)| {
        let gone = variants.remove(index);
        variants[heir].hits += gone.hits;
        variants[heir].pinned |= gone.pinned;
        gone.case
    });
    if !variants
        .iter()
        .map(|variant| variant.case)
        .eq(before.iter().copied())
    {
        finding.revision += 1;
    }
    if before.first() != Some(&finding.variants[0].case) {
        ask_again(finding);
    }
    dropped
}

/// The table speaks of the smallest case, so every kind is asked again when that changes.
pub(super) fn ask_again(finding: &mut Finding) {
    finding.revision += 1;
    finding.witnesses.retain(|witness| witness.fails);
    for standing in &mut finding.standings {
        if standing.due() == Due::No {
            standing.set_due(Due::Opinion);
        }
        if standing.opinion() == Opinion::Fails {
            standing.check = None;
        }
    }
}

//! When two reduced cases have the same cause, and which of them a finding keeps.

use ir::cause::Weight;
use proto::{Backend, Blame, Device, Due, FailureKind, Finding, Opinion, State, Variant};

use super::standing;
use crate::fleet::Kinds;

/// Beyond this many, a variant is kept only if it is pinned or the only one of its kind.
const MAX_VARIANTS: usize = 6;

/// Whose bug it is: one driver in all its versions, or a translator on all drivers.
pub(super) fn owner(layer: Blame, kind: u32, kinds: &Kinds) -> String {
    match layer {
        Blame::Naga | Blame::Browser => layer.to_string(),
        _ => driver(kinds.beneath(kind)),
    }
}

fn driver(device: &Device) -> String {
    format!("{}/{}", device.vendor, device.driver)
}

/// All that take part in running programs on the kind. A browser stood for its driver until the
/// store met that.
pub(super) fn owners(kind: u32, kinds: &Kinds) -> impl Iterator<Item = String> {
    let device = kinds.device(kind);
    let translator = match device.backend() {
        Backend::Vulkan => None,
        Backend::Wgpu => Some(Blame::Naga),
        Backend::Browser => Some(Blame::Browser),
    };
    let layers = translator.into_iter().chain([Blame::Driver]);
    layers
        .map(move |layer| owner(layer, kind, kinds))
        .chain([driver(device)])
}

/// Whether the variant's owner takes part in running programs on the kind.
pub(super) fn can_show(variant: &Variant, kind: u32, kinds: &Kinds) -> bool {
    owners(kind, kinds).any(|owner| owner == variant.owner)
}

pub(super) fn is_telling(failure: FailureKind, signature: &str) -> bool {
    matches!(failure, FailureKind::Crash | FailureKind::Rejected)
        && ir::cause::is_telling(signature)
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

pub(super) fn traits(variant: &Variant) -> &[String] {
    variant
        .essence
        .as_ref()
        .map_or(&[], |essence| &essence.traits)
}

pub(super) fn size(variant: &Variant) -> (u32, u32) {
    variant
        .essence
        .as_ref()
        .map_or((0, 0), |essence| (essence.statements, essence.instructions))
}

/// The first variant speaks for its finding, so it is the plainest that shows whose bug it is.
pub(super) fn rank(variant: &Variant) -> impl Ord + use<> {
    let (statements, instructions) = size(variant);
    let is_undecided = layer(variant) == Blame::Unknown;
    (
        is_undecided,
        statements,
        traits(variant).len(),
        instructions,
    )
}

/// Whether `other` is one more case of the bug that `root` shows.
fn explains(root: &Variant, other: &Variant) -> bool {
    let by_traits = || ir::cause::explains(traits(root), traits(other));
    (root.failure, &root.owner) == (other.failure, &other.owner)
        && match (root.signature.as_str(), other.signature.as_str()) {
            ("", "") => by_traits(),
            ("", _) | (_, "") => false,
            // A compiler that cannot do one thing says so at whichever stage meets it first.
            (own, others) => {
                let subject = telling(root);
                own == others || !subject.is_empty() && subject == telling(other) && by_traits()
            }
        }
}

fn telling(variant: &Variant) -> Vec<&String> {
    let is_telling = |name: &&String| ir::cause::weight(name) == Weight::Telling;
    traits(variant).iter().filter(is_telling).collect()
}

/// How far apart two cases of one cause are; nothing if their causes differ.
fn distance(a: &Variant, b: &Variant) -> Option<usize> {
    let lacking = |a, b| {
        traits(a)
            .iter()
            .filter(|name| !traits(b).contains(name))
            .count()
    };
    (explains(a, b) || explains(b, a)).then(|| lacking(a, b) + lacking(b, a))
}

pub(super) fn is_twin(a: &Variant, b: &Variant) -> bool {
    a.signature == b.signature && distance(a, b) == Some(0)
}

/// The position of the variant that needs least.
fn root(variants: &[Variant]) -> Option<usize> {
    (0..variants.len()).min_by_key(|&index| {
        let traits = traits(&variants[index]);
        let is_flow = |name: &&String| ir::cause::weight(name) == Weight::Flow;
        (
            traits.len() - traits.iter().filter(is_flow).count(),
            traits.len(),
        )
    })
}

/// The variants that stand for the finding. The others may carry needless traits, and so would
/// draw in cases that share only those.
pub(super) fn anchors(finding: &Finding) -> impl Iterator<Item = &Variant> {
    let (root, variants) = (root(&finding.variants), finding.variants.iter().enumerate());
    variants
        .filter(move |(index, variant)| Some(*index) == root || variant.pinned)
        .map(|(_, variant)| variant)
}

/// The findings that have a new case's cause, the closest first.
pub(super) fn kin<'a>(
    findings: impl Iterator<Item = &'a Finding>,
    new: &Variant,
) -> Vec<&'a Finding> {
    let distance_to = |finding: &Finding| {
        let twin = finding
            .variants
            .iter()
            .any(|variant| is_twin(variant, new))
            .then_some(0);
        // A case that needs more than the mended one is far likelier a new bug than a regression.
        let is_mended = finding.state() == State::Fixed
            && standing(finding, kind(new))
                .is_some_and(|standing| standing.opinion() == Opinion::Passes);
        let says_the_same =
            |variant: &&Variant| !new.signature.is_empty() && variant.signature == new.signature;
        let anchors = anchors(finding).chain(finding.variants.iter().filter(says_the_same));
        let anchors = anchors.filter(|anchor| !is_mended || explains(new, anchor));
        twin.or_else(|| anchors.filter_map(|anchor| distance(anchor, new)).min())
    };
    let mut near: Vec<_> = findings
        .filter_map(|finding| Some((distance_to(finding)?, finding)))
        .collect();
    near.sort_by_key(|&(distance, finding)| (distance, finding.first_seen));
    near.into_iter().map(|(_, finding)| finding).collect()
}

/// Whether a finding would never have been one, had the new case come first. What a person has
/// marked, merged or split stays as it is.
pub(super) fn is_duplicate(finding: &Finding, new: &Variant) -> bool {
    finding.state() == State::Open
        && finding.notes.is_empty()
        && finding.link.is_empty()
        && anchors(finding).all(|anchor| !anchor.pinned && explains(new, anchor))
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
    variants.sort_by_key(rank);
    let doubled = |index: usize| {
        let same = |earlier: &Variant| {
            is_twin(earlier, &variants[index]) && kind(earlier) == kind(&variants[index])
        };
        Some((index, variants[..index].iter().position(same)?))
    };
    let surplus = |index: usize| {
        let same_kind = |earlier: &Variant| kind(earlier) == kind(&variants[index]);
        let heir = variants[..index].iter().position(same_kind)?;
        (variants.len() > MAX_VARIANTS && !variants[index].pinned && root(variants) != Some(index))
            .then_some((index, heir))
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

/// The table speaks of the first variant, so every kind is asked again when that changes.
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

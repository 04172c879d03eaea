//! A finding's standings in the order of releases: where it came, and where it went.

use std::collections::BTreeMap;

use proto::{Blame, Device, Finding, History, Opinion, Standing};

use super::cause;
use crate::fleet::Kinds;

/// Orders one program's releases: by number, and builds of one number as the store met them.
pub(super) type Version = (Vec<u64>, u32);

/// Whose release would mend a finding: a vendor's driver, or for naga's findings no driver.
type Maker<'a> = Option<(&'a str, &'a str)>;

/// One kind's pass or failure.
pub(super) struct Step<'a> {
    /// The version of the maker's part, then that of the other part: the driver's and wgpu's.
    pub release: [Version; 2],
    pub fails: bool,
    device: &'a Device,
    /// The same kind has answered otherwise since.
    outdated: bool,
    partial: bool,
}

/// The verdicts of kinds that differ only in their release, oldest first. Never empty.
struct Line<'a>(Vec<Step<'a>>);

impl<'a> Line<'a> {
    fn device(&self) -> &'a Device {
        self.0[0].device
    }

    /// The last failure, and the pass that follows it.
    fn ending(&self) -> Option<(&Step<'a>, Option<&Step<'a>>)> {
        let last_bad = self.0.iter().rposition(|step| step.fails)?;
        Some((&self.0[last_bad], self.0.get(last_bad + 1)))
    }

    /// Each release counts with its latest verdict, so none is both bad and good.
    fn history(&self) -> Option<History> {
        let steps: Vec<_> = self.0.iter().filter(|step| !step.outdated).collect();
        let last_bad = steps.iter().rposition(|step| step.fails)?;
        let good = steps[..last_bad].iter().rposition(|step| !step.fails);
        let device = |index: usize| steps.get(index).map(|step| step.device.clone());
        Some(History {
            last_good: good.and_then(device),
            first_bad: device(good.map_or(0, |good| good + 1)),
            last_bad: device(last_bad),
            fixed_in: device(last_bad + 1),
        })
    }
}

fn is_open_regression(history: &History) -> bool {
    history.last_good.is_some() && history.fixed_in.is_none()
}

fn driver(device: &Device) -> (&str, &str) {
    (&device.vendor, &device.driver)
}

/// What stays the same when a device's driver or wgpu is upgraded.
fn line_of(device: &Device) -> impl Ord {
    // A software device's name holds the version of its compiler.
    let model = (!device.software).then_some(&device.name);
    (driver(device), model, &device.settings, device.backend)
}

pub(super) fn same_line(a: &Device, b: &Device) -> bool {
    line_of(a) == line_of(b)
}

fn numbers(text: &str) -> Vec<u64> {
    let words = text.split(|c: char| !c.is_ascii_digit());
    words.filter_map(|number| number.parse().ok()).collect()
}

/// The driver's version, then wgpu's.
pub(super) fn release(device: &Device, kinds: &Kinds) -> [Version; 2] {
    let same_build = |other: &Device| {
        (driver(other), &other.driver_version, &other.driver_build)
            == (driver(device), &device.driver_version, &device.driver_build)
    };
    let met = kinds
        .iter()
        .find(|(_, other)| same_build(other))
        .map_or(0, |(kind, _)| kind);
    // What follows the first dotted number is a commit or another library's version.
    let mut words = device
        .driver_version
        .split(|c: char| !c.is_ascii_digit() && c != '.');
    let version = words
        .find(|word| word.contains('.'))
        .unwrap_or(&device.driver_version);
    [
        (numbers(version), met),
        (numbers(&device.backend_version), 0),
    ]
}

/// All lines that have run a finding.
pub(super) struct Course<'a> {
    kinds: &'a Kinds,
    is_nagas: bool,
    /// The kinds that showed its cases, that of the smallest first.
    found_on: Vec<&'a Device>,
    lines: Vec<Line<'a>>,
}

impl<'a> Course<'a> {
    pub fn of(finding: &Finding, kinds: &'a Kinds) -> Self {
        Self::with(finding, &finding.standings, kinds)
    }

    /// As it would be with other standings.
    pub fn with(finding: &Finding, standings: &[Standing], kinds: &'a Kinds) -> Self {
        let waiting = finding.provisional.iter().map(|held| held.kind);
        let found_on = finding.variants.iter().map(cause::kind).chain(waiting);
        let mut course = Self {
            kinds,
            is_nagas: finding.variants.first().map(cause::layer) == Some(Blame::Naga),
            found_on: found_on.map(|kind| kinds.device(kind)).collect(),
            lines: Vec::new(),
        };
        let mut lines = BTreeMap::<_, Vec<_>>::new();
        for standing in standings {
            let device = kinds.device(standing.kind);
            let now = standing.opinion();
            for (opinion, outdated) in [(standing.previous(), is_verdict(now)), (now, false)] {
                if is_verdict(opinion) {
                    lines.entry(line_of(device)).or_default().push(Step {
                        release: course.release(device),
                        fails: opinion == Opinion::Fails,
                        device,
                        outdated,
                        partial: standing.partial,
                    });
                }
            }
        }
        for mut steps in lines.into_values() {
            steps.sort_by(|a, b| a.release.cmp(&b.release));
            course.lines.push(Line(steps));
        }
        course
    }

    pub fn release(&self, device: &Device) -> [Version; 2] {
        let mut release = release(device, self.kinds);
        if self.is_nagas {
            release.reverse();
        }
        release
    }

    fn maker<'d>(&self, device: &'d Device) -> Maker<'d> {
        (!self.is_nagas).then(|| driver(device))
    }

    /// The lines of the device's maker.
    fn kindred(&self, device: &Device) -> impl Iterator<Item = &Line<'a>> {
        let lines = self.lines.iter();
        lines.filter(move |line| self.maker(line.device()) == self.maker(device))
    }

    /// The kinds that showed it, and the lines on which it broke. Any other that fails its case has
    /// a bug of its own.
    fn affected(&self) -> impl Iterator<Item = &'a Device> {
        let broke = |line: &&Line| line.history().is_some_and(|it| it.last_good.is_some());
        let broken = self.lines.iter().filter(broke).map(Line::device);
        self.found_on.iter().copied().chain(broken)
    }

    pub fn affects(&self, device: &Device) -> bool {
        self.affected()
            .any(|it| self.maker(it) == self.maker(device))
    }

    /// The newest verdict on the device's line.
    pub fn newest(&self, device: &Device) -> Option<&Step<'a>> {
        let mut lines = self.lines.iter();
        lines
            .find(|line| same_line(line.device(), device))?
            .0
            .last()
    }

    /// The newest version of the device's maker that fails.
    pub fn last_bad(&self, device: &Device) -> Option<&Version> {
        let steps = self.kindred(device).flat_map(|line| &line.0);
        let failing = steps.filter(|step| step.fails && !step.outdated);
        failing.map(|step| &step.release[0]).max()
    }

    /// The version of the device's maker from which on the finding is gone.
    pub fn fixed_in(&self, device: &Device) -> Option<&Version> {
        let endings = || self.kindred(device).filter_map(Line::ending);
        let fixes = || endings().filter_map(|(_, fix)| fix);
        // A pass speaks for a line that has not run that version only if it took in every variant.
        let whole = fixes().filter(|fix| !fix.partial);
        let whole = whole.map(|fix| &fix.release[0]).max();
        let mended = endings().all(|(bad, fix)| fix.is_some() || Some(&bad.release[0]) < whole);
        fixes().map(|fix| &fix.release[0]).max().filter(|_| mended)
    }

    pub fn is_fixed(&self) -> bool {
        self.affected()
            .all(|device| self.fixed_in(device).is_some())
    }

    /// Whether the newest release of some line fails, where an older one passes.
    pub fn has_regression(&self) -> bool {
        let mut histories = self.lines.iter().filter_map(Line::history);
        histories.any(|history| is_open_regression(&history))
    }

    /// Those in which a release made a difference.
    pub fn histories(&self) -> Vec<History> {
        let histories = self.lines.iter().filter_map(Line::history);
        histories
            .filter(|it| it.last_good.is_some() || it.fixed_in.is_some())
            .collect()
    }

    /// That of an open regression, or else of the newest release that fails where it was found.
    pub fn main_history(&self) -> Option<History> {
        let (home, is_fixed) = (*self.found_on.first()?, self.is_fixed());
        let histories = self.lines.iter().filter_map(Line::history);
        histories.max_by_key(|history| {
            let device = history.last_bad.as_ref().unwrap_or(home);
            let [version, _] = self.release(device);
            (
                !is_fixed && is_open_regression(history),
                self.maker(device) == self.maker(home),
                version,
                history.fixed_in.is_some() == is_fixed,
                same_line(device, home),
            )
        })
    }
}

pub(super) fn is_verdict(opinion: Opinion) -> bool {
    matches!(opinion, Opinion::Fails | Opinion::Passes)
}

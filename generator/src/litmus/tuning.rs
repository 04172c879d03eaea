//! The harness's parameters. None of them changes which outcomes are allowed.

use serde::{Deserialize, Serialize};

use super::Placement;

/// The most rounds of stress or spinning in a dispatch, summed over invocations, for each of the
/// three. It keeps a dispatch far from any watchdog.
const MAX_WORK: u32 = 1 << 24;
/// The most words that a dispatch's instances are spread over, for each location.
const MAX_SPREAD: u32 = 1 << 21;
const MAX_WORKGROUPS: u32 = 1024;
pub(super) const MAX_LINES: u32 = 64;
pub(super) const MAX_LINE_WORDS: u32 = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pattern {
    #[default]
    StoreStore,
    StoreLoad,
    LoadStore,
    LoadLoad,
    /// Pointer chasing through a read-only buffer.
    Chase,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stress {
    pub pattern: Pattern,
    pub rounds: u32,
}

/// What suits one device kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Profile {
    pub across: Tuning,
    /// What is best across workgroups can show nothing at all within one.
    pub within: Tuning,
    /// For the stress statements of generated programs, which stress even where the harness does
    /// best without.
    pub generated: Option<ir::StressTuning>,
}

impl Profile {
    /// Before any search.
    pub fn for_gpu() -> Self {
        let tuning = Tuning {
            workgroup_size: 256,
            workgroups: 512,
            ..Tuning::default()
        };
        Self {
            across: tuning,
            within: tuning,
            generated: None,
        }
    }

    pub fn of(&self, placement: Placement) -> Tuning {
        match placement {
            Placement::Across => self.across,
            Placement::Within | Placement::Workgroup => self.within,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tuning {
    pub workgroup_size: u32,
    /// Those that test. Each invocation plays every thread, each in another instance.
    pub workgroups: u32,
    /// Seeds the order of workgroups, which also turns by one each round. Zero leaves it alone.
    pub shuffle: u32,
    /// Permutes the invocations of a workgroup from one thread to the next.
    pub partner: u32,
    /// Over how many other workgroups a workgroup's partners are spread.
    pub stripe: u32,
    /// Invocations play the last thread first.
    pub reversed: bool,
    /// Permutes the instances in memory, for each location.
    pub scatter: [u32; 2],
    /// Words from one instance's cell to the next.
    pub stride: u32,
    /// Words from a cell of `x` to a cell of `y`. With zero, each has its own half of the buffer.
    pub offset: u32,
    /// How often an invocation looks whether all workgroups have arrived, at most.
    pub spin: u32,
    /// What each testing invocation does first.
    pub before: Stress,
    /// What the stress workgroups do meanwhile.
    pub beside: Stress,
    pub stress_workgroups: u32,
    /// How many cells the stress hammers, and how far apart they are. Both are powers of two.
    pub lines: u32,
    pub line_words: u32,
    pub chase_stride: u32,
    /// A power of two.
    pub chase_words: u32,
}

/// Small enough for a software driver.
impl Default for Tuning {
    fn default() -> Self {
        Self {
            workgroup_size: 64,
            workgroups: 64,
            shuffle: 0,
            partner: 37,
            stripe: 16,
            reversed: false,
            scatter: [1, 1031],
            stride: 1,
            offset: 0,
            spin: 0,
            before: Stress::default(),
            beside: Stress::default(),
            stress_workgroups: 16,
            lines: 2,
            line_words: 32,
            chase_stride: 47,
            chase_words: 1 << 12,
        }
    }
}

impl Tuning {
    pub fn instances(&self) -> u32 {
        self.workgroup_size * self.workgroups
    }

    /// The nearest parameters that are within all bounds.
    pub fn bounded(mut self, max_workgroup_size: u32) -> Self {
        let power = |value: u32, most: u32| value.clamp(1, most).next_power_of_two();
        self.workgroup_size = self.workgroup_size.min(max_workgroup_size).clamp(2, 1024);
        self.stress_workgroups = self.stress_workgroups.clamp(1, MAX_WORKGROUPS / 2);
        self.workgroups = (self.workgroups).clamp(2, MAX_WORKGROUPS - self.stressing());
        self.partner = self.partner.clamp(1, 2048);
        self.stripe = self.stripe.max(1);
        self.scatter = self.scatter.map(|factor| factor.clamp(1, 2048));
        self.stride = self
            .stride
            .clamp(1, (MAX_SPREAD / self.instances()).min(64));
        self.offset = self.offset.min(self.stride - 1);
        // llvmpipe ends loops after 65,535 rounds in all.
        let affordable = |invocations: u32| (MAX_WORK / invocations).min(1024);
        self.spin = self.spin.min(affordable(self.instances()));
        self.before.rounds = self.before.rounds.min(affordable(self.instances()));
        let stressers = self.stress_workgroups * self.workgroup_size;
        self.beside.rounds = self.beside.rounds.min(affordable(stressers));
        self.lines = power(self.lines, MAX_LINES);
        self.line_words = power(self.line_words, MAX_LINE_WORDS);
        self.chase_words = power(self.chase_words, 1 << 22);
        self
    }

    /// The stress workgroups that are launched.
    pub(super) fn stressing(&self) -> u32 {
        self.stress_workgroups * u32::from(self.beside.rounds > 0)
    }

    /// How this hammers its scratch cells, if it does.
    pub fn hammering(&self) -> Option<ir::StressTuning> {
        let pairs = [self.before, self.beside].into_iter();
        let rounds = pairs
            .filter(|it| it.pattern != Pattern::Chase)
            .map(|it| it.rounds);
        Some(ir::StressTuning {
            least_rounds: (rounds.max().filter(|&it| it > 0)?).min(ir::Pattern::STRESS_ROUNDS - 1),
            ignored_bits: self.lines.wrapping_neg(),
            gap: self.line_words.saturating_sub(1),
        })
    }

    /// Parameters with one thing less, those that remove the most first.
    pub(super) fn simpler(self) -> Vec<Self> {
        let steps: [fn(&mut Self); 19] = [
            |it| it.beside.rounds = 0,
            |it| it.before.rounds = 0,
            |it| it.spin = 0,
            |it| it.shuffle = 0,
            |it| it.workgroups /= 8,
            |it| it.workgroups /= 2,
            |it| it.workgroup_size /= 2,
            |it| it.stride = 1,
            |it| it.offset = 0,
            |it| it.scatter[0] = 1,
            |it| it.scatter[1] = 1,
            |it| it.partner = 1,
            |it| it.stripe = 1,
            |it| it.reversed = false,
            |it| it.stride /= 2,
            |it| it.before.rounds /= 2,
            |it| it.beside.rounds /= 2,
            |it| it.stress_workgroups /= if it.beside.rounds > 0 { 2 } else { 1 },
            |it| it.spin /= 2,
        ];
        let apply = |step: fn(&mut Self)| {
            let mut simpler = self;
            step(&mut simpler);
            simpler.bounded(self.workgroup_size)
        };
        steps.map(apply).into()
    }
}

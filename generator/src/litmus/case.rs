//! One variant of one test with its parameters, and its stored form.

use ir::{Abilities, Feature, Launch, MemoryModel, Needs};
use serde::de::Error as _;
use serde::{Deserialize, Serialize};

use super::model::{self, Class};
use super::variant::{Accesses, Ordering, Placement};
use super::{Kernel, Test, Tuning, Variant, harness, tally};

/// An [`ir::Case`] is a zlib stream, and none starts so.
const HEADER: &[u8] = b"litmus\n";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Case {
    pub test: Test,
    pub variant: Variant,
    /// Orders and fences are judged only under the Vulkan memory model, where each makes writes
    /// available and visible.
    pub(super) model: MemoryModel,
    pub(super) tuning: Tuning,
    /// How many rounds it takes to be sure of seeing its failure.
    pub rounds: u32,
}

/// What the smallest harness of a variant asks of a device.
pub(super) fn needs(variant: Variant) -> Needs {
    let portable = variant.is_portable();
    Needs {
        features: (!portable)
            .then_some(Feature::MemoryModel)
            .into_iter()
            .collect(),
        portable,
        launch: Launch::default(),
    }
}

impl Case {
    /// The tally's buffers: an equal run of counts for each outcome, and the sum of the forbidden ones.
    pub const HISTOGRAM: &str = "histogram";
    pub const FORBIDDEN: &str = "forbidden";

    /// Nothing if the device's API lacks the variant.
    pub fn new(
        test: Test,
        variant: Variant,
        mut tuning: Tuning,
        device: &Abilities,
    ) -> Option<Self> {
        let model = match device.features.contains(Feature::MemoryModel.name()) {
            true => MemoryModel::VulkanPerBarrier,
            false => MemoryModel::Glsl450,
        };
        // A factor of one keeps nearly all partners in one subgroup, which needs no barrier.
        if variant.placement != Placement::Across && tuning.partner == 1 {
            tuning.partner = Tuning::default().partner;
        }
        let case = Self {
            tuning: tuning.bounded(device.max_invocations.min(device.max_workgroup_size[0])),
            test,
            variant,
            model,
            rounds: 1,
        };
        Some(case.with_room()).filter(|case| case.is_sound() && case.runs_on(device))
    }

    /// With a workgroup for each thread, where the variant says so.
    fn with_room(mut self) -> Self {
        self.tuning.workgroups = self.tuning.workgroups.max(self.test.threads.len() as u32);
        self.tuning = self.tuning.bounded(self.tuning.workgroup_size);
        self
    }

    fn is_sound(&self) -> bool {
        let publishes = self.model == MemoryModel::VulkanPerBarrier;
        self.test.has_variant(self.variant) && (publishes || self.variant.is_portable())
    }

    pub fn tuning(&self) -> &Tuning {
        &self.tuning
    }

    pub fn runs_on(&self, device: &Abilities) -> bool {
        let mut needs = needs(self.variant);
        needs.launch.size[0] = self.tuning.workgroup_size;
        (needs.features).extend(self.model.is_vulkan().then_some(Feature::MemoryModel));
        needs.met_by(device)
    }

    /// By the number of the outcome.
    pub fn classes(&self) -> Vec<Class> {
        model::classify(&self.test, self.variant)
    }

    /// One round: the test, then the tally.
    pub fn kernels(&self) -> [Kernel; 2] {
        [harness::build(self), tally::build(self)]
    }

    /// The same with no orders, fences or barriers, if those are what forbids the test's outcome.
    /// How often that shows the outcome says how much a clean run of this one means.
    pub fn control(&self) -> Option<Self> {
        let mut control = self.clone();
        control.test = control.test.without_barriers();
        control.variant.ordering = Ordering::Relaxed;
        let forbids = |case: &Self| {
            case.classes()[case.test.target().0 as usize]
                .rule()
                .is_some()
        };
        (control != *self && forbids(self) && !forbids(&control)).then_some(control)
    }

    /// Cases with one thing less. Each is judged by the model anew.
    pub fn simpler(&self) -> Vec<Self> {
        let variants: [fn(&mut Variant); 3] = [
            |it| it.ordering = Ordering::Relaxed,
            |it| it.accesses = Accesses::LoadStore,
            |it| it.placement = Placement::Within,
        ];
        let mut cases = Vec::new();
        // The harness clears and reads workgroup memory between barriers. Where those fail, any
        // test seems to break any rule.
        if self.variant.placement == Placement::Workgroup && !self.test.has_barrier() {
            let barriers = super::tests().into_iter().filter(Test::has_barrier);
            let variant = Variant {
                placement: Placement::Workgroup,
                ..Variant::PLAINEST
            };
            cases.extend(barriers.map(|test| Self {
                test,
                variant,
                ..self.clone()
            }));
        }
        for change in variants {
            let mut case = self.clone();
            change(&mut case.variant);
            cases.push(case);
        }
        for tuning in self.tuning.simpler() {
            let case = self.clone();
            cases.push(Self { tuning, ..case }.with_room());
        }
        cases.retain(|case| case != self);
        cases
    }

    /// A line that marks it, then JSON with the test spelt out, so that it needs no catalogue.
    pub fn encode(&self) -> Vec<u8> {
        let json = serde_json::to_vec(self).expect("a case has no maps or floats to trip JSON");
        [HEADER, &json].concat()
    }

    /// Nothing if the bytes are some other kind of case.
    pub fn decode(bytes: &[u8]) -> Result<Option<Self>, ir::DecodeError> {
        let Some(json) = bytes.strip_prefix(HEADER) else {
            return Ok(None);
        };
        let case: Self = serde_json::from_slice(json)?;
        if !case.is_sound() {
            return Err(serde_json::Error::custom("the test has no such variant").into());
        }
        Ok(Some(case.with_room()))
    }
}

//! What a program asks of a device.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{
    Atomic, Barrier, ExprKind, Launch, Program, Scalar, Scope, Space, Stmt, SubgroupOp, lower,
};

macro_rules! features {
    ($($feature:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Feature { $($feature),* }

        impl Feature {
            pub const ALL: &[Self] = &[$(Self::$feature),*];

            /// Vulkan's name for it.
            pub fn name(self) -> &'static str {
                match self { $(Self::$feature => $name),* }
            }
        }
    };
}

features! {
    Int8 = "shaderInt8",
    Int16 = "shaderInt16",
    Int64 = "shaderInt64",
    Float16 = "shaderFloat16",
    BufferInt64Atomics = "shaderBufferInt64Atomics",
    SharedInt64Atomics = "shaderSharedInt64Atomics",
    BufferFloatAdd = "shaderBufferFloat32AtomicAdd",
    SharedFloatAdd = "shaderSharedFloat32AtomicAdd",
    MemoryModel = "vulkanMemoryModel",
    DeviceScope = "vulkanMemoryModelDeviceScope",
    DeviceAddress = "bufferDeviceAddress",
    ExplicitLayout = "workgroupMemoryExplicitLayout",
    ZeroInitialise = "shaderZeroInitializeWorkgroupMemory",
    MaximalReconvergence = "shaderMaximalReconvergence",
    SubgroupSizeControl = "subgroupSizeControl",
    SubgroupExtendedTypes = "shaderSubgroupExtendedTypes",
    SubgroupBasic = "subgroupBasic",
    SubgroupVote = "subgroupVote",
    SubgroupArithmetic = "subgroupArithmetic",
    SubgroupBallot = "subgroupBallot",
    SubgroupShuffle = "subgroupShuffle",
    SubgroupShuffleRelative = "subgroupShuffleRelative",
}

impl Feature {
    pub fn for_scalar(scalar: Scalar) -> Option<Self> {
        match (scalar, scalar.bits()) {
            (Scalar::F16, _) => Some(Self::Float16),
            (_, 8) => Some(Self::Int8),
            (_, 16) => Some(Self::Int16),
            (_, 64) => Some(Self::Int64),
            _ => None,
        }
    }

    pub fn for_atomic(scalar: Scalar, space: Space) -> Option<Self> {
        let [buffer, shared] = match scalar {
            Scalar::F32 => [Self::BufferFloatAdd, Self::SharedFloatAdd],
            Scalar::U64 | Scalar::I64 => [Self::BufferInt64Atomics, Self::SharedInt64Atomics],
            _ => return None,
        };
        Some(if space == Space::Workgroup {
            shared
        } else {
            buffer
        })
    }

    pub fn for_subgroup(op: SubgroupOp) -> Self {
        use SubgroupOp as S;
        match op {
            S::Elect => Self::SubgroupBasic,
            S::All | S::Any | S::AllEqual => Self::SubgroupVote,
            S::Shuffle | S::ShuffleXor => Self::SubgroupShuffle,
            S::ShuffleUp | S::ShuffleDown => Self::SubgroupShuffleRelative,
            S::Arithmetic(..) => Self::SubgroupArithmetic,
            _ => Self::SubgroupBallot,
        }
    }
}

/// What a device offers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Abilities {
    /// [`Feature::name`]s, or `wgsl` for a WebGPU device.
    pub features: BTreeSet<String>,
    pub max_invocations: u32,
    pub max_workgroup_size: [u32; 3],
    pub max_workgroup_bytes: u32,
    /// The sizes that a pipeline may require.
    pub subgroup_sizes: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Needs {
    /// Of a Vulkan device.
    pub features: BTreeSet<Feature>,
    /// Whether a WebGPU device can run it too.
    pub portable: bool,
    pub launch: Launch,
}

impl Needs {
    /// The least workgroup memory that Vulkan and WebGPU allow a device; programs stay within it.
    pub const WORKGROUP_BYTES: u32 = 16384;

    pub fn met_by(&self, device: &Abilities) -> bool {
        let Launch {
            size,
            subgroup_size,
            ..
        } = self.launch;
        let fits = self.launch.invocations() <= device.max_invocations
            && size
                .iter()
                .zip(device.max_workgroup_size)
                .all(|(&size, most)| size <= most)
            && device.max_workgroup_bytes >= Self::WORKGROUP_BYTES;
        if device.features.contains("wgsl") {
            return fits && self.portable;
        }
        fits && self
            .features
            .iter()
            .all(|feature| device.features.contains(feature.name()))
            && subgroup_size.is_none_or(|size| device.subgroup_sizes.contains(&size))
    }
}

impl Program {
    pub fn needs(&self) -> Needs {
        Needs {
            features: features(&lower::patterns(self)),
            portable: self.validate_for_webgpu().is_ok(),
            launch: self.launch,
        }
    }
}

/// The features that a program without patterns uses.
pub(crate) fn features(program: &Program) -> BTreeSet<Feature> {
    let mut scalars = BTreeSet::new();
    let mut features = BTreeSet::new();
    let mut need = |feature, wanted: bool| features.extend(wanted.then_some(feature));
    let vulkan_model = program.options.model.is_vulkan();
    need(Feature::MemoryModel, vulkan_model);
    need(
        Feature::MaximalReconvergence,
        program.options.maximal_reconvergence,
    );
    need(
        Feature::SubgroupSizeControl,
        program.launch.subgroup_size.is_some(),
    );
    need(Feature::ExplicitLayout, program.has_explicit_layout());
    for memory in &program.memories {
        scalars.insert(memory.element.scalar);
        need(Feature::ZeroInitialise, memory.zeroed);
        need(Feature::DeviceAddress, memory.by_address);
    }
    for expr in program.expressions() {
        scalars.insert(expr.ty.scalar);
        need(
            Feature::SubgroupBasic,
            matches!(expr.kind, ExprKind::Builtin(b) if b.is_subgroup()),
        );
    }
    for stmt in program.statements() {
        if let Stmt::Barrier(Barrier { semantics, .. }) | Stmt::Atomic(Atomic { semantics, .. }) =
            stmt
        {
            need(
                Feature::DeviceScope,
                vulkan_model && semantics.scope == Scope::Device,
            );
            need(Feature::SubgroupBasic, semantics.scope == Scope::Subgroup);
        }
        match stmt {
            Stmt::Barrier(barrier) => {
                need(
                    Feature::SubgroupBasic,
                    barrier.execution == Some(Scope::Subgroup),
                );
            }
            Stmt::Atomic(atomic) => {
                let memory = atomic.place.memory().map(|memory| &program[memory]);
                if let Some(feature) =
                    memory.and_then(|m| Feature::for_atomic(m.element.scalar, m.space))
                {
                    need(feature, true);
                }
            }
            Stmt::Subgroup { op, value, .. } => {
                need(Feature::SubgroupBasic, true);
                need(Feature::for_subgroup(*op), true);
                need(
                    Feature::SubgroupExtendedTypes,
                    Feature::for_scalar(value.ty.scalar).is_some(),
                );
            }
            _ => {}
        }
    }
    scalars.extend(
        program
            .vars
            .iter()
            .flat_map(|var| var.shape.leaves())
            .map(|ty| ty.scalar),
    );
    features.extend(scalars.into_iter().filter_map(Feature::for_scalar));
    features
}

//! What a seed draws first: which features are on, and how much of each (swarm testing).

use ir::{Feature, Launch, MemoryModel, Needs, Op, Options, Scalar};

use crate::rng::Rng;
use crate::{Family, Settings};

/// What the generator can put next in a block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Declare,
    Update,
    Aggregate,
    Output,
    If,
    Loop,
    Switch,
    Call,
    Jump,
    /// Touches memory in a way that an enclosing episode allows.
    UsePermit,
    Exchange,
    Broadcast,
    SometimesUniform,
    LoneBarrier,
    Fence,
    Reduction,
    OwnCells,
    DispatchWide,
    Publish,
    Stress,
    Chase,
    SubgroupCheck,
    SubgroupFold,
}

/// Each kind's family, if it is not common to all, and its usual weight.
const KINDS: &[(Kind, Option<Family>, u32)] = &[
    (Kind::Declare, None, 12),
    (Kind::Update, None, 14),
    (Kind::Aggregate, Some(Family::Scalar), 5),
    (Kind::Output, None, 3),
    (Kind::If, None, 9),
    (Kind::Loop, None, 9),
    (Kind::Switch, None, 4),
    (Kind::Call, None, 5),
    (Kind::Jump, None, 5),
    (Kind::UsePermit, None, 12),
    (Kind::Exchange, Some(Family::Barrier), 7),
    (Kind::Broadcast, Some(Family::Barrier), 3),
    (Kind::SometimesUniform, Some(Family::Barrier), 2),
    (Kind::LoneBarrier, Some(Family::Barrier), 2),
    (Kind::Fence, Some(Family::Barrier), 2),
    (Kind::Reduction, Some(Family::Atomic), 6),
    (Kind::OwnCells, Some(Family::Atomic), 9),
    (Kind::DispatchWide, Some(Family::Atomic), 9),
    (Kind::Publish, Some(Family::Atomic), 1),
    (Kind::Stress, Some(Family::Stress), 2),
    (Kind::Chase, Some(Family::Stress), 2),
    (Kind::SubgroupCheck, Some(Family::Subgroup), 24),
    (Kind::SubgroupFold, Some(Family::Subgroup), 3),
];

pub struct Swarm {
    pub needs: Needs,
    pub options: Options,
    pub families: Vec<Family>,
    pub statements: u32,
    /// The last workgroups only make stress.
    pub stress_workgroups: u32,
}

/// The rest of the draw, which decides nothing about devices and so is made only when generating.
pub struct Taste {
    pub kinds: Vec<(u32, Kind)>,
    pub ops: Vec<Op>,
    pub integers: Vec<Scalar>,
    pub floats: Vec<Scalar>,
    /// Percentages.
    pub vectors: u32,
    pub literals: u32,
    /// Leaves that are variables, and not fresh input.
    pub reuse: u32,
    /// Writes that keep nothing of a value that has been read.
    pub overwrites: u32,
    /// Inputs that are the same for the workgroup, which GPUs compute on with other hardware.
    pub uniform_inputs: u32,
    /// Long-lived variables that start as constants, so that a compiler folds what follows.
    pub folded: u32,
    pub uniform_flow: u32,
    pub expr_depth: u32,
    /// Variables that last for all of `main`, so that a compiler sees long chains on few values.
    pub registers: u32,
    /// Values are kept alive for long, to exhaust the registers.
    pub hoard: bool,
    /// Constructs that each hold most of what is left of the program, innermost first. Every
    /// statement within is then tested in all of their contexts at once, at no further cost.
    pub spine: Vec<Kind>,
    pub views: bool,
}

impl Swarm {
    pub fn draw(settings: &Settings, rng: &mut Rng) -> Self {
        let allowed = if settings.families.iter().all(|&it| it == Family::Litmus) {
            &Family::ALL[..]
        } else {
            &settings.families
        };
        let mut families: Vec<_> = Family::ALL
            .into_iter()
            .filter(|family| allowed.contains(family) && *family != Family::Litmus)
            .collect();
        let fallback = rng.pick(&families);
        families.retain(|family| {
            rng.percent(match family {
                Family::Barrier | Family::Scalar => 70,
                Family::Atomic => 60,
                Family::Stress => 15,
                Family::Subgroup => 25,
                Family::Litmus => 0,
            })
        });
        if families.is_empty() {
            families.push(fallback);
        }
        if settings.portable {
            families.retain(|&family| family != Family::Subgroup);
        }
        let has = |family| families.contains(&family);
        let portable = rng.percent(50) && !has(Family::Subgroup) || settings.portable;

        let mut features = std::collections::BTreeSet::new();
        let mut draw = |rng: &mut Rng, possible: bool, chance, drawn: &[Feature]| {
            let on = rng.percent(chance) && possible;
            features.extend(drawn.iter().filter(|_| on));
            on
        };
        let vulkan = !portable;
        draw(rng, vulkan && has(Family::Scalar), 20, &[Feature::Int8]);
        draw(rng, vulkan && has(Family::Scalar), 28, &[Feature::Int16]);
        draw(rng, vulkan && has(Family::Scalar), 20, &[Feature::Float16]);
        let longs = draw(rng, vulkan, 35, &[Feature::Int64]);
        draw(
            rng,
            longs && has(Family::Atomic),
            85,
            &[Feature::BufferInt64Atomics, Feature::SharedInt64Atomics],
        );
        draw(
            rng,
            vulkan && has(Family::Atomic),
            25,
            &[Feature::BufferFloatAdd, Feature::SharedFloatAdd],
        );
        draw(
            rng,
            vulkan,
            if longs { 30 } else { 15 },
            &[Feature::DeviceAddress],
        );
        let explicit = draw(
            rng,
            vulkan && has(Family::Barrier),
            10,
            &[Feature::ExplicitLayout],
        );
        draw(rng, !explicit, 15, &[Feature::ZeroInitialise]);
        // Subgroup scope comes with the other unusual scopes and orders.
        draw(rng, true, 35, &[Feature::SubgroupBasic]);
        let vulkan_model = draw(rng, true, 30, &[Feature::MemoryModel]);
        draw(rng, vulkan_model, 40, &[Feature::DeviceScope]);
        let subgroups = [
            Feature::SubgroupBasic,
            Feature::SubgroupVote,
            Feature::SubgroupBallot,
            Feature::SubgroupArithmetic,
        ];
        draw(rng, has(Family::Subgroup), 100, &subgroups);
        draw(
            rng,
            has(Family::Subgroup),
            85,
            &[Feature::SubgroupShuffle, Feature::SubgroupShuffleRelative],
        );
        draw(
            rng,
            has(Family::Subgroup) && longs,
            70,
            &[Feature::SubgroupExtendedTypes],
        );
        let maximal_reconvergence = draw(
            rng,
            has(Family::Subgroup),
            25,
            &[Feature::MaximalReconvergence],
        );
        let sized = draw(
            rng,
            has(Family::Subgroup),
            15,
            &[Feature::SubgroupSizeControl],
        );

        let stress_workgroups = if has(Family::Stress) && rng.percent(60) {
            rng.range(1, 3)
        } else {
            0
        };
        let size = workgroup_size(rng, if has(Family::Subgroup) { 128 } else { 1024 });
        let mut workgroups = match size.iter().product::<u32>() {
            257.. => [rng.range(1, 2), 1, 1],
            65.. => [rng.range(1, 3), 1, 1],
            _ => rng.weighted(&[
                (5, [1, 1, 1]),
                (7, [2, 1, 1]),
                (3, [3, 1, 1]),
                (1, [2, 2, 1]),
                (1, [1, 1, 2]),
                (1, [1, 3, 1]),
            ]),
        };
        if stress_workgroups > 0 {
            workgroups = [workgroups[0] + stress_workgroups, 1, 1];
        }
        // A pipeline may ask for only so many subgroups per workgroup; a device that allows
        // fewer than eight skips the case when it comes to run it.
        let subgroup_size = Some(rng.pick(&[4, 8, 16, 32, 64]))
            .filter(|lanes| sized && size.iter().product::<u32>() <= lanes * 8);
        let launch = Launch {
            size,
            workgroups,
            passes: rng.weighted(&[(22, 1), (2, 2), (1, 3)]),
            subgroup_size,
        };

        let model = rng.pick(&[MemoryModel::VulkanPerAccess, MemoryModel::VulkanPerBarrier]);
        let options = Options {
            model: if vulkan_model {
                model
            } else {
                MemoryModel::Glsl450
            },
            ssa: rng.percent(50),
            maximal_reconvergence,
        };
        let (least, most) =
            rng.weighted(&[(4, (2, 8)), (52, (9, 30)), (40, (31, 70)), (4, (71, 160))]);
        let drawn = rng.range(least, most);
        let statements = settings
            .statements
            .map_or(drawn, |count| count.min(Settings::MAX_STATEMENTS));
        Self {
            needs: Needs {
                features,
                portable,
                launch,
            },
            options,
            families,
            statements,
            stress_workgroups,
        }
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.needs.features.contains(&feature)
    }

    /// Whether scopes and orders other than the usual ones are drawn.
    pub fn varied_sync(&self) -> bool {
        self.has(Feature::SubgroupBasic)
    }

    pub fn taste(&self, rng: &mut Rng) -> Taste {
        let scalar = self.families.contains(&Family::Scalar);
        let mut kinds: Vec<_> = KINDS
            .iter()
            .filter(|(_, family, _)| family.is_none_or(|family| self.families.contains(&family)))
            .map(|&(kind, _, weight)| (weight * rng.weighted(&[(3, 0), (13, 2), (4, 6)]), kind))
            .collect();
        kinds.push((4, Kind::Update));

        let present =
            |scalar: &Scalar| Feature::for_scalar(*scalar).is_none_or(|feature| self.has(feature));
        let integers = [
            Scalar::U32,
            Scalar::U32,
            Scalar::I32,
            Scalar::U8,
            Scalar::I8,
            Scalar::U16,
            Scalar::I16,
            Scalar::U64,
            Scalar::I64,
        ];
        let integers: Vec<_> = integers.into_iter().filter(present).collect();
        let uses_floats = scalar && rng.percent(40) || self.has(Feature::Float16);
        let floats: Vec<_> = [Scalar::F32, Scalar::F16]
            .into_iter()
            .filter(|float| uses_floats && present(float))
            .collect();

        let dense = rng.percent(if scalar { 45 } else { 15 });
        if dense {
            kinds.push((rng.pick(&[60, 200]), Kind::Update));
        }
        let share = if scalar { rng.pick(&[30, 70, 100]) } else { 20 };
        let basic = [Op::ULess, Op::SLess, Op::IMul];
        let mut ops = basic.to_vec();
        for &op in Op::ALL {
            let row = op.row();
            let typed = row
                .scalars
                .iter()
                .any(|s| *s == Scalar::Bool || integers.contains(s) || floats.contains(s));
            if rng.percent(share) && typed && (row.wgsl.is_some() || !self.needs.portable) {
                ops.push(op);
            }
        }
        let mut spine = Vec::new();
        let nesting = if self.statements < 9 {
            15
        } else {
            rng.weighted(&[(1, 0), (1, 45), (2, 75), (2, 90)])
        };
        for kind in [Kind::Loop, Kind::Loop, Kind::If, Kind::Switch, Kind::Call] {
            if rng.percent(nesting) {
                spine.insert(rng.below(spine.len() as u32 + 1) as usize, kind);
            }
        }
        Taste {
            spine,
            kinds,
            ops,
            integers,
            floats,
            vectors: rng.pick(if scalar {
                &[0, 15, 40, 70]
            } else {
                &[0, 0, 10, 40]
            }),
            literals: rng.pick(if dense { &[25, 40, 55] } else { &[10, 25, 45] }),
            reuse: if dense { 96 } else { rng.pick(&[55, 75]) },
            uniform_inputs: rng.weighted(&[(6, 15), (1, 60), (if dense { 4 } else { 1 }, 100)]),
            folded: rng.weighted(&[(4, 15), (2, 60), (1, 100)]),
            overwrites: if dense { 85 } else { 50 },
            registers: if dense { rng.range(2, 8) } else { 0 },
            uniform_flow: if self
                .families
                .iter()
                .any(|f| matches!(f, Family::Barrier | Family::Subgroup))
            {
                rng.pick(&[50, 70, 90])
            } else {
                rng.pick(&[15, 50])
            },
            expr_depth: rng.pick(if scalar { &[1, 2, 2, 3] } else { &[0, 1, 1, 2] }),
            hoard: self.statements > 70 && rng.percent(50),
            views: !self.needs.portable && rng.percent(20),
        }
    }
}

fn workgroup_size(rng: &mut Rng, most: u32) -> [u32; 3] {
    let size = match rng.below(100) {
        0..6 => [1, 1, 1],
        6..22 => [rng.range(2, 8), 1, 1],
        22..42 => [rng.pick(&[8, 16, 32, 64]), 1, 1],
        42..68 => [rng.range(9, 72), 1, 1],
        68..82 => [rng.range(1, 12), rng.range(2, 6), 1],
        82..92 => [rng.range(1, 6), rng.range(1, 4), rng.range(2, 3)],
        92..99 => [rng.pick(&[96, 97, 128, 130, 256]), 1, 1],
        _ => rng.pick(&[
            [512, 1, 1],
            [32, 32, 1],
            [1024, 1, 1],
            [10, 10, 7],
            [333, 1, 1],
        ]),
    };
    if size.iter().product::<u32>() > most {
        [most, 1, 1]
    } else {
        size
    }
}

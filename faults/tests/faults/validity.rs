use std::sync::LazyLock;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use shaderfarm_faults::{Fault, catalogue, full_catalogue, plant};

use crate::tools::{bytes, glslc, pipe, rewrites, words};

static MODULES: LazyLock<Vec<(&str, Vec<u32>)>> = LazyLock::new(|| {
    let glsl = include_str!("shaders/everything.comp");
    let assembled = pipe(
        "spirv-as --target-env vulkan1.1spv1.4 -o - -",
        include_bytes!("shaders/unspellable.spvasm"),
    );
    vec![
        ("load-store form", glslc("--target-env=vulkan1.1", glsl)),
        (
            "phi form",
            glslc("--target-env=vulkan1.2 -O -DMEMORY_MODEL", glsl),
        ),
        ("assembly", words(&assembled.unwrap())),
        ("naga", naga(include_str!("shaders/mixed.wgsl"))),
    ]
});

fn naga(wgsl: &str) -> Vec<u32> {
    let module = naga::front::wgsl::parse_str(wgsl).unwrap();
    let info = naga::valid::Validator::new(Default::default(), Default::default())
        .validate(&module)
        .unwrap();
    let options = naga::back::spv::Options {
        lang_version: (1, 3),
        ..Default::default()
    };
    naga::back::spv::write_vec(&module, &info, &options, None).unwrap()
}

fn assert_stays_valid(faults: &[Fault]) {
    for (name, module) in MODULES.iter() {
        if let Some(faulty) = plant(faults, module) {
            assert_ne!(&faulty, module);
            if let Err(error) = pipe("spirv-val --target-env vulkan1.2 -", &bytes(&faulty)) {
                panic!("{name} with {faults:?}: {error}");
            }
        }
    }
}

#[test]
fn every_rewrite_finds_a_site() {
    let mut idle = rewrites();
    idle.retain(|&fault| {
        MODULES
            .iter()
            .all(|(_, module)| plant(&[fault], module).is_none())
    });
    assert_eq!(idle, []);
}

#[test]
fn every_rewrite_leaves_modules_valid() {
    // Faults share a run of the validator unless they would compete for sites.
    let overlaps = [
        "atomic",
        "subgroup-reduce",
        "subgroup-inclusive",
        "subgroup-exclusive",
    ];
    let (wide, narrow): (Vec<_>, Vec<_>) = rewrites()
        .into_iter()
        .partition(|fault| overlaps.contains(&fault.operation()));
    for faults in [wide, narrow] {
        let operations: Vec<_> = faults
            .chunk_by(|a, b| a.operation() == b.operation())
            .collect();
        for round in 0..operations
            .iter()
            .map(|rewrites| rewrites.len())
            .max()
            .unwrap()
        {
            assert_stays_valid(
                &operations
                    .iter()
                    .filter_map(|rewrites| rewrites.get(round).copied())
                    .collect::<Vec<_>>(),
            );
        }
    }
}

#[test]
fn any_mix_of_faults_leaves_modules_valid() {
    let (all, mut random) = (full_catalogue(), ChaCha8Rng::seed_from_u64(1));
    for _ in 0..8 {
        assert_stays_valid(&[(); 100].map(|()| all[random.next_u32() as usize % all.len()]));
    }
}

#[test]
fn damaged_modules_cause_no_panic() {
    let (faults, mut random) = (catalogue(), ChaCha8Rng::seed_from_u64(2));
    let module = &MODULES[2].1;
    assert_eq!(plant(&faults, &[]), None);
    assert_eq!(plant(&faults, &module[..8]), None);
    for _ in 0..500 {
        let mut damaged = module.clone();
        damaged[random.next_u32() as usize % module.len()] ^= 1 << (random.next_u32() % 20);
        plant(&faults, &damaged);
    }
}

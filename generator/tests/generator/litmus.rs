//! Litmus tests: the model's verdicts, the harness's validity, and the search.

use std::process::Command;

use ir::{Abilities, interpret};

use crate::generator::litmus::{self, Case, Class, Search, Tuning, Variant};
use crate::generator::{Family, Settings};

fn device(feature: &str) -> Abilities {
    Abilities {
        features: [feature.into()].into(),
        max_invocations: 1024,
        max_workgroup_size: [1024; 3],
        max_workgroup_bytes: 16384,
        subgroup_sizes: Vec::new(),
    }
}

fn all_variants(feature: &str) -> Vec<Case> {
    let mut cases = Vec::new();
    for test in litmus::tests() {
        let case = |variant| Case::new(test.clone(), variant, Tuning::default(), &device(feature));
        cases.extend(test.variants().into_iter().filter_map(case));
    }
    cases
}

/// Variants in turn, each with other parameters drawn from all that the search can reach.
fn varied(feature: &str, step: usize) -> Vec<Case> {
    let cases = all_variants(feature).into_iter().step_by(step).zip(0..);
    let vary = |(case, seed): (Case, u64)| {
        let mut search = Search::new(Tuning::default(), 1024, seed);
        let start = search.propose();
        search.record(start, 0.0);
        Case::new(case.test, case.variant, search.propose(), &device(feature)).unwrap()
    };
    cases.map(vary).collect()
}

fn verdict(case: &Case) -> &'static str {
    let class = case.classes()[case.test.target().0 as usize];
    class.rule().map_or(class.name(), |rule| rule.name())
}

/// Worked out by hand from the model. Where every access is a read-modify-write, each reads the
/// one before it, so every step of a cycle synchronises.
#[test]
fn each_outcome_is_forbidden_just_where_the_model_says() {
    let cases = all_variants("vulkanMemoryModel");
    assert_eq!(cases.len(), 258);
    for case in cases {
        let [_, ordering, accesses] = case.variant.words();
        let synchronised = match ordering {
            "relaxed" => "weak",
            "fenced" => "fence-synchronisation",
            other => other,
        };
        let expected = match case.test.name() {
            "message-passing" | "store" | "load-buffering" => synchronised,
            "read" | "store-buffering" | "2+2-write" | "iriw" if accesses == "rmw" => synchronised,
            "read" | "store-buffering" | "2+2-write" | "iriw" => "weak",
            "atomicity" => "atomicity",
            name if name.starts_with("co") => "coherence",
            _ => "barrier-synchronisation",
        };
        assert_eq!(verdict(&case), expected, "{} {}", case.test, case.variant);
        let has_control = !["weak", "coherence", "atomicity"].contains(&expected);
        let control = case.control();
        assert_eq!(control.is_some(), has_control);
        let allowed = ["weak", "sequential"];
        assert!(control.is_none_or(|control| allowed.contains(&verdict(&control))));
    }
}

#[test]
fn enumeration_tells_sequential_from_interleaved_outcomes() {
    let cases = all_variants("wgsl");
    let of = |name: &str, wanted: Class| -> Vec<_> {
        let case = cases.iter().find(|case| case.test.name() == name).unwrap();
        let outcomes = case.test.outcomes().zip(case.classes());
        let found = outcomes.filter(|(_, class)| *class == wanted);
        found.map(|(outcome, _)| case.test.spell(outcome)).collect()
    };
    let passing = |class| of("message-passing", class);
    assert_eq!(passing(Class::Sequential), ["r0=0 r1=0", "r0=1 r1=1"]);
    assert_eq!(passing(Class::Interleaved), ["r0=0 r1=1"]);
    assert_eq!(passing(Class::Weak), ["r0=1 r1=0"]);
    assert_eq!(passing(Class::Forbidden(litmus::Rule::ReadsFrom)).len(), 12);
    assert_eq!(of("store-buffering", Class::Interleaved), ["r0=1 r1=1"]);
    assert_eq!(of("barrier-store-store", Class::Sequential), ["x=2"]);
    assert_eq!(of("iriw", Class::Weak), ["r0=1 r1=0 r2=1 r3=0"]);
    // On one location, coherence leaves only what some interleaving gives.
    for name in [
        "corr",
        "corr4",
        "coww",
        "cowr",
        "corw1",
        "corw2",
        "atomicity",
    ] {
        assert!(of(name, Class::Weak).is_empty(), "{name}");
    }
}

#[test]
fn a_release_sequence_carries_on_through_read_modify_writes_only() {
    let variant = Variant {
        ordering: litmus::Ordering::Fenced,
        ..Variant::PLAINEST
    };
    for (middle, expected) in [
        ("r2=y=2", "fence-synchronisation"),
        ("r2=y y=2", "fence-synchronisation"),
        ("y=2", "sequential"),
    ] {
        let seen = if middle == "y=2" { "" } else { "r2=1" };
        let test = format!("t: x=1 y=1 | {middle} | r0=y r1=x => r0=2 r1=0 {seen}");
        let (test, device) = (test.parse().unwrap(), device("vulkanMemoryModel"));
        let case = Case::new(test, variant, Tuning::default(), &device).unwrap();
        assert_eq!(verdict(&case), expected, "{middle}");
    }
}

#[test]
fn a_device_without_orders_and_fences_gets_only_relaxed_variants() {
    for feature in ["wgsl", "spirv"] {
        let cases = all_variants(feature);
        assert_eq!(cases.len(), 96);
        assert!(
            cases
                .iter()
                .all(|case| case.variant.words()[1] == "relaxed")
        );
    }
    let mut fenced = all_variants("vulkanMemoryModel");
    fenced.retain(|case| !case.variant.is_portable());
    assert!(fenced.iter().all(|case| !case.runs_on(&device("wgsl"))));
}

#[test]
fn harnesses_pass_the_validator_and_spirv_val() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.spv");
    for case in [varied("vulkanMemoryModel", 5), varied("spirv", 5)].concat() {
        for kernel in case.kernels() {
            assert_eq!(kernel.program.validate(), Ok(()), "{case:?}");
            let words = ir::spirv::emit(&kernel.program).words;
            let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
            std::fs::write(&path, bytes).unwrap();
            let mut validator = Command::new("spirv-val");
            let status = validator
                .args(["--target-env", "vulkan1.1"])
                .arg(&path)
                .status();
            assert!(
                status.expect("spirv-val is installed").success(),
                "{case:?}"
            );
        }
    }
}

#[test]
fn harnesses_are_valid_wgsl() {
    for case in varied("wgsl", 1) {
        for kernel in case.kernels() {
            assert_eq!(kernel.program.validate_for_webgpu(), Ok(()), "{case:?}");
            let module = naga::front::wgsl::parse_str(&ir::text::wgsl(&kernel.program)).unwrap();
            let mut validator = naga::valid::Validator::new(Default::default(), Default::default());
            validator.validate(&module).unwrap();
        }
    }
}

/// Only the barrier tests have plain accesses, and one result. So the interpreter can check that
/// the harness gives each instance cells of its own, in bounds.
#[test]
fn no_two_instances_share_a_cell() {
    let barriers = all_variants("wgsl")
        .into_iter()
        .filter(|case| case.test.has_barrier());
    let barriers: Vec<_> = barriers.collect();
    for (index, other) in varied("wgsl", 2).iter().enumerate() {
        let Case { test, variant, .. } = barriers[index % barriers.len()].clone();
        let tuning = Tuning {
            workgroups: 2 + index as u32 % 4,
            workgroup_size: 2 + index as u32 * 3,
            spin: 0,
            before: Default::default(),
            beside: Default::default(),
            ..*other.tuning()
        };
        let variant = Variant {
            accesses: litmus::Accesses::LoadStore,
            ..variant
        };
        let case = Case::new(test, variant, tuning, &device("wgsl")).unwrap();
        for litmus::Kernel { program, buffers } in case.kernels() {
            let mut input = vec![Vec::new(); program.memories.len()];
            for (memory, buffer) in buffers {
                input[memory.0] = buffer.initial;
            }
            let inputs = vec![ir::Input(input)];
            if let Err(why) = interpret::run(&ir::Case { program, inputs }) {
                panic!("{why}: {case:?}");
            }
        }
    }
}

#[test]
fn a_stored_case_reads_back_and_is_told_from_a_generated_one() {
    for case in varied("vulkanMemoryModel", 7) {
        assert_eq!(Case::decode(&case.encode()).unwrap(), Some(case));
    }
    let generated = crate::generator::generate(&Settings::default(), 1).only(0);
    assert_eq!(Case::decode(&generated.encode()).unwrap(), None);

    let stored = r#"litmus
        {"test": "mine: y=2 x=1 | r0=x r1=y => r0=1 r1=0", "model": "VulkanPerBarrier", "rounds": 9,
         "variant": {"placement": "within", "ordering": "fenced", "accesses": "load-store"},
         "tuning": {"workgroups": 0, "workgroup_size": 99999, "stride": 0}}"#;
    let case = Case::decode(stored.as_bytes()).unwrap().unwrap();
    assert_eq!(verdict(&case), "fence-synchronisation");
    assert_eq!(case.kernels()[0].program.validate(), Ok(()));
    for (good, bad) in [
        ("y=2", "y=7"),
        ("VulkanPerBarrier", "Glsl450"),
        ("r1=0", "r3=0"),
    ] {
        assert!(Case::decode(stored.replace(good, bad).as_bytes()).is_err());
    }
}

#[test]
fn few_seeds_are_litmus_cases_unless_the_family_is_named() {
    let share = |families: &[Family], portable| {
        let settings = Settings {
            families: families.into(),
            portable,
            ..Settings::default()
        };
        let draws = (0..8192).filter_map(|seed| litmus::draw(&settings, seed));
        let draws: Vec<_> = draws.collect();
        assert!(!portable || draws.iter().all(|draw| draw.needs().portable));
        draws.len()
    };
    assert!((2..20).contains(&share(&[], false)));
    assert!((200..320).contains(&share(&[Family::Litmus, Family::Atomic], true)));
    assert_eq!(share(&[Family::Atomic], false), 0);
    assert_eq!(share(&[Family::Litmus], false), 8192);
}

#[test]
fn the_search_beats_as_many_random_draws() {
    let score = |it: &Tuning| {
        let good = [
            it.workgroup_size == 512,
            it.reversed,
            it.stripe == 8,
            it.stride == 4,
            it.scatter[1] == 1,
            it.before.rounds > 0,
            it.spin == 4,
        ];
        f64::from(1 << good.iter().filter(|&&is| is).count())
    };
    let (mut searched, mut drawn) = (0.0, 0.0);
    for seed in 0..10 {
        let mut search = Search::new(Tuning::default(), 1024, seed);
        let mut luckiest = 0.0_f64;
        for round in 0..250 {
            let candidate = search.propose();
            search.record(candidate, score(&candidate));
            let mut fresh = Search::new(Tuning::default(), 1024, 1000 * seed + round);
            let start = fresh.propose();
            fresh.record(start, 0.0);
            luckiest = luckiest.max(score(&fresh.propose()));
        }
        searched += search.ranking()[0].1;
        drawn += luckiest;
    }
    assert!(searched > 2.0 * drawn, "{searched} against {drawn}");
}

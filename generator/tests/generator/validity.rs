//! Every case is valid for us, and for validators that we did not write.

use std::process::Command;

use ir::{Case, Feature, interpret};
use xxhash_rust::xxh3::Xxh3;

use crate::generator::{self, Family, Settings};
use crate::{cases, portable};

fn assert_sound(settings: Settings, usual: u64) {
    for (seed, case) in cases(settings.clone(), usual) {
        let source = || ir::text::glsl(&case.program);
        case.program
            .validate()
            .unwrap_or_else(|why| panic!("seed {seed}: {why}"));
        if let Err(why) = interpret::run(&case) {
            panic!("seed {seed} of {settings:?}: {why}\n{}", source());
        }
        let (drawn, used) = (generator::needs(&settings, seed), case.program.needs());
        assert!(
            used.features.is_subset(&drawn.features),
            "seed {seed}: {used:?} beyond {drawn:?}"
        );
        assert_eq!(used.launch, drawn.launch);
        if drawn.portable {
            assert_eq!(
                case.program.validate_for_webgpu(),
                Ok(()),
                "seed {seed}:\n{}",
                source()
            );
        }
        assert_eq!(
            ir::lower::for_vulkan(&case.program).validate(),
            Ok(()),
            "seed {seed}"
        );
        assert!(case.inputs.len() >= 16);
    }
}

#[test]
fn cases_pass_the_validator_and_the_interpreters_checks() {
    assert_sound(Settings::default(), 2000);
}

#[test]
fn the_interpreters_short_cuts_change_no_result() {
    struct Watching;
    impl interpret::Observer for Watching {}
    for (seed, case) in cases(Settings::default(), 200) {
        assert_eq!(
            interpret::run(&case.only(0)),
            interpret::observe(&case.only(0), &mut Watching),
            "seed {seed}"
        );
    }
}

#[test]
fn each_family_is_sound_alone() {
    for family in Family::ALL {
        assert_sound(
            Settings {
                families: vec![family],
                ..Settings::default()
            },
            150,
        );
    }
}

#[test]
fn very_large_programs_are_sound() {
    let settings = Settings {
        statements: Some(3000),
        ..Settings::default()
    };
    for seed in 0..5 {
        let case = generator::generate(&settings, seed);
        assert_eq!(case.program.validate(), Ok(()));
        assert!(interpret::run(&case.only(0)).is_ok());
        assert!(case.program.statements().len() > 2000);
    }
}

#[test]
fn a_stored_case_reads_back_whole() {
    for (_, case) in cases(Settings::default(), 100) {
        assert_eq!(Case::decode(&case.only(0).encode()).unwrap(), case.only(0));
    }
}

fn run_tool(seed: u64, file: &str, contents: &[u8], command: &mut Command) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(file), contents).unwrap();
    let output = command
        .arg(file)
        .current_dir(&folder)
        .output()
        .expect("the tool is installed");
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "seed {seed}: {said}");
}

fn spirv_bytes(case: &Case) -> Vec<u8> {
    ir::spirv::emit(&case.program)
        .words
        .iter()
        .flat_map(|word| word.to_le_bytes())
        .collect()
}

/// Tools from before 2024 do not know this extension.
fn needs_recent_tools(case: &Case) -> bool {
    case.program.options.maximal_reconvergence
}

#[test]
fn spirv_passes_spirv_val() {
    let version = Command::new("spirv-val")
        .arg("--version")
        .output()
        .expect("spirv-val is installed");
    let old = ["v2022", "v2023"]
        .iter()
        .any(|year| String::from_utf8_lossy(&version.stdout).contains(year));
    for (seed, case) in
        cases(Settings::default(), 600).filter(|(_, case)| !(old && needs_recent_tools(case)))
    {
        let explicit = case
            .program
            .needs()
            .features
            .contains(&Feature::ExplicitLayout);
        let target = if explicit {
            "vulkan1.1spv1.4"
        } else {
            "vulkan1.1"
        };
        run_tool(
            seed,
            "a.spv",
            &spirv_bytes(&case),
            Command::new("spirv-val").args(["--target-env", target]),
        );
    }
}

#[test]
fn glsl_passes_glslc() {
    for (seed, case) in
        cases(Settings::default(), 100).filter(|(_, case)| !needs_recent_tools(case))
    {
        let source = ir::text::glsl(&case.program);
        run_tool(
            seed,
            "a.comp",
            source.as_bytes(),
            Command::new("glslc").args(["-c", "--target-env=vulkan1.2"]),
        );
    }
}

fn nagas_refusal(source: &str) -> Option<String> {
    use naga::valid::{Capabilities, ValidationFlags, Validator};
    match naga::front::wgsl::parse_str(source) {
        Err(error) => Some(error.emit_to_string(source)),
        Ok(module) => {
            let checked =
                Validator::new(ValidationFlags::all(), Capabilities::default()).validate(&module);
            checked.err().map(|error| error.emit_to_string(source))
        }
    }
}

/// naga 31 takes a `let` for a constant, and so refuses operands that WGSL refuses only in
/// constant expressions, which a `let` never is. Campaigns report that; here it is told from a
/// mistake of ours by making each `let` a `var`, which changes nothing else.
#[test]
fn wgsl_passes_naga() {
    for (seed, mut case) in cases(portable(), 500) {
        if let Some(refusal) = nagas_refusal(&ir::text::wgsl(&case.program)) {
            println!("seed {seed}: {refusal}");
            case.program
                .vars
                .iter_mut()
                .for_each(|var| var.terse = false);
            assert_eq!(
                nagas_refusal(&ir::text::wgsl(&case.program)),
                None,
                "seed {seed}"
            );
        }
    }
}

/// If this fails because the generator was changed on purpose, raise `VERSION` with the digest.
#[test]
fn a_seed_gives_the_same_bytes_everywhere() {
    let mut digest = Xxh3::new();
    for seed in 0..200 {
        let case = generator::generate(&Settings::default(), seed);
        digest.update(&spirv_bytes(&case));
        let words = case
            .inputs
            .iter()
            .flat_map(|input| input.0.iter().flatten());
        words.for_each(|word| digest.update(&word.to_le_bytes()));
    }
    assert_eq!(
        (generator::VERSION, digest.digest()),
        (2, 8597047127179867164)
    );
}

use std::collections::BTreeSet;

use shaderfarm_faults::{Context, DeviceTraits, Fault, Processor, catalogue, full_catalogue};

use crate::tools::fault;

#[test]
fn the_default_catalogue_covers_every_rewrite_context_and_variant() {
    let (sample, full) = (catalogue(), full_catalogue());
    assert!((400..=600).contains(&sample.len()), "{}", sample.len());
    assert!(BTreeSet::from_iter(&sample).is_subset(&BTreeSet::from_iter(&full)));
    let distinct = |faults: &[Fault], aspect: fn(&Fault) -> String| {
        faults.iter().map(aspect).collect::<BTreeSet<_>>()
    };
    let aspects: [fn(&Fault) -> String; 3] = [
        Fault::rewrite_name,
        |fault| fault.context().to_string(),
        |fault| {
            fault
                .to_string()
                .split('@')
                .next()
                .unwrap()
                .replace(&fault.rewrite_name(), "")
        },
    ];
    for aspect in aspects {
        assert_eq!(distinct(&sample, aspect), distinct(&full, aspect));
    }
    assert_eq!(Context::all().len(), 15);
    println!(
        "{} rewrites, {} by default, {} in all",
        crate::tools::rewrites().len(),
        sample.len(),
        full.len()
    );
}

#[test]
fn every_name_parses_back_to_its_fault() {
    for known in full_catalogue() {
        assert_eq!(fault(&known.to_string()), known);
    }
    assert_eq!(
        fault("iadd-to-isub@branch+loop").to_string(),
        "iadd-to-isub@loop+branch"
    );
    assert_eq!(fault("iadd-to-isub@anywhere").to_string(), "iadd-to-isub");
}

#[test]
fn a_wrong_name_is_refused_with_the_part_at_fault() {
    for (name, complaint) in [
        ("", "unknown fault \"\""),
        ("iadd-to-fadd@loop", "unknown fault \"iadd-to-fadd\""),
        ("iadd-to-isub@while", "unknown context \"while\""),
        ("iadd-to-isub@loop+branch+call", "unknown context"),
        (
            "fadd-to-fsub.i8",
            "fadd has no variant \"i8\": it has f16, vector",
        ),
    ] {
        let error = name.parse::<Fault>().unwrap_err().to_string();
        assert!(error.starts_with(complaint), "{error}");
    }
}

#[test]
fn faults_name_the_features_that_they_need() {
    assert!(fault("iadd-to-isub@loop").features().is_empty());
    assert_eq!(fault("iadd-to-isub.i64").features(), ["shaderInt64"]);
    assert_eq!(fault("subgroup-all-to-any").features(), ["subgroupVote"]);
    assert_eq!(
        fault("atomic-add-split.address").features(),
        ["bufferDeviceAddress"]
    );
    assert_eq!(
        fault("fence-no-visibility").features(),
        ["vulkanMemoryModel"]
    );
}

#[test]
fn only_missing_features_and_the_processor_make_a_fault_unobservable() {
    let features: BTreeSet<_> = full_catalogue()
        .iter()
        .flat_map(Fault::features)
        .map(String::from)
        .collect();
    let hidden = |name, processor| {
        fault(name)
            .unobservable(&DeviceTraits {
                processor,
                features: features.clone(),
            })
            .is_some()
    };
    let gpu = DeviceTraits {
        processor: Processor::Gpu,
        features: features.clone(),
    };
    assert!(
        full_catalogue()
            .iter()
            .all(|fault| fault.unobservable(&gpu).is_none())
    );
    assert!(
        hidden("fence-dropped", Processor::X86) && !hidden("fence-dropped", Processor::OtherCpu)
    );
    assert!(hidden("atomic-scope-to-workgroup", Processor::OtherCpu));
    assert!(
        !hidden("barrier-dropped", Processor::X86)
            && !hidden("atomic-exchange-split", Processor::X86)
    );
    let bare = DeviceTraits {
        features: BTreeSet::new(),
        ..gpu
    };
    assert!(fault("sext-to-zext").unobservable(&bare).is_some());
    assert!(fault("fadd-to-fsub.f16").unobservable(&bare).is_some());
    assert!(fault("fadd-to-fsub").unobservable(&bare).is_none());
}

//! The files of an export, and its report.

use std::collections::BTreeMap;

use proto::*;

use crate::life_cycle::{found_on, meets};
use crate::support::{Farm, PASSES, device, fails, fails_variant, reduced, via_wgpu, wrong};

async fn export(farm: &Farm, id: &str, for_suite: bool) -> BTreeMap<String, String> {
    let request = ExportRequest {
        id: id.into(),
        for_suite,
    };
    let bundle = farm.control().export(request).await.unwrap().into_inner();
    let entry = |(path, contents)| (path, String::from_utf8_lossy(contents).into());
    bundle.entries().map(entry).collect()
}

#[tokio::test]
async fn a_report_opens_with_the_newest_failing_release_and_what_came_before_and_after() {
    let (farm, id) = found_on(&device("a", "2.0")).await;
    for (version, check, parts) in [
        (
            "1.0",
            PASSES,
            [
                "a 2.0 via vulkan, in every run.",
                "**regression**: the last good release is 1.0",
            ],
        ),
        ("3.0", PASSES, ["on a device, a 2.0", "**fixed** in 3.0"]),
        (
            "4.0",
            fails(1),
            [
                "wrong result on a device, a 4.0",
                "is 3.0, and the first bad one 4.0",
            ],
        ),
    ] {
        meets(&farm, &id, device("a", version), check).await;
        let report = &export(&farm, &id, false).await["report.md"];
        let opening = report.lines().nth(2).unwrap();
        assert!(parts.iter().all(|part| opening.contains(part)), "{opening}");
    }
}

#[tokio::test]
async fn the_variant_that_a_kind_fails_is_exported_under_its_present_number() {
    let (farm, id) = found_on(&device("a", "1.0")).await;
    let mut agent = farm.join(&device("a", "1.0")).await;
    agent.find(wrong(), reduced(&["x", "z"], 9)).await;
    meets(&farm, &id, device("b", "1.0"), fails_variant(1)).await;
    agent.find(wrong(), reduced(&["x", "y"], 5)).await;
    let files = export(&farm, &id, false).await;
    assert!(
        files
            .keys()
            .eq(["report.md", "repro.amber", "variant-3/repro.amber"])
    );
    assert_eq!(files["variant-3/repro.amber"], "xz");
    for part in [
        "## Variant 3",
        "run on b device, b 1.0",
        "`variant-3/repro.amber`",
    ] {
        assert!(files["report.md"].contains(part), "{}", files["report.md"]);
    }
}

#[tokio::test]
async fn a_translators_finding_leads_with_wgsl_and_puts_no_script_in_a_suite() {
    let farm = Farm::new().await;
    let mut agent = farm
        .join(&via_wgpu(device("a", "1.0"), "31.0.1 (naga 31.0.1)"))
        .await;
    for layer in [Blame::Driver, Blame::Naga, Blame::Browser] {
        let mut case = reduced(&[layer.name()], 3);
        case.essence.as_mut().unwrap().set_layer(layer);
        let file = |name: &str| File {
            name: name.into(),
            contents: Vec::new(),
        };
        let files = &mut case.reproducer.as_mut().unwrap().files;
        files.extend(["repro.wgsl", "repro.html"].map(file));
        let id = agent.find(wrong(), case).await;
        let is_drivers = layer == Blame::Driver;

        let report = &export(&farm, &id, false).await["report.md"];
        let place = |name| report.find(name).unwrap();
        assert_eq!(place("repro.amber") < place("repro.html"), is_drivers);
        assert!(report.contains("via wgpu 31.0.1 (naga 31.0.1)"), "{report}");

        let suite = export(&farm, &id, true).await;
        assert_eq!(suite.contains_key("repro.amber"), is_drivers);
        assert_eq!(suite["report.md"].contains(".amber"), is_drivers);
        assert!(suite.contains_key("repro.wgsl"));
    }
}

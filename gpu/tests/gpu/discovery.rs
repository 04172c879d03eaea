use std::path::PathBuf;

use crate::support::*;

fn behind(drivers: &[PathBuf]) -> Result<Vec<Device>, Error> {
    discover(
        &launcher(),
        &Discovery {
            drivers: drivers.into(),
            backends: vec![Backend::Vulkan],
        },
    )
}

#[test]
fn vulkan_devices_list_features_by_their_vulkan_names() {
    for device in devices(Backend::Vulkan) {
        for feature in ["spirv", "vulkan1.1", "subgroupBasic", "robustBufferAccess"] {
            assert!(device.has(feature), "{device:#?}");
        }
        assert!(
            device.max_invocations >= 128
                && device.max_workgroup_bytes >= 16384
                && device.subgroup_size > 0
        );
        assert!(!device.has("wgsl") && !device.driver_version.is_empty());
    }
}

#[test]
fn a_wgpu_device_has_the_identity_of_its_vulkan_twin() {
    let identity = |device: &Device| {
        [&device.vendor, &device.driver, &device.driver_version].map(String::clone)
    };
    for device in devices(Backend::Wgpu) {
        let twins: Vec<_> = devices(Backend::Vulkan)
            .iter()
            .filter(|twin| twin.is_twin_of(&device))
            .map(identity)
            .collect();
        assert_eq!(twins, [identity(&device)]);
        assert_eq!(Vec::from_iter(device.features), ["wgsl"]);
    }
}

#[test]
fn a_driver_named_twice_counts_once_but_another_build_counts_too() {
    let (real, other) = (devices(Backend::Vulkan).remove(0), unruly(Backend::Vulkan));
    assert_eq!(real.driver_version, other.driver_version);
    let [real, other] = [real, other].map(|device| device.address.icd.unwrap());
    let once = behind(std::slice::from_ref(&real)).unwrap();
    assert_eq!(behind(&[real.clone(), real.clone()]).unwrap(), once);
    assert_eq!(behind(&[real, other]).unwrap().len(), 2 * once.len());
}

#[test]
fn driver_settings_are_part_of_a_device() {
    let found = discover(
        &launcher()
            .with_env("RADV_DEBUG", "llvm")
            .with_env("UNRELATED", "1"),
        &Discovery::default(),
    )
    .unwrap();
    assert!(
        found
            .iter()
            .all(|device| device.settings["RADV_DEBUG"] == "llvm"
                && !device.settings.contains_key("UNRELATED"))
    );
}

#[test]
fn a_bad_driver_is_one_line_that_names_it() {
    let folder = tempfile::tempdir().unwrap();
    let manifest = |library| {
        format!(
            r#"{{"file_format_version":"1.0.0","ICD":{{"library_path":"{library}","api_version":"1.3.0"}}}}"#
        )
    };
    let files = [
        ("text.json", "hello".into()),
        ("other.json", "{}".into()),
        ("gone.json", manifest("./gone.so")),
        ("no driver.json", manifest("libm.so.6")),
    ];
    for (name, text) in &files {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    for name in files.iter().map(|(name, _)| *name).chain(["missing.json"]) {
        let told = behind(&[folder.path().join(name)]).unwrap_err().to_string();
        assert!(told.contains(name) && !told.contains('\n'), "{told}");
    }
    let real = devices(Backend::Vulkan).remove(0).address.icd.unwrap();
    assert_eq!(
        behind(&[folder.path().join("no driver.json"), real.clone()]).unwrap(),
        behind(&[real]).unwrap()
    );
}

#[test]
fn a_loader_that_cannot_be_loaded_is_named() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("libvulkan.so.1"), "broken").unwrap();
    let found = discover(
        &launcher().with_env("LD_LIBRARY_PATH", folder.path()),
        &Discovery::default(),
    );
    assert!(matches!(found, Err(Error::NoLoader(_))), "{found:?}");
}

use crate::support::{json, refused, shaderfarm, text};

#[test]
fn devices_are_listed_with_driver_version_and_back_end() {
    let listed = json(&mut shaderfarm(&["devices"]));
    let table = text(&mut shaderfarm(&["devices"]));
    for field in ["name", "driver", "driver_version", "backend"] {
        let value = listed[0][field].as_str().unwrap();
        assert!(
            !value.is_empty() && table.contains(value),
            "{field}: {table}"
        );
    }
}

#[test]
fn a_device_is_selected_by_index_or_by_name_in_any_case() {
    let by_index = json(&mut shaderfarm(&["devices", "--device", "0"]));
    assert_eq!(by_index.as_array().unwrap().len(), 1);
    let name = by_index[0]["name"].as_str().unwrap().to_uppercase();
    assert_eq!(
        json(&mut shaderfarm(&["devices", "--device", &name]))[0],
        by_index[0]
    );
}

#[test]
fn a_selector_that_matches_nothing_is_refused_without_steering_the_terminal() {
    let mut command = shaderfarm(&["devices", "--device", "no\x1b[2Jsuch"]);
    refused(&mut command, &["no\\u{1b}[2Jsuch", "shaderfarm devices"]);
}

#[test]
fn a_bad_option_is_one_line() {
    refused(
        &mut shaderfarm(&["devices", "--devise", "0"]),
        &["--devise", "--device"],
    );
    refused(
        &mut shaderfarm(&["devices", "--backend", "metal"]),
        &["metal", "vulkan"],
    );
}

#[test]
fn a_missing_driver_file_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let missing = folder.path().join("missing.json");
    refused(
        shaderfarm(&["devices", "--driver"]).arg(&missing),
        &["missing.json"],
    );
    refused(
        shaderfarm(&["devices"]).env("VK_DRIVER_FILES", &missing),
        &["missing.json"],
    );
}

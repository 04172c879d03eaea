//! Backups, and stores of every format version.

use std::path::{Path, PathBuf};

use crate::farm::{Background, Farm};
use crate::support::{json, refused, text};

#[test]
fn a_backup_of_a_running_coordinator_restores_into_another_and_a_damaged_one_into_none() {
    let (farm, other) = (Farm::with_fault("imul-to-iadd"), Farm::new());
    refused(&mut farm.on_store("store backup b"), &["no store"]);
    let findings = json(&mut farm.run("--seed 1 --cases 6 --no-reduce"))["findings"].clone();
    let serve =
        |farm: &Farm| Background::start(&mut farm.on_store("coordinator --listen 127.0.0.1:0"));
    let mut coordinators = [&farm, &other].map(serve);
    coordinators
        .iter_mut()
        .for_each(|coordinator| drop(coordinator.json()));
    text(&mut farm.on_store("store backup b"));
    refused(&mut farm.on_store("store restore b"), &["--replace"]);
    std::fs::write(farm.path("notes"), "mine").unwrap();
    refused(&mut farm.on_store("store backup notes"), &["no backup"]);

    let backup = std::fs::read_to_string(farm.path("b")).unwrap();
    for (contents, word) in [
        (backup[..backup.len() / 2].to_owned(), "damaged"),
        (backup.replacen("finding/", "finding/0", 1), "damaged"),
        (backup.replacen(" 1\n", " 2\n", 1), "upgrade"),
        (String::new(), "no backup"),
    ] {
        std::fs::write(other.path("b"), contents).unwrap();
        refused(&mut other.on_store("store restore b"), &[word]);
    }
    std::fs::write(other.path("b"), backup.replace('\n', "\r\n")).unwrap();
    text(&mut other.on_store("store restore b"));
    assert!(findings[0]["hits"].as_u64() > Some(0));
    assert_eq!(json(&mut other.on_store("findings list")), findings);
}

fn kept() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stores")
}

/// Without its tokens.
fn copy_store(from: &Path, to: &Path) {
    std::fs::create_dir_all(to.join("sled")).unwrap();
    for file in ["store.format", "sled/conf", "sled/db"] {
        std::fs::copy(from.join(file), to.join(file)).unwrap();
    }
}

/// Each folder holds a store, its backup, and what `findings list --json` said of it.
#[test]
fn a_store_and_a_backup_of_each_format_version_are_still_read() {
    let versions: Vec<_> = std::fs::read_dir(kept())
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(!versions.is_empty());
    for version in versions {
        let (copied, restored) = (Farm::new(), Farm::new());
        copy_store(&version.join("store"), &copied.path("the store"));
        text(
            restored
                .on_store("store restore")
                .arg(version.join("backup")),
        );
        let listed: Vec<serde_json::Value> =
            serde_json::from_slice(&std::fs::read(version.join("findings.json")).unwrap()).unwrap();
        for farm in [copied, restored] {
            for (now, then) in farm.list("findings list").iter().zip(&listed) {
                assert!(
                    then.as_object()
                        .unwrap()
                        .iter()
                        .all(|(key, value)| now[key] == *value),
                    "{now}"
                );
            }
            let exported = farm.list("export --all --out bugs");
            assert_eq!(exported.len(), listed.len());
            // The kept cases can still be decoded and run.
            let rechecked = farm.list("findings recheck --backend vulkan --device 0");
            assert!(
                rechecked[0]["devices"].to_string().contains("passes"),
                "{rechecked:?}"
            );
        }
    }
}

#[test]
#[ignore = "not a test: keeps a store of the present format, when that is new"]
fn keep_a_store() {
    let farm = Farm::with_fault("imul-to-iadd");
    text(&mut farm.run("--seed 1 --cases 6 --name lab"));
    let format = std::fs::read_to_string(farm.path("the store/store.format")).unwrap();
    let version = kept().join(format.trim());
    copy_store(&farm.path("the store"), &version.join("store"));
    text(farm.on_store("store backup").arg(version.join("backup")));
    let listed = text(&mut farm.on_store("findings list --json"));
    std::fs::write(version.join("findings.json"), listed).unwrap();
}

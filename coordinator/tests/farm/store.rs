use shaderfarm_coordinator::{Error, Store};

use crate::support::Farm;

#[tokio::test]
async fn a_store_names_its_coordinator_only_while_that_has_it() {
    let Farm { folder, server, .. } = Farm::new().await;
    assert!(matches!(Store::open(folder.path()), Err(Error::Busy(_))));
    assert!(Store::published(folder.path()).unwrap().as_ref() == Some(server.address()));
    let url = server.address().url.clone();
    server.stop().await.unwrap();
    // As a killed coordinator leaves it.
    std::fs::write(folder.path().join("coordinator.address"), url).unwrap();
    assert!(Store::published(folder.path()).unwrap().is_none());
}

#[cfg(unix)]
#[tokio::test]
async fn only_the_owner_can_read_the_token() {
    use std::os::unix::fs::PermissionsExt;
    let farm = Farm::new().await;
    let metadata = std::fs::metadata(Store::token_file(farm.folder.path())).unwrap();
    assert_eq!(metadata.permissions().mode() & 0o077, 0);
}

#[test]
fn a_store_of_a_newer_format_is_refused_untouched() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("store.format"), "2\n").unwrap();
    assert!(matches!(
        Store::open(folder.path()),
        Err(Error::Format { .. })
    ));
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
}

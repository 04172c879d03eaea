//! The ICD files that name Vulkan drivers.

use std::env::{split_paths, var_os};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::{Error, unix};

const SWIFTSHADER_FOLDERS: [&str; 4] = [
    "/usr/lib/chromium",
    "/usr/lib/chromium-browser",
    "/usr/lib64/chromium-browser",
    "/opt/google/chrome",
];

fn paths_in(variable: &str) -> Option<Vec<PathBuf>> {
    let paths: Vec<_> = split_paths(&var_os(variable)?)
        .filter(|path| !path.as_os_str().is_empty())
        .collect();
    (!paths.is_empty()).then_some(paths)
}

/// The drivers that the user chose, by argument or else by environment. A folder stands for its files.
pub fn chosen(drivers: &[PathBuf]) -> Result<Option<Vec<PathBuf>>, Error> {
    let given = (!drivers.is_empty()).then(|| drivers.to_vec());
    let Some(paths) = given
        .or_else(|| paths_in("VK_DRIVER_FILES"))
        .or_else(|| paths_in("VK_ICD_FILENAMES"))
    else {
        return Ok(None);
    };
    let mut files = Vec::new();
    for path in paths {
        let bad = |reason: String| Error::BadDriver {
            path: path.clone(),
            reason,
        };
        let absolute = std::path::absolute(&path).map_err(|error| bad(error.to_string()))?;
        if !absolute.is_dir() {
            library(&absolute).map_err(bad)?;
        }
        let found = expand(absolute);
        if found.is_empty() {
            return Err(bad("the folder holds no .json file".into()));
        }
        files.extend(found);
    }
    Ok(Some(files))
}

/// The files where the Vulkan loader looks, and Chromium's SwiftShader.
pub fn installed() -> Vec<PathBuf> {
    let home = |folder: &str| {
        std::env::home_dir()
            .map(|home| home.join(folder))
            .into_iter()
            .collect()
    };
    let roots = [
        paths_in("XDG_CONFIG_HOME").unwrap_or_else(|| home(".config")),
        paths_in("XDG_CONFIG_DIRS").unwrap_or_else(|| vec!["/etc/xdg".into()]),
        vec!["/usr/local/etc".into(), "/etc".into()],
        paths_in("XDG_DATA_HOME").unwrap_or_else(|| home(".local/share")),
        paths_in("XDG_DATA_DIRS")
            .unwrap_or_else(|| vec!["/usr/local/share".into(), "/usr/share".into()]),
    ];
    let folders = roots
        .into_iter()
        .flatten()
        .map(|root| root.join("vulkan/icd.d"));
    let added = paths_in("VK_ADD_DRIVER_FILES").unwrap_or_default();
    let swiftshader = SWIFTSHADER_FOLDERS
        .iter()
        .map(|folder| Path::new(folder).join("vk_swiftshader_icd.json"));
    let files = added
        .into_iter()
        .chain(folders)
        .flat_map(expand)
        .chain(swiftshader);
    files.filter(|file| library(file).is_ok()).collect()
}

fn expand(path: PathBuf) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(&path) else {
        return vec![path];
    };
    let is_json = |file: &PathBuf| {
        file.extension()
            .is_some_and(|extension| extension == "json")
    };
    let mut files: Vec<_> = entries
        .flatten()
        .map(|entry| entry.path())
        .filter(is_json)
        .collect();
    files.sort();
    files
}

/// The library that an ICD file names.
fn library(icd: &Path) -> Result<PathBuf, String> {
    let mut text = Vec::new();
    File::open(icd)
        .and_then(|file| file.take(1 << 20).read_to_end(&mut text))
        .map_err(|error| error.to_string())?;
    let manifest: serde_json::Value =
        serde_json::from_slice(&text).map_err(|error| format!("it is not JSON ({error})"))?;
    let name = manifest["ICD"]["library_path"]
        .as_str()
        .ok_or("it has no ICD.library_path")?;
    // A bare name is for the dynamic linker to find.
    let path = Path::new(name);
    if path.components().count() == 1 {
        return Ok(path.into());
    }
    let path = icd.with_file_name("").join(path);
    // The dynamic linker also expands `$LIB` and the like.
    if path.exists() || name.contains('$') {
        Ok(path)
    } else {
        Err(format!("its library {path:?} is missing"))
    }
}

/// A hash of the driver's library. Loads it, so call this in a worker only.
pub fn build(icd: &Path) -> Result<String, String> {
    let library = library(icd)?;
    let file = unix::resolve_driver(&library).unwrap_or(library);
    let bytes = fs::read(&file).map_err(|error| format!("cannot read {file:?}: {error}"))?;
    Ok(format!("{:016x}", xxhash_rust::xxh3::xxh3_64(&bytes)))
}

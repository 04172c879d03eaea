//! The Vulkan layer, and how to switch it on for a child process.

mod device;
mod loader;
mod planted;

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::path::{MAIN_SEPARATOR, Path, PathBuf};
use std::{env, fs, io};

/// Holds the comma-separated names of the layer's faults.
pub const FAULTS_VARIABLE: &str = "SHADERFARM_FAULTS";
/// If set, only devices whose name contains this text, in either case, are faulty.
pub const DEVICE_VARIABLE: &str = "SHADERFARM_FAULTS_DEVICE";

const LAYER_NAME: &str = "VK_LAYER_SHADERFARM_faults";

/// Puts the layer in `dir`, and returns the environment under which a process meets these faults in every driver.
///
/// | name | the driver |
/// |---|---|
/// | `iadd-to-isub@loop`, or any other [`Fault`](crate::Fault) | miscompiles |
/// | `crash:imul@loop` | aborts while compiling such an instruction, with a message on stderr |
/// | `reject:imul@loop` | refuses the module |
/// | `hang:imul@loop` | never finishes a submission that uses the module |
/// | `device-lost:imul@loop` | loses the device at such a submission |
///
/// A suffix such as `/10` makes a fault fire in one run of ten, at random. The draw is made each time that a command
/// buffer is recorded, so it does not matter whether pipelines are reused. Only `reject` draws per module.
pub fn layer_environment(
    dir: impl AsRef<Path>,
    names: &[impl AsRef<str>],
) -> io::Result<Vec<(String, String)>> {
    let names = names
        .iter()
        .map(AsRef::as_ref)
        .collect::<Vec<_>>()
        .join(",");
    planted::parse(&names).map_err(|error| io::Error::new(io::ErrorKind::InvalidInput, error))?;

    let dir = std::path::absolute(dir)?;
    let library = format!("{DLL_PREFIX}{}{DLL_SUFFIX}", env!("CARGO_CRATE_NAME"));
    fs::create_dir_all(&dir)?;
    // A copy outlasts a rebuild, and renaming it into place leaves an older one whole for processes that have it mapped.
    let partial = dir.join("layer.partial");
    fs::copy(built_library(&library)?, &partial)?;
    fs::rename(partial, dir.join(&library))?;
    let manifest = format!(
        r#"{{
  "file_format_version": "1.1.2",
  "layer": {{
    "name": "{LAYER_NAME}",
    "type": "GLOBAL",
    "library_path": ".{separator}{library}",
    "api_version": "1.4.0",
    "implementation_version": "1",
    "description": "Plants compiler bugs on purpose",
    "functions": {{ "vkNegotiateLoaderLayerInterfaceVersion": "shaderfarm_faults_negotiate" }}
  }}
}}
"#,
        separator = MAIN_SEPARATOR.escape_default()
    );
    fs::write(dir.join("shaderfarm_faults.json"), manifest)?;

    let dir = dir
        .to_str()
        .ok_or_else(|| io::Error::other(format!("{} is not UTF-8", dir.display())))?;
    let variables = [
        ("VK_ADD_LAYER_PATH", dir),
        ("VK_INSTANCE_LAYERS", LAYER_NAME),
        (FAULTS_VARIABLE, &names),
    ];
    Ok(variables
        .map(|(name, value)| (name.into(), value.into()))
        .into())
}

/// Cargo leaves a dependency's dynamic library in `deps`, where tests are too, one level below binaries.
fn built_library(name: &str) -> io::Result<PathBuf> {
    let executable = env::current_exe()?;
    let places = [
        executable.with_file_name("deps").join(name),
        executable.with_file_name(name),
    ];
    places
        .into_iter()
        .find(|path| path.exists())
        .ok_or_else(|| {
            let message = format!(
                "{name} is not beside {}: run cargo build -p shaderfarm-faults",
                executable.display()
            );
            io::Error::new(io::ErrorKind::NotFound, message)
        })
}

use std::{io, path::PathBuf};

/// A fault of ours or of the machine's set-up. What a driver does wrong is an [`crate::Outcome`].
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("unknown back end {0:?}; use vulkan, wgpu or browser")]
    UnknownBackend(String),
    #[error("the Vulkan loader is missing ({0}); install it (Debian, Ubuntu: libvulkan1)")]
    NoLoader(String),
    #[error(
        "no device found; install your GPU's Vulkan driver, or a software one (Debian, Ubuntu: mesa-vulkan-drivers)"
    )]
    NoDriver,
    #[error(
        "no usable device behind {0}; name a driver for this machine's GPU, or name none to try all that are installed"
    )]
    NoDevice(String),
    #[error(
        "cannot use driver {path:?}: {reason}; name an ICD file, such as those in /usr/share/vulkan/icd.d"
    )]
    BadDriver { path: PathBuf, reason: String },
    #[error("cannot test a browser: {0}")]
    Browser(String),
    #[error("{0} has left the farm; open the link in it again")]
    BrowserLeft(String),
    #[error("cannot start worker {program:?}: {reason}")]
    Spawn { program: PathBuf, reason: String },
    #[error("cannot keep a worker's output ({0}); set TMPDIR to a writable folder")]
    Log(io::Error),
    #[error("cannot open {device}: {reason}")]
    Open { device: String, reason: String },
    #[error("malformed job: {0}")]
    Job(String),
    #[error(
        "the worker was killed from outside again and again ({0}); check that the machine has memory to spare"
    )]
    Killed(String),
    #[error("the worker failed: {0}")]
    Worker(String),
}

//! The messages between a worker and its parent: postcard, each after its length.

use std::borrow::Cow;
use std::io::{self, Read};

use serde::{Deserialize, Serialize};

use crate::{Backend, Device, Job, Options, Output, engine::Stop};

/// The worker's first line. Whatever its program printed earlier is skipped.
pub const GREETING: &str = concat!("shaderfarm worker ", env!("CARGO_PKG_VERSION"), "\n");

#[derive(Serialize, Deserialize)]
pub enum Request<'a> {
    Probe {
        backend: Backend,
        icd: Option<std::path::PathBuf>,
    },
    Open(Box<Device>, Options),
    Run {
        job: Cow<'a, Job>,
        fresh: bool,
    },
    Translate(Cow<'a, Job>),
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Devices(Vec<Device>),
    NoLoader(String),
    Opened,
    /// Progress: the answer is still to come.
    Compiled,
    /// Progress: a folder to remove when the process has ended.
    MadeFolder(std::path::PathBuf),
    Ran {
        output: Output,
        leaked: bool,
    },
    Translated(Job),
    Stopped {
        stop: Stop,
        /// Whether the process can take another job.
        usable: bool,
    },
}

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut frame = postcard::to_stdvec(message).expect("every message has a known length");
    frame.splice(..0, (frame.len() as u64).to_le_bytes());
    frame
}

pub fn read_frame(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 8];
    from.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    if length > 2 * crate::MAX_BYTES {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut frame = vec![0; length as usize];
    from.read_exact(&mut frame)?;
    Ok(frame)
}

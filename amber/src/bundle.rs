//! A script with all that it takes from its author's machine.

use crate::Problem;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A script, its compiled shaders and its data. Running one opens no file and starts no compiler,
/// and trusts none of its parts, so it may come from the network.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bundle {
    pub(crate) text: String,
    /// By pipeline. A shader that did not compile matters only on devices that support the script.
    pub(crate) modules: Result<Vec<Vec<u32>>, Problem>,
    /// The contents of buffers' files, by their paths in the script.
    pub(crate) files: BTreeMap<String, Vec<u8>>,
}

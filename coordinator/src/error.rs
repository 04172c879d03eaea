use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use tonic::Status;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "cannot use the store {path}: {cause}; give --store a folder that you can write to, on a disk with room"
    )]
    Unusable { path: PathBuf, cause: io::Error },
    #[error("the store {0} is in use by another process; wait for it, or give another --store")]
    Busy(PathBuf),
    #[error(
        "the store {path} has format {found:?}, which this shaderfarm cannot read; upgrade shaderfarm, or give another --store"
    )]
    Format { path: PathBuf, found: String },
    #[error(
        "the store failed: {0}. Nothing that was acknowledged is lost; see that its disk has room, then start again"
    )]
    Storage(String),
    #[error("cannot listen on {address}: {cause}; choose another address")]
    Listen {
        address: SocketAddr,
        cause: io::Error,
    },
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    #[error("the coordinator does not know this agent")]
    Stranger,
}

impl From<sled::Error> for Error {
    fn from(error: sled::Error) -> Self {
        Self::Storage(error.to_string())
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        match error {
            Error::Invalid(_) => Self::invalid_argument(message),
            Error::NotFound(_) => Self::not_found(message),
            Error::Stranger => Self::failed_precondition(message),
            _ => Self::data_loss(message),
        }
    }
}

/// Returns [`Error::Invalid`] with the message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Invalid(format!($($message)+)));
        }
    };
}
pub(crate) use require;

//! Clients that carry a token.

use std::time::Duration;

use tonic::metadata::{Ascii, MetadataValue};
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Status};

use crate::{MAX_MESSAGE_BYTES, control_client, work_client};

pub type WorkClient = work_client::WorkClient<InterceptedService<Channel, Bearer>>;
pub type ControlClient = control_client::ControlClient<InterceptedService<Channel, Bearer>>;

#[derive(Debug, thiserror::Error)]
pub enum InvalidAccess {
    #[error("{0:?} is not a coordinator's address; it looks like http://127.0.0.1:7878")]
    Url(String),
    #[error("the token has characters that no token has")]
    Token,
}

/// The way to a coordinator. It connects on first use, and again after a break.
#[derive(Clone)]
pub struct Access {
    channel: Channel,
    bearer: Bearer,
}

impl Access {
    /// Must be called inside a tokio runtime.
    pub fn new(url: &str, token: &str) -> Result<Self, InvalidAccess> {
        let channel = Endpoint::from_shared(url.to_owned())
            .map_err(|_| InvalidAccess::Url(url.to_owned()))?
            .connect_timeout(Duration::from_secs(5))
            .http2_keep_alive_interval(Duration::from_secs(10))
            .connect_lazy();
        let mut header =
            MetadataValue::try_from(format!("Bearer {token}")).map_err(|_| InvalidAccess::Token)?;
        header.set_sensitive(true);
        Ok(Self {
            channel,
            bearer: Bearer(header),
        })
    }

    pub fn work(&self) -> WorkClient {
        work_client::WorkClient::with_interceptor(self.channel.clone(), self.bearer.clone())
            .max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub fn control(&self) -> ControlClient {
        control_client::ControlClient::with_interceptor(self.channel.clone(), self.bearer.clone())
            .max_decoding_message_size(MAX_MESSAGE_BYTES)
    }
}

/// Whether a call failed on the way, so that the same call may succeed later.
pub fn is_transient(status: &Status) -> bool {
    use Code::{Cancelled, DeadlineExceeded, Internal, Unavailable, Unknown};
    matches!(
        status.code(),
        Cancelled | DeadlineExceeded | Internal | Unavailable | Unknown
    )
}

#[derive(Clone)]
pub struct Bearer(MetadataValue<Ascii>);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request
            .metadata_mut()
            .insert("authorization", self.0.clone());
        Ok(request)
    }
}

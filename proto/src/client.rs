//! Clients that carry a token.

use std::error::Error;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use tonic::metadata::{Ascii, MetadataValue};
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint, Uri};
use tonic::{Code, Request, Status};

use crate::trust::{self, Trust};
use crate::{MAX_MESSAGE_BYTES, control_client, work_client};

pub type WorkClient = work_client::WorkClient<InterceptedService<Channel, Bearer>>;
pub type ControlClient = control_client::ControlClient<InterceptedService<Channel, Bearer>>;

#[derive(Debug, thiserror::Error)]
pub enum InvalidAccess {
    #[error("{0:?} is not a coordinator's address; it looks like https://farm.lab:7878")]
    Url(String),
    #[error("the token has characters that no token has")]
    Token,
    #[error("{0} would show the token to the network; use https")]
    Plain(String),
    #[error("the --ca-file holds no PEM certificate")]
    Authorities,
}

/// The way to a coordinator. It connects on first use, and again after a break.
#[derive(Clone)]
pub struct Access {
    url: String,
    channel: Channel,
    bearer: Bearer,
}

impl Access {
    /// Must be called inside a tokio runtime.
    pub fn new(url: &str, token: &str) -> Result<Self, InvalidAccess> {
        Self::trusting(url, token, None)
    }

    /// `authorities` holds the PEM certificates to trust besides the one that the token pins.
    pub fn trusting(
        url: &str,
        token: &str,
        authorities: Option<&str>,
    ) -> Result<Self, InvalidAccess> {
        let invalid = || InvalidAccess::Url(url.to_owned());
        let uri: Uri = url.parse().map_err(|_| invalid())?;
        let host = uri.host().ok_or_else(invalid)?.trim_matches(['[', ']']);
        let loopback = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let tls = match uri.scheme_str() {
            Some("https") => true,
            Some("http") if loopback => false,
            Some("http") => return Err(InvalidAccess::Plain(url.into())),
            Some(_) => return Err(invalid()),
            None => !loopback || trust::pin(token).is_some() || authorities.is_some(),
        };
        let scheme = if tls { "https" } else { "http" };
        let url = format!("{scheme}://{}", uri.authority().ok_or_else(invalid)?);
        let mut endpoint = Endpoint::from_shared(url.clone())
            .map_err(|_| invalid())?
            .connect_timeout(Duration::from_secs(10))
            .http2_keep_alive_interval(Duration::from_secs(10));
        if tls {
            let config = ClientTlsConfig::new()
                .domain_name(host)
                .timeout(Duration::from_secs(10));
            let trust = Arc::new(Trust::new(token, authorities)?);
            endpoint = endpoint
                .tls_config_with_verifier(config, trust)
                .map_err(|_| invalid())?;
        }
        let channel = endpoint.connect_lazy();
        let mut header = MetadataValue::try_from(format!("Bearer {}", trust::secret(token)))
            .map_err(|_| InvalidAccess::Token)?;
        header.set_sensitive(true);
        Ok(Self {
            url,
            channel,
            bearer: Bearer(header),
        })
    }

    pub fn url(&self) -> &str {
        &self.url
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
    !is_untrusted(status)
        && matches!(
            status.code(),
            Cancelled | DeadlineExceeded | Internal | Unavailable | Unknown
        )
}

/// Whether a call failed because the server's certificate is not the coordinator's.
pub fn is_untrusted(status: &Status) -> bool {
    std::iter::successors(status.source(), |&error| error.source())
        .filter_map(|error| {
            error
                .downcast_ref::<std::io::Error>()?
                .get_ref()?
                .downcast_ref()
        })
        .any(|error| matches!(error, rustls::Error::InvalidCertificate(_)))
}

/// Why a call was refused, and what to do.
pub fn refusal(status: &Status) -> String {
    if !is_untrusted(status) {
        return status.message().into();
    }
    "the server's certificate is neither the one that the token pins nor signed for that address by a \
     trusted authority; check the address, get a new token, or give --ca-file"
        .into()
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

//! A farm that listens.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use proto::MAX_MESSAGE_BYTES;
use proto::control_server::ControlServer;
use proto::work_server::WorkServer;
use tokio::sync::watch;
use tokio::task::{JoinHandle, spawn_blocking};
use tonic::transport::server::TcpIncoming;

use crate::access::Tokens;
use crate::error::require;
use crate::rpc::Service;
use crate::{Error, Farm, Published, Result, Store};

const TICK: Duration = Duration::from_millis(500);
/// How long calls under way get to finish when the server stops.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Options {
    pub listen: SocketAddr,
    /// Leaves the address in the store, for other commands to use.
    pub publish: bool,
    /// An agent that is silent for this long loses its leases.
    pub patience: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            publish: true,
            patience: Duration::from_secs(15),
        }
    }
}

pub struct Server {
    farm: Arc<Farm>,
    address: Published,
    closing: watch::Sender<bool>,
    serving: JoinHandle<()>,
    ticking: JoinHandle<()>,
}

impl Server {
    /// Must be called inside a tokio runtime.
    pub fn start(store: Store, options: Options) -> Result<Self> {
        let address = options.listen;
        require!(
            address.ip().is_loopback(),
            "the coordinator speaks no TLS, so it listens on loopback only; give --listen 127.0.0.1:{}",
            address.port()
        );
        let cannot_listen = |cause| Error::Listen { address, cause };
        let incoming = TcpIncoming::bind(address)
            .map_err(cannot_listen)?
            .with_nodelay(Some(true));
        let url = format!("http://{}", incoming.local_addr().map_err(cannot_listen)?);
        let token = store.token().to_owned();
        let farm = Arc::new(Farm::load(store, options.patience)?);
        if options.publish {
            farm.state()?.store.publish(&url)?;
        }
        let (closing, mut closed) = watch::channel(false);
        let tokens = Arc::new(Tokens {
            owner: token.clone(),
        });
        let service = Service {
            farm: farm.clone(),
            tokens,
            closing: closed.clone(),
        };
        let ticking = tokio::spawn(tick(
            farm.clone(),
            closed.clone(),
            TICK.min(options.patience / 4),
        ));
        let router = tonic::transport::Server::builder()
            .add_service(
                WorkServer::new(service.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES),
            )
            .add_service(ControlServer::new(service));
        let serving = tokio::spawn(async move {
            let signal = async move { drop(closed.wait_for(|&closing| closing).await) };
            // tonic gives up only when building its services fails, which these cannot.
            let _ = router.serve_with_incoming_shutdown(incoming, signal).await;
        });
        Ok(Self {
            farm,
            address: Published { url, token },
            closing,
            serving,
            ticking,
        })
    }

    pub fn address(&self) -> &Published {
        &self.address
    }

    /// Returns when the store has failed, after which the farm refuses every call.
    pub async fn failure(&self) -> Error {
        loop {
            if let Err(error) = self.farm.state() {
                return error;
            }
            tokio::time::sleep(TICK).await;
        }
    }

    /// Writes everything to disk and closes the store.
    pub async fn stop(self) -> Result<()> {
        let withdrawn = self.farm.state().and_then(|state| state.store.publish(""));
        self.closing.send_replace(true);
        let _ = tokio::time::timeout(GRACE, self.serving).await;
        let _ = self.ticking.await;
        let flushed = spawn_blocking(move || self.farm.durably(|_| Ok(()))).await;
        flushed
            .map_err(|error| Error::Storage(error.to_string()))?
            .and(withdrawn)
    }
}

async fn tick(farm: Arc<Farm>, mut closing: watch::Receiver<bool>, period: Duration) {
    while tokio::time::timeout(period, closing.changed())
        .await
        .is_err()
    {
        let farm = farm.clone();
        // The farm remembers a failure, and answers every later call with it.
        let _ = spawn_blocking(move || farm.tick()).await;
    }
}

//! A farm that listens.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::{JoinHandle, spawn_blocking};

use crate::dashboard::Site;
use crate::error::require;
use crate::rpc::Service;
use crate::tls::CERTIFICATE_FILE;
use crate::webhook::Courier;
use crate::{Error, Farm, Identity, Listener, PublicUrl, Published, Result, Store, Webhook};

const TICK: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Options {
    pub listen: SocketAddr,
    /// Leaves the address in the store, for other commands to use.
    pub publish: bool,
    /// An agent that is silent for this long loses its leases.
    pub patience: Duration,
    /// TLS on loopback too. Anywhere else, and with a given certificate, it is always on.
    pub tls: bool,
    pub identity: Option<Identity>,
    /// A folder with tokens and a certificate, as [`crate::make_secrets`] leaves it.
    pub secrets: Option<PathBuf>,
    pub public_url: Option<PublicUrl>,
    /// Hears of each new or regressed finding.
    pub webhook: Option<Webhook>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            publish: true,
            patience: Duration::from_secs(15),
            tls: false,
            identity: None,
            secrets: None,
            public_url: None,
            webhook: None,
        }
    }
}

impl Options {
    fn identity(&self, store: &Path) -> Result<Option<Identity>> {
        let has_one = |folder: &&Path| folder.join(CERTIFICATE_FILE).exists();
        let given = self.secrets.as_deref().filter(has_one);
        let needed = self.tls || !self.listen.ip().is_loopback();
        match given.or(needed.then_some(store)) {
            Some(folder) if self.identity.is_none() => Identity::kept_in(folder).map(Some),
            _ => Ok(self.identity.clone()),
        }
    }
}

pub struct Server {
    farm: Arc<Farm>,
    address: Published,
    public_url: String,
    join_token_file: Option<PathBuf>,
    closing: watch::Sender<bool>,
    serving: JoinHandle<()>,
    ticking: JoinHandle<()>,
    posting: Option<JoinHandle<()>>,
}

impl Server {
    /// Must be called inside a tokio runtime.
    pub fn start(store: Store, options: Options) -> Result<Self> {
        let secrets = options.secrets.as_deref();
        if let Some(folder) = secrets {
            require!(
                folder.is_dir(),
                "there is no folder {}; make it with `shaderfarm token provision`",
                folder.display()
            );
        }
        let identity = options.identity(store.path())?;
        // A command that has the store for a moment makes tokens for the last coordinator's certificate.
        let (secret, last_pin) = store.token().split_at(proto::secret(store.token()).len());
        let pin = identity
            .as_ref()
            .map_or(last_pin, |tls| &tls.pin)
            .to_owned();
        let tls = identity.is_some();
        let listener = Listener::bind(options.listen, identity)?;
        let address = Published {
            url: listener.local_url(),
            token: format!("{secret}{pin}"),
        };
        let farm = Arc::new(Farm::load(store, options.patience, &pin)?);
        let links = (options.public_url.as_ref()).map_or(listener.public_url(), PublicUrl::origin);
        let courier = options
            .webhook
            .map(|to| Courier::new(farm.clone(), to, &links));
        let courier = courier.transpose()?;
        let mut join_token_file = None;
        if options.publish {
            join_token_file =
                farm.durably(|state| farm.tokens().provision(secrets, &mut state.store))?;
            farm.state()?.store.publish(&address)?;
        }
        let (closing, closed) = watch::channel(false);
        let service = Service::new(farm.clone(), closed.clone());
        let period = TICK.min(options.patience / 4);
        let ticking = tokio::spawn(tick(farm.clone(), closed.clone(), period));
        let site = Site {
            farm: farm.clone(),
            tls,
            public_url: options.public_url,
        };
        let routes = service.routes().merge(site.routes());
        let posting = courier.map(|courier| tokio::spawn(courier.run(closed.clone())));
        Ok(Self {
            farm,
            address,
            public_url: listener.public_url(),
            join_token_file,
            closing,
            serving: tokio::spawn(listener.serve(routes, closed)),
            ticking,
            posting,
        })
    }

    /// For this machine, with the owner's token.
    pub fn address(&self) -> &Published {
        &self.address
    }

    /// For other machines.
    pub fn public_url(&self) -> &str {
        &self.public_url
    }

    /// Holds an agent's token, unless the operator has revoked it or deleted the file.
    pub fn join_token_file(&self) -> Option<&Path> {
        self.join_token_file.as_deref()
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
        let withdrawn = self.farm.state().and_then(|state| state.store.withdraw());
        self.closing.send_replace(true);
        let _ = self.serving.await;
        let _ = self.ticking.await;
        if let Some(posting) = self.posting {
            let _ = posting.await;
        }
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
        let _ = spawn_blocking(move || farm.tick(period)).await;
    }
}

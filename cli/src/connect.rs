//! Reaching a coordinator: a remote one, the one that has the store, or one of our own.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use coordinator::{Options, Published, Server, Store, Webhook, read_text};
use proto::{Access, ControlClient, Nothing};
use tokio::runtime::Runtime;
use tokio::sync::{Mutex, watch};
use tokio::task::JoinHandle;
use tonic::{Response, Status};

use crate::words;

/// How long to wait for a store that another command has, or that is changing hands.
const PATIENCE: Duration = Duration::from_secs(10);
pub const TOKEN_VARIABLE: &str = "SHADERFARM_TOKEN";
const POLL: Duration = Duration::from_millis(50);

/// Runs async code. The runtime is never shut down, so a task stuck in a driver holds nothing up.
pub fn block_on<T>(future: impl Future<Output = Result<T>>) -> Result<T> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(Runtime::new);
    RUNTIME
        .as_ref()
        .context("cannot start threads")?
        .block_on(future)
}

#[derive(clap::Args)]
pub struct StoreOption {
    /// The store [default: shaderfarm in your data directory]
    #[arg(
        long,
        global = true,
        value_name = "DIR",
        env = "SHADERFARM_STORE",
        help_heading = "Store"
    )]
    store: Option<PathBuf>,
    /// Post each new or regressed finding to this address, while this command serves the store
    #[arg(long, global = true, value_name = "URL", help_heading = "Store")]
    #[arg(env = "SHADERFARM_WEBHOOK", hide_env_values = true)]
    pub webhook: Option<Webhook>,
}

impl StoreOption {
    pub fn path(&self) -> Result<PathBuf> {
        let default = || Some(dirs::data_dir()?.join("shaderfarm"));
        self.store
            .clone()
            .or_else(default)
            .context("you have no data directory; give --store")
    }

    /// The option again, for a command that the user can paste.
    pub fn repeated(&self) -> String {
        self.store
            .as_deref()
            .map(|path| format!(" --store {}", words::quoted(path)))
            .unwrap_or_default()
    }
}

#[derive(clap::Args)]
pub struct Place {
    #[command(flatten)]
    store: StoreOption,
    /// A remote coordinator in the store's place
    #[arg(long, global = true, value_name = "URL", help_heading = "Store")]
    coordinator: Option<String>,
    /// The file with that coordinator's token [default: the token in SHADERFARM_TOKEN]
    #[arg(long, global = true, value_name = "FILE", help_heading = "Store")]
    token_file: Option<PathBuf>,
    /// The authorities that may sign that coordinator's certificate, in PEM
    #[arg(long, global = true, value_name = "FILE", help_heading = "Store")]
    ca_file: Option<PathBuf>,
    /// For a coordinator that this command starts.
    #[arg(skip)]
    pub listen: Option<SocketAddr>,
}

/// What a command does with a store that no coordinator has open.
#[derive(Clone, Copy, PartialEq)]
pub enum Hosting {
    /// Opens it for a moment, while other commands wait.
    Briefly,
    /// Opens it, and serves other commands too.
    Shared,
    /// Waits for a coordinator.
    Never,
}

impl Place {
    pub fn is_remote(&self) -> bool {
        self.coordinator.is_some()
    }

    /// Nothing for a remote coordinator.
    pub fn store(&self) -> Result<Option<PathBuf>> {
        (!self.is_remote()).then(|| self.store.path()).transpose()
    }

    /// For a command that would otherwise succeed on a mistyped store, which it creates.
    pub fn require_store(&self) -> Result<()> {
        match self.store()? {
            Some(path) if !Store::exists(&path) => {
                bail!("there is no store {}; check --store", path.display())
            }
            _ => Ok(()),
        }
    }

    /// These options again, for a command that the user can paste.
    pub fn repeated(&self) -> String {
        let Some(url) = &self.coordinator else {
            return self.store.repeated();
        };
        let files = [("token-file", &self.token_file), ("ca-file", &self.ca_file)];
        let files = files.into_iter().filter_map(|(option, file)| {
            Some(format!(" --{option} {}", words::quoted(file.as_ref()?)))
        });
        format!(
            " --coordinator {}{}",
            words::quoted(url),
            files.collect::<String>()
        )
    }

    /// Connects, does the work, and closes the store properly whatever came of it.
    pub fn with<T>(
        &self,
        hosting: Hosting,
        work: impl AsyncFnOnce(&Connection) -> Result<T>,
    ) -> Result<T> {
        block_on(async {
            let connection = self.connect(hosting).await?;
            let result = async {
                self.check_webhook(hosting, &connection).await?;
                work(&connection).await
            };
            let result = result.await;
            let closed = connection.close().await;
            result.and_then(|answer| closed.map(|()| answer))
        })
    }

    /// Only the process that has the store can post.
    async fn check_webhook(&self, hosting: Hosting, connection: &Connection) -> Result<()> {
        if hosting == Hosting::Shared && self.store.webhook.is_some() {
            let open = async |mut to: ControlClient, request| to.open_dashboard(request).await;
            ensure!(
                connection.call(Nothing {}, open).await?.has_webhook,
                "the coordinator at {} has the store and no webhook; give --webhook to it instead",
                connection.url()
            );
        }
        Ok(())
    }

    /// Nothing if this command starts no coordinator.
    fn serving(&self, hosting: Hosting) -> Option<Options> {
        let (shared, usual) = (hosting == Hosting::Shared, Options::default());
        (hosting != Hosting::Never).then(|| Options {
            publish: shared,
            listen: self.listen.unwrap_or(usual.listen),
            webhook: self.store.webhook.clone().filter(|_| shared),
            ..usual
        })
    }

    async fn connect(&self, hosting: Hosting) -> Result<Connection> {
        let server = Arc::new(Mutex::new(None));
        let Some(url) = &self.coordinator else {
            ensure!(
                self.token_file.is_none(),
                "--token-file goes with --coordinator; give both or neither"
            );
            let (path, serving) = (self.store.path()?, self.serving(hosting));
            let address = patiently(async || attach(&path, serving.clone(), &server).await).await?.with_context(|| {
                format!("no coordinator has the store {}; start `shaderfarm coordinator`, or give --coordinator", path.display())
            })?;
            let (sender, access) = watch::channel(Access::new(&address.url, &address.token)?);
            let follower = tokio::spawn(follow(path, serving, server.clone(), address, sender));
            return Ok(Connection {
                access,
                server,
                follower: Some(follower),
                store: self.store()?,
            });
        };
        let read = |file: &PathBuf| {
            read_text(file).with_context(|| format!("cannot read {}", file.display()))
        };
        let token = match &self.token_file {
            Some(file) => read(file)?,
            None => std::env::var(TOKEN_VARIABLE).ok().context(
                "--coordinator needs --token-file or SHADERFARM_TOKEN; `shaderfarm token create` makes a token",
            )?,
        };
        let authorities = self.ca_file.as_ref().map(read).transpose()?;
        let access = Access::trusting(url, token.trim(), authorities.as_deref())?;
        Ok(Connection {
            access: watch::channel(access).1,
            server,
            follower: None,
            store: self.store()?,
        })
    }
}

/// Tries again for a while as long as the store is busy or the attempt yields nothing.
pub async fn patiently<T>(
    mut attempt: impl AsyncFnMut() -> coordinator::Result<Option<T>>,
) -> coordinator::Result<Option<T>> {
    let started = Instant::now();
    loop {
        match attempt().await {
            Ok(None) | Err(coordinator::Error::Busy(_)) if started.elapsed() < PATIENCE => {}
            answer => return answer,
        }
        tokio::time::sleep(POLL).await;
    }
}

/// The address of the coordinator that has the store, which may be one started here.
async fn attach(
    path: &Path,
    serving: Option<Options>,
    server: &Mutex<Option<Server>>,
) -> coordinator::Result<Option<Published>> {
    let published = Store::published(path)?;
    let (None, Some(options)) = (&published, serving) else {
        return Ok(published);
    };
    let mut server = server.lock().await;
    Ok(Some(
        server
            .insert(Server::start(Store::open(path)?, options)?)
            .address()
            .clone(),
    ))
}

/// When the command that has the store ends, finds who has it next, or takes it over.
async fn follow(
    path: PathBuf,
    serving: Option<Options>,
    server: Arc<Mutex<Option<Server>>>,
    mut address: Published,
    sender: watch::Sender<Access>,
) {
    while server.lock().await.is_none() {
        tokio::time::sleep(4 * POLL).await;
        if let Ok(Some(new)) = attach(&path, serving.clone(), &server).await
            && new != address
            && let Ok(access) = Access::new(&new.url, &new.token)
        {
            sender.send_replace(access);
            address = new;
        }
    }
}

pub struct Connection {
    /// Nothing for a remote coordinator.
    pub store: Option<PathBuf>,
    pub access: watch::Receiver<Access>,
    server: Arc<Mutex<Option<Server>>>,
    follower: Option<JoinHandle<()>>,
}

/// Calls one of the coordinator's `Control` methods.
macro_rules! call {
    ($connection:expr, $method:ident, $request:expr) => {
        $connection
            .call($request, async |mut to, request| to.$method(request).await)
            .await
    };
}

impl Connection {
    pub fn url(&self) -> String {
        self.access.borrow().url().into()
    }

    pub async fn call<R: Clone, T, F>(
        &self,
        request: R,
        call: impl Fn(ControlClient, R) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let started = Instant::now();
        loop {
            let client = self.access.borrow().control();
            match call(client, request.clone()).await {
                Ok(reply) => return Ok(reply.into_inner()),
                Err(status) if !proto::is_transient(&status) => {
                    bail!("{}", proto::refusal(&status))
                }
                Err(_) if self.follower.is_some() && started.elapsed() < PATIENCE => {}
                Err(status) => {
                    let cause = anyhow!(status).root_cause().to_string();
                    bail!(
                        "no coordinator answers at {} ({cause}); check that it runs there",
                        self.url()
                    )
                }
            }
            tokio::time::sleep(POLL).await;
        }
    }

    async fn close(self) -> Result<()> {
        if let Some(follower) = self.follower {
            follower.abort();
            let _ = follower.await;
        }
        match self.server.lock().await.take() {
            Some(server) => Ok(server.stop().await?),
            None => Ok(()),
        }
    }
}

/// Ctrl-C, or a service manager's request to stop.
pub struct Interrupt(watch::Receiver<bool>);

impl Interrupt {
    /// From now on, the signals no longer end the process.
    pub fn catch() -> Result<Self> {
        let (sender, receiver) = watch::channel(false);
        ctrlc::set_handler(move || {
            sender.send_replace(true);
        })?;
        Ok(Self(receiver))
    }

    pub async fn wait(&mut self) {
        let _ = self.0.wait_for(|&interrupted| interrupted).await;
    }
}

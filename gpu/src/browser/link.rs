//! The link that makes any browser a device.

use std::io;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_64;

use super::tab::Tab;
use crate::{Address, Backend, Device, Error};

/// The most browsers that one link serves at once.
const MAX_TABS: usize = 64;
/// The longest message from a page: the reads of one job, in base 64.
const MAX_MESSAGE_BYTES: usize = 256 << 20;

/// A page's first message.
#[derive(Deserialize)]
enum Greeting {
    Device(Described),
    /// Why it has none.
    NoDevice(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Described {
    name: String,
    vendor: String,
    browser: String,
    version: String,
    /// The system and its driver, as far as the browser tells.
    platform: String,
    software: bool,
    max_invocations: u32,
    max_workgroup_size: [u32; 3],
    max_workgroup_bytes: u32,
    subgroup_size: u32,
}

struct Site {
    secret: String,
    tabs: Mutex<Vec<(Device, Tab)>>,
    arrivals: mpsc::SyncSender<Result<Device, String>>,
}

/// Serves the page that runs jobs. Dropping it sends every browser away.
pub struct Link {
    url: String,
    site: Arc<Site>,
    arrivals: Mutex<mpsc::Receiver<Result<Device, String>>>,
    /// Dropping it ends the thread of [`Link::on_loopback`].
    _serving: Option<tokio::sync::oneshot::Sender<()>>,
}

impl Link {
    /// Serves browsers on this machine from a thread of its own. Port 0 is any free one.
    pub fn on_loopback(port: u16) -> Result<Self, Error> {
        let cannot = |error: io::Error| {
            Error::Browser(format!(
                "cannot listen on port {port}: {error}; choose another"
            ))
        };
        let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(cannot)?;
        listener.set_nonblocking(true).map_err(cannot)?;
        let (mut link, routes) = Self::at(&format!(
            "http://{}",
            listener.local_addr().map_err(cannot)?
        ))?;
        let (serving, ended) = tokio::sync::oneshot::channel();
        link._serving = Some(serving);
        let serve = async move {
            use axum::serve::ListenerExt;
            let listener = tokio::net::TcpListener::from_std(listener)?
                .tap_io(|stream| drop(stream.set_nodelay(true)));
            tokio::select! {
                served = axum::serve(listener, routes) => served,
                _ = ended => Ok(()),
            }
        };
        std::thread::spawn(|| {
            tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?
                .block_on(serve)
        });
        Ok(link)
    }

    /// For a server of the caller's, which browsers reach at `origin`, such as `https://lab-7:8443`.
    /// Browsers offer WebGPU only over HTTPS or on loopback.
    pub fn at(origin: &str) -> Result<(Self, Router), Error> {
        let mut random = [0; 16];
        getrandom::fill(&mut random)
            .map_err(|error| Error::Browser(format!("cannot make a secret: {error}")))?;
        let secret = format!("{:032x}", u128::from_le_bytes(random));
        let (sender, arrivals) = mpsc::sync_channel(MAX_TABS);
        let url = format!("{origin}/join/{secret}");
        let site = Arc::new(Site {
            secret,
            tabs: Mutex::default(),
            arrivals: sender,
        });
        let routes = Router::new()
            .route("/join/{secret}", get(page))
            .route("/join/{secret}/socket", get(socket));
        Ok((
            Self {
                url,
                site: Arc::clone(&site),
                arrivals: Mutex::new(arrivals),
                _serving: None,
            },
            routes.with_state(site),
        ))
    }

    /// Whoever has this can join.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The next browser to join, for a [`crate::Worker`] in this process. A reload is no new device.
    pub fn accept(&self, timeout: Duration) -> Option<Device> {
        let start = Instant::now();
        std::iter::from_fn(|| self.next_arrival(timeout.saturating_sub(start.elapsed())))
            .find_map(Result::ok)
    }

    /// As [`Link::accept`], but with the reasons of browsers that have no device.
    pub(super) fn next_arrival(&self, timeout: Duration) -> Option<Result<Device, String>> {
        self.arrivals.lock().ok()?.recv_timeout(timeout).ok()
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.site
            .tabs
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .iter()
            .for_each(|(_, tab)| tab.dismiss());
    }
}

impl Site {
    /// Takes the same time however much of the secret is right.
    fn admits(&self, secret: &str) -> bool {
        let differences = secret
            .bytes()
            .zip(self.secret.bytes())
            .fold(0, |sum, (given, right)| sum | (given ^ right));
        secret.len() == self.secret.len() && differences == 0
    }

    /// A page takes the vacant place of its like, as after a reload, or else a new one.
    fn seat(
        &self,
        device: Device,
        orders: tokio::sync::mpsc::UnboundedSender<String>,
    ) -> Option<(Tab, u64)> {
        let mut tabs = self.tabs.lock().unwrap_or_else(PoisonError::into_inner);
        tabs.retain(|(_, tab)| !tab.has_left());
        let mut alike = tabs.iter().filter(|(known, _)| *known == device);
        if let Some(seat) = alike.find_map(|(_, tab)| Some((tab.clone(), tab.connect(&orders)?))) {
            return Some(seat);
        }
        if tabs.len() == MAX_TABS {
            return None;
        }
        let tab = Tab::default();
        let connection = tab.connect(&orders)?;
        let address = Address {
            tab: Some(tab.clone()),
            ..Address::default()
        };
        self.arrivals
            .try_send(Ok(Device {
                address,
                ..device.clone()
            }))
            .ok()?;
        tabs.push((device, tab.clone()));
        Some((tab, connection))
    }
}

async fn page(State(site): State<Arc<Site>>, Path(secret): Path<String>) -> Response {
    if !site.admits(&secret) {
        return StatusCode::NOT_FOUND.into_response();
    }
    let policy = format!(
        "{}; connect-src 'self'; frame-ancestors 'none'",
        super::page::POLICY
    );
    let headers = [
        (header::CONTENT_SECURITY_POLICY, policy.as_str()),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (headers, Html(super::page::farm_page())).into_response()
}

/// Against the host that was asked for, so that the link works through a forwarded port too.
fn is_same_origin(headers: &HeaderMap) -> bool {
    let text = |name| headers.get(name)?.to_str().ok();
    let origin = text(header::ORIGIN).and_then(|origin| origin.split_once("://"));
    origin.is_some_and(|(_, host)| Some(host) == text(header::HOST))
}

async fn socket(
    State(site): State<Arc<Site>>,
    Path(secret): Path<String>,
    headers: HeaderMap,
    upgrade: WebSocketUpgrade,
) -> Response {
    if !site.admits(&secret) || !is_same_origin(&headers) {
        return StatusCode::NOT_FOUND.into_response();
    }
    let upgrade = upgrade
        .max_message_size(MAX_MESSAGE_BYTES)
        .max_frame_size(MAX_MESSAGE_BYTES);
    upgrade.on_upgrade(async move |socket| {
        converse(&site, socket).await;
    })
}

/// The next message, or `None` when the page has closed or talks nonsense.
async fn listen<T: serde::de::DeserializeOwned>(socket: &mut WebSocket) -> Option<T> {
    loop {
        match socket.recv().await?.ok()? {
            Message::Text(text) => return serde_json::from_str(&text).ok(),
            Message::Ping(_) | Message::Pong(_) => {}
            Message::Binary(_) | Message::Close(_) => return None,
        }
    }
}

async fn converse(site: &Site, mut socket: WebSocket) -> Option<()> {
    let device = match listen(&mut socket).await? {
        Greeting::Device(described) => described.into(),
        Greeting::NoDevice(why) => return site.arrivals.try_send(Err(one_line(&why))).ok(),
    };
    let (sender, mut orders) = tokio::sync::mpsc::unbounded_channel();
    let (tab, connection) = site.seat(device, sender)?;
    loop {
        tokio::select! {
            order = orders.recv() => {
                let Some(order) = order else { break };
                if socket.send(Message::text(order)).await.is_err() {
                    break;
                }
            }
            said = listen(&mut socket) => {
                let Some(said) = said else { break };
                tab.hear(connection, Some(said));
            }
        }
    }
    tab.hear(connection, None);
    None
}

fn one_line(text: &str) -> String {
    text.chars()
        .filter(|letter| !letter.is_control())
        .take(200)
        .collect()
}

impl From<Described> for Device {
    fn from(described: Described) -> Self {
        Self {
            backend: Backend::Browser,
            name: one_line(&described.name),
            vendor: one_line(&described.vendor),
            driver: one_line(&described.browser),
            driver_version: one_line(&described.version),
            driver_build: format!("{:016x}", xxh3_64(described.platform.as_bytes())),
            software: described.software,
            features: ["wgsl".into()].into(),
            max_invocations: described.max_invocations,
            max_workgroup_size: described.max_workgroup_size,
            max_workgroup_bytes: described.max_workgroup_bytes,
            subgroup_size: described.subgroup_size,
            ..Self::default()
        }
    }
}

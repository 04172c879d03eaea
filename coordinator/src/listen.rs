//! One port for HTTP/1, HTTP/2 and so gRPC, with TLS unless it is on loopback.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::error::require;
use crate::tls::host_name;
use crate::{Error, Identity, Result};

const MAX_CONNECTIONS: usize = 16_384;
/// A cluster's agents may all come through one gateway.
const MAX_CONNECTIONS_PER_ADDRESS: usize = 4096;
const MAX_CALLS_AT_ONCE: u32 = 256;
/// Beyond a burst of [`BURST`], a connection's requests wait to be this far apart.
const SPACING: Duration = Duration::from_micros(200);
const BURST: Duration = Duration::from_secs(1);
const HANDSHAKE: Duration = Duration::from_secs(10);
/// A connection with no request for this long is closed once its answers are sent.
const IDLE: Duration = Duration::from_secs(60);
/// How long calls under way get to finish when the server stops.
const GRACE: Duration = Duration::from_secs(1);

pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    tls: Option<Identity>,
}

impl Listener {
    /// Must be called inside a tokio runtime.
    pub fn bind(address: SocketAddr, tls: Option<Identity>) -> Result<Self> {
        require!(
            tls.is_some() || address.ip().is_loopback(),
            "listening on {address} needs a certificate"
        );
        // The usual limit of 1,024 is below what a fleet needs. Where it stays, fewer can connect.
        let _ = rlimit::increase_nofile_limit(2 * MAX_CONNECTIONS as u64);
        let bind = || {
            let socket = match address {
                SocketAddr::V4(_) => TcpSocket::new_v4()?,
                SocketAddr::V6(_) => TcpSocket::new_v6()?,
            };
            // On Windows this would let another program take the port.
            socket.set_reuseaddr(cfg!(not(windows)))?;
            socket.bind(address)?;
            // After a restart, the whole fleet comes back at once.
            let socket = socket.listen(4096)?;
            Ok(Self {
                address: socket.local_addr()?,
                socket,
                tls,
            })
        };
        bind().map_err(|cause| Error::Listen { address, cause })
    }

    /// Where this machine reaches the listener.
    pub fn local_url(&self) -> String {
        let ip = match self.address.ip() {
            ip if !ip.is_unspecified() => ip,
            IpAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
        };
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        format!("{scheme}://{}", SocketAddr::new(ip, self.address.port()))
    }

    /// Where other machines reach it.
    pub fn public_url(&self) -> String {
        if self.address.ip().is_unspecified() {
            format!("https://{}:{}", host_name(), self.address.port())
        } else {
            self.local_url()
        }
    }

    /// Serves until `closing` is true or its sender is gone.
    pub async fn serve(self, routes: Router, mut closing: watch::Receiver<bool>) {
        let mut connections = JoinSet::new();
        let mut peers = HashMap::<tokio::task::Id, IpAddr>::new();
        let mut open = HashMap::<IpAddr, usize>::new();
        loop {
            tokio::select! {
                () = closed(&mut closing) => break,
                Some(ended) = connections.join_next_with_id() => {
                    let id = ended.map_or_else(|error| error.id(), |(id, _)| id);
                    if let Some(peer) = peers.remove(&id)
                        && let Some(count) = open.remove(&peer).filter(|&count| count > 1)
                    {
                        open.insert(peer, count - 1);
                    }
                }
                accepted = self.socket.accept(), if connections.len() < MAX_CONNECTIONS => {
                    let Ok((stream, peer)) = accepted else {
                        // Out of file handles, most likely.
                        sleep(Duration::from_millis(50)).await;
                        continue;
                    };
                    let count = open.entry(peer.ip()).or_default();
                    if *count < MAX_CONNECTIONS_PER_ADDRESS {
                        *count += 1;
                        let talk = greet(stream, self.tls.clone(), routes.clone(), closing.clone());
                        peers.insert(connections.spawn(talk).id(), peer.ip());
                    }
                }
            }
        }
        drop(self.socket);
        let _ = timeout(GRACE, async {
            while connections.join_next().await.is_some() {}
        })
        .await;
    }
}

async fn closed(closing: &mut watch::Receiver<bool>) {
    let _ = closing.wait_for(|&closing| closing).await;
}

async fn greet(
    stream: TcpStream,
    tls: Option<Identity>,
    routes: Router,
    closing: watch::Receiver<bool>,
) {
    let _ = stream.set_nodelay(true);
    match tls {
        None => converse(stream, routes, closing).await,
        Some(identity) => {
            if let Ok(Ok(stream)) = timeout(HANDSHAKE, identity.acceptor.accept(stream)).await {
                converse(stream, routes, closing).await;
            }
        }
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    routes: Router,
    mut closing: watch::Receiver<bool>,
) {
    // When the last request would have come, had all kept their spacing.
    let paced = Arc::new(Mutex::new(Instant::now()));
    let last = || paced.lock().map_or_else(|_| Instant::now(), |at| *at);
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(|request| {
        let now = Instant::now();
        let due = last().max(now) + SPACING;
        let _ = paced.lock().map(|mut at| *at = due);
        let answer = routes.call(request);
        async move {
            if due > now + BURST {
                sleep_until(due - BURST).await;
            }
            answer.await
        }
    });
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder
        .http1()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE);
    builder
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(HANDSHAKE)
        .max_concurrent_streams(MAX_CALLS_AT_ONCE);
    let connection = builder.serve_connection_with_upgrades(TokioIo::new(stream), service);
    let mut connection = std::pin::pin!(connection);
    while last().elapsed() < IDLE {
        tokio::select! {
            _ = connection.as_mut() => return,
            () = closed(&mut closing) => break,
            () = sleep_until(last() + IDLE) => {}
        }
    }
    connection.as_mut().graceful_shutdown();
    let _ = timeout(10 * IDLE, connection).await;
}

//! The server's life: listen, accept, and drain on a signal.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use pellucid_problem::Problem;
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, watch};

use crate::access::Access;
use crate::app::App;
use crate::connection::Connection;
use crate::{Config, Models, ServeError, routes};

/// Further clients wait in the system's backlog.
const MAX_CONNECTIONS: usize = 4096;
const MAX_HEADER_BYTES: usize = 64 << 10;
const DRAIN_LIMIT: Duration = Duration::from_secs(300);
/// The cores are for the model.
const RUNTIME_THREADS: usize = 2;

/// Serves until SIGTERM or Ctrl-C, and then until the requests under way are answered.
///
/// `ready` is given the server's URL as soon as it accepts connections.
///
/// # Errors
/// If the configuration makes no sense, or its address cannot be listened on.
pub fn serve(models: Models, config: &Config, ready: impl FnOnce(&str)) -> Result<(), ServeError> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(RUNTIME_THREADS)
        .thread_name("pellucid-http")
        .enable_all()
        .build()?;
    let result = runtime.block_on(run(models, config, ready));
    runtime.shutdown_background();
    result
}

async fn run(models: Models, config: &Config, ready: impl FnOnce(&str)) -> Result<(), ServeError> {
    let listener =
        TcpListener::bind((config.host.trim_matches(['[', ']']), config.port)).await.map_err(|cause| {
            let problem = Problem::new(format!("cannot listen on {}:{}: {cause}", config.host, config.port));
            ServeError::Listen(problem.remedy("choose another `host` or `port`").about("host").about("port"))
        })?;
    let address = listener.local_addr()?;
    let access = Access::new(config, is_loopback(address))?;
    if let Some(warning) = exposure(address, config) {
        tracing::warn!("{warning}");
    }
    let app = Arc::new(App::new(models, config));
    let mut signals = Signals::new()?;
    let url = url_of(address);
    let listed = app.models.list();
    let (model, fingerprint) = (listed.first().map(|it| it.name), listed.first().map(|it| it.fingerprint));
    tracing::info!(model, fingerprint, "listening on {url}");
    ready(&url);

    let connections = GracefulShutdown::new();
    tokio::select! {
        () = accept(listener, routes::router(app, access), config.idle_timeout, &connections) => {}
        () = signals.next() => {}
    }
    tracing::info!(connections = connections.count(), "draining; a second signal stops at once");
    tokio::select! {
        () = connections.shutdown() => tracing::info!("stopped"),
        () = signals.next() => tracing::warn!("stopped with requests unanswered"),
        () = tokio::time::sleep(DRAIN_LIMIT) => tracing::warn!("stopped with requests unanswered after {DRAIN_LIMIT:?}"),
    }
    Ok(())
}

async fn accept(
    listener: TcpListener,
    router: Router,
    idle_timeout: Duration,
    connections: &GracefulShutdown,
) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(idle_timeout).max_header_size(MAX_HEADER_BYTES);
    // This is dropped with the future, when the server starts to drain.
    let accepting = watch::Sender::new(());
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(slot) = Arc::clone(&slots).acquire_owned().await {
        match listener.accept().await {
            Ok((stream, _)) => {
                let socket = TokioIo::new(Connection::new(stream, idle_timeout));
                let (service, has_asked) =
                    (TowerToHyperService::new(router.clone()), Arc::<AtomicBool>::default());
                let (asks, mut draining) = (Arc::clone(&has_asked), accepting.subscribe());
                let service = service_fn(move |request| {
                    asks.store(true, Ordering::Relaxed);
                    service.call(request)
                });
                let connection = connections.watch(http.serve_connection(socket, service));
                // hyper would wait for the rest of a first request's headers, though it does not for a later one's.
                let has_nothing_to_wait_for = async move {
                    let _ = draining.changed().await;
                    if has_asked.load(Ordering::Relaxed) {
                        std::future::pending::<()>().await;
                    }
                };
                tokio::spawn(async move {
                    tokio::select! {
                        biased;
                        ended = connection => ended.unwrap_or_else(|error| tracing::debug!(%error, "connection lost")),
                        () = has_nothing_to_wait_for => {}
                    }
                    drop(slot);
                });
            }
            Err(error) => {
                // Most often the process is out of descriptors, until some connection closes.
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

fn is_loopback(address: SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}

/// A warning, if other machines can use the model without a key.
fn exposure(address: SocketAddr, config: &Config) -> Option<String> {
    (!is_loopback(address) && config.api_key.is_none()).then(|| {
        format!(
            "NO API KEY: anyone who can reach {address} can use this model; set {}",
            (config.spell)("api_key")
        )
    })
}

/// Where a browser on this machine finds the server.
fn url_of(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(IpAddr::V4(Ipv4Addr::LOCALHOST));
    }
    format!("http://{address}")
}

/// Ctrl-C and SIGTERM, caught from the moment that this is made.
#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn new() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn listening_off_loopback_without_a_key_is_warned_of() {
        let warning = |address: &str, key: Option<&str>| {
            exposure(address.parse().unwrap(), &Config { api_key: key.map(Into::into), ..Config::default() })
        };
        for address in ["0.0.0.0:80", "[::]:80", "192.0.2.1:80", "[::ffff:192.0.2.1]:80"] {
            assert!(
                warning(address, None)
                    .is_some_and(|text| text.contains(address) && text.contains("`api_key`"))
            );
            assert_eq!(warning(address, Some("key")), None);
        }
        for address in ["127.0.0.1:80", "127.8.0.1:80", "[::1]:80", "[::ffff:127.0.0.1]:80"] {
            assert_eq!(warning(address, None), None);
        }
    }
}

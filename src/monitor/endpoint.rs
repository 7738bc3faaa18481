//! Has the routes `/metrics` for Prometheus, and the health probes `/livez` and `/readyz`, and serves them or hands
//! them to the user's router. The routes have no authentication, so no answer holds an error's text.

use std::fmt;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures_util::FutureExt;
use futures_util::future::join_all;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};

use super::monitored::Monitored;
use crate::driver::database::Database;
use crate::store::monitor::stalls::probe_write;
use crate::{Error, Result};

const SECONDS_BUCKETS: [f64; 14] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0, 600.0];
/// Samples pile up in the recorder between two upkeeps.
const UPKEEP_INTERVAL: Duration = Duration::from_secs(1);
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
const HAS_STOPPED: &str = "a relay or a consumer has stopped\n";

/// A process has one recorder. This is `None` if the application has installed its own.
static RECORDER: LazyLock<Option<PrometheusHandle>> =
    LazyLock::new(|| PrometheusBuilder::new().set_buckets(&SECONDS_BUCKETS).ok()?.install_recorder().ok());

/// What `/readyz` looks at.
pub(super) struct Probe {
    pub database: Database,
    pub monitored: Monitored,
    pub has_started: Arc<AtomicBool>,
    pub stall_age: Duration,
}

/// The routes `/metrics`, `/livez` and `/readyz`, to mount in a service's own router of axum 0.8.
///
/// One value serves any number of relays and consumers. `/readyz` answers 200 while all of them are ready, and `/livez`
/// until one of them has stopped.
///
/// ```no_run
/// # async fn example(app: axum::Router, relay: oncebox::Relay) -> Result<(), oncebox::BoxError> {
/// let endpoints = oncebox::Endpoints::new();
/// tokio::spawn(relay.endpoints(&endpoints).run(oncebox::shutdown_signal()?));
/// let app = app.merge(endpoints.router());
/// axum::serve(tokio::net::TcpListener::bind("0.0.0.0:3000").await?, app).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Endpoints(Arc<Mutex<Vec<Weak<OnceLock<Probe>>>>>);

/// A relay's or a consumer's place in [`Endpoints`]. It is empty until that runs, and dropped when it has stopped.
pub(crate) struct Member(Arc<OnceLock<Probe>>);

impl Endpoints {
    /// With no relay or consumer yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// The three routes, for `Router::merge` or `Router::nest`.
    pub fn router<S: Clone + Send + Sync + 'static>(&self) -> Router<S> {
        Router::new()
            .route("/metrics", get(metrics))
            .route("/livez", get(liveness))
            .route("/readyz", get(readiness))
            .with_state(self.clone())
    }

    pub(crate) fn add(&self) -> Member {
        let member = Arc::default();
        self.lock().push(Arc::downgrade(&member));
        Member(member)
    }

    /// `None` if one has stopped.
    fn members(&self) -> Option<Vec<Member>> {
        self.lock().iter().map(|member| member.upgrade().map(Member)).collect()
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Weak<OnceLock<Probe>>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Endpoints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Endpoints").field("members", &self.lock().len()).finish()
    }
}

impl Member {
    /// Installs the recorder now. The future must live for as long as the relay or the consumer runs.
    pub(super) fn start(self, probe: Probe) -> impl Future<Output = ()> {
        self.0.get_or_init(|| probe);
        let recorder = RECORDER.as_ref();
        async move {
            let _running = self;
            loop {
                recorder.inspect(|recorder| recorder.run_upkeep());
                sleep(UPKEEP_INTERVAL).await;
            }
        }
    }
}

/// Binds now, and serves when the future runs.
pub(super) fn serve(address: SocketAddr, endpoints: &Endpoints) -> Result<impl Future<Output = ()> + use<>> {
    let listen = || {
        let listener = std::net::TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        tracing::info!("serving /metrics, /livez and /readyz on http://{}", listener.local_addr()?);
        TcpListener::from_std(listener)
    };
    let listener = listen().map_err(|error| Error::settings(format!("cannot listen on {address}: {error}")))?;
    Ok(axum::serve(listener, endpoints.router()).into_future().map(drop))
}

async fn metrics() -> Response {
    match &*RECORDER {
        Some(recorder) => ([(CONTENT_TYPE, "text/plain; version=0.0.4")], recorder.render()).into_response(),
        None => (StatusCode::NOT_FOUND, "the metrics go to the application's own recorder\n").into_response(),
    }
}

async fn liveness(State(endpoints): State<Endpoints>) -> (StatusCode, &'static str) {
    match endpoints.members() {
        Some(_) => (StatusCode::OK, "alive\n"),
        None => (StatusCode::SERVICE_UNAVAILABLE, HAS_STOPPED),
    }
}

async fn readiness(State(endpoints): State<Endpoints>) -> (StatusCode, &'static str) {
    let Some(members) = endpoints.members() else { return (StatusCode::SERVICE_UNAVAILABLE, HAS_STOPPED) };
    match join_all(members.iter().map(why_not_ready)).await.into_iter().flatten().next() {
        Some(reason) => (StatusCode::SERVICE_UNAVAILABLE, reason),
        None => (StatusCode::OK, "ready\n"),
    }
}

/// It gives no error's text, since that may quote a message.
async fn why_not_ready(Member(probe): &Member) -> Option<&'static str> {
    let Some(probe) = probe.get() else { return Some("a relay or a consumer is not running yet\n") };
    let Monitored { relay, consumer, waits } = &probe.monitored;
    let probing = async { probe.database.clone().transact(|db| probe_write(db).boxed()).await };
    let mut clients = relay.iter().chain(consumer.iter().map(|consumer| &consumer.statistics));
    Some(match timeout(PROBE_TIMEOUT, probing).await {
        Ok(Err(error)) if error.needs_operator() => "the database refuses writes\n",
        Ok(Err(_)) | Err(_) => "the database does not answer\n",
        _ if !clients.all(|client| client.is_connected()) => "there is no connection to Kafka\n",
        _ if !probe.has_started.load(Ordering::Relaxed) => "the start-up checks have not passed\n",
        _ if !waits.stalls(probe.stall_age).is_empty() => "work has stopped: run `oncebox status`\n",
        _ => return None,
    })
}

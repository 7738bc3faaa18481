//! Serves `/metrics` for Prometheus, and the health probes `/livez` and `/readyz`. The routes have no authentication,
//! so no answer holds an error's text.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures_util::FutureExt;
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

/// Binds and installs the recorder now, and serves when the future runs.
pub(super) fn serve(address: SocketAddr, probe: Probe) -> Result<impl Future<Output = ()> + use<>> {
    let listen = || {
        let listener = std::net::TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        tracing::info!("serving /metrics, /livez and /readyz on http://{}", listener.local_addr()?);
        TcpListener::from_std(listener)
    };
    let listener = listen().map_err(|error| Error::settings(format!("cannot listen on {address}: {error}")))?;
    let recorder = RECORDER.as_ref();
    let routes = Router::new()
        .route("/metrics", get(metrics))
        .route("/livez", get("alive\n"))
        .route("/readyz", get(readiness))
        .with_state(Arc::new(probe));
    let upkeep = async move {
        while let Some(recorder) = recorder {
            recorder.run_upkeep();
            sleep(UPKEEP_INTERVAL).await;
        }
    };
    Ok(async { drop(tokio::join!(axum::serve(listener, routes).into_future(), upkeep)) })
}

async fn metrics() -> Response {
    match &*RECORDER {
        Some(recorder) => ([(CONTENT_TYPE, "text/plain; version=0.0.4")], recorder.render()).into_response(),
        None => (StatusCode::NOT_FOUND, "the metrics go to the application's own recorder\n").into_response(),
    }
}

/// The route has no authentication, so it gives no error text: that may quote a message.
async fn readiness(State(probe): State<Arc<Probe>>) -> (StatusCode, &'static str) {
    let Monitored { relay, consumer, waits } = &probe.monitored;
    let probing = async { probe.database.clone().transact(|db| probe_write(db).boxed()).await };
    let mut clients = relay.iter().chain(consumer.iter().map(|consumer| &consumer.statistics));
    let reason = match timeout(PROBE_TIMEOUT, probing).await {
        Ok(Err(error)) if error.needs_operator() => "the database refuses writes\n",
        Ok(Err(_)) | Err(_) => "the database does not answer\n",
        _ if !clients.all(|client| client.is_connected()) => "there is no connection to Kafka\n",
        _ if !probe.has_started.load(Ordering::Relaxed) => "the start-up checks have not passed\n",
        _ if !waits.stalls(probe.stall_age).is_empty() => "work has stopped: run `oncebox status`\n",
        _ => return (StatusCode::OK, "ready\n"),
    };
    (StatusCode::SERVICE_UNAVAILABLE, reason)
}

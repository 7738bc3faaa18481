//! Serves `/metrics`, `/livez` and `/readyz`.

use std::net::SocketAddr;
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
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use super::Roles;
use crate::store::link::{Link, ping};
use crate::{Error, Result};

const SECONDS_BUCKETS: [f64; 14] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0, 600.0];
/// Samples pile up in the recorder between two upkeeps.
const UPKEEP_INTERVAL: Duration = Duration::from_secs(1);
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

/// A process has one recorder. This is `None` if the application has installed its own.
static RECORDER: LazyLock<Option<PrometheusHandle>> =
    LazyLock::new(|| PrometheusBuilder::new().set_buckets(&SECONDS_BUCKETS).ok()?.install_recorder().ok());

struct Probe {
    link: Mutex<Link>,
    roles: Roles,
}

/// Binds and installs the recorder now, and serves when the future runs.
pub(super) fn serve(address: SocketAddr, link: Link, roles: Roles) -> Result<impl Future<Output = ()> + use<>> {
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
        .with_state(Arc::new(Probe { link: link.into(), roles }));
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

async fn readiness(State(probe): State<Arc<Probe>>) -> (StatusCode, &'static str) {
    let Roles { relay, consumer } = &probe.roles;
    let answered = timeout(PROBE_TIMEOUT, async { probe.link.lock().await.transact(|db| ping(db).boxed()).await });
    if !matches!(answered.await, Ok(Ok(()))) {
        (StatusCode::SERVICE_UNAVAILABLE, "the database does not answer\n")
    } else if !relay
        .iter()
        .chain(consumer.iter().map(|consumer| &consumer.statistics))
        .all(|client| client.is_connected())
    {
        (StatusCode::SERVICE_UNAVAILABLE, "there is no connection to Kafka\n")
    } else {
        (StatusCode::OK, "ready\n")
    }
}

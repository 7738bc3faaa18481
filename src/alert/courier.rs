//! Carries stored alerts to the sinks.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{Alert, AlertSink, LogSink};
use crate::store::alerts::{self, Audience};
use crate::store::link::Link;
use crate::text::tame;
use crate::{BoxError, Result};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const SEND_TIMEOUT: Duration = Duration::from_secs(30);
const RESEND_AFTER: Duration = Duration::from_secs(5);
const BATCH_SIZE: u32 = 500;

trait BoxedSink: Send + Sync {
    fn send_boxed<'a>(&'a self, alerts: &'a [Alert]) -> BoxFuture<'a, Result<(), BoxError>>;
}

impl<S: AlertSink> BoxedSink for S {
    fn send_boxed<'a>(&'a self, alerts: &'a [Alert]) -> BoxFuture<'a, Result<(), BoxError>> {
        async move {
            let sending = AssertUnwindSafe(async { self.send(alerts).await }).catch_unwind();
            timeout(SEND_TIMEOUT, sending).await?.map_err(|_| "the sink panicked")?
        }
        .boxed()
    }
}

#[derive(Clone, Default)]
pub(crate) struct Sinks(Vec<Arc<dyn BoxedSink>>);

impl Sinks {
    pub(crate) fn add(&mut self, sink: impl AlertSink) {
        self.0.push(Arc::new(sink));
    }

    async fn send(&self, alerts: &[Alert]) -> Result<(), BoxError> {
        if self.0.is_empty() {
            return LogSink.send(alerts).await;
        }
        join_all(self.0.iter().map(|sink| sink.send_boxed(alerts))).await.into_iter().collect()
    }
}

/// Runs until `stop`, with a last round after it.
pub(crate) async fn deliver_alerts(mut link: Link, audience: Audience, sinks: Sinks, stop: CancellationToken) {
    loop {
        let last_round = stop.is_cancelled();
        let delivered = deliver_once(&mut link, &audience, &sinks).await.unwrap_or_else(|error| {
            tracing::debug!("alerts wait for the database: {error}");
            0
        });
        if last_round {
            return;
        }
        if delivered < BATCH_SIZE as usize {
            stop.run_until_cancelled(sleep(POLL_INTERVAL)).await;
        }
    }
}

async fn deliver_once(link: &mut Link, audience: &Audience, sinks: &Sinks) -> Result<usize> {
    let claimed =
        link.transact(|db| alerts::claim(db, audience, BATCH_SIZE, SEND_TIMEOUT + RESEND_AFTER).boxed()).await?;
    if claimed.is_empty() {
        return Ok(0);
    }
    let batch: Vec<Alert> = claimed.into_iter().map(Alert::from).collect();
    let ids = batch.iter().map(Alert::id).collect();
    if let Err(error) = sinks.send(&batch).await {
        tracing::warn!(
            "an alert sink failed, so {} alerts will be sent again: {}",
            batch.len(),
            tame(&error.to_string())
        );
        return link.transact(|db| alerts::postpone(db, ids, RESEND_AFTER).boxed()).await.map(|()| 0);
    }
    link.transact(|db| alerts::mark_delivered(db, ids).boxed()).await.map(|()| batch.len())
}

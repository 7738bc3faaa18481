//! Publishes committed outbox rows to Kafka.

mod leases;
mod pace;
mod pump;
mod sender;
mod settle;
mod window;

use std::fmt;
use std::sync::Arc;

pub(crate) use pump::Pump;
use tokio_util::sync::CancellationToken;

use crate::alert::{Sinks, deliver_alerts};
use crate::outage::until_answered;
use crate::store::alerts::Audience;
use crate::store::link::{Link, check_migrated};
use crate::store::pool::SharedConnector;
use crate::tasks::Tasks;
use crate::{AlertSink, Pool, Result, Settings};

/// Publishes the outbox to Kafka, in order for each key.
///
/// Run any number of them, inside your services or with `oncebox relay`: they share the work.
/// One in the process that enqueues wakes at once; others find new rows by polling.
///
/// ```no_run
/// # async fn example() -> oncebox::Result<()> {
/// let settings = oncebox::Settings::load(None)?;
/// let pool = oncebox::postgres::pool(&settings).await?;
/// oncebox::Relay::new(pool, &settings).run(tokio::signal::ctrl_c()).await
/// # }
/// ```
#[must_use = "a relay does nothing until it is run"]
pub struct Relay {
    connector: SharedConnector,
    settings: Settings,
    sinks: Sinks,
}

impl Relay {
    /// The relay opens two connections of its own with the pool's settings.
    pub fn new(pool: impl Pool, settings: &Settings) -> Self {
        Self { connector: Arc::new(pool), settings: settings.clone(), sinks: Sinks::default() }
    }

    /// Adds a sink for the alerts about DEAD rows. With none, they are logged.
    pub fn alert(mut self, sink: impl AlertSink) -> Self {
        self.sinks.add(sink);
        self
    }

    /// Runs until `shutdown` completes. It then settles what is in flight and frees its lanes,
    /// within `outbox.shutdown-timeout-ms`.
    ///
    /// It waits out outages, at start-up too. It fails on wrong settings or missing migrations.
    pub async fn run(self, shutdown: impl Future) -> Result<()> {
        let Self { connector, settings, sinks } = self;
        let pump = Pump::new(&connector, &settings)?;
        let mut shutdown = std::pin::pin!(shutdown);
        tokio::select! {
            migrated = until_answered(|| check_migrated(&connector)) => migrated?,
            _ = &mut shutdown => return Ok(()),
        }

        let (stop, timeout) = (CancellationToken::new(), settings.0.outbox.shutdown_timeout);
        let mut tasks = Tasks::default();
        tasks.spawn(pump.run(stop.clone(), timeout / 2));
        tasks.spawn(deliver_alerts(
            Link::new(&connector),
            Audience { consumer: None, relay: true },
            sinks,
            stop.clone(),
        ));
        tokio::select! {
            error = tasks.failure() => return Err(error),
            _ = shutdown => stop.cancel(),
        }
        tasks.finish_within(timeout).await
    }
}

impl fmt::Debug for Relay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Relay").field("settings", &self.settings.0.outbox).finish_non_exhaustive()
    }
}

//! Publishes committed outbox rows to Kafka.

mod charges;
mod floor;
mod leases;
mod left_out;
mod missing_topics;
#[cfg(test)]
mod models;
mod pace;
mod partitioning;
mod pipeline;
mod portion;
mod pump;
mod readers;
mod reading;
mod sender;
mod settle;
mod skipped_ids;
mod sweep;
mod topic_waits;
mod window;

use std::fmt;
use std::sync::Arc;

pub(crate) use pump::Pump;

use crate::kafka::Statistics;
use crate::monitor::{Monitor, Roles, Wishes};
use crate::store::link::check_migrated;
use crate::store::pool::SharedConnector;
use crate::tasks::Tasks;
use crate::waits::Waits;
use crate::{AlertSink, Pool, Result, Settings};

/// Publishes the outbox to Kafka, in order for each key.
///
/// Run any number of them, inside your services or with `oncebox relay`: they share the work.
/// One in the process that enqueues wakes at once; others find new rows by polling.
///
/// ```no_run
/// # async fn example() -> oncebox::Result<()> {
/// let settings = oncebox::Settings::from_env()?;
/// let pool = oncebox::postgres::pool(&settings).await?;
/// oncebox::Relay::new(pool, &settings).run(oncebox::shutdown_signal()?).await
/// # }
/// ```
#[must_use = "a relay does nothing until it is run"]
pub struct Relay {
    connector: SharedConnector,
    settings: Settings,
    wishes: Wishes,
}

impl Relay {
    /// The relay opens up to seven connections of its own with the pool's settings.
    pub fn new(pool: impl Pool, settings: &Settings) -> Self {
        Self { connector: Arc::new(pool), settings: settings.clone(), wishes: Wishes::default() }
    }

    /// Adds a sink for alerts, beside those in the settings. With none, alerts are logged.
    pub fn alert(mut self, sink: impl AlertSink) -> Self {
        self.wishes.sinks.add(sink);
        self
    }

    /// Serves `/metrics` for Prometheus and the probes `/livez` and `/readyz` while it runs.
    #[cfg(feature = "http")]
    pub fn listen(mut self, address: std::net::SocketAddr) -> Self {
        self.wishes.listen = Some(address);
        self
    }

    /// Runs until `shutdown` completes. It then settles what is in flight and frees its lanes,
    /// within `outbox.shutdown-timeout-ms`.
    ///
    /// It waits out outages, at start-up too. It fails on wrong settings or missing migrations.
    pub async fn run(self, shutdown: impl Future) -> Result<()> {
        let Self { connector, settings, wishes } = self;
        let (mut tasks, statistics, waits) = (Tasks::default(), Statistics::default(), Waits::default());
        let roles = Roles { relay: Some(statistics.clone()), consumer: None, waits: waits.clone() };
        let monitor = Monitor::new(&connector, &settings, roles, wishes, &mut tasks)?;
        let pump = Pump::new(&connector, &settings, statistics, waits.clone())?;
        let mut shutdown = std::pin::pin!(shutdown);
        tokio::select! {
            migrated = waits.until_answered(|| check_migrated(&connector)) => migrated?,
            _ = &mut shutdown => return Ok(()),
        }

        let timeout = settings.0.outbox.shutdown_timeout;
        tasks.spawn(pump.run(tasks.stop.clone(), timeout / 2));
        monitor.start(&mut tasks)?;
        tokio::select! {
            error = tasks.failure() => return Err(error),
            _ = shutdown => tasks.stop.cancel(),
        }
        tasks.finish_within(timeout).await
    }
}

impl fmt::Debug for Relay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Relay").field("settings", &self.settings.0.outbox).finish_non_exhaustive()
    }
}

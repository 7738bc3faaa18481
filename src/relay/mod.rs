//! The relay publishes committed outbox rows to Kafka, and keeps the rows of each key in order.
//!
//! A row goes through these folders:
//!
//! 1. [`leases`]: the row's key hashes to one of 64 lanes. Relays share the lanes as leases, and each relay reads
//!    only the rows of its own lanes.
//! 2. [`read`]: a poll finds the row. It goes into the window, which holds the rows that a relay has in memory. If it
//!    must wait, it is set aside in the table instead.
//! 3. [`send`]: the window releases the row to Kafka once no earlier row of its key can be overtaken.
//! 4. [`settle`]: Kafka's answer is written to the table. An acknowledged row leaves the outbox. A refused row uses
//!    up an attempt, and is retried or becomes DEAD.
//!
//! [`relay_loop`] drives these steps, which overlap in time. No transaction is open while Kafka is called, and a row
//! stays in the outbox until Kafka has acknowledged it. So a crash or a lost lease can add duplicates, but loses
//! nothing. `model_checks` tests the order of rows under every interleaving of small cases.
//!
//! Beside all that, [`scheduled`] moves the scheduled events that are due into the outbox.

mod leases;
#[cfg(test)]
mod model_checks;
mod read;
mod relay_loop;
mod scheduled;
mod send;
mod settle;

use std::fmt;

pub(crate) use self::relay_loop::RelayLoop;

use crate::driver::Driver;
use crate::driver::database::Database;
use crate::driver::pool::{self, SharedConnector};
use crate::kafka::Statistics;
use crate::monitor::{Monitor, MonitorOptions, Monitored};
use crate::runtime::tasks::Tasks;
use crate::runtime::waits::Waits;
use crate::store::migrations;
use crate::{AlertSink, Pool, Result, Settings};

/// Beside the pool, so that it can read and settle at the same time.
const OWN_CONNECTIONS: usize = 2;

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
    monitor_options: MonitorOptions,
}

impl Relay {
    /// The relay opens two connections of its own with the pool's settings. Only while both are busy with slow
    /// statements does it borrow one from the pool, for its leases and its alerts.
    pub fn new<D: Driver>(pool: impl Pool<D>, settings: &Settings) -> Self {
        Self { connector: pool::share(pool), settings: settings.clone(), monitor_options: MonitorOptions::default() }
    }

    /// Adds a sink for alerts, beside those in the settings. With none, alerts are logged.
    pub fn alert(mut self, sink: impl AlertSink) -> Self {
        self.monitor_options.sinks.add(sink);
        self
    }

    /// Serves `/metrics` for Prometheus and the probes `/livez` and `/readyz` while it runs.
    #[cfg(feature = "http")]
    pub fn listen(mut self, address: std::net::SocketAddr) -> Self {
        self.monitor_options.listen = Some(address);
        self
    }

    /// Reports to these endpoints, which your own axum router serves.
    #[cfg(feature = "http")]
    pub fn endpoints(mut self, endpoints: &crate::Endpoints) -> Self {
        self.monitor_options.memberships.push(endpoints.add());
        self
    }

    /// Runs until `shutdown` completes. It then settles what is in flight and frees its lanes,
    /// within `outbox.shutdown-timeout-ms`.
    ///
    /// It waits out outages, at start-up too. It fails on wrong settings or missing migrations.
    pub async fn run(self, shutdown: impl Future) -> Result<()> {
        let Self { connector, settings, monitor_options } = self;
        let database = Database::new(&connector, OWN_CONNECTIONS);
        let (mut tasks, statistics, waits) = (Tasks::default(), Statistics::default(), Waits::default());
        let monitored = Monitored { relay: Some(statistics.clone()), consumer: None, waits: waits.clone() };
        let monitor = Monitor::new(&database, &settings, monitored, monitor_options, &mut tasks)?;
        let relay_loop = RelayLoop::new(&database, &settings, statistics, waits.clone())?;
        let mut shutdown = std::pin::pin!(shutdown);
        tokio::select! {
            migrated = waits.until_answered(|| migrations::check(database.clone())) => migrated?,
            _ = &mut shutdown => return Ok(()),
        }

        let timeout = settings.0.outbox.shutdown_timeout;
        tasks.spawn(relay_loop.run(tasks.stop.clone(), timeout / 2));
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

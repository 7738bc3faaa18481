//! The monitor runs the background tasks of a relay or a consumer, so that no work stops without an alert.
//!
//! - [`stalls`] raises an alert for each wait that lasts. A wait is work that cannot go on, with its cause.
//! - [`lag`] and [`absence`] find the waits that give no error, by comparing progress with Kafka's logs. Both use
//!   [`unread`] and [`observed_waits`].
//! - [`overdue`] finds the scheduled events that no relay has moved into the outbox.
//! - [`checks`] refreshes the gauges, and alerts on backlogs, held keys and changed partitions.
//! - [`cleanup`] removes old rows, [`meters`] defines the metrics, and `endpoint` serves them with the health probes.
//! - [`monitored`] holds what a relay or a consumer hands to all of these.

pub(crate) mod absence;
mod checks;
pub(crate) mod cleanup;
#[cfg(feature = "http")]
pub(crate) mod endpoint;
mod lag;
pub(crate) mod meters;
mod monitored;
mod observed_waits;
pub(crate) mod overdue;
mod stalls;
mod unread;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use self::checks::PeriodicChecks;
use self::lag::LagWatch;
pub(crate) use self::monitored::{Monitored, MonitoredConsumer, PartitionProgress, Progress, StoppedTopics};
use self::stalls::{AllWaits, StallReporter};
use crate::alert::{Dispatcher, Sinks};
use crate::driver::database::{Database, Priority};
use crate::runtime::tasks::Tasks;
use crate::{Result, Settings};

/// How often an alert is repeated while its cause lasts.
pub(crate) const REMIND_AFTER: Duration = Duration::from_secs(3600);

/// The monitor's options, as set through the builder of a relay or a consumer.
#[derive(Default)]
pub(crate) struct MonitorOptions {
    pub sinks: Sinks,
    #[cfg_attr(not(feature = "http"), allow(dead_code))]
    pub listen: Option<SocketAddr>,
    #[cfg(feature = "http")]
    pub memberships: Vec<endpoint::Member>,
}

/// Starts the background tasks in two stages: before the start-up checks, and after them.
pub(crate) struct Monitor {
    database: Database,
    settings: Settings,
    monitored: Monitored,
    waits: AllWaits,
    has_started: Arc<AtomicBool>,
}

impl Monitor {
    /// The probes answer and stalls are reported from now on, since a start may have to wait too.
    #[cfg_attr(not(feature = "http"), allow(unused_variables))]
    pub(crate) fn new(
        database: &Database,
        settings: &Settings,
        monitored: Monitored,
        monitor_options: MonitorOptions,
        tasks: &mut Tasks,
    ) -> Result<Self> {
        let relays = monitored.relay.iter().map(|_| None);
        let alert_owners =
            monitored.consumer.iter().map(|consumer| Some(consumer.name.to_string())).chain(relays).collect();
        let urgent = database.with_priority(Priority::Urgent);
        let dispatcher = Dispatcher::new(urgent.clone(), settings, alert_owners, monitor_options.sinks)?;
        let stopped_topics = monitored.consumer.as_ref().map(|it| it.stopped_topics.clone()).unwrap_or_default();
        let waits = AllWaits { own: monitored.waits.clone(), stopped_topics, ..AllWaits::default() };
        let has_started = Arc::<AtomicBool>::default();
        #[cfg(feature = "http")]
        {
            let MonitorOptions { listen, mut memberships, .. } = monitor_options;
            if let Some(address) = listen {
                let own = endpoint::Endpoints::new();
                memberships.push(own.add());
                tasks.spawn_until_stopped(endpoint::serve(address, &own)?);
            }
            for member in memberships {
                tasks.spawn_until_stopped(member.start(endpoint::Probe {
                    database: urgent.clone(),
                    monitored: monitored.clone(),
                    has_started: Arc::clone(&has_started),
                    stall_age: settings.0.alerts.stall_age,
                }));
            }
        }
        let name = monitored.consumer.as_ref().map(|consumer| consumer.name.clone());
        let reporter =
            StallReporter::new(urgent.clone(), name, &settings.0.alerts, waits.clone(), dispatcher.sinks.clone());
        tasks.spawn_until_stopped(reporter.run());
        tasks.spawn(dispatcher.run(tasks.stop.clone()));
        Ok(Self {
            database: database.with_priority(Priority::Low),
            settings: settings.clone(),
            monitored,
            waits,
            has_started,
        })
    }

    /// Starts the remaining tasks. Call it once the start-up checks have passed.
    pub(crate) fn start(self, tasks: &mut Tasks) -> Result<()> {
        let Self { database, settings, monitored, waits, has_started } = self;
        has_started.store(true, Ordering::Relaxed);
        if let Some(monitored_consumer) = monitored.consumer.clone() {
            tasks.spawn_until_stopped(LagWatch::new(database.clone(), &settings, monitored_consumer, &waits)?.run());
        }
        let (name, is_relay) =
            (monitored.consumer.as_ref().map(|consumer| consumer.name.clone()), monitored.relay.is_some());
        tasks.spawn_until_stopped(overdue::watch(database.clone(), settings.clone(), waits.overdue.begin()));
        tasks.spawn_until_stopped(absence::watch(database.clone(), settings.clone(), waits, name, is_relay));
        tasks.spawn_until_stopped(cleanup::on_schedule(database.clone(), settings.clone(), is_relay));
        tasks.spawn_until_stopped(PeriodicChecks::new(database.clone(), settings, monitored).run());
        Ok(())
    }
}

/// How often Kafka's logs are looked at. Only what is found several times in a row is a stall.
fn log_check_interval(settings: &Settings) -> Duration {
    settings.0.alerts.check_interval.min(settings.0.alerts.stall_age / 6)
}

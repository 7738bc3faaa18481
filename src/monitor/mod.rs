//! What runs beside a relay or a consumer: alerts, gauges, cleanup and probes.

pub(crate) mod absence;
#[cfg(feature = "http")]
mod endpoint;
mod findings;
mod lag;
pub(crate) mod meters;
mod stalls;
mod unread;
mod watchdog;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use self::lag::LagWatch;
pub(crate) use self::lag::{PartitionProgress, Progress};
use self::stalls::{AllWaits, StallReporter};
use self::watchdog::Watchdog;
use crate::alert::{Courier, Sinks};
use crate::kafka::Statistics;
use crate::store::link::Link;
use crate::store::pool::SharedConnector;
use crate::tasks::Tasks;
use crate::waits::Waits;
use crate::{Result, Settings, cleanup};

/// How often an alert is repeated while its cause lasts.
pub(crate) const REMIND_AFTER: Duration = Duration::from_secs(3600);

/// What a process does, with the statistics of the Kafka client that does it.
#[derive(Clone)]
pub(crate) struct Roles {
    pub relay: Option<Statistics>,
    pub consumer: Option<Consuming>,
    pub waits: Waits,
}

#[derive(Clone)]
pub(crate) struct Consuming {
    pub name: Arc<str>,
    /// Records wait in a retry topic on purpose, so its lag says nothing.
    pub source_topics: Vec<Arc<str>>,
    pub progress: Progress,
    pub statistics: Statistics,
}

/// What the user has asked for through a builder.
#[derive(Default)]
pub(crate) struct Wishes {
    pub sinks: Sinks,
    #[cfg_attr(not(feature = "http"), allow(dead_code))]
    pub listen: Option<SocketAddr>,
}

pub(crate) struct Monitor {
    connector: SharedConnector,
    settings: Settings,
    roles: Roles,
    waits: AllWaits,
    has_started: Arc<AtomicBool>,
}

impl Monitor {
    /// The probes answer and stalls are reported from now on, since a start may have to wait too.
    #[cfg_attr(not(feature = "http"), allow(unused_variables))]
    pub(crate) fn new(
        connector: &SharedConnector,
        settings: &Settings,
        roles: Roles,
        wishes: Wishes,
        tasks: &mut Tasks,
    ) -> Result<Self> {
        let relays = roles.relay.iter().map(|_| None);
        let audiences = roles.consumer.iter().map(|consumer| Some(consumer.name.to_string())).chain(relays).collect();
        let courier = Courier::new(Link::new(connector), settings, audiences, wishes.sinks)?;
        let (waits, has_started) =
            (AllWaits { own: roles.waits.clone(), ..AllWaits::default() }, Arc::<AtomicBool>::default());
        #[cfg(feature = "http")]
        if let Some(address) = wishes.listen {
            let probe = endpoint::Probe {
                link: Link::new(connector).into(),
                roles: roles.clone(),
                has_started: Arc::clone(&has_started),
                stall_age: settings.0.alerts.stall_age,
            };
            tasks.spawn_until_stopped(endpoint::serve(address, probe)?);
        }
        let name = roles.consumer.as_ref().map(|consumer| consumer.name.clone());
        let reporter =
            StallReporter::new(Link::new(connector), name, &settings.0.alerts, waits.clone(), courier.sinks.clone());
        tasks.spawn_until_stopped(reporter.run());
        tasks.spawn(courier.run(tasks.stop.clone()));
        Ok(Self { connector: connector.clone(), settings: settings.clone(), roles, waits, has_started })
    }

    /// Call it once the start-up checks have passed.
    pub(crate) fn start(self, tasks: &mut Tasks) -> Result<()> {
        let Self { connector, settings, roles, waits, has_started } = self;
        has_started.store(true, Ordering::Relaxed);
        if let Some(consuming) = roles.consumer.clone() {
            tasks.spawn_until_stopped(LagWatch::new(Link::new(&connector), &settings, consuming, &waits)?.run());
        }
        let (name, is_relay) = (roles.consumer.as_ref().map(|consumer| consumer.name.clone()), roles.relay.is_some());
        tasks.spawn_until_stopped(absence::watch(Link::new(&connector), settings.clone(), waits, name, is_relay));
        tasks.spawn_until_stopped(cleanup::on_schedule(connector.clone(), settings.clone(), is_relay));
        tasks.spawn_until_stopped(Watchdog::new(Link::new(&connector), settings, roles).run());
        Ok(())
    }
}

/// How often Kafka's logs are looked at. Only what is found several times in a row is a stall.
fn look_interval(settings: &Settings) -> Duration {
    settings.0.alerts.check_interval.min(settings.0.alerts.stall_age / 6)
}

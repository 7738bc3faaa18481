//! What runs beside a relay or a consumer: alerts, gauges, cleanup and probes.

#[cfg(feature = "http")]
mod endpoint;
pub(crate) mod meters;
mod watchdog;

use std::net::SocketAddr;

use self::watchdog::Watchdog;
use crate::alert::{Courier, Sinks};
use crate::kafka::Statistics;
use crate::store::link::Link;
use crate::store::pool::SharedConnector;
use crate::tasks::Tasks;
use crate::{Result, Settings, cleanup};

/// What a process does, with the statistics of the Kafka client that does it.
#[derive(Clone)]
pub(crate) struct Roles {
    pub relay: Option<Statistics>,
    pub consumer: Option<Consuming>,
}

#[derive(Clone)]
pub(crate) struct Consuming {
    pub name: String,
    pub source_topics: Vec<String>,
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
    courier: Courier,
}

impl Monitor {
    /// The probes answer from now on, so that a start which waits for a server is seen as alive.
    #[cfg_attr(not(feature = "http"), allow(unused_variables))]
    pub(crate) fn new(
        connector: &SharedConnector,
        settings: &Settings,
        roles: Roles,
        wishes: Wishes,
        tasks: &mut Tasks,
    ) -> Result<Self> {
        let relays = roles.relay.iter().map(|_| None);
        let audiences = roles.consumer.iter().map(|consumer| Some(consumer.name.clone())).chain(relays).collect();
        let courier = Courier::new(Link::new(connector), settings, audiences, wishes.sinks)?;
        #[cfg(feature = "http")]
        if let Some(address) = wishes.listen {
            tasks.spawn_until_stopped(endpoint::serve(address, Link::new(connector), roles.clone())?);
        }
        Ok(Self { connector: connector.clone(), settings: settings.clone(), roles, courier })
    }

    /// Call it once the tables are known to be there.
    pub(crate) fn start(self, tasks: &mut Tasks) {
        let Self { connector, settings, roles, courier } = self;
        tasks.spawn(courier.run(tasks.stop.clone()));
        tasks.spawn_until_stopped(cleanup::on_schedule(connector.clone(), settings.clone(), roles.relay.is_some()));
        tasks.spawn_until_stopped(Watchdog::new(Link::new(&connector), settings, roles).run());
    }
}

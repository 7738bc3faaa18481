//! The consumer brings each Kafka record to one effect in the database, or to a dead letter and an alert.
//!
//! This file has the public builder, and `lifecycle` starts and stops what it describes. A record then goes this way:
//!
//! 1. `event_loop` reads it, and `intake` finds its id and key and tracks its offset.
//! 2. `schedule` decides when it may run: one job at a time for each key. `workers` runs that job.
//! 3. `admit` stores its inbox row. `routing` finds its handler, and `attempt` runs that in the same transaction.
//! 4. If it fails or its key is held, it goes into the per-key queue, and `queue` runs it when it is due.
//! 5. Once it is durable as DONE, QUEUED or DEAD, `intake` moves the partition's position past it.
//!
//! `context` holds what all workers share, and `failure` names the ways in which an attempt can fail.

mod admit;
mod attempt;
mod context;
mod event_loop;
mod failure;
mod intake;
mod lifecycle;
mod queue;
mod routing;
mod schedule;
mod workers;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;
use std::sync::Arc;

use self::routing::dispatch::Source;
use self::routing::route::Route;
use crate::driver::Driver;
use crate::driver::pool::{self, SharedPool};
use crate::kafka::Admin;
use crate::kafka::topology::{self, Stages};
use crate::model::message_id::Extractor;
use crate::model::names::check_topic_name;
use crate::model::retry::topics::RetryTopics;
use crate::monitor::MonitorOptions;
use crate::{
    AlertSink, Call, DeadLetter, Decoder, Error, Handler, HandlerError, HandlerWith, Message, Pool, Record, Result,
    Settings,
};

/// Reads topics as one consumer group, and gives each message one effect in the database.
///
/// Messages of one key take effect in order, even through retries; other keys run in parallel.
/// A mistake in any call here is reported by [`run`](Self::run) and [`create_topics`](Self::create_topics).
///
/// ```no_run
/// use diesel_async::{AsyncPgConnection, RunQueryDsl};
/// use oncebox::{Consumer, Decoder, Message, Settings};
///
/// async fn count(conn: &mut AsyncPgConnection, _: Message<Vec<u8>>) -> diesel::QueryResult<()> {
///     diesel::sql_query("UPDATE totals SET orders = orders + 1").execute(conn).await.map(drop)
/// }
///
/// # async fn example() -> oncebox::Result<()> {
/// let settings = Settings::from_env()?;
/// let consumer = Consumer::new("totals", oncebox::postgres::pool(&settings).await?, &settings);
/// consumer.on("orders", Decoder::raw(), count).run(oncebox::shutdown_signal()?).await
/// # }
/// ```
#[must_use = "a consumer does nothing until it is run"]
pub struct Consumer<C> {
    name: Arc<str>,
    pool: Arc<dyn SharedPool<C>>,
    settings: Settings,
    sources: HashMap<String, Source<C>>,
    extractor: Option<Box<Extractor>>,
    monitor_options: MonitorOptions,
    mistake: Option<Error>,
}

impl<C: Send + 'static> Consumer<C> {
    /// `name` is the Kafka group, and the name under which the inbox remembers ids. Under a new
    /// name every message takes effect again.
    ///
    /// Handlers use the pool's connections. Background tasks share three more, opened with the pool's settings.
    pub fn new<D: Driver>(name: &str, pool: impl Pool<D, Connection = C>, settings: &Settings) -> Self {
        Self {
            name: name.into(),
            pool: pool::share(pool),
            settings: settings.clone(),
            sources: HashMap::new(),
            extractor: None,
            monitor_options: MonitorOptions::default(),
            mistake: check_topic_name("consumer name", name).err(),
        }
    }

    /// Handles one type of event on `topic`. Call it again for each other type or topic.
    ///
    /// `decoder` is the reader's Avro schema, or a [`Decoder`]. The handler's writes commit with
    /// the inbox row. It may run more than once, so it should do nothing but write through its
    /// connection. A tombstone goes to the type in its `event-type` header, else to the topic's first.
    pub fn on<T, E>(self, topic: &str, decoder: impl Into<Decoder<T>>, handler: impl Handler<C, Message<T>, E>) -> Self
    where
        T: Send + 'static,
        E: HandlerError,
    {
        self.add(topic, decoder.into().0.map(|decoder| Route::direct(decoder, handler)))
    }

    /// Like [`on`](Self::on), with a call to an outside service before the transaction opens.
    ///
    /// Only the database effect is exactly once. The call is made at least once, and again on each
    /// attempt, so pass it [`Message::idempotency_key`]. It is not made for a duplicate.
    pub fn on_with_call<T, R, CallError, E>(
        self,
        topic: &str,
        decoder: impl Into<Decoder<T>>,
        call: impl Call<T, R, CallError>,
        handler: impl HandlerWith<C, T, R, E>,
    ) -> Self
    where
        T: Send + Sync + 'static,
        R: Send + 'static,
        CallError: HandlerError,
        E: HandlerError,
    {
        self.add(topic, decoder.into().0.map(|decoder| Route::with_call(decoder, call, handler)))
    }

    /// Sets the DLT handler for the handlers of `T` above that have none yet.
    ///
    /// It marks the business record FAIL, in one transaction with the stored dead letter and its
    /// alert. A record that no decoder can read goes to the DLT handler of its topic's first type.
    pub fn on_dead_letter<T, E>(mut self, handler: impl Handler<C, DeadLetter<T>, E>) -> Self
    where
        T: Send + 'static,
        E: HandlerError,
    {
        let routes = self.sources.values_mut().flat_map(Source::routes_mut);
        if routes.filter_map(|route| route.adopt_dlt_handler(&handler).then_some(())).count() > 0 {
            return self;
        }
        let event = std::any::type_name::<T>();
        self.refuse(Error::settings(format!(
            "`on_dead_letter` must follow an `on` for `{event}` that has no DLT handler yet"
        )))
    }

    /// Names `topic`'s retry topics and DLT, in place of `<topic>-<group>-retry-<n>` and
    /// `<topic>-<group>-dlt`. With fewer retry topics than delays, the last serves the rest.
    /// No other group may use them.
    ///
    /// They may be those of a Spring Kafka listener that this consumer replaces, under the same group
    /// id. The retry topics then go on where Spring stopped, and its dead letters never reach the handler.
    pub fn retry_topics<S: Into<String>>(
        mut self,
        topic: &str,
        retries: impl IntoIterator<Item = S>,
        dlt: &str,
    ) -> Self {
        let Some(source) = self.sources.get_mut(topic) else {
            return self.refuse(Error::settings(format!("`retry_topics` must follow an `on` for topic `{topic}`")));
        };
        source.retry_topics =
            RetryTopics { retries: retries.into_iter().map(Into::into).collect(), dlt: dlt.to_owned() };
        self
    }

    /// Finds the id of a record that has no `id` header. Failing that, its topic, partition and
    /// offset are its id, which catches a redelivery but not a second send.
    pub fn message_id(mut self, extractor: impl Fn(&Record) -> Option<String> + Send + Sync + 'static) -> Self {
        self.extractor = Some(Box::new(extractor));
        self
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

    /// Creates whichever of this consumer's topics do not exist, and returns their names.
    ///
    /// Retry topics and the DLT get as many partitions as their source topic, and a new source
    /// topic gets `partitions`. Replication and retention are the broker's defaults.
    pub async fn create_topics(&self, partitions: u16) -> Result<Vec<String>> {
        let stages = self.stages()?;
        topology::create(&Admin::new(&self.settings)?, &stages, partitions).await
    }

    /// Runs until `shutdown` completes, then stops within `consumer.shutdown-timeout-ms`.
    ///
    /// It waits out outages and missing rights, at start-up too. It fails on wrong settings, missing migrations or a
    /// missing topic. Unless `consumer.embedded-relay` is off, it also relays the outbox.
    pub async fn run(self, shutdown: impl Future) -> Result<()> {
        lifecycle::run(self, shutdown).await
    }

    fn add(mut self, topic: &str, route: Result<Route<C>>) -> Self {
        match (route, self.sources.entry(topic.to_owned())) {
            (Err(mistake), _) => return self.refuse(mistake),
            (Ok(route), Entry::Vacant(vacant)) => {
                let tiers = self.settings.0.consumer.retry_delays.len();
                let retry_topics = RetryTopics::by_convention(topic, &self.name, tiers);
                vacant.insert(Source { first: route, others: Vec::new(), retry_topics });
            }
            (Ok(route), Entry::Occupied(mut source)) => {
                let event_type = route.format.event_type();
                if source.get().routes().any(|known| known.format.event_type() == event_type) {
                    let event = event_type.map_or("events of any type".to_owned(), |name| format!("`{name}`"));
                    return self.refuse(Error::settings(format!("topic `{topic}` has two handlers for {event}")));
                }
                source.get_mut().others.push(route);
            }
        }
        self
    }

    fn refuse(mut self, mistake: Error) -> Self {
        self.mistake.get_or_insert(mistake);
        self
    }
}

impl<C> Consumer<C> {
    fn stages(&self) -> Result<Stages> {
        match &self.mistake {
            Some(mistake) => Err(mistake.copy()),
            None if self.sources.is_empty() => Err(Error::settings("the consumer has no handler: call `on` first")),
            None => {
                let sources = self.sources.iter().map(|(topic, source)| (&**topic, &source.retry_topics));
                topology::stages(sources, &self.settings.0.consumer.retry_delays)
            }
        }
    }
}

impl<C> fmt::Debug for Consumer<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer")
            .field("name", &self.name)
            .field("topics", &self.sources.keys())
            .finish_non_exhaustive()
    }
}

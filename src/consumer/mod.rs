//! The consumer brings each Kafka record to one effect in the database, or to a dead letter and an alert.
//!
//! This file has the public builder, `plan` applies the settings to it, and `lifecycle` starts and stops what it
//! describes. A record then goes this way:
//!
//! 1. `event_loop` reads it, and `intake` finds its id and key and tracks its offset.
//! 2. `schedule` decides when it may run: one job at a time for each key. `workers` runs that job.
//! 3. `admit` stores its inbox row. `routing` finds its handler, and `attempt` runs that in the same transaction.
//! 4. If it fails or its key is held, it goes into the per-key queue, and `queue` runs it when it is due.
//! 5. Once it is durable as DONE, QUEUED or DEAD, `intake` moves the partition's position past it.
//!
//! `context` holds what all workers share, and `failure` names the ways in which an attempt can fail. `shared` runs
//! several messages in one transaction. `stops` holds a topic back while it is paused or its breaker is open.

mod admit;
mod attempt;
mod context;
mod event_loop;
mod failure;
mod intake;
mod lifecycle;
mod line;
mod plan;
mod queue;
mod routing;
mod schedule;
mod shared;
mod stops;
mod workers;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt;
use std::sync::Arc;

use self::routing::dispatch::Source;
use self::routing::route::Route;
use self::shared::SplitValue;
use crate::driver::Driver;
use crate::driver::pool::{self, SharedPool};
use crate::handler::middleware::Middleware;
use crate::kafka::{Admin, topology};
use crate::model::header;
use crate::model::message_id::Extractor;
use crate::model::names::check_topic_name;
use crate::model::retry::topics::RetryTopics;
use crate::monitor::MonitorOptions;
use crate::{
    AlertSink, Call, DeadLetter, Decoder, Error, Handler, HandlerError, HandlerWith, Message, Next, Pool, Record,
    Result, Settings, TopicSettings,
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
    sources: BTreeMap<String, Source<C>>,
    topic_settings: BTreeMap<String, TopicSettings>,
    middleware: Middleware<C>,
    split_value: Option<Box<SplitValue>>,
    forbids_batches: bool,
    extractor: Option<Extractor>,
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
            sources: BTreeMap::new(),
            topic_settings: BTreeMap::new(),
            middleware: Middleware::default(),
            split_value: None,
            forbids_batches: false,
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
        self.add(topic, decoder.into().0.map(|decoder| Route::plain(decoder, handler)))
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

    /// Like [`on`](Self::on), for a handler that takes many messages at once, as for one bulk statement.
    ///
    /// They are those that are waiting, up to the topic's batch size, which is 100 unless it is set. Each key's come in
    /// their order, and duplicates and held keys are left out. If the handler fails, it gets halves of them until the
    /// guilty message is alone, and only that uses an attempt.
    pub fn on_bulk<T, E>(
        self,
        topic: &str,
        decoder: impl Into<Decoder<T>>,
        handler: impl Handler<C, Vec<Message<T>>, E>,
    ) -> Self
    where
        T: Send + 'static,
        E: HandlerError,
    {
        self.add(topic, decoder.into().0.map(|decoder| Route::bulk(decoder, handler)))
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

    /// Runs `hook` around every handler of this consumer, inside the transaction: plain and bulk ones, those that follow
    /// a call, and DLT handlers. Of several hooks, the first is the outermost.
    ///
    /// The hook's error decides what happens to the message. It cannot turn the handler's failure into a success.
    ///
    /// ```no_run
    /// use diesel::sql_types::Text;
    /// use diesel_async::{AsyncPgConnection, RunQueryDsl};
    /// use oncebox::{Consumer, Failure, Next};
    ///
    /// async fn as_tenant(conn: &mut AsyncPgConnection, next: Next<AsyncPgConnection>) -> Result<(), Failure> {
    ///     let tenant = str::from_utf8(next.header("tenant").ok_or_else(|| Failure::permanent("no tenant"))?)?;
    ///     diesel::sql_query("SELECT set_config('app.tenant', $1, true)").bind::<Text, _>(tenant).execute(conn).await?;
    ///     next.run(conn).await
    /// }
    ///
    /// # fn example(consumer: Consumer<AsyncPgConnection>) {
    /// let consumer = consumer.around(as_tenant).split_batches_by(|record| record.header("tenant"));
    /// # }
    /// ```
    pub fn around<E: HandlerError>(mut self, hook: impl Handler<C, Next<C>, E>) -> Self {
        self.middleware.add_hook(hook);
        self
    }

    /// Passes these headers from a message to the events that its handler or a hook enqueues, unless an entry has its own.
    ///
    /// A bulk handler passes on those for which all of its messages have the same value.
    pub fn forward_headers<S: Into<String>>(mut self, names: impl IntoIterator<Item = S>) -> Self {
        for name in names.into_iter().map(Into::into) {
            // The schema's id would be wrong for the new event.
            if [header::SCHEMA_ID, header::KEY_SCHEMA_ID].contains(&&*name) || header::check_name(&name).is_err() {
                let name = name.escape_debug();
                return self.refuse(Error::settings(format!(
                    "the header `{name}` is each record's own, and cannot be forwarded"
                )));
            }
            self.middleware.forwarded_headers.push(name);
        }
        self
    }

    /// Gives each message a transaction of its own, whatever batch size is set.
    ///
    /// A handler needs this or [`split_batches_by`](Self::split_batches_by) if it leaves state in its transaction, as
    /// `SET LOCAL` does. The next message of a batch would run with that.
    pub fn forbid_batches(mut self) -> Self {
        self.forbids_batches = true;
        self
    }

    /// Lets messages share a transaction only if `value` is the same for them, such as their tenant's header.
    pub fn split_batches_by(mut self, value: impl Fn(&Record) -> Option<&[u8]> + Send + Sync + 'static) -> Self {
        match self.split_value.replace(Box::new(value)) {
            Some(_) => self.refuse(Error::settings("`split_batches_by` was called twice, and takes only one value")),
            None => self,
        }
    }

    /// Gives one topic settings of its own, which win over those of the file and the environment.
    pub fn topic(mut self, topic: &str, settings: TopicSettings) -> Self {
        match (settings.check(topic), self.topic_settings.insert(topic.to_owned(), settings)) {
            (Err(mistake), _) => self.refuse(mistake),
            (Ok(()), Some(_)) => self.refuse(Error::settings(format!("`topic` was called twice for `{topic}`"))),
            (Ok(()), None) => self,
        }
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
            Some(RetryTopics { retries: retries.into_iter().map(Into::into).collect(), dlt: dlt.to_owned() });
        self
    }

    /// Finds the id of a record that has no `id` header. Failing that, its topic, partition and
    /// offset are its id, which catches a redelivery but not a second send.
    pub fn message_id(mut self, extractor: impl Fn(&Record) -> Option<String> + Send + Sync + 'static) -> Self {
        self.extractor = Some(Extractor { find: Arc::new(extractor), overrides: false });
        self
    }

    /// Like [`message_id`](Self::message_id) and in its place, but the function's id wins over the `id` header.
    ///
    /// It is for a producer whose `id` header names something else than the event, such as its order.
    pub fn override_message_id(
        mut self,
        extractor: impl Fn(&Record) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.extractor = Some(Extractor { find: Arc::new(extractor), overrides: true });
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

    /// Reports to these endpoints, which your own axum router serves.
    #[cfg(feature = "http")]
    pub fn endpoints(mut self, endpoints: &crate::Endpoints) -> Self {
        self.monitor_options.memberships.push(endpoints.add());
        self
    }

    /// Creates whichever of this consumer's topics do not exist, and returns their names.
    ///
    /// Retry topics and the DLT get as many partitions as their source topic, and a new source
    /// topic gets `partitions`. Replication and retention are the broker's defaults.
    pub async fn create_topics(&self, partitions: u16) -> Result<Vec<String>> {
        let stages = plan::stages(&plan::topics(self)?)?;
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
                vacant.insert(Source { first: route, others: Vec::new(), retry_topics: None });
            }
            (Ok(route), Entry::Occupied(mut source)) => {
                let (event_type, is_cloud_event) = (route.accepts.name(), route.accepts.is_cloud_event);
                let is_same = |known: &Route<C>| {
                    known.accepts.name() == event_type && known.accepts.is_cloud_event == is_cloud_event
                };
                if source.get().routes().any(is_same) {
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

impl<C> fmt::Debug for Consumer<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer")
            .field("name", &self.name)
            .field("topics", &self.sources.keys())
            .finish_non_exhaustive()
    }
}

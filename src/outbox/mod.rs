//! Enqueues events: encodes each, and inserts it into the outbox in the caller's transaction.
//!
//! An event that is refused is refused before any SQL runs, so the transaction stays usable.

mod blocking;
mod entry;
mod scheduled;
pub(crate) mod wake;

use std::fmt;
use std::sync::Arc;

pub use entry::Entry;
#[cfg(feature = "testing")]
pub(crate) use entry::LONGEST_DELAY;
use futures_util::TryFutureExt;
use serde::Serialize;

use crate::codec::avro::{self, Schema, framing};
use crate::driver::{Driver, Session, connection};
use crate::handler::forwarded;
use crate::model::header::{self, Header};
use crate::model::names::check_topic_name;
use crate::model::text::sanitize;
use crate::settings::SchemaIdPlace;
use crate::store::migrations;
use crate::store::outbox::enqueue::NewRow;
use crate::store::outbox::{enqueue, schemas};
use crate::{AvroSchema, BoxError, Connection, Error, Registry, Result};

/// Leaves room for the key and all headers within the 1 MiB that a Kafka topic takes by default.
const DEFAULT_MAX_PAYLOAD_BYTES: usize = 1_000_000;

type Encode<T> = dyn Fn(&T) -> Result<Vec<u8>, BoxError> + Send + Sync;

/// Enqueues events of one type for one topic. Make it once at start-up; clones are cheap.
///
/// An event is published if and only if the transaction that enqueued it commits.
///
/// ```no_run
/// use diesel_async::{AsyncConnection, AsyncPgConnection};
/// use oncebox::{Outbox, Registry, Settings};
///
/// # async fn example(conn: &mut AsyncPgConnection) -> oncebox::Result<()> {
/// let registry = Registry::new(&Settings::from_env()?)?;
/// let counts = Outbox::avro("counts", r#""long""#, &registry, conn).await?;
/// conn.transaction(async |conn| counts.enqueue(conn, "visits", &7_i64).await).await?;
/// # Ok(())
/// # }
/// ```
pub struct Outbox<T> {
    topic: Arc<str>,
    event_type: Option<Arc<str>>,
    encode: Arc<Encode<T>>,
    /// Of Avro events.
    schema_id: Option<(u32, SchemaIdPlace)>,
    max_payload_bytes: usize,
}

impl<T: Serialize> Outbox<T> {
    /// Encodes events as Avro in Confluent's framing.
    ///
    /// This settles the schema's id now, so an incompatible schema stops the deploy and `enqueue`
    /// never calls the registry. The id is remembered through `conn`, and used when the registry
    /// is away at a later start.
    pub async fn avro<D: Driver>(
        topic: &str,
        schema: impl Into<AvroSchema>,
        registry: &Registry,
        conn: &mut impl Connection<D>,
    ) -> Result<Self> {
        Self::avro_on(topic, schema.into(), registry, &mut *connection::session(conn)).await
    }

    async fn avro_on(topic: &str, definition: AvroSchema, registry: &Registry, db: &mut dyn Session) -> Result<Self> {
        check_topic_name("topic", topic)?;
        let schema = Schema::parse(&definition)?;
        let id = settle_schema_id(db, registry, &registry.subject(topic, &schema)?, &definition).await?;
        Self::framed(topic, schema, id, registry.settings.schema_id_in)
    }

    pub(crate) fn framed(topic: &str, schema: Schema, id: u32, place: SchemaIdPlace) -> Result<Self> {
        let prefix = if place == SchemaIdPlace::Prefix { framing::mark(id).to_vec() } else { Vec::new() };
        let event_type = schema.name().map(Arc::from);
        let outbox = Self::custom(topic, move |event| avro::encode(&prefix, &schema, event))?;
        Ok(Self { event_type, schema_id: Some((id, place)), ..outbox })
    }

    /// Encodes events as plain JSON.
    pub fn json(topic: &str) -> Result<Self> {
        Self::custom(topic, |event| serde_json::to_vec(event))
    }
}

impl Outbox<Vec<u8>> {
    /// Sends bytes as they are.
    pub fn raw(topic: &str) -> Result<Self> {
        Self::custom(topic, |bytes| Ok::<_, BoxError>(bytes.clone()))
    }
}

impl<T> Outbox<T> {
    /// Encodes events with your own function.
    pub fn custom<E: Into<BoxError>>(
        topic: &str,
        encode: impl Fn(&T) -> Result<Vec<u8>, E> + Send + Sync + 'static,
    ) -> Result<Self> {
        check_topic_name("topic", topic)?;
        Ok(Self {
            topic: topic.into(),
            event_type: None,
            schema_id: None,
            encode: Arc::new(move |event| encode(event).map_err(Into::into)),
            max_payload_bytes: DEFAULT_MAX_PAYLOAD_BYTES,
        })
    }

    /// Sets the `event-type` header of every event. For Avro it is the record's name already.
    #[must_use]
    pub fn event_type(mut self, name: &str) -> Self {
        self.event_type = Some(name.into());
        self
    }

    /// Changes the largest encoded event that `enqueue` takes, 1,000,000 bytes by default.
    /// Above that, raise the topic's `max.message.bytes` too.
    #[must_use]
    pub fn max_payload_bytes(mut self, bytes: usize) -> Self {
        self.max_payload_bytes = bytes;
        self
    }

    /// Adds one event to the transaction that is open on `conn`, and returns its message id.
    ///
    /// Events with the same key take effect in order. An event that cannot be encoded or is over
    /// a limit is refused before any SQL runs, so the transaction stays usable.
    pub fn enqueue<D: Driver>(
        &self,
        conn: &mut impl Connection<D>,
        key: impl AsRef<[u8]>,
        event: &T,
    ) -> impl Future<Output = Result<String>> + Send {
        self.enqueue_entry(conn, Entry::new(event).key(key))
    }

    /// Like [`enqueue`](Self::enqueue), with a chosen id, headers, a time, no key, or a tombstone.
    pub fn enqueue_entry<D: Driver>(
        &self,
        conn: &mut impl Connection<D>,
        entry: Entry<'_, T>,
    ) -> impl Future<Output = Result<String>> + Send {
        self.enqueue_all(conn, [entry]).map_ok(|ids| ids.concat())
    }

    /// Adds all of the entries, in order, or none. Returns their message ids.
    // Not `async fn`: rustc cannot prove its future `Send` when the iterator holds a closure.
    pub fn enqueue_all<'e, D: Driver>(
        &self,
        conn: &mut impl Connection<D>,
        entries: impl IntoIterator<Item = Entry<'e, T>>,
    ) -> impl Future<Output = Result<Vec<String>>> + Send
    where
        T: 'e,
    {
        let (mut db, rows): (Box<dyn Session>, _) = (connection::session(conn), self.rows(entries));
        async move { insert(&mut *db, rows?).await }
    }

    fn rows<'e>(&self, entries: impl IntoIterator<Item = Entry<'e, T>>) -> Result<Vec<NewRow<'_>>>
    where
        T: 'e,
    {
        entries.into_iter().map(|entry| self.row(entry)).collect()
    }

    fn row(&self, mut entry: Entry<'_, T>) -> Result<NewRow<'_>> {
        let refuse = |why: &str| self.refusal(why);
        forwarded::add_to(&mut entry.headers);
        entry.check().map_err(|why| refuse(&why))?;
        let payload = entry.event.map(&*self.encode).transpose();
        let payload =
            payload.map_err(|error| refuse(&format!("the event cannot be encoded: {error}")).caused_by(error))?;
        entry::check_size("the payload", payload.as_ref().map_or(0, Vec::len), self.max_payload_bytes)
            .map_err(|why| refuse(&why))?;
        if let Some((id, place)) = self.schema_id {
            // One that was copied from another record would name the wrong schema.
            entry.headers.retain(|header| header.name != header::SCHEMA_ID);
            let is_wanted = place == SchemaIdPlace::Header && payload.is_some();
            entry.headers.extend(is_wanted.then(|| Header::new(header::SCHEMA_ID, framing::mark(id))));
        }
        // Version 7 ids rise with time, which keeps the inbox's index compact.
        let message_id = entry.id.unwrap_or_else(|| uuid::Uuid::now_v7().to_string());
        crate::runtime::spans::create(&self.topic, &message_id, &mut entry.headers);
        Ok(NewRow {
            topic: &self.topic,
            key: entry.key,
            payload,
            message_id,
            event_type: self.event_type.as_deref(),
            headers: (!entry.headers.is_empty()).then(|| header::to_json(&entry.headers)),
            due: entry.due,
        })
    }

    fn refusal(&self, why: &str) -> Error {
        Error::invalid_message(format!("cannot enqueue for topic `{}`: {}", self.topic, sanitize(why)))
    }
}

async fn insert(db: &mut dyn Session, rows: Vec<NewRow<'_>>) -> Result<Vec<String>> {
    let ids = rows.iter().map(|row| row.message_id.clone()).collect();
    let any_is_for_now = rows.iter().any(|row| row.due.is_none());
    enqueue::insert(db, rows).await?;
    if any_is_for_now {
        wake::signal();
    }
    Ok(ids)
}

async fn settle_schema_id(
    db: &mut dyn Session,
    registry: &Registry,
    subject: &str,
    schema: &AvroSchema,
) -> Result<u32> {
    migrations::check_for_producer(db).await?;
    let identity = schema.identity();
    match (registry.schema_id(subject, schema).await, schemas::remembered_id(db, subject, &identity).await?) {
        (Ok(id), remembered) if remembered == Some(id) => Ok(id),
        (Ok(id), _) => schemas::remember_id(db, subject, &identity, id).await.map(|()| id),
        (Err(error), Some(id)) if error.is_temporary() => {
            tracing::warn!("using the remembered id {id} for subject `{subject}`: {error}");
            Ok(id)
        }
        (Err(error), _) => Err(error),
    }
}

impl<T> Clone for Outbox<T> {
    fn clone(&self) -> Self {
        Self { topic: self.topic.clone(), event_type: self.event_type.clone(), encode: self.encode.clone(), ..*self }
    }
}

impl<T> fmt::Debug for Outbox<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outbox")
            .field("topic", &self.topic)
            .field("event_type", &self.event_type)
            .finish_non_exhaustive()
    }
}

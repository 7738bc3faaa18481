//! Enqueues events: encodes each, and inserts it into the outbox in the caller's transaction.
//!
//! An event that is refused is refused before any SQL runs, so the transaction stays usable.

mod blocking;
mod encoder;
mod entry;
mod keys;
mod new_record;
mod scheduled;
pub(crate) mod wake;

use std::fmt;
use std::sync::Arc;

pub use encoder::Encoder;
pub use entry::Entry;
#[cfg(feature = "testing")]
pub(crate) use entry::LONGEST_DELAY;
use futures_util::TryFutureExt;
pub use keys::AvroKeys;
pub use new_record::NewRecord;
use serde::Serialize;

use self::encoder::{EncodeAfterPrefix, Encoding};
use crate::codec::definition::Definition;
use crate::codec::framing;
use crate::driver::{Driver, Session, connection};
use crate::handler::forwarded;
use crate::model::cloud_event::{self, CONTENT_TYPE, ContentMode};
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

type EncodeRecord<T> = dyn Fn(&T, &mut NewRecord<'_>) -> Result<Vec<u8>, BoxError> + Send + Sync;

enum Encode<T> {
    Framed(Box<EncodeAfterPrefix<T>>),
    Custom(Box<EncodeRecord<T>>),
}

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
    schema_id: Option<(Arc<[u8]>, SchemaIdPlace)>,
    /// Of the encoded events, if it is known.
    media_type: Option<&'static str>,
    cloud_events: Option<Arc<cloud_event::Context>>,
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
        Self::with_schema(topic, Encoder::avro(schema), registry, conn).await
    }

    /// Encodes events as plain JSON.
    pub fn json(topic: &str) -> Result<Self> {
        Ok(Self { media_type: Some("application/json"), ..Self::custom(topic, |event| serde_json::to_vec(event))? })
    }
}

impl Outbox<Vec<u8>> {
    /// Sends bytes as they are.
    pub fn raw(topic: &str) -> Result<Self> {
        Self::custom(topic, |bytes| Ok::<_, BoxError>(bytes.clone()))
    }
}

impl<T> Outbox<T> {
    /// Like [`avro`](Self::avro), for any format that the registry keeps, such as Protobuf and JSON Schema.
    pub async fn with_schema<D: Driver>(
        topic: &str,
        encoder: Encoder<T>,
        registry: &Registry,
        conn: &mut impl Connection<D>,
    ) -> Result<Self> {
        Self::with_schema_on(topic, encoder, registry, &mut *connection::session(conn)).await
    }

    async fn with_schema_on(
        topic: &str,
        encoder: Encoder<T>,
        registry: &Registry,
        db: &mut dyn Session,
    ) -> Result<Self> {
        check_topic_name("topic", topic)?;
        let encoding = encoder.0?;
        let subject = registry.subject(topic, encoding.name.as_deref())?;
        let id = settle_schema_id(db, registry, &subject, &encoding.definition).await?;
        Self::framed(topic, encoding, id, registry.settings.schema_id_in)
    }

    pub(crate) fn framed(topic: &str, encoding: Encoding<T>, id: u32, place: SchemaIdPlace) -> Result<Self> {
        let Encoding { after_id, name, media_type, encode, .. } = encoding;
        let outbox = Self::new(topic, Encode::Framed(encode))?;
        Ok(Self {
            event_type: name.map(Arc::from),
            schema_id: Some(([&framing::mark(id), &*after_id].concat().into(), place)),
            media_type,
            ..outbox
        })
    }

    /// Encodes events with your own function.
    pub fn custom<E: Into<BoxError>>(
        topic: &str,
        encode: impl Fn(&T) -> Result<Vec<u8>, E> + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::custom_record(topic, move |event, _| encode(event))
    }

    /// Like [`custom`](Self::custom), for a function that sees the rest of the record, and may set its headers.
    pub fn custom_record<E: Into<BoxError>>(
        topic: &str,
        encode: impl Fn(&T, &mut NewRecord<'_>) -> Result<Vec<u8>, E> + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::new(topic, Encode::Custom(Box::new(move |event, record| encode(event, record).map_err(Into::into))))
    }

    fn new(topic: &str, encode: Encode<T>) -> Result<Self> {
        check_topic_name("topic", topic)?;
        Ok(Self {
            topic: topic.into(),
            event_type: None,
            encode: Arc::new(encode),
            schema_id: None,
            media_type: None,
            cloud_events: None,
            max_payload_bytes: DEFAULT_MAX_PAYLOAD_BYTES,
        })
    }

    /// Sets the `event-type` header of every event. With a schema it is the name of the type already.
    #[must_use]
    pub fn event_type(mut self, name: &str) -> Self {
        self.event_type = Some(name.into());
        self
    }

    /// Makes each event a CloudEvent of this source and type, whose id is the message id.
    ///
    /// An entry's headers such as `ce_subject` and `content-type` become further attributes.
    pub fn cloud_events(self, source: &str, event_type: &str, mode: ContentMode) -> Result<Self> {
        if source.is_empty() || event_type.is_empty() {
            return Err(Error::settings("a CloudEvent needs a source and a type"));
        }
        let context = cloud_event::Context { source: source.to_owned(), event_type: event_type.to_owned(), mode };
        Ok(Self { cloud_events: Some(Arc::new(context)), ..self })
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
        // Version 7 ids rise with time, which keeps the inbox's index compact.
        let message_id = entry.id.get_or_insert_with(|| uuid::Uuid::now_v7().to_string()).clone();
        let mut record =
            NewRecord { topic: &self.topic, id: &message_id, key: entry.key.as_deref(), headers: &mut entry.headers };
        let payload = entry.event.map(|event| self.encoded(event, &mut record)).transpose();
        let mut payload =
            payload.map_err(|error| refuse(&format!("the event cannot be encoded: {error}")).caused_by(error))?;
        let has_payload = payload.is_some();
        if let Some(context) = &self.cloud_events {
            let media_type = self.media_type.filter(|_| has_payload && record.header(CONTENT_TYPE).is_none());
            media_type.into_iter().for_each(|media_type| record.set_header(CONTENT_TYPE, media_type));
            context.write(&message_id, &mut entry.headers, &mut payload).map_err(|why| refuse(&why))?;
        }
        entry.check().map_err(|why| refuse(&why))?;
        entry::check_size("the payload", payload.as_ref().map_or(0, Vec::len), self.max_payload_bytes)
            .map_err(|why| refuse(&why))?;
        if let Some((mark, place)) = &self.schema_id {
            // One that was copied from another record would name the wrong schema.
            entry.headers.retain(|header| header.name != header::SCHEMA_ID);
            let is_wanted = *place == SchemaIdPlace::Header && has_payload;
            entry.headers.extend(is_wanted.then(|| Header::new(header::SCHEMA_ID, &**mark)));
        }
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

    fn encoded(&self, event: &T, record: &mut NewRecord<'_>) -> Result<Vec<u8>, BoxError> {
        match (&*self.encode, &self.schema_id) {
            (Encode::Custom(encode), _) => encode(event, record),
            (Encode::Framed(encode), Some((mark, SchemaIdPlace::Prefix))) => encode(mark, event),
            (Encode::Framed(encode), _) => encode(&[], event),
        }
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
    schema: &Definition,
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
        let (topic, event_type, encode) = (self.topic.clone(), self.event_type.clone(), self.encode.clone());
        Self {
            topic,
            event_type,
            encode,
            schema_id: self.schema_id.clone(),
            cloud_events: self.cloud_events.clone(),
            ..*self
        }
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

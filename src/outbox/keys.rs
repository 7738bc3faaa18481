//! Encodes keys as Avro, for topics whose other users expect that.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::Serialize;

use super::settle_schema_id;
use crate::codec::avro::{self, Schema};
use crate::codec::framing::{self, Part};
use crate::driver::{Driver, Session, blocking, connection};
use crate::model::names::check_topic_name;
use crate::model::text::sanitize;
use crate::{AvroSchema, BlockingConnection, Connection, Error, Registry, Result};

/// Encodes a topic's keys as Avro in Confluent's framing. Make it once at start-up; clones are cheap.
///
/// Kafka and oncebox compare keys by their bytes, which include the schema's id. So a key whose schema changes is
/// another key, with another partition and no order between the two.
///
/// ```no_run
/// # async fn example(conn: &mut diesel_async::AsyncPgConnection, registry: &oncebox::Registry) -> oncebox::Result<()> {
/// let keys = oncebox::AvroKeys::<i64>::new("orders", r#""long""#, registry, conn).await?;
/// oncebox::Outbox::json("orders")?.enqueue(conn, keys.encode(&7)?, &"paid").await?;
/// # Ok(()) }
/// ```
pub struct AvroKeys<K> {
    schema: Arc<Schema>,
    id: u32,
    key: PhantomData<fn(&K)>,
}

impl<K: Serialize> AvroKeys<K> {
    /// Settles the schema's id under the subject `<topic>-key`, as [`Outbox::avro`](crate::Outbox::avro) does for values.
    pub async fn new<D: Driver>(
        topic: &str,
        schema: impl Into<AvroSchema>,
        registry: &Registry,
        conn: &mut impl Connection<D>,
    ) -> Result<Self> {
        Self::new_on(topic, schema.into(), registry, &mut *connection::session(conn)).await
    }

    /// [`new`](Self::new) on a plain diesel connection. It needs no async runtime.
    pub fn new_blocking(
        topic: &str,
        schema: impl Into<AvroSchema>,
        registry: &Registry,
        conn: &mut impl BlockingConnection,
    ) -> Result<Self> {
        let schema: AvroSchema = schema.into();
        Registry::wait(async || Self::new_on(topic, schema, registry, &mut blocking::session(conn)).await)
    }

    async fn new_on(topic: &str, schema: AvroSchema, registry: &Registry, db: &mut dyn Session) -> Result<Self> {
        check_topic_name("topic", topic)?;
        let keys = Self::unregistered(&schema)?;
        Ok(Self { id: settle_schema_id(db, registry, &Part::Key.subject(topic), &schema.0).await?, ..keys })
    }

    /// With the schema id 0.
    pub(crate) fn unregistered(schema: &AvroSchema) -> Result<Self> {
        Ok(Self { schema: Arc::new(Schema::parse(&schema.0)?), id: 0, key: PhantomData })
    }

    /// The bytes to enqueue an event with.
    pub fn encode(&self, key: &K) -> Result<Vec<u8>> {
        avro::encode(&framing::mark(self.id), &self.schema, key).map_err(|error| {
            Error::invalid_message(sanitize(&format!("the key cannot be encoded: {error}"))).caused_by(error)
        })
    }
}

impl<K> Clone for AvroKeys<K> {
    fn clone(&self) -> Self {
        Self { schema: self.schema.clone(), ..*self }
    }
}

impl<K> fmt::Debug for AvroKeys<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AvroKeys").field("id", &self.id).finish_non_exhaustive()
    }
}

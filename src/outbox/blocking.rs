//! The outbox on a plain diesel connection.

use serde::Serialize;

use super::{Entry, Outbox};
use crate::store::blocking::{Blocking, finish};
use crate::{AvroSchema, BlockingConnection, Registry, Result};

impl<T: Serialize> Outbox<T> {
    /// [`avro`](Self::avro) on a plain diesel connection. It needs no async runtime.
    pub fn avro_blocking(
        topic: &str,
        schema: impl Into<AvroSchema>,
        registry: &Registry,
        conn: &mut impl BlockingConnection,
    ) -> Result<Self> {
        let schema: AvroSchema = schema.into();
        Registry::wait(async || Self::avro(topic, schema, registry, &mut Blocking(conn)).await)
    }
}

impl<T> Outbox<T> {
    /// [`enqueue`](Self::enqueue) on a plain diesel connection.
    pub fn enqueue_blocking(
        &self,
        conn: &mut impl BlockingConnection,
        key: impl AsRef<[u8]>,
        event: &T,
    ) -> Result<String> {
        finish(self.enqueue(&mut Blocking(conn), key, event))
    }

    /// [`enqueue_entry`](Self::enqueue_entry) on a plain diesel connection.
    pub fn enqueue_entry_blocking(&self, conn: &mut impl BlockingConnection, entry: Entry<'_, T>) -> Result<String> {
        finish(self.enqueue_entry(&mut Blocking(conn), entry))
    }

    /// [`enqueue_all`](Self::enqueue_all) on a plain diesel connection.
    pub fn enqueue_all_blocking<'e>(
        &self,
        conn: &mut impl BlockingConnection,
        entries: impl IntoIterator<Item = Entry<'e, T>>,
    ) -> Result<Vec<String>>
    where
        T: 'e,
    {
        finish(self.enqueue_all(&mut Blocking(conn), entries))
    }
}

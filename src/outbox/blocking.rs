//! Gives the outbox its calls for a plain diesel connection. They store what their async forms store, and need no
//! runtime.

use serde::Serialize;

use super::{Encoder, Entry, Outbox, insert};
use crate::driver::blocking::{finish, session};
use crate::{AvroSchema, BlockingConnection, Registry, Result};

impl<T: Serialize> Outbox<T> {
    /// [`avro`](Self::avro) on a plain diesel connection. It needs no async runtime.
    pub fn avro_blocking(
        topic: &str,
        schema: impl Into<AvroSchema>,
        registry: &Registry,
        conn: &mut impl BlockingConnection,
    ) -> Result<Self> {
        Self::with_schema_blocking(topic, Encoder::avro(schema), registry, conn)
    }
}

impl<T> Outbox<T> {
    /// [`with_schema`](Self::with_schema) on a plain diesel connection. It needs no async runtime.
    pub fn with_schema_blocking(
        topic: &str,
        encoder: Encoder<T>,
        registry: &Registry,
        conn: &mut impl BlockingConnection,
    ) -> Result<Self> {
        Registry::wait(async || Self::with_schema_on(topic, encoder, registry, &mut session(conn)).await)
    }

    /// [`enqueue`](Self::enqueue) on a plain diesel connection.
    pub fn enqueue_blocking(
        &self,
        conn: &mut impl BlockingConnection,
        key: impl AsRef<[u8]>,
        event: &T,
    ) -> Result<String> {
        self.enqueue_entry_blocking(conn, Entry::new(event).key(key))
    }

    /// [`enqueue_entry`](Self::enqueue_entry) on a plain diesel connection.
    pub fn enqueue_entry_blocking(&self, conn: &mut impl BlockingConnection, entry: Entry<'_, T>) -> Result<String> {
        self.enqueue_all_blocking(conn, [entry]).map(|ids| ids.concat())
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
        finish(insert(&mut session(conn), self.rows(entries)?))
    }
}

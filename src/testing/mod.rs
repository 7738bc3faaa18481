//! These helpers are for your own tests. They need a migrated database, but neither Kafka nor the registry.
//!
//! They work inside a test's transaction too. Like assertions, they panic on trouble. Those that take a connection
//! take diesel's, and have twins for sqlx in the module `sqlx`.
//!
//! ```no_run
//! use oncebox::{Failure, Message, Outbox, Outcome, testing};
//! # use diesel_async::AsyncPgConnection;
//! # const SCHEMA: &str = r#"{"type": "record", "name": "Shipped", "fields": [{"name": "id", "type": "long"}]}"#;
//!
//! #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
//! struct Shipped { id: i64 }
//!
//! # async fn example(conn: &mut AsyncPgConnection) {
//! let outbox: Outbox<Shipped> = testing::outbox("shipments", SCHEMA);
//! let ship = async move |conn: &mut AsyncPgConnection, message: Message<i64>| {
//!     let id = *message.event().ok_or("no order")?;
//!     outbox.enqueue(conn, "order-7", &Shipped { id }).await?;
//!     Ok::<_, Failure>(())
//! };
//! let message = testing::message(7).key("order-7").build();
//! assert_eq!(testing::handle(conn, message.clone(), ship.clone()).await.unwrap(), Outcome::Processed(()));
//! assert_eq!(testing::handle(conn, message, ship).await.unwrap(), Outcome::Duplicate);
//! testing::enqueued(conn, "shipments", SCHEMA).await.assert_exactly(&[("order-7", Shipped { id: 7 })]);
//! # }
//! ```

mod enqueued;
mod handlers;
mod message;
mod scheduled;
#[cfg(any(feature = "sqlx-postgres", feature = "sqlx-mysql"))]
pub mod sqlx;

pub use enqueued::{Enqueued, enqueued, enqueued_blocking};
pub use handlers::{handle, handle_bulk, handle_with_call, next};
pub use message::{MessageBuilder, message, tombstone};
pub use scheduled::{advance, advance_blocking, scheduled, scheduled_blocking};

use crate::codec::avro::{Schema, fit};
use crate::settings::SchemaIdPlace;
use crate::{AvroKeys, AvroSchema, Encoder, Outbox};

/// Like [`Outbox::avro`], with the schema id 0 in place of a registry's.
///
/// # Panics
///
/// If the topic's name or the schema is invalid.
#[track_caller]
pub fn outbox<T: serde::Serialize>(topic: &str, schema: impl Into<AvroSchema>) -> Outbox<T> {
    outbox_with_schema(topic, Encoder::avro(schema))
}

/// Like [`outbox`], for [`Outbox::with_schema`].
#[track_caller]
pub fn outbox_with_schema<T>(topic: &str, encoder: Encoder<T>) -> Outbox<T> {
    expect(encoder.0.and_then(|encoding| Outbox::framed(topic, encoding, 0, SchemaIdPlace::Prefix)))
}

/// Like [`outbox`], for [`AvroKeys::new`].
#[track_caller]
pub fn avro_keys<K: serde::Serialize>(schema: impl Into<AvroSchema>) -> AvroKeys<K> {
    expect(AvroKeys::unregistered(&schema.into()))
}

/// Panics unless `T` reads and writes this Avro schema: each field, each branch of a union and each symbol of an enum.
/// The message names every field that does not fit, with its remedy. It needs no database.
///
/// It reads made-up records into `T` and writes them back. If `T` refuses a made-up value, as a type that checks its
/// text may, the other fields are only read.
#[track_caller]
pub fn assert_fits<T: serde::Serialize + serde::de::DeserializeOwned>(schema: impl Into<AvroSchema>) {
    let misfits = fit::both_ways::<T>(&expect(Schema::parse(&schema.into().0)));
    let rust_type = std::any::type_name::<T>();
    assert!(misfits.is_empty(), "`{rust_type}` does not fit its schema:\n  {}", misfits.join("\n  "));
}

/// The alert that `oncebox alerts test` sends, for a sink of your own.
#[cfg(feature = "kafka")]
pub fn alert() -> crate::Alert {
    crate::Alert::test("a test")
}

#[track_caller]
fn expect<T>(result: crate::Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

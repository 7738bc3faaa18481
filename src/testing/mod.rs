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

use crate::codec::avro::Schema;
use crate::settings::SchemaIdPlace;
use crate::{AvroSchema, Outbox};

/// Like [`Outbox::avro`], with the schema id 0 in place of a registry's.
///
/// # Panics
///
/// If the topic's name or the schema is invalid.
#[track_caller]
pub fn outbox<T: serde::Serialize>(topic: &str, schema: impl Into<AvroSchema>) -> Outbox<T> {
    expect(Schema::parse(&schema.into()).and_then(|schema| Outbox::framed(topic, schema, 0, SchemaIdPlace::Prefix)))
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

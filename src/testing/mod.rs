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
mod message;
#[cfg(any(feature = "sqlx-postgres", feature = "sqlx-mysql"))]
pub mod sqlx;

pub use enqueued::{Enqueued, enqueued, enqueued_blocking};
pub use message::{MessageBuilder, message, tombstone};

use crate::codec::avro::Schema;
use crate::driver::connection;
use crate::driver::session::HandlerSession;
use crate::settings::SchemaIdPlace;
use crate::{AvroSchema, Connection, Error, Handler, Inbox, Message, Outbox, Outcome};

/// Like [`Outbox::avro`], with the schema id 0 in place of a registry's.
///
/// # Panics
///
/// If the topic's name or the schema is invalid.
#[track_caller]
pub fn outbox<T: serde::Serialize>(topic: &str, schema: impl Into<AvroSchema>) -> Outbox<T> {
    expect(Schema::parse(&schema.into()).and_then(|schema| Outbox::framed(topic, schema, 0, SchemaIdPlace::Prefix)))
}

/// Runs a handler through the real inbox: a known id is a duplicate, and an error rolls everything back.
///
/// # Panics
///
/// If the inbox fails, as when the tables are missing or the handler ignored an SQL error.
pub async fn handle<C: Connection, T: Send, E: Send>(
    conn: &mut C,
    message: Message<T>,
    handler: impl Handler<C, Message<T>, E>,
) -> Result<Outcome<()>, E> {
    handle_on(&mut *connection::session(conn), message, handler).await
}

async fn handle_on<C, T: Send, E: Send>(
    db: &mut dyn HandlerSession<C>,
    message: Message<T>,
    handler: impl Handler<C, Message<T>, E>,
) -> Result<Outcome<()>, E> {
    let (inbox, id) = (Inbox::new(&*message.envelope.consumer, message.record().topic()), message.id().to_owned());
    expect(inbox.check(id.as_bytes()));
    let Some(depth) = expect(inbox.open_at_any_depth(db, id.as_bytes()).await) else { return Ok(Outcome::Duplicate) };
    let handling = handler.start(db.for_handler().expect("diesel and sqlx hand on their connection"), message);
    let handled = handling.await.map_err(Stopped::Handler);
    crate::inbox::close(db, depth, handled).await.or_else(|stopped| match stopped {
        Stopped::Handler(error) => Err(error),
        Stopped::Inbox(error) => expect(Err(error)),
    })
}

/// The alert that `oncebox alerts test` sends, for a sink of your own.
#[cfg(feature = "kafka")]
pub fn alert() -> crate::Alert {
    crate::Alert::test("a test")
}

enum Stopped<E> {
    Handler(E),
    Inbox(Error),
}

impl<E> From<Error> for Stopped<E> {
    fn from(error: Error) -> Self {
        Self::Inbox(error)
    }
}

#[track_caller]
fn expect<T>(result: crate::Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

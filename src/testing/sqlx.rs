//! These are the helpers that take a connection, for sqlx. Each takes a connection, a `PoolConnection` or a
//! `Transaction`.
//!
//! In a transaction that the test never commits, they leave nothing behind.

use super::Enqueued;
use crate::driver::SqlxDatabase;
use crate::driver::{Sqlx, connection};
use crate::{Connection, Decoder, Handler, Message, Outcome};

/// [`testing::handle`](super::handle) for a handler that takes sqlx's connection.
///
/// # Panics
///
/// If the inbox fails, as when the tables are missing or the handler ignored an SQL error.
pub async fn handle<DB: SqlxDatabase, T: Send, E: Send>(
    conn: &mut impl Connection<Sqlx<DB>>,
    message: Message<T>,
    handler: impl Handler<DB::Connection, Message<T>, E>,
) -> Result<Outcome<()>, E> {
    super::handle_on(&mut *connection::session(conn), message, handler).await
}

/// [`testing::enqueued`](super::enqueued()) on sqlx.
///
/// # Panics
///
/// If the outbox cannot be read, or an event cannot be decoded.
pub async fn enqueued<DB: SqlxDatabase, T>(
    conn: &mut impl Connection<Sqlx<DB>>,
    topic: &str,
    decoder: impl Into<Decoder<T>>,
) -> Enqueued<T> {
    super::enqueued::on_any_driver(conn, topic, decoder.into()).await
}

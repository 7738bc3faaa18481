//! These are the helpers that take a connection, for sqlx. Each takes a connection, a `PoolConnection` or a
//! `Transaction`.
//!
//! In a transaction that the test never commits, they leave nothing behind.

use std::time::Duration;

use super::{Enqueued, handlers};
use crate::driver::SqlxDatabase;
use crate::driver::{Sqlx, connection};
use crate::{Call, Connection, Decoder, Failure, Handler, HandlerError, HandlerWith, Message, Outcome};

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
    handlers::plain(&mut *connection::session(conn), message, handler).await
}

/// [`testing::handle_with_call`](super::handle_with_call) for a handler that takes sqlx's connection.
///
/// # Panics
///
/// If the inbox fails.
pub async fn handle_with_call<DB: SqlxDatabase, T: Send, R: Send, CallError: HandlerError, E: HandlerError>(
    conn: &mut impl Connection<Sqlx<DB>>,
    message: Message<T>,
    call: impl Call<T, R, CallError>,
    handler: impl HandlerWith<DB::Connection, T, R, E>,
) -> Result<Outcome<()>, Failure> {
    handlers::with_call(&mut *connection::session(conn), message, call, handler).await
}

/// [`testing::handle_bulk`](super::handle_bulk) for a handler that takes sqlx's connection.
///
/// # Panics
///
/// If the inbox fails.
pub async fn handle_bulk<DB: SqlxDatabase, T: Send, E: Send>(
    conn: &mut impl Connection<Sqlx<DB>>,
    messages: impl IntoIterator<Item = Message<T>>,
    handler: impl Handler<DB::Connection, Vec<Message<T>>, E>,
) -> Result<Outcome<usize>, E> {
    handlers::bulk(&mut *connection::session(conn), messages.into_iter().collect(), handler).await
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

/// [`testing::scheduled`](super::scheduled()) on sqlx.
///
/// # Panics
///
/// If the table cannot be read, or an event cannot be decoded.
pub async fn scheduled<DB: SqlxDatabase, T>(
    conn: &mut impl Connection<Sqlx<DB>>,
    topic: &str,
    decoder: impl Into<Decoder<T>>,
) -> Enqueued<T> {
    super::expect(super::scheduled::read(&mut *connection::session(conn), topic, decoder.into()).await)
}

/// [`testing::advance`](super::advance) on sqlx.
///
/// # Panics
///
/// If the tables cannot be changed.
pub async fn advance<DB: SqlxDatabase>(conn: &mut impl Connection<Sqlx<DB>>, time: Duration) -> usize {
    super::expect(super::scheduled::advance_on(&mut *connection::session(conn), time).await)
}

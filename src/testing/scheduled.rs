//! Shows a test the events that are scheduled, and makes them due without waiting.

use std::time::Duration;

use super::{Enqueued, expect};
use crate::driver::atomic::Atomic;
use crate::driver::blocking::{self, finish};
use crate::driver::{Session, connection};
use crate::outbox::{LONGEST_DELAY, wake};
use crate::store::outbox::enqueue;
use crate::store::scheduled::due;
use crate::{BlockingConnection, Connection, Decoder, Result};

/// Like [`enqueued`](super::enqueued()), for the events that wait for their time. The first to be due comes first.
///
/// # Panics
///
/// If the table cannot be read, or an event cannot be decoded.
pub async fn scheduled<T>(conn: &mut impl Connection, topic: &str, decoder: impl Into<Decoder<T>>) -> Enqueued<T> {
    expect(read(&mut *connection::session(conn), topic, decoder.into()).await)
}

/// [`scheduled`] on a plain diesel connection.
pub fn scheduled_blocking<T>(
    conn: &mut impl BlockingConnection,
    topic: &str,
    decoder: impl Into<Decoder<T>>,
) -> Enqueued<T> {
    expect(finish(read(&mut blocking::session(conn), topic, decoder.into())))
}

/// Acts as if `time` had passed for every scheduled event, and returns how many have fallen due.
///
/// Those go into the outbox, where [`enqueued`](super::enqueued()) or a running relay finds them.
///
/// # Panics
///
/// If the tables cannot be changed.
pub async fn advance(conn: &mut impl Connection, time: Duration) -> usize {
    expect(advance_on(&mut *connection::session(conn), time).await)
}

/// [`advance`] on a plain diesel connection.
#[track_caller]
pub fn advance_blocking(conn: &mut impl BlockingConnection, time: Duration) -> usize {
    expect(finish(advance_on(&mut blocking::session(conn), time)))
}

pub(super) async fn read<T>(db: &mut dyn Session, topic: &str, decoder: Decoder<T>) -> Result<Enqueued<T>> {
    Ok(Enqueued::new(enqueue::scheduled(db).await?, "scheduled", topic, decoder))
}

pub(super) async fn advance_on(db: &mut dyn Session, time: Duration) -> Result<usize> {
    // An event's time was rounded up to a millisecond.
    let time = time.min(LONGEST_DELAY) + Duration::from_millis(1);
    let atomic = Atomic::begin(db).await?;
    let moved = due::advance(db, time).await;
    atomic.end(db, moved).await.inspect(|_| wake::signal())
}

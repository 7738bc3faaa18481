//! Defines an entry, which is one event with its key, id, headers and time, and checks the limits of those.

use std::time::{Duration, SystemTime};

use crate::model::header::{self, Header};
use crate::model::names::{MAX_ID_BYTES, is_storable_id};
use crate::store::scheduled::changes::DueTime;

const MAX_KEY_BYTES: usize = 4096;
const MAX_HEADER_BYTES: usize = 16 * 1024;
/// What Kafka may spend on a header's two lengths.
const HEADER_OVERHEAD_BYTES: usize = 6;
/// A later time is a mistake in its unit, and the databases hold none past the year 9999.
pub(crate) const LONGEST_DELAY: Duration = Duration::from_secs(100 * 366 * 86_400);

/// An event with its options, for [`Outbox::enqueue_entry`](crate::Outbox::enqueue_entry).
///
/// ```
/// # let event = "shipped";
/// let entry = oncebox::Entry::new(&event).key("order-7").id("request-42").header("tenant", "acme");
/// ```
#[derive(Debug)]
#[must_use]
pub struct Entry<'e, T> {
    pub(super) event: Option<&'e T>,
    pub(super) key: Option<Vec<u8>>,
    pub(super) id: Option<String>,
    pub(super) headers: Vec<Header>,
    pub(super) due: Option<DueTime>,
}

impl<'e, T> Entry<'e, T> {
    /// An event with no key, and so in no order.
    pub fn new(event: &'e T) -> Self {
        Self { event: Some(event), key: None, id: None, headers: Vec::new(), due: None }
    }

    /// A record with a null value, which deletes its key from a compacted topic.
    pub fn tombstone(key: impl AsRef<[u8]>) -> Self {
        Self { event: None, key: None, id: None, headers: Vec::new(), due: None }.key(key)
    }

    /// Sets the key, of at most 4,096 bytes.
    pub fn key(mut self, key: impl AsRef<[u8]>) -> Self {
        self.key = Some(key.as_ref().to_vec());
        self
    }

    /// Sets the message id, of 1 to 255 bytes, in place of a new UUID. Of the events on a topic
    /// that share an id only the first takes effect, which makes a repeated request harmless.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.id = Some(id.into());
        self
    }

    /// Adds a header. All of them together may have 16 KiB.
    pub fn header(mut self, name: impl Into<String>, value: impl AsRef<[u8]>) -> Self {
        self.headers.push(Header::new(name, value.as_ref()));
        self
    }

    /// Schedules the event for this time on the database's clock. One in the past is due at once.
    ///
    /// It is never published earlier, and takes its place in its key's order only then. Give it an [`id`](Self::id) by
    /// which to [cancel](crate::Outbox::cancel) it. While an event with that id waits, another is not scheduled.
    pub fn due_at(mut self, time: impl Into<SystemTime>) -> Self {
        self.due = Some(DueTime::SinceEpoch(time.into().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()));
        self
    }

    /// Like [`due_at`](Self::due_at), for this long after the enqueue.
    pub fn delay(mut self, delay: Duration) -> Self {
        self.due = Some(DueTime::Delay(delay));
        self
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let delay = self.due.map(|due| match due {
            DueTime::Delay(delay) => delay,
            DueTime::SinceEpoch(time) => time.saturating_sub(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()),
        });
        if delay > Some(LONGEST_DELAY) {
            return Err("it would be due in more than 100 years".to_owned());
        }
        check_size("the key", self.key.as_ref().map_or(0, Vec::len), MAX_KEY_BYTES)?;
        let header_bytes = self.headers.iter().map(|header| header.size() + HEADER_OVERHEAD_BYTES).sum();
        check_size("the set of headers", header_bytes, MAX_HEADER_BYTES)?;
        if self.id.as_deref().is_some_and(|id| !is_storable_id(id)) {
            return Err(format!("a message id must have 1 to {MAX_ID_BYTES} bytes, and no NUL"));
        }
        self.headers.iter().try_for_each(|it| header::check_name(&it.name))
    }
}

impl<T> Clone for Entry<'_, T> {
    fn clone(&self) -> Self {
        Self {
            event: self.event,
            key: self.key.clone(),
            id: self.id.clone(),
            headers: self.headers.clone(),
            due: self.due,
        }
    }
}

pub(super) fn check_size(what: &str, size: usize, limit: usize) -> Result<(), String> {
    if size > limit { Err(format!("{what} has {size} bytes, and the limit is {limit}")) } else { Ok(()) }
}

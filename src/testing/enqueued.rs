//! Reads the outbox for a test, and asserts on its events. A failed assertion shows what was enqueued instead.

use std::fmt::{Debug, Write};
use std::sync::Arc;

use super::{MessageBuilder, expect, tombstone};
use crate::codec::avro::Schema;
use crate::codec::writer::WriterSchema;
use crate::driver::blocking::{self, finish};
use crate::driver::{Driver, connection};
use crate::handler::accepts::ReaderSchema;
use crate::handler::decoder::Writers;
use crate::model::header;
use crate::store::outbox::enqueue;
use crate::{BlockingConnection, Connection, Decoder, Message, Record};

const IN_OUTBOX: &str = "in the outbox";

/// The enqueued or scheduled events of one topic and type, in order. A failed assertion shows all others too.
#[derive(Debug, Clone)]
pub struct Enqueued<T> {
    /// Where they are, in words.
    place: &'static str,
    topic: String,
    messages: Vec<Message<T>>,
    /// The rows of other topics and types.
    others: Vec<Record>,
}

/// Reads what is waiting for `topic`, so no relay may be running. Avro must have been written with this schema.
///
/// # Panics
///
/// If the outbox cannot be read, or an event cannot be decoded.
pub async fn enqueued<T>(conn: &mut impl Connection, topic: &str, decoder: impl Into<Decoder<T>>) -> Enqueued<T> {
    on_any_driver(conn, topic, decoder.into()).await
}

pub(super) async fn on_any_driver<D: Driver, T>(
    conn: &mut impl Connection<D>,
    topic: &str,
    decoder: Decoder<T>,
) -> Enqueued<T> {
    Enqueued::new(expect(enqueue::unsent(&mut *connection::session(conn)).await), IN_OUTBOX, topic, decoder)
}

/// [`enqueued`] on a plain diesel connection.
#[track_caller]
pub fn enqueued_blocking<T>(
    conn: &mut impl BlockingConnection,
    topic: &str,
    decoder: impl Into<Decoder<T>>,
) -> Enqueued<T> {
    Enqueued::new(expect(finish(enqueue::unsent(&mut blocking::session(conn)))), IN_OUTBOX, topic, decoder.into())
}

impl<T> Enqueued<T> {
    pub(super) fn new(records: Vec<Record>, place: &'static str, topic: &str, decoder: Decoder<T>) -> Self {
        let (accepts, decode) = expect(decoder.0);
        let is_wanted = |record: &Record| {
            let stated = match accepts.is_cloud_event {
                true => record.cloud_event_attribute("type"),
                false => record.header(header::EVENT_TYPE).map(|name| text(Some(name))),
            };
            record.topic == topic && accepts.name().is_none_or(|name| stated.is_none_or(|it| it == name))
        };
        let as_writer = |schema: &Arc<Schema>| Arc::new(WriterSchema::Avro(schema.clone()));
        let value = if let Some(ReaderSchema::Avro(schema)) = &accepts.value { Some(as_writer(schema)) } else { None };
        let writers = Writers { key: accepts.key.as_ref().map(as_writer), value };
        let (wanted, others): (Vec<_>, _) = records.into_iter().partition(is_wanted);
        let message = |record: Record| {
            let id = text(record.header(header::ID));
            let event =
                decode.event(&writers, &record).unwrap_or_else(|error| panic!("event {id} of `{topic}`: {error}"));
            MessageBuilder { event, record, id, ..tombstone() }.build()
        };
        Self { place, topic: topic.to_owned(), messages: wanted.into_iter().map(message).collect(), others }
    }

    /// The events with their ids, keys and headers, as a handler would get them.
    pub fn messages(&self) -> &[Message<T>] {
        &self.messages
    }
}

impl<T: Debug + PartialEq> Enqueued<T> {
    /// Panics unless one of the events is this one, with this key.
    #[track_caller]
    pub fn assert_contains(&self, key: impl AsRef<[u8]>, event: &T) {
        let found = self.messages.iter().any(|message| is(message, key.as_ref(), event));
        assert!(found, "expected in `{}`:{}\n{}", self.topic, line(Some(key.as_ref()), Some(event)), self.listing());
    }

    /// Panics unless these are all of the events, with these keys and in this order.
    #[track_caller]
    pub fn assert_exactly(&self, expected: &[(impl AsRef<[u8]>, T)]) {
        let mut pairs = self.messages.iter().zip(expected);
        let same = self.messages.len() == expected.len() && pairs.all(|(it, (key, event))| is(it, key.as_ref(), event));
        let lines: String = expected.iter().map(|(key, event)| line(Some(key.as_ref()), Some(event))).collect();
        assert!(same, "expected in `{}`, and no more:{lines}\n{}", self.topic, self.listing());
    }

    /// Panics if there is an event.
    #[track_caller]
    pub fn assert_none(&self) {
        assert!(self.messages.is_empty(), "expected nothing in `{}`\n{}", self.topic, self.listing());
    }

    fn listing(&self) -> String {
        let mut listing = if self.messages.is_empty() { "found nothing" } else { "found:" }.to_owned();
        listing.extend(self.messages.iter().map(|message| line(message.key(), message.event())));
        for other in &self.others {
            let (key, kind) = (text(other.key()), text(other.header(header::EVENT_TYPE)));
            write!(listing, "\nalso {}: topic {:?}, key {key:?}, event type {kind:?}", self.place, other.topic).ok();
        }
        listing
    }
}

fn is<T: PartialEq>(message: &Message<T>, key: &[u8], event: &T) -> bool {
    message.key() == Some(key) && message.event() == Some(event)
}

fn line(key: Option<&[u8]>, event: Option<&impl Debug>) -> String {
    let key = key.map_or("no key".to_owned(), |key| format!("{:?}", String::from_utf8_lossy(key)));
    event.map_or(format!("\n  {key}: a tombstone"), |event| format!("\n  {key}: {event:?}"))
}

fn text(bytes: Option<&[u8]>) -> String {
    String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned()
}

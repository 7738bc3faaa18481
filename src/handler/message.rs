//! Defines what a handler gets: the event, and what is known about this delivery of it.

use std::sync::Arc;

use crate::Record;
use crate::model::names::digest;

/// What a handler gets: the event, and what is known about this delivery of it.
#[derive(Debug, Clone)]
pub struct Message<T> {
    pub(crate) event: Option<T>,
    pub(crate) envelope: Envelope,
}

#[derive(Debug, Clone)]
pub(crate) struct Envelope {
    pub consumer: Arc<str>,
    pub id: String,
    pub record: Arc<Record>,
    pub attempt: u32,
    pub redrive: bool,
}

impl<T> Message<T> {
    /// The event, unless the record is a tombstone.
    pub fn event(&self) -> Option<&T> {
        self.event.as_ref()
    }

    /// Takes the event, unless the record is a tombstone.
    pub fn into_event(self) -> Option<T> {
        self.event
    }

    /// The id under which the inbox remembers the message.
    pub fn id(&self) -> &str {
        &self.envelope.id
    }

    /// The record's key, unless it is null.
    pub fn key(&self) -> Option<&[u8]> {
        self.envelope.record.key()
    }

    /// The value of the last header with this name.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        self.envelope.record.header(name)
    }

    /// The record's bytes and headers, and where it was first read.
    pub fn record(&self) -> &Record {
        &self.envelope.record
    }

    /// Counts from 1. A run that an outage or a crash cut short is repeated under its number.
    pub fn attempt(&self) -> u32 {
        self.envelope.attempt
    }

    /// Whether an operator sent this message again after it became a dead letter.
    pub fn is_redrive(&self) -> bool {
        self.envelope.redrive
    }

    /// A UUID for an outside service to drop repeats by. It depends on the consumer, the topic
    /// and the message id alone, so it is the same on every attempt and in every release.
    pub fn idempotency_key(&self) -> String {
        let Envelope { consumer, id, record, .. } = &self.envelope;
        let digest = digest([consumer.as_bytes(), record.topic.as_bytes(), id.as_bytes()]);
        uuid::Uuid::new_v8(std::array::from_fn(|index| digest[index])).to_string()
    }
}

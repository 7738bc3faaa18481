//! Builds the messages and dead letters that a test hands to its handlers.

use std::sync::Arc;

use crate::handler::message::Envelope;
use crate::{Cause, DeadLetter, Header, Message, Record};

/// Starts a message for a handler: a first attempt with a new id and no key, on the topic `test`.
pub fn message<T>(event: T) -> MessageBuilder<T> {
    MessageBuilder { event: Some(event), ..tombstone() }
}

/// Like [`message`], with no event.
pub fn tombstone<T>() -> MessageBuilder<T> {
    let (topic, headers) = ("test".to_owned(), Vec::new());
    let record = Record { topic, partition: 0, offset: 0, timestamp_ms: None, key: None, payload: None, headers };
    MessageBuilder { event: None, record, id: uuid::Uuid::now_v7().to_string(), attempt: 1, redrive: false }
}

/// Makes a [`Message`] or a [`DeadLetter`]. Its record has no payload bytes.
#[derive(Debug, Clone)]
#[must_use]
pub struct MessageBuilder<T> {
    pub(super) event: Option<T>,
    pub(super) record: Record,
    pub(super) id: String,
    pub(super) attempt: u32,
    pub(super) redrive: bool,
}

impl<T> MessageBuilder<T> {
    /// Sets the message id.
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: id.into(), ..self }
    }

    /// Sets the topic.
    pub fn topic(mut self, topic: impl Into<String>) -> Self {
        self.record.topic = topic.into();
        self
    }

    /// Sets the key.
    pub fn key(mut self, key: impl AsRef<[u8]>) -> Self {
        self.record.key = Some(key.as_ref().to_vec());
        self
    }

    /// Adds a header.
    pub fn header(mut self, name: impl Into<String>, value: impl AsRef<[u8]>) -> Self {
        self.record.headers.push(Header::new(name, value.as_ref()));
        self
    }

    /// Sets which attempt this is, or how many a dead letter has had.
    pub fn attempt(self, attempt: u32) -> Self {
        Self { attempt, ..self }
    }

    /// Marks it as sent again by an operator.
    pub fn redrive(self) -> Self {
        Self { redrive: true, ..self }
    }

    /// The message, for a consumer named `test`.
    pub fn build(self) -> Message<T> {
        let Self { event, record, id, attempt, redrive } = self;
        Message {
            event,
            envelope: Envelope { consumer: "test".into(), id, record: Arc::new(record), attempt, redrive },
        }
    }

    /// The dead letter that it has become, for a DLT handler.
    pub fn dead_letter(self, cause: Cause, error: impl Into<String>) -> DeadLetter<T> {
        let Self { event, record, id, attempt, .. } = self;
        DeadLetter { event, id, record: Arc::new(record), cause, error: error.into(), attempts: attempt }
    }
}

//! Defines the alert that a sink receives. It holds only facts, from which [`text`](super::text) derives the words.

use crate::AlertKind;
use crate::model::text::sanitize;

/// Something that needs an operator.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Alert {
    pub(super) id: i64,
    pub(super) kind: AlertKind,
    pub(super) consumer: Option<String>,
    pub(super) topic: String,
    pub(super) message_id: Option<String>,
    pub(super) row_id: Option<i64>,
    pub(super) detail: String,
    pub(super) payload: Option<String>,
}

impl Alert {
    /// The same for each delivery of one alert. It is 0 for one that the database could not store.
    pub fn id(&self) -> i64 {
        self.id
    }

    /// What happened.
    pub fn kind(&self) -> AlertKind {
        self.kind
    }

    /// The consumer that it happened to; `None` for a relay.
    pub fn consumer(&self) -> Option<&str> {
        self.consumer.as_deref()
    }

    /// The topic that it happened on, or nothing if it is not about one.
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// The id of the message that it is about, if there is one.
    pub fn message_id(&self) -> Option<&str> {
        self.message_id.as_deref()
    }

    /// Why it happened, with control characters escaped.
    pub fn detail(&self) -> &str {
        &self.detail
    }

    /// The decoded payload, cut to 2 KiB. Only with `alerts.include-payload`, and only for the
    /// first few alerts of a delivery.
    pub fn payload(&self) -> Option<&str> {
        self.payload.as_deref()
    }

    pub(crate) fn test(actor: &str) -> Self {
        let detail = sanitize(&format!("{actor} ran `oncebox alerts test`"));
        let (kind, topic) = (AlertKind::Test, String::new());
        Self { id: 0, kind, consumer: None, topic, message_id: None, row_id: None, detail, payload: None }
    }
}

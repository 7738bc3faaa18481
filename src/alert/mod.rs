//! Alerts: stored in the transaction of their cause, then handed to sinks at least once.

mod courier;

use std::fmt;

pub(crate) use courier::{Sinks, deliver_alerts};

use crate::store::Session;
use crate::store::alerts::{self, AlertRow};
use crate::text::tame;
use crate::{BoxError, Result};

/// Something that needs an operator. It never carries the payload.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Alert {
    id: i64,
    kind: AlertKind,
    consumer: Option<String>,
    topic: String,
    message_id: String,
    detail: String,
}

/// What an [`Alert`] is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum AlertKind {
    /// A message is a dead letter, and its business record is marked FAIL.
    DeadLetter,
    /// A message is a dead letter, and the FAIL mark could not be made.
    UnmarkedDeadLetter,
    /// Kafka keeps refusing an outbox row, which is now DEAD.
    DeadOutboxRow,
    /// A newer release stored a kind that this one does not know.
    Other,
}

impl AlertKind {
    pub(crate) fn stored_name(self) -> &'static str {
        match self {
            Self::DeadLetter => "dead-letter",
            Self::UnmarkedDeadLetter => "unmarked-dead-letter",
            Self::DeadOutboxRow => "dead-outbox-row",
            Self::Other => "other",
        }
    }

    pub(crate) async fn raise(
        self,
        db: &mut dyn Session,
        consumer: Option<&str>,
        topic: &str,
        message_id: &str,
        detail: &str,
    ) -> Result<()> {
        alerts::raise(db, self.stored_name(), consumer, topic, message_id, detail).await
    }
}

impl Alert {
    /// The same for each delivery of one alert.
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

    /// The message's topic.
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// The message's id.
    pub fn message_id(&self) -> &str {
        &self.message_id
    }

    /// Why it happened, with control characters escaped.
    pub fn detail(&self) -> &str {
        &self.detail
    }
}

impl From<AlertRow> for Alert {
    fn from(row: AlertRow) -> Self {
        let kinds = [AlertKind::DeadLetter, AlertKind::UnmarkedDeadLetter, AlertKind::DeadOutboxRow];
        let kind = kinds.into_iter().find(|kind| kind.stored_name() == row.kind).unwrap_or(AlertKind::Other);
        Self {
            id: row.id,
            kind,
            consumer: row.consumer,
            topic: tame(&row.topic),
            message_id: row.message_id,
            detail: row.detail,
        }
    }
}

/// One line of plain text.
impl fmt::Display for Alert {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "message {} of topic {} ", tame(&self.message_id), self.topic)?;
        f.write_str(match self.kind {
            AlertKind::DeadLetter => "is a dead letter",
            AlertKind::UnmarkedDeadLetter => "is a dead letter with no FAIL mark",
            AlertKind::DeadOutboxRow => "is DEAD in the outbox",
            AlertKind::Other => "needs attention",
        })?;
        if let Some(consumer) = &self.consumer {
            write!(f, " for {consumer}")?;
        }
        write!(f, ": {}", self.detail)
    }
}

/// Where alerts go.
///
/// ```
/// struct Pager;
///
/// impl oncebox::AlertSink for Pager {
///     async fn send(&self, alerts: &[oncebox::Alert]) -> Result<(), oncebox::BoxError> {
///         alerts.iter().for_each(|alert| eprintln!("{alert}"));
///         Ok(())
///     }
/// }
/// ```
pub trait AlertSink: Send + Sync + 'static {
    /// Delivers alerts that were raised close together. After an error, a panic or 30 s without
    /// an answer they come again, to every sink.
    fn send(&self, alerts: &[Alert]) -> impl Future<Output = Result<(), BoxError>> + Send;
}

/// Writes each alert to the `tracing` log as an error. It is used when no other sink is given.
#[derive(Debug, Clone, Copy, Default)]
pub struct LogSink;

impl AlertSink for LogSink {
    async fn send(&self, alerts: &[Alert]) -> Result<(), BoxError> {
        for alert in alerts {
            tracing::error!(target: "oncebox::alert", "ALERT: {alert}");
        }
        Ok(())
    }
}

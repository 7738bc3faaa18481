//! Alerts: stored in the transaction of their cause, then handed to sinks at least once.

mod courier;
mod digest;
mod email;
mod sinks;
mod slack;
mod webhook;

use std::fmt;

pub(crate) use courier::Courier;
pub use email::EmailSink;
pub(crate) use sinks::Sinks;
pub use slack::SlackSink;
pub use webhook::WebhookSink;

use crate::BoxError;
use crate::names::check_topic_name;
use crate::store::alerts::AlertRow;
use crate::store::stalls::Stall;
use crate::text::tame;

/// Something that needs an operator.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Alert {
    id: i64,
    kind: AlertKind,
    consumer: Option<String>,
    topic: String,
    message_id: Option<String>,
    row_id: Option<i64>,
    detail: String,
    payload: Option<String>,
}

/// What an [`Alert`] is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AlertKind {
    /// A message is a dead letter, and its business record is marked FAIL.
    DeadLetter,
    /// A message is a dead letter, and the FAIL mark could not be made.
    UnmarkedDeadLetter,
    /// A message is older than the ids that cleanup has removed, and is a dead letter in case it is a duplicate.
    PossibleDuplicate,
    /// Kafka keeps refusing an outbox row, which is now DEAD.
    DeadOutboxRow,
    /// An event has waited in the outbox for longer than `alerts.backlog-age-ms`.
    Backlog,
    /// A key has been held for longer than `alerts.held-key-age-ms`.
    HeldKey,
    /// A topic has another number of partitions, so keys have moved.
    PartitionsChanged,
    /// In CDC mode, nothing could be published for longer than `alerts.stall-age-ms`.
    ConnectorAway,
    /// An operator is testing the sinks.
    Test,
    /// A newer release stored a kind that this one does not know.
    Other,
    /// Work is due, and has not moved for longer than `alerts.stall-age-ms`.
    Stalled,
    /// Records wait for a consumer that has no running instance.
    ConsumerNotRunning,
    /// Kafka deleted records before a consumer had read them.
    Gap,
    /// A topic was deleted and created again under a consumer.
    TopicReplaced,
    /// A partition has lost its newest records, which Kafka had acknowledged.
    TopicTruncated,
    /// The database has lost commits, as after a failover or a restore.
    DatabaseRewound,
}

const KINDS: [(AlertKind, &str); 15] = [
    (AlertKind::DeadLetter, "dead-letter"),
    (AlertKind::UnmarkedDeadLetter, "unmarked-dead-letter"),
    (AlertKind::PossibleDuplicate, "possible-duplicate"),
    (AlertKind::DeadOutboxRow, "dead-outbox-row"),
    (AlertKind::Backlog, "backlog"),
    (AlertKind::HeldKey, "held-key"),
    (AlertKind::PartitionsChanged, "partitions-changed"),
    (AlertKind::ConnectorAway, "connector-away"),
    (AlertKind::Test, "test"),
    (AlertKind::Stalled, "stalled"),
    (AlertKind::ConsumerNotRunning, "consumer-not-running"),
    (AlertKind::Gap, "gap"),
    (AlertKind::TopicReplaced, "topic-replaced"),
    (AlertKind::TopicTruncated, "topic-truncated"),
    (AlertKind::DatabaseRewound, "database-rewound"),
];

impl AlertKind {
    /// Its name in a webhook's JSON and in the runbook, such as `dead-letter`.
    pub fn name(self) -> &'static str {
        KINDS.iter().find(|(kind, _)| *kind == self).map_or("other", |(_, name)| name)
    }

    fn from_stored_name(stored: &str) -> Self {
        KINDS.iter().find(|(_, name)| *name == stored).map_or(Self::Other, |(kind, _)| *kind)
    }

    fn is_stall(self) -> bool {
        matches!(self, Self::Stalled | Self::ConsumerNotRunning | Self::ConnectorAway)
    }

    /// Work has stopped or a message may be lost, which is promised to be told within a minute.
    fn is_urgent(self) -> bool {
        self.is_stall()
            || matches!(self, Self::Gap | Self::TopicReplaced | Self::TopicTruncated | Self::DatabaseRewound)
    }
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

    /// What to do about it, with the commands.
    pub fn remedy(&self) -> String {
        let id = self.row_id.unwrap_or_default().to_string();
        self.remedy_for("show", &id)
    }

    /// `look` is the command that shows the rows, and `rows` what selects them.
    fn remedy_for(&self, look: &str, rows: &str) -> String {
        match self.kind {
            AlertKind::DeadLetter => format!(
                "see `oncebox dead-letters {look} {rows}`, mend the cause, then run `oncebox dead-letters redrive {rows}`"
            ),
            AlertKind::UnmarkedDeadLetter => format!(
                "see `oncebox dead-letters {look} {rows}`, mend the cause, then run `oncebox dead-letters redrive {rows}`, \
                 with --mark-only if the message is to stay failed"
            ),
            AlertKind::PossibleDuplicate => format!(
                "see `oncebox dead-letters {look} --cause=too-old {rows}` and the business record; if it has the effect, \
                 run `oncebox dead-letters discard --cause=too-old {rows}`, and only if it has not, redrive"
            ),
            AlertKind::HeldKey if self.row_id.is_none() => {
                "it waits behind its dead letter: see `oncebox dead-letters list`, then redrive or discard that"
                    .to_owned()
            }
            AlertKind::DeadOutboxRow => {
                format!("see `oncebox outbox {look} {rows}`, mend the cause, then run `oncebox outbox retry {rows}`")
            }
            AlertKind::HeldKey => format!(
                "see `oncebox held list`, then run `oncebox held retry {rows}` or `oncebox held give-up {rows}`"
            ),
            AlertKind::PartitionsChanged => {
                "check the keys that were busy at the time, each with `oncebox trace KEY`".to_owned()
            }
            AlertKind::Stalled => {
                "mend that, and the work goes on by itself; `oncebox doctor` shows whether it still lasts".to_owned()
            }
            AlertKind::ConsumerNotRunning => {
                let name = self.consumer.as_deref().filter(|name| check_topic_name("consumer name", name).is_ok());
                format!(
                    "start it, or if it is gone for good, run `oncebox retire --consumer={}`",
                    name.unwrap_or("NAME")
                )
            }
            AlertKind::Gap | AlertKind::TopicReplaced | AlertKind::TopicTruncated | AlertKind::DatabaseRewound => {
                format!(
                    "see `oncebox losses list`, recover what is missing, then run `oncebox losses acknowledge {rows}`"
                )
            }
            AlertKind::Test => "nothing is wrong".to_owned(),
            AlertKind::Backlog | AlertKind::ConnectorAway | AlertKind::Other => {
                "run `oncebox doctor` and `oncebox status`".to_owned()
            }
        }
    }

    pub(crate) fn test(actor: &str) -> Self {
        let detail = tame(&format!("{actor} ran `oncebox alerts test`"));
        let (kind, topic) = (AlertKind::Test, String::new());
        Self { id: 0, kind, consumer: None, topic, message_id: None, row_id: None, detail, payload: None }
    }

    /// The alert for a stall that the database cannot store.
    pub(crate) fn unstored(Stall { kind, consumer, topic, cause, .. }: &Stall) -> Self {
        Self {
            id: 0,
            kind: AlertKind::from_stored_name(kind),
            consumer: consumer.clone(),
            topic: tame(topic.as_deref().unwrap_or_default()),
            message_id: None,
            row_id: None,
            detail: cause.clone(),
            payload: None,
        }
    }

    /// What happened, and where.
    fn headline(&self) -> String {
        let (Self { consumer, message_id, .. }, topic) = (self, digest::cut(&self.topic));
        let message =
            format!("message {} of topic {topic}", digest::cut(&tame(message_id.as_deref().unwrap_or_default())));
        let what = match self.kind {
            AlertKind::DeadLetter => format!("{message} is a dead letter"),
            AlertKind::UnmarkedDeadLetter => format!("{message} is a dead letter with no FAIL mark"),
            AlertKind::PossibleDuplicate => format!("{message} is set aside as a dead letter"),
            AlertKind::DeadOutboxRow => format!("{message} is DEAD in the outbox"),
            AlertKind::Backlog => format!("{message} is the oldest of a backlog in the outbox"),
            AlertKind::HeldKey => format!("{message} holds up its key"),
            AlertKind::PartitionsChanged if topic.is_empty() => "keys have moved to other partitions".to_owned(),
            AlertKind::PartitionsChanged => format!("the partition count of topic {topic} has changed"),
            AlertKind::ConnectorAway => "the CDC connector is not publishing".to_owned(),
            AlertKind::Stalled => {
                let work = if consumer.is_some() { "work" } else { "publishing" };
                if topic.is_empty() {
                    format!("{work} has stopped")
                } else {
                    format!("{work} has stopped on topic {topic}")
                }
            }
            AlertKind::ConsumerNotRunning => "no instance is running".to_owned(),
            AlertKind::Gap => format!("records of topic {topic} were deleted unread"),
            AlertKind::TopicReplaced => format!("topic {topic} was replaced"),
            AlertKind::TopicTruncated => format!("topic {topic} has lost records"),
            AlertKind::DatabaseRewound => format!("the database has lost effects of topic {topic}"),
            AlertKind::Test => "this is a test".to_owned(),
            AlertKind::Other => format!("topic {topic} needs attention"),
        };
        consumer.as_ref().map_or(what.clone(), |consumer| format!("{what} for {consumer}"))
    }
}

impl From<&AlertRow> for Alert {
    fn from(row: &AlertRow) -> Self {
        Self {
            id: row.id,
            kind: AlertKind::from_stored_name(&row.kind),
            consumer: row.consumer.clone(),
            topic: tame(&row.topic),
            message_id: row.message_id.clone(),
            row_id: row.row_id,
            detail: row.detail.clone(),
            payload: None,
        }
    }
}

/// One line of plain text: whose work, why it has stopped, and what to do.
impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let alert = Alert::unstored(self);
        match alert.kind {
            AlertKind::Stalled => write!(f, "{}: {}", alert.headline(), alert.detail),
            _ => alert.fmt(f),
        }
    }
}

/// One line of plain text: what, where, why, and what to do.
impl fmt::Display for Alert {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}; {}", self.headline(), self.detail, self.remedy())?;
        self.payload.iter().try_for_each(|payload| write!(f, "; the payload is {payload}"))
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
    /// Delivers up to 5,000 alerts that were raised close together. After an error, a panic or
    /// 30 s without an answer they come again.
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

//! Puts one alert into words: what happened, and which commands mend it. Nothing here does I/O.
//!
//! An operator may paste these commands into a shell, so a name goes into one only after it has been checked.

use std::fmt;

use super::Alert;
use crate::AlertKind;
use crate::model::names::check_topic_name;
use crate::model::text::sanitize;

pub(super) const MAX_QUOTED_CHARACTERS: usize = 300;

impl Alert {
    /// What to do about it, with the commands.
    pub fn remedy(&self) -> String {
        let id = self.row_id.unwrap_or_default().to_string();
        self.remedy_for("show", &id)
    }

    /// `look` is the subcommand that shows the rows, and `rows` is the argument that selects them.
    pub(super) fn remedy_for(&self, look: &str, rows: &str) -> String {
        let consumer = self.consumer.as_deref().filter(|name| check_topic_name("consumer name", name).is_ok());
        let consumer = consumer.unwrap_or("NAME");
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
                format!("start it, or if it is gone for good, run `oncebox retire --consumer={consumer}`")
            }
            AlertKind::Overdue => "see `oncebox scheduled list --until=0s`, and `oncebox doctor`".to_owned(),
            AlertKind::BreakerOpen => {
                format!(
                    "mend the cause, and the topic goes on by itself; `oncebox held list --consumer={consumer}` has the errors"
                )
            }
            AlertKind::ForgottenPause => {
                let topic = check_topic_name("topic", &self.topic).map(|()| format!(" --topic={}", self.topic));
                format!(
                    "if its reason is over, run `oncebox resume --consumer={consumer}{}`",
                    topic.unwrap_or_default()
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

    /// What happened, and where.
    pub(super) fn headline(&self) -> String {
        let (Self { consumer, message_id, .. }, topic) = (self, cut(&self.topic));
        let message = format!("message {} of topic {topic}", cut(&sanitize(message_id.as_deref().unwrap_or_default())));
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
            AlertKind::Overdue => "scheduled events are overdue".to_owned(),
            AlertKind::BreakerOpen => format!("the circuit breaker has stopped topic {topic}"),
            AlertKind::ForgottenPause if topic.is_empty() => "all topics are still paused".to_owned(),
            AlertKind::ForgottenPause => format!("topic {topic} is still paused"),
            AlertKind::Test => "this is a test".to_owned(),
            AlertKind::Other => format!("topic {topic} needs attention"),
        };
        consumer.as_ref().map_or(what.clone(), |consumer| format!("{what} for {consumer}"))
    }
}

/// One line of plain text: what, where, why, and what to do.
impl fmt::Display for Alert {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}; {}", self.headline(), self.detail, self.remedy())?;
        self.payload.iter().try_for_each(|payload| write!(f, "; the payload is {payload}"))
    }
}

pub(super) fn cut(text: &str) -> String {
    cut_to(text, MAX_QUOTED_CHARACTERS)
}

pub(super) fn cut_to(text: &str, characters: usize) -> String {
    text.char_indices().nth(characters).map_or(text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

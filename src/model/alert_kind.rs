//! Lists the kinds of alert, and the names under which they are stored. A stored name never changes, and one that
//! this release does not know is read as `Other`.

/// What an [`Alert`](crate::Alert) is about.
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
    /// A scheduled event has been due for longer than `alerts.stall-age-ms`, and is not yet in the outbox.
    Overdue,
    /// Most keys of a topic fail, so its circuit breaker has stopped it.
    BreakerOpen,
    /// A pause has lasted for longer than `alerts.pause-age-ms`.
    ForgottenPause,
}

const KINDS: [(AlertKind, &str); 18] = [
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
    (AlertKind::Overdue, "overdue"),
    (AlertKind::BreakerOpen, "breaker-open"),
    (AlertKind::ForgottenPause, "forgotten-pause"),
];

impl AlertKind {
    /// Its name in a webhook's JSON and in the runbook, such as `dead-letter`.
    pub fn name(self) -> &'static str {
        KINDS.iter().find(|(kind, _)| *kind == self).map_or("other", |(_, name)| name)
    }

    pub(crate) fn from_stored_name(stored: &str) -> Self {
        KINDS.iter().find(|(_, name)| *name == stored).map_or(Self::Other, |(kind, _)| *kind)
    }

    pub(crate) fn is_stall(self) -> bool {
        matches!(
            self,
            Self::Stalled
                | Self::ConsumerNotRunning
                | Self::ConnectorAway
                | Self::Overdue
                | Self::BreakerOpen
                | Self::ForgottenPause
        )
    }

    /// Work has stopped or a message may be lost, which is promised to be told within a minute.
    pub(crate) fn is_urgent(self) -> bool {
        self.is_stall()
            || matches!(self, Self::Gap | Self::TopicReplaced | Self::TopicTruncated | Self::DatabaseRewound)
    }
}

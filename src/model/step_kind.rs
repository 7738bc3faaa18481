//! Lists the kinds of step in a message's story, and the names under which they are stored and shown. A stored name
//! never changes, and one that this release does not know is read as `Other`.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum StepKind {
    Scheduled,
    Enqueued,
    /// Kafka has refused the outbox row.
    Refused,
    /// The outbox row has no attempts left.
    Dead,
    Published,
    /// The handler or the DLT handler has failed.
    Failed,
    DeadLetter,
    /// The DLT handler has made the FAIL mark.
    Marked,
    Handled,
    /// It describes the present.
    Waiting,
    // An operator's changes.
    Retried,
    GivenUp,
    Redriven,
    Discarded,
    Replayed,
    Cancelled,
    Rebuilt,
    Other,
}

const NAMES: [(StepKind, &str); 17] = [
    (StepKind::Scheduled, "scheduled"),
    (StepKind::Enqueued, "enqueued"),
    (StepKind::Refused, "refused"),
    (StepKind::Dead, "dead"),
    (StepKind::Published, "published"),
    (StepKind::Failed, "failed"),
    (StepKind::DeadLetter, "dead-letter"),
    (StepKind::Marked, "marked"),
    (StepKind::Handled, "handled"),
    (StepKind::Waiting, "waiting"),
    (StepKind::Retried, "retried"),
    (StepKind::GivenUp, "given-up"),
    (StepKind::Redriven, "redriven"),
    (StepKind::Discarded, "discarded"),
    (StepKind::Replayed, "replayed"),
    (StepKind::Cancelled, "cancelled"),
    (StepKind::Rebuilt, "rebuilt"),
];

impl StepKind {
    pub(crate) fn name(self) -> &'static str {
        NAMES.iter().find(|(kind, _)| *kind == self).map_or("other", |(_, name)| name)
    }

    pub(crate) fn from_stored_name(stored: &str) -> Self {
        NAMES.iter().find(|(_, name)| *name == stored).map_or(Self::Other, |(kind, _)| *kind)
    }
}

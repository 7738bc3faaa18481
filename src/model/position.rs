//! Decides where a consumer goes on in a partition, and what may have been lost. Nothing here does I/O.
//!
//! Three parties remember how far a consumer has come: the database, the group's offset in Kafka,
//! and the log itself. The database is told first, and the offset then carries the version of what
//! was stored. So each way in which they can disagree has one meaning.

use std::ops::Range;
use std::sync::Arc;

use super::alert_kind::AlertKind;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Partition {
    pub topic: Arc<str>,
    pub number: i32,
}

/// A consumer's position in one partition, as the database keeps it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Position {
    pub checkpoint: Checkpoint,
    pub topic_id: Option<String>,
    /// Part of each id that is made from an offset. It is empty until the topic is replaced, as in release 0.1.0.
    pub id_scope: String,
    /// The process that reads the partition, or that died reading it.
    pub instance: Option<String>,
    /// Deaths of such processes since the position last moved.
    pub crashes: u32,
    /// Where `start-from` has made the consumer begin. It goes back no further if Kafka forgets its offset.
    pub start: i64,
}

/// An offset to go on from, which the database has stored under this version.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Checkpoint {
    pub offset: i64,
    pub version: i64,
}

/// The group's offset in Kafka.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Committed {
    /// The group is new, or its offsets have expired or were deleted.
    Nothing,
    /// It comes from Kafka's own tools, another client or release 0.1.0, and is obeyed.
    Plain(i64),
    Checkpoint(Checkpoint),
}

/// What a partition holds now.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Log {
    pub offsets: Range<i64>,
    /// Brokers before Kafka 2.8 have none.
    pub topic_id: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Loss {
    /// These offsets were deleted before they were read.
    Gap(Range<i64>),
    /// The old topic had been read up to this offset.
    TopicReplaced(i64),
    /// The log no longer has what it had at these offsets.
    TopicTruncated(Range<i64>),
    /// The effects of these offsets were committed, and the database no longer has them.
    DatabaseRewound(Range<i64>),
}

/// Why a consumer passed offsets without reading them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SkipCause {
    Seek,
    /// Another program moved the group's offset. It may have read them.
    Reset,
    /// They were gone before the consumer's first start.
    FirstStart,
    /// They lie before the place that `start-from` names.
    StartFrom,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Resumption {
    /// To be stored before any record is read. It has no instance yet.
    pub position: Position,
    pub losses: Vec<Loss>,
    pub skips: Vec<(SkipCause, Range<i64>)>,
}

/// `diverged_at` is an offset that the client was given a second time, since the log had changed there.
pub(crate) fn resume(
    stored: Option<&Position>,
    committed: Committed,
    log: &Log,
    diverged_at: Option<i64>,
) -> Resumption {
    let (mut losses, mut skips, Range { start: first, end }) = (Vec::new(), Vec::new(), log.offsets.clone());
    let before = stored.cloned().unwrap_or_default();
    let (stored_offset, mut id_scope) = (before.checkpoint.offset, before.id_scope);
    let committed_version = if let Committed::Checkpoint(checkpoint) = committed { checkpoint.version } else { 0 };
    let version = before.checkpoint.version.max(committed_version).saturating_add(1);
    let is_replaced = match (&before.topic_id, &log.topic_id) {
        (Some(old), Some(new)) => old != new,
        _ => stored_offset > end,
    };
    if is_replaced {
        losses.push(Loss::TopicReplaced(stored_offset));
        id_scope = log.topic_id.clone().unwrap_or_else(|| version.to_string());
    }
    let mut offset = match (committed, stored) {
        (Committed::Plain(offset), _) if offset <= end && is_replaced => offset,
        _ if is_replaced => 0,
        (Committed::Plain(offset), Some(_)) if offset > stored_offset => {
            skips.push((SkipCause::Reset, stored_offset..offset));
            offset
        }
        (Committed::Plain(offset), _) => offset,
        (Committed::Checkpoint(ahead), _) => {
            let offset = if stored.is_some() { stored_offset } else { first };
            if ahead.version > before.checkpoint.version && ahead.offset > offset {
                losses.push(Loss::DatabaseRewound(offset..ahead.offset));
            }
            offset
        }
        (Committed::Nothing, Some(_)) => stored_offset.min(first.max(before.start)),
        (Committed::Nothing, None) => {
            skips.extend((first > 0).then_some((SkipCause::FirstStart, 0..first)));
            first
        }
    };
    if let Some(diverged_at) = diverged_at.filter(|&at| at < offset) {
        losses.push(Loss::TopicTruncated(diverged_at..offset));
        offset = diverged_at;
    } else if offset > end {
        // New records may stand anywhere before the end. The inbox drops the old ones.
        losses.push(Loss::TopicTruncated(end..offset));
        offset = first;
    }
    if offset < first {
        losses.push(Loss::Gap(offset..first));
        offset = first;
    }
    let position = Position {
        checkpoint: Checkpoint { offset, version },
        topic_id: log.topic_id.clone().or(before.topic_id),
        id_scope,
        instance: None,
        crashes: if offset == stored_offset { before.crashes } else { 0 },
        start: if is_replaced { 0 } else { before.start.min(offset) },
    };
    Resumption { position, losses, skips }
}

impl Loss {
    pub(crate) fn kind(&self) -> AlertKind {
        match self {
            Self::Gap(_) => AlertKind::Gap,
            Self::TopicReplaced(_) => AlertKind::TopicReplaced,
            Self::TopicTruncated(_) => AlertKind::TopicTruncated,
            Self::DatabaseRewound(_) => AlertKind::DatabaseRewound,
        }
    }

    pub(crate) fn describe(&self, partition: i32) -> String {
        match self {
            Self::Gap(Range { start, end }) => {
                format!("offsets {start} to {} of partition {partition} were deleted before they were read", end - 1)
            }
            Self::TopicReplaced(unread) => format!(
                "the topic was deleted and created again, and its old partition {partition} was unread from offset {unread} on"
            ),
            Self::TopicTruncated(Range { start, .. }) => format!(
                "partition {partition} has lost the records from offset {start} on, as after an unclean leader election"
            ),
            Self::DatabaseRewound(Range { start, end }) => format!(
                "the database has lost commits, as after a failover or a restore, with the effects of offsets \
                 {start} to {} of partition {partition}",
                end - 1
            ),
        }
    }

    /// What happened, and how to get the messages back. `offset` is where the consumer goes on.
    pub(crate) fn explain(&self, Partition { topic, number }: &Partition, offset: i64) -> String {
        let replay = |offsets: String| {
            format!(
                "run `oncebox outbox replay --topic={topic} --partition={number} --offsets={offsets}` on the producer's database"
            )
        };
        let remedy = match self {
            Self::Gap(Range { start, end }) => {
                format!("to publish them again, {}", replay(format!("{start}-{}", end - 1)))
            }
            Self::TopicReplaced(unread) => format!("if it had more, {}", replay(format!("{unread}-"))),
            Self::TopicTruncated(Range { start, .. }) => {
                format!("to publish them again, {}", replay(format!("{start}-")))
            }
            Self::DatabaseRewound(_) => {
                "those take effect again by themselves, but this service's own last commits and events may be lost"
                    .to_owned()
            }
        };
        format!("{}, and the consumer goes on at offset {offset}; {remedy}", self.describe(*number))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn stored(offset: i64, version: i64) -> Position {
        Position { checkpoint: Checkpoint { offset, version }, topic_id: Some("old".into()), ..Position::default() }
    }

    fn log(offsets: Range<i64>, topic_id: &str) -> Log {
        Log { offsets, topic_id: Some(topic_id.to_owned()).filter(|id| !id.is_empty()) }
    }

    fn ours(offset: i64, version: i64) -> Committed {
        Committed::Checkpoint(Checkpoint { offset, version })
    }

    fn outcome(stored: Option<&Position>, committed: Committed, log: &Log) -> (i64, Vec<Loss>) {
        let Resumption { position, losses, .. } = resume(stored, committed, log, None);
        (position.checkpoint.offset, losses)
    }

    #[test]
    fn only_an_offset_with_a_newer_version_shows_that_the_database_went_back() {
        let (position, log) = (stored(40, 7), log(0..100, "old"));
        assert_eq!(outcome(Some(&position), ours(30, 6), &log), (40, vec![]));
        // After a seek backwards.
        assert_eq!(outcome(Some(&position), ours(90, 6), &log), (40, vec![]));
        assert_eq!(outcome(Some(&position), ours(90, 8), &log), (40, vec![Loss::DatabaseRewound(40..90)]));
        assert_eq!(outcome(None, ours(90, 8), &log), (0, vec![Loss::DatabaseRewound(0..90)]));
    }

    #[test]
    fn an_offset_that_others_committed_or_deleted_is_obeyed() {
        let (position, log) = (stored(40, 7), log(5..100, "old"));
        for (committed, offset) in [(Committed::Plain(10), 10), (Committed::Plain(90), 90), (Committed::Nothing, 5)] {
            assert_eq!(outcome(Some(&position), committed, &log), (offset, vec![]));
        }
        assert_eq!(resume(Some(&position), Committed::Plain(90), &log, None).skips, [(SkipCause::Reset, 40..90)]);
    }

    #[test]
    fn a_log_that_starts_later_is_a_gap_unless_the_consumer_is_new() {
        let (position, log) = (stored(40, 7), log(60..100, "old"));
        for committed in [ours(40, 7), Committed::Plain(40), Committed::Nothing] {
            assert_eq!(outcome(Some(&position), committed, &log), (60, vec![Loss::Gap(40..60)]));
        }
        assert_eq!(outcome(None, Committed::Nothing, &log), (60, vec![]));
    }

    #[test]
    fn a_new_topic_is_read_from_its_start_with_ids_of_its_own() {
        for log in [log(0..100, "new"), log(0..10, "")] {
            let Resumption { position, losses, .. } = resume(Some(&stored(40, 7)), ours(40, 7), &log, None);
            assert_eq!((position.checkpoint.offset, losses), (0, vec![Loss::TopicReplaced(40)]));
            assert!(!position.id_scope.is_empty());
        }
    }

    #[test]
    fn a_truncated_log_is_read_again_from_where_it_may_differ() {
        let position = stored(40, 7);
        assert_eq!(outcome(Some(&position), ours(40, 7), &log(0..30, "old")), (0, vec![Loss::TopicTruncated(30..40)]));
        let grown_again = resume(Some(&position), ours(40, 7), &log(0..90, "old"), Some(25));
        assert_eq!(
            (grown_again.position.checkpoint.offset, grown_again.losses),
            (25, vec![Loss::TopicTruncated(25..40)])
        );
    }

    proptest! {
        #![proptest_config(crate::seeded(1024))]

        #[test]
        fn a_consumer_goes_on_inside_the_log_and_reports_each_loss_once(
            position in prop::option::of((0..20_i64, 1..5_i64)),
            (kind, offset, version) in (0..3, 0..20_i64, 1..5_i64),
            (first, length, topic_id) in (0..10_i64, 0..10_i64, prop::sample::select(vec!["old", "new", ""])),
        ) {
            let committed = [Committed::Nothing, Committed::Plain(offset), ours(offset, version)][kind as usize];
            let (position, log) = (position.map(|(offset, version)| stored(offset, version)), log(first..first + length, topic_id));
            let resumed = resume(position.as_ref(), committed, &log, None).position;
            prop_assert!((first..=first + length).contains(&resumed.checkpoint.offset));
            // Kafka may still have the old checkpoint at the next start.
            for committed in [Committed::Checkpoint(resumed.checkpoint)].into_iter().chain((kind == 2).then_some(committed)) {
                prop_assert_eq!(outcome(Some(&resumed), committed, &log), (resumed.checkpoint.offset, vec![]));
            }
        }
    }
}

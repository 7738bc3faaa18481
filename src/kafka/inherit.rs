//! Copies one group's offsets to another, so that the new group goes on where the old one stopped, as after a move
//! from Spring. An offset that the new group already has is never changed.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use super::Statistics;
use super::client::{self, Context, common_callbacks};
use crate::{Error, ErrorKind, Result, Settings};

const TIMEOUT: Duration = Duration::from_secs(10);
/// Long enough for a client to be asked for its first token.
const FIRST_POLL: Duration = Duration::from_millis(10);

struct Listener {
    context: Context,
}

impl ClientContext for Listener {
    common_callbacks!();

    fn error(&self, error: KafkaError, reason: &str) {
        self.context.error(&error, reason);
    }
}

impl ConsumerContext for Listener {}

/// Where `new_group` has no offset in `topic`, commits that of `old_group`. Returns in how many partitions
/// with records neither has one.
///
/// Call it before joining the group: Kafka takes such a commit only while that has no members.
pub(crate) async fn inherit_offsets(
    settings: &Settings,
    topic: &str,
    old_group: &str,
    new_group: &str,
) -> Result<usize> {
    let client_of = |group| -> Result<BaseConsumer<Listener>> {
        let listener = Listener { context: Context::new(settings, &Statistics::default())? };
        client::create(&client::non_member_config(settings, group)?, listener)
    };
    let (clients, name) = ([client_of(old_group)?, client_of(new_group)?], topic.to_owned());
    let cause = match client::on_own_thread(move || copy(&name, &clients)).await {
        Ok(Ok(partitions)) => return Ok(partitions),
        Ok(Err(error)) => match error.rdkafka_error_code() {
            Some(RDKafkaErrorCode::GroupAuthorizationFailed) => {
                let message = format!(
                    "`{topic}` has records that the group `{old_group}` may have handled: allow Describe on that group, \
                     or commit an offset for `{new_group}` in each partition"
                );
                return Err(Error::new(ErrorKind::Topic, message));
            }
            Some(RDKafkaErrorCode::UnknownMemberId) => {
                format!("stop the program that is still in the group `{new_group}`")
            }
            _ => error.to_string(),
        },
        Err(error) => error.to_string(),
    };
    Err(Error::new(
        ErrorKind::Unavailable,
        format!("cannot take over the offsets of `{old_group}` in `{topic}`: {cause}"),
    ))
}

fn copy(topic: &str, [old, new]: &[BaseConsumer<Listener>; 2]) -> KafkaResult<usize> {
    old.poll(FIRST_POLL);
    new.poll(FIRST_POLL);
    let mut all = TopicPartitionList::new();
    for partition in new.fetch_metadata(Some(topic), TIMEOUT)?.topics().iter().flat_map(|topic| topic.partitions()) {
        all.add_partition(topic, partition.id());
    }
    let mut unread = TopicPartitionList::new();
    for ours in new.committed_offsets(all, TIMEOUT)?.elements() {
        ours.error()?;
        // Only a partition with records needs a look at the other group, and the right to that.
        if ours.offset() == Offset::Invalid && new.fetch_watermarks(topic, ours.partition(), TIMEOUT)?.1 > 0 {
            unread.add_partition(topic, ours.partition());
        }
    }
    if unread.count() == 0 {
        return Ok(0);
    }
    let (wanted, mut inherited) = (unread.count(), TopicPartitionList::new());
    for theirs in old.committed_offsets(unread, TIMEOUT)?.elements() {
        theirs.error()?;
        if theirs.offset() != Offset::Invalid {
            inherited.add_partition_offset(topic, theirs.partition(), theirs.offset())?;
        }
    }
    if inherited.count() > 0 {
        new.commit(&inherited, CommitMode::Sync)?;
        tracing::info!(topic, partitions = inherited.count(), "took over the offsets of the former group");
    }
    Ok(wanted - inherited.count())
}

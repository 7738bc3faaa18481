//! Stores the positions at which a consumer begins in a topic that it has never read, as `start-from` asks.
//!
//! That is done once, for all partitions together and before the consumer joins its group. So a restart skips nothing
//! more, and a partition that is added later is read from its start.

use std::collections::HashMap;

use crate::driver::database::Database;
use crate::kafka::{End, OffsetsClient};
use crate::model::position::{Checkpoint, Committed, Log, Partition, Position, Resumption, SkipCause};
use crate::store::consumers::positions::{self, Positions};
use crate::store::consumers::subscriptions;
use crate::{Result, Settings, StartFrom};

pub(crate) async fn store(
    mut database: Database,
    settings: &Settings,
    consumer: &str,
    topic: &str,
    start: StartFrom,
) -> Result<()> {
    let is_known = |stored: Positions| stored.keys().any(|partition| *partition.topic == *topic);
    if start == StartFrom::Earliest
        || is_known(database.transact(|db| Box::pin(positions::of_consumer(db, consumer))).await?)
    {
        return Ok(());
    }
    let offsets_client = OffsetsClient::new(settings, consumer, End::Written)?;
    let logs = offsets_client.whole_topic(topic).await?;
    let partitions: Vec<_> = logs.iter().map(|(partition, _)| partition.clone()).collect();
    // Release 0.1.0 or another client has read it under this name, or the database has lost the positions.
    if offsets_client.committed(partitions.clone()).await?.values().any(|offset| *offset != Committed::Nothing) {
        return Ok(());
    }
    let at_time = match start {
        StartFrom::Time(time) => offsets_client.offsets_at(partitions, time.timestamp_millis()).await?,
        StartFrom::Earliest | StartFrom::Latest => HashMap::new(),
    };
    let storing = database.transact_durably(|db| {
        Box::pin(async {
            subscriptions::lock(db, consumer).await?;
            if is_known(positions::of_consumer(db, consumer).await?) {
                return Ok(());
            }
            for (partition, log) in &logs {
                positions::replace(db, consumer, partition, None, &beginning(partition, log, &at_time)).await?;
            }
            Ok(())
        })
    });
    storing.await
}

fn beginning(partition: &Partition, Log { offsets, topic_id }: &Log, at_time: &HashMap<Partition, i64>) -> Resumption {
    let offset = at_time.get(partition).map_or(offsets.end, |&offset| offset.clamp(offsets.start, offsets.end));
    let checkpoint = Checkpoint { offset, version: 1 };
    Resumption {
        position: Position { checkpoint, topic_id: topic_id.clone(), start: offset, ..Position::default() },
        losses: Vec::new(),
        skips: Vec::from_iter((offset > 0).then_some((SkipCause::StartFrom, 0..offset))),
    }
}

//! Finds the records that wait, or were lost, in partitions which no running process reads. It judges by the same
//! rules as a consumer that starts, but leaves the consumer's positions where they are.

use std::ops::Range;

use crate::Result;
use crate::driver::database::Database;
use crate::kafka::{Logs, OffsetsClient};
use crate::model::position::{self, Committed, Loss, Partition, Resumption};
use crate::store::consumers::{instances, positions};

pub(super) struct Unread {
    pub partition: Partition,
    /// Empty if there is only a loss.
    pub offsets: Range<i64>,
    /// The first that the consumer will find when it starts.
    pub loss: Option<Loss>,
}

/// `is_ours` names partitions that are known to be attended to.
pub(super) async fn find(
    database: &mut Database,
    offsets_client: &OffsetsClient,
    consumer: &str,
    logs: &Logs,
    is_ours: impl Fn(&Partition) -> bool,
) -> Result<Vec<Unread>> {
    let reading = database.transact(|db| {
        Box::pin(async { Ok((positions::of_consumer(db, consumer).await?, instances::list(db).await?)) })
    });
    let (stored, mut running) = reading.await?;
    running.retain(|instance| instance.consumer == consumer && instance.gone_for.is_none());
    let is_read = |partition| {
        let owner = stored.get(partition).and_then(|position| position.instance.as_ref());
        is_ours(partition) || running.iter().any(|instance| Some(&instance.id) == owner)
    };
    let was_written = |partition, log: &position::Log| log.offsets.end > 0 || stored.contains_key(partition);
    let unattended = logs.found.iter().filter(|(partition, log)| was_written(*partition, log) && !is_read(partition));
    let unattended: Vec<_> = unattended.collect();
    let committed =
        offsets_client.committed(unattended.iter().map(|&(partition, _)| partition.clone()).collect()).await;
    let mut found = Vec::new();
    for (partition, log) in unattended {
        let committed = match (&committed, stored.get(partition)) {
            (Ok(committed), _) => committed.get(partition).copied().unwrap_or(Committed::Nothing),
            // This process may lack the right to see another service's group.
            (Err(_), Some(position)) => Committed::Checkpoint(position.checkpoint),
            (Err(_), None) => continue,
        };
        let Resumption { position, losses, .. } = position::resume(stored.get(partition), committed, log, None);
        let (offsets, loss) = (position.checkpoint.offset..log.offsets.end, losses.into_iter().next());
        if !offsets.is_empty() || loss.is_some() {
            found.push((
                matches!(committed, Committed::Checkpoint(_)),
                Unread { partition: partition.clone(), offsets, loss },
            ));
        }
    }
    // A process of release 0.1.0 stores no position, and shows only as a member of the group.
    if found.iter().any(|(has_checkpoint, _)| !has_checkpoint) && offsets_client.members().await? > running.len() {
        found.retain(|(has_checkpoint, _)| *has_checkpoint);
    }
    found.sort_by(|(_, a), (_, b)| a.partition.cmp(&b.partition));
    Ok(found.into_iter().map(|(_, unread)| unread).collect())
}

/// Lets `status` show the lag without asking Kafka.
pub(super) async fn store_ends(database: &mut Database, consumer: &str, logs: &Logs) -> Result<()> {
    let end_of = |partition: &Partition| {
        let is_answered = !logs.errors.contains_key(&partition.topic);
        is_answered.then(|| logs.found.get(partition).map(|log| log.offsets.end))
    };
    database.transact(|db| Box::pin(positions::note_ends(db, consumer, end_of))).await
}

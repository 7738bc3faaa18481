//! Keeps a relay from publishing with another partitioner than the other publishers of its outbox, which would send
//! one key to two partitions and so reorder its events.
//!
//! Invariant: the partitioner that the database records changes only while no other relay is in the list of relays,
//! and a relay is in that list only while it agrees with the record. A relay of release 0.1.0 is taken to agree.

use crate::driver::Session;
use crate::store::monitor::alerts::{self, NewAlert};
use crate::store::outbox::lanes;
use crate::store::outbox::partitioner::{self, CdcMode, Partitioner, Publisher};
use crate::{AlertKind, Error, Result};

pub(super) enum PartitionerCheck {
    Passed,
    /// The relay would differ from the connector, but no event waits for a relay in CDC mode.
    NotNeeded,
    Failed(Error),
}

/// A relay that passes the check must list itself in the same transaction.
pub(super) async fn check(
    db: &mut dyn Session,
    relay: &str,
    ours: Partitioner,
    is_listed: bool,
) -> Result<PartitionerCheck> {
    let suits_connector = ours == Partitioner::Murmur2;
    // Renewals take no lock, so that a relay that freezes in one holds up no other.
    if is_listed {
        match partitioner::current(db).await? {
            (CdcMode::Off, Some(Publisher::Relays(theirs))) if theirs == ours => return Ok(PartitionerCheck::Passed),
            (CdcMode::On, Some(Publisher::Connector)) if suits_connector => return Ok(PartitionerCheck::Passed),
            _ => {}
        }
    }
    partitioner::lock(db).await?;
    let (mode, last) = partitioner::current(db).await?;
    let publisher = if mode == CdcMode::Off { Publisher::Relays(ours) } else { Publisher::Connector };
    let outcome = match (mode, last) {
        (CdcMode::On, _) if !suits_connector => PartitionerCheck::NotNeeded,
        (CdcMode::Ending, _) if !suits_connector => PartitionerCheck::Failed(differs_from_connector(ours)),
        (CdcMode::Off, Some(Publisher::Connector)) if !suits_connector => {
            return Ok(PartitionerCheck::Failed(differs_from_connector(ours)));
        }
        (CdcMode::Off, Some(Publisher::Relays(theirs))) if theirs != ours => {
            if lanes::has_peers(db, relay).await? {
                return Ok(PartitionerCheck::Failed(differs_from_relays(ours, theirs)));
            }
            alert_of_change(db, theirs, ours).await?;
            PartitionerCheck::Passed
        }
        (CdcMode::Off, None) if !suits_connector && lanes::has_peers(db, relay).await? => {
            tracing::warn!("the other relays do not name their partitioner, and must use {ours} as this one does");
            PartitionerCheck::Passed
        }
        _ => PartitionerCheck::Passed,
    };
    if last != Some(publisher) {
        partitioner::record(db, publisher).await?;
    }
    Ok(outcome)
}

fn differs_from_relays(ours: Partitioner, theirs: Partitioner) -> Error {
    Error::settings(format!(
        "this relay partitions keys with {ours} and the others with {theirs}, which would reorder a key's events, so it \
         publishes nothing: give all relays the same Kafka property `partitioner`, or to change it, stop the others"
    ))
}

fn differs_from_connector(ours: Partitioner) -> Error {
    Error::settings(format!(
        "this relay partitions keys with {ours} and the CDC connector did with murmur2, which would reorder a key's \
         events, so it publishes nothing: run the relays without the Kafka property `partitioner`; after that it can \
         be changed again"
    ))
}

async fn alert_of_change(db: &mut dyn Session, before: Partitioner, now: Partitioner) -> Result<()> {
    let detail = format!(
        "the relays' partitioner changed from {before} to {now}, so a key's new events may overtake its older ones"
    );
    alerts::raise(db, NewAlert { kind: AlertKind::PartitionsChanged.name(), detail: &detail, ..NewAlert::default() })
        .await
}

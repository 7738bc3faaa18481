//! Keeps a relay from publishing with another partitioner than the other publishers of its outbox.
//!
//! Invariant: the recorded partitioner changes only while no other relay is listed, and a relay is
//! listed only while it agrees with the record. A relay of release 0.1.0 is taken to agree.

use crate::store::alerts::{self, NewAlert};
use crate::store::partitioner::{self, CdcMode, Partitioner, Publisher};
use crate::store::{Session, lanes};
use crate::{AlertKind, Error, Result};

pub(super) enum Admission {
    Granted,
    /// The relay would differ from the connector, but no event waits for a relay in CDC mode.
    NotNeeded,
    Denied(Error),
}

/// A relay that is admitted must list itself in the same transaction.
pub(super) async fn admit(db: &mut dyn Session, relay: &str, ours: Partitioner, is_listed: bool) -> Result<Admission> {
    let suits_connector = ours == Partitioner::Murmur2;
    // Renewals take no lock, so that a relay that freezes in one holds up no other.
    if is_listed {
        match partitioner::current(db).await? {
            (CdcMode::Off, Some(Publisher::Relays(theirs))) if theirs == ours => return Ok(Admission::Granted),
            (CdcMode::On, Some(Publisher::Connector)) if suits_connector => return Ok(Admission::Granted),
            _ => {}
        }
    }
    partitioner::lock(db).await?;
    let (mode, last) = partitioner::current(db).await?;
    let publisher = if mode == CdcMode::Off { Publisher::Relays(ours) } else { Publisher::Connector };
    let admission = match (mode, last) {
        (CdcMode::On, _) if !suits_connector => Admission::NotNeeded,
        (CdcMode::Ending, _) if !suits_connector => Admission::Denied(differs_from_connector(ours)),
        (CdcMode::Off, Some(Publisher::Connector)) if !suits_connector => {
            return Ok(Admission::Denied(differs_from_connector(ours)));
        }
        (CdcMode::Off, Some(Publisher::Relays(theirs))) if theirs != ours => {
            if lanes::has_peers(db, relay).await? {
                return Ok(Admission::Denied(differs_from_relays(ours, theirs)));
            }
            alert_of_change(db, theirs, ours).await?;
            Admission::Granted
        }
        (CdcMode::Off, None) if !suits_connector && lanes::has_peers(db, relay).await? => {
            tracing::warn!("the other relays do not name their partitioner, and must use {ours} as this one does");
            Admission::Granted
        }
        _ => Admission::Granted,
    };
    if last != Some(publisher) {
        partitioner::record(db, publisher).await?;
    }
    Ok(admission)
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

//! This module records who publishes the outbox, and with which hash that maps keys to partitions.
//!
//! With another hash, a key's new events would go to another partition and could overtake its older ones. The record
//! in `oncebox_publisher` lets a relay or a switch to CDC mode notice that first.

use std::fmt;

use crate::driver::{Dialect, Session, sql};
use crate::{Error, ErrorKind, Result};

const CONNECTOR: &str = "connector";

/// The hash that maps a key to a partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Partitioner {
    Murmur2,
    Consistent,
    Fnv1a,
}

impl Partitioner {
    /// From one of the names that the settings allow. With `_random` it differs only for records with no key.
    pub(crate) fn from_property(name: &str) -> Self {
        match name.to_ascii_lowercase().trim_end_matches("_random") {
            "consistent" => Self::Consistent,
            "fnv1a" => Self::Fnv1a,
            _ => Self::Murmur2,
        }
    }
}

impl fmt::Display for Partitioner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Murmur2 => "murmur2",
            Self::Consistent => "consistent",
            Self::Fnv1a => "fnv1a",
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Publisher {
    Relays(Partitioner),
    /// The CDC connector, which uses murmur2.
    Connector,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum CdcMode {
    Off,
    On,
    /// New events wait for the relays.
    Ending,
}

/// Keeps others from changing the record until the transaction ends.
pub(crate) async fn lock(db: &mut dyn Session) -> Result<()> {
    let lock = sql!("INSERT INTO oncebox_publisher (id) VALUES (1) {or-update id} name = oncebox_publisher.name");
    db.execute(lock).await.map(drop)
}

/// The CDC mode, and the last publisher. Release 0.1.0 records none.
pub(crate) async fn current(db: &mut dyn Session) -> Result<(CdcMode, Option<Publisher>)> {
    let select = match db.dialect() {
        Dialect::Postgres => {
            sql!("SELECT (SELECT ended_at IS NOT NULL FROM oncebox_cdc_mode), max(name) FROM oncebox_publisher")
        }
        Dialect::Mysql => sql!("SELECT NULL, max(name) FROM oncebox_publisher"),
    };
    let (is_ending, name): (Option<bool>, Option<String>) =
        db.first(select, |row| Ok((row.next()?, row.next()?))).await?.unwrap_or_default();
    let mode = match is_ending {
        None => CdcMode::Off,
        Some(false) => CdcMode::On,
        Some(true) => CdcMode::Ending,
    };
    let publisher = name.map(|name| match &*name {
        CONNECTOR => Publisher::Connector,
        partitioner => Publisher::Relays(Partitioner::from_property(partitioner)),
    });
    Ok((mode, publisher))
}

/// The caller holds the [`lock`].
pub(crate) async fn record(db: &mut dyn Session, publisher: Publisher) -> Result<()> {
    let name = match publisher {
        Publisher::Relays(partitioner) => partitioner.to_string(),
        Publisher::Connector => CONNECTOR.to_owned(),
    };
    db.execute(sql!("UPDATE oncebox_publisher SET name = ? WHERE id = 1", &*name)).await.map(drop)
}

/// Records the connector as the publisher, unless it would put keys in other partitions than the relays did.
pub(in crate::store) async fn hand_to_connector(db: &mut dyn Session) -> Result<()> {
    lock(db).await?;
    match current(db).await?.1 {
        Some(Publisher::Relays(theirs)) if theirs != Partitioner::Murmur2 => Err(Error::new(
            ErrorKind::Refused,
            format!(
                "the relays partition keys with {theirs} and the connector with murmur2, so a key's new events could \
                 overtake its older ones: stop the relays, let the consumers catch up, start a relay without the \
                 Kafka property `partitioner`, and then run this again"
            ),
        )),
        _ => record(db, Publisher::Connector).await,
    }
}

//! This module has a relay's read of the outbox on PostgreSQL, which is the function `oncebox_read_outbox`.
//!
//! Adding up the rows' sizes would make a read a quarter slower. So a row comes whole only if it has at most the read's
//! bytes divided by its rows. A second statement fetches the contents of as many larger rows as fit.

use foldhash::HashMap;

use super::found::{ReadResult, load};
use super::request::{Filter, Read};
use crate::Result;
use crate::driver::{Row, Session, sql};
use crate::store::outbox::lanes::lane_mask;
use crate::store::outbox::pending::identity_row;

pub(super) async fn read(db: &mut dyn Session, read: &Read<'_>, left_out_topics: &str) -> Result<ReadResult> {
    let Filter { only_topic, only_keys, left_out_keys, .. } = &read.filter;
    let (max_bytes, max_row_bytes) = (i64::from(read.max_bytes), i64::from(read.max_bytes / read.max_rows.max(1)));
    let select = sql!(
        "SELECT * FROM oncebox_read_outbox(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        read.floor,
        read.proven_id,
        read.open_writers.clone(),
        lane_mask(read.lanes),
        read.in_memory.clone(),
        read.sentinel,
        left_out_topics,
        only_topic.as_deref(),
        left_out_keys.clone(),
        only_keys.clone(),
        read.max_rows,
        max_row_bytes,
        read.hold_key_behind_dead
    );
    let (mut found, mut bytes) = (load(db, select).await?, 0);
    found.rows.retain(|row| {
        bytes += row.size;
        bytes - row.size < max_bytes
    });
    if found.rows.iter().any(|row| row.size > max_row_bytes) {
        load_large_rows(db, &mut found, max_row_bytes, max_bytes).await?;
    }
    Ok(found)
}

/// Ends the read before the first row that has gone or changed its size meanwhile.
async fn load_large_rows(
    db: &mut dyn Session,
    found: &mut ReadResult,
    max_row_bytes: i64,
    max_bytes: i64,
) -> Result<()> {
    let large: Vec<_> = found.rows.iter().filter(|row| row.size > max_row_bytes).map(|row| row.identity.id).collect();
    let select = sql!("SELECT * FROM oncebox_read_contents(?, ?)", large, max_bytes);
    let content = |row: &mut Row| Ok(((identity_row(row)?, row.next()?), (row.next()?, row.next()?, row.next()?)));
    let mut contents: HashMap<_, _> = db.rows(select, content).await?.into_iter().collect();
    let changed = found.rows.iter_mut().position(|row| {
        row.size > max_row_bytes
            && contents.remove(&(row.identity, row.size)).map(|it| (row.key, row.payload, row.headers) = it).is_none()
    });
    if let Some(place) = changed {
        found.table.stopped_at = found.rows.drain(place..).next().map(|row| row.identity.id - 1);
    }
    Ok(())
}

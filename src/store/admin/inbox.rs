//! This module reads what a consumer's inbox says of given messages, for `trace` and `verify`.
//!
//! An id that the inbox lacks proves nothing by itself, since cleanup removes old ids. The [`horizon`] says how old.

use std::time::{Duration, SystemTime};

use chrono::{DateTime, Utc};

use crate::Result;
use crate::driver::{Dialect, Session, json, sql};
use crate::store::inbox::Identity;

/// A message's state in the inbox, and since when it has it.
pub(crate) async fn state(db: &mut dyn Session, identity: Identity<'_>) -> Result<Option<(String, DateTime<Utc>)>> {
    let select = sql!("SELECT state, {millis updated_at} FROM oncebox_inbox WHERE ?", identity.condition());
    db.first(select, |row| Ok((row.next()?, row.next()?))).await
}

/// The index and the state of each id that is not DONE. One that the inbox lacks has no state.
pub(crate) async fn not_done(
    db: &mut dyn Session,
    consumer: &str,
    topic: &str,
    ids: &[&str],
) -> Result<Vec<(usize, Option<String>)>> {
    let ids = serde_json::json!(ids).to_string();
    // OFFSET 0 keeps each id a probe of the primary key, whatever the statistics say.
    let select = match db.dialect() {
        Dialect::Postgres => sql!(
            r#"SELECT number - 1, state FROM jsonb_array_elements_text(?) WITH ORDINALITY listed (id, number)
               LEFT JOIN LATERAL (
                   SELECT state FROM oncebox_inbox WHERE consumer = ? AND topic = ? AND message_id = id COLLATE "C"
                   OFFSET 0
               ) known ON true
               WHERE state IS DISTINCT FROM 'DONE' ORDER BY number"#,
            json(&*ids),
            consumer,
            topic
        ),
        Dialect::Mysql => sql!(
            "SELECT cast(number AS SIGNED) - 1, state FROM json_table(?, '$[*]' COLUMNS (
                 number FOR ORDINALITY, id varchar(255) CHARACTER SET utf8mb4 COLLATE utf8mb4_0900_bin PATH '$')) listed
             LEFT JOIN oncebox_inbox {by PRIMARY} ON consumer = ? AND topic = ? AND message_id = listed.id
             WHERE NOT state <=> 'DONE' ORDER BY number",
            json(&*ids),
            consumer,
            topic
        ),
    };
    db.rows(select, |row| Ok((row.next::<u32>()? as usize, row.next()?))).await
}

/// Cleanup may have removed the id of a message that was enqueued up to this time.
pub(crate) async fn horizon(db: &mut dyn Session, consumer: &str, topic: &str) -> Result<Option<SystemTime>> {
    let select = sql!("SELECT epoch_ms FROM oncebox_horizon WHERE consumer = ? AND topic = ?", consumer, topic);
    let since_epoch: Option<Duration> = db.value(select).await?;
    Ok(since_epoch.and_then(|time| SystemTime::UNIX_EPOCH.checked_add(time)))
}

//! This folder has the SQL on the inbox table, which has one row for each message that a consumer has taken in.
//!
//! Every change to a message locks that row first, so rivals take turns and the later one finds a duplicate.

#[cfg(feature = "kafka")]
pub(crate) mod admission;
pub(crate) mod horizon;

use crate::Result;
use crate::driver::{Dialect, Session, Statement, sql};

/// What makes a message the same message.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Identity<'a> {
    pub consumer: &'a str,
    pub topic: &'a str,
    pub message_id: &'a str,
}

impl<'a> Identity<'a> {
    /// For a WHERE clause on any table that has these three columns.
    pub(in crate::store) fn condition(self) -> Statement<'a> {
        sql!("consumer = ? AND topic = ? AND message_id = ?", self.consumer, self.topic, self.message_id)
    }
}

pub(in crate::store) async fn insert(db: &mut dyn Session, identity: Identity<'_>, state: &str) -> Result<bool> {
    let Identity { consumer, topic, message_id } = identity;
    let insert = sql!(
        "INSERT INTO oncebox_inbox (consumer, topic, message_id, state) VALUES (?, ?, ?, ?)",
        consumer,
        topic,
        message_id,
        state
    );
    match db.dialect() {
        Dialect::Postgres => Ok(db.execute(insert.append(sql!(" ON CONFLICT DO NOTHING"))).await? == 1),
        // An upsert's row count depends on a connection flag, and the key error does not.
        Dialect::Mysql => match db.execute(insert).await {
            Err(error) if error.is_duplicate_key() => Ok(false),
            inserted => Ok(inserted? == 1),
        },
    }
}

/// Records the message as DONE, or returns `false` for a duplicate. It waits for a rival's transaction to end.
pub(crate) async fn record_done(db: &mut dyn Session, identity: Identity<'_>) -> Result<bool> {
    insert(db, identity, "DONE").await
}

/// Inserts the rows of one consumer, and removes the duplicates from `identities`. Rivals that insert in one
/// order cannot deadlock.
#[cfg(feature = "kafka")]
pub(in crate::store) async fn insert_all(
    db: &mut dyn Session,
    identities: &mut std::collections::BTreeSet<Identity<'_>>,
    state: &str,
) -> Result<()> {
    let Some(&Identity { consumer, .. }) = identities.first() else { return Ok(()) };
    let pairs =
        serde_json::json!(identities.iter().map(|one| (one.topic, one.message_id)).collect::<Vec<_>>()).to_string();
    let pairs = crate::driver::json(&*pairs);
    match db.dialect() {
        Dialect::Postgres => {
            let insert = sql!(
                "INSERT INTO oncebox_inbox (consumer, topic, message_id, state)
                 SELECT ?, pair ->> 0, pair ->> 1, ? FROM jsonb_array_elements(?) pair
                 ON CONFLICT DO NOTHING RETURNING topic, message_id",
                consumer,
                state,
                pairs
            );
            let inserted = db.rows(insert, |row| Ok((row.next::<String>()?, row.next::<String>()?))).await?;
            let inserted: foldhash::HashSet<_> = inserted.iter().map(|(topic, id)| (&**topic, &**id)).collect();
            identities.retain(|one| inserted.contains(&(one.topic, one.message_id)));
            Ok(())
        }
        Dialect::Mysql => {
            let insert = sql!(
                "INSERT INTO oncebox_inbox (consumer, topic, message_id, state)
                 SELECT ?, topic, id, ? FROM json_table(?, '$[*]' COLUMNS (
                     topic varchar(255) CHARACTER SET utf8mb4 PATH '$[0]' ERROR ON ERROR,
                     id varchar(255) CHARACTER SET utf8mb4 PATH '$[1]' ERROR ON ERROR)) pair",
                consumer,
                state,
                pairs
            );
            match db.execute(insert).await {
                // MySQL does not say which rows it would have taken.
                Err(error) if error.is_duplicate_key() => {
                    for identity in std::mem::take(identities) {
                        identities.extend(self::insert(db, identity, state).await?.then_some(identity));
                    }
                    Ok(())
                }
                inserted => inserted.map(drop),
            }
        }
    }
}

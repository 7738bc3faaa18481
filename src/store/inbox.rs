//! The inbox row, which is locked first in every change to a message.

use diesel::result::DatabaseErrorKind::UniqueViolation;
use diesel::result::Error::DatabaseError;

use super::{Dialect, Session, Statement, sql};
use crate::Result;

/// What makes a message the same message.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Identity<'a> {
    pub consumer: &'a str,
    pub topic: &'a str,
    pub message_id: &'a str,
}

impl<'a> Statement<'a> {
    pub(super) fn bind_identity(self, identity: Identity<'a>) -> Self {
        self.bind(identity.consumer).bind(identity.topic).bind(identity.message_id)
    }
}

pub(super) async fn insert(db: &mut dyn Session, identity: Identity<'_>, state: &str) -> Result<bool> {
    macro_rules! insert {
        () => {
            "INSERT INTO oncebox_inbox (consumer, topic, message_id, state) VALUES (?, ?, ?, ?)"
        };
    }
    // On MySQL an upsert's row count depends on a connection flag, and the key error does not.
    let insert = sql(db.dialect().pick(concat!(insert!(), " ON CONFLICT DO NOTHING"), insert!()));
    match db.run_statement(insert.bind_identity(identity).bind(state)).await {
        Err(DatabaseError(UniqueViolation, _)) if db.dialect() == Dialect::Mysql => Ok(false),
        inserted => Ok(inserted? == 1),
    }
}

/// Records the message as DONE, or returns `false` for a duplicate. It waits for a rival's verdict.
pub(crate) async fn record_done(db: &mut dyn Session, identity: Identity<'_>) -> Result<bool> {
    insert(db, identity, "DONE").await
}

/// Inserts the rows of one consumer, and removes the duplicates from `identities`. Rivals that insert in one
/// order cannot deadlock.
#[cfg(feature = "kafka")]
pub(super) async fn insert_all(
    db: &mut dyn Session,
    identities: &mut std::collections::BTreeSet<Identity<'_>>,
    state: &str,
) -> Result<()> {
    let Some(&Identity { consumer, .. }) = identities.first() else { return Ok(()) };
    let pairs =
        serde_json::json!(identities.iter().map(|one| (one.topic, one.message_id)).collect::<Vec<_>>()).to_string();
    if db.dialect() == Dialect::Postgres {
        let insert = sql("INSERT INTO oncebox_inbox (consumer, topic, message_id, state)
             SELECT ?, pair ->> 0, pair ->> 1, ? FROM jsonb_array_elements(?) pair
             ON CONFLICT DO NOTHING RETURNING topic, message_id");
        let pair = |row: &mut super::Row| Ok((row.next::<String>()?, row.next::<String>()?));
        let inserted = db.rows(insert.bind(consumer).bind(state).bind_json(Some(&pairs)), pair).await?;
        let inserted: foldhash::HashSet<_> = inserted.iter().map(|(topic, id)| (&**topic, &**id)).collect();
        identities.retain(|one| inserted.contains(&(one.topic, one.message_id)));
        return Ok(());
    }
    let insert = sql("INSERT INTO oncebox_inbox (consumer, topic, message_id, state)
         SELECT ?, topic, id, ? FROM json_table(?, '$[*]' COLUMNS (
             topic varchar(255) CHARACTER SET utf8mb4 PATH '$[0]' ERROR ON ERROR,
             id varchar(255) CHARACTER SET utf8mb4 PATH '$[1]' ERROR ON ERROR)) pair");
    match db.run_statement(insert.bind(consumer).bind(state).bind_json(Some(&pairs))).await {
        // MySQL does not say which rows it would have taken.
        Err(DatabaseError(UniqueViolation, _)) => {
            for identity in std::mem::take(identities) {
                identities.extend(self::insert(db, identity, state).await?.then_some(identity));
            }
            Ok(())
        }
        inserted => Ok(inserted.map(drop)?),
    }
}

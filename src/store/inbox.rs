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

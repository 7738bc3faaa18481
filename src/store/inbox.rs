//! The inbox row, which is locked first in every change to a message.

use super::{Session, Statement, sql};
use crate::{Error, ErrorKind, Result};

/// What makes a message the same message.
#[derive(Clone, Copy)]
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
    let insert = sql("INSERT INTO oncebox_inbox (consumer, topic, message_id, state) VALUES (?, ?, ?, ?)
         ON CONFLICT DO NOTHING");
    Ok(db.execute(insert.bind_identity(identity).bind(state)).await? == 1)
}

/// Records the message as DONE, or returns `false` for a duplicate. It waits for a rival's verdict.
pub(crate) async fn record_done(db: &mut dyn Session, identity: Identity<'_>) -> Result<bool> {
    insert(db, identity, "DONE").await
}

/// Proves that the transaction which wrote the inbox row is still open, at `depth`, and can commit.
///
/// PostgreSQL answers COMMIT in an aborted transaction with a rollback and no error, and diesel
/// turns it into RELEASE SAVEPOINT if the handler left an inner transaction open.
pub(crate) async fn prove_alive(db: &mut dyn Session, depth: Option<u32>) -> Result<()> {
    let refuse = |what: &str| Error::new(ErrorKind::Database, format!("the handler returned Ok, but {what}"));
    if db.transaction_depth() != depth {
        return Err(refuse("left an inner transaction unfinished"));
    }
    match db.value(sql("SELECT pg_current_xact_id_if_assigned() IS NOT NULL")).await {
        Ok(Some(true)) => Ok(()),
        Ok(_) => Err(refuse("ended its transaction itself")),
        Err(error) if error.is_temporary() => Err(error),
        Err(error) => Err(refuse("ignored an SQL error that aborted its transaction").caused_by(error)),
    }
}

/// Rolls back until only `depth` transactions are open.
pub(crate) async fn roll_back_to(db: &mut dyn Session, depth: u32) -> Result<()> {
    while db.transaction_depth().is_none_or(|open| open > depth) {
        db.rollback_transaction().await?;
    }
    Ok(())
}

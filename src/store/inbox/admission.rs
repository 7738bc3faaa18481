//! Opens the transaction in which new messages take effect, and finds out whether each may run.
//!
//! The inbox rows are inserted as DONE, and the queue is looked at for their keys. For a single message one statement
//! does both, since the earlier messages of its key were admitted before that began. A batch looks only after its
//! INSERT, which may have waited for a rival that queued one of its own messages. The server's identity is read too,
//! since after a failover the earlier effects of the key may be gone.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use foldhash::HashSet;

use super::{Identity, horizon};
use crate::Result;
use crate::driver::pool::PooledSession;
use crate::driver::transaction::{Start, begin_for_handler, begin_for_handler_with};
use crate::driver::{Dialect, Row, Session, json, sql};
use crate::model::queue::KeyId;
use crate::store::consumers::positions::{self, ServerId};
use crate::store::inbox;

/// A message that has just been read from its source topic.
#[derive(Clone, Copy)]
pub(crate) struct NewMessage<'a> {
    pub identity: Identity<'a>,
    pub key: &'a KeyId,
    pub enqueued_at: Option<SystemTime>,
    /// The server that has the effects of the records before this one.
    pub server: ServerId,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum InboxCheck {
    MayRun,
    Duplicate,
    /// Its key is held or it is older than the horizon, so the caller rolls back and queues it.
    MustQueue,
    /// The partition must be read again from its stored position, so the caller rolls back.
    OtherServer,
}

/// Leaves the transaction open for the handler, whose timeout `timeout` is.
pub(crate) async fn admit(
    db: &mut dyn PooledSession,
    start: Start<'_>,
    message: NewMessage<'_>,
    timeout: Duration,
) -> Result<InboxCheck> {
    let NewMessage { identity, key, .. } = message;
    let found = match db.dialect() {
        Dialect::Postgres => {
            // The range and the order leave a plain index scan as the cheapest plan, whatever the statistics say.
            let insert = sql!(
                "INSERT INTO oncebox_inbox (consumer, topic, message_id, state)
                 VALUES (?, ?, ?, CASE current_setting('oncebox.begun') WHEN 'on' THEN 'DONE' END)
                 ON CONFLICT DO NOTHING
                 RETURNING (SELECT true FROM oncebox_queue WHERE key_id BETWEEN ? AND ? ORDER BY key_id LIMIT 1)
                               IS NOT NULL,
                           {server}, {usual-planner}",
                identity.consumer,
                identity.topic,
                identity.message_id,
                &key[..],
                &key[..],
            );
            let mut rows = begin_for_handler_with(db, start, timeout, insert).await?;
            rows.first_mut().map(held_and_server).transpose()?
        }
        Dialect::Mysql => {
            begin_for_handler(db, start, timeout).await?;
            insert_on_mysql(db, message).await?
        }
    };
    check(db, message, found).await
}

/// MySQL's INSERT returns no values, so the usual one inserts only if the message may run.
async fn insert_on_mysql(db: &mut dyn Session, message: NewMessage<'_>) -> Result<Option<(bool, ServerId)>> {
    let NewMessage { identity, key, server, .. } = message;
    let is_held = || {
        sql!("(SELECT 1 FROM oncebox_queue {by oncebox_queue_heads} WHERE key_id = ? LIMIT 1) IS NOT NULL", &key[..])
    };
    // As an INSERT ... SELECT under READ COMMITTED, it locks nothing that it reads.
    let insert = sql!(
        "INSERT INTO oncebox_inbox (consumer, topic, message_id, state)
         SELECT ?, ?, ?, 'DONE' WHERE NOT (?) AND {server} = ?",
        identity.consumer,
        identity.topic,
        identity.message_id,
        is_held(),
        server,
    );
    match db.execute(insert).await {
        Ok(1) => Ok(Some((false, server))),
        Ok(_) if inbox::record_done(db, identity).await? => {
            db.first(sql!("SELECT ?, {server}", is_held()), held_and_server).await
        }
        Err(error) if !error.is_duplicate_key() => Err(error),
        Ok(_) | Err(_) => Ok(None),
    }
}

fn held_and_server(row: &mut Row) -> Result<(bool, ServerId)> {
    Ok((row.next()?, row.next()?))
}

/// Like [`admit`], for several messages of one consumer and topic. Of those that share an id, only the first can be new.
pub(crate) async fn admit_all(
    db: &mut dyn PooledSession,
    messages: &[NewMessage<'_>],
    timeout: Duration,
) -> Result<Vec<InboxCheck>> {
    let mut new: BTreeSet<_> = messages.iter().map(|message| message.identity).collect();
    // Each key is looked at once, so that its messages all get one answer.
    let keys: HashSet<_> = messages.iter().map(|message| message.key).collect();
    let (held, server) = match db.dialect() {
        Dialect::Postgres => insert_all_on_postgres(db, &mut new, keys, timeout).await?,
        Dialect::Mysql => {
            begin_for_handler(db, Start::Afresh, timeout).await?;
            inbox::insert_all(db, &mut new, "DONE").await?;
            (held_on_mysql(db, keys).await?, positions::server(db).await?)
        }
    };
    let mut checks = Vec::with_capacity(messages.len());
    for &message in messages {
        let found = new.remove(&message.identity).then(|| (held.contains(message.key), server));
        checks.push(check(db, message, found).await?);
    }
    Ok(checks)
}

/// Removes the duplicates from `new`, and returns the held keys and the server.
async fn insert_all_on_postgres(
    db: &mut dyn PooledSession,
    new: &mut BTreeSet<Identity<'_>>,
    keys: HashSet<&KeyId>,
    timeout: Duration,
) -> Result<(HashSet<KeyId>, ServerId)> {
    let Identity { consumer, topic, .. } = new.first().copied().unwrap_or_default();
    let ids = serde_json::to_string(&Vec::from_iter(new.iter().map(|one| one.message_id))).unwrap_or_default();
    let keys: Vec<u8> = keys.into_iter().flatten().copied().collect();
    let select = sql!(
        "SELECT is_new, held_keys, {server}, {usual-planner} FROM oncebox_admit(?, ?, ?, ?)",
        consumer,
        topic,
        json(ids.as_str()),
        &keys[..]
    );
    let mut row = begin_for_handler_with(db, Start::Afresh, timeout, select).await?.pop().unwrap_or_default();
    let (is_new, held): (Option<Vec<u8>>, Option<Vec<u8>>) = (row.next()?, row.next()?);
    if let Some(mut is_new) = is_new.map(Vec::into_iter) {
        new.retain(|_| is_new.next() == Some(1));
    }
    Ok((held.unwrap_or_default().as_chunks().0.iter().copied().collect(), row.next()?))
}

/// Deletes the inbox row of a message that was admitted in this transaction, and has not run.
pub(crate) async fn withdraw(db: &mut dyn Session, identity: Identity<'_>) -> Result<()> {
    db.execute(sql!("DELETE FROM oncebox_inbox WHERE ?", identity.condition())).await.map(drop)
}

/// `found` is whether the key is held and on which server, or `None` for a duplicate.
async fn check(db: &mut dyn Session, message: NewMessage<'_>, found: Option<(bool, ServerId)>) -> Result<InboxCheck> {
    Ok(match found {
        None => InboxCheck::Duplicate,
        Some((_, server)) if server != message.server => InboxCheck::OtherServer,
        Some((false, _)) if !horizon::hides(db, message.identity, message.enqueued_at).await? => InboxCheck::MayRun,
        Some(_) => InboxCheck::MustQueue,
    })
}

async fn held_on_mysql(db: &mut dyn Session, keys: HashSet<&KeyId>) -> Result<HashSet<KeyId>> {
    let in_hex = serde_json::json!(keys.into_iter().map(hex::encode).collect::<Vec<_>>()).to_string();
    let select = sql!(
        "SELECT unhex(hex) FROM json_table(?, '$[*]' COLUMNS (hex char(64) PATH '$')) listed
         WHERE (SELECT 1 FROM oncebox_queue {by oncebox_queue_heads} WHERE key_id = unhex(hex) LIMIT 1) IS NOT NULL",
        json(in_hex.as_str()),
    );
    Ok(db.rows(select, Row::next).await?.into_iter().collect())
}

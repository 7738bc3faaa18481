//! Opens the transaction in which new messages take effect, and finds out whether each may run.
//!
//! The inbox rows are inserted first, as DONE. Only then is the queue looked at, with a fresh snapshot. The server's
//! identity is read too, since after a failover the earlier effects of the key may be gone.

use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, SystemTime};

use super::{Identity, horizon};
use crate::Result;
use crate::driver::pool::PooledSession;
use crate::driver::transaction::{begin_for_handler, begin_for_handler_with};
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
    message: NewMessage<'_>,
    timeout: Duration,
) -> Result<InboxCheck> {
    let NewMessage { identity, key, .. } = message;
    let held_and_server = |row: &mut Row| Ok((row.next()?, row.next()?));
    let found = match db.dialect() {
        Dialect::Postgres => {
            let insert = sql!(
                "INSERT INTO oncebox_inbox (consumer, topic, message_id, state)
                 VALUES (?, ?, ?, CASE current_setting('oncebox.begun') WHEN 'on' THEN 'DONE' END)
                 ON CONFLICT DO NOTHING RETURNING oncebox_key_is_held(?), {server}",
                identity.consumer,
                identity.topic,
                identity.message_id,
                &key[..],
            );
            let mut rows = begin_for_handler_with(db, timeout, insert).await?;
            rows.first_mut().map(held_and_server).transpose()?
        }
        Dialect::Mysql => {
            let db: &mut dyn Session = db;
            begin_for_handler(db, timeout).await?;
            let select = sql!("SELECT EXISTS (SELECT 1 FROM oncebox_queue WHERE key_id = ?), {server}", &key[..]);
            if inbox::record_done(db, identity).await? { db.first(select, held_and_server).await? } else { None }
        }
    };
    check(db, message, found).await
}

/// Like [`admit`], for several messages of one consumer. Of those that share an id, only the first can be new.
pub(crate) async fn admit_all(
    db: &mut dyn Session,
    messages: &[NewMessage<'_>],
    timeout: Duration,
) -> Result<Vec<InboxCheck>> {
    begin_for_handler(db, timeout).await?;
    let mut new: BTreeSet<_> = messages.iter().map(|message| message.identity).collect();
    inbox::insert_all(db, &mut new, "DONE").await?;
    let held = held_among(db, messages.iter().map(|message| message.key).collect()).await?;
    let server = positions::server(db).await?;
    let mut checks = Vec::with_capacity(messages.len());
    for &message in messages {
        let found = new.remove(&message.identity).then(|| (held.contains(message.key), server));
        checks.push(check(db, message, found).await?);
    }
    Ok(checks)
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

/// Each key is looked at once, so that its messages all get one answer.
async fn held_among(db: &mut dyn Session, keys: HashSet<&KeyId>) -> Result<HashSet<KeyId>> {
    let in_hex = serde_json::json!(keys.into_iter().map(hex::encode).collect::<Vec<_>>()).to_string();
    let select = match db.dialect() {
        Dialect::Postgres => sql!(
            "SELECT key FROM jsonb_array_elements_text(?) hex, decode(hex, 'hex') key WHERE oncebox_key_is_held(key)",
            json(in_hex.as_str()),
        ),
        Dialect::Mysql => sql!(
            "SELECT unhex(hex) FROM json_table(?, '$[*]' COLUMNS (hex char(64) PATH '$')) listed
             WHERE (SELECT 1 FROM oncebox_queue {by oncebox_queue_heads} WHERE key_id = unhex(hex) LIMIT 1)
                   IS NOT NULL",
            json(in_hex.as_str()),
        ),
    };
    Ok(db.rows(select, Row::next).await?.into_iter().collect())
}

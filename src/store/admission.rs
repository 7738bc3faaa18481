//! Opens the transaction in which new messages take effect.
//!
//! The inbox rows come first, as DONE. Only then is the queue looked at, with a fresh snapshot.
//! The same statement names the server, since after a failover earlier effects of the key may be gone.

use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, SystemTime};

use serde_json::json;

use super::inbox::{self, Identity};
use super::pool::Pooled;
use super::positions::{self, ServerId};
use super::queue::KeyId;
use super::transaction::{begin_for_handler, begin_for_handler_with};
use super::{Dialect, Row, Session, horizon, sql};
use crate::Result;

#[derive(Clone, Copy)]
pub(crate) struct Applicant<'a> {
    pub identity: Identity<'a>,
    pub key: &'a KeyId,
    pub enqueued_at: Option<SystemTime>,
    /// Has the effects of the records before this one.
    pub server: ServerId,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    Duplicate,
    /// The message must go through the queue, so the caller rolls back.
    Held,
    Free,
    /// The partition must be read again from its stored position, so the caller rolls back.
    OtherServer,
}

/// `timeout` is the handler's.
pub(crate) async fn admit(db: &mut dyn Pooled, applicant: Applicant<'_>, timeout: Duration) -> Result<Standing> {
    let Applicant { identity, key, .. } = applicant;
    let held_and_server = |row: &mut Row| Ok((row.next()?, row.next()?));
    let found = if db.dialect() == Dialect::Postgres {
        let insert = sql("INSERT INTO oncebox_inbox (consumer, topic, message_id, state)
             VALUES (?, ?, ?, CASE current_setting('oncebox.begun') WHEN 'on' THEN 'DONE' END)
             ON CONFLICT DO NOTHING RETURNING oncebox_key_is_held(?), {server}");
        let mut rows = begin_for_handler_with(db, timeout, insert.bind_identity(identity).bind(&key[..])).await?;
        rows.first_mut().map(held_and_server).transpose()?
    } else {
        let db: &mut dyn Session = db;
        begin_for_handler(db, timeout).await?;
        let look = sql("SELECT EXISTS (SELECT 1 FROM oncebox_queue WHERE key_id = ?), {server}").bind(&key[..]);
        if inbox::record_done(db, identity).await? { db.first(look, held_and_server).await? } else { None }
    };
    standing(db, applicant, found).await
}

/// Like [`admit`], for several messages of one consumer. Of those that share an id, only the first can be new.
pub(crate) async fn admit_all(
    db: &mut dyn Session,
    applicants: &[Applicant<'_>],
    timeout: Duration,
) -> Result<Vec<Standing>> {
    begin_for_handler(db, timeout).await?;
    let mut new: BTreeSet<_> = applicants.iter().map(|applicant| applicant.identity).collect();
    inbox::insert_all(db, &mut new, "DONE").await?;
    let held = held_among(db, applicants.iter().map(|applicant| applicant.key).collect()).await?;
    let server = positions::server(db).await?;
    let mut standings = Vec::with_capacity(applicants.len());
    for &applicant in applicants {
        let found = new.remove(&applicant.identity).then(|| (held.contains(applicant.key), server));
        standings.push(standing(db, applicant, found).await?);
    }
    Ok(standings)
}

/// Takes back the inbox row of a message that was admitted in this transaction, and has not run.
pub(crate) async fn withdraw(db: &mut dyn Session, identity: Identity<'_>) -> Result<()> {
    let delete = sql("DELETE FROM oncebox_inbox WHERE consumer = ? AND topic = ? AND message_id = ?");
    db.execute(delete.bind_identity(identity)).await.map(drop)
}

/// `found` is whether the key is held and on which server, or `None` for a duplicate.
async fn standing(db: &mut dyn Session, applicant: Applicant<'_>, found: Option<(bool, ServerId)>) -> Result<Standing> {
    Ok(match found {
        None => Standing::Duplicate,
        Some((_, server)) if server != applicant.server => Standing::OtherServer,
        Some((false, _)) if !horizon::hides(db, applicant.identity, applicant.enqueued_at).await? => Standing::Free,
        Some(_) => Standing::Held,
    })
}

/// Each key is looked at once, so that its messages all get one answer.
async fn held_among(db: &mut dyn Session, keys: HashSet<&KeyId>) -> Result<HashSet<KeyId>> {
    let in_hex = json!(keys.into_iter().map(hex::encode).collect::<Vec<_>>()).to_string();
    let select = sql(db.dialect().pick(
        "SELECT key FROM jsonb_array_elements_text(?) hex, decode(hex, 'hex') key WHERE oncebox_key_is_held(key)",
        "SELECT unhex(hex) FROM json_table(?, '$[*]' COLUMNS (hex char(64) PATH '$')) listed
         WHERE (SELECT 1 FROM oncebox_queue {by oncebox_queue_heads} WHERE key_id = unhex(hex) LIMIT 1) IS NOT NULL",
    ));
    Ok(db.rows(select.bind_json(Some(&in_hex)), Row::next).await?.into_iter().collect())
}

//! A run: the oldest queued messages of a key, which have never failed, claimed together.
//!
//! Only its last row gets a token and a lease. A rival that sees them keeps away. If they have expired,
//! the process may have died of any of those messages, which then run one at a time, each with its take.

use std::time::Duration;

use super::pool::Pooled;
use super::positions::{self, ServerId};
use super::queue::{self, KeyId, Progress, Queued, RUN_TOKEN, Take, queued_columns, queued_row};
use super::transaction::{begin_for_handler, begin_for_handler_with, roll_back};
use super::{Dialect, Row, Session, sql};
use crate::Result;

/// Every process looks this far for a rival's token.
pub(crate) const LONGEST: usize = 512;
const MOST_BYTES: i64 = 1 << 20;

pub(crate) struct Claim {
    pub key: KeyId,
    /// Oldest first.
    pub messages: Vec<Queued>,
    token: String,
    /// Has the effects of the key's earlier messages.
    server: ServerId,
}

pub(crate) enum Claimed {
    Run(Claim),
    /// Another process has a run, whose lease ends after this long.
    ByRival(Duration),
    /// The head must be taken by itself.
    Nothing,
}

struct Candidate {
    seq: i64,
    is_untried: bool,
    /// How long its token lasts, if it has one.
    lease: Option<Duration>,
    bytes: i64,
}

impl Claim {
    pub(crate) fn take_of(&self, seq: i64) -> Take<'_> {
        Take { seq, token: &self.token }
    }
}

pub(crate) async fn claim(db: &mut dyn Session, key: &KeyId, most: usize, lease: Duration) -> Result<Claimed> {
    let select = sql("SELECT seq, phase = 'RUN' AND attempts = 0 AND crashes = 0 AND due_at <= {now},
                CASE WHEN token IS NOT NULL THEN {millis due_at} - {millis now} END,
                coalesce(octet_length(payload), 0) + coalesce(octet_length(message_key), 0)
         FROM oncebox_queue {by oncebox_queue_heads} WHERE key_id BETWEEN ? AND ? ORDER BY key_id, seq LIMIT ?");
    let candidate = |row: &mut Row| {
        Ok(Candidate { seq: row.next()?, is_untried: row.next()?, lease: row.next()?, bytes: row.next()? })
    };
    let candidates = db.rows(select.bind(&key[..]).bind(&key[..]).bind(LONGEST as i64), candidate).await?;
    if let Some(lease) = candidates.iter().filter_map(|it| it.lease).max() {
        return Ok(if lease.is_zero() { Claimed::Nothing } else { Claimed::ByRival(lease) });
    }
    let mut bytes = 0;
    let fits = |it: &&Candidate| {
        bytes += it.bytes;
        it.is_untried && bytes <= MOST_BYTES
    };
    let run @ [first, .., last] = &candidates[..candidates.iter().take(most).take_while(fits).count()] else {
        return Ok(Claimed::Nothing);
    };
    let token = format!("{RUN_TOKEN}{}", uuid::Uuid::now_v7());
    let free =
        sql("SELECT 1 FROM oncebox_queue WHERE seq = ? AND token IS NULL AND attempts = 0 FOR UPDATE SKIP LOCKED");
    if db.value::<i64>(free.bind(last.seq)).await?.is_none() {
        return Ok(Claimed::Nothing);
    }
    let mark = sql("UPDATE oncebox_queue SET token = ?, due_at = {now} + ? WHERE seq = ?");
    db.execute(mark.bind(&token).bind(lease).bind(last.seq)).await?;
    let select = sql(concat!(
        "SELECT ",
        queued_columns!("payload"),
        " FROM oncebox_queue {by oncebox_queue_heads} WHERE key_id BETWEEN ? AND ? AND seq BETWEEN ? AND ?
          ORDER BY key_id, seq LIMIT ?"
    ));
    let select = select.bind(&key[..]).bind(&key[..]).bind(first.seq).bind(last.seq).bind(run.len() as i64);
    let messages = db.rows(select, queued_row).await?;
    Ok(Claimed::Run(Claim { key: *key, messages, token, server: positions::server(db).await? }))
}

/// Takes a message of the run that has failed, unless the database has gone back since.
///
/// It waits for the row's lock, which the failed transaction may not have given up yet.
pub(crate) async fn take_failed(
    db: &mut dyn Session,
    claim: &Claim,
    seq: i64,
    lease: Duration,
) -> Result<Option<Progress>> {
    let lock = sql("SELECT 1 FROM oncebox_queue WHERE seq = ? AND {server} = ? FOR UPDATE");
    match db.value::<i64>(lock.bind(seq).bind(claim.server)).await? {
        Some(_) => queue::take(db, claim.take_of(seq), lease).await,
        None => Ok(None),
    }
}

/// Begins the handlers' transaction, sets the messages DONE and removes their rows. `timeout` is the handler's.
///
/// Returns `false`, with no transaction open, unless they are all as they were claimed.
pub(crate) async fn finish(
    db: &mut dyn Pooled,
    consumer: &str,
    claim: &Claim,
    messages: &[Queued],
    timeout: Duration,
) -> Result<bool> {
    let Some(Queued { record, .. }) = messages.first() else { return Ok(false) };
    let seqs: Vec<_> = messages.iter().map(|message| message.seq).collect();
    let removed = if db.dialect() == Dialect::Postgres {
        let ids = serde_json::json!(messages.iter().map(|message| &message.message_id).collect::<Vec<_>>()).to_string();
        let finish = sql("SELECT oncebox_finish_queued(?, ?, ?, ?, ?) WHERE {server} = ?");
        let finish = finish.bind(consumer).bind(&record.topic).bind_json(Some(&ids)).bind(seqs).bind(&claim.token);
        let mut rows = begin_for_handler_with(db, timeout, finish.bind(claim.server)).await?;
        rows.first_mut().map(Row::next::<u32>).transpose()?.unwrap_or(0) as usize
    } else {
        begin_for_handler(db, timeout).await?;
        finish_on_mysql(db, consumer, claim, messages, &seqs).await?
    };
    if removed != messages.len() {
        roll_back(db).await?;
    }
    Ok(removed == messages.len())
}

async fn finish_on_mysql(
    db: &mut dyn Session,
    consumer: &str,
    claim: &Claim,
    messages: &[Queued],
    seqs: &[i64],
) -> Result<usize> {
    macro_rules! set_done {
        () => {
            "UPDATE oncebox_inbox {by PRIMARY} SET state = 'DONE', updated_at = {now}
             WHERE consumer = ? AND topic = ? AND message_id IN (?"
        };
    }
    macro_rules! if_unchanged {
        () => {
            " phase = 'RUN' AND attempts = 0 AND crashes = 0 AND coalesce(token = ?, true) AND {server} = ?"
        };
    }
    let listed = serde_json::json!(seqs).to_string();
    let (update, delete) = match seqs {
        [seq] => (
            sql(concat!(set_done!(), ")")),
            sql(concat!("DELETE FROM oncebox_queue WHERE seq = ? AND", if_unchanged!())).bind(*seq),
        ),
        // A join from the list cannot scan the table, and so waits for no other key.
        _ => (
            sql(format!("{}{})", set_done!(), ", ?".repeat(seqs.len() - 1))),
            sql(concat!(
                "DELETE q FROM json_table(?, '$[*]' COLUMNS (seq bigint PATH '$')) listed
                 STRAIGHT_JOIN oncebox_queue q {by PRIMARY} ON q.seq = listed.seq WHERE",
                if_unchanged!()
            ))
            .bind_json(Some(&listed)),
        ),
    };
    let update = update.bind(consumer).bind(&messages[0].record.topic);
    db.execute(messages.iter().fold(update, |update, message| update.bind(&message.message_id))).await?;
    db.execute(delete.bind(&claim.token).bind(claim.server)).await
}

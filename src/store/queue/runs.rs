//! Claims and finishes a run: the oldest rows of a key, none of which has ever failed.
//!
//! Only the last row of a run has a fencing token. So a row is finished only if it is still as it was claimed, and only
//! on the database server that it was claimed on.

use std::time::Duration;

use super::claims::{self, Claim};
use super::columns::{Queued, message_columns, read_message, read_state, state_columns};
use crate::Result;
use crate::driver::pool::PooledSession;
use crate::driver::transaction::{Start, begin_for_handler, begin_for_handler_with, roll_back};
use crate::driver::{Dialect, Row, Session, Statement, json, sql};
use crate::model::queue::claim::{Candidate, LONGEST_RUN, RunChoice, choose_run, run_token};
use crate::model::queue::{KeyId, Progress};
use crate::store::consumers::positions::{self, ServerId};

pub(crate) struct ClaimedRun {
    pub key: KeyId,
    /// Oldest first.
    pub messages: Vec<Queued>,
    token: String,
    /// The server that has the effects of the key's earlier messages.
    server: ServerId,
}

impl ClaimedRun {
    pub(crate) fn claim_of(&self, seq: i64) -> Claim<'_> {
        Claim { seq, token: &self.token }
    }
}

/// Claims up to `most` rows, if the key's oldest rows form a run.
pub(crate) async fn claim(
    db: &mut dyn Session,
    key: &KeyId,
    most: usize,
    lease: Duration,
) -> Result<RunChoice<ClaimedRun>> {
    let candidates = candidates(db, key).await?;
    let (first, last, count) = match choose_run(&candidates, most) {
        RunChoice::Run(run @ [first, .., last]) => (first.seq, last.seq, run.len() as i64),
        RunChoice::Leased(lease) => return Ok(RunChoice::Leased(lease)),
        RunChoice::Run(_) | RunChoice::HeadAlone => return Ok(RunChoice::HeadAlone),
    };
    let token = run_token(uuid::Uuid::now_v7());
    let lock = sql!(
        "SELECT 1 FROM oncebox_queue WHERE seq = ? AND token IS NULL AND attempts = 0 FOR UPDATE SKIP LOCKED",
        last
    );
    if db.value::<i64>(lock).await?.is_none() {
        return Ok(RunChoice::HeadAlone);
    }
    db.execute(sql!("UPDATE oncebox_queue SET token = ?, due_at = {now} + ? WHERE seq = ?", &token, lease, last))
        .await?;
    let select = sql!(
        "SELECT ? FROM oncebox_queue {by oncebox_queue_heads} WHERE key_id BETWEEN ? AND ? AND seq BETWEEN ? AND ?
         ORDER BY key_id, seq LIMIT ?",
        message_columns(sql!("payload")),
        &key[..],
        &key[..],
        first,
        last,
        count,
    );
    let messages = db.rows(select, read_message).await?;
    Ok(RunChoice::Run(ClaimedRun { key: *key, messages, token, server: positions::server(db).await? }))
}

async fn candidates(db: &mut dyn Session, key: &KeyId) -> Result<Vec<Candidate>> {
    let select = sql!(
        "SELECT seq, ?, coalesce(octet_length(payload), 0) + coalesce(octet_length(message_key), 0)
         FROM oncebox_queue {by oncebox_queue_heads} WHERE key_id BETWEEN ? AND ? ORDER BY key_id, seq LIMIT ?",
        state_columns(),
        &key[..],
        &key[..],
        LONGEST_RUN as i64,
    );
    db.rows(select, |row| Ok(Candidate { seq: row.next()?, state: read_state(row)?, bytes: row.next()? })).await
}

/// Claims a message of the run that has failed, unless the database server has changed since the run began.
///
/// It waits for the row's lock, which the failed transaction may not have given up yet.
pub(crate) async fn claim_failed(
    db: &mut dyn Session,
    run: &ClaimedRun,
    seq: i64,
    lease: Duration,
) -> Result<Option<Progress>> {
    let lock = sql!("SELECT 1 FROM oncebox_queue WHERE seq = ? AND {server} = ? FOR UPDATE", seq, run.server);
    match db.value::<i64>(lock).await? {
        Some(_) => claims::claim(db, run.claim_of(seq), lease).await,
        None => Ok(None),
    }
}

/// Begins the handlers' transaction, sets the messages DONE and removes their rows. `timeout` is the handler's.
///
/// Returns `false`, with no transaction open, unless they are all as they were claimed.
pub(crate) async fn finish(
    db: &mut dyn PooledSession,
    consumer: &str,
    run: &ClaimedRun,
    messages: &[Queued],
    timeout: Duration,
) -> Result<bool> {
    let Some(Queued { record, .. }) = messages.first() else { return Ok(false) };
    let seqs: Vec<_> = messages.iter().map(|message| message.seq).collect();
    let removed = match db.dialect() {
        Dialect::Postgres => {
            let ids: Vec<_> = messages.iter().map(|message| &message.message_id).collect();
            let ids = serde_json::json!(ids).to_string();
            let finish = sql!(
                "SELECT oncebox_finish_queued(?, ?, ?, ?, ?), {usual-planner} WHERE {server} = ?",
                consumer,
                &record.topic,
                json(ids.as_str()),
                seqs,
                &run.token,
                run.server,
            );
            let mut rows = begin_for_handler_with(db, Start::Afresh, timeout, finish).await?;
            rows.first_mut().map(Row::next::<u32>).transpose()?.unwrap_or(0) as usize
        }
        Dialect::Mysql => {
            begin_for_handler(db, Start::Afresh, timeout).await?;
            finish_on_mysql(db, consumer, &record.topic, run, messages, &seqs).await?
        }
    };
    if removed != messages.len() {
        roll_back(db).await?;
    }
    Ok(removed == messages.len())
}

/// Does what the function `oncebox_finish_queued` does on PostgreSQL. Returns how many rows it has removed.
async fn finish_on_mysql(
    db: &mut dyn Session,
    consumer: &str,
    topic: &str,
    run: &ClaimedRun,
    messages: &[Queued],
    seqs: &[i64],
) -> Result<usize> {
    let is_unchanged = sql!(
        "phase = 'RUN' AND attempts = 0 AND crashes = 0 AND coalesce(token = ?, true) AND {server} = ?",
        &run.token,
        run.server,
    );
    let listed = serde_json::json!(seqs).to_string();
    let (ids, delete) = match messages {
        [only] => {
            (sql!("?", &only.message_id), sql!("DELETE FROM oncebox_queue WHERE seq = ? AND ?", only.seq, is_unchanged))
        }
        _ => (
            Statement::join(messages.iter().map(|message| sql!("?", &message.message_id)), ", "),
            // A join from the list cannot scan the table, and so waits for no other key.
            sql!(
                "DELETE q FROM json_table(?, '$[*]' COLUMNS (seq bigint PATH '$')) listed
                 STRAIGHT_JOIN oncebox_queue q {by PRIMARY} ON q.seq = listed.seq WHERE ?",
                json(listed.as_str()),
                is_unchanged,
            ),
        ),
    };
    let set_done = sql!(
        "UPDATE oncebox_inbox {by PRIMARY} SET state = 'DONE', updated_at = {now}
         WHERE consumer = ? AND topic = ? AND message_id IN (?)",
        consumer,
        topic,
        ids,
    );
    db.execute(set_done).await?;
    db.execute(delete).await
}

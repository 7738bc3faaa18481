//! The consumer's queue of failed and waiting messages, and the dead letters that leave it.
//!
//! A change to a message locks its inbox row before its queue row. Every write after a take needs
//! that take's token.

use std::sync::Arc;
use std::time::Duration;

use super::inbox::{self, Identity};
use super::{Dialect, Row, Session, sql};
use crate::{Cause, Error, ErrorKind, Record, Result, header};

/// Names a line of messages that run one after another.
pub(crate) type KeyId = [u8; 32];

/// Starts the token of a [run](super::runs), which says nothing about the row that has it.
pub(super) const RUN_TOKEN: &str = "run:";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    /// Waits for the handler.
    #[default]
    Run,
    /// Waits for the DLT handler.
    Fail,
}

/// How far a queued message has come.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Progress {
    pub phase: Phase,
    /// Failed runs of the handler. Only a verdict counts one, so an outage has nothing to refund.
    pub attempts: u32,
    pub mark_attempts: u32,
    /// Takes in this phase that ended with no verdict.
    pub crashes: u32,
    pub cause: Option<Cause>,
    pub error: Option<String>,
}

impl Progress {
    pub(crate) fn last_failure(&self) -> (Cause, &str) {
        (self.cause.unwrap_or(Cause::Other), self.error.as_deref().unwrap_or_default())
    }
}

pub(crate) enum Head {
    /// The key is free, stays held behind a dead letter, or is being run by a rival.
    Nothing,
    DueIn(Duration),
    Due {
        message: Queued,
        /// Its last take ended with no verdict.
        has_crashed: bool,
        /// It has not been taken, and has never failed.
        is_untried: bool,
    },
}

pub(crate) struct Queued {
    pub seq: i64,
    pub redrive: bool,
    pub message_id: String,
    pub record: Arc<Record>,
}

/// The right to run one queue row.
#[derive(Clone, Copy)]
pub(crate) struct Take<'a> {
    pub seq: i64,
    pub token: &'a str,
}

/// Records the message as QUEUED, for [`append`]. Returns `false` for a duplicate.
pub(crate) async fn reserve(db: &mut dyn Session, identity: Identity<'_>) -> Result<bool> {
    inbox::insert(db, identity, "QUEUED").await
}

/// Puts the message at the end of its key's line.
pub(crate) async fn append(
    db: &mut dyn Session,
    identity: Identity<'_>,
    key: &KeyId,
    record: &Record,
    progress: &Progress,
    wait: Duration,
) -> Result<()> {
    let headers = header::to_json(&record.headers);
    let insert = sql("INSERT INTO oncebox_queue
             (consumer, topic, message_id, key_id, kafka_partition, kafka_offset, kafka_timestamp,
              message_key, payload, headers, phase, attempts, cause, last_error, due_at)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, {now} + ?)");
    let insert = insert
        .bind_identity(identity)
        .bind(&key[..])
        .bind(record.partition)
        .bind(record.offset)
        .bind(record.timestamp_ms)
        .bind(record.key())
        .bind(record.payload())
        .bind_json(Some(&headers))
        .bind(phase_name(progress.phase))
        .bind(progress.attempts)
        .bind(progress.cause.map(Cause::name))
        .bind(progress.error.as_deref())
        .bind(wait);
    db.execute(insert).await.map(drop)
}

macro_rules! queued_columns {
    ($payload:literal) => {
        concat!(
            "seq, redrive, message_id, topic, kafka_partition, kafka_offset, kafka_timestamp, message_key, ",
            $payload,
            ", headers"
        )
    };
}
pub(super) use queued_columns;

pub(super) fn queued_row(row: &mut Row) -> Result<Queued> {
    Ok(Queued {
        seq: row.next()?,
        redrive: row.next()?,
        message_id: row.next()?,
        record: Arc::new(Record {
            topic: row.next()?,
            partition: row.next()?,
            offset: row.next()?,
            timestamp_ms: row.next()?,
            key: row.next()?,
            payload: row.next()?,
            headers: header::from_json(&row.next::<String>()?).map_err(|why| {
                Error::new(ErrorKind::Database, format!("a row of oncebox_queue has corrupt headers: {why}"))
            })?,
        }),
    })
}

/// Looks at a key's oldest row.
pub(crate) async fn head(db: &mut dyn Session, key: &KeyId) -> Result<Head> {
    // With an equality, PostgreSQL may look for it in the order of `seq`, through the long queue of another key.
    let select = sql(concat!(
        "SELECT phase = 'DEAD', due_at <= {now}, {millis due_at} - {millis now} + 1, token,
                phase = 'RUN' AND attempts = 0 AND crashes = 0, ",
        queued_columns!("CASE WHEN due_at <= {now} THEN payload END"),
        " FROM oncebox_queue {by oncebox_queue_heads} WHERE key_id BETWEEN ? AND ? ORDER BY key_id, seq LIMIT 1"
    ));
    match db.first(select.bind(&key[..]).bind(&key[..]), head_row).await?.unwrap_or(Head::Nothing) {
        // A handler may run for longer than its take's lease. Its transaction then has the row's lock.
        Head::Due { message, has_crashed: true, .. } if is_locked(db, message.seq).await? => Ok(Head::Nothing),
        head => Ok(head),
    }
}

fn head_row(row: &mut Row) -> Result<Head> {
    let (is_dead, is_due, due_in) = (row.next()?, row.next()?, row.next()?);
    let (token, has_never_failed): (Option<String>, bool) = (row.next()?, row.next()?);
    let has_crashed = token.as_ref().is_some_and(|token| !token.starts_with(RUN_TOKEN));
    Ok(match (is_dead, is_due) {
        (true, _) => Head::Nothing,
        (false, false) => Head::DueIn(due_in),
        (false, true) => {
            Head::Due { message: queued_row(row)?, has_crashed, is_untried: has_never_failed && token.is_none() }
        }
    })
}

async fn is_locked(db: &mut dyn Session, seq: i64) -> Result<bool> {
    Ok(db
        .value::<i64>(sql("SELECT 1 FROM oncebox_queue WHERE seq = ? FOR UPDATE SKIP LOCKED").bind(seq))
        .await?
        .is_none())
}

/// Takes a row that is due and that nobody is running. Finding an earlier token counts a crash.
pub(crate) async fn take(db: &mut dyn Session, take: Take<'_>, expires_in: Duration) -> Result<Option<Progress>> {
    let due = sql("SELECT phase = 'FAIL', attempts, mark_attempts,
                CASE WHEN token NOT LIKE concat(?, '%') THEN crashes + 1 ELSE crashes END, cause, last_error
         FROM oncebox_queue WHERE seq = ? AND (due_at <= {now} OR token = ?) AND phase <> 'DEAD' FOR UPDATE SKIP LOCKED");
    let Some(progress) = db.first(due.bind(RUN_TOKEN).bind(take.seq).bind(take.token), progress_row).await? else {
        return Ok(None);
    };
    let update = sql("UPDATE oncebox_queue SET crashes = ?, token = ?, due_at = {now} + ? WHERE seq = ?");
    db.execute(update.bind(progress.crashes).bind(take.token).bind(expires_in).bind(take.seq)).await?;
    Ok(Some(progress))
}

fn progress_row(row: &mut Row) -> Result<Progress> {
    Ok(Progress {
        phase: if row.next()? { Phase::Fail } else { Phase::Run },
        attempts: row.next()?,
        mark_attempts: row.next()?,
        crashes: row.next()?,
        cause: row.next::<Option<String>>()?.as_deref().map(Cause::from_stored_name),
        error: row.next()?,
    })
}

/// Moves a row that has failed out of its key's line, for a consumer that holds no keys.
pub(crate) async fn move_to(db: &mut dyn Session, seq: i64, key: &KeyId) -> Result<()> {
    db.execute(sql("UPDATE oncebox_queue SET key_id = ? WHERE seq = ?").bind(&key[..]).bind(seq)).await.map(drop)
}

/// Gives a take back at no cost to the message.
pub(crate) async fn release(db: &mut dyn Session, take: Take<'_>) -> Result<()> {
    let update = sql("UPDATE oncebox_queue SET token = NULL, due_at = {now} WHERE seq = ? AND token = ?");
    db.execute(update.bind(take.seq).bind(take.token)).await.map(drop)
}

/// Ends a take with a failure. Returns `false` if the take is lost.
pub(crate) async fn reschedule(
    db: &mut dyn Session,
    take: Take<'_>,
    progress: &Progress,
    wait: Duration,
) -> Result<bool> {
    let update = sql("UPDATE oncebox_queue
         SET token = NULL, phase = ?, attempts = ?, mark_attempts = ?, crashes = ?, cause = ?, last_error = ?,
             due_at = {now} + ?
         WHERE seq = ? AND token = ?");
    let update = update
        .bind(phase_name(progress.phase))
        .bind(progress.attempts)
        .bind(progress.mark_attempts)
        .bind(progress.crashes)
        .bind(progress.cause.map(Cause::name))
        .bind(progress.error.as_deref())
        .bind(wait)
        .bind(take.seq)
        .bind(take.token);
    Ok(db.execute(update).await? == 1)
}

/// Locks the message's inbox row and queue row. Returns whether the take still holds.
async fn lock(db: &mut dyn Session, identity: Identity<'_>, take: Take<'_>) -> Result<bool> {
    let inbox = sql("SELECT 1 FROM oncebox_inbox WHERE consumer = ? AND topic = ? AND message_id = ? FOR UPDATE");
    db.value::<i64>(inbox.bind_identity(identity)).await?;
    let queue = sql("SELECT 1 FROM oncebox_queue WHERE seq = ? AND token = ? FOR UPDATE");
    Ok(db.value::<i64>(queue.bind(take.seq).bind(take.token)).await?.is_some())
}

async fn set_state(db: &mut dyn Session, identity: Identity<'_>, state: &str) -> Result<()> {
    let update = sql(
        "UPDATE oncebox_inbox SET state = ?, updated_at = {now} WHERE consumer = ? AND topic = ? AND message_id = ?",
    );
    db.execute(update.bind(state).bind_identity(identity)).await.map(drop)
}

async fn remove(db: &mut dyn Session, take: Take<'_>) -> Result<bool> {
    let delete = sql("DELETE FROM oncebox_queue WHERE seq = ? AND token = ?");
    Ok(db.execute(delete.bind(take.seq).bind(take.token)).await? == 1)
}

/// Sets DONE and removes the row. After `false` the take is lost, and the caller must roll back.
pub(crate) async fn finish(db: &mut dyn Session, identity: Identity<'_>, take: Take<'_>) -> Result<bool> {
    set_state(db, identity, "DONE").await?;
    remove(db, take).await
}

pub(crate) struct Burial<'a> {
    /// Why the FAIL mark is not made.
    pub mark_error: Option<&'a str>,
    pub pattern: &'a str,
    pub keep_key_held: bool,
}

/// Sets DEAD and stores the dead letter. Returns its id, or `None` with nothing changed if the take is lost.
pub(crate) async fn bury(
    db: &mut dyn Session,
    identity: Identity<'_>,
    take: Take<'_>,
    burial: Burial<'_>,
) -> Result<Option<i64>> {
    let Burial { mark_error, pattern, keep_key_held } = burial;
    if !lock(db, identity, take).await? {
        return Ok(None);
    }
    set_state(db, identity, "DEAD").await?;
    let store = sql("INSERT INTO oncebox_dead_letter
             (consumer, topic, message_id, kafka_partition, kafka_offset, kafka_timestamp, message_key,
              payload, headers, cause, error, attempts, key_id, marked, mark_error, pattern, queue_seq)
         SELECT consumer, topic, message_id, kafka_partition, kafka_offset, kafka_timestamp, message_key,
                payload, headers, cause, last_error, attempts, key_id, ?, ?, ?, ?
         FROM oncebox_queue WHERE seq = ?");
    let store = store.bind(mark_error.is_none()).bind(mark_error).bind(pattern).bind(keep_key_held.then_some(take.seq));
    db.execute(store.bind(take.seq)).await?;
    if keep_key_held {
        db.execute(sql("UPDATE oncebox_queue SET phase = 'DEAD', token = NULL WHERE seq = ?").bind(take.seq)).await?;
    } else {
        remove(db, take).await?;
    }
    dead_letter_id(db, identity).await
}

/// Stores the dead letter of a record whose bytes cannot be had, and returns its id, or `None` if it has one already.
///
/// It counts as erased, since a redrive would hand the handler a tombstone.
pub(crate) async fn bury_unreadable(
    db: &mut dyn Session,
    identity: Identity<'_>,
    record: &Record,
    (error, pattern): (&str, &str),
    mark_error: &str,
) -> Result<Option<i64>> {
    if !inbox::insert(db, identity, "DEAD").await? {
        return Ok(None);
    }
    let store = sql("INSERT INTO oncebox_dead_letter
             (consumer, topic, message_id, kafka_partition, kafka_offset, cause, error, pattern, mark_error, key_id,
              headers, attempts, marked, erased)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, '[]', 0, false, true)");
    let store =
        store.bind_identity(identity).bind(record.partition).bind(record.offset).bind(Cause::Undecodable.name());
    db.execute(store.bind(error).bind(pattern).bind(mark_error).bind(&[0; 32][..])).await?;
    dead_letter_id(db, identity).await
}

async fn dead_letter_id(db: &mut dyn Session, identity: Identity<'_>) -> Result<Option<i64>> {
    let stored = sql("SELECT id FROM oncebox_dead_letter WHERE consumer = ? AND topic = ? AND message_id = ?");
    db.value(stored.bind_identity(identity)).await
}

/// How many of the consumer's keys have a head that is due.
pub(crate) async fn count_due_keys(db: &mut dyn Session, consumer: &str) -> Result<u64> {
    let select =
        sql("SELECT count(*) FROM (SELECT min(seq) AS seq FROM oncebox_queue WHERE consumer = ? GROUP BY key_id) head
         JOIN oncebox_queue q ON q.seq = head.seq WHERE phase <> 'DEAD' AND due_at <= {now}");
    Ok(db.value(select.bind(consumer)).await?.unwrap_or_default())
}

/// One held key, as the sweeper sees it.
pub(crate) struct HeldKey {
    pub key: KeyId,
    pub consumer: String,
    pub topic: String,
    /// How long until its head is due, which is negative if that is past. `None` behind a dead letter.
    pub due_in_ms: Option<i64>,
}

/// Lists held keys after `after`, at one index probe a key however long its line is.
pub(crate) async fn held_keys(db: &mut dyn Session, after: &[u8], limit: u32) -> Result<Vec<HeldKey>> {
    let select = match db.dialect() {
        Dialect::Postgres => sql("WITH RECURSIVE head AS (
                 (SELECT key_id, consumer, topic, phase, due_at FROM oncebox_queue
                  WHERE key_id > ? ORDER BY key_id, seq LIMIT 1)
                 UNION ALL
                 SELECT next.* FROM head, LATERAL (
                     SELECT key_id, consumer, topic, phase, due_at FROM oncebox_queue
                     WHERE key_id > head.key_id ORDER BY key_id, seq LIMIT 1) next)
             SELECT key_id, consumer, topic, CASE WHEN phase <> 'DEAD' THEN {millis due_at} - {millis now} END FROM head LIMIT ?"),
        Dialect::Mysql => sql("SELECT key_id, consumer, topic, CASE WHEN phase <> 'DEAD' THEN {millis due_at} - {millis now} END
             FROM (SELECT min(seq) AS seq FROM oncebox_queue WHERE key_id > ?
                   GROUP BY key_id ORDER BY key_id LIMIT ?) head
             STRAIGHT_JOIN oncebox_queue q ON q.seq = head.seq ORDER BY key_id"),
    };
    db.rows(select.bind(after).bind(limit), |row| {
        Ok(HeldKey { key: row.next()?, consumer: row.next()?, topic: row.next()?, due_in_ms: row.next()? })
    })
    .await
}

/// The time `wait` from now on the database's clock, in epoch milliseconds.
pub(crate) async fn due_time(db: &mut dyn Session, wait: Duration) -> Result<i64> {
    let now = super::link::now_ms(db).await?;
    Ok(now.saturating_add(wait.as_millis().try_into().unwrap_or(i64::MAX)))
}

fn phase_name(phase: Phase) -> &'static str {
    match phase {
        Phase::Run => "RUN",
        Phase::Fail => "FAIL",
    }
}

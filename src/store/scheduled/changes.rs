//! Schedules, replaces and cancels events, in the caller's transaction. An event is known by its topic and message id.

use std::time::Duration;

use crate::Result;
use crate::driver::{Dialect, Row, Session, Statement, json, sql};
use crate::store::outbox::enqueue::{NewRow, values};

/// When an event is due, by the database's clock.
#[derive(Debug, Clone, Copy)]
pub(crate) enum DueTime {
    SinceEpoch(Duration),
    /// From the statement that stores it.
    Delay(Duration),
}

impl DueTime {
    fn to_sql(self, dialect: Dialect) -> Statement<'static> {
        let (start, time) = match (self, dialect) {
            (Self::Delay(delay), _) => (sql!("{statement-time}"), delay),
            (Self::SinceEpoch(time), Dialect::Postgres) => (sql!("timestamptz 'epoch'"), time),
            (Self::SinceEpoch(time), Dialect::Mysql) => (sql!("TIMESTAMP '1970-01-01 00:00:00'"), time),
        };
        // A duration is bound in whole milliseconds, and no event may be early.
        sql!("? + ?", start, time.saturating_add(Duration::from_nanos(999_999)))
    }
}

fn due_at(row: &NewRow<'_>, dialect: Dialect) -> Statement<'static> {
    row.due.unwrap_or(DueTime::Delay(Duration::ZERO)).to_sql(dialect)
}

/// Inserts the rows in one statement. Of those that share a topic and an id, only the first is kept.
pub(in crate::store) async fn insert(db: &mut dyn Session, rows: &[NewRow<'_>]) -> Result<()> {
    let dialect = db.dialect();
    let with_time = |row| sql!("?, ?", values(row), due_at(row, dialect));
    let all_values = match rows {
        [row] => with_time(row),
        _ => Statement::join(rows.iter().map(with_time), "), ("),
    };
    let keep_first = match dialect {
        Dialect::Postgres => sql!("ON CONFLICT DO NOTHING"),
        Dialect::Mysql => sql!("ON DUPLICATE KEY UPDATE due_at = due_at"),
    };
    let insert = sql!(
        "INSERT INTO oncebox_scheduled (topic, message_key, payload, message_id, event_type, headers, due_at)
         VALUES (?) ?",
        all_values,
        keep_first
    );
    db.execute(insert).await.map(drop)
}

/// Returns `false` if no such event waits. After a DELETE and an INSERT, a rival's cancellation would miss the new row.
pub(crate) async fn replace(db: &mut dyn Session, row: &NewRow<'_>) -> Result<bool> {
    let update = sql!(
        "UPDATE oncebox_scheduled {by oncebox_scheduled_message}
         SET message_key = ?, payload = ?, event_type = ?, headers = ?, due_at = ?, scheduled_at = {statement-time},
             retry_at = NULL, last_error = NULL
         WHERE topic = ? AND message_id = ?",
        row.key.as_deref(),
        row.payload.as_deref(),
        row.event_type,
        json(row.headers.as_deref()),
        due_at(row, db.dialect()),
        row.topic,
        &row.message_id,
    );
    Ok(db.execute(update).await? == 1)
}

/// Returns `false` if no such event waits.
pub(crate) async fn cancel(db: &mut dyn Session, topic: &str, message_id: &str) -> Result<bool> {
    let delete = sql!("DELETE FROM oncebox_scheduled WHERE topic = ? AND message_id = ?", topic, message_id);
    Ok(db.execute(delete).await? == 1)
}

/// Locks and returns those of the rows that meet `condition` as `s`, and that no other transaction has locked.
pub(in crate::store) async fn lock(db: &mut dyn Session, ids: Vec<i64>, condition: Statement<'_>) -> Result<Vec<i64>> {
    let select = match db.dialect() {
        Dialect::Postgres => {
            sql!("SELECT id FROM oncebox_scheduled s WHERE id {in} ? AND ? FOR UPDATE SKIP LOCKED", ids, condition)
        }
        // A cancellation locks the entry in this index before the row. The other order could deadlock with it.
        Dialect::Mysql => sql!(
            "SELECT s.id FROM oncebox_scheduled listed {by PRIMARY}
             STRAIGHT_JOIN oncebox_scheduled s {by oncebox_scheduled_message}
                 ON s.topic = listed.topic AND s.message_id = listed.message_id
             WHERE listed.id {in} ? AND ? FOR UPDATE OF s SKIP LOCKED",
            ids,
            condition
        ),
    };
    db.rows(select, Row::next).await
}

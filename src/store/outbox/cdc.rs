//! This module switches a PostgreSQL outbox between the relays and a Debezium connector.
//!
//! Invariant: a row is either visible to relays or written to `oncebox_cdc`, which is all that the
//! connector reads. Each switch locks the outbox, so it falls between transactions that enqueue.

use serde::Serialize;

use crate::driver::{Dialect, Row, Session, Statement, sql};
use crate::{Error, ErrorKind, Result};

/// More would keep the outbox locked for over a second.
const MAX_ROWS_HANDED_OVER: u32 = 10_000;
/// The timeout is short, since business transactions queue behind this statement while it waits.
const LOCK_OUTBOX: &str = "SET LOCAL lock_timeout = '3s'; LOCK TABLE oncebox_outbox IN ACCESS EXCLUSIVE MODE";

/// The name of this outbox's replication slot. It is a hash, since slot names are short and shared by a whole server.
fn slot_name() -> Statement<'static> {
    sql!(
        "(SELECT 'oncebox_' || left(md5(current_database() || '.' || relnamespace::regnamespace), 12)
          FROM pg_class WHERE oid = 'oncebox_cdc'::regclass)"
    )
}

/// The connector's side, while it publishes in place of the relays.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct CdcStatus {
    /// The name of its replication slot.
    pub slot: String,
    /// Whether it is reading that slot.
    pub connected: bool,
    /// How many bytes of the log it has yet to confirm, unless the slot is gone.
    pub lag_bytes: Option<u64>,
    /// Whether the relays take over once it has published all that it was given.
    pub ending: bool,
}

/// What the connector must be told.
pub(crate) struct Source {
    pub database: String,
    pub user: String,
    pub schema: String,
    pub slot: String,
}

fn refuse<T>(why: impl Into<String>) -> Result<T> {
    Err(Error::new(ErrorKind::Refused, why))
}

pub(crate) async fn source(db: &mut dyn Session) -> Result<Source> {
    let select = match db.dialect() {
        Dialect::Postgres => sql!(
            "SELECT current_database(), current_user, nspname, ?
             FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE pg_class.oid = 'oncebox_cdc'::regclass",
            slot_name()
        ),
        Dialect::Mysql => {
            return refuse(
                "CDC mode needs PostgreSQL: MySQL cannot show how far a connector has read, so a switch could lose events",
            );
        }
    };
    let source =
        |row: &mut Row| Ok(Source { database: row.next()?, user: row.next()?, schema: row.next()?, slot: row.next()? });
    db.first(select, source).await?.map_or_else(|| refuse("the table oncebox_cdc is gone"), Ok)
}

/// Whether a standby can keep a copy of the slot, which PostgreSQL 17 brought.
pub(crate) async fn has_failover_slots(db: &mut dyn Session) -> Result<bool> {
    Ok(db.value(sql!("SELECT current_setting('server_version_num')::integer >= 170000")).await? == Some(true))
}

/// The id of the audit entry with which CDC mode last ended.
pub(crate) async fn last_ending(db: &mut dyn Session) -> Result<Option<i64>> {
    let select = sql!("SELECT max(id) FROM oncebox_audit WHERE action LIKE 'cdc off%'");
    Ok(db.value::<Option<i64>>(select).await?.flatten())
}

/// `None` while the relays publish.
pub(crate) async fn status(db: &mut dyn Session) -> Result<Option<CdcStatus>> {
    let select = match db.dialect() {
        Dialect::Postgres => sql!(
            "SELECT name, coalesce(active, false), (pg_current_wal_insert_lsn() - confirmed_flush_lsn)::bigint,
                    ended_at IS NOT NULL
             FROM oncebox_cdc_mode, ? wanted (name)
             LEFT JOIN pg_replication_slots ON slot_name = name AND wal_status <> 'lost'",
            slot_name()
        ),
        Dialect::Mysql => return Ok(None),
    };
    db.first(select, |row| {
        Ok(CdcStatus { slot: row.next()?, connected: row.next()?, lag_bytes: row.next()?, ending: row.next()? })
    })
    .await
}

/// Gives the connector every unsent row, in order, and all later ones. Returns `false` if it has them already.
pub(crate) async fn begin(db: &mut dyn Session, max_bytes: u32) -> Result<bool> {
    let Source { schema, slot, .. } = source(db).await?;
    super::partitioner::hand_to_connector(db).await?;
    let is_read = sql!(
        "SELECT EXISTS (SELECT FROM pg_replication_slots
                        WHERE slot_name = ? AND active AND confirmed_flush_lsn IS NOT NULL)
           AND EXISTS (SELECT FROM pg_publication_tables
                        WHERE pubname = ? AND schemaname = ? AND tablename = 'oncebox_cdc')",
        &slot,
        &slot,
        &schema
    );
    if db.value(is_read).await? != Some(true) {
        return refuse(format!(
            "no connector reads the slot {slot}: start one with the output of `oncebox cdc settings`"
        ));
    }
    db.run_script(LOCK_OUTBOX).await?;
    if status(db).await?.is_some_and(|status| !status.ending) {
        return Ok(false);
    }
    let count = sql!(
        "SELECT count(*), count(*) FILTER (WHERE attempts > 0)
         FROM (SELECT attempts FROM oncebox_outbox LIMIT ?) unsent",
        MAX_ROWS_HANDED_OVER + 1
    );
    let counts = db.first(count, |row| Ok((row.next::<u32>()?, row.next::<u32>()?))).await?;
    match counts.unwrap_or_default() {
        (_, 1..) => {
            return refuse("Kafka has refused some rows, and they would stop the connector: see `oncebox outbox list`");
        }
        (unsent, _) if unsent > MAX_ROWS_HANDED_OVER => {
            return refuse(format!("more than {MAX_ROWS_HANDED_OVER} events are unsent: let a relay drain them first"));
        }
        _ => {}
    }
    let schema = schema.replace('"', r#""""#);
    db.run_script(&format!(
        r#"ALTER FUNCTION oncebox_to_cdc SECURITY DEFINER SET search_path = "{schema}", pg_temp;
           CREATE TRIGGER oncebox_to_cdc AFTER INSERT ON oncebox_outbox FOR EACH ROW EXECUTE FUNCTION oncebox_to_cdc({max_bytes});
           WITH unsent AS (DELETE FROM oncebox_outbox RETURNING *)
           INSERT INTO oncebox_outbox (topic, message_key, payload, message_id, event_type, headers, enqueued_at, first_enqueued_at)
           SELECT topic, message_key, payload, message_id, event_type, headers, enqueued_at, first_enqueued_at FROM unsent ORDER BY id;
           INSERT INTO oncebox_cdc_mode DEFAULT VALUES ON CONFLICT (only_row) DO UPDATE SET ended_at = NULL"#
    ))
    .await?;
    Ok(true)
}

/// Keeps later rows in the outbox, where relays do not take them before [`finish`].
pub(crate) async fn end(db: &mut dyn Session) -> Result<()> {
    source(db).await?;
    if status(db).await?.is_some_and(|status| !status.ending) {
        let end = "DROP TRIGGER IF EXISTS oncebox_to_cdc ON oncebox_outbox;
                   UPDATE oncebox_cdc_mode SET ended_at = pg_current_wal_insert_lsn()";
        db.run_script(&format!("{LOCK_OUTBOX}; {end}")).await?;
    }
    Ok(())
}

/// Lets the relays go on if the connector has published its last row, or in any case with `force`.
pub(crate) async fn finish(db: &mut dyn Session, force: bool) -> Result<bool> {
    let delete = sql!(
        "DELETE FROM oncebox_cdc_mode WHERE ended_at IS NOT NULL
           AND (? OR ended_at <= (SELECT confirmed_flush_lsn FROM pg_replication_slots WHERE slot_name = ?))",
        force,
        slot_name()
    );
    Ok(db.execute(delete).await? == 1)
}

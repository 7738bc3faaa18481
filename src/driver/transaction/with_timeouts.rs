//! Begins the relay's and the consumer's transactions. They are READ COMMITTED, and their timeouts free the locks of a
//! process that froze or gave up.

use std::time::Duration;

use super::{MYSQL_BEGIN, check_depth, checked_commit, end_on_mysql, explain_refusal};
use crate::Result;
use crate::driver::pool::PooledSession;
use crate::driver::{Dialect, Row, Session, Statement, encoding};

/// Whether COMMIT waits for the disk. On MySQL it always does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Commit {
    /// It waits, since an offset commit may rest on this write.
    Synchronous,
    /// It does not wait. If a crash of the database loses this write, work is merely repeated.
    Asynchronous,
}

fn begin_read_committed(dialect: Dialect) -> String {
    match dialect {
        Dialect::Postgres => "BEGIN ISOLATION LEVEL READ COMMITTED".to_owned(),
        Dialect::Mysql => format!("SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {MYSQL_BEGIN}"),
    }
}

/// Begins a transaction for oncebox's own statements.
pub(crate) async fn begin(db: &mut dyn Session, commit: Commit) -> Result<()> {
    let mut script = begin_read_committed(db.dialect());
    match db.dialect() {
        Dialect::Postgres => {
            // These tables swing between empty and huge, and a plan cached while they were empty would scan them.
            script +=
                "; SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
                    set_config('jit', 'off', true), set_config('statement_timeout', '15s', true),
                    set_config('idle_in_transaction_session_timeout', '5s', true)";
            if commit == Commit::Asynchronous {
                script += ", set_config('synchronous_commit', 'off', true)";
            }
        }
        Dialect::Mysql => script += ", max_execution_time = 15000, wait_timeout = 5",
    }
    db.begin(&script).await
}

pub(crate) async fn commit(db: &mut dyn Session) -> Result<()> {
    match db.dialect() {
        Dialect::Postgres => db.end("COMMIT").await,
        Dialect::Mysql => end_on_mysql(db, "COMMIT").await,
    }
}

/// What a handler's transaction follows on its connection.
pub(crate) enum Start<'a> {
    Afresh,
    /// The open transaction of a handler that has returned `Ok`, which is committed as by
    /// [`commit_after_handler`](super::commit_after_handler).
    Chained {
        /// That handler's timeout.
        timeout: Duration,
        /// Is called as soon as the COMMIT has succeeded. An error before then is that transaction's, and the caller
        /// must roll back or close the connection.
        on_commit: &'a mut (dyn FnMut() + Send),
    },
}

pub(crate) async fn begin_for_handler(db: &mut dyn PooledSession, start: Start<'_>, timeout: Duration) -> Result<()> {
    let dialect = db.dialect();
    let script = handler_begin(dialect, &start, timeout);
    let Start::Chained { on_commit, .. } = start else { return db.begin(&script).await };
    check_depth(db)?;
    db.chain(&script).await.map(|()| on_commit()).map_err(|error| explain_refusal(dialect, error))
}

/// On PostgreSQL, [`begin_for_handler`] and the transaction's first statement, in one round trip if the driver can.
///
/// That statement must fail unless the setting `oncebox.begun` is on, or it could commit by itself. It is planned
/// with `enable_seqscan` off, and must end that for the handler with the template word `{usual-planner}`.
pub(crate) async fn begin_for_handler_with(
    db: &mut dyn PooledSession,
    start: Start<'_>,
    timeout: Duration,
    first: Statement<'_>,
) -> Result<Vec<Row>> {
    const FOR_FIRST: &str = "; SET LOCAL oncebox.begun = on; SET LOCAL enable_seqscan = off";
    if encoding::must_ask(&first) {
        begin_for_handler(db, start, timeout).await?;
        let db: &mut dyn Session = db;
        db.run_script(FOR_FIRST).await?;
        return db.load_rows(first).await;
    }
    let script = handler_begin(Dialect::Postgres, &start, timeout) + FOR_FIRST;
    let first = encoding::fit(db, first).await?;
    let Start::Chained { on_commit, .. } = start else {
        return db.begin_and_load(&script, first).await.inspect_err(encoding::note_refusal);
    };
    check_depth(db)?;
    let chained = db.chain_and_load(&script, on_commit, first).await;
    chained.map_err(|error| explain_refusal(Dialect::Postgres, error))?.inspect_err(encoding::note_refusal)
}

fn handler_begin(dialect: Dialect, start: &Start<'_>, timeout: Duration) -> String {
    let (commit, settings) = (checked_commit(dialect), handler_settings(dialect, timeout));
    // A chained transaction has the isolation level of the one before. On MySQL it has its settings too.
    match (start, dialect) {
        (Start::Afresh, _) => format!("{}; {settings}", begin_read_committed(dialect)),
        (Start::Chained { .. }, Dialect::Postgres) => format!("{commit} AND CHAIN; {settings}"),
        (Start::Chained { timeout: before, .. }, Dialect::Mysql) => {
            let settings = if *before == timeout { "SAVEPOINT oncebox" } else { &settings };
            format!("{commit} AND CHAIN NO RELEASE; {settings}")
        }
    }
}

/// Gives a transaction from [`begin`] the settings that a handler runs with.
pub(crate) async fn prepare_for_handler(db: &mut dyn Session, timeout: Duration) -> Result<()> {
    let usual_planner = match db.dialect() {
        Dialect::Postgres => {
            "SET LOCAL enable_seqscan TO DEFAULT; SET LOCAL enable_bitmapscan TO DEFAULT; SET LOCAL jit TO DEFAULT; "
        }
        Dialect::Mysql => "",
    };
    db.run_script(&(usual_planner.to_owned() + &handler_settings(db.dialect(), timeout))).await
}

/// The server's timeouts are a little longer than the client's.
fn handler_settings(dialect: Dialect, timeout: Duration) -> String {
    let millis = (timeout + Duration::from_secs(1)).as_millis();
    match dialect {
        Dialect::Postgres => {
            format!("SET LOCAL statement_timeout = {millis}; SET LOCAL idle_in_transaction_session_timeout = {millis}")
        }
        Dialect::Mysql => {
            format!("SET max_execution_time = {millis}, wait_timeout = {}; SAVEPOINT oncebox", millis.div_ceil(1000))
        }
    }
}

//! Implements [`Session`] for a connection of sqlx.
//!
//! sqlx's pool does not look for open transactions. So a session that is dropped inside one has sqlx roll it back, as
//! sqlx's own `Transaction` does, and has the connection closed where it can.

use std::marker::PhantomData;

use futures_util::future::BoxFuture;
use sqlx::{AssertSqlSafe, Connection, SqlSafeStr};
use sqlx_core::transaction::{TransactionManager, begin_ansi_transaction_sql};

use super::SqlxDatabase;
use crate::Result;
use crate::driver::adapters::scripts::{self, MYSQL_CLOSE_AT_ROLLBACK, MYSQL_STAY_OPEN};
use crate::driver::connection::{Holder, Owner};
use crate::driver::session::HandlerSession;
use crate::driver::{Dialect, Row, Session, Statement};

pub(super) struct SqlxSession<DB: SqlxDatabase, H: Holder<Connection = DB::Connection>> {
    pub holder: H,
    /// sqlx's count of transactions when the session was made. Those are the caller's to end.
    callers_depth: usize,
    /// How many transactions and savepoints it has begun, or tried to, and not ended.
    unfinished: u32,
    /// Whether it has set the [spare savepoint](scripts), which sqlx counts and [`Session::transaction_depth`] does not.
    has_spare_savepoint: bool,
    /// sqlx cannot cancel a statement, or name its connection. So a handler's transaction takes a lock with this
    /// number, by which another connection can find it.
    pub lock_id: Option<u64>,
    database: PhantomData<fn() -> DB>,
}

impl<DB: SqlxDatabase, H: Holder<Connection = DB::Connection>> SqlxSession<DB, H> {
    pub(super) fn new(mut holder: H) -> Self {
        let callers_depth = DB::TransactionManager::get_transaction_depth(holder.connection());
        // The lower half of such a UUID has 62 random bits.
        let lock_id = (H::OWNER == Owner::Pool).then(|| uuid::Uuid::now_v7().as_u64_pair().1 & u64::MAX >> 2);
        Self { holder, callers_depth, unfinished: 0, has_spare_savepoint: false, lock_id, database: PhantomData }
    }

    fn drivers_depth(&mut self) -> usize {
        DB::TransactionManager::get_transaction_depth(self.holder.connection())
    }

    async fn drivers_begin(&mut self, script: String) -> Result<()> {
        Ok(DB::TransactionManager::begin(self.holder.connection(), Some(AssertSqlSafe(script).into_sql_str())).await?)
    }

    /// sqlx's count stays as it is, so the new transaction gets all that the old one had. MySQL's lock is the session's.
    pub(super) async fn run_chain(&mut self, script: &str) -> Result<()> {
        let mut script = match (DB::DIALECT, self.lock_id) {
            (Dialect::Postgres, Some(id)) => with_postgres_lock(script, id),
            _ => script.to_owned(),
        };
        // It comes before the inbox row. When sqlx rolls back to it, its count falls, and the COMMIT is then refused.
        if self.has_spare_savepoint {
            script += &format!("; {}", begin_ansi_transaction_sql(1).as_str());
        }
        self.finish_queued().await?;
        self.run_script(&script).await
    }

    /// Queues a rollback of each level that sqlx counts above the caller's.
    fn queue_rollbacks(&mut self) {
        for _ in self.callers_depth..self.drivers_depth() {
            DB::TransactionManager::start_rollback(self.holder.connection());
        }
    }

    /// Waits for what sqlx has queued, such as the rollback of a nested transaction that a handler has dropped. The
    /// server's refusal of that would otherwise fail the next statement.
    async fn finish_queued(&mut self) -> Result<()> {
        loop {
            match self.holder.connection().flush().await {
                Err(sqlx::Error::Database(_)) => {}
                flushed => return Ok(flushed?),
            }
        }
    }
}

impl<DB: SqlxDatabase, H: Holder<Connection = DB::Connection>> Session for SqlxSession<DB, H> {
    fn dialect(&self) -> Dialect {
        DB::DIALECT
    }

    fn execute_as_is<'a>(&'a mut self, statement: Statement<'a>) -> BoxFuture<'a, Result<usize>> {
        DB::execute(self.holder.connection(), statement)
    }

    fn load_as_is<'a>(&'a mut self, statement: Statement<'a>) -> BoxFuture<'a, Result<Vec<Row>>> {
        DB::load(self.holder.connection(), statement)
    }

    fn run_script<'a>(&'a mut self, script: &'a str) -> BoxFuture<'a, Result<()>> {
        DB::run_script(self.holder.connection(), script)
    }

    fn transaction_depth(&mut self) -> Option<u32> {
        self.drivers_depth().saturating_sub(self.has_spare_savepoint.into()).try_into().ok()
    }

    fn begin<'a>(&'a mut self, script: &'a str) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            self.unfinished += 1;
            let script = match (DB::DIALECT, self.lock_id) {
                (Dialect::Mysql, _) if H::OWNER == Owner::Caller => {
                    // On MySQL, sqlx counts a transaction only once the server has answered. One that is cancelled
                    // before that stays open, and must not swallow the writes of the connection's next user.
                    self.drivers_begin("START TRANSACTION READ ONLY".to_owned()).await?;
                    let script = scripts::after_drivers_begin(Dialect::Mysql, script).unwrap_or_default();
                    return self.run_script(&script).await;
                }
                (Dialect::Postgres, Some(id)) => with_postgres_lock(script, id),
                (Dialect::Mysql, Some(id)) => {
                    format!("{MYSQL_CLOSE_AT_ROLLBACK}; {script}; DO get_lock('oncebox-handler:{id}', 0)")
                }
                (Dialect::Postgres | Dialect::Mysql, None) => script.to_owned(),
            };
            self.drivers_begin(script).await
        })
    }

    fn begin_unless_in_raw<'a>(&'a mut self, script: &'a str) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async move {
            match scripts::has_callers_transaction(self).await? {
                true => Ok(false),
                false => self.begin(script).await.map(|()| true),
            }
        })
    }

    fn before_handler(&mut self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            match DB::DIALECT {
                Dialect::Postgres if !self.has_spare_savepoint => {
                    DB::TransactionManager::begin(self.holder.connection(), None).await?;
                    self.has_spare_savepoint = true;
                }
                Dialect::Postgres | Dialect::Mysql => {}
            }
            Ok(())
        })
    }

    fn end<'a>(&'a mut self, script: &'a str) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let mut script = match (DB::DIALECT, self.lock_id) {
                (Dialect::Mysql, _) if H::OWNER == Owner::Caller => format!("{script}; {MYSQL_STAY_OPEN}"),
                (Dialect::Mysql, Some(id)) => {
                    format!("{script}; {MYSQL_STAY_OPEN}; DO release_lock('oncebox-handler:{id}')")
                }
                (Dialect::Postgres | Dialect::Mysql, _) => script.to_owned(),
            };
            if script == "COMMIT" && self.drivers_depth() == 1 {
                DB::TransactionManager::commit(self.holder.connection()).await?;
            } else {
                // Whatever a handler has done to sqlx's count, each level gets an empty transaction to end.
                for level in 0..self.drivers_depth() {
                    script = format!("{script}; {}", begin_ansi_transaction_sql(level).as_str());
                }
                self.finish_queued().await?;
                self.run_script(&script).await?;
                self.queue_rollbacks();
                self.finish_queued().await?;
            }
            (self.unfinished, self.has_spare_savepoint) = (0, false);
            Ok(())
        })
    }

    fn begin_savepoint(&mut self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            self.unfinished += 1;
            match self.drivers_depth() {
                0 => self.run_script(scripts::BEGIN_SAVEPOINT).await,
                _ => Ok(DB::TransactionManager::begin(self.holder.connection(), None).await?),
            }
        })
    }

    fn end_savepoint(&mut self, keeps: bool) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            match self.drivers_depth() {
                0 => self.run_script(scripts::end_savepoint(keeps)).await?,
                _ if keeps => DB::TransactionManager::commit(self.holder.connection()).await?,
                _ => DB::TransactionManager::rollback(self.holder.connection()).await?,
            }
            self.unfinished = self.unfinished.saturating_sub(1);
            Ok(())
        })
    }
}

impl<DB: SqlxDatabase, H: Holder<Connection = DB::Connection>> HandlerSession<DB::Connection> for SqlxSession<DB, H> {
    fn for_handler(&mut self) -> Option<&mut DB::Connection> {
        Some(self.holder.connection())
    }
}

impl<DB: SqlxDatabase, H: Holder<Connection = DB::Connection>> Drop for SqlxSession<DB, H> {
    fn drop(&mut self) {
        if self.unfinished > 0 {
            self.queue_rollbacks();
            self.holder.discard();
        }
    }
}

fn with_postgres_lock(script: &str, id: u64) -> String {
    format!("{script}; SELECT pg_advisory_xact_lock({id})")
}

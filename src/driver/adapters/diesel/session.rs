//! Implements [`Session`] for a connection of diesel-async or of plain diesel.
//!
//! diesel has no stable way to end a transaction with a script, so this file keeps diesel's count by hand. It is the
//! only reason for diesel's unstable feature. A transaction counts as open from before its first statement until its
//! last has succeeded, so that a pool closes the connection after a cancellation or an error.

use std::num::NonZeroU32;

use diesel::QueryResult;
use diesel::connection::{Instrumentation, InstrumentationEvent, TransactionDepthChange, TransactionManagerStatus};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryFutureExt};

use crate::Result;
use crate::driver::adapters::scripts;
use crate::driver::atomic::{MYSQL_FAIL_IN_TRANSACTION, is_autocommit_off};
use crate::driver::{Dialect, Row, Session, Statement};

/// Follows a BEGIN. The two times are equal only in a transaction's first request. In any other the division fails,
/// and the savepoint saves the transaction.
const POSTGRES_FAIL_IN_TRANSACTION: &str = "SAVEPOINT oncebox;
    SELECT 1 / (transaction_timestamp() = statement_timestamp())::integer; RELEASE SAVEPOINT oncebox";

/// What diesel-async's and plain diesel's connections both can do.
pub trait DieselConnection: Send {
    const DIALECT: Dialect;

    fn execute<'a>(&'a mut self, statement: Statement<'a>) -> impl Future<Output = QueryResult<usize>> + Send;
    fn load<'a>(&'a mut self, statement: Statement<'a>) -> impl Future<Output = QueryResult<Vec<Row>>> + Send;
    fn batch_execute(&mut self, script: &str) -> impl Future<Output = QueryResult<()>> + Send;
    fn begin_nested(&mut self) -> impl Future<Output = QueryResult<()>> + Send;
    fn end_nested(&mut self, keeps: bool) -> impl Future<Output = QueryResult<()>> + Send;
    fn status(&mut self) -> &mut TransactionManagerStatus;
    fn is_broken(&mut self) -> bool;
    fn instrumentation(&mut self) -> &mut dyn Instrumentation;
}

pub struct DieselSession<C> {
    pub(super) conn: C,
    /// Whether the open savepoint lies in a transaction that diesel does not know of.
    is_in_raw: bool,
}

impl<C: DieselConnection> DieselSession<C> {
    pub(super) fn new(conn: C) -> Self {
        Self { conn, is_in_raw: false }
    }

    pub(super) fn count_as_open(&mut self) -> QueryResult<()> {
        let state = self.conn.status().transaction_state()?;
        if state.transaction_depth().is_some() {
            return Err(diesel::result::Error::AlreadyInTransaction);
        }
        state.change_transaction_depth(TransactionDepthChange::IncreaseDepth)
    }

    pub(super) fn note_begin(&mut self) -> QueryResult<()> {
        self.count_as_open()?;
        self.conn.instrumentation().on_connection_event(InstrumentationEvent::begin_transaction(NonZeroU32::MIN));
        Ok(())
    }

    /// Tells diesel's instrumentation of a COMMIT AND CHAIN.
    pub(super) fn note_chain(&mut self) {
        let instrumentation = self.conn.instrumentation();
        instrumentation.on_connection_event(InstrumentationEvent::commit_transaction(NonZeroU32::MIN));
        instrumentation.on_connection_event(InstrumentationEvent::begin_transaction(NonZeroU32::MIN));
    }

    fn count_as_closed(&mut self) {
        *self.conn.status() = TransactionManagerStatus::default();
    }

    /// The check travels with the script, so this takes one round trip.
    async fn try_begin(&mut self, script: &str) -> Result<bool> {
        match C::DIALECT {
            Dialect::Postgres => match self.begin(&format!("{script}; {POSTGRES_FAIL_IN_TRANSACTION}")).await {
                Err(error) if error.sql_state() == Some("22012") => {
                    self.run_script("ROLLBACK TO SAVEPOINT oncebox; RELEASE SAVEPOINT oncebox").await.map(|()| false)
                }
                // The caller's transaction had failed before.
                Err(error) if error.sql_state() == Some("25P02") => Ok(false),
                begun => begun.map(|()| true),
            },
            Dialect::Mysql => match self.begin(&format!("{MYSQL_FAIL_IN_TRANSACTION}; {script}")).await {
                Err(error) if error.sql_state() == Some("25001") => match is_autocommit_off(self).await? {
                    // A mere read has begun that transaction.
                    true => self.run_script(script).await.map(|()| true),
                    false => Ok(false),
                },
                begun => begun.map(|()| true),
            },
        }
    }
}

impl<C: DieselConnection> Session for DieselSession<C> {
    fn dialect(&self) -> Dialect {
        C::DIALECT
    }

    fn execute_as_is<'a>(&'a mut self, statement: Statement<'a>) -> BoxFuture<'a, Result<usize>> {
        self.conn.execute(statement).err_into().boxed()
    }

    fn load_as_is<'a>(&'a mut self, statement: Statement<'a>) -> BoxFuture<'a, Result<Vec<Row>>> {
        self.conn.load(statement).err_into().boxed()
    }

    fn run_script<'a>(&'a mut self, script: &'a str) -> BoxFuture<'a, Result<()>> {
        self.conn.batch_execute(script).err_into().boxed()
    }

    fn transaction_depth(&mut self) -> Option<u32> {
        self.conn.status().transaction_depth().ok().map(|depth| depth.map_or(0, u32::from))
    }

    fn has_unfinished_transaction(&mut self) -> bool {
        self.conn.is_broken()
    }

    fn begin<'a>(&'a mut self, script: &'a str) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            self.note_begin()?;
            Ok(self.conn.batch_execute(script).await?)
        })
    }

    fn begin_unless_in_raw<'a>(&'a mut self, script: &'a str) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async move {
            let has_begun = self.try_begin(script).await?;
            if !has_begun {
                self.count_as_closed();
            }
            Ok(has_begun)
        })
    }

    fn end<'a>(&'a mut self, script: &'a str) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            self.conn.batch_execute(script).await?;
            self.count_as_closed();
            let ended = match script.starts_with("ROLLBACK") {
                true => InstrumentationEvent::rollback_transaction,
                false => InstrumentationEvent::commit_transaction,
            };
            self.conn.instrumentation().on_connection_event(ended(NonZeroU32::MIN));
            Ok(())
        })
    }

    fn begin_savepoint(&mut self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            if self.transaction_depth() != Some(0) {
                return Ok(self.conn.begin_nested().await?);
            }
            self.conn.batch_execute(scripts::BEGIN_SAVEPOINT).await?;
            self.is_in_raw = true;
            Ok(self.count_as_open()?)
        })
    }

    fn end_savepoint(&mut self, keeps: bool) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            if !std::mem::take(&mut self.is_in_raw) {
                return Ok(self.conn.end_nested(keeps).await?);
            }
            let ended = self.conn.batch_execute(scripts::end_savepoint(keeps)).await;
            self.count_as_closed();
            Ok(ended?)
        })
    }
}

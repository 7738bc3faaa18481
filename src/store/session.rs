//! The seam between the store and a diesel connection.

use diesel::QueryResult;
use diesel_async::{AsyncConnection, TransactionManager};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::statement::FromCell;
use super::{Row, Statement};
use crate::Result;

/// A diesel-async connection to a supported database, or a pool's guard around one.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    note = "oncebox needs a diesel-async connection, such as `AsyncPgConnection` with the `postgres` feature"
)]
pub trait Connection: Session {}

impl<C: Session> Connection for C {}

/// The few things that the store asks of a connection.
pub trait Session: Send {
    fn run_statement<'a>(&'a mut self, statement: Statement<'a>) -> BoxFuture<'a, QueryResult<usize>>;
    fn load_rows<'a>(&'a mut self, statement: Statement<'a>) -> BoxFuture<'a, QueryResult<Vec<Row>>>;
    fn run_script<'a>(&'a mut self, script: &'a str) -> BoxFuture<'a, QueryResult<()>>;
    fn begin_transaction(&mut self) -> BoxFuture<'_, QueryResult<()>>;
    fn commit_transaction(&mut self) -> BoxFuture<'_, QueryResult<()>>;
    fn rollback_transaction(&mut self) -> BoxFuture<'_, QueryResult<()>>;
    /// Open transactions and savepoints; `None` if diesel has lost count.
    fn transaction_depth(&mut self) -> Option<u32>;
    /// Whether a transaction other than diesel's test transaction is open, or was cancelled.
    fn has_unfinished_transaction(&mut self) -> bool;
}

/// What differs between databases below the SQL: binding values and reading rows.
pub trait Backend: diesel::backend::Backend {
    fn run<'a, C: AsyncConnection<Backend = Self>>(
        conn: &'a mut C,
        statement: Statement<'a>,
    ) -> BoxFuture<'a, QueryResult<usize>>;
    fn load<'a, C: AsyncConnection<Backend = Self>>(
        conn: &'a mut C,
        statement: Statement<'a>,
    ) -> BoxFuture<'a, QueryResult<Vec<Row>>>;
}

impl<C: AsyncConnection<Backend: Backend>> Session for C {
    fn run_statement<'a>(&'a mut self, statement: Statement<'a>) -> BoxFuture<'a, QueryResult<usize>> {
        C::Backend::run(self, statement)
    }

    fn load_rows<'a>(&'a mut self, statement: Statement<'a>) -> BoxFuture<'a, QueryResult<Vec<Row>>> {
        C::Backend::load(self, statement)
    }

    fn run_script<'a>(&'a mut self, script: &'a str) -> BoxFuture<'a, QueryResult<()>> {
        self.batch_execute(script).boxed()
    }

    fn begin_transaction(&mut self) -> BoxFuture<'_, QueryResult<()>> {
        C::TransactionManager::begin_transaction(self).boxed()
    }

    fn commit_transaction(&mut self) -> BoxFuture<'_, QueryResult<()>> {
        C::TransactionManager::commit_transaction(self).boxed()
    }

    fn rollback_transaction(&mut self) -> BoxFuture<'_, QueryResult<()>> {
        C::TransactionManager::rollback_transaction(self).boxed()
    }

    fn transaction_depth(&mut self) -> Option<u32> {
        let depth = C::TransactionManager::transaction_manager_status_mut(self).transaction_depth();
        depth.ok().map(|depth| depth.map_or(0, u32::from))
    }

    fn has_unfinished_transaction(&mut self) -> bool {
        C::TransactionManager::is_broken_transaction_manager(self)
    }
}

impl dyn Session + '_ {
    /// Returns the number of rows changed.
    pub(super) async fn execute(&mut self, statement: Statement<'_>) -> Result<usize> {
        Ok(self.run_statement(statement).await?)
    }

    #[cfg(feature = "kafka")]
    pub(super) async fn rows<T>(
        &mut self,
        statement: Statement<'_>,
        read: fn(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.load_rows(statement).await?.iter_mut().map(read).collect()
    }

    pub(super) async fn first<T>(
        &mut self,
        statement: Statement<'_>,
        read: fn(&mut Row) -> Result<T>,
    ) -> Result<Option<T>> {
        self.load_rows(statement).await?.first_mut().map(read).transpose()
    }

    pub(super) async fn value<T: FromCell>(&mut self, statement: Statement<'_>) -> Result<Option<T>> {
        self.first(statement, Row::next).await
    }

    /// Ends the innermost transaction: commits it after a success, rolls it back after an error.
    pub(crate) async fn end_transaction<T>(&mut self, result: Result<T>) -> Result<T> {
        if result.is_ok() {
            self.commit_transaction().await?;
        } else {
            // The first error says more, and diesel marks a connection that cannot roll back.
            self.rollback_transaction().await.ok();
        }
        result
    }
}

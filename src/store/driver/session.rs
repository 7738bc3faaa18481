//! The seam between the store and a diesel connection.

use diesel::QueryResult;
use diesel::connection::{Instrumentation, LoadConnection, TransactionManagerStatus};
use diesel_async::{AsyncConnection, TransactionManager};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::dialect::Dialect;
use super::encoding;
use super::statement::{FromCell, Row, Statement};
use crate::Result;

/// A diesel-async connection to a supported database, or a pool's guard around one.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    note = "oncebox needs a diesel-async connection, such as `AsyncPgConnection` with the `postgres` feature; \
            for plain diesel, call the `_blocking` form"
)]
pub trait Connection: Session {}

impl<C: Session> Connection for C {}

/// The few things that the store asks of a connection. It runs statements through the methods of
/// `dyn Session`, which make their texts storable first.
#[doc(hidden)]
pub trait Session: Send {
    fn dialect(&self) -> Dialect;
    fn run_as_is<'a>(&'a mut self, statement: Statement<'a>) -> BoxFuture<'a, QueryResult<usize>>;
    fn load_as_is<'a>(&'a mut self, statement: Statement<'a>) -> BoxFuture<'a, QueryResult<Vec<Row>>>;
    fn run_script<'a>(&'a mut self, script: &'a str) -> BoxFuture<'a, QueryResult<()>>;
    fn begin_transaction(&mut self) -> BoxFuture<'_, QueryResult<()>>;
    fn commit_transaction(&mut self) -> BoxFuture<'_, QueryResult<()>>;
    fn rollback_transaction(&mut self) -> BoxFuture<'_, QueryResult<()>>;
    fn transaction_status(&mut self) -> &mut TransactionManagerStatus;
    /// Whether a transaction other than diesel's test transaction is open, or was cancelled.
    fn has_unfinished_transaction(&mut self) -> bool;
    fn observer(&mut self) -> &mut dyn Instrumentation;
}

/// What differs between databases below the SQL: binding values and reading rows.
pub trait Backend: diesel::backend::Backend {
    const DIALECT: Dialect;

    fn run<'a, C: AsyncConnection<Backend = Self>>(
        conn: &'a mut C,
        statement: Statement<'a>,
    ) -> BoxFuture<'a, QueryResult<usize>>;
    fn load<'a, C: AsyncConnection<Backend = Self>>(
        conn: &'a mut C,
        statement: Statement<'a>,
    ) -> BoxFuture<'a, QueryResult<Vec<Row>>>;
    fn run_blocking(conn: &mut impl LoadConnection<Backend = Self>, statement: Statement<'_>) -> QueryResult<usize>;
    fn load_blocking(conn: &mut impl LoadConnection<Backend = Self>, statement: Statement<'_>)
    -> QueryResult<Vec<Row>>;
}

/// The bodies are the same for each database, but diesel's bounds hold only for a named one.
#[cfg(any(feature = "postgres", feature = "mysql"))]
macro_rules! backend {
    ($backend:ty, $dialect:expr) => {
        impl super::session::Backend for $backend {
            const DIALECT: Dialect = $dialect;

            fn run<'a, C: diesel_async::AsyncConnection<Backend = Self>>(
                conn: &'a mut C,
                statement: Statement<'a>,
            ) -> futures_util::future::BoxFuture<'a, QueryResult<usize>> {
                Box::pin(diesel_async::methods::ExecuteDsl::execute(statement, conn))
            }

            fn load<'a, C: diesel_async::AsyncConnection<Backend = Self>>(
                conn: &'a mut C,
                statement: Statement<'a>,
            ) -> futures_util::future::BoxFuture<'a, QueryResult<Vec<Row>>> {
                let loading = diesel_async::methods::LoadQuery::<C, Row>::internal_load(statement, conn);
                Box::pin(futures_util::TryFutureExt::and_then(loading, futures_util::TryStreamExt::try_collect))
            }

            fn run_blocking(
                conn: &mut impl diesel::connection::LoadConnection<Backend = Self>,
                statement: Statement<'_>,
            ) -> QueryResult<usize> {
                diesel::RunQueryDsl::execute(statement, conn)
            }

            fn load_blocking(
                conn: &mut impl diesel::connection::LoadConnection<Backend = Self>,
                statement: Statement<'_>,
            ) -> QueryResult<Vec<Row>> {
                diesel::RunQueryDsl::load(statement, conn)
            }
        }
    };
}
#[cfg(any(feature = "postgres", feature = "mysql"))]
pub(super) use backend;

impl<C: AsyncConnection<Backend: Backend>> Session for C {
    fn dialect(&self) -> Dialect {
        C::Backend::DIALECT
    }

    fn run_as_is<'a>(&'a mut self, statement: Statement<'a>) -> BoxFuture<'a, QueryResult<usize>> {
        C::Backend::run(self, statement)
    }

    fn load_as_is<'a>(&'a mut self, statement: Statement<'a>) -> BoxFuture<'a, QueryResult<Vec<Row>>> {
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

    fn transaction_status(&mut self) -> &mut TransactionManagerStatus {
        C::TransactionManager::transaction_manager_status_mut(self)
    }

    fn has_unfinished_transaction(&mut self) -> bool {
        C::TransactionManager::is_broken_transaction_manager(self)
    }

    fn observer(&mut self) -> &mut dyn Instrumentation {
        self.instrumentation()
    }
}

impl dyn Session + '_ {
    /// Open transactions and savepoints; `None` if diesel has lost count.
    pub(crate) fn transaction_depth(&mut self) -> Option<u32> {
        self.transaction_status().transaction_depth().ok().map(|depth| depth.map_or(0, u32::from))
    }

    /// Like [`execute`](Self::execute), for a caller that tells diesel's errors apart.
    pub(in crate::store) async fn run_statement(&mut self, statement: Statement<'_>) -> QueryResult<usize> {
        let statement = encoding::fit(self, statement).await?;
        self.run_as_is(statement).await.inspect_err(encoding::note_refusal)
    }

    pub(in crate::store) async fn load_rows(&mut self, statement: Statement<'_>) -> QueryResult<Vec<Row>> {
        let statement = encoding::fit(self, statement).await?;
        self.load_as_is(statement).await.inspect_err(encoding::note_refusal)
    }

    /// Returns the number of rows changed.
    pub(in crate::store) async fn execute(&mut self, statement: Statement<'_>) -> Result<usize> {
        Ok(self.run_statement(statement).await?)
    }

    pub(in crate::store) async fn rows<T>(
        &mut self,
        statement: Statement<'_>,
        read: fn(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.load_rows(statement).await?.iter_mut().map(read).collect()
    }

    pub(in crate::store) async fn first<T>(
        &mut self,
        statement: Statement<'_>,
        read: fn(&mut Row) -> Result<T>,
    ) -> Result<Option<T>> {
        self.load_rows(statement).await?.first_mut().map(read).transpose()
    }

    pub(in crate::store) async fn value<T: FromCell>(&mut self, statement: Statement<'_>) -> Result<Option<T>> {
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

//! Wraps a plain diesel connection as a [`DieselConnection`] whose futures are ready at once.
//!
//! The `_blocking` calls therefore run the same code as the others, and need no async runtime.

use diesel::QueryResult;
use diesel::connection::{Instrumentation, LoadConnection, TransactionManager, TransactionManagerStatus};
use futures_util::FutureExt;

use super::backend::Backend;
use super::session::{DieselConnection, DieselSession};
use crate::driver::{Dialect, Row, Session, Statement};
use crate::{Error, ErrorKind, Result};

/// A plain diesel connection to a supported database, or an r2d2 pool's guard around one.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    note = "this call needs a plain diesel connection, such as `PgConnection` with oncebox's `postgres` feature"
)]
pub trait BlockingConnection: LoadConnection<Backend: Backend> {}

impl<C: LoadConnection<Backend: Backend>> BlockingConnection for C {}

pub(crate) fn session(conn: &mut impl BlockingConnection) -> impl Session {
    DieselSession::new(Blocking(conn))
}

/// Runs a future that waits for nothing but a blocking [`session`].
pub(crate) fn finish<T, E: From<Error>>(work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    work.now_or_never().unwrap_or_else(|| Err(Error::new(ErrorKind::Fatal, "a blocking call needed a runtime").into()))
}

struct Blocking<'c, C>(&'c mut C);

/// libmysqlclient keeps a prepared statement's last error, and diesel reports it for every later run.
/// After one duplicate, every message would count as a duplicate.
fn for_client_library(dialect: Dialect, statement: Statement<'_>) -> Statement<'_> {
    match dialect {
        Dialect::Postgres => statement,
        Dialect::Mysql => statement.uncached(),
    }
}

impl<C: BlockingConnection> DieselConnection for Blocking<'_, C> {
    const DIALECT: Dialect = C::Backend::DIALECT;

    async fn execute<'a>(&'a mut self, statement: Statement<'a>) -> QueryResult<usize> {
        C::Backend::execute_blocking(self.0, for_client_library(Self::DIALECT, statement))
    }

    async fn load<'a>(&'a mut self, statement: Statement<'a>) -> QueryResult<Vec<Row>> {
        C::Backend::load_blocking(self.0, for_client_library(Self::DIALECT, statement))
    }

    async fn batch_execute(&mut self, script: &str) -> QueryResult<()> {
        self.0.batch_execute(script)
    }

    async fn begin_nested(&mut self) -> QueryResult<()> {
        C::TransactionManager::begin_transaction(self.0)
    }

    async fn end_nested(&mut self, keeps: bool) -> QueryResult<()> {
        match keeps {
            true => C::TransactionManager::commit_transaction(self.0),
            false => C::TransactionManager::rollback_transaction(self.0),
        }
    }

    fn status(&mut self) -> &mut TransactionManagerStatus {
        C::TransactionManager::transaction_manager_status_mut(self.0)
    }

    fn is_broken(&mut self) -> bool {
        C::TransactionManager::is_broken_transaction_manager(self.0)
    }

    fn instrumentation(&mut self) -> &mut dyn Instrumentation {
        self.0.instrumentation()
    }
}

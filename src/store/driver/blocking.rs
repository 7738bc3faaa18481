//! A plain diesel connection as a [`Session`] whose futures are ready at once.

use diesel::QueryResult;
use diesel::connection::{Instrumentation, LoadConnection, TransactionManager, TransactionManagerStatus};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, lazy};

use super::dialect::Dialect;
use super::session::{Backend, Session};
use super::statement::{Row, Statement};
use crate::{Error, ErrorKind, Result};

/// A plain diesel connection to a supported database, or an r2d2 pool's guard around one.
///
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    note = "this call needs a plain diesel connection, such as `PgConnection` with oncebox's `postgres` feature"
)]
pub trait BlockingConnection: LoadConnection<Backend: Backend> {}

impl<C: LoadConnection<Backend: Backend>> BlockingConnection for C {}

pub(crate) struct Blocking<'c, C>(pub &'c mut C);

/// Runs a future that waits for nothing but a [`Blocking`] session.
pub(crate) fn finish<T, E: From<Error>>(work: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    work.now_or_never().unwrap_or_else(|| Err(Error::new(ErrorKind::Fatal, "a blocking call needed a runtime").into()))
}

/// libmysqlclient keeps a prepared statement's last error, and diesel reports it for every later run.
/// After one duplicate, every message would count as a duplicate.
fn for_driver<C: BlockingConnection>(statement: Statement<'_>) -> Statement<'_> {
    if C::Backend::DIALECT == Dialect::Mysql { statement.push("") } else { statement }
}

impl<C: BlockingConnection> Session for Blocking<'_, C> {
    fn dialect(&self) -> Dialect {
        C::Backend::DIALECT
    }

    fn run_as_is<'a>(&'a mut self, statement: Statement<'a>) -> BoxFuture<'a, QueryResult<usize>> {
        lazy(|_| C::Backend::run_blocking(self.0, for_driver::<C>(statement))).boxed()
    }

    fn load_as_is<'a>(&'a mut self, statement: Statement<'a>) -> BoxFuture<'a, QueryResult<Vec<Row>>> {
        lazy(|_| C::Backend::load_blocking(self.0, for_driver::<C>(statement))).boxed()
    }

    fn run_script<'a>(&'a mut self, script: &'a str) -> BoxFuture<'a, QueryResult<()>> {
        lazy(|_| self.0.batch_execute(script)).boxed()
    }

    fn begin_transaction(&mut self) -> BoxFuture<'_, QueryResult<()>> {
        lazy(|_| C::TransactionManager::begin_transaction(self.0)).boxed()
    }

    fn commit_transaction(&mut self) -> BoxFuture<'_, QueryResult<()>> {
        lazy(|_| C::TransactionManager::commit_transaction(self.0)).boxed()
    }

    fn rollback_transaction(&mut self) -> BoxFuture<'_, QueryResult<()>> {
        lazy(|_| C::TransactionManager::rollback_transaction(self.0)).boxed()
    }

    fn transaction_status(&mut self) -> &mut TransactionManagerStatus {
        C::TransactionManager::transaction_manager_status_mut(self.0)
    }

    fn has_unfinished_transaction(&mut self) -> bool {
        C::TransactionManager::is_broken_transaction_manager(self.0)
    }

    fn observer(&mut self) -> &mut dyn Instrumentation {
        self.0.instrumentation()
    }
}

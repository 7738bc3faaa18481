//! Wraps any connection of diesel-async, or a pool's guard around one, as a [`DieselConnection`]. The session is
//! written once on that trait, for this kind of connection and for the blocking one.

use diesel::QueryResult;
use diesel::connection::{Instrumentation, TransactionManagerStatus};
use diesel_async::{AsyncConnection, TransactionManager};

use super::backend::Backend;
use super::session::{DieselConnection, DieselSession};
use crate::driver::connection::{Adapt, Driver, Holder, Owner, Sealed};
use crate::driver::session::HandlerSession;
use crate::driver::{Dialect, Row, Statement};

/// diesel-async, with the `postgres` or the `mysql` feature.
///
/// It takes any of diesel-async's connections, or a pool's guard around one. A handler gets that same connection.
#[derive(Debug)]
pub enum DieselAsync {}

impl Sealed for DieselAsync {}

impl Driver for DieselAsync {
    type Transaction<'c, C> = C;
}

impl<C: AsyncConnection<Backend: Backend>> Adapt<DieselAsync> for C {
    fn session<'c>(conn: &'c mut Self) -> impl HandlerSession<C> + 'c {
        DieselSession::new(Asynchronous(conn))
    }
}

pub struct Asynchronous<H: Holder<Connection: AsyncConnection<Backend: Backend>>>(pub(super) H);

type Manager<H> = <<H as Holder>::Connection as AsyncConnection>::TransactionManager;

impl<C: AsyncConnection<Backend: Backend>, H: Holder<Connection = C>> HandlerSession<C>
    for DieselSession<Asynchronous<H>>
{
    fn for_handler(&mut self) -> Option<&mut C> {
        Some(self.conn.0.connection())
    }
}

impl<B: Backend, H: Holder<Connection: AsyncConnection<Backend = B>>> DieselConnection for Asynchronous<H> {
    const DIALECT: Dialect = B::DIALECT;

    fn execute<'a>(&'a mut self, statement: Statement<'a>) -> impl Future<Output = QueryResult<usize>> + Send {
        B::execute(self.0.connection(), statement)
    }

    fn load<'a>(&'a mut self, statement: Statement<'a>) -> impl Future<Output = QueryResult<Vec<Row>>> + Send {
        B::load(self.0.connection(), statement)
    }

    fn batch_execute(&mut self, script: &str) -> impl Future<Output = QueryResult<()>> + Send {
        diesel_async::SimpleAsyncConnection::batch_execute(self.0.connection(), script)
    }

    fn begin_nested(&mut self) -> impl Future<Output = QueryResult<()>> + Send {
        Manager::<H>::begin_transaction(self.0.connection())
    }

    async fn end_nested(&mut self, keeps: bool) -> QueryResult<()> {
        match keeps {
            true => Manager::<H>::commit_transaction(self.0.connection()).await,
            false => Manager::<H>::rollback_transaction(self.0.connection()).await,
        }
    }

    fn status(&mut self) -> &mut TransactionManagerStatus {
        Manager::<H>::transaction_manager_status_mut(self.0.connection())
    }

    fn is_broken(&mut self) -> bool {
        Manager::<H>::is_broken_transaction_manager(self.0.connection())
    }

    fn instrumentation(&mut self) -> &mut dyn Instrumentation {
        self.0.connection().instrumentation()
    }
}

impl<H: Holder<Connection: AsyncConnection<Backend: Backend>>> Drop for Asynchronous<H> {
    fn drop(&mut self) {
        // A caller's connection is not asked: diesel-async's `SyncConnectionWrapper` would panic while it is busy.
        if H::OWNER == Owner::Pool && Manager::<H>::is_broken_transaction_manager(self.0.connection()) {
            self.0.discard();
        }
    }
}

//! Gives diesel-async's two connections what a relay and a consumer need beyond a [`Session`]: to cancel a running
//! statement, and to begin a transaction together with its first statement. diesel has no trait for either.

use diesel_async::AsyncConnection;
use futures_util::future::BoxFuture;

use super::DieselAsync;
use super::asynchronous::Asynchronous;
use super::backend::Backend;
use super::session::DieselSession;
use crate::Result;
use crate::driver::connection::Holder;
use crate::driver::pool::{Poolable, PooledConnection, PooledSession};
use crate::driver::{Row, Session, Statement};

/// What only a connection of a known type can do.
pub trait KnownConnection: AsyncConnection<Backend: Backend> + 'static {
    fn cancel(&self) -> BoxFuture<'static, ()>;

    /// Calls `after_script` once the script has succeeded. The outer error is the script's.
    fn load_after_script<'a>(
        &'a mut self,
        script: &'a str,
        after_script: &'a mut (dyn FnMut() + Send),
        statement: Statement<'a>,
    ) -> BoxFuture<'a, Result<Result<Vec<Row>>>>;
}

impl<C: KnownConnection> Poolable<DieselAsync> for C {
    fn pooled(holder: impl Holder<Connection = C> + 'static) -> Box<dyn PooledConnection<C>> {
        Box::new(DieselSession::new(Asynchronous(holder)))
    }
}

impl<C: KnownConnection, H: Holder<Connection = C> + 'static> PooledConnection<C> for DieselSession<Asynchronous<H>> {
    fn connection(&mut self) -> &mut C {
        self.conn.0.connection()
    }

    fn session(&mut self) -> &mut (dyn PooledSession + 'static) {
        self
    }

    fn into_session(self: Box<Self>) -> Box<dyn Session> {
        self
    }
}

impl<C: KnownConnection, H: Holder<Connection = C>> PooledSession for DieselSession<Asynchronous<H>> {
    fn cancel(&mut self) -> BoxFuture<'static, ()> {
        C::cancel(self.conn.0.connection())
    }

    fn begin_and_load<'a>(&'a mut self, script: &'a str, first: Statement<'a>) -> BoxFuture<'a, Result<Vec<Row>>> {
        Box::pin(async move {
            self.note_begin()?;
            C::load_after_script(self.conn.0.connection(), script, &mut || (), first).await?
        })
    }

    fn chain<'a>(&'a mut self, script: &'a str) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move { self.run_script(script).await.map(|()| self.note_chain()) })
    }

    fn chain_and_load<'a>(
        &'a mut self,
        script: &'a str,
        on_commit: &'a mut (dyn FnMut() + Send),
        first: Statement<'a>,
    ) -> BoxFuture<'a, Result<Result<Vec<Row>>>> {
        Box::pin(async move {
            C::load_after_script(self.conn.0.connection(), script, on_commit, first)
                .await
                .inspect(|_| self.note_chain())
        })
    }
}

#[cfg(feature = "postgres")]
impl KnownConnection for diesel_async::AsyncPgConnection {
    fn cancel(&self) -> BoxFuture<'static, ()> {
        let token = self.cancel_token();
        Box::pin(async move {
            // The request holds only the session's cancel key, which libpq sends in the clear too.
            // The token refuses that if its connection required TLS, whose set-up is slow.
            if token.cancel_query(tokio_postgres::NoTls).await.is_err()
                && let Ok(tls) = super::connect::postgres::tls::unverified()
            {
                token.cancel_query(tls).await.ok();
            }
        })
    }

    fn load_after_script<'a>(
        &'a mut self,
        script: &'a str,
        after_script: &'a mut (dyn FnMut() + Send),
        statement: Statement<'a>,
    ) -> BoxFuture<'a, Result<Result<Vec<Row>>>> {
        use diesel::deserialize::QueryableByName;
        use diesel::result::Error::DeserializationError;
        use diesel_async::{AsyncConnectionCore, SimpleAsyncConnection};
        use futures_util::{FutureExt, TryFutureExt, TryStreamExt};
        let mut shared = &*self;
        let build = |row| std::future::ready(Row::build(&row).map_err(DeserializationError));
        let rows = shared.load(statement).and_then(move |rows| rows.and_then(build).try_collect()).boxed();
        Box::pin(async move {
            // Each sends its request when it is first polled, so both travel together. The script must go first, or
            // in a chain the statement would run in the transaction before.
            let (ran, rows) = tokio::join!(biased; shared.batch_execute(script).map_ok(|()| after_script()), rows);
            ran?;
            Ok(rows.map_err(Into::into))
        })
    }
}

#[cfg(feature = "mysql")]
impl KnownConnection for diesel_async::AsyncMysqlConnection {
    fn cancel(&self) -> BoxFuture<'static, ()> {
        let token = self.cancel_token();
        Box::pin(async move { drop(token.cancel_query().await) })
    }

    fn load_after_script<'a>(
        &'a mut self,
        script: &'a str,
        after_script: &'a mut (dyn FnMut() + Send),
        statement: Statement<'a>,
    ) -> BoxFuture<'a, Result<Result<Vec<Row>>>> {
        Box::pin(async move {
            diesel_async::SimpleAsyncConnection::batch_execute(self, script).await?;
            after_script();
            Ok(<diesel::mysql::Mysql as Backend>::load(self, statement).await.map_err(Into::into))
        })
    }
}

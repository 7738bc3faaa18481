//! Implements [`Pool`] for sqlx's pools. A connection that is discarded is closed, and never returns to the pool.

use std::time::Duration;

use futures_util::future::BoxFuture;
use sqlx::ConnectOptions;
use sqlx::pool::PoolConnection;

use super::session::SqlxSession;
use super::{Sqlx, SqlxDatabase};
use crate::driver::connection::Holder;
use crate::driver::pool::{Pool, Poolable, PooledConnection, PooledSession};
use crate::driver::{Dialect, Session};
use crate::{BoxError, Connection};

/// sqlx tries a server that refuses connections again and again, for this long.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

impl<DB: SqlxDatabase<Connection: Connection<Sqlx<DB>>>> Pool<Sqlx<DB>> for sqlx::Pool<DB> {
    type Connection = DB::Connection;
    type Guard = PoolConnection<DB>;

    async fn acquire(&self) -> Result<Self::Guard, BoxError> {
        Ok(sqlx::Pool::acquire(self).await?)
    }

    /// A second pool with the same options runs the `after_connect` hook, which may set a role or a `search_path`.
    async fn connect_unpooled(&self) -> Result<Self::Connection, BoxError> {
        let options = self.options().clone().min_connections(0).max_connections(1).acquire_timeout(CONNECT_TIMEOUT);
        match options.connect_lazy_with((*self.connect_options()).clone()).acquire().await {
            // The pool does not say why it got no connection.
            Err(timeout @ sqlx::Error::PoolTimedOut) => {
                Err(self.connect_options().connect().await.err().unwrap_or(timeout).into())
            }
            acquired => Ok(acquired?.detach()),
        }
    }

    fn discard(&self, guard: Self::Guard) {
        drop(guard.detach());
    }
}

impl<DB: SqlxDatabase<Connection = C>, C: Send + 'static> Poolable<Sqlx<DB>> for C {
    fn pooled(holder: impl Holder<Connection = C> + 'static) -> Box<dyn PooledConnection<C>> {
        Box::new(SqlxSession::<DB, _>::new(holder))
    }
}

impl<DB: SqlxDatabase, H: Holder<Connection = DB::Connection> + 'static> PooledConnection<DB::Connection>
    for SqlxSession<DB, H>
{
    fn connection(&mut self) -> &mut DB::Connection {
        self.holder.connection()
    }

    fn session(&mut self) -> &mut (dyn PooledSession + 'static) {
        self
    }

    fn into_session(self: Box<Self>) -> Box<dyn Session> {
        self
    }
}

impl<DB: SqlxDatabase, H: Holder<Connection = DB::Connection>> PooledSession for SqlxSession<DB, H> {
    fn chain<'a>(&'a mut self, script: &'a str) -> BoxFuture<'a, crate::Result<()>> {
        Box::pin(self.run_chain(script))
    }

    fn cancel(&mut self) -> BoxFuture<'static, ()> {
        let script = self.lock_id.map(|id| match DB::DIALECT {
            Dialect::Postgres => format!(
                "SELECT pg_cancel_backend(pid) FROM pg_locks
                 WHERE locktype = 'advisory' AND classid = '{}' AND objid = '{}' AND objsubid = 1",
                id >> 32,
                id as u32
            ),
            Dialect::Mysql => format!("KILL QUERY is_used_lock('oncebox-handler:{id}')"),
        });
        let opening = self.holder.open_another();
        Box::pin(async move {
            if let Some((script, opening)) = script.zip(opening)
                && let Ok(mut other) = opening.await
            {
                other.run_script(&script).await.ok();
            }
        })
    }
}

//! Defines the trait through which the relay and the consumer get their connections.
//!
//! A connection that is given back in the middle of a transaction, as after a timeout or a cancellation, is closed.
//! No pool is trusted to notice that by itself.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::connection::{Connection, Driver, Holder, Owned, Owner};
use super::{DieselAsync, Row, Session, Statement};
use crate::model::error::describe;
use crate::model::text::sanitize;
use crate::{BoxError, Error, ErrorKind, Result};

/// Some pools would wait for ever, and nothing would report that.
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(30);

/// A pool that a [`Relay`](crate::Relay) or a [`Consumer`](crate::Consumer) can run on.
///
/// diesel-async's bb8 pool is one, and with their features so are its deadpool pool and sqlx's pools. Implement it for
/// a pool of your own, whose connections are diesel-async's or, as a `Pool<Sqlx<Postgres>>` for example, sqlx's.
///
/// ```
/// use diesel_async::{AsyncConnection, AsyncPgConnection};
/// use oncebox::BoxError;
///
/// /// The simplest pool keeps nothing.
/// struct ConnectEachTime(String);
///
/// impl oncebox::Pool for ConnectEachTime {
///     type Connection = AsyncPgConnection;
///     type Guard = Box<AsyncPgConnection>;
///
///     async fn acquire(&self) -> Result<Self::Guard, BoxError> {
///         self.connect_unpooled().await.map(Box::new)
///     }
///
///     async fn connect_unpooled(&self) -> Result<Self::Connection, BoxError> {
///         Ok(AsyncPgConnection::establish(&self.0).await?)
///     }
///
///     fn discard(&self, guard: Self::Guard) {
///         drop(guard);
///     }
/// }
/// ```
pub trait Pool<D: Driver = DieselAsync>: Send + Sync + 'static {
    /// The connection that handlers get: `AsyncPgConnection`, `AsyncMysqlConnection`, or sqlx's `PgConnection` or
    /// `MySqlConnection`.
    type Connection: Connection<D> + Poolable<D> + 'static;

    /// Has one of the pool's connections, and gives it back when it is dropped.
    type Guard: std::ops::DerefMut<Target = Self::Connection> + Send + 'static;

    /// Takes a connection out of the pool. The future may be cancelled, and is after 30 s. An error counts as an
    /// outage, and its text is logged.
    fn acquire(&self) -> impl Future<Output = Result<Self::Guard, BoxError>> + Send;

    /// Opens a connection that is set up like the pool's, and does not count against its size. Background tasks use
    /// these, so that busy handlers cannot starve them.
    fn connect_unpooled(&self) -> impl Future<Output = Result<Self::Connection, BoxError>> + Send;

    /// Closes a connection that must not be used again, since it may be inside a transaction or a statement.
    fn discard(&self, guard: Self::Guard);
}

/// What an adapter implements for the connections that a [`Pool`] may have.
pub trait Poolable<D>: Sized + Send {
    fn pooled(holder: impl Holder<Connection = Self> + 'static) -> Box<dyn PooledConnection<Self>>;
}

/// A session on a pool's connection.
pub trait PooledSession: Session {
    /// Asks the server to stop the running statement, which would keep its locks after a disconnect.
    fn cancel(&mut self) -> BoxFuture<'static, ()>;

    /// [`Session::begin`] and the first statement. A driver that sends both at once may run the statement though the
    /// script has failed.
    fn begin_and_load<'a>(&'a mut self, script: &'a str, first: Statement<'a>) -> BoxFuture<'a, Result<Vec<Row>>> {
        Box::pin(async move {
            self.begin(script).await?;
            self.load_as_is(first).await
        })
    }

    /// Runs a script that commits a handler's transaction and begins another. A transaction still counts as open,
    /// after an error too.
    fn chain<'a>(&'a mut self, script: &'a str) -> BoxFuture<'a, Result<()>>;

    /// [`chain`](Self::chain) and the first statement, as in [`begin_and_load`](Self::begin_and_load). `on_commit` is
    /// called once the script has succeeded, however long the statement takes. The outer error is the script's.
    fn chain_and_load<'a>(
        &'a mut self,
        script: &'a str,
        on_commit: &'a mut (dyn FnMut() + Send),
        first: Statement<'a>,
    ) -> BoxFuture<'a, Result<Result<Vec<Row>>>> {
        Box::pin(async move {
            self.chain(script).await?;
            on_commit();
            Ok(self.load_as_is(first).await)
        })
    }
}

/// A pool's connection, both as the store and as a handler sees it. Use it only inside transactions.
pub trait PooledConnection<C>: Send {
    fn connection(&mut self) -> &mut C;
    fn session(&mut self) -> &mut (dyn PooledSession + 'static);
    fn into_session(self: Box<Self>) -> Box<dyn Session>;
}

/// A source of connections, without its driver's types.
pub trait Connector: Send + Sync + 'static {
    /// Opens a connection outside the pool.
    fn connect(&self) -> BoxFuture<'_, Result<Box<dyn Session>>>;

    /// Takes one out of the pool, if there is a pool.
    fn borrow(&self) -> BoxFuture<'_, Result<Box<dyn Session>>> {
        self.connect()
    }
}

pub(crate) type SharedConnector = Arc<dyn Connector>;

/// A [`Pool`] of which only the type of its connections is left.
pub(crate) trait SharedPool<C>: Connector {
    fn acquire(&self) -> BoxFuture<'_, Result<Box<dyn PooledConnection<C>>>>;
}

pub(crate) fn share<D: Driver, P: Pool<D>>(pool: P) -> Arc<dyn SharedPool<P::Connection>> {
    Arc::new(Erased(Arc::new(pool), PhantomData))
}

struct Erased<P, D>(Arc<P>, PhantomData<fn() -> D>);

impl<P: Pool<D>, D: Driver> Connector for Erased<P, D> {
    fn connect(&self) -> BoxFuture<'_, Result<Box<dyn Session>>> {
        async { Ok(Poolable::pooled(Owned(self.0.connect_unpooled().await.map_err(unavailable)?)).into_session()) }
            .boxed()
    }

    fn borrow(&self) -> BoxFuture<'_, Result<Box<dyn Session>>> {
        async { Ok(self.acquire().await?.into_session()) }.boxed()
    }
}

impl<P: Pool<D>, D: Driver> SharedPool<P::Connection> for Erased<P, D> {
    fn acquire(&self) -> BoxFuture<'_, Result<Box<dyn PooledConnection<P::Connection>>>> {
        Box::pin(async {
            let acquired = tokio::time::timeout(ACQUIRE_TIMEOUT, P::acquire(&self.0)).await;
            let guard =
                acquired.unwrap_or_else(|_| Err(format!("the pool gave none within {ACQUIRE_TIMEOUT:?}").into()));
            let guard = Some(guard.map_err(unavailable)?);
            Ok(Poolable::pooled(Checkout::<P, D> { pool: self.0.clone(), guard, is_discarded: false }))
        })
    }
}

fn unavailable(error: BoxError) -> Error {
    Error::new(ErrorKind::Unavailable, format!("no connection to the database: {}", sanitize(&describe(&*error))))
}

struct Checkout<P: Pool<D>, D: Driver> {
    pool: Arc<P>,
    /// Only `drop` takes it out.
    guard: Option<P::Guard>,
    is_discarded: bool,
}

impl<P: Pool<D>, D: Driver> Holder for Checkout<P, D> {
    type Connection = P::Connection;
    const OWNER: Owner = Owner::Pool;

    fn connection(&mut self) -> &mut P::Connection {
        self.guard.as_mut().expect("a checkout has its guard until it is dropped")
    }

    fn discard(&mut self) {
        self.is_discarded = true;
    }

    fn open_another(&self) -> Option<BoxFuture<'static, Result<Box<dyn Session>>>> {
        let pool = Erased::<P, D>(self.pool.clone(), PhantomData);
        Some(Box::pin(async move { pool.connect().await }))
    }
}

impl<P: Pool<D>, D: Driver> Drop for Checkout<P, D> {
    fn drop(&mut self) {
        if let Some(guard) = self.guard.take_if(|_| self.is_discarded) {
            self.pool.discard(guard);
        }
    }
}

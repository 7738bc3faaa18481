//! Implements [`Pool`] for diesel-async's bb8 and deadpool pools. A connection that is discarded is closed at once, so
//! that it keeps no lock.

use bb8::ManageConnection;

use super::DieselAsync;
use crate::driver::pool::{Pool, Poolable};
use crate::{BoxError, Connection};

impl<M> Pool for bb8::Pool<M>
where
    M: ManageConnection<Connection: Connection + Poolable<DieselAsync>, Error: std::error::Error>,
{
    type Connection = M::Connection;
    type Guard = bb8::PooledConnection<'static, M>;

    async fn acquire(&self) -> Result<Self::Guard, BoxError> {
        self.get_owned().await.map_err(|error| error.to_string().into())
    }

    async fn connect_unpooled(&self) -> Result<Self::Connection, BoxError> {
        self.dedicated_connection().await.map_err(|error| error.to_string().into())
    }

    /// bb8 asks diesel about each connection that comes back, and closes one that has an unfinished transaction.
    fn discard(&self, guard: Self::Guard) {
        drop(guard);
    }
}

#[cfg(feature = "deadpool")]
impl<M> Pool for deadpool::managed::Pool<M>
where
    M: deadpool::managed::Manager<Type: Connection + Poolable<DieselAsync>, Error: std::error::Error> + 'static,
{
    type Connection = M::Type;
    type Guard = deadpool::managed::Object<M>;

    async fn acquire(&self) -> Result<Self::Guard, BoxError> {
        self.get().await.map_err(|error| error.to_string().into())
    }

    /// Only a connection from the pool has passed its `post_create` hooks. The pool then makes another in its place.
    async fn connect_unpooled(&self) -> Result<Self::Connection, BoxError> {
        Pool::acquire(self).await.map(deadpool::managed::Object::take)
    }

    /// deadpool would keep it, with its transaction and its locks, until its next turn.
    fn discard(&self, guard: Self::Guard) {
        drop(deadpool::managed::Object::take(guard));
    }
}

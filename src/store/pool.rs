//! Where the relay and the consumer get their connections.

use std::sync::Arc;

use diesel::QueryResult;
use futures_util::future::BoxFuture;

use super::{Connection, Session};
use crate::Result;

/// A pool that a [`Relay`](crate::Relay) or a [`Consumer`](crate::Consumer) can run on:
/// diesel-async's bb8 pool for a supported database.
///
/// Handlers borrow its connections. Background tasks open their own with the pool's settings, so
/// that busy handlers cannot starve them. This trait is sealed.
pub trait Pool: Lender<Self::Connection> {
    /// The connection that handlers get.
    type Connection: Connection + 'static;
}

/// A connection that oncebox controls, so it may choose how a transaction begins.
pub trait Driver: Session {
    fn begin_with<'a>(&'a mut self, script: &'a str) -> BoxFuture<'a, QueryResult<()>>;
}

pub trait Connector: Send + Sync + 'static {
    /// Opens a connection outside the pool.
    fn connect(&self) -> BoxFuture<'_, Result<Box<dyn Driver>>>;
}

pub trait Lender<C>: Connector {
    fn lend(&self) -> BoxFuture<'_, Result<Box<dyn Loan<C>>>>;
}

/// A pooled connection. Use it only inside transactions: the pool closes a connection that comes
/// back with one open, which is how a cancelled or stalled statement is got rid of.
pub trait Loan<C>: Send {
    fn connection(&mut self) -> &mut C;
    fn driver(&mut self) -> &mut (dyn Driver + 'static);
}

pub(crate) type SharedConnector = Arc<dyn Connector>;

#[cfg(feature = "postgres")]
mod bb8 {
    use diesel_async::pooled_connection::bb8::{Pool, PooledConnection};
    use diesel_async::{AnsiTransactionManager, AsyncPgConnection};
    use futures_util::FutureExt;

    use super::*;
    use crate::{Error, ErrorKind};

    fn unavailable(error: impl std::error::Error + Send + Sync + 'static) -> Error {
        Error::new(ErrorKind::Unavailable, format!("no connection to the database: {error}")).caused_by(error)
    }

    impl super::Pool for Pool<AsyncPgConnection> {
        type Connection = AsyncPgConnection;
    }

    impl Driver for AsyncPgConnection {
        fn begin_with<'a>(&'a mut self, script: &'a str) -> BoxFuture<'a, QueryResult<()>> {
            AnsiTransactionManager::begin_transaction_sql(self, script).boxed()
        }
    }

    impl Connector for Pool<AsyncPgConnection> {
        fn connect(&self) -> BoxFuture<'_, Result<Box<dyn Driver>>> {
            async { Ok(Box::new(self.dedicated_connection().await.map_err(unavailable)?) as _) }.boxed()
        }
    }

    impl Lender<AsyncPgConnection> for Pool<AsyncPgConnection> {
        fn lend(&self) -> BoxFuture<'_, Result<Box<dyn Loan<AsyncPgConnection>>>> {
            async { Ok(Box::new(self.get_owned().await.map_err(unavailable)?) as _) }.boxed()
        }
    }

    impl Loan<AsyncPgConnection> for PooledConnection<'static, AsyncPgConnection> {
        fn connection(&mut self) -> &mut AsyncPgConnection {
            self
        }

        fn driver(&mut self) -> &mut (dyn Driver + 'static) {
            &mut **self
        }
    }
}

//! Where the relay and the consumer get their connections.

use std::sync::Arc;

use diesel::QueryResult;
use futures_util::future::BoxFuture;

use super::statement::{Row, Statement};
use crate::Result;
use crate::store::{Connection, Session};

/// A pool that a [`Relay`](crate::Relay) or a [`Consumer`](crate::Consumer) can run on:
/// diesel-async's bb8 pool for a supported database.
///
/// Handlers borrow its connections. Background tasks open their own with the pool's settings, so
/// that busy handlers cannot starve them. This trait is sealed.
pub trait Pool: Lender<Self::Connection> {
    /// The connection that handlers get.
    type Connection: Connection + 'static;
}

#[doc(hidden)]
pub trait Connector: Send + Sync + 'static {
    /// Opens a connection outside the pool.
    fn connect(&self) -> BoxFuture<'_, Result<Box<dyn Session>>>;
}

#[doc(hidden)]
pub trait Lender<C>: Connector {
    fn lend(&self) -> BoxFuture<'_, Result<Box<dyn Loan<C>>>>;
}

/// A pooled connection. Use it only inside transactions: the pool closes a connection that comes
/// back with one open, which is how a cancelled or stalled statement is got rid of.
pub trait Loan<C>: Send {
    fn connection(&mut self) -> &mut C;
    fn session(&mut self) -> &mut (dyn Pooled + 'static);
}

/// What only a connection of a known type can do.
pub trait Pooled: Session {
    /// Asks the server to stop the running statement, which would keep its locks after a disconnect.
    fn cancel(&self) -> BoxFuture<'static, ()>;

    /// Where the driver can, sends both in one flight. The statement may then run though the script failed.
    fn load_after_script<'a>(
        &'a mut self,
        script: &'a str,
        statement: Statement<'a>,
    ) -> BoxFuture<'a, QueryResult<Vec<Row>>> {
        Box::pin(async move {
            self.run_script(script).await?;
            self.load_as_is(statement).await
        })
    }
}

pub(crate) type SharedConnector = Arc<dyn Connector>;

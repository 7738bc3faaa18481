//! Where the relay and the consumer get their connections.

use std::sync::Arc;

use futures_util::future::BoxFuture;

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

pub trait Connector: Send + Sync + 'static {
    /// Opens a connection outside the pool.
    fn connect(&self) -> BoxFuture<'_, Result<Box<dyn Session>>>;
}

pub trait Lender<C>: Connector {
    fn lend(&self) -> BoxFuture<'_, Result<Box<dyn Loan<C>>>>;
}

/// A pooled connection. Use it only inside transactions: the pool closes a connection that comes
/// back with one open, which is how a cancelled or stalled statement is got rid of.
pub trait Loan<C>: Send {
    fn connection(&mut self) -> &mut C;
    /// Asks the server to stop the running statement, which would keep its locks after a disconnect.
    fn cancel(&self) -> BoxFuture<'static, ()>;
    fn session(&mut self) -> &mut (dyn Session + 'static);
}

pub(crate) type SharedConnector = Arc<dyn Connector>;

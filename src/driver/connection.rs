//! Defines the traits by which the public API takes a connection of any driver.
//!
//! They have the driver as a type parameter because every diesel-async connection is a [`Connection`]. Without the
//! parameter, Rust would not let another crate's type be one too.

use futures_util::future::BoxFuture;

use super::session::{HandlerSession, Session};
use crate::Result;

/// A database driver that oncebox has an adapter for.
///
/// This trait is sealed.
pub trait Driver: Sealed + 'static {
    /// What [`Inbox::handle`](crate::Inbox::handle) gives its handler when it is called with a `C`.
    type Transaction<'c, C>;
}

pub trait Sealed {}

/// A connection or a transaction of one of the [drivers](crate::driver), to a supported database.
///
/// With no `D` it is a diesel-async connection, or a pool's guard around one. This trait is sealed.
#[diagnostic::on_unimplemented(
    note = "oncebox needs the feature for this driver and database: `postgres` or `mysql` for diesel-async, \
            `sqlx-postgres`, `sqlx-mysql`, `tokio-postgres` or `sea-orm`",
    note = "for plain diesel, call the `_blocking` form; the test helpers for sqlx are in `testing::sqlx`"
)]
pub trait Connection<D: Driver = super::DieselAsync>: Adapt<D> {}

impl<D: Driver, C: Adapt<D>> Connection<D> for C {}

/// What an adapter implements to make a [`Connection`].
pub trait Adapt<D: Driver>: Send {
    /// The session lasts for one call of the public API.
    fn session<'c>(conn: &'c mut Self) -> impl HandlerSession<D::Transaction<'c, Self>> + 'c
    where
        Self: Sized;
}

/// In a box, since rustc cannot prove a future `Send` that holds the adapter's own type for a pool's guard.
pub(crate) fn session<'c, D: Driver, C: Connection<D>>(
    conn: &'c mut C,
) -> Box<dyn HandlerSession<D::Transaction<'c, C>> + 'c> {
    Box::new(C::session(conn))
}

/// Has the connection that a session works on.
pub trait Holder: Send {
    type Connection;
    const OWNER: Owner;

    fn connection(&mut self) -> &mut Self::Connection;

    /// Has the connection closed when it is given back, if that can be done from here.
    fn discard(&mut self) {}

    /// Opens another connection to the same database, if the holder knows how.
    fn open_another(&self) -> Option<BoxFuture<'static, Result<Box<dyn Session>>>> {
        None
    }
}

/// Whose connection a [`Holder`] has.
#[derive(PartialEq, Eq)]
pub enum Owner {
    /// The caller of the public API, who may go on using it after a cancellation.
    Caller,
    /// A pool, which has lent it for handlers.
    Pool,
    /// oncebox, which closes it with the session.
    Oncebox,
}

impl<C: Send> Holder for &mut C {
    type Connection = C;
    const OWNER: Owner = Owner::Caller;

    fn connection(&mut self) -> &mut C {
        self
    }
}

/// Holds a connection that oncebox has opened for itself.
pub(crate) struct Owned<C>(pub C);

impl<C: Send> Holder for Owned<C> {
    type Connection = C;
    const OWNER: Owner = Owner::Oncebox;

    fn connection(&mut self) -> &mut C {
        &mut self.0
    }
}

//! A session is a connection as the store sees it: it runs statements, and begins and ends transactions.
//!
//! Each driver has one adapter that implements [`Session`]. A session that is dropped inside a transaction which it has
//! begun never lets that transaction commit, and never lets a later caller mistake it for their own.

use futures_util::future::BoxFuture;

use super::row::FromCell;
use super::{Dialect, Row, Statement, encoding};
use crate::Result;

/// What an adapter implements. The store runs statements through the methods of `dyn Session` below.
///
/// A script is several statements with no values, sent in one round trip. oncebox begins and ends its transactions
/// with scripts, and the adapter keeps its driver's count in step, so that a handler's own transaction is a savepoint.
pub trait Session: Send {
    fn dialect(&self) -> Dialect;

    /// Returns the number of rows changed.
    fn execute_as_is<'a>(&'a mut self, statement: Statement<'a>) -> BoxFuture<'a, Result<usize>>;

    fn load_as_is<'a>(&'a mut self, statement: Statement<'a>) -> BoxFuture<'a, Result<Vec<Row>>>;

    fn run_script<'a>(&'a mut self, script: &'a str) -> BoxFuture<'a, Result<()>>;

    /// How many transactions and savepoints the driver knows to be open, or `None` if it has lost count.
    fn transaction_depth(&mut self) -> Option<u32>;

    /// Whether a transaction is open or was cancelled, other than one which the driver has opened for a test.
    fn has_unfinished_transaction(&mut self) -> bool {
        self.transaction_depth() != Some(0)
    }

    /// Runs a script that begins a transaction. None may be open.
    fn begin<'a>(&'a mut self, script: &'a str) -> BoxFuture<'a, Result<()>>;

    /// Like [`begin`](Self::begin), on a caller's connection. Returns `false` if the caller has begun a transaction
    /// with SQL of its own, which no driver knows of. That transaction stays as it was.
    fn begin_unless_in_raw<'a>(&'a mut self, script: &'a str) -> BoxFuture<'a, Result<bool>>;

    /// Is called before a handler gets the transaction that this session has begun, once or several times.
    fn before_handler(&mut self) -> BoxFuture<'_, Result<()>> {
        Box::pin(std::future::ready(Ok(())))
    }

    /// Runs a script that ends the transaction. After an error it still counts as open.
    fn end<'a>(&'a mut self, script: &'a str) -> BoxFuture<'a, Result<()>>;

    /// Sets a savepoint in the open transaction, whether or not the driver knows of that.
    fn begin_savepoint(&mut self) -> BoxFuture<'_, Result<()>>;

    /// Ends the innermost savepoint, and keeps or undoes the work since.
    fn end_savepoint(&mut self, keeps: bool) -> BoxFuture<'_, Result<()>>;
}

/// A session that can hand its transaction to a user's handler, as the driver's own type `T`.
pub trait HandlerSession<T>: Session {
    /// `None` unless it was begun with [`Session::begin_unless_in_raw`], where `T` is a type of transaction.
    fn for_handler(&mut self) -> Option<&mut T>;
}

/// These make each bound text [storable](encoding) first.
impl dyn Session + '_ {
    /// Returns the number of rows changed.
    pub(crate) async fn execute(&mut self, statement: Statement<'_>) -> Result<usize> {
        let statement = encoding::fit(self, statement).await?;
        self.execute_as_is(statement).await.inspect_err(encoding::note_refusal)
    }

    pub(crate) async fn load_rows(&mut self, statement: Statement<'_>) -> Result<Vec<Row>> {
        let statement = encoding::fit(self, statement).await?;
        self.load_as_is(statement).await.inspect_err(encoding::note_refusal)
    }

    pub(crate) async fn rows<T>(
        &mut self,
        statement: Statement<'_>,
        read: fn(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.load_rows(statement).await?.iter_mut().map(read).collect()
    }

    pub(crate) async fn first<T>(
        &mut self,
        statement: Statement<'_>,
        read: fn(&mut Row) -> Result<T>,
    ) -> Result<Option<T>> {
        self.load_rows(statement).await?.first_mut().map(read).transpose()
    }

    /// The first column of the first row.
    pub(crate) async fn value<T: FromCell>(&mut self, statement: Statement<'_>) -> Result<Option<T>> {
        self.first(statement, Row::next).await
    }
}

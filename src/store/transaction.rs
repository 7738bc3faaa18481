//! oncebox's own transactions: READ COMMITTED, bounded in time, and set up with `SET LOCAL` alone
//! so that they work through a transaction-mode pooler.

use std::time::Duration;

use futures_util::future::BoxFuture;

use super::pool::{Driver, SharedConnector};
use super::{Session, migrations, sql};
use crate::{Error, ErrorKind, Result};

/// How long the database may take over one of oncebox's transactions before it counts as away.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);

// These tables swing between empty and huge, and a plan cached while they were empty would scan
// them. The timeouts free the locks of a process that froze or gave up.
macro_rules! begin_bookkeeping {
    () => {
        "BEGIN ISOLATION LEVEL READ COMMITTED;
         SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off;
         SET LOCAL statement_timeout = '15s'; SET LOCAL idle_in_transaction_session_timeout = '5s'"
    };
}

/// Whether COMMIT waits for the disk.
#[derive(Clone, Copy)]
pub(crate) enum Durability {
    /// An offset commit may rest on this write.
    Durable,
    /// If a database crash loses this write, work is merely repeated.
    Repeatable,
}

/// Treats silence as an outage. The connection must not be used again after that.
pub(crate) async fn in_time<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(ANSWER_TIMEOUT, work).await.unwrap_or_else(|_| {
        Err(Error::new(ErrorKind::Unavailable, format!("the database did not answer within {ANSWER_TIMEOUT:?}")))
    })
}

pub(crate) async fn begin(db: &mut dyn Driver, durability: Durability) -> Result<()> {
    let script = match durability {
        Durability::Durable => begin_bookkeeping!(),
        Durability::Repeatable => concat!(begin_bookkeeping!(), "; SET LOCAL synchronous_commit = off"),
    };
    Ok(db.begin_with(script).await?)
}

/// The statements of one transaction. rustc cannot prove an async closure that borrows to be `Send`.
pub(crate) trait Work<'a, T>: for<'c> FnOnce(&'c mut (dyn Session + 'a)) -> BoxFuture<'c, Result<T>> {}

impl<'a, T, F: for<'c> FnOnce(&'c mut (dyn Session + 'a)) -> BoxFuture<'c, Result<T>>> Work<'a, T> for F {}

/// Runs `work` in a transaction. After an error it stays open, so that the connection is closed.
pub(crate) async fn transact<'a, T>(
    db: &mut (dyn Driver + 'a),
    durability: Durability,
    work: impl Work<'a, T>,
) -> Result<T> {
    in_time(async {
        begin(db, durability).await?;
        let value = work(db).await?;
        db.commit_transaction().await?;
        Ok(value)
    })
    .await
}

pub(crate) async fn ping(db: &mut dyn Session) -> Result<()> {
    db.execute(sql("SELECT 1")).await.map(drop)
}

/// The settings of a transaction in which a user's handler runs.
pub(crate) struct HandlerTransaction {
    begin: String,
    resume: String,
}

impl HandlerTransaction {
    /// The server ends the transaction of a handler that the client has given up on, or that froze.
    pub(crate) fn new(handler_timeout: Duration) -> Self {
        let millis = (handler_timeout + Duration::from_secs(1)).as_millis();
        let timeouts =
            format!("SET LOCAL statement_timeout = {millis}; SET LOCAL idle_in_transaction_session_timeout = {millis}");
        Self {
            begin: format!("BEGIN ISOLATION LEVEL READ COMMITTED; {timeouts}"),
            resume: format!(
                "SET LOCAL enable_seqscan TO DEFAULT; SET LOCAL enable_bitmapscan TO DEFAULT;
                 SET LOCAL jit TO DEFAULT; {timeouts}"
            ),
        }
    }

    pub(crate) async fn begin(&self, db: &mut dyn Driver) -> Result<()> {
        Ok(db.begin_with(&self.begin).await?)
    }

    /// Hands a transaction from [`begin`] over to the handler.
    pub(crate) async fn take_over(&self, db: &mut dyn Session) -> Result<()> {
        Ok(db.run_script(&self.resume).await?)
    }
}

/// A background task's own connection, reopened after any error or cancellation.
pub(crate) struct Link {
    connector: SharedConnector,
    open: Option<Box<dyn Driver>>,
}

impl Link {
    pub(crate) fn new(connector: &SharedConnector) -> Self {
        Self { connector: connector.clone(), open: None }
    }

    pub(crate) async fn transact<'a, T>(&mut self, work: impl Work<'a, T>) -> Result<T> {
        let mut db = match self.open.take() {
            Some(db) => db,
            None => in_time(self.connector.connect()).await?,
        };
        let value = transact(&mut *db, Durability::Repeatable, work).await?;
        self.open = Some(db);
        Ok(value)
    }
}

pub(crate) async fn check_migrated(connector: &SharedConnector) -> Result<()> {
    in_time(async { migrations::check(&mut *connector.connect().await?).await }).await
}

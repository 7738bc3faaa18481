//! Runs oncebox's own statements in a transaction that is bounded in time.

use std::time::Duration;

use futures_util::future::BoxFuture;

use super::pool::SharedConnector;
use super::transaction::{Durability, begin, commit};
use super::{Dialect, Session, migrations, sql};
use crate::{Error, ErrorKind, Result};

/// How long the database may take over one of oncebox's transactions before it counts as away.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);

/// Treats silence as an outage. The connection must not be used again after that.
pub(crate) async fn in_time<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(ANSWER_TIMEOUT, work).await.unwrap_or_else(|_| {
        Err(Error::new(ErrorKind::Unavailable, format!("the database did not answer within {ANSWER_TIMEOUT:?}")))
    })
}

/// The statements of one transaction. rustc cannot prove an async closure that borrows to be `Send`.
pub(crate) trait Work<'a, T>: for<'c> FnOnce(&'c mut (dyn Session + 'a)) -> BoxFuture<'c, Result<T>> {}

impl<'a, T, F: for<'c> FnOnce(&'c mut (dyn Session + 'a)) -> BoxFuture<'c, Result<T>>> Work<'a, T> for F {}

/// Runs `work` in a transaction. After an error it stays open, so that the connection is closed.
pub(crate) async fn transact<'a, T>(
    db: &mut (dyn Session + 'a),
    durability: Durability,
    work: impl Work<'a, T>,
) -> Result<T> {
    in_time(async {
        begin(db, durability).await?;
        let value = work(db).await?;
        commit(db).await?;
        Ok(value)
    })
    .await
}

pub(crate) async fn ping(db: &mut dyn Session) -> Result<()> {
    db.execute(sql("SELECT 1")).await.map(drop)
}

/// A background task's own connection, reopened after any error or cancellation.
pub(crate) struct Link {
    connector: SharedConnector,
    open: Option<Box<dyn Session>>,
}

impl Link {
    pub(crate) fn new(connector: &SharedConnector) -> Self {
        Self { connector: connector.clone(), open: None }
    }

    pub(crate) async fn transact<'a, T>(&mut self, work: impl Work<'a, T>) -> Result<T> {
        self.run(Durability::Repeatable, work).await
    }

    pub(crate) async fn transact_durably<'a, T>(&mut self, work: impl Work<'a, T>) -> Result<T> {
        self.run(Durability::Durable, work).await
    }

    /// Runs statements that only read and need none of a transaction's settings, in one round trip each.
    pub(crate) async fn look<'a, T>(&mut self, work: impl Work<'a, T>) -> Result<T> {
        let mut db = self.take().await?;
        let value = match db.dialect() {
            Dialect::Postgres => in_time(work(&mut *db)).await?,
            // A server may have autocommit off, and would then keep the first snapshot for ever.
            Dialect::Mysql => transact(&mut *db, Durability::Repeatable, work).await?,
        };
        self.open = Some(db);
        Ok(value)
    }

    async fn run<'a, T>(&mut self, durability: Durability, work: impl Work<'a, T>) -> Result<T> {
        let mut db = self.take().await?;
        let value = transact(&mut *db, durability, work).await?;
        self.open = Some(db);
        Ok(value)
    }

    async fn take(&mut self) -> Result<Box<dyn Session>> {
        match self.open.take() {
            Some(db) => Ok(db),
            None => in_time(self.connector.connect()).await,
        }
    }
}

pub(crate) async fn check_migrated(connector: &SharedConnector) -> Result<()> {
    in_time(async { migrations::check(&mut *connector.connect().await?).await }).await
}

/// The database's clock, in epoch milliseconds.
pub(crate) async fn now_ms(db: &mut dyn Session) -> Result<i64> {
    Ok(db.value(sql("SELECT {millis now}")).await?.unwrap_or_default())
}

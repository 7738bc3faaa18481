//! Runs oncebox's own statements, each group of them in a transaction that is bounded in time.
//!
//! A connection is closed after any error or cancellation, so the next transaction never inherits anything.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::own_connections::OwnConnections;
pub(crate) use super::own_connections::Priority;
use super::pool::SharedConnector;
use super::transaction::{Commit, begin, commit};
use super::{Dialect, Session, sql};
use crate::{Error, ErrorKind, Result};

/// How long the database may take over one of oncebox's transactions before it counts as away.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);

/// Treats silence as an outage. The connection must not be used again after that.
pub(crate) async fn with_timeout<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(ANSWER_TIMEOUT, work).await.unwrap_or_else(|_| {
        Err(Error::new(ErrorKind::Unavailable, format!("the database did not answer within {ANSWER_TIMEOUT:?}")))
    })
}

/// The statements of one transaction. rustc cannot prove an async closure that borrows to be `Send`.
pub(crate) trait Work<'a, T>: for<'c> FnOnce(&'c mut (dyn Session + 'a)) -> BoxFuture<'c, Result<T>> {}

impl<'a, T, F: for<'c> FnOnce(&'c mut (dyn Session + 'a)) -> BoxFuture<'c, Result<T>>> Work<'a, T> for F {}

/// Runs `work` in a transaction. After an error it stays open, so that the connection is closed.
pub(crate) async fn transact<'a, T>(db: &mut (dyn Session + 'a), mode: Commit, work: impl Work<'a, T>) -> Result<T> {
    with_timeout(async {
        begin(db, mode).await?;
        let value = work(db).await?;
        commit(db).await?;
        Ok(value)
    })
    .await
}

/// A task's handle on the database. Its clones share a few [connections](super::own_connections).
#[derive(Clone)]
pub(crate) struct Database {
    connections: Arc<OwnConnections>,
    priority: Priority,
    /// The generation of the connections that it has used last, if it must tell its task of a change.
    seen_generation: Option<u64>,
}

impl Database {
    /// It opens connections as they are needed, up to `limit`.
    pub(crate) fn new(connector: &SharedConnector, limit: usize) -> Self {
        let connections = Arc::new(OwnConnections::new(connector.clone(), limit));
        Self { connections, priority: Priority::Normal, seen_generation: None }
    }

    pub(crate) fn with_priority(&self, priority: Priority) -> Self {
        Self { priority, ..self.clone() }
    }

    /// A handle that fails once after any task has lost its connection, for a task that must not miss a restart.
    pub(crate) fn reporting_disconnects(&self) -> Self {
        Self { seen_generation: Some(self.connections.generation()), ..self.clone() }
    }

    /// The commit does not wait for the disk.
    pub(crate) async fn transact<'a, T>(&mut self, work: impl Work<'a, T>) -> Result<T> {
        self.run(Some(Commit::Asynchronous), work).await
    }

    pub(crate) async fn transact_durably<'a, T>(&mut self, work: impl Work<'a, T>) -> Result<T> {
        self.run(Some(Commit::Synchronous), work).await
    }

    /// Runs statements that only read and need none of a transaction's settings, in one round trip each.
    pub(crate) async fn query<'a, T>(&mut self, work: impl Work<'a, T>) -> Result<T> {
        self.run(None, work).await
    }

    async fn run<'a, T>(&mut self, mode: Option<Commit>, work: impl Work<'a, T>) -> Result<T> {
        let mut turn = with_timeout(self.connections.take(self.priority)).await?;
        if self.seen_generation.as_mut().is_some_and(|seen| std::mem::replace(seen, turn.generation) != turn.generation)
        {
            self.connections.give_back(turn);
            return Err(Error::new(ErrorKind::Unavailable, "the connection to the database was lost"));
        }
        let (db, began) = (&mut *turn.session, Instant::now());
        let result = match (mode, db.dialect()) {
            (None, Dialect::Postgres) if !turn.is_borrowed => with_timeout(work(db)).await,
            // A pool closes a cancelled connection only inside a transaction. And MySQL may have autocommit off, and
            // would then keep the first snapshot for ever.
            (_, Dialect::Postgres | Dialect::Mysql) => transact(db, mode.unwrap_or(Commit::Asynchronous), work).await,
        };
        match &result {
            Ok(_) => self.connections.give_back(turn),
            // One slow statement must not make the other tasks start over. If the server has changed, the next
            // connection shows that.
            Err(_) if began.elapsed() >= ANSWER_TIMEOUT => self.connections.close_idle(),
            Err(error) if error.is_temporary() => {
                self.connections.note_lost(turn.generation);
                // This task knows already.
                self.seen_generation = self.seen_generation.map(|_| turn.generation + 1);
            }
            Err(_) => {}
        }
        result
    }
}

pub(crate) async fn ping(db: &mut dyn Session) -> Result<()> {
    db.execute(sql!("SELECT 1")).await.map(drop)
}

/// The database's clock, in epoch milliseconds.
pub(crate) async fn now_ms(db: &mut dyn Session) -> Result<i64> {
    Ok(db.value(sql!("SELECT {millis {now}}")).await?.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use futures_util::future::{pending, ready};

    use super::*;
    use crate::driver::pool::Connector;
    use crate::driver::{Row, Statement};

    /// Answers everything at once, so that each test's work decides what fails.
    struct Healthy;

    impl Connector for Healthy {
        fn connect(&self) -> BoxFuture<'_, Result<Box<dyn Session>>> {
            ready(Ok(Box::new(Self) as _)).boxed()
        }
    }

    impl Session for Healthy {
        fn dialect(&self) -> Dialect {
            Dialect::Postgres
        }

        fn execute_as_is<'a>(&'a mut self, _: Statement<'a>) -> BoxFuture<'a, Result<usize>> {
            ready(Ok(0)).boxed()
        }

        fn load_as_is<'a>(&'a mut self, _: Statement<'a>) -> BoxFuture<'a, Result<Vec<Row>>> {
            ready(Ok(Vec::new())).boxed()
        }

        fn run_script<'a>(&'a mut self, _: &'a str) -> BoxFuture<'a, Result<()>> {
            ready(Ok(())).boxed()
        }

        fn transaction_depth(&mut self) -> Option<u32> {
            Some(0)
        }

        fn begin<'a>(&'a mut self, script: &'a str) -> BoxFuture<'a, Result<()>> {
            self.run_script(script)
        }

        fn begin_unless_in_raw<'a>(&'a mut self, _: &'a str) -> BoxFuture<'a, Result<bool>> {
            ready(Ok(true)).boxed()
        }

        fn end<'a>(&'a mut self, script: &'a str) -> BoxFuture<'a, Result<()>> {
            self.run_script(script)
        }

        fn begin_savepoint(&mut self) -> BoxFuture<'_, Result<()>> {
            self.run_script("")
        }

        fn end_savepoint(&mut self, _: bool) -> BoxFuture<'_, Result<()>> {
            self.run_script("")
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_task_hears_once_of_anothers_lost_connection_and_never_of_its_slow_statement() {
        let mut other = Database::new(&(Arc::new(Healthy) as _), 2);
        let mut watching = other.reporting_disconnects();

        other.query::<()>(|_| pending().boxed()).await.unwrap_err();
        watching.query(|db| ping(db).boxed()).await.unwrap();

        other.query::<()>(|_| ready(Err(Error::new(ErrorKind::Unavailable, "lost"))).boxed()).await.unwrap_err();
        assert!(watching.query(|db| ping(db).boxed()).await.unwrap_err().is_temporary());
        watching.query(|db| ping(db).boxed()).await.unwrap();
    }
}

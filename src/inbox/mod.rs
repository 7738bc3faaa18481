//! The inbox gives each message one effect, in a consumer loop that the user has written.
//!
//! The message's id and the handler's writes commit in one transaction, or neither does.

use std::time::SystemTime;

use crate::driver::blocking::{self, finish};
use crate::driver::{Driver, Session, connection, transaction};
use crate::model::names::{MAX_ID_BYTES, is_storable_id, stored_id};
use crate::store::inbox::horizon::{self, Age};
use crate::store::inbox::{self, Identity};
use crate::{BlockingConnection, Connection, Error, ErrorKind, Result};

/// Makes a handler's database effect happen once for each message id, with any broker.
///
/// ```
/// use diesel_async::{AsyncPgConnection, RunQueryDsl};
/// use oncebox::{Inbox, Outcome};
///
/// async fn on_record(conn: &mut AsyncPgConnection, message_id: &str) -> diesel::QueryResult<()> {
///     let count = diesel::sql_query("UPDATE totals SET orders = orders + 1");
///     match Inbox::new("billing", "orders").handle(conn, message_id, async |conn| count.execute(conn).await).await? {
///         Outcome::Processed(rows) => println!("updated {rows} rows"),
///         Outcome::Duplicate => println!("seen before"),
///     }
///     Ok(()) // Now commit the offset.
/// }
/// ```
#[derive(Debug, Clone)]
pub struct Inbox {
    consumer: String,
    topic: String,
    enqueued_at: Option<SystemTime>,
}

/// What [`Inbox::handle`] did. Either way, the message may now be acknowledged.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome<T> {
    /// The handler ran, and its effect is committed.
    Processed(T),
    /// The id was recorded before, so the handler did not run.
    Duplicate,
}

/// Names an async closure's future, in order to require `Send` of it.
pub trait SendFuture<Argument, Output> {
    type Future: Future<Output = Output> + Send;

    fn start(self, argument: Argument) -> Self::Future;
}

impl<F: FnOnce(A) -> Fut, A, Fut: Future + Send> SendFuture<A, Fut::Output> for F {
    type Future = Fut;

    fn start(self, argument: A) -> Fut {
        self(argument)
    }
}

impl Inbox {
    /// Ids are remembered for each consumer and topic, so both names must stay the same for good.
    pub fn new(consumer: impl Into<String>, topic: impl Into<String>) -> Self {
        Self { consumer: consumer.into(), topic: topic.into(), enqueued_at: None }
    }

    /// An inbox for one message that was enqueued at this time, which its `oncebox-enqueued-at` header gives.
    ///
    /// Cleanup removes old ids. If it may have removed this message's, [`handle`](Self::handle) then
    /// fails with [`ErrorKind::TooOld`] and does not risk a second effect.
    #[must_use]
    pub fn enqueued_at(&self, time: SystemTime) -> Self {
        Self { enqueued_at: Some(time), ..self.clone() }
    }

    /// Records `message_id` and runs `handler` in one new transaction, unless the id is known.
    ///
    /// A rival with the same id waits for this transaction's end. On any error the effect and the
    /// id stand or fall together, so deliver the message again. Ids are compared as bytes.
    ///
    /// `conn` must not be inside a transaction, where a commit would only release a savepoint.
    /// With diesel-async, drop the connection if this future is cancelled or the handler panics.
    ///
    /// The page of each [driver](crate::driver) says what the handler gets.
    // Not `async fn`: rustc cannot prove its future `Send` for a pool's guard, which has a lifetime.
    pub fn handle<'c, C, D, T, E>(
        &self,
        conn: &'c mut C,
        message_id: impl AsRef<[u8]>,
        handler: impl AsyncFnOnce(&mut D::Transaction<'c, C>) -> Result<T, E>
        + for<'t> SendFuture<&'t mut D::Transaction<'c, C>, Result<T, E>>
        + Send,
    ) -> impl Future<Output = Result<Outcome<T>, E>> + Send
    where
        C: Connection<D>,
        D: Driver,
        T: Send,
        E: From<Error> + Send,
    {
        let message_id = message_id.as_ref().to_vec();
        let mut db = connection::session(conn);
        async move {
            let Some(depth) = self.open(&mut *db, &message_id).await? else { return Ok(Outcome::Duplicate) };
            let handling = handler.start(db.for_handler().ok_or_else(already_in_transaction)?);
            let handled = handling.await;
            close(&mut *db, depth, handled).await
        }
    }

    /// [`handle`](Self::handle) on a plain diesel connection.
    pub fn handle_blocking<C: BlockingConnection, T, E: From<Error>>(
        &self,
        conn: &mut C,
        message_id: impl AsRef<[u8]>,
        handler: impl FnOnce(&mut C) -> Result<T, E>,
    ) -> Result<Outcome<T>, E> {
        let opened = finish(self.open(&mut blocking::session(conn), message_id.as_ref()))?;
        let Some(depth) = opened else { return Ok(Outcome::Duplicate) };
        let handled = handler(conn);
        finish(close(&mut blocking::session(conn), depth, handled))
    }

    /// Begins and records the id. Returns how many transactions were open before, or `None` for a duplicate.
    async fn open(&self, db: &mut dyn Session, message_id: &[u8]) -> Result<Option<u32>> {
        self.check(message_id)?;
        if db.has_unfinished_transaction() {
            return Err(already_in_transaction());
        }
        self.open_at_any_depth(db, message_id).await
    }

    /// Like [`open`](Self::open), with a savepoint if a test's transaction is open.
    pub(crate) async fn open_at_any_depth(&self, db: &mut dyn Session, message_id: &[u8]) -> Result<Option<u32>> {
        let depth = db.transaction_depth().ok_or_else(already_in_transaction)?;
        let message_id = stored_id(message_id);
        let identity = Identity { consumer: &self.consumer, topic: &self.topic, message_id: &message_id };
        let age = self.begin_and_record(db, depth, identity).await;
        if matches!(age, Ok(Some(Age::Remembered | Age::RememberedInOldSnapshot))) {
            return Ok(Some(depth));
        }
        // If nothing was begun, a rollback would end the caller's transaction.
        if db.transaction_depth() != Some(depth) {
            roll_back(db, depth).await;
        }
        age?.map_or(Ok(None), |_| Err(Error::new(ErrorKind::TooOld, horizon::EXPLANATION)))
    }

    /// Returns `None` for a duplicate.
    async fn begin_and_record(&self, db: &mut dyn Session, depth: u32, identity: Identity<'_>) -> Result<Option<Age>> {
        if depth > 0 {
            db.begin_savepoint().await?;
        } else if !transaction::begin_on_callers_connection(db).await? {
            return Err(already_in_transaction());
        }
        let mut age = self.record(db, identity).await?;
        if depth == 0 && age == Some(Age::RememberedInOldSnapshot) {
            // Any cleanup that let the id in has committed by now, so a new snapshot shows its horizon.
            transaction::restart(db).await?;
            age = self.record(db, identity).await?;
        }
        if depth == 0 && age.is_some() {
            db.before_handler().await?;
        }
        Ok(age)
    }

    async fn record(&self, db: &mut dyn Session, identity: Identity<'_>) -> Result<Option<Age>> {
        if !inbox::record_done(db, identity).await? {
            return Ok(None);
        }
        horizon::age(db, identity, self.enqueued_at).await.map(Some)
    }

    pub(crate) fn check(&self, message_id: &[u8]) -> Result<()> {
        if !is_storable_id(&self.consumer) || !is_storable_id(&self.topic) {
            return Err(Error::settings(format!(
                "an inbox's consumer and topic must each have 1 to {MAX_ID_BYTES} bytes, and no NUL"
            )));
        }
        if message_id.is_empty() {
            return Err(Error::invalid_message(
                "the message id is empty, so the inbox cannot tell this message from others",
            ));
        }
        Ok(())
    }
}

fn already_in_transaction() -> Error {
    Error::new(
        ErrorKind::Database,
        "`Inbox::handle` opens its own transaction, but the connection is already in one or is broken; \
         after a cancelled call, use a new connection",
    )
}

/// Commits after the handler's success, and rolls back after its error. `depth` is from [`Inbox::open`].
pub(crate) async fn close<T, E: From<Error>>(
    db: &mut dyn Session,
    depth: u32,
    handled: Result<T, E>,
) -> Result<Outcome<T>, E> {
    let committed = match (handled.is_ok(), depth) {
        (false, _) => Ok(()),
        (true, 0) => transaction::commit_after_handler(db).await,
        // Releasing a savepoint fails by itself if the transaction was lost.
        (true, _) => db.end_savepoint(true).await,
    };
    if handled.is_err() || committed.is_err() {
        roll_back(db, depth).await;
    }
    committed?;
    handled.map(Outcome::Processed)
}

/// The outcome stands if this fails, and the connection then counts as broken.
async fn roll_back(db: &mut dyn Session, depth: u32) {
    if depth == 0 {
        transaction::roll_back(db).await.ok();
    } else {
        while db.transaction_depth() > Some(depth) && db.end_savepoint(false).await.is_ok() {}
    }
}

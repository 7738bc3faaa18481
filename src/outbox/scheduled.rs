//! Cancels and replaces the events that an outbox has scheduled, in the caller's transaction.

use super::{Entry, Outbox};
use crate::driver::blocking::{self, finish};
use crate::driver::{Driver, Session, connection};
use crate::model::names::is_storable_id;
use crate::store::outbox::enqueue::NewRow;
use crate::store::scheduled::changes;
use crate::{BlockingConnection, Connection, Result};

impl<T> Outbox<T> {
    /// Cancels the scheduled event that has this id in this outbox's topic, and returns whether that came in time.
    ///
    /// After `true` the event is never published, if the transaction on `conn` commits. `false` means that none waits:
    /// it has fallen due and is on its way, was cancelled before, or was never scheduled.
    ///
    /// ```no_run
    /// # use std::time::Duration;
    /// # async fn example(conn: &mut diesel_async::AsyncPgConnection) -> oncebox::Result<()> {
    /// let timeouts = oncebox::Outbox::json("timeouts")?;
    /// let timeout = oncebox::Entry::new(&7).key("order-7").id("unpaid-7").delay(Duration::from_secs(900));
    /// timeouts.enqueue_entry(conn, timeout).await?;
    /// assert!(timeouts.cancel(conn, "unpaid-7").await?);
    /// # Ok(())
    /// # }
    /// ```
    pub fn cancel<D: Driver>(
        &self,
        conn: &mut impl Connection<D>,
        id: &str,
    ) -> impl Future<Output = Result<bool>> + Send {
        let (mut db, topic): (Box<dyn Session>, _) = (connection::session(conn), &*self.topic);
        async move { cancel(&mut *db, topic, id).await }
    }

    /// Puts `entry` in the place of the scheduled event that has its id, and returns whether that came in time.
    ///
    /// After `false` nothing is scheduled, since consumers would drop a second event with that id. An entry with no
    /// time is due at once.
    pub fn replace<D: Driver>(
        &self,
        conn: &mut impl Connection<D>,
        entry: Entry<'_, T>,
    ) -> impl Future<Output = Result<bool>> + Send {
        let (mut db, row): (Box<dyn Session>, _) = (connection::session(conn), self.replacement(entry));
        async move { changes::replace(&mut *db, &row?).await }
    }

    /// [`cancel`](Self::cancel) on a plain diesel connection.
    pub fn cancel_blocking(&self, conn: &mut impl BlockingConnection, id: &str) -> Result<bool> {
        finish(cancel(&mut blocking::session(conn), &self.topic, id))
    }

    /// [`replace`](Self::replace) on a plain diesel connection.
    pub fn replace_blocking(&self, conn: &mut impl BlockingConnection, entry: Entry<'_, T>) -> Result<bool> {
        finish(changes::replace(&mut blocking::session(conn), &self.replacement(entry)?))
    }

    fn replacement(&self, entry: Entry<'_, T>) -> Result<NewRow<'_>> {
        match entry.id {
            Some(_) => self.row(entry),
            None => Err(self.refusal("`replace` needs the id of the scheduled event: set it with `Entry::id`")),
        }
    }
}

/// No event has an id that cannot be stored, and PostgreSQL would abort the transaction over a NUL.
async fn cancel(db: &mut dyn Session, topic: &str, id: &str) -> Result<bool> {
    Ok(is_storable_id(id) && changes::cancel(db, topic, id).await?)
}

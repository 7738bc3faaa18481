//! Moves scheduled events into the outbox once they are due. Every relay does so, in CDC mode too.
//!
//! `selection` keeps each key's events in the order of their due times, whoever else moves or cancels them. A burst is
//! moved only as fast as the outbox drains, so that ordinary events never wait behind more than a few batches of it.

mod selection;

use std::collections::VecDeque;
use std::time::Duration;

use metrics::Counter;
use tokio::time::{Instant, sleep};

use crate::Result;
use crate::driver::database::Database;
use crate::monitor::meters;
use crate::outbox::wake;
use crate::runtime::waits::Wait;
use crate::settings::OutboxSettings;
use crate::store::scheduled::due;

/// An event that was not known at the last poll is late by this much at most.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// The same on a database in which no scheduled event has ever been moved.
const UNUSED_POLL_INTERVAL: Duration = Duration::from_millis(400);
/// Events that fall due within this time share a transaction.
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LARGEST_BATCH: u32 = 2000;
/// So many keep a relay busy: one is being read, one sent and one settled, and the next is ready.
const BATCHES_IN_OUTBOX: usize = 4;
const DRAIN_CHECK_INTERVAL: Duration = Duration::from_millis(5);
/// A topic that Kafka does not take must not hold up the scheduled events of other topics for good.
const LONGEST_WAIT_FOR_DRAIN: Duration = Duration::from_secs(1);
const RETRY_REFUSED_AFTER: Duration = Duration::from_secs(60);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// The SQLSTATE with which the outbox refuses a row in CDC mode.
const CHECK_VIOLATION: &str = "23514";

pub(super) struct Mover {
    database: Database,
    batch_size: u32,
    batch_bytes: i64,
    /// The outbox id that began each of the last full batches.
    in_outbox: VecDeque<i64>,
    last_move: Option<i64>,
    /// How many refused events are tried again at once, and when. Each refusal is costly, so the number doubles only
    /// while there is none.
    retries: (u32, Instant),
    moved: Counter,
}

/// What one transaction has done.
#[derive(Default)]
struct Batch {
    /// The events that it has tried to move.
    ids: Vec<i64>,
    first_outbox_id: Option<i64>,
    /// The keys of the events that another transaction has locked.
    busy_keys: Vec<i64>,
    /// More events may be due.
    is_full: bool,
}

impl Mover {
    pub(super) fn new(database: Database, settings: &OutboxSettings) -> Self {
        Self {
            database,
            batch_size: settings.batch_size.min(LARGEST_BATCH),
            batch_bytes: settings.batch_bytes.into(),
            in_outbox: VecDeque::new(),
            last_move: None,
            retries: (1, Instant::now()),
            moved: meters::scheduled_events_moved(),
        }
    }

    /// Never returns. Safe to cancel.
    pub(super) async fn run(mut self, mut wait: Wait) {
        loop {
            match self.poll(&mut wait).await {
                Ok(pause) => {
                    wait.end();
                    sleep(pause).await;
                }
                Err(error) => wait.pause_after(&error).await,
            }
        }
    }

    /// Returns how long to wait for the next poll.
    async fn poll(&mut self, wait: &mut Wait) -> Result<Duration> {
        let outlook = self.database.query(|db| Box::pin(due::outlook(db))).await?;
        let is_due = outlook.due_in_ms.is_some_and(i64::is_negative);
        // Another relay may move an event into a lane of this one, which polls slowly while it is idle.
        if std::mem::replace(&mut self.last_move, outlook.last_move) != outlook.last_move || is_due {
            wake::signal();
        }
        if let (count, due) = self.retries
            && outlook.has_retries
            && due <= Instant::now()
        {
            self.database.transact(|db| Box::pin(due::retry_refused(db, count))).await?;
            self.retries = (self.batch_size.min(2 * count), Instant::now() + RETRY_INTERVAL);
        }
        if is_due {
            return Ok(if self.move_all_due(wait).await? { SHORTEST_PAUSE } else { POLL_INTERVAL });
        }
        let until_due = outlook.due_in_ms.map(|millis| Duration::from_millis(millis.unsigned_abs() + 1));
        let longest = if outlook.last_move.is_some() { POLL_INTERVAL } else { UNUSED_POLL_INTERVAL };
        Ok(until_due.unwrap_or(longest).min(longest))
    }

    /// Returns whether it has moved any event.
    async fn move_all_due(&mut self, wait: &mut Wait) -> Result<bool> {
        let (mut limit, mut left_out_keys, mut has_moved) = (self.batch_size, Vec::new(), false);
        loop {
            let mut batch = Batch::default();
            match self.move_batch(&mut batch, left_out_keys.clone(), limit).await {
                Ok(()) => wait.end(),
                // Halving finds the event that the outbox refuses.
                Err(error) if error.sql_state() == Some(CHECK_VIOLATION) => {
                    limit = (batch.ids.len() as u32 / 2).max(1);
                    if let [id] = batch.ids[..] {
                        tracing::warn!("the outbox refuses scheduled event {id}: {error}");
                        self.retries.0 = 1;
                        let text = error.to_string();
                        self.database
                            .transact(|db| Box::pin(due::note_refusal(db, id, &text, RETRY_REFUSED_AFTER)))
                            .await?;
                    }
                    continue;
                }
                Err(error) => return Err(error),
            }
            if batch.ids.is_empty() {
                left_out_keys.extend(batch.busy_keys);
            } else {
                self.moved.increment(batch.ids.len() as u64);
                wake::signal();
                (left_out_keys, has_moved) = (Vec::new(), true);
            }
            if !batch.is_full {
                return Ok(has_moved);
            }
            limit = self.batch_size.min(2 * limit);
            self.in_outbox.extend(batch.first_outbox_id);
            self.until_outbox_has_room().await?;
        }
    }

    /// The commit is durable, or a crash could bring back an event that is published, and let it be cancelled.
    async fn move_batch(&mut self, batch: &mut Batch, left_out_keys: Vec<i64>, limit: u32) -> Result<()> {
        let most_bytes = self.batch_bytes;
        let moving = self.database.transact_durably(|db| {
            Box::pin(async move {
                let listed = due::list(db, left_out_keys, limit).await?;
                let events = selection::within_bytes(&listed, most_bytes);
                batch.is_full = events.len() < listed.len() || listed.len() == limit as usize;
                let locked = due::lock(db, events.iter().map(|event| event.id).collect()).await?;
                (batch.ids, batch.busy_keys) = selection::in_order(events, locked);
                if !batch.ids.is_empty() {
                    batch.first_outbox_id = due::move_to_outbox(db, batch.ids.clone()).await?;
                    due::announce_move(db).await?;
                }
                Ok(())
            })
        });
        moving.await
    }

    async fn until_outbox_has_room(&mut self) -> Result<()> {
        if self.in_outbox.len() >= BATCHES_IN_OUTBOX
            && let Some(oldest) = self.in_outbox.pop_front()
        {
            let began = Instant::now();
            while began.elapsed() < LONGEST_WAIT_FOR_DRAIN
                && self.database.query(|db| Box::pin(due::is_unread(db, oldest))).await?
            {
                sleep(DRAIN_CHECK_INTERVAL.max(began.elapsed() / 4)).await;
            }
        }
        Ok(())
    }
}

//! Takes the rows that Kafka has acknowledged out of the outbox, in batches and while reads go on.
//!
//! A row counts as sent only when that write commits. Until then its receipt, which says where Kafka stored it, stays
//! in memory, and reads leave the row out. If receipts pile up, reads pause.

use std::time::Duration;

use foldhash::HashSet;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use crate::Result;
use crate::driver::database::Database;
use crate::runtime::waits::Wait;
use crate::settings::OutboxSettings;
use crate::store::outbox::pending::RowIdentity;
use crate::store::outbox::receipts::{self, Receipt};

/// Receipts gather for up to `GATHER_STEPS` of these, until a step brings none or a whole batch is there.
const GATHER_STEP: Duration = Duration::from_millis(25);
const GATHER_STEPS: usize = 4;
/// Reads pause once this many batches are unsettled. Two may gather while two others are written.
const MOST_BATCHES: i64 = 4;

#[derive(Default)]
struct ReceiptQueue {
    /// Oldest first. One that is forgotten leaves a gap, since a write under way removes them by their number.
    receipts: Vec<Option<Receipt>>,
    bytes: i64,
    /// When it was last empty or written.
    moved_at: Option<Instant>,
}

/// Receipts that are kept until they are committed. Writing one twice is harmless. Clones share them.
#[derive(Clone)]
pub(crate) struct Unsettled {
    queue: watch::Sender<ReceiptQueue>,
    settings: OutboxSettings,
}

impl Unsettled {
    pub(crate) fn new(settings: &OutboxSettings) -> Self {
        Self { queue: watch::Sender::default(), settings: settings.clone() }
    }

    pub(crate) fn add(&self, receipts: Vec<Receipt>) {
        self.queue.send_if_modified(|queue| {
            let level = |queue: &ReceiptQueue| (queue.receipts.is_empty(), self.batches(queue));
            let before = level(queue);
            queue.moved_at = queue.moved_at.or(receipts.first().map(|_| Instant::now()));
            queue.bytes += receipts.iter().map(|receipt| receipt.row.size).sum::<i64>();
            queue.receipts.extend(receipts.into_iter().map(Some));
            level(queue) != before
        });
    }

    pub(crate) fn each<T>(&self, field: fn(&Receipt) -> T) -> Vec<T> {
        self.queue.borrow().receipts.iter().flatten().map(field).collect()
    }

    /// Removes the receipts of rows that the outbox no longer has.
    pub(crate) fn forget(&self, rows: &HashSet<RowIdentity>) {
        self.queue.send_modify(|queue| {
            let forgotten =
                queue.receipts.iter_mut().filter_map(|kept| kept.take_if(|it| rows.contains(&it.row.identity)));
            queue.bytes -= forgotten.map(|receipt| receipt.row.size).sum::<i64>();
        });
    }

    pub(crate) fn stalled_for(&self) -> Duration {
        self.queue.borrow().moved_at.map_or(Duration::ZERO, |moved_at| moved_at.elapsed())
    }

    pub(crate) fn has_room(&self) -> bool {
        self.batches(&self.queue.borrow()) < MOST_BATCHES
    }

    /// Whether the main reader may still read, while the backlog of another reader fills the usual room.
    pub(crate) fn has_spare_room(&self) -> bool {
        self.batches(&self.queue.borrow()) < 2 * MOST_BATCHES
    }

    pub(crate) async fn until_room(&self) {
        self.until(|queue| self.batches(queue) < MOST_BATCHES).await;
    }

    /// Writes receipts as they come, and once more after `last`.
    pub(crate) async fn settle(&self, mut database: Database, mut wait: Wait, last: &CancellationToken) -> Result<()> {
        let mut has_failed = false;
        let gather = async || {
            self.until(|queue| !queue.receipts.is_empty()).await;
            for _ in 0..GATHER_STEPS {
                let before = self.queue.borrow().receipts.len();
                let has_batch = timeout(GATHER_STEP, self.until(|queue| self.batches(queue) > 0)).await.is_ok();
                if has_batch || self.queue.borrow().receipts.len() == before {
                    break;
                }
            }
        };
        while last.run_until_cancelled(gather()).await.is_some() {
            let began = Instant::now();
            let written = self.write(&mut database, has_failed).await;
            has_failed = written.is_err();
            match written {
                Ok(()) => wait.end(),
                Err(error) => {
                    wait.note(&error, began.into_std());
                    last.run_until_cancelled(wait.pause_after(&error)).await;
                }
            }
        }
        self.write(&mut database, true).await
    }

    async fn write(&self, database: &mut Database, is_retry: bool) -> Result<()> {
        let (written, receipts) = (self.queue.borrow().receipts.len(), self.each(|receipt| *receipt));
        match (&receipts[..], self.settings.cleanup_retention_days) {
            ([], _) => {}
            (receipts, 0) => database.transact(|db| Box::pin(receipts::delete(db, receipts, is_retry))).await?,
            (receipts, _) => database.transact(|db| Box::pin(receipts::archive(db, receipts, is_retry))).await?,
        }
        self.queue.send_modify(|queue| {
            queue.bytes -= queue.receipts.drain(..written).flatten().map(|receipt| receipt.row.size).sum::<i64>();
            queue.moved_at = (!queue.receipts.is_empty()).then(Instant::now);
        });
        Ok(())
    }

    /// How many whole reads the queue amounts to, in rows or in bytes.
    fn batches(&self, queue: &ReceiptQueue) -> i64 {
        let OutboxSettings { batch_size, batch_bytes, .. } = self.settings;
        (queue.receipts.len() as i64 / i64::from(batch_size)).max(queue.bytes / i64::from(batch_bytes))
    }

    async fn until(&self, holds: impl Fn(&ReceiptQueue) -> bool) {
        self.queue.subscribe().wait_for(holds).await.ok();
    }
}

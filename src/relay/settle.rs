//! Takes acknowledged rows out of the outbox, on a connection of its own. A row counts as sent only here.

use std::time::Duration;

use foldhash::HashSet;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use crate::Result;
use crate::settings::OutboxSettings;
use crate::store::link::Link;
use crate::store::pending::Identity;
use crate::store::receipts::{self, Receipt};
use crate::waits::Wait;

/// How long receipts gather, unless a whole batch is there.
const GATHER_TIME: Duration = Duration::from_millis(50);
/// One may gather while another is written.
const MOST_BATCHES: i64 = 2;

#[derive(Default)]
struct Pile {
    /// Oldest first. One that is forgotten leaves a gap, since a write may be counting on their places.
    receipts: Vec<Option<Receipt>>,
    bytes: i64,
    /// When it was last empty or written.
    moved: Option<Instant>,
}

/// Receipts that are kept until they are committed. Writing one twice is harmless. Clones share them.
#[derive(Clone)]
pub(super) struct Unsettled {
    pile: watch::Sender<Pile>,
    settings: OutboxSettings,
}

impl Unsettled {
    pub(super) fn new(settings: &OutboxSettings) -> Self {
        Self { pile: watch::Sender::default(), settings: settings.clone() }
    }

    pub(super) fn add(&self, receipts: Vec<Receipt>) {
        self.pile.send_if_modified(|pile| {
            let level = |pile: &Pile| (pile.receipts.is_empty(), self.batches(pile));
            let before = level(pile);
            pile.moved = pile.moved.or(receipts.first().map(|_| Instant::now()));
            pile.bytes += receipts.iter().map(|receipt| receipt.row.size).sum::<i64>();
            pile.receipts.extend(receipts.into_iter().map(Some));
            level(pile) != before
        });
    }

    pub(super) fn each<T>(&self, field: fn(&Receipt) -> T) -> Vec<T> {
        self.pile.borrow().receipts.iter().flatten().map(field).collect()
    }

    /// For rows that the outbox no longer has.
    pub(super) fn forget(&self, rows: &HashSet<Identity>) {
        self.pile.send_modify(|pile| {
            let forgotten =
                pile.receipts.iter_mut().filter_map(|place| place.take_if(|it| rows.contains(&it.row.identity)));
            pile.bytes -= forgotten.map(|receipt| receipt.row.size).sum::<i64>();
        });
    }

    pub(super) fn stalled_for(&self) -> Duration {
        self.pile.borrow().moved.map_or(Duration::ZERO, |moved| moved.elapsed())
    }

    pub(super) fn has_room(&self) -> bool {
        self.batches(&self.pile.borrow()) < MOST_BATCHES
    }

    /// For rows that should not wait while a backlog of other keys fills the usual room.
    pub(super) fn has_spare_room(&self) -> bool {
        self.batches(&self.pile.borrow()) < 2 * MOST_BATCHES
    }

    pub(super) async fn until_room(&self) {
        self.until(|pile| self.batches(pile) < MOST_BATCHES).await;
    }

    /// Writes receipts as they come, and once more after `last`.
    pub(super) async fn settle(&self, mut link: Link, mut wait: Wait, last: &CancellationToken) -> Result<()> {
        let mut has_failed = false;
        let gather = async || {
            self.until(|pile| !pile.receipts.is_empty()).await;
            timeout(GATHER_TIME, self.until(|pile| self.batches(pile) > 0)).await.ok();
        };
        while last.run_until_cancelled(gather()).await.is_some() {
            let began = Instant::now();
            let written = self.write(&mut link, has_failed).await;
            has_failed = written.is_err();
            match written {
                Ok(()) => wait.end(),
                Err(error) => {
                    wait.note(&error, began.into_std());
                    last.run_until_cancelled(wait.pause_after(&error)).await;
                }
            }
        }
        self.write(&mut link, true).await
    }

    async fn write(&self, link: &mut Link, may_conflict: bool) -> Result<()> {
        let (places, receipts) = (self.pile.borrow().receipts.len(), self.each(Receipt::clone));
        match (&receipts[..], self.settings.cleanup_retention_days) {
            ([], _) => {}
            (receipts, 0) => link.transact(|db| Box::pin(receipts::delete(db, receipts))).await?,
            (receipts, _) => link.transact(|db| Box::pin(receipts::archive(db, receipts, may_conflict))).await?,
        }
        self.pile.send_modify(|pile| {
            pile.bytes -= pile.receipts.drain(..places).flatten().map(|receipt| receipt.row.size).sum::<i64>();
            pile.moved = (!pile.receipts.is_empty()).then(Instant::now);
        });
        Ok(())
    }

    /// How many whole reads the pile amounts to, in rows or in bytes.
    fn batches(&self, pile: &Pile) -> i64 {
        let OutboxSettings { batch_size, batch_bytes, .. } = self.settings;
        (pile.receipts.len() as i64 / i64::from(batch_size)).max(pile.bytes / i64::from(batch_bytes))
    }

    async fn until(&self, holds: impl Fn(&Pile) -> bool) {
        self.pile.subscribe().wait_for(holds).await.ok();
    }
}

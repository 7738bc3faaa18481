//! The database side of a relay: reads rows into the window, sets aside those that must wait, and brings them back.

use std::time::{Duration, Instant};

use super::left_out::{LeftOut, Missing};
use super::readers::{MAIN, Readers, Sorted};
use super::sender::Sender;
use super::sweep::{Look, Outcome, Sweep};
use super::window::ReaderId;
use crate::Result;
use crate::settings::OutboxSettings;
use crate::store::lanes::Lane;
use crate::store::link::Link;
use crate::store::pending::{self, Identity, Summary};
use crate::store::poll::{self, Filter};
use crate::store::set_aside::{self, Head};

/// A proof for the floors reads all of the server's locks.
const PROOF_INTERVAL: Duration = Duration::from_millis(50);
const UNREADABLE_LOCKS_INTERVAL: Duration = Duration::from_secs(60);
const DEAD_ROWS_PER_READ: u32 = 2000;
/// So many rows below the floors are checked so often for one that no proof foresees, such as a restored one.
const RECHECKED_ROWS: u32 = 20_000;
const RECHECK_INTERVAL: Duration = Duration::from_secs(30);

/// Each of its steps keeps the [`Sender`] going while the database works.
pub(super) struct Reading {
    pub link: Link,
    pub readers: Readers,
    pub sweep: Sweep,
    settings: OutboxSettings,
    expects_holders: bool,
    next_proof: Instant,
    /// When, and from which id on.
    next_recheck: (Instant, i64),
}

impl Reading {
    pub(super) fn new(link: Link, settings: &OutboxSettings) -> Self {
        let now = Instant::now();
        Self {
            link,
            readers: Readers::new(settings, now),
            sweep: Sweep::new(settings.poll_interval, now),
            settings: settings.clone(),
            expects_holders: false,
            next_proof: now,
            next_recheck: (now + RECHECK_INTERVAL, 0),
        }
    }

    /// `in_memory` is from the start of the round.
    pub(super) async fn read(
        &mut self,
        reader: ReaderId,
        mut in_memory: Vec<Summary>,
        lanes: &[Lane],
        sender: &mut Sender,
    ) -> Result<()> {
        let (filter, floor) = (self.readers.filter(reader), self.readers.floor(reader));
        if reader == MAIN && self.readers.skipped.is_wanted() {
            self.find_ids_to_skip(&filter, sender).await?;
        }
        in_memory.retain(|row| (row.identity.id > floor || row.is_brought_back) && filter.may_have(row.key_hash));
        let left_out = LeftOut::new(in_memory.into_iter().map(|row| (row.identity, row.size)));
        let (more_rows, more_bytes) = left_out.allowance();
        let rows = self.readers.rows_per_read(reader, &sender.window);
        let max_rows = rows + more_rows;
        let max_bytes = self.settings.batch_bytes + more_bytes;
        let read = poll::Read {
            filter,
            lanes,
            loaded: left_out.ids(),
            floor,
            highest_floor: self.readers.proof.complete(),
            open_writers: self.readers.proof.open_writers(),
            skipped: if reader == MAIN { self.readers.skipped.ranges().to_vec() } else { Vec::new() },
            max_rows,
            max_bytes,
            hold_key_behind_dead: self.settings.hold_key_behind_dead,
            expects_holders: self.expects_holders,
        };
        let began = Instant::now();
        let found = sender.beside(self.link.look(|db| Box::pin(poll::read(db, &read)))).await;
        let now = Instant::now();
        let mut found = found.inspect_err(|_| self.readers.note_failed_read(now - began, &mut sender.window, now))?;
        let bytes: i64 = found.rows.iter().map(|row| row.size).sum();
        let is_cut = found.rows.len() == max_rows as usize || bytes >= max_bytes.into();
        let cut_at = found.rows.last().map(|row| row.identity.id).filter(|_| is_cut).or(found.survey.stopped_at);
        if cut_at.is_none() {
            self.readers.note_uncut_read(reader, now - began, now);
        }
        (self.sweep.has_set_aside, self.expects_holders) = (found.survey.has_set_aside, found.survey.has_holders());
        if found.survey.first_dead_in_place.is_some() {
            sender.beside(self.link.transact(|db| Box::pin(set_aside::set_dead_aside(db, DEAD_ROWS_PER_READ)))).await?;
        }
        let unconfirmed = left_out.into_unconfirmed(&mut found.rows);
        if !self.readers.note_read(reader, &found.survey, cut_at, now) {
            return Ok(());
        }
        // An event that the read has missed must be neither overtaken nor left below the floor.
        if (!found.rows.is_empty() || self.readers.floor(reader) > floor)
            && self.forget_missing(unconfirmed, sender).await?
        {
            return Ok(());
        }
        self.take_in(reader, Readers::sort_out(found, &sender.window), sender).await?;
        if is_cut && rows >= self.readers.portion.rows() && rows < self.settings.batch_size {
            self.readers.portion.note_round(began.elapsed());
        }
        Ok(())
    }

    async fn take_in(
        &mut self,
        reader: ReaderId,
        Sorted { to_send, to_set_aside }: Sorted,
        sender: &mut Sender,
    ) -> Result<()> {
        let refused = to_send.iter().filter(|row| sender.is_missing(&row.topic));
        let unsendable: Vec<_> = refused.chain(&to_set_aside).map(|row| (row.topic.clone(), row.key_hash)).collect();
        let sent = to_send.len() + to_set_aside.len() - unsendable.len();
        sender.load(reader, to_send);
        self.readers.rebalance(reader, sent, &unsendable, &mut sender.window);
        if !to_set_aside.is_empty() {
            let ids = to_set_aside.into_iter().map(|row| row.identity.id).collect();
            sender.beside(self.link.transact(|db| Box::pin(set_aside::set_aside(db, ids)))).await?;
            self.sweep.has_set_aside = true;
        }
        Ok(())
    }

    async fn find_ids_to_skip(&mut self, filter: &Filter, sender: &mut Sender) -> Result<()> {
        let (began, skipped, mut after) = (Instant::now(), &mut self.readers.skipped, 0);
        let (known, mut found) = (skipped.count(), 0);
        while let Some((ids, end)) = sender
            .beside(self.link.look(|db| Box::pin(poll::ids_left_out(db, filter, after, skipped.ranges()))))
            .await?
        {
            skipped.add(&ids);
            (after, found) = (end, found + ids.len() as i64);
        }
        skipped.note_search((found, skipped.count() - known), began.elapsed(), Instant::now());
        Ok(())
    }

    /// Forgets those of the rows that the outbox no longer has. Returns whether another event has the id of one.
    pub(super) async fn forget_missing(&mut self, rows: Vec<Identity>, sender: &mut Sender) -> Result<bool> {
        if rows.is_empty() {
            return Ok(false);
        }
        let found = sender.beside(self.link.transact(|db| Box::pin(pending::look_up(db, &rows)))).await?;
        let missing = Missing::new(rows, found);
        sender.forget(&missing.rows);
        if missing.is_any_id_reused {
            tracing::warn!("new outbox rows have the ids of earlier ones, as after a failover or a restore");
            self.readers.start_over();
            self.readers.read_at_once();
        }
        Ok(missing.is_any_id_reused)
    }

    pub(super) async fn bring_back(&mut self, look: Look, lanes: &[Lane], sender: &mut Sender) -> Result<()> {
        let (began, hold) = (Instant::now(), self.settings.hold_key_behind_dead);
        let (first, limit) = match look {
            Look::Pass(first) => (first, self.readers.portion.rows()),
            Look::Unfinished(key) => (key, 1),
        };
        let (heads, stopped_at) =
            sender.beside(self.link.transact(|db| Box::pin(set_aside::heads(db, first, limit, lanes, hold)))).await?;
        let free = heads.iter().filter(|head| head.may_go_on && sender.window.obstacle_of(&head.topic).is_none());
        let is_wanted = |head: &&Head| self.readers.wants_more_of(&head.topic, head.key_hash, &sender.window);
        let (wanted, busy): (Vec<_>, Vec<_>) = free.partition(is_wanted);
        let mut outcome = Outcome {
            stopped_at,
            unfinished: busy.first().map(|head| head.key_hash),
            has_brought_back: !wanted.is_empty(),
        };
        if outcome.has_brought_back {
            // One read takes a whole portion, so that few rows are ever on their way back.
            let portion = self.readers.portion.rows();
            let keys = wanted.iter().map(|head| head.key_hash).collect();
            let bringing = self.link.transact(|db| Box::pin(set_aside::bring_back(db, keys, portion)));
            if let cut @ Some(_) = sender.beside(bringing).await? {
                (outcome.stopped_at, outcome.unfinished) = (cut, cut);
            }
            self.readers.read_at_once();
            // The read that follows in this round takes as long again.
            self.readers.portion.note_round(2 * began.elapsed());
        }
        self.sweep.note(look, outcome, began.elapsed(), Instant::now());
        Ok(())
    }

    /// A relay works without a proof too, only more slowly.
    pub(super) async fn prove_floors(&mut self, sender: &mut Sender) {
        if !self.readers.proof.is_wanted() || Instant::now() < self.next_proof {
            return;
        }
        match sender.beside(self.link.look(|db| Box::pin(poll::writers(db)))).await {
            Ok(writers) => {
                self.readers.proof.note_writers(writers);
                self.next_proof = Instant::now() + PROOF_INTERVAL;
            }
            Err(error) => {
                tracing::warn!("cannot read pg_locks, so polls start at the head of the outbox for now: {error}");
                self.readers.start_over();
                self.next_proof = Instant::now() + UNREADABLE_LOCKS_INTERVAL;
            }
        }
    }

    /// `in_memory` is from the start of the round.
    pub(super) async fn recheck_below_floors(
        &mut self,
        in_memory: &[Summary],
        lanes: &[Lane],
        sender: &mut Sender,
    ) -> Result<()> {
        let ((due, first), floor) = (self.next_recheck, self.readers.lowest_floor().min(self.readers.proof.settled()));
        if floor == 0 || Instant::now() < due {
            return Ok(());
        }
        let loaded = in_memory.iter().map(|row| row.identity.id).collect();
        let finding =
            self.link.transact(|db| Box::pin(poll::find_missed(db, first..=floor, RECHECKED_ROWS, lanes, loaded)));
        let (stopped_at, has_missed) = sender.beside(finding).await?;
        if has_missed {
            tracing::warn!("outbox rows have appeared among ids that were used up, as after a restore");
            self.readers.start_over();
        }
        self.next_recheck = (Instant::now() + RECHECK_INTERVAL, stopped_at.unwrap_or(0));
        Ok(())
    }
}

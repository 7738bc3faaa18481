//! Runs the relay's reads of the outbox, and the statements that go with them: it sets rows aside, brings them back,
//! and asks for the proof that lets the floors rise.
//!
//! They run one at a time, and the sender keeps sending while each of them runs. The rows of a read are thrown
//! away if that read may have missed an earlier row of one of their keys.

use std::time::{Duration, Instant};

use super::left_out::{LeftOut, MissingRows};
use super::readers::{MAIN, Readers};
use super::set_aside::SortedRows;
use super::sweep::{StepOutcome, Sweep, SweepStep};
use crate::Result;
use crate::driver::database::Database;
use crate::relay::send::{ReaderId, Sender};
use crate::settings::OutboxSettings;
use crate::store::outbox::lanes::Lane;
use crate::store::outbox::pending::{self, RowIdentity, RowSummary};
use crate::store::outbox::poll::{self, Filter};
use crate::store::outbox::set_aside::{self, FirstSetAside};

/// Proofs for the floors are spaced out, since each one reads all of the server's locks.
const PROOF_INTERVAL: Duration = Duration::from_millis(50);
const UNREADABLE_LOCKS_INTERVAL: Duration = Duration::from_secs(60);
const DEAD_ROWS_PER_READ: u32 = 2000;
/// How many rows below the floors are checked at a time for one that no proof foresees, such as a restored one.
const RECHECKED_ROWS: u32 = 20_000;
const RECHECK_INTERVAL: Duration = Duration::from_secs(30);

/// Each of its steps keeps the [`Sender`] going while the database works.
pub(crate) struct Poller {
    pub database: Database,
    pub readers: Readers,
    pub sweep: Sweep,
    settings: OutboxSettings,
    /// Whether the last read found any row that may hold its key. MySQL has a cheaper statement for when none does.
    expects_held_keys: bool,
    next_proof: Instant,
    /// When the rows below the floors are checked next, and from which id on.
    next_recheck: (Instant, i64),
}

impl Poller {
    pub(crate) fn new(database: Database, settings: &OutboxSettings) -> Self {
        let now = Instant::now();
        Self {
            database,
            readers: Readers::new(settings, now),
            sweep: Sweep::new(settings.poll_interval, now),
            settings: settings.clone(),
            expects_held_keys: false,
            next_proof: now,
            next_recheck: (now + RECHECK_INTERVAL, 0),
        }
    }

    /// Reads one reader's next rows, and puts each into the window or sets it aside. `in_memory` is from the start of
    /// the round.
    pub(crate) async fn read(
        &mut self,
        reader: ReaderId,
        mut in_memory: Vec<RowSummary>,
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
        let measures_budget = self.readers.budget.is_measured_by(rows);
        let max_rows = rows + more_rows;
        let max_bytes = self.settings.batch_bytes + more_bytes;
        let read = poll::Read {
            filter,
            lanes,
            in_memory: left_out.ids(),
            sentinel: left_out.sentinel(),
            floor,
            proven_id: self.readers.proof.proven_id(),
            open_writers: self.readers.proof.open_writers(),
            skipped: if reader == MAIN { self.readers.skipped.ranges().to_vec() } else { Vec::new() },
            max_rows,
            max_bytes,
            hold_key_behind_dead: self.settings.hold_key_behind_dead,
            expects_held_keys: self.expects_held_keys,
        };
        let began = Instant::now();
        let found = sender.send_during(self.database.query(|db| Box::pin(poll::read(db, &read)))).await;
        let now = Instant::now();
        let mut found = found.inspect_err(|_| self.readers.note_failed_read(now - began, &mut sender.window, now))?;
        let bytes: i64 = found.rows.iter().map(|row| row.size).sum();
        let is_cut = found.rows.len() == max_rows as usize || bytes >= max_bytes.into();
        let cut_at = found.rows.last().map(|row| row.identity.id).filter(|_| is_cut).or(found.table.stopped_at);
        if cut_at.is_none() {
            self.readers.note_uncut_read(reader, now - began, now);
        }
        (self.sweep.has_set_aside, self.expects_held_keys) =
            (found.table.has_set_aside, found.table.may_have_held_keys());
        if found.table.first_dead_not_set_aside.is_some() {
            sender
                .send_during(self.database.transact(|db| Box::pin(set_aside::set_dead_aside(db, DEAD_ROWS_PER_READ))))
                .await?;
        }
        let unconfirmed = left_out.into_unconfirmed(&mut found.rows);
        if !self.readers.note_read(reader, &found.table, cut_at, now) {
            return Ok(());
        }
        // An event that the read has missed must be neither overtaken nor left below the floor.
        if (!found.rows.is_empty() || self.readers.floor(reader) > floor)
            && self.forget_missing(unconfirmed, sender).await?
        {
            return Ok(());
        }
        self.load_or_set_aside(reader, SortedRows::new(found, &sender.window), sender).await?;
        if is_cut && measures_budget {
            self.readers.budget.note_round(began.elapsed());
        }
        Ok(())
    }

    async fn load_or_set_aside(
        &mut self,
        reader: ReaderId,
        SortedRows { to_send, to_set_aside }: SortedRows,
        sender: &mut Sender,
    ) -> Result<()> {
        let refused = to_send.iter().filter(|row| sender.is_missing(&row.topic));
        let unsendable: Vec<_> = refused.chain(&to_set_aside).map(|row| (row.topic.clone(), row.key_hash)).collect();
        let sent = to_send.len() + to_set_aside.len() - unsendable.len();
        sender.load(reader, to_send);
        self.readers.rebalance(reader, sent, &unsendable, &mut sender.window);
        if !to_set_aside.is_empty() {
            let ids = to_set_aside.into_iter().map(|row| row.identity.id).collect();
            sender.send_during(self.database.transact(|db| Box::pin(set_aside::set_aside(db, ids)))).await?;
            self.sweep.has_set_aside = true;
        }
        Ok(())
    }

    /// Searches for ranges of ids that the main reader can skip. On PostgreSQL it finds none.
    async fn find_ids_to_skip(&mut self, filter: &Filter, sender: &mut Sender) -> Result<()> {
        let (began, skipped, mut after) = (Instant::now(), &mut self.readers.skipped, 0);
        let (known, mut found) = (skipped.count(), 0);
        while let Some((ids, end)) = sender
            .send_during(self.database.query(|db| Box::pin(poll::ids_left_out(db, filter, after, skipped.ranges()))))
            .await?
        {
            skipped.add(&ids);
            (after, found) = (end, found + ids.len() as i64);
        }
        skipped.note_search((found, skipped.count() - known), began.elapsed(), Instant::now());
        Ok(())
    }

    /// Forgets those of the rows that the outbox no longer has. Returns whether another event has the id of one.
    pub(crate) async fn forget_missing(&mut self, rows: Vec<RowIdentity>, sender: &mut Sender) -> Result<bool> {
        if rows.is_empty() {
            return Ok(false);
        }
        let found = sender.send_during(self.database.transact(|db| Box::pin(pending::look_up(db, &rows)))).await?;
        let missing = MissingRows::new(rows, found);
        sender.forget(&missing.rows);
        if missing.is_any_id_reused {
            tracing::warn!("new outbox rows have the ids of earlier ones, as after a failover or a restore");
            self.readers.start_over();
            self.readers.read_at_once();
        }
        Ok(missing.is_any_id_reused)
    }

    /// Makes one step of the sweep: brings back set-aside rows of the keys that may go on.
    pub(crate) async fn bring_back(&mut self, step: SweepStep, lanes: &[Lane], sender: &mut Sender) -> Result<()> {
        let (began, hold) = (Instant::now(), self.settings.hold_key_behind_dead);
        let (first, limit) = match step {
            SweepStep::Pass(first) => (first, self.readers.budget.rows()),
            SweepStep::Unfinished(key) => (key, 1),
        };
        let (heads, stopped_at) = sender
            .send_during(self.database.transact(|db| Box::pin(set_aside::heads(db, first, limit, lanes, hold))))
            .await?;
        let free = heads.iter().filter(|head| head.may_go_on && sender.window.blocking_error(&head.topic).is_none());
        let is_wanted = |head: &&FirstSetAside| self.readers.wants_more_of(&head.topic, head.key_hash, &sender.window);
        let (wanted, busy): (Vec<_>, Vec<_>) = free.partition(is_wanted);
        let mut outcome = StepOutcome {
            stopped_at,
            unfinished: busy.first().map(|head| head.key_hash),
            has_brought_back: !wanted.is_empty(),
        };
        if outcome.has_brought_back {
            // No more rows come back than one read takes, so that few are ever on their way back.
            let limit = self.readers.budget.rows();
            let keys = wanted.iter().map(|head| head.key_hash).collect();
            let bringing = self.database.transact(|db| Box::pin(set_aside::bring_back(db, keys, limit)));
            if let cut @ Some(_) = sender.send_during(bringing).await? {
                (outcome.stopped_at, outcome.unfinished) = (cut, cut);
            }
            self.readers.read_at_once();
            // The read that follows in this round takes as long again.
            self.readers.budget.note_round(2 * began.elapsed());
        }
        self.sweep.note(step, outcome, began.elapsed(), Instant::now());
        Ok(())
    }

    /// Asks who is writing to the outbox, so that the floors can rise. An error is only logged: a relay works without a
    /// proof too, though more slowly.
    pub(crate) async fn prove_floors(&mut self, sender: &mut Sender) {
        if !self.readers.proof.is_wanted() || Instant::now() < self.next_proof {
            return;
        }
        match sender.send_during(self.database.query(|db| Box::pin(poll::writers(db)))).await {
            Ok(writers) => {
                self.readers.proof.note_writers(writers);
                self.next_proof = Instant::now() + PROOF_INTERVAL;
            }
            Err(error) if error.is_temporary() => self.readers.start_over(),
            Err(error) => {
                tracing::warn!("cannot read pg_locks, so polls start at the head of the outbox for now: {error}");
                self.readers.start_over();
                self.next_proof = Instant::now() + UNREADABLE_LOCKS_INTERVAL;
            }
        }
    }

    /// Now and then looks below the floors for an unread row, and starts over if there is one. `in_memory` is from the
    /// start of the round.
    pub(crate) async fn recheck_below_floors(
        &mut self,
        in_memory: &[RowSummary],
        lanes: &[Lane],
        sender: &mut Sender,
    ) -> Result<()> {
        let ((due, first), floor) =
            (self.next_recheck, self.readers.lowest_floor().min(self.readers.proof.proven_id_for_all_writers()));
        if floor == 0 || Instant::now() < due {
            return Ok(());
        }
        let ids = in_memory.iter().map(|row| row.identity.id).collect();
        let finding =
            self.database.transact(|db| Box::pin(poll::find_missed(db, first..=floor, RECHECKED_ROWS, lanes, ids)));
        let (stopped_at, has_missed) = sender.send_during(finding).await?;
        if has_missed {
            tracing::warn!("outbox rows have appeared among ids that were used up, as after a restore");
            self.readers.start_over();
        }
        self.next_recheck = (Instant::now() + RECHECK_INTERVAL, stopped_at.unwrap_or(0));
        Ok(())
    }
}

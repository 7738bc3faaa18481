//! Tests a property of the window: whatever reads, answers, failures and lost lanes interleave, every row is published
//! once and in the order of its key. The file also has the helpers that the relay's model checks need of a window.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::hash::Hash;

use proptest::prelude::*;

use super::*;

impl Window {
    /// What decides its future, without tags and in a fixed order.
    pub(in crate::relay) fn fingerprint(&self) -> impl Hash + Debug + PartialEq + use<> {
        let key = |(id, key): (&KeyId, &KeyQueue)| {
            let rows: Vec<_> =
                key.rows.iter().map(|tag| (self.entries[tag].row.identity.id, self.entries[tag].mode)).collect();
            (rows, key.in_flight, key.is_deferred, key.pipeline, self.ready.contains(id))
        };
        let mut keys: Vec<_> = self.keys.iter().map(key).collect();
        keys.sort_by_key(|(rows, ..)| rows[0].0);
        let refused: Vec<_> = self.refusals.iter().map(|refusal| refusal.row.id).collect();
        (keys, refused, self.dropped.values().map(|row| row.id).collect::<std::collections::BTreeSet<_>>())
    }

    /// Breaks the rule that a pipeline opens with an acknowledgement.
    pub(in crate::relay) fn open_idle_pipelines(&mut self, now: Instant) {
        let idle = self.keys.values_mut().filter(|key| key.in_flight == 0);
        idle.for_each(|key| key.pipeline = Pipeline::Open { acknowledged_at: now });
    }
}

/// The outbox table and the topic, around one window whose reads start as late as they may.
#[derive(Default)]
struct World {
    window: Window,
    table: BTreeMap<i64, u8>,
    backed_off: HashSet<u8>,
    next_id: i64,
    reading: Option<Vec<PendingRow>>,
    sent: Vec<(Tag, i64, SendMode)>,
    deleted: HashSet<i64>,
    topic: Vec<i64>,
}

impl World {
    fn step(&mut self, action: u8, pick: usize) {
        match action {
            0 | 1 => match self.reading.take() {
                Some(rows) => self.window.load(0, rows),
                None => self.reading = Some(self.settle_and_read(1 + pick % 5)),
            },
            2 if self.backed_off.is_empty() => {}
            2 => (self.backed_off, self.next_id) = (HashSet::default(), 0),
            3 => self.window.resume(),
            4 if self.reading.is_none() => self.window.keep_lanes(&[pick as u8 % 3]),
            10 if self.reading.is_none() => self.delete(pick as i64),
            _ if self.sent.is_empty() => {}
            _ => self.answer(action, pick),
        }
        while let Some((tag, entry, mode)) = self.window.next_to_send(Instant::now()) {
            self.sent.push((tag, entry.row.identity.id, mode));
        }
    }

    /// A pipeline's rows are answered in order, and its first failure ends them all.
    fn answer(&mut self, action: u8, pick: usize) {
        let is_pipelined = |&(.., mode): &(Tag, i64, SendMode)| mode == SendMode::Pipelined;
        let at = pick % self.sent.len();
        let at = if is_pipelined(&self.sent[at]) { self.sent.iter().position(is_pipelined).unwrap() } else { at };
        match (action, self.sent.remove(at)) {
            (5..8, (.., SendMode::Pipelined)) => {
                self.sent.retain(|sent| !is_pipelined(sent));
                self.window.break_pipelines();
            }
            (5, (tag, ..)) => self.window.refused(tag, RefusalReason::Row(String::new())),
            (6, (tag, ..)) => self.window.defer(tag, RetriableError::NoAnswer, pick.is_multiple_of(2)),
            (7, (tag, ..)) => self.window.resend_alone(tag),
            (_, (tag, id, _)) => self.topic.extend(self.window.acknowledged(tag, Instant::now()).map(|_| id)),
        }
    }

    fn delete(&mut self, id: i64) {
        self.table.remove(&id);
        self.deleted.insert(id);
        self.window.forget(&[RowIdentity { id, ..RowIdentity::default() }].into_iter().collect());
    }

    fn settle_and_read(&mut self, limit: usize) -> Vec<PendingRow> {
        let UnsentRows { refusals, dropped } = self.window.start_round();
        self.next_id = dropped.iter().map(|row| row.id).fold(self.next_id, i64::min);
        self.table.retain(|id, _| !self.topic.contains(id));
        self.backed_off.extend(refusals.iter().filter_map(|refusal| self.table.get(&refusal.row.id)));
        if self.window.blocked_topics().count() > 0 {
            return Vec::new();
        }
        let is_loaded = |id| self.window.entries().any(|entry| entry.row.identity.id == id);
        let sendable =
            self.table.range(self.next_id..).filter(|&(&id, key)| !is_loaded(id) && !self.backed_off.contains(key));
        let row = |(&id, &key)| PendingRow {
            identity: RowIdentity { id, ..RowIdentity::default() },
            lane: key,
            key: Some(vec![key]),
            size: 1,
            ..PendingRow::default()
        };
        let rows: Vec<_> = sendable.take(limit).map(row).collect();
        self.next_id = rows.get(limit - 1).map_or(i64::MAX, |last| last.identity.id + 1);
        rows
    }
}

proptest! {
    #![proptest_config(crate::seeded(1024))]

    #[test]
    fn every_row_is_published_once_and_in_key_order_whatever_interleaves(
        keys in prop::collection::vec(0..3_u8, 1..30),
        actions in prop::collection::vec((0..11_u8, 0..60_usize), 0..200),
        most_in_flight in 1..5_usize,
    ) {
        let mut world = World { table: (0..).zip(keys.iter().copied()).collect(), ..World::default() };
        world.window.pipeline_limits = PipelineLimits { most_in_flight, fewest_rows: 2, closed_until: None };
        let healing = [2, 3, 0, 9].into_iter().cycle().take(600).map(|action| (action, 0));
        for (action, pick) in actions.into_iter().chain(healing) {
            world.step(action, pick);
        }
        prop_assert!(world.table.is_empty());
        prop_assert_eq!((world.window.usage(), world.window.in_flight, world.window.keys.len()), (Usage::default(), 0, 0));
        for key in 0..3 {
            let of_key = |id: &i64| keys[*id as usize] == key && !world.deleted.contains(id);
            let published: Vec<_> = world.topic.iter().copied().filter(of_key).collect();
            prop_assert_eq!(published, (0..keys.len() as i64).filter(of_key).collect::<Vec<_>>());
        }
    }
}

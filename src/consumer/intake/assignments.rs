//! Holds the state of the partitions that are assigned to this process, and how far each has come. It does no I/O.
//!
//! A partition is read only from a position that the database has just stored. Whenever that position is in doubt, the
//! reading ends with its offsets, pauses and retry timers, and the partition is resumed as if it had just been
//! assigned.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::SystemTime;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::arrival::{Arrival, Identifier};
use super::checkpoint::Report;
use super::ownership::Ownership;
use super::resume::{Request, Resumed};
use super::watermark::{Ticket, Watermark};
use crate::consumer::schedule::Admissible;
use crate::kafka::Fetched;
use crate::kafka::topology::Stages;
use crate::model::position::{Checkpoint, Partition};
use crate::model::retry::headers::remaining_wait;
use crate::model::retry::topics::Stage;
use crate::monitor::PartitionProgress;
use crate::runtime::waits::{Wait, Waits};
use crate::store::consumers::positions::Advance;

/// A record on its way to being admitted.
pub(crate) struct Admission {
    pub arrival: Arrival,
    pub ownership: Arc<Ownership>,
    /// It must not join a batch.
    pub avoids_batch: bool,
    ticket: Ticket,
}

impl Admissible for Admission {
    fn bytes(&self) -> usize {
        self.arrival.record.size()
    }

    fn may_batch(&self) -> bool {
        !self.avoids_batch
    }

    fn may_queue_with(&self, first: &Self) -> bool {
        let Arrival { stage, unreadable, .. } = &self.arrival;
        *stage == Stage::Source && unreadable.is_none() && Arc::ptr_eq(&self.ownership, &first.ownership)
    }
}

struct Assignment {
    /// Unique within this run of the consumer.
    number: i64,
    /// What this process stored last.
    stored: Option<Checkpoint>,
    diverged_at: Option<i64>,
    reading: Option<Reading>,
    /// While there is no reading: when to try for one, and why the last try failed.
    resume_at: Instant,
    wait: Wait,
    /// No try is made while another partition is being read batch by batch.
    awaits_turn: bool,
    /// A try that is under way may bring a position which has been moved since.
    distrusts_next_try: bool,
}

struct Reading {
    ownership: Arc<Ownership>,
    id_scope: String,
    watermark: Watermark,
    /// Retry records that are not due. The partition is paused while there are any.
    early: VecDeque<(Instant, Admission)>,
    /// Kafka gives no more records. Those in memory may be the last copies, so they are finished first.
    is_interrupted: bool,
    fetching_since: Option<Instant>,
}

pub(crate) struct Assignments {
    stages: Stages,
    identifier: Identifier,
    stop: CancellationToken,
    waits: Waits,
    current: HashMap<Partition, Assignment>,
    last_number: i64,
    /// The last positions of partitions that were revoked.
    given_up: Vec<Report>,
    /// When the first of the early records is due.
    pub next_due: Option<Instant>,
}

impl Assignment {
    fn report(&self, is_last: bool) -> Option<Report> {
        let (Reading { ownership, watermark, .. }, from) = (self.reading.as_ref()?, self.stored?);
        let advance = Advance { partition: ownership.partition.clone(), from, offset: watermark.position(), is_last };
        Some(Report { advance, ownership: ownership.clone() })
    }

    /// Work from a reading that has ended moves no offset, even if the partition is read again.
    fn reading_of(&mut self, ownership: &Arc<Ownership>) -> Option<&mut Reading> {
        self.reading.as_mut().filter(|reading| Arc::ptr_eq(&reading.ownership, ownership))
    }
}

impl Drop for Reading {
    fn drop(&mut self) {
        self.ownership.ended.cancel();
    }
}

impl Assignments {
    pub(crate) fn new(stages: Stages, identifier: Identifier, stop: CancellationToken, waits: Waits) -> Self {
        Self {
            stages,
            identifier,
            stop,
            waits,
            current: HashMap::new(),
            last_number: 0,
            given_up: Vec::new(),
            next_due: None,
        }
    }

    pub(crate) fn assign(&mut self, partition: Partition) {
        self.last_number += 1;
        let source = self.stages.get(&partition.topic).map_or(&*partition.topic, |(source, _)| source);
        let (wait, resume_at) = (self.waits.begin_on(source), Instant::now());
        let assignment = Assignment {
            number: self.last_number,
            stored: None,
            diverged_at: None,
            reading: None,
            resume_at,
            wait,
            awaits_turn: false,
            distrusts_next_try: false,
        };
        self.current.insert(partition, assignment);
    }

    /// Returns the number of the assignment that ended.
    pub(crate) fn revoke(&mut self, partition: &Partition) -> Option<i64> {
        let assignment = self.current.remove(partition)?;
        self.given_up.extend(assignment.report(true));
        Some(assignment.number)
    }

    pub(crate) fn interrupt(&mut self, partition: &Partition, diverged_at: Option<i64>) {
        let Some(assignment) = self.current.get_mut(partition) else { return };
        assignment.diverged_at = diverged_at;
        // An early retry record is only a timer, and need not be waited for.
        assignment.reading.take_if(|reading| !reading.early.is_empty());
        assignment.reading.iter_mut().for_each(|reading| reading.is_interrupted = true);
    }

    /// Drops what was read of a source topic, so that it goes on from its stored positions.
    pub(crate) fn read_again(&mut self, topic: &str) {
        for (_, assignment) in self.current.iter_mut().filter(|(partition, _)| *partition.topic == *topic) {
            match &assignment.reading {
                Some(reading) => reading.ownership.ended.cancel(),
                None => assignment.distrusts_next_try = true,
            }
        }
    }

    /// Ends the readings that a job has cancelled, or that are interrupted and stored in full. Returns their
    /// partitions.
    pub(crate) fn end_readings(&mut self) -> Vec<Partition> {
        let ended = |(partition, Assignment { reading, stored, .. }): (&Partition, &mut Assignment)| {
            let is_over = |Reading { ownership, watermark, is_interrupted, .. }: &mut Reading| {
                let is_stored =
                    watermark.is_idle() && stored.is_some_and(|stored| stored.offset == watermark.position());
                ownership.ended.is_cancelled() || *is_interrupted && is_stored
            };
            reading.take_if(is_over).map(|_| partition.clone())
        };
        self.current.iter_mut().filter_map(ended).collect()
    }

    /// The partitions that are due to be resumed.
    pub(crate) fn requests(&self, may_take_turn: bool) -> Vec<Request> {
        let now = Instant::now();
        let due = self
            .current
            .iter()
            .filter(|(_, it)| it.reading.is_none() && it.resume_at <= now && (may_take_turn || !it.awaits_turn));
        let request = |(partition, assignment): (&Partition, &Assignment)| Request {
            partition: partition.clone(),
            assignment: assignment.number,
            stored: assignment.stored,
            diverged_at: assignment.diverged_at,
            is_source: self.stages.get(&partition.topic).is_some_and(|(_, stage)| *stage == Stage::Source),
            may_take_turn,
        };
        due.map(request).collect()
    }

    /// Returns `false` if the partition was revoked meanwhile.
    pub(crate) fn resume(&mut self, request: &Request, Resumed { position, server, .. }: &Resumed) -> bool {
        let (partition, checkpoint) = (request.partition.clone(), position.checkpoint);
        let ownership =
            Arc::new(Ownership::new(partition.clone(), request.assignment, *server, self.stop.child_token()));
        let Some(assignment) = self.current.get_mut(&partition).filter(|it| it.number == request.assignment) else {
            let advance = Advance { partition, from: checkpoint, offset: checkpoint.offset, is_last: true };
            self.given_up.push(Report { advance, ownership });
            return false;
        };
        assignment.wait.end();
        if std::mem::take(&mut assignment.distrusts_next_try) {
            ownership.ended.cancel();
        }
        (assignment.stored, assignment.diverged_at, assignment.awaits_turn) = (Some(checkpoint), None, false);
        assignment.reading = Some(Reading {
            ownership,
            id_scope: position.id_scope.clone(),
            watermark: Watermark::new(checkpoint.offset),
            early: VecDeque::new(),
            is_interrupted: false,
            fetching_since: None,
        });
        true
    }

    pub(crate) fn await_turn(&mut self, request: &Request) {
        if let Some(assignment) = self.current.get_mut(&request.partition).filter(|it| it.number == request.assignment)
        {
            assignment.wait.end();
            assignment.awaits_turn = true;
        }
    }

    /// Puts off the next try, and returns the wait to report the cause to.
    pub(crate) fn postpone(&mut self, request: &Request) -> Option<&mut Wait> {
        let assignment = self.current.get_mut(&request.partition).filter(|it| it.number == request.assignment)?;
        assignment.resume_at = Instant::now() + assignment.wait.next_pause();
        Some(&mut assignment.wait)
    }

    /// Returns the record's admission, unless that must wait for [`Self::take_due`].
    pub(crate) fn receive(&mut self, fetched: Fetched) -> Option<Admission> {
        let record = fetched.record();
        let (topic, (source, stage)) = self.stages.get_key_value(&*record.topic)?;
        let partition = Partition { topic: topic.clone(), number: record.partition };
        let reading = self.current.get_mut(&partition)?.reading.as_mut()?;
        let wait = match *stage {
            Stage::Retry { delay } => Some(remaining_wait(record, delay, epoch_millis())),
            Stage::Source | Stage::Dead => None,
        };
        let admission = Admission {
            ticket: reading.watermark.begin(record.offset),
            ownership: reading.ownership.clone(),
            avoids_batch: *stage != Stage::Source || matches!(fetched, Fetched::Unreadable(..)),
            arrival: self.identifier.identify(fetched, source, *stage, &reading.id_scope),
        };
        let Some(wait) = wait.filter(|wait| !wait.is_zero() || !reading.early.is_empty()) else {
            return Some(admission);
        };
        reading.early.push_back((Instant::now() + wait, admission));
        self.find_next_due();
        None
    }

    /// The offsets before this one hold no more records.
    pub(crate) fn skip_to(&mut self, partition: &Partition, offset: i64) {
        if let Some(reading) = self.current.get_mut(partition).and_then(|it| it.reading.as_mut()) {
            reading.watermark.skip_to(offset);
        }
    }

    pub(crate) fn take_due(&mut self) -> Vec<Admission> {
        let (now, mut due) = (Instant::now(), Vec::new());
        for reading in self.current.values_mut().filter_map(|it| it.reading.as_mut()) {
            let count = reading.early.iter().take_while(|(due_at, _)| *due_at <= now).count();
            due.extend(reading.early.drain(..count).map(|(_, admission)| admission));
        }
        self.find_next_due();
        due
    }

    fn find_next_due(&mut self) {
        self.next_due = self.current.values().filter_map(|it| Some(it.reading.as_ref()?.early.front()?.0)).min();
    }

    pub(crate) fn finish(&mut self, Admission { ownership, ticket, .. }: &Admission) {
        if let Some(reading) = self.current.get_mut(&ownership.partition).and_then(|it| it.reading_of(ownership)) {
            reading.watermark.finish(*ticket);
        }
    }

    pub(crate) fn has_given_up(&self) -> bool {
        !self.given_up.is_empty()
    }

    /// Every position, moved or not. With `is_last` all partitions are given up.
    pub(crate) fn reports(&mut self, is_last: bool) -> Vec<Report> {
        let current = self.current.values().filter_map(|assignment| assignment.report(is_last));
        std::mem::take(&mut self.given_up).into_iter().chain(current).collect()
    }

    /// Returns whether the reading goes on, so that Kafka may be told.
    pub(crate) fn note_stored(&mut self, ownership: &Arc<Ownership>, checkpoint: Checkpoint) -> bool {
        let Some(assignment) = self.current.get_mut(&ownership.partition) else { return false };
        let goes_on = assignment.reading_of(ownership).is_some();
        if goes_on {
            assignment.stored = Some(checkpoint);
        }
        goes_on
    }

    /// Each partition that is being read, and whether it must wait: for its early records, or with its source topic.
    pub(crate) fn pauses(&self, is_paused: impl Fn(&str) -> bool) -> impl Iterator<Item = (&Partition, bool)> {
        self.current.iter().filter_map(move |(partition, it)| {
            let (reading, (source, _)) = (it.reading.as_ref()?, self.stages.get(&partition.topic)?);
            Some((partition, !reading.early.is_empty() || is_paused(source)))
        })
    }

    /// `is_fetching` says whether a partition's next record would be taken now.
    pub(crate) fn progress(
        &mut self,
        is_fetching: impl Fn(&Partition) -> bool,
    ) -> HashMap<Partition, Option<PartitionProgress>> {
        let progress = |(partition, assignment): (&Partition, &mut Assignment)| {
            let progress = assignment.reading.as_mut().map(|Reading { watermark, fetching_since, .. }| {
                *fetching_since = is_fetching(partition).then(|| fetching_since.unwrap_or_else(Instant::now));
                PartitionProgress {
                    position: watermark.position(),
                    next: watermark.next(),
                    fetching_since: *fetching_since,
                }
            });
            (partition.clone(), progress)
        };
        self.current.iter_mut().map(progress).collect()
    }
}

fn epoch_millis() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis().try_into().unwrap_or(i64::MAX))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::Record;
    use crate::kafka::FetchMode;
    use crate::model::position::Position;

    fn member() -> Assignments {
        let identifier = Identifier {
            consumer: "billing".into(),
            unordered_topics: Vec::new(),
            cloud_event_topics: Vec::new(),
            extractor: None,
        };
        let stages = [("orders".into(), ("orders".to_owned(), Stage::Source))].into();
        Assignments::new(stages, identifier, CancellationToken::new(), Waits::default())
    }

    fn resume(member: &mut Assignments, offset: i64) {
        let position = Position { checkpoint: Checkpoint { offset, version: 1 }, ..Position::default() };
        let request = member.requests(true).remove(0);
        assert!(member.resume(&request, &Resumed { position, server: 0, fetching: FetchMode::InBulk }));
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn no_member_stores_past_unfinished_work_through_rebalances_crashes_and_restarts(
            actions in prop::collection::vec((0..13_u8, any::<usize>()), 0..200),
        ) {
            let partition = Partition { topic: "orders".into(), number: 0 };
            let (mut members, mut running) = ([member(), member()], Vec::<(usize, Admission)>::new());
            let (mut owner, mut next, mut stored, mut durable) = (0, 0, 0, Vec::new());
            members[owner].assign(partition.clone());
            resume(&mut members[owner], 0);
            for (action, pick) in actions {
                match action {
                    0 | 1 => {
                        members[owner].revoke(&partition);
                        if action == 1 {
                            members[owner] = member();
                            running.retain(|(member, _)| *member != owner);
                        }
                        (owner, next) = (pick % 2, stored);
                        members[owner].assign(partition.clone());
                        resume(&mut members[owner], stored);
                    }
                    2 => {
                        members[owner].reports(false).pop().unwrap().ownership.ended.cancel();
                        prop_assert_eq!(members[owner].end_readings().len(), 1);
                        resume(&mut members[owner], stored);
                        next = stored;
                    }
                    3..8 => {
                        let (topic, headers) = ("orders".to_owned(), Vec::new());
                        let record = Record { topic, partition: 0, offset: next, timestamp_ms: None, key: None, payload: None, headers };
                        running.push((owner, members[owner].receive(Fetched::Record(record)).unwrap()));
                        next += 1;
                    }
                    _ if running.is_empty() => {}
                    _ => {
                        let (member, admission) = running.swap_remove(pick % running.len());
                        durable.push(admission.arrival.record.offset);
                        members[member].finish(&admission);
                    }
                }
                stored = members.iter_mut().flat_map(|member| member.reports(false)).map(|report| report.advance.offset).max().unwrap();
                prop_assert!((0..stored).all(|offset| durable.contains(&offset)));
                prop_assert!(stored == next || running.iter().any(|(member, _)| *member == owner));
            }
        }
    }
}

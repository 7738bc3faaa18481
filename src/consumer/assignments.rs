//! The partitions that are ours. Offsets, pauses and retry timers end with their assignment.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::SystemTime;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::arrival::{Arrival, Registrar};
use super::ownership::Ownership;
use super::watermark::{Ticket, Watermark};
use crate::kafka::{Partition, Subscription};
use crate::retry::headers::remaining_wait;
use crate::retry::topics::Stage;
use crate::{Record, Result};

/// For each subscribed topic, the source topic that it serves and how.
pub(super) type Stages = HashMap<Arc<str>, (String, Stage)>;

/// A record on its way to being admitted.
pub(super) struct Admission {
    pub arrival: Arrival,
    pub ownership: Arc<Ownership>,
    ticket: Ticket,
}

struct Assignment {
    ownership: Arc<Ownership>,
    watermark: Watermark,
    /// Retry records that are not due. The partition is paused while there are any.
    early: VecDeque<(Instant, Admission)>,
    paused: bool,
}

pub(super) struct Assignments {
    stages: Stages,
    registrar: Registrar,
    stop: CancellationToken,
    current: HashMap<Partition, Assignment>,
    made: i64,
    /// When the first of the early records is due.
    pub next_due: Option<Instant>,
}

impl Assignments {
    pub(super) fn new(stages: Stages, registrar: Registrar, stop: CancellationToken) -> Self {
        Self { stages, registrar, stop, current: HashMap::new(), made: 0, next_due: None }
    }

    pub(super) fn assign(&mut self, partition: Partition) {
        self.made += 1;
        let ownership = Arc::new(Ownership::new(partition.clone(), self.made, self.stop.child_token()));
        let assignment =
            Assignment { ownership, watermark: Watermark::default(), early: VecDeque::new(), paused: false };
        if let Some(replaced) = self.current.insert(partition, assignment) {
            replaced.ownership.wanted.cancel();
        }
    }

    /// Returns the number of the assignment that ended.
    pub(super) fn revoke(&mut self, partition: &Partition) -> Option<i64> {
        let ownership = self.current.remove(partition)?.ownership;
        ownership.wanted.cancel();
        Some(ownership.assignment)
    }

    /// Returns the record's admission, unless that must wait for [`Self::take_due`].
    pub(super) fn receive(&mut self, record: Record) -> Option<Admission> {
        let (topic, (source, stage)) = self.stages.get_key_value(&*record.topic)?;
        let assignment = self.current.get_mut(&Partition { topic: topic.clone(), number: record.partition })?;
        let wait = match *stage {
            Stage::Retry { delay } => Some(remaining_wait(&record, delay, epoch_millis())),
            Stage::Source | Stage::Dead => None,
        };
        let admission = Admission {
            ticket: assignment.watermark.begin(record.offset),
            ownership: assignment.ownership.clone(),
            arrival: self.registrar.register(record, source, *stage),
        };
        let Some(wait) = wait.filter(|wait| !wait.is_zero() || !assignment.early.is_empty()) else {
            return Some(admission);
        };
        assignment.early.push_back((Instant::now() + wait, admission));
        self.find_next_due();
        None
    }

    pub(super) fn take_due(&mut self) -> Vec<Admission> {
        let (now, mut due) = (Instant::now(), Vec::new());
        for assignment in self.current.values_mut() {
            let count = assignment.early.iter().take_while(|(due_at, _)| *due_at <= now).count();
            due.extend(assignment.early.drain(..count).map(|(_, admission)| admission));
        }
        self.find_next_due();
        due
    }

    fn find_next_due(&mut self) {
        self.next_due = self.current.values().filter_map(|assignment| Some(assignment.early.front()?.0)).min();
    }

    /// Work from an assignment that has ended moves no offset, even if the partition is ours again.
    pub(super) fn finish(&mut self, admission: &Admission) {
        if let Some(assignment) = self.current.get_mut(&admission.ownership.partition)
            && Arc::ptr_eq(&assignment.ownership, &admission.ownership)
        {
            assignment.watermark.finish(admission.ticket);
        }
    }

    pub(super) fn store_offsets(&mut self, subscription: &Subscription) {
        for (partition, assignment) in &mut self.current {
            if let Some(position) = assignment.watermark.advance() {
                subscription.finish_before(partition, position);
            }
        }
    }

    pub(super) fn apply_pauses(&mut self, subscription: &Subscription, pause_all: bool) -> Result<()> {
        for (partition, assignment) in &mut self.current {
            let paused = pause_all || !assignment.early.is_empty();
            if std::mem::replace(&mut assignment.paused, paused) != paused {
                subscription.set_paused(partition, paused)?;
            }
        }
        Ok(())
    }
}

fn epoch_millis() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_millis().try_into().unwrap_or(i64::MAX))
}

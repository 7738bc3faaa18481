//! The partitions that are ours. Offsets, pauses and retry timers end with their assignment.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::SystemTime;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::arrival::{Arrival, Registrar};
use super::ownership::Ownership;
use super::topology::Stages;
use super::watermark::{Ticket, Watermark};
use crate::kafka::{Partition, Subscription};
use crate::retry::headers::remaining_wait;
use crate::retry::topics::Stage;
use crate::{Record, Result, header};

/// A record on its way to being admitted.
pub(super) struct Admission {
    pub arrival: Arrival,
    pub ownership: Arc<Ownership>,
    /// It must not join a batch.
    pub is_set_apart: bool,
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
    pub(super) fn receive(&mut self, mut record: Record) -> Option<Admission> {
        header::unpack(&mut record.headers);
        let (topic, (source, stage)) = self.stages.get_key_value(&*record.topic)?;
        let assignment = self.current.get_mut(&Partition { topic: topic.clone(), number: record.partition })?;
        let wait = match *stage {
            Stage::Retry { delay } => Some(remaining_wait(&record, delay, epoch_millis())),
            Stage::Source | Stage::Dead => None,
        };
        let admission = Admission {
            ticket: assignment.watermark.begin(record.offset),
            ownership: assignment.ownership.clone(),
            is_set_apart: *stage != Stage::Source,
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

    /// The positions that have moved since the last call.
    pub(super) fn advance(&mut self) -> impl Iterator<Item = (&Partition, i64)> {
        self.current.iter_mut().filter_map(|(partition, assignment)| Some((partition, assignment.watermark.advance()?)))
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::settings::HoldKeys;

    fn member() -> Assignments {
        let registrar = Registrar { consumer: "billing".into(), hold_keys: HoldKeys::Never, extractor: None };
        let stages = [("orders".into(), ("orders".to_owned(), Stage::Source))].into();
        Assignments::new(stages, registrar, CancellationToken::new())
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn no_member_commits_past_unfinished_work_through_rebalances_and_crashes(
            actions in prop::collection::vec((0..12_u8, any::<usize>()), 0..200),
        ) {
            let partition = Partition { topic: "orders".into(), number: 0 };
            let (mut members, mut running) = ([member(), member()], Vec::<(usize, Admission)>::new());
            let (mut owner, mut next, mut committed, mut durable) = (0, 0, 0, Vec::new());
            members[owner].assign(partition.clone());
            for (action, pick) in actions {
                match action {
                    0 | 1 => {
                        members[owner].revoke(&partition);
                        if action == 1 {
                            members[owner] = member();
                            running.retain(|(member, _)| *member != owner);
                        }
                        (owner, next) = (pick % 2, committed);
                        members[owner].assign(partition.clone());
                    }
                    2..7 => {
                        let (topic, headers) = ("orders".to_owned(), Vec::new());
                        let record = Record { topic, partition: 0, offset: next, timestamp_ms: None, key: None, payload: None, headers };
                        running.push((owner, members[owner].receive(record).unwrap()));
                        next += 1;
                    }
                    _ if running.is_empty() => {}
                    _ => {
                        let (member, admission) = running.swap_remove(pick % running.len());
                        durable.push(admission.arrival.record.offset);
                        members[member].finish(&admission);
                    }
                }
                committed = members.iter_mut().flat_map(Assignments::advance).last().map_or(committed, |(_, position)| position);
                prop_assert!((0..committed).all(|offset| durable.contains(&offset)));
                prop_assert!(committed == next || running.iter().any(|(member, _)| *member == owner));
            }
        }
    }
}

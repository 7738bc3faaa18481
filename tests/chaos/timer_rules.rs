//! The checker's rules for scheduled events: each is published unless it was cancelled in time, enters the outbox once,
//! is never early, and keeps the order of its key's due times.
//!
//! A failover can lose the move of an event that is published already. The new primary may then let it be cancelled or
//! replaced, so what the old primary had moved may be in the topic too.

use std::collections::{HashMap, HashSet};

use crate::checker::{Promise, Violation};

#[derive(Debug, Clone, Default)]
pub struct Timers {
    /// What the database holds in the end.
    pub stored: Vec<Timer>,
    /// What the old primary holds after a failover.
    pub on_old_primary: Vec<Timer>,
    /// The topic, in each partition's order.
    pub records: Vec<Fired>,
}

/// The events of one key were scheduled by one transaction.
#[derive(Debug, Clone)]
pub struct Timer {
    pub id: i64,
    pub key: i64,
    pub due_ms: i64,
    pub state: State,
    /// How many rows it has in the outbox and its archive.
    pub outbox_rows: usize,
}

/// What oncebox has told the transaction that last committed a change to a timer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    Scheduled,
    Cancelled,
    /// It was replaced by one with a later time.
    Moved,
    /// A cancellation or a replacement came too late.
    TooLate,
}

#[derive(Debug, Clone)]
pub struct Fired {
    pub id: i64,
    /// As its payload says.
    pub due_ms: i64,
    pub enqueued_ms: i64,
}

pub fn check(Timers { stored, on_old_primary, records }: &Timers) -> Vec<Violation> {
    let mut violations = Vec::new();
    let mut report = |promise, what| violations.push(Violation { promise, account: None, what });
    let to_publish = stored.iter().filter(|timer| timer.state != State::Cancelled);
    let allowed = to_publish.clone().chain(on_old_primary.iter().filter(|timer| timer.outbox_rows > 0));
    let allowed: HashSet<_> = allowed.map(|timer| (timer.id, timer.due_ms)).collect();
    for &Fired { id, due_ms, enqueued_ms } in records {
        if !allowed.contains(&(id, due_ms)) {
            report(Promise::Atomic, format!("timer {id} is published, and was cancelled, replaced or never committed"));
        }
        if enqueued_ms < due_ms {
            report(Promise::Atomic, format!("timer {id} is {} ms early", due_ms - enqueued_ms));
        }
    }
    let published: HashSet<_> = records.iter().map(|record| (record.id, record.due_ms)).collect();
    for Timer { id, .. } in to_publish.filter(|timer| !published.contains(&(timer.id, timer.due_ms))) {
        report(Promise::Atomic, format!("timer {id} is due, and is not published"));
    }
    for Timer { id, outbox_rows, state, .. } in stored {
        if *outbox_rows != usize::from(*state != State::Cancelled) {
            report(Promise::Once, format!("timer {id} is {state:?}, and has entered the outbox {outbox_rows} times"));
        }
    }

    let changed = stored.iter().chain(on_old_primary).filter(|it| matches!(it.state, State::Cancelled | State::Moved));
    let mut left_out: HashSet<_> = changed.map(|timer| timer.id).collect();
    let (by_id, mut latest) =
        (HashMap::<_, _>::from_iter(stored.iter().map(|timer| (timer.id, timer))), HashMap::new());
    for timer in records.iter().filter(|record| left_out.insert(record.id)).filter_map(|record| by_id.get(&record.id)) {
        if let Some(later) = latest.insert(timer.key, timer).filter(|before| before.due_ms > timer.due_ms) {
            report(Promise::InOrder, format!("timer {} came after {}, which was due later", timer.id, later.id));
        }
    }
    violations
}

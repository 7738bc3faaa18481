//! The checker's rules for the sixth promise: a loss or trouble that lasts alerts, and no alert lacks a cause.

use std::time::Duration;

use crate::checker::{History, Promise, Violation};
use crate::flow_rules::Period;
use crate::ledger::{Fate, GROUPS};

/// The run's `alerts.stall-age-ms`.
pub const STALL_AGE: Duration = Duration::from_secs(4);
/// The stall age, and a margin to notice the trouble and to deliver the alert.
pub const ALERT_WITHIN: Duration = STALL_AGE.saturating_add(Duration::from_secs(8));

const STALL_KINDS: [&str; 2] = ["stalled", "consumer-not-running"];
const LOSS_KIND: &str = "database-rewound";

/// When the faults and the alerts came, counted from the start of the processes.
#[derive(Debug, Clone, Default)]
pub struct Timeline {
    pub first_fault: Option<Duration>,
    pub standstills: Vec<Standstill>,
    /// When the primary was dead.
    pub failover: Option<Duration>,
    /// When the last process of release 0.1.0 was gone, in a run that began with it.
    pub upgraded: Option<Duration>,
    pub alerts: Vec<Alert>,
    /// From the commit of each pause until just before its end was asked for.
    pub pauses: Vec<Period>,
    /// The faults that may keep a group's process from reading the database, or make that lose a commit.
    pub blind: Vec<Period>,
}

/// A time in which a fault kept due work from moving, while some process could tell.
#[derive(Debug, Clone)]
pub struct Standstill {
    /// Whose work it was. `None` is the relays'.
    pub consumer: Option<String>,
    /// The process that must alert, if no other can know.
    pub reporter: Option<String>,
    pub from: Duration,
    pub until: Duration,
}

/// The alerts of one kind, consumer and topic that a process delivered together.
#[derive(Debug, Clone)]
pub struct Alert {
    pub at: Duration,
    pub process: String,
    pub kind: String,
    pub consumer: Option<String>,
    #[allow(dead_code, reason = "the fault run's summary uses it")]
    pub count: usize,
    pub detail: String,
}

pub fn check(history: &History) -> Vec<Violation> {
    let violation = |what| Violation { promise: Promise::NothingIsSilent, account: None, what };
    let wrongs = [silent_standstills(&history.timeline), silent_losses(history), false_alarms(history)];
    wrongs.into_iter().flatten().map(violation).collect()
}

fn silent_standstills(timeline: &Timeline) -> Vec<String> {
    let is_alerted = |Standstill { consumer, reporter, from, .. }: &Standstill| {
        timeline.alerts.iter().any(|alert| {
            STALL_KINDS.contains(&&*alert.kind)
                && alert.consumer == *consumer
                && reporter.as_ref().is_none_or(|reporter| *reporter == alert.process)
                && (*from..=*from + ALERT_WITHIN).contains(&alert.at)
        })
    };
    let describe = |Standstill { consumer, from, until, .. }: &Standstill| {
        let whose = consumer.as_deref().unwrap_or("the relays");
        format!("work of {whose} stood still from {from:.1?} to {until:.1?}, with no alert within {ALERT_WITHIN:?}")
    };
    let lasting = timeline.standstills.iter().filter(|standstill| standstill.until - standstill.from > ALERT_WITHIN);
    lasting.filter(|standstill| !is_alerted(standstill)).map(describe).collect()
}

/// The alert has no deadline here, since other faults may keep the whole group from running.
fn silent_losses(History { timeline, lost, .. }: &History) -> Vec<String> {
    let is_alerted = |group| {
        let is_of_the_loss = |alert: &&Alert| alert.kind == LOSS_KIND && Some(alert.at) >= timeline.failover;
        timeline.alerts.iter().filter(is_of_the_loss).any(|alert| alert.consumer.as_deref() == Some(group))
    };
    let silent = GROUPS.into_iter().zip(lost.effects).filter(|&(group, effects)| effects > 0 && !is_alerted(group));
    silent.map(|(group, effects)| format!("{group} lost {effects} effects in the failover, with no alert")).collect()
}

/// Before the first fault only bad messages may alert, and a database that was only restarted has lost nothing.
fn false_alarms(History { timeline, consumers, postings, lost, .. }: &History) -> Vec<String> {
    let has_oversized =
        postings.iter().chain(&lost.old_primarys_postings).any(|posting| posting.fate == Fate::Oversized);
    let has_cause = |alert: &&Alert| {
        let follows = |cause: Option<Duration>| cause.is_some_and(|cause| cause <= alert.at);
        match &*alert.kind {
            "dead-letter" | "unmarked-dead-letter" => true,
            "dead-outbox-row" => has_oversized,
            LOSS_KIND => follows(timeline.failover),
            "overdue" => follows(timeline.first_fault),
            // That is how 0.1.0 delivers the stall that a new process has stored.
            "other" => follows(timeline.first_fault) && Some(alert.at) <= timeline.upgraded,
            kind => STALL_KINDS.contains(&kind) && follows(timeline.first_fault),
        }
    };
    let describe = |Alert { at, process, kind, detail, .. }: &Alert| {
        format!("the {kind} alert from {process} at {at:.1?} has no cause: {detail}")
    };
    let mut wrongs: Vec<_> = timeline.alerts.iter().filter(|alert| !has_cause(alert)).map(describe).collect();
    for (group, outcomes) in GROUPS.iter().zip(consumers) {
        let good = outcomes.alerted.iter().filter(|id| !outcomes.dead_letters.contains_key(id));
        wrongs.extend(good.map(|id| format!("{group}: posting {id} has an alert, and is no dead letter")));
    }
    wrongs
}

//! This module lays out the operator's reports as text and tables for a person to read.
//!
//! It prints nothing itself, and `--json` does not pass through it, so a change here cannot affect that output.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::{DateTime, SecondsFormat, Utc};
use oncebox::operator::{
    AuditEntry, ConsumerStatus, DeadLetterGroup, DeadLetterRow, Detail, HeldKey, LossRow, Needs, OutboxRow,
    PartitionStatus, ScheduledEvent, Status, Story,
};
use serde::Serialize;
use serde_json::Value;

use super::escape::printable;
use super::output::{Listed, table};

const WIDEST_CELL: usize = 100;

macro_rules! cells {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}

fn time(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

fn age(seconds: Option<f64>) -> String {
    seconds
        .map_or("-".to_owned(), |seconds| humantime::format_duration(Duration::from_secs(seconds as u64)).to_string())
}

fn short(text: Option<&str>) -> String {
    let text = text.unwrap_or("-");
    text.char_indices().nth(WIDEST_CELL).map_or(text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

impl Listed for DeadLetterRow {
    const HEADER: &[&str] = &["ID", "WHEN", "CONSUMER", "TOPIC", "KEY", "CAUSE", "MARKED", "ERROR"];

    fn id(&self) -> i64 {
        self.id
    }

    fn cells(&self) -> Vec<String> {
        let (key, marked) =
            (short(self.key_value.as_deref().or(self.key.as_deref())), if self.marked { "FAIL" } else { "no" });
        cells![
            self.id,
            time(self.created_at),
            self.consumer,
            self.topic,
            key,
            self.cause,
            marked,
            short(Some(&self.error))
        ]
    }
}

impl Listed for HeldKey {
    const HEADER: &[&str] =
        &["ID", "SINCE", "CONSUMER", "TOPIC", "KEY", "QUEUED", "WAITS FOR", "ATTEMPTS", "DUE", "ERROR"];

    fn id(&self) -> i64 {
        self.id
    }

    fn cells(&self) -> Vec<String> {
        let (key, error) = (short(self.key_value.as_deref().or(self.key.as_deref())), short(self.error.as_deref()));
        let (awaited, due) = match &*self.phase {
            "RUN" if self.error.is_none() => ("its turn", time(self.due_at)),
            "RUN" if self.attempts == 0 => ("a later try", time(self.due_at)),
            "RUN" => ("a retry", time(self.due_at)),
            "FAIL" => ("its FAIL mark", time(self.due_at)),
            _ => ("an operator", "-".to_owned()),
        };
        cells![
            self.id,
            time(self.held_since),
            self.consumer,
            self.topic,
            key,
            self.queued,
            awaited,
            self.max_attempts.map_or(self.attempts.to_string(), |most| format!("{} of {most}", self.attempts)),
            due,
            error
        ]
    }
}

impl Listed for OutboxRow {
    const HEADER: &[&str] = &["ID", "ENQUEUED", "TOPIC", "KEY", "MESSAGE", "STATE", "ATTEMPTS", "ERROR"];

    fn id(&self) -> i64 {
        self.id
    }

    fn cells(&self) -> Vec<String> {
        let [topic, key, error] =
            [Some(&*self.topic), self.key_value.as_deref().or(self.key.as_deref()), self.error.as_deref()].map(short);
        cells![self.id, time(self.enqueued_at), topic, key, self.message_id, self.state, self.attempts, error]
    }
}

impl Listed for ScheduledEvent {
    const HEADER: &[&str] = &["ID", "DUE", "TOPIC", "KEY", "MESSAGE", "SCHEDULED", "ERROR"];

    fn id(&self) -> i64 {
        self.id
    }

    fn cells(&self) -> Vec<String> {
        let [topic, key, error] =
            [Some(&*self.topic), self.key_value.as_deref().or(self.key.as_deref()), self.error.as_deref()].map(short);
        cells![self.id, time(self.due_at), topic, key, self.message_id, time(self.scheduled_at), error]
    }
}

impl Listed for LossRow {
    const HEADER: &[&str] = &["ID", "WHEN", "KIND", "CONSUMER", "TOPIC", "DETAIL"];

    fn id(&self) -> i64 {
        self.id
    }

    fn cells(&self) -> Vec<String> {
        cells![self.id, time(self.created_at), self.kind, self.consumer, self.topic, self.detail]
    }
}

impl Listed for AuditEntry {
    const HEADER: &[&str] = &["ID", "WHEN", "WHO", "ACTION", "ROWS", "SELECTION"];

    fn id(&self) -> i64 {
        self.id
    }

    fn cells(&self) -> Vec<String> {
        cells![self.id, time(self.at), self.actor, self.action, self.changed, self.selection]
    }
}

/// Numbers in order, as in `0-3,7`.
fn runs(numbers: impl Iterator<Item = i32>) -> String {
    let numbers: Vec<_> = numbers.collect();
    let runs = numbers.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        alone => alone.iter().map(i32::to_string).collect(),
    });
    runs.collect::<Vec<_>>().join(",")
}

/// A row for each instance and topic, and one for each topic's partitions that nobody reads.
fn progress(consumer: &ConsumerStatus, now: DateTime<Utc>) -> Vec<Vec<String>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    consumer.partitions.iter().for_each(|it| groups.entry((it.instance.as_deref(), &*it.topic)).or_default().push(it));
    for instance in &consumer.instances {
        if !groups.keys().any(|(owner, _)| *owner == Some(&instance.id)) {
            groups.insert((Some(&instance.id), "-"), Vec::new());
        }
    }
    if groups.is_empty() {
        groups.insert((None, "-"), Vec::new());
    }
    let nobody = if consumer.instances.is_empty() { "not running" } else { "unassigned" };
    let row = |((instance, topic), partitions): ((Option<&str>, &str), Vec<&PartitionStatus>)| {
        let lag = partitions
            .iter()
            .filter_map(|it| it.lag)
            .reduce(|a, b| a + b)
            .map_or("-".to_owned(), |lag| lag.to_string());
        let last = partitions.iter().map(|it| it.progressed_at).max();
        let last = last.map_or("-".to_owned(), |last| format!("{} ago", age(Some((now - last).as_seconds_f64()))));
        cells![
            consumer.name,
            instance.unwrap_or(nobody),
            topic,
            runs(partitions.iter().map(|it| it.partition)),
            lag,
            last
        ]
    };
    groups.into_iter().map(row).collect()
}

fn pauses(consumer: &ConsumerStatus) -> impl Iterator<Item = Vec<String>> {
    consumer.pauses.iter().map(|pause| {
        let until = if pause.is_rebuild { "its rebuild ends" } else { "it is resumed" };
        cells![consumer.name, pause.topic.as_deref().unwrap_or("(all)"), time(pause.since), pause.actor, until]
    })
}

pub fn status(status: &Status) -> String {
    let Status { now, outbox, scheduled, relays, cdc, consumers, undelivered_alerts, stalls, .. } = status;
    let count = |count, is_estimate| format!("{count}{}", if is_estimate { " (estimate)" } else { "" });
    let sent = count(outbox.sent, outbox.sent_is_estimate);
    let counts = cells![outbox.pending, outbox.processing, sent, outbox.dead, age(outbox.oldest_pending_seconds)];
    let mut parts = vec![table(&["PENDING", "PROCESSING", "SENT", "DEAD", "OLDEST PENDING"], [counts])];
    if let Some(next) = scheduled.next_due_at {
        let waiting = count(scheduled.waiting, scheduled.waiting_is_estimate);
        parts.push(table(
            &["SCHEDULED", "NEXT DUE", "OVERDUE BY"],
            [cells![waiting, time(next), age(scheduled.overdue_seconds)]],
        ));
    }
    let relay_rows = relays.iter().map(|relay| {
        let lanes = format!("{} ({})", relay.lanes.len(), runs(relay.lanes.iter().map(|&lane| lane.into())));
        cells![relay.id, if relay.stalled { "stalled" } else { "live" }, relay.in_flight, relay.published, lanes]
    });
    parts.push(match cdc {
        Some(cdc) => {
            let state = if cdc.connected { "connected" } else { "away" };
            let lag = cdc.lag_bytes.map_or("the slot is gone".to_owned(), |lag| lag.to_string());
            let row = cells![if cdc.ending { "ending" } else { "on" }, state, lag, cdc.slot];
            table(&["CDC MODE", "CONNECTOR", "BYTES BEHIND", "SLOT"], [row])
        }
        None if relays.is_empty() => "No relay is running.".to_owned(),
        None => table(&["RELAY", "STATE", "IN FLIGHT", "PUBLISHED", "LANES"], relay_rows),
    });
    if !consumers.is_empty() {
        let rows = consumers.iter().map(|it| {
            cells![it.name, it.held_keys, it.queued, age(it.oldest_held_seconds), it.dead_letters, it.unmarked]
        });
        parts.push(table(&["CONSUMER", "HELD KEYS", "QUEUED", "OLDEST HELD", "DEAD LETTERS", "UNMARKED"], rows));
        let rows = consumers.iter().flat_map(|consumer| progress(consumer, *now));
        parts.push(table(&["CONSUMER", "INSTANCE", "TOPIC", "PARTITIONS", "LAG", "LAST PROGRESS"], rows));
    }
    let pauses: Vec<_> = consumers.iter().flat_map(pauses).collect();
    if !pauses.is_empty() {
        parts.push(table(&["PAUSED", "TOPIC", "SINCE", "BY", "UNTIL"], pauses));
    }
    parts.extend(stalls.iter().map(|stall| format!("Since {}, {}", time(stall.since), printable(&stall.to_string()))));
    for ConsumerStatus { name, losses, .. } in consumers.iter().filter(|consumer| consumer.losses > 0) {
        parts.push(format!(
            "{} may have lost messages, in {losses} places: see `oncebox losses list`.",
            printable(name)
        ));
    }
    if *undelivered_alerts > 0 {
        parts.push(format!("{undelivered_alerts} alerts are not delivered yet."));
    }
    parts.join("\n\n")
}

pub fn groups(groups: &[DeadLetterGroup]) -> String {
    let rows = groups
        .iter()
        .map(|it| cells![it.count, it.consumer, it.topic, time(it.first_at), time(it.last_at), it.pattern]);
    if groups.is_empty() {
        "none".to_owned()
    } else {
        table(&["COUNT", "CONSUMER", "TOPIC", "FIRST", "LAST", "ERROR"], rows)
    }
}

pub fn stories(stories: &[Story]) -> String {
    let story = |Story { message_id, topic, key, key_value, steps, .. }: &Story| {
        let title = format!(
            "message {message_id} of topic {topic}{}",
            key_value.as_ref().or(key.as_ref()).map_or(String::new(), |key| format!(", key {key}"))
        );
        let rows = steps.iter().map(|step| {
            let at = step.at.map_or("now".to_owned(), |at| at.to_rfc3339_opts(SecondsFormat::Millis, true));
            let by = step.actor.as_ref().map_or(String::new(), |actor| format!("by {actor}: "));
            cells!["", at, step.kind, step.consumer.as_deref().unwrap_or_default(), by + &step.text]
        });
        format!("{}\n{}", printable(&title), table(&[], rows))
    };
    stories.iter().map(story).collect::<Vec<_>>().join("\n\n")
}

pub fn detail<Row: Serialize>(Detail { row, headers, payload, .. }: &Detail<Row>) -> String {
    let fields = serde_json::to_value(row).unwrap_or_default();
    let fields = fields.as_object().into_iter().flatten().filter_map(|(name, value)| match value {
        Value::Null => None,
        Value::String(text) => Some(cells![name, text]),
        other => Some(cells![name, other]),
    });
    let headers = headers
        .iter()
        .map(|header| cells![format!("header {}", header.name), header.value.as_deref().unwrap_or("(null)")]);
    let note = payload.note.as_ref().map_or(String::new(), |note| format!(", not decoded: {note}"));
    // Not a table, whose columns would be padded to the longest error.
    let lines: String =
        fields.chain(headers).map(|cells| format!("{:<16} {}\n", printable(&cells[0]), printable(&cells[1]))).collect();
    format!("{lines}\npayload ({}, {} bytes{note})\n{}", payload.format, payload.size, payload.text)
}

pub fn needs(all: &[Needs]) -> String {
    let one = |needs: &Needs| {
        let acls = needs.acls.iter().map(|acl| cells![acl.resource, acl.name, acl.operations.join(", ")]);
        let who = needs.consumer.as_ref().map_or("a producer's relay".to_owned(), |name| format!("consumer {name}"));
        format!("{who}\n{}", table(&["RESOURCE", "NAME", "ACL OPERATIONS"], acls))
    };
    let parts: String = all.iter().map(|needs| one(needs) + "\n\n").collect();
    parts
        + "A relay also needs Write on each topic of its outbox. `--create` needs Create, and `doctor` DescribeConfigs."
}

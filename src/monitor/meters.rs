//! Defines every metric, through the `metrics` facade. Dashboards and alert rules rely on the names, so those must
//! not change. `docs/monitoring.md` says what each means.

use std::time::Duration;

use metrics::{Counter, Gauge, Histogram, counter, gauge, histogram};

use crate::model::position::Partition;
use crate::store::admin::counts::{Backlog, ConsumerStatus};
use crate::store::admin::scheduled::ScheduledStatus;

pub(crate) struct RelayMeters {
    pub published: Counter,
    pub failed: Counter,
    pub dead: Counter,
    pub latency: Histogram,
}

impl RelayMeters {
    pub(crate) fn new() -> Self {
        Self {
            published: counter!(description: "Events that Kafka has acknowledged", "outbox.events.published"),
            failed: counter!(description: "Sends that Kafka refused or did not answer", "outbox.events.failed"),
            dead: counter!(description: "Events that became DEAD", "outbox.events.dead"),
            latency: histogram!(description: "From the enqueue to Kafka's acknowledgement", "outbox.publish.latency.seconds"),
        }
    }
}

pub(crate) fn scheduled_events_moved() -> Counter {
    counter!(description: "Scheduled events that fell due and went into the outbox", "outbox.scheduled.moved")
}

/// For one consumer and source topic.
pub(crate) struct TopicMeters {
    pub handled: Counter,
    pub duplicate: Counter,
    pub retried: Counter,
    pub postponed: Counter,
    pub dead: Counter,
    pub handler_time: Histogram,
    pub is_paused: Gauge,
    pub is_breaker_open: Gauge,
}

impl TopicMeters {
    pub(crate) fn new(consumer: &str, topic: &str) -> Self {
        let labels = [("consumer", consumer.to_owned()), ("topic", topic.to_owned())];
        Self {
            handled: counter!(description: "Messages whose effect committed", "consumer.messages.handled", &labels),
            duplicate: counter!(description: "Duplicates that were dropped", "consumer.messages.duplicate", &labels),
            retried: counter!(description: "Retries that were scheduled", "consumer.messages.retried", &labels),
            dead: counter!(description: "Messages that became dead letters", "consumer.messages.dead", &labels),
            handler_time: histogram!(description: "Each run of a handler", "consumer.handler.duration.seconds", &labels),
            postponed: counter!(description: "Waits that used no attempt", "consumer.messages.postponed", &labels),
            is_paused: gauge!(description: "1 while the topic is paused", "consumer.paused", &labels),
            is_breaker_open: gauge!(description: "1 while the topic's breaker is open", "consumer.breaker.open", &labels),
        }
    }
}

pub(super) fn show_backlog(backlog: &Backlog) {
    let age = backlog.oldest.as_ref().map_or(0.0, Duration::as_secs_f64);
    gauge!(description: "Events that are PENDING or PROCESSING", "outbox.queue.pending").set(backlog.pending as f64);
    gauge!(description: "Events that are DEAD", "outbox.queue.dead").set(backlog.dead as f64);
    gauge!(description: "The age of the oldest pending event", "outbox.queue.oldest.age.seconds").set(age);
}

pub(super) fn show_scheduled(status: &ScheduledStatus) {
    gauge!(description: "Events that wait for their time", "outbox.scheduled.waiting").set(status.waiting as f64);
    gauge!(description: "How long the first scheduled event has been due", "outbox.scheduled.overdue.seconds")
        .set(status.overdue_seconds.unwrap_or_default());
}

pub(super) fn show_undelivered_alerts(count: u64) {
    gauge!(description: "Alerts that a sink has yet to take", "outbox.alerts.undelivered").set(count as f64);
}

pub(super) fn show_consumer(status: &ConsumerStatus) {
    let (labels, age) = ([("consumer", status.name.clone())], status.oldest_held_seconds.unwrap_or_default());
    gauge!(description: "Keys that wait behind a failed message or a burst", "consumer.keys.held", &labels)
        .set(status.held_keys as f64);
    gauge!(description: "The age of the oldest queued message", "consumer.keys.oldest.age.seconds", &labels).set(age);
    gauge!(description: "Stored dead letters", "consumer.dead.letters", &labels).set(status.dead_letters as f64);
    gauge!(description: "Losses that no operator has acknowledged", "consumer.losses", &labels)
        .set(status.losses as f64);
}

/// `position` is `None` for a partition that another member reads.
pub(super) fn show_lag(consumer: &str, Partition { topic, number }: &Partition, lag: i64, position: Option<i64>) {
    let labels = [("consumer", consumer.to_owned()), ("topic", topic.to_string()), ("partition", number.to_string())];
    gauge!(description: "Records past the consumer's position", "consumer.lag", &labels).set(lag as f64);
    if let Some(position) = position {
        gauge!(description: "The offset before which all is finished", "consumer.position", &labels)
            .set(position as f64);
    }
}

pub(super) fn show_stalls(consumer: Option<&str>, count: usize) {
    let labels: Vec<_> = consumer.map(|name| ("consumer", name.to_owned())).into_iter().collect();
    gauge!(description: "Stalls that this relay or consumer reports", "outbox.stalls", &labels).set(count as f64);
}

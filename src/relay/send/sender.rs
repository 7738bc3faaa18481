//! Hands the rows that the window releases to the Kafka producer, and tells the window what came of each.
//!
//! An acknowledged row becomes a receipt, which waits to be settled. Only an error about the row itself or a missing
//! topic is a refusal, which counts as an attempt. After any other error the row stays in memory and is sent again.
//! The sender has no task of its own: it works only while the relay awaits [`Sender::advance`] or
//! [`Sender::send_during`].

use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use tokio::time::{Interval, MissedTickBehavior, interval, sleep_until};
use tracing::Span;

use super::missing_topics::MissingTopics;
use super::topic_waits::TopicWaits;
use super::window::{ReaderId, Usage, Window, WindowEntry};
use crate::kafka::{Delivery, Outgoing, Producer, SendError, Statistics, Tag};
use crate::model::header::{self, Header};
use crate::model::names::check_topic_name;
use crate::model::text::sanitize;
use crate::monitor::meters::RelayMeters;
use crate::relay::settle::{RefusalReason, Unsettled, time_of_all_attempts};
use crate::runtime::backoff::Backoff;
use crate::runtime::spans;
use crate::runtime::waits::Waits;
use crate::settings::OutboxSettings;
use crate::store::outbox::partitioner::Partitioner;
use crate::store::outbox::pending::{PendingRow, RowIdentity, RowSummary};
use crate::store::outbox::receipts::Receipt;
use crate::{Result, Settings};

/// How often the rows are looked at that Kafka has not acknowledged.
const REVIEW_INTERVAL: Duration = Duration::from_millis(250);
/// How long keys go one row at a time after a pipeline has broken.
const PIPELINE_REST: Duration = Duration::from_secs(1);

pub(crate) struct Sender {
    pub window: Window,
    pub unsettled: Unsettled,
    pub meters: RelayMeters,
    pub published: i64,
    producer: Producer,
    missing_topics: MissingTopics,
    /// The spans of the traced rows that are in flight.
    spans: HashMap<Tag, Span>,
    settings: OutboxSettings,
    deliveries: Vec<Delivery>,
    has_new_rows: bool,
    /// When Kafka last acknowledged or refused a row, or last owed no answer.
    last_progress: Instant,
    /// When the last of the rows that this relay was stalled on left the outbox by other means. The relay then stays
    /// stalled until it hears from Kafka.
    emptied_while_stalled: Option<Instant>,
    backoff: Backoff,
    resume_at: Option<Instant>,
    reviews: Interval,
    waits: TopicWaits,
}

impl Sender {
    pub(crate) fn new(settings: &Settings, statistics: Statistics, waits: &Waits) -> Result<Self> {
        let mut reviews = interval(REVIEW_INTERVAL);
        reviews.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (producer, mut window) = (Producer::new(settings, statistics)?, Window::default());
        if producer.can_pipeline() {
            window.pipeline_limits.most_in_flight = settings.0.outbox.max_in_flight_per_key as usize;
        }
        Ok(Self {
            window,
            unsettled: Unsettled::new(&settings.0.outbox),
            meters: RelayMeters::new(),
            published: 0,
            missing_topics: MissingTopics::new(time_of_all_attempts(producer.topic_wait(), &settings.0.outbox)),
            producer,
            spans: HashMap::default(),
            settings: settings.0.outbox.clone(),
            deliveries: Vec::new(),
            has_new_rows: false,
            last_progress: Instant::now(),
            emptied_while_stalled: None,
            backoff: Backoff::default(),
            resume_at: None,
            reviews,
            waits: TopicWaits::new(waits),
        })
    }

    pub(crate) fn partitioner(&self) -> Partitioner {
        Partitioner::from_property(self.producer.partitioner())
    }

    /// Whether Kafka has owed an answer for a whole lease. A pause that it has announced does not count.
    pub(crate) fn is_stalled(&self) -> bool {
        let since = self.producer.throttled_until().map_or(self.last_progress, |until| until.max(self.last_progress));
        self.awaits_answer() && since.elapsed() > self.settings.lease
    }

    fn awaits_answer(&self) -> bool {
        self.window.awaits_answer() || self.emptied_while_stalled > self.producer.last_heard()
    }

    /// Whether some rows have failed, or are taking longer than usual.
    pub(crate) fn is_waiting(&self) -> bool {
        !self.waits.is_empty()
    }

    pub(crate) fn topic_wait(&self) -> Duration {
        self.producer.topic_wait()
    }

    /// Whether the topic's rows would be refused at once.
    pub(crate) fn is_missing(&self, topic: &str) -> bool {
        self.missing_topics.contains(topic)
    }

    /// The rows that a read must leave out.
    pub(crate) fn in_memory(&self) -> Vec<RowSummary> {
        let mut rows = self.unsettled.each(|receipt| receipt.row);
        rows.extend(self.window.entries().map(|entry| entry.row.summary()));
        rows
    }

    /// The rows are sent at the next [`advance`](Self::advance), by when the next read is on its way.
    pub(crate) fn load(&mut self, reader: ReaderId, mut rows: Vec<PendingRow>) {
        if !self.awaits_answer() {
            self.last_progress = Instant::now();
        }
        // The client makes a request for each partition, with what it has been given by then.
        rows.sort_by(|one, other| one.topic.cmp(&other.topic));
        self.has_new_rows |= !rows.is_empty();
        self.window.load(reader, rows);
    }

    /// Removes rows that the outbox no longer has.
    pub(crate) fn forget(&mut self, rows: &HashSet<RowIdentity>) {
        let was_stalled = self.is_stalled();
        self.window.forget(rows);
        self.unsettled.forget(rows);
        if was_stalled && !self.awaits_answer() {
            self.emptied_while_stalled = Some(Instant::now());
        }
    }

    /// Waits for news from Kafka or for a timer, and acts on it. Safe to cancel.
    pub(crate) async fn advance(&mut self) {
        if self.has_new_rows {
            // A driver may need its own task to send a statement, on which the database then works meanwhile.
            tokio::task::yield_now().await;
            return self.send_ready();
        }
        let resume_at = self.resume_at.unwrap_or_else(Instant::now);
        tokio::select! {
            () = self.producer.deliveries(&mut self.deliveries) => self.note_deliveries(),
            () = sleep_until(resume_at.into()), if self.resume_at.is_some() => self.resume(),
            Some(()) = self.missing_topics.next_answer() => {}
            _ = self.reviews.tick() => self.review(),
        }
        self.send_ready();
    }

    /// Keeps sending while `work` runs.
    pub(crate) async fn send_during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            tokio::select! {
                biased;
                done = &mut work => return done,
                () = self.advance() => {}
            }
        }
    }

    fn note_deliveries(&mut self) {
        let (now, Usage { rows, bytes }) = (Instant::now(), self.window.usage());
        let is_full = rows > self.settings.batch_size as usize || bytes > self.settings.batch_bytes.into();
        let now_ms = chrono::Utc::now().timestamp_millis();
        let mut receipts = Vec::with_capacity(self.deliveries.len());
        let mut deliveries = std::mem::take(&mut self.deliveries);
        for Delivery { tag, result } in deliveries.drain(..) {
            if result == Err(SendError::PipelineBroken) || self.window.is_out_of_turn(tag) {
                self.break_pipelines(now);
                continue;
            }
            let span = self.spans.remove(&tag);
            let fail = |error: &dyn std::fmt::Display| {
                self.meters.failed.increment(1);
                span.inspect(|span| spans::fail(span, &error.to_string()));
            };
            match result {
                Ok((partition, offset)) => {
                    let Some(WindowEntry { row, last_error, .. }) = self.window.acknowledged(tag, now) else {
                        continue;
                    };
                    if last_error.is_some() {
                        self.backoff = Backoff::default();
                    }
                    if !row.is_copy {
                        self.meters.latency.record((now_ms - row.enqueued_at_ms).max(0) as f64 / 1000.0);
                    }
                    receipts.push(Receipt { row: row.summary(), partition, offset });
                }
                Err(SendError::Refused(error)) => {
                    fail(&error);
                    self.window.refused(tag, RefusalReason::Row(error));
                }
                Err(SendError::NoTopic) => {
                    fail(&"the topic does not exist");
                    let Some(topic) = self.window.topic_of(tag) else { continue };
                    self.window.refused(tag, self.missing_topics.note(topic, now));
                }
                Err(SendError::BatchRefused | SendError::PipelineBroken) => self.window.resend_alone(tag),
                Err(SendError::Unavailable(error)) => {
                    fail(&error);
                    let is_answer = error.refuses_topic();
                    self.window.defer(tag, error, is_full);
                    self.resume_at.get_or_insert_with(|| now + self.backoff.next_wait());
                    if !is_answer {
                        continue;
                    }
                }
            }
            (self.last_progress, self.emptied_while_stalled) = (now, None);
        }
        self.deliveries = deliveries;
        self.meters.published.increment(receipts.len() as u64);
        self.published += receipts.len() as i64;
        self.unsettled.add(receipts);
    }

    fn break_pipelines(&mut self, now: Instant) {
        self.producer.drop_pipeline();
        self.window.break_pipelines();
        self.window.pipeline_limits.closed_until = Some(now + PIPELINE_REST);
    }

    /// Call it after the deliveries are noted, or acknowledged rows would be sent again.
    fn renew_secrets(&mut self) {
        if self.producer.renew_secrets() {
            self.break_pipelines(Instant::now());
        }
    }

    /// Does the periodic work for the rows that Kafka has not acknowledged.
    fn review(&mut self) {
        self.missing_topics.ask_again(&self.producer, Instant::now());
        self.spans.retain(|&tag, _| self.window.topic_of(tag).is_some());
        self.producer.expire_overdue(&mut self.deliveries);
        self.note_deliveries();
        self.renew_secrets();
        self.waits.update(&self.window, &self.producer);
    }

    fn resume(&mut self) {
        self.producer.recover(&mut self.deliveries);
        self.note_deliveries();
        self.renew_secrets();
        self.resume_at = None;
        self.window.resume();
    }

    fn send_ready(&mut self) {
        self.has_new_rows = false;
        let now = Instant::now();
        while let Some((tag, entry, mode)) = self.window.next_to_send(now) {
            let row @ PendingRow { message_id, enqueued_at_ms, .. } = &entry.row;
            let headers = match self.missing_topics.refusal(&row.topic, now) {
                Some(reason) => Err(reason),
                None => {
                    own_headers(row, self.settings.batch_bytes).map_err(|error| RefusalReason::Row(sanitize(&error)))
                }
            };
            match headers {
                Ok(headers) => {
                    self.spans.extend(spans::send(&row.topic, message_id, &headers).map(|span| (tag, span)));
                    // A retry record brings the time of its original.
                    let lacks_time = !headers.iter().any(|header| header.name == header::ENQUEUED_AT);
                    let is_taken = self.producer.send(&Outgoing {
                        tag,
                        topic: &row.topic,
                        key: row.key.as_deref(),
                        payload: row.payload.as_deref(),
                        headers: &headers,
                        more_headers: [
                            (header::ID, Some(message_id)),
                            (header::EVENT_TYPE, row.event_type.as_deref()),
                            (header::ENQUEUED_AT, lacks_time.then_some(itoa::Buffer::new().format(*enqueued_at_ms))),
                        ],
                        mode,
                    });
                    if !is_taken {
                        self.break_pipelines(now);
                    }
                }
                Err(reason) => {
                    self.meters.failed.increment(1);
                    self.window.refused(tag, reason);
                }
            }
        }
    }
}

/// Checks a row, which any program may have inserted, and returns the headers that it brings.
fn own_headers(row: &PendingRow, max_bytes: u32) -> Result<Vec<Header>, String> {
    if row.size > max_bytes.into() {
        return Err(format!("the row has {} bytes, more than `outbox.batch-bytes` ({max_bytes})", row.size));
    }
    check_topic_name("topic", &row.topic).map_err(|error| error.to_string())?;
    let headers = row.headers.as_deref().map(header::from_json).transpose();
    let mut headers = headers.map_err(|why| format!("the row's headers are corrupt: {why}"))?.unwrap_or_default();
    // Any other `id` could make different events look like duplicates.
    headers.retain(|header| header.name != header::ID);
    Ok(headers)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The test answers in Kafka's place, so that each answer arrives together with a review.
    #[tokio::test]
    async fn a_pipeline_opens_anew_when_a_changed_secret_replaces_its_producer() {
        let (secret, broker) = (tempfile::NamedTempFile::new().unwrap(), std::net::TcpListener::bind("127.0.0.1:0"));
        std::fs::write(&secret, "old").unwrap();
        let settings = Settings::builder()
            .set("kafka.brokers", broker.as_ref().unwrap().local_addr().unwrap())
            .set("kafka.properties.sasl-password.file", secret.path().display());
        let mut sender = Sender::new(&settings.build().unwrap(), Statistics::default(), &Waits::default()).unwrap();
        let rows = || (0..10).map(|_| PendingRow { key: Some(vec![1]), ..PendingRow::default() }).collect();
        sender.window.load(0, rows());
        let send_and_review = |sender: &mut Sender| {
            while let Some((tag, ..)) = sender.window.next_to_send(Instant::now()) {
                sender.deliveries.push(Delivery { tag, result: Ok((0, 0)) });
            }
            let sent_together = sender.deliveries.len();
            // A key that ran out of rows would lose its pipeline anyway.
            sender.window.load(0, rows());
            sender.review();
            sent_together
        };
        assert_eq!(send_and_review(&mut sender), 1);
        assert!(send_and_review(&mut sender) > 1);
        std::fs::write(&secret, "new").unwrap();
        let deadline = Instant::now() + Duration::from_secs(10);
        while send_and_review(&mut sender) > 1 {
            assert!(Instant::now() < deadline, "the new producer got several rows before its first acknowledgement");
            sender.reviews.tick().await;
        }
    }
}

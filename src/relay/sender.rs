//! The Kafka side of a relay: sends what the window allows, and tells it what came of each row.

use std::time::Duration;

use foldhash::HashMap;
use tokio::time::{Instant, sleep_until};
use tracing::Span;

use super::settle::Unsettled;
use super::window::Window;
use crate::header::{self, Header};
use crate::kafka::{Delivery, Outgoing, Producer, SendError, Statistics};
use crate::monitor::meters::RelayMeters;
use crate::names::check_topic_name;
use crate::store::pending::{PendingRow, Receipt};
use crate::text::tame;
use crate::waits::{Wait, Waits};
use crate::{Error, ErrorKind, Result, Settings, spans};

pub(super) struct Sender {
    pub window: Window,
    pub unsettled: Unsettled,
    pub meters: RelayMeters,
    pub published: i64,
    producer: Producer,
    statistics: Statistics,
    /// Of the traced rows that are in flight.
    spans: HashMap<i64, Span>,
    settings: Settings,
    deliveries: Vec<Delivery>,
    /// When Kafka last gave a verdict, or the window was last empty.
    last_progress: Instant,
    resume_at: Option<Instant>,
    wait: Wait,
}

impl Sender {
    pub(super) fn new(settings: &Settings, statistics: Statistics, waits: &Waits) -> Result<Self> {
        Ok(Self {
            window: Window::default(),
            unsettled: Unsettled::new(&settings.0.outbox),
            meters: RelayMeters::new(),
            published: 0,
            producer: Producer::new(settings, &statistics)?,
            statistics,
            spans: HashMap::default(),
            settings: settings.clone(),
            deliveries: Vec::new(),
            last_progress: Instant::now(),
            resume_at: None,
            wait: waits.begin(),
        })
    }

    pub(super) fn stalled_for(&self) -> Duration {
        if self.window.len() == 0 { Duration::ZERO } else { self.last_progress.elapsed() }
    }

    pub(super) fn has_room(&self) -> bool {
        let settings = &self.settings.0.outbox;
        self.window.len() <= settings.batch_size as usize && self.window.bytes() <= settings.batch_bytes.into()
    }

    pub(super) fn load(&mut self, rows: Vec<PendingRow>) {
        if self.window.len() == 0 {
            self.last_progress = Instant::now();
        }
        self.window.load(rows);
        self.send_ready();
    }

    /// Waits for news from Kafka, and acts on it. Safe to cancel.
    pub(super) async fn advance(&mut self) {
        tokio::select! {
            () = self.producer.deliveries(&mut self.deliveries) => self.note_deliveries(),
            () = sleep_until(self.resume_at.unwrap_or_else(Instant::now)), if self.resume_at.is_some() => self.resume(),
        }
        self.send_ready();
    }

    /// Keeps sending while `work` runs.
    pub(super) async fn beside<T>(&mut self, work: impl Future<Output = T>) -> T {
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
        let (now, is_full) = (Instant::now(), !self.has_room());
        let now_ms = chrono::Utc::now().timestamp_millis();
        let mut receipts = Vec::with_capacity(self.deliveries.len());
        for Delivery { tag: id, result } in self.deliveries.drain(..) {
            let span = self.spans.remove(&id);
            if let Err(SendError::Refused(error) | SendError::Unavailable(error)) = &result {
                self.meters.failed.increment(1);
                span.inspect(|span| spans::fail(span, error));
            }
            match result {
                Ok((partition, offset)) => {
                    let Some(row) = self.window.acknowledged(id) else { continue };
                    if !row.is_copy {
                        self.meters.latency.record((now_ms - row.enqueued_at_ms).max(0) as f64 / 1000.0);
                    }
                    receipts.push(Receipt { id, lane: row.lane, size: row.size, partition, offset });
                }
                Err(SendError::Refused(error)) => self.window.refused(id, error),
                Err(SendError::BatchRefused) => self.window.resend_alone(id),
                Err(SendError::Unavailable(error)) => {
                    self.window.defer(id, is_full);
                    self.resume_at.get_or_insert_with(|| {
                        self.wait.report(&Error::new(
                            ErrorKind::Unavailable,
                            format!("Kafka has not taken some events: {error}"),
                        ));
                        now + self.wait.next_pause()
                    });
                    continue;
                }
            }
            self.last_progress = now;
        }
        self.meters.published.increment(receipts.len() as u64);
        self.published += receipts.len() as i64;
        self.unsettled.add(&receipts);
        if self.last_progress == now && !self.window.has_deferred() {
            self.wait.end();
        }
    }

    fn resume(&mut self) {
        self.resume_at = None;
        if let Some(reason) = self.producer.fatal_error() {
            tracing::warn!("replacing the Kafka producer after a fatal error: {}", tame(&reason));
            match Producer::new(&self.settings, &self.statistics) {
                Ok(producer) => {
                    self.producer = producer;
                    self.window.defer_all_in_flight();
                }
                // The old one fails the rows again, which leads back here.
                Err(error) => self.wait.report(&error),
            }
        }
        self.window.resume();
    }

    fn send_ready(&mut self) {
        while let Some(slot) = self.window.next_to_send() {
            let row = &slot.row;
            match own_headers(row, self.settings.0.outbox.batch_bytes) {
                Ok(headers) => {
                    self.spans.extend(spans::send(&row.topic, &row.message_id, &headers).map(|span| (row.id, span)));
                    // A retry record brings the time of its original.
                    let lacks_time = !headers.iter().any(|header| header.name == header::ENQUEUED_AT);
                    self.producer.send(&Outgoing {
                        tag: row.id,
                        topic: &row.topic,
                        key: row.key.as_deref(),
                        payload: row.payload.as_deref(),
                        headers: &headers,
                        more_headers: [
                            (header::ID, Some(&row.message_id)),
                            (header::EVENT_TYPE, row.event_type.as_deref()),
                            (header::ENQUEUED_AT, lacks_time.then_some(itoa::Buffer::new().format(row.enqueued_at_ms))),
                        ],
                        alone: slot.suspect,
                    });
                }
                Err(error) => {
                    self.meters.failed.increment(1);
                    let id = row.id;
                    self.window.refused(id, tame(&error));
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

//! Reads numbered events back, and checks that each key has all of its own in order.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset};

use super::feed::Feed;
use super::table::Samples;
use super::until_count;
use crate::support::kafka;

/// A payload starts with its number and its stamp, each this long.
pub const DIGITS: usize = 16;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

/// The time, as this process counts it.
pub fn stamp() -> String {
    format!("{:0DIGITS$}", START.elapsed().as_micros())
}

pub fn millis_since(stamp: &[u8]) -> f64 {
    (START.elapsed().as_micros() as f64 - number(stamp) as f64) / 1000.0
}

fn number(digits: &[u8]) -> u64 {
    str::from_utf8(&digits[..DIGITS]).unwrap().parse().unwrap()
}

pub struct Order {
    keys: u64,
    first: u64,
    next_of_key: HashMap<u64, u64>,
    /// The number after the last, if none is missing.
    pub count: u64,
}

impl Order {
    pub fn new(keys: u64, first: u64) -> Self {
        Self { keys, first, next_of_key: HashMap::new(), count: first }
    }

    /// Returns the event's age in milliseconds.
    pub fn note(&mut self, record: &BorrowedMessage<'_>) -> f64 {
        let (keys, first, payload) = (self.keys, self.first, record.payload().unwrap());
        let number = number(payload);
        let next = self.next_of_key.entry(number % keys).or_insert(first + (number - first) % keys);
        assert_eq!(number, *next, "an event is lost, repeated or out of order");
        *next += keys;
        self.count += 1;
        millis_since(&payload[DIGITS..])
    }
}

/// A consumer of a feed's later events, on a thread that ends with it.
pub struct Tap(Arc<Mutex<(Order, Samples)>>);

impl Tap {
    pub async fn open(feed: &Feed) -> Self {
        let mut config = kafka::config();
        config.set("group.id", "tap").set("enable.auto.commit", "false").set("fetch.queue.backoff.ms", "1");
        let consumer: BaseConsumer = config.create().unwrap();
        let ends = kafka::partitions_of(&consumer, &feed.world.topic, Offset::End);
        consumer.assign(&consumer.offsets_for_times(ends, Duration::from_secs(30)).unwrap()).unwrap();
        let seen = Arc::new(Mutex::new((Order::new(feed.keys, feed.count), Samples::default())));
        let shared = Arc::downgrade(&seen);
        std::thread::spawn(move || {
            while let (polled, Some(seen)) = (consumer.poll(Duration::from_millis(200)), shared.upgrade()) {
                let (order, latencies) = &mut *seen.lock().unwrap();
                latencies.0.extend(polled.map(|record| order.note(&record.unwrap())));
            }
        });
        // A fetch must be waiting before the first event is timed.
        tokio::time::sleep(Duration::from_secs(1)).await;
        Self(seen)
    }

    pub fn count(&self) -> u64 {
        self.0.lock().unwrap().0.count
    }

    /// The latencies since the last call.
    pub fn take(&self) -> Samples {
        std::mem::take(&mut self.0.lock().unwrap().1)
    }

    pub async fn until(&self, count: u64) -> Samples {
        until_count(count, async || self.count()).await;
        self.take()
    }
}

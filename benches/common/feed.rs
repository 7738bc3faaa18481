//! Numbered events in an outbox table, and the relay that is to publish them.

use std::time::{Duration, Instant};

use diesel_async::SimpleAsyncConnection;
use futures_util::{StreamExt, stream};
use nix::sys::signal::Signal;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList};

use super::table::Samples;
use super::tap::{self, DIGITS, Order, Tap};
use super::{PARTITIONS, until_count};
use crate::database::{Conn, NOW};
use crate::dialect;
use crate::support::kafka;
use crate::support::process::{Process, cli};
use crate::support::world::World;

pub const BACKLOG: u64 = 300_000;
pub const OURS: &str = "oncebox_outbox";
pub const DELETING: (&str, &str) = ("ONCEBOX_OUTBOX__CLEANUP_RETENTION_DAYS", "0");
pub const ARCHIVING: (&str, &str) = ("ONCEBOX_OUTBOX__CLEANUP_RETENTION_DAYS", "30");
const PACE: Duration = Duration::from_millis(2);
const PACED_EVENTS: u64 = 5000;
const KAFKA_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Feed {
    /// First, so that they end before their tables.
    pub relays: Vec<Process>,
    pub world: World,
    pub table: &'static str,
    pub keys: u64,
    /// If there are any, the events go to these topics in turn, and not to the world's.
    numbered_topics: u64,
    /// How many events there have been.
    pub count: u64,
    /// Random, so that nothing compresses it.
    padding: String,
}

impl Feed {
    pub async fn new(table: &'static str) -> Self {
        let world = World::with_topic(PARTITIONS, &[]).await;
        Self { relays: Vec::new(), world, table, keys: 10_000, numbered_topics: 0, count: 0, padding: String::new() }
            .sized(256)
    }

    /// With one warm `oncebox relay`.
    pub async fn ours(retention: (&str, &str)) -> Self {
        Self::new(OURS).await.relayed(1, &[retention]).await
    }

    pub fn sized(self, payload_bytes: usize) -> Self {
        Self { padding: (2 * DIGITS..payload_bytes).map(|_| fastrand::alphanumeric()).collect(), ..self }
    }

    /// Each has one partition. `count` must divide the number of keys, so that a key stays in one topic.
    pub async fn over_topics(self, count: u64) -> Self {
        let create = async |number| kafka::create_topic(&format!("{}-{number}", self.world.topic), 1, &[]).await;
        stream::iter(0..count).for_each_concurrent(20, create).await;
        Self { numbered_topics: count, ..self }
    }

    pub async fn relayed(mut self, count: usize, variables: &[(&str, &str)]) -> Self {
        let start = |_| Process::start(self.relay_command().envs(variables.iter().copied()));
        self.relays = (0..count).map(start).collect();
        let share = (64 / count).to_string();
        let shares = "SELECT count(*) FROM oncebox_lane WHERE relay_id IS NOT NULL GROUP BY relay_id";
        self.world.until_rows(shares, &vec![&*share; count]).await;
        self.drain(20).await;
        self
    }

    fn relay_command(&self) -> tokio::process::Command {
        let mut command = cli();
        command.arg("relay").env("DATABASE_URL", self.world.database.url.as_str());
        command
    }

    /// The SELECT of the next events' topic, key and payload.
    pub fn next_events(&mut self, count: u64) -> String {
        let Self { world: World { topic, .. }, keys, padding, count: first, .. } = &*self;
        let key = dialect::bytes(&format!("concat(n % {keys})"));
        let payload = dialect::bytes(&format!("concat(lpad(concat(n), {DIGITS}, '0'), '{}{padding}')", tap::stamp()));
        let topic = match self.numbered_topics {
            0 => format!("'{topic}'"),
            topics => format!("concat('{topic}-', n % {topics})"),
        };
        let select = format!("SELECT {topic} AS topic, {key}, {payload} FROM {}", dialect::numbers(*first, count));
        self.count += count;
        select
    }

    pub fn next_payload(&mut self) -> (String, String) {
        let number = self.count;
        self.count += 1;
        ((number % self.keys).to_string(), format!("{number:0DIGITS$}{}{}", tap::stamp(), self.padding))
    }

    pub fn next_insert(&mut self) -> String {
        let ((key, payload), topic) = (self.next_payload(), &self.world.topic);
        format!("INSERT INTO {} (topic, message_key, payload) VALUES ('{topic}', '{key}', '{payload}')", self.table)
    }

    /// Leaves the relays frozen, for [`Self::until_drained`].
    pub async fn fill(&mut self, count: u64) {
        let events = self.next_events(count);
        self.relays.iter().for_each(|relay| relay.signal(Signal::SIGSTOP));
        self.world.rows(&format!("INSERT INTO {} (topic, message_key, payload) {events}", self.table)).await;
        if count > 100 {
            self.world.rows(dialect::CHECKPOINT).await;
        }
    }

    /// Like [`Self::drain`], for scheduled events that are all due at one instant.
    pub async fn drain_scheduled(&mut self, count: u64) -> f64 {
        let events = self.next_events(count).replacen("SELECT", &format!("SELECT {NOW},"), 1);
        self.relays.iter().for_each(|relay| relay.signal(Signal::SIGSTOP));
        self.world.rows(&format!("INSERT INTO oncebox_scheduled (due_at, topic, message_key, payload) {events}")).await;
        self.world.rows(dialect::CHECKPOINT).await;
        self.until_drained(count).await
    }

    /// Returns the events a second, from the thaw until all are in the topic and out of our outbox.
    pub async fn drain(&mut self, count: u64) -> f64 {
        self.fill(count).await;
        self.until_drained(count).await
    }

    pub async fn until_drained(&self, count: u64) -> f64 {
        let observer: BaseConsumer = kafka::config().create().unwrap();
        let ends = self.partitions(&observer, Offset::End);
        let started = Instant::now();
        self.relays.iter().for_each(|relay| relay.signal(Signal::SIGCONT));
        until_count(self.count, async || published(&observer, &ends)).await;
        if self.table == OURS {
            // Rows that are stuck on purpose have lower ids than any that flow, and another key.
            let last = "SELECT 1 FROM (SELECT message_key FROM oncebox_outbox ORDER BY id DESC LIMIT 1) newest
                        WHERE message_key <> 'stuck'";
            self.world.until_rows(last, &[]).await;
        }
        count as f64 / started.elapsed().as_secs_f64()
    }

    pub async fn drains(&mut self, rounds: usize, count: u64) -> Samples {
        Samples::of(rounds, async || self.drain(count).await).await
    }

    /// The p50 and the p99 of each round, in milliseconds from before an INSERT to a consumer's receipt.
    pub async fn latencies(&mut self, rounds: usize) -> [Samples; 2] {
        let (tap, mut conn) = (Tap::open(self).await, self.world.connect().await);
        let mut quantiles = [Samples::default(), Samples::default()];
        for _ in 0..rounds {
            let latencies = self.write_paced(&mut conn, &tap).await;
            quantiles.iter_mut().zip([0.5, 0.99]).for_each(|(all, part)| all.0.push(latencies.quantile(part)));
        }
        quantiles
    }

    /// Writes 500 events a second, and returns their latencies.
    pub async fn write_paced(&mut self, conn: &mut Conn, tap: &Tap) -> Samples {
        let mut pace = tokio::time::interval(PACE);
        for _ in 0..PACED_EVENTS {
            pace.tick().await;
            conn.batch_execute(&self.next_insert()).await.unwrap();
        }
        tap.until(self.count).await
    }

    /// Stops the relays, checks the topic, and returns their highest peak of memory in MiB.
    pub async fn finish(mut self) -> f64 {
        let peak = self.relays.iter().map(Process::peak_mib).max().unwrap_or(0);
        for mut relay in self.relays.drain(..) {
            relay.signal(Signal::SIGTERM);
            relay.exit().await;
        }
        tokio::task::block_in_place(|| self.check_topics());
        peak as f64
    }

    /// Reads all events back, and fails unless each is there once and in its key's order.
    fn check_topics(&self) {
        let mut config = kafka::config();
        config.set("group.id", "observer").set("enable.auto.commit", "false").set("fetch.queue.backoff.ms", "10");
        let (reader, mut order): (BaseConsumer, _) = (config.create().unwrap(), Order::new(self.keys, 0));
        let published = published(&reader, &self.partitions(&reader, Offset::End));
        assert_eq!(published, self.count, "events are lost or repeated");
        reader.assign(&self.partitions(&reader, Offset::Beginning)).unwrap();
        while order.count < self.count {
            order.note(&reader.poll(KAFKA_TIMEOUT).expect("Kafka does not answer").unwrap());
        }
    }

    fn partitions(&self, client: &BaseConsumer, offset: Offset) -> TopicPartitionList {
        let mut list = kafka::partitions_of(client, &self.world.topic, offset);
        for number in 0..self.numbered_topics {
            list.add_partition_offset(&format!("{}-{number}", self.world.topic), 0, offset).unwrap();
        }
        list
    }
}

/// How many records the partitions have had.
fn published(client: &BaseConsumer, ends: &TopicPartitionList) -> u64 {
    let ends = client.offsets_for_times(ends.clone(), KAFKA_TIMEOUT).unwrap();
    ends.elements().iter().map(|partition| partition.offset().to_raw().unwrap().cast_unsigned()).sum()
}

//! The registration example's work, for any consumer of it.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use diesel::QueryResult;
use diesel::connection::InstrumentationEvent;
use diesel_async::AsyncConnection;
use oncebox::{Consumer, Entry, Message, Outbox, Settings, SettingsBuilder};
use tokio::process::Command;

use super::registrar::{self, SCHEMA, UserRegistrationRequested};
use super::table::Samples;
use super::{PARTITIONS, tap, until_count, while_frozen};
use crate::database::{self, Conn};
use crate::dialect;
use crate::support::process::Process;
use crate::support::world::{Running, World};

pub const BACKLOG: u64 = 30_000;
/// Fewer than a consumer reads ahead, so that it has several requests of a key at once.
const KEYS: i64 = 1000;

/// Whether a consumer's handler takes one request, or all of a batch.
#[derive(Clone, Copy, PartialEq)]
pub enum Handling {
    OneByOne,
    InBulk,
}

pub struct Registrations {
    /// First, so that it ends before its tables.
    pub consumer: Option<Process>,
    pub world: World,
    /// Publishes from a database of its own, whose relay no freeze stops.
    producer: World,
    outbox: Outbox<UserRegistrationRequested>,
    padding: String,
    count: u64,
}

impl Registrations {
    pub async fn new(payload_bytes: usize) -> Self {
        const OTHER_BYTES: usize = 47;
        let world = World::with_topic(PARTITIONS, &[]).await;
        let tables = format!(
            "CREATE TABLE registration_request (
                 id bigint PRIMARY KEY, email text NOT NULL, name text NOT NULL, status text NOT NULL, reason text);
             CREATE TABLE app_user (
                 id {}, request_id bigint NOT NULL, email varchar(200) NOT NULL UNIQUE, name text NOT NULL)",
            database::SERIAL_KEY
        );
        world.rows(&tables).await;
        let outbox = Outbox::avro(&world.topic, SCHEMA, &world.registry(), &mut world.connect().await).await.unwrap();
        let padding = (OTHER_BYTES..payload_bytes).map(|_| fastrand::alphanumeric()).collect();
        Self { consumer: None, world, producer: World::new().await, outbox, padding, count: 0 }
    }

    fn event(&self, number: u64) -> UserRegistrationRequested {
        let (email, name) = (format!("user{number}@example.com"), tap::stamp() + &self.padding);
        UserRegistrationRequested { request_id: number.cast_signed(), email, name }
    }

    /// Stores the next requests, and returns their numbers.
    pub async fn request(&mut self, count: u64) -> std::ops::Range<u64> {
        let requests =
            format!("SELECT n, concat('user', n), 'name', 'PENDING' FROM {}", dialect::numbers(self.count, count));
        self.world.rows(&format!("INSERT INTO registration_request (id, email, name, status) {requests}")).await;
        self.count += count;
        self.count - count..self.count
    }

    pub async fn enqueue(&self, conn: &mut Conn, numbers: impl IntoIterator<Item = u64>) {
        let events: Vec<_> = numbers.into_iter().map(|number| self.event(number)).collect();
        let entries = events.iter().map(|event| Entry::new(event).key((event.request_id % KEYS).to_string()));
        self.outbox.enqueue_all(conn, entries).await.unwrap();
    }

    pub async fn publish(&mut self, count: u64) {
        let (numbers, conn) = (self.request(count).await, &mut self.producer.connect().await);
        self.enqueue(conn, numbers).await;
        let relay = self.producer.relay(self.producer.settings().set("outbox.cleanup-retention-days", 0)).await;
        self.producer.until_outbox_is_empty().await;
        relay.stop().await;
        self.world.rows(dialect::CHECKPOINT).await;
    }

    /// Waits for every user, and returns the users a second since the first probe that found a new one.
    pub async fn until_done(&self, count: u64) -> f64 {
        let users = async || self.number("SELECT coalesce(max(id), 0) FROM app_user").await;
        let (before, started) = (until_count(self.count - count + 1, users).await, Instant::now());
        until_count(self.count, users).await;
        let rate = (self.count - before) as f64 / started.elapsed().as_secs_f64();
        let all = self.count.to_string();
        self.world.until_rows("SELECT count(*) FROM registration_request WHERE status = 'SUCCESS'", &[&all]).await;
        // A gap, as a rollback leaves, would have stopped the clock early.
        assert_eq!([self.number("SELECT count(*) FROM app_user").await, users().await], [self.count; 2]);
        let overtaken = format!(
            "SELECT count(*) FROM (SELECT id < lag(id) OVER (PARTITION BY request_id % {KEYS} ORDER BY request_id) AS early
                                   FROM app_user) users WHERE early"
        );
        assert_eq!(self.number(&overtaken).await, 0, "a key's requests took effect out of order");
        rate
    }

    /// Rounds of the consumer process, which is frozen while its backlog grows.
    pub async fn rounds(&mut self, rounds: usize, count: u64) -> Samples {
        let consumer = self.consumer.take();
        let round = async || {
            while_frozen(consumer.as_slice(), self.publish(count)).await;
            self.until_done(count).await
        };
        let samples = Samples::of(rounds, round).await;
        self.consumer = consumer;
        samples
    }

    pub fn default_settings(&self) -> SettingsBuilder {
        Settings::builder().env().set("database.url", &self.world.database.url)
    }

    /// Starts this program again as the consumer.
    pub async fn start_registrar(&mut self, handling: Handling, variables: &[(&str, &str)]) {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.env(registrar::role(handling), &self.world.name).env("DATABASE_URL", self.world.database.url.as_str());
        let consumer = Process::start(command.env("RUST_LOG", "info").envs(variables.iter().copied()));
        consumer.until_it_prints("assigned").await;
        self.consumer = Some(consumer);
    }

    /// Stops the consumer, and returns its peak memory in MiB.
    pub async fn stop(mut self) -> Samples {
        let consumer = self.consumer.take().unwrap();
        let peak = consumer.peak_mib() as f64;
        consumer.terminate().await;
        peak.into()
    }

    /// The p50 and the p99 at 500 events a second, in milliseconds from before `enqueue` to the effect's commit.
    pub async fn end_to_end(&mut self, settings: SettingsBuilder) -> [Samples; 2] {
        let (latencies, conn) = (Arc::<Mutex<Samples>>::default(), &mut self.world.connect().await);
        let consumer = self.consume_within(settings, latencies.clone()).await;
        for count in [500, 5000] {
            *latencies.lock().unwrap() = Samples::default();
            let (numbers, mut pace) = (self.request(count).await, tokio::time::interval(Duration::from_millis(2)));
            for number in numbers {
                pace.tick().await;
                self.enqueue(conn, [number]).await;
            }
            self.until_done(count).await;
        }
        consumer.stop().await;
        [0.5, 0.99].map(|part| latencies.lock().unwrap().quantile(part).into())
    }

    async fn consume_within(&self, settings: SettingsBuilder, latencies: Arc<Mutex<Samples>>) -> Running {
        let handler = async move |conn: &mut Conn, message: Message<UserRegistrationRequested>| {
            let (mut stamp, latencies) = (message.event().map(|event| event.name.clone()), latencies.clone());
            registrar::create_user(conn, message).await?;
            conn.set_instrumentation(move |event: InstrumentationEvent<'_>| {
                // oncebox reports a commit once the server has answered.
                let stamp = stamp.take_if(|_| matches!(event, InstrumentationEvent::CommitTransaction { .. }));
                latencies.lock().unwrap().0.extend(stamp.map(|stamp| tap::millis_since(stamp.as_bytes())));
            });
            QueryResult::Ok(())
        };
        let settings = settings.build().unwrap();
        let consumer = Consumer::new(&self.world.name, database::pool(&settings).await.unwrap(), &settings);
        Running::consumer(consumer.on(&self.world.topic, SCHEMA, handler)).await
    }

    async fn number(&self, sql: &str) -> u64 {
        self.world.rows(sql).await[0].parse().unwrap()
    }
}

/// Each consumer works off a backlog in turn.
pub async fn in_turns<const N: usize>(works: [&mut Registrations; N], rounds: usize, count: u64) -> [Samples; N] {
    Samples::in_turns(works, rounds, async |work| work.rounds(1, count).await.median()).await
}

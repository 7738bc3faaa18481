//! Trouble in a consumer. A neighbour's delay runs from before it is produced until its handler starts.

use std::cell::Cell;
use std::time::{Duration, Instant};

use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use tokio::process::Command;
use tokio::time::sleep;

use super::worker::{self, Event, Script};
use super::{QUIET_TIME, beside, epoch_micros, report};
use crate::common::registrations::{Handling, Registrations};
use crate::common::table::Target::{AtLeast, AtMost};
use crate::common::table::{Samples, Table, Target};
use crate::common::{PARTITIONS, cpu_micros, until_count};
use crate::support::kafka;
use crate::support::process::Process;
use crate::support::world::World;

const BUSY_KEY: &str = "busy";
const SLOW: Script = Script::TakeMillis(20);

/// Warm consumers of two topics, at default settings but for the batch size.
struct Scene {
    /// First, so that they end before their tables.
    consumers: Vec<Process>,
    world: World,
    topics: [String; 2],
    producer: ThreadedProducer<DefaultProducerContext>,
    last_batch: Cell<i64>,
}

impl Scene {
    async fn new(instances: usize, batch_size: u32) -> Self {
        Self::with_partitions(instances, batch_size, PARTITIONS).await
    }

    async fn with_partitions(instances: usize, batch_size: u32, partitions: usize) -> Self {
        let world = World::with_topic(partitions, &[]).await;
        world.rows(&worker::table()).await;
        let mut consumers = Vec::new();
        for members in 1..=instances {
            let mut command = Command::new(std::env::current_exe().unwrap());
            command.env(worker::ROLE, &world.name).env("ONCEBOX_CONSUMER__BATCH_SIZE", batch_size.to_string());
            consumers.push(world.start(&mut command));
            kafka::until_members(&world.name, members).await;
        }
        let mut config = kafka::config();
        config.set("linger.ms", "0").set("enable.idempotence", "true").set("queue.buffering.max.messages", "0");
        let topics = [world.topic.clone(), format!("{}-other", world.name)];
        let scene = Self { consumers, world, topics, producer: config.create().unwrap(), last_batch: Cell::new(0) };
        scene.delays_during(&[0, 1], sleep(Duration::from_secs(3))).await;
        scene
    }

    fn next_batch(&self) -> i64 {
        self.last_batch.replace(self.last_batch.get() + 1)
    }

    fn send(&self, topic: usize, key: &str, (batch, number): (i64, i64), script: Script) {
        let event = Event { batch, number, sent_at: epoch_micros(), script, padding: "x".repeat(170) };
        let payload = serde_json::to_vec(&event).unwrap();
        self.producer.send(BaseRecord::to(&self.topics[topic]).key(key).payload(&payload)).unwrap();
    }

    /// Returns their batch.
    fn send_burst(&self, count: i64, script: Script) -> i64 {
        let batch = self.next_batch();
        (0..count).for_each(|number| self.send(0, BUSY_KEY, (batch, number), script));
        batch
    }

    async fn number(&self, sql: &str) -> f64 {
        self.world.rows(sql).await[0].parse().unwrap()
    }

    /// Looks only at the newest rows, since it shares the cores.
    async fn until_handled(&self, batch: i64, count: i64) {
        let newest = format!(
            "SELECT coalesce(max(number) + 1, 0) FROM (SELECT * FROM handled ORDER BY seq DESC LIMIT 500) newest WHERE batch = {batch}"
        );
        until_count(count as u64, async || self.number(&newest).await as u64).await;
    }

    /// The messages a second, from the first handler's start to the last one's. They must have run in order.
    async fn rate_of(&self, batch: i64) -> f64 {
        let out_of_order = format!(
            "SELECT count(*) FROM (SELECT number + 1 <> row_number() OVER (ORDER BY seq) AS is_wrong FROM handled WHERE batch = {batch}) ran
             WHERE is_wrong"
        );
        assert_eq!(self.number(&out_of_order).await, 0.0);
        self.number(&format!(
            "SELECT (count(*) - 1) * 1e6 / (max(ran_at) - min(ran_at)) FROM handled WHERE batch = {batch}"
        ))
        .await
    }

    async fn delays_during(&self, topics: &[usize], work: impl Future<Output = ()>) -> Samples {
        let (batch, mut count) = (self.next_batch(), 0);
        let send = async || {
            count += 1;
            self.send(
                topics[count % topics.len()],
                &format!("neighbour-{count}"),
                (batch, count as i64),
                Script::Succeed,
            );
        };
        beside(work, send).await;
        let select = format!("SELECT ran_at - sent_at FROM handled WHERE batch = {batch}");
        let delays =
            crate::support::until(async || self.world.rows(&select).await, |delays| delays.len() == count).await;
        Samples(delays.iter().map(|micros| micros.parse::<f64>().unwrap() / 1000.0).collect())
    }

    /// Holds the busy key behind a message whose retry is far away.
    async fn hold(&self) {
        self.send_burst(1, Script::FailOnce { wait_ms: Some(3_600_000), then_take_ms: 0 });
        self.world.until_count("oncebox_queue", 1).await;
    }

    /// Queues `count` messages behind the held one. Returns their batch, and how many were queued a second.
    async fn queue(&self, count: i64) -> (i64, f64) {
        let last_offset = "SELECT kafka_offset FROM oncebox_queue ORDER BY seq DESC LIMIT 1";
        let before = self.number(last_offset).await as u64;
        let mut batch = 0;
        let produce = async {
            batch = self.send_burst(count, Script::Succeed);
            self.producer.flush(Duration::from_secs(60)).unwrap();
        };
        crate::common::while_frozen(&self.consumers, produce).await;
        let queued = async || self.number(last_offset).await as u64 - before;
        let (first, began) = (until_count(1, queued).await, Instant::now());
        until_count(count as u64, queued).await;
        (batch, (count as u64 - first) as f64 / began.elapsed().as_secs_f64())
    }

    async fn release(&self) {
        self.world.says("held retry --all --yes").await;
    }

    fn peak_mib(&self) -> u64 {
        self.consumers.iter().map(Process::peak_mib).max().unwrap()
    }
}

pub async fn measure(table: &mut Table, rounds: usize) {
    let quiet = Scene::new(1, 1).await.delays_during(&[0, 1], sleep(QUIET_TIME)).await;
    let peaks = [
        slow_key(table, &quiet).await,
        moving_aside(table, rounds).await,
        unavailable_topic(table, &quiet).await,
        draining(table, rounds, 1, &quiet).await,
        draining(table, rounds, 100, &quiet).await,
        long_retry(table, &quiet).await,
        own_waits(table, &quiet).await,
    ];
    table.state(
        "A consumer's peak memory in this table",
        " MiB",
        &(peaks.into_iter().max().unwrap() as f64).into(),
        AtMost(64.0),
    );
}

async fn slow_key(table: &mut Table, quiet: &Samples) -> u64 {
    let scene = Scene::new(1, 1).await;
    let few = scene.send_burst(300, SLOW);
    scene.until_handled(few, 300).await;
    let mut burst = 0;
    let send = async {
        burst = scene.send_burst(5000, SLOW);
        sleep(2 * QUIET_TIME).await;
    };
    report(table, "5,000 records of one key, 20 ms each", &scene.delays_during(&[0, 1], send).await, quiet);
    let (ours, few) = (scene.rate_of(burst).await.into(), scene.rate_of(few).await.into());
    table.compare("That key's rate", "/s", &ours, ("with 300 records", &few), AtLeast(0.9));
    scene.peak_mib()
}

async fn moving_aside(table: &mut Table, rounds: usize) -> u64 {
    let mut registrations = Registrations::new(256).await;
    registrations.start_registrar(Handling::OneByOne, &[]).await;
    let plain = registrations.rounds(rounds, 8000).await;
    registrations.stop().await;
    let scene = Scene::new(1, 1).await;
    scene.hold().await;
    let rates = Samples::of(rounds, async || scene.queue(50_000).await.1).await;
    table.compare("Move a burst into the queue", "/s", &rates, ("plain consume", &plain), AtLeast(10.0));
    scene.peak_mib()
}

async fn unavailable_topic(table: &mut Table, quiet: &Samples) -> u64 {
    let scene = Scene::new(1, 1).await;
    let send = async {
        let batch = scene.next_batch();
        (0..5000).for_each(|number| scene.send(0, &number.to_string(), (batch, number), Script::BeUnavailable));
        sleep(2 * QUIET_TIME).await;
    };
    report(table, "Another topic's handler is unavailable", &scene.delays_during(&[1], send).await, quiet);
    scene.peak_mib()
}

async fn draining(table: &mut Table, rounds: usize, batch_size: u32, quiet: &Samples) -> u64 {
    // A portion fits the read-ahead, and so takes the ordinary way.
    let (scene, portion) = (Scene::new(1, batch_size).await, if batch_size == 1 { 1000 } else { 3000 });
    let (mut ordinary, mut drained) = (Samples::default(), Samples::default());
    for _ in 0..rounds {
        for _ in 0..3 {
            let batch = scene.send_burst(portion, Script::Succeed);
            scene.until_handled(batch, portion).await;
            ordinary.0.push(scene.rate_of(batch).await);
        }
        scene.hold().await;
        let (batch, _) = scene.queue(5 * portion).await;
        scene.release().await;
        scene.until_handled(batch, 5 * portion).await;
        drained.0.push(scene.rate_of(batch).await);
    }
    let work = format!("Drain a key's queue, {batch_size} a transaction");
    table.compare(&work, "/s", &drained, ("its ordinary rate", &ordinary), AtLeast(0.8));
    if batch_size > 1 {
        leaving_the_queue(table, &scene, ordinary.median() / 4.0, quiet).await;
    }
    scene.peak_mib()
}

async fn leaving_the_queue(table: &mut Table, scene: &Scene, rate: f64, quiet: &Samples) {
    let (batch, began) = (scene.next_batch(), Instant::now());
    scene.send_burst(1, Script::FailOnce { wait_ms: None, then_take_ms: 0 });
    let send = async {
        let (mut pace, mut sent) = (tokio::time::interval(Duration::from_millis(5)), 0);
        while began.elapsed() < QUIET_TIME {
            pace.tick().await;
            let due = (began.elapsed().as_secs_f64() * rate) as i64;
            (std::mem::replace(&mut sent, due)..due)
                .for_each(|number| scene.send(0, BUSY_KEY, (batch, number), Script::Succeed));
        }
    };
    let mut last_held = Duration::ZERO;
    let watch = async {
        while began.elapsed() < QUIET_TIME {
            sleep(Duration::from_millis(50)).await;
            if !scene.world.rows("SELECT seq FROM oncebox_queue ORDER BY seq DESC LIMIT 1").await.is_empty() {
                last_held = began.elapsed();
            }
        }
    };
    let delays = scene.delays_during(&[0, 1], async { tokio::join!(send, watch).0 }).await;
    report(table, "A key in batches of 100 gets a quarter of its ordinary rate, and fails once", &delays, quiet);
    let target = AtMost(QUIET_TIME.as_secs_f64() / 2.0);
    table.state(
        "From that failure until the key has left the queue for good",
        " s",
        &last_held.as_secs_f64().into(),
        target,
    );
}

async fn long_retry(table: &mut Table, quiet: &Samples) -> u64 {
    let scene = Scene::new(2, 1).await;
    let batch = scene.send_burst(1, Script::FailOnce { wait_ms: None, then_take_ms: 28_000 });
    let delays = scene.delays_during(&[0, 1], scene.until_handled(batch, 1)).await;
    report(table, "A retry that runs for 28 s, with two instances", &delays, quiet);
    scene.peak_mib()
}

async fn own_waits(table: &mut Table, quiet: &Samples) -> u64 {
    let scene = Scene::new(1, 1).await;
    let batch = scene.next_batch();
    for wait_ms in (8000..=15_000).step_by(500) {
        scene.send(
            0,
            &wait_ms.to_string(),
            (batch, wait_ms as i64),
            Script::FailOnce { wait_ms: Some(wait_ms), then_take_ms: 0 },
        );
    }
    let all = format!("handled WHERE batch = {batch}");
    report(
        table,
        "15 messages with a `retry_after` of 8 to 15 s",
        &scene.delays_during(&[0, 1], scene.world.until_count(&all, 15)).await,
        quiet,
    );
    let latest = scene.number(&format!("SELECT max(ran_at - sent_at - number * 1000) FROM {all}")).await / 1000.0;
    table.state("The most overdue of those 15 retries", " ms late", &latest.into(), AtMost(500.0));
    scene.peak_mib()
}

/// With their retry topics and DLTs, the two topics have five times their own partitions.
pub async fn idle_partitions(table: &mut Table) {
    let scene = Scene::with_partitions(1, 1, 1000 - PARTITIONS).await;
    scene.world.until_count("oncebox_position", 5000).await;
    sleep(QUIET_TIME).await;
    let cpu = || cpu_micros(&scene.consumers[0].id().to_string());
    let before = cpu();
    sleep(2 * QUIET_TIME).await;
    let percent = (cpu() - before) / (2 * QUIET_TIME).as_micros() as f64 * 100.0;
    table.state("A consumer's CPU with 1,000 idle partitions", "% of a core", &percent.into(), Target::None);
    table.state("Its peak memory", " MiB", &(scene.peak_mib() as f64).into(), Target::None);
}

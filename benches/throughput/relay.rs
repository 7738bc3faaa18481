//! From a full outbox to an empty one.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rdkafka::Message;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::support::kafka;
use crate::support::process::cli;
use crate::support::world::World;
use crate::{Measurement, PARTITIONS, until_count};

const KEYS: u64 = 10_000;
const PAYLOAD_BYTES: usize = 256;
const TIMEOUT: Duration = Duration::from_secs(30);

pub async fn measure(backlog: u64) -> Vec<Measurement> {
    // The first round warms the broker's JVM.
    bare_producer(backlog).await;
    vec![bare_producer(backlog).await, drain(backlog, 0).await, drain(backlog, 30).await]
}

async fn bare_producer(events: u64) -> Measurement {
    eprintln!("producing {events} events with no database");
    let world = World::with_topic(PARTITIONS, &[]).await;
    let producer: BaseProducer = kafka::config().set("enable.idempotence", "true").create().unwrap();
    let started = Instant::now();
    for number in 0..events {
        let (key, payload) = ((number % KEYS).to_string(), format!("{number:0PAYLOAD_BYTES$}"));
        while producer.send(BaseRecord::to(&world.topic).key(&key).payload(&payload)).is_err() {
            producer.poll(Duration::from_millis(1));
        }
    }
    producer.flush(TIMEOUT).unwrap();
    let took = started.elapsed();
    assert_eq!(end_offsets(&kafka::config().create().unwrap(), &world.topic), events);
    Measurement::new("Bare: librdkafka's idempotent producer, no database", events, took)
}

async fn drain(events: u64, retention_days: u32) -> Measurement {
    eprintln!("draining {events} rows with a retention of {retention_days} days");
    let world = World::with_topic(PARTITIONS, &[]).await;
    world
        .rows(&format!(
            "INSERT INTO oncebox_outbox (topic, message_key, payload)
             SELECT '{}', (n % {KEYS})::text::bytea, lpad(n::text, {PAYLOAD_BYTES}, '0')::bytea
             FROM generate_series(0, {events} - 1) n",
            world.topic
        ))
        .await;
    world.rows("CHECKPOINT").await;

    let (observer, started) = (kafka::config().create().unwrap(), Instant::now());
    let relay =
        world.start(cli().arg("relay").env("ONCEBOX_OUTBOX__CLEANUP_RETENTION_DAYS", retention_days.to_string()));
    until_count(events, async || end_offsets(&observer, &world.topic)).await;
    world.until_rows("SELECT id FROM oncebox_outbox ORDER BY id DESC LIMIT 1", &[]).await;
    let work = if retention_days == 0 { "`oncebox relay`, deleting" } else { "`oncebox relay`, archiving" };
    let measurement = Measurement::new(work, events, started.elapsed()).with_peak_of(&relay);
    relay.terminate().await;
    assert_whole_and_in_order(&world.topic, events).await;
    measurement
}

fn end_offsets(observer: &BaseConsumer, topic: &str) -> u64 {
    let ends =
        observer.offsets_for_times(kafka::partitions_of(observer, topic, rdkafka::Offset::End), TIMEOUT).unwrap();
    ends.elements().iter().map(|partition| partition.offset().to_raw().unwrap().cast_unsigned()).sum()
}

async fn assert_whole_and_in_order(topic: &str, events: u64) {
    let check = |(count, next_of_key): &mut (u64, HashMap<u64, u64>),
                 record: &rdkafka::message::BorrowedMessage<'_>| {
        let number: u64 = record.payload_view::<str>().unwrap().unwrap().parse().unwrap();
        let next = next_of_key.entry(number % KEYS).or_insert(number % KEYS);
        assert_eq!(number, *next, "an event is lost, repeated or out of order");
        *next += KEYS;
        *count += 1;
    };
    assert_eq!(kafka::fold(topic, Default::default(), check).await.0, events);
}

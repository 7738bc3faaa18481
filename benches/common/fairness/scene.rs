//! A running relay, and the delays of events that pass through it. A delay ends when the broker has stored the event.

use std::time::Duration;

use diesel_async::SimpleAsyncConnection;
use rdkafka::Message;
use tokio::time::sleep;

use super::{beside, epoch_micros};
use crate::common::PARTITIONS;
use crate::common::table::Samples;
use crate::dialect;
use crate::support::kafka;
use crate::support::process::{Process, cli};
use crate::support::world::World;

const STAMPED: &[(&str, &str)] = &[("message.timestamp.type", "LogAppendTime")];

/// A warm relay at default settings, and two topics.
pub struct Scene {
    /// First, so that it ends before its tables.
    pub relay: Process,
    pub world: World,
    pub topics: [String; 2],
}

impl Scene {
    pub async fn new() -> Self {
        let world = World::with_topic(PARTITIONS, STAMPED).await;
        let topics = [world.topic.clone(), format!("{}-other", world.name)];
        kafka::create_topic(&topics[1], PARTITIONS, STAMPED).await;
        let scene = Self { relay: world.start(cli().arg("relay")), world, topics };
        scene.world.until_count("oncebox_lane WHERE relay_id IS NOT NULL", 64).await;
        scene.delays_during(sleep(Duration::from_secs(1))).await;
        scene
    }

    /// `key` is SQL, in which `n` is the row's number. So is the payload, up to a colon.
    pub async fn insert(&self, topic: &str, key: &str, (first, count): (u64, u64), state: &str) {
        let padding: String = (0..248).map(|_| fastrand::alphanumeric()).collect();
        let (key, payload) = (dialect::bytes(key), dialect::bytes(&format!("concat(n, ':{padding}')")));
        let attempts = if state == "DEAD" { 3 } else { 0 };
        let rows = format!(
            "SELECT '{topic}', {key}, {payload}, '{state}', {attempts} FROM {}",
            dialect::numbers(first, count)
        );
        self.world
            .rows(&format!("INSERT INTO oncebox_outbox (topic, message_key, payload, state, attempts) {rows}"))
            .await;
    }

    /// Of the neighbours that it sends meanwhile.
    pub async fn delays_during(&self, work: impl Future<Output = ()>) -> Samples {
        let (mut conn, began, mut count) = (self.world.connect().await, epoch_micros(), 0);
        let send = async || {
            count += 1;
            let row = format!("'{}', 'neighbour-{count}', '{}'", self.topics[count % 2], epoch_micros());
            conn.batch_execute(&format!("INSERT INTO oncebox_outbox (topic, message_key, payload) VALUES ({row})"))
                .await
                .unwrap();
        };
        beside(work, send).await;
        self.delays(began, count).await
    }

    /// Of the events whose payload is a time from `began` on, in milliseconds from that time. The broker's stamps are
    /// whole ones, so half of one is added.
    pub async fn delays(&self, began: i64, count: usize) -> Samples {
        let stored = async || {
            let mut delays = Vec::new();
            for topic in &self.topics {
                let note = |(began, delays): &mut (i64, Vec<f64>), record: &rdkafka::message::BorrowedMessage<'_>| {
                    let sent = kafka::text(record.payload()).parse::<i64>().ok().filter(|sent| sent >= began);
                    delays.extend(
                        sent.map(|sent| record.timestamp().to_millis().unwrap() as f64 + 0.5 - sent as f64 / 1000.0),
                    );
                };
                delays = kafka::fold(topic, (began, delays), note).await.1;
            }
            delays
        };
        Samples(crate::support::until(stored, |delays| delays.len() == count).await)
    }

    /// Asks rarely, since it walks the outbox.
    pub async fn until_none(&self, rows: &str) {
        while !self.world.rows(&format!("SELECT id FROM oncebox_outbox WHERE {rows} LIMIT 1")).await.is_empty() {
            sleep(Duration::from_millis(500)).await;
        }
    }

    pub async fn until_drained(&self, last_id: &str) {
        self.world.until_rows(&format!("SELECT id FROM oncebox_outbox WHERE id = {last_id}"), &[]).await;
    }
}

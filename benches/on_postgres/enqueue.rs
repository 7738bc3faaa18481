//! What `enqueue` costs a business transaction.

use std::time::{Duration, Instant};

use diesel::prelude::*;
use diesel_async::{AsyncConnection, RunQueryDsl};
use futures_util::future::join_all;
use oncebox::Outbox;

use crate::common::table::{Samples, Table, Target};
use crate::database::Conn;
use crate::support::script::write_effect;
use crate::support::world::World;

const CLIENTS: usize = 32;
/// Short turns, since the difference is smaller than the drift of a shared machine.
const ROUND_TIME: Duration = Duration::from_millis(500);

diesel::table! {
    plain_outbox { id -> BigInt, topic -> Text, message_key -> Binary, payload -> Binary }
}

pub async fn measure(table: &mut Table, rounds: usize) {
    let world = World::new().await;
    world
        .rows("CREATE TABLE plain_outbox (id bigserial PRIMARY KEY, topic text, message_key bytea, payload bytea)")
        .await;
    let mut connections = join_all((0..CLIENTS).map(|_| world.connect())).await;
    let mut round = async |outbox: Option<Outbox<Vec<u8>>>| {
        let started = Instant::now();
        let clients =
            connections.drain(..).map(|conn| tokio::spawn(transact(conn, outbox.clone(), started + ROUND_TIME)));
        let counts: Vec<u32>;
        (connections, counts) = join_all(clients).await.into_iter().map(Result::unwrap).unzip();
        f64::from(counts.iter().sum::<u32>()) / started.elapsed().as_secs_f64()
    };
    let (mut ours, mut plain) = (Samples::default(), Samples::default());
    round(None).await;
    for _ in 0..10 * rounds {
        ours.0.push(round(Outbox::raw("orders").ok()).await);
        plain.0.push(round(None).await);
    }
    table.compare(
        "A transaction with `enqueue`, 32 clients",
        "/s",
        &ours,
        ("plain INSERT", &plain),
        Target::AtLeast(0.92),
    );
}

/// With no outbox, it writes the event by hand.
async fn transact(mut conn: Conn, outbox: Option<Outbox<Vec<u8>>>, until: Instant) -> (Conn, u32) {
    use plain_outbox::dsl::{message_key, payload, topic};
    let mut count = 0;
    while Instant::now() < until {
        let (key, event, outbox) = (fastrand::u32(..10_000).to_string(), vec![b'x'; 256], outbox.clone());
        let transaction = conn.transaction(async move |conn| {
            write_effect(conn, &key).await?;
            let Some(outbox) = outbox else {
                let row = (topic.eq("orders"), message_key.eq(key.as_bytes()), payload.eq(event));
                return diesel::insert_into(plain_outbox::table).values(row).execute(conn).await.map(drop);
            };
            Ok(outbox.enqueue(conn, &key, &event).await.map(drop)?)
        });
        transaction.await.unwrap();
        count += 1;
    }
    (conn, count)
}

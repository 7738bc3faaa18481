//! What a handler sets for its transaction reaches the rest of a batch, unless the code forbids or splits batches.

use diesel_async::SimpleAsyncConnection;
use oncebox::{Consumer, Decoder, Entry, Failure, Message, Outbox};

use crate::database::Conn;
use crate::support::world::{Running, World};

/// Sets the tenant only for a message that has one, and stores whether the tenant in force is that message's own.
async fn store(conn: &mut Conn, message: Message<u32>) -> Result<(), Failure> {
    let own = String::from_utf8_lossy(message.header("tenant").unwrap_or_default());
    if !own.is_empty() {
        conn.batch_execute(&format!("SET LOCAL app.tenant = '{own}'")).await?;
    }
    let is_own = format!("coalesce(current_setting('app.tenant', true), '') = '{own}'");
    conn.batch_execute(&format!(
        "INSERT INTO effect (what) VALUES (concat({is_own}, ' ', {}))",
        message.event().unwrap()
    ))
    .await?;
    if message.event() == Some(&0) && message.attempt() == 1 { Err("not yet".into()) } else { Ok(()) }
}

/// How many messages were written under a neighbour's tenant: of the new records, and of those in a key's queue.
async fn leaks(guard: fn(Consumer<Conn>) -> Consumer<Conn>) -> [usize; 2] {
    let world = World::with_topic(1, &[]).await;
    let numbers: Vec<u32> = (0..200).collect();
    // The first message fails once, so the even ones wait in the queue of its key.
    let entry = |number| match Entry::new(number).key(if number % 2 == 0 { 0 } else { *number }.to_string()) {
        entry if number % 10 < 2 => entry.header("tenant", format!("t{}", number % 3)),
        entry => entry,
    };
    let outbox = Outbox::json(&world.topic).unwrap();
    outbox.enqueue_all(&mut world.connect().await, numbers.iter().map(entry)).await.unwrap();
    let relay = world.relay(world.settings()).await;
    world.until_outbox_is_empty().await;
    relay.stop().await;

    let own_batch_size = format!("consumer.topics.{}.batch-size", world.topic);
    let settings = world.settings().set(&own_batch_size, 50).set("consumer.concurrency", 2);
    let consumer = world.bare_consumer(&world.name, settings).await.on(&world.topic, Decoder::json(), store);
    let _consumer = Running::consumer(guard(consumer)).await;
    let leaked = world.until_effects(200).await.into_iter().filter_map(|it| it.strip_prefix("f ")?.parse::<u32>().ok());
    let (new, queued): (Vec<_>, Vec<_>) = leaked.partition(|number| number % 2 == 1);
    [new.len(), queued.len()]
}

#[tokio::test]
async fn a_batch_shares_its_settings_unless_the_code_forbids_batches_or_splits_them() {
    let (unguarded, forbidden, split) = tokio::join!(
        leaks(|consumer| consumer),
        leaks(Consumer::forbid_batches),
        leaks(|consumer| consumer.split_batches_by(|record| record.header("tenant")))
    );
    assert!(unguarded.iter().all(|&leaks| leaks > 0), "{unguarded:?}");
    assert_eq!([forbidden, split], [[0, 0]; 2]);
}

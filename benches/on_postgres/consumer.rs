//! The registration example beside the same consumer on Spring Kafka.

use std::time::Instant;

use crate::common::peers::{self, SPRING_THREADS};
use crate::common::registrations::{BACKLOG, Handling, Registrations, in_turns};
use crate::common::table::Target::{AtLeast, AtMost};
use crate::common::table::{Samples, Table, Target};
use crate::shapes::{distant, round_trip};
use crate::support::process::{Process, example};

/// A trigger, so that both handlers wait in the same way and neither is changed.
const SLOW_HANDLER: &str = "
    CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(0.02); RETURN NEW; END $$;
    CREATE TRIGGER dawdle BEFORE INSERT ON app_user FOR EACH ROW EXECUTE FUNCTION dawdle()";
const SLOW_BACKLOG: u64 = 6000;
const BULK_BACKLOG: u64 = 150_000;

pub async fn start_example(payload_bytes: usize, variables: &[(&str, &str)]) -> Registrations {
    start("registration", Registrations::new(payload_bytes).await, variables).await
}

async fn start(name: &str, mut work: Registrations, variables: &[(&str, &str)]) -> Registrations {
    let run = |role| {
        let mut command = example(name);
        command.env("RUST_LOG", "info").env("DATABASE_URL", work.world.database.url.as_str());
        Process::start(command.args([role, "--topic", &work.world.topic]).envs(variables.iter().copied()))
    };
    run("setup").succeeds().await;
    let consumer = run("consume");
    consumer.until_it_prints("assigned").await;
    work.consumer = Some(consumer);
    work
}

pub async fn plain_rate(rounds: usize) -> Samples {
    let mut ours = start_example(256, &[]).await;
    ours.rounds(1, BACKLOG / 3).await;
    ours.rounds(rounds, BACKLOG).await
}

pub async fn one_by_one(table: &mut Table, rounds: usize) {
    let mut spring = peers::warm_spring(Handling::OneByOne, BACKLOG).await;
    let mut ours = start_example(256, &[]).await;
    let mut on_sqlx = start("registration_sqlx", Registrations::new(256).await, &[]).await;
    in_turns([&mut ours, &mut on_sqlx], 1, BACKLOG / 3).await;
    let [our_rates, their_rates, sqlx_rates] = in_turns([&mut ours, &mut spring, &mut on_sqlx], rounds, BACKLOG).await;
    table.compare("Consume, one transaction a message", "/s", &our_rates, ("Spring", &their_rates), AtLeast(1.0));
    let verify_rates = verify(&ours, rounds).await;
    table.state("One transaction a message: peak memory", " MiB", &ours.stop().await, AtMost(64.0));
    table.compare("Consume on sqlx", "/s", &sqlx_rates, ("diesel-async", &our_rates), AtLeast(0.9));
    table.compare("Verify what was consumed", "/s", &verify_rates, ("consuming it", &our_rates), AtLeast(20.0));
}

pub async fn in_batches(table: &mut Table, rounds: usize) {
    let mut spring = peers::warm_spring(Handling::OneByOne, BACKLOG).await;
    let mut ours = start_example(256, &[("ONCEBOX_CONSUMER__BATCH_SIZE", "100")]).await;
    ours.rounds(1, BACKLOG / 3).await;
    let [our_rates, plain_rates] = in_turns([&mut ours, &mut spring], rounds, BACKLOG).await;
    table.compare("Consume, batches of 100", "/s", &our_rates, ("Spring", &plain_rates), AtLeast(2.5));
    table.state("Batches of 100: peak memory", " MiB", &ours.stop().await, AtMost(64.0));
    drop(spring);

    let mut spring = peers::warm_spring(Handling::InBulk, BULK_BACKLOG).await;
    let mut ours = Registrations::new(256).await;
    ours.start_registrar(Handling::InBulk, &[]).await;
    // As many as Spring has had, so that the tables are of one size.
    ours.rounds(3, BULK_BACKLOG).await;
    let [our_rates, their_rates] = in_turns([&mut ours, &mut spring], rounds, BULK_BACKLOG).await;
    table.compare("A bulk handler", "/s", &our_rates, ("Spring's batch listener", &their_rates), AtLeast(1.2));
    table.compare(
        "A bulk handler, beside Spring without batches",
        "/s",
        &our_rates,
        ("Spring", &plain_rates),
        AtLeast(8.0),
    );
    table.state("A bulk handler: peak memory", " MiB", &ours.stop().await, AtMost(64.0));
}

pub async fn waiting(table: &mut Table, rounds: usize) {
    let (mut spring, ours) = (Registrations::new(256).await, Registrations::new(256).await);
    let proxies = [distant(spring.world.database_proxy().await), distant(ours.world.database_proxy().await)];
    peers::start_spring(&mut spring, Handling::OneByOne, &proxies[0].address.parse().unwrap()).await;
    let connections = SPRING_THREADS.to_string();
    let variables = [
        ("DATABASE_URL", &*proxies[1].address),
        ("ONCEBOX_CONSUMER__CONCURRENCY", &connections),
        ("ONCEBOX_DATABASE__POOL_SIZE", &connections),
    ];
    let mut ours = start("registration", ours, &variables).await;
    in_turns([&mut ours, &mut spring], 2, SLOW_BACKLOG).await;
    let [our_rates, their_rates] = in_turns([&mut ours, &mut spring], rounds, SLOW_BACKLOG).await;
    table.compare("Consume with a distant database", "/s", &our_rates, ("Spring", &their_rates), AtLeast(1.2));
    table.state("A round trip to the distant database", " ms", &round_trip(&proxies[1]).await, Target::None);
    drop((ours, spring));

    let mut spring = peers::warm_spring(Handling::OneByOne, SLOW_BACKLOG).await;
    let mut ours = start_example(256, &[("ONCEBOX_CONSUMER__CONCURRENCY", "64")]).await;
    ours.world.rows(SLOW_HANDLER).await;
    spring.world.rows(SLOW_HANDLER).await;
    ours.rounds(1, SLOW_BACKLOG).await;
    let [our_rates, their_rates] = in_turns([&mut ours, &mut spring], rounds, SLOW_BACKLOG).await;
    let work = "Consume with a 20 ms handler, concurrency 64";
    table.compare(work, "/s", &our_rates, ("Spring", &their_rates), AtLeast(4.0));
}

/// The clock runs for the whole command, with its start.
async fn verify(Registrations { world, .. }: &Registrations, rounds: usize) -> Samples {
    let (consumer, count) = (
        &world.rows("SELECT consumer FROM oncebox_subscription").await[0],
        world.rows("SELECT count(*) FROM app_user").await,
    );
    let count: u64 = count[0].parse().unwrap();
    world.until_rows("SELECT sum(next_offset) FROM oncebox_position", &[&count.to_string()]).await;
    let round = async || {
        let began = Instant::now();
        let verified = world.json(&format!("verify --consumer {consumer} --topic {}", world.topic)).await;
        assert_eq!(verified["summary"]["done"], count);
        count as f64 / began.elapsed().as_secs_f64()
    };
    Samples::of(rounds, round).await
}

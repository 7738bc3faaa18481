//! The registration example beside the same consumer on Spring Kafka.

use std::time::Instant;

use crate::common::registrations::{BACKLOG, Registrations};
use crate::common::table::Target::{AtLeast, AtMost};
use crate::common::table::{Samples, Table};
use crate::peers;
use crate::support::process::example;

/// A trigger, so that both handlers wait in the same way and neither is changed.
const SLOW_HANDLER: &str = "
    CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(0.02); RETURN NEW; END $$;
    CREATE TRIGGER dawdle BEFORE INSERT ON app_user FOR EACH ROW EXECUTE FUNCTION dawdle()";
const SLOW_BACKLOG: u64 = 6000;

pub async fn start_example(payload_bytes: usize, variables: &[(&str, &str)]) -> Registrations {
    let mut work = Registrations::new(payload_bytes).await;
    let run = |role| {
        let mut command = example("registration");
        work.world.start(
            command.env("RUST_LOG", "info").args([role, "--topic", &work.world.topic]).envs(variables.iter().copied()),
        )
    };
    run("setup").succeeds().await;
    let consumer = run("consume");
    consumer.until_it_prints("assigned").await;
    work.consumer = Some(consumer);
    work
}

/// Returns its peak memory in MiB.
pub async fn stop_example(mut work: Registrations) -> Samples {
    let consumer = work.consumer.take().unwrap();
    let peak = consumer.peak_mib() as f64;
    consumer.terminate().await;
    peak.into()
}

pub async fn measure(table: &mut Table, rounds: usize) {
    let mut spring = Registrations::new(256).await;
    peers::start_spring(&mut spring).await;
    spring.rounds(3, BACKLOG).await;
    for (work, size, target) in
        [("Consume, one transaction a message", "1", 1.2), ("Consume, batches of 100", "100", 2.5)]
    {
        let mut ours = start_example(256, &[("ONCEBOX_CONSUMER__BATCH_SIZE", size)]).await;
        ours.rounds(1, BACKLOG / 3).await;
        let [our_rates, their_rates] = in_turns([&mut ours, &mut spring], rounds, BACKLOG).await;
        table.compare(work, "/s", &our_rates, ("Spring", &their_rates), AtLeast(target));
        let verify_rates = if size == "1" { Some(verify(&ours, rounds).await) } else { None };
        table.state("The consumer's peak memory in that", " MiB", &stop_example(ours).await, AtMost(64.0));
        if let Some(rates) = verify_rates {
            table.compare("Verify what that has consumed", "/s", &rates, ("consuming it", &our_rates), AtLeast(20.0));
        }
    }
    let mut ours = start_example(256, &[("ONCEBOX_CONSUMER__CONCURRENCY", "64")]).await;
    ours.world.rows(SLOW_HANDLER).await;
    spring.world.rows(SLOW_HANDLER).await;
    ours.rounds(1, SLOW_BACKLOG).await;
    let [our_rates, their_rates] = in_turns([&mut ours, &mut spring], rounds, SLOW_BACKLOG).await;
    let work = "Consume with a 20 ms handler, concurrency 64";
    table.compare(work, "/s", &our_rates, ("Spring", &their_rates), AtLeast(4.0));
    stop_example(ours).await;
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

/// A shared machine's speed drifts, and this way it drifts for both.
async fn in_turns(mut works: [&mut Registrations; 2], rounds: usize, count: u64) -> [Samples; 2] {
    let mut rates = [Samples::default(), Samples::default()];
    for _ in 0..rounds {
        for (work, rates) in works.iter_mut().zip(&mut rates) {
            rates.0.extend(work.rounds(1, count).await.0);
        }
    }
    rates
}

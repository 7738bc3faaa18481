//! A bulk handler gets many messages at once, and a failure among them costs only the guilty one an attempt.

use std::sync::Mutex;

use oncebox::{Consumer, Decoder, Failure, Message, SettingsBuilder, State};

use crate::database::Conn;
use crate::support::kafka;
use crate::support::script::{Probe, Step, mark_fail};
use crate::support::world::{Running, World, by_key, steps};

struct Projection {
    probe: Probe,
    /// The ids of each call's messages.
    calls: Mutex<Vec<Vec<String>>>,
}

impl Projection {
    fn new(world: &World) -> State<Self> {
        State::new(Self { probe: world.probe.clone(), calls: Mutex::default() })
    }

    async fn apply(&self, conn: &mut Conn, messages: Vec<Message<Step>>) -> Result<(), Failure> {
        self.calls.lock().unwrap().push(messages.iter().map(|message| message.id().to_owned()).collect());
        for message in messages {
            self.probe.handle(conn, message).await?;
        }
        Ok(())
    }

    fn sizes_of_calls_with(&self, id: &str) -> Vec<usize> {
        self.calls.lock().unwrap().iter().filter(|ids| ids.iter().any(|it| it == id)).map(Vec::len).collect()
    }
}

/// With one worker, the records that wait form large batches.
async fn consumer(world: &World, settings: SettingsBuilder, projection: &State<Projection>) -> Consumer<Conn> {
    let consumer = world.bare_consumer(&world.name, settings.set("consumer.concurrency", 1)).await;
    consumer.on_bulk(&world.topic, Decoder::json(), projection.handler(Projection::apply)).on_dead_letter(mark_fail)
}

/// The names without their scripts.
fn names(steps: &[String]) -> Vec<String> {
    steps.iter().map(|step| Step::new(step).name).collect()
}

#[tokio::test]
async fn it_gets_each_keys_messages_in_order_and_neither_duplicates_nor_held_keys() {
    let world = World::with_topic(1, &[]).await;
    let (projection, settings) =
        (Projection::new(&world), || world.settings().set("consumer.retry-delays-ms", 600_000));
    let first = Running::consumer(consumer(&world, settings(), &projection).await).await;
    kafka::produce_steps(&world.topic, &["k0/0", "held/0 fails"], true).await;
    world.until_committed(2).await;
    first.stop().await;

    let all = steps(10, 30);
    let twice = all.chunks(30).flat_map(|some| some.iter().chain(some)).map(String::as_str);
    let records: Vec<_> = twice.take(300).chain(["held/1"]).chain(all[150..].iter().map(String::as_str)).collect();
    kafka::produce_steps(&world.topic, &records, true).await;
    let _second = Running::consumer(consumer(&world, settings(), &projection).await).await;
    world.until_committed(453).await;
    assert_eq!(by_key(world.until_effects(300).await), by_key(all.clone()));
    assert!(all[1..].iter().all(|id| projection.sizes_of_calls_with(id).len() == 1));
    assert!(projection.sizes_of_calls_with("held/1").is_empty());
    let largest = projection.calls.lock().unwrap().iter().map(Vec::len).max();
    assert!((20..=100).contains(&largest.unwrap()), "{largest:?}");
}

#[tokio::test]
async fn halving_finds_each_guilty_message_among_new_records_and_in_a_keys_queue() {
    let world = World::with_topic(1, &[]).await;
    // The key `q` is held at first, so that its messages are queued.
    let mut all = vec!["q/0 fails-once".to_owned()];
    all.extend(steps(32, 2).into_iter().chain((1..200).map(|n| format!("q/{n}"))));
    let bad = [("k7/0", "fails"), ("k20/1", "panics"), ("k30/0", "hangs"), ("q/150", "fails")];
    for (name, script) in bad {
        *all.iter_mut().find(|step| *step == name).unwrap() = format!("{name} {script}");
    }
    kafka::produce_steps(&world.topic, &all, true).await;
    let (projection, settings) = (Projection::new(&world), world.settings().set("consumer.retry-delays-ms", 300));
    let _consumer =
        Running::consumer(consumer(&world, settings.set("consumer.handler-timeout-ms", 700), &projection).await).await;

    assert_eq!(by_key(names(&world.until_effects(all.len()).await)), by_key(names(&all)));
    let letters = world.rows("SELECT message_id, attempts FROM oncebox_dead_letter ORDER BY message_id").await;
    assert_eq!(letters, ["k20/1|2", "k30/0|2", "k7/0|2", "q/150|2"]);
    for innocent in all.iter().filter(|step| !step.contains(' ')) {
        assert!(world.probe.attempts(innocent).iter().all(|&attempt| attempt == 1), "{innocent} used an attempt");
    }
    for guilty in ["k7/0", "q/150"] {
        let sizes = projection.sizes_of_calls_with(guilty);
        assert!(sizes[0] > 4 && sizes.len() < 20 && sizes.ends_with(&[1, 1]), "{guilty}: {sizes:?}");
    }
    assert!(projection.calls.lock().unwrap().len() < 150, "the innocent messages went one by one");
}

#[tokio::test]
async fn a_key_keeps_its_order_across_two_bulk_handlers_and_no_call_mixes_tenants() {
    let world = World::with_topic(1, &[]).await;
    let (all, tenant_of) = (steps(6, 8), |id: &str| (id.as_bytes()[1] + id.as_bytes()[3] / 4) % 2);
    for (number, name) in all.iter().enumerate() {
        let (step, kind) = (Step::new(name), if number % 5 < 2 { "Opened" } else { "Closed" });
        let headers = [("id", name.as_bytes()), ("event-type", kind.as_bytes()), ("tenant", &[tenant_of(name)])];
        kafka::produce(&world.topic, step.key(), &serde_json::to_vec(&step).unwrap(), &headers).await;
    }
    let projection = Projection::new(&world);
    let consumer = world.bare_consumer(&world.name, world.settings().set("consumer.concurrency", 1)).await;
    let consumer = ["Opened", "Closed"].into_iter().fold(consumer, |consumer, kind| {
        consumer.on_bulk(&world.topic, Decoder::json().event_type(kind), projection.handler(Projection::apply))
    });
    let _consumer = Running::consumer(consumer.split_batches_by(|record| record.header("tenant"))).await;
    assert_eq!(by_key(world.until_effects(all.len()).await), by_key(all));
    let calls = projection.calls.lock().unwrap();
    assert!(calls.iter().all(|ids| ids.iter().all(|id| tenant_of(id) == tenant_of(&ids[0]))), "{calls:?}");
    assert!(calls.iter().any(|ids| ids.len() > 2), "{calls:?}");
}

#[tokio::test]
async fn a_handler_that_fails_for_every_message_is_not_halved_to_the_end_and_opens_the_breaker() {
    let world = World::with_topic(1, &[]).await;
    let all = steps(100, 1);
    kafka::produce_steps(&world.topic, &all.iter().map(|name| format!("{name} broken")).collect::<Vec<_>>(), true)
        .await;
    let (projection, settings) = (Projection::new(&world), world.impatient().set("consumer.breaker", true));
    let _consumer = Running::consumer(consumer(&world, settings, &projection).await).await;
    world.until_it_ends_with(4, "status --check").await;
    let calls = projection.calls.lock().unwrap().len();
    assert!(calls < 60, "{calls} calls");
    world.probe.mend();
    assert_eq!(by_key(world.until_effects(100).await), by_key(all));
}

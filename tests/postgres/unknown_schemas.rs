//! A registry that says it lacks a schema may lag, or may hide every schema. A gate stands in for other vendors' answers.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use oncebox::{AlertKind, SettingsBuilder};
use tokio::task::JoinSet;

use crate::support::world::World;
use crate::support::{hook, kafka, registry, until};

const NOT_FOUND: &[u8] = br#"{"error_code": 40403, "message": "Schema not found"}"#;

#[derive(Default)]
struct Answers {
    /// Gets 40403: one id's path as from a follower that lags, or every id as from Karapace without an ACL.
    hidden_path: Option<String>,
    /// As Redpanda answers for an id that it does not have.
    forbids_unknown_ids: bool,
    refused: usize,
}

struct Gate {
    url: String,
    answers: Arc<Mutex<Answers>>,
    _server: JoinSet<std::io::Result<()>>,
}

async fn answer(State(answers): State<Arc<Mutex<Answers>>>, request: Request) -> (StatusCode, Vec<u8>) {
    let path = request.uri().to_string();
    let real = registry::forward(request, &path).await;
    let mut answers = answers.lock().unwrap();
    let is_hidden =
        |hidden: &String| path.split('?').next() == Some(hidden) || hidden.ends_with('/') && path.starts_with(hidden);
    if answers.hidden_path.as_ref().is_some_and(is_hidden) {
        answers.refused += 1;
        (StatusCode::NOT_FOUND, NOT_FOUND.into())
    } else if answers.forbids_unknown_ids && real.0 == StatusCode::NOT_FOUND {
        (StatusCode::FORBIDDEN, br#"{"error_code": 403, "message": "Forbidden (missing required ACLs)"}"#.into())
    } else {
        real
    }
}

impl Gate {
    async fn start(answers: Answers) -> Self {
        let answers = Arc::new(Mutex::new(answers));
        let (url, _server) = hook::serve(Router::new().fallback(answer).with_state(answers.clone())).await;
        Self { url, answers, _server }
    }

    /// With one worker, so that a message which kept it would stop all others.
    fn settings(&self, world: &World, wait_ms: u32) -> SettingsBuilder {
        let settings = world.impatient().set("registry.url", &self.url).set("registry.unknown-id-wait-ms", wait_ms);
        settings.set("consumer.concurrency", 1).set("consumer.retry-delays-ms", "")
    }

    async fn open_after(&self, refusals: usize) {
        until(async || self.answers.lock().unwrap().refused, |&refused| refused >= refusals).await;
        self.answers.lock().unwrap().hidden_path = None;
    }
}

/// Lets the registry show a schema other than the test's own.
async fn register_another_schema(world: &World) {
    registry::create_unchecked_subject(&format!("0-{}", world.name)).await;
}

#[tokio::test]
async fn an_id_that_a_follower_does_not_have_yet_is_waited_for_in_order_and_at_no_cost() {
    let world = World::new().await;
    register_another_schema(&world).await;
    world.enqueue(["a/1", "a/2"]).await;
    let id = world.rows("SELECT schema_id FROM oncebox_schema").await.remove(0);
    let gate = Gate::start(Answers { hidden_path: Some(format!("/schemas/ids/{id}")), ..Answers::default() }).await;
    let _consumer = world.consume(gate.settings(&world, 600_000)).await;
    gate.open_after(3).await;
    assert_eq!(world.until_effects(2).await, ["a/1", "a/2"]);
    assert_eq!(world.probe.attempts("a/1"), [1]);
}

#[tokio::test]
async fn a_registry_that_hides_every_id_fails_no_message_and_is_reported() {
    let world = World::new().await;
    world.enqueue(["a/1", "a/2"]).await;
    let gate = Gate::start(Answers { hidden_path: Some("/schemas/ids/".to_owned()), ..Answers::default() }).await;
    let _consumer = world.consume(gate.settings(&world, 100).set("consumer.sweep-interval-ms", 200)).await;
    world.probe.until_alert(AlertKind::Stalled, "shows no schema at all").await;
    gate.open_after(1).await;
    assert_eq!(world.until_effects(2).await, ["a/1", "a/2"]);
    world.until_it_ends_with(0, "status --check").await;
}

#[tokio::test]
async fn twenty_ids_that_are_forbidden_take_no_worker_and_end_as_dead_letters() {
    let world = World::with_topic(1, &[]).await;
    let gate = Gate::start(Answers { forbids_unknown_ids: true, ..Answers::default() }).await;
    let rows: Vec<_> = (0..20).map(|n| format!("('{}', 'bad{n}', '\\x007f0000{n:02x}00')", world.topic)).collect();
    world.rows(&format!("INSERT INTO oncebox_outbox (topic, message_key, payload) VALUES {}", rows.join(", "))).await;
    world.enqueue(["a/1"]).await;
    let consumer = world.consume(gate.settings(&world, 600_000)).await;
    assert_eq!(world.until_effects(1).await, ["a/1"]);
    assert_eq!(world.rows("SELECT count(*), max(attempts), max(phase) FROM oncebox_queue").await, ["20|0|RUN"]);
    assert_eq!(kafka::records(&world.dlt()).await.len(), 0);

    consumer.stop().await;
    let _consumer = world.consume(gate.settings(&world, 300).set("consumer.sweep-interval-ms", 500)).await;
    world.until_count("oncebox_dead_letter WHERE cause = 'undecodable' AND error LIKE '%HTTP 403%'", 20).await;
}

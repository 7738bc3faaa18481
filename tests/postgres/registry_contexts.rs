//! What only Confluent's registry has: contexts, soft deletion, and schemas that Apicurio would refuse. A stand-in
//! answers as its source code does.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use diesel::QueryResult;
use oncebox::Message;
use serde_json::{Value, json};

use crate::database::Conn;
use crate::support::script::write_effect;
use crate::support::world::{Running, World};
use crate::support::{hook, kafka};

type Parameters = Query<HashMap<String, String>>;
type Answer = (StatusCode, Json<Value>);

fn record(name: &str, field: Value) -> String {
    json!({ "type": "record", "name": name, "fields": [field] }).to_string()
}

/// The id 1 is one schema in the default context, and another in the context of the topics named `-staging`.
async fn by_id(State(asked): State<Arc<AtomicUsize>>, Query(query): Parameters) -> Answer {
    asked.fetch_add(1, Ordering::Relaxed);
    let answer = match query.get("subject").filter(|subject| subject.ends_with("-staging-value")) {
        None => json!({ "schema": record("my-shop.E", json!({ "name": "id", "type": "long", "default": null })) }),
        Some(subject) => json!({
            "subject": format!(":.staging:{subject}"),
            "schema": record("E", json!({ "name": "id", "type": "Id" })),
            "references": [{ "name": "Id", "subject": "ids/short", "version": 3 }],
        }),
    };
    (StatusCode::OK, Json(answer))
}

async fn deleted_reference(Path(subject): Path<String>, Query(query): Parameters) -> Answer {
    if subject != ":.staging:ids/short" || query.get("deleted").is_none_or(|deleted| deleted != "true") {
        return (StatusCode::NOT_FOUND, Json(json!({ "error_code": 40401, "message": "Subject not found" })));
    }
    (StatusCode::OK, Json(json!({ "schema": r#"{"type": "enum", "name": "Id", "symbols": ["A", "B"]}"# })))
}

async fn show(conn: &mut Conn, message: Message<Value>) -> QueryResult<()> {
    write_effect(conn, &message.into_event().unwrap().to_string()).await
}

#[tokio::test]
async fn an_id_is_fetched_once_for_each_subject_with_its_deleted_references_from_its_context() {
    let (world, asked) = (World::new().await, Arc::new(AtomicUsize::new(0)));
    let routes = Router::new()
        .route("/schemas/ids/1", get(by_id))
        .route("/subjects/{subject}/versions/3", get(deleted_reference));
    let (url, _registry) = hook::serve(routes.with_state(asked.clone())).await;
    let staging = format!("{}-staging", world.name);
    kafka::create_topic(&staging, 1, &[]).await;
    let datum = [0, 0, 0, 0, 1, 2];
    kafka::produce(&staging, "a", &datum, &[]).await;
    futures_util::future::join_all(
        (0..12).map(async |key| kafka::produce(&world.topic, &key.to_string(), &datum, &[]).await),
    )
    .await;

    let symbols = json!({ "type": "enum", "name": "Id", "symbols": ["A", "B"] });
    let [number, symbol] = [json!("long"), symbols].map(|kind| record("E", json!({ "name": "id", "type": kind })));
    let consumer = world.bare_consumer(&world.name, world.settings().set("registry.url", url)).await;
    let _consumer = Running::consumer(consumer.on(&world.topic, number, show).on(&staging, symbol, show)).await;
    let mut effects = world.until_effects(13).await;
    effects.sort();
    effects.dedup();
    assert_eq!(effects, [r#"{"id":"B"}"#, r#"{"id":1}"#]);
    assert_eq!(asked.load(Ordering::Relaxed), 2);
}

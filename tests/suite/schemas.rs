//! Schema ids are settled at start-up, and a record is read from its writer's schema.

use diesel::QueryResult;
use oncebox::{ErrorKind, Message, Outbox, Registry};
use serde::{Deserialize, Serialize};

use crate::database::Conn;
use crate::support::proxy::Line;
use crate::support::script::{SCHEMA, Step, write_effect};
use crate::support::world::{Running, World};
use crate::support::{assert_mentions, patiently, variable};

const WITH_PRIORITY: &str = r#"{"type": "record", "name": "Step", "namespace": "test", "fields": [
    {"name": "priority", "type": "int", "default": 5},
    {"name": "name", "type": "string"}, {"name": "script", "type": "string"}]}"#;

#[derive(Serialize, Deserialize)]
struct WithPriority {
    priority: i32,
    name: String,
    script: String,
}

async fn outbox_with(world: &World, schema: &str, key: &str, value: &str) -> oncebox::Result<Outbox<Step>> {
    let registry = Registry::new(&world.settings().set(key, value).build()?)?;
    Outbox::avro(&world.topic, schema, &registry, &mut world.connect().await).await
}

#[tokio::test]
async fn old_and_new_readers_both_read_old_and_new_events() {
    let world = World::new().await;
    world.enqueue(["a/1"]).await;
    let conn = &mut world.connect().await;
    let newer = Outbox::avro(&world.topic, WITH_PRIORITY, &world.registry(), conn).await.unwrap();
    newer.enqueue(conn, "a", &WithPriority { priority: 9, name: "a/2".into(), script: String::new() }).await.unwrap();

    let old_reader = world.consume(world.settings()).await;
    assert_eq!(world.until_effects(2).await, ["a/1", "a/2"]);
    old_reader.stop().await;

    async fn note_priority(conn: &mut Conn, message: Message<WithPriority>) -> QueryResult<()> {
        let event = message.into_event().unwrap();
        write_effect(conn, &format!("{} at {}", event.name, event.priority)).await
    }
    let new_reader = world.bare_consumer(&format!("{}-new", world.name), world.settings()).await;
    let _new_reader = Running::consumer(new_reader.on(&world.topic, WITH_PRIORITY, note_priority)).await;
    assert_eq!(world.until_effects(4).await[2..], ["a/1 at 5", "a/2 at 9"]);
}

#[tokio::test]
async fn an_incompatible_schema_stops_the_start_with_its_subject_and_a_remedy() {
    let world = World::new().await;
    world.outbox().await;
    let without_default = WITH_PRIORITY.replace(r#", "default": 5"#, "");
    let error = outbox_with(&world, &without_default, "registry.auto-register", "true").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Schema);
    assert_mentions(error, &["incompatible", &format!("{}-value", world.topic), "give new fields defaults"]);
}

#[tokio::test]
async fn without_auto_registration_a_schema_is_only_looked_up() {
    let world = World::new().await;
    let look_up = async |schema| outbox_with(&world, schema, "registry.auto-register", "false").await;
    assert_mentions(look_up(SCHEMA).await.unwrap_err(), &["not registered", "registry.auto-register"]);
    world.outbox().await;
    look_up(SCHEMA).await.unwrap();
    assert_mentions(look_up(WITH_PRIORITY).await.unwrap_err(), &["not registered"]);
}

#[tokio::test]
async fn a_service_restarts_with_its_remembered_id_while_the_registry_is_away() {
    let world = World::new().await;
    let registry = world.registry_proxy().await;
    registry.set(Line::Cut);
    let start = async || outbox_with(&world, SCHEMA, "registry.url", &registry.address).await;
    assert!(start().await.unwrap_err().is_temporary());

    world.outbox().await;
    start().await.unwrap().enqueue(&mut world.connect().await, "a", &Step::new("a/1")).await.unwrap();
    let _consumer = world.consume(world.settings()).await;
    assert_eq!(world.until_effects(1).await, ["a/1"]);
}

#[tokio::test]
async fn a_wrong_registry_path_is_named_without_the_password() {
    let world = World::new().await;
    let url = variable("SCHEMA_REGISTRY_URL").replace("://", "://app:s3cret@") + "/nowhere";
    let error = outbox_with(&world, SCHEMA, "registry.url", &url).await.unwrap_err();
    assert_mentions(&error, &["/nowhere", "SCHEMA_REGISTRY_URL"]);
    assert!(!format!("{error:?}").contains("s3cret"));
}

#[tokio::test]
async fn an_event_that_does_not_fit_its_schema_is_refused_with_the_fields_name() {
    let world = World::new().await;
    let misfit = SCHEMA.replace(r#""script", "type": "string""#, r#""script", "type": "long""#);
    let outbox = outbox_with(&world, &misfit, "registry.auto-register", "true").await.unwrap();
    let error = outbox.enqueue(&mut world.connect().await, "a", &Step::new("a/1")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidMessage);
    assert_mentions(error, &["field `script`"]);
}

#[tokio::test]
async fn a_registry_that_never_answers_is_an_outage() {
    let world = World::new().await;
    let silent = world.registry_proxy().await;
    silent.set(Line::Stalled);
    let settings = world.settings().set("registry.url", &silent.address).set("registry.timeout-ms", 200);
    let (registry, conn) = (Registry::new(&settings.build().unwrap()).unwrap(), &mut world.connect().await);
    assert!(patiently(Outbox::<Step>::avro(&world.topic, SCHEMA, &registry, conn)).await.unwrap_err().is_temporary());
}

#[tokio::test]
async fn schemas_are_registered_and_remembered_with_their_defaults_and_logical_types() {
    let world = World::new().await;
    let dated = WITH_PRIORITY.replace(r#""int""#, r#"{"type": "int", "logicalType": "date"}"#);
    for schema in [&dated, &dated.replace('5', "6")] {
        outbox_with(&world, schema, "registry.auto-register", "true").await.unwrap();
    }
    let ids = world.rows("SELECT schema_id FROM oncebox_schema ORDER BY 1").await;
    assert_eq!(ids.len(), 2);
    let url = format!("{}/schemas/ids/{}", variable("SCHEMA_REGISTRY_URL"), ids[1]);
    let answer: serde_json::Value = reqwest::get(url).await.unwrap().json().await.unwrap();
    let stored: serde_json::Value = answer["schema"].as_str().unwrap().parse().unwrap();
    assert_eq!(
        (&stored["fields"][0]["type"]["logicalType"], &stored["fields"][0]["default"]),
        (&"date".into(), &6.into())
    );
}

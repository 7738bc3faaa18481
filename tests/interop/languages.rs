//! Python and Java read what we write, and we read what they write. Each has its own copy of one sample.

use std::collections::BTreeMap;

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use chrono::{DateTime, Utc};
use diesel::QueryResult;
use oncebox::{AvroSchema, Message, Outbox, Registry};
use serde::{Deserialize, Serialize};
use serde_bytes::{ByteArray, ByteBuf};
use tokio::process::Command;
use uuid::Uuid;

use crate::FOLDER;
use crate::database::Conn;
use crate::support::java::java;
use crate::support::process::Process;
use crate::support::script::write_effect;
use crate::support::world::{Running, World};
use crate::support::{assert_mentions, hook, registry, variable};

const BOTH_ARE_READ: [&str; 2] = ["prefix: the same", "header: the same"];

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Sample {
    note: Option<String>,
    nothing: Option<String>,
    choices: Vec<Choice>,
    colour: Colour,
    lines: Vec<Line>,
    stock: BTreeMap<String, f64>,
    blob: ByteBuf,
    digest: ByteArray<3>,
    amount: ByteBuf,
    rate: ByteArray<4>,
    id: Uuid,
    day: i32,
    time: i64,
    #[serde(with = "chrono::serde::ts_milliseconds")]
    at: DateTime<Utc>,
    #[serde(with = "chrono::serde::ts_microseconds")]
    exactly_at: DateTime<Utc>,
    local: i64,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Choice {
    Int(i32),
    Text(String),
    Money(Money),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Colour {
    Red,
    Green,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Line {
    price: Money,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Money {
    cents: i64,
}

fn sample() -> Sample {
    Sample {
        note: Some("grüß 📦".into()),
        nothing: None,
        choices: vec![Choice::Int(-7), Choice::Text("seven".into()), Choice::Money(Money { cents: 700 })],
        colour: Colour::Green,
        lines: vec![Line { price: Money { cents: i64::MIN } }],
        stock: [("berlin".into(), 1.5)].into(),
        blob: ByteBuf::from([0, 255]),
        digest: [1, 2, 3].into(),
        amount: ByteBuf::from((-12345_i16).to_be_bytes()),
        rate: 128_i32.to_be_bytes().into(),
        id: uuid::uuid!("550e8400-e29b-41d4-a716-446655440000"),
        day: -1,
        time: 1_000_002,
        at: "2023-11-14T22:13:20.123Z".parse().unwrap(),
        exactly_at: "2023-11-14T22:13:20.123456Z".parse().unwrap(),
        local: 1_700_000_000_000,
    }
}

/// Gives the real registry the GUIDs that it lacks: each is its schema's id.
async fn with_guids(request: Request) -> (StatusCode, Vec<u8>) {
    let path = match request.uri().path().strip_prefix("/schemas/guids/") {
        Some(guid) => format!("/schemas/ids/{}", guid.parse::<Uuid>().unwrap().as_u128()),
        None => request.uri().to_string(),
    };
    registry::forward(request, &path).await
}

/// Publishes the sample in both framings, and consumes the topic.
async fn publish_and_consume(world: &World, registry_url: &str) -> Running {
    let money = format!("{}-money", world.topic);
    let schema = AvroSchema::new(include_str!("sample.avsc")).reference(money, include_str!("money.avsc"));
    registry::create_unchecked_subject(&format!("{}-value", world.topic)).await;
    let conn = &mut world.connect().await;
    for place in ["prefix", "header"] {
        let registry = Registry::new(&world.settings().set("registry.schema-id-in", place).build().unwrap()).unwrap();
        let outbox = Outbox::avro(&world.topic, schema.clone(), &registry, conn).await.unwrap();
        outbox.enqueue(conn, "from-rust", &sample()).await.unwrap();
    }
    async fn compare(conn: &mut Conn, message: Message<Sample>) -> QueryResult<()> {
        let place =
            message.header("__value_schema_id").map_or("prefix", |mark| ["id header", "GUID header"][mark[0] as usize]);
        let event = message.into_event().unwrap();
        write_effect(conn, &if event == sample() { place.to_owned() } else { format!("{event:?}") }).await
    }
    let consumer = world.bare_consumer(&world.name, world.settings().set("registry.url", registry_url)).await;
    let consumer = Running::consumer(consumer.on(&world.topic, schema, compare)).await;
    assert_eq!(world.until_effects(2).await, ["prefix", "id header"]);
    consumer
}

async fn read_by_us(world: &World, count: usize) -> Vec<String> {
    let mut theirs = world.until_effects(2 + count).await.split_off(2);
    theirs.sort();
    theirs
}

#[tokio::test]
async fn confluents_python_client_reads_and_writes_every_type_and_enqueues_by_sql() {
    let world = World::with_topic(1, &[]).await;
    let (gate, _gate) = hook::serve(Router::new().fallback(with_guids)).await;
    let _consumer = publish_and_consume(&world, &gate).await;
    let mut python = Command::new(variable("PEER_PYTHON"));
    python.arg(format!("{FOLDER}/peer.py")).arg(&world.topic).env("NO_PROXY", "127.0.0.1");
    assert_mentions(world.start(&mut python).succeeds().await, &BOTH_ARE_READ);
    assert_eq!(read_by_us(&world, 3).await, ["GUID header", "prefix", "prefix"]);
}

#[tokio::test]
async fn javas_avro_reads_and_writes_every_type() {
    let world = World::with_topic(1, &[]).await;
    let _consumer = publish_and_consume(&world, &variable("SCHEMA_REGISTRY_URL")).await;
    let id = &world.rows("SELECT schema_id FROM oncebox_schema").await[0];
    let peer =
        Process::start(java("spring", "interop.AvroPeer").args([&variable("KAFKA_BROKERS"), &world.topic, FOLDER, id]));
    assert_mentions(peer.succeeds().await, &BOTH_ARE_READ);
    assert_eq!(read_by_us(&world, 2).await, ["id header", "prefix"]);
}

/// The codec's own tests read the same file.
#[tokio::test]
async fn javas_lax_parser_reads_the_invalid_schemas_that_we_read() {
    let reader = r#"{"type": "record", "name": "E", "fields": [{"name": "id", "type": "long"}]}"#;
    let peer = Process::start(java("spring", "interop.LaxReader").args([&format!("{FOLDER}/lax_schemas.txt"), reader]));
    let output = peer.succeeds().await;
    let cases = include_str!("lax_schemas.txt").lines().filter(|line| !line.starts_with('#')).count();
    assert_eq!(output.matches(r#"read: {"id": 7}"#).count(), cases, "{output}");
}

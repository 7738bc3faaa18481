//! Protobuf, JSON Schema, Avro keys and CloudEvents, to Confluent's Python client and back.

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use diesel::QueryResult;
use oncebox::{AvroKeys, AvroSchema, ContentMode, Decoder, Encoder, Entry, Message, Outbox, Registry};
use prost::Message as _;
use prost_reflect::prost_types::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::FOLDER;
use crate::database::Conn;
use crate::support::script::write_effect;
use crate::support::world::{Running, World};
use crate::support::{assert_mentions, hook, kafka, registry, variable};

const PROTO: &str = include_str!("shop.proto");
const NOTED: &str = r#"{"title": "Noted", "type": "object", "properties": {"note": {"type": "string"}}}"#;

#[derive(prost::Message)]
struct Placed {
    #[prost(int64, tag = "1")]
    order: i64,
    #[prost(message, optional, tag = "2")]
    at: Option<Timestamp>,
}

#[derive(prost::Message)]
struct Shipped {
    #[prost(string, tag = "1")]
    carrier: String,
}

#[derive(Debug, Serialize, Deserialize, apache_avro::AvroSchema)]
struct Key {
    id: i64,
}

/// Gives the real registry the `format=serialized` that it lacks, in which Python asks for a `.proto` file.
async fn with_descriptors(request: Request) -> (StatusCode, Vec<u8>) {
    let path = request.uri().to_string();
    let (status, body) = registry::forward(request, &path).await;
    if !path.contains("format=serialized") {
        return (status, body);
    }
    let mut answer: Value = serde_json::from_slice(&body).unwrap();
    let file = protox::file::File::from_source("shop.proto", answer["schema"].as_str().unwrap()).unwrap();
    let mut descriptor = file.file_descriptor_proto().clone();
    // Confluent's registry adds the messages for maps last.
    descriptor.message_type.iter_mut().for_each(|it| it.nested_type.sort_by_key(|it| it.options.is_some()));
    answer["schema"] = BASE64.encode(descriptor.encode_to_vec()).into();
    (status, answer.to_string().into())
}

async fn show<T: std::fmt::Debug>(conn: &mut Conn, message: Message<T>) -> QueryResult<()> {
    write_effect(conn, &format!("{:?}", message.into_event().unwrap())).await
}

async fn show_with_id(conn: &mut Conn, message: Message<Value>) -> QueryResult<()> {
    write_effect(conn, &format!("{} {}", message.id(), message.event().unwrap())).await
}

#[tokio::test]
async fn confluents_python_client_reads_and_writes_each_format() {
    let world = World::new().await;
    let topics = ["protobuf", "json_schema", "avro_keys", "cloud_events"].map(|name| format!("{}-{name}", world.name));
    futures_util::future::join_all(topics.iter().map(|topic| kafka::create_topic(topic, 1, &[]))).await;
    let [protobuf, json_schema, avro_keys, cloud_events] = &topics;
    let (conn, registry, noted) = (&mut world.connect().await, world.registry(), json!({ "note": "grüß" }));

    let outbox = Outbox::with_schema(protobuf, Encoder::protobuf(PROTO, "shop.Placed"), &registry, conn).await;
    let at = Some(Timestamp { seconds: 60, nanos: 0 });
    outbox.unwrap().enqueue(conn, "a", &Placed { order: 7, at }).await.unwrap();
    let in_header = Registry::new(&world.settings().set("registry.schema-id-in", "header").build().unwrap()).unwrap();
    let outbox = Outbox::with_schema(protobuf, Encoder::protobuf(PROTO, "shop.Parcel.Shipped"), &in_header, conn).await;
    outbox.unwrap().enqueue(conn, "a", &Shipped { carrier: "rust".into() }).await.unwrap();
    let outbox = Outbox::with_schema(json_schema, Encoder::json_schema(NOTED), &registry, conn).await;
    outbox.unwrap().enqueue(conn, "a", &noted).await.unwrap();
    let keys = AvroKeys::new(avro_keys, AvroSchema::of::<Key>(), &registry, conn).await.unwrap();
    Outbox::json(avro_keys).unwrap().enqueue(conn, keys.encode(&Key { id: 7 }).unwrap(), &"rust").await.unwrap();
    for (mode, id) in [(ContentMode::Binary, "binary"), (ContentMode::Structured, "structured")] {
        let outbox = Outbox::json(cloud_events).unwrap().cloud_events("/rust", "paid", mode).unwrap();
        outbox.enqueue_entry(conn, Entry::new(&noted).key("a").id(id).header("ce_subject", "order-7")).await.unwrap();
    }

    let consumer = world.bare_consumer(&world.name, world.settings()).await;
    let consumer = consumer
        .on(protobuf, Decoder::protobuf("shop.Placed"), show::<Placed>)
        .on(protobuf, Decoder::protobuf("shop.Parcel.Shipped"), show::<Shipped>)
        .on(json_schema, Decoder::json_schema(NOTED), show::<Value>)
        .on(avro_keys, Decoder::<String>::json().with_avro_key::<Key>(AvroSchema::of::<Key>()), show)
        .on(cloud_events, Decoder::json().cloud_events().event_type("paid"), show_with_id);
    let _consumer = Running::consumer(consumer).await;
    let ours = world.until_effects(6).await.len();

    let (gate, _gate) = hook::serve(Router::new().fallback(with_descriptors)).await;
    let mut python = Command::new(variable("PEER_PYTHON"));
    python.arg(format!("{FOLDER}/formats.py")).arg(&world.name).env("SCHEMA_REGISTRY_URL", gate);
    let read_by_python = [
        "protobuf: 7 at 1970-01-01T00:01:00Z by rust",
        "json: {'note': 'grüß'}",
        "key: {'id': 7}, the same bytes: True",
        "/rust binary paid order-7 {'note': 'grüß'}",
        "/rust structured paid order-7 {'note': 'grüß'}",
    ];
    assert_mentions(world.start(python.env("NO_PROXY", "127.0.0.1")).succeeds().await, &read_by_python);
    let mut read_by_us = world.until_effects(ours + 6).await.split_off(ours);
    read_by_us.sort();
    let written_by_python = [
        r#"(Key { id: -8 }, Some("python"))"#,
        r#"/python a {"note":"a"}"#,
        r#"/python b {"note":"b"}"#,
        r#"Object {"note": String("python")}"#,
        "Placed { order: -8, at: None }",
        r#"Shipped { carrier: "python" }"#,
    ];
    assert_eq!(read_by_us, written_by_python);
}

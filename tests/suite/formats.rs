//! Events in each format, from an outbox to a handler, and as an operator sees them.

use chrono::{DateTime, Utc};
use diesel::QueryResult;
use oncebox::{
    AvroKeys, AvroSchema, DeadLetter, Decoder, Encoder, Entry, ErrorKind, Failure, JsonSchema, Message, Outbox,
    ProtobufSchema, Record, SubjectStrategy, avro, testing,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::database::Conn;
use crate::support::operator::run;
use crate::support::script::write_effect;
use crate::support::world::{Running, World};
use crate::support::{assert_mentions, hook, kafka, registry};

async fn show<T: std::fmt::Debug>(conn: &mut Conn, message: Message<T>) -> QueryResult<()> {
    write_effect(conn, &format!("{:?}", message.into_event().unwrap())).await
}

#[derive(Debug, PartialEq, Serialize, Deserialize, apache_avro::AvroSchema)]
#[avro(namespace = "shop")]
struct Paid {
    order: uuid::Uuid,
    #[avro(with = avro::of::<avro::Decimal<10, 2>>)]
    total: rust_decimal::Decimal,
    #[avro(with = avro::of::<Option<avro::TimestampMillis>>, default = "null")]
    at: Option<DateTime<Utc>>,
}

#[tokio::test]
async fn a_derived_type_with_money_a_time_and_an_id_reaches_its_handler_and_is_readable_as_a_dead_letter() {
    let (world, schema) = (World::new().await, AvroSchema::of::<Paid>());
    testing::assert_fits::<Paid>(schema.clone());
    let conn = &mut world.connect().await;
    let outbox = Outbox::avro(&world.topic, schema.clone(), &world.registry(), conn).await.unwrap();
    let paid =
        Paid { order: uuid::Uuid::max(), total: "12.34".parse().unwrap(), at: "2026-01-31T09:00:00Z".parse().ok() };
    outbox.enqueue(conn, "a", &paid).await.unwrap();
    let refuse =
        async |_: &mut Conn, message: Message<Paid>| Err::<(), _>(Failure::permanent(format!("{:?}", message.event())));
    let consumer = world.bare_consumer(&world.name, world.settings()).await.on(&world.topic, schema, refuse);
    let _consumer = Running::consumer(consumer).await;
    world.until_rows("SELECT error FROM oncebox_dead_letter", &[&format!("{:?}", Some(&paid))]).await;
    let shown = [r#""total": "12.34""#, r#""at": "2026-01-31T09:00:00Z""#, r#""order": "ffffffff-ffff-"#];
    assert_mentions(world.says("dead-letters show 1").await, &shown);
}

#[tokio::test]
async fn a_consumer_whose_type_can_read_no_record_does_not_start() {
    let world = World::empty().await;
    let renamed = AvroSchema::of::<Paid>().text().replace(r#""name":"total""#, r#""name":"amount""#);
    let consumer = world.bare_consumer(&world.name, world.settings()).await.on(&world.topic, renamed, show::<Paid>);
    let error = consumer.run(std::future::pending::<()>()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Schema);
    assert_mentions(error, &["Paid` cannot read any record", "field `total`", "#[serde(rename)]"]);
}

const SHOP_PROTO: &str = r#"syntax = "proto3";
package shop;
message Placed { int64 order = 1; }
message Shipped { int64 parcel = 1; }
message Lost { int64 parcel = 1; }
"#;

#[derive(prost::Message)]
struct Placed {
    #[prost(int64, tag = "1")]
    order: i64,
}

#[derive(prost::Message)]
struct Shipped {
    #[prost(int64, tag = "1")]
    parcel: i64,
}

#[tokio::test]
async fn a_protobuf_message_goes_to_the_handler_of_its_name_and_is_shown_by_its_schema() {
    let world = World::new().await;
    let (conn, registry, schema) = (&mut world.connect().await, world.registry(), ProtobufSchema::new(SHOP_PROTO));
    let placed = Outbox::with_schema(&world.topic, Encoder::protobuf(schema.clone(), "shop.Placed"), &registry, conn);
    placed.await.unwrap().enqueue(conn, "a", &Placed { order: 7 }).await.unwrap();
    for name in ["shop.Lost", "shop.Shipped"] {
        let outbox = Outbox::with_schema(&world.topic, Encoder::protobuf(schema.clone(), name), &registry, conn).await;
        outbox.unwrap().enqueue(conn, "a", &Shipped { parcel: 8 }).await.unwrap();
    }
    let consumer = world.bare_consumer(&world.name, world.settings()).await;
    let consumer = consumer.on(&world.topic, Decoder::protobuf("shop.Shipped"), show::<Shipped>);
    let _consumer =
        Running::consumer(consumer.on(&world.topic, Decoder::protobuf("shop.Placed"), show::<Placed>)).await;
    assert_eq!(world.until_effects(2).await, ["Placed { order: 7 }", "Shipped { parcel: 8 }"]);
    let shown = ["no handler for the event type `shop.Lost`", "payload (protobuf", r#""parcel": 8"#];
    assert_mentions(world.says("dead-letters show 1").await, &shown);
}

#[tokio::test]
async fn json_is_checked_against_its_schema_both_ways_and_a_plain_decoder_reads_it_too() {
    let world = World::new().await;
    let titled = |title, minimum| json!({ "title": title, "properties": { "n": { "minimum": minimum } } }).to_string();
    let (conn, registry) =
        (&mut world.connect().await, world.registry().with_subject_strategy(SubjectStrategy::TopicRecord));
    for (title, n) in [("Counted", 1), ("Other", 2), ("Counted", 3)] {
        let outbox =
            Outbox::with_schema(&world.topic, Encoder::json_schema(titled(title, 1)), &registry, conn).await.unwrap();
        let error = outbox.enqueue(conn, "a", &json!({ "n": 0 })).await.unwrap_err();
        assert_mentions(error, &["breaks the JSON Schema at `/n`", "minimum of 1"]);
        outbox.enqueue(conn, "a", &json!({ "n": n })).await.unwrap();
    }
    let note = |name: &'static str| {
        async move |conn: &mut Conn, message: Message<Value>| {
            write_effect(conn, &format!("{name} {}", message.into_event().unwrap())).await
        }
    };
    let consumer = world.bare_consumer(&world.name, world.settings()).await;
    let consumer = consumer.on(&world.topic, Decoder::json_schema(titled("Counted", 2)), note("counted"));
    let _consumer = Running::consumer(consumer.on(&world.topic, Decoder::json(), note("any"))).await;
    assert_eq!(world.until_effects(2).await, [r#"any {"n":2}"#, r#"counted {"n":3}"#]);
    assert_mentions(world.says("dead-letters show 1").await, &["minimum of 2", "payload (json", r#""n": 1"#]);
}

#[tokio::test]
async fn the_test_helpers_take_each_format_and_a_json_schemas_references() {
    let world = World::new().await;
    let (conn, order) = (&mut world.connect().await, r#"{"properties": {"total": {"$ref": "money.json"}}}"#);
    let schema = JsonSchema::new(order).reference("money.json", "money", r#"{"type": "integer"}"#);
    let (orders, keys) =
        (testing::outbox_with_schema("orders", Encoder::json_schema(schema.clone())), testing::avro_keys(r#""long""#));
    assert_mentions(orders.enqueue(conn, "a", &json!({ "total": "7" })).await.unwrap_err(), &["`/total`"]);
    let key = keys.encode(&7_i64).unwrap();
    orders.enqueue(conn, &key, &json!({ "total": 7 })).await.unwrap();
    let decoder = Decoder::json_schema(schema).with_avro_key::<i64>(r#""long""#);
    testing::enqueued(conn, "orders", decoder).await.assert_exactly(&[(key, (7, Some(json!({ "total": 7 }))))]);

    let parcels = testing::outbox_with_schema("parcels", Encoder::protobuf(SHOP_PROTO, "shop.Shipped"));
    parcels.enqueue(conn, "a", &Shipped { parcel: 8 }).await.unwrap();
    let found = testing::enqueued(conn, "parcels", Decoder::<Shipped>::protobuf("shop.Shipped")).await;
    assert_eq!(found.messages()[0].event().unwrap().parcel, 8);
    let dangling = Outbox::<Value>::with_schema("orders", Encoder::json_schema(order), &world.registry(), conn).await;
    assert_mentions(dangling.unwrap_err(), &["money.json", "`JsonSchema::reference`"]);
}

#[tokio::test]
async fn an_avro_key_reaches_the_handler_also_of_a_tombstone_and_is_shown_and_searched_as_its_value() {
    #[derive(Debug, Serialize, Deserialize, apache_avro::AvroSchema)]
    struct Key {
        id: i64,
    }
    let world = World::new().await;
    let (conn, outbox) = (&mut world.connect().await, Outbox::json(&world.topic).unwrap());
    let keys = AvroKeys::new(&world.topic, AvroSchema::of::<Key>(), &world.registry(), conn).await.unwrap();
    let [seven, eight] = [7, 8].map(|id| keys.encode(&Key { id }).unwrap());
    let entries = [
        Entry::new(&"paid").key(&seven),
        Entry::tombstone(&seven),
        Entry::new(&"bad").key(eight),
        Entry::new(&"").key("7x"),
    ];
    outbox.enqueue_all(conn, entries).await.unwrap();
    let handle = async |conn: &mut Conn, message: Message<(Key, Option<String>)>| match message.into_event().unwrap() {
        (_, Some(event)) if event == "bad" => Err(Failure::permanent("it is bad")),
        both => Ok(write_effect(conn, &format!("{both:?}")).await?),
    };
    let decoder = Decoder::json().with_avro_key(AvroSchema::of::<Key>());
    let _consumer =
        Running::consumer(world.bare_consumer(&world.name, world.settings()).await.on(&world.topic, decoder, handle))
            .await;
    assert_eq!(world.until_effects(2).await, [r#"(Key { id: 7 }, Some("paid"))"#, "(Key { id: 7 }, None)"]);
    world.until_count("oncebox_dead_letter", 2).await;
    world.until_outbox_is_empty().await;

    assert_mentions(world.says("dead-letters list").await, &[r#"{"id":8}"#]);
    assert_mentions(
        &world.column("dead-letters list --key 7x", "error").await[0],
        &["the key is not in Confluent's framing"],
    );
    for typed in [r#"{"id":8}"#, "8"] {
        assert_eq!(world.column(&format!("dead-letters list --key {typed}"), "error").await, ["it is bad"]);
    }
    let (url, _gate) = hook::serve(registry::without_a_list()).await;
    let mut unlisted = world.command("dead-letters list --key 8");
    let found = run(unlisted.env("SCHEMA_REGISTRY_URL", url)).await.ended_with(0);
    assert_mentions(found, &["it is bad"]);
    assert_eq!(world.column("trace 7", "key_value").await, [r#"{"id":7}"#; 2]);
    world.says("forget --key 8 --yes").await;
    assert_eq!(world.column("dead-letters list --key 8", "id").await, [""; 0]);
}

#[tokio::test]
async fn a_codec_of_ones_own_sets_headers_and_sees_the_whole_record() {
    let world = World::new().await;
    let outbox = Outbox::custom_record(&world.topic, |event: &String, record| {
        let mark = [record.key().unwrap(), record.header("tenant").unwrap(), record.id().as_bytes()].concat();
        record.set_header(event.clone(), mark);
        Ok::<_, oncebox::BoxError>(b"value".to_vec())
    });
    let (outbox, conn) = (outbox.unwrap(), &mut world.connect().await);
    let [mark, reserved] = ["mark", "id"].map(String::from);
    let entry = |event| Entry::new(event).key("a").header("tenant", "b").id("c");
    assert_mentions(
        outbox.enqueue_entry(conn, entry(&reserved)).await.unwrap_err(),
        &["the relay sets the header `id`"],
    );
    outbox.enqueue_all(conn, [entry(&mark), Entry::tombstone("a")]).await.unwrap();
    let decoder = Decoder::custom_record(|record: &Record| {
        String::from_utf8([record.header("mark"), record.payload()].map(Option::unwrap_or_default).concat())
    });
    let consumer = world.bare_consumer(&world.name, world.settings()).await.on(&world.topic, decoder, show::<String>);
    let _consumer = Running::consumer(consumer).await;
    assert_eq!(world.until_effects(2).await, [r#""abcvalue""#, r#""""#]);
}

#[tokio::test]
async fn json_is_shown_as_it_was_written_and_a_type_in_springs_quotes_finds_its_handler() {
    let (world, written) = (World::with_topic(1, &[]).await, r#"{"z":12345678901234567890123,"a":1.10}"#);
    kafka::produce(&world.topic, "a", written.as_bytes(), &[]).await;
    kafka::produce(&world.topic, "a", b"\0\0\0\0\x01{\"a\": 1}", &[("event-type", br#""Paid""#)]).await;
    let consumer = world.bare_consumer(&world.name, world.settings()).await;
    let _consumer =
        Running::consumer(consumer.on(&world.topic, Decoder::json().event_type("Paid"), show::<Value>)).await;
    assert_eq!(world.until_effects(1).await, [r#"Object {"a": Number(1)}"#]);
    assert_mentions(world.says("dead-letters show 1").await, &["\"z\": 12345678901234567890123,\n  \"a\": 1.10"]);
    assert_mentions(world.says("dead-letters show 1 --json").await, &[&format!(r#""value":{written}"#)]);
}

#[tokio::test]
async fn a_record_of_another_type_is_not_decoded_for_a_topics_only_handler_nor_for_its_dlt_handler() {
    let world = World::with_topic(1, &[]).await;
    let (conn, titled) = (&mut world.connect().await, |title| json!({ "title": title, "properties": {} }).to_string());
    let refunds =
        Outbox::with_schema(&world.topic, Encoder::json_schema(titled("Refunded")), &world.registry(), conn).await;
    refunds.unwrap().enqueue(conn, "a", &json!(7)).await.unwrap();
    kafka::produce(&world.topic, "b", b"8", &[]).await;
    let mark = async |conn: &mut Conn, letter: DeadLetter<Value>| {
        write_effect(conn, &format!("marked {:?}", letter.event())).await
    };
    let consumer = world.bare_consumer(&world.name, world.settings()).await;
    let consumer = consumer.on(&world.topic, Decoder::json_schema(titled("Paid")), show::<Value>);
    let _consumer = Running::consumer(consumer.on_dead_letter(mark)).await;
    assert_eq!(world.until_effects(2).await, ["marked None"; 2]);
}

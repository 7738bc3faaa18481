//! Each rule of Avro's schema resolution, from a producer to a handler, and what `schema check` says of it.

use std::collections::BTreeMap;
use std::fmt::Debug;

use diesel::QueryResult;
use oncebox::operator::Operator;
use oncebox::{AvroReader, AvroSchema, Consumer, ErrorKind, Message, Outbox, Registry, SubjectStrategy};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::{ByteArray, ByteBuf};
use serde_json::{Value, json};

use crate::database::Conn;
use crate::support::proxy::Line;
use crate::support::script::{SCHEMA, Step, write_effect};
use crate::support::world::{Running, World};
use crate::support::{assert_mentions, kafka, operator, registry};

#[derive(Debug, Serialize, Deserialize)]
struct One<T> {
    value: T,
}

#[derive(Debug, Serialize, Deserialize)]
enum Size {
    Small,
    Huge,
}

fn record(name: &str, fields: Value) -> Value {
    json!({ "type": "record", "name": name, "fields": fields })
}

fn holding(name: &str, kind: Value) -> Value {
    record(name, json!([{ "name": "value", "type": kind }]))
}

fn with(mut schema: Value, key: &str, value: Value) -> Value {
    schema[key] = value;
    schema
}

/// One topic with an event type for each rule.
struct Rules {
    world: World,
    registry: Registry,
    consumer: Option<Consumer<Conn>>,
    expected: Vec<Result<&'static str, &'static str>>,
}

impl Rules {
    /// The handler must see `Ok`'s text, or the dead letter and the check must mention `Err`'s.
    async fn add<R: DeserializeOwned + Debug + Send + 'static>(
        &mut self,
        (written, value): (Value, impl Serialize),
        wanted: Value,
        expected: Result<&'static str, &'static str>,
    ) {
        let (name, topic) = (format!("Rule{:02}", self.expected.len()), &self.world.topic);
        let [writer, reader] = [written, wanted].map(|kind| AvroSchema::new(holding(&name, kind).to_string()));
        let conn = &mut self.world.connect().await;
        let outbox = Outbox::avro(topic, writer, &self.registry, conn).await.unwrap();
        outbox.enqueue_entry(conn, oncebox::Entry::new(&One { value }).id(&name)).await.unwrap();

        let operator = Operator::new(&self.world.settings().build().unwrap());
        let problems = operator.check_schema(&format!("{topic}-{name}"), &reader, 1).await.unwrap().remove(0).backward;
        match expected {
            Ok(_) => assert_eq!(problems, [""; 0], "{name}"),
            Err(reason) => assert_mentions(problems.concat(), &[reason]),
        }
        self.consumer = self.consumer.take().map(|consumer| consumer.on(topic, reader, show::<R>));
        self.expected.push(expected);
    }
}

async fn show<T: Debug>(conn: &mut Conn, message: Message<One<T>>) -> QueryResult<()> {
    let text = format!("{} {:?}", message.id().to_owned(), message.into_event().unwrap().value);
    write_effect(conn, &text).await
}

#[tokio::test]
async fn every_rule_of_resolution_reaches_the_handler_and_the_check_foresees_each_refusal() {
    let world = World::new().await;
    let (registry, consumer) = (
        world.registry().with_subject_strategy(SubjectStrategy::TopicRecord),
        Some(world.bare_consumer(&world.name, world.settings()).await),
    );
    let mut rules = Rules { world, registry, consumer, expected: Vec::new() };

    rules.add::<i64>((json!("int"), 3), json!("long"), Ok("3")).await;
    rules.add::<f32>((json!("int"), 3), json!("float"), Ok("3.0")).await;
    rules.add::<f64>((json!("int"), 3), json!("double"), Ok("3.0")).await;
    rules.add::<f32>((json!("long"), 3_i64), json!("float"), Ok("3.0")).await;
    rules.add::<f64>((json!("long"), 3_i64), json!("double"), Ok("3.0")).await;
    rules.add::<f64>((json!("float"), 0.5_f32), json!("double"), Ok("0.5")).await;
    rules.add::<ByteBuf>((json!("string"), "é"), json!("bytes"), Ok("[195, 169]")).await;
    rules.add::<String>((json!("bytes"), ByteBuf::from("é")), json!("string"), Ok(r#""é""#)).await;
    rules.add::<i32>((json!("long"), 3_i64), json!("int"), Err("long cannot be read as int")).await;

    let (array, map) = (|of| json!({ "type": "array", "items": of }), |of| json!({ "type": "map", "values": of }));
    rules.add::<Vec<f64>>((array("int"), vec![1, 2]), array("double"), Ok("[1.0, 2.0]")).await;
    rules.add::<Value>((map("int"), BTreeMap::from([("a", 1)])), map("long"), Ok(r#"Object {"a": Number(1)}"#)).await;
    rules.add::<Value>((array("int"), vec![1]), map("int"), Err("cannot be read as")).await;

    let sizes = |name, symbols: &[&str]| json!({ "type": "enum", "name": name, "symbols": symbols });
    let huge = || (sizes("Size", &["Small", "Huge"]), Size::Huge);
    let renamed = with(sizes("Bulk", &["Small", "Huge"]), "aliases", json!(["Size"]));
    rules.add::<Value>(huge(), sizes("other.Size", &["Huge", "Small"]), Ok(r#"String("Huge")"#)).await;
    rules.add::<Size>(huge(), with(sizes("Size", &["Small"]), "default", json!("Small")), Ok("Small")).await;
    rules.add::<Size>(huge(), renamed, Ok("Huge")).await;
    rules.add::<Size>(huge(), sizes("Size", &["Small"]), Err("neither the symbol `Huge`")).await;
    rules.add::<Size>(huge(), sizes("Bulk", &["Small", "Huge"]), Err("`Size` cannot be read as `Bulk`")).await;

    let fixed = |name, size| json!({ "type": "fixed", "name": name, "size": size });
    let pair = || (fixed("Pair", 2), ByteArray::new([1, 2]));
    rules.add::<ByteBuf>(pair(), with(fixed("Two", 2), "aliases", json!(["Pair"])), Ok("[1, 2]")).await;
    rules.add::<ByteBuf>(pair(), fixed("Pair", 3), Err("cannot be read as")).await;
    let decimal = |scale| json!({ "type": "bytes", "logicalType": "decimal", "precision": 4, "scale": scale });
    rules.add::<ByteBuf>((decimal(2), ByteBuf::from([7])), decimal(2), Ok("[7]")).await;
    rules.add::<ByteBuf>((decimal(2), ByteBuf::from([7])), decimal(3), Err("another scale")).await;

    rules.add::<Option<i64>>((json!(["null", "int"]), Some(3)), json!(["long", "null"]), Ok("Some(3)")).await;
    rules.add::<Option<i64>>((json!("int"), 3), json!(["null", "long"]), Ok("Some(3)")).await;
    rules.add::<f64>((json!(["int", "float"]), 3), json!("double"), Ok("3.0")).await;
    rules.add::<i32>((json!(["null", "int"]), None::<i32>), json!("int"), Err("null cannot be read as int")).await;
    rules.add::<Value>((json!("int"), 3), json!(["null", "string"]), Err("int cannot be read as")).await;

    #[derive(Serialize)]
    struct Two {
        a: i32,
        b: i32,
    }
    let field = |name| json!({ "name": name, "type": "int" });
    let two = || (record("Two", json!([field("a"), field("b")])), Two { a: 1, b: 2 });
    for (wanted, expected) in [
        (record("Two", json!([field("b"), field("a")])), Ok(r#"{"a": 1, "b": 2}"#)),
        (record("other.Two", json!([field("b")])), Ok(r#"{"b": 2}"#)),
        (record("Two", json!([with(field("c"), "default", json!(9))])), Ok(r#"{"c": 9}"#)),
        (record("Two", json!([with(field("c"), "aliases", json!(["b"]))])), Ok(r#"{"c": 2}"#)),
        (with(record("Pair", json!([field("a")])), "aliases", json!(["Two"])), Ok(r#"{"a": 1}"#)),
        (record("Two", json!([field("c")])), Err("has no field `c`")),
    ] {
        rules.add::<BTreeMap<String, i32>>(two(), wanted, expected).await;
    }

    let Rules { world, consumer, expected, .. } = rules;
    let _consumer = Running::consumer(consumer.unwrap()).await;
    world.until_count("oncebox_inbox WHERE state <> 'QUEUED'", expected.len()).await;
    let outcomes = "SELECT what FROM effect UNION ALL SELECT message_id || ' is dead: ' || error FROM oncebox_dead_letter ORDER BY 1";
    let outcomes = world.rows(outcomes).await;
    assert_eq!(outcomes.len(), expected.len());
    for (number, (outcome, expected)) in outcomes.iter().zip(expected).enumerate() {
        match expected {
            Ok(value) => assert_eq!(*outcome, format!("Rule{number:02} {value}")),
            Err(reason) => assert_mentions(outcome, &["is dead", reason]),
        }
    }
}

#[tokio::test]
async fn a_record_from_another_namespace_is_read_only_where_no_other_type_is_expected() {
    let world = World::new().await;
    let (conn, moved) = (&mut world.connect().await, SCHEMA.replace(r#""test""#, r#""moved""#));
    let outbox = Outbox::avro(&world.topic, moved, &world.registry(), conn).await.unwrap();
    // A stray schema id, as copied from another record, must not count.
    let step = Step::new("a/1");
    outbox.enqueue_entry(conn, oncebox::Entry::new(&step).header("__value_schema_id", [0; 5])).await.unwrap();
    let (name, settings) = (format!("{}-skips", world.name), world.settings().set("consumer.unknown-events", "skip"));
    let _skipping =
        Running::consumer(world.probe.attach(world.bare_consumer(&name, settings).await, &world.topic)).await;
    let _plain = world.consume(world.settings()).await;
    world.until_count("oncebox_inbox WHERE state = 'DONE'", 2).await;
    assert_eq!(world.effects().await, ["a/1"]);
}

#[tokio::test]
async fn a_union_of_references_is_dispatched_by_its_branch_and_shown_to_an_operator() {
    #[derive(Serialize)]
    enum Event {
        Step(Step),
        Count(One<i32>),
    }
    let world = World::new().await;
    let (count, name) = (holding("test.Count", json!("int")).to_string(), &world.name);
    let union = AvroSchema::new(r#"["test.Step", "test.Count"]"#);
    let union = union.reference(format!("{name}-step"), SCHEMA).reference(format!("{name}-count"), &count);
    registry::create_unchecked_subject(&format!("{}-value", world.topic)).await;
    let registry = Registry::new(&world.settings().set("registry.schema-id-in", "header").build().unwrap()).unwrap();
    let conn = &mut world.connect().await;
    let outbox = Outbox::avro(&world.topic, union, &registry, conn).await.unwrap();
    let id = outbox.enqueue(conn, "a", &Event::Count(One { value: 7 })).await.unwrap();
    outbox.enqueue(conn, "a", &Event::Step(Step::new("a/1 permanent"))).await.unwrap();

    let consumer = world.scripted_consumer(world.settings()).await.on(&world.topic, count, show::<i32>);
    let _consumer = Running::consumer(consumer).await;
    assert_eq!(world.until_effects(2).await, [format!("{id} 7"), "a/1 FAIL: a/1 is invalid".to_owned()]);
    assert_eq!(world.json("dead-letters show 1").await["payload"]["value"]["name"], "a/1");
}

#[tokio::test]
async fn a_loop_of_ones_own_reads_events_and_tells_bad_bytes_from_an_outage() {
    let world = World::new().await;
    let (conn, proxy) = (&mut world.connect().await, world.registry_proxy().await);
    let written = holding("Count", json!("int")).to_string();
    let registry = world.registry();
    let outbox = Outbox::avro(&world.topic, written, &registry, conn).await.unwrap();
    outbox.enqueue(conn, "a", &One { value: 7 }).await.unwrap();
    let value = world.database.bytes("SELECT payload FROM oncebox_outbox").await.remove(0);
    let reader = |registry| AvroReader::<One<f64>>::new(holding("Count", json!("double")).to_string(), &registry);
    // The registry's client was last used on this runtime, which the call blocks.
    assert_eq!(reader(registry).unwrap().read_blocking(&value).unwrap().value, 7.0);

    let settings = world.settings().set("registry.url", &proxy.address).build().unwrap();
    let reader = reader(Registry::new(&settings).unwrap()).unwrap();
    for bad in [&value[..5], b"{}", &[0, 127, 0, 0, 0]] {
        assert_eq!(reader.read(bad).await.unwrap_err().kind(), ErrorKind::Schema);
    }
    proxy.set(Line::Cut);
    assert_eq!(reader.read(&value).await.unwrap().value, 7.0);
    assert_eq!(reader.read(&[0, 127, 0, 0, 0]).await.unwrap_err().kind(), ErrorKind::Unavailable);
}

#[tokio::test]
async fn bytes_that_look_like_a_guid_do_not_wait_for_a_registry_that_has_none() {
    let world = World::new().await;
    kafka::produce(&world.topic, "a", &[1; 40], &[]).await;
    let _consumer = world.consume(world.settings()).await;
    assert_mentions(&world.until_effects(1).await[0], &["? FAIL", "has no GUIDs"]);
}

#[tokio::test]
async fn the_check_tells_a_pipeline_whether_a_file_is_compatible_and_why_not() {
    let (world, folder) = (World::new().await, tempfile::tempdir().unwrap());
    let check = async |text: &str, flags: &str| {
        let file = folder.path().join("my step.avsc");
        std::fs::write(&file, format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
        operator::run(world.command(&format!("schema check --topic {}{flags}", world.topic)).arg(file)).await
    };
    let with_age = |default: &str| SCHEMA.replace("]}", &format!(r#", {{"name": "age", "type": "int"{default}}}]}}"#));
    assert_mentions(check(SCHEMA, "").await.ended_with(3), &["-value", "--subject", "--allow-new"]);
    assert_mentions(check(SCHEMA, " --allow-new").await.ended_with(0), &["no version yet"]);
    let naming = holding("Paid", json!("shop.Money")).to_string();
    assert_mentions(check(&naming, "").await.ended_with(1), &["shop.Money", "--reference"]);
    world.outbox().await;
    assert_mentions(
        check(&with_age(""), "").await.ended_with(4),
        &["incompatible with version 1", "old events", "`age`"],
    );
    assert_mentions(check("{", "").await.ended_with(1), &["the Avro schema is invalid"]);

    let optional = with_age(r#", "default": 0"#);
    assert_eq!(
        check(&optional, "").await.ended_with(0),
        format!("compatible with version 1 of {}-value\n", world.topic)
    );
    Outbox::<Step>::avro(&world.topic, &optional, &world.registry(), &mut world.connect().await).await.unwrap();
    assert_mentions(check(&with_age(""), "").await.ended_with(0), &["compatible with version 2"]);
    let all: Value = check(&with_age(""), " --all-versions --json").await.ended_with(4).parse().unwrap();
    assert_eq!([&all[0]["compatible"], &all[1]["compatible"], &all[2]], [&json!(true), &json!(false), &Value::Null]);
}

#[tokio::test]
async fn the_check_can_demand_a_direction_and_objects_to_another_time_unit_or_record_type() {
    let (world, file) = (World::new().await, tempfile::NamedTempFile::new().unwrap());
    let time = |unit| json!({ "type": "long", "logicalType": format!("timestamp-{unit}") });
    let subject = format!("{}-value", world.topic);
    registry::create_unchecked_subject(&subject).await;
    for schema in [holding("shop.Other", json!("int")), holding("shop.Timed", time("micros"))] {
        Outbox::<Value>::avro(&world.topic, schema.to_string(), &world.registry(), &mut world.connect().await)
            .await
            .unwrap();
    }
    let nullable = || holding("shop.Timed", json!(["null", time("micros")]));
    for (schema, flags, code, says) in [
        (nullable(), "", 0, "version 2 of"),
        (nullable(), " --require backward", 0, "is another record type, shop.Other"),
        (nullable(), " --require forward", 4, "old schema cannot read new events"),
        (nullable(), " --require full", 4, "incompatible with version 3"),
        (holding("shop.Timed", time("millis")), "", 4, "timestamp-micros for a timestamp-millis"),
        (holding("moved.Timed", time("micros")), "", 0, "that version is another record type: shop.Timed"),
        (holding("moved.Timed", time("micros")), " --require backward", 4, "add an alias"),
    ] {
        std::fs::write(&file, schema.to_string()).unwrap();
        let ran =
            operator::run(world.command(&format!("schema check --subject {subject}{flags}")).arg(file.path())).await;
        assert_mentions(ran.ended_with(code), &[says]);
    }
}

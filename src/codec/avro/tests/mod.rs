//! Tests Avro's framing, schema resolution and compatibility check. They also check that truncated or arbitrary bytes
//! cause neither a panic nor a large allocation.
//!
//! `lax` has the writers' schemas that Java takes, `types` the mapping to Rust, and `fit` the check at start-up.

use std::collections::BTreeMap;

use proptest::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::*;
use crate::codec::binary;
use crate::codec::framing::{Part, SchemaId, mark};
use crate::in_little_memory;

mod fit;
mod lax;
mod types;

fn unframe<'p>(headers: &[Header], value: &'p [u8]) -> Result<(SchemaId, &'p [u8]), String> {
    Part::Value.unframe(headers, value)
}

fn decode<T: DeserializeOwned>(writer: &Schema, reader: &Schema, datum: &[u8]) -> Result<T, BoxError> {
    super::decode(writer, reader, datum, Some(&[]))
}

fn parse(schema: impl ToString) -> Schema {
    Schema::parse(&AvroSchema::new(schema.to_string()).0).unwrap()
}

fn record(fields: Value) -> Schema {
    parse(json!({ "type": "record", "name": "Event", "namespace": "test", "fields": fields }))
}

fn empty(name: &str) -> Value {
    json!({ "type": "record", "name": name, "fields": [] })
}

fn field(kind: Value) -> Schema {
    record(json!([{ "name": "value", "type": kind }]))
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct One<T> {
    value: T,
}

fn datum(schema: &Schema, event: &impl Serialize) -> Vec<u8> {
    encode(&[], schema, event).unwrap()
}

fn convert<T: DeserializeOwned>(from: Value, value: impl Serialize, to: Value) -> Result<T, String> {
    let writer = field(from);
    let read = decode::<One<T>>(&writer, &field(to), &datum(&writer, &One { value }));
    read.map(|one| one.value).map_err(|error| error.to_string())
}

#[test]
fn an_event_is_framed_as_confluent_does() {
    let bytes = encode(&mark(0x0102_0304), &field(json!("long")), &One { value: -65_i64 }).unwrap();
    assert_eq!(bytes, [0, 1, 2, 3, 4, 0x81, 0x01]);
    assert_eq!(unframe(&[], &bytes), Ok((SchemaId::Number(0x0102_0304), &[0x81, 0x01][..])));
}

#[test]
fn the_last_header_names_the_schema_unless_it_is_null_and_either_place_takes_a_guid() {
    let header = |value: Option<&[u8]>| crate::Header { name: "__value_schema_id".into(), value: value.map(Vec::from) };
    let (guid, marked) = (SchemaId::Guid(uuid::Uuid::from_bytes([1; 16])), [1; 18]);
    assert_eq!(unframe(&[header(Some(&mark(7))), header(Some(&marked[1..]))], &mark(9)), Ok((guid, &mark(9)[..])));
    assert_eq!(unframe(&[header(Some(&mark(7))), header(None)], &marked), Ok((guid, &[1][..])));
    assert!(unframe(&[header(Some(&[2; 17]))], &mark(9)).unwrap_err().contains("`__value_schema_id` is corrupt"));
}

#[test]
fn references_may_have_references_and_the_first_version_of_a_subject_counts() {
    let named = |name: &str, kind: &str| {
        AvroSchema::new(
            json!({ "type": "record", "name": name, "fields": [{ "name": "value", "type": kind }] }).to_string(),
        )
    };
    let tax = named("Tax", "Money").reference("money", named("Money", "int"));
    let order = named("Order", "Tax").reference("money", named("Money", "string")).reference("tax", tax);
    let (order, event) = (Schema::parse(&order.0).unwrap(), One { value: One { value: One { value: "7" } } });
    assert_eq!(decode::<Value>(&order, &order, &datum(&order, &event)).unwrap()["value"]["value"]["value"], "7");
}

#[test]
fn a_check_names_each_problem_once_with_its_path_even_in_a_record_that_holds_itself() {
    let tree = |kind: &str, more: Value| {
        let leaf = json!({ "type": "record", "name": "Leaf", "fields": [{ "name": "size", "type": kind }, more] });
        record(json!([{ "name": "next", "type": ["null", "Event"] }, { "name": "leaf", "type": leaf }]))
    };
    let old = tree("long", json!({ "name": "note", "type": "string", "default": "" }));
    let new = tree("int", json!({ "name": "age", "type": "int" }));
    let expected = [
        "the writer's long cannot be read as int, in field `leaf.size`",
        "the writer has no field `age`, and the reader's schema gives it no valid default, in field `leaf`",
    ];
    assert_eq!(compatibility::problems(&old, &new), expected);
    assert_eq!(compatibility::problems(&new, &old), [""; 0]);
}

#[test]
fn fields_are_matched_by_name_or_alias_and_the_rest_skipped_or_defaulted() {
    #[derive(Serialize)]
    struct Old {
        dropped: Vec<String>,
        mail: String,
        id: i32,
    }
    let writer = record(json!([
        { "name": "dropped", "type": { "type": "array", "items": "string" } },
        { "name": "mail", "type": "string" },
        { "name": "id", "type": "int" },
    ]));
    let reader = record(json!([
        { "name": "id", "type": "long" },
        { "name": "email", "type": "string", "aliases": ["mail"] },
        { "name": "note", "type": ["null", "string"], "default": null },
        { "name": "limits", "type": { "type": "map", "values": "double" }, "default": { "day": 1.5 } },
        { "name": "home", "default": { "tags": ["a"] }, "type": { "type": "record", "name": "Home", "fields": [
            { "name": "tags", "type": { "type": "array", "items": "string" } },
            { "name": "known", "type": "boolean", "default": true },
        ] } },
    ]));
    let old = Old { dropped: vec!["x".into()], mail: "a@b".into(), id: 3 };
    assert_eq!(
        decode::<Value>(&writer, &reader, &datum(&writer, &old)).unwrap(),
        json!({ "id": 3, "email": "a@b", "note": null, "limits": { "day": 1.5 }, "home": { "tags": ["a"], "known": true } })
    );
}

#[test]
fn a_new_field_without_a_default_is_named() {
    let writer = field(json!("int"));
    let reader = record(json!([{ "name": "age", "type": "int" }]));
    let error = decode::<Value>(&writer, &reader, &[2]).unwrap_err().to_string();
    assert!(error.contains("`age`") && error.contains("default"), "{error}");
}

#[test]
fn numbers_widen_but_never_narrow() {
    assert_eq!(convert(json!("int"), 3, json!("double")), Ok(3.0));
    assert_eq!(convert(json!("long"), 3_i64, json!("float")), Ok(3.0_f32));
    assert_eq!(convert(json!("float"), 0.5_f32, json!("double")), Ok(0.5));
    assert_eq!(convert(json!("int"), 3, json!(["null", "long"])), Ok(Some(3_i64)));
    assert_eq!(
        convert::<i32>(json!("long"), 3_i64, json!("int")),
        Err("the writer's long cannot be read as int, in field `value`".into())
    );
}

#[test]
fn a_decimal_is_not_read_at_another_scale() {
    let decimal = |scale| field(json!({ "type": "bytes", "logicalType": "decimal", "precision": 9, "scale": scale }));
    assert_eq!(resolution::resolve(&decimal(2), &decimal(2), &[2, 100]), Ok(vec![2, 100]));
    assert!(resolution::resolve(&decimal(2), &decimal(3), &[2, 100]).unwrap_err().contains("scale"));
}

#[test]
fn a_uuid_has_the_bytes_that_fastavro_gives_it_as_a_string_and_as_a_fixed() {
    let event = One { value: uuid::uuid!("550e8400-e29b-41d4-a716-446655440000") };
    let forms = [
        (json!("string"), &b"H550e8400-e29b-41d4-a716-446655440000"[..]),
        (json!({ "type": "string", "logicalType": "uuid" }), b"H550e8400-e29b-41d4-a716-446655440000"),
        (
            json!({ "type": "fixed", "name": "Id", "size": 16, "logicalType": "uuid" }),
            b"U\x0e\x84\x00\xe2\x9bA\xd4\xa7\x16DfUD\x00\x00",
        ),
    ];
    for (kind, theirs) in forms {
        let schema = field(kind);
        assert_eq!(datum(&schema, &event), theirs);
        assert_eq!(decode::<One<uuid::Uuid>>(&schema, &schema, theirs).unwrap(), event);
    }
}

#[test]
fn union_branches_of_one_shape_are_told_apart_by_name() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Written {
        Credit(One<i64>),
        Debit(One<i64>),
    }
    #[derive(Debug, PartialEq, Deserialize)]
    enum Read {
        Debit(One<i64>),
        Credit(One<i64>),
    }
    let branch = |name| json!({ "type": "record", "name": name, "fields": [{ "name": "value", "type": "long" }] });
    let (from, to) = (json!([branch("Credit"), branch("Debit")]), json!([branch("Debit"), branch("Credit")]));
    assert_eq!(convert(from, Written::Credit(One { value: 5 }), to), Ok(Read::Credit(One { value: 5 })));
}

#[test]
fn an_unknown_symbol_takes_the_enums_default() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Colour {
        Other,
        Red,
    }
    let from = json!({ "type": "enum", "name": "Colour", "symbols": ["Other", "Red"] });
    let mut to = json!({ "type": "enum", "name": "Colour", "symbols": ["Other"] });
    assert!(convert::<Colour>(from.clone(), Colour::Red, to.clone()).unwrap_err().contains("`Red`"));
    to["default"] = json!("Other");
    assert_eq!(convert(from, Colour::Red, to), Ok(Colour::Other));
}

fn nested() -> Schema {
    field(json!({ "type": "array", "items": ["null", { "type": "record", "name": "Inner", "fields": [
        { "name": "value", "type": { "type": "map", "values": "string" } },
    ] }] }))
}

type Nested = One<Vec<Option<One<BTreeMap<String, String>>>>>;

#[test]
fn struct_names_need_not_match_and_every_truncation_is_refused() {
    let event: Nested = One { value: vec![None, Some(One { value: [("k".into(), "v".into())].into() })] };
    let bytes = datum(&nested(), &event);
    assert_eq!(decode::<Nested>(&nested(), &nested(), &bytes).unwrap(), event);
    for length in 0..bytes.len() {
        let error = decode::<Nested>(&nested(), &nested(), &bytes[..length]).unwrap_err().to_string();
        assert!(error.contains("truncated"), "{error}");
    }
}

#[test]
fn a_few_bytes_cannot_claim_a_huge_array_or_endless_nesting() {
    let nulls = field(json!({ "type": "array", "items": "null" }));
    for count in [i64::MAX, 10_000_000] {
        let mut huge = Vec::new();
        binary::put_long(&mut huge, count);
        huge.push(0);
        let error = in_little_memory(|| decode::<One<Vec<()>>>(&nulls, &nulls, &huge)).unwrap_err();
        assert!(error.to_string().contains("more values"), "{error}");
    }

    let list = field(json!(["null", "Event"]));
    assert!(resolution::resolve(&list, &list, &[2; 100_000]).unwrap_err().contains("nested"));
}

#[test]
fn a_type_that_does_not_fit_its_schema_names_the_field() {
    let error = encode(&[], &field(json!("long")), &One { value: "seven" }).unwrap_err().to_string();
    assert!(error.starts_with("field `value`"), "{error}");
}

proptest! {
    #![proptest_config(crate::seeded(512))]

    #[test]
    fn arbitrary_bytes_resolve_to_no_more_than_themselves_in_little_memory(bytes in prop::collection::vec(prop_oneof![0..5_u8, any::<u8>()], 0..40)) {
        let schema = nested();
        if let Ok((_, datum)) = in_little_memory(|| unframe(&[], &bytes)) {
            prop_assert_eq!(datum.len() + [5, 17][usize::from(bytes[0])], bytes.len());
        }
        if let Ok(resolved) = in_little_memory(|| resolution::resolve(&schema, &schema, &bytes)) {
            prop_assert!(resolved.len() <= bytes.len());
        }
        in_little_memory(|| decode::<Nested>(&schema, &schema, &bytes).is_ok());
    }

    #[test]
    fn longs_agree_with_apache_avro(value: i64) {
        let theirs = datum(&field(json!("long")), &One { value });
        let mut ours = Vec::new();
        binary::put_long(&mut ours, value);
        prop_assert_eq!(&ours, &theirs);
        prop_assert_eq!(binary::Input(&theirs).long(), Ok(value));
    }
}

//! Tests the search for the places where a Rust type does not fit its schema.

#![allow(dead_code, reason = "the types are only read into")]

use chrono::{DateTime, NaiveDateTime, Utc};

use super::*;
use crate::codec::avro::fit::of_reader;

/// Each misfit must mention its text, in this order.
#[track_caller]
fn assert_finds<T: DeserializeOwned>(schema: &Schema, is_hopeless: bool, expected: &[&str]) {
    let found = of_reader::<T>(schema);
    let are_same =
        found.all.len() == expected.len() && found.all.iter().zip(expected).all(|(it, part)| it.contains(part));
    assert!(are_same && found.is_hopeless == is_hopeless, "{:#?}, hopeless: {}", found.all, found.is_hopeless);
}

#[test]
fn a_type_that_can_read_no_record_is_hopeless_and_each_field_is_named_with_its_remedy() {
    #[derive(Deserialize)]
    struct Order {
        id: i32,
        total: f64,
        at: NaiveDateTime,
    }
    let schema = record(json!([
        { "name": "id", "type": "long" },
        { "name": "total", "type": { "type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2 } },
        { "name": "at", "type": { "type": "long", "logicalType": "timestamp-millis" } },
    ]));
    let id = "field `id`: an integer of 32 bits or less does not fit the schema's long: use `i64`";
    assert_finds::<Order>(&schema, true, &[id, "use `rust_decimal::Decimal`", "use `chrono::DateTime<Utc>`"]);
    assert_finds::<One<i64>>(&schema, true, &["lacks the Rust type's field `value`"]);
}

#[test]
fn a_mismatch_that_a_record_need_not_meet_is_only_a_warning() {
    #[derive(Deserialize)]
    enum Size {
        Small,
    }
    #[derive(Deserialize)]
    enum Id {
        Int(i32),
    }
    #[derive(Deserialize)]
    struct Millis(#[serde(with = "chrono::serde::ts_milliseconds")] DateTime<Utc>);
    let sizes = json!({ "type": "enum", "name": "Size", "symbols": ["Small", "Huge"] });
    assert_finds::<One<Size>>(&field(sizes), false, &["no variant `Huge`"]);
    assert_finds::<One<String>>(&field(json!(["string", "null"])), false, &["use an `Option`"]);
    assert_finds::<One<Vec<bool>>>(&field(json!({ "type": "array", "items": "int" })), false, &["use `i32`"]);
    assert_finds::<One<Option<Id>>>(&field(json!(["null", "int", "string"])), false, &["no variant for string"]);
    assert_finds::<One<Size>>(&field(json!([empty("Tiny"), empty("Small")])), false, &["no variant for `test.Tiny`"]);
    assert_finds::<One<Size>>(&field(json!([empty("Tiny"), empty("Huge")])), false, &["only its position"]);
    let time = |name| field(json!({ "type": "long", "logicalType": name }));
    assert_finds::<One<Millis>>(&time("timestamp-micros"), false, &["another unit"]);
    assert_finds::<One<Millis>>(&time("timestamp-millis"), false, &[]);
}

#[test]
fn a_type_whose_fields_serde_hides_still_starts_and_a_decimal_there_is_named() {
    #[derive(Deserialize)]
    #[serde(tag = "version")]
    enum Versioned {
        #[serde(rename = "1")]
        Old { old: i64 },
        #[serde(rename = "2")]
        New { value: i64 },
    }
    #[derive(Deserialize)]
    struct Outer {
        #[serde(flatten)]
        inner: Option<One<rust_decimal::Decimal>>,
    }
    let versioned = record(json!([{ "name": "version", "type": "string" }, { "name": "value", "type": "long" }]));
    assert_finds::<Versioned>(&versioned, false, &["field `old`"]);
    let decimal = field(json!({ "type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2 }));
    assert_finds::<Outer>(&decimal, false, &["field `value`: under `flatten`"]);
}

#[test]
fn a_type_that_checks_its_values_is_no_mismatch_and_hides_none() {
    #[derive(Deserialize)]
    #[serde(try_from = "String")]
    struct Iban;
    impl TryFrom<String> for Iban {
        type Error = &'static str;

        fn try_from(text: String) -> Result<Self, Self::Error> {
            if text.starts_with("DE") { Ok(Self) } else { Err("not an IBAN") }
        }
    }
    #[derive(Deserialize)]
    struct Payment<T> {
        account: One<Iban>,
        id: uuid::Uuid,
        next: Option<Box<Payment<T>>>,
        last: T,
    }
    let schema = record(json!([
        { "name": "account", "type": { "type": "record", "name": "Account", "fields": [{ "name": "value", "type": "string" }] } },
        { "name": "id", "type": "string" },
        { "name": "next", "type": ["null", "Event"] },
        { "name": "last", "type": "long" },
    ]));
    assert_finds::<Payment<i64>>(&schema, false, &[]);
    assert_finds::<Payment<bool>>(&schema, false, &["field `last`"]);
}

#[test]
fn a_type_that_panics_at_a_made_up_value_still_starts() {
    #[derive(Deserialize)]
    #[serde(from = "i64")]
    struct Even;
    impl From<i64> for Even {
        fn from(number: i64) -> Self {
            assert_eq!(number % 2, 0);
            Self
        }
    }
    assert_finds::<One<Even>>(&field(json!("long")), false, &[]);
}

#[cfg(feature = "testing")]
#[test]
fn both_ways_finds_a_field_that_cannot_be_written_and_a_variant_that_changes_its_branch() {
    use crate::codec::avro::fit::both_ways;

    #[derive(Serialize, Deserialize)]
    enum HalfNamed {
        Cash(One<i32>),
        Plastic(One<i32>),
    }
    let branch = |name| json!({ "type": "record", "name": name, "fields": [{ "name": "value", "type": "int" }] });
    let found = both_ways::<One<HalfNamed>>(&field(json!([branch("Card"), branch("Cash")])));
    assert!(found[0].contains("no variant for `test.Card`"), "{found:?}");
    let found = both_ways::<One<HalfNamed>>(&field(json!([branch("Cash"), branch("Card")])));
    assert!(found[0].contains("only its position makes `Plastic` the variant for `test.Card`"), "{found:?}");
    let symbols = |name| json!({ "type": "enum", "name": name, "symbols": ["A"] });
    let found = both_ways::<One<String>>(&field(json!([symbols("First"), symbols("Second")])));
    assert!(found[0].contains("`test.Second` is written back as `test.First`"), "{found:?}");
    let two = record(json!([{ "name": "value", "type": "int" }, { "name": "note", "type": "string" }]));
    assert!(both_ways::<One<i32>>(&two)[0].contains("lacks the schema's field `note`"));
    assert_eq!(both_ways::<Value>(&two), [""; 0]);
}

//! Tests how Rust's types are written and read, by the bytes that the specification gives.

use std::collections::HashMap;
use std::fmt::Debug;

use bigdecimal::BigDecimal;
use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use rust_decimal::Decimal;
use serde_bytes::ByteBuf;

use super::*;

#[track_caller]
fn assert_maps<T: Serialize + DeserializeOwned + PartialEq + Debug>(kind: Value, value: T, bytes: &[u8]) {
    let (schema, event) = (field(kind), One { value });
    assert_eq!(datum(&schema, &event), bytes, "{event:?}");
    assert_eq!(decode::<One<T>>(&schema, &schema, bytes).unwrap(), event);
}

#[track_caller]
fn assert_refused(kind: Value, value: impl Serialize, remedy: &str) {
    let error = encode(&[], &field(kind), &One { value }).unwrap_err().to_string();
    assert!(error.starts_with("field `value") && error.contains(remedy), "{error}");
}

fn refusal<T: DeserializeOwned + Debug>(union: Value, bytes: &[u8]) -> String {
    decode::<One<T>>(&field(union.clone()), &field(union), bytes).unwrap_err().to_string()
}

fn logical(kind: &str, name: &str) -> Value {
    json!({ "type": kind, "logicalType": name })
}

fn decimal(precision: u32, scale: u32) -> Value {
    json!({ "type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale })
}

fn holding_int(name: &str) -> Value {
    json!({ "type": "record", "name": name, "fields": [{ "name": "value", "type": "int" }] })
}

fn colour() -> Value {
    json!({ "type": "enum", "name": "Colour", "symbols": ["Red", "Green"] })
}

macro_rules! types {
    ($($item:item)*) => {$(#[derive(Debug, PartialEq, Serialize, Deserialize)] $item)*};
}

types! {
    struct Card { value: i32 }
    struct Cash { value: i32 }
    enum Colour { Green, Red }
}

#[test]
fn a_variant_has_the_branch_of_its_name_or_its_structs_name_and_else_of_its_position() {
    types! {
        enum ByName { Cash(One<i32>), Card(One<i32>) }
        enum WithFields { Cash { value: i32 }, Card { value: i32 } }
        enum ByStruct { Notes(Cash), Plastic(Card) }
        enum Mixed { Cash(Cash), Plastic(Card) }
        enum ByPosition { First(One<i32>), Second(One<i32>) }
    }
    let union = || json!([holding_int("Card"), holding_int("Cash")]);
    let (card, cash) = (&[0, 14], &[2, 14]);
    assert_maps(union(), ByName::Card(One { value: 7 }), card);
    assert_maps(union(), ByName::Cash(One { value: 7 }), cash);
    assert_maps(union(), WithFields::Card { value: 7 }, card);
    assert_maps(union(), ByStruct::Plastic(Card { value: 7 }), card);
    assert_maps(union(), ByStruct::Notes(Cash { value: 7 }), cash);
    assert_maps(union(), Mixed::Plastic(Card { value: 7 }), card);
    assert_maps(union(), ByPosition::Second(One { value: 7 }), cash);
    assert_maps(union(), Cash { value: 7 }, cash);
    assert_refused(union(), json!({ "value": 7 }), "fits both `test.Card` and `test.Cash`");
}

#[test]
fn a_record_is_never_taken_for_another_against_the_names() {
    types! {
        enum Surplus { Card { value: i32 }, Voucher { value: i32 }, Cash { value: i32 } }
        enum Payment { Cash(Cash), Card(Card) }
        enum Times { TimestampMillis(i64), Date(i32) }
        enum Kind { Unknown, Visa }
        enum Maybe { Unknown, Known(Kind) }
    }
    let [card, cash, voucher] = ["Card", "Cash", "Voucher"].map(holding_int);
    assert_refused(json!([card, cash]), Surplus::Voucher { value: 7 }, "the variant `Voucher` does not fit");
    assert!(refusal::<Option<Card>>(json!(["null", card, cash]), &[4, 14]).contains("cannot hold `test.Cash`"));
    assert!(refusal::<Card>(json!([card, cash]), &[2, 14]).contains("cannot hold `test.Cash`"));
    assert!(refusal::<Payment>(json!([voucher, cash]), &[0, 14]).contains("no variant for `test.Voucher`"));
    let times = json!([logical("int", "date"), logical("long", "timestamp-millis")]);
    assert_maps(times, Times::TimestampMillis(7), &[2, 14]);
    let kinds = || json!(["null", { "type": "enum", "name": "Kind", "symbols": ["Unknown", "Visa"] }]);
    assert_maps(kinds(), Maybe::Unknown, &[0]);
    assert_maps(kinds(), Maybe::Known(Kind::Unknown), &[2, 0]);
}

#[test]
fn the_names_count_for_empty_records_and_tuples_too() {
    types! {
        struct Approved;
        struct Rejected;
        enum Surplus { Approved, Held, Rejected }
        enum Lacking { Rejected, Approved }
        enum Swapped { No(Rejected), Yes(Approved) }
        struct Point(i32, i32);
        struct Size(i32, i32);
        enum Shape { Extent(Size), Place(Point) }
        enum Pairs { Size(i32, i32), Span(i32, i32) }
    }
    let [approved, rejected, pending] = ["Approved", "Rejected", "Pending"].map(empty);
    let verdicts = || json!([approved, rejected]);
    assert_refused(verdicts(), Surplus::Held, "the variant `Held` does not fit");
    assert_maps(verdicts(), Surplus::Rejected, &[2]);
    assert_maps(verdicts(), Swapped::No(Rejected), &[2]);
    assert!(refusal::<Approved>(verdicts(), &[2]).contains("cannot hold `test.Rejected`"));
    assert!(refusal::<Lacking>(json!([pending, rejected]), &[0]).contains("no variant for `test.Pending`"));
    let fields = json!([{ "name": "x", "type": "int" }, { "name": "y", "type": "int" }]);
    let pairs = || json!(["Point", "Size"].map(|name| json!({ "type": "record", "name": name, "fields": fields })));
    assert_maps(pairs(), Shape::Extent(Size(1, 2)), &[2, 2, 4]);
    assert!(refusal::<Point>(pairs(), &[2, 2, 4]).contains("cannot hold `test.Size`"));
    assert!(refusal::<Pairs>(pairs(), &[0, 2, 4]).contains("no variant for `test.Point`"));
}

#[test]
fn a_variant_may_be_named_like_a_primitive_and_be_inside_an_option() {
    types! {
        enum Id { String(String), Int(i32) }
        enum Half { Text(String), Int(i32) }
        enum Loose { Int(i64), Small(i32) }
        enum Swapped { Long(i64), Int(i32) }
        enum WithNull { Text(String), Null }
        enum Only { Card(Card) }
    }
    let nullable = || json!(["null", "int", "string"]);
    assert_maps(nullable(), Some(Id::String("a".into())), b"\x04\x02a");
    assert_maps(nullable(), Some(Id::Int(7)), &[2, 14]);
    assert_maps(nullable(), None::<Id>, &[0]);
    assert_maps(nullable(), Some(Half::Text("a".into())), b"\x04\x02a");
    assert_maps(json!(["long", "int"]), Loose::Int(7), &[0, 14]);
    assert_maps(json!(["long", "int"]), Loose::Small(7), &[2, 14]);
    assert_maps(json!(["int", "long"]), Swapped::Long(7), &[2, 14]);
    assert_maps(json!(["int", "long"]), Swapped::Int(7), &[0, 14]);
    assert_maps(json!(["null", "string"]), WithNull::Null, &[0]);
    assert_maps(json!(["null", "string"]), WithNull::Text("a".into()), b"\x02\x02a");
    assert_maps(json!(["null", holding_int("Card")]), Some(Only::Card(Card { value: 7 })), &[2, 14]);
}

#[test]
fn a_plain_enum_goes_by_its_symbol_and_is_never_taken_for_null() {
    assert_maps(colour(), Colour::Green, &[2]);
    assert_maps(json!(["null", colour()]), Some(Colour::Green), &[2, 2]);
    assert_maps(json!(["null", colour()]), Colour::Green, &[2, 2]);
    assert_maps(json!(["null", "string"]), Some(Colour::Red), b"\x02\x06Red");
    assert_maps(colour(), "Green".to_owned(), &[2]);
}

#[test]
fn a_field_of_any_type_may_be_left_out_of_the_struct() {
    let kinds = [colour(), json!(["null", "Colour"]), json!("bytes"), json!({ "type": "map", "values": "Colour" })];
    let fields = kinds.iter().enumerate().map(|(n, kind)| json!({ "name": format!("f{n}"), "type": kind }));
    let schema = record(fields.chain([json!({ "name": "value", "type": "int" })]).collect());
    assert_eq!(decode::<Card>(&schema, &schema, b"\x02\x02\x00\x02\xff\x02\x02k\x00\x00\x0e").unwrap().value, 7);
}

#[test]
fn newtypes_bytes_and_integers_of_any_width_need_no_attribute() {
    types! {
        struct OrderId(i64);
        #[derive(Eq, Hash)]
        struct Sku(String);
    }
    assert_maps(json!("long"), OrderId(7), &[14]);
    assert_maps(json!(["null", "long"]), Some(OrderId(7)), &[2, 14]);
    assert_maps(json!({ "type": "map", "values": "int" }), HashMap::from([(Sku("a".into()), 7)]), b"\x02\x02a\x0e\0");
    assert_maps(json!("bytes"), vec![97_u8], b"\x02a");
    assert_maps(json!({ "type": "fixed", "name": "Pair", "size": 2 }), [1_u8, 255], &[1, 255]);
    assert_maps(json!({ "type": "array", "items": "int" }), [1_u8, 2], &[4, 2, 4, 0]);
    assert_maps(json!("long"), 7_u64, &[14]);
    assert_refused(json!("long"), u64::MAX, "too large");
    assert_refused(json!("int"), 1_i64 << 40, "too large");
    assert_refused(json!("float"), 0.1_f64 + 0.2, "use `f32`");
    assert_refused(json!("bytes"), vec![256], "use `Vec<u8>`");
    assert_refused(json!("string"), None::<String>, "`None` or null does not fit");
}

#[test]
fn a_json_value_holds_every_type_without_loss() {
    for (kind, value, bytes) in [
        (json!("long"), json!(7), &[0x0e][..]),
        (json!(["null", "double", "int"]), json!(7), &[4, 14]),
        (json!("float"), json!(0.5), &[0, 0, 0, 0x3f]),
        (json!("bytes"), json!([0, 255]), &[4, 0, 255]),
        (json!({ "type": "fixed", "name": "One", "size": 1 }), json!([97]), b"a"),
        (decimal(10, 2), json!("12.30"), &[4, 4, 0xce]),
        (logical("long", "timestamp-millis"), json!(7), &[14]),
        (json!(["null", colour()]), json!("Green"), &[2, 2]),
        (json!(["null", holding_int("Card")]), json!({ "value": 7 }), &[2, 14]),
    ] {
        assert_maps(kind, value, bytes);
    }
}

#[test]
fn a_decimal_has_the_schemas_scale_and_is_never_rounded() {
    let money = |text: &str| text.parse::<Decimal>().unwrap();
    assert_maps(decimal(10, 2), money("12.34"), &[0x04, 0x04, 0xd2]);
    assert_maps(decimal(10, 2), money("-1"), &[0x02, 0x9c]);
    assert_maps(json!(["null", decimal(10, 2)]), Some(money("0.000")), &[2, 2, 0]);
    let fixed =
        json!({ "type": "fixed", "name": "D", "size": 3, "logicalType": "decimal", "precision": 6, "scale": 1 });
    assert_maps(fixed, "-1e1".parse::<BigDecimal>().unwrap(), &[0xff, 0xff, 0x9c]);
    assert_maps(logical("bytes", "big-decimal"), "12.34".parse::<BigDecimal>().unwrap(), &[8, 4, 4, 0xd2, 4]);
    let nested = json!({ "type": { "type": "bytes" }, "logicalType": "decimal", "precision": 4, "scale": 2 });
    assert_maps(nested, money("12.34"), &[0x04, 0x04, 0xd2]);
    assert_refused(decimal(10, 2), money("12.345"), "round it first");
    assert_refused(decimal(3, 2), money("12.34"), "too large for decimal(3, 2)");
    assert_refused(decimal(10, 2), 1234_i64, "use `rust_decimal::Decimal`");
    assert_refused(decimal(10, 2), "1e999999999", "is no decimal");
    let long = "0.123456789012345678901234567891";
    assert!(convert::<Decimal>(decimal(38, 30), long, decimal(38, 30)).unwrap_err().contains("would round"));
    assert_eq!(convert(decimal(38, 30), "1.5", decimal(38, 30)), Ok(money("1.5")));
    assert_eq!(convert(decimal(4, 2), "1.5", decimal(9, 2)), Ok(money("1.5")));
    assert!(convert::<Decimal>(json!("string"), "12.34", decimal(10, 2)).unwrap_err().contains("cannot be read as"));
}

#[test]
fn chronos_types_have_the_schemas_unit() {
    let instant = |text: &str| text.parse::<DateTime<Utc>>().unwrap();
    assert_maps(logical("long", "timestamp-millis"), instant("1970-01-01T00:00:00.007Z"), &[14]);
    assert_maps(logical("long", "timestamp-nanos"), instant("1969-12-31T23:59:59.999999999Z"), &[1]);
    assert_maps(logical("int", "date"), "1969-12-31".parse::<NaiveDate>().unwrap(), &[1]);
    assert_maps(logical("int", "time-millis"), "00:00:00.007".parse::<NaiveTime>().unwrap(), &[14]);
    let local = "1970-01-01T00:00:00.000007".parse::<NaiveDateTime>().unwrap();
    assert_maps(logical("long", "local-timestamp-micros"), local, &[14]);
    assert_refused(logical("long", "timestamp-micros"), local, "use `chrono::DateTime<Utc>`");
    let millis = || logical("long", "timestamp-millis");
    types! { struct Seconds(#[serde(with = "chrono::serde::ts_seconds")] DateTime<Utc>); }
    let date = || logical("int", "date");
    assert_refused(date(), Seconds(instant("2024-05-01T00:00:00Z")), "use `chrono::NaiveDate`");
    assert!(convert::<Seconds>(date(), 19844, date()).unwrap_err().contains("use `chrono::NaiveDate`"));
    assert_eq!(convert(millis(), "1970-01-01T01:00:00.0079+01:00", millis()), Ok(7_i64));
}

#[test]
fn a_time_is_converted_to_the_readers_unit_and_the_check_objects() {
    let [millis, micros] = ["timestamp-millis", "timestamp-micros"].map(|name| logical("long", name));
    assert_eq!(convert(micros.clone(), 1_000_000_i64, millis.clone()), Ok(1000_i64));
    assert_eq!(convert(json!(["null", micros]), -1_i64, json!(["null", millis])), Ok(Some(-1_i64)));
    assert_eq!(convert(logical("int", "time-millis"), 7, logical("long", "time-micros")), Ok(7000_i64));
    assert!(convert::<i64>(millis.clone(), i64::MAX, micros.clone()).unwrap_err().contains("out of range"));
    assert!(convert::<i64>(logical("int", "date"), 7, millis.clone()).unwrap_err().contains("date cannot be read"));
    assert_eq!(convert(json!("long"), 7_i64, millis.clone()), Ok(7_i64));
    let problems = compatibility::problems(&field(micros), &field(millis));
    assert!(problems[0].contains("timestamp-micros for a timestamp-millis"), "{problems:?}");
}

#[test]
fn a_uuid_may_be_text_in_one_field_and_bytes_in_another() {
    let fixed = json!({ "type": "fixed", "name": "Id", "size": 16, "logicalType": "uuid" });
    let fields = json!([{ "name": "a", "type": logical("string", "uuid") }, { "name": "b", "type": fixed }]);
    let (id, both) = (uuid::Uuid::from_u128(7), json!({ "type": "record", "name": "Both", "fields": fields }));
    assert_maps(both, (id, id), &[b"H", id.to_string().as_bytes(), id.as_bytes()].concat());
}

#[test]
fn a_person_sees_decimals_times_and_ids_as_text() {
    let fixed_id = json!({ "type": "fixed", "name": "Id", "size": 16, "logicalType": "uuid" });
    for (kind, bytes, shown) in [
        (decimal(10, 2), &[4, 4, 210][..], json!("12.34")),
        (logical("long", "timestamp-millis"), &[14], json!("1970-01-01T00:00:00.007Z")),
        (logical("int", "time-millis"), &[1], json!(-1)),
        (fixed_id, &[0; 16], json!("00000000-0000-0000-0000-000000000000")),
        (json!("bytes"), &[4, 0, 255], json!("0x00ff")),
        (json!("float"), &f32::NAN.to_le_bytes(), json!("NaN")),
        (json!("float"), &0.1_f32.to_le_bytes(), json!(0.1)),
    ] {
        assert_eq!(show(&field(kind), bytes).unwrap()["value"], shown);
    }
}

/// Release 0.1.0 used apache-avro's mapping, so whatever that writes must be written alike, and read back.
#[test]
fn a_derived_type_has_the_bytes_that_apache_avro_gives_it() {
    macro_rules! derived {
        ($($item:item)*) => { types! { $(#[derive(apache_avro::AvroSchema)] $item)* } };
    }
    type Tuples = ((i8,), [u16; 2], ());
    type Wide = (u64, i128, u128);
    derived! {
        struct Unit;
        struct Newtype(i64);
        struct Pair(i32, String);
        enum Plain { A, B }
        enum Shape { Dot, Circle(f64), Line(i32, i32), Box { side: u32 } }
        struct Inner { flat: char, #[serde(with = "serde_bytes")] #[avro(with = derive::of::<derive::Bytes>)] raw: Vec<u8> }
        struct All {
            unit: Unit,
            newtype: Option<Newtype>,
            pair: Pair,
            plain: Option<Plain>,
            shapes: Vec<Shape>,
            tuples: Tuples,
            wide: Wide,
            map: HashMap<String, Option<bool>>,
            id: uuid::Uuid,
            wait: std::time::Duration,
            #[serde(flatten)]
            inner: Inner,
            #[serde(skip_serializing_if = "Option::is_none")]
            #[avro(default = "null")]
            skipped: Option<f32>,
        }
    }
    let event = All {
        unit: Unit,
        newtype: Some(Newtype(-7)),
        pair: Pair(1, "é".into()),
        plain: Some(Plain::B),
        shapes: vec![Shape::Dot, Shape::Circle(0.5), Shape::Line(1, 2), Shape::Box { side: u32::MAX }],
        tuples: ((-1,), [2, 3], ()),
        wide: (u64::MAX, i128::MIN, 7),
        map: [("k".into(), Some(true))].into(),
        id: uuid::Uuid::from_u128(7),
        wait: std::time::Duration::new(1, 2),
        inner: Inner { flat: 'é', raw: vec![255] },
        skipped: None,
    };
    let (their_schema, mut theirs) = (<All as apache_avro::AvroSchema>::get_schema(), Vec::new());
    let writer = apache_avro::writer::datum::GenericDatumWriter::builder(&their_schema).human_readable(false).build();
    writer.unwrap().write_ser(&mut theirs, &event).unwrap();
    let schema = Schema::parse(&AvroSchema::of::<All>().0).unwrap();
    assert_eq!(datum(&schema, &event), theirs);
    assert_eq!(decode::<All>(&schema, &schema, &theirs).unwrap(), event);
    assert_eq!(crate::codec::avro::fit::of_reader::<All>(&schema).all, [""; 0]);
}

#[test]
fn serdes_own_representations_of_an_enum_keep_working() {
    types! {
        #[serde(tag = "kind")]
        enum Tagged { Red { value: i32 }, Green }
        #[serde(untagged)]
        enum Untagged { Number(i64), Text(String), Raw(ByteBuf) }
    }
    let fields = json!([{ "name": "value", "type": "int", "default": 0 }, { "name": "kind", "type": colour() }]);
    let tagged = json!({ "type": "record", "name": "Tagged", "fields": fields });
    assert_maps(tagged.clone(), Tagged::Red { value: 7 }, &[14, 0]);
    assert_maps(tagged, Tagged::Green, &[0, 2]);
    let union = || json!(["string", "long", decimal(4, 2)]);
    assert_maps(union(), Untagged::Number(7), &[2, 14]);
    assert_maps(union(), Untagged::Text("1".into()), b"\0\x021");
    assert_maps(union(), Untagged::Raw(ByteBuf::from([255])), &[4, 2, 255]);
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn a_decimal_has_the_bytes_of_its_unscaled_number(unscaled: i64, scale in 0..19_u32) {
        let (schema, value) = (field(decimal(19, scale)), Decimal::new(unscaled, scale));
        let bytes = datum(&schema, &One { value });
        let extended: Vec<u8> = std::iter::repeat_n(if unscaled < 0 { 255 } else { 0 }, 9 - bytes.len()).chain(bytes[1..].to_vec()).collect();
        prop_assert_eq!(extended, unscaled.to_be_bytes());
        prop_assert_eq!(decode::<One<Decimal>>(&schema, &schema, &bytes).unwrap().value, value);
    }

    #[test]
    fn arbitrary_text_is_a_logical_value_or_refused_in_little_memory(text in "[-+0-9eE.:TZ_]{0,24}") {
        for kind in [decimal(10, 2), logical("bytes", "big-decimal"), logical("int", "date"), logical("long", "timestamp-nanos")] {
            let schema = field(kind);
            if let Ok(bytes) = in_little_memory(|| encode(&[], &schema, &One { value: &text })) {
                prop_assert!(in_little_memory(|| decode::<One<String>>(&schema, &schema, &bytes)).is_ok());
            }
        }
    }
}

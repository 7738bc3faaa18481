//! Tests that what Confluent's Java deserializer reads is read, and that a user's own schema must still be valid.
//! `tests/interop` gives the same schemas to Java's parser.

use super::*;

fn lax(text: &str) -> crate::Result<Schema> {
    Schema::parse_lax(&AvroSchema::new(text).0)
}

#[test]
fn a_writers_names_defaults_and_comments_are_not_checked() {
    let reader = parse(json!({ "type": "record", "name": "E", "fields": [{ "name": "id", "type": "long" }] }));
    let mut refused_as_own = 0;
    for line in include_str!("../../../../tests/interop/lax_schemas.txt").lines().filter(|it| !it.starts_with('#')) {
        let (datum, schema) = line.split_once(' ').unwrap();
        let read = decode::<Value>(&lax(schema).unwrap(), &reader, &hex::decode(datum).unwrap());
        assert_eq!(read.unwrap(), json!({ "id": 7 }), "{schema}");
        refused_as_own += usize::from(Schema::parse(&AvroSchema::new(schema).0).is_err());
    }
    assert!(refused_as_own >= 9, "{refused_as_own}");
}

#[test]
fn an_alias_may_be_a_writers_invalid_name() {
    let writer = r#"{"type": "record", "name": "my-shop.Value", "fields": [{"name": "first-name", "type": "string"}]}"#;
    let fields = json!([{ "name": "value", "type": "string", "aliases": ["first-name"] }]);
    let reader = parse(json!({ "type": "record", "name": "Customer", "aliases": ["my-shop.Value"], "fields": fields }));
    assert!(reader.answers_to(Some("my-shop.Value")));
    assert_eq!(decode::<One<String>>(&lax(writer).unwrap(), &reader, b"\x02a").unwrap().value, "a");
}

#[test]
fn a_type_may_be_referred_to_by_its_alias() {
    let fields = json!([{ "name": "value", "type": ["null", "Old"] }]);
    let schema = parse(json!({ "type": "record", "name": "New", "aliases": ["Old"], "fields": fields }));
    assert_eq!(decode::<Value>(&schema, &schema, &[2, 0]).unwrap(), json!({ "value": { "value": null } }));
}

#[test]
fn a_whole_value_of_bytes_has_no_length_unless_oncebox_wrote_it() {
    let (schema, ours) = (parse(json!("bytes")), [Header::new(header::ENQUEUED_AT, "1")]);
    let read = |datum: &[u8], headers| super::super::decode::<Vec<u8>>(&schema, &schema, datum, headers).unwrap();
    assert_eq!(read(b"abc", Some(&[][..])), b"abc");
    assert_eq!(read(b"\x02a", Some(&[])), b"\x02a");
    assert_eq!(read(b"abc", Some(&ours)), b"abc");
    assert_eq!(read(&datum(&schema, &b"a".to_vec()), Some(&ours)), b"a");
}

#[test]
fn an_inner_record_may_have_another_name_where_no_other_can_be_meant() {
    let named = |name| json!({ "type": "record", "name": name, "fields": [{ "name": "value", "type": "int" }] });
    let seven = || One { value: 7 };
    assert_eq!(convert(named("Card"), seven(), named("Payment")), Ok(seven()));
    assert_eq!(convert(json!(["null", named("Card")]), seven(), json!(["null", named("Payment")])), Ok(Some(seven())));
    let either = field(json!([named("Card"), named("Cash")]));
    let error = decode::<Value>(&either, &field(named("Card")), &[2, 14]).unwrap_err().to_string();
    assert!(error.contains("`test.Cash` cannot be read as `test.Card`"), "{error}");
    assert!(decode::<Value>(&parse(named("Card")), &parse(named("Payment")), &[14]).is_err());
}

fn any_schema() -> impl Strategy<Value = Value> {
    let words = ["null", "int", "long", "string", "bytes", "A", "B", "record", ""];
    let logical = ["decimal", "big-decimal", "uuid", "date", "time-micros", "timestamp-nanos"];
    let number = prop_oneof![0..20_u64, any::<u32>().prop_map(u64::from), any::<u64>()];
    let leaf = prop_oneof![
        prop::sample::select(words.to_vec()).prop_map(Value::from),
        (prop::sample::select(vec!["bytes", "int", "long", "fixed"]), prop::sample::select(logical.to_vec()), number).prop_map(
            |(kind, logical, n)| json!({ "type": kind, "name": "F", "logicalType": logical, "precision": n, "scale": n, "size": n })
        ),
        Just(json!({ "type": "enum", "name": "B", "symbols": ["x"] })),
    ];
    leaf.prop_recursive(4, 12, 3, |inner| {
        let fields = prop::collection::vec(inner.clone().prop_map(|it| json!({ "name": "f", "type": it })), 0..3);
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            (inner, any::<bool>()).prop_map(
                |(it, is_map)| json!({ "type": if is_map { "map" } else { "array" }, "items": it, "values": it })
            ),
            fields.prop_map(|fields| json!({ "type": "record", "name": "A", "fields": fields })),
        ]
    })
}

proptest! {
    #![proptest_config(crate::seeded(512))]

    #[test]
    fn an_arbitrary_schema_and_datum_are_read_or_refused_within_a_memory_cap(
        schema in any_schema(),
        cut in 0..400_usize,
        bytes in prop::collection::vec(prop_oneof![0..5_u8, any::<u8>()], 0..24),
    ) {
        let text = schema.to_string();
        in_little_memory(|| lax(text.get(..cut).unwrap_or_default()).is_ok());
        if let Ok(schema) = in_little_memory(|| lax(&text)) {
            // 10,000 nulls in a `Value` take more than the usual cap.
            let (mut shown, mut read) = (false, false);
            let peak = allocation_counter::measure(|| {
                shown = show(&schema, &bytes).is_ok();
                read = super::super::decode::<Value>(&schema, &schema, &bytes, None).is_ok();
            });
            prop_assert!(peak.bytes_max < 2 << 20, "{}", peak.bytes_max);
            prop_assert!(shown || !read, "what a handler can read must be shown");
        }
    }
}

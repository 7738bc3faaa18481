//! Defines a Kafka header, the names of the headers that oncebox uses, and the JSON form in which the database stores
//! headers. That form keeps their order, repeated names, nulls and binary values.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Value, json};

use super::escape::unescape;

/// Carries the message id.
pub(crate) const ID: &str = "id";
/// Carries the `event_type` column.
pub(crate) const EVENT_TYPE: &str = "event-type";
/// Carries the enqueue time, as epoch milliseconds in decimal.
pub(crate) const ENQUEUED_AT: &str = "oncebox-enqueued-at";
/// Carries the schema's id where the value has no prefix.
pub(crate) const SCHEMA_ID: &str = "__value_schema_id";
/// The same for the key.
pub(crate) const KEY_SCHEMA_ID: &str = "__key_schema_id";
/// In CDC mode, carries the `headers` column as JSON: Debezium makes only one header of a column.
pub(crate) const PACKED: &str = "oncebox-headers";

/// One header of a Kafka record.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Header {
    pub(crate) name: String,
    pub(crate) value: Option<Vec<u8>>,
}

impl Header {
    pub(crate) fn new(name: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        Self { name: name.into(), value: Some(value.into()) }
    }

    pub(crate) fn size(&self) -> usize {
        self.name.len() + self.value().map_or(0, <[u8]>::len)
    }

    /// The header's name, which a record may repeat.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The header's bytes, unless it is null.
    pub fn value(&self) -> Option<&[u8]> {
        self.value.as_deref()
    }
}

/// Whether a user's event may have a header of this name.
pub(crate) fn check_name(name: &str) -> Result<(), String> {
    if [ID, EVENT_TYPE, ENQUEUED_AT, PACKED].contains(&name) {
        return Err(format!("the relay sets the header `{name}`; choose another name"));
    }
    if name.contains('\0') {
        return Err(format!("the header name `{name}` holds a NUL"));
    }
    Ok(())
}

/// The value of the last header with this name.
pub(crate) fn last<'h>(headers: &'h [Header], name: &str) -> Option<&'h [u8]> {
    headers.iter().rfind(|header| header.name == name)?.value()
}

/// Adds a header in place of all with its name.
pub(crate) fn set(headers: &mut Vec<Header>, header: Header) {
    headers.retain(|other| other.name != header.name);
    headers.push(header);
}

/// A header's text. Spring's header mapper may have written it as JSON, in quotes.
pub(crate) fn unquoted(value: &[u8]) -> Cow<'_, str> {
    let from_json = value.starts_with(b"\"").then(|| serde_json::from_slice::<String>(value).ok()).flatten();
    from_json.map_or_else(|| String::from_utf8_lossy(value), Cow::Owned)
}

/// Gives a record from the CDC connector the headers that a relay would have sent.
///
/// If the packed ones are corrupt they stay as they are, for the handler and the operator to see.
pub(crate) fn unpack(headers: &mut Vec<Header>) {
    let Some(packed) = headers.iter().find(|header| header.name == PACKED) else { return };
    // The connector sends text as the database stores it.
    let read = |json| from_json(&String::from_utf8_lossy(&unescape(json)));
    let Ok(mut own) = packed.value().map_or(Ok(Vec::new()), read) else { return };
    for column in headers.iter_mut().filter(|header| [ID, EVENT_TYPE].contains(&&*header.name)) {
        column.value = column.value().map(|text| unescape(text).into_owned());
    }
    own.retain(|header| header.name != ID);
    // A retry record brings the time of its original.
    let has_time = last(&own, ENQUEUED_AT).is_some();
    let is_wanted = |it: &Header| it.value.is_some() && it.name != PACKED && !(has_time && it.name == ENQUEUED_AT);
    own.extend(headers.drain(..).filter(is_wanted));
    *headers = own;
}

/// Writes `[name, value]` pairs, which keep order and repeats.
pub(crate) fn to_json(headers: &[Header]) -> String {
    let pair = |header: &Header| {
        let value = header.value().map(|bytes| match str::from_utf8(bytes) {
            // PostgreSQL's jsonb cannot hold NUL.
            Ok(text) if !text.contains('\0') => json!(text),
            _ => json!({ "base64": BASE64.encode(bytes) }),
        });
        json!([header.name, value])
    };
    headers.iter().map(pair).collect::<Value>().to_string()
}

/// Reads an object, as other languages insert it, or the pairs of [`to_json`].
pub(crate) fn from_json(text: &str) -> Result<Vec<Header>, String> {
    const SHAPE: &str = "expected an object, or an array of [name, value] pairs";
    let pairs: Vec<(String, Value)> = match serde_json::from_str(text).map_err(|error| error.to_string())? {
        Value::Null => Vec::new(),
        Value::Object(object) => object.into_iter().collect(),
        other => serde_json::from_value(other).map_err(|_| SHAPE)?,
    };
    let header = |(name, value): (String, Value)| {
        // Kafka's client would cut the name there, and PostgreSQL could not store it.
        if name.contains('\0') {
            return Err("a header's name holds a NUL".to_owned());
        }
        let value = match value {
            Value::Null => None,
            Value::String(text) => Some(text.into_bytes()),
            Value::Bool(_) | Value::Number(_) => Some(value.to_string().into_bytes()),
            other => {
                let bytes = other["base64"].as_str().and_then(|text| BASE64.decode(text).ok());
                Some(bytes.ok_or_else(|| format!(r#"header `{name}` must be text, null or {{"base64": "..."}}"#))?)
            }
        };
        Ok(Header { name, value })
    };
    pairs.into_iter().map(header).collect()
}

#[cfg(all(test, feature = "kafka"))]
mod tests {
    use super::*;

    #[test]
    fn repeats_nulls_and_binary_values_survive_the_json_form() {
        let headers = vec![
            Header::new("a", "é"),
            Header::new("a", [0, 0, 0, 2]),
            Header::new("b", [0xff]),
            Header::new("empty", ""),
            Header { name: "null".into(), value: None },
        ];
        assert_eq!(from_json(&to_json(&headers)), Ok(headers));
    }

    #[test]
    fn an_object_of_scalars_is_read_as_text() {
        let headers = from_json(r#"{"a": "x", "n": 7}"#);
        assert_eq!(headers, Ok(vec![Header::new("a", "x"), Header::new("n", "7")]));
    }

    #[test]
    fn packed_headers_come_first_and_keep_their_time_but_cannot_change_the_id() {
        let packed = Header::new(PACKED, r#"[["id", "other"], ["oncebox-enqueued-at", "1"], ["a", null]]"#);
        let null = |name: &str| Header { name: name.into(), value: None };
        let mut headers = vec![Header::new(ID, "7"), null(EVENT_TYPE), Header::new(ENQUEUED_AT, "2"), packed];
        unpack(&mut headers);
        assert_eq!(headers, [Header::new(ENQUEUED_AT, "1"), null("a"), Header::new(ID, "7")]);
    }

    #[test]
    fn other_shapes_are_refused() {
        for text in ["[1, 2]", r#""x""#, r#"{"a": ["b"]}"#, r#"{"a\u0000": "b"}"#, r#"{"a": {"base64": "?"}}"#] {
            assert!(from_json(text).is_err(), "{text}");
        }
    }
}

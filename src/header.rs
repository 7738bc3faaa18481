//! Kafka headers, and their JSON form in the database.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Value, json};

/// Carries the message id.
pub(crate) const ID: &str = "id";
/// Carries the `event_type` column.
pub(crate) const EVENT_TYPE: &str = "event-type";
/// Carries the enqueue time, as epoch milliseconds in decimal.
pub(crate) const ENQUEUED_AT: &str = "oncebox-enqueued-at";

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
    #[cfg(feature = "kafka")]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The header's bytes, unless it is null.
    pub fn value(&self) -> Option<&[u8]> {
        self.value.as_deref()
    }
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
#[cfg(feature = "kafka")]
pub(crate) fn from_json(text: &str) -> Result<Vec<Header>, String> {
    const SHAPE: &str = "expected an object, or an array of [name, value] pairs";
    let pairs: Vec<(String, Value)> = match serde_json::from_str(text).map_err(|error| error.to_string())? {
        Value::Null => Vec::new(),
        Value::Object(object) => object.into_iter().collect(),
        other => serde_json::from_value(other).map_err(|_| SHAPE)?,
    };
    let header = |(name, value): (String, Value)| {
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
    fn other_shapes_are_refused() {
        for text in ["[1, 2]", r#""x""#, r#"{"a": ["b"]}"#, r#"{"a": {"base64": "?"}}"#] {
            assert!(from_json(text).is_err(), "{text}");
        }
    }
}

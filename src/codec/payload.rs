//! Shows a stored record's bytes in a form that a person can read: as Avro, Protobuf, JSON or text, or else in
//! hexadecimal. It never fails, and always keeps the exact bytes too.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::framing::Part;
use super::registry::{Framed, WriterSchemas};
use super::writer::WriterSchema;
use super::{avro, json};
use crate::model::header::{self, Header};
use crate::model::retry::headers::origin;
use crate::model::text::sanitize;
use crate::{BoxError, Registry, Settings};

/// A record's value, decoded as far as it can be.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Payload {
    /// `avro`, `protobuf`, `json`, `text`, `bytes`, `tombstone` or `erased`.
    pub format: &'static str,
    /// The event, if it is decoded, as a handler's `Value` would have it. A JSON number may be rounded here, and is
    /// serialized as it was written.
    #[serde(skip)]
    pub value: Option<Value>,
    #[serde(rename = "value")]
    exact_value: Option<Box<RawValue>>,
    /// The event as indented JSON in which times are text too, the text, or the bytes in hexadecimal.
    pub text: String,
    /// The exact bytes, unless there are none.
    pub base64: Option<String>,
    /// How many bytes there are.
    pub size: usize,
    /// Why bytes that name a schema are not decoded.
    pub note: Option<String>,
}

impl Payload {
    pub(crate) fn absent(format: &'static str) -> Self {
        Self { format, value: None, exact_value: None, text: String::new(), base64: None, size: 0, note: None }
    }

    /// `headers_json` is in the form that the database stores. With no `bytes` the record is a tombstone.
    pub(crate) async fn decode(
        topic: &str,
        headers_json: Option<&str>,
        bytes: Option<&[u8]>,
        settings: &Settings,
    ) -> Self {
        let Some(bytes) = bytes else { return Self::absent("tombstone") };
        let headers = headers_json.and_then(|json| header::from_json(json).ok()).unwrap_or_default();
        let decoded = match Part::Value.unframe(&headers, bytes) {
            Ok(_) => Self::by_schema(topic, &headers, bytes, settings)
                .await
                .map_err(|error| Some(sanitize(&error.to_string()))),
            Err(_) => Self::json(bytes).map_err(|_| None),
        };
        let is_plain = |text: &&str| !text.contains(|c: char| c.is_control() && !c.is_whitespace());
        let shown = match (decoded, str::from_utf8(bytes).ok().filter(is_plain)) {
            (Ok(decoded), _) => decoded,
            (Err(_), Some(text)) => Self { text: text.to_owned(), ..Self::absent("text") },
            (Err(note), None) => Self { text: hex::encode(bytes), note, ..Self::absent("bytes") },
        };
        Self { base64: Some(BASE64.encode(bytes)), size: bytes.len(), ..shown }
    }

    /// [`text`](Self::text) on one line, if it is JSON.
    pub(crate) fn into_line(self) -> String {
        if self.exact_value.is_some() { json::lay_out(&self.text, false) } else { self.text }
    }

    fn json(bytes: &[u8]) -> Result<Self, BoxError> {
        let exact = json::lay_out(json::decode::<Box<RawValue>>(bytes)?.get(), false);
        let (value, text) = (exact.parse().ok(), json::lay_out(&exact, true));
        Ok(Self { value, text, exact_value: Some(RawValue::from_string(exact)?), ..Self::absent("json") })
    }

    fn of(format: &'static str, value: Value, readable: &Value) -> Result<Self, BoxError> {
        let exact_value = Some(serde_json::value::to_raw_value(&value)?);
        Ok(Self { value: Some(value), exact_value, text: format!("{readable:#}"), ..Self::absent(format) })
    }

    async fn by_schema(topic: &str, headers: &[Header], bytes: &[u8], settings: &Settings) -> Result<Self, BoxError> {
        // A copy for a retry topic has the subject of its original.
        let original = origin(headers).map(|(topic, _)| topic);
        let framed = Framed { topic: Some(original.as_deref().unwrap_or(topic)), part: Part::Value, headers, bytes };
        let (writer, datum) = WriterSchemas::new(Registry::new(settings)?).writer_of(framed).await??;
        let decoded = match &*writer {
            WriterSchema::Avro(schema) => avro::show(schema, datum).and_then(|readable| {
                let value = avro::decode(schema, schema, datum, None).unwrap_or_else(|_| readable.clone());
                Self::of("avro", value, &readable)
            }),
            WriterSchema::Json(_) => Self::json(datum),
            #[cfg(feature = "protobuf")]
            WriterSchema::Protobuf(messages) => {
                messages.show(headers, datum).and_then(|it| Self::of("protobuf", it.clone(), &it))
            }
        };
        decoded.map_err(|error| format!("cannot decode the record: {error}").into())
    }
}

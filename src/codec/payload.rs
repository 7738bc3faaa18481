//! Shows a stored record's bytes in a form that a person can read: as Avro, JSON or text, or else in hexadecimal. It
//! never fails, and always keeps the exact bytes too.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::Serialize;
use serde_json::Value;

use super::avro;
use super::avro::framing::{SchemaId, unframe};
use crate::model::header;
use crate::model::text::sanitize;
use crate::{Registry, Settings};

/// A record's value, decoded as far as it can be.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Payload {
    /// `avro`, `json`, `text`, `bytes`, `tombstone` or `erased`.
    pub format: &'static str,
    /// The event, if it is Avro or JSON.
    pub value: Option<Value>,
    /// The event as indented JSON, the text, or the bytes in hexadecimal.
    pub text: String,
    /// The exact bytes, unless there are none.
    pub base64: Option<String>,
    /// How many bytes there are.
    pub size: usize,
    /// Why bytes that look like Avro are not decoded.
    pub note: Option<String>,
}

impl Payload {
    pub(crate) fn absent(format: &'static str) -> Self {
        Self { format, value: None, text: String::new(), base64: None, size: 0, note: None }
    }

    /// `headers_json` is in the form that the database stores. With no `bytes` the record is a tombstone.
    pub(crate) async fn decode(headers_json: Option<&str>, bytes: Option<&[u8]>, settings: &Settings) -> Self {
        let Some(bytes) = bytes else { return Self::absent("tombstone") };
        let headers = headers_json.and_then(|json| header::from_json(json).ok()).unwrap_or_default();
        let raw = Self { base64: Some(BASE64.encode(bytes)), size: bytes.len(), ..Self::absent("bytes") };
        let (format, decoded) = match unframe(&headers, bytes) {
            Ok((id, datum)) => ("avro", from_avro(id, datum, settings).await.map_err(Some)),
            Err(_) => ("json", serde_json::from_slice(bytes).map_err(|_| None)),
        };
        let is_plain = |text: &&str| !text.contains(|c: char| c.is_control() && !c.is_whitespace());
        match (decoded, str::from_utf8(bytes).ok().filter(is_plain)) {
            (Ok(value), _) => Self { format, text: format!("{value:#}"), value: Some(value), ..raw },
            (Err(_), Some(text)) => Self { format: "text", text: text.to_owned(), ..raw },
            (Err(note), None) => Self { text: hex::encode(bytes), note, ..raw },
        }
    }
}

async fn from_avro(id: SchemaId, datum: &[u8], settings: &Settings) -> Result<Value, String> {
    let schema = async { Registry::new(settings)?.schema_by_id(id).await }.await.map_err(|error| error.to_string())?;
    let schema = schema.map_err(|miss| miss.to_string())?;
    avro::to_json(&schema, datum).map_err(|error| sanitize(&format!("cannot decode the record: {error}")))
}

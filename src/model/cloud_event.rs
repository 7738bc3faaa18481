//! Reads and writes CloudEvents by their Kafka binding.
//!
//! In binary mode the attributes are `ce_` headers, and the value is the data. In structured mode the value is one JSON
//! object that has both. A structured event is read by turning it into a binary one.

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::value::{RawValue, to_raw_value};

use super::header::{self, Header};
use crate::Record;

pub(crate) const CONTENT_TYPE: &str = "content-type";
const PREFIX: &str = "ce_";
const STRUCTURED: &str = "application/cloudevents";
const STRUCTURED_AS_JSON: &str = "application/cloudevents+json";

/// How a CloudEvent is laid out in a Kafka record. A consumer reads both.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ContentMode {
    /// The attributes are headers, and the value is the event as it would be without them.
    Binary,
    /// The value is a JSON object with the attributes and the event.
    Structured,
}

/// The record in binary mode. `None` if it is no CloudEvent, and an error if it is a broken one.
pub(crate) fn read(record: &Record) -> Option<Result<Cow<'_, Record>, String>> {
    let media_type = media_type(&record.headers).unwrap_or_default();
    let event = if media_type == STRUCTURED_AS_JSON {
        from_structured(record).map(Cow::Owned)
    } else if media_type.starts_with(STRUCTURED) {
        Err(format!("its format is {media_type}, and only {STRUCTURED_AS_JSON} is read"))
    } else {
        record.header("ce_specversion").map(|_| Ok(Cow::Borrowed(record)))?
    };
    let checked = event.and_then(|event| {
        let missing =
            ["specversion", "id", "source", "type"].into_iter().find(|name| attribute(&event, name).is_none());
        missing.map_or(Ok(event), |name| Err(format!("it lacks the attribute `{name}`")))
    });
    Some(checked.map_err(|why| format!("the CloudEvent is invalid: {why}")))
}

/// Of an event in binary mode.
pub(crate) fn attribute<'r>(event: &'r Record, name: &str) -> Option<Cow<'r, str>> {
    let value = event.header(&header_for(name)).filter(|value| str::from_utf8(value).is_ok())?;
    Some(header::unquoted(value)).filter(|text| !text.is_empty())
}

/// An id is unique only within its source. That is a URI, which has no space.
pub(crate) fn message_id(record: &Record) -> Option<String> {
    let event = read(record)?.ok()?;
    Some(format!("{} {}", attribute(&event, "source")?.replace(' ', "%20"), attribute(&event, "id")?))
}

fn header_for(attribute: &str) -> String {
    if attribute == "datacontenttype" { CONTENT_TYPE.to_owned() } else { format!("{PREFIX}{attribute}") }
}

/// Without parameters such as the character set.
fn media_type(headers: &[Header]) -> Option<String> {
    let text = header::unquoted(header::last(headers, CONTENT_TYPE)?);
    Some(text.split(';').next()?.trim().to_ascii_lowercase())
}

fn is_json(media_type: &str) -> bool {
    media_type.ends_with("/json") || media_type.ends_with("+json")
}

fn from_structured(record: &Record) -> Result<Record, String> {
    let members: BTreeMap<String, &RawValue> =
        serde_json::from_slice(record.payload().unwrap_or_default()).map_err(|error| error.to_string())?;
    // A null attribute counts as absent. Null data is an event, and no tombstone.
    let null_data = members.get("data").copied();
    let mut members: BTreeMap<_, _> = members.into_iter().filter(|(_, value)| value.get() != "null").collect();
    let (data, encoded) = (members.remove("data"), members.remove("data_base64"));
    let is_attribute = |header: &Header| header.name.starts_with(PREFIX) || header.name == CONTENT_TYPE;
    let mut headers: Vec<_> = record.headers.iter().filter(|header| !is_attribute(header)).cloned().collect();
    // A string keeps its quotes, which `attribute` takes off.
    headers.extend(members.into_iter().map(|(name, value)| Header::new(header_for(&name), value.get())));
    let payload = match (data.map(RawValue::get), encoded) {
        (Some(json), _) if media_type(&headers).is_none_or(|it| is_json(&it)) => Some(json.into()),
        (Some(text), _) => Some(header::unquoted(text.as_bytes()).into_owned().into()),
        (None, Some(text)) => {
            Some(BASE64.decode(&*header::unquoted(text.get().as_bytes())).map_err(|_| "`data_base64` is not Base64")?)
        }
        (None, None) => null_data.map(|null| null.get().into()),
    };
    let Record { partition, offset, timestamp_ms, .. } = *record;
    Ok(Record {
        topic: record.topic.clone(),
        partition,
        offset,
        timestamp_ms,
        key: record.key.clone(),
        payload,
        headers,
    })
}

/// What all CloudEvents of one outbox have in common.
pub(crate) struct Context {
    pub source: String,
    pub event_type: String,
    pub mode: ContentMode,
}

impl Context {
    /// Makes a record a CloudEvent. Its own `ce_` headers are further attributes. A tombstone is always in binary mode,
    /// since its value must stay null.
    pub(crate) fn write(
        &self,
        id: &str,
        headers: &mut Vec<Header>,
        payload: &mut Option<Vec<u8>>,
    ) -> Result<(), String> {
        for (name, value) in [("specversion", "1.0"), ("id", id), ("source", &self.source), ("type", &self.event_type)]
        {
            header::set(headers, Header::new(header_for(name), value));
        }
        if header::last(headers, "ce_time").is_none() {
            let now = chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Millis, true);
            headers.push(Header::new("ce_time", now));
        }
        let mut members = BTreeMap::new();
        for header in &*headers {
            let content_type = (header.name == CONTENT_TYPE).then_some("datacontenttype");
            let Some(name) = header.name.strip_prefix(PREFIX).or(content_type) else { continue };
            let is_name =
                !["", "data"].contains(&name) && name.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9'));
            let text = header.value().and_then(|value| str::from_utf8(value).ok()).filter(|_| is_name);
            let text = text.and_then(|text| to_raw_value(text).ok()).ok_or_else(|| {
                format!(
                    "the attribute `{name}` needs text, and a name of lower-case letters and digits other than `data`"
                )
            })?;
            members.insert(name, text);
        }
        let Some(data) = payload.as_mut().filter(|_| self.mode == ContentMode::Structured) else { return Ok(()) };
        let json = media_type(headers).filter(|it| is_json(it)).and_then(|_| serde_json::from_slice(data).ok());
        match json {
            Some(json) => members.insert("data", json),
            None => {
                members.insert("data_base64", to_raw_value(&BASE64.encode(&data)).map_err(|error| error.to_string())?)
            }
        };
        *data = serde_json::to_vec(&members).map_err(|error| error.to_string())?;
        headers.retain(|header| !header.name.starts_with(PREFIX));
        header::set(headers, Header::new(CONTENT_TYPE, format!("{STRUCTURED_AS_JSON}; charset=UTF-8")));
        Ok(())
    }
}

#[cfg(all(test, feature = "kafka"))]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn record(headers: Vec<Header>, payload: Option<Vec<u8>>) -> Record {
        Record { topic: "t".into(), partition: 0, offset: 0, timestamp_ms: None, key: None, payload, headers }
    }

    fn structured(members: &str) -> Record {
        let json = format!(r#"{{"specversion": "1.0", "source": "/shop", "type": "paid", {members}}}"#);
        record(vec![Header::new(CONTENT_TYPE, "Application/CloudEvents+JSON; charset=utf-8")], Some(json.into()))
    }

    #[test]
    fn structured_data_is_read_by_its_content_type_with_its_numbers_as_written() {
        for (members, data) in [
            (r#""data": {"n": 1.10}"#, Some(r#"{"n": 1.10}"#)),
            (r#""data": "a", "datacontenttype": "application/vnd.shop+json""#, Some(r#""a""#)),
            (r#""data": "<a/>", "datacontenttype": "text/xml""#, Some("<a/>")),
            (r#""data_base64": "YQ==", "data": null"#, Some("a")),
            (r#""data": null"#, Some("null")),
            (r#""subject": null"#, None),
        ] {
            let record = structured(&format!(r#""id": "7", {members}"#));
            assert_eq!(read(&record).unwrap().unwrap().payload(), data.map(str::as_bytes));
            assert_eq!(message_id(&record).unwrap(), "/shop 7");
        }
    }

    #[test]
    fn a_broken_event_is_told_from_a_record_that_is_none() {
        assert!(read(&record(vec![Header::new("ce_id", "7")], None)).is_none());
        for (members, why) in
            [(r#""id": """#, "attribute `id`"), (r#""id": "7", "data_base64": "?""#, "Base64"), ("", "line 1")]
        {
            let error = read(&structured(members)).unwrap().unwrap_err();
            assert!(error.contains(why), "{error}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn what_is_written_is_read_in_either_mode(id in "[a-z\\\\ é]{1,8}", data: Option<Vec<u8>>, is_structured: bool) {
            let mode = if is_structured { ContentMode::Structured } else { ContentMode::Binary };
            let (mut headers, mut payload) = (vec![Header::new("ce_subject", "order-7")], data.clone());
            Context { source: "/shop".into(), event_type: "paid".into(), mode }.write(&id, &mut headers, &mut payload).unwrap();
            let record = record(headers, payload);
            prop_assert_eq!(&read(&record).unwrap().unwrap().payload, &data);
            prop_assert_eq!(message_id(&record), Some(format!("/shop {id}")));
            prop_assert_eq!(record.cloud_event_attribute("subject"), Some("order-7".to_owned()));
        }

        #[test]
        fn arbitrary_members_are_read_or_refused_in_little_memory(
            members in r#"("(id|data|data_base64|datacontenttype)": ?("[a=\\]{0,4}"|null|1|\[*\]*|\{\}),?){0,5}"#
        ) {
            let record = structured(&members);
            if let Some(Ok(event)) = crate::in_little_memory(|| read(&record)) {
                prop_assert!(event.payload().unwrap_or_default().len() <= members.len());
            }
        }
    }
}

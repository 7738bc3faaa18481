//! Shows Avro keys as their values, and finds the bytes of a key whose value a person has typed.

use std::collections::BTreeSet;

use serde_json::Value;

use super::avro::{self, Schema};
use super::definition::Format;
use super::framing::{self, Part};
use super::registry::{Framed, WriterSchemas};
use crate::{Registry, Result};

/// The newest versions of a key's subject that are tried. A key's schema hardly ever changes.
const MAX_VERSIONS: usize = 20;

/// The key as JSON, or `None` if it is no Avro.
pub(crate) async fn show(schemas: &WriterSchemas, topic: &str, key: &[u8]) -> Result<Option<String>> {
    let written = schemas.writer_of(Framed { topic: Some(topic), part: Part::Key, headers: &[], bytes: key }).await?;
    let Ok((writer, datum)) = written else { return Ok(None) };
    let Ok(schema) = writer.avro() else { return Ok(None) };
    // Only a value that gives these bytes again can be typed back. That also leaves out a number of 8 bytes which starts
    // like a schema id by chance.
    let forms = [avro::show(schema, datum), avro::decode(schema, schema, datum, None)];
    let value = forms.into_iter().flatten().find(|value| avro::encode(&[], schema, value).is_ok_and(|it| it == datum));
    Ok(value.map(|value| value.to_string()))
}

/// The keys that `text` stands for in the key schemas of these topics.
///
/// It may be the key as [`show`] gives it, a string without its quotes, or the value of a record's only field.
pub(crate) async fn encodings(registry: &Registry, topics: &[String], text: &str) -> Result<Vec<Vec<u8>>> {
    let values: Vec<Value> = text.parse().into_iter().chain([text.into()]).collect();
    let mut keys = Vec::new();
    for (subject, versions) in key_subjects(registry, topics).await? {
        for version in versions.into_iter().rev().take(MAX_VERSIONS) {
            let Ok((id, definition)) = registry.version(&subject, Some(version)).await? else { continue };
            let (Some(id), Format::Avro, Ok(schema)) = (id, definition.format, Schema::parse_lax(&definition)) else {
                continue;
            };
            let in_record = |value: &Value| Some(Value::from_iter([(schema.only_field()?, value.clone())]));
            for value in values.iter().flat_map(|value| [Some(value.clone()), in_record(value)]).flatten() {
                keys.extend(avro::encode(&framing::mark(id), &schema, &value).ok().filter(|key| !keys.contains(key)));
            }
        }
    }
    Ok(keys)
}

/// The subjects of these topics' keys, in any context, each with its versions.
async fn key_subjects(registry: &Registry, topics: &[String]) -> Result<Vec<(String, Vec<u32>)>> {
    let wanted: BTreeSet<_> = topics.iter().map(|topic| Part::Key.subject(topic)).collect();
    let mut listed = BTreeSet::from_iter(registry.subjects().await?);
    listed.retain(|subject| {
        wanted.contains(subject.strip_prefix(":.").and_then(|rest| rest.split_once(':')).map_or(&**subject, |it| it.1))
    });
    let mut found = Vec::new();
    // A list may be cut short: Apicurio's ends after 1,000 subjects. It also omits those that the client may not read.
    for subject in listed.union(&wanted) {
        match registry.versions(subject).await {
            Err(error) if error.is_temporary() || listed.contains(subject) => return Err(error),
            versions => found.push((subject.clone(), versions.unwrap_or_default())),
        }
    }
    Ok(found)
}

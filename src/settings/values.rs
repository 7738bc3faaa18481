//! Parses single values as people write them, in a file or in the environment: lists, whole numbers, durations and
//! Kafka properties. A type here that may hold a secret hides it from `Debug`.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use config::{Value, ValueKind};
use serde::de::value::StrDeserializer;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};

use super::Secret;

/// librdkafka properties. Their values may be secrets, so `Debug` shows the names alone.
#[derive(Clone, Default)]
pub(crate) struct Properties(pub BTreeMap<String, String>);

impl Properties {
    /// For `sasl.password.file` and its like, the property whose value is in the file. Only secrets have this form,
    /// since some of librdkafka's own names end in `.file` too.
    pub(crate) fn secret_in_file(name: &str) -> Option<&str> {
        let endings = [".password", ".passphrase", ".secret", ".pem", ".username", ".client.id"];
        name.strip_suffix(".file").filter(|name| endings.iter().any(|ending| name.ends_with(ending)))
    }
}

impl fmt::Debug for Properties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

impl<'de> Deserialize<'de> for Properties {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut entries = Vec::new();
        flatten(String::new(), Value::deserialize(deserializer)?, &mut entries);
        if entries.iter().any(|(name, _)| name.is_empty()) {
            return Err(D::Error::custom("expected librdkafka property names with their values"));
        }
        // The environment spells `linger.ms` as `linger-ms`, and must win over the file.
        entries.sort_by_key(|(name, _)| name.contains('-'));
        let mut properties = BTreeMap::new();
        for (name, value) in entries.into_iter().map(|(name, value)| (name.replace('-', "."), value)) {
            properties.remove(&format!("{name}.file"));
            properties.insert(name, value);
        }
        Ok(Self(properties))
    }
}

/// TOML reads an unquoted `linger.ms = 5` as a nested table.
fn flatten(name: String, value: Value, entries: &mut Vec<(String, String)>) {
    match value.kind {
        // `{name:value}` is a key with no value, and is kept so that the check can refuse it.
        ValueKind::Nil if !name.contains([':', '=']) => {}
        ValueKind::Table(table) => {
            for (part, value) in table {
                flatten(if name.is_empty() { part } else { format!("{name}.{part}") }, value, entries);
            }
        }
        _ => entries.push((name, list(value).join(","))),
    }
}

fn list(value: Value) -> Vec<String> {
    match value.kind {
        ValueKind::Nil => Vec::new(),
        ValueKind::Array(items) => items.iter().map(Value::to_string).collect(),
        _ => vec![value.to_string()],
    }
}

/// A list, or one text with commas as the environment must give it.
pub(super) fn comma_list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let text = list(Value::deserialize(deserializer)?).join(",");
    // A broker's IPv6 address is in brackets too.
    let items = text.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(&text).split(',').map(str::trim);
    Ok(items.filter(|item| !item.is_empty()).map(str::to_owned).collect())
}

/// Several URLs may be a list, or one text with commas.
pub(super) fn urls<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Secret>, D::Error> {
    match Value::deserialize(deserializer)? {
        urls @ Value { kind: ValueKind::Array(_), .. } => Ok(Some(Secret::Text(list(urls).join(",")))),
        other => Option::deserialize(other).map_err(D::Error::custom),
    }
}

pub(super) fn brokers<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let brokers = comma_list(deserializer)?;
    let brokers: Vec<_> = brokers.iter().map(|broker| broker.trim_end_matches('/')).collect();
    Ok(Some(brokers.join(",")).filter(|brokers| !brokers.is_empty()))
}

/// A YAML section whose keys are all commented out is null.
pub(super) fn section<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// One of an enum's values. The `config` crate's own error would not list them.
pub(super) fn choice<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<T, D::Error> {
    let text = Value::deserialize(deserializer)?.to_string();
    T::deserialize(StrDeserializer::<serde::de::value::Error>::new(text.trim())).map_err(D::Error::custom)
}

pub(super) fn some_choice<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    choice(deserializer).map(Some)
}

/// The `config` crate would read `off` as 0, which for a retention means the opposite.
pub(super) fn whole<'de, D: Deserializer<'de>, T: FromStr>(deserializer: D) -> Result<T, D::Error> {
    let digits = Value::deserialize(deserializer)?.to_string().trim().replace('_', "");
    digits.parse().map_err(|_| D::Error::custom("expected a whole number within range, with no unit"))
}

pub(super) fn some_whole<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u32>, D::Error> {
    whole(deserializer).map(Some)
}

pub(super) fn millis<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    whole(deserializer).map(Duration::from_millis)
}

pub(super) fn millis_list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Duration>, D::Error> {
    let parse = |item: &String| {
        let not_millis = |_| D::Error::custom(format!("`{item}` is not a number of milliseconds"));
        item.parse().map(Duration::from_millis).map_err(not_millis)
    };
    comma_list(deserializer)?.iter().map(parse).collect()
}

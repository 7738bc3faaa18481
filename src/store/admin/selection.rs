//! This module has [`Selection`], the conditions with which an operator picks rows to list or to change.
//!
//! A selection is plain data and has no SQL. Its text goes into the audit log, which `forget` does not
//! reach. So it shows neither a key nor a pattern, which come from messages and may be personal.

use std::fmt;
use std::ops::RangeInclusive;

use chrono::{DateTime, Utc};
use sha2::{Digest, Sha256};

use crate::model::names::stored_id;
use crate::model::text::{bytes_from_text, sanitize};
use crate::{Cause, Error, ErrorKind, Result};

/// Picks dead letters, held keys or outbox rows. A row must meet every condition.
///
/// ```
/// oncebox::operator::Selection::all().consumer("billing").error("timed out");
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[must_use]
pub struct Selection {
    pub(crate) ids: Vec<i64>,
    /// A row must have one of these, unless there are none.
    pub(crate) message_ids: Vec<String>,
    pub(crate) consumer: Option<String>,
    pub(crate) topic: Option<String>,
    pub(crate) key: Option<Vec<u8>>,
    /// Whether a person has typed the key, which may then be the value of an Avro key.
    pub(crate) is_key_typed: bool,
    /// Further bytes that the key may have.
    pub(crate) encoded_keys: Vec<Vec<u8>>,
    pub(crate) error: Option<String>,
    pub(crate) cause: Option<String>,
    pub(crate) pattern: Option<String>,
    pub(crate) since: Option<DateTime<Utc>>,
    pub(crate) until: Option<DateTime<Utc>>,
    pub(crate) partition: Option<i32>,
    pub(crate) offsets: Option<RangeInclusive<i64>>,
    /// A row may have either the key or the message id.
    pub(crate) key_or_id: bool,
}

impl Selection {
    /// Every row.
    pub fn all() -> Self {
        Self::default()
    }

    /// The row with this id. Call it again for more rows.
    pub fn id(mut self, id: i64) -> Self {
        self.ids.push(id);
        self
    }

    /// The rows of this message.
    pub fn message_id(self, id: impl AsRef<[u8]>) -> Self {
        Self { message_ids: vec![stored_id(id.as_ref()).into_owned()], ..self }
    }

    /// The rows of this consumer.
    pub fn consumer(self, name: &str) -> Self {
        Self { consumer: Some(sanitize(name)), ..self }
    }

    /// The rows of this topic.
    pub fn topic(self, name: &str) -> Self {
        Self { topic: Some(sanitize(name)), ..self }
    }

    /// The sent events, dead letters or held keys of this partition.
    pub fn partition(self, number: i32) -> Self {
        Self { partition: Some(number), ..self }
    }

    /// Those at these offsets.
    pub fn offsets(self, offsets: RangeInclusive<i64>) -> Self {
        Self { offsets: Some(offsets), ..self }
    }

    /// The rows with this key.
    pub fn key(self, key: impl AsRef<[u8]>) -> Self {
        Self { key: Some(key.as_ref().to_vec()), is_key_typed: false, ..self }
    }

    /// Like [`key`](Self::key), for one that is written as reports show it: its text, `base64:` and its bytes, or
    /// the value of an Avro key. That value may lack its quotes, and its record if that has one field.
    pub fn shown_key(self, key: &str) -> Result<Self> {
        let refusal = || Error::new(ErrorKind::Refused, "the key starts with `base64:`, and the rest is not Base64");
        let bytes = bytes_from_text(key).ok_or_else(refusal)?;
        Ok(Self { is_key_typed: bytes == key.as_bytes(), ..self.key(bytes) })
    }

    /// The rows whose last error holds this text, in upper or lower case.
    pub fn error(self, text: &str) -> Self {
        Self { error: Some(sanitize(text)), ..self }
    }

    /// The dead letters with this cause.
    pub fn cause(self, cause: Cause) -> Self {
        Self { cause: Some(cause.name().to_owned()), ..self }
    }

    /// The dead letters of one [`DeadLetterGroup`](super::dead_letters::DeadLetterGroup).
    pub fn pattern(self, pattern: &str) -> Self {
        Self { pattern: Some(sanitize(pattern)), ..self }
    }

    /// The rows that were enqueued, were queued, became dead letters or are scheduled for this time or later.
    pub fn since(self, time: DateTime<Utc>) -> Self {
        Self { since: Some(time), ..self }
    }

    /// The rows from before this time.
    pub fn until(self, time: DateTime<Utc>) -> Self {
        Self { until: Some(time), ..self }
    }
}

/// As the audit log keeps it. A key or a pattern may be personal, so only its digest is shown.
impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ids = self.ids.iter().map(i64::to_string).collect::<Vec<_>>().join(",");
        let digest = |bytes: &[u8]| hex::encode(Sha256::digest(bytes));
        let parts = [
            ("id", Some(ids).filter(|ids| !ids.is_empty())),
            ("message-id", Some(self.message_ids.join(",")).filter(|_| !self.message_ids.is_empty())),
            ("consumer", self.consumer.clone()),
            ("topic", self.topic.clone()),
            ("partition", self.partition.map(|number| number.to_string())),
            ("offsets", self.offsets.as_ref().map(|offsets| format!("{}-{}", offsets.start(), offsets.end()))),
            ("key-sha256", self.key.as_deref().map(digest)),
            ("error", self.error.clone()),
            ("cause", self.cause.clone()),
            ("pattern-sha256", self.pattern.as_ref().map(|pattern| digest(pattern.as_bytes()))),
            ("since", self.since.map(|time| time.to_rfc3339())),
            ("until", self.until.map(|time| time.to_rfc3339())),
        ];
        let parts: Vec<_> = parts.into_iter().filter_map(|(name, value)| Some(format!("{name}={}", value?))).collect();
        f.write_str(&if parts.is_empty() { "all".to_owned() } else { sanitize(&parts.join(" ")) })
    }
}

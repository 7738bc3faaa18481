//! Defines a Kafka record as handlers and operators see it. It keeps the bytes as they came, and names the topic,
//! partition and offset where it was first read, even after a retry.

use std::time::{Duration, SystemTime};

use super::cloud_event;
use super::header::{self, Header};

/// A Kafka record, byte for byte, and where it was first read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    pub(crate) topic: String,
    pub(crate) partition: i32,
    pub(crate) offset: i64,
    pub(crate) timestamp_ms: Option<i64>,
    pub(crate) key: Option<Vec<u8>>,
    pub(crate) payload: Option<Vec<u8>>,
    pub(crate) headers: Vec<Header>,
}

impl Record {
    /// The original topic, never a retry topic or the DLT.
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// The partition in the original topic.
    pub fn partition(&self) -> i32 {
        self.partition
    }

    /// The offset in the original topic.
    pub fn offset(&self) -> i64 {
        self.offset
    }

    /// The record's Kafka timestamp.
    pub fn timestamp(&self) -> Option<SystemTime> {
        let since_epoch = Duration::from_millis(self.timestamp_ms?.try_into().ok()?);
        SystemTime::UNIX_EPOCH.checked_add(since_epoch)
    }

    /// The key, unless it is null.
    pub fn key(&self) -> Option<&[u8]> {
        self.key.as_deref()
    }

    /// The undecoded value, unless the record is a tombstone.
    pub fn payload(&self) -> Option<&[u8]> {
        self.payload.as_deref()
    }

    /// All headers, in order.
    pub fn headers(&self) -> &[Header] {
        &self.headers
    }

    /// The value of the last header with this name.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        header::last(&self.headers, name)
    }

    /// An attribute such as `source`, `subject` or `time`, if the record is a CloudEvent in either mode and has it.
    pub fn cloud_event_attribute(&self, name: &str) -> Option<String> {
        cloud_event::attribute(&*cloud_event::read(self)?.ok()?, name).map(String::from)
    }

    /// When the event was enqueued, or else when Kafka got it.
    pub(crate) fn enqueued_at(&self) -> Option<SystemTime> {
        let stated = self.header(header::ENQUEUED_AT).and_then(|text| str::from_utf8(text).ok()?.parse().ok());
        stated.and_then(|millis| SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(millis))).or(self.timestamp())
    }

    pub(crate) fn size(&self) -> usize {
        let headers: usize = self.headers.iter().map(|header| size_of::<Header>() + header.size()).sum();
        headers + self.key().map_or(0, <[u8]>::len) + self.payload().map_or(0, <[u8]>::len)
    }
}

//! Converts a message of rdkafka into a [`Record`], or describes an offset whose batch cannot be unpacked. No
//! message, however odd its headers, makes the conversion panic.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rdkafka::error::KafkaError;
use rdkafka::message::{BorrowedMessage, Headers, Message};

use crate::model::header;
use crate::model::position::Partition;
use crate::{Header, Record};

pub(crate) enum Fetched {
    Record(Record),
    /// A record of which only the partition and the offset are known, and the reason for that.
    Unreadable(Record, String),
}

impl Fetched {
    pub(super) fn unreadable(Partition { topic, number }: &Partition, offset: i64, error: &KafkaError) -> Self {
        let why = format!(
            "Kafka's client cannot unpack offset {offset} of partition {number} of `{topic}` ({error}): its batch is corrupt, \
             or unpacks to more than the Kafka property `receive.message.max.bytes` allows; to read it after raising that, \
             use `oncebox seek`"
        );
        let (topic, headers) = (topic.to_string(), Vec::new());
        Self::Unreadable(
            Record { topic, partition: *number, offset, timestamp_ms: None, key: None, payload: None, headers },
            why,
        )
    }

    pub(crate) fn record(&self) -> &Record {
        let (Self::Record(record) | Self::Unreadable(record, _)) = self;
        record
    }
}

pub(super) fn from_message(message: &BorrowedMessage<'_>) -> Record {
    let mut headers = Vec::new();
    if let Some(all) = message.headers() {
        for index in 0..all.count() {
            // rdkafka panics on a name that is not UTF-8, and has no safe way to read it.
            match catch_unwind(AssertUnwindSafe(|| all.get(index))) {
                Ok(header) => {
                    headers.push(Header { name: header.key.to_owned(), value: header.value.map(<[u8]>::to_vec) })
                }
                Err(_) => tracing::warn!(
                    topic = message.topic(),
                    offset = message.offset(),
                    "dropped a header whose name is not UTF-8"
                ),
            }
        }
    }
    header::unpack(&mut headers);
    Record {
        topic: message.topic().to_owned(),
        partition: message.partition(),
        offset: message.offset(),
        timestamp_ms: message.timestamp().to_millis(),
        key: message.key().map(<[u8]>::to_vec),
        payload: message.payload().map(<[u8]>::to_vec),
        headers,
    }
}

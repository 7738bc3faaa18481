//! Reads from librdkafka's log the two things that rdkafka shows in no other way: a topic's id, and
//! that the client has moved a partition's offset by itself.
//!
//! Log lines travel in the same queue as records, so each comes before the records that it concerns.

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;

use crate::model::position::Partition;

/// How librdkafka writes the id of a topic that has none.
const NO_TOPIC_ID: &str = "AAAAAAAAAAAAAAAAAAAAAA";

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Notice {
    TopicId {
        topic: String,
        id: String,
    },
    /// The offset was out of range, and the client goes on at the start of the log.
    OffsetReset(Partition),
}

/// A topic's id is only in the debug log about metadata, which has a few lines for each refresh.
pub(super) fn enable(config: &mut ClientConfig) {
    let contexts =
        config.get("debug").filter(|own| !own.is_empty()).map_or("metadata".into(), |own| format!("{own},metadata"));
    config.set("debug", contexts).set_log_level(RDKafkaLogLevel::Debug);
}

pub(super) fn read(level: RDKafkaLogLevel, facility: &str, line: &str) -> Option<Notice> {
    match (facility, level) {
        ("METADATA", _) => {
            let (before, ids) = line.split_once(" changed id from ")?;
            let id = ids.rsplit(' ').next().filter(|id| *id != NO_TOPIC_ID)?;
            Some(Notice::TopicId { topic: before.rsplit(' ').next()?.to_owned(), id: id.to_owned() })
        }
        ("OFFSET", RDKafkaLogLevel::Warning) => {
            let (before, number) = line.split_once("]: offset reset")?.0.rsplit_once(" [")?;
            Some(Notice::OffsetReset(Partition {
                topic: before.rsplit(' ').next()?.into(),
                number: number.parse().ok()?,
            }))
        }
        _ => None,
    }
}

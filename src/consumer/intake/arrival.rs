//! Finds a record's message id and its keys, without I/O.
//!
//! A copy in a retry topic or the DLT gets the same id and keys as its original, so the inbox sees one message.

use std::sync::Arc;

use crate::Record;
use crate::kafka::Fetched;
use crate::model::message_id::{self, Extractor};
use crate::model::names::digest;
use crate::model::queue::KeyId;
use crate::model::retry::headers::{is_ours, restore_origin};
use crate::model::retry::topics::Stage;

/// A record that has been read and identified.
pub(crate) struct Arrival {
    /// As it stood in the original topic.
    pub record: Arc<Record>,
    pub stage: Stage,
    pub id: String,
    /// Records that share this are admitted one after another. It stands for the Kafka key, or for the id if there is
    /// none.
    pub order_key: KeyId,
    /// The queue in which it waits after a failure: that of `order_key`, or one of its own if keys are not held.
    pub queue_key: KeyId,
    /// Why nothing but its partition and offset is known.
    pub unreadable: Option<String>,
}

pub(crate) struct Identifier {
    pub consumer: Arc<str>,
    /// The topics whose keys are never held.
    pub unordered_topics: Vec<String>,
    pub cloud_event_topics: Vec<String>,
    pub extractor: Option<Extractor>,
}

impl Identifier {
    /// `id_scope` is that of the partition that the record was read from.
    pub(crate) fn identify(&self, fetched: Fetched, source: &str, stage: Stage, id_scope: &str) -> Arrival {
        let (mut record, unreadable) = match fetched {
            Fetched::Record(record) => (record, None),
            Fetched::Unreadable(record, why) => (record, Some(why)),
        };
        let unreadable_id = unreadable.as_ref().map(|_| message_id::of_unreadable(id_scope, &record));
        let (mut read_from, mut id_scope) = (None, id_scope);
        if stage != Stage::Source {
            let topic = std::mem::replace(&mut record.topic, source.to_owned());
            (read_from, id_scope) = if restore_origin(&mut record) { (None, "") } else { (Some(topic), id_scope) };
        }
        // A copy of ours has the id that was found for its original, in place of that one's own `id` header.
        let id_of_copy = || message_id::in_header(&record).filter(|_| stage != Stage::Source && is_ours(&record));
        let reads_cloud_events = self.cloud_event_topics.iter().any(|topic| topic == source);
        let id = unreadable_id
            .or_else(id_of_copy)
            .or_else(|| message_id::stated(&record, self.extractor.as_ref(), reads_cloud_events))
            .unwrap_or_else(|| message_id::of_offset(read_from.as_deref().unwrap_or(source), id_scope, &record));
        let alone = || key_of_one(&self.consumer, source, &id);
        let order_key =
            record.key().map_or_else(alone, |key| digest([self.consumer.as_bytes(), source.as_bytes(), b"key", key]));
        let queue_key = if self.unordered_topics.iter().any(|topic| topic == source) { alone() } else { order_key };
        Arrival { record: Arc::new(record), stage, id, order_key, queue_key, unreadable }
    }
}

/// The key of a message that waits for no other.
pub(crate) fn key_of_one(consumer: &str, topic: &str, message_id: &str) -> KeyId {
    digest([consumer.as_bytes(), topic.as_bytes(), b"id", message_id.as_bytes()])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Header, HoldKeys};

    fn record(topic: &str, key: Option<&str>, headers: Vec<Header>) -> Fetched {
        let key = key.map(Vec::from);
        Fetched::Record(Record {
            topic: topic.into(),
            partition: 1,
            offset: 2,
            timestamp_ms: None,
            key,
            payload: None,
            headers,
        })
    }

    fn identifier(hold_keys: HoldKeys) -> Identifier {
        let extractor = |record: &Record| record.header("ce_id").map(|id| str::from_utf8(id).unwrap().to_owned());
        let extractor = Some(Extractor { find: Arc::new(extractor), overrides: false });
        let unordered_topics = Vec::from_iter((hold_keys == HoldKeys::Never).then(|| "orders".to_owned()));
        Identifier { consumer: "billing".into(), unordered_topics, cloud_event_topics: Vec::new(), extractor }
    }

    #[test]
    fn the_id_comes_from_the_header_then_the_extractor_then_the_offset() {
        let id = |headers| {
            identifier(HoldKeys::Never).identify(record("orders", None, headers), "orders", Stage::Source, "").id
        };
        assert_eq!(id(vec![Header::new("id", "a"), Header::new("ce_id", "b")]), "a");
        assert_eq!(id(vec![Header::new("id", ""), Header::new("ce_id", "b")]), "b");
        assert_eq!(id(vec![Header::new("ce_id", [0xff])]), "orders/1/2");
    }

    #[test]
    fn a_copy_of_ours_keeps_the_id_that_an_overriding_function_has_made_from_the_id_header() {
        let find = |record: &Record| Some(format!("acme/{}", str::from_utf8(record.header("id")?).ok()?));
        let extractor = Some(Extractor { find: Arc::new(find), overrides: true });
        let identifier = Identifier { extractor, ..identifier(HoldKeys::Never) };
        let id = |stage, headers| identifier.identify(record("orders", None, headers), "orders", stage, "").id;
        let copy = vec![Header::new("id", "acme/7"), Header::new("kafka_exception-fqcn", "oncebox.retry")];
        assert_eq!([id(Stage::Source, vec![Header::new("id", "7")]), id(Stage::Dead, copy)], ["acme/7"; 2]);
    }

    #[test]
    fn a_foreign_dlt_record_is_known_by_its_origin_or_else_by_its_own_offset() {
        let identify =
            |headers| identifier(HoldKeys::Never).identify(record("dlt", None, headers), "orders", Stage::Dead, "");
        let origin = vec![
            Header::new("kafka_dlt-original-partition", 7_i32.to_be_bytes()),
            Header::new("kafka_dlt-original-offset", 8_i64.to_be_bytes()),
        ];
        assert_eq!(identify(origin).id, "orders/7/8");
        let bare = identify(vec![]);
        assert_eq!((&*bare.id, bare.record.topic()), ("dlt/1/2", "orders"));
    }

    #[test]
    fn messages_wait_for_each_other_only_if_they_share_a_key_and_keys_are_held() {
        let shares = |hold_keys, key| {
            let [a, b] = ["a", "b"].map(|id| {
                identifier(hold_keys).identify(
                    record("orders", key, vec![Header::new("id", id)]),
                    "orders",
                    Stage::Source,
                    "",
                )
            });
            (a.order_key == b.order_key, a.queue_key == b.queue_key)
        };
        assert_eq!(shares(HoldKeys::WhileRetrying, Some("")), (true, true));
        assert_eq!(shares(HoldKeys::WhileRetrying, None), (false, false));
        assert_eq!(shares(HoldKeys::Never, Some("k")), (true, false));
    }
}

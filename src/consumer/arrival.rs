//! Who a record is and which line it joins, whichever topic it came from. No I/O.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crate::handler::message::digest;
use crate::names::stored_id;
use crate::retry::headers::restore_origin;
use crate::retry::topics::Stage;
use crate::settings::HoldKeys;
use crate::store::queue::KeyId;
use crate::{Record, header};

pub(super) type Extractor = dyn Fn(&Record) -> Option<String> + Send + Sync;

pub(super) struct Arrival {
    /// As it stood in the original topic.
    pub record: Arc<Record>,
    pub stage: Stage,
    pub id: String,
    /// Records of one line are admitted one after another.
    pub line: KeyId,
    /// Where it waits after a failure: with its line, or alone if keys are not held.
    pub key: KeyId,
}

pub(super) struct Registrar {
    pub consumer: Arc<str>,
    pub hold_keys: HoldKeys,
    pub extractor: Option<Box<Extractor>>,
}

impl Registrar {
    pub(super) fn register(&self, mut record: Record, source: &str, stage: Stage) -> Arrival {
        let mut read_from = None;
        if stage != Stage::Source {
            let topic = std::mem::replace(&mut record.topic, source.to_owned());
            read_from = (!restore_origin(&mut record)).then_some(topic);
        }
        let id = self.stated_id(&record).unwrap_or_else(|| {
            let place = format!("{}/{}/{}", read_from.as_deref().unwrap_or(source), record.partition, record.offset);
            stored_id(place.as_bytes()).into_owned()
        });
        let key_id = |kind: &[u8], name| digest([self.consumer.as_bytes(), source.as_bytes(), kind, name]);
        let alone = || key_id(b"id", id.as_bytes());
        let line = record.key().map_or_else(alone, |key| key_id(b"key", key));
        let key = if self.hold_keys == HoldKeys::Never { alone() } else { line };
        Arrival { record: Arc::new(record), stage, id, line, key }
    }

    fn stated_id(&self, record: &Record) -> Option<String> {
        if let Some(id) = record.header(header::ID).filter(|id| !id.is_empty()) {
            return Some(stored_id(id).into_owned());
        }
        let extractor = self.extractor.as_ref()?;
        let id = catch_unwind(AssertUnwindSafe(|| extractor(record))).ok().flatten().filter(|id| !id.is_empty())?;
        Some(stored_id(id.as_bytes()).into_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Header;

    fn record(topic: &str, key: Option<&str>, headers: Vec<Header>) -> Record {
        let key = key.map(Vec::from);
        Record { topic: topic.into(), partition: 1, offset: 2, timestamp_ms: None, key, payload: None, headers }
    }

    fn registrar(hold_keys: HoldKeys) -> Registrar {
        let extractor = |record: &Record| record.header("ce_id").map(|id| str::from_utf8(id).unwrap().to_owned());
        Registrar { consumer: "billing".into(), hold_keys, extractor: Some(Box::new(extractor)) }
    }

    #[test]
    fn the_id_comes_from_the_header_then_the_extractor_then_the_place() {
        let id =
            |headers| registrar(HoldKeys::Never).register(record("orders", None, headers), "orders", Stage::Source).id;
        assert_eq!(id(vec![Header::new("id", "a"), Header::new("ce_id", "b")]), "a");
        assert_eq!(id(vec![Header::new("id", ""), Header::new("ce_id", "b")]), "b");
        assert_eq!(id(vec![Header::new("ce_id", [0xff])]), "orders/1/2");
    }

    #[test]
    fn a_foreign_dlt_record_is_known_by_its_origin_or_else_by_its_own_place() {
        let register =
            |headers| registrar(HoldKeys::Never).register(record("dlt", None, headers), "orders", Stage::Dead);
        let origin = vec![
            Header::new("kafka_dlt-original-partition", 7_i32.to_be_bytes()),
            Header::new("kafka_dlt-original-offset", 8_i64.to_be_bytes()),
        ];
        assert_eq!(register(origin).id, "orders/7/8");
        let bare = register(vec![]);
        assert_eq!((&*bare.id, bare.record.topic()), ("dlt/1/2", "orders"));
    }

    #[test]
    fn messages_wait_for_each_other_only_if_they_share_a_key_and_keys_are_held() {
        let shares = |hold_keys, key| {
            let [a, b] = ["a", "b"].map(|id| {
                registrar(hold_keys).register(
                    record("orders", key, vec![Header::new("id", id)]),
                    "orders",
                    Stage::Source,
                )
            });
            (a.line == b.line, a.key == b.key)
        };
        assert_eq!(shares(HoldKeys::WhileRetrying, Some("")), (true, true));
        assert_eq!(shares(HoldKeys::WhileRetrying, None), (false, false));
        assert_eq!(shares(HoldKeys::Never, Some("k")), (true, false));
    }
}

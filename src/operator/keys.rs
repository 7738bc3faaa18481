//! This module lets an operator see an Avro key as its value, and select rows by that value.
//!
//! Both need the registry. Without one, or while it is away, keys are only text or bytes.

use std::time::Duration;

use super::{DeadLetterRow, HeldKey, Operator, OutboxRow, ScheduledEvent, Selection, Story};
use crate::codec::framing::Part;
use crate::codec::keys;
use crate::codec::registry::WriterSchemas;
use crate::model::text::bytes_from_text;
use crate::store::admin::topics;
use crate::{Registry, Result};

/// A list is worth more without the values than late.
const SHOW_WITHIN: Duration = Duration::from_secs(3);
/// Keys that only look as if they named a schema can name any number of them.
const MAX_MISSES: usize = 10;

/// A row that shows a key.
pub(super) trait Keyed: Send {
    /// Its topic, its key as reports show it, and the place for the key's value.
    fn key_parts(&mut self) -> (&str, Option<&str>, &mut Option<String>);
}

macro_rules! keyed {
    ($($row:ty),*) => {$(
        impl Keyed for $row {
            fn key_parts(&mut self) -> (&str, Option<&str>, &mut Option<String>) {
                (&self.topic, self.key.as_deref(), &mut self.key_value)
            }
        }
    )*};
}
keyed!(DeadLetterRow, HeldKey, OutboxRow, ScheduledEvent, Story);

impl Operator {
    pub(super) async fn with_key_values<R: Keyed>(&self, mut rows: Vec<R>) -> Vec<R> {
        let show = async {
            let (mut schemas, mut misses) = (None, 0);
            for (topic, key, value) in rows.iter_mut().map(R::key_parts) {
                let Some(key) = key.and_then(bytes_from_text).filter(|key| Part::Key.unframe(&[], key).is_ok()) else {
                    continue;
                };
                let schemas = match &mut schemas {
                    Some(schemas) => schemas,
                    none => none.insert(WriterSchemas::new(Registry::new(&self.settings).ok()?)),
                };
                *value = keys::show(schemas, topic, &key).await.ok()?;
                misses += usize::from(value.is_none());
                (misses < MAX_MISSES).then_some(())?;
            }
            Some(())
        };
        tokio::time::timeout(SHOW_WITHIN, show).await.ok();
        rows
    }

    /// Adds the Avro keys that the selection's key may stand for, if a person has typed it.
    pub(super) async fn with_encoded_keys(&self, selection: &Selection) -> Result<Selection> {
        let text = selection.key.as_deref().filter(|_| selection.is_key_typed).and_then(|key| str::from_utf8(key).ok());
        let Some(text) = text.filter(|_| self.settings.0.registry.url.is_some()) else { return Ok(selection.clone()) };
        let topics = match &selection.topic {
            Some(topic) => vec![topic.clone()],
            None => self.database().transact(|db| Box::pin(topics::all_known(db))).await?,
        };
        let encoded = async { keys::encodings(&Registry::new(&self.settings)?, &topics, text).await };
        let encoded = encoded.await.inspect_err(|error| tracing::warn!("keys in Avro are not searched: {error}"));
        Ok(Selection { encoded_keys: encoded.unwrap_or_default(), ..selection.clone() })
    }
}

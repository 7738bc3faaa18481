//! The schemas that records were written with, by id. Only the registry's answers are kept, never a failure.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};

use super::framing::{SchemaId, unframe};
use super::{Registry, Schema};
use crate::{Header, Result};

/// Far more than the versions that one consumer meets, so the cache is in effect never emptied.
const MAX_CACHED_SCHEMAS: usize = 1000;

/// The writer's schema and the datum, or the record's own fault.
pub(super) type Written<'p> = Result<(Arc<Schema>, &'p [u8]), String>;

pub(crate) struct WriterSchemas {
    registry: Registry,
    known: RwLock<HashMap<SchemaId, Arc<Schema>>>,
}

impl WriterSchemas {
    pub(crate) fn new(registry: Registry) -> Self {
        Self { registry, known: RwLock::default() }
    }

    /// `None` if the registry must be asked.
    pub(super) fn at_hand<'p>(&self, payload: &'p [u8]) -> Option<Written<'p>> {
        unframe(&[], payload).map(|(id, datum)| Some((self.known(id)?, datum))).transpose()
    }

    pub(crate) async fn writer_of<'p>(&self, headers: &[Header], payload: &'p [u8]) -> Result<Written<'p>> {
        Ok(match unframe(headers, payload) {
            Ok((id, datum)) => self.get(id).await?.map(|schema| (schema, datum)),
            Err(error) => Err(error),
        })
    }

    fn known(&self, id: SchemaId) -> Option<Arc<Schema>> {
        self.known.read().unwrap_or_else(PoisonError::into_inner).get(&id).cloned()
    }

    async fn get(&self, id: SchemaId) -> Result<Result<Arc<Schema>, String>> {
        if let Some(schema) = self.known(id) {
            return Ok(Ok(schema));
        }
        Ok(self.registry.schema_by_id(id).await?.map(Arc::new).inspect(|schema| {
            let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
            if known.len() >= MAX_CACHED_SCHEMAS {
                known.clear();
            }
            known.insert(id, schema.clone());
        }))
    }
}

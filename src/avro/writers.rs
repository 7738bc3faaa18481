//! The schemas that records were written with, by id.
//!
//! A registry that does not know an id may lag behind its leader, or may hide every id from a client
//! that lacks an ACL. So that answer is believed only after a while, and only while other ids are shown.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use super::framing::{SchemaId, unframe};
use super::registry::Miss;
use super::{Registry, Schema};
use crate::{Error, Header, Result};

/// Far more than the versions that one consumer meets, so the cache is in effect never emptied.
const MAX_CACHED_SCHEMAS: usize = 1000;
/// However many records name an unknown id, the registry is asked about it no more often than this.
const ASK_INTERVAL: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(2);
/// An id that no record has named for this long may have been given out since, and is waited for anew.
const FORGET_AFTER: Duration = Duration::from_secs(600);
/// Bytes that are not Avro can name any number of ids.
const MAX_UNKNOWN_IDS: usize = 100_000;

/// The writer's schema and the datum, or the record's own fault.
pub(super) type Written<'p> = Result<(Arc<Schema>, &'p [u8]), String>;

pub(crate) enum Lookup<'p> {
    Answered(Written<'p>),
    /// The registry does not know this id, and may yet. Ask again after the wait.
    NotYet {
        why: String,
        wait: Duration,
    },
    /// The registry shows no schema at all, which says nothing against the record.
    Withheld {
        error: Error,
        wait: Duration,
    },
}

pub(crate) struct WriterSchemas {
    registry: Registry,
    known: RwLock<HashMap<SchemaId, Arc<Schema>>>,
    unknown: Mutex<HashMap<SchemaId, Unknown>>,
}

#[derive(Clone)]
struct Unknown {
    why: Arc<str>,
    since: Instant,
    asked: Instant,
    is_withheld: bool,
}

impl WriterSchemas {
    pub(crate) fn new(registry: Registry) -> Self {
        Self { registry, known: RwLock::default(), unknown: Mutex::default() }
    }

    /// `None` if the registry must be asked.
    pub(super) fn at_hand<'p>(&self, payload: &'p [u8]) -> Option<Written<'p>> {
        unframe(&[], payload).map(|(id, datum)| Some((self.known(id)?, datum))).transpose()
    }

    /// For a caller that cannot put the record aside, and so takes an unknown id as it is.
    pub(crate) async fn writer_of<'p>(&self, headers: &[Header], payload: &'p [u8]) -> Result<Written<'p>> {
        match self.look_up(headers, payload).await? {
            Lookup::Answered(written) => Ok(written),
            Lookup::NotYet { why, .. } => Ok(Err(why)),
            Lookup::Withheld { error, .. } => Err(error),
        }
    }

    pub(crate) async fn look_up<'p>(&self, headers: &[Header], payload: &'p [u8]) -> Result<Lookup<'p>> {
        let (id, datum) = match unframe(headers, payload) {
            Ok(framed) => framed,
            Err(error) => return Ok(Lookup::Answered(Err(error))),
        };
        if let Some(schema) = self.known(id) {
            return Ok(Lookup::Answered(Ok((schema, datum))));
        }
        let before = self.unknown.lock().unwrap_or_else(PoisonError::into_inner).get(&id).cloned();
        let unknown = match before.filter(|unknown| unknown.asked.elapsed() < FORGET_AFTER) {
            Some(recent) if recent.asked.elapsed() < ASK_INTERVAL => recent,
            before => match self.registry.schema_by_id(id).await? {
                Ok(schema) => return Ok(Lookup::Answered(Ok((self.remember(id, schema), datum)))),
                Err(Miss::Unusable(why)) => return Ok(Lookup::Answered(Err(why))),
                Err(Miss::Unknown(why)) => self.note_unknown(id, why, before).await?,
            },
        };
        let (waited, patience) = (unknown.since.elapsed(), self.registry.settings.unknown_id_wait);
        Ok(match unknown {
            Unknown { is_withheld: true, why, .. } => {
                Lookup::Withheld { error: self.registry.withholds(&why), wait: LONGEST_WAIT }
            }
            Unknown { why, .. } if waited >= patience => Lookup::Answered(Err(why.to_string())),
            Unknown { why, .. } => {
                Lookup::NotYet { why: why.to_string(), wait: waited.clamp(ASK_INTERVAL, LONGEST_WAIT) }
            }
        })
    }

    fn known(&self, id: SchemaId) -> Option<Arc<Schema>> {
        self.known.read().unwrap_or_else(PoisonError::into_inner).get(&id).cloned()
    }

    fn remember(&self, id: SchemaId, schema: Schema) -> Arc<Schema> {
        let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
        if known.len() >= MAX_CACHED_SCHEMAS {
            known.clear();
        }
        known.entry(id).or_insert(Arc::new(schema)).clone()
    }

    async fn note_unknown(&self, id: SchemaId, why: String, before: Option<Unknown>) -> Result<Unknown> {
        let shown_before = self.known.read().unwrap_or_else(PoisonError::into_inner).keys().next().copied();
        let (is_withheld, now) = (!self.registry.shows_schemas(shown_before).await?, Instant::now());
        // The time in which every id was withheld does not count against this one.
        let since = before.filter(|before| !before.is_withheld).map_or(now, |before| before.since);
        let unknown = Unknown { why: why.into(), since, asked: now, is_withheld };
        let mut all = self.unknown.lock().unwrap_or_else(PoisonError::into_inner);
        if all.len() >= MAX_UNKNOWN_IDS {
            all.retain(|_, other| other.since.elapsed() < 2 * self.registry.settings.unknown_id_wait);
        }
        if all.len() >= MAX_UNKNOWN_IDS && !all.contains_key(&id) {
            // So many are bad records, not a registry that lags.
            return Ok(Unknown {
                since: now.checked_sub(self.registry.settings.unknown_id_wait).unwrap_or(now),
                ..unknown
            });
        }
        all.insert(id, unknown.clone());
        Ok(unknown)
    }
}

//! Fetches and caches the schemas that records were written with, by id and subject.
//!
//! A registry that does not know an id may lag behind its leader, or may hide every id from a client that lacks an
//! ACL. So that answer is believed only after a while, and only while other ids are shown.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use super::Registry;
use super::fetch::{Miss, Shown};
use crate::codec::framing::{Part, SchemaId};
use crate::codec::writer::WriterSchema;
use crate::{Error, Header, Result, SubjectStrategy};

/// Far more than the versions that one consumer meets, so the cache is in effect never emptied.
const MAX_CACHED_SCHEMAS: usize = 10_000;
/// However many records name an unknown id, the registry is asked about it no more often than this.
const ASK_INTERVAL: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(2);
/// An id that no record has named for this long may have been given out since, and is waited for anew.
const FORGET_AFTER: Duration = Duration::from_secs(600);
/// Bytes that are not Avro can name any number of ids.
const MAX_UNKNOWN_IDS: usize = 100_000;
/// Fetches of different ids share a lock if they fall on the same one of these.
const FETCH_LOCKS: usize = 32;

/// A record's key or value that may name its schema.
#[derive(Clone, Copy)]
pub(crate) struct Framed<'p> {
    pub topic: Option<&'p str>,
    pub part: Part,
    pub headers: &'p [Header],
    pub bytes: &'p [u8],
}

/// A schema's id, with the subject that it is asked for under.
type Key = (SchemaId, Option<String>);

/// The writer's schema and the datum, or what is wrong with the record.
pub(crate) type Written<'p> = Result<(Arc<WriterSchema>, &'p [u8]), String>;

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
    known: RwLock<HashMap<Key, Arc<WriterSchema>>>,
    unknown: Mutex<HashMap<Key, Unknown>>,
    /// One of many workers fetches an id while the others wait. Each lock keeps its last failure, which those share.
    fetching: [tokio::sync::Mutex<Option<(Error, Instant)>>; FETCH_LOCKS],
    /// What the last search for a schema that the registry shows has found, and when.
    shown: tokio::sync::Mutex<Option<(Shown, Instant)>>,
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
        let (known, unknown, fetching, shown) = Default::default();
        Self { registry, known, unknown, fetching, shown }
    }

    /// `None` if the registry must be asked.
    pub(crate) fn cached<'p>(&self, framed: Framed<'p>) -> Option<Written<'p>> {
        self.unframe(framed).map(|(key, datum)| Some((self.known(&key)?, datum))).transpose()
    }

    /// For a caller that cannot put the record aside, and so takes an unknown id as it is.
    pub(crate) async fn writer_of<'p>(&self, framed: Framed<'p>) -> Result<Written<'p>> {
        match self.look_up_within(Duration::ZERO, framed).await? {
            Lookup::Answered(written) => Ok(written),
            Lookup::NotYet { why, .. } => Ok(Err(why)),
            Lookup::Withheld { error, .. } => Err(error),
        }
    }

    pub(crate) async fn look_up<'p>(&self, framed: Framed<'p>) -> Result<Lookup<'p>> {
        self.look_up_within(ASK_INTERVAL, framed).await
    }

    /// As in Confluent's client, there is no subject where that would depend on the schema.
    fn unframe<'p>(&self, Framed { topic, part, headers, bytes }: Framed<'p>) -> Result<(Key, &'p [u8]), String> {
        let is_by_topic = part == Part::Key || self.registry.settings.subject_strategy == SubjectStrategy::Topic;
        let (id, datum) = part.unframe(headers, bytes)?;
        Ok(((id, topic.filter(|_| is_by_topic).map(|topic| part.subject(topic))), datum))
    }

    /// An answer that an id is unknown is used again while it is younger than `age`.
    async fn look_up_within<'p>(&self, age: Duration, framed: Framed<'p>) -> Result<Lookup<'p>> {
        let (key, datum) = match self.unframe(framed) {
            Ok(framed) => framed,
            Err(error) => return Ok(Lookup::Answered(Err(error))),
        };
        if let Some(schema) = self.known(&key) {
            return Ok(Lookup::Answered(Ok((schema, datum))));
        }
        let (came, hash) = (Instant::now(), BuildHasherDefault::<DefaultHasher>::new().hash_one(&key));
        let mut last_failure = self.fetching[hash as usize % FETCH_LOCKS].lock().await;
        match (self.known(&key), &*last_failure) {
            (Some(schema), _) => return Ok(Lookup::Answered(Ok((schema, datum)))),
            (None, Some((error, at))) if *at > came => return Err(error.copy()),
            _ => {}
        }
        // Boxed, or each record's task would have room for a whole request.
        let fetched = Box::pin(self.fetch(age, key, datum)).await;
        *last_failure = fetched.as_ref().err().map(|error| (error.copy(), Instant::now()));
        fetched
    }

    async fn fetch<'p>(&self, age: Duration, key: Key, datum: &'p [u8]) -> Result<Lookup<'p>> {
        let before = self.unknown.lock().unwrap_or_else(PoisonError::into_inner).get(&key).cloned();
        let unknown = match before.filter(|unknown| unknown.asked.elapsed() < FORGET_AFTER) {
            Some(recent) if recent.asked.elapsed() < age => recent,
            // An outage of the registry does not count against the id.
            before => match self
                .registry
                .schema_by_id(key.0, key.1.as_deref())
                .await
                .inspect_err(|_| self.forget_unknown(&key))?
            {
                Ok(schema) => return Ok(Lookup::Answered(Ok((self.remember(key, schema), datum)))),
                Err(Miss::Unusable(why)) => return Ok(Lookup::Answered(Err(why))),
                Err(Miss::Unknown(why)) => self.note_unknown(key, why, before).await?,
            },
        };
        // Only an answer that was given after the wait is final.
        let (waited, patience) = (unknown.asked - unknown.since, self.registry.settings.unknown_id_wait);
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

    fn known(&self, key: &Key) -> Option<Arc<WriterSchema>> {
        self.known.read().unwrap_or_else(PoisonError::into_inner).get(key).cloned()
    }

    fn forget_unknown(&self, key: &Key) {
        self.unknown.lock().unwrap_or_else(PoisonError::into_inner).remove(key);
    }

    fn remember(&self, key: Key, schema: WriterSchema) -> Arc<WriterSchema> {
        let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
        if known.len() >= MAX_CACHED_SCHEMAS {
            known.clear();
        }
        known.entry(key).or_insert(Arc::new(schema)).clone()
    }

    async fn withholds_every_id(&self) -> Result<bool> {
        let mut last = self.shown.lock().await;
        let shown_before = match *last {
            Some((shown, at)) if at.elapsed() < ASK_INTERVAL => return Ok(shown == Shown::Nothing),
            Some((Shown::Id(id), _)) => Some(id),
            _ => self.known.read().unwrap_or_else(PoisonError::into_inner).keys().next().map(|&(id, _)| id),
        };
        let shown = self.registry.find_shown_id(shown_before).await?;
        *last = Some((shown, Instant::now()));
        Ok(shown == Shown::Nothing)
    }

    async fn note_unknown(&self, key: Key, why: String, before: Option<Unknown>) -> Result<Unknown> {
        let (is_withheld, now) = (self.withholds_every_id().await?, Instant::now());
        // The time in which every id was withheld does not count against this one.
        let since = before.filter(|before| !before.is_withheld).map_or(now, |before| before.since);
        let unknown = Unknown { why: why.into(), since, asked: now, is_withheld };
        let mut all = self.unknown.lock().unwrap_or_else(PoisonError::into_inner);
        if all.len() >= MAX_UNKNOWN_IDS {
            all.retain(|_, other| other.since.elapsed() < 2 * self.registry.settings.unknown_id_wait);
        }
        if all.len() >= MAX_UNKNOWN_IDS && !all.contains_key(&key) {
            // So many are bad records, not a registry that lags.
            return Ok(Unknown {
                since: now.checked_sub(self.registry.settings.unknown_id_wait).unwrap_or(now),
                ..unknown
            });
        }
        all.insert(key, unknown.clone());
        Ok(unknown)
    }
}

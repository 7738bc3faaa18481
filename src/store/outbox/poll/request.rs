//! This module describes one read of the outbox: which rows a relay wants, from which id on, and how many.
//!
//! Both databases are given the same [`Read`], and each ignores the fields that are for the other.

use std::ops::RangeInclusive;

use super::floor::TransactionId;
use crate::store::outbox::lanes::Lane;
use crate::store::outbox::pending::KeyHash;

/// Which rows a read is for. Topics are valid names, which have no commas.
#[derive(Debug, Clone, Default)]
pub(crate) struct Filter {
    pub only_topic: Option<String>,
    /// All keys, if it is empty.
    pub only_keys: Vec<KeyHash>,
    pub left_out_topics: Vec<String>,
    pub left_out_keys: Vec<KeyHash>,
}

impl Filter {
    pub(crate) fn may_have(&self, key: KeyHash) -> bool {
        (self.only_keys.is_empty() || self.only_keys.contains(&key)) && !self.left_out_keys.contains(&key)
    }
}

pub(crate) struct Read<'a> {
    pub filter: Filter,
    pub lanes: &'a [Lane],
    /// Rows that the relay has in memory already.
    pub in_memory: Vec<i64>,
    /// One more of those, which is read again unless there is nothing else.
    pub sentinel: Option<i64>,
    /// On PostgreSQL only higher ids are read, and the rows that were brought back.
    pub floor: i64,
    /// How far the floor may rise after this read.
    pub proven_id: i64,
    /// The transactions that the floor has passed while they were open.
    pub open_writers: Vec<TransactionId>,
    /// On MySQL these ids are not walked.
    pub skipped: Vec<RangeInclusive<i64>>,
    pub max_rows: u32,
    pub max_bytes: u32,
    pub hold_key_behind_dead: bool,
    /// Whether the last read showed that some key may be held. On MySQL a wrong `false` costs a second statement.
    pub expects_held_keys: bool,
}

//! Decides which rows of a read are set aside, and which go into the window. Nothing here does I/O.
//!
//! A row is set aside if it cannot be sent for now: it or an earlier row of its key is in backoff, an earlier row is
//! DEAD or set aside, or Kafka refuses its topic. The relay marks it in the column `set_aside`, after which no read
//! walks it and it takes no memory. Order is kept because such a row holds the later rows of its key, which each read
//! checks in its own snapshot. The [sweep](super::sweep) brings the rows back.

use crate::relay::send::Window;
use crate::store::outbox::pending::PendingRow;
use crate::store::outbox::poll::ReadResult;

/// The rows of one read, divided by whether they may be sent now.
pub(crate) struct SortedRows {
    pub to_send: Vec<PendingRow>,
    pub to_set_aside: Vec<PendingRow>,
}

impl SortedRows {
    /// A row is set aside if an earlier one holds its key, or if Kafka refuses its topic.
    pub(crate) fn new(ReadResult { rows, held_from, .. }: ReadResult, window: &Window) -> Self {
        let may_go = |row: &PendingRow| {
            held_from.get(&row.key_hash).is_none_or(|&holder| row.identity.id < holder)
                && !window.blocking_error(&row.topic).is_some_and(|error| error.refuses_topic())
        };
        let mut to_send = rows;
        let to_set_aside = to_send.extract_if(.., |row| !may_go(row)).collect();
        Self { to_send, to_set_aside }
    }
}

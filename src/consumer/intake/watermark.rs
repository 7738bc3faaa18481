//! Tracks which records of a partition are unfinished, and so how far its offset may be committed.
//!
//! Records finish in any order, but the position never passes one that is unfinished.

use std::collections::BTreeMap;

/// Names a record within its assignment.
pub(crate) type Ticket = u64;

pub(crate) struct Watermark {
    unfinished: BTreeMap<Ticket, i64>,
    issued: Ticket,
    next: i64,
}

impl Watermark {
    pub(crate) fn new(offset: i64) -> Self {
        Self { unfinished: BTreeMap::new(), issued: 0, next: offset }
    }

    pub(crate) fn begin(&mut self, offset: i64) -> Ticket {
        self.issued += 1;
        self.unfinished.insert(self.issued, offset);
        self.next = offset + 1;
        self.issued
    }

    pub(crate) fn finish(&mut self, ticket: Ticket) {
        self.unfinished.remove(&ticket);
    }

    /// No more records come before this offset.
    pub(crate) fn skip_to(&mut self, offset: i64) {
        self.next = offset;
    }

    /// The offset to resume from.
    pub(crate) fn position(&self) -> i64 {
        self.unfinished.values().next().copied().unwrap_or(self.next)
    }

    /// The offset after all that have begun.
    pub(crate) fn next(&self) -> i64 {
        self.next
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.unfinished.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn the_position_is_the_first_unfinished_offset_despite_gaps(actions in prop::collection::vec((0..3_i64, any::<usize>()), 1..60)) {
            let (mut watermark, mut open, mut next) = (Watermark::new(0), Vec::new(), 0);
            for (gap, pick) in actions {
                if gap > 0 || open.is_empty() {
                    open.push((watermark.begin(next + gap), next + gap));
                    next += gap + 1;
                } else {
                    watermark.finish(open.remove(pick % open.len()).0);
                }
                prop_assert_eq!(watermark.position(), open.first().map_or(next, |&(_, offset)| offset));
            }
        }
    }
}

//! How far a partition's offset may be committed. No I/O.

use std::collections::BTreeMap;

/// Names a record within its assignment. An offset could come twice, after a log was truncated.
pub(super) type Ticket = u64;

/// Invariant: the position never passes a record that is not finished.
#[derive(Default)]
pub(super) struct Watermark {
    unfinished: BTreeMap<Ticket, i64>,
    issued: Ticket,
    after_last: Option<i64>,
    reported: Option<i64>,
}

impl Watermark {
    pub(super) fn begin(&mut self, offset: i64) -> Ticket {
        self.issued += 1;
        self.unfinished.insert(self.issued, offset);
        self.after_last = Some(offset + 1);
        self.issued
    }

    pub(super) fn finish(&mut self, ticket: Ticket) {
        self.unfinished.remove(&ticket);
    }

    /// The offset to resume from, if it has moved since the last call.
    pub(super) fn advance(&mut self) -> Option<i64> {
        let position = self.unfinished.values().next().copied().or(self.after_last);
        position.filter(|_| std::mem::replace(&mut self.reported, position) != position)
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
            let (mut watermark, mut open, mut next, mut position) = (Watermark::default(), Vec::new(), 0, None);
            for (gap, pick) in actions {
                if gap > 0 || open.is_empty() {
                    open.push((watermark.begin(next + gap), next + gap));
                    next += gap + 1;
                } else {
                    watermark.finish(open.remove(pick % open.len()).0);
                }
                position = watermark.advance().or(position);
                prop_assert_eq!(position, Some(open.first().map_or(next, |&(_, offset)| offset)));
                prop_assert_eq!(watermark.advance(), None);
            }
        }
    }
}

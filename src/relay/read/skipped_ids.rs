//! Keeps the ranges of ids that the main reader skips on MySQL, where reads have no floor to start above. Without
//! them, each of its reads would walk the whole backlog of the other readers. Nothing here does I/O.
//!
//! MySQL does not tell an ordinary user who is writing to a table, so nothing proves that an unused id stays unused.
//! A range is therefore skipped only if every id in it has a row of another reader, since then no other row can
//! appear there. The ranges are forgotten when a reader ends.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

/// Each range makes a statement longer, so only the longest are kept.
const MOST_RANGES: usize = 256;
const FEWEST_IDS: i64 = 32;
/// After a search in vain, the next waits for this multiple of its time. Rows that lie apart form no ranges, and
/// searching among them must not take much of the relay's time.
const REST_FACTOR: u32 = 4;

#[derive(Debug, Clone, Default)]
pub(crate) struct SkippedIds {
    /// Sorted by id.
    ranges: Vec<RangeInclusive<i64>>,
    is_wanted: bool,
    last_search: Option<Search>,
}

/// What came of a search for more ranges.
#[derive(Debug, Clone, Copy)]
enum Search {
    /// Most of the ids that it found can be skipped.
    Useful,
    InVain {
        rests_until: Instant,
    },
}

impl SkippedIds {
    pub(super) fn ranges(&self) -> &[RangeInclusive<i64>] {
        &self.ranges
    }

    /// Whether to look for more ranges before the main reader's next read.
    pub(super) fn is_wanted(&self) -> bool {
        self.is_wanted
    }

    /// Whether the last search could skip most of what it found, so that the next may well mend a slow read.
    pub(super) fn is_growing(&self) -> bool {
        matches!(self.last_search, Some(Search::Useful))
    }

    pub(super) fn count(&self) -> i64 {
        self.ranges.iter().map(|range| range.end() - range.start() + 1).sum()
    }

    pub(super) fn note_split(&mut self) {
        self.is_wanted = true;
    }

    pub(super) fn note_slow_read(&mut self, now: Instant) {
        let is_resting = matches!(self.last_search, Some(Search::InVain { rests_until }) if now < rests_until);
        self.is_wanted |= !is_resting;
    }

    /// Notes a search that `found` so many ids, and raised [`Self::count`] by `gained`.
    pub(super) fn note_search(&mut self, (found, gained): (i64, i64), took: Duration, now: Instant) {
        let rests_until = now + took * REST_FACTOR;
        let search = if 2 * gained > found { Search::Useful } else { Search::InVain { rests_until } };
        (self.is_wanted, self.last_search) = (false, Some(search));
    }

    /// Adds ids of other readers' rows, which must be sorted.
    pub(super) fn add(&mut self, ids: &[i64]) {
        let runs = ids.chunk_by(|id, next| id + 1 == *next).filter_map(|run| Some(*run.first()?..=*run.last()?));
        let mut all: Vec<_> = self.ranges.drain(..).chain(runs).collect();
        all.sort_unstable_by_key(|range| *range.start());
        for range in all {
            match self.ranges.last_mut().filter(|last| last.end().saturating_add(1) >= *range.start()) {
                Some(last) => *last = *last.start()..=*last.end().max(range.end()),
                None => self.ranges.push(range),
            }
        }
        self.ranges.retain(|range| range.end() - range.start() >= FEWEST_IDS);
        self.ranges.sort_unstable_by_key(|range| range.start() - range.end());
        self.ranges.truncate(MOST_RANGES);
        self.ranges.sort_unstable_by_key(|range| *range.start());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_long_runs_without_a_gap_are_skipped_and_neighbouring_ones_merge() {
        let mut skipped = SkippedIds::default();
        skipped.add(&(1..=100).chain(102..=110).chain(200..=300).collect::<Vec<_>>());
        skipped.add(&(250..=400).chain(402..=500).collect::<Vec<_>>());
        assert_eq!(skipped.ranges(), [1..=100, 200..=400, 402..=500]);
        skipped.add(&(1000..20_000).filter(|id| id % 50 != 0).collect::<Vec<_>>());
        assert_eq!((skipped.ranges().len(), &skipped.ranges()[1]), (MOST_RANGES, &(200..=400)));
    }

    #[test]
    fn only_a_search_in_vain_delays_the_next() {
        let searches_again = |found, gained| {
            let (mut skipped, now) = (SkippedIds::default(), Instant::now());
            skipped.note_search((found, gained), Duration::from_secs(1), now);
            skipped.note_slow_read(now + Duration::from_secs(1));
            skipped.is_wanted()
        };
        assert_eq!([searches_again(1000, 900), searches_again(1000, 40), searches_again(0, 0)], [true, false, false]);
    }
}

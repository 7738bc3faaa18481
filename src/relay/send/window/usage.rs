//! Counts the rows and bytes that each reader has in the window, so that no reader takes more than its share. Every
//! row in the window is counted for exactly one reader.

use foldhash::HashMap;

/// Names the [reader](crate::relay::read) whose share of the window a row takes up.
pub(crate) type ReaderId = u32;

/// An amount of room in the window.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Usage {
    pub rows: usize,
    pub bytes: i64,
}

#[derive(Clone, Default)]
pub(super) struct UsageByReader(HashMap<ReaderId, Usage>);

impl UsageByReader {
    pub(super) fn of(&self, reader: ReaderId) -> Usage {
        self.0.get(&reader).copied().unwrap_or_default()
    }

    pub(super) fn total_bytes(&self) -> i64 {
        self.0.values().map(|usage| usage.bytes).sum()
    }

    pub(super) fn add_row(&mut self, reader: ReaderId, bytes: i64) {
        let usage = self.0.entry(reader).or_default();
        *usage = Usage { rows: usage.rows + 1, bytes: usage.bytes + bytes };
    }

    pub(super) fn remove_row(&mut self, reader: ReaderId, bytes: i64) {
        self.0.entry(reader).and_modify(|usage| *usage = Usage { rows: usage.rows - 1, bytes: usage.bytes - bytes });
    }

    pub(super) fn clear(&mut self) {
        self.0.clear();
    }
}

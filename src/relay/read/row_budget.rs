//! Limits how many rows one round may spend on background work: a step of the sweep, a read of rows that are mostly
//! set aside, or a read of any reader but the main one. Nothing here does I/O.
//!
//! The main reader runs in the same loop as that work, and waits meanwhile. So the budget grows and shrinks until
//! such a round takes about 10 ms.

use std::time::Duration;

/// What a round of background work may add to the delay of the main reader's rows.
const ROUND_TIME: Duration = Duration::from_millis(10);

/// The budget starts here, and never shrinks further. The next two constants raise this lower bound.
const FEWEST_ROWS: u32 = 100;
/// For a read of rows that will be sent. It leaves out thousands of rows that are in memory, and with fewer rows than
/// these that would be most of its work.
const FEWEST_ROWS_TO_SEND: u32 = 400;
/// About what one row costs. The budget's rows take at least as long as an empty read does, or with a distant database
/// nearly all of a round would be spent on round trips.
const ROW_TIME: Duration = Duration::from_micros(10);

#[derive(Debug, Clone)]
pub(crate) struct RowBudget {
    rows: u32,
    most: u32,
    /// The quickest read so far. Load and other readers' rows only add to it.
    poll_time: Option<Duration>,
}

impl RowBudget {
    pub(super) fn new(batch_size: u32) -> Self {
        Self { rows: FEWEST_ROWS.min(batch_size), most: batch_size, poll_time: None }
    }

    pub(super) fn rows(&self) -> u32 {
        let worth_a_poll = self.poll_time.unwrap_or_default().div_duration_f32(ROW_TIME) as u32;
        self.rows.max(worth_a_poll).min(self.most)
    }

    /// The budget for a read whose rows will be sent, and not just set aside.
    pub(super) fn rows_to_send(&self) -> u32 {
        self.rows().max(FEWEST_ROWS_TO_SEND)
    }

    /// Whether the time of a read that finds all of `rows` should adjust the budget. A smaller read than the budget
    /// says too little, and a whole batch was never meant to be quick.
    pub(super) fn is_measured_by(&self, rows: u32) -> bool {
        (self.rows()..self.most).contains(&rows)
    }

    pub(super) fn note_poll(&mut self, took: Duration) {
        self.poll_time = Some(self.poll_time.map_or(took, |quickest| quickest.min(took)));
    }

    /// Adjusts the budget after a round that has used all of it.
    pub(super) fn note_round(&mut self, took: Duration) {
        let factor = ROUND_TIME.div_duration_f32(took).clamp(0.8, 1.25);
        self.rows = ((self.rows as f32 * factor) as u32).max(FEWEST_ROWS).min(self.most);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_budget_settles_at_what_fits_into_a_short_round_and_is_larger_with_a_distant_database() {
        let settled = |round_trip_micros: u64| {
            let mut budget = RowBudget::new(2000);
            for _ in 0..300 {
                budget.note_poll(Duration::from_micros(round_trip_micros));
                budget.note_round(Duration::from_micros(round_trip_micros + 20 * u64::from(budget.rows())));
            }
            budget.rows().next_multiple_of(100)
        };
        assert_eq!([500, 9950].map(settled), [500, 1000]);
    }
}

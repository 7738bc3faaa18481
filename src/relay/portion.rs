//! How many rows one round may work on for other readers and the sweep, while the main reader waits. No I/O.

use std::time::Duration;

const FEWEST_ROWS: u32 = 100;
/// What such a round may add to the delay of the main reader's rows.
const ROUND_TIME: Duration = Duration::from_millis(10);
/// About what a row costs. A portion is worth at least one poll's time, or a distant database would
/// spend nearly all of a round on round trips.
const ROW_TIME: Duration = Duration::from_micros(10);

#[derive(Debug, Clone)]
pub(super) struct Portion {
    rows: u32,
    most: u32,
    /// The quickest read so far. Load and other readers' rows only add to it.
    poll_time: Option<Duration>,
}

impl Portion {
    pub(super) fn new(batch_size: u32) -> Self {
        Self { rows: FEWEST_ROWS.min(batch_size), most: batch_size, poll_time: None }
    }

    pub(super) fn rows(&self) -> u32 {
        let worth_a_poll = self.poll_time.unwrap_or_default().div_duration_f32(ROW_TIME) as u32;
        self.rows.max(worth_a_poll).min(self.most)
    }

    pub(super) fn note_poll(&mut self, took: Duration) {
        self.poll_time = Some(self.poll_time.map_or(took, |quickest| quickest.min(took)));
    }

    /// Takes in a round that worked on a whole portion.
    pub(super) fn note_round(&mut self, took: Duration) {
        let factor = ROUND_TIME.div_duration_f32(took).clamp(0.8, 1.25);
        self.rows = ((self.rows as f32 * factor) as u32).max(FEWEST_ROWS).min(self.most);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_portion_settles_at_what_fits_into_a_short_round_and_is_larger_with_a_distant_database() {
        let settled = |round_trip_micros: u64| {
            let mut portion = Portion::new(2000);
            for _ in 0..300 {
                portion.note_poll(Duration::from_micros(round_trip_micros));
                portion.note_round(Duration::from_micros(round_trip_micros + 20 * u64::from(portion.rows())));
            }
            portion.rows().next_multiple_of(100)
        };
        assert_eq!([500, 9950].map(settled), [500, 1000]);
    }
}

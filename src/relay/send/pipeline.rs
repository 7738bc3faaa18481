//! Decides when a key may have a pipeline, that is, several rows in flight at once. Nothing here does I/O.
//!
//! A broker refuses a gap in a producer's sequence numbers, so no row can pass a refused one. But it takes any number
//! from a producer that it does not know on that partition. A key's pipeline therefore opens with one row alone, and
//! stays open only while its last acknowledgement is recent.

use std::time::{Duration, Instant};

use crate::kafka::SendMode;

/// How long an acknowledgement keeps a pipeline open. A broker remembers an idle producer far longer: a day by default.
pub(crate) const PIPELINE_IDLE_LIMIT: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) enum Pipeline {
    #[default]
    Closed,
    /// Its first row is in flight.
    Opening,
    Open {
        acknowledged_at: Instant,
    },
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct PipelineLimits {
    /// With 1, no pipeline opens.
    pub most_in_flight: usize,
    /// A key with fewer rows would gain less than the second producer costs.
    pub fewest_rows: usize,
    /// No pipeline opens for a while after a failure, since each failure costs a new producer.
    pub closed_until: Option<Instant>,
}

impl Default for PipelineLimits {
    fn default() -> Self {
        Self { most_in_flight: 1, fewest_rows: 8, closed_until: None }
    }
}

impl Pipeline {
    /// The mode for a key's next row, or `None` if it must wait. A key changes its mode only with nothing in flight.
    pub(crate) fn next_mode(
        &mut self,
        fastest: SendMode,
        (in_flight, rows): (usize, usize),
        limits: PipelineLimits,
        now: Instant,
    ) -> Option<SendMode> {
        let is_open = matches!(*self, Self::Open { acknowledged_at } if now - acknowledged_at < PIPELINE_IDLE_LIMIT);
        if is_open && fastest == SendMode::Pipelined && in_flight < limits.most_in_flight {
            return Some(SendMode::Pipelined);
        }
        if in_flight > 0 {
            return None;
        }
        let may_open = limits.most_in_flight > 1 && rows >= limits.fewest_rows && limits.closed_until <= Some(now);
        let mode = if fastest == SendMode::Pipelined && !may_open { SendMode::Batched } else { fastest };
        *self = if mode == SendMode::Pipelined { Self::Opening } else { Self::Closed };
        Some(mode)
    }

    pub(crate) fn note_acknowledgement(&mut self, now: Instant) {
        if *self != Self::Closed {
            *self = Self::Open { acknowledged_at: now };
        }
    }
}

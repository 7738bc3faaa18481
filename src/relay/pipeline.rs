//! When a key may have several rows in flight. No I/O.
//!
//! A broker refuses a gap in a producer's sequence numbers, so no row can pass a refused one. But it takes
//! any number from a producer that it does not know on that partition. A key's pipeline therefore opens
//! with one row alone, and stays open only while its last acknowledgement is recent.

use std::time::{Duration, Instant};

use crate::kafka::Route;

/// Far less than a broker remembers an idle producer, which is a day by default.
pub(super) const RECENT: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) enum Pipeline {
    #[default]
    Closed,
    /// Its first row is in flight.
    Opening,
    Open {
        acknowledged_at: Instant,
    },
}

#[derive(Debug, Clone, Copy)]
pub(super) struct PipelineLimits {
    /// With 1, no pipeline opens.
    pub most_in_flight: usize,
    /// A key with fewer rows would gain less than the second producer costs.
    pub fewest_rows: usize,
    /// Pipelines rest after a failure, since each one costs a new producer.
    pub closed_until: Option<Instant>,
}

impl Default for PipelineLimits {
    fn default() -> Self {
        Self { most_in_flight: 1, fewest_rows: 8, closed_until: None }
    }
}

impl Pipeline {
    /// The way for a key's next row, or `None` if it must wait. A key changes its way only with nothing in flight.
    pub(super) fn admit(
        &mut self,
        fastest: Route,
        (in_flight, rows): (usize, usize),
        limits: PipelineLimits,
        now: Instant,
    ) -> Option<Route> {
        let is_open = matches!(*self, Self::Open { acknowledged_at } if now - acknowledged_at < RECENT);
        if is_open && fastest == Route::Pipelined && in_flight < limits.most_in_flight {
            return Some(Route::Pipelined);
        }
        if in_flight > 0 {
            return None;
        }
        let may_open = limits.most_in_flight > 1 && rows >= limits.fewest_rows && limits.closed_until <= Some(now);
        let route = if fastest == Route::Pipelined && !may_open { Route::Batched } else { fastest };
        *self = if route == Route::Pipelined { Self::Opening } else { Self::Closed };
        Some(route)
    }

    pub(super) fn note_acknowledgement(&mut self, now: Instant) {
        if *self != Self::Closed {
            *self = Self::Open { acknowledged_at: now };
        }
    }
}

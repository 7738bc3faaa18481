//! Reports each topic whose rows Kafka does not take as a wait, which the monitor turns into an alert if it lasts.
//!
//! The waits are derived from the window several times a second, so each one ends with its rows, however those leave.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::window::Window;
use crate::kafka::{Producer, RetriableError};
use crate::runtime::waits::{Wait, Waits};

/// A row that is in flight for less than this is simply on its way.
const USUAL_FLIGHT: Duration = Duration::from_millis(250);

pub(super) struct TopicWaits {
    waits: Waits,
    /// The wait of each topic, and the time from which it counts.
    open: HashMap<String, (Wait, Instant)>,
}

impl TopicWaits {
    pub(super) fn new(waits: &Waits) -> Self {
        Self { waits: waits.clone(), open: HashMap::default() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub(super) fn update(&mut self, window: &Window, producer: &Producer) {
        let waiting = waiting_topics(window, producer);
        self.open.retain(|topic, _| waiting.contains_key(&**topic));
        for (topic, (since, failure)) in waiting {
            let (wait, before) =
                self.open.entry(topic.to_owned()).or_insert_with(|| (self.waits.begin_on(topic), since));
            if std::mem::replace(before, since) < since {
                wait.end();
            }
            match failure {
                Some((error, Reverse(row))) => wait.report_since(&producer.explain(topic, error, Some(row)), since),
                None => wait.note(&producer.explain(topic, &RetriableError::NoAnswer, None), since),
            }
        }
    }
}

/// An error and the id of the row that met it. Of two alike, the older row is the more telling.
type LastError<'w> = (&'w RetriableError, Reverse<i64>);

/// For each topic, since when a row of it has stood still, and the most telling failure of any.
fn waiting_topics<'w>(window: &'w Window, producer: &Producer) -> HashMap<&'w str, (Instant, Option<LastError<'w>>)> {
    let (mut topics, now) = (HashMap::default(), Instant::now());
    for entry in window.entries() {
        let (topic, last_error) = (&*entry.row.topic, entry.last_error.as_ref());
        let Some(sent) = entry.first_sent.filter(|&sent| last_error.is_some() || now - sent >= USUAL_FLIGHT) else {
            continue;
        };
        // A row that has not failed may be waiting its turn in a backlog that drains.
        let moved_at = if last_error.is_none() { producer.queue_moved_at(topic) } else { None };
        let since = moved_at.map_or(sent, |moved_at| moved_at.max(sent));
        let failure = last_error.map(|error| (error, Reverse(entry.row.identity.id)));
        let (earliest, most_telling) = topics.entry(topic).or_insert((since, failure));
        (*earliest, *most_telling) = (since.min(*earliest), failure.max(*most_telling));
    }
    topics
}

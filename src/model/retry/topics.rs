//! Names the retry topics and the DLT of one topic, and says which of them a failed message goes to.
//!
//! Each consumer group has its own, so that one group's failures never reach another.

use std::time::Duration;

use super::policy::AfterFailure;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct RetryTopics {
    /// One for each delay. If the user names fewer, the last serves the rest.
    pub retries: Vec<String>,
    pub dlt: String,
}

/// What the records of a subscribed topic are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    Source,
    /// A record waits for its due time, but no longer than `delay` after it was written.
    Retry {
        delay: Duration,
    },
    Dead,
}

impl RetryTopics {
    /// The names that are used unless the user gives others.
    pub(crate) fn by_convention(topic: &str, group: &str, tiers: usize) -> Self {
        Self {
            retries: (0..tiers).map(|tier| format!("{topic}-{group}-retry-{tier}")).collect(),
            dlt: format!("{topic}-{group}-dlt"),
        }
    }

    /// Where the message is published next, if anywhere.
    pub(crate) fn destination(&self, after: AfterFailure) -> Option<&str> {
        match after {
            AfterFailure::Retry { tier, .. } => self.retries.get(tier).or(self.retries.last()).map(String::as_str),
            AfterFailure::DeadLetter => Some(&self.dlt),
            AfterFailure::MarkAgain { .. } | AfterFailure::GiveUp | AfterFailure::Postpone { .. } => None,
        }
    }

    pub(crate) fn stages<'a>(&'a self, delays: &'a [Duration]) -> impl Iterator<Item = (&'a str, Stage)> {
        let retries = self.retries.iter().enumerate().map(|(tier, name)| {
            let tiers_served = if tier + 1 == self.retries.len() { usize::MAX } else { 1 };
            let delay = delays.iter().skip(tier).take(tiers_served).max().copied().unwrap_or_default();
            (name.as_str(), Stage::Retry { delay })
        });
        retries.chain([(self.dlt.as_str(), Stage::Dead)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_named_topic_serves_the_remaining_tiers() {
        let topics = RetryTopics { retries: vec!["soon".into(), "later".into()], dlt: "dead".into() };
        let delays = [1, 9, 4].map(Duration::from_secs);
        let destinations = [0, 1, 2].map(|tier| topics.destination(AfterFailure::Retry { tier, wait: Duration::ZERO }));
        assert_eq!(destinations, [Some("soon"), Some("later"), Some("later")]);
        let expected = [
            ("soon", Stage::Retry { delay: delays[0] }),
            ("later", Stage::Retry { delay: delays[1] }),
            ("dead", Stage::Dead),
        ];
        assert_eq!(topics.stages(&delays).collect::<Vec<_>>(), expected);
    }
}

//! Sums up any number of alerts in one short message, grouped by kind, consumer and topic. Its length is bounded, so
//! that it fits in one Slack message. Nothing here does I/O.

use std::collections::HashMap;
use std::fmt::Write;

use super::Alert;
use super::text::{MAX_QUOTED_CHARACTERS, cut, cut_to};
use crate::AlertKind;
use crate::model::names::check_topic_name;

/// With these limits a digest fits in one Slack message.
pub(super) const MAX_GROUPS: usize = 5;
const MAX_URGENT_CHARACTERS: usize = 600;

/// Alerts of one kind, consumer and topic.
pub(super) struct Group<'a> {
    pub first: &'a Alert,
    pub count: usize,
}

/// In the order of their first alerts.
pub(super) fn groups(alerts: &[Alert]) -> Vec<Group<'_>> {
    let (mut groups, mut indexes) = (Vec::new(), HashMap::new());
    for alert in alerts {
        let index = *indexes.entry((alert.kind, &alert.consumer, &alert.topic)).or_insert(groups.len());
        match groups.get_mut(index) {
            Some(Group { count, .. }) => *count += 1,
            None => groups.push(Group { first: alert, count: 1 }),
        }
    }
    groups
}

impl Group<'_> {
    pub(super) fn remedy(&self) -> String {
        let Alert { kind, consumer, topic, .. } = self.first;
        if self.count == 1 || *kind == AlertKind::HeldKey {
            return self.first.remedy();
        }
        // Only a valid name is safe to paste into a shell.
        let topic = check_topic_name("topic", topic).ok().map(|()| format!("--topic={topic}"));
        let flags: Vec<_> = consumer.iter().map(|name| format!("--consumer={name}")).chain(topic).collect();
        let selection = if flags.is_empty() { "--all".to_owned() } else { flags.join(" ") };
        self.first.remedy_for("list", &selection)
    }
}

/// One line, with nothing in it that a message brought along.
pub(super) fn title(alerts: &[Alert]) -> String {
    let mut counts = Vec::<(AlertKind, usize)>::new();
    for alert in alerts {
        match counts.iter_mut().find(|(kind, _)| *kind == alert.kind) {
            Some((_, count)) => *count += 1,
            None => counts.push((alert.kind, 1)),
        }
    }
    let plural = |count| if count == 1 { "" } else { "s" };
    let parts: Vec<_> =
        counts.iter().map(|&(kind, count)| format!("{count} {} alert{}", kind.name(), plural(count))).collect();
    format!("oncebox: {}", parts.join(", "))
}

/// Plain text: the title, then for each group its first alert and its remedy.
pub(super) fn text(alerts: &[Alert]) -> String {
    let (groups, mut text) = (groups(alerts), title(alerts));
    for group in groups.iter().take(MAX_GROUPS) {
        let Group { first, count } = group;
        let more = if *count > 1 { format!(", and {} more like it", count - 1) } else { String::new() };
        // An urgent alert's detail ends with its remedy.
        let limit = if first.kind.is_urgent() { MAX_URGENT_CHARACTERS } else { MAX_QUOTED_CHARACTERS };
        write!(text, "\n\nWhat: {}{more}\nWhy: {}", first.headline(), cut_to(&first.detail, limit)).ok();
        if let Some(payload) = &first.payload {
            write!(text, "\nPayload: {}", cut(payload)).ok();
        }
        write!(text, "\nNext: {}", group.remedy()).ok();
    }
    match groups.iter().skip(MAX_GROUPS).map(|group| group.count).sum() {
        0_usize => text,
        others => format!("{text}\n\n{others} more are about other topics or consumers: run `oncebox status`"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn alert(kind: AlertKind, topic: &str) -> Alert {
        Alert { kind, topic: topic.to_owned(), message_id: Some("m".to_owned()), row_id: Some(7), ..Alert::test("ada") }
    }

    #[test]
    fn alike_alerts_are_counted_and_groups_past_the_limit_are_summed_up() {
        let topics = (0..8).map(|topic| format!("t{topic}")).chain(["t0".to_owned(), "t7".to_owned()]);
        let text = text(&topics.map(|topic| alert(AlertKind::DeadLetter, &topic)).collect::<Vec<_>>());
        for part in
            ["10 dead-letter alerts", "and 1 more like it", "redrive --topic=t0", "redrive 7", "4 more are about"]
        {
            assert!(text.contains(part), "{text}");
        }
    }

    #[test]
    fn a_command_never_holds_a_name_that_a_shell_would_run() {
        let alerts = vec![alert(AlertKind::DeadOutboxRow, "$(reboot)"); 2];
        assert!(groups(&alerts)[0].remedy().ends_with("`oncebox outbox retry --all`"));
    }
}

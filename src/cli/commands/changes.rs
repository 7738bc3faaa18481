//! This module has the commands that change or remove stored rows, such as `redrive`, `forget` and `cleanup`.
//!
//! Each has a dry run. A change to messages needs a confirmation or `--yes`, unless it names one row by its id.
//! On a terminal, a change that has a warning asks even then.

use oncebox::operator::{Action, Cleaned, Selection};
use serde_json::json;

use crate::cli::context::Context;
use crate::cli::flags::{Change, Consent};
use crate::cli::stop::Stop;
use crate::cli::terminal::{confirm, has_terminal, progress};

struct Words {
    verb: &'static str,
    done: &'static str,
    noun: &'static str,
    /// Which rows the action can change.
    scope: &'static str,
    /// What the operator must know before saying yes.
    consequence: &'static str,
}

fn words(action: Action) -> Words {
    let (verb, done, noun, consequence) = match action {
        Action::Redrive => (
            "redrive",
            "redrove",
            "dead letter",
            "Later messages may have taken effect first, unless the key was held.",
        ),
        Action::MarkAgain => ("mark", "queued the FAIL mark for", "unmarked dead letter", "The handler does not run."),
        Action::DiscardDeadLetters => {
            ("discard", "discarded", "dead letter", "A discarded message never takes effect, and its key goes on.")
        }
        Action::RetryHeld => ("retry", "retried", "held key", "A failure uses up an attempt."),
        Action::GiveUpHeld => (
            "give up on",
            "gave up on",
            "retrying message",
            "Each becomes a dead letter, and later messages may pass it.",
        ),
        Action::RetryOutbox => ("retry", "retried", "stuck outbox row", "Attempts start afresh."),
        Action::DiscardOutbox => {
            ("discard", "discarded", "stuck outbox row", "A discarded event is never published, and its key goes on.")
        }
        Action::Replay => (
            "replay",
            "replayed",
            "archived event",
            "A replay follows newer events, and a consumer that knows its id drops it.",
        ),
        Action::AcknowledgeLosses => ("acknowledge", "acknowledged", "loss", "This brings no message back."),
        Action::CancelScheduled => ("cancel", "cancelled", "scheduled event", "A cancelled event is never published."),
        _ => ("erase", "erased", "stored record", "This cannot be undone, and Kafka keeps its own copies."),
    };
    let scope = match action {
        Action::Redrive => "a dead letter that still has its payload",
        Action::MarkAgain => "a dead letter with its payload and no FAIL mark",
        Action::RetryHeld | Action::GiveUpHeld => {
            "a key's oldest message while it waits for a retry. A key in the phase DEAD needs `dead-letters redrive` or `discard`"
        }
        Action::RetryOutbox | Action::DiscardOutbox => "a row that Kafka has refused",
        Action::Replay => "a SENT event that is neither erased nor a copy",
        Action::AcknowledgeLosses => "a loss that is not yet acknowledged",
        Action::CancelScheduled => "an event that still waits for its time",
        _ => "a dead letter",
    };
    Words { verb, done, noun, scope, consequence }
}

impl Context {
    pub async fn change(&self, action: Action, Change { consent, filter }: &Change) -> Result<(), Stop> {
        let selection = filter.selection().map_err(Stop::Usage)?;
        if selection == Selection::all() && !filter.all {
            return Err(Stop::Usage("say which rows: give an id, a condition such as --topic, or --all".to_owned()));
        }
        self.plan_and_apply(action, &selection, consent, filter.has_ids()).await
    }

    pub async fn forget(&self, key: &str, consent: &Consent) -> Result<(), Stop> {
        self.plan_and_apply(Action::Forget, &Selection::all().shown_key(key)?, consent, false).await
    }

    async fn plan_and_apply(
        &self,
        action: Action,
        selection: &Selection,
        consent: &Consent,
        by_id: bool,
    ) -> Result<(), Stop> {
        let (plan, Words { verb, done, noun, scope, consequence }) =
            (self.operator.plan(action, selection).await?, words(action));
        let consequence = &plan.warning().map_or(consequence.to_owned(), |warning| format!("{consequence} {warning}"));
        let plural = if noun.ends_with('s') { "es" } else { "s" };
        let (matched, count) =
            (plan.matched(), |count| format!("{count} {noun}{}", if count == 1 { "" } else { plural }));
        if matched == 0 && by_id {
            return Err(Stop::NotFound(format!("nothing to {verb}: that id is unknown, or is not that of {scope}")));
        }
        let mut changed = 0;
        if matched > 0 && !consent.dry_run {
            let is_plain = by_id && matched == 1 && !(plan.warning().is_some() && has_terminal());
            // An acknowledgement changes no message.
            if !(consent.yes || is_plain || action == Action::AcknowledgeLosses) {
                confirm(&format!("{verb} {}", count(matched)), consequence)?;
            }
            changed = self.operator.apply(&plan, &self.actor, progress(Some(matched))).await?;
        }
        self.out.print(
            &json!({ "matched": matched, "changed": changed, "dry_run": consent.dry_run }),
            |_| match matched.saturating_sub(changed) {
                _ if matched == 0 => format!("there is no {noun} to {verb}"),
                _ if consent.dry_run => format!("would {verb} {}. {consequence}", count(matched)),
                0 => format!("{done} {}. {consequence}", count(changed)),
                left => format!("{done} {}; {left} were running or had moved on. {consequence}", count(changed)),
            },
        )
    }

    /// A script needs no `--yes`: this does only what the schedule would.
    pub async fn clean_up(&self, consent: &Consent) -> Result<(), Stop> {
        let counts = |Cleaned { archive, inbox, alerts, history, .. }: &Cleaned| {
            format!(
                "{archive} SENT events, {inbox} DONE message ids, {history} history entries and {alerts} delivered alerts"
            )
        };
        if consent.dry_run {
            return self
                .out
                .print(&self.operator.count_expired().await?, |expired| format!("would remove {}", counts(expired)));
        }
        if !consent.yes && has_terminal() {
            confirm(
                &format!("remove {}", counts(&self.operator.count_expired().await?)),
                "They are past their retention.",
            )?;
        }
        self.out.print(&self.operator.clean_up(&self.actor, progress(None)).await?, |cleaned| {
            format!("removed {}", counts(cleaned))
        })
    }
}

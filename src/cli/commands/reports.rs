//! This module has the commands that change no row: `status`, `doctor`, `alerts test`, the lists and `show`.
//!
//! A check that finds trouble still prints its whole report, and then ends with the exit code 4.

use oncebox::operator::{Events, Finding, Page, Severity, SinkTest};

use crate::cli::context::Context;
use crate::cli::escape::printable;
use crate::cli::flags::{Filter, Listing};
use crate::cli::output::table;
use crate::cli::stop::Stop;
use crate::cli::tables;

#[derive(clap::ValueEnum, Clone, Copy)]
pub enum State {
    /// Refused by Kafka: DEAD, or waiting for another try
    Stuck,
    /// Everything that is not yet SENT
    Unsent,
    /// The archive
    Sent,
}

impl Context {
    pub async fn status(&self, check: bool) -> Result<(), Stop> {
        let status = match self.operator.check_status().await {
            // No work moves without the database.
            Err(error) if check && error.is_temporary() => {
                eprintln!("error: {}", printable(&error.to_string()));
                return Err(Stop::Trouble);
            }
            status => status?,
        };
        self.out.print(&status, tables::status)?;
        let has_dead = status.outbox.dead > 0 || status.consumers.iter().any(|consumer| consumer.dead_letters > 0);
        let has_losses = status.consumers.iter().any(|consumer| consumer.losses > 0);
        let is_unserved = match &status.cdc {
            Some(cdc) => cdc.ending || !cdc.connected,
            None => status.outbox.pending > 0 && status.relays.iter().all(|relay| relay.stalled),
        };
        if check && (has_dead || has_losses || is_unserved || !status.stalls.is_empty()) {
            Err(Stop::Trouble)
        } else {
            Ok(())
        }
    }

    pub async fn doctor(&self) -> Result<(), Stop> {
        let findings = self.operator.doctor().await;
        let row =
            |it: &Finding| vec![format!("{:?}", it.severity).to_lowercase(), it.check.to_owned(), it.message.clone()];
        self.out.print(&findings, |findings| table(&[], findings.iter().map(row)))?;
        if findings.iter().any(|finding| finding.severity == Severity::Failure) { Err(Stop::Trouble) } else { Ok(()) }
    }

    pub async fn test_alerts(&self) -> Result<(), Stop> {
        let tests = self.operator.test_alerts(&self.actor).await?;
        if tests.is_empty() {
            let keys = "`alerts.slack-url`, `alerts.smtp-url` or `alerts.webhook-url`";
            return Err(Stop::Error(format!("the settings have no alert sink: set {keys}")));
        }
        let row = |test: &SinkTest| {
            vec![
                test.sink.to_owned(),
                test.error.as_ref().map_or("sent".to_owned(), |error| format!("failed: {error}")),
            ]
        };
        self.out.print(&tests, |tests| table(&[], tests.iter().map(row)))?;
        if tests.iter().any(|test| test.error.is_some()) { Err(Stop::Trouble) } else { Ok(()) }
    }

    pub async fn list_dead_letters(&self, Listing { paging, filter }: Listing) -> Result<(), Stop> {
        let selection = filter.selection().map_err(Stop::Usage)?;
        self.out.list(&paging, async |page| self.operator.dead_letters(&selection, page).await).await
    }

    pub async fn group_dead_letters(&self, filter: &Filter) -> Result<(), Stop> {
        let groups = self.operator.dead_letter_groups(&filter.selection().map_err(Stop::Usage)?).await?;
        self.out.print(&groups, |groups| tables::groups(groups))
    }

    pub async fn list_held_keys(&self, Listing { paging, filter }: Listing) -> Result<(), Stop> {
        let selection = filter.selection().map_err(Stop::Usage)?;
        self.out.list(&paging, async |page| self.operator.held_keys(&selection, page).await).await
    }

    pub async fn list_losses(&self, Listing { paging, filter }: Listing) -> Result<(), Stop> {
        let selection = filter.selection().map_err(Stop::Usage)?;
        self.out.list(&paging, async |page| self.operator.losses(&selection, page).await).await
    }

    pub async fn list_events(&self, Listing { paging, filter }: Listing, state: State) -> Result<(), Stop> {
        let selection = filter.selection().map_err(Stop::Usage)?;
        let which = match state {
            State::Stuck => Events::Stuck,
            State::Unsent => Events::Unsent,
            State::Sent => Events::Sent,
        };
        self.out.list(&paging, async |page| self.operator.events(which, &selection, page).await).await
    }

    pub async fn list_scheduled(&self, Listing { paging, filter }: Listing) -> Result<(), Stop> {
        let selection = filter.selection().map_err(Stop::Usage)?;
        self.out.list(&paging, async |page| self.operator.scheduled_events(&selection, page).await).await
    }

    pub async fn show_scheduled(&self, filter: &Filter) -> Result<(), Stop> {
        let rows = self.operator.scheduled_events(&filter.selection().map_err(Stop::Usage)?, Page::first(2)).await?;
        let id = only("scheduled event", rows.iter().map(|row| row.id))?;
        let event = self.operator.scheduled_event(id).await?;
        self.out.print(&event.ok_or_else(|| none("scheduled event"))?, tables::detail)
    }

    pub async fn show_dead_letter(&self, filter: &Filter) -> Result<(), Stop> {
        let rows = self.operator.dead_letters(&filter.selection().map_err(Stop::Usage)?, Page::first(2)).await?;
        let id = only("dead letter", rows.iter().map(|row| row.id))?;
        self.out.print(&self.operator.dead_letter(id).await?.ok_or_else(|| none("dead letter"))?, tables::detail)
    }

    pub async fn show_event(&self, filter: &Filter) -> Result<(), Stop> {
        let selection = filter.selection().map_err(Stop::Usage)?;
        let mut rows = self.operator.events(Events::Unsent, &selection, Page::first(2)).await?;
        if rows.is_empty() && filter.has_ids() {
            rows = self.operator.events(Events::Sent, &selection, Page::first(2)).await?;
        }
        let id = only("outbox row", rows.iter().map(|row| row.id))?;
        self.out.print(&self.operator.event(id).await?.ok_or_else(|| none("outbox row"))?, tables::detail)
    }
}

fn only(noun: &str, mut ids: impl Iterator<Item = i64>) -> Result<i64, Stop> {
    match (ids.next(), ids.next()) {
        (Some(first), Some(second)) => {
            Err(Stop::Usage(format!("more than one {noun} matches, such as {first} and {second}: give its id")))
        }
        (id, _) => id.ok_or_else(|| none(noun)),
    }
}

fn none(noun: &str) -> Stop {
    Stop::NotFound(format!("no {noun} matches"))
}

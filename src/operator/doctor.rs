//! This module checks the servers and their settings for `oncebox doctor`, and says how to fix what it finds.
//!
//! A check that fails becomes a finding and never an error, so one run reports as much as it can.

use std::collections::HashMap;
use std::time::Duration;

use serde::Serialize;

use super::{CdcStatus, ConsumerStatus, Operator, Pause, Status};
use crate::kafka::{Admin, Retention};
use crate::model::names::check_topic_name;
use crate::model::text::sanitize;
use crate::store::admin::events;
use crate::store::consumers::subscriptions::{self, Subscribed};
use crate::store::migrations;
use crate::{ErrorKind, Registry, Result};

const DAY: Duration = Duration::from_secs(86_400);

/// The result of one check.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// `database`, `migrations`, `relay`, `stalls`, `pauses`, `losses`, `broker`, `topics`, `auto-create`, `retention`
    /// or `registry`.
    pub check: &'static str,
    /// How bad it is.
    pub severity: Severity,
    /// What was found, and unless all is well, how to fix it.
    pub message: String,
}

/// How bad a [`Finding`] is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// All is well.
    Ok,
    /// Messages flow, but there is a risk, or the check could not be made.
    Warning,
    /// Messages cannot flow, or may have been lost.
    Failure,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn add(&mut self, check: &'static str, severity: Severity, message: impl ToString) {
        self.0.push(Finding { check, severity, message: sanitize(&message.to_string()) });
    }

    /// Adds `success`, or the error as it is, since oncebox's errors name their remedy.
    fn note<T>(&mut self, check: &'static str, result: Result<T>, success: &str) -> Option<T> {
        match &result {
            Ok(_) => self.add(check, Severity::Ok, success),
            Err(error) => self.add(check, Severity::Failure, error),
        }
        result.ok()
    }
}

/// What the other checks need from the database.
#[derive(Default)]
struct Stored {
    subscribed: Vec<Subscribed>,
    unsent_topics: Vec<String>,
}

impl Operator {
    /// Checks the database, the migrations, the relays, stalls and losses, the broker, the topics, the inbox's
    /// retention and the registry. A server that is away is a finding, and the other checks go on.
    pub async fn doctor(&self) -> Vec<Finding> {
        let mut findings = Findings::default();
        let stored = self.check_database(&mut findings).await.unwrap_or_default();
        let broker = async {
            let admin = Admin::new(&self.settings)?;
            admin.topics().await.map(|topics| (admin, topics))
        };
        if let Some((admin, existing)) = findings.note("broker", broker.await, "Kafka answers") {
            check_topics(&mut findings, &stored, &existing);
            if admin.creates_topics_unasked().await == Some(true) {
                let risk = "the broker creates any topic that a producer names, so events for a mistyped topic are sent \
                            where nobody reads them: set `auto.create.topics.enable=false` unless you rely on it";
                findings.add("auto-create", Severity::Warning, risk);
            }
            for known in stored
                .subscribed
                .iter()
                .filter(|known| known.topic == known.source && existing.contains_key(&known.topic))
            {
                let (severity, message) = assess_retention(known, admin.retention(&known.topic).await);
                findings.add("retention", severity, message);
            }
        }
        match Registry::new(&self.settings) {
            Ok(registry) => _ = findings.note("registry", registry.ping().await, "the registry answers"),
            Err(error) => {
                findings.add("registry", Severity::Warning, format!("only Avro needs a registry, but {error}"))
            }
        }
        findings.0
    }

    async fn check_database(&self, findings: &mut Findings) -> Option<Stored> {
        let (reached, migrated) = match migrations::check(self.database()).await {
            Err(error) if error.kind() != ErrorKind::NotMigrated => (Err(error), Ok(())),
            migrated => (Ok(()), migrated),
        };
        let refusal = if reached.is_ok() && migrated.is_ok() { self.refusal_of_writes().await } else { None };
        match refusal {
            // If no other process can write either, that is a stall too.
            Some(refusal) => findings.add("database", Severity::Warning, refusal),
            None => findings.note("database", reached, "the database answers")?,
        }
        findings.note("migrations", migrated, "oncebox's tables are up to date")?;
        let mut warnings = Vec::new();
        let read = async {
            let mut database = self.database();
            let subscribed = database.transact(|db| Box::pin(subscriptions::list(db))).await?;
            let unsent_topics = database.transact(|db| Box::pin(events::unsent_topics(db))).await?;
            Ok::<_, crate::Error>((
                self.check_with(|warning| warnings.push(warning)).await?,
                Stored { subscribed, unsent_topics },
            ))
        };
        let (status, stored) =
            read.await.inspect_err(|error| findings.add("database", Severity::Failure, error)).ok()?;
        let (severity, message) = status.cdc.as_ref().map_or_else(|| assess_relays(&status), assess_connector);
        findings.add("relay", severity, message);
        if status.cdc.is_some() && status.relays.is_empty() && status.scheduled.waiting > 0 {
            let message = "scheduled events wait, and need a relay in CDC mode too: start `oncebox relay`";
            findings.add("relay", Severity::Warning, message);
        }
        warnings.into_iter().for_each(|warning| findings.add("stalls", Severity::Warning, warning));
        check_pauses(findings, &status);
        check_stalls_and_losses(findings, &status);
        Some(stored)
    }
}

fn check_pauses(findings: &mut Findings, status: &Status) {
    for ConsumerStatus { name, pauses, .. } in &status.consumers {
        for Pause { topic, actor, is_rebuild, .. } in pauses {
            let flag = topic.as_ref().map_or(String::new(), |topic| format!(" --topic={topic}"));
            let command = if *is_rebuild { "rebuild" } else { "resume" };
            let message =
                format!("{actor} has paused {name}: it goes on after `oncebox {command} --consumer={name}{flag}`");
            findings.add("pauses", Severity::Warning, message);
        }
    }
}

fn check_stalls_and_losses(findings: &mut Findings, status: &Status) {
    status.stalls.iter().for_each(|stall| findings.add("stalls", Severity::Failure, stall));
    for ConsumerStatus { name, losses, .. } in status.consumers.iter().filter(|consumer| consumer.losses > 0) {
        let message = format!(
            "{name} may have lost messages, in {losses} places: see `oncebox losses list`, recover what is missing, \
             then run `oncebox losses acknowledge --consumer={name}`"
        );
        findings.add("losses", Severity::Failure, message);
    }
}

fn assess_relays(Status { outbox, relays, .. }: &Status) -> (Severity, String) {
    let stalled = relays.iter().filter(|relay| relay.stalled).count();
    if relays.is_empty() {
        (
            Severity::Warning,
            format!(
                "no relay is running, and {} events wait: start `oncebox relay` or a service with one",
                outbox.pending
            ),
        )
    } else if stalled > 0 {
        (
            Severity::Warning,
            format!("{stalled} of {} relays are stalled, by Kafka or the database: their logs say why", relays.len()),
        )
    } else if outbox.dead > 0 {
        (Severity::Warning, format!("{} events are DEAD: see `oncebox outbox list`", outbox.dead))
    } else {
        (Severity::Ok, format!("{} running", relays.len()))
    }
}

fn assess_connector(CdcStatus { slot, connected, lag_bytes, ending }: &CdcStatus) -> (Severity, String) {
    let trouble = match lag_bytes {
        None => {
            format!("the slot {slot} is gone, with the events that were not published: run `oncebox cdc off --abandon`")
        }
        Some(_) if !connected => {
            format!("no connector reads the slot {slot}, so events wait and the log grows: start it")
        }
        Some(_) if *ending => "CDC mode is half ended, so events wait: run `oncebox cdc off`".to_owned(),
        Some(lag) => return (Severity::Ok, format!("the connector publishes, and is {lag} bytes behind")),
    };
    (Severity::Failure, trouble)
}

fn check_topics(findings: &mut Findings, stored: &Stored, existing: &HashMap<String, usize>) {
    let before = findings.0.len();
    for Subscribed { consumer, topic, .. } in
        stored.subscribed.iter().filter(|known| !existing.contains_key(&known.topic))
    {
        let message = format!(
            "`{topic}` does not exist, and {consumer} needs it: run `oncebox topics --consumer={consumer} --create`"
        );
        findings.add("topics", Severity::Failure, message);
    }
    for topic in stored.unsent_topics.iter().filter(|topic| !existing.contains_key(*topic)) {
        let remedy = match check_topic_name("topic", topic) {
            Ok(()) if stored.subscribed.iter().any(|known| known.topic == *topic) => {
                format!("once it does, run `oncebox outbox retry --topic={topic}`")
            }
            Ok(()) => {
                format!("run `oncebox topics --topic={topic} --create`, then `oncebox outbox retry --topic={topic}`")
            }
            Err(_) => {
                "no topic can have that name, so find them with `oncebox outbox list` and discard them".to_owned()
            }
        };
        let message = format!("`{topic}` does not exist, and the outbox has events for it: {remedy}");
        findings.add("topics", Severity::Failure, message);
    }
    if findings.0.len() == before {
        findings.add("topics", Severity::Ok, "every topic that this database knows of exists");
    }
}

/// A record can come again for as long as Kafka keeps it, and its id must outlive that.
fn assess_retention(known: &Subscribed, retention: Result<Retention>) -> (Severity, String) {
    let Subscribed { consumer, topic, retention_days, longest_wait, .. } = known;
    let remembers = format!("{consumer} remembers ids for {retention_days} days");
    let risk = "so older records that it reads again become dead letters";
    match retention {
        Err(error) => (Severity::Warning, error.to_string()),
        Ok(Retention::Unlimited) => (
            Severity::Warning,
            format!(
                "{remembers}, and `{topic}` keeps records without a limit, {risk}: set the topic's retention.ms, or raise `inbox.cleanup-retention-days`"
            ),
        ),
        Ok(Retention::For(kept)) => match kept.saturating_add(*longest_wait).as_secs() / DAY.as_secs() + 1 {
            needed if needed <= u64::from(*retention_days) => {
                (Severity::Ok, format!("{remembers}, which outlasts `{topic}` and the retries"))
            }
            needed => (
                Severity::Warning,
                format!(
                    "{remembers}, and `{topic}` with the retries lasts longer, {risk}: set its `inbox.cleanup-retention-days` to {needed} or more"
                ),
            ),
        },
    }
}

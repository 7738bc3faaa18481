//! The commands and their flags.

use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use chrono::{DateTime, NaiveDate, TimeDelta, Utc};
use clap::{Args, Parser, Subcommand, ValueEnum};
use oncebox::operator::Selection;

use super::cdc::Cdc;
use super::migrate::Migrate;
use super::positions::{Seek, Verify};
use super::schema::Schema;

/// End-to-end idempotent messaging with a transactional outbox and inbox.
///
/// Servers come from DATABASE_URL, KAFKA_BROKERS and SCHEMA_REGISTRY_URL. Any setting can be
/// overridden from the environment, as in ONCEBOX_OUTBOX__BATCH_SIZE=500. RUST_LOG sets the log level.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit codes: 0 done, 1 an error, 2 wrong usage or not confirmed, 3 not found, 4 a check found trouble"
)]
pub struct Arguments {
    /// A YAML or TOML settings file
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Print JSON; a list is an array
    #[arg(long, global = true)]
    pub json: bool,
    /// Who the audit log names [default: user@host]
    #[arg(long, global = true, env = "ONCEBOX_ACTOR", value_name = "NAME")]
    pub actor: Option<String>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Create or upgrade oncebox's tables
    Migrate(Migrate),
    /// Publish the outbox to Kafka until SIGTERM or SIGINT
    Relay {
        /// Serve /metrics, /livez and /readyz here, as in 0.0.0.0:9464
        #[arg(long, value_name = "ADDR", value_parser = address)]
        listen: Option<SocketAddr>,
    },
    /// Count what stands where
    Status {
        /// Exit with 4 if work has stopped, or there are losses, DEAD rows, dead letters, or events and no relay or connector
        #[arg(long)]
        check: bool,
    },
    /// Tell the story of a message, or of a key's newest messages
    Trace {
        #[arg(value_name = "KEY-OR-ID", allow_hyphen_values = true)]
        key_or_id: String,
    },
    /// Check the servers and their settings, and say how to mend each finding
    Doctor,
    /// Print or create the topics that consumers or a producer need, and list their ACLs
    Topics(Topics),
    /// Avro schemas, before a deploy
    #[command(subcommand)]
    Schema(Schema),
    /// Publishing by Debezium in place of the relays
    #[command(subcommand)]
    Cdc(Cdc),
    /// Messages that a consumer has given up on
    #[command(subcommand)]
    DeadLetters(DeadLetters),
    /// Keys whose messages wait in the database, behind a failed one or in a burst
    #[command(subcommand)]
    Held(Held),
    /// Events that are stuck, waiting or sent
    #[command(subcommand)]
    Outbox(Outbox),
    /// Messages that a consumer may have lost
    #[command(subcommand)]
    Losses(Losses),
    /// Move a consumer within a topic, whether it runs or not
    Seek(Seek),
    /// Prove that a consumer has accounted for every record that it has passed; exits with 4 if not
    Verify(Verify),
    /// Stop reporting a consumer that is gone for good
    Retire {
        #[arg(long, value_name = "NAME")]
        consumer: String,
        /// It never asks
        #[arg(long, short, hide = true)]
        yes: bool,
    },
    /// Remove SENT events and DONE message ids that are past their retention
    Cleanup(Consent),
    /// Erase a key's stored payloads, and keep their ids
    Forget {
        /// The key's text, or base64: and its bytes
        #[arg(long, allow_hyphen_values = true)]
        key: String,
        #[command(flatten)]
        consent: Consent,
    },
    /// The alert sinks in the settings
    #[command(subcommand)]
    Alerts(Alerts),
    /// List the changes that were made, newest first
    Audit(Paging),
    /// Serve the operator's web page until SIGTERM or SIGINT
    Ui(Ui),
}

#[derive(Subcommand)]
pub enum DeadLetters {
    /// List them, oldest first
    List(Listing),
    /// Count them by alike errors
    Groups(Filter),
    /// Show one, with its payload decoded
    Show(Filter),
    /// Run them again with fresh attempts. Later messages of their keys may have overtaken them
    ///
    /// Those with the cause too-old may have taken effect already, and need their id or --cause.
    Redrive {
        #[command(flatten)]
        change: Change,
        /// Run only the DLT handler, for those with no FAIL mark
        #[arg(long)]
        mark_only: bool,
    },
    /// Delete them. Their messages never take effect
    Discard(Change),
}

#[derive(Subcommand)]
pub enum Held {
    /// List them, longest held first
    List(Listing),
    /// Run their oldest messages now
    Retry(Change),
    /// Make their oldest messages dead letters, so that the keys go on
    GiveUp(Change),
}

#[derive(Subcommand)]
pub enum Losses {
    /// List those that are not acknowledged, each with its remedy
    List(Listing),
    /// Say that they have been dealt with, so that `status --check` and `doctor` pass again
    Acknowledge(Change),
}

#[derive(Subcommand)]
pub enum Outbox {
    /// List the stuck ones, oldest first
    List {
        #[command(flatten)]
        listing: Listing,
        #[arg(long, value_enum, default_value = "stuck")]
        state: State,
    },
    /// Show one, with its payload decoded
    Show(Filter),
    /// Give stuck rows fresh attempts
    Retry(Change),
    /// Delete stuck rows. They are never published, and their keys go on without them
    Discard(Change),
    /// Publish archived events again, with their original ids
    Replay(Change),
}

#[derive(ValueEnum, Clone, Copy)]
pub enum State {
    /// Refused by Kafka: DEAD, or waiting for another try
    Stuck,
    /// Everything that is not yet SENT
    Unsent,
    /// The archive
    Sent,
}

#[derive(Subcommand)]
pub enum Alerts {
    /// Send one alert through each
    Test,
}

#[derive(Args)]
pub struct Topics {
    /// Only this consumer [default: all that have started on this database]
    #[arg(long, visible_alias = "group", value_name = "NAME")]
    pub consumer: Option<String>,
    /// A topic that it reads, if it has not started yet, or with no consumer a producer's; may be repeated
    #[arg(long)]
    pub topic: Vec<String>,
    /// Create those that do not exist
    #[arg(long)]
    pub create: bool,
    /// For a new source topic; its retry topics and DLT get as many as it has
    #[arg(long, default_value_t = 12, value_parser = clap::value_parser!(u16).range(1..))]
    pub partitions: u16,
    /// Say what would be created, and create nothing
    #[arg(long, requires = "create")]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct Ui {
    /// An address other than loopback needs a token
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8686", value_parser = address)]
    pub listen: SocketAddr,
    /// What the page must be given before it shows anything
    #[arg(long, env = "ONCEBOX_UI_TOKEN", hide_env_values = true)]
    pub token: Option<String>,
    /// A host name that the page is reached by, besides localhost; may be repeated
    #[arg(long, value_name = "NAME")]
    pub allow_host: Vec<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Selection (a row must meet every condition)")]
pub struct Filter {
    /// Row ids, as lists and alerts give them; one that is not a number is a message id
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// The same, as a flag
    #[arg(long, value_name = "ID")]
    id: Vec<String>,
    #[arg(long, value_name = "ID")]
    message_id: Option<String>,
    #[arg(long, value_name = "NAME")]
    consumer: Option<String>,
    #[arg(long)]
    topic: Option<String>,
    #[arg(long, value_name = "N")]
    partition: Option<i32>,
    /// As in 100-999, or 100- for all from there on
    #[arg(long, value_name = "FIRST-LAST", value_parser = offsets, requires = "partition")]
    offsets: Option<RangeInclusive<i64>>,
    /// The key's text, or base64: and its bytes
    #[arg(long, allow_hyphen_values = true)]
    key: Option<String>,
    /// A dead letter's, such as too-old
    #[arg(long, value_name = "NAME")]
    cause: Option<oncebox::Cause>,
    /// A part of the last error, in upper or lower case
    #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    error: Option<String>,
    /// As in 2026-01-31T09:00:00+01:00, 2026-01-31 (UTC), or 2h for two hours ago
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<DateTime<Utc>>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<DateTime<Utc>>,
    /// Every row; a change needs this or a condition
    #[arg(long)]
    pub all: bool,
}

#[derive(Args)]
pub struct Listing {
    #[command(flatten)]
    pub paging: Paging,
    #[command(flatten)]
    pub filter: Filter,
}

#[derive(Args)]
pub struct Paging {
    /// The most rows to print [default: 100, and with --json all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub limit: Option<u32>,
    /// Go on after the row with this id
    #[arg(long, value_name = "ID")]
    pub after: Option<i64>,
}

#[derive(Args)]
pub struct Change {
    #[command(flatten)]
    pub consent: Consent,
    #[command(flatten)]
    pub filter: Filter,
}

#[derive(Args)]
pub struct Consent {
    /// Count the rows, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    pub yes: bool,
}

impl Filter {
    pub fn selection(&self) -> Result<Selection, String> {
        let (mut selection, mut message_ids) = (Selection::all(), Vec::from_iter(&self.message_id));
        for id in self.ids.iter().chain(&self.id) {
            match id.parse() {
                Ok(row) => selection = selection.id(row),
                Err(_) => message_ids.push(id),
            }
        }
        if message_ids.len() > 1 {
            return Err("give one message id at a time, or several row ids".to_owned());
        }
        selection = message_ids.into_iter().fold(selection, Selection::message_id);
        selection = self.consumer.as_deref().into_iter().fold(selection, Selection::consumer);
        selection = self.topic.as_deref().into_iter().fold(selection, Selection::topic);
        selection = self.error.as_deref().into_iter().fold(selection, Selection::error);
        selection = self.partition.into_iter().fold(selection, Selection::partition);
        selection = self.offsets.clone().into_iter().fold(selection, Selection::offsets);
        selection = self.cause.into_iter().fold(selection, Selection::cause);
        selection = self.since.into_iter().fold(selection, Selection::since);
        selection = self.until.into_iter().fold(selection, Selection::until);
        self.key.as_deref().into_iter().try_fold(selection, Selection::shown_key).map_err(|error| error.to_string())
    }

    /// Whether it names its rows, so that finding none is an error.
    pub fn has_ids(&self) -> bool {
        !self.ids.is_empty() || !self.id.is_empty() || self.message_id.is_some()
    }
}

fn offsets(text: &str) -> Result<RangeInclusive<i64>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let last = if last.trim().is_empty() { Ok(i64::MAX) } else { last.trim().parse() };
    let range = first.trim().parse().ok().zip(last.ok()).map(|(first, last)| first..=last);
    range
        .filter(|range| !range.is_empty())
        .ok_or("write an offset, a range such as 100-999, or 100- for all from there on")
}

pub fn time(text: &str) -> Result<DateTime<Utc>, String> {
    let ago = || Utc::now().checked_sub_signed(TimeDelta::from_std(humantime::parse_duration(text).ok()?).ok()?);
    let midnight = || Some(text.parse::<NaiveDate>().ok()?.and_hms_opt(0, 0, 0)?.and_utc());
    let hint =
        "write a time with its zone (2026-01-31T09:00:00Z), a date in UTC (2026-01-31) or an age (2h, 30min, 7d)";
    text.parse().ok().or_else(midnight).or_else(ago).ok_or_else(|| hint.to_owned())
}

fn address(text: &str) -> Result<SocketAddr, String> {
    text.replace("localhost:", "127.0.0.1:")
        .parse()
        .map_err(|_| "write an IP address and a port, as in 127.0.0.1:9464".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_has_its_zone_or_is_a_date_or_an_age() {
        let nine = "2026-01-31T09:00:00Z".parse();
        assert_eq!(time("2026-01-31T10:00:00+01:00").ok(), nine.ok());
        assert_eq!(time("2026-01-31 09:00:00Z").ok(), nine.ok());
        assert_eq!(time("2026-01-31").unwrap().to_rfc3339(), "2026-01-31T00:00:00+00:00");
        assert!(time("2h").unwrap() < time("30min").unwrap());
        for ambiguous in ["2026-01-31T09:00:00", "yesterday", "5", "9999999999y"] {
            assert!(time(ambiguous).is_err(), "{ambiguous}");
        }
    }
}

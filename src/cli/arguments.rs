//! This module lists the commands and the global flags, for clap to parse.
//!
//! Its doc comments are the text of `--help`, so a change to one changes what users see.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::commands::cdc::Cdc;
use super::commands::flow::{Rebuild, Scope};
use super::commands::migrate::Migrate;
use super::commands::positions::{Seek, Verify};
use super::commands::reports::State;
use super::commands::schema::Schema;
use super::commands::topics::Topics;
use super::commands::trace::Trace;
use super::flags::{Change, Consent, Filter, Listing, Paging, address};
use super::ui::Ui;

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
    ///
    /// It exports spans by OTLP if OTEL_EXPORTER_OTLP_ENDPOINT is set, as in http://collector:4318.
    Relay {
        /// Serve /metrics, /livez and /readyz here, as in 0.0.0.0:9464
        #[arg(long, value_name = "ADDR", value_parser = address)]
        listen: Option<SocketAddr>,
    },
    /// Count the events and messages in each state, and show the relays and consumers
    Status {
        /// Exit with 4 if work has stopped, or there are losses, DEAD rows, dead letters, or events and no relay or connector
        #[arg(long)]
        check: bool,
    },
    /// Tell the story of a message, or of a key's newest messages
    Trace(Trace),
    /// Check the servers and their settings, and say how to fix each finding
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
    /// Events that wait for their time
    #[command(subcommand)]
    Scheduled(Scheduled),
    /// Messages that a consumer may have lost
    #[command(subcommand)]
    Losses(Losses),
    /// Stop a consumer's work, or that on one topic, in all of its processes
    Pause(Scope),
    /// Let a paused consumer or topic go on
    Resume(Scope),
    /// Run a topic again from its start, under the same consumer name. Every effect will be repeated
    Rebuild(Rebuild),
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
    /// Remove SENT events, DONE message ids and history entries that are past their retention
    Cleanup(Consent),
    /// Erase a key's stored payloads and error texts, and keep their ids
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
    /// Count them by similar errors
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
    /// Index the archive by key and message id. `trace` then answers at once, and relays archive more slowly
    Index {
        /// Drop those indexes instead
        #[arg(long)]
        drop: bool,
    },
}

#[derive(Subcommand)]
pub enum Scheduled {
    /// List them in the order in which they were scheduled; --since and --until test the due time
    List(Listing),
    /// Show one, with its payload decoded
    Show(Filter),
    /// Delete them. They are never published
    Cancel(Change),
}

#[derive(Subcommand)]
pub enum Alerts {
    /// Send one alert through each
    Test,
}

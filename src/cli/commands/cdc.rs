//! This module has `oncebox cdc`, which switches publishing between the relays and a Debezium connector.
//!
//! Switching to the mode that is in force already changes nothing, and is no error.

use std::time::Duration;

use serde_json::json;

use crate::cli::context::Context;
use crate::cli::stop::Stop;

/// What a topic takes by default.
const DEFAULT_MAX_BYTES: u32 = 1_040_000;

#[derive(clap::Subcommand)]
pub enum Cdc {
    /// Print the connector's definition for Kafka Connect, without the database's password
    Settings {
        /// The --max-bytes that `cdc on` will get, if it is over 32,000,000
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..1 << 30))]
        max_bytes: Option<u32>,
    },
    /// Hand the unsent events and all later ones to the running connector
    On {
        /// The most bytes of an event's key, payload and headers. A larger one would stop the connector
        #[arg(long, value_name = "N", default_value_t = DEFAULT_MAX_BYTES, value_parser = clap::value_parser!(u32).range(1..1 << 30))]
        max_bytes: u32,
    },
    /// Hand later events back to the relays, once the connector has published the earlier ones
    Off {
        /// How long the connector may take. After that new events wait until this is run again
        #[arg(long, value_name = "TIME", default_value = "3min", value_parser = humantime::parse_duration)]
        wait: Duration,
        /// Do not wait for it, and lose the events that it has not published
        #[arg(long, conflicts_with = "wait")]
        abandon: bool,
    },
}

impl Context {
    pub async fn cdc(&self, command: Cdc) -> Result<(), Stop> {
        const OFF: &str = "the relays publish. Delete the connector, then drop its slot, or the log grows";
        const ON: &str = "the connector publishes";
        const ON_WITH_LARGE_EVENTS: &str = "the connector publishes. A large event stops it unless the topic's \
            max.message.bytes allows for it, and the connector has the output of `oncebox cdc settings` with this --max-bytes";
        let (changed, state) = match command {
            Cdc::Settings { max_bytes } => {
                let connector =
                    self.operator.connector_settings_with_max_bytes(max_bytes.unwrap_or(DEFAULT_MAX_BYTES)).await?;
                return self.out.print(&connector, |it| format!("{it:#}"));
            }
            Cdc::On { max_bytes } => {
                let state = if max_bytes > DEFAULT_MAX_BYTES { ON_WITH_LARGE_EVENTS } else { ON };
                (self.operator.begin_cdc(&self.actor, max_bytes).await?, state)
            }
            Cdc::Off { abandon: true, .. } => (self.operator.abandon_cdc(&self.actor).await?, OFF),
            Cdc::Off { wait, .. } => (self.operator.end_cdc(&self.actor, wait).await?, OFF),
        };
        let when = if changed { "from now on" } else { "as before" };
        self.out.print(&json!({ "changed": changed }), |_| format!("{when}, {state}"))
    }
}

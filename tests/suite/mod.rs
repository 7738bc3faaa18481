//! The tests that every database must pass. `crate::database` says which one this is.

mod alerts;
mod bad_input;
mod batches;
mod cleanup;
mod cli;
mod consumer;
mod crashes;
mod dead_letters;
mod held_key;
#[cfg(feature = "testing")]
mod helpers;
mod inbox;
mod incident;
mod latin1;
mod losses;
mod mending;
mod migrations;
mod monitoring;
mod outages;
mod outbox;
mod partitioners;
mod passed_on;
mod raw_transactions;
mod rebalances;
mod refusals;
mod relay;
mod released;
mod reports;
mod retries;
mod reused_ids;
mod schemas;
mod seek;
mod stalls;
mod stuck_rows;
mod tls;
mod verify;

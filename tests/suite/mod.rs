//! The tests that every database must pass. `crate::database` says which one this is.

mod bad_input;
mod cli;
mod consumer;
mod crashes;
mod dead_letters;
mod held_key;
mod inbox;
mod outages;
mod outbox;
mod rebalances;
mod refusals;
mod relay;
mod retries;
mod schemas;

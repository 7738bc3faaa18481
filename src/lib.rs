#![doc = include_str!("../README.md")]
#![warn(missing_docs)]
// The smaller builds use a part of the code. The whole one still shows what is dead.
#![cfg_attr(not(all(feature = "kafka", feature = "postgres", feature = "testing")), allow(dead_code))]

mod avro;
mod error;
mod escape;
mod handler;
mod header;
mod inbox;
mod names;
mod outbox;
mod settings;
mod spans;
mod store;
#[cfg(feature = "testing")]
pub mod testing;
mod text;

#[cfg(feature = "kafka")]
mod alert;
#[cfg(feature = "kafka")]
mod cleanup;
#[cfg(feature = "kafka")]
mod consumer;
#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "kafka")]
mod message_id;
#[cfg(feature = "kafka")]
mod monitor;
#[cfg(feature = "kafka")]
pub mod operator;
#[cfg(feature = "kafka")]
mod outage;
#[cfg(feature = "kafka")]
mod payload;
#[cfg(feature = "kafka")]
mod position;
#[cfg(feature = "kafka")]
mod relay;
#[cfg(feature = "kafka")]
mod retry;
#[cfg(all(feature = "kafka", unix))]
mod signal;
#[cfg(feature = "kafka")]
mod tasks;
#[cfg(feature = "kafka")]
mod waits;

pub use avro::{AvroReader, AvroSchema, Registry};
pub use error::{BoxError, Error, ErrorKind, Result};
pub use handler::dead_letter::{Cause, DeadLetter};
pub use handler::decoder::Decoder;
pub use handler::functions::{Call, Handler, HandlerWith};
pub use handler::message::Message;
pub use handler::record::Record;
pub use handler::verdict::{Failure, HandlerError, Verdict};
pub use header::Header;
pub use inbox::{Inbox, Outcome};
pub use outbox::{Entry, Outbox};
pub use settings::{Settings, SettingsBuilder, SubjectStrategy};
#[cfg(all(feature = "kafka", unix))]
pub use signal::shutdown_signal;
pub use store::blocking::BlockingConnection;
pub use store::migrations::{migrate, migrate_blocking};
#[cfg(feature = "mysql")]
pub use store::mysql;
#[cfg(feature = "postgres")]
pub use store::postgres;
pub use store::{Connection, execute_prepared};
#[cfg(feature = "kafka")]
pub use {
    alert::{Alert, AlertKind, AlertSink, EmailSink, LogSink, SlackSink, WebhookSink},
    consumer::Consumer,
    relay::Relay,
    store::pool::Pool,
};
// The crates whose types appear in the API.
pub use {chrono, diesel, diesel_async, serde, serde_json};

/// Compiles the manual's Rust.
#[cfg(all(doctest, feature = "testing"))]
#[doc = include_str!("../docs/getting-started.md")]
#[doc = include_str!("../docs/schemas.md")]
#[doc = include_str!("../docs/testing.md")]
struct Manual;

/// Property tests run the same cases every time.
#[cfg(all(test, feature = "kafka"))]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Fails if a parser holds more than 64 KiB at once.
#[cfg(all(test, feature = "kafka"))]
fn in_little_memory<T>(parse: impl FnOnce() -> T) -> T {
    let mut parsed = None;
    let peak = allocation_counter::measure(|| parsed = Some(parse())).bytes_max;
    assert!(peak <= 64 << 10, "it took {peak} bytes");
    parsed.unwrap()
}

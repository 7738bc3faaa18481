#![doc = include_str!("../README.md")]
#![warn(missing_docs)]
// The smaller builds use a part of the code. The whole one still shows what is dead.
#![cfg_attr(not(all(feature = "kafka", feature = "postgres", feature = "testing")), allow(dead_code))]

mod codec;
pub mod driver;
mod handler;
mod inbox;
mod model;
mod outbox;
mod runtime;
mod settings;
mod store;
#[cfg(feature = "testing")]
pub mod testing;

#[cfg(feature = "kafka")]
mod alert;
#[cfg(feature = "kafka")]
mod consumer;
#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "kafka")]
mod monitor;
#[cfg(feature = "kafka")]
pub mod operator;
#[cfg(feature = "kafka")]
mod relay;

pub use codec::avro::{AvroReader, AvroSchema, derive as avro};
#[cfg(feature = "json-schema")]
pub use codec::json_schema::JsonSchema;
#[cfg(feature = "protobuf")]
pub use codec::protobuf::ProtobufSchema;
pub use codec::registry::Registry;
pub use driver::adapters::diesel::blocking::BlockingConnection;
#[cfg(feature = "mysql")]
pub use driver::adapters::diesel::connect::mysql;
#[cfg(feature = "postgres")]
pub use driver::adapters::diesel::connect::postgres;
pub use driver::adapters::diesel::prepared::execute_prepared;
pub use driver::connection::Connection;
pub use handler::dead_letter::DeadLetter;
pub use handler::decoder::Decoder;
pub use handler::functions::{Call, Handler, HandlerWith};
pub use handler::message::Message;
pub use handler::next::Next;
pub use handler::state::State;
pub use handler::verdict::{Failure, HandlerError, Verdict};
pub use inbox::{Inbox, Outcome};
pub use model::cause::Cause;
pub use model::cloud_event::ContentMode;
pub use model::error::{BoxError, Error, ErrorKind, Result};
pub use model::header::Header;
pub use model::record::Record;
#[cfg(feature = "http")]
pub use monitor::endpoint::Endpoints;
pub use outbox::{AvroKeys, Encoder, Entry, NewRecord, Outbox};
#[cfg(all(feature = "kafka", unix))]
pub use runtime::signal::shutdown_signal;
pub use settings::{Settings, SettingsBuilder, SubjectStrategy};
pub use store::migrations::{migrate, migrate_blocking};
#[cfg(feature = "kafka")]
pub use {
    alert::{Alert, AlertSink, EmailSink, LogSink, SlackSink, WebhookSink},
    consumer::Consumer,
    driver::pool::Pool,
    model::alert_kind::AlertKind,
    relay::Relay,
    settings::{HoldKeys, StartFrom, TopicSettings},
};
// The crates whose types any user meets in the API. Of the others, the docs name the version that is needed.
pub use {chrono, diesel, diesel_async, serde, serde_json};

/// Compiles the manual's Rust.
#[cfg(all(doctest, feature = "testing", feature = "deadpool", feature = "sea-orm", feature = "tokio-postgres"))]
#[cfg(feature = "protobuf")]
#[doc = include_str!("../docs/codecs.md")]
#[doc = include_str!("../docs/consuming.md")]
#[doc = include_str!("../docs/drivers.md")]
#[doc = include_str!("../docs/flow-control.md")]
#[doc = include_str!("../docs/middleware.md")]
#[doc = include_str!("../docs/monitoring.md")]
#[doc = include_str!("../docs/producing.md")]
#[doc = include_str!("../docs/projections.md")]
#[doc = include_str!("../docs/scheduled.md")]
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

//! The suite on PostgreSQL, and the examples, which are written for it.

mod archive_indexes;
mod auto_creation;
mod cdc_partitioner;
mod database;
mod encodings;
mod evolution;
mod examples;
mod floor;
mod hosts;
mod kafka_oauth;
mod kafka_security;
mod kafka_stalls;
mod large_records;
mod libpq;
mod own_schema;
mod page_guard;
mod pgbouncer;
mod pipelines;
mod process_exit;
mod recipients;
mod registry_contexts;
mod registry_credentials;
mod relay_stalls;
mod sinks;
mod snapshots;
#[path = "../suite/mod.rs"]
mod suite;
#[path = "../support/mod.rs"]
mod support;
mod tenants;
mod throttling;
mod topic_refusals;
#[cfg(feature = "opentelemetry")]
mod traces;
mod unknown_schemas;

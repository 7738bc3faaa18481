//! This module switches CDC mode on and off, and writes the connector's definition. In CDC mode, Debezium's outbox
//! router publishes in place of the relays.
//!
//! The relays take over again only once the connector has published its last event, so a switch keeps each key's order.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::Operator;
use crate::driver::database::Database;
use crate::model::header;
use crate::settings::libpq::Parameters;
use crate::store::admin::audit::Recorder;
use crate::store::outbox::cdc::{self, Source};
use crate::{Error, ErrorKind, Result};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
const POSTGRES_PORT: &str = "5432";
/// The default `buffer.memory` of Kafka's Java producer.
const USUAL_BUFFER_BYTES: u32 = 32 << 20;
/// Room for what `max_bytes` does not count: the id, the time, the headers' names and Kafka's framing.
const RECORD_OVERHEAD: u32 = 64 << 10;
const TLS_PARAMETERS: [&str; 4] = ["sslmode", "sslrootcert", "sslcert", "sslkey"];

impl Operator {
    /// The connector's definition for Kafka Connect, without the database's password.
    ///
    /// Such a connector publishes nothing until [`begin_cdc`](Self::begin_cdc). It can send events of
    /// up to 32,000,000 bytes. The definition changes when CDC mode ends, so get a new one for each connector.
    pub async fn connector_settings(&self) -> Result<Value> {
        self.connector_settings_with_max_bytes(0).await
    }

    /// Like [`connector_settings`](Self::connector_settings), for a larger `max_bytes` of [`begin_cdc`](Self::begin_cdc).
    pub async fn connector_settings_with_max_bytes(&self, max_bytes: u32) -> Result<Value> {
        let mut database = self.database();
        let Source { database: name, user, schema, slot } = database.transact(|db| Box::pin(cdc::source(db))).await?;
        // Connect keeps a deleted connector's offsets under its prefix, and Debezium refuses a slot that
        // is newer than they are. While CDC mode stays on, that refusal is wanted: events were lost.
        let last_ending = database.transact(|db| Box::pin(cdc::last_ending(db))).await?;
        let prefix = last_ending.map_or(slot.clone(), |id| format!("{slot}_{id}"));
        let request_bytes = max_bytes.saturating_add(RECORD_OVERHEAD).max(USUAL_BUFFER_BYTES).to_string();
        let given = Parameters::resolve(self.settings.database_server()?.with_secrets())?;
        let host = given.get("host").or(given.get("hostaddr")).filter(|host| !host.contains([',', '/']));
        let host = host.ok_or_else(|| Error::settings("the connector needs a DATABASE_URL with one host name"))?;
        let placement = format!(
            "event_type:header:{},enqueued_ms:header:{},headers:header:{}",
            header::EVENT_TYPE,
            header::ENQUEUED_AT,
            header::PACKED
        );
        let mut config = json!({
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "database.hostname": if host.contains(':') { format!("[{host}]") } else { host.to_owned() },
            "database.port": given.get("port").unwrap_or(POSTGRES_PORT),
            "database.dbname": name,
            "database.user": user,
            "plugin.name": "pgoutput",
            "slot.name": slot,
            "publication.name": slot,
            "publication.autocreate.mode": "filtered",
            "table.include.list": format!(r"\Q{schema}.oncebox_cdc\E"),
            "snapshot.mode": "no_data",
            "skipped.operations": "u,d,t",
            "topic.prefix": prefix,
            // Without these, a quiet outbox would never move the slot.
            "heartbeat.interval.ms": "2000",
            "heartbeat.action.query": "SELECT pg_logical_emit_message(true, 'oncebox', '')",
            "message.prefix.exclude.list": ".*",
            "topic.creation.default.partitions": "-1",
            "topic.creation.default.replication.factor": "-1",
            "extended.headers.enabled": "false",
            "key.converter": "io.debezium.converters.BinaryDataConverter",
            "key.converter.delegate.converter.type": "org.apache.kafka.connect.json.JsonConverter",
            "value.converter": "io.debezium.converters.BinaryDataConverter",
            "value.converter.delegate.converter.type": "org.apache.kafka.connect.json.JsonConverter",
            "header.converter": "org.apache.kafka.connect.storage.SimpleHeaderConverter",
            "producer.override.acks": "all",
            "producer.override.enable.idempotence": "true",
            // The producer refuses a record that is larger than either.
            "producer.override.max.request.size": request_bytes,
            "producer.override.buffer.memory": request_bytes,
            "errors.tolerance": "none",
            "transforms": "outbox",
            "transforms.outbox.type": "io.debezium.transforms.outbox.EventRouter",
            "transforms.outbox.table.field.event.id": "message_id",
            "transforms.outbox.table.field.event.key": "message_key",
            "transforms.outbox.table.fields.additional.placement": placement,
            "transforms.outbox.route.by.field": "topic",
            "transforms.outbox.route.topic.replacement": "${routedByValue}",
        });
        if database.transact(|db| Box::pin(cdc::has_failover_slots(db))).await? {
            config["slot.failover"] = json!("true");
        }
        for (name, value) in TLS_PARAMETERS.into_iter().filter_map(|name| Some((name, given.get(name)?))) {
            config[format!("database.{name}")] = json!(value);
        }
        Ok(json!({ "name": slot, "config": config }))
    }

    /// Hands the unsent events and all later ones to the connector, which must be running.
    /// Returns `false` if it has them already.
    ///
    /// From then on an INSERT of more than `max_bytes` fails, since it would stop the connector.
    pub async fn begin_cdc(&self, actor: &str, max_bytes: u32) -> Result<bool> {
        let mut recorder = Recorder::new(actor, "cdc on", String::new());
        let mut database = self.database();
        database
            .transact_durably(|db| {
                Box::pin(async {
                    let changed = cdc::begin(db, max_bytes).await?;
                    recorder.add(db, changed.into()).await.map(|()| changed)
                })
            })
            .await
    }

    /// Hands later events back to the relays, once the connector has published the earlier ones.
    /// Returns `false` if the relays have them already.
    ///
    /// If that takes longer than `patience` it fails, and new events wait until it is called again.
    pub async fn end_cdc(&self, actor: &str, patience: Duration) -> Result<bool> {
        let (mut database, began) = (self.database(), Instant::now());
        database.transact_durably(|db| Box::pin(cdc::end(db))).await?;
        while !finish(&mut database, actor, "cdc off", false).await? {
            match database.transact(|db| Box::pin(cdc::status(db))).await? {
                None => return Ok(false),
                Some(_) if began.elapsed() < patience => sleep(POLL_INTERVAL).await,
                Some(status) => {
                    let state = if status.connected { "has not confirmed its last events" } else { "is not running" };
                    let message = format!(
                        "the connector {state}, so new events wait: run `oncebox cdc off` again once it has caught up"
                    );
                    return Err(Error::new(ErrorKind::Unavailable, message));
                }
            }
        }
        Ok(true)
    }

    /// Like [`end_cdc`](Self::end_cdc), for a connector that will never come back. The events that it
    /// has not published are lost.
    pub async fn abandon_cdc(&self, actor: &str) -> Result<bool> {
        let mut database = self.database();
        database.transact_durably(|db| Box::pin(cdc::end(db))).await?;
        finish(&mut database, actor, "cdc off --abandon", true).await
    }
}

async fn finish(database: &mut Database, actor: &str, action: &'static str, force: bool) -> Result<bool> {
    let mut recorder = Recorder::new(actor, action, String::new());
    database
        .transact_durably(|db| {
            Box::pin(async {
                let changed = cdc::finish(db, force).await?;
                recorder.add(db, changed.into()).await.map(|()| changed)
            })
        })
        .await
}

//! Spring and Kafka Connect, which `./dev interop` and `./dev bench` fetch.

use std::path::Path;

use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;

use super::process::Process;
use super::variable;

/// Runs a class of `devtools/<project>`.
pub fn java(project: &str, class: &str) -> Command {
    let mut command = Command::new(variable("PEER_JAVA"));
    command.current_dir(Path::new(&variable("PEER_FOLDER")).join(project));
    command.args(variable("PEER_JAVA_OPTIONS").split(' ')).args(["-cp", "target/classes:lib/*", class]);
    command
}

pub fn spring(class: &str) -> Command {
    let mut command = java("spring", class);
    command.arg(format!("--spring.kafka.bootstrap-servers={}", variable("KAFKA_BROKERS")));
    command
}

/// A standalone worker's files, which hold its offsets from one run to the next.
pub struct Connect(TempDir);

impl Connect {
    pub fn new(more_properties: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let worker = format!(
            "{}bootstrap.servers={}\nlisteners=http://127.0.0.1:0\noffset.storage.file.filename={}\n{more_properties}",
            include_str!("../../devtools/debezium/worker.properties"),
            variable("KAFKA_BROKERS"),
            folder.path().join("offsets").display(),
        );
        std::fs::write(folder.path().join("worker.properties"), worker).unwrap();
        Self(folder)
    }

    /// Each connector is a definition for Connect's REST API. Returns once all are streaming.
    pub async fn run(&self, connectors: &[Value]) -> Process {
        let mut command = java("debezium", "org.apache.kafka.connect.cli.ConnectStandalone");
        command.arg(self.0.path().join("worker.properties"));
        for (number, connector) in connectors.iter().enumerate() {
            let file = self.0.path().join(format!("{number}.json"));
            std::fs::write(&file, connector.to_string()).unwrap();
            command.arg(file);
        }
        let worker = Process::start(&mut command);
        // PostgreSQL's connector prints the one, and MySQL's the other.
        let signs = ["Processing messages", "Keepalive thread is running"];
        let streaming = async || signs.map(|sign| worker.output().matches(sign).count()).iter().sum::<usize>();
        super::until(streaming, |&count| count == connectors.len()).await;
        worker
    }
}

/// Debezium's outbox router on the table `outbox` in the schema `name`, with `more` over its defaults.
pub fn outbox_router(name: &str, url: &url::Url, more: Value) -> Value {
    let mut config = serde_json::json!({
        "database.hostname": url.host_str(),
        "database.port": url.port().unwrap().to_string(),
        "database.user": url.username(),
        "snapshot.mode": "no_data",
        "table.include.list": format!("{name}.outbox"),
        "topic.prefix": name,
        "transforms": "outbox",
        "transforms.outbox.type": "io.debezium.transforms.outbox.EventRouter",
        "transforms.outbox.route.topic.replacement": "${routedByValue}",
    });
    let of_database = match url.scheme() {
        "mysql" => serde_json::json!({
            "connector.class": "io.debezium.connector.mysql.MySqlConnector",
            "database.server.id": "1000",
            "database.ssl.mode": "disabled",
            "include.schema.changes": "false",
            "schema.history.internal": "io.debezium.relational.history.MemorySchemaHistory",
            "schema.history.internal.store.only.captured.tables.ddl": "true",
        }),
        _ => serde_json::json!({
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "database.dbname": url.path()[1..],
            "database.sslmode": "disable",
            "plugin.name": "pgoutput",
            "slot.name": name,
            "slot.drop.on.stop": "true",
            "publication.name": name,
            "publication.autocreate.mode": "filtered",
            // The CDC tests' heartbeats reach every slot of the database, and would wait for a topic that does not exist.
            "message.prefix.exclude.list": "oncebox",
        }),
    };
    for part in [of_database, more] {
        config.as_object_mut().unwrap().extend(part.as_object().unwrap().clone());
    }
    serde_json::json!({ "name": name, "config": config })
}

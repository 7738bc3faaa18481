//! Kafka's own command-line tools, for what rdkafka cannot do.

use oncebox::SettingsBuilder;
use tokio::process::Command;

use super::operator::run;
use super::variable;

/// Runs one of Kafka's classes.
pub fn java(class: &str) -> Command {
    let mut command = Command::new(variable("TEST_KAFKA_JAVA"));
    command.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", &variable("TEST_KAFKA_CLASSPATH"), class]);
    command
}

/// Runs a class of `org.apache.kafka.tools` with the words of `line`.
pub async fn tool(class: &str, line: &str) {
    let mut command = java(&format!("org.apache.kafka.tools.{class}"));
    command.args(["--bootstrap-server", &variable("KAFKA_BROKERS")]);
    run(command.args(line.split(' '))).await.ended_with(0);
}

/// Grants the user of [`with_login`] an operation, such as `Read`, on a resource, such as `--topic orders`.
///
/// A resource is open to all until its first grant. From then on, only what is granted is allowed.
pub async fn allow(operation: &str, resource: &str) {
    tool("AclCommand", &format!("--add --allow-principal User:oncebox --operation {operation} {resource}")).await;
}

/// Connects as a user to whom ACLs apply, with the properties under a section such as `kafka.properties`.
pub fn with_login(settings: SettingsBuilder, section: &str) -> SettingsBuilder {
    let authority = variable("TEST_CERTIFICATES") + "/ca.pem";
    let properties = [
        ("security-protocol", "SASL_SSL"),
        ("ssl-ca-location", &authority),
        ("sasl-mechanism", "PLAIN"),
        ("sasl-username", "oncebox"),
        ("sasl-password", "oncebox-secret"),
    ];
    let settings = settings.set("kafka.brokers", variable("TEST_KAFKA_SASL"));
    properties.iter().fold(settings, |settings, (name, value)| settings.set(&format!("{section}.{name}"), value))
}

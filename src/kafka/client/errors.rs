//! Words the errors that any Kafka client may meet: refused settings, unreachable brokers and missing ACLs. Each
//! names its likely cause or its remedy.

use rdkafka::error::KafkaError;

use crate::model::text::sanitize;
use crate::{Error, ErrorKind};

pub(super) fn creation_error(error: KafkaError) -> Error {
    // The `Display` of this variant adds the value, which may be a password under a mistyped name.
    let cause = match error {
        KafkaError::ClientConfig(_, description, ..) => description,
        other => other.to_string(),
    };
    Error::settings(format!("the Kafka settings are refused: {}", sanitize(&cause)))
}

pub(in crate::kafka) fn unreachable(brokers: &str, cause: &dyn std::fmt::Display) -> String {
    format!(
        "cannot reach Kafka at {brokers}: {cause}; check KAFKA_BROKERS, the TLS and SASL properties, and that a broker is running"
    )
}

/// `acl` is what the client's principal needs, such as Read on a topic.
pub(in crate::kafka) fn denied(acl: &str) -> Error {
    let message =
        format!("Kafka denies access: grant this client the ACL {acl}; `oncebox topics` lists all that it needs");
    Error::new(ErrorKind::Unavailable, message).needing_operator(true)
}

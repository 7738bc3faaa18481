//! Classifies why Kafka did not acknowledge a record. Only an error that is known to be about the record, or about
//! its topic's name, is a refusal. Any other is retriable, so that an outage never uses up a row's attempts.

use std::fmt;

use rdkafka::error::{KafkaError, RDKafkaErrorCode};

use crate::model::text::sanitize;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum SendError {
    /// Kafka will not take this record.
    Refused(String),
    NoTopic,
    /// A [pipelined](super::SendMode::Pipelined) record has failed, and no other that is in flight will be reported.
    PipelineBroken,
    /// Kafka refused a batch, and every record in it got the error.
    BatchRefused,
    /// Nothing is known against the record, and it may even have been stored.
    Unavailable(RetriableError),
}

/// An error that is not about the record, which is therefore sent again without counting an attempt.
/// Later variants tell an operator more than earlier ones.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum RetriableError {
    NoAnswer,
    Other(String),
    /// Event Hubs throttles with this answer.
    PolicyViolation,
    /// The principal may write to no topic, so it gets no producer id.
    NoProducerAcl,
    NoTopicAcl,
}

impl RetriableError {
    /// Whether Kafka has answered, and would give every record of the topic the same answer.
    pub(crate) fn refuses_topic(&self) -> bool {
        matches!(self, Self::PolicyViolation | Self::NoTopicAcl)
    }

    pub(super) fn needs_operator(&self) -> bool {
        matches!(self, Self::NoProducerAcl | Self::NoTopicAcl)
    }

    pub(super) fn from_fatal_error((code, reason): (RDKafkaErrorCode, String)) -> Self {
        match code {
            RDKafkaErrorCode::ClusterAuthorizationFailed => Self::NoProducerAcl,
            _ => Self::Other(sanitize(&reason)),
        }
    }
}

impl fmt::Display for RetriableError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoAnswer => f.write_str(
                "Kafka has not answered; check the network, the brokers' logs, and that the topic has as many \
                 replicas in sync as its min.insync.replicas",
            ),
            Self::Other(error) => write!(f, "{error}; check the topic's settings and the brokers' logs"),
            Self::PolicyViolation => f.write_str(
                "Kafka answers \"Policy violation\"; on Event Hubs that is throttling, so add throughput units, \
                 and elsewhere check the provider's limits",
            ),
            Self::NoProducerAcl => f.write_str(
                "Kafka does not let the relay's principal produce; add an ACL that allows it Write on the topic, \
                 and before Kafka 2.8 also IdempotentWrite on the cluster",
            ),
            Self::NoTopicAcl => {
                f.write_str("Kafka denies the relay's principal access; add an ACL that allows it Write on the topic")
            }
        }
    }
}

/// Only errors that are known to be about the record, or about the name of its topic, count against it.
pub(super) fn classify(error: &KafkaError, alone: bool) -> SendError {
    use RDKafkaErrorCode::*;
    match error.rdkafka_error_code() {
        Some(UnknownTopic | UnknownTopicOrPartition) => SendError::NoTopic,
        Some(code @ InvalidTopic) => SendError::Refused(code.to_string()),
        Some(code @ (MessageSizeTooLarge | MessageBatchTooLarge | InvalidMessageSize | InvalidRecord)) => {
            if alone {
                SendError::Refused(code.to_string())
            } else {
                SendError::BatchRefused
            }
        }
        Some(TopicAuthorizationFailed) => SendError::Unavailable(RetriableError::NoTopicAcl),
        Some(ClusterAuthorizationFailed) => SendError::Unavailable(RetriableError::NoProducerAcl),
        Some(PolicyViolation) => SendError::Unavailable(RetriableError::PolicyViolation),
        Some(MessageTimedOut) => SendError::Unavailable(RetriableError::NoAnswer),
        _ => SendError::Unavailable(RetriableError::Other(error.to_string())),
    }
}

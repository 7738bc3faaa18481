//! Checks the protocols that stand before brokers' addresses. librdkafka drops an address whose protocol is not that
//! of `security.protocol`, and then waits as in an outage.

use crate::model::text::sanitize;
use crate::{Error, Result};

/// The addresses without their protocols. A list may name several listeners, and those for another protocol are left
/// out. If only such ones have a protocol, it is meant for the whole list.
pub(super) fn for_protocol(brokers: &str, protocol: &str) -> Result<String> {
    let (mut usable, mut other, mut names_ours) = (Vec::new(), None, false);
    for broker in brokers.split(',') {
        match broker.split_once("://") {
            None => usable.push(broker),
            Some((scheme, address)) if protocol_of(scheme).is_some_and(|it| it.eq_ignore_ascii_case(protocol)) => {
                usable.push(address);
                names_ours = true;
            }
            Some((scheme, _)) => other = other.or(Some(scheme)),
        }
    }
    let Some(scheme) = other.filter(|_| !names_ours) else { return Ok(usable.join(",")) };
    Err(Error::settings(sanitize(&match protocol_of(scheme) {
        Some(wanted) => format!(
            "KAFKA_BROKERS has `{scheme}://`, and the Kafka property `security.protocol` is {protocol}: set it to \
             {wanted}, as with ONCEBOX_KAFKA__PROPERTIES__SECURITY_PROTOCOL={wanted}"
        ),
        None => format!(
            "`{scheme}://` in KAFKA_BROKERS is no protocol of Kafka: write host:port, and set the Kafka property \
             `security.protocol`"
        ),
    })))
}

fn protocol_of(scheme: &str) -> Option<&'static str> {
    match &*scheme.to_ascii_uppercase() {
        // Heroku's spellings are the second ones.
        "PLAINTEXT" | "KAFKA" => Some("PLAINTEXT"),
        "SSL" | "KAFKA+SSL" => Some("SSL"),
        "SASL_PLAINTEXT" => Some("SASL_PLAINTEXT"),
        "SASL_SSL" => Some("SASL_SSL"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_used_only_with_the_protocol_that_it_names() {
        assert_eq!(for_protocol("SASL_SSL://a:1,b:2,PLAINTEXT://c:3", "sasl_ssl").unwrap(), "a:1,b:2");
        assert_eq!(for_protocol("kafka+ssl://a:1", "SSL").unwrap(), "a:1");
        for (brokers, remedy) in [("SASL_SSL://a:1,b:2", "PROTOCOL=SASL_SSL"), ("https://a:1", "write host:port")] {
            let error = for_protocol(brokers, "plaintext").unwrap_err().to_string();
            assert!(error.contains("`security.protocol`") && error.contains(remedy), "{error}");
        }
    }
}

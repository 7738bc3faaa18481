//! Kafka's listeners with TLS and SASL.

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use oncebox::SettingsBuilder;
use oncebox::operator::{Operator, Severity};

use crate::support::world::World;
use crate::support::{assert_mentions, variable};

fn secured(world: &World, listener: &str, protocol: &str, properties: &[(&str, &str)]) -> SettingsBuilder {
    let authority = variable("TEST_CERTIFICATES") + "/ca.pem";
    let common = [("security-protocol", protocol), ("ssl-ca-location", &authority)];
    let settings = world.settings().set("kafka.brokers", variable(listener));
    common
        .iter()
        .chain(properties)
        .fold(settings, |settings, (name, value)| settings.set(&format!("kafka.properties.{name}"), value))
}

fn with_password(world: &World, mechanism: &str, password: &str) -> SettingsBuilder {
    let properties = [("sasl-mechanism", mechanism), ("sasl-username", "oncebox"), ("sasl-password", password)];
    secured(world, "TEST_KAFKA_SASL", "SASL_SSL", &properties)
}

#[tokio::test]
async fn messages_flow_with_a_client_certificate_with_each_password_mechanism_and_with_a_token_hook() {
    let world = World::new().await;
    let [certificate, key] =
        ["client.pem", "client.key"].map(|file| format!("{}/{file}", variable("TEST_CERTIFICATES")));
    let token = || {
        let expires = SystemTime::now() + Duration::from_secs(600);
        let claims =
            format!(r#"{{"sub":"oncebox","exp":{}}}"#, expires.duration_since(SystemTime::UNIX_EPOCH)?.as_secs());
        Ok((format!("{}.{}.", BASE64.encode(r#"{"alg":"none"}"#), BASE64.encode(claims)), expires))
    };
    let ways = [
        secured(
            &world,
            "TEST_KAFKA_TLS",
            "SSL",
            &[("ssl-certificate-location", &certificate), ("ssl-key-location", &key)],
        ),
        with_password(&world, "PLAIN", "oncebox-secret"),
        with_password(&world, "SCRAM-SHA-256", "oncebox-secret"),
        with_password(&world, "SCRAM-SHA-512", "oncebox-secret"),
        secured(&world, "TEST_KAFKA_SASL", "SASL_SSL", &[("sasl-mechanism", "OAUTHBEARER")]).kafka_token(token),
    ];
    for (number, settings) in ways.into_iter().enumerate() {
        let consumer = world.consume(settings).await;
        world.enqueue([format!("a/{number} fails-once")]).await;
        assert_eq!(world.until_effects(number + 1).await[number], format!("a/{number}"));
        consumer.stop().await;
    }
}

#[tokio::test]
async fn a_wrong_password_authority_file_or_token_is_named_and_not_repeated() {
    let world = World::new().await;
    let other_authority = variable("TEST_CERTIFICATES") + "/other-ca.pem";
    let bearer = secured(&world, "TEST_KAFKA_SASL", "SASL_SSL", &[("sasl-mechanism", "OAUTHBEARER")]);
    let wrongs = [
        (with_password(&world, "SCRAM-SHA-256", "s3cret"), "uthentication"),
        (
            with_password(&world, "PLAIN", "s3cret").set("kafka.properties.ssl-ca-location", other_authority),
            "certificate verify failed",
        ),
        (
            with_password(&world, "PLAIN", "s3cret").set("kafka.properties.ssl-key-location", "s3cret"),
            "`ssl.key.location`: No such file",
        ),
        (bearer.kafka_token(|| Err("the vault is sealed".into())), "the vault is sealed"),
    ];
    futures_util::future::join_all(wrongs.map(async |(settings, cause)| {
        let findings = Operator::new(&settings.build().unwrap()).doctor().await;
        let finding = findings.iter().find(|finding| finding.check == "broker").unwrap();
        assert!(finding.severity == Severity::Failure && !finding.message.contains("s3cret"), "{finding:?}");
        assert_mentions(&finding.message, &[cause]);
    }))
    .await;
}

//! Builds a client's librdkafka properties from our defaults and the user's settings. The user's properties win, and
//! no error shows a value, which may be a secret.

use std::sync::Once;

use rdkafka::ClientConfig;

use super::addresses;
use crate::settings::Properties;
use crate::{Error, Result, Settings};

/// Later sources win: our defaults, the user's common properties, then those for this role.
pub(in crate::kafka) fn config(
    settings: &Settings,
    defaults: &[(&str, &str)],
    role: &Properties,
) -> Result<ClientConfig> {
    // OpenSSL's first user decides whether it frees its state at exit, which crashes a client that is still closing.
    // librdkafka would let it, and this call does not.
    openssl::init();
    let mut config = ClientConfig::new();
    let common = [
        ("client.id", "oncebox"),
        ("reconnect.backoff.max.ms", "2000"),
        ("socket.keepalive.enable", "true"),
        // How soon new partitions and a granted ACL are noticed.
        ("topic.metadata.refresh.interval.ms", "10000"),
    ];
    let users = settings.0.kafka.properties.0.iter().chain(&role.0).map(|(name, value)| (&**name, &**value));
    for (name, value) in common.into_iter().chain(defaults.iter().copied()).chain(users) {
        config.remove(&format!("{name}.file")).set(canonical_name(name), value);
    }
    let protocol = config.get("security.protocol").unwrap_or("PLAINTEXT").trim();
    config.set("bootstrap.servers", addresses::for_protocol(settings.kafka_brokers()?, protocol)?);
    // librdkafka's build leaves OIDC out, without an error, if it finds no libcurl.
    if uses_oidc(&config) && ClientConfig::new().set("builtin.features", "oidc").create_native_config().is_err() {
        return Err(Error::settings(
            "this build lacks `sasl.oauthbearer.method=oidc`: use the `kafka.oauth` settings, or, for SASL extensions, \
             install libcurl's headers and build from clean with the feature `oidc`",
        ));
    }
    if settings.0.kafka.token.is_some() && !takes_token(&config) {
        static WARNING: Once = Once::new();
        WARNING.call_once(|| tracing::warn!("Kafka's token is not used: it needs the properties `security.protocol=SASL_SSL` and `sasl.mechanism=OAUTHBEARER`"));
    }
    check_tls_files(&config)?;
    Ok(config)
}

/// Whether a client logs in with a token that we give it.
pub(in crate::kafka) fn takes_token(config: &ClientConfig) -> bool {
    config.get("sasl.mechanisms") == Some("OAUTHBEARER")
        && config.get("security.protocol").is_some_and(|it| it.to_ascii_lowercase().starts_with("sasl"))
        && !uses_oidc(config)
}

/// Whether librdkafka fetches OAuth tokens by itself.
fn uses_oidc(config: &ClientConfig) -> bool {
    config.get("sasl.oauthbearer.method").is_some_and(|method| method.eq_ignore_ascii_case("oidc"))
}

/// What a client that has no role of its own needs in order to log in: the common properties, and
/// whichever of those for TLS and SASL are given only under a role.
pub(in crate::kafka) fn login(settings: &Settings) -> Properties {
    let kafka = &settings.0.kafka;
    let of = |role: &Properties| {
        let is_login = |name: &str| {
            ["security.", "sasl.", "ssl.", "enable.ssl.", "enable.sasl.", "https."]
                .iter()
                .any(|it| name.starts_with(it))
        };
        let meaning = |name| canonical_name(Properties::secret_in_file(name).unwrap_or(name)).to_owned();
        let is_common = |name| kafka.properties.0.keys().any(|common| meaning(common) == meaning(name));
        let own = role.0.iter().filter(|(name, _)| is_login(name) && !is_common(name));
        Properties(own.map(|(name, value)| (name.clone(), value.clone())).collect())
    };
    Some(of(&kafka.consumer)).filter(|login| !login.0.is_empty()).unwrap_or_else(|| of(&kafka.producer))
}

/// For a client that reads as the group's members do, and neither joins them nor commits by itself.
pub(in crate::kafka) fn non_member_config(settings: &Settings, group: &str) -> Result<ClientConfig> {
    let role = Properties(login(settings).0.into_iter().chain(settings.0.kafka.consumer.0.clone()).collect());
    let mut config = config(settings, &[("group.id", group)], &role)?;
    config.set("enable.auto.commit", "false").set("allow.auto.create.topics", "false").remove("group.instance.id");
    Ok(config)
}

/// OpenSSL's error does not say why a file cannot be read. The value is not shown: it may be a key, set by mistake.
fn check_tls_files(config: &ClientConfig) -> Result<()> {
    if !config.get("security.protocol").is_some_and(|protocol| protocol.to_ascii_lowercase().ends_with("ssl")) {
        return Ok(());
    }
    for name in ["ca", "certificate", "key", "keystore", "crl"].map(|file| format!("ssl.{file}.location")) {
        if let Some(path) = config.get(&name).filter(|path| !["", "probe"].contains(path))
            && let Err(error) = std::fs::File::open(path)
        {
            return Err(Error::settings(format!("cannot read the file of the Kafka property `{name}`: {error}")));
        }
    }
    Ok(())
}

/// rdkafka applies properties in no order, so a default and its override must have one name.
fn canonical_name(name: &str) -> &str {
    match name {
        "queue.buffering.max.ms" => "linger.ms",
        "delivery.timeout.ms" => "message.timeout.ms",
        "fetch.message.max.bytes" => "max.partition.fetch.bytes",
        "sasl.mechanism" => "sasl.mechanisms",
        name => name,
    }
}

//! What every Kafka client here has in common: its properties, its log and its way of closing.

use std::collections::HashMap;
use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use rdkafka::ClientConfig;
use rdkafka::client::OAuthToken;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use tokio::sync::oneshot;

use super::Statistics;
use crate::outage::OncePerMinute;
use crate::settings::{Properties, TokenHook};
use crate::text::tame;
use crate::{Error, ErrorKind, Result, Settings};

/// Later sources win: our defaults, the user's common properties, then those for this role.
pub(super) fn config(settings: &Settings, defaults: &[(&str, &str)], role: &Properties) -> Result<ClientConfig> {
    // OpenSSL's first user decides whether it frees its state at exit, which crashes a client that is still closing.
    // librdkafka would let it, and this call does not.
    openssl_sys::init();
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", settings.kafka_brokers()?);
    let common = [
        ("client.id", "oncebox"),
        ("reconnect.backoff.max.ms", "2000"),
        ("socket.keepalive.enable", "true"),
        // How soon new partitions and a granted ACL are noticed.
        ("topic.metadata.refresh.interval.ms", "10000"),
    ];
    let users = settings.0.kafka.properties.0.iter().chain(&role.0).map(|(name, value)| (&**name, &**value));
    for (name, value) in common.into_iter().chain(defaults.iter().copied()).chain(users) {
        config.set(canonical_name(name), value);
    }
    check_tls_files(&config)?;
    Ok(config)
}

/// What a client that has no role of its own needs in order to log in: the common properties, and
/// whichever of those for TLS and SASL are given only under a role.
pub(super) fn login(settings: &Settings) -> Properties {
    let kafka = &settings.0.kafka;
    let of = |role: &Properties| {
        let is_login = |name: &str| {
            ["security.", "sasl.", "ssl.", "enable.ssl.", "enable.sasl."].iter().any(|it| name.starts_with(it))
        };
        let is_common =
            |name: &str| kafka.properties.0.keys().any(|common| canonical_name(common) == canonical_name(name));
        Properties(role.0.clone().into_iter().filter(|(name, _)| is_login(name) && !is_common(name)).collect())
    };
    Some(of(&kafka.consumer)).filter(|login| !login.0.is_empty()).unwrap_or_else(|| of(&kafka.producer))
}

/// For a client that reads as the group's members do, and neither joins them nor commits by itself.
pub(super) fn bystander_config(settings: &Settings, group: &str) -> Result<ClientConfig> {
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

pub(super) fn creation_error(error: KafkaError) -> Error {
    // The `Display` of this variant adds the value, which may be a password under a mistyped name.
    let cause = match error {
        KafkaError::ClientConfig(_, description, ..) => description,
        other => other.to_string(),
    };
    Error::settings(format!("the Kafka settings are refused: {}", tame(&cause)))
}

pub(super) fn unreachable(brokers: &str, cause: &dyn std::fmt::Display) -> String {
    format!(
        "cannot reach Kafka at {brokers}: {cause}; check KAFKA_BROKERS, the TLS and SASL properties, and that a broker is running"
    )
}

/// `acl` is what the client's principal needs, such as Read on a topic.
pub(super) fn denied(acl: &str) -> Error {
    let message =
        format!("Kafka denies access: grant this client the ACL {acl}; `oncebox topics` lists all that it needs");
    Error::new(ErrorKind::Unavailable, message).needing_operator(true)
}

pub(super) fn log(level: RDKafkaLogLevel, facility: &str, line: &str) {
    use RDKafkaLogLevel::*;
    match level {
        Emerg | Alert | Critical | Error => tracing::error!(target: "librdkafka", facility, "{}", tame(line)),
        Warning => tracing::warn!(target: "librdkafka", facility, "{}", tame(line)),
        Notice | Info | Debug => tracing::debug!(target: "librdkafka", facility, "{}", tame(line)),
    }
}

/// What every client's context does: it logs an outage once, keeps the statistics and fetches tokens.
#[derive(Clone)]
pub(super) struct Context {
    brokers: Arc<str>,
    errors_logged: Arc<Mutex<HashMap<Option<i32>, OncePerMinute>>>,
    statistics: Statistics,
    token: Option<TokenHook>,
}

impl Context {
    pub(super) fn new(settings: &Settings, statistics: &Statistics) -> Result<Self> {
        Ok(Self {
            brokers: settings.kafka_brokers()?.into(),
            errors_logged: Arc::default(),
            statistics: statistics.clone(),
            token: settings.0.kafka.token.clone(),
        })
    }

    /// The same error is logged once a minute, since a client that keeps trying keeps meeting it.
    pub(super) fn error(&self, error: &KafkaError, reason: &str) {
        let (cause, code) = (self.note_error(error, reason), error.rdkafka_error_code().map(|code| code as i32));
        let mut logged = self.errors_logged.lock().unwrap_or_else(PoisonError::into_inner);
        if logged.entry(code).or_default().is_due() {
            tracing::error!(target: "librdkafka", "{cause}");
        } else {
            tracing::debug!(target: "librdkafka", "{cause}");
        }
    }

    /// Keeps the error for whoever reports the wait that it causes, and returns it in words.
    pub(super) fn note_error(&self, error: &KafkaError, reason: &str) -> String {
        use rdkafka::error::RDKafkaErrorCode::*;
        let reason = tame(reason);
        let cause = match error.rdkafka_error_code() {
            Some(BrokerTransportFailure | AllBrokersDown | Resolve | Authentication | SSL) => {
                unreachable(&self.brokers, &reason)
            }
            _ => format!("Kafka reports {error}: {reason}"),
        };
        // That all brokers are down follows from an earlier error, which says why.
        if error.rdkafka_error_code() != Some(AllBrokersDown) {
            self.statistics.note_error(cause.clone());
        }
        cause
    }

    pub(super) fn note_statistics(&self, json: &[u8]) {
        self.statistics.update(json);
    }

    pub(super) fn token(&self) -> Result<OAuthToken, Box<dyn std::error::Error>> {
        let TokenHook(fetch) = self.token.as_ref().ok_or("OAUTHBEARER needs `SettingsBuilder::kafka_token`")?;
        let fetched = catch_unwind(AssertUnwindSafe(&**fetch)).map_err(|_| "the token hook panicked")?;
        let (token, expires) = fetched.map_err(|error| tame(&error.to_string()))?;
        let lifetime_ms = expires.duration_since(SystemTime::UNIX_EPOCH)?.as_millis().try_into()?;
        // The broker takes the principal from the token.
        Ok(OAuthToken { token, principal_name: "oncebox".to_owned(), lifetime_ms })
    }
}

/// The callbacks of `ClientContext` but `error`, for a type with a [`Context`] in its field `context`.
macro_rules! common_callbacks {
    () => {
        fn log(&self, level: rdkafka::config::RDKafkaLogLevel, facility: &str, line: &str) {
            $crate::kafka::client::log(level, facility, line);
        }

        common_callbacks!(without log);
    };
    (without log) => {
        const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

        fn stats_raw(&self, json: &[u8]) {
            self.context.note_statistics(json);
        }

        fn generate_oauth_token(&self, _: Option<&str>) -> Result<rdkafka::client::OAuthToken, Box<dyn std::error::Error>> {
            self.context.token()
        }
    };
}
pub(super) use common_callbacks;

/// Makes blocking calls. Not as a blocking task, which a runtime would wait for when it shuts down.
pub(super) async fn on_own_thread<T: Send + 'static>(calls: impl FnOnce() -> T + Send + 'static) -> std::io::Result<T> {
    let (answer, answered) = oneshot::channel();
    std::thread::Builder::new().name("oncebox-ask".into()).spawn(move || answer.send(calls()).ok())?;
    answered.await.map_err(std::io::Error::other)
}

/// Closes a client on a thread of its own. That can block for as long as the broker is away, and a
/// runtime would wait for a blocking task when it shuts down.
pub(super) struct Detached<T: Send + 'static>(Vec<T>);

impl<T: Send + 'static> Detached<T> {
    pub(super) fn new(client: T) -> Self {
        Self(vec![client])
    }

    pub(super) async fn close(mut self) {
        self.start_closing().await.ok();
    }

    fn start_closing(&mut self) -> oneshot::Receiver<()> {
        let (done, closed) = oneshot::channel();
        if let Some(client) = self.0.pop() {
            let close = move || {
                drop(client);
                done.send(()).ok();
            };
            // If no thread can be had, the closure is dropped here, and so is the client.
            std::thread::Builder::new().name("oncebox-close".into()).spawn(close).ok();
        }
        closed
    }
}

impl<T: Send + 'static> Deref for Detached<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // Emptied only by `close` and `drop`, which both end its life.
        &self.0[0]
    }
}

impl<T: Send + 'static> Drop for Detached<T> {
    fn drop(&mut self) {
        drop(self.start_closing());
    }
}

//! Gives a client the secrets that are in files, and notices when they change. librdkafka reads a secret only when a
//! client is created, so whoever keeps a client for long must then replace it.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rdkafka::config::FromClientConfigAndContext;
use rdkafka::{ClientConfig, ClientContext};

use super::creation_error;
use crate::settings::{Properties, read_secret_file};
use crate::{Result, Settings};

const LOOK_INTERVAL: Duration = Duration::from_secs(1);
/// The secrets whose files librdkafka reads by itself.
const KEY_FILES: [&str; 4] = [
    "ssl.certificate.location",
    "ssl.key.location",
    "ssl.keystore.location",
    "sasl.oauthbearer.assertion.private.key.file",
];

/// Creates a client with the secrets as they are now.
pub(in crate::kafka) fn create<C: ClientContext, T: FromClientConfigAndContext<C>>(
    config: &ClientConfig,
    context: C,
) -> Result<T> {
    with_secrets(config)?.create_with_context(context).map_err(creation_error)
}

/// Replaces each property such as `sasl.password.file` with `sasl.password`.
pub(in crate::kafka) fn with_secrets(config: &ClientConfig) -> Result<ClientConfig> {
    let mut complete = config.clone();
    for (name, path) in config.config_map() {
        if let Some(secret) = Properties::secret_in_file(name) {
            complete.remove(name).set(secret, read_secret_file(Path::new(path))?);
        }
    }
    Ok(complete)
}

pub(crate) struct SecretWatch {
    /// Each with its contents when it was last read.
    files: Vec<(PathBuf, Option<Vec<u8>>)>,
    last_look: Instant,
}

impl SecretWatch {
    /// Call it before creating the client, so that no change falls between the two.
    pub(crate) fn new(settings: &Settings) -> Self {
        let kafka = &settings.0.kafka;
        let all = [&kafka.properties, &kafka.producer, &kafka.consumer].into_iter().flat_map(|it| &it.0);
        let secret =
            all.filter(|(name, _)| Properties::secret_in_file(name).is_some() || KEY_FILES.contains(&&***name));
        Self {
            files: secret.map(|(_, path)| (path.into(), std::fs::read(path).ok())).collect(),
            last_look: Instant::now(),
        }
    }

    /// Returns a new client if a file has changed. If that cannot be created, as between the writes of a certificate and
    /// its key, the next call tries again.
    pub(crate) fn renew<T>(&mut self, create: impl FnOnce() -> Result<T>) -> Option<T> {
        if self.files.is_empty() || self.last_look.elapsed() < LOOK_INTERVAL {
            return None;
        }
        self.last_look = Instant::now();
        let now: Vec<_> = self.files.iter().map(|(path, _)| (path.clone(), std::fs::read(path).ok())).collect();
        if now == self.files {
            return None;
        }
        let client =
            create().inspect_err(|error| tracing::warn!("a Kafka client keeps its old secrets: {error}")).ok()?;
        tracing::info!("a secret's file has changed, so a Kafka client is replaced");
        self.files = now;
        Some(client)
    }
}

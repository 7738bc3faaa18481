//! This folder has the settings of every part of oncebox. A [`Settings`] value has passed all checks, so other modules
//! trust its ranges.
//!
//! [`sections`] lists the keys, [`load`] reads them from their sources, and [`check`] refuses bad values.
//! [`explain`] words the errors of reading. [`values`] and [`urls`] parse single values. [`secrets`] gets passwords
//! and tokens from their sources, and [`libpq`] finds what a PostgreSQL URL and its environment ask for. [`topics`] has
//! the keys that one topic may override.

mod check;
mod explain;
pub(crate) mod libpq;
mod load;
mod secrets;
mod sections;
mod topics;
mod urls;
mod values;

use std::path::Path;

pub use load::SettingsBuilder;
#[cfg(feature = "kafka")]
pub(crate) use secrets::read_secret_file;
pub(crate) use secrets::{Credential, Secret};
pub use sections::SubjectStrategy;
pub(crate) use sections::*;
#[cfg(feature = "kafka")]
pub(crate) use topics::{EffectiveSettings, topic_key};
#[cfg(feature = "kafka")]
pub use topics::{HoldKeys, StartFrom, TopicSettings};
pub(crate) use urls::ServerUrl;
#[cfg(feature = "kafka")]
pub(crate) use values::Properties;

use crate::{Error, Result};

/// Checked settings for every part of oncebox. `docs/settings.md` lists the keys.
///
/// ```
/// let settings = oncebox::Settings::builder()
///     .set("kafka.brokers", "localhost:9092")
///     .set("outbox.max-retries", 5)
///     .build()?;
/// assert_eq!(settings.kafka_brokers()?, "localhost:9092");
///
/// let typo = oncebox::Settings::builder().set("outbox.max-retry", 5).build();
/// assert!(typo.unwrap_err().to_string().contains("max-retry"));
/// # oncebox::Result::<()>::Ok(())
/// ```
#[derive(Debug, Clone, Default)]
pub struct Settings(pub(crate) Sections);

impl Settings {
    /// Reads `DATABASE_URL`, `KAFKA_BROKERS`, `SCHEMA_REGISTRY_URL` and `ONCEBOX_<SECTION>__<KEY>`.
    pub fn from_env() -> Result<Self> {
        Self::builder().env().build()
    }

    /// Reads a YAML or TOML file, and then the environment, which wins.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        Self::builder().env().file(path.as_ref()).build()
    }

    /// Starts from the defaults, and reads only the sources that you name.
    pub fn builder() -> SettingsBuilder {
        SettingsBuilder::default()
    }

    /// The database's URL, with the password if that is in it. One from a file is as it was at the first call.
    pub fn database_url(&self) -> Result<&str> {
        self.database_secret()?.first()
    }

    /// Kafka's bootstrap servers.
    pub fn kafka_brokers(&self) -> Result<&str> {
        self.0.kafka.brokers.as_deref().ok_or_else(|| missing("KAFKA_BROKERS", "kafka.brokers"))
    }

    /// The database's URL as it is now.
    pub(crate) fn database_server(&self) -> Result<ServerUrl> {
        Ok(ServerUrl::new(&self.database_secret()?.read()?))
    }

    fn database_secret(&self) -> Result<&Secret> {
        self.0.database.url.as_ref().ok_or_else(|| missing("DATABASE_URL", "database.url"))
    }
}

impl RegistrySettings {
    /// The registry's URLs as they are now. There is at least one.
    pub(crate) fn servers(&self) -> Result<Vec<ServerUrl>> {
        let list = self.url.as_ref().ok_or_else(|| missing("SCHEMA_REGISTRY_URL", "registry.url"))?;
        ServerUrl::of_registries(&list.read()?)
    }
}

fn missing(variable: &str, key: &str) -> Error {
    Error::settings(format!("{variable} is not set: export it, or put `{key}` in the settings file"))
}

//! Talks to a schema registry that has Confluent's API. It tells the registry's answer about a schema from an outage
//! or a wrong URL, which say nothing against an event.
//!
//! [`register`] serves producers, [`fetch`] and its [`cache`] serve readers, and `check` serves a deploy pipeline. All
//! send their requests through [`http`].

mod cache;
#[cfg(feature = "kafka")]
mod check;
mod fetch;
mod http;
mod register;

use std::fmt;
use std::sync::Arc;

use serde::Deserialize;

#[cfg(feature = "kafka")]
pub(crate) use self::cache::Lookup;
pub(crate) use self::cache::{Framed, WriterSchemas, Written};
use self::http::Http;
use super::framing::Part;
use crate::settings::RegistrySettings;
use crate::{Error, ErrorKind, Result, Settings, SubjectStrategy};

/// A client for a schema registry with Confluent's API.
#[derive(Clone)]
pub struct Registry {
    http: Arc<Http>,
    pub(crate) settings: RegistrySettings,
}

/// What the registry says of one schema. Each route leaves some of it out.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Registered {
    id: Option<u32>,
    subject: Option<String>,
    version: Option<u32>,
    schema_type: Option<String>,
    schema: Option<String>,
    references: Option<Vec<RegisteredReference>>,
}

#[derive(Deserialize)]
struct RegisteredReference {
    name: String,
    subject: String,
    /// -1 is the newest.
    version: i32,
}

impl Registry {
    /// Uses `SCHEMA_REGISTRY_URL` and the `registry` settings. It makes no request yet.
    pub fn new(settings: &Settings) -> Result<Self> {
        let settings = settings.0.registry.clone();
        Ok(Self { http: Arc::new(Http::new(&settings)?), settings })
    }

    /// A client that names subjects in another way than `registry.subject-strategy` says.
    #[must_use]
    pub fn with_subject_strategy(&self, strategy: SubjectStrategy) -> Self {
        Self { settings: RegistrySettings { subject_strategy: strategy, ..self.settings.clone() }, ..self.clone() }
    }

    /// The subject of a topic's values, whose type has this name.
    pub(crate) fn subject(&self, topic: &str, name: Option<&str>) -> Result<String> {
        match (self.settings.subject_strategy, name) {
            (SubjectStrategy::Topic, _) => Ok(Part::Value.subject(topic)),
            (SubjectStrategy::Record, Some(name)) => Ok(name.to_owned()),
            (SubjectStrategy::TopicRecord, Some(name)) => Ok(format!("{topic}-{name}")),
            (_, None) => Err(Error::new(
                ErrorKind::Schema,
                "this subject strategy needs a schema that is a named record, or a JSON Schema with a title",
            )),
        }
    }

    /// Runs `calls` for a blocking caller: on a thread of their own, since a runtime cannot start inside another.
    pub(crate) fn wait<T: Send>(calls: impl AsyncFnOnce() -> Result<T> + Send) -> Result<T> {
        let failed = |cause: &dyn fmt::Display| {
            Error::new(ErrorKind::Fatal, format!("cannot run the registry's client: {cause}"))
        };
        let run = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.map_err(|error| failed(&error))?.block_on(calls())
        };
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, run).map_err(|error| failed(&error))?;
            thread.join().map_err(|_| failed(&"it panicked"))?
        })
    }

    fn misconfigured(&self, cause: &str) -> Error {
        let url = self.http.address();
        Error::settings(format!(
            "{url} does not answer as a schema registry: {cause}; check the path in SCHEMA_REGISTRY_URL"
        ))
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registry").field("url", &self.http.address()).finish_non_exhaustive()
    }
}

//! Talks to a schema registry that has Confluent's API. It tells the registry's answer about a schema from an outage
//! or a wrong URL, which say nothing against an event.
//!
//! [`register`] serves producers, [`fetch`] serves readers, and `check` serves a deploy pipeline.

#[cfg(feature = "kafka")]
mod check;
mod fetch;
mod register;

use std::error::Error as _;
use std::fmt;

use schema_registry_converter::async_impl::schema_registry::{SrSettings, perform_sr_call};
use schema_registry_converter::error::SRCError;
use schema_registry_converter::schema_registry_common::{RawError, RawRegisteredSchema, SrCall};

pub(in crate::codec) use self::fetch::{Miss, Shown};
use super::avro::Schema;
use crate::model::error::describe;
use crate::model::text::sanitize;
use crate::settings::{RegistrySettings, ServerUrl};
use crate::{Error, ErrorKind, Result, Settings, SubjectStrategy};

// Confluent's error codes, with that of a missing version between them. Apicurio answers a missed lookup with the first.
const SUBJECT_NOT_FOUND: u32 = 40401;
const SCHEMA_NOT_FOUND: u32 = 40403;

/// A client for a schema registry with Confluent's API.
#[derive(Clone)]
pub struct Registry {
    client: SrSettings,
    url: ServerUrl,
    pub(crate) settings: RegistrySettings,
}

impl Registry {
    /// Uses `SCHEMA_REGISTRY_URL` and the `registry` settings. It makes no request yet.
    pub fn new(settings: &Settings) -> Result<Self> {
        let url = settings.registry_server()?.clone();
        let settings = &settings.0.registry;
        let mut builder = SrSettings::new_builder(url.with_secrets().trim_end_matches('/').to_owned());
        if let Some(token) = &settings.token {
            builder.set_token_authorization(token.reveal());
        }
        // An idle connection would belong to one runtime, which may be blocked or gone at the next call.
        let http = reqwest::Client::builder().pool_max_idle_per_host(0);
        let client = builder.set_timeout(settings.timeout).build_with(http).map_err(|error| {
            Error::settings(format!("cannot make a registry client: {}", error.cause.unwrap_or(error.error)))
        })?;
        Ok(Self { client, url, settings: settings.clone() })
    }

    /// A client that names subjects in another way than `registry.subject-strategy` says.
    #[must_use]
    pub fn with_subject_strategy(&self, strategy: SubjectStrategy) -> Self {
        Self { settings: RegistrySettings { subject_strategy: strategy, ..self.settings.clone() }, ..self.clone() }
    }

    pub(crate) fn subject(&self, topic: &str, schema: &Schema) -> Result<String> {
        match (self.settings.subject_strategy, schema.name()) {
            (SubjectStrategy::Topic, _) => Ok(format!("{topic}-value")),
            (SubjectStrategy::Record, Some(name)) => Ok(name.to_owned()),
            (SubjectStrategy::TopicRecord, Some(name)) => Ok(format!("{topic}-{name}")),
            (_, None) => {
                Err(Error::new(ErrorKind::Schema, "this subject strategy needs a schema that is a named record"))
            }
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

    async fn call(&self, call: SrCall<'_>) -> Result<RawRegisteredSchema, Refusal> {
        perform_sr_call(&self.client, call).await.map_err(Refusal::from)
    }

    fn failure(&self, error: &Refusal) -> Error {
        if error.status.is_some_and(|status| status < 500 && ![408, 429].contains(&status)) {
            return self.misconfigured(&error.cause);
        }
        Error::new(
            ErrorKind::Unavailable,
            format!(
                "cannot reach the schema registry at {}: {}; check SCHEMA_REGISTRY_URL and that it is running",
                self.url, error.cause
            ),
        )
    }

    fn misconfigured(&self, cause: &str) -> Error {
        Error::settings(format!(
            "{} does not answer as a schema registry: {cause}; check the path and the credentials in SCHEMA_REGISTRY_URL, and `registry.token`",
            self.url
        ))
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registry").field("url", &self.url).finish_non_exhaustive()
    }
}

/// A failed call, by what the server said: the client's own `retriable` takes a 500 for final.
struct Refusal {
    status: Option<u16>,
    code: Option<u32>,
    cause: String,
}

impl Refusal {
    /// A bare 404 is a wrong URL, and must not be taken for a verdict.
    fn is_not_found(&self) -> bool {
        self.status == Some(404) && matches!(self.code, Some(SUBJECT_NOT_FOUND..=SCHEMA_NOT_FOUND))
    }
}

impl From<SRCError> for Refusal {
    fn from(error: SRCError) -> Self {
        // The client gives the HTTP status only in its text.
        let status = error.error.split_once("with status ").map(|(_, status)| status);
        let body = error.source().and_then(|source| source.downcast_ref::<RawError>());
        let cause = match (status, body) {
            (Some(status), Some(body)) => {
                format!("HTTP {status}, {}", body.message.split_whitespace().collect::<Vec<_>>().join(" "))
            }
            // The outer errors of the HTTP client quote the URL, whose query may hold a secret.
            _ => std::iter::successors(error.source(), |&error| error.source())
                .last()
                .map_or(error.error.clone(), describe),
        };
        Self {
            status: status.and_then(|status| status.get(..3)?.parse().ok()),
            code: body.map(|body| body.error_code),
            cause: sanitize(&cause),
        }
    }
}

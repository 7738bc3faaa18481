//! Gets the registry's id for a producer's schema. The schema and its references are registered if the settings allow
//! that, and are otherwise only looked up.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::json;

use super::http::Call;
use super::{Registered, Registry};
use crate::codec::avro::Schema;
use crate::codec::definition::{Definition, Format, Reference};
use crate::{Error, ErrorKind, Result};

impl Registry {
    /// Registers exactly this schema and its references, or only looks them up.
    pub(crate) async fn schema_id(&self, subject: &str, schema: &Definition) -> Result<u32> {
        let may_register = self.settings.auto_register;
        let answer = self.post(subject, &self.body(schema, may_register).await?, may_register).await?;
        answer.id.ok_or_else(|| self.misconfigured("its answer has no schema id"))
    }

    /// The request that presents a schema. Its references are named by their versions.
    pub(super) fn body<'a>(&'a self, schema: &'a Definition, may_register: bool) -> BoxFuture<'a, Result<String>> {
        async move {
            let mut body = json!({ "schema": schema.text });
            if schema.format != Format::Avro {
                body["schemaType"] = schema.format.schema_type().into();
            }
            let mut references = Vec::new();
            for Reference { name, subject, schema: reference } in &schema.references {
                let body = self.body(reference, may_register).await?;
                if may_register {
                    self.post(subject, &body, true).await?;
                }
                let version = self.post(subject, &body, false).await?.version;
                let version = version.ok_or_else(|| self.misconfigured("its answer has no version"))?;
                let avro = (reference.format == Format::Avro).then(|| Schema::parse_lax(reference)).transpose()?;
                let name = avro.as_ref().map_or(Some(&**name), Schema::name);
                references.push(json!({ "name": name, "subject": subject, "version": version }));
            }
            if !references.is_empty() {
                body["references"] = references.into();
            }
            Ok(body.to_string())
        }
        .boxed()
    }

    async fn post(&self, subject: &str, body: &str, register: bool) -> Result<Registered> {
        let call = match register {
            true => Call { path: &["subjects", subject, "versions"], query: &[], body: Some(body) },
            false => Call { path: &["subjects", subject], query: &[("deleted", "false")], body: Some(body) },
        };
        self.http.call(call).await.map_err(|error| {
            let message = match error.status {
                Some(409) => format!(
                    "the schema is incompatible with subject `{subject}`: give new fields defaults and keep the types of old ones, \
                     or, for a second event type on a topic, set `registry.subject-strategy`. `oncebox schema check` names \
                     the fields. The registry said: {}",
                    error.cause
                ),
                Some(422) => format!("the registry refused the schema for subject `{subject}`: {}", error.cause),
                _ if error.is_not_found() => format!(
                    "this schema is not registered under subject `{subject}`: register it, or start its producer with \
                     `registry.auto-register` set to true"
                ),
                _ => return error.error,
            };
            Error::new(ErrorKind::Schema, message)
        })
    }
}

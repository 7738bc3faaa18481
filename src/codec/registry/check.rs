//! Asks the registry whether a schema is compatible with a subject's versions. The check registers nothing, so it is
//! safe to run before a deployment.

use reqwest::header::CONTENT_TYPE;
use schema_registry_converter::async_impl::schema_registry::get_all_versions;
use serde::Deserialize;

use super::{Refusal, Registry};
use crate::Result;
use crate::codec::avro::AvroSchema;
use crate::model::error::describe;
use crate::model::text::sanitize;

/// The registry's answer, by the subject's compatibility level.
#[derive(Deserialize)]
pub(crate) struct CompatibilityAnswer {
    pub is_compatible: bool,
    #[serde(default)]
    pub messages: Vec<String>,
}

impl Registry {
    /// Oldest first, and none for a new subject.
    pub(crate) async fn versions(&self, subject: &str) -> Result<Vec<u32>> {
        match get_all_versions(&self.client, subject.to_owned()).await.map_err(Refusal::from) {
            Ok(mut versions) => {
                versions.sort_unstable();
                Ok(versions)
            }
            Err(error) if error.is_not_found() => Ok(Vec::new()),
            Err(error) => Err(self.failure(&error)),
        }
    }

    /// The client library asks only by a route that Apicurio 2 lacks, and drops the registry's reasons.
    pub(crate) async fn check_compatibility(
        &self,
        subject: &str,
        version: u32,
        schema: &AvroSchema,
    ) -> Result<CompatibilityAnswer> {
        let (base, subject) = (self.url.with_secrets().trim_end_matches('/'), subject.replace('/', "%2F"));
        let body = self.body(schema, false).await?;
        let ask = async {
            let mut request = reqwest::Client::builder()
                .timeout(self.settings.timeout)
                .build()?
                .post(format!("{base}/compatibility/subjects/{subject}/versions/{version}?verbose=true"))
                .header(CONTENT_TYPE, "application/vnd.schemaregistry.v1+json");
            if let Some(token) = &self.settings.token {
                request = request.bearer_auth(token.reveal());
            }
            request.body(body).send().await?.error_for_status()?.json().await
        };
        ask.await.map_err(|error: reqwest::Error| {
            let status = error.status().map(|status| status.as_u16());
            self.failure(&Refusal { status, code: None, cause: sanitize(&describe(&error.without_url())) })
        })
    }
}

//! Asks the registry whether a schema is compatible with a subject's versions. The check registers nothing, so it is
//! safe to run before a deployment.

use serde::Deserialize;

use super::Registry;
use super::http::Call;
use crate::Result;
use crate::codec::definition::Definition;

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
        match self.http.call::<Vec<u32>>(Call { path: &["subjects", subject, "versions"], ..Call::default() }).await {
            Ok(mut versions) => {
                versions.sort_unstable();
                Ok(versions)
            }
            Err(refusal) if refusal.is_not_found() => Ok(Vec::new()),
            Err(refusal) => Err(refusal.error),
        }
    }

    /// Those of all contexts.
    pub(crate) async fn subjects(&self) -> Result<Vec<String>> {
        self.list_subjects().await.map_err(|refusal| refusal.error)
    }

    pub(crate) async fn check_compatibility(
        &self,
        subject: &str,
        version: u32,
        schema: &Definition,
    ) -> Result<CompatibilityAnswer> {
        let (version, body) = (version.to_string(), self.body(schema, false).await?);
        let path = &["compatibility", "subjects", subject, "versions", &version];
        let call = Call { path, query: &[("verbose", "true")], body: Some(&body) };
        self.http.call(call).await.map_err(|refusal| refusal.error)
    }
}

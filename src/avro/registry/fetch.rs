//! Fetches the schema that a record names. An inner error is the registry's verdict; any other may pass.

use futures_util::future::BoxFuture;
use schema_registry_converter::schema_registry_common::{RawRegisteredSchema, RegisteredReference, SrCall};

use super::{Registry, SCHEMA_NOT_FOUND};
use crate::avro::framing::SchemaId;
use crate::avro::{AvroSchema, Schema};
use crate::text::tame;
use crate::{Error, ErrorKind, Result};

/// No registry has given out this id, so a well one says that it does not know it.
const UNUSED_SCHEMA_ID: u32 = i32::MAX as u32;
const MAX_REFERENCES: usize = 200;

type Found = Result<Result<AvroSchema, String>>;

impl Registry {
    pub(crate) async fn schema_by_id(&self, id: SchemaId) -> Result<Result<Schema, String>> {
        let answer = match id {
            SchemaId::Number(number) => self.call(SrCall::GetById(number)).await,
            SchemaId::Guid(guid) => self.call(SrCall::GetByGuid(&guid.to_string())).await,
        };
        match answer {
            Ok(answer) => {
                let found = self.with_references(answer, &mut { MAX_REFERENCES }).await?;
                let parsed = found.and_then(|schema| Schema::parse(&schema).map_err(|error| error.to_string()));
                Ok(parsed.map_err(|why| format!("{id}: {why}")))
            }
            Err(error) if error.code == Some(SCHEMA_NOT_FOUND) => {
                Ok(Err(format!("the registry does not know the {id}")))
            }
            // Any bytes may look like a GUID, and must not wait for ever on a registry that has none.
            Err(error) if error.status == Some(404) && matches!(id, SchemaId::Guid(_)) => {
                self.ping().await.map(|()| Err(format!("the record names the {id}, and this registry has no GUIDs")))
            }
            Err(error) => Err(self.failure(&error)),
        }
    }

    /// Succeeds if the URL leads to a registry that answers.
    pub(crate) async fn ping(&self) -> Result<()> {
        match self.call(SrCall::GetById(UNUSED_SCHEMA_ID)).await {
            Err(error) if error.code != Some(SCHEMA_NOT_FOUND) => Err(self.failure(&error)),
            _ => Ok(()),
        }
    }

    /// A subject's version, or its newest.
    pub(crate) async fn registered(&self, subject: &str, version: Option<u32>) -> Result<AvroSchema> {
        let found = self.by_subject(subject, version, &mut { MAX_REFERENCES }).await?;
        found.map_err(|why| Error::new(ErrorKind::Schema, tame(&why)))
    }

    fn by_subject<'a>(&'a self, subject: &'a str, version: Option<u32>, budget: &'a mut usize) -> BoxFuture<'a, Found> {
        Box::pin(async move {
            let call = version.map_or(SrCall::GetLatest(subject), |it| SrCall::GetBySubjectAndVersion(subject, it));
            match self.call(call).await {
                Ok(answer) => self.with_references(answer, budget).await,
                Err(error) if error.is_not_found() => {
                    let version = version.map_or("any version".to_owned(), |version| format!("version {version}"));
                    Ok(Err(format!("the registry lacks {version} of the subject `{subject}`")))
                }
                Err(error) => Err(self.failure(&error)),
            }
        })
    }

    async fn with_references(&self, answer: RawRegisteredSchema, budget: &mut usize) -> Found {
        if let Some(other) = answer.schema_type.filter(|kind| kind != "AVRO") {
            return Ok(Err(format!("it is {other}, not Avro")));
        }
        let mut schema = AvroSchema::new(answer.schema.ok_or_else(|| self.misconfigured("its answer has no schema"))?);
        for RegisteredReference { subject, version, .. } in answer.references.unwrap_or_default() {
            let Some(left) = budget.checked_sub(1) else {
                return Ok(Err(format!("it has more than {MAX_REFERENCES} references, direct or not")));
            };
            *budget = left;
            match self.by_subject(&subject, Some(version), budget).await? {
                Ok(reference) => schema = schema.reference(subject, reference),
                refused => return Ok(refused),
            }
        }
        Ok(Ok(schema))
    }
}

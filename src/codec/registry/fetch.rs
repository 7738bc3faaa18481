//! Fetches the schema that a record names, with its references. In a nested result, the inner error is the registry's
//! answer about that schema. The outer one is an outage or a wrong setting, and says nothing about the record.

use std::fmt;

use futures_util::future::BoxFuture;
use schema_registry_converter::async_impl::schema_registry::get_all_subjects;
use schema_registry_converter::schema_registry_common::{RawRegisteredSchema, RegisteredReference, SrCall};

use super::{Refusal, Registry, SCHEMA_NOT_FOUND};
use crate::codec::avro::framing::SchemaId;
use crate::codec::avro::{AvroSchema, Schema};
use crate::model::text::sanitize;
use crate::{Error, ErrorKind, Result};

/// No registry has given out this id, so a well one says that it does not know it.
const UNUSED_SCHEMA_ID: u32 = i32::MAX as u32;
const MAX_REFERENCES: usize = 200;

/// How many subjects are tried in the search for a schema that the registry shows.
const MAX_PROBED_SUBJECTS: usize = 3;

/// Why the registry gave no schema.
pub(crate) enum Miss {
    /// It has one that oncebox cannot read.
    Unusable(String),
    /// It says that it has none.
    Unknown(String),
}

/// Whether the registry shows this client any schema at all.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shown {
    Id(SchemaId),
    Nothing,
    /// It lists no subjects, as behind a gateway that passes on only the routes that a consumer needs.
    CannotTell,
}

type Found = Result<Result<AvroSchema, Miss>>;

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Unusable(why) | Self::Unknown(why)) = self;
        f.write_str(why)
    }
}

impl Refusal {
    /// Redpanda answers 403, so as not to tell which ids exist.
    fn denies_id(&self) -> bool {
        self.code == Some(SCHEMA_NOT_FOUND) || self.status == Some(403)
    }
}

impl Registry {
    pub(crate) async fn schema_by_id(&self, id: SchemaId) -> Result<Result<Schema, Miss>> {
        match self.by_id(id).await {
            Ok(answer) => Ok(match self.with_references(answer, &mut { MAX_REFERENCES }).await? {
                Ok(schema) => Schema::parse(&schema).map_err(|error| Miss::Unusable(format!("{id}: {error}"))),
                Err(Miss::Unusable(why)) => Err(Miss::Unusable(format!("{id}: {why}"))),
                Err(Miss::Unknown(why)) => Err(Miss::Unknown(format!("{id}: {why}"))),
            }),
            Err(error) if error.code == Some(SCHEMA_NOT_FOUND) => {
                Ok(Err(Miss::Unknown(format!("the registry does not know the {id}"))))
            }
            Err(error) if error.denies_id() => {
                Ok(Err(Miss::Unknown(format!("the registry does not know the {id}, or denies it: {}", error.cause))))
            }
            // Any bytes may look like a GUID, and must not wait for ever on a registry that has none.
            Err(error) if error.status == Some(404) && matches!(id, SchemaId::Guid(_)) => {
                let why = format!("the record names the {id}, and this registry has no GUIDs");
                self.ping().await.map(|()| Err(Miss::Unusable(why)))
            }
            Err(error) => Err(self.failure(&error)),
        }
    }

    async fn by_id(&self, id: SchemaId) -> Result<RawRegisteredSchema, Refusal> {
        match id {
            SchemaId::Number(number) => self.call(SrCall::GetById(number)).await,
            SchemaId::Guid(guid) => self.call(SrCall::GetByGuid(&guid.to_string())).await,
        }
    }

    /// Looks for any schema that the registry gives by its id: one that it has given before, or else one that it lists.
    pub(crate) async fn find_shown_id(&self, shown_before: Option<SchemaId>) -> Result<Shown> {
        let shows = async |id| match self.by_id(id).await {
            Err(error) if !error.denies_id() => Err(self.failure(&error)),
            answer => Ok(answer.is_ok()),
        };
        if let Some(id) = shown_before
            && shows(id).await?
        {
            return Ok(Shown::Id(id));
        }
        let subjects = match get_all_subjects(&self.client).await.map_err(Refusal::from) {
            Ok(subjects) => subjects,
            Err(error) if error.denies_id() || error.is_not_found() => return Ok(Shown::Nothing),
            Err(error) if self.failure(&error).is_temporary() => return Err(self.failure(&error)),
            Err(_) => return Ok(if shown_before.is_some() { Shown::Nothing } else { Shown::CannotTell }),
        };
        for subject in subjects.iter().take(MAX_PROBED_SUBJECTS) {
            if let Ok(RawRegisteredSchema { id: Some(id), .. }) = self.call(SrCall::GetLatest(subject)).await
                && shows(SchemaId::Number(id)).await?
            {
                return Ok(Shown::Id(SchemaId::Number(id)));
            }
        }
        Ok(Shown::Nothing)
    }

    /// The error for a registry that shows no schema at all.
    pub(crate) fn withholds(&self, why: &str) -> Error {
        let message = format!(
            "the schema registry at {} shows no schema at all ({why}): let this client read its subjects, and check SCHEMA_REGISTRY_URL",
            self.url
        );
        Error::new(ErrorKind::Unavailable, message).needing_operator(true)
    }

    /// Succeeds if the URL leads to a registry that answers.
    pub(crate) async fn ping(&self) -> Result<()> {
        match self.call(SrCall::GetById(UNUSED_SCHEMA_ID)).await {
            Err(error) if error.code == Some(SCHEMA_NOT_FOUND) => Ok(()),
            Err(error) if !error.denies_id() || self.find_shown_id(None).await? == Shown::Nothing => {
                Err(self.failure(&error))
            }
            _ => Ok(()),
        }
    }

    /// A subject's version, or its newest.
    pub(crate) async fn registered(&self, subject: &str, version: Option<u32>) -> Result<AvroSchema> {
        let found = self.by_subject(subject, version, &mut { MAX_REFERENCES }).await?;
        found.map_err(|why| Error::new(ErrorKind::Schema, sanitize(&why.to_string())))
    }

    fn by_subject<'a>(&'a self, subject: &'a str, version: Option<u32>, budget: &'a mut usize) -> BoxFuture<'a, Found> {
        Box::pin(async move {
            let call = version.map_or(SrCall::GetLatest(subject), |it| SrCall::GetBySubjectAndVersion(subject, it));
            match self.call(call).await {
                Ok(answer) => self.with_references(answer, budget).await,
                Err(error) if error.is_not_found() => {
                    let version = version.map_or("any version".to_owned(), |version| format!("version {version}"));
                    Ok(Err(Miss::Unknown(format!("the registry lacks {version} of the subject `{subject}`"))))
                }
                Err(error) => Err(self.failure(&error)),
            }
        })
    }

    async fn with_references(&self, answer: RawRegisteredSchema, budget: &mut usize) -> Found {
        if let Some(other) = answer.schema_type.filter(|kind| kind != "AVRO") {
            return Ok(Err(Miss::Unusable(format!("it is {other}, not Avro"))));
        }
        let mut schema = AvroSchema::new(answer.schema.ok_or_else(|| self.misconfigured("its answer has no schema"))?);
        for RegisteredReference { subject, version, .. } in answer.references.unwrap_or_default() {
            let Some(left) = budget.checked_sub(1) else {
                return Ok(Err(Miss::Unusable(format!("it has more than {MAX_REFERENCES} references, direct or not"))));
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

//! Fetches the schema that a record names, with its references. In a nested result, the inner error is the registry's
//! answer about that schema. The outer one is an outage or a wrong setting, and says nothing about the record.

use std::fmt;

use futures_util::future::BoxFuture;

use super::http::{Call, Refusal, SCHEMA_NOT_FOUND};
use super::{Registered, RegisteredReference, Registry};
use crate::codec::definition::{Definition, Format};
use crate::codec::framing::SchemaId;
use crate::codec::writer::WriterSchema;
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
pub(super) enum Shown {
    Id(SchemaId),
    Nothing,
    /// It lists no subjects, as behind a gateway that passes on only the routes that a consumer needs.
    CannotTell,
}

type Found<T> = Result<Result<T, Miss>>;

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
    /// The same id can mean another schema in each of the registry's contexts. `subject` tells it which one is meant.
    pub(super) async fn schema_by_id(&self, id: SchemaId, subject: Option<&str>) -> Found<WriterSchema> {
        match self.by_id(id, subject).await {
            Ok(answer) => Ok(match self.with_references(answer, "", &mut { MAX_REFERENCES }).await? {
                Ok(schema) => WriterSchema::parse(schema).map_err(|why| Miss::Unusable(format!("{id}: {why}"))),
                Err(Miss::Unusable(why)) => Err(Miss::Unusable(format!("{id}: {why}"))),
                Err(Miss::Unknown(why)) => Err(Miss::Unknown(format!("{id}: {why}"))),
            }),
            Err(refusal) if refusal.code == Some(SCHEMA_NOT_FOUND) => {
                Ok(Err(Miss::Unknown(format!("the registry does not know the {id}"))))
            }
            Err(refusal) if refusal.denies_id() => {
                Ok(Err(Miss::Unknown(format!("the registry does not know the {id}, or denies it: {}", refusal.cause))))
            }
            // Any bytes may look like a GUID, and must not wait for ever on a registry that has none.
            Err(refusal) if refusal.status == Some(404) && matches!(id, SchemaId::Guid(_)) => {
                let why = format!("the record names the {id}, and this registry has no GUIDs");
                self.ping().await.map(|()| Err(Miss::Unusable(why)))
            }
            Err(refusal) => Err(refusal.error),
        }
    }

    async fn by_id(&self, id: SchemaId, subject: Option<&str>) -> Result<Registered, Refusal> {
        let (route, id, subject) = match id {
            SchemaId::Number(number) => ("ids", number.to_string(), subject),
            SchemaId::Guid(guid) => ("guids", guid.to_string(), None),
        };
        let query: Vec<_> = [("deleted", "true")].into_iter().chain(subject.map(|it| ("subject", it))).collect();
        let call = Call { path: &["schemas", route, &id], query: &query, body: None };
        match self.http.call(call).await {
            // A registry without contexts may take the subject for a filter, though another one has the schema.
            Err(refusal) if subject.is_some() && (refusal.is_not_found() || refusal.denies_id()) => {
                self.http.call(Call { query: &query[..1], ..call }).await
            }
            answer => answer,
        }
    }

    pub(super) async fn list_subjects(&self) -> Result<Vec<String>, Refusal> {
        self.http.call(Call { path: &["subjects"], ..Call::default() }).await
    }

    /// Looks for any schema that the registry gives by its id: one that it has given before, or else one that it lists.
    pub(super) async fn find_shown_id(&self, shown_before: Option<SchemaId>) -> Result<Shown> {
        let shows = async |id, subject| match self.by_id(id, subject).await {
            Err(refusal) if !refusal.denies_id() => Err(refusal.error),
            answer => Ok(answer.is_ok()),
        };
        if let Some(id) = shown_before
            && shows(id, None).await?
        {
            return Ok(Shown::Id(id));
        }
        let subjects = match self.list_subjects().await {
            Ok(subjects) => subjects,
            Err(refusal) if refusal.denies_id() || refusal.is_not_found() => return Ok(Shown::Nothing),
            Err(refusal) if refusal.error.is_temporary() => return Err(refusal.error),
            Err(_) => return Ok(if shown_before.is_some() { Shown::Nothing } else { Shown::CannotTell }),
        };
        for subject in subjects.iter().take(MAX_PROBED_SUBJECTS) {
            if let Ok(Registered { id: Some(id), .. }) = self.by_subject(subject, None, false).await
                && shows(SchemaId::Number(id), Some(subject)).await?
            {
                return Ok(Shown::Id(SchemaId::Number(id)));
            }
        }
        Ok(Shown::Nothing)
    }

    /// The error for a registry that shows no schema at all.
    pub(super) fn withholds(&self, why: &str) -> Error {
        let message = format!(
            "the schema registry at {} shows no schema at all ({why}): let this client read its subjects, and check SCHEMA_REGISTRY_URL",
            self.http.address()
        );
        Error::new(ErrorKind::Unavailable, message).needing_operator(true)
    }

    /// Succeeds if the URL leads to a registry that answers.
    pub(crate) async fn ping(&self) -> Result<()> {
        match self.by_id(SchemaId::Number(UNUSED_SCHEMA_ID), None).await {
            Err(refusal) if refusal.code == Some(SCHEMA_NOT_FOUND) => Ok(()),
            Err(refusal) if !refusal.denies_id() || self.find_shown_id(None).await? == Shown::Nothing => {
                Err(refusal.error)
            }
            _ => Ok(()),
        }
    }

    /// A subject's version, or its newest, with its id.
    pub(crate) async fn version(&self, subject: &str, version: Option<u32>) -> Found<(Option<u32>, Definition)> {
        self.version_within(subject, version, false, &mut { MAX_REFERENCES }).await
    }

    async fn by_subject(&self, subject: &str, version: Option<u32>, if_deleted: bool) -> Result<Registered, Refusal> {
        let version = version.map_or("latest".to_owned(), |version| version.to_string());
        let query = if if_deleted { &[("deleted", "true")][..] } else { &[] };
        self.http.call(Call { path: &["subjects", subject, "versions", &version], query, body: None }).await
    }

    fn version_within<'a>(
        &'a self,
        subject: &'a str,
        version: Option<u32>,
        if_deleted: bool,
        budget: &'a mut usize,
    ) -> BoxFuture<'a, Found<(Option<u32>, Definition)>> {
        Box::pin(async move {
            match self.by_subject(subject, version, if_deleted).await {
                Ok(answer @ Registered { id, .. }) => {
                    Ok(self.with_references(answer, subject, budget).await?.map(|it| (id, it)))
                }
                Err(refusal) if refusal.is_not_found() => {
                    let version = version.map_or("any version".to_owned(), |version| format!("version {version}"));
                    Ok(Err(Miss::Unknown(format!("the registry lacks {version} of the subject `{subject}`"))))
                }
                Err(refusal) => Err(refusal.error),
            }
        })
    }

    /// Records outlive a soft deletion, so a deleted reference is asked for too.
    async fn with_references(&self, answer: Registered, asked_subject: &str, budget: &mut usize) -> Found<Definition> {
        let named = answer.schema_type.as_deref().unwrap_or("AVRO");
        let Some(format) =
            [Format::Avro, Format::Json, Format::Protobuf].into_iter().find(|it| it.schema_type() == named)
        else {
            return Ok(Err(Miss::Unusable(format!("it is {named}, which oncebox does not read"))));
        };
        let context = context_of(asked_subject).or(answer.subject.as_deref().and_then(context_of)).unwrap_or_default();
        let text = answer.schema.ok_or_else(|| self.misconfigured("its answer has no schema"))?;
        let mut schema = Definition::new(format, &text);
        for RegisteredReference { name, subject, version } in answer.references.unwrap_or_default() {
            let Some(left) = budget.checked_sub(1) else {
                return Ok(Err(Miss::Unusable(format!("it has more than {MAX_REFERENCES} references, direct or not"))));
            };
            *budget = left;
            let qualified =
                if context_of(&subject).is_some() { subject.clone() } else { format!("{context}{subject}") };
            match self.version_within(&qualified, version.try_into().ok(), true, budget).await? {
                Ok((_, reference)) if format == Format::Avro => {
                    schema = schema.refer(String::new(), subject, reference)
                }
                Ok((_, reference)) => schema = schema.refer(name, subject, reference),
                Err(miss) => return Ok(Err(miss)),
            }
        }
        Ok(Ok(schema))
    }
}

/// The start of a subject such as `:.staging:orders-value`. A reference without one is in the context of its parent.
fn context_of(subject: &str) -> Option<&str> {
    subject.strip_prefix(":.")?.find(':').map(|end| &subject[..end + 3])
}

//! This module says whether an Avro schema can be deployed, and if not, why.
//!
//! It asks the registry, and also checks whether the old and the new schema can read each other's events.
//! It registers nothing.

use serde::Serialize;

use super::Operator;
use crate::codec::avro::{Schema, compatibility};
use crate::codec::definition::Format;
use crate::model::text::sanitize;
use crate::{AvroSchema, Error, ErrorKind, Registry, Result};

/// How many of a subject's newest versions are searched for other record types.
const MAX_SEARCHED_VERSIONS: usize = 50;

/// Whether a schema is compatible with one registered version of a subject.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Compatibility {
    /// The subject.
    pub subject: String,
    /// Its version.
    pub version: u32,
    /// Whether the registry allows the schema, and at least one of the two can read the other's events.
    pub compatible: bool,
    /// Why a consumer with the new schema cannot read this version's events.
    pub backward: Vec<String>,
    /// Why a consumer with this version cannot read the new schema's events.
    pub forward: Vec<String>,
    /// What the registry adds to its verdict.
    pub registry: Vec<String>,
    /// The full name of this version's record, if the schema has neither that name nor an alias for it.
    pub other_type: Option<String>,
}

/// A record type that shares a subject with another.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct OtherType {
    /// Its full name.
    pub name: String,
    /// The subject's newest version that has it.
    pub version: u32,
}

impl Operator {
    /// The subject that a producer would register `schema` under, by `registry.subject-strategy`.
    pub fn subject(&self, topic: &str, schema: &AvroSchema) -> Result<String> {
        Registry::new(&self.settings)?.subject(topic, Schema::parse(&schema.0)?.name())
    }

    /// A version of `subject`, or its newest, with its references.
    pub async fn registered_schema(&self, subject: &str, version: Option<u32>) -> Result<AvroSchema> {
        registered(&Registry::new(&self.settings)?, subject, version).await
    }

    /// Compares `schema` with the `newest` versions of `subject`, newest first. A new subject has none.
    ///
    /// It registers nothing, so the schema's references must be registered already.
    pub async fn check_schema(&self, subject: &str, schema: &AvroSchema, newest: usize) -> Result<Vec<Compatibility>> {
        let (new, registry) = (Schema::parse(&schema.0)?, Registry::new(&self.settings)?);
        let mut all = Vec::new();
        for version in registry.versions(subject).await?.into_iter().rev().take(newest) {
            let (old, answer) = (
                Schema::parse_lax(&registered(&registry, subject, Some(version)).await?.0)?,
                registry.check_compatibility(subject, version, &schema.0).await?,
            );
            let (backward, forward) = (compatibility::problems(&old, &new), compatibility::problems(&new, &old));
            all.push(Compatibility {
                subject: subject.to_owned(),
                version,
                compatible: answer.is_compatible && (backward.is_empty() || forward.is_empty()),
                backward,
                forward,
                registry: answer.messages.iter().map(|message| sanitize(message)).collect(),
                other_type: other_type(&old, &new),
            });
        }
        Ok(all)
    }

    /// The record types under `subject` that are not `schema`'s. Under one subject they are taken for versions of each
    /// other.
    pub async fn other_types(&self, subject: &str, schema: &AvroSchema) -> Result<Vec<OtherType>> {
        let (new, registry) = (Schema::parse(&schema.0)?, Registry::new(&self.settings)?);
        let mut found = Vec::<OtherType>::new();
        for version in registry.versions(subject).await?.into_iter().rev().take(MAX_SEARCHED_VERSIONS) {
            let old = registry.version(subject, Some(version)).await?.ok();
            let name = old.and_then(|(_, old)| other_type(&Schema::parse_lax(&old).ok()?, &new));
            let name = name.filter(|name| found.iter().all(|known| known.name != *name));
            found.extend(name.map(|name| OtherType { name, version }));
        }
        Ok(found)
    }
}

fn other_type(old: &Schema, new: &Schema) -> Option<String> {
    old.name().filter(|&name| !new.answers_to(Some(name))).map(sanitize)
}

async fn registered(registry: &Registry, subject: &str, version: Option<u32>) -> Result<AvroSchema> {
    let why = match registry.version(subject, version).await? {
        Ok((_, schema)) if schema.format == Format::Avro => return Ok(AvroSchema(schema)),
        Ok((_, schema)) => format!("the subject `{subject}` is {}, and only Avro is checked", schema.format),
        Err(miss) => miss.to_string(),
    };
    Err(Error::new(ErrorKind::Schema, sanitize(&why)))
}

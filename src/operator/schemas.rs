//! This module says whether an Avro schema can be deployed, and if not, why.
//!
//! It asks the registry, and also checks whether the old and the new schema can read each other's events.
//! It registers nothing.

use serde::Serialize;

use super::Operator;
use crate::codec::avro::{Schema, compatibility};
use crate::model::text::sanitize;
use crate::{AvroSchema, Registry, Result};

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
}

impl Operator {
    /// The subject that a producer would register `schema` under, by `registry.subject-strategy`.
    pub fn subject(&self, topic: &str, schema: &AvroSchema) -> Result<String> {
        Registry::new(&self.settings)?.subject(topic, &Schema::parse(schema)?)
    }

    /// A version of `subject`, or its newest, with its references.
    pub async fn registered_schema(&self, subject: &str, version: Option<u32>) -> Result<AvroSchema> {
        Registry::new(&self.settings)?.registered(subject, version).await
    }

    /// Compares `schema` with the `newest` versions of `subject`, newest first. A new subject has none.
    ///
    /// It registers nothing, so the schema's references must be registered already.
    pub async fn check_schema(&self, subject: &str, schema: &AvroSchema, newest: usize) -> Result<Vec<Compatibility>> {
        let (new, registry) = (Schema::parse(schema)?, Registry::new(&self.settings)?);
        let mut all = Vec::new();
        for version in registry.versions(subject).await?.into_iter().rev().take(newest) {
            let (old, answer) = (
                Schema::parse(&registry.registered(subject, Some(version)).await?)?,
                registry.check_compatibility(subject, version, schema).await?,
            );
            let (backward, forward) = (compatibility::problems(&old, &new), compatibility::problems(&new, &old));
            all.push(Compatibility {
                subject: subject.to_owned(),
                version,
                compatible: answer.is_compatible && (backward.is_empty() || forward.is_empty()),
                backward,
                forward,
                registry: answer.messages.iter().map(|message| sanitize(message)).collect(),
            });
        }
        Ok(all)
    }
}

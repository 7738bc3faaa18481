//! Defines a JSON Schema as the user gives it, and checks events against it.

use std::collections::HashMap;

use jsonschema::{Draft, Retrieve, Uri, Validator};
use serde_json::Value;

use super::definition::{Definition, Format};
use crate::model::text::sanitize;
use crate::{BoxError, Error, ErrorKind, Result};

/// A JSON Schema's text, with the schemas that it refers to. Its `title` names the type of the event.
///
/// Where one is expected, the text of a schema without references will do.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct JsonSchema(pub(crate) Definition);

impl JsonSchema {
    /// One with no `$schema` is of draft 7, as in Confluent's clients. A mistake in it is reported where it is used.
    pub fn new(text: impl AsRef<str>) -> Self {
        Self(Definition::new(Format::Json, text.as_ref()))
    }

    /// Adds the schema that a `$ref` calls `name`. A producer registers it under `subject`, or looks it up there. No
    /// `$ref` is ever fetched.
    pub fn reference(self, name: impl Into<String>, subject: impl Into<String>, schema: impl Into<Self>) -> Self {
        Self(self.0.refer(name.into(), subject.into(), schema.into().0))
    }
}

impl<S: AsRef<str>> From<S> for JsonSchema {
    fn from(text: S) -> Self {
        Self::new(text)
    }
}

pub(crate) struct Checker {
    validator: Validator,
    pub title: Option<String>,
}

impl Checker {
    pub(crate) fn new(definition: &Definition) -> Result<Self> {
        let build = || {
            let references = definition.all_references().into_iter();
            let references = references.map(|it| Ok((it.name.clone(), serde_json::from_str(&it.schema.text)?)));
            let (references, schema) =
                (references.collect::<Result<_, BoxError>>()?, definition.text.parse::<Value>()?);
            // Without a base, the validator hides the retriever's error.
            let options = jsonschema::options().with_base_uri("schema:///").with_retriever(References(references));
            let options = if schema.get("$schema").is_some() { options } else { options.with_draft(Draft::Draft7) };
            Ok::<_, BoxError>(options.build(&schema)?)
        };
        let invalid = |error| Error::new(ErrorKind::Schema, sanitize(&format!("the JSON Schema is invalid: {error}")));
        Ok(Self { validator: build().map_err(invalid)?, title: super::json::title(&definition.text) })
    }

    /// The error names the place and the rule, and not the value, which may be personal.
    pub(crate) fn check(&self, json: &[u8]) -> Result<(), BoxError> {
        self.validator.validate(&serde_json::from_slice(json)?).map_err(|error| {
            let place = Some(error.instance_path().as_str()).filter(|path| !path.is_empty()).unwrap_or("/");
            format!("it breaks the JSON Schema at `{place}`: {}", error.masked()).into()
        })
    }
}

struct References(HashMap<String, Value>);

impl Retrieve for References {
    /// A relative name comes here with the base that the validator has put before it.
    fn retrieve(&self, uri: &Uri<String>) -> Result<Value, BoxError> {
        let is_meant = |name: &str| {
            uri.as_str() == name || uri.as_str().ends_with(&format!("/{}", name.trim_start_matches(['.', '/'])))
        };
        let found = self.0.iter().filter(|(name, _)| is_meant(name)).max_by_key(|(name, _)| name.len());
        found.map(|(_, schema)| schema.clone()).ok_or_else(|| "add it with `JsonSchema::reference`".into())
    }
}

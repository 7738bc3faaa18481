//! Defines an Avro schema as the user gives it.

use crate::codec::definition::{Definition, Format};

/// An Avro schema's text, with the schemas that it refers to by name.
///
/// Where one is expected, the text of a schema without references will do.
///
/// ```
/// const MONEY: &str = r#"{"type": "record", "name": "Money", "fields": [{"name": "cents", "type": "long"}]}"#;
/// const PAID: &str = r#"{"type": "record", "name": "Paid", "fields": [{"name": "total", "type": "Money"}]}"#;
///
/// let schema = oncebox::AvroSchema::new(PAID).reference("money", MONEY);
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct AvroSchema(pub(crate) Definition);

impl AvroSchema {
    /// Takes the JSON of an `.avsc` file. A mistake in it is reported where the schema is used.
    pub fn new(text: impl AsRef<str>) -> Self {
        Self(Definition::new(Format::Avro, text.as_ref()))
    }

    /// The schema of a type that derives `apache_avro::AvroSchema`. [`avro`](crate::avro) has an example.
    pub fn of<T: apache_avro::AvroSchema>() -> Self {
        Self::new(serde_json::to_string(&T::get_schema()).unwrap_or_default())
    }

    /// Adds the schema of a type that this one names. A producer registers it under `subject`, or
    /// looks it up there.
    pub fn reference(self, subject: impl Into<String>, schema: impl Into<Self>) -> Self {
        Self(self.0.refer(String::new(), subject.into(), schema.into().0))
    }

    /// The schema's JSON, as for an `.avsc` file.
    pub fn text(&self) -> &str {
        &self.0.text
    }
}

impl<S: AsRef<str>> From<S> for AvroSchema {
    fn from(text: S) -> Self {
        Self::new(text)
    }
}

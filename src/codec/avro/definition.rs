//! Defines an Avro schema as the user gives it: its text, and the schemas that it refers to. Nothing is parsed here,
//! so a mistake is reported only where the schema is used.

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
pub struct AvroSchema {
    pub(in crate::codec) text: String,
    /// Each with its subject.
    pub(in crate::codec) references: Vec<(String, AvroSchema)>,
}

impl AvroSchema {
    /// Takes the JSON of an `.avsc` file. A mistake in it is reported where the schema is used.
    pub fn new(text: impl AsRef<str>) -> Self {
        Self { text: text.as_ref().trim_start_matches('\u{feff}').to_owned(), references: Vec::new() }
    }

    /// Adds the schema of a type that this one names. A producer registers it under `subject`, or
    /// looks it up there.
    pub fn reference(mut self, subject: impl Into<String>, schema: impl Into<Self>) -> Self {
        self.references.push((subject.into(), schema.into()));
        self
    }

    /// All that the registry's id depends on.
    pub(crate) fn identity(&self) -> String {
        let references = self.references.iter().map(|(subject, schema)| format!("\0{subject}\0{}", schema.identity()));
        std::iter::once(self.text.clone()).chain(references).collect()
    }

    /// All references, each after its own. Of two versions of a subject the first counts, as in Confluent's clients.
    pub(in crate::codec) fn gather<'a>(&'a self, gathered: &mut Vec<(&'a str, &'a str)>) {
        for (subject, schema) in &self.references {
            if !gathered.iter().any(|(known, text)| known == subject || *text == schema.text) {
                schema.gather(gathered);
                gathered.push((subject, &schema.text));
            }
        }
    }
}

impl<S: AsRef<str>> From<S> for AvroSchema {
    fn from(text: S) -> Self {
        Self::new(text)
    }
}

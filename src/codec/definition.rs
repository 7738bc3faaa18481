//! Defines a schema as the user or the registry gives it: its format, its text, and the schemas that it refers to.
//! Nothing is parsed here, so a mistake is reported only where the schema is used.

use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Avro,
    Json,
    Protobuf,
}

impl Format {
    /// The registry's name for it.
    pub(super) fn schema_type(self) -> &'static str {
        match self {
            Self::Avro => "AVRO",
            Self::Json => "JSON",
            Self::Protobuf => "PROTOBUF",
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Avro => "Avro",
            Self::Json => "JSON Schema",
            Self::Protobuf => "Protobuf",
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Definition {
    pub format: Format,
    pub(super) text: String,
    pub(super) references: Vec<Reference>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Reference {
    /// By which the text refers to it. For Avro it is left empty, since the schema has its name in it.
    pub name: String,
    pub subject: String,
    pub schema: Definition,
}

impl Definition {
    pub(super) fn new(format: Format, text: &str) -> Self {
        Self { format, text: text.trim_start_matches('\u{feff}').to_owned(), references: Vec::new() }
    }

    pub(super) fn refer(mut self, name: String, subject: String, schema: Self) -> Self {
        self.references.push(Reference { name, subject, schema });
        self
    }

    /// All that the registry's id depends on. Its digest is stored, so it must stay as it is.
    pub(crate) fn identity(&self) -> String {
        let references =
            self.references.iter().map(|it| format!("\0{}{}\0{}", it.name, it.subject, it.schema.identity()));
        std::iter::once(self.text.clone()).chain(references).collect()
    }

    /// All references, each after its own. Of two versions of one the first counts, as in Confluent's clients.
    pub(super) fn all_references(&self) -> Vec<&Reference> {
        let mut all = Vec::new();
        self.gather(&mut all);
        all
    }

    fn gather<'a>(&'a self, all: &mut Vec<&'a Reference>) {
        for new in &self.references {
            let is_same = |known: &&Reference| match self.format {
                Format::Avro => known.subject == new.subject || known.schema.text == new.schema.text,
                Format::Json | Format::Protobuf => known.name == new.name,
            };
            if !all.iter().any(is_same) {
                new.schema.gather(all);
                all.push(new);
            }
        }
    }
}

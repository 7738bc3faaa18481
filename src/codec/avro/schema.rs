//! Parses an Avro schema with its references, and prepares apache-avro's writer and reader for it. That is done once
//! for each schema, and never for each event.

use apache_avro::error::Details;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::schema::{NamesRef, ResolvedSchema, UuidSchema};
use apache_avro::writer::datum::GenericDatumWriter;

use super::AvroSchema;
use crate::model::text::sanitize;
use crate::{Error, ErrorKind, Result};

/// A parsed schema, ready to write and read.
pub(crate) struct Schema(Prepared);

struct Parsed {
    root: apache_avro::Schema,
    references: Vec<apache_avro::Schema>,
}

struct Codecs<'s> {
    resolved: ResolvedSchema<'s>,
    writer: GenericDatumWriter<'s>,
    reader: GenericDatumReader<'s>,
}

self_cell::self_cell! {
    struct Prepared {
        owner: Parsed,
        #[covariant]
        dependent: Codecs,
    }
}

impl Parsed {
    fn codecs(&self) -> apache_avro::AvroResult<Codecs<'_>> {
        let all: Vec<_> = self.references.iter().chain([&self.root]).collect();
        // serde's `is_human_readable`, by which a `Uuid` chooses between text and bytes.
        let as_text = !all.iter().copied().any(has_binary_uuid);
        Ok(Codecs {
            writer: GenericDatumWriter::builder(&self.root).schemata(all.clone())?.human_readable(as_text).build()?,
            reader: GenericDatumReader::builder(&self.root)
                .writer_schemata(all.clone())?
                .human_readable(as_text)
                .build()?,
            resolved: ResolvedSchema::new_with_schemata(all)?,
        })
    }
}

impl Schema {
    pub(crate) fn parse(definition: &AvroSchema) -> Result<Self> {
        let mut references = Vec::new();
        definition.gather(&mut references);
        apache_avro::Schema::parse_str_with_list(&definition.text, references.iter().map(|(_, text)| text))
            .and_then(|(root, references)| Prepared::try_new(Parsed { root, references }, Parsed::codecs))
            .map(Self)
            .map_err(|error| {
                let cause = sanitize(&crate::model::error::describe(&error));
                let hint = match error.details() {
                    Details::ParsePrimitive(_) => {
                        "; a type from another file must be a reference, as `AvroSchema::reference` and `schema check --reference` add"
                    }
                    _ => "",
                };
                Error::new(ErrorKind::Schema, format!("the Avro schema is invalid: {cause}{hint}")).caused_by(error)
            })
    }

    /// The full name of the record.
    pub(crate) fn name(&self) -> Option<&str> {
        self.root().name().map(AsRef::as_ref)
    }

    /// Like [`Self::name`], but of a union it names the branch that `datum` has.
    pub(crate) fn name_of(&self, datum: &[u8]) -> Option<&str> {
        let apache_avro::Schema::Union(union) = self.root() else { return self.name() };
        super::binary::Input(datum).one_of(union.variants()).ok()?.name().map(AsRef::as_ref)
    }

    /// Whether records of this full name are meant for this schema. One with no name takes all.
    pub(crate) fn answers_to(&self, name: Option<&str>) -> bool {
        let mut aliases = self.root().aliases().into_iter().flatten();
        self.name().is_none()
            || self.name() == name
            || aliases.any(|alias| Some(&*alias.fullname(self.root().namespace())) == name)
    }

    /// Whether only the namespace differs, which Avro's resolution ignores.
    pub(crate) fn is_namesake_of(&self, name: Option<&str>) -> bool {
        self.root().name().map(|own| own.name()) == name.and_then(|name| name.rsplit('.').next())
    }

    pub(super) fn root(&self) -> &apache_avro::Schema {
        &self.0.borrow_owner().root
    }

    pub(super) fn names(&self) -> &NamesRef<'_> {
        self.0.borrow_dependent().resolved.get_names()
    }

    pub(super) fn writer(&self) -> &GenericDatumWriter<'_> {
        &self.0.borrow_dependent().writer
    }

    pub(super) fn reader(&self) -> &GenericDatumReader<'_> {
        &self.0.borrow_dependent().reader
    }
}

fn has_binary_uuid(schema: &apache_avro::Schema) -> bool {
    use apache_avro::Schema::{Array, Map, Record, Union, Uuid};
    match schema {
        Uuid(form) => !matches!(form, UuidSchema::String),
        Array(array) => has_binary_uuid(&array.items),
        Map(map) => has_binary_uuid(&map.types),
        Union(union) => union.variants().iter().any(has_binary_uuid),
        Record(record) => record.fields.iter().any(|field| has_binary_uuid(&field.schema)),
        _ => false,
    }
}

use apache_avro::schema::{ResolvedSchema, UuidSchema};

use crate::text::tame;
use crate::{Error, ErrorKind, Result};

/// A parsed schema and its full text. The canonical form would drop defaults and logical types.
pub(crate) struct Schema {
    text: String,
    resolved: Resolved,
    /// serde's `is_human_readable`, by which a `Uuid` chooses between text and bytes.
    pub(super) prefers_text: bool,
}

self_cell::self_cell! {
    struct Resolved {
        owner: apache_avro::Schema,
        #[covariant]
        dependent: ResolvedSchema,
    }
}

impl Schema {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        match apache_avro::Schema::parse_str(text)
            .and_then(|root| Resolved::try_new(root, |root| ResolvedSchema::new(root)))
        {
            Ok(resolved) => {
                let prefers_text = !has_binary_uuid(resolved.borrow_owner());
                Ok(Self { text: text.to_owned(), resolved, prefers_text })
            }
            Err(error) => {
                let cause = tame(&crate::error::describe(&error));
                Err(Error::new(ErrorKind::Schema, format!("the Avro schema is invalid: {cause}")).caused_by(error))
            }
        }
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    /// The full name of the record.
    pub(crate) fn name(&self) -> Option<&str> {
        self.root().name().map(AsRef::as_ref)
    }

    /// Whether records of this full name are meant for this schema. One with no name takes all.
    #[cfg(feature = "kafka")]
    pub(crate) fn answers_to(&self, name: Option<&str>) -> bool {
        let mut aliases = self.root().aliases().into_iter().flatten();
        self.name().is_none()
            || self.name() == name
            || aliases.any(|alias| Some(&*alias.fullname(self.root().namespace())) == name)
    }

    pub(super) fn root(&self) -> &apache_avro::Schema {
        self.resolved.borrow_owner()
    }

    #[cfg(feature = "kafka")]
    pub(super) fn names(&self) -> &apache_avro::schema::NamesRef<'_> {
        self.resolved.borrow_dependent().get_names()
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

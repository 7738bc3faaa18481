//! Encodes and decodes Protobuf in Confluent's framing, where the schema id is followed by message indexes: the path to
//! the message in its `.proto` file.
//!
//! A handler's type comes from prost, so of a schema only the messages' names are needed, and no import. Only showing a
//! message to a person compiles the file.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use prost_reflect::prost_types::DescriptorProto;
use prost_reflect::{DynamicMessage, Kind, ReflectMessage, Value as Field};
use protox::file::{ChainFileResolver, File, FileResolver, GoogleFileResolver};
use serde_json::Value;

use super::binary::{Input, Problem, put_count};
use super::definition::{Definition, Format};
use super::framing;
use crate::BoxError;
use crate::model::header::Header;

/// The parser recurses for each level of nesting.
const MAX_NESTING: usize = 64;
/// The registry keeps no name for the outermost file.
const ROOT_FILE: &str = "schema.proto";

/// The text of a `.proto` file, with the files that it imports.
///
/// Where one is expected, the text of a file will do if it imports only `google/protobuf` ones.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct ProtobufSchema(pub(crate) Definition);

impl ProtobufSchema {
    /// A mistake in it is reported where the schema is used.
    pub fn new(text: impl AsRef<str>) -> Self {
        Self(Definition::new(Format::Protobuf, text.as_ref()))
    }

    /// Adds the file that this one imports as `path`. As in Confluent's clients, the path is also its subject.
    pub fn import(self, path: &str, schema: impl Into<Self>) -> Self {
        Self(self.0.refer(path.to_owned(), path.to_owned(), schema.into().0))
    }
}

impl<S: AsRef<str>> From<S> for ProtobufSchema {
    fn from(text: S) -> Self {
        Self::new(text)
    }
}

/// The messages of one file.
pub(crate) struct Messages {
    /// Each one's full name, by its indexes.
    names: HashMap<Vec<usize>, String>,
    definition: Definition,
}

impl Messages {
    pub(crate) fn parse(definition: Definition) -> Result<Self, Problem> {
        let file =
            parse_file(ROOT_FILE, &definition.text).map_err(|error| format!("the .proto file is invalid: {error}"))?;
        let (file, mut names) = (file.file_descriptor_proto(), HashMap::new());
        let is_descriptor = BASE64.decode(&definition.text).is_ok();
        add_names(&file.message_type, is_descriptor, file.package(), &[], &mut names);
        Ok(Self { names, definition })
    }

    pub(crate) fn name_of(&self, headers: &[Header], datum: &[u8]) -> Result<&str, Problem> {
        let (indexes, _) = split(headers, datum)?;
        self.names.get(&indexes).map(|name| &**name).ok_or_else(|| format!("the schema has no message at {indexes:?}"))
    }

    /// The bytes that follow the schema id for a message of this full name.
    pub(crate) fn indexes_of(&self, name: &str) -> Result<Vec<u8>, Problem> {
        let Some((indexes, _)) = self.names.iter().find(|(_, known)| *known == name) else {
            let mut known: Vec<_> = self.names.values().map(|name| &**name).collect();
            known.sort_unstable();
            return Err(format!("the .proto file has no message `{name}`, only: {}", known.join(", ")));
        };
        // The first message has a short form, as if it had no index.
        let (indexes, mut bytes) = (if *indexes == [0] { &[] } else { &indexes[..] }, Vec::new());
        [indexes.len()].iter().chain(indexes).for_each(|&number| put_count(&mut bytes, number));
        Ok(bytes)
    }

    /// The message's fields by their names.
    pub(super) fn show(&self, headers: &[Header], datum: &[u8]) -> Result<Value, BoxError> {
        let imports = self.definition.all_references().into_iter().map(|it| (&*it.name, &it.schema.text));
        let files = imports.chain([(ROOT_FILE, &self.definition.text)]);
        let files = files.map(|(name, text)| Ok((name.to_owned(), parse_file(name, text)?)));
        let mut resolver = ChainFileResolver::new();
        resolver.add(GoogleFileResolver::new());
        resolver.add(Files(files.collect::<Result<_, BoxError>>()?));
        let pool = protox::Compiler::with_file_resolver(resolver).open_file(ROOT_FILE)?.descriptor_pool();
        let kind = pool.get_message_by_name(self.name_of(headers, datum)?).ok_or("the schema lacks the message")?;
        Ok(show_message(&DynamicMessage::decode(kind, split(headers, datum)?.1)?))
    }
}

pub(crate) fn decode<T: prost::Message + Default>(headers: &[Header], datum: &[u8]) -> Result<T, BoxError> {
    Ok(T::decode(split(headers, datum)?.1)?)
}

/// prost-reflect can do this through serde, with a dependency whose operators break type inference in users' code.
fn show_message(message: &DynamicMessage) -> Value {
    let kind = message.descriptor();
    let shown = kind.fields().filter(|field| message.has_field(field) || !field.supports_presence());
    shown.map(|field| (field.name().to_owned(), show_field(&message.get_field(&field), &field.kind()))).collect()
}

fn show_field(field: &Field, kind: &Kind) -> Value {
    match field {
        Field::Bool(value) => (*value).into(),
        Field::I32(value) => (*value).into(),
        Field::I64(value) => (*value).into(),
        Field::U32(value) => (*value).into(),
        Field::U64(value) => (*value).into(),
        // JSON has no NaN and no infinity.
        Field::F32(value) => value.to_string().parse().unwrap_or_else(|_| value.to_string().into()),
        Field::F64(value) => value.to_string().parse().unwrap_or_else(|_| value.to_string().into()),
        Field::String(text) => (&**text).into(),
        Field::Bytes(bytes) => format!("0x{}", hex::encode(bytes)).into(),
        Field::EnumNumber(number) => {
            kind.as_enum().and_then(|it| it.get_value(*number)).map_or((*number).into(), |symbol| symbol.name().into())
        }
        Field::Message(message) => show_message(message),
        Field::List(items) => items.iter().map(|item| show_field(item, kind)).collect(),
        Field::Map(entries) => {
            let kind = kind.as_message().map_or(Kind::String, |entry| entry.map_entry_value_field().kind());
            let text = |key: Value| key.as_str().map_or_else(|| key.to_string(), str::to_owned);
            entries
                .iter()
                .map(|(key, value)| (text(show_field(&key.clone().into(), &kind)), show_field(value, &kind)))
                .collect()
        }
    }
}

/// Returns the message indexes and the message.
fn split<'d>(headers: &[Header], datum: &'d [u8]) -> Result<(Vec<usize>, &'d [u8]), Problem> {
    match framing::after_id_in_header(headers) {
        Some(indexes) => Ok((read_indexes(indexes)?.0, datum)),
        None => read_indexes(datum),
    }
}

fn read_indexes(bytes: &[u8]) -> Result<(Vec<usize>, &[u8]), Problem> {
    let mut input = Input(bytes);
    let mut number = || usize::try_from(input.long()?).map_err(|_| "a message index is negative".to_owned());
    let indexes = match number()? {
        0 => vec![0],
        count @ 1..=MAX_NESTING => (0..count).map(|_| number()).collect::<Result<_, _>>()?,
        count => return Err(format!("{count} message indexes are too many")),
    };
    Ok((indexes, input.0))
}

/// Confluent's Python and Go clients register a file's descriptor in Base64, which some registries hand back as it is.
fn parse_file(name: &str, text: &str) -> Result<File, BoxError> {
    if let Ok(descriptor) = BASE64.decode(text) {
        let mut descriptor = File::decode_file_descriptor_proto(&*descriptor)?.file_descriptor_proto().clone();
        descriptor.name = Some(name.to_owned());
        return Ok(File::from_file_descriptor_proto(descriptor));
    }
    let depths = text.bytes().scan(0_usize, |depth, byte| {
        *depth = depth.saturating_add_signed(isize::from(byte == b'{') - isize::from(byte == b'}'));
        Some(*depth)
    });
    if depths.max() > Some(MAX_NESTING) {
        return Err(format!("it is nested more than {MAX_NESTING} deep").into());
    }
    Ok(File::from_source(name, text)?)
}

/// Confluent counts the messages that are registered. A descriptor has one for each map, and a text only if it spells that
/// out, where the parser leaves its option uninterpreted.
fn add_names(
    messages: &[DescriptorProto],
    is_descriptor: bool,
    scope: &str,
    path: &[usize],
    names: &mut HashMap<Vec<usize>, String>,
) {
    let declared =
        messages.iter().filter(|it| is_descriptor || !it.options.as_ref().is_some_and(|options| options.map_entry()));
    for (index, message) in declared.enumerate() {
        let name = if scope.is_empty() { message.name().to_owned() } else { format!("{scope}.{}", message.name()) };
        let path = [path, &[index]].concat();
        add_names(&message.nested_type, is_descriptor, &name, &path, names);
        names.insert(path, name);
    }
}

struct Files(HashMap<String, File>);

impl FileResolver for Files {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        self.0.get(name).cloned().ok_or_else(|| protox::Error::file_not_found(name))
    }
}

#[cfg(all(test, feature = "kafka"))]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn messages() -> Messages {
        let text = r#"syntax = "proto3"; package shop; import "google/type/money.proto";
            message First {}
            message Order { map<string, int32> stock = 1; message Line { google.type.Money price = 1; } }"#;
        Messages::parse(ProtobufSchema::new(text).0).unwrap()
    }

    #[test]
    fn a_message_has_confluents_indexes_whatever_its_file_imports() {
        for (name, bytes) in [("shop.First", &[0][..]), ("shop.Order", &[2, 2]), ("shop.Order.Line", &[4, 2, 0])] {
            assert_eq!(messages().indexes_of(name).unwrap(), bytes);
            assert_eq!(messages().name_of(&[], bytes).unwrap(), name);
        }
        assert_eq!(messages().name_of(&[], &[2, 0]).unwrap(), "shop.First");
        assert!(messages().indexes_of("Order").unwrap_err().contains("only: shop.First, shop.Order,"));
    }

    #[test]
    fn a_maps_message_counts_where_the_registered_schema_has_it() {
        let file = |map| format!(r#"syntax = "proto3"; message Order {{ {map} message Paid {{ int64 cents = 1; }} }}"#);
        let short = file("map<string, string> tags = 1;");
        let descriptor = File::from_source(ROOT_FILE, &short).unwrap().file_descriptor_proto().clone();
        let entry = "message TagsEntry { option map_entry = true; string key = 1; string value = 2; }";
        let spelled_out = file(&format!("repeated TagsEntry tags = 1; {entry}"));
        for (text, index) in
            [(short, 0), (BASE64.encode(prost::Message::encode_to_vec(&descriptor)), 2), (spelled_out, 2)]
        {
            let messages = Messages::parse(ProtobufSchema::new(&text).0).unwrap();
            assert_eq!(messages.name_of(&[], &[4, 0, index]).unwrap(), "Order.Paid", "{text}");
            assert_eq!(messages.show(&[], &[4, 0, index, 8, 7]).unwrap()["cents"], 7, "{text}");
        }
    }

    #[test]
    fn endless_nesting_is_refused() {
        let refusal = Messages::parse(ProtobufSchema::new("message A {".repeat(100_000)).0).err().unwrap();
        assert!(refusal.contains("nested"), "{refusal}");
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn arbitrary_indexes_are_read_in_little_memory(bytes in prop::collection::vec(prop_oneof![0..8_u8, any::<u8>()], 0..20)) {
            if let Ok((indexes, message)) = crate::in_little_memory(|| read_indexes(&bytes)) {
                prop_assert!(indexes.len() + message.len() <= bytes.len());
            }
        }
    }
}

//! Parses an Avro schema with its references.
//!
//! The parser is as lax as Java's is in Confluent's deserializer: it checks neither names nor defaults, and takes
//! comments. apache-avro's can be made so only for the whole process. It still checks the user's own schemas.

use std::collections::HashMap;
use std::sync::{Arc, Once};

use apache_avro::error::Details;
use serde::Deserialize;
use serde_json::Value;

use super::logical::Logical;
use super::schema::{Enum, Field, Kind, Node, NodeId, Record, Schema};
use crate::codec::binary::Problem;
use crate::codec::definition::Definition;
use crate::model::error::describe;
use crate::model::text::sanitize;
use crate::{Error, ErrorKind, Result};

/// Each name holds a copy of its namespace, so without a limit memory would grow with the square of a schema's size.
const MAX_NAMESPACE_BYTES: usize = 1024;

impl Schema {
    /// For the user's own schema, which must follow the specification.
    pub(crate) fn parse(definition: &Definition) -> Result<Self> {
        let references = definition.all_references().into_iter().map(|it| without_aliases(&it.schema.text));
        apache_avro::Schema::parse_str_with_list(&without_aliases(&definition.text), references).map_err(|error| {
            let hint = match error.details() {
                Details::ParsePrimitive(_) => {
                    "; a type from another file must be a reference, as `AvroSchema::reference` and `schema check --reference` add"
                }
                _ => "",
            };
            invalid(&format!("{}{hint}", describe(&error))).caused_by(error)
        })?;
        Self::parse_lax(definition)
    }

    /// For a schema that others have written records with.
    pub(crate) fn parse_lax(definition: &Definition) -> Result<Self> {
        let mut parser = Parser::default();
        for reference in definition.all_references() {
            parser.file(&reference.schema.text).map_err(|why| invalid(&why))?;
        }
        parser.file(&definition.text).and_then(|root| parser.finish(root)).map_err(|why| invalid(&why))
    }
}

fn invalid(why: &str) -> Error {
    Error::new(ErrorKind::Schema, format!("the Avro schema is invalid: {}", sanitize(why)))
}

/// The specification lets an alias be any text, so that it can stand for a writer's invalid name. apache-avro does not.
fn without_aliases(text: &str) -> String {
    fn remove(json: &mut Value) {
        match json {
            Value::Array(items) => items.iter_mut().for_each(remove),
            Value::Object(object) => {
                if let Some(Value::Array(aliases)) = object.get_mut("aliases") {
                    aliases.retain(|alias| alias.as_str().is_none_or(|it| apache_avro::schema::Name::new(it).is_ok()));
                }
                object.iter_mut().filter(|(key, _)| *key != "default").for_each(|(_, value)| remove(value));
            }
            _ => {}
        }
    }
    let Ok(mut json) = serde_json::from_str(text) else { return text.to_owned() };
    remove(&mut json);
    json.to_string()
}

#[derive(Default)]
struct Parser {
    nodes: Vec<Arc<Node>>,
    defined: HashMap<String, NodeId>,
    /// Each placeholder for a named type, with the full names that it may mean.
    references: Vec<(NodeId, [String; 2])>,
}

impl Parser {
    fn file(&mut self, text: &str) -> Result<NodeId, Problem> {
        // Java stops reading at the end of the schema too.
        let mut json = serde_json::Deserializer::from_reader(json_comments::StripComments::new(text.as_bytes()));
        self.parse(&Value::deserialize(&mut json).map_err(|error| format!("it is not JSON: {error}"))?, "")
    }

    fn finish(mut self, root: NodeId) -> Result<Schema, Problem> {
        for (id, node) in self.nodes.iter().enumerate() {
            node.aliases.iter().for_each(|alias| _ = self.defined.entry(alias.clone()).or_insert(id));
        }
        for (id, names) in &self.references {
            let target = names.iter().find_map(|name| self.defined.get(name));
            self.nodes[*id] =
                self.nodes[*target.ok_or_else(|| format!("the type `{}` is not defined", names[1]))?].clone();
        }
        let is_binary_uuid =
            |node: &Arc<Node>| node.logical == Some(Logical::Uuid) && !matches!(node.kind, Kind::String);
        Ok(Schema {
            has_binary_uuid: self.nodes.iter().any(is_binary_uuid),
            nodes: self.nodes,
            root,
            position_warning: Arc::new(Once::new()),
        })
    }

    fn add(&mut self, node: Node) -> NodeId {
        if !node.name.is_empty() {
            self.defined.entry(node.name.clone()).or_insert(self.nodes.len());
        }
        self.nodes.push(Arc::new(node));
        self.nodes.len() - 1
    }

    fn parse(&mut self, json: &Value, namespace: &str) -> Result<NodeId, Problem> {
        let word = match (json, &json["type"]) {
            (Value::String(word), _) | (_, Value::String(word)) => word,
            (Value::Array(branches), _) => return self.union(branches, namespace),
            (_, Value::Null) => return Err("a type must be a name, a list of types, or an object with a `type`".into()),
            (_, inner) => {
                // The logical type may stand outside the type that it is for.
                let id = self.parse(inner, namespace)?;
                let Some(logical) = Logical::of(json, &self.nodes[id].kind) else { return Ok(id) };
                Arc::make_mut(&mut self.nodes[id]).logical = Some(logical);
                return Ok(id);
            }
        };
        let kind = match &**word {
            "null" => Kind::Null,
            "boolean" => Kind::Boolean,
            "int" => Kind::Int,
            "long" => Kind::Long,
            "float" => Kind::Float,
            "double" => Kind::Double,
            "bytes" => Kind::Bytes,
            "string" => Kind::String,
            "array" if json.is_object() => Kind::Array(self.parse(&json["items"], namespace)?),
            "map" if json.is_object() => Kind::Map(self.parse(&json["values"], namespace)?),
            "record" | "error" | "enum" | "fixed" if json.is_object() => return self.named(word, json, namespace),
            _ => {
                let placeholder = self.add(Node::unnamed(Kind::Null));
                self.references.push((placeholder, [full_name(word, namespace), word.clone()]));
                return Ok(placeholder);
            }
        };
        Ok(self.add(Node { logical: Logical::of(json, &kind), ..Node::unnamed(kind) }))
    }

    fn union(&mut self, branches: &[Value], namespace: &str) -> Result<NodeId, Problem> {
        let ids = branches.iter().map(|branch| self.parse(branch, namespace)).collect::<Result<Vec<_>, _>>()?;
        if ids.iter().any(|&id| matches!(self.nodes[id].kind, Kind::Union(_))) {
            return Err("a union is a branch of another".to_owned());
        }
        Ok(self.add(Node::unnamed(Kind::Union(ids))))
    }

    fn named(&mut self, word: &str, json: &Value, enclosing: &str) -> Result<NodeId, Problem> {
        let name = json["name"].as_str().ok_or_else(|| format!("a {word} has no `name`"))?;
        let name = full_name(name, json["namespace"].as_str().unwrap_or(enclosing));
        let namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
        if namespace.len() > MAX_NAMESPACE_BYTES {
            return Err(format!("a namespace has more than {MAX_NAMESPACE_BYTES} bytes"));
        }
        let lacks = |key| format!("the {word} `{name}` has no valid `{key}`");
        let kind = match word {
            "fixed" => Kind::Fixed(usize::deserialize(&json["size"]).map_err(|_| lacks("size"))?),
            "enum" => Kind::Enum(Enum {
                symbols: Vec::deserialize(&json["symbols"]).map_err(|_| lacks("symbols"))?,
                default: json["default"].as_str().map(str::to_owned),
            }),
            _ => {
                let fields = json["fields"].as_array().ok_or_else(|| lacks("fields"))?;
                let fields = fields.iter().map(|field| self.field(field, namespace)).collect::<Result<_, _>>()?;
                let has_mark = |mark: &str| json[format!("org.apache.avro.rust.{mark}")] == true;
                Kind::Record(Record::new(fields, has_mark("tuple"), has_mark("union_of_records")))
            }
        };
        let aliases = aliases(json).map(|alias| full_name(alias, namespace)).collect();
        Ok(self.add(Node { logical: Logical::of(json, &kind), kind, name, aliases }))
    }

    fn field(&mut self, json: &Value, namespace: &str) -> Result<Field, Problem> {
        let name = json["name"].as_str().ok_or("a field has no `name`")?;
        Ok(Field {
            node: self.parse(&json["type"], namespace).map_err(|why| format!("{why}, in field `{name}`"))?,
            name: name.to_owned(),
            aliases: aliases(json).map(str::to_owned).collect(),
            default: json.get("default").cloned(),
        })
    }
}

fn aliases(json: &Value) -> impl Iterator<Item = &str> {
    json["aliases"].as_array().into_iter().flatten().filter_map(Value::as_str)
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() {
        name.strip_prefix('.').unwrap_or(name).to_owned()
    } else {
        format!("{namespace}.{name}")
    }
}

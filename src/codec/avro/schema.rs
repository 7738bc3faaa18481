//! Defines a parsed Avro schema. Its types are nodes that name each other by number, so a record can contain itself.

use std::collections::HashMap;
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, Once};

use super::logical::Logical;
use crate::codec::binary::Input;

pub(super) type NodeId = usize;

/// A parsed schema, ready to write and read.
#[derive(Clone)]
pub(crate) struct Schema {
    /// A reference to a named type shares that type's node.
    pub(super) nodes: Vec<Arc<Node>>,
    pub(super) root: NodeId,
    pub(super) has_binary_uuid: bool,
    /// For the first variant that is written as a branch only by its position.
    pub(super) position_warning: Arc<Once>,
}

#[derive(Clone)]
pub(super) struct Node {
    pub kind: Kind,
    pub logical: Option<Logical>,
    /// The full name of a record, an enum or a fixed. Other types have an empty one.
    pub name: String,
    /// Full names too.
    pub aliases: Vec<String>,
}

#[derive(Clone)]
pub(super) enum Kind {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
    Fixed(usize),
    Enum(Enum),
    Array(NodeId),
    Map(NodeId),
    Union(Vec<NodeId>),
    Record(Record),
}

#[derive(Clone)]
pub(super) struct Enum {
    pub symbols: Vec<String>,
    pub default: Option<String>,
}

#[derive(Clone)]
pub(super) struct Record {
    pub fields: Vec<Field>,
    /// The index of each field by its name, and then by its aliases.
    index: HashMap<String, usize>,
    /// apache-avro's derive macro marks the records that it makes for a tuple, and around an enum's variant.
    pub is_tuple: bool,
    pub wraps_variant: bool,
}

#[derive(Clone)]
pub(super) struct Field {
    pub name: String,
    pub aliases: Vec<String>,
    pub node: NodeId,
    pub default: Option<serde_json::Value>,
}

impl Record {
    pub(super) fn new(fields: Vec<Field>, is_tuple: bool, wraps_variant: bool) -> Self {
        let names = fields.iter().enumerate().map(|(index, field)| (field.name.clone(), index));
        let aliases =
            fields.iter().enumerate().flat_map(|(index, it)| it.aliases.iter().map(move |it| (it.clone(), index)));
        Self { index: aliases.rev().chain(names).collect(), fields, is_tuple, wraps_variant }
    }

    /// The field with this name or alias. It is usually at `expected`.
    pub(super) fn position(&self, name: &str, expected: usize) -> Option<usize> {
        let is_there = self.fields.get(expected).is_some_and(|field| field.name == name);
        if is_there { Some(expected) } else { self.index.get(name).copied() }
    }
}

impl Node {
    pub(super) const fn unnamed(kind: Kind) -> Self {
        Self { kind, logical: None, name: String::new(), aliases: Vec::new() }
    }

    pub(super) fn short_name(&self) -> &str {
        short_name(&self.name)
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(self.kind, Kind::Null)
    }

    pub(super) fn is_empty_record(&self) -> bool {
        self.record().is_some_and(|record| record.fields.is_empty())
    }

    pub(super) fn record(&self) -> Option<&Record> {
        if let Kind::Record(record) = &self.kind { Some(record) } else { None }
    }

    /// The word for its kind in a schema's text.
    pub(super) fn keyword(&self) -> &'static str {
        match self.kind {
            Kind::Null => "null",
            Kind::Boolean => "boolean",
            Kind::Int => "int",
            Kind::Long => "long",
            Kind::Float => "float",
            Kind::Double => "double",
            Kind::Bytes => "bytes",
            Kind::String => "string",
            Kind::Fixed(_) => "fixed",
            Kind::Enum(_) => "enum",
            Kind::Array(_) => "array",
            Kind::Map(_) => "map",
            Kind::Union(_) => "union",
            Kind::Record(_) => "record",
        }
    }
}

pub(super) fn short_name(full_name: &str) -> &str {
    full_name.rsplit('.').next().unwrap_or_default()
}

/// A node with its schema, through which the types inside it are found.
#[derive(Clone, Copy)]
pub(super) struct Type<'s> {
    pub schema: &'s Schema,
    pub node: &'s Node,
}

impl<'s> Type<'s> {
    pub(super) fn at(self, id: NodeId) -> Self {
        Self { node: &self.schema.nodes[id], ..self }
    }

    /// The type of a map's keys.
    pub(super) fn string(self) -> Self {
        static STRING: Node = Node::unnamed(Kind::String);
        Self { node: &STRING, ..self }
    }

    /// A union's branches with their indexes. Any other type has none.
    pub(super) fn branches(self) -> impl Iterator<Item = (usize, Self)> + Clone {
        let ids = if let Kind::Union(ids) = &self.node.kind { &ids[..] } else { &[] };
        ids.iter().map(move |&id| self.at(id)).enumerate()
    }

    pub(super) fn is_union(self) -> bool {
        matches!(self.kind, Kind::Union(_))
    }
}

impl Deref for Type<'_> {
    type Target = Node;

    fn deref(&self) -> &Node {
        self.node
    }
}

impl fmt::Display for Type<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.logical, &self.kind) {
            (Some(logical), _) => logical.fmt(f),
            (_, Kind::Union(_)) => {
                let branches: Vec<_> = self.branches().map(|(_, branch)| branch.to_string()).collect();
                write!(f, "union of {}", branches.join(", "))
            }
            (_, Kind::Fixed(size)) => write!(f, "`{}` of {size} bytes", self.name),
            _ if self.name.is_empty() => f.write_str(self.keyword()),
            _ => write!(f, "`{}`", self.name),
        }
    }
}

impl Schema {
    pub(super) fn root(&self) -> Type<'_> {
        Type { schema: self, node: &self.nodes[self.root] }
    }

    /// The full name of the record.
    pub(crate) fn name(&self) -> Option<&str> {
        Some(&*self.root().node.name).filter(|name| !name.is_empty())
    }

    /// Like [`Self::name`], but of a union it names the branch that `datum` has.
    pub(crate) fn name_of(&self, datum: &[u8]) -> Option<&str> {
        let Kind::Union(branches) = &self.root().node.kind else { return self.name() };
        Some(&*self.nodes[*Input(datum).one_of(branches).ok()?].name).filter(|name| !name.is_empty())
    }

    /// The name of the record's field, if it has exactly one.
    pub(crate) fn only_field(&self) -> Option<&str> {
        if let [field] = &self.root().node.record()?.fields[..] { Some(&field.name) } else { None }
    }

    /// Whether records of this full name are meant for this schema. One with no name takes all.
    pub(crate) fn answers_to(&self, name: Option<&str>) -> bool {
        self.name().is_none() || self.name() == name || self.root().aliases.iter().any(|alias| Some(&**alias) == name)
    }

    /// Whether only the namespace differs, which Avro's resolution ignores.
    pub(crate) fn is_namesake_of(&self, name: Option<&str>) -> bool {
        self.name().map(short_name) == name.map(short_name)
    }
}

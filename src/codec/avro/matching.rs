//! Decides which of a reader's types, fields and symbols stands for one of a writer's, by the Avro specification.
//! Both the reading of a record and the compatibility check use these rules, so the two agree.

use apache_avro::Schema as Node;
use apache_avro::schema::{Aliases, EnumSchema, Name, RecordField, RecordSchema};

use super::Schema;
use super::binary::Problem;
use super::defaults::encode_default;
use super::shape::Shape;

/// The first of the branches that fit best, as in Java's Avro.
pub(super) fn reader_branch(from: Shape<'_>, reader: &Schema, branches: &[Node]) -> Option<usize> {
    let ranked = |(index, branch)| Some((fit(from, reader.shape(branch).ok()?)?, index));
    branches.iter().enumerate().filter_map(ranked).min().map(|(_, index)| index)
}

pub(super) fn reader_symbol(symbol: &String, to: &EnumSchema) -> Result<usize, Problem> {
    let position = |symbol: &String| to.symbols.iter().position(|known| known == symbol);
    let index = position(symbol).or_else(|| position(to.default.as_ref()?));
    index.ok_or_else(|| format!("the enum `{}` has neither the symbol `{symbol}` nor a default", to.name))
}

/// The bytes of a reader's field that the writer lacks.
pub(super) fn reader_default(reader: &Schema, field: &RecordField) -> Result<Vec<u8>, Problem> {
    let default = field.default.as_ref().and_then(|default| encode_default(reader, &field.schema, default));
    default.ok_or_else(|| {
        format!("the writer has no field `{}`, and the reader's schema gives it no valid default", field.name)
    })
}

pub(super) fn check_decimals(written: &Node, wanted: &Node) -> Result<(), Problem> {
    match (written, wanted) {
        (Node::Decimal(from), Node::Decimal(to)) if (from.scale, from.precision) != (to.scale, to.precision) => {
            Err("the writer's decimal has another scale or precision".to_owned())
        }
        _ => Ok(()),
    }
}

pub(super) fn mismatch(written: &Node, wanted: &Node) -> Problem {
    format!("the writer's {} cannot be read as {}", label(written), label(wanted))
}

/// The reader's field for the writer's field at `index`: by name, else by alias.
pub(super) fn reader_field(from: &RecordSchema, to: &RecordSchema, index: usize) -> Option<usize> {
    let name = &from.fields[index].name;
    if to.fields.get(index).is_some_and(|field| field.name == *name) {
        return Some(index);
    }
    let is_written = |field: &RecordField| from.fields.iter().any(|written| written.name == field.name);
    let by_name = to.fields.iter().position(|field| field.name == *name);
    by_name.or_else(|| to.fields.iter().position(|field| field.aliases.contains(name) && !is_written(field)))
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    Exact,
    Renamed,
    Promoted,
}

pub(super) fn fit(from: Shape<'_>, to: Shape<'_>) -> Option<Fit> {
    use Shape::*;
    match (from, to) {
        (Record(from), Record(to)) => name_fit(&from.name, &to.name, &to.aliases),
        (Enum(from), Enum(to)) => name_fit(&from.name, &to.name, &to.aliases),
        (Fixed(from), Fixed(to)) => name_fit(&from.name, &to.name, &to.aliases).filter(|_| from.size == to.size),
        (Int, Long | Float | Double) | (Long, Float | Double) | (Float, Double) | (String, Bytes) | (Bytes, String) => {
            Some(Fit::Promoted)
        }
        _ => (std::mem::discriminant(&from) == std::mem::discriminant(&to)).then_some(Fit::Exact),
    }
}

fn name_fit(from: &Name, to: &Name, aliases: &Aliases) -> Option<Fit> {
    if from == to {
        return Some(Fit::Exact);
    }
    (from.name() == to.name() || aliases.iter().flatten().any(|alias| alias.name() == from.name()))
        .then_some(Fit::Renamed)
}

fn label(node: &Node) -> String {
    node.name().map_or_else(|| node.to_string().to_lowercase(), |name| format!("`{name}`"))
}

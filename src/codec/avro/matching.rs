//! Decides which of a reader's types, fields and symbols stands for one of a writer's, by the Avro specification.
//! Both the reading of a record and the compatibility check use these rules, so the two agree.

use super::defaults::encode_default;
use super::logical::{Clock, Logical};
use super::schema::{Enum, Field, Kind, Record, Type, short_name};
use crate::codec::binary::Problem;

/// The first of the branches that fit best, as in Java's Avro.
pub(super) fn reader_branch<'r>(from: Type<'_>, union: Type<'r>) -> Option<(usize, Type<'r>)> {
    let ranked = union.branches().filter_map(|(index, branch)| Some((fit(from, branch)?, index, branch)));
    ranked.min_by_key(|&(fit, index, _)| (fit, index)).map(|(_, index, branch)| (index, branch))
}

pub(super) fn reader_symbol(symbol: &String, to: &Enum, wanted: Type<'_>) -> Result<usize, Problem> {
    let position = |symbol: &String| to.symbols.iter().position(|known| known == symbol);
    let index = position(symbol).or_else(|| position(to.default.as_ref()?));
    index.ok_or_else(|| format!("the enum {wanted} has neither the symbol `{symbol}` nor a default"))
}

/// The bytes of a reader's field that the writer lacks.
pub(super) fn reader_default(record: Type<'_>, field: &Field) -> Result<Vec<u8>, Problem> {
    let default = field.default.as_ref().and_then(|default| encode_default(record.at(field.node), default));
    default.ok_or_else(|| {
        format!("the writer has no field `{}`, and the reader's schema gives it no valid default", field.name)
    })
}

/// Refuses two types whose bytes fit, and would be read as another value.
pub(super) fn check_meaning(written: Type<'_>, wanted: Type<'_>) -> Result<(), Problem> {
    use Logical::*;
    let is_text_and_decimal =
        |a: Type<'_>, b: Type<'_>| matches!(a.kind, Kind::String) && b.logical.is_some_and(Logical::is_decimal);
    let is_same = match (written.logical, wanted.logical) {
        (Some(Decimal { scale: from, .. }), Some(Decimal { scale: to, .. })) if from != to => {
            return Err("the writer's decimal has another scale".to_owned());
        }
        (Some(Decimal { .. }), Some(Decimal { .. })) => true,
        (Some(Time(from, _)), Some(Time(to, _))) => (from == Clock::Midnight) == (to == Clock::Midnight),
        (Some(Uuid), Some(Uuid)) => written.keyword() == wanted.keyword(),
        (Some(from), Some(to)) => from == to,
        _ => !is_text_and_decimal(written, wanted) && !is_text_and_decimal(wanted, written),
    };
    if is_same { Ok(()) } else { Err(mismatch(written, wanted)) }
}

pub(super) fn mismatch(written: Type<'_>, wanted: Type<'_>) -> Problem {
    format!("the writer's {written} cannot be read as {wanted}")
}

/// The reader's field for the writer's field at `index`: by name, else by alias.
pub(super) fn reader_field(from: &Record, to: &Record, index: usize) -> Option<usize> {
    let name = &from.fields[index].name;
    let is_written = |name: &str| from.position(name, index).is_some_and(|at| from.fields[at].name == name);
    to.position(name, index).filter(|&target| to.fields[target].name == *name || !is_written(&to.fields[target].name))
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    Exact,
    /// An alias has the writer's full name.
    Aliased,
    /// Only the namespace differs.
    Namesake,
    Promoted,
}

pub(super) fn fit(from: Type<'_>, to: Type<'_>) -> Option<Fit> {
    use Kind::*;
    match (&from.kind, &to.kind) {
        (Record(_), Record(_)) | (Enum(_), Enum(_)) => name_fit(from, to),
        (Fixed(written), Fixed(wanted)) => name_fit(from, to).filter(|_| written == wanted),
        (Int, Long | Float | Double) | (Long, Float | Double) | (Float, Double) | (String, Bytes) | (Bytes, String) => {
            Some(Fit::Promoted)
        }
        (from, to) => (std::mem::discriminant(from) == std::mem::discriminant(to)).then_some(Fit::Exact),
    }
}

fn name_fit(from: Type<'_>, to: Type<'_>) -> Option<Fit> {
    if from.name == to.name {
        Some(Fit::Exact)
    } else if to.aliases.contains(&from.name) {
        Some(Fit::Aliased)
    } else {
        to.aliases.iter().chain([&to.name]).any(|name| short_name(name) == from.short_name()).then_some(Fit::Namesake)
    }
}

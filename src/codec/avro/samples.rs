//! Makes datums of a schema that together have each branch of each union and each symbol of each enum.

use std::collections::HashMap;

use super::logical::Logical;
use super::schema::{Kind, Node, Type};
use crate::codec::binary::{put_bytes, put_count};

/// Strings that types commonly parse. The first is also a number.
pub(super) const TEXTS: [&str; 6] = [
    "1",
    "550e8400-e29b-41d4-a716-446655440000",
    "2020-01-01T00:00:00Z",
    "2020-01-01",
    "a@example.com",
    "https://example.com/",
];

const MAX_DEPTH: usize = 32;
const MAX_BYTES: usize = 64 << 10;
const MAX_VALUES: usize = 20_000;

/// A field, by its record's full name and its own.
pub(super) type Place = (String, String);

#[derive(Clone, Default)]
pub(super) struct Samples {
    /// For each union and enum, how often it has been met and how many choices it has. A union is known by its place.
    turns: HashMap<(Place, String), (usize, usize)>,
    /// The index in [`TEXTS`] for the fields that refuse the first.
    pub texts: HashMap<Place, usize>,
}

struct Datum<'a> {
    bytes: Vec<u8>,
    values: usize,
    /// The records that are being written.
    open: Vec<&'a str>,
}

impl Samples {
    pub(super) fn with_texts_of(other: &Self) -> Self {
        Self { turns: HashMap::new(), texts: other.texts.clone() }
    }

    /// Whether the datums so far have had every choice that they have met.
    pub(super) fn are_complete(&self) -> bool {
        self.turns.values().all(|(met, choices)| met >= choices)
    }

    /// The next datum, unless it would be too large.
    pub(super) fn next(&mut self, of: Type<'_>) -> Option<Vec<u8>> {
        let mut datum = Datum { bytes: Vec::new(), values: 0, open: Vec::new() };
        self.put(of, &Place::default(), &mut datum).map(|()| datum.bytes)
    }

    fn turn(&mut self, of: Type<'_>, place: &Place, choices: usize) -> Option<usize> {
        let (met, _) = self.turns.entry((place.clone(), of.to_string())).or_insert((0, choices));
        *met += 1;
        (*met - 1).checked_rem(choices)
    }

    fn put<'s>(&mut self, of: Type<'s>, place: &Place, datum: &mut Datum<'s>) -> Option<()> {
        datum.values += 1;
        if datum.open.len() > MAX_DEPTH || datum.bytes.len() > MAX_BYTES || datum.values > MAX_VALUES {
            return None;
        }
        // A record that contains itself does so once.
        let is_nested = datum.open.iter().enumerate().any(|(at, name)| datum.open[..at].contains(name));
        let text = TEXTS[self.texts.get(place).copied().unwrap_or(usize::from(of.logical == Some(Logical::Uuid)))];
        let out = &mut datum.bytes;
        match &of.node.kind {
            Kind::Null => {}
            Kind::Boolean => out.push(1),
            Kind::Int | Kind::Long => put_count(out, 1),
            Kind::Float => out.extend(1_f32.to_le_bytes()),
            Kind::Double => out.extend(1_f64.to_le_bytes()),
            Kind::String => put_bytes(out, text.as_bytes()),
            Kind::Bytes => put_bytes(out, bytes_for(of.node)),
            &Kind::Fixed(size) => out.extend((0..size.min(MAX_BYTES + 1)).rev().map(|after| u8::from(after == 0))),
            Kind::Enum(choices) => put_count(out, self.turn(of, place, choices.symbols.len())?),
            Kind::Array(_) | Kind::Map(_) if is_nested => put_count(out, 0),
            &Kind::Array(item) | &Kind::Map(item) => {
                put_count(out, 1);
                if matches!(of.kind, Kind::Map(_)) {
                    put_bytes(out, text.as_bytes());
                }
                self.put(of.at(item), place, datum)?;
                put_count(&mut datum.bytes, 0);
            }
            Kind::Union(branches) => {
                let ending = of.branches().find(|(_, it)| is_nested && !datum.open.contains(&&*it.node.name));
                let index = ending.map(|(index, _)| index).or_else(|| self.turn(of, place, branches.len()))?;
                put_count(&mut datum.bytes, index);
                self.put(of.at(branches[index]), place, datum)?;
            }
            Kind::Record(record) => {
                datum.open.push(&of.node.name);
                for field in &record.fields {
                    self.put(of.at(field.node), &(of.name.clone(), field.name.clone()), datum)?;
                }
                datum.open.pop();
            }
        }
        Some(())
    }
}

fn bytes_for(of: &Node) -> &'static [u8] {
    match of.logical {
        Some(Logical::Uuid) => &[1; 16],
        // One byte that is 1, and the scale 0.
        Some(Logical::BigDecimal) => &[2, 1, 0],
        _ => &[1],
    }
}

/// The named branches of unions that a whole datum has, in order, each with its field.
#[cfg(feature = "testing")]
pub(super) fn branches_in(of: Type<'_>, datum: &[u8]) -> Vec<(String, String)> {
    use crate::codec::binary::{Input, Problem};

    fn walk(
        of: Type<'_>,
        field: &str,
        input: &mut Input<'_>,
        found: &mut Vec<(String, String)>,
    ) -> Result<(), Problem> {
        match &of.kind {
            Kind::Null => {}
            Kind::Boolean | Kind::Int | Kind::Long | Kind::Enum(_) => _ = input.long()?,
            Kind::Float => _ = input.take(size_of::<f32>())?,
            Kind::Double => _ = input.take(size_of::<f64>())?,
            Kind::Bytes | Kind::String => _ = input.bytes()?,
            &Kind::Fixed(size) => _ = input.take(size)?,
            &Kind::Array(item) | &Kind::Map(item) => {
                while let count @ 1.. = input.block_length()? {
                    for _ in 0..count {
                        if matches!(of.kind, Kind::Map(_)) {
                            input.bytes()?;
                        }
                        walk(of.at(item), field, input, found)?;
                    }
                }
            }
            Kind::Union(branches) => {
                let branch = of.at(*input.one_of(branches)?);
                found.extend((!branch.name.is_empty()).then(|| (field.to_owned(), branch.to_string())));
                walk(branch, field, input, found)?;
            }
            Kind::Record(record) => {
                record.fields.iter().try_for_each(|it| walk(of.at(it.node), &it.name, input, found))?
            }
        }
        Ok(())
    }
    let mut found = Vec::new();
    walk(of, "", &mut Input(datum), &mut found).ok();
    found
}

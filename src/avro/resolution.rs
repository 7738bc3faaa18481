//! The Avro specification's schema resolution, from the writer's bytes to the reader's.
//!
//! apache-avro resolves only through `Value`, which ignores field aliases, confuses union branches
//! of one shape, and believes any length up to 512 MiB. This walk also checks the datum, so the
//! library's serde reader only ever sees bytes that are whole.

use apache_avro::Schema as Node;
use apache_avro::schema::{Aliases, EnumSchema, Name, RecordField, RecordSchema};

use super::Schema;
use super::binary::{Input, Problem, put_bytes, put_count, put_long};
use super::defaults::encode_default;
use super::shape::Shape;

const MAX_DEPTH: u32 = 64;
/// Nulls and empty records take no bytes, so a few bytes could claim any number of values.
const FREE_VALUES: usize = 10_000;
const VALUES_PER_BYTE: usize = 8;

pub(super) fn resolve(writer: &Schema, reader: &Schema, datum: &[u8]) -> Result<Vec<u8>, Problem> {
    let mut walk = Walk {
        writer,
        reader,
        input: Input(datum),
        values_left: FREE_VALUES + datum.len().saturating_mul(VALUES_PER_BYTE),
        depth: 0,
    };
    let mut out = Vec::with_capacity(datum.len());
    walk.value(writer.root(), reader.root(), &mut out)?;
    match walk.input.0.len() {
        0 => Ok(out),
        extra => Err(format!("{extra} bytes follow the end of the record")),
    }
}

struct Walk<'a> {
    writer: &'a Schema,
    reader: &'a Schema,
    input: Input<'a>,
    values_left: usize,
    depth: u32,
}

impl<'a> Walk<'a> {
    fn value(&mut self, written: &'a Node, wanted: &'a Node, out: &mut Vec<u8>) -> Result<(), Problem> {
        self.values_left =
            self.values_left.checked_sub(1).ok_or("the record claims far more values than it has bytes")?;
        if self.depth == MAX_DEPTH {
            return Err(format!("values are nested more than {MAX_DEPTH} deep"));
        }
        self.depth += 1;
        self.convert(self.writer.follow(written)?, self.reader.follow(wanted)?, out)?;
        self.depth -= 1;
        Ok(())
    }

    fn convert(&mut self, written: &'a Node, wanted: &'a Node, out: &mut Vec<u8>) -> Result<(), Problem> {
        use Shape::*;
        let mismatch = || format!("the writer's {} cannot be read as {}", label(written), label(wanted));
        if let (Node::Decimal(from), Node::Decimal(to)) = (written, wanted)
            && (from.scale, from.precision) != (to.scale, to.precision)
        {
            return Err("the writer's decimal has another scale or precision".to_owned());
        }
        match (self.writer.shape(written)?, self.reader.shape(wanted)?) {
            (Union(branches), _) => {
                let branch = self.input.one_of(branches)?;
                self.convert(self.writer.follow(branch)?, wanted, out)?;
            }
            (from, Union(branches)) => {
                let index = self.pick_branch(from, branches).ok_or_else(mismatch)?;
                put_count(out, index);
                self.convert(written, self.reader.follow(&branches[index])?, out)?;
            }
            (from, to) if fit(from, to).is_none() => return Err(mismatch()),
            (Boolean, _) => out.extend(self.input.take(1)?),
            (Int | Long, Float) => out.extend((self.input.long()? as f32).to_le_bytes()),
            (Int | Long, Double) => out.extend((self.input.long()? as f64).to_le_bytes()),
            (Int | Long, _) => put_long(out, self.input.long()?),
            (Float, Double) => out.extend(f64::from(f32::from_le_bytes(self.input.array()?)).to_le_bytes()),
            (Float, _) => out.extend(self.input.take(size_of::<f32>())?),
            (Double, _) => out.extend(self.input.take(size_of::<f64>())?),
            (Bytes | String, _) => put_bytes(out, self.input.bytes()?),
            (Fixed(fixed), _) => out.extend(self.input.take(fixed.size)?),
            (Enum(from), Enum(to)) => self.symbol(from, to, out)?,
            (Array(from), Array(to)) => self.items(false, from, to, out)?,
            (Map(from), Map(to)) => self.items(true, from, to, out)?,
            (Record(from), Record(to)) => self.record(from, to, out)?,
            (Null, _) => {}
            _ => return Err(mismatch()),
        }
        Ok(())
    }

    /// The first of the branches that fit best, as in Java's Avro.
    fn pick_branch(&self, from: Shape<'_>, branches: &[Node]) -> Option<usize> {
        let ranked = |(index, branch)| Some((fit(from, self.reader.shape(branch).ok()?)?, index));
        branches.iter().enumerate().filter_map(ranked).min().map(|(_, index)| index)
    }

    fn symbol(&mut self, from: &EnumSchema, to: &EnumSchema, out: &mut Vec<u8>) -> Result<(), Problem> {
        let symbol = self.input.one_of(&from.symbols)?;
        let position = |symbol: &String| to.symbols.iter().position(|known| known == symbol);
        let index = position(symbol).or_else(|| position(to.default.as_ref()?));
        put_count(
            out,
            index.ok_or_else(|| format!("the enum `{}` has neither the symbol `{symbol}` nor a default", to.name))?,
        );
        Ok(())
    }

    fn items(&mut self, keyed: bool, from: &'a Node, to: &'a Node, out: &mut Vec<u8>) -> Result<(), Problem> {
        loop {
            let count = self.input.block_length()?;
            put_long(out, count.cast_signed());
            if count == 0 {
                return Ok(());
            }
            for _ in 0..count {
                if keyed {
                    put_bytes(out, self.input.bytes()?);
                }
                self.value(from, to, out)?;
            }
        }
    }

    fn record(&mut self, from: &'a RecordSchema, to: &'a RecordSchema, out: &mut Vec<u8>) -> Result<(), Problem> {
        let mut converted = Vec::new();
        let mut spans = vec![None; to.fields.len()];
        for (index, field) in from.fields.iter().enumerate() {
            let start = converted.len();
            let in_field = |problem| format!("{problem}, in field `{}`", field.name);
            match reader_field(from, to, index) {
                Some(target) => {
                    self.value(&field.schema, &to.fields[target].schema, &mut converted).map_err(in_field)?;
                    spans[target] = Some(start..converted.len());
                }
                None => self.skip(&field.schema, &mut converted).map_err(in_field)?,
            }
        }
        for (field, span) in to.fields.iter().zip(spans) {
            match span {
                Some(span) => out.extend(&converted[span]),
                None => out.extend(self.default_of(field)?),
            }
        }
        Ok(())
    }

    /// Reads a value that the reader does not want, by resolving it against itself.
    fn skip(&mut self, written: &'a Node, scratch: &mut Vec<u8>) -> Result<(), Problem> {
        let reader = std::mem::replace(&mut self.reader, self.writer);
        self.value(written, written, scratch)?;
        self.reader = reader;
        Ok(())
    }

    fn default_of(&self, field: &RecordField) -> Result<Vec<u8>, Problem> {
        let default = field.default.as_ref().and_then(|default| encode_default(self.reader, &field.schema, default));
        default.ok_or_else(|| {
            format!("the writer has no field `{}`, and the reader's schema gives it no valid default", field.name)
        })
    }
}

/// The reader's field for the writer's field at `index`: by name, else by alias.
fn reader_field(from: &RecordSchema, to: &RecordSchema, index: usize) -> Option<usize> {
    let name = &from.fields[index].name;
    if to.fields.get(index).is_some_and(|field| field.name == *name) {
        return Some(index);
    }
    let is_written = |field: &RecordField| from.fields.iter().any(|written| written.name == field.name);
    let by_name = to.fields.iter().position(|field| field.name == *name);
    by_name.or_else(|| to.fields.iter().position(|field| field.aliases.contains(name) && !is_written(field)))
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Exact,
    Renamed,
    Promoted,
}

fn fit(from: Shape<'_>, to: Shape<'_>) -> Option<Fit> {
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

//! Converts a datum from the writer's schema to the reader's, by the Avro specification's schema resolution. This walk
//! also checks the datum, so serde only ever sees bytes that are whole.
//!
//! Like Java, it ignores bytes after the value, and takes an inner record of another name where no other can be meant.
//! Unlike Java, it converts a time to the reader's unit.

use super::logical::Logical;
use super::matching::{check_meaning, fit, mismatch, reader_branch, reader_default, reader_field, reader_symbol};
use super::schema::{Kind, Record, Schema, Type};
use crate::codec::binary::{Input, Problem, put_bytes, put_count, put_long};

const MAX_DEPTH: u32 = 64;
/// Nulls and empty records take no bytes, so a few bytes could claim any number of values.
const FREE_VALUES: usize = 10_000;
const VALUES_PER_BYTE: usize = 8;

pub(super) fn resolve(writer: &Schema, reader: &Schema, datum: &[u8]) -> Result<Vec<u8>, Problem> {
    let values_left = FREE_VALUES + datum.len().saturating_mul(VALUES_PER_BYTE);
    let (mut walk, mut out) = (Walk { input: Input(datum), values_left, depth: 0 }, Vec::with_capacity(datum.len()));
    walk.value(writer.root(), reader.root(), &mut out).map(|()| out)
}

/// The type if it is a record, or else the one branch that is, with its index.
fn only_record(of: Type<'_>) -> Option<(usize, Type<'_>)> {
    let mut records = of.branches().chain([(0, of)]).filter(|(_, it)| it.record().is_some());
    records.next().filter(|_| records.next().is_none())
}

struct Walk<'a> {
    input: Input<'a>,
    values_left: usize,
    depth: u32,
}

impl Walk<'_> {
    fn value(&mut self, written: Type<'_>, wanted: Type<'_>, out: &mut Vec<u8>) -> Result<(), Problem> {
        self.values_left =
            self.values_left.checked_sub(1).ok_or("the record claims far more values than it has bytes")?;
        if self.depth == MAX_DEPTH {
            return Err(format!("values are nested more than {MAX_DEPTH} deep"));
        }
        let (written_index, from) = match &written.kind {
            Kind::Union(branches) => (Input(self.input.0).long()?, written.at(*self.input.one_of(branches)?)),
            _ => (0, written),
        };
        let by_fit = match wanted.is_union() {
            // A writer's union may have any number of branches, and is not searched.
            _ if std::ptr::eq(written.node, wanted.node) => Some((written_index as usize, from)),
            true => reader_branch(from, wanted),
            false => fit(from, wanted).map(|_| (0, wanted)),
        };
        // The outermost name says what kind of event it is, so that must match.
        let renamed = || from.record().filter(|_| self.depth > 0).and(only_record(written)).and(only_record(wanted));
        let (index, to) = by_fit.or_else(renamed).ok_or_else(|| mismatch(from, wanted))?;
        if wanted.is_union() {
            put_count(out, index);
        }
        self.depth += 1;
        self.convert(from, to, out)?;
        self.depth -= 1;
        Ok(())
    }

    /// The two types fit, and neither is a union.
    fn convert(&mut self, written: Type<'_>, wanted: Type<'_>, out: &mut Vec<u8>) -> Result<(), Problem> {
        use Kind::*;
        check_meaning(written, wanted)?;
        match (&written.kind, &wanted.kind) {
            (Boolean, _) => out.extend(self.input.take(1)?),
            (Int | Long, Float) => out.extend((self.input.long()? as f32).to_le_bytes()),
            (Int | Long, Double) => out.extend((self.input.long()? as f64).to_le_bytes()),
            (Int | Long, _) => put_long(out, in_readers_unit(self.input.long()?, written, wanted)?),
            (Float, Double) => out.extend(f64::from(f32::from_le_bytes(self.input.array()?)).to_le_bytes()),
            (Float, _) => out.extend(self.input.take(size_of::<f32>())?),
            (Double, _) => out.extend(self.input.take(size_of::<f64>())?),
            (Bytes | String, _) => put_bytes(out, self.input.bytes()?),
            (&Fixed(size), _) => out.extend(self.input.take(size)?),
            (Enum(from), Enum(to)) => put_count(out, reader_symbol(self.input.one_of(&from.symbols)?, to, wanted)?),
            (&Array(from), &Array(to)) => self.items(false, written.at(from), wanted.at(to), out)?,
            (&Map(from), &Map(to)) => self.items(true, written.at(from), wanted.at(to), out)?,
            (Record(from), Record(to)) => self.record((written, from), (wanted, to), out)?,
            (Null, _) => {}
            _ => return Err(mismatch(written, wanted)),
        }
        Ok(())
    }

    fn items(&mut self, keyed: bool, from: Type<'_>, to: Type<'_>, out: &mut Vec<u8>) -> Result<(), Problem> {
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

    fn record(
        &mut self,
        (written, from): (Type<'_>, &Record),
        (wanted, to): (Type<'_>, &Record),
        out: &mut Vec<u8>,
    ) -> Result<(), Problem> {
        let mut converted = Vec::new();
        let mut spans = vec![None; to.fields.len()];
        for (index, field) in from.fields.iter().enumerate() {
            let (start, source, target) = (converted.len(), written.at(field.node), reader_field(from, to, index));
            // A value that the reader does not want is resolved against itself.
            let as_type = target.map_or(source, |target| wanted.at(to.fields[target].node));
            self.value(source, as_type, &mut converted).map_err(|why| format!("{why}, in field `{}`", field.name))?;
            if let Some(target) = target {
                spans[target] = Some(start..converted.len());
            }
        }
        for (field, span) in to.fields.iter().zip(spans) {
            match span {
                Some(span) => out.extend(&converted[span]),
                None => out.extend(reader_default(wanted, field)?),
            }
        }
        Ok(())
    }
}

fn in_readers_unit(value: i64, written: Type<'_>, wanted: Type<'_>) -> Result<i64, Problem> {
    match (written.logical, wanted.logical) {
        (Some(Logical::Time(_, from)), Some(Logical::Time(_, to))) if from != to => {
            from.convert(value, to).ok_or_else(|| format!("the {written} {value} is out of range for {wanted}"))
        }
        _ => Ok(value),
    }
}

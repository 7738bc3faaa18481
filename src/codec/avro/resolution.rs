//! Converts a datum from the writer's schema to the reader's, by the Avro specification's schema resolution.
//!
//! apache-avro resolves only through `Value`, which ignores field aliases, confuses union branches of one shape, and
//! believes any length up to 512 MiB. This walk also checks the datum, so the library's serde reader only ever sees
//! bytes that are whole.

use apache_avro::Schema as Node;
use apache_avro::schema::RecordSchema;

use super::Schema;
use super::binary::{Input, Problem, put_bytes, put_count, put_long};
use super::matching::{check_decimals, fit, mismatch, reader_branch, reader_default, reader_field, reader_symbol};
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
        let mismatch = || mismatch(written, wanted);
        check_decimals(written, wanted)?;
        match (self.writer.shape(written)?, self.reader.shape(wanted)?) {
            (Union(branches), _) => {
                let branch = self.input.one_of(branches)?;
                self.convert(self.writer.follow(branch)?, wanted, out)?;
            }
            (from, Union(branches)) => {
                let index = reader_branch(from, self.reader, branches).ok_or_else(mismatch)?;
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
            (Enum(from), Enum(to)) => put_count(out, reader_symbol(self.input.one_of(&from.symbols)?, to)?),
            (Array(from), Array(to)) => self.items(false, from, to, out)?,
            (Map(from), Map(to)) => self.items(true, from, to, out)?,
            (Record(from), Record(to)) => self.record(from, to, out)?,
            (Null, _) => {}
            _ => return Err(mismatch()),
        }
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
                None => out.extend(reader_default(self.reader, field)?),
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
}

//! Lists why a reader's schema could fail to read what a writer's schema allows, from the two schemas alone. It
//! applies the rules by which records are resolved when they are read.
//!
//! apache-avro's own check gives no reason for a missing symbol or branch, and follows no reference.

use std::collections::HashSet;

use apache_avro::Schema as Node;
use apache_avro::schema::{Name, RecordSchema};

use super::Schema;
use super::binary::Problem;
use super::matching::{check_decimals, fit, mismatch, reader_branch, reader_default, reader_field, reader_symbol};
use super::shape::Shape;

/// Why `reader` cannot read everything that `writer` can write.
pub(crate) fn problems(writer: &Schema, reader: &Schema) -> Vec<String> {
    let mut check = Check { writer, reader, compared: HashSet::new(), path: Vec::new(), problems: Vec::new() };
    check.value(writer.root(), reader.root());
    check.problems
}

struct Check<'a> {
    writer: &'a Schema,
    reader: &'a Schema,
    /// A record may contain itself.
    compared: HashSet<(&'a Name, &'a Name)>,
    path: Vec<&'a str>,
    problems: Vec<String>,
}

impl<'a> Check<'a> {
    fn value(&mut self, written: &'a Node, wanted: &'a Node) {
        let compared = self.compare(written, wanted);
        self.note(compared);
    }

    fn note<T>(&mut self, result: Result<T, Problem>) {
        self.problems.extend(result.err().map(|problem| match self.path.is_empty() {
            true => problem,
            false => format!("{problem}, in field `{}`", self.path.join(".")),
        }));
    }

    fn compare(&mut self, written: &'a Node, wanted: &'a Node) -> Result<(), Problem> {
        use Shape::*;
        let (written, wanted) = (self.writer.follow(written)?, self.reader.follow(wanted)?);
        check_decimals(written, wanted)?;
        match (self.writer.shape(written)?, self.reader.shape(wanted)?) {
            (Union(branches), _) => branches.iter().for_each(|branch| self.value(branch, wanted)),
            (from, Union(branches)) => {
                let index = reader_branch(from, self.reader, branches).ok_or_else(|| mismatch(written, wanted))?;
                self.value(written, &branches[index]);
            }
            (from, to) if fit(from, to).is_none() => return Err(mismatch(written, wanted)),
            (Enum(from), Enum(to)) => from.symbols.iter().for_each(|symbol| self.note(reader_symbol(symbol, to))),
            (Array(from), Array(to)) | (Map(from), Map(to)) => self.value(from, to),
            (Record(from), Record(to)) if self.compared.insert((&from.name, &to.name)) => self.record(from, to),
            _ => {}
        }
        Ok(())
    }

    fn record(&mut self, from: &'a RecordSchema, to: &'a RecordSchema) {
        let targets: Vec<_> = (0..from.fields.len()).map(|index| reader_field(from, to, index)).collect();
        for (index, field) in to.fields.iter().enumerate() {
            let Some(source) = targets.iter().position(|target| *target == Some(index)) else {
                self.note(reader_default(self.reader, field));
                continue;
            };
            self.path.push(&field.name);
            self.value(&from.fields[source].schema, &field.schema);
            self.path.pop();
        }
    }
}

//! Lists why a reader's schema could fail to read what a writer's schema allows, from the two schemas alone. It
//! applies the rules by which records are resolved, and also lists what oncebox would read and other clients would not.
//!
//! apache-avro's own check gives no reason for a missing symbol or branch, and follows no reference.

use std::collections::HashSet;

use super::logical::Logical;
use super::matching::{check_meaning, fit, mismatch, reader_branch, reader_default, reader_field, reader_symbol};
use super::schema::{Kind, Record, Schema, Type};
use crate::codec::binary::Problem;

/// Why `reader` cannot read everything that `writer` can write.
pub(crate) fn problems(writer: &Schema, reader: &Schema) -> Vec<String> {
    let mut check = Check::default();
    check.value(writer.root(), reader.root());
    check.problems
}

#[derive(Default)]
struct Check<'a> {
    /// A record may contain itself.
    compared: HashSet<(&'a str, &'a str)>,
    path: Vec<&'a str>,
    problems: Vec<String>,
}

impl<'a> Check<'a> {
    fn value(&mut self, written: Type<'a>, wanted: Type<'a>) {
        let compared = self.compare(written, wanted);
        self.note(compared);
    }

    fn note<T>(&mut self, result: Result<T, Problem>) {
        self.problems.extend(result.err().map(|problem| match self.path.is_empty() {
            true => problem,
            false => format!("{problem}, in field `{}`", self.path.join(".")),
        }));
    }

    fn compare(&mut self, written: Type<'a>, wanted: Type<'a>) -> Result<(), Problem> {
        use Kind::*;
        check_meaning(written, wanted)?;
        check_for_other_clients(written, wanted)?;
        match (&written.node.kind, &wanted.node.kind) {
            (Union(_), _) => written.branches().for_each(|(_, branch)| self.value(branch, wanted)),
            (_, Union(_)) => {
                let (_, branch) = reader_branch(written, wanted).ok_or_else(|| mismatch(written, wanted))?;
                self.value(written, branch);
            }
            _ if fit(written, wanted).is_none() => return Err(mismatch(written, wanted)),
            (Enum(from), Enum(to)) => {
                from.symbols.iter().for_each(|symbol| self.note(reader_symbol(symbol, to, wanted)))
            }
            (&Array(from), &Array(to)) | (&Map(from), &Map(to)) => self.value(written.at(from), wanted.at(to)),
            (Record(from), Record(to)) if self.compared.insert((&written.node.name, &wanted.node.name)) => {
                self.record((written, from), (wanted, to));
            }
            _ => {}
        }
        Ok(())
    }

    fn record(&mut self, (written, from): (Type<'a>, &'a Record), (wanted, to): (Type<'a>, &'a Record)) {
        let targets: Vec<_> = (0..from.fields.len()).map(|index| reader_field(from, to, index)).collect();
        for (index, field) in to.fields.iter().enumerate() {
            let Some(source) = targets.iter().position(|target| *target == Some(index)) else {
                self.note(reader_default(wanted, field));
                continue;
            };
            self.path.push(&field.name);
            self.value(written.at(from.fields[source].node), wanted.at(field.node));
            self.path.pop();
        }
    }
}

fn check_for_other_clients(written: Type<'_>, wanted: Type<'_>) -> Result<(), Problem> {
    match written.logical.zip(wanted.logical).filter(|(from, to)| from != to) {
        Some((Logical::Decimal { .. }, _)) => Err("the writer's decimal has another precision".to_owned()),
        Some(_) => Err(format!("other clients than oncebox would take the writer's {written} for a {wanted} as it is")),
        None => Ok(()),
    }
}

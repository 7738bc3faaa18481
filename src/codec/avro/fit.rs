//! Finds where a Rust type does not fit its schema, by reading [`Samples`] into it.
//!
//! A type may refuse a sample for its value, as an email address does. That is no mismatch: the field gets another text,
//! and at last is left out, so that the fields after it are still tried.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::mapping::{self, Mismatch, Purpose, Reason};
use super::samples::{Place, Samples, TEXTS};
use super::schema::{Kind, Record, Schema};
use crate::model::text::sanitize;
use crate::{Error, ErrorKind};

const MAX_SAMPLES: usize = 300;
const MAX_READS: usize = 1000;

#[derive(Default)]
pub(crate) struct Misfits {
    /// Each with its field and its remedy.
    pub all: Vec<String>,
    /// Whether no datum at all can be read.
    pub is_hopeless: bool,
}

impl Misfits {
    /// Fails only if no record could be read. Other mismatches may never be met, and are logged.
    pub(crate) fn report(&self, rust_type: &str) -> crate::Result<()> {
        let message = |verb| sanitize(&format!("`{rust_type}` {verb} its Avro schema: {}", self.all.join("; ")));
        if self.is_hopeless {
            return Err(Error::new(ErrorKind::Schema, message("cannot read any record of")));
        }
        if !self.all.is_empty() {
            tracing::warn!("{}", message("may not fit every record of"));
        }
        Ok(())
    }
}

pub(crate) fn of_reader<T: DeserializeOwned>(schema: &Schema) -> Misfits {
    let mut search = Search::new(schema);
    let is_hopeless = unless_it_panics(|| {
        search.run(|_, _: T| Ok(()));
        !search.found.is_empty() && reads_no_sample::<T>(schema, Samples::with_texts_of(&search.samples))
    });
    Misfits { all: search.found, is_hopeless }
}

/// Whether each sample fails for its types, at a place that every datum has.
fn reads_no_sample<T: DeserializeOwned>(schema: &Schema, mut samples: Samples) -> bool {
    for _ in 0..MAX_SAMPLES {
        let read = samples.next(schema.root()).map(|datum| mapping::read::<T>(schema.root(), &datum, Purpose::Handler));
        let Some(Err(Mismatch(refusal))) = read else { return false };
        if refusal.is_optional || !matches!(refusal.reason, Reason::Type | Reason::MissingField(_)) {
            return false;
        }
        if samples.are_complete() {
            return true;
        }
    }
    false
}

/// The user's `Deserialize` may panic at a value that no real record has, and that must not end the program.
fn unless_it_panics(search: impl FnOnce() -> bool) -> bool {
    cfg!(panic = "unwind") && catch_unwind(AssertUnwindSafe(search)).unwrap_or(false)
}

/// Also writes each value that was read. It must come back as the branch of a union that it was read from.
#[cfg(feature = "testing")]
pub(crate) fn both_ways<T: DeserializeOwned + serde::Serialize>(schema: &Schema) -> Vec<String> {
    let mut search = Search::new(schema);
    search.run(|datum, value: T| {
        let mut written = Vec::new();
        mapping::write(schema.root(), &value, &mut written).map_err(|mismatch| mismatch.to_string())?;
        let names = |datum| super::samples::branches_in(schema.root(), datum);
        let changed = names(datum).into_iter().zip(names(&written)).find(|(before, after)| before != after);
        match changed.filter(|((field, _), (same_field, _))| field == same_field) {
            Some(((field, before), (_, after))) => {
                Err(format!("field `{field}`: {before} is written back as {after}: name each variant like its branch"))
            }
            None => Ok(()),
        }
    });
    search.found
}

struct Search {
    /// Without the fields that are left out.
    schema: Schema,
    left_out: HashSet<Place>,
    samples: Samples,
    found: Vec<String>,
}

impl Search {
    fn new(schema: &Schema) -> Self {
        Self { schema: schema.clone(), left_out: HashSet::new(), samples: Samples::default(), found: Vec::new() }
    }

    /// `check` gets each whole datum that could be read.
    fn run<T: DeserializeOwned>(&mut self, check: impl Fn(&[u8], T) -> Result<(), String>) {
        for _ in 0..MAX_READS {
            let before = self.samples.clone();
            let Some(datum) = self.samples.next(self.schema.root()) else { return };
            match mapping::read(self.schema.root(), &datum, Purpose::Check) {
                Ok(value) if self.left_out.is_empty() => check(&datum, value).unwrap_or_else(|why| self.note(why)),
                Ok(_) => {}
                Err(mismatch) => {
                    let after = std::mem::replace(&mut self.samples, before);
                    if self.get_past(&mismatch) {
                        continue;
                    }
                    self.samples = after;
                }
            }
            if self.samples.are_complete() {
                return;
            }
        }
    }

    fn note(&mut self, misfit: String) {
        if !self.found.contains(&misfit) {
            self.found.push(misfit);
        }
    }

    /// Returns whether the same sample is worth another read.
    fn get_past(&mut self, mismatch: &Mismatch) -> bool {
        let is_changed = |record: &String| self.left_out.iter().any(|(changed, _)| changed == record);
        let is_own_doing = match (&mismatch.0.reason, &mismatch.0.record) {
            (Reason::MissingField(field), Some(record)) => {
                self.left_out.contains(&(record.clone(), (*field).to_owned()))
            }
            (_, record) => record.as_ref().is_some_and(is_changed),
        };
        if !is_own_doing && mismatch.0.reason != Reason::Value {
            self.note(mismatch.to_string());
        }
        let Some(place) = mismatch.0.path.first() else { return false };
        let text = self.samples.texts.entry(place.clone()).or_default();
        if !is_own_doing && mismatch.0.reason == Reason::Value && *text + 1 < TEXTS.len() {
            *text += 1;
            return true;
        }
        self.leave_out(place)
    }

    fn leave_out(&mut self, place @ (record, field): &Place) -> bool {
        let Some(mut node) = self.schema.nodes.iter().find(|node| node.name == *record).map(|it| (**it).clone()) else {
            return false;
        };
        if let Kind::Record(old) = &node.kind {
            let fields = old.fields.iter().filter(|it| it.name != *field).cloned().collect();
            node.kind = Kind::Record(Record::new(fields, old.is_tuple, old.wraps_variant));
        }
        let node = Arc::new(node);
        self.schema.nodes.iter_mut().filter(|old| old.name == *record).for_each(|old| *old = node.clone());
        self.left_out.insert(place.clone())
    }
}

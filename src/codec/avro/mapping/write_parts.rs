//! Writes the parts of a Rust sequence, tuple, struct or map.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::ser::{
    SerializeMap, SerializeSeq, SerializeStruct, SerializeStructVariant, SerializeTuple, SerializeTupleStruct,
    SerializeTupleVariant,
};

use super::mismatch::{Mismatch, Reason};
use super::scalars::Scalar;
use super::write::write;
use crate::codec::avro::defaults::encode_default;
use crate::codec::avro::schema::{Kind, Node, Record, Type};
use crate::codec::binary::{Input, put_count};

type Written = Result<(), Mismatch>;

/// The items of a sequence or a tuple, as an array, as bytes or as a record's fields.
pub(super) struct Items<'a> {
    to: Type<'a>,
    out: &'a mut Vec<u8>,
    start: usize,
    count: usize,
    /// Whether the one item is itself of the type `to`.
    is_one: bool,
}

impl<'a> Items<'a> {
    pub(super) fn new(to: Type<'a>, out: &'a mut Vec<u8>) -> Result<Self, Mismatch> {
        match to.kind {
            Kind::Array(_) | Kind::Bytes | Kind::Fixed(_) | Kind::Record(_) => {
                Ok(Self { is_one: false, ..Self::one(to, out) })
            }
            _ => Err(Mismatch::of_type("a sequence", to)),
        }
    }

    pub(super) fn one(to: Type<'a>, out: &'a mut Vec<u8>) -> Self {
        Self { to, start: out.len(), out, count: 0, is_one: true }
    }

    fn add<T: Serialize + ?Sized>(&mut self, value: &T) -> Written {
        static INT: Node = Node::unnamed(Kind::Int);
        let to = self.to;
        self.count += 1;
        match &to.kind {
            _ if self.is_one => write(to, value, self.out),
            &Kind::Array(item) => write(to.at(item), value, self.out),
            Kind::Record(record) => {
                let field = record.fields.get(self.count - 1).ok_or_else(|| Mismatch::of_type("a sequence", to))?;
                write(to.at(field.node), value, self.out).map_err(|mismatch| mismatch.in_field(to, &field.name))
            }
            _ => {
                let end = self.out.len();
                let number = write(Type { node: &INT, ..to }, value, self.out).ok();
                let byte = number.and_then(|()| Input(&self.out[end..]).long().ok()?.try_into().ok());
                self.out.truncate(end);
                self.out.push(byte.ok_or_else(|| Mismatch::of_type("a sequence of other than bytes", to))?);
                Ok(())
            }
        }
    }

    fn finish(self) -> Written {
        match &self.to.kind {
            _ if self.is_one => {}
            Kind::Array(_) => close_block(self.out, self.start, self.count),
            Kind::Record(record) if record.fields.len() == self.count => {}
            Kind::Record(_) => return Err(Mismatch::of_type("a sequence", self.to)),
            _ => Scalar::Bytes(&self.out.split_off(self.start)).write(self.to, self.out)?,
        }
        Ok(())
    }
}

/// Puts the number of items before them, and ends the array or the map.
fn close_block(out: &mut Vec<u8>, start: usize, count: usize) {
    if count > 0 {
        let end = out.len();
        put_count(out, count);
        let count_bytes = out.len() - end;
        out[start..].rotate_right(count_bytes);
    }
    put_count(out, 0);
}

/// The entries of a struct or a map, as a record's fields or as a map.
pub(super) struct Entries<'a> {
    to: Type<'a>,
    out: &'a mut Vec<u8>,
    start: usize,
    /// How many fields or entries are in `out`.
    count: usize,
    /// The fields that have come before their turn.
    early: BTreeMap<usize, Vec<u8>>,
    /// The encoded key whose value comes next.
    key: Vec<u8>,
}

impl<'a> Entries<'a> {
    pub(super) fn new(to: Type<'a>, out: &'a mut Vec<u8>) -> Result<Self, Mismatch> {
        if !matches!(to.kind, Kind::Record(_) | Kind::Map(_)) {
            return Err(Mismatch::of_type("a struct or a map", to));
        }
        Ok(Self { to, start: out.len(), out, count: 0, early: BTreeMap::new(), key: Vec::new() })
    }

    fn add<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Written {
        let to = self.to;
        match &to.node.kind {
            Kind::Record(record) => self.field(record, name, value),
            &Kind::Map(item) => {
                self.count += 1;
                write(to.string(), name, self.out).and_then(|()| write(to.at(item), value, self.out))
            }
            _ => Err(Mismatch::of_type("a struct or a map", to)),
        }
    }

    fn field<T: Serialize + ?Sized>(&mut self, record: &Record, name: &str, value: &T) -> Written {
        let lacks = || {
            Mismatch::new(Reason::Type, format!("the schema lacks the Rust type's field `{name}`: add it, or skip it"))
        };
        let index = record.position(name, self.count).ok_or_else(lacks)?;
        if index < self.count || self.early.contains_key(&index) {
            return Err(format!("the field `{name}` is given twice").into());
        }
        let out = if index == self.count { &mut *self.out } else { self.early.entry(index).or_default() };
        write(self.to.at(record.fields[index].node), value, out)
            .map_err(|mismatch| mismatch.in_field(self.to, name))?;
        self.count += usize::from(index == self.count);
        Ok(())
    }

    fn finish(mut self) -> Written {
        let Some(record) = self.to.node.record() else {
            close_block(self.out, self.start, self.count);
            return Ok(());
        };
        for (index, field) in record.fields.iter().enumerate().skip(self.count) {
            let default = || encode_default(self.to.at(field.node), field.default.as_ref()?);
            self.out.extend(self.early.remove(&index).or_else(default).ok_or_else(|| {
                let name = &field.name;
                Mismatch::new(
                    Reason::Type,
                    format!("the Rust type lacks the schema's field `{name}`: add it, or give it a default"),
                )
            })?);
        }
        Ok(())
    }
}

macro_rules! parts {
    ($($kind:ident for $writer:ident: $method:ident($($name:ident)?);)*) => {$(
        impl $kind for $writer<'_> {
            type Ok = ();
            type Error = Mismatch;

            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? value: &T) -> Written {
                self.add($($name,)? value)
            }

            fn end(self) -> Written {
                self.finish()
            }
        }
    )*};
}

parts! {
    SerializeSeq for Items: serialize_element();
    SerializeTuple for Items: serialize_element();
    SerializeTupleStruct for Items: serialize_field();
    SerializeTupleVariant for Items: serialize_field();
    SerializeStruct for Entries: serialize_field(name);
    SerializeStructVariant for Entries: serialize_field(name);
}

impl SerializeMap for Entries<'_> {
    type Ok = ();
    type Error = Mismatch;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Written {
        self.key.clear();
        write(self.to.string(), key, &mut self.key)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Written {
        let key = std::mem::take(&mut self.key);
        let added = self.add(&String::from_utf8_lossy(Input(&key).bytes()?), value);
        self.key = key;
        added
    }

    fn end(self) -> Written {
        self.finish()
    }
}

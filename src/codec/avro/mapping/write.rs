//! Writes a Rust value as an Avro type: serde's `Serializer`.

use serde::{Serialize, Serializer};

use super::mismatch::{Mismatch, Reason};
use super::scalars::Scalar;
use super::variants::{Union, is_alike, is_number};
use super::wants_text;
use super::write_parts::{Entries, Items};
use crate::codec::avro::schema::{Kind, Type};
use crate::codec::binary::put_count;

type Written<T = ()> = Result<T, Mismatch>;

pub(in crate::codec::avro) fn write<T: Serialize + ?Sized>(to: Type<'_>, value: &T, out: &mut Vec<u8>) -> Written {
    Writer::new(to, out).write(value)
}

struct Writer<'a> {
    to: Type<'a>,
    out: &'a mut Vec<u8>,
    is_in_option: bool,
    /// The union and the variant, if `to` is the branch at that variant's position.
    by_position_in: Option<(Union<'a>, &'static str)>,
    /// Whether a number must have exactly the type `to`.
    is_exact: bool,
}

impl<'a> Writer<'a> {
    fn new(to: Type<'a>, out: &'a mut Vec<u8>) -> Self {
        Self { to, out, is_in_option: false, by_position_in: None, is_exact: false }
    }

    fn union(&self) -> Union<'a> {
        Union { of: self.to, is_in_option: self.is_in_option }
    }

    fn write<T: Serialize + ?Sized>(self, value: &T) -> Written {
        let (union, start) = (self.union(), self.out.len());
        match value.serialize(Writer { out: self.out, ..self }) {
            Err(mismatch) if mismatch.0.reason == Reason::Undecided => {
                self.out.truncate(start);
                let has_fields = |(_, branch): &(_, Type<'_>)| matches!(branch.kind, Kind::Record(_) | Kind::Map(_));
                only_branch_that_takes(union.of, union.branches().filter(has_fields), value, self.out)
            }
            written => written,
        }
    }

    fn enter(self, (index, branch): (usize, Type<'a>)) -> Self {
        put_count(self.out, index);
        Self::new(branch, self.out)
    }

    /// Enters the first branch that is wanted, if this is a union.
    fn narrow(self, rust: &str, wanted: &[&dyn Fn(Type<'_>) -> bool]) -> Written<Self> {
        if !self.to.is_union() {
            return Ok(self);
        }
        let branch = wanted.iter().find_map(|is_wanted| self.to.branches().find(|&(_, branch)| is_wanted(branch)));
        let branch = branch.ok_or_else(|| Mismatch::of_type(rust, self.to))?;
        Ok(self.enter(branch))
    }

    fn scalar(self, value: Scalar<'_>) -> Written {
        if self.is_exact && !value.is_own_type(self.to) {
            return Err(Mismatch::of_type("the value", self.to));
        }
        value.write(self.to, self.out)
    }

    /// The branch for a variant whose value is a record's fields.
    fn variant_record(self, position: u32, variant: &str) -> Written<Self> {
        let branch = self.union().unmistakable_branch(position, variant).ok_or_else(|| no_branch(variant, self.to))?;
        Ok(self.enter(branch))
    }

    /// A struct in a variant must not take the record at the variant's position if it is named like another. `name` is
    /// empty if the struct has none.
    fn check_branch(&self, name: &str) -> Written {
        let Some((union, variant)) = self.by_position_in else { return Ok(()) };
        if let Some(index) = union.other_record(name, self.to) {
            return Err(Mismatch::new(Reason::OtherBranch(index), ""));
        }
        if union.has_lookalike(self.to) && !is_alike(self.to.short_name(), name) {
            warn_of_position(variant, self.to);
        }
        Ok(())
    }

    fn entries(self) -> Written<Entries<'a>> {
        if self.to.is_union() { Err(Mismatch::new(Reason::Undecided, "")) } else { Entries::new(self.to, self.out) }
    }

    /// The record of one field that a newtype struct stands for, if the schema has one of its name.
    fn wrapper(&self, name: &str) -> Option<(usize, Type<'a>)> {
        let is_wrapper = |it: Type<'_>| it.short_name() == name && it.record().is_some_and(|it| it.fields.len() == 1);
        self.to.branches().chain([(0, self.to)]).find(|&(_, it)| is_wrapper(it))
    }
}

/// A value that two records would take is refused, since only a name could tell them apart.
fn only_branch_that_takes<'s, T: Serialize + ?Sized>(
    union: Type<'_>,
    branches: impl Iterator<Item = (usize, Type<'s>)>,
    value: &T,
    out: &mut Vec<u8>,
) -> Written {
    let (mut taken, mut refusal) = (None::<(Type<'_>, Vec<u8>)>, None);
    for (index, branch) in branches {
        let mut bytes = Vec::new();
        match (Writer::new(union, &mut bytes).enter((index, branch)).write(value), &taken) {
            (Ok(()), None) => taken = Some((branch, bytes)),
            (Ok(()), Some((first, _))) if first.record().and(branch.record()).is_some() => {
                return Err(format!("the value fits both {first} and {branch}: use an enum with those names").into());
            }
            (written, _) => refusal = refusal.or(written.err()),
        }
    }
    let (_, bytes) = taken.ok_or_else(|| refusal.unwrap_or_else(|| Mismatch::of_type("a struct or a map", union)))?;
    out.extend(bytes);
    Ok(())
}

/// A writer does not see an enum's other variants, so it cannot tell whether one of them is meant for this branch.
fn warn_of_position(rust: &str, branch: Type<'_>) {
    branch.schema.position_warning.call_once(|| {
        tracing::warn!("`{rust}` is written as {branch} only for its position in an enum: name it like its Avro type");
    });
}

fn no_branch(variant: &str, of: Type<'_>) -> Mismatch {
    Mismatch::of_type(&format!("the variant `{variant}`"), of)
}

/// The type of a variant's value: the branch, or its one field if the derive macro has put a record around the value.
pub(super) fn variant_value(branch: Type<'_>) -> Type<'_> {
    match branch.record().map(|record| (record.wraps_variant, &record.fields[..])) {
        Some((true, [field])) => branch.at(field.node),
        _ => branch,
    }
}

macro_rules! scalars {
    ($($method:ident($value:ident: $rust:ty) => $scalar:expr;)*) => {$(
        fn $method(self, $value: $rust) -> Written {
            self.scalar($scalar)
        }
    )*};
}

impl<'a> Serializer for Writer<'a> {
    type Ok = ();
    type Error = Mismatch;
    type SerializeSeq = Items<'a>;
    type SerializeTuple = Items<'a>;
    type SerializeTupleStruct = Items<'a>;
    type SerializeTupleVariant = Items<'a>;
    type SerializeMap = Entries<'a>;
    type SerializeStruct = Entries<'a>;
    type SerializeStructVariant = Entries<'a>;

    scalars! {
        serialize_bool(value: bool) => Scalar::Bool(value);
        serialize_i8(value: i8) => Scalar::Int(value.into());
        serialize_i16(value: i16) => Scalar::Int(value.into());
        serialize_i32(value: i32) => Scalar::Int(value);
        serialize_i64(value: i64) => Scalar::Long(value);
        serialize_i128(value: i128) => Scalar::Wide(value.try_into().ok(), "i128", &value.to_le_bytes());
        serialize_u8(value: u8) => Scalar::Int(value.into());
        serialize_u16(value: u16) => Scalar::Int(value.into());
        serialize_u32(value: u32) => Scalar::Long(value.into());
        serialize_u64(value: u64) => Scalar::Wide(value.try_into().ok(), "u64", &value.to_le_bytes());
        serialize_u128(value: u128) => Scalar::Wide(value.try_into().ok(), "u128", &value.to_le_bytes());
        serialize_f32(value: f32) => Scalar::Float(value);
        serialize_f64(value: f64) => Scalar::Double(value);
        serialize_char(value: char) => Scalar::Text(value.encode_utf8(&mut [0; 4]));
        serialize_str(value: &str) => Scalar::Text(value);
        serialize_bytes(value: &[u8]) => Scalar::Bytes(value);
    }

    fn serialize_unit(self) -> Written {
        self.scalar(Scalar::Null)
    }

    fn serialize_none(self) -> Written {
        self.scalar(Scalar::Null)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Written {
        let mut others = self.to.branches().filter(|(_, branch)| !branch.is_null());
        match (others.next(), others.next()) {
            // Only an enum that has a value in its variant needs to see the union.
            (Some(only), None) => {
                let (to, start) = (self.to, self.out.len());
                Writer::new(to, self.out).enter(only).write(value).or_else(|mismatch| {
                    self.out.truncate(start);
                    let is_about_variant = mismatch.0.path.is_empty() && mismatch.0.reason == Reason::Type;
                    if is_about_variant {
                        Writer { is_in_option: true, ..self }.write(value).or(Err(mismatch))
                    } else {
                        Err(mismatch)
                    }
                })
            }
            _ => Writer { is_in_option: true, ..self }.write(value),
        }
    }

    fn serialize_unit_struct(self, name: &'static str) -> Written {
        self.check_branch(name)?;
        let this =
            self.narrow("a unit struct", &[&|it| it.is_empty_record() && it.short_name() == name, &|it| it.is_null()])?;
        if this.to.is_empty_record() || this.to.is_null() {
            Ok(())
        } else {
            Err(Mismatch::of_type("a unit struct", this.to))
        }
    }

    fn serialize_unit_variant(self, name: &'static str, position: u32, variant: &'static str) -> Written {
        if !self.to.is_union() {
            return self.scalar(Scalar::Text(variant));
        }
        let union = self.union();
        let has_symbol = |it: Type<'_>| matches!(&it.kind, Kind::Enum(it) if it.symbols.iter().any(|it| it == variant));
        let enums = union.branches().filter(|&(_, branch)| has_symbol(branch));
        let is_empty = |(_, it): &(_, Type<'_>)| it.is_null() || it.is_empty_record();
        let empty = union.unmistakable_branch(position, variant).filter(is_empty);
        match (enums.min_by_key(|(_, branch)| !is_alike(branch.short_name(), name)), empty) {
            // The Rust enum may stand for the union, or for an enum in it. Release 0.1.0 took it for the union.
            (Some((_, of)), Some((index, branch))) if !is_alike(of.short_name(), name) && !union.is_in_option => {
                warn_of_position(variant, branch);
                put_count(self.out, index);
            }
            (Some(branch), _) => self.enter(branch).scalar(Scalar::Text(variant))?,
            (None, Some((index, _))) => put_count(self.out, index),
            (None, None) => return Err(no_branch(variant, union.of)),
        }
        Ok(())
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: &'static str, value: &T) -> Written {
        let Some((index, wrapper)) = self.wrapper(name) else { return self.write(value) };
        let this = if self.to.is_union() { self.enter((index, wrapper)) } else { self };
        wrapper.record().into_iter().try_for_each(|record| write(wrapper.at(record.fields[0].node), value, this.out))
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        position: u32,
        variant: &'static str,
        value: &T,
    ) -> Written {
        let (union, start) = (self.union(), self.out.len());
        let mut attempt = |(index, branch), by_position_in, is_exact| {
            self.out.truncate(start);
            put_count(self.out, index);
            Writer { by_position_in, is_exact, ..Writer::new(variant_value(branch), self.out) }.write(value)
        };
        let at_position = union.branches().nth(position as usize);
        if let Some(named) = union.named(variant) {
            // `Int(i64)` may well stand for the long at its position.
            let number = at_position.filter(|&(_, branch)| is_number(branch) && is_number(named.1));
            let is_written = number.is_some_and(|number| attempt(number, None, true).is_ok());
            return if is_written { Ok(()) } else { attempt(named, None, false) };
        }
        let refusal = match at_position.map(|branch| attempt(branch, Some((union, variant)), false)) {
            Some(Ok(())) => return Ok(()),
            Some(Err(mismatch)) => mismatch,
            None => no_branch(variant, union.of),
        };
        match refusal.0.reason {
            Reason::OtherBranch(index) => {
                union.of.branches().nth(index).into_iter().try_for_each(|it| attempt(it, None, false))
            }
            // Another variant has taken this one's position by its name.
            Reason::Type if union.of.is_union() && refusal.0.path.is_empty() => {
                self.out.truncate(start);
                self.write(value).or(Err(refusal))
            }
            _ => Err(refusal),
        }
    }

    fn serialize_seq(self, _: Option<usize>) -> Written<Items<'a>> {
        let is_array = |it: Type<'_>| matches!(it.kind, Kind::Array(_));
        let is_bytes = |it: Type<'_>| matches!(it.kind, Kind::Bytes | Kind::Fixed(_));
        let this = self.narrow("a sequence", &[&is_array, &is_bytes])?;
        Items::new(this.to, this.out)
    }

    fn serialize_tuple(self, length: usize) -> Written<Items<'a>> {
        self.check_branch("")?;
        let has_as_many = |it: Type<'_>| it.record().is_some_and(|record| record.fields.len() == length);
        match length {
            // apache-avro's derive macro gives these the schema of their one item, and null.
            1 => Ok(Items::one(self.to, self.out)),
            0 if self.to.is_null() || self.to.is_union() => {
                Scalar::Null.write(self.to, self.out).map(|()| Items::one(self.to, self.out))
            }
            _ if self.to.branches().any(|(_, it)| has_as_many(it)) => {
                self.narrow("a tuple", &[&has_as_many]).and_then(|this| Items::new(this.to, this.out))
            }
            _ => self.serialize_seq(None),
        }
    }

    fn serialize_tuple_struct(self, name: &'static str, _: usize) -> Written<Items<'a>> {
        self.check_branch(name)?;
        let this = self.narrow("a tuple struct", &[&|it| it.short_name() == name])?;
        Items::new(this.to, this.out)
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        position: u32,
        variant: &'static str,
        _: usize,
    ) -> Written<Items<'a>> {
        self.variant_record(position, variant).and_then(|this| Items::new(this.to, this.out))
    }

    fn serialize_map(self, _: Option<usize>) -> Written<Entries<'a>> {
        self.check_branch("")?;
        self.entries()
    }

    fn serialize_struct(self, name: &'static str, _: usize) -> Written<Entries<'a>> {
        self.check_branch(name)?;
        match self.union().named(name).filter(|(_, branch)| branch.record().is_some()) {
            Some(branch) => self.enter(branch).entries(),
            None => self.entries(),
        }
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        position: u32,
        variant: &'static str,
        _: usize,
    ) -> Written<Entries<'a>> {
        self.variant_record(position, variant)?.entries()
    }

    fn is_human_readable(&self) -> bool {
        wants_text(self.to)
    }
}

//! Gives serde the parts of a record, an array, a map or a union.

use serde::Deserializer;
use serde::de::value::{StrDeserializer, U64Deserializer};
use serde::de::{DeserializeSeed, EnumAccess, IgnoredAny, MapAccess, SeqAccess, VariantAccess, Visitor};

use super::mismatch::{Mismatch, Reason};
use super::read::{ByPosition, Read, Reader, Source};
use super::variants::{Union, Variant};
use super::write::variant_value;
use crate::codec::avro::schema::{Record, Type};

type Part<T> = Result<Option<T>, Mismatch>;

/// The items of an array, or the entries of a map.
pub(super) struct Items<'a, 'de> {
    item: Type<'a>,
    source: &'a mut Source<'de>,
    left_in_block: u64,
    has_ended: bool,
}

impl<'a, 'de> Items<'a, 'de> {
    pub(super) fn read<T>(
        item: Type<'a>,
        source: &'a mut Source<'de>,
        visit: impl FnOnce(&mut Self) -> Result<T, Mismatch>,
    ) -> Result<T, Mismatch> {
        let mut items = Self { item, source, left_in_block: 0, has_ended: false };
        let value = visit(&mut items).map_err(Mismatch::optional)?;
        if items.advance()? {
            Err("there are more items than the Rust type holds".to_owned().into())
        } else {
            Ok(value)
        }
    }

    /// One value that is in no array.
    pub(super) fn only(item: Type<'a>, source: &'a mut Source<'de>) -> Self {
        Self { item, source, left_in_block: 1, has_ended: true }
    }

    /// Returns whether an item follows.
    fn advance(&mut self) -> Result<bool, Mismatch> {
        if self.left_in_block == 0 && !self.has_ended {
            self.left_in_block = self.source.input.block_length()?;
            self.has_ended = self.left_in_block == 0;
        }
        Ok(self.left_in_block.checked_sub(1).map(|left| self.left_in_block = left).is_some())
    }
}

impl<'de> SeqAccess<'de> for Items<'_, 'de> {
    type Error = Mismatch;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Part<S::Value> {
        self.advance()?.then(|| self.next_value_seed(seed)).transpose()
    }
}

impl<'de> MapAccess<'de> for Items<'_, 'de> {
    type Error = Mismatch;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Part<S::Value> {
        self.advance()?.then(|| seed.deserialize(Reader::new(self.item.string(), self.source))).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Mismatch> {
        seed.deserialize(Reader::new(self.item, self.source))
    }
}

/// The fields of a record, by name or in their order.
pub(super) struct Fields<'a, 'de> {
    of: Type<'a>,
    record: &'a Record,
    source: &'a mut Source<'de>,
    next: usize,
}

impl<'a, 'de> Fields<'a, 'de> {
    pub(super) fn read<T>(
        of: Type<'a>,
        record: &'a Record,
        source: &'a mut Source<'de>,
        visit: impl FnOnce(&mut Self) -> Result<T, Mismatch>,
    ) -> Result<T, Mismatch> {
        let mut fields = Self { of, record, source, next: 0 };
        let value = visit(&mut fields).map_err(|mismatch| mismatch.in_record(of))?;
        // A visitor may stop early, and what follows the record must still be found.
        while fields.next_element::<IgnoredAny>()?.is_some() {}
        Ok(value)
    }
}

impl<'de> SeqAccess<'de> for Fields<'_, 'de> {
    type Error = Mismatch;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Part<S::Value> {
        let Some(field) = self.record.fields.get(self.next) else { return Ok(None) };
        self.next += 1;
        let value = seed.deserialize(Reader::new(self.of.at(field.node), self.source));
        value.map(Some).map_err(|mismatch| mismatch.in_field(self.of, &field.name))
    }
}

impl<'de> MapAccess<'de> for Fields<'_, 'de> {
    type Error = Mismatch;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Part<S::Value> {
        self.record.fields.get(self.next).map(|field| seed.deserialize(StrDeserializer::new(&field.name))).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Mismatch> {
        Ok(self.next_element_seed(seed)?.ok_or_else(|| "the record has no more fields".to_owned())?)
    }
}

/// The variants that have turned out to hold the struct of another branch than the one at their position.
#[derive(Default)]
pub(super) struct Learned(Vec<((usize, &'static str), usize)>);

impl Learned {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn insert(&mut self, union: Union<'_>, variant: &'static str, branch: usize) {
        if self.branch_of(union, variant).is_none() {
            self.0.push(((std::ptr::from_ref(union.of.node).addr(), variant), branch));
        }
    }

    fn branch_of(&self, union: Union<'_>, variant: &str) -> Option<usize> {
        let key = (std::ptr::from_ref(union.of.node).addr(), variant);
        self.0.iter().find(|(known, _)| *known == key).map(|&(_, branch)| branch)
    }
}

/// The branch that a union's datum has, as the variant of an enum.
pub(super) struct Branch<'a, 'de> {
    pub reader: Reader<'a, 'de>,
    pub union: Union<'a>,
    pub index: usize,
    pub variants: &'static [&'static str],
}

impl<'a, 'de> EnumAccess<'de> for Branch<'a, 'de> {
    type Error = Mismatch;
    type Variant = Reader<'a, 'de>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self::Variant), Mismatch> {
        let Self { reader: Reader { from, source, .. }, union, index, variants } = self;
        let variant = union.variant_for(index, variants, |it| source.learned.borrow().branch_of(union, it));
        let (chosen, name): (Result<_, Mismatch>, _) = match variant {
            Variant::Named(name) | Variant::LeftOver(name) => {
                (seed.deserialize(StrDeserializer::new(name)), Some(name))
            }
            Variant::AtPosition(at) => (seed.deserialize(U64Deserializer::new(at as u64)), variants.get(at).copied()),
        };
        let lacks =
            |_| Mismatch::new(Reason::Type, format!("the Rust enum has no variant for {from}: add one of that name"));
        let is_left_over = matches!(variant, Variant::LeftOver(_));
        let unnamed = name.filter(|_| !matches!(variant, Variant::Named(_)));
        let by_position = unnamed.map(|variant| ByPosition { union, variant, is_left_over });
        Ok((chosen.map_err(lacks)?, Reader { by_position, ..Reader::new(from, source) }))
    }
}

impl<'de> VariantAccess<'de> for Reader<'_, 'de> {
    type Error = Mismatch;

    fn unit_variant(self) -> Result<(), Mismatch> {
        self.deserialize_unit_struct("", IgnoredAny).map(drop)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Mismatch> {
        seed.deserialize(Reader { from: variant_value(self.from), ..self })
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Read<'de, V> {
        self.deserialize_tuple_struct("", length, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, _: &'static [&'static str], visitor: V) -> Read<'de, V> {
        self.deserialize_struct("", &[], visitor)
    }
}

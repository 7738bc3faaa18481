//! Lets a Rust struct have another name than its Avro record.
//!
//! apache-avro writes a struct of any name, but reads only one that is named like the record. A
//! producer would then succeed with a type that turns every message into a dead letter for its
//! consumer. This adapter asks for each struct as a map, at every depth.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{
    Deserialize, DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess, SeqAccess, VariantAccess, Visitor,
};

/// Wraps a value, and each of serde's helpers on the way to it.
pub(super) struct AnyName<T>(pub T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for AnyName<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(AnyName(deserializer)).map(Self)
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for AnyName<S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<S::Value, D::Error> {
        self.0.deserialize(AnyName(deserializer))
    }
}

macro_rules! forward_requests {
    ($($method:ident($($argument:ident: $kind:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(self, $($argument: $kind,)* visitor: V) -> Result<V::Value, Self::Error> {
            self.0.$method($($argument,)* AnyName(visitor))
        }
    )*};
}

type Names = &'static [&'static str];

impl<'de, D: Deserializer<'de>> Deserializer<'de> for AnyName<D> {
    type Error = D::Error;

    fn deserialize_struct<V: Visitor<'de>>(self, _: &'static str, _: Names, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_map(AnyName(visitor))
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_any(Untyped(visitor))
    }

    fn is_human_readable(&self) -> bool {
        self.0.is_human_readable()
    }

    forward_requests! {
        deserialize_bool() deserialize_char() deserialize_f32() deserialize_f64()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
        deserialize_str() deserialize_string() deserialize_bytes() deserialize_byte_buf()
        deserialize_option() deserialize_unit() deserialize_seq() deserialize_map()
        deserialize_identifier() deserialize_ignored_any() deserialize_tuple(length: usize)
        deserialize_unit_struct(name: &'static str) deserialize_newtype_struct(name: &'static str)
        deserialize_tuple_struct(name: &'static str, length: usize)
        deserialize_enum(name: &'static str, variants: Names)
    }
}

macro_rules! forward_scalars {
    ($($method:ident($($value:ident: $kind:ty)?))*) => {$(
        fn $method<E: Error>(self $(, $value: $kind)?) -> Result<V::Value, E> {
            self.0.$method($($value)?)
        }
    )*};
}

macro_rules! forward_containers {
    ($($method:ident($access:ident))*) => {$(
        fn $method<A: $access<'de>>(self, access: A) -> Result<V::Value, A::Error> {
            self.0.$method(AnyName(access))
        }
    )*};
}

macro_rules! forward_all_but_enums {
    () => {
        type Value = V::Value;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            self.0.expecting(f)
        }

        forward_scalars! {
            visit_unit() visit_none() visit_bool(v: bool) visit_char(v: char) visit_f32(v: f32) visit_f64(v: f64)
            visit_i8(v: i8) visit_i16(v: i16) visit_i32(v: i32) visit_i64(v: i64) visit_i128(v: i128)
            visit_u8(v: u8) visit_u16(v: u16) visit_u32(v: u32) visit_u64(v: u64) visit_u128(v: u128)
            visit_str(v: &str) visit_string(v: String) visit_bytes(v: &[u8]) visit_byte_buf(v: Vec<u8>)
        }

        forward_containers! {
            visit_some(Deserializer) visit_newtype_struct(Deserializer) visit_seq(SeqAccess) visit_map(MapAccess)
        }
    };
}

impl<'de, V: Visitor<'de>> Visitor<'de> for AnyName<V> {
    forward_all_but_enums!();
    forward_containers! { visit_enum(EnumAccess) }
}

/// A visitor that asks for anything, as `serde_json::Value` and `#[serde(flatten)]` do, takes no
/// enum. It gets the symbol as text.
struct Untyped<V>(V);

impl<'de, V: Visitor<'de>> Visitor<'de> for Untyped<V> {
    forward_all_but_enums!();

    fn visit_enum<A: EnumAccess<'de>>(self, access: A) -> Result<V::Value, A::Error> {
        let (symbol, variant) = access.variant_seed(AnyKey(PhantomData::<String>))?;
        variant.unit_variant()?;
        self.0.visit_string(symbol)
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for AnyName<A> {
    type Error = A::Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error> {
        self.0.next_element_seed(AnyName(seed))
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for AnyName<A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, A::Error> {
        self.0.next_key_seed(AnyKey(seed))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.0.next_value_seed(AnyName(seed))
    }
}

/// apache-avro gives a record's field names only to a request for an identifier or for anything,
/// and a map such as `serde_json::Value` asks for strings.
struct AnyKey<T>(T);

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for AnyKey<S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<S::Value, D::Error> {
        self.0.deserialize(AnyKey(deserializer))
    }
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for AnyKey<D> {
    type Error = D::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

impl<'de, A: EnumAccess<'de>> EnumAccess<'de> for AnyName<A> {
    type Error = A::Error;
    type Variant = AnyName<A::Variant>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self::Variant), A::Error> {
        self.0.variant_seed(seed).map(|(value, variant)| (value, AnyName(variant)))
    }
}

impl<'de, A: VariantAccess<'de>> VariantAccess<'de> for AnyName<A> {
    type Error = A::Error;

    fn unit_variant(self) -> Result<(), A::Error> {
        self.0.unit_variant()
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        self.0.newtype_variant_seed(AnyName(seed))
    }

    forward_requests! { tuple_variant(length: usize) struct_variant(fields: Names) }
}

//! Reads a Rust value from a datum that has been checked: serde's `Deserializer`.

use std::any::type_name;
use std::cell::RefCell;

use serde::Deserializer;
use serde::de::value::{SeqDeserializer, StrDeserializer};
use serde::de::{DeserializeOwned, IgnoredAny, Visitor};

use super::mismatch::{Mismatch, Reason};
use super::read_logical::is_from_crate;
use super::read_parts::{Branch, Fields, Items, Learned};
use super::variants::{Union, is_alike};
use super::{wants_text, wide_integer_size};
use crate::codec::avro::logical::Logical;
use crate::codec::avro::schema::{Kind, Type};
use crate::codec::binary::Input;

pub(super) type Read<'de, V> = Result<<V as Visitor<'de>>::Value, Mismatch>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::codec::avro) enum Purpose {
    Handler,
    /// Also refuses what can be read, and may mean something else.
    Check,
    /// Every logical type becomes text, and bytes become hexadecimal.
    Person,
}

pub(in crate::codec::avro) fn read<T: DeserializeOwned>(
    from: Type<'_>,
    datum: &[u8],
    purpose: Purpose,
) -> Result<T, Mismatch> {
    let learned = RefCell::new(Learned::default());
    loop {
        let mut source = Source { input: Input(datum), purpose, learned: &learned, is_buffered: false };
        let known = learned.borrow().len();
        match T::deserialize(Reader::new(from, &mut source)) {
            // serde cannot go back to choose another variant.
            Err(_) if learned.borrow().len() > known => {}
            // What serde makes of its buffer may depend on the values, such as a tag's.
            Err(mismatch) if source.is_buffered => return Err(mismatch.optional()),
            read => return read,
        }
    }
}

pub(super) struct Source<'de> {
    pub input: Input<'de>,
    purpose: Purpose,
    pub learned: &'de RefCell<Learned>,
    /// Whether serde has buffered a value, as it does for `flatten`, `tag` and `untagged`.
    is_buffered: bool,
}

pub(super) struct Reader<'a, 'de> {
    pub from: Type<'a>,
    pub source: &'a mut Source<'de>,
    /// The union and the index, if `from` is a branch whose index has been read.
    pub branch_of: Option<(Union<'a>, usize)>,
    pub by_position: Option<ByPosition<'a>>,
}

/// A variant that has got its branch by no name.
#[derive(Clone, Copy)]
pub(super) struct ByPosition<'a> {
    pub union: Union<'a>,
    pub variant: &'static str,
    pub is_left_over: bool,
}

impl<'a, 'de> Reader<'a, 'de> {
    pub(super) fn new(from: Type<'a>, source: &'a mut Source<'de>) -> Self {
        Self { from, source, branch_of: None, by_position: None }
    }

    /// Reads a union's index, and goes on with that branch.
    fn enter_branch(self, is_in_option: bool) -> Result<Self, Mismatch> {
        let (of, index) = (self.from, usize::try_from(self.source.input.long()?).unwrap_or(usize::MAX));
        let (_, from) = of.branches().nth(index).ok_or_else(|| format!("index {index} is outside the {of}"))?;
        Ok(Self { from, branch_of: Some((Union { of, is_in_option }, index)), ..self })
    }

    /// Goes on with the branch that the datum has, if this is a union.
    fn narrowed<T>(self, read: impl FnOnce(Self) -> Result<T, Mismatch>) -> Result<T, Mismatch> {
        if !self.from.is_union() {
            return read(self);
        }
        read(self.enter_branch(false)?).map_err(Mismatch::optional)
    }

    /// Gives the visitor the value as it is, if its type is wanted.
    fn if_kind<V: Visitor<'de>>(self, rust: &str, is_wanted: fn(&Kind) -> bool, visitor: V) -> Read<'de, V> {
        self.narrowed(|this| if is_wanted(&this.from.kind) { this.plain(visitor) } else { Err(this.refuse(rust)) })
    }

    fn refuse(&self, rust: &str) -> Mismatch {
        match self.from.kind {
            Kind::Null => Mismatch::new(Reason::Type, format!("{rust} cannot hold the schema's null: use an `Option`")),
            _ => Mismatch::of_type(rust, self.from),
        }
    }

    pub(super) fn integer(&mut self) -> Result<i64, Mismatch> {
        match (self.source.input.long()?, &self.from.kind) {
            (value, Kind::Int) if i32::try_from(value).is_err() => {
                Err(format!("{value} is too large for an int").into())
            }
            (value, _) => Ok(value),
        }
    }

    pub(super) fn bytes(&mut self) -> Result<&'de [u8], Mismatch> {
        Ok(if let Kind::Fixed(size) = self.from.kind {
            self.source.input.take(size)
        } else {
            self.source.input.bytes()
        }?)
    }

    fn string(&mut self) -> Result<&'de str, Mismatch> {
        Ok(str::from_utf8(self.source.input.bytes()?).map_err(|_| "a string is not UTF-8".to_owned())?)
    }

    /// The value by its Avro type, whatever the logical type is.
    pub(super) fn plain<V: Visitor<'de>>(mut self, visitor: V) -> Read<'de, V> {
        let (from, input) = (self.from, &mut self.source.input);
        match &from.node.kind {
            Kind::Null => visitor.visit_unit(),
            Kind::Boolean => match input.array()? {
                [byte @ (0 | 1)] => visitor.visit_bool(byte == 1),
                [byte] => Err(format!("{byte} is not a boolean").into()),
            },
            Kind::Int => visitor.visit_i32(self.integer()? as i32),
            Kind::Long => visitor.visit_i64(self.integer()?),
            Kind::Float => visitor.visit_f32(f32::from_le_bytes(input.array()?)),
            Kind::Double => visitor.visit_f64(f64::from_le_bytes(input.array()?)),
            Kind::Bytes | Kind::Fixed(_) => visitor.visit_byte_buf(self.bytes()?.to_vec()),
            Kind::String => visitor.visit_string(self.string()?.to_owned()),
            Kind::Enum(choices) => visitor.visit_str(input.one_of(&choices.symbols)?),
            &Kind::Array(item) => Items::read(from.at(item), self.source, |items| visitor.visit_seq(items)),
            &Kind::Map(item) => Items::read(from.at(item), self.source, |entries| visitor.visit_map(entries)),
            Kind::Record(record) if record.is_tuple => {
                Fields::read(from, record, self.source, |it| visitor.visit_seq(it))
            }
            Kind::Record(record) => Fields::read(from, record, self.source, |fields| visitor.visit_map(fields)),
            Kind::Union(_) => self.narrowed(|this| this.plain(visitor)),
        }
    }

    fn byte_by_byte<V: Visitor<'de>>(mut self, visitor: V) -> Read<'de, V> {
        SeqDeserializer::new(self.bytes()?.iter().copied()).deserialize_any(visitor)
    }

    /// Like `narrowed`, for a Rust type that stands for a record. `name` is empty if the type has none.
    fn narrowed_to_record<T>(self, name: &str, read: impl FnOnce(Self) -> Result<T, Mismatch>) -> Result<T, Mismatch> {
        self.narrowed(|this| this.check_branch(name).and_then(|()| read(this)))
    }

    /// Records of one shape are told apart only by names, so a struct must not get a branch against them.
    fn check_branch(&self, name: &str) -> Result<(), Mismatch> {
        let from = self.from;
        if self.branch_of.is_some_and(|(union, _)| union.other_record(name, from).is_some()) {
            return Err(Mismatch::new(Reason::Type, format!("`{name}` cannot hold {from}: use an enum with both")));
        }
        let Some(ByPosition { union, variant, is_left_over }) = self.by_position else { return Ok(()) };
        let lacks_variant = || Mismatch::new(Reason::Type, format!("the Rust enum has no variant for {from}: add one"));
        if let Some(index) = union.other_record(name, from) {
            self.source.learned.borrow_mut().insert(union, variant, index);
            return Err(lacks_variant());
        }
        match union.has_lookalike(from) && !is_alike(from.short_name(), name) {
            true if is_left_over => Err(lacks_variant()),
            true if self.source.purpose == Purpose::Check => {
                let why = format!("only its position makes `{variant}` the variant for {from}: name it like that");
                Err(Mismatch::new(Reason::Doubt, why))
            }
            _ => Ok(()),
        }
    }
}

fn has_all_symbols(of: Type<'_>, variants: &[&str]) -> bool {
    matches!(&of.kind, Kind::Enum(choices) if choices.symbols.iter().all(|symbol| variants.contains(&&**symbol)))
}

macro_rules! by_kind {
    ($($($method:ident)* => $rust:literal, [$kinds:pat];)*) => {$($(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Read<'de, V> {
            self.if_kind($rust, |kind| matches!(kind, $kinds), visitor)
        }
    )*)*};
}

macro_rules! wide_integers {
    ($($method:ident => $rust:ident, $visit:ident;)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Read<'de, V> {
            self.narrowed(|this| match wide_integer_size(this.from, stringify!($rust)) {
                Some(size) if size == size_of::<$rust>() => visitor.$visit($rust::from_le_bytes(this.source.input.array()?)),
                _ => this.deserialize_i64(visitor),
            })
        }
    )*};
}

impl<'de> Deserializer<'de> for Reader<'_, 'de> {
    type Error = Mismatch;

    by_kind! {
        deserialize_bool => "a bool", [Kind::Boolean];
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_u8 deserialize_u16 => "an integer of 32 bits or less", [Kind::Int];
        deserialize_u32 => "an integer", [Kind::Int | Kind::Long];
        deserialize_f32 => "`f32`", [Kind::Float];
        deserialize_f64 => "`f64`", [Kind::Float | Kind::Double];
        deserialize_char deserialize_identifier => "text", [Kind::String | Kind::Enum(_)];
        deserialize_unit => "`()`", [Kind::Null];
    }

    wide_integers! {
        deserialize_u64 => u64, visit_u64;
        deserialize_i128 => i128, visit_i128;
        deserialize_u128 => u128, visit_u128;
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Read<'de, V> {
        self.narrowed(|mut this| match this.from.kind {
            Kind::Int if this.from.logical.is_some() && is_from_crate::<V>("chrono") => Err(this.refuse("a timestamp")),
            Kind::Int | Kind::Long if this.source.purpose == Purpose::Check => {
                this.check_unit::<V>().and_then(|()| visitor.visit_i64(this.integer()?))
            }
            Kind::Int | Kind::Long => visitor.visit_i64(this.integer()?),
            _ => Err(this.refuse("an integer")),
        })
    }

    /// Bytes go as bytes, since serde's buffer for `flatten` must pass them on. The types known to take none get text
    /// for a decimal or an id, and else a list of numbers.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Read<'de, V> {
        let is_for_buffer = is_from_crate::<V>("serde") && type_name::<V>().contains("ContentVisitor");
        self.source.is_buffered |= is_for_buffer;
        self.narrowed(|mut this| {
            let takes_no_bytes = || ["serde_json", "rust_decimal", "bigdecimal"].into_iter().any(is_from_crate::<V>);
            match (&this.from.node.kind, this.from.logical) {
                _ if this.source.purpose == Purpose::Person => this.for_person(visitor),
                (_, Some(logical))
                    if is_for_buffer && logical.is_decimal() && this.source.purpose == Purpose::Check =>
                {
                    let why =
                        "under `flatten`, `tag` or `untagged` a decimal is read as its bytes: give it a plain field";
                    Err(Mismatch::new(Reason::Doubt, why))
                }
                (Kind::Bytes | Kind::Fixed(_), Some(logical)) if takes_no_bytes() => {
                    visitor.visit_string(this.logical_text::<V>(logical)?)
                }
                (Kind::Bytes | Kind::Fixed(_), None) if takes_no_bytes() => this.byte_by_byte(visitor),
                _ => this.plain(visitor),
            }
        })
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Read<'de, V> {
        self.narrowed(|mut this| match this.from.kind {
            Kind::Bytes | Kind::Fixed(_) | Kind::String => this.bytes().map(drop),
            _ => this.plain(IgnoredAny).map(drop),
        })?;
        visitor.visit_unit()
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Read<'de, V> {
        self.deserialize_string(visitor)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Read<'de, V> {
        self.narrowed(|mut this| match (&this.from.node.kind, this.from.logical) {
            (Kind::String | Kind::Enum(_), _) => this.plain(visitor),
            (_, None) => Err(this.refuse("text")),
            // Each time of the schema has the same form, so a type that refuses one refuses all.
            (Kind::Int | Kind::Long, Some(logical)) => visitor
                .visit_string(this.logical_text::<V>(logical)?)
                .map_err(|mismatch| if is_from_crate::<V>("chrono") { this.refuse("chrono's type") } else { mismatch }),
            (_, Some(logical)) => visitor.visit_string(this.logical_text::<V>(logical)?),
        })
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Read<'de, V> {
        self.deserialize_byte_buf(visitor)
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Read<'de, V> {
        self.narrowed(|mut this| match (&this.from.node.kind, this.from.logical) {
            (Kind::Bytes | Kind::Fixed(_), _) => this.plain(visitor),
            (Kind::String, Some(id @ Logical::Uuid)) => {
                visitor.visit_byte_buf(id.bytes_from_text(this.string()?, None)?)
            }
            _ => Err(this.refuse("a string of bytes")),
        })
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Read<'de, V> {
        if !self.from.is_union() {
            return if self.from.is_null() { visitor.visit_none() } else { visitor.visit_some(self) };
        }
        self.enter_branch(true)?.deserialize_option(visitor).map_err(Mismatch::optional)
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Read<'de, V> {
        self.narrowed_to_record(name, |this| match this.from.is_null() || this.from.is_empty_record() {
            true => visitor.visit_unit(),
            false => Err(this.refuse("a unit struct")),
        })
    }

    /// It stands for a record of its name and one field if the schema has that, and otherwise for its value.
    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Read<'de, V> {
        let field = |of: Type<'_>| match of.record().map(|record| &record.fields[..]) {
            Some([field]) if of.short_name() == name => Some(field.node),
            _ => None,
        };
        if !self.from.branches().chain([(0, self.from)]).any(|(_, it)| field(it).is_some()) {
            return visitor.visit_newtype_struct(self);
        }
        self.narrowed(|this| {
            let from = field(this.from).map_or(this.from, |node| this.from.at(node));
            visitor.visit_newtype_struct(Reader::new(from, this.source))
        })
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Read<'de, V> {
        self.narrowed(|this| match this.from.kind {
            Kind::Array(_) => this.plain(visitor),
            Kind::Bytes | Kind::Fixed(_) => this.byte_by_byte(visitor),
            _ => Err(this.refuse("a sequence")),
        })
    }

    /// apache-avro's derive macro gives a tuple of one the schema of its item, and an empty one null.
    fn deserialize_tuple<V: Visitor<'de>>(self, length: usize, visitor: V) -> Read<'de, V> {
        match length {
            1 => visitor.visit_seq(Items::only(self.from, self.source)),
            _ => self.deserialize_tuple_struct("", length, visitor),
        }
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, name: &'static str, length: usize, visitor: V) -> Read<'de, V> {
        self.narrowed_to_record(name, |this| match &this.from.node.kind {
            Kind::Record(record) if record.fields.len() == length => {
                Fields::read(this.from, record, this.source, |fields| visitor.visit_seq(fields))
            }
            Kind::Record(_) => Err(this.refuse(&format!("a tuple of {length}")).in_record(this.from)),
            Kind::Null if length == 0 => visitor.visit_seq(SeqDeserializer::new(std::iter::empty::<u8>())),
            _ => this.deserialize_seq(visitor),
        })
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Read<'de, V> {
        self.deserialize_struct("", &[], visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Read<'de, V> {
        self.narrowed_to_record(name, |this| match &this.from.node.kind {
            Kind::Record(record) => Fields::read(this.from, record, this.source, |fields| visitor.visit_map(fields)),
            Kind::Map(_) => this.plain(visitor),
            _ => Err(this.refuse("a struct or a map")),
        })
    }

    fn deserialize_enum<V: Visitor<'de>>(
        mut self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Read<'de, V> {
        if self.from.is_union() {
            self = self.enter_branch(false)?;
        }
        let mut ahead = Input(self.source.input.0);
        let symbol = if let Kind::Enum(choices) = &self.from.node.kind {
            Some(&**ahead.one_of(&choices.symbols)?)
        } else {
            None
        };
        // The Rust enum stands for the union, unless it stands for the enum or the string that is its branch.
        if let Some((union, index)) = self.branch_of {
            let is_named = variants.iter().any(|variant| union.named(variant).is_some_and(|(at, _)| at == index));
            let is_only_text = union.is_in_option
                && union.branches().count() == 1
                && matches!(self.from.kind, Kind::Enum(_) | Kind::String);
            let has_symbol = symbol.is_some_and(|symbol| variants.contains(&symbol))
                && (is_only_text || is_alike(self.from.short_name(), name) || has_all_symbols(self.from, variants));
            if !(has_symbol && (is_only_text || !is_named) || is_only_text && !is_named) {
                return visitor.visit_enum(Branch { reader: self, union, index, variants }).map_err(Mismatch::optional);
            }
        }
        match (symbol, &self.from.kind) {
            (Some(symbol), _) => {
                self.source.input = ahead;
                visitor.visit_enum(StrDeserializer::new(symbol)).map_err(|mut mismatch: Mismatch| {
                    mismatch.0.reason = Reason::Doubt;
                    mismatch
                })
            }
            (_, Kind::String) => visitor.visit_enum(StrDeserializer::new(self.string()?)),
            _ => Err(self.refuse("an enum")),
        }
    }

    fn is_human_readable(&self) -> bool {
        wants_text(self.from)
    }
}

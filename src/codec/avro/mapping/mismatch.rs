//! Defines the error of the mapping, which names the field and, where a type is at fault, the type to use.

use std::fmt;

use serde::de::{Expected, Unexpected};

use crate::codec::avro::schema::{Kind, Type};

#[derive(Debug)]
pub(in crate::codec::avro) struct Mismatch(pub Box<Details>);

#[derive(Debug)]
pub(in crate::codec::avro) struct Details {
    pub reason: Reason,
    message: String,
    /// The full name of each record with its field, innermost first.
    pub path: Vec<(String, String)>,
    /// The record that is itself at fault, and not one of its fields' values.
    pub record: Option<String>,
    /// Whether the place is inside a union, an array or a map, which a datum need not reach.
    pub is_optional: bool,
}

#[derive(Debug, PartialEq)]
pub(in crate::codec::avro) enum Reason {
    /// No value of the schema's type fits the Rust type.
    Type,
    MissingField(&'static str),
    /// Some values do not fit, or fit and may mean something else.
    Doubt,
    /// This value is refused, and others may not be.
    Value,
    /// A struct or a map does not say which of a union's branches it is.
    Undecided,
    /// A variant holds a struct that is named like this other branch of its union.
    OtherBranch(usize),
}

impl Mismatch {
    pub(super) fn new(reason: Reason, message: impl fmt::Display) -> Self {
        Self(Box::new(Details {
            reason,
            message: message.to_string(),
            path: Vec::new(),
            record: None,
            is_optional: false,
        }))
    }

    /// `rust` says in words what the Rust value is.
    pub(super) fn of_type(rust: &str, schema: Type<'_>) -> Self {
        Self::new(Reason::Type, format!("{rust} does not fit the schema's {schema}: use {}", rust_types(schema)))
    }

    pub(super) fn in_field(mut self, record: Type<'_>, field: &str) -> Self {
        self.0.path.push((record.name.clone(), field.to_owned()));
        self
    }

    pub(super) fn in_record(mut self, record: Type<'_>) -> Self {
        if self.0.path.is_empty() {
            self.0.record.get_or_insert_with(|| record.name.clone());
        }
        self
    }

    pub(super) fn optional(mut self) -> Self {
        self.0.is_optional = true;
        self
    }
}

fn rust_types(of: Type<'_>) -> &'static str {
    match &of.kind {
        _ if let Some(logical) = of.logical => logical.rust_types(),
        Kind::Null => "`()` or an `Option`",
        Kind::Boolean => "`bool`",
        Kind::Int => "`i32`",
        Kind::Long => "`i64`",
        Kind::Float => "`f32`",
        Kind::Double => "`f64`",
        Kind::Bytes | Kind::Fixed(_) => "`Vec<u8>`",
        Kind::String => "`String`",
        Kind::Enum(_) => "an enum with a variant for each symbol",
        Kind::Array(_) => "a `Vec`",
        Kind::Map(_) => "a `HashMap` with `String` keys",
        Kind::Record(_) => "a struct",
        Kind::Union(_) => "an `Option`, or an enum whose variants are named like the branches",
    }
}

impl From<String> for Mismatch {
    fn from(problem: String) -> Self {
        Self::new(Reason::Value, problem)
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path: Vec<_> = self.0.path.iter().rev().map(|(_, field)| &**field).collect();
        if !path.is_empty() {
            write!(f, "field `{}`: ", path.join("."))?;
        }
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Mismatch {}

impl serde::ser::Error for Mismatch {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(Reason::Value, message)
    }
}

impl serde::de::Error for Mismatch {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(Reason::Value, message)
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::new(Reason::Doubt, format_args!("the Rust type takes {expected}, and the schema gives {found}"))
    }

    fn missing_field(field: &'static str) -> Self {
        let remedy = "add it to the schema, or give it `#[serde(rename)]` or `#[serde(default)]`";
        Self::new(
            Reason::MissingField(field),
            format_args!("the schema lacks the Rust type's field `{field}`: {remedy}"),
        )
    }

    fn unknown_field(field: &str, _: &[&str]) -> Self {
        Self::new(
            Reason::Doubt,
            format_args!("the Rust type lacks the field `{field}`, and denies unknown ones: add it"),
        )
    }

    fn unknown_variant(variant: &str, known: &[&str]) -> Self {
        let remedy = "add one, or use `#[serde(rename)]` or `#[serde(rename_all)]`";
        Self::new(
            Reason::Value,
            format_args!("the Rust enum has no variant `{variant}`, only {}: {remedy}", known.join(", ")),
        )
    }
}

//! Statements and rows in a form that no database owns.

use std::borrow::Cow;
use std::time::Duration;

use crate::{Error, ErrorKind, Result};

/// SQL with a `?` for each bound value. A literal text is prepared once per connection.
pub struct Statement<'a> {
    pub(super) sql: Cow<'static, str>,
    pub(super) binds: Vec<Bind<'a>>,
}

pub(super) fn sql<'a>(text: impl Into<Cow<'static, str>>) -> Statement<'a> {
    Statement { sql: text.into(), binds: Vec::new() }
}

impl<'a> Statement<'a> {
    pub(super) fn bind(mut self, value: impl Into<Bind<'a>>) -> Self {
        self.binds.push(value.into());
        self
    }
}

pub(super) enum Bind<'a> {
    Bool(bool),
    Int(Option<i64>),
    Ints(Vec<i64>),
    Text(Option<&'a str>),
    Bytes(Option<&'a [u8]>),
}

macro_rules! bind_from {
    ($($source:ty => $convert:expr,)*) => {$(
        impl<'a> From<$source> for Bind<'a> {
            fn from(value: $source) -> Self {
                $convert(value)
            }
        }
    )*};
}

bind_from! {
    bool => Self::Bool,
    i32 => |value| Self::Int(Some(i64::from(value))),
    u32 => |value| Self::Int(Some(i64::from(value))),
    i64 => |value| Self::Int(Some(value)),
    Option<i64> => Self::Int,
    Duration => |value: Duration| Self::Int(Some(value.as_millis().try_into().unwrap_or(i64::MAX))),
    Vec<i64> => Self::Ints,
    &'a str => |value| Self::Text(Some(value)),
    &'a String => |value: &'a String| Self::Text(Some(value)),
    Option<&'a str> => Self::Text,
    &'a [u8] => |value| Self::Bytes(Some(value)),
    Option<&'a [u8]> => Self::Bytes,
}

pub(super) enum Cell {
    Null,
    Int(i64),
    Bytes(Vec<u8>),
}

/// One result row, read from left to right.
pub struct Row(pub(super) std::vec::IntoIter<Cell>);

impl Row {
    pub(super) fn next<T: FromCell>(&mut self) -> Result<T> {
        self.0.next().and_then(T::from_cell).ok_or_else(|| {
            let expected = std::any::type_name::<T>();
            Error::new(
                ErrorKind::Database,
                format!("an oncebox table holds an unexpected value in place of a {expected}"),
            )
        })
    }
}

pub(super) trait FromCell: Sized {
    fn from_cell(cell: Cell) -> Option<Self>;
}

macro_rules! from_cell {
    ($($target:ty => $variant:ident($value:ident) $convert:expr,)*) => {$(
        impl FromCell for $target {
            fn from_cell(cell: Cell) -> Option<Self> {
                let Cell::$variant($value) = cell else { return None };
                $convert
            }
        }
    )*};
}

from_cell! {
    bool => Int(value) Some(value != 0),
    u8 => Int(value) value.try_into().ok(),
    i32 => Int(value) value.try_into().ok(),
    u32 => Int(value) value.try_into().ok(),
    i64 => Int(value) Some(value),
    Duration => Int(millis) Some(Duration::from_millis(millis.try_into().unwrap_or(0))),
    String => Bytes(bytes) String::from_utf8(bytes).ok(),
    Vec<u8> => Bytes(bytes) Some(bytes),
    [u8; 32] => Bytes(bytes) bytes.try_into().ok(),
}

impl<T: FromCell> FromCell for Option<T> {
    fn from_cell(cell: Cell) -> Option<Self> {
        match cell {
            Cell::Null => Some(None),
            cell => T::from_cell(cell).map(Some),
        }
    }
}

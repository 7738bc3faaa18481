//! Statements and rows in a form that no database owns.

use std::borrow::Cow;
use std::time::Duration;

use diesel::backend::Backend;
use diesel::query_builder::{AstPass, Query, QueryId};
use diesel::row::{Field, NamedRow};
use diesel::{QueryResult, deserialize};

use super::dialect::{Dialect, Part};
use crate::{Error, ErrorKind, Result};

/// SQL with a `?` for each bound value, and [`Dialect`]'s words in braces.
/// A literal text is prepared once per connection.
pub struct Statement<'a> {
    sql: Cow<'static, str>,
    binds: Vec<Bind<'a>>,
}

pub(in crate::store) fn sql<'a>(text: impl Into<Cow<'static, str>>) -> Statement<'a> {
    Statement { sql: text.into(), binds: Vec::new() }
}

impl<'a> Statement<'a> {
    pub(in crate::store) fn bind(mut self, value: impl Into<Bind<'a>>) -> Self {
        self.binds.push(value.into());
        self
    }

    pub(in crate::store) fn bind_json(self, text: Option<&'a str>) -> Self {
        self.bind(Bind::Json(text.map(Cow::Borrowed)))
    }

    /// Adds SQL at the end, after which the statement is prepared anew for each run.
    pub(in crate::store) fn push(mut self, text: &str) -> Self {
        self.sql.to_mut().push_str(text);
        self
    }

    /// The bound values that are text or JSON.
    pub(super) fn texts(&self) -> impl Iterator<Item = &str> {
        self.binds.iter().filter_map(|bind| match bind {
            Bind::Text(text) | Bind::Json(text) => text.as_deref(),
            _ => None,
        })
    }

    /// Replaces each of the [`texts`](Self::texts) for which there is a replacement.
    pub(super) fn replace_texts(&mut self, replacement: impl Fn(&str) -> Option<String>) {
        for bind in &mut self.binds {
            if let Bind::Text(Some(text)) | Bind::Json(Some(text)) = bind
                && let Some(replacement) = replacement(text)
            {
                *text = replacement.into();
            }
        }
    }

    pub(super) fn write<'b, DB: Backend>(
        &'b self,
        dialect: Dialect,
        mut out: AstPass<'_, 'b, DB>,
        write_value: fn(&'b Bind<'a>, &mut AstPass<'_, 'b, DB>) -> QueryResult<()>,
    ) -> QueryResult<()> {
        if matches!(self.sql, Cow::Owned(_)) {
            out.unsafe_to_cache_prepared();
        }
        let mut binds = self.binds.iter();
        dialect.walk(&self.sql, &mut |part| match part {
            Part::Sql(sql) => {
                out.push_sql(sql);
                Ok(())
            }
            Part::Value => binds.next().map_or(Ok(()), |bind| write_value(bind, &mut out)),
        })
    }
}

impl QueryId for Statement<'_> {
    type QueryId = ();
    const HAS_STATIC_QUERY_ID: bool = false;
}

impl Query for Statement<'_> {
    type SqlType = diesel::sql_types::Untyped;
}

impl<C> diesel::RunQueryDsl<C> for Statement<'_> {}

pub(in crate::store) enum Bind<'a> {
    Bool(bool),
    Int(Option<i64>),
    /// Written as an interval, to add to a time.
    Millis(i64),
    /// Written with its parentheses.
    Ints(Vec<i64>),
    Json(Option<Cow<'a, str>>),
    Text(Option<Cow<'a, str>>),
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
    Duration => |value: Duration| Self::Millis(value.as_millis().try_into().unwrap_or(i64::MAX)),
    Vec<i64> => Self::Ints,
    &'a str => |value| Self::Text(Some(Cow::Borrowed(value))),
    &'a String => |value: &'a String| Self::Text(Some(value.into())),
    Option<&'a str> => |value: Option<&'a str>| Self::Text(value.map(Cow::Borrowed)),
    &'a [u8] => |value| Self::Bytes(Some(value)),
    Option<&'a [u8]> => Self::Bytes,
}

pub(in crate::store) enum Cell {
    Null,
    Int(i64),
    Bytes(Vec<u8>),
}

/// One result row, read from left to right.
pub struct Row(std::vec::IntoIter<Cell>);

impl Row {
    pub(super) fn read<'a, DB: Backend>(
        row: &impl NamedRow<'a, DB>,
        cell: fn(DB::RawValue<'_>) -> deserialize::Result<Cell>,
    ) -> deserialize::Result<Self> {
        let mut cells = Vec::with_capacity(row.field_count());
        for field in (0..row.field_count()).filter_map(|index| diesel::row::Row::get(row, index)) {
            cells.push(field.value().map_or(Ok(Cell::Null), cell)?);
        }
        Ok(Self(cells.into_iter()))
    }

    pub(in crate::store) fn next<T: FromCell>(&mut self) -> Result<T> {
        self.0.next().and_then(T::from_cell).ok_or_else(|| {
            let expected = std::any::type_name::<T>();
            Error::new(
                ErrorKind::Database,
                format!("an oncebox table holds an unexpected value in place of a {expected}"),
            )
        })
    }
}

pub(in crate::store) trait FromCell: Sized {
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
    u64 => Int(value) value.try_into().ok(),
    chrono::DateTime<chrono::Utc> => Int(millis) Self::from_timestamp_millis(millis),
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

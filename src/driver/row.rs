//! Holds the rows of a result in a form that no driver owns.
//!
//! A value that does not fit the type which the store asks for is an error, never a panic.

use std::time::Duration;

use crate::model::escape::unescape;
use crate::{Error, ErrorKind, Result};

/// One value of a result. A boolean is an `Int`, and text is `Bytes`.
pub enum Cell {
    Null,
    Int(i64),
    Bytes(Vec<u8>),
}

impl Cell {
    /// From a value in PostgreSQL's binary format, which every driver asks for, and the id of its type.
    pub(super) fn from_postgres(type_id: u32, bytes: &[u8]) -> Self {
        const BOOL: u32 = 16;
        const INT8: u32 = 20;
        const INT2: u32 = 21;
        const INT4: u32 = 23;
        const TEXT: u32 = 25;
        const JSON: u32 = 114;
        const VARCHAR: u32 = 1043;
        const JSONB: u32 = 3802;
        match (type_id, bytes) {
            (BOOL | INT2 | INT4 | INT8, [first, rest @ ..]) => {
                Self::Int(rest.iter().fold(first.cast_signed().into(), |number, &byte| number << 8 | i64::from(byte)))
            }
            // A version byte stands before the text of a jsonb.
            (JSONB, [_, text @ ..]) | (TEXT | VARCHAR | JSON, text) => Self::Bytes(unescape(text).into_owned()),
            _ => Self::Bytes(bytes.to_vec()),
        }
    }
}

/// One result row, read from left to right.
#[derive(Default)]
pub struct Row(std::vec::IntoIter<Cell>);

impl FromIterator<Cell> for Row {
    fn from_iter<I: IntoIterator<Item = Cell>>(cells: I) -> Self {
        Self(Vec::from_iter(cells).into_iter())
    }
}

impl Row {
    pub(crate) fn next<T: FromCell>(&mut self) -> Result<T> {
        self.0.next().and_then(T::from_cell).ok_or_else(|| {
            let expected = std::any::type_name::<T>();
            Error::new(
                ErrorKind::Database,
                format!("an oncebox table holds an unexpected value in place of a {expected}"),
            )
        })
    }
}

pub(crate) trait FromCell: Sized {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn postgres_integers_of_each_width_keep_their_sign() {
        let read = |type_id, bytes: &[u8]| i64::from_cell(Cell::from_postgres(type_id, bytes));
        for number in [0, 1, -1, 255, -256, i16::MAX, i16::MIN] {
            let wide = i64::from(number) << 48;
            assert_eq!(read(21, &number.to_be_bytes()), Some(number.into()));
            assert_eq!(read(23, &i32::from(number).to_be_bytes()), Some(number.into()));
            assert_eq!(read(20, &wide.to_be_bytes()), Some(wide));
        }
    }
}

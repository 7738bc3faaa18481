//! What the operator's tools read and change.

pub(crate) mod accounting;
pub(crate) mod audit;
pub(crate) mod counts;
pub(crate) mod dead_letters;
pub(crate) mod events;
pub(crate) mod held;
pub(crate) mod progress;
pub(crate) mod search;
pub(crate) mod selection;

use super::Row;
use crate::Result;

fn key(row: &mut Row) -> Result<Option<String>> {
    Ok(row.next::<Option<Vec<u8>>>()?.as_deref().map(crate::text::bytes_as_text))
}

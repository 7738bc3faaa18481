//! This module writes a command's result to standard output, as text or as JSON.
//!
//! It escapes control characters in both forms, so nothing that is printed can move a terminal's cursor.

use std::io::{Write, stdout};

use comfy_table::Table;
use oncebox::operator::Page;
use serde::Serialize;

use super::escape::{escape_controls, printable};
use super::flags::Paging;
use super::stop::Stop;

const DEFAULT_LIMIT: u32 = 100;

pub struct Output {
    pub json: bool,
}

/// A row of a list.
pub trait Listed: Serialize {
    const HEADER: &[&str];

    fn id(&self) -> i64;
    fn cells(&self) -> Vec<String>;
}

impl Output {
    /// `text` may have line breaks of its own. What it quotes must have passed through [`printable`].
    pub fn print<T: Serialize>(&self, value: &T, text: impl FnOnce(&T) -> String) -> Result<(), Stop> {
        let text = if self.json {
            json(value)?
        } else {
            text(value).split('\n').map(printable).collect::<Vec<_>>().join("\n")
        };
        Ok(writeln!(stdout(), "{text}")?)
    }

    /// JSON is written page by page, so a list of any length takes little memory.
    pub async fn list<T: Listed>(
        &self,
        paging: &Paging,
        fetch: impl AsyncFn(Page) -> oncebox::Result<Vec<T>>,
    ) -> Result<(), Stop> {
        let (mut left, mut after) =
            (paging.limit.unwrap_or(if self.json { u32::MAX } else { DEFAULT_LIMIT }), paging.after);
        let (mut cells, mut separator) = (Vec::new(), "[");
        while left > 0 {
            let page = fetch(after.into_iter().fold(Page::first(left), Page::after)).await?;
            for row in &page {
                if self.json {
                    write!(stdout(), "{}\n{}", std::mem::replace(&mut separator, ","), json(row)?)?;
                } else {
                    cells.push(row.cells());
                }
            }
            after = page.last().map(T::id).filter(|_| page.len() == left.min(Page::MAX) as usize);
            left = if after.is_some() { left - page.len() as u32 } else { 0 };
        }
        match self.json {
            true => writeln!(stdout(), "{}]", if separator == "[" { "[" } else { "\n" })?,
            false if cells.is_empty() => writeln!(stdout(), "none")?,
            false => writeln!(stdout(), "{}", table(T::HEADER, cells))?,
        }
        if let Some(last) = after
            && !fetch(Page::first(1).after(last)).await?.is_empty()
        {
            eprintln!("there are more: add --after {last}");
        }
        Ok(())
    }
}

pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING);
    if !header.is_empty() {
        table.set_header(header);
    }
    table.add_rows(rows.into_iter().map(|row| row.iter().map(|cell| printable(cell)).collect::<Vec<_>>()));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// serde_json escapes only the ASCII controls, and terminals obey the others too.
pub fn json(value: &impl Serialize) -> Result<String, Stop> {
    let text = serde_json::to_string(value).map_err(|error| Stop::Error(error.to_string()))?;
    Ok(escape_controls(&text, |control| format!("\\u{:04x}", u32::from(control))))
}

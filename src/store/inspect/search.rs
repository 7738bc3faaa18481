//! Finds the rows of a [`Selection`].
//!
//! The archive has no index but its id, which keeps publishing fast. So a search walks a table in
//! windows of ids, and no statement outlasts its timeout however large the table is.

use super::selection::Selection;
use crate::store::link::Link;
use crate::store::{Row, Session, Statement, sql};
use crate::{Error, ErrorKind, Result};

const WINDOW: i64 = 200_000;

/// A table, or the part of it that meets `condition`.
#[derive(Clone, Copy)]
pub(crate) struct Rows {
    pub(in crate::store) noun: &'static str,
    pub(in crate::store) table: &'static str,
    pub(in crate::store) condition: &'static str,
    pub(in crate::store) id: &'static str,
    pub(in crate::store) time: &'static str,
    pub(in crate::store) consumer: Option<&'static str>,
    pub(in crate::store) error: Option<&'static str>,
    pub(in crate::store) has_causes: bool,
    /// Whether its rows have a message id and a key.
    pub(in crate::store) has_messages: bool,
    /// Whether they have a partition and an offset.
    pub(in crate::store) has_offsets: bool,
}

pub(crate) const ALERTS: Rows = Rows {
    noun: "alerts",
    table: "oncebox_alert",
    condition: "true",
    id: "id",
    time: "created_at",
    consumer: None,
    error: None,
    has_causes: false,
    has_messages: true,
    has_offsets: false,
};

#[derive(Clone, Copy)]
pub(crate) enum Order {
    OldestAfter(i64),
    NewestFirst,
}

impl Rows {
    /// The table goes by the name `t`. More conditions may be pushed.
    pub(in crate::store) fn select<'a>(&self, columns: &str, selection: &'a Selection) -> Result<Statement<'a>> {
        let Self { noun, table, condition, id, time, .. } = self;
        let Selection {
            ids,
            message_id,
            consumer,
            topic,
            key,
            error,
            cause,
            pattern,
            since,
            until,
            key_or_id,
            partition,
            offsets,
        } = selection;
        let refusal = |name: &str| Error::new(ErrorKind::Refused, format!("{noun} cannot be selected by {name}"));
        if !self.has_messages && (key.is_some() || message_id.is_some()) {
            return Err(refusal("key or message id"));
        }
        if !self.has_offsets && (partition.is_some() || offsets.is_some()) {
            return Err(refusal("partition or offset"));
        }
        let mut select = sql(format!("SELECT {columns} FROM {table} t WHERE {condition}"));
        if let Some(partition) = partition {
            select = select.push(" AND kafka_partition = ?").bind(*partition);
        }
        if let Some(offsets) = offsets {
            select = select.push(" AND kafka_offset BETWEEN ? AND ?").bind(*offsets.start()).bind(*offsets.end());
        }
        if !ids.is_empty() {
            select = select.push(&format!(" AND {id} {{in}} ?")).bind(ids.clone());
        }
        select = match (key, message_id) {
            (Some(key), Some(id)) if *key_or_id => {
                select.push(" AND (message_key = ? OR message_id = ?)").bind(&key[..]).bind(id)
            }
            (Some(key), Some(id)) => select.push(" AND message_key = ? AND message_id = ?").bind(&key[..]).bind(id),
            (Some(key), None) => select.push(" AND message_key = ?").bind(&key[..]),
            (None, Some(id)) => select.push(" AND message_id = ?").bind(id),
            (None, None) => select,
        };
        for (name, value, column) in [
            ("topic", topic, Some("topic")),
            ("consumer", consumer, self.consumer),
            ("cause", cause, self.has_causes.then_some("cause")),
            ("pattern", pattern, self.has_causes.then_some("pattern")),
            ("error", error, self.error),
        ] {
            let Some(value) = value else { continue };
            let column = column.ok_or_else(|| refusal(name))?;
            let test = if name == "error" {
                format!(" AND position(lower(?) IN lower({column})) > 0")
            } else {
                format!(" AND {column} = ?")
            };
            select = select.push(&test).bind(value);
        }
        for (limit, comparison) in [(since, ">="), (until, "<")] {
            if let Some(limit) = limit {
                select = select.push(&format!(" AND {{millis {time}}} {comparison} ?")).bind(limit.timestamp_millis());
            }
        }
        Ok(select)
    }

    pub(crate) async fn find(
        &self,
        link: &mut Link,
        selection: &Selection,
        order: Order,
        limit: usize,
    ) -> Result<Vec<i64>> {
        // A selection that does not fit is refused even if the table is empty.
        self.select("", selection)?;
        let (mut found, mut reached) = match order {
            Order::OldestAfter(id) => (Vec::new(), Some(id)),
            Order::NewestFirst => (Vec::new(), Some(i64::MAX)),
        };
        while let Some(from) = reached.filter(|_| found.len() < limit) {
            let wanted = i64::try_from(limit - found.len()).unwrap_or(i64::MAX);
            let (ids, to) = link.transact(|db| Box::pin(self.window(db, selection, order, from, wanted))).await?;
            found.extend(ids);
            reached = to;
        }
        Ok(found)
    }

    /// Also returns where the window ends, unless no row lies beyond `from`.
    async fn window(
        &self,
        db: &mut dyn Session,
        selection: &Selection,
        order: Order,
        from: i64,
        limit: i64,
    ) -> Result<(Vec<i64>, Option<i64>)> {
        let Self { table, id, .. } = self;
        let (beyond, within, direction, span) = match order {
            Order::OldestAfter(_) => (">", "<=", "ASC", WINDOW),
            Order::NewestFirst => ("<", ">=", "DESC", -WINDOW),
        };
        let first = sql(format!("SELECT {id} FROM {table} WHERE {id} {beyond} ? ORDER BY {id} {direction} LIMIT 1"));
        let Some(first) = db.value::<i64>(first.bind(from)).await? else { return Ok((Vec::new(), None)) };
        let to = first.saturating_add(if selection.ids.is_empty() { span } else { span.saturating_mul(i64::MAX) });
        let range = format!(" AND {id} {beyond} ? AND {id} {within} ? ORDER BY {id} {direction} LIMIT ?");
        let select = self.select(id, selection)?.push(&range).bind(from).bind(to).bind(limit);
        Ok((db.rows(select, Row::next).await?, Some(to)))
    }

    pub(in crate::store) async fn read<T>(
        &self,
        db: &mut dyn Session,
        columns: &str,
        ids: &[i64],
        read: fn(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let Self { table, id, .. } = self;
        let select = sql(format!("SELECT {columns} FROM {table} t WHERE {id} {{in}} ? ORDER BY {id}"));
        db.rows(select.bind(ids.to_vec()), read).await
    }

    /// Locks those of the rows that still meet the condition and that nobody is working on.
    pub(in crate::store) async fn lock(&self, db: &mut dyn Session, ids: &[i64]) -> Result<Vec<i64>> {
        let Self { table, condition, id, .. } = self;
        let select = format!(
            "SELECT {id} FROM {table} t {{by PRIMARY}} WHERE {id} {{in}} ? AND {condition} FOR UPDATE SKIP LOCKED"
        );
        db.rows(sql(select).bind(ids.to_vec()), Row::next).await
    }

    /// A row's headers as JSON, and if asked for its payload.
    pub(crate) async fn content(
        &self,
        db: &mut dyn Session,
        row_id: i64,
        with_payload: bool,
    ) -> Result<Option<Content>> {
        let Self { table, id, .. } = self;
        let select = sql(format!("SELECT headers, CASE WHEN ? THEN payload END FROM {table} WHERE {id} = ?"));
        db.first(select.bind(with_payload).bind(row_id), |row| {
            Ok(Content { headers: row.next()?, payload: row.next()? })
        })
        .await
    }
}

pub(crate) struct Content {
    pub headers: Option<String>,
    pub payload: Option<Vec<u8>>,
}

pub(crate) async fn erase_alerts(db: &mut dyn Session, ids: &[i64]) -> Result<usize> {
    let erase = sql("UPDATE oncebox_alert {by PRIMARY} SET message_key = NULL, detail = 'erased' WHERE id {in} ?");
    db.execute(erase.bind(ids.to_vec())).await
}

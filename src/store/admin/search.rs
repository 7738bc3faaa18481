//! This module finds and reads the rows that a [`Selection`] picks, in any table that a [`Rows`] describes.
//!
//! By default the archive has no index but its id, which keeps publishing fast. So a search walks a table in windows
//! of ids, and no statement outlasts its timeout however large the table is. An index only makes each window quick.

use super::selection::Selection;
use crate::driver::database::Database;
use crate::driver::{Dialect, Row, Session, Statement, sql};
use crate::model::text::bytes_as_text;
use crate::{Error, ErrorKind, Result};

/// How many ids one statement of a search covers.
const WINDOW: i64 = 200_000;

/// A piece of SQL that a constant can hold, since [`sql!`] cannot run in one.
type Fragment = fn() -> Statement<'static>;

/// A table, or the part of it that meets `condition`, with the columns that a [`Selection`] can test.
#[derive(Clone, Copy)]
pub(crate) struct Rows {
    /// What an error message calls these rows.
    pub(in crate::store) noun: &'static str,
    pub(in crate::store) table: Fragment,
    /// It may refer to the table as `t`.
    pub(in crate::store) condition: Fragment,
    /// The primary key.
    pub(in crate::store) id: Fragment,
    /// The column that `since` and `until` test.
    pub(in crate::store) time: Fragment,
    pub(in crate::store) consumer: Option<Fragment>,
    /// The text in which `error` is looked for.
    pub(in crate::store) error: Option<Fragment>,
    /// Whether its rows have a cause and a pattern.
    pub(in crate::store) has_causes: bool,
    /// Whether its rows have a message id and a key.
    pub(in crate::store) has_messages: bool,
    /// Whether they have a partition and an offset.
    pub(in crate::store) has_offsets: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Order {
    OldestAfter(i64),
    NewestFirst,
}

impl Rows {
    /// Selects `columns` of the rows that match, from the table under the name `t`. More conditions may be appended.
    pub(super) fn select<'a>(&self, columns: Statement<'a>, selection: &'a Selection) -> Result<Statement<'a>> {
        let Self { noun, table, condition, id, time, .. } = self;
        let Selection {
            ids,
            message_ids,
            consumer,
            topic,
            key,
            is_key_typed: _,
            encoded_keys,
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
        if !self.has_messages && (key.is_some() || !message_ids.is_empty()) {
            return Err(refusal("key or message id"));
        }
        if !self.has_offsets && (partition.is_some() || offsets.is_some()) {
            return Err(refusal("partition or offset"));
        }
        let mut conditions = vec![condition()];
        conditions.extend(partition.map(|number| sql!("kafka_partition = ?", number)));
        conditions.extend(offsets.as_ref().map(|it| sql!("kafka_offset BETWEEN ? AND ?", *it.start(), *it.end())));
        if !ids.is_empty() {
            conditions.push(sql!("? {in} ?", id(), ids.clone()));
        }
        let any_of = |each: Vec<Statement<'a>>| (!each.is_empty()).then(|| sql!("(?)", Statement::join(each, " OR ")));
        let by_key: Vec<_> = key.iter().chain(encoded_keys).map(|key| has_key(key)).collect();
        let by_id: Vec<_> = message_ids.iter().map(|id| sql!("?", id)).collect();
        let by_id =
            Vec::from_iter((!by_id.is_empty()).then(|| sql!("message_id IN (?)", Statement::join(by_id, ", "))));
        match key_or_id {
            true => conditions.extend(any_of([by_key, by_id].concat())),
            false => conditions.extend([by_key, by_id].into_iter().filter_map(any_of)),
        }
        for (name, value, column) in [
            ("topic", topic, Some(sql!("topic"))),
            ("consumer", consumer, self.consumer.map(|column| column())),
            ("cause", cause, self.has_causes.then(|| sql!("cause"))),
            ("pattern", pattern, self.has_causes.then(|| sql!("pattern"))),
        ] {
            let Some(value) = value else { continue };
            conditions.push(sql!("? = ?", column.ok_or_else(|| refusal(name))?, value));
        }
        if let Some(text) = error {
            let column = self.error.ok_or_else(|| refusal("error"))?;
            conditions.push(sql!("position(lower(?) IN lower(?)) > 0", text, column()));
        }
        conditions.extend(since.map(|since| sql!("{millis ?} >= ?", time(), since.timestamp_millis())));
        conditions.extend(until.map(|until| sql!("{millis ?} < ?", time(), until.timestamp_millis())));
        Ok(sql!("SELECT ? FROM ? t WHERE ?", columns, table(), Statement::join(conditions, " AND ")))
    }

    /// Returns the ids of up to `limit` rows that match. Each window has a transaction of its own.
    pub(crate) async fn find(
        &self,
        database: &mut Database,
        selection: &Selection,
        order: Order,
        limit: usize,
    ) -> Result<Vec<i64>> {
        // A selection that does not fit is refused even if the table is empty.
        self.select(sql!(""), selection)?;
        let (mut found, mut reached) = match order {
            Order::OldestAfter(id) => (Vec::new(), Some(id)),
            Order::NewestFirst => (Vec::new(), Some(i64::MAX)),
        };
        while let Some(from) = reached.filter(|_| found.len() < limit) {
            let wanted = i64::try_from(limit - found.len()).unwrap_or(i64::MAX);
            let (ids, to) = database.transact(|db| Box::pin(self.window(db, selection, order, from, wanted))).await?;
            found.extend(ids);
            reached = to;
        }
        Ok(found)
    }

    /// Returns the matching ids in the next window beyond `from`, and where it ends, unless no row lies beyond `from`.
    async fn window(
        &self,
        db: &mut dyn Session,
        selection: &Selection,
        order: Order,
        from: i64,
        limit: i64,
    ) -> Result<(Vec<i64>, Option<i64>)> {
        let Self { table, id, .. } = self;
        let (beyond, order_by, span) = match order {
            Order::OldestAfter(_) => (sql!("? > ?", id(), from), sql!("? ASC", id()), WINDOW),
            Order::NewestFirst => (sql!("? < ?", id(), from), sql!("? DESC", id()), -WINDOW),
        };
        let first = sql!("SELECT ? FROM ? WHERE ? ORDER BY ? LIMIT 1", id(), table(), beyond.clone(), order_by.clone());
        let Some(first) = db.value::<i64>(first.uncached()).await? else { return Ok((Vec::new(), None)) };
        let to = first.saturating_add(if selection.ids.is_empty() { span } else { span.saturating_mul(i64::MAX) });
        let within = match order {
            Order::OldestAfter(_) => sql!("? <= ?", id(), to),
            Order::NewestFirst => sql!("? >= ?", id(), to),
        };
        if matches!(db.dialect(), Dialect::Postgres) {
            // Only a bitmap scan joins two indexes for "this key or this id", and oncebox's transactions turn it off.
            db.run_script("SET LOCAL enable_bitmapscan = on").await?;
        }
        let select =
            sql!("? AND ? AND ? ORDER BY ? LIMIT ?", self.select(id(), selection)?, beyond, within, order_by, limit);
        Ok((db.rows(select, Row::next).await?, Some(to)))
    }

    /// Returns those of `ids` whose rows match.
    pub(super) async fn matching(
        &self,
        db: &mut dyn Session,
        selection: &Selection,
        ids: Vec<i64>,
    ) -> Result<Vec<i64>> {
        let select = sql!("? AND ? {in} ?", self.select((self.id)(), selection)?, (self.id)(), ids);
        db.rows(select.uncached(), Row::next).await
    }

    /// Reads `columns` of the rows with these ids, whether or not they still meet the condition.
    pub(in crate::store) async fn read<T>(
        &self,
        db: &mut dyn Session,
        columns: Statement<'_>,
        ids: &[i64],
        read: fn(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let Self { table, id, .. } = self;
        let select = sql!("SELECT ? FROM ? t WHERE ? {in} ? ORDER BY ?", columns, table(), id(), ids.to_vec(), id());
        db.rows(select.uncached(), read).await
    }

    /// A row's topic, its headers as JSON, and if asked for its payload.
    pub(crate) async fn content(
        &self,
        db: &mut dyn Session,
        row_id: i64,
        with_payload: bool,
    ) -> Result<Option<Content>> {
        let Self { table, id, .. } = self;
        let select = sql!(
            "SELECT topic, headers, CASE WHEN ? THEN payload END FROM ? WHERE ? = ?",
            with_payload,
            table(),
            id(),
            row_id
        );
        db.first(select.uncached(), |row| {
            Ok(Content { topic: row.next()?, headers: row.next()?, payload: row.next()? })
        })
        .await
    }
}

/// An index cannot hold a key of any length, so PostgreSQL's have its start, and a query must name that to use them.
fn has_key(key: &[u8]) -> Statement<'_> {
    sql!("message_key = ? AND substr(message_key, 1, 200) = ?", key, &key[..key.len().min(200)])
}

pub(crate) struct Content {
    pub topic: String,
    pub headers: Option<String>,
    pub payload: Option<Vec<u8>>,
}

/// Reads the next column as a message key, in the form that reports show.
pub(in crate::store) fn shown_key(row: &mut Row) -> Result<Option<String>> {
    Ok(row.next::<Option<Vec<u8>>>()?.as_deref().map(bytes_as_text))
}

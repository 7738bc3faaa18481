//! This module has a relay's read of the outbox on MySQL, which has no stored function for it.
//!
//! The row for a held key has no topic, and its id is that of the first row that holds the key. MySQL has no floor,
//! so [`ids_left_out`] finds the ranges of ids that a read can skip instead.

use std::ops::RangeInclusive;

use super::found::from_json;
use super::request::{Filter, Read};
use crate::Result;
use crate::driver::{Dialect, Session, Statement, sql};
use crate::store::outbox::id_ranges::among;
use crate::store::outbox::lanes::lane_mask;

/// How many ids [`ids_left_out`] looks at in one statement.
const IDS_PER_SEARCH: i64 = 65_536;

pub(super) fn statement<'a>(read: &'a Read<'_>, left_out_topics: &'a str, finds_held_keys: bool) -> Statement<'a> {
    // The blobs are joined last, or MySQL would copy them into a temporary table.
    let events_and_table_state = sql!(
        "WITH events AS (
             SELECT id, key_hash, sum(size) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) - size AS bytes_before
             FROM (SELECT id, size, {key-hash} AS key_hash FROM oncebox_outbox o {by oncebox_outbox_set_aside}
                   WHERE set_aside = 0 AND state = 'PENDING' AND (? >> lane) & 1 = 1 AND NOT ?
                     ?
                   ORDER BY id LIMIT ?) oldest)
         SELECT NULL, o.id, key_hash, topic, {fingerprint}, lane, size, {millis coalesce(first_enqueued_at, enqueued_at)},
                attempts, first_enqueued_at IS NOT NULL, retry_at > {now}, false, message_id, event_type,
                message_key, CASE WHEN size <= ? THEN payload END, CASE WHEN size <= ? THEN headers END
         FROM events STRAIGHT_JOIN oncebox_outbox o {by PRIMARY} ON o.id = events.id WHERE bytes_before < ?
         UNION ALL
         SELECT cast(json_object('id_generation', {server}, 'has_set_aside', ?, 'has_refused', ?) AS char),
                NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL",
        lane_mask(read.lanes),
        among(&read.in_memory),
        filter_conditions(read, left_out_topics),
        read.max_rows,
        read.max_bytes,
        read.max_bytes,
        read.max_bytes,
        any_set_aside(),
        any_refused()
    );
    if !finds_held_keys {
        return events_and_table_state;
    }
    sql!("? UNION ALL ?", events_and_table_state, held_keys(read.hold_key_behind_dead)).uncached()
}

/// The conditions of the read's [`Filter`], each after an AND. Most reads have none.
fn filter_conditions<'a>(read: &'a Read<'_>, left_out_topics: &'a str) -> Statement<'a> {
    let Filter { only_topic, only_keys, left_out_keys, .. } = &read.filter;
    if only_topic.is_none() && left_out_topics.is_empty() && left_out_keys.is_empty() {
        return sql!("");
    }
    let conditions = sql!(
        "AND NOT find_in_set(topic, ?) AND topic = coalesce(?, topic)
         AND (? OR {key-hash} NOT IN ?) AND (? OR {key-hash} IN ?) ?",
        left_out_topics,
        only_topic.as_deref(),
        left_out_keys.is_empty(),
        left_out_keys.clone(),
        only_keys.is_empty(),
        only_keys.clone(),
        outside(&read.skipped)
    );
    conditions.uncached()
}

/// For each key in `events`, its first row that is set aside, and with `hold_key_behind_dead` its first DEAD row.
fn held_keys(hold_key_behind_dead: bool) -> Statement<'static> {
    // An ORDER BY with fewer columns would sort all of a key's rows.
    sql!(
        "SELECT NULL, (SELECT id FROM oncebox_outbox {by oncebox_outbox_set_aside}
                       WHERE set_aside = key_hash AND state = 'PENDING'
                       ORDER BY set_aside, state, id LIMIT 1) AS holder,
                key_hash, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL
         FROM (SELECT DISTINCT key_hash FROM events WHERE ?) k HAVING holder IS NOT NULL
         UNION ALL
         SELECT NULL, (SELECT min(dead.id) FROM oncebox_outbox o {by PRIMARY}
                       STRAIGHT_JOIN oncebox_outbox dead {by oncebox_outbox_refused}
                           ON dead.refused_key = crc32(o.message_key) AND dead.state = 'DEAD'
                          AND dead.message_key = o.message_key AND dead.topic = o.topic
                       WHERE o.id = k.id) AS holder,
                key_hash, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL
         FROM (SELECT key_hash, min(id) AS id FROM events WHERE ? AND ? GROUP BY key_hash) k HAVING holder IS NOT NULL",
        any_set_aside(),
        hold_key_behind_dead,
        any_refused()
    )
}

fn any_set_aside() -> Statement<'static> {
    sql!("(SELECT 1 FROM oncebox_outbox {by oncebox_outbox_set_aside} WHERE set_aside > 0 LIMIT 1) IS NOT NULL")
}

fn any_refused() -> Statement<'static> {
    sql!("(SELECT 1 FROM oncebox_outbox {by oncebox_outbox_refused} WHERE refused_key >= 0 LIMIT 1) IS NOT NULL")
}

/// Conditions that exclude these ids, each after an AND. A statement that has them is not cached.
fn outside(ranges: &[RangeInclusive<i64>]) -> Statement<'static> {
    let condition = |range: &RangeInclusive<i64>| {
        sql!("AND id NOT BETWEEN ? AND ?", Statement::literal(*range.start()), Statement::literal(*range.end()))
    };
    Statement::join(ranges.iter().map(condition), " ")
}

/// The ids that `filter` leaves out, in order, within a stretch that starts at the first row
/// after `after` that a read would walk. Returns them with the stretch's end, or `None` if there is no such row.
pub(crate) async fn ids_left_out(
    db: &mut dyn Session,
    filter: &Filter,
    after: i64,
    skipped: &[RangeInclusive<i64>],
) -> Result<Option<(Vec<i64>, i64)>> {
    let first = match db.dialect() {
        // There the floor keeps a read from walking these rows.
        Dialect::Postgres => return Ok(None),
        Dialect::Mysql => sql!(
            "SELECT id FROM oncebox_outbox {by oncebox_outbox_set_aside}
             WHERE set_aside = 0 AND state = 'PENDING' AND id > ? ? ORDER BY id LIMIT 1",
            after,
            outside(skipped)
        ),
    };
    let Some(first) = db.value::<i64>(first).await? else { return Ok(None) };
    let (last, topics) = (first.saturating_add(IDS_PER_SEARCH), filter.left_out_topics.join(","));
    let select = sql!(
        "SELECT cast(coalesce(json_arrayagg(id), '[]') AS char) FROM oncebox_outbox o {by PRIMARY}
         WHERE id BETWEEN ? AND ? AND (find_in_set(topic, ?) OR {key-hash} IN ?) ?",
        first,
        last,
        &topics,
        filter.left_out_keys.clone(),
        outside(skipped)
    );
    let mut ids: Vec<i64> = from_json(&db.value::<String>(select).await?.unwrap_or_default())?;
    ids.sort_unstable();
    Ok(Some((ids, last)))
}

//! The read on MySQL. Beside the survey and the events, as PostgreSQL's `oncebox_read_outbox` gives them, it has a
//! row with no topic for each of their keys that is held, whose id is that of the first row that holds it.

use std::ops::RangeInclusive;

use super::{Filter, Read, from_json};
use crate::Result;
use crate::store::lanes::lane_mask;
use crate::store::{Dialect, Session, Statement, sql};

/// How many ids [`ids_left_out`] looks at in one statement.
const IDS_PER_LOOK: i64 = 65_536;

macro_rules! any_set_aside {
    () => {
        "(SELECT 1 FROM oncebox_outbox {by oncebox_outbox_set_aside} WHERE set_aside > 0 LIMIT 1) IS NOT NULL"
    };
}

macro_rules! any_refused {
    () => {
        "(SELECT 1 FROM oncebox_outbox {by oncebox_outbox_refused} WHERE refused_key >= 0 LIMIT 1) IS NOT NULL"
    };
}

// The blobs are joined last, or MySQL would copy them into a temporary table. More conditions take the place of FILTER.
const EVENTS_AND_SURVEY: &str = concat!(
    "WITH events AS (
         SELECT id, key_hash, sum(size) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) - size AS bytes_before
         FROM (SELECT id, size, {key-hash} AS key_hash FROM oncebox_outbox o {by oncebox_outbox_set_aside}
               WHERE set_aside = 0 AND state = 'PENDING' AND (? >> lane) & 1 = 1 AND id NOT IN ? /* FILTER */
               ORDER BY id LIMIT ?) oldest)
     SELECT NULL, o.id, key_hash, topic, lane, attempts, size, {millis coalesce(first_enqueued_at, enqueued_at)},
            first_enqueued_at IS NOT NULL, retry_at IS NULL OR retry_at <= {now}, false, message_id, event_type,
            message_key, CASE WHEN size <= ? THEN payload END, CASE WHEN size <= ? THEN headers END
     FROM events STRAIGHT_JOIN oncebox_outbox o {by PRIMARY} ON o.id = events.id WHERE bytes_before < ?
     UNION ALL
     SELECT cast(json_object('origin', {server}, 'has_set_aside', ",
    any_set_aside!(),
    ", 'has_refused', ",
    any_refused!(),
    ") AS char), NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL"
);

// An ORDER BY with fewer columns would sort all of a key's rows.
const HOLDERS: &str = concat!(
    " UNION ALL
     SELECT NULL, (SELECT id FROM oncebox_outbox {by oncebox_outbox_set_aside}
                   WHERE set_aside = key_hash AND state = 'PENDING' ORDER BY set_aside, state, id LIMIT 1) AS holder,
            key_hash, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL
     FROM (SELECT DISTINCT key_hash FROM events WHERE ",
    any_set_aside!(),
    ") k HAVING holder IS NOT NULL
     UNION ALL
     SELECT NULL, (SELECT min(dead.id) FROM oncebox_outbox o {by PRIMARY}
                   STRAIGHT_JOIN oncebox_outbox dead {by oncebox_outbox_refused}
                       ON dead.refused_key = crc32(o.message_key) AND dead.state = 'DEAD'
                      AND dead.message_key = o.message_key AND dead.topic = o.topic
                   WHERE o.id = k.id) AS holder,
            key_hash, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL
     FROM (SELECT key_hash, min(id) AS id FROM events WHERE ? AND ",
    any_refused!(),
    " GROUP BY key_hash) k HAVING holder IS NOT NULL"
);

pub(super) fn statement<'a>(read: &'a Read<'_>, left_out_topics: &'a str, finds_holders: bool) -> Statement<'a> {
    let Filter { only_topic, only_keys, left_out_keys, .. } = &read.filter;
    let among = |select| Statement::bind(select, lane_mask(read.lanes)).bind(read.loaded.clone());
    let select = if only_topic.is_none() && left_out_topics.is_empty() && left_out_keys.is_empty() {
        among(sql(EVENTS_AND_SURVEY))
    } else {
        let filter = "AND NOT find_in_set(topic, ?) AND topic = coalesce(?, topic)
                      AND (? OR {key-hash} NOT IN ?) AND (? OR {key-hash} IN ?)";
        let select =
            among(sql(EVENTS_AND_SURVEY.replace("/* FILTER */", &(filter.to_owned() + &outside(&read.skipped)))));
        let select = select.bind(left_out_topics).bind(only_topic.as_deref());
        select
            .bind(left_out_keys.is_empty())
            .bind(left_out_keys.clone())
            .bind(only_keys.is_empty())
            .bind(only_keys.clone())
    };
    let select = select.bind(read.max_rows).bind(read.max_bytes).bind(read.max_bytes).bind(read.max_bytes);
    if finds_holders { select.push(HOLDERS).bind(read.hold_key_behind_dead) } else { select }
}

fn outside(ranges: &[RangeInclusive<i64>]) -> String {
    ranges.iter().map(|range| format!(" AND id NOT BETWEEN {} AND {}", range.start(), range.end())).collect()
}

/// The ids that `filter` leaves out, in order, within a stretch that starts at the first row
/// after `after` that a read would walk. Returns them with the stretch's end, or `None` if there is no such row.
pub(crate) async fn ids_left_out(
    db: &mut dyn Session,
    filter: &Filter,
    after: i64,
    skipped: &[RangeInclusive<i64>],
) -> Result<Option<(Vec<i64>, i64)>> {
    // PostgreSQL has its floor.
    if db.dialect() == Dialect::Postgres {
        return Ok(None);
    }
    let first = sql("SELECT id FROM oncebox_outbox {by oncebox_outbox_set_aside}
         WHERE set_aside = 0 AND state = 'PENDING' AND id > ?");
    let first = first.push(&outside(skipped)).push(" ORDER BY id LIMIT 1").bind(after);
    let Some(first) = db.value::<i64>(first).await? else { return Ok(None) };
    let (last, topics) = (first.saturating_add(IDS_PER_LOOK), filter.left_out_topics.join(","));
    let select = sql("SELECT cast(coalesce(json_arrayagg(id), '[]') AS char) FROM oncebox_outbox o {by PRIMARY}
         WHERE id BETWEEN ? AND ? AND (find_in_set(topic, ?) OR {key-hash} IN ?)");
    let select = select.push(&outside(skipped));
    let listed = db.value::<String>(select.bind(first).bind(last).bind(&topics).bind(filter.left_out_keys.clone()));
    let mut ids: Vec<i64> = from_json(&listed.await?.unwrap_or_default())?;
    ids.sort_unstable();
    Ok(Some((ids, last)))
}

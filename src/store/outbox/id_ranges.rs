//! Names many outbox rows to MySQL by their ranges of ids, which costs it a third less than a list of them.

use crate::driver::{Statement, sql};

/// A shorter run of ids is listed.
const SHORTEST_RANGE: usize = 16;

/// A condition that `id` is one of these.
///
/// A scan reads one row past the end of a range, and a DELETE would wait if a business transaction has yet to commit
/// that. So the last id of each run is listed, and is that row.
pub(super) fn among(ids: &[i64]) -> Statement<'static> {
    let (mut ids, mut listed, mut conditions) = (ids.to_vec(), Vec::new(), Vec::new());
    ids.sort_unstable();
    for run in ids.chunk_by(|id, next| id + 1 == *next) {
        match *run {
            [first, .., last] if run.len() >= SHORTEST_RANGE => {
                conditions.push(sql!("id BETWEEN ? AND ?", Statement::literal(first), Statement::literal(last - 1)));
                listed.push(last);
            }
            _ => listed.extend(run),
        }
    }
    if conditions.is_empty() {
        return sql!("(id {in} ?)", listed);
    }
    sql!("(id {in} ? OR ?)", listed, Statement::join(conditions, " OR "))
}

//! Says which SQL a connection speaks, and defines the template words that let most statements be written once.
//!
//! Whatever differs between PostgreSQL and MySQL is a `match` on [`Dialect`] with an arm for each. The type has no
//! `==`, so the compiler finds every such place. A template word is a name for a difference that many statements share.

/// The database that a connection leads to.
#[derive(Debug, Clone, Copy)]
pub enum Dialect {
    Postgres,
    Mysql,
}

/// Stands in a template as `{name}` or `{name argument}`. Its SQL has [`ARGUMENT`] where the argument goes.
struct Word {
    name: &'static str,
    postgres: &'static str,
    mysql: &'static str,
}

const ARGUMENT: &str = "<argument>";

const WORDS: &[Word] = &[
    // The database's clock.
    Word { name: "now", postgres: "now()", mysql: "utc_timestamp(6)" },
    // The same clock when this statement began. On PostgreSQL `now` is when its transaction began.
    Word { name: "statement-time", postgres: "statement_timestamp()", mysql: "utc_timestamp(6)" },
    // A time in epoch milliseconds, rounded up.
    Word {
        name: "millis",
        postgres: "ceil(date_part('epoch', <argument>) * 1000)::bigint",
        mysql: "((timestampdiff(MICROSECOND, '1970-01-01', <argument>) + 999) DIV 1000)",
    },
    // Stands before a bound list.
    Word { name: "in", postgres: "= ANY", mysql: "IN" },
    // Follows a table's name, and names an index. Without it MySQL may scan a small table, and lock rows on the way.
    Word { name: "by", postgres: "", mysql: "FORCE INDEX (<argument>)" },
    // Follows an INSERT, names its key, and stands before the assignments.
    Word { name: "or-update", postgres: "ON CONFLICT (<argument>) DO UPDATE SET", mysql: "ON DUPLICATE KEY UPDATE" },
    // The lane of the outbox row `o`.
    Word { name: "lane", postgres: "oncebox_lane_of(o.message_key, o.id)", mysql: "o.lane" },
    // A positive hash of the topic and key of the outbox row `o`, or its id if it has no key.
    Word {
        name: "key-hash",
        postgres: "oncebox_key_hash(o.topic, o.message_key, o.id)",
        mysql: "coalesce(cast((crc32(o.message_key) << 31) ^ crc32(concat(reverse(o.message_key), o.topic)) | 1
                              AS SIGNED), o.id)",
    },
    // A hash of the id, the message id and the enqueue time of the outbox row `o`. On MySQL it is not negative.
    Word {
        name: "fingerprint",
        postgres: "oncebox_fingerprint(o.id, o.message_id, o.enqueued_at)",
        mysql: "cast(((crc32(o.message_id) << 31) ^ timestampdiff(MICROSECOND, '1970-01-01', o.enqueued_at) ^ o.id)
                     & 9223372036854775807 AS SIGNED)",
    },
    // A text. On PostgreSQL, computing it gives the rest of the transaction the usual `enable_seqscan`.
    Word { name: "usual-planner", postgres: "set_config('enable_seqscan', NULL, true)", mysql: "''" },
    // A number for this run of this server. MySQL has its start time only in `uuid_short`, where 16 million calls
    // add a second. That passes for a restart, which does no harm.
    Word {
        name: "server",
        postgres: "(date_part('epoch', pg_postmaster_start_time()) * 1000000)::bigint",
        mysql: "cast((uuid_short() >> 24) ^ (crc32(@@server_uuid) << 31) AS SIGNED)",
    },
];

/// A piece of a template whose words are spelled out.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Piece<'s> {
    Sql(&'s str),
    /// A `?`.
    Placeholder,
}

impl Dialect {
    /// Spells out the words of a template that has passed [`count_placeholders`], and splits it at each `?`.
    pub(super) fn expand<E>(
        self,
        mut template: &str,
        visit: &mut impl FnMut(Piece<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        while let Some(at) = template.bytes().position(|byte| matches!(byte, b'?' | b'{')) {
            visit(Piece::Sql(&template[..at]))?;
            let rest = &template[at + 1..];
            let Some((word, end)) = word_at(template.as_bytes(), at) else {
                visit(Piece::Placeholder)?;
                template = rest;
                continue;
            };
            let sql = match self {
                Self::Postgres => word.postgres,
                Self::Mysql => word.mysql,
            };
            match sql.split_once(ARGUMENT) {
                Some((before, after)) => {
                    visit(Piece::Sql(before))?;
                    self.expand(template[at + 1 + word.name.len()..end].trim_start(), visit)?;
                    visit(Piece::Sql(after))?;
                }
                None => visit(Piece::Sql(sql))?,
            }
            template = &template[end + 1..];
        }
        visit(Piece::Sql(template))
    }
}

/// How many `?` a template has, or `None` if a `{` starts no known word. [`sql!`](super::sql) runs this while compiling.
pub(crate) const fn count_placeholders(template: &str) -> Option<usize> {
    let (bytes, mut at, mut count) = (template.as_bytes(), 0, 0);
    while at < bytes.len() {
        match bytes[at] {
            b'?' => count += 1,
            b'{' if word_at(bytes, at).is_none() => return None,
            _ => {}
        }
        at += 1;
    }
    Some(count)
}

/// The word whose `{` is at `start`, and where its `}` is.
const fn word_at(template: &[u8], start: usize) -> Option<(&'static Word, usize)> {
    if template[start] != b'{' {
        return None;
    }
    let (mut end, mut depth) = (start, 1);
    while depth > 0 {
        end += 1;
        if end == template.len() {
            return None;
        }
        match template[end] {
            b'{' => depth += 1,
            b'}' => depth -= 1,
            _ => {}
        }
    }
    let mut index = 0;
    while index < WORDS.len() {
        let (name, mut same) = (WORDS[index].name.as_bytes(), 0);
        // No name has a `}`, so this stays inside the braces.
        while same < name.len() && name[same] == template[start + 1 + same] {
            same += 1;
        }
        if same == name.len() && matches!(template[start + 1 + same], b' ' | b'}') {
            return Some((&WORDS[index], end));
        }
        index += 1;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placeholders_are_counted_and_an_unknown_or_unclosed_word_is_refused() {
        assert_eq!(
            count_placeholders("SELECT {millis {now}} - {millis ?} FROM t {by PRIMARY} WHERE id {in} ?"),
            Some(2)
        );
        for template in ["{nov}", "{nowhere}", "{now", "{millis {nov}}", "{}", "{"] {
            assert_eq!(count_placeholders(template), None, "{template}");
        }
    }
}

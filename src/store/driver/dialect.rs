//! The words that differ between databases, so that most statements are written once.

/// Which SQL a connection speaks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Postgres,
    Mysql,
}

/// A piece of a statement's text.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Part<'s> {
    Sql(&'s str),
    Value,
}

impl Dialect {
    pub(in crate::store) fn pick<T>(self, postgres: T, mysql: T) -> T {
        match self {
            Self::Postgres => postgres,
            Self::Mysql => mysql,
        }
    }

    /// Splits `text` at each `?`, and spells out each `{word}` or `{word argument}`.
    pub(super) fn walk<E>(self, mut text: &str, visit: &mut impl FnMut(Part<'_>) -> Result<(), E>) -> Result<(), E> {
        while let Some(at) = text.bytes().position(|byte| matches!(byte, b'?' | b'{')) {
            visit(Part::Sql(&text[..at]))?;
            let (mark, rest) = text[at..].split_at(1);
            if mark == "?" {
                visit(Part::Value)?;
                text = rest;
            } else {
                let (word, rest) = rest.split_once('}').unwrap_or((rest, ""));
                self.spell(word).into_iter().try_for_each(|sql| visit(Part::Sql(sql)))?;
                text = rest;
            }
        }
        visit(Part::Sql(text))
    }

    fn spell(self, word: &str) -> [&str; 3] {
        let now = self.pick("now()", "utc_timestamp(6)");
        match word.split_once(' ').unwrap_or((word, "")) {
            ("now", _) => [now, "", ""],
            // Of the outbox row `o`.
            ("lane", _) => [self.pick("oncebox_lane_of(o.message_key, o.id)", "o.lane"), "", ""],
            // A positive hash of the topic and key of the outbox row `o`, or its id if it has no key.
            ("key-hash", _) => [
                self.pick(
                    "oncebox_key_hash(o.topic, o.message_key, o.id)",
                    "coalesce(cast((crc32(o.message_key) << 31) ^ crc32(concat(reverse(o.message_key), o.topic)) | 1
                                   AS SIGNED), o.id)",
                ),
                "",
                "",
            ],
            // A number for this run of this server. MySQL has its start time only in `uuid_short`,
            // where 16 million calls add a second. That passes for a restart, which does no harm.
            ("server", _) => [
                self.pick(
                    "(date_part('epoch', pg_postmaster_start_time()) * 1000000)::bigint",
                    "cast((uuid_short() >> 24) ^ (crc32(@@server_uuid) << 31) AS SIGNED)",
                ),
                "",
                "",
            ],
            // Before a bound list.
            ("in", _) => [self.pick("= ANY", "IN"), "", ""],
            // A column's time, or `now`, in epoch milliseconds, rounded up.
            ("millis", time) => [
                self.pick("ceil(date_part('epoch', ", "((timestampdiff(MICROSECOND, '1970-01-01', "),
                if time == "now" { now } else { time },
                self.pick(") * 1000)::bigint", ") + 999) DIV 1000)"),
            ],
            // After an INSERT with this key, before the assignments.
            ("or-update", key) => {
                self.pick(["ON CONFLICT (", key, ") DO UPDATE SET"], ["ON DUPLICATE KEY UPDATE", "", ""])
            }
            // After a table's name. Without it MySQL may scan a small table, and lock on the way.
            ("by", index) => self.pick(["", "", ""], ["FORCE INDEX (", index, ")"]),
            _ => [word, "", ""],
        }
    }
}

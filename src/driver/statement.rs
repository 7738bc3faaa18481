//! Holds a statement with its values in a form that no driver owns.
//!
//! Every statement comes from [`sql!`], so a missing value or an unknown template word stops the build. A user's text
//! can only be a bound value, and never becomes part of the SQL.

use std::borrow::Cow;
use std::convert::Infallible;
use std::time::Duration;

use super::dialect::{Dialect, Piece};

/// Makes a [`Statement`] from a constant template and one argument for each of its `?`.
///
/// An argument is a value to bind, or another statement, whose SQL then takes the place of the `?`. A template with
/// an unknown word, or with another number of `?`, does not compile.
macro_rules! sql {
    ($template:expr $(, $argument:expr)* $(,)?) => {{
        const {
            let Some(placeholders) = $crate::driver::dialect::count_placeholders($template) else {
                panic!("the template has an unknown word in braces")
            };
            assert!(placeholders == <[&str]>::len(&[$(stringify!($argument)),*]), "each `?` needs one argument");
        }
        $crate::driver::Statement::new($template, [$($crate::driver::statement::Argument::from($argument)),*])
    }};
}
pub(crate) use sql;

/// SQL with a `?` for each bound value, and template words in braces. A connection keeps it prepared.
#[derive(Clone)]
pub struct Statement<'a> {
    sql: Cow<'static, str>,
    binds: Vec<Bind<'a>>,
    is_cached: bool,
}

/// What takes the place of a `?`.
pub(crate) enum Argument<'a> {
    Value(Bind<'a>),
    Sql(Statement<'a>),
}

/// A value, and what the SQL makes of it.
#[derive(Clone)]
pub(crate) struct Bind<'a>(Value<'a>, Meaning);

/// All that an adapter must be able to bind.
#[derive(Clone)]
pub(crate) enum Value<'a> {
    Bool(bool),
    Int(Option<i64>),
    Text(Option<Cow<'a, str>>),
    Bytes(Option<&'a [u8]>),
    /// Only PostgreSQL's adapters get one. MySQL has no arrays, so there the list is written into the SQL.
    Ints(Vec<i64>),
}

#[derive(Clone, Copy)]
enum Meaning {
    Itself,
    Json,
    /// Milliseconds, to add to a time.
    Interval,
}

/// A piece of a statement, as an adapter hands it to its driver.
pub(super) enum Part<'sql, 's, 'a> {
    Sql(&'sql str),
    Value(&'s Value<'a>),
}

/// JSON text, which PostgreSQL takes as `jsonb`.
pub(crate) fn json<'a>(text: impl Into<Option<&'a str>>) -> Bind<'a> {
    Bind(Value::Text(text.into().map(Cow::Borrowed)), Meaning::Json)
}

impl<'a> Statement<'a> {
    /// Only [`sql!`] calls this, once it has checked the template.
    pub(crate) fn new<const N: usize>(template: &'static str, arguments: [Argument<'a>; N]) -> Self {
        let is_plain = arguments.iter().all(|argument| matches!(argument, Argument::Value(_)));
        let sql = if is_plain { template } else { "" };
        let mut statement = Self { sql: sql.into(), binds: Vec::with_capacity(N), is_cached: true };
        let mut texts = template.split('?').filter(|_| !is_plain);
        for argument in arguments {
            statement.extend_sql(texts.next());
            match argument {
                Argument::Value(value) => {
                    statement.extend_sql((!is_plain).then_some("?"));
                    statement.binds.push(value);
                }
                Argument::Sql(inner) => statement = statement.append(inner),
            }
        }
        statement.extend_sql(texts.next());
        statement
    }

    fn extend_sql(&mut self, text: Option<&str>) {
        text.into_iter().for_each(|text| self.sql.to_mut().push_str(text));
    }

    /// A number that is written into the SQL, so that the planner sees it.
    pub(crate) fn literal(number: i64) -> Self {
        Self { sql: number.to_string().into(), binds: Vec::new(), is_cached: false }
    }

    /// The parts with `separator` between them. Their number varies, so the result is [not cached](Self::uncached).
    pub(crate) fn join(parts: impl IntoIterator<Item = Self>, separator: &'static str) -> Self {
        let mut joined = Self { sql: "".into(), binds: Vec::new(), is_cached: false };
        for (index, part) in parts.into_iter().enumerate() {
            joined.extend_sql((index > 0).then_some(separator));
            joined = joined.append(part);
        }
        joined
    }

    pub(crate) fn append(mut self, more: Self) -> Self {
        self.sql.to_mut().push_str(&more.sql);
        self.binds.extend(more.binds);
        self.is_cached &= more.is_cached;
        self
    }

    /// Has it prepared and planned anew for each run: for SQL with endless variants, or whose best plan depends on its values.
    pub(crate) fn uncached(self) -> Self {
        Self { is_cached: false, ..self }
    }
}

/// What the adapters see.
impl<'a> Statement<'a> {
    pub(super) fn is_cached(&self, dialect: Dialect) -> bool {
        let has_list = || self.binds.iter().any(|bind| matches!(&bind.0, Value::Ints(list) if !list.is_empty()));
        match dialect {
            Dialect::Postgres => self.is_cached,
            Dialect::Mysql => self.is_cached && !has_list(),
        }
    }

    /// Visits the SQL and the values in their order.
    pub(super) fn walk<'s, E>(
        &'s self,
        dialect: Dialect,
        mut visit: impl FnMut(Part<'_, 's, 'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut binds = self.binds.iter();
        dialect.expand(&self.sql, &mut |piece| match piece {
            Piece::Sql(sql) => visit(Part::Sql(sql)),
            Piece::Placeholder => binds.next().map_or(Ok(()), |bind| bind.walk(dialect, &mut visit)),
        })
    }

    /// The SQL with the database's own placeholders, and their values.
    #[allow(dead_code, reason = "diesel's adapter walks the statement instead")]
    pub(super) fn render(&self, dialect: Dialect) -> (String, Vec<&Value<'a>>) {
        let (mut text, mut values) = (String::with_capacity(self.sql.len() + 64), Vec::with_capacity(self.binds.len()));
        let Ok(()) = self.walk(dialect, |part| {
            match (part, dialect) {
                (Part::Sql(sql), _) => text += sql,
                (Part::Value(value), Dialect::Postgres) => {
                    values.push(value);
                    text.extend(["$", itoa::Buffer::new().format(values.len())]);
                }
                (Part::Value(value), Dialect::Mysql) => {
                    values.push(value);
                    text.push('?');
                }
            }
            Ok::<_, Infallible>(())
        });
        (text, values)
    }

    /// The bound values that are text or JSON.
    pub(super) fn texts(&self) -> impl Iterator<Item = &str> {
        self.binds.iter().filter_map(|bind| if let Value::Text(text) = &bind.0 { text.as_deref() } else { None })
    }

    /// Replaces each of the [`texts`](Self::texts) for which there is a replacement.
    pub(super) fn replace_texts(&mut self, replacement: impl Fn(&str) -> Option<String>) {
        for Bind(value, _) in &mut self.binds {
            if let Value::Text(Some(text)) = value
                && let Some(replacement) = replacement(text)
            {
                *text = replacement.into();
            }
        }
    }
}

/// For an adapter that cannot bind a [`Value::Ints`], and that no statement gives one.
#[allow(dead_code, reason = "only some adapters need it")]
pub(super) fn no_lists() -> crate::Error {
    crate::Error::new(crate::ErrorKind::Fatal, "this driver cannot bind a list")
}

impl<'a> Bind<'a> {
    fn walk<'s, E>(
        &'s self,
        dialect: Dialect,
        visit: &mut impl FnMut(Part<'_, 's, 'a>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (before, after) = match (dialect, self) {
            (Dialect::Postgres, Self(Value::Ints(_), _)) => ("(", ")"),
            (Dialect::Postgres, Self(_, Meaning::Json)) => ("", "::jsonb"),
            (Dialect::Postgres, Self(_, Meaning::Interval)) => ("", " * interval '1 ms'"),
            (Dialect::Mysql, Self(Value::Ints(list), _)) => {
                // MySQL has no empty list. No id or lane is negative.
                visit(Part::Sql("(-1"))?;
                for number in list {
                    visit(Part::Sql(","))?;
                    visit(Part::Sql(itoa::Buffer::new().format(*number)))?;
                }
                return visit(Part::Sql(")"));
            }
            (Dialect::Mysql, Self(_, Meaning::Interval)) => ("INTERVAL cast(", " AS SIGNED) * 1000 MICROSECOND"),
            (Dialect::Postgres | Dialect::Mysql, _) => ("", ""),
        };
        [Part::Sql(before), Part::Value(&self.0), Part::Sql(after)].into_iter().try_for_each(visit)
    }
}

impl<'a, T: Into<Bind<'a>>> From<T> for Argument<'a> {
    fn from(value: T) -> Self {
        Self::Value(value.into())
    }
}

impl<'a> From<Statement<'a>> for Argument<'a> {
    fn from(statement: Statement<'a>) -> Self {
        Self::Sql(statement)
    }
}

impl From<Duration> for Bind<'_> {
    fn from(duration: Duration) -> Self {
        Self(Value::Int(Some(duration.as_millis().try_into().unwrap_or(i64::MAX))), Meaning::Interval)
    }
}

macro_rules! bind_from {
    ($($source:ty => $convert:expr,)*) => {$(
        impl<'a> From<$source> for Bind<'a> {
            fn from(value: $source) -> Self {
                Self($convert(value), Meaning::Itself)
            }
        }
    )*};
}

bind_from! {
    bool => Value::Bool,
    i32 => |value| Value::Int(Some(i64::from(value))),
    u32 => |value| Value::Int(Some(i64::from(value))),
    i64 => |value| Value::Int(Some(value)),
    Option<i64> => Value::Int,
    Vec<i64> => Value::Ints,
    &'a str => |value| Value::Text(Some(Cow::Borrowed(value))),
    &'a String => |value: &'a String| Value::Text(Some(value.into())),
    Option<&'a str> => |value: Option<&'a str>| Value::Text(value.map(Cow::Borrowed)),
    &'a [u8] => |value| Value::Bytes(Some(value)),
    Option<&'a [u8]> => Value::Bytes,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_inside_another_keeps_the_order_of_the_values() {
        let inner = sql!("id {in} ? AND due_at < {now} + ?", vec![4, 5], Duration::from_secs(6));
        let outer = sql!("SELECT {millis ?} FROM t WHERE a = ? AND ? AND b = ?", sql!("due_at"), 3, inner, json("7"));
        let shown = |dialect| {
            let (text, values) = outer.render(dialect);
            let show = |value: &Value<'_>| match value {
                Value::Int(Some(number)) => number.to_string(),
                Value::Ints(list) => format!("{list:?}"),
                Value::Text(Some(text)) => text.to_string(),
                _ => "another".to_owned(),
            };
            (text, values.into_iter().map(show).collect::<Vec<_>>().join(" "), outer.is_cached(dialect))
        };
        let postgres = "SELECT ceil(date_part('epoch', due_at) * 1000)::bigint FROM t WHERE a = $1 \
                        AND id = ANY ($2) AND due_at < now() + $3 * interval '1 ms' AND b = $4::jsonb";
        assert_eq!(shown(Dialect::Postgres), (postgres.to_owned(), "3 [4, 5] 6000 7".to_owned(), true));
        let mysql = "SELECT ((timestampdiff(MICROSECOND, '1970-01-01', due_at) + 999) DIV 1000) FROM t WHERE a = ? \
                     AND id IN (-1,4,5) AND due_at < utc_timestamp(6) + INTERVAL cast(? AS SIGNED) * 1000 MICROSECOND \
                     AND b = ?";
        assert_eq!(shown(Dialect::Mysql), (mysql.to_owned(), "3 6000 7".to_owned(), false));
    }
}

//! This module has the flags that several commands share, and the parsers of their values.
//!
//! The doc comments on the fields are the text of `--help`. A time that could mean two moments is refused.

use std::net::SocketAddr;
use std::ops::RangeInclusive;

use chrono::{DateTime, NaiveDate, TimeDelta, Utc};
use clap::Args;
use oncebox::Settings;
use oncebox::operator::{Operator, Selection};

#[derive(Args)]
#[command(next_help_heading = "Selection (a row must meet every condition; one that such rows cannot have is refused)")]
pub struct Filter {
    /// Row ids, as lists and alerts give them; one that is not a number is a message id
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// The same, as a flag
    #[arg(long, value_name = "ID")]
    id: Vec<String>,
    #[arg(long, value_name = "ID")]
    message_id: Option<String>,
    #[arg(long, value_name = "NAME")]
    consumer: Option<String>,
    #[arg(long)]
    topic: Option<String>,
    #[arg(long, value_name = "N")]
    partition: Option<i32>,
    /// As in 100-999, or 100- for all from there on
    #[arg(long, value_name = "FIRST-LAST", value_parser = offsets, requires = "partition")]
    offsets: Option<RangeInclusive<i64>>,
    /// The key's text, the value of an Avro key, or base64: and its bytes
    #[arg(long, allow_hyphen_values = true)]
    key: Option<String>,
    /// A dead letter's, such as too-old
    #[arg(long, value_name = "NAME")]
    cause: Option<oncebox::Cause>,
    /// A part of the last error, in upper or lower case
    #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    error: Option<String>,
    /// As in 2026-01-31T09:00:00+01:00, 2026-01-31 (UTC), or 2h for two hours ago
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<DateTime<Utc>>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<DateTime<Utc>>,
    /// Every row; a change needs this or a condition
    #[arg(long)]
    pub all: bool,
}

#[derive(Args)]
pub struct Listing {
    #[command(flatten)]
    pub paging: Paging,
    #[command(flatten)]
    pub filter: Filter,
}

#[derive(Args)]
pub struct Paging {
    /// The most rows to print [default: 100, and with --json all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub limit: Option<u32>,
    /// Go on after the row with this id
    #[arg(long, value_name = "ID")]
    pub after: Option<i64>,
}

#[derive(Args)]
pub struct Change {
    #[command(flatten)]
    pub consent: Consent,
    #[command(flatten)]
    pub filter: Filter,
}

#[derive(Args)]
pub struct Consent {
    /// Say what it would do, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    pub yes: bool,
}

#[derive(Args)]
pub struct Producer {
    /// The producer's database, if that is another one, whose outbox and archive are then read too
    #[arg(long, value_name = "URL", env = "ONCEBOX_PRODUCER_URL", hide_env_values = true)]
    producer_url: Option<String>,
}

impl Producer {
    pub fn operator(&self) -> oncebox::Result<Option<Operator>> {
        let url = self.producer_url.as_ref().filter(|url| !url.is_empty());
        url.map(|url| Ok(Operator::new(&Settings::builder().set("database.url", url).build()?))).transpose()
    }
}

impl Filter {
    pub fn selection(&self) -> Result<Selection, String> {
        let (mut selection, mut message_ids) = (Selection::all(), Vec::from_iter(&self.message_id));
        for id in self.ids.iter().chain(&self.id) {
            match id.parse() {
                Ok(row) => selection = selection.id(row),
                Err(_) => message_ids.push(id),
            }
        }
        if message_ids.len() > 1 {
            return Err("give one message id at a time, or several row ids".to_owned());
        }
        selection = message_ids.into_iter().fold(selection, Selection::message_id);
        selection = self.consumer.as_deref().into_iter().fold(selection, Selection::consumer);
        selection = self.topic.as_deref().into_iter().fold(selection, Selection::topic);
        selection = self.error.as_deref().into_iter().fold(selection, Selection::error);
        selection = self.partition.into_iter().fold(selection, Selection::partition);
        selection = self.offsets.clone().into_iter().fold(selection, Selection::offsets);
        selection = self.cause.into_iter().fold(selection, Selection::cause);
        selection = self.since.into_iter().fold(selection, Selection::since);
        selection = self.until.into_iter().fold(selection, Selection::until);
        self.key.as_deref().into_iter().try_fold(selection, Selection::shown_key).map_err(|error| error.to_string())
    }

    /// Whether it names its rows, so that finding none is an error.
    pub fn has_ids(&self) -> bool {
        !self.ids.is_empty() || !self.id.is_empty() || self.message_id.is_some()
    }
}

fn offsets(text: &str) -> Result<RangeInclusive<i64>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let last = if last.trim().is_empty() { Ok(i64::MAX) } else { last.trim().parse() };
    let range = first.trim().parse().ok().zip(last.ok()).map(|(first, last)| first..=last);
    range
        .filter(|range| !range.is_empty())
        .ok_or("write an offset, a range such as 100-999, or 100- for all from there on")
}

pub fn time(text: &str) -> Result<DateTime<Utc>, String> {
    let ago = || Utc::now().checked_sub_signed(TimeDelta::from_std(humantime::parse_duration(text).ok()?).ok()?);
    let midnight = || Some(text.parse::<NaiveDate>().ok()?.and_hms_opt(0, 0, 0)?.and_utc());
    let hint =
        "write a time with its zone (2026-01-31T09:00:00Z), a date in UTC (2026-01-31) or an age (2h, 30min, 7d)";
    text.parse().ok().or_else(midnight).or_else(ago).ok_or_else(|| hint.to_owned())
}

pub fn address(text: &str) -> Result<SocketAddr, String> {
    text.replace("localhost:", "127.0.0.1:")
        .parse()
        .map_err(|_| "write an IP address and a port, as in 127.0.0.1:9464".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_has_its_zone_or_is_a_date_or_an_age() {
        let nine = "2026-01-31T09:00:00Z".parse();
        assert_eq!(time("2026-01-31T10:00:00+01:00").ok(), nine.ok());
        assert_eq!(time("2026-01-31 09:00:00Z").ok(), nine.ok());
        assert_eq!(time("2026-01-31").unwrap().to_rfc3339(), "2026-01-31T00:00:00+00:00");
        assert!(time("2h").unwrap() < time("30min").unwrap());
        for ambiguous in ["2026-01-31T09:00:00", "yesterday", "5", "9999999999y"] {
            assert!(time(ambiguous).is_err(), "{ambiguous}");
        }
    }
}
